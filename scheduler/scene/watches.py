"""What a plugin's `watch` gets of objects that were listed for someone else, or are from a file."""

from __future__ import annotations

import re
from typing import Any

import msgspec

from scheduler.objects.meta import Kind

_TERM = re.compile(r"([^,=!]+)(!=|==|=)((?:\\.|[^,\\])*)")
_LEFT_OUT = ("", "false", "0")
"""The API server does not write a field that has one of these values."""
_OTHER_PATHS = {"status.successful": "status.succeeded", "source": "source.component"}
"""Of Jobs and Events."""


def is_watch(kind: Kind[Any]) -> bool:
    """A plugin names only the plural."""
    return kind.kind == kind.plural


def is_meant_for(kind: Kind[Any], raw: bytes | msgspec.Raw) -> bool:
    """As the API server would judge by a watch's field selector."""
    if not (is_watch(kind) and kind.field_selector):
        return True
    obj = msgspec.json.decode(raw)
    return all(
        _has(obj, path.strip(), re.sub(r"\\(.)", r"\1", text)) != (operator == "!=")
        for path, operator, text in _TERM.findall(kind.field_selector)
    )


def _has(value: Any, path: str, text: str) -> bool:
    for key in _OTHER_PATHS.get(path, path).split("."):
        value = value.get(key) if isinstance(value, dict) else None
    if value is None:
        return text in _LEFT_OUT
    return text == (value if isinstance(value, str) else msgspec.json.encode(value).decode())
