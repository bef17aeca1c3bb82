"""What an API server would refuse in an object."""

from __future__ import annotations

from enum import Enum, auto
from typing import NamedTuple

from scheduler.formats.yaml_text import Keys


class Harm(Enum):
    MISLEADS = auto()
    """Whatever Berth made of it would not be what its author meant."""
    UNKNOWN = auto()
    """A field that is like none that Berth knows, and so may be a newer one."""
    OPERATORS_OWN = auto()
    """Likewise, among the fields that an operator defines."""
    FORMAL = auto()
    """The meaning is plain, or has no bearing on scheduling."""


class Mistake(NamedTuple):
    keys: Keys
    text: str
    harm: Harm = Harm.MISLEADS

    @property
    def field(self) -> str:
        return "".join(f"[{key}]" if isinstance(key, int) else f".{key[:80]}" for key in self.keys).removeprefix(".")
