"""What plugins have declared that they read of a Pod or a Node, beyond what scheduling itself keeps."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import msgspec

from scheduler.objects.requests import AS_IN_1_34, Accounting

# Shared by every object that has nothing to keep, which is nearly all of them. Never written to.
_EMPTY: dict[str, Any] = {}


@dataclass
class Kept:
    annotations: set[str] = field(default_factory=set)
    fields: set[str] = field(default_factory=set)
    """Dotted paths into the object's JSON, such as `status.nodeInfo.architecture`."""
    whole: bool = False
    """The JSON itself, which only extenders need."""
    whole_with: set[str] = field(default_factory=set)
    """Annotations, of which any has a bound Pod's JSON kept."""
    needed_features: bool = False
    """What a Pod needs its node to declare."""
    accounting: Accounting = AS_IN_1_34

    def annotations_of(self, annotations: dict[str, str]) -> dict[str, str]:
        if not (self.annotations and annotations):
            return _EMPTY
        return {key: annotations[key] for key in self.annotations if key in annotations} or _EMPTY

    def fields_of(self, raw: bytes | msgspec.Raw) -> dict[str, Any]:
        if not self.fields:
            return _EMPTY
        document = msgspec.json.decode(raw)
        return {path: _follow(document, path) for path in self.fields}


def _follow(value: Any, path: str) -> Any:
    for step in path.split("."):
        value = value.get(step) if isinstance(value, dict) else None
    return value


NOTHING_MORE = Kept()
