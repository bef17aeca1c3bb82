"""Keeps the status of each PodGroup and ElasticQuota true to the cache, on the leader.

kopf corrects an object whenever it sees it: at the start, when it is made, and when someone else writes its status.
It sees no Pods, so what changes with them is written from here.
"""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any

from scheduler.batch.gangs import gangs_of
from scheduler.batch.quotas import Quotas, quotas_of
from scheduler.cache.cluster import Cluster
from scheduler.daemon.kopf_thread import run_controller
from scheduler.kube.client import Client
from scheduler.kube.errors import ApiError, KubeError
from scheduler.kube.throttled_log import ThrottledLog
from scheduler.objects.batch import ELASTIC_QUOTA, POD_GROUP, ElasticQuota, PodGroup
from scheduler.objects.meta import Kind
from scheduler.objects.quantity import format_amount

_TICK_SECONDS = 0.5
_TICKS_BEFORE_A_RETRY = 6
_WRITES_AT_ONCE = 8
_Status = dict[str, Any]


def group_status(group: PodGroup, phases: Counter[str]) -> _Status:
    running, succeeded, failed = phases["Running"], phases["Succeeded"], phases["Failed"]
    least, live = max(group.spec.min_member, 1), phases.total() - succeeded - failed
    if not phases.total() and group.status.get("phase") in ("Finished", "Failed"):
        phase = str(group.status["phase"])  # Its Pods have been cleaned up, which does not undo its end.
    elif not live and (failed or succeeded >= least):
        phase = "Finished" if succeeded >= least else "Failed"
    elif running + succeeded >= least:
        phase = "Running"
    else:
        phase = "Scheduling" if live + succeeded >= least else "Pending"
    return {"phase": phase, "running": running, "succeeded": succeeded, "failed": failed}


def quota_status(quota: ElasticQuota, quotas: Quotas) -> _Status:
    namespace = quota.metadata.namespace
    limits = quotas.by_namespace[namespace]
    return {"used": {name: format_amount(name, quotas.used(namespace, name)) for name in limits.min | limits.max}}


def _merge_patch(wanted: Mapping[str, Any], current: Mapping[str, Any]) -> _Status:
    patch = {key: value for key, value in wanted.items() if current.get(key) != value}
    if "used" in patch:
        patch["used"] = dict.fromkeys(current.get("used") or ()) | patch["used"]
    return patch


class BatchStatuses:
    def __init__(
        self, cluster: Cluster, client: Client, may_write: Callable[[], bool], throttled_log: ThrottledLog
    ) -> None:
        self._cluster, self._may_write, self._throttled_log = cluster, may_write, throttled_log
        self._client = client.fenced(may_write)
        self._gangs, self._quotas = gangs_of(cluster), quotas_of(cluster)
        self._warned: dict[str, tuple[str, ...]] = {}
        self._writes = asyncio.Semaphore(_WRITES_AT_ONCE)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for kind in (POD_GROUP, ELASTIC_QUOTA):
                if kind in self._cluster.stores:
                    tasks.create_task(self._follow(kind, tasks))

    def _wanted(self, obj: Any) -> _Status:
        if self._gangs is not None and isinstance(obj, PodGroup):
            return group_status(obj, self._gangs.phases.get(obj.key, Counter()))
        assert self._quotas is not None
        return quota_status(obj, self._quotas)

    async def _follow(self, kind: Kind[Any], tasks: asyncio.TaskGroup) -> None:
        store, controller = self._cluster.stores[kind], None
        seen: dict[str, tuple[_Status, int]] = {}
        """By UID: the status that it should have, and for how many ticks it has had another."""

        async def correction(uid: str, current: Mapping[str, Any]) -> _Status:
            obj = store.by_uid.get(uid)
            return _merge_patch(self._wanted(obj), current) if obj is not None and self._may_write() else {}

        while True:
            await asyncio.sleep(_TICK_SECONDS)
            # kopf takes half a second to import, which a cluster with no such objects never pays.
            if store.by_uid and (controller is None or controller.done()):
                controller = tasks.create_task(run_controller(kind, self._client.credentials, correction))
            writes, before, seen = [], seen, {}
            for uid, obj in store.by_uid.items():
                wanted = self._wanted(obj)
                was, ticks = before.get(uid, (wanted, 0))
                patch = _merge_patch(wanted, obj.status)
                ticks = ticks + 1 if patch else 0
                seen[uid] = wanted, ticks
                if patch and (wanted != was or ticks % _TICKS_BEFORE_A_RETRY == 0):
                    path = kind.path(obj.metadata.namespace, obj.metadata.name) + "/status"
                    writes.append(self._write("PATCH", path, {"status": patch}, "application/merge-patch+json"))
            await asyncio.gather(*writes, *(self._warnings() if kind is ELASTIC_QUOTA else ()))

    def _warnings(self) -> list[Any]:
        """An Event for each quota whose contradictions are news."""
        assert self._quotas is not None
        by_namespace, before, writes = self._quotas.by_namespace, self._warned, []
        self._warned = {
            q.metadata.uid: by_namespace[q.metadata.namespace].problems for q in self._quotas.objects.values()
        }
        for uid, problems in self._warned.items():
            if problems and problems != before.get(uid):
                meta = self._quotas.objects.by_uid[uid].metadata
                about = {"name": meta.name, "namespace": meta.namespace, "uid": uid}
                event = {
                    "metadata": {"generateName": f"{meta.name[:200]}-"},
                    "eventTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
                    "regarding": {"apiVersion": ELASTIC_QUOTA.api_version, "kind": ELASTIC_QUOTA.kind, **about},
                    "reportingController": "berth",
                    "reportingInstance": "berth",
                    "type": "Warning",
                    "reason": "ContradictoryQuota",
                    "action": "Reading",
                    "note": "; ".join(problems)[:1000],
                }
                writes.append(self._write("POST", f"/apis/events.k8s.io/v1/namespaces/{meta.namespace}/events", event))
        return writes

    async def _write(self, method: str, path: str, body: _Status, content_type: str = "application/json") -> None:
        try:
            async with self._writes:
                await self._client.request(method, path, body, content_type)
        except KubeError as error:
            if not (isinstance(error, ApiError) and error.status == 404):
                self._throttled_log.add("cannot write to a PodGroup or ElasticQuota", error)
