"""Tells kopf, Berth's one writer of the status of PodGroups, ElasticQuotas and Queues, what each should be."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Mapping
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from scheduler.batch.gangs import Gangs, gangs_of
from scheduler.batch.quotas import quotas_of
from scheduler.batch.standing import problems, status_of_group
from scheduler.cache.cluster import Cluster
from scheduler.cache.store import Store
from scheduler.daemon.kopf_thread import run_controller
from scheduler.daemon.rival_writers import Disputes
from scheduler.formats.moments import seconds_stamp
from scheduler.kube.credentials import Credentials
from scheduler.kube.events import EventWriter, Notice
from scheduler.kube.throttled_log import ThrottledLog
from scheduler.objects.groups.volcano import VOLCANO_GROUP, VOLCANO_QUEUE
from scheduler.objects.meta import Kind
from scheduler.objects.quotas import ELASTIC_QUOTA

_TICK_SECONDS, _LONGEST_TICK_SECONDS, _GIVING_WAY_SECONDS = 0.5, 5.0, 0.1
_PATIENCE_TICKS = 40
_REST_PER_LOOK = 50
"""Each look at all objects is followed by so many times its length, so that thousands take 2% of the loop."""
_REST_PER_LOOK_FOR_PROBLEMS = 500
"""No job waits for a warning, as it may for a status."""
_Status = dict[str, Any]


async def keep_statuses(
    cluster: Cluster,
    credentials: Credentials,
    events: EventWriter,
    may_write: Callable[[], bool],
    give_way: Callable[[], bool],
) -> None:
    """Until it is cancelled. No write is begun after that, so another call may follow at once."""
    kept: list[tuple[Store[Any], Callable[[Any], _Status]]] = []
    if (gangs := gangs_of(cluster)) is not None:
        kept += [(store, partial(_status_of_group, cluster, gangs)) for store in gangs.groups.stores]
    if (quotas := quotas_of(cluster)) is not None:
        kept += zip(quotas.stores, (quotas.status, quotas.status_of_queue), strict=False)
    async with asyncio.TaskGroup() as tasks:
        for store, wanted in kept:
            if _is_written(cluster, store.kind):
                tasks.create_task(_Statuses(store, wanted, may_write).run(credentials, give_way))
        if kept:
            tasks.create_task(_warn(cluster, events, give_way))


async def _ticks(give_way: Callable[[], bool], rest_per_look: int = _REST_PER_LOOK) -> AsyncIterator[int]:
    """kopf's thread shares the interpreter with deciding, so a tick waits for a burst of Pods, up to the longest."""
    spent = 0.0
    for tick in count():
        await asyncio.sleep(slept := max(_TICK_SECONDS, min(rest_per_look * spent, _LONGEST_TICK_SECONDS)))
        while slept < _LONGEST_TICK_SECONDS and give_way():
            await asyncio.sleep(_GIVING_WAY_SECONDS)
            slept += _GIVING_WAY_SECONDS
        started = time.thread_time()
        yield tick
        spent = time.thread_time() - started


def _is_written(cluster: Cluster, kind: Kind[Any]) -> bool:
    """Volcano's objects always are, since operators make no Pods until their PodGroup's phase allows it."""
    owner = quotas_of(cluster) if kind is ELASTIC_QUOTA else gangs_of(cluster)
    return kind in (VOLCANO_GROUP, VOLCANO_QUEUE) or (owner is not None and owner.writes_status)


def _status_of_group(cluster: Cluster, gangs: Gangs, group: Any) -> _Status:
    return status_of_group(cluster, gangs, group, seconds_stamp(time.time()))


class _Handler(NamedTuple):
    seen: Mapping[str, Any]
    """The object, as kopf has it."""
    since: int
    patch: asyncio.Future[_Status]


class _Statuses:
    """Of one kind. kopf sees no Pods, so its handler for an object waits here until there is something to write."""

    def __init__(self, store: Store[Any], wanted: Callable[[Any], _Status], may_write: Callable[[], bool]) -> None:
        self._store, self._wanted, self._may_write = store, wanted, may_write
        self._handlers: dict[str, _Handler] = {}
        self._unhandled_since: dict[str, int] = {}
        self._disputes, self._log = Disputes(store.kind), ThrottledLog()
        self._tick = 0

    async def correction(self, seen: Mapping[str, Any]) -> _Status:
        """A merge patch, or nothing if kopf is about to be told of a newer version."""
        handler = _Handler(seen, self._tick, asyncio.get_running_loop().create_future())
        self._handlers[seen["metadata"]["uid"]] = handler
        return await handler.patch

    async def run(self, credentials: Credentials, give_way: Callable[[], bool]) -> None:
        async with asyncio.TaskGroup() as tasks:
            controller = None
            async for self._tick in _ticks(give_way):
                # kopf takes half a second to import, which a cluster with no such objects never pays.
                if self._store.by_uid and (controller is None or controller.done()):
                    running = run_controller(self._store.kind, credentials, self.correction, self._may_write)
                    controller = tasks.create_task(running)
                # It does not repeat a write that has failed for good, but a fresh start looks at every object.
                if controller is not None and (lost := self._lost_objects()):
                    cause = f"no word of {self._store.kind.kind} {self._store.by_uid[lost[0]].key} has come back"
                    self._log.add("restarting a status controller that cannot watch or write", cause)
                    controller.cancel()
                    self._unhandled_since.clear()
                    self._disputes.forget(lost)  # A write that has failed was not undone.
                self._disputes.keep_only(self._store.by_uid.keys())
                for uid, handler in list(self._handlers.items()):
                    if handler.patch.cancelled():
                        del self._handlers[uid]
                    elif (patch := self._patch(uid, handler)) is not None:
                        self._handlers.pop(uid).patch.set_result(patch)

    def _patch(self, uid: str, handler: _Handler) -> _Status | None:
        """None while it is to wait."""
        if (obj := self._store.by_uid.get(uid)) is None:  # It is gone, or the cache has yet to hear of it.
            return {} if self._tick - handler.since > _PATIENCE_TICKS else None
        if int(obj.metadata.resource_version) > int(handler.seen["metadata"]["resourceVersion"]):
            return {}
        if not self._may_write():
            return None
        patch = _merge_patch(wanted := self._wanted(obj), handler.seen.get("status") or {})
        return patch if patch and self._disputes.allows(handler.seen, wanted, patch, time.monotonic()) else None

    def _lost_objects(self) -> list[str]:
        unhandled = self._store.by_uid.keys() - self._handlers.keys()
        self._unhandled_since = {uid: self._unhandled_since.get(uid, self._tick) for uid in unhandled}
        return [uid for uid, since in self._unhandled_since.items() if self._tick - since > _PATIENCE_TICKS]


def _merge_patch(wanted: Mapping[str, Any], current: Mapping[str, Any]) -> _Status:
    """None stands for a field that is absent, zero or empty."""
    patch = {}
    for key, value in wanted.items():
        if (old := current.get(key)) != value and (old or value is not None):
            patch[key] = dict.fromkeys(old or ()) | value if isinstance(value, dict) else value
    return patch


async def _warn(cluster: Cluster, events: EventWriter, give_way: Callable[[], bool]) -> None:
    """An Event for each object whose problems are news."""
    told: dict[tuple[str, str], str] = {}
    async for _ in _ticks(give_way, _REST_PER_LOOK_FOR_PROBLEMS):
        before, told = told, {}
        for kind, subject, reason, text in problems(cluster):
            told[subject.metadata.uid, reason] = text
            if text != before.get((subject.metadata.uid, reason)):
                events.write(Notice("berth", subject.metadata, "Warning", reason, "Reading", text, kind=kind))
