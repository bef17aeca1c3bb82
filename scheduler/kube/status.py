"""Writes why a Pod is pending: its PodScheduled condition, its nominated node, and the FailedScheduling Event."""

from __future__ import annotations

import asyncio
import random
import time
from dataclasses import dataclass, field, replace

from scheduler.formats.moments import seconds_stamp
from scheduler.kube.client import STRATEGIC_MERGE_PATCH, Client
from scheduler.kube.errors import ApiError, KubeError
from scheduler.kube.events import EventWriter, Notice
from scheduler.kube.pacing import Backoff, wait_up_to
from scheduler.kube.pods import LivePod, decode_live_pod, pod_path, read_pod
from scheduler.kube.throttled_log import ThrottledLog
from scheduler.objects.meta import ObjectMeta

_WRITERS = 16
_LONGEST_PAUSE_SECONDS = 5.0


@dataclass(frozen=True, slots=True)
class StatusPatch:
    profile: str
    pod: ObjectMeta
    reason: str = ""
    """Empty to leave the condition as it is."""
    message: str = ""
    nominated_node: str | None = None
    """None to leave it as it is, and empty to clear it."""
    seen: LivePod | None = None
    """The Pod as the watch last showed it, which saves a read."""


@dataclass(slots=True)
class _Slot:
    """One Pod's turn. It lasts until a pause has gone by with nothing new to say."""

    waiting: StatusPatch | None
    known: LivePod | None = None
    """As the server last answered, which the watch may not have shown yet."""
    nominated_node: str | None = None
    urgent: asyncio.Event = field(default_factory=asyncio.Event)
    settled: bool = False


class StatusWriter:
    """A Pod has one write under way at most, the latest report wins, and pauses between its writes grow.

    Each patch is conditional on the Pod's resourceVersion, so however late it lands it cannot mark a bound Pod as
    unschedulable.
    """

    def __init__(
        self,
        client: Client,
        events: EventWriter,
        tasks: asyncio.TaskGroup,
        *,
        throttled_log: ThrottledLog,
        rng: random.Random,
        first_pause: float = 0.2,
    ) -> None:
        self._client, self._events, self._tasks = client, events, tasks
        self._throttled_log, self._rng, self._first_pause = throttled_log, rng, first_pause
        self._slots: dict[str, _Slot] = {}
        self._writers = asyncio.Semaphore(_WRITERS)

    def report(self, report: StatusPatch) -> None:
        slot = self._slots.get(report.pod.uid)
        if slot is None:
            slot = self._slots[report.pod.uid] = _Slot(report)
            self._tasks.create_task(self._serve(report.pod.uid, slot), name="status writer")
        else:
            slot.waiting, slot.settled = _merged(slot.waiting, report), False
        if report.nominated_node not in (None, slot.nominated_node):  # others act on a nomination
            slot.nominated_node = report.nominated_node
            slot.urgent.set()

    def forget(self, uid: str) -> None:
        """The Pod is bound or gone, so what has not been written yet is out of date."""
        if (slot := self._slots.get(uid)) is not None:
            slot.waiting, slot.settled = None, True
            slot.urgent.set()

    def idle(self) -> bool:
        return all(slot.waiting is None for slot in self._slots.values())

    async def _serve(self, uid: str, slot: _Slot) -> None:
        pause, backoff = self._first_pause, Backoff(self._first_pause, _LONGEST_PAUSE_SECONDS, self._rng)
        try:
            while slot.waiting is not None:
                if (error := await self._take_turn(slot)) is not None:
                    await backoff.wait(error.retry_after)
                elif not slot.settled:
                    await wait_up_to(pause, slot.urgent)
                    pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
        finally:
            del self._slots[uid]

    async def _take_turn(self, slot: _Slot) -> KubeError | None:
        """The error, if it is worth another try."""
        async with self._writers:
            report, slot.waiting = slot.waiting, None
            slot.urgent.clear()
            if report is None:
                return None
            try:
                pending = await self._write(slot, report)
            except KubeError as error:
                conflict = isinstance(error, ApiError) and error.status == 409
                if not conflict:
                    self._throttled_log.add("cannot write a Pod's status", error)
                if (conflict or error.transient) and not slot.settled:
                    slot.waiting, slot.known = _merged(replace(report, seen=None), slot.waiting), None
                    return error
                pending = not slot.settled
        if pending and report.reason:
            notice = Notice(report.profile, report.pod, "Warning", "FailedScheduling", "Scheduling", report.message)
            self._events.write_or_fold(notice)
        return None

    async def _write(self, slot: _Slot, report: StatusPatch) -> bool:
        """Whether the Pod is still there and pending."""
        live = slot.known or report.seen
        if live is not None:
            try:
                slot.known = await self._patch(live, report)
                return True
            except ApiError as error:
                if error.status not in (404, 409):
                    raise
        live = await read_pod(self._client, report.pod)
        if live is None or live.spec.node_name:
            return False
        try:
            slot.known = await self._patch(live, report)
        except ApiError as error:
            if error.status != 404:
                raise
            return False
        return True

    async def _patch(self, live: LivePod, report: StatusPatch) -> LivePod:
        status: dict[str, object] = {}
        old = next((condition for condition in live.status.conditions if condition.type == "PodScheduled"), None)
        was_false = old is not None and old.status == "False"
        if report.reason and not (old and was_false and (old.reason, old.message) == (report.reason, report.message)):
            condition = {
                "type": "PodScheduled",
                "status": "False",
                "reason": report.reason,
                "message": report.message,
                "observedGeneration": live.metadata.generation,
            }
            status["conditions"] = [
                condition if was_false else {**condition, "lastTransitionTime": seconds_stamp(time.time())}
            ]
        if report.nominated_node not in (None, live.status.nominated_node_name):
            status["nominatedNodeName"] = report.nominated_node or None
        if not status:
            return live
        patch = {"metadata": {"resourceVersion": live.metadata.resource_version}, "status": status}
        path = f"{pod_path(report.pod)}/status"
        return decode_live_pod(await self._client.request("PATCH", path, patch, STRATEGIC_MERGE_PATCH))


def _merged(older: StatusPatch | None, newer: StatusPatch | None) -> StatusPatch | None:
    """What the newer one leaves as it is, the older one still gets to say."""
    if older is None or newer is None:
        return newer or older
    nominated = older.nominated_node if newer.nominated_node is None else newer.nominated_node
    return replace(newer if newer.reason else older, nominated_node=nominated)
