"""Notices that another controller undoes the statuses that Berth writes, and lets it have the last word."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Set
from dataclasses import dataclass
from typing import Any

from scheduler.dispatch.logs import log
from scheduler.objects.meta import Kind

MOST_REPEATS = 2
"""A stray write, or a view of the object that lags, is corrected."""
PAUSE_SECONDS = 60.0
"""Between two writes to a disputed object, which show whether the other writer is still there."""
PEACE_SECONDS = 600.0
"""A dispute is over once no write has been found undone for so long."""


@dataclass
class _Record:
    wanted: dict[str, Any]
    """At the last write."""
    written_at: float
    undone_at: float = 0.0
    repeats: int = 0


class Disputes:
    """Of one kind. While what Berth wants of an object stays the same, its writes to it come to an end."""

    def __init__(self, kind: Kind[Any]) -> None:
        self._kind = kind
        self._records: dict[str, _Record] = {}
        self._has_warned = False

    def allows(self, seen: Mapping[str, Any], wanted: Mapping[str, Any], fields: Collection[str], now: float) -> bool:
        """Whether to write those fields of `wanted` now. If so, they count as written."""
        uid, wanted = seen["metadata"]["uid"], _timeless(wanted)
        if (record := self._records.get(uid)) is None:
            self._records[uid] = _Record(wanted, now)
            return True
        if now - record.undone_at > PEACE_SECONDS:
            record.repeats = 0
        is_undone = any(field in record.wanted and wanted[field] == record.wanted[field] for field in fields)
        if is_undone:
            record.undone_at = now
            record.repeats = min(record.repeats + 1, MOST_REPEATS + 1)
        if record.repeats > MOST_REPEATS:
            self._warn(seen["metadata"])
            if wanted == record.wanted or now - record.written_at < PAUSE_SECONDS:
                return False
        record.wanted, record.written_at = wanted, now
        return True

    def forget(self, uids: Iterable[str]) -> None:
        for uid in uids:
            self._records.pop(uid, None)

    def keep_only(self, uids: Set[str]) -> None:
        self.forget(self._records.keys() - uids)

    def _warn(self, metadata: Mapping[str, Any]) -> None:
        if not self._has_warned:
            self._has_warned = True
            writers = (each for each in metadata.get("managedFields") or () if "f:status" in each.get("fieldsV1", ()))
            log.warning(
                "another controller undoes the statuses that Berth writes, and is left the last word: "
                "stop it, or set the plugin's arg writeStatus to false",
                kind=f"{self._kind.kind} of {self._kind.api_version}",
                first="/".join(filter(None, (metadata.get("namespace"), metadata["name"]))),
                writers=",".join(sorted({each.get("manager", "") for each in writers} - {"kopf"})),
            )


def _timeless(status: Mapping[str, Any]) -> dict[str, Any]:
    """A condition that has been undone is wanted again with a later time."""
    conditions = [{**each, "lastTransitionTime": ""} for each in status.get("conditions") or ()]
    return {**status, "conditions": conditions} if conditions else dict(status)
