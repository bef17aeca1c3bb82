"""What can still be learnt from an object that cannot be read whole."""

from __future__ import annotations

from typing import Any

import msgspec

from scheduler.objects.pod import Pod, read_pod
from scheduler.objects.pod_schema import POD

_IDENTITY = ("uid", "name", "namespace", "resourceVersion")
_PLACEMENT = ("nodeName", "schedulerName")


def _part(document: Any, name: str) -> dict[str, Any]:
    part = document.get(name) if isinstance(document, dict) else None
    return part if isinstance(part, dict) else {}


def _document(raw: bytes | msgspec.Raw) -> Any:
    try:
        return msgspec.json.decode(raw)
    except (ValueError, RecursionError):
        return None


def identity_of(raw: bytes | msgspec.Raw) -> tuple[str, str]:
    """Its UID, and its name for the log."""
    meta = _part(_document(raw), "metadata")
    return str(meta.get("uid", "")), "/".join(str(meta[key]) for key in ("namespace", "name") if key in meta)


def salvage_pod(raw: bytes | msgspec.Raw, error: Exception) -> Pod | None:
    """With each field that can be read, so that a bound Pod keeps its room. A pending one is refused with `error`."""
    whole = _document(raw)
    kept: dict[str, dict[str, Any]] = {
        "metadata": {key: value for key, value in _part(whole, "metadata").items() if key in _IDENTITY},
        "spec": {key: value for key, value in _part(whole, "spec").items() if key in _PLACEMENT},
        "status": {},
    }
    pod = _read(kept)
    if pod is None or not pod.uid:
        return None
    for part in kept:
        for key, value in _part(whole, part).items():
            if (fuller := _read({**kept, part: {**kept[part], key: value}})) is not None:
                pod, kept[part][key] = fuller, value
    return msgspec.structs.replace(pod, refusal=f"this Pod cannot be read: {error}")


def _read(document: dict[str, Any]) -> Pod | None:
    raw = msgspec.json.encode(document)
    try:
        return read_pod(POD.decode(raw), raw)
    except ValueError:
        return None
