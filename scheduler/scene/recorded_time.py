"""When a snapshot was taken. Its first Node carries that, since a List has no annotations."""

from __future__ import annotations

import re
from collections.abc import Sequence

from scheduler.objects.meta import seconds_of
from scheduler.scene.manifests import Item

TIME_ANNOTATION = "berth/snapshot-time"


def _latest(items: Sequence[Item], kinds: tuple[str, ...], keys: str) -> float:
    pattern = re.compile(rb'"(?:%b)":\s*"([-+:.0-9TZ]{20,40})"' % keys.encode())
    stamps = {stamp for item in items if item.kind in kinds for stamp in pattern.findall(bytes(item.raw))}
    return max((seconds_of(stamp.decode()) for stamp in stamps), default=0)


def is_dated(items: Sequence[Item]) -> bool:
    return bool(_latest(items, ("Node",), TIME_ANNOTATION))


def recorded_time(items: Sequence[Item]) -> float | None:
    """Of kubectl's output, the latest time in it. None for a sketch, in which nothing has a heartbeat."""
    if recorded := _latest(items, ("Node",), TIME_ANNOTATION):
        return recorded
    if heartbeat := _latest(items, ("Node", "Lease"), "lastHeartbeatTime|renewTime"):
        return max(heartbeat, _latest(items, ("Pod",), "creationTimestamp|startTime"))
    return None
