"""Everything that the command line decides."""

from __future__ import annotations

import stat
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from scheduler.config.load import Config
from scheduler.framework.gates import Gates
from scheduler.framework.plugin import Plugin
from scheduler.serve import ObserveOptions


class Shadow(NamedTuple):
    scheduler: str
    patience: float
    """How long that may take over a job before it counts as left waiting, or as started in part."""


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
    shadow: Shadow | None = None
    files: Mapping[Path, Hashable] = field(default_factory=dict)
    """The configuration and the plugin files, by `versions_of` from before they were first read."""
    read: Callable[[Gates], tuple[Config, Mapping[str, type[Plugin]]]] | None = None
    """Reads them again. Raises ConfigError or LoadError."""


def versions_of(files: Iterable[Path]) -> dict[Path, Hashable]:
    """Through symbolic links, since the kubelet updates a ConfigMap's files by swapping one."""
    return {path: _version_of(path) for path in files}


def _version_of(path: Path) -> Hashable:
    try:
        found = path.stat()
    except (OSError, ValueError):
        return None
    return stat.S_ISREG(found.st_mode) and (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)
