"""Writes Events, from a bounded queue that lets Bindings go first."""

from __future__ import annotations

import asyncio
import random
import socket
import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from scheduler.formats.moments import micro_stamp
from scheduler.kube.client import MERGE_PATCH, METADATA_ONLY, Client
from scheduler.kube.errors import ApiError, KubeError
from scheduler.kube.pacing import Backoff
from scheduler.kube.throttled_log import ThrottledLog
from scheduler.objects.meta import Kind, ObjectMeta
from scheduler.objects.pod_schema import POD

_WRITERS = 12
_TRIES = 8
_NOTE_BYTES = 1024
_MOST_SERIES = 8192
_SERIES_SECONDS = 300.0


class Notice(msgspec.Struct, gc=False):
    profile: str
    regarding: ObjectMeta
    type: Literal["Normal", "Warning"]
    reason: str
    action: str
    note: str
    related: ObjectMeta | None = None
    kind: Kind[Any] = POD


@dataclass(slots=True)
class _Series:
    note: str
    first_ns: int
    written_ns: int
    count: int = 1


class EventWriter:
    def __init__(
        self,
        client: Client,
        *,
        throttled_log: ThrottledLog,
        rng: random.Random,
        give_way: Callable[[], bool] = lambda: False,
        longest_hold: float = 10.0,
        capacity: int = 20_000,
        clock_ns: Callable[[], int] = time.time_ns,
    ) -> None:
        """While `give_way` says so, an Event is held back, for at most `longest_hold` seconds."""
        self._client, self._throttled_log, self._rng, self._clock_ns = client, throttled_log, rng, clock_ns
        self._give_way, self._hold_ns = give_way, int(longest_hold * 1e9)
        self._queue: asyncio.Queue[tuple[Notice, int, int, int]] = asyncio.Queue(capacity)
        """Each with the times of its first and its latest occurrence, and their count."""
        self._series: OrderedDict[tuple[str, str], _Series] = OrderedDict()
        self._oldest = asyncio.Lock()
        """Only the writer with the oldest Event keeps waking to see whether it may go."""
        self._host = socket.gethostname()
        self._last_ns = 0

    def write(self, notice: Notice) -> None:
        now = self._now()
        self._enqueue(notice, now, now, 1)

    def write_or_fold(self, notice: Notice) -> None:
        """For what recurs. The same note for the same Pod and reason only raises the count of the first Event."""
        key, now = (notice.regarding.uid, notice.reason), self._now()
        series = self._series.pop(key, None)
        if series is None or series.note != notice.note:
            series = _Series(notice.note, now, now)
        else:
            series.count += 1
        if series.count <= 2 or now - series.written_ns > _SERIES_SECONDS * 1e9:
            series.written_ns = now
            self._enqueue(notice, series.first_ns, now, series.count)
        self._series[key] = series
        if len(self._series) > _MOST_SERIES:
            self._series.popitem(last=False)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for _ in range(_WRITERS):
                tasks.create_task(self._work(), name="event writer")

    @property
    def is_behind(self) -> bool:
        return not self._queue.empty()

    async def drained(self) -> None:
        await self._queue.join()

    def _now(self) -> int:
        """Never the same twice, because it names the Event."""
        self._last_ns = max(self._clock_ns(), self._last_ns + 1)
        return self._last_ns

    def _enqueue(self, notice: Notice, first_ns: int, last_ns: int, count: int) -> None:
        try:
            self._queue.put_nowait((notice, first_ns, last_ns, count))
        except asyncio.QueueFull:
            self._throttled_log.add("dropping Events", f"{self._queue.maxsize} are waiting to be written")

    async def _work(self) -> None:
        backoff = Backoff(0.25, 8.0, self._rng)
        while True:
            notice, first_ns, last_ns, count = await self._queue.get()
            async with self._oldest:
                while self._give_way() and 0 <= self._clock_ns() - last_ns < self._hold_ns:  # noqa: ASYNC110
                    await asyncio.sleep(0.05)
            backoff.reset()
            for _ in range(_TRIES):
                try:
                    await self._send(notice, first_ns, last_ns, count)
                    break
                except KubeError as error:
                    if _is_moot(error):
                        break
                    self._throttled_log.add("cannot write an Event", error)
                    if not error.transient:
                        break
                    await backoff.wait(error.retry_after)
            self._queue.task_done()

    async def _send(self, notice: Notice, first_ns: int, last_ns: int, count: int) -> None:
        path = f"/apis/events.k8s.io/v1/namespaces/{notice.regarding.namespace or 'default'}/events"
        name = f"{notice.regarding.name[:230].rstrip('.-')}.{first_ns:x}"
        event: dict[str, Any] = {}
        if count > 1:
            event["series"] = {"count": count, "lastObservedTime": micro_stamp(last_ns / 1e9)}
            try:
                await self._client.request("PATCH", f"{path}/{name}", event, MERGE_PATCH, accept=METADATA_ONLY)
                return
            except ApiError as error:
                if error.status != 404:  # the server keeps an Event for an hour
                    raise
        event |= {
            "metadata": {"name": name},
            "eventTime": micro_stamp(first_ns / 1e9),
            "reportingController": notice.profile,
            "reportingInstance": f"{notice.profile}-{self._host}"[:128],
            "regarding": _reference(notice.kind, notice.regarding),
            "type": notice.type,
            "reason": notice.reason,
            "action": notice.action,
            "note": _shortened(notice.note),
        }
        if notice.related is not None:
            event["related"] = _reference(POD, notice.related)
        await self._client.request("POST", path, event)


def _is_moot(error: KubeError) -> bool:
    """An earlier try landed, or the namespace is going or gone."""
    return isinstance(error, ApiError) and (error.status in (404, 409) or "is being terminated" in error.message)


def _reference(kind: Kind[Any], meta: ObjectMeta) -> dict[str, str]:
    return {
        "apiVersion": kind.api_version,
        "kind": kind.kind,
        "namespace": meta.namespace,
        "name": meta.name,
        "uid": meta.uid,
        "resourceVersion": meta.resource_version,
    }


def _shortened(note: str) -> str:
    encoded = note.encode(errors="replace")
    return (
        encoded.decode() if len(encoded) <= _NOTE_BYTES else encoded[: _NOTE_BYTES - 4].decode(errors="ignore") + " ..."
    )
