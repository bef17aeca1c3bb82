"""Everything that the command line decides."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from scheduler.config.load import Config
from scheduler.framework.gates import Gates
from scheduler.framework.plugin import Plugin
from scheduler.serve import ObserveOptions


@dataclass(frozen=True, kw_only=True)
class Settings:
    config: Config
    """With the flags applied."""
    registry: Mapping[str, type[Plugin]]
    gates: Gates
    observe: ObserveOptions = field(default_factory=ObserveOptions)
    context: str | None = None
    master: str | None = None
    longest_parked: float = 300.0
