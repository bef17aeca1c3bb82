"""Gangs and quotas as the scheduler knows them, and their objects in kubernetes-sigs/scheduler-plugins' API."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from scheduler.objects.meta import Kind, Object, Struct, seconds_of
from scheduler.objects.pod import Pod
from scheduler.objects.pod_schema import PodStatus
from scheduler.objects.quantity import Quantity, amount

GROUP_LABEL = "scheduling.x-k8s.io/pod-group"
TOPOLOGY_ANNOTATION = "berth/topology-key"
MAX_RUNTIME_ANNOTATION = "berth/max-runtime"
WEIGHT_ANNOTATION, PARENT_ANNOTATION = "berth/weight", "berth/parent"
_API_VERSION = "scheduling.x-k8s.io/v1alpha1"


@dataclass(frozen=True)
class Gang:
    """A PodGroup, whatever its API."""

    key: str
    exists: bool = False
    created: float = 0.0
    """Seconds since the epoch, or 0 for one that has not been through an API server."""
    min_member: int = 1
    min_resources: dict[str, int] = field(default_factory=dict)
    topology_key: str = ""
    timeout_seconds: int = 0
    max_runtime: str = ""
    """As it is written."""


class Ended(NamedTuple):
    """A member that has succeeded or failed."""

    gang: str
    phase: str
    owner: str
    created: float
    started: float
    finished: float
    """As near as its conditions tell."""
    interrupted: bool
    """It was deleted or evicted, so that an exit code of 0 does not mean that its work is done."""

    @property
    def has_done_its_part(self) -> bool:
        return self.phase == "Succeeded" and not self.interrupted


def amounts(quantities: dict[str, Quantity] | None) -> dict[str, int]:
    """Tools write these lists as for a ResourceQuota, whose limits and object counts take no room."""
    names = {name: name.removeprefix("requests.") for name in quantities or ()}
    return {
        names[name]: amount(names[name], quantity)
        for name, quantity in (quantities or {}).items()
        if not name.startswith(("limits.", "count/"))
    }


class _GroupSpec(Struct):
    min_member: int = 0
    min_resources: dict[str, Quantity] | None = None
    schedule_timeout_seconds: int = 0

    def __post_init__(self) -> None:
        amounts(self.min_resources)  # What is no quantity makes the object unreadable, here and not in a cycle.


class PodGroup(Object):
    spec: _GroupSpec = msgspec.field(default_factory=_GroupSpec)
    status: dict[str, object] = msgspec.field(default_factory=dict)


class _QuotaSpec(Struct):
    min: dict[str, Quantity] | None = None
    max: dict[str, Quantity] | None = None

    def __post_init__(self) -> None:
        amounts(self.min)
        amounts(self.max)


class ElasticQuota(Object):
    spec: _QuotaSpec = msgspec.field(default_factory=_QuotaSpec)
    status: dict[str, object] = msgspec.field(default_factory=dict)


class EndedMember(Object):
    status: PodStatus = msgspec.field(default_factory=PodStatus)


POD_GROUP = Kind(_API_VERSION, "PodGroup", "podgroups", PodGroup, namespaced=True, optional=True)
ELASTIC_QUOTA = Kind(_API_VERSION, "ElasticQuota", "elasticquotas", ElasticQuota, namespaced=True, optional=True)
# Only the members that the watch of Pods leaves out, so that no Pod is watched twice.
_HAS_ENDED = "status.phase!=Pending,status.phase!=Running,status.phase!=Unknown"
ENDED_MEMBER = Kind("v1", "Pod", "pods", EndedMember, True, field_selector=_HAS_ENDED, label_selector=GROUP_LABEL)


class GroupAdapter:
    """All that is particular to one API of PodGroups, here `scheduling.x-k8s.io`. The rest of Berth knows Gangs."""

    groups, ended_members = POD_GROUP, ENDED_MEMBER

    def group_of(self, pod: Pod) -> str:
        """The `namespace/name` of its PodGroup, or nothing."""
        name = pod.labels.get(GROUP_LABEL)
        return f"{pod.namespace}/{name}" if name else ""

    def read(self, group: PodGroup) -> Gang:
        meta, spec = group.metadata, group.spec
        return Gang(
            key=group.key,
            exists=True,
            created=seconds_of(meta.creation_timestamp),
            min_member=spec.min_member,
            min_resources=amounts(spec.min_resources),
            topology_key=meta.annotations.get(TOPOLOGY_ANNOTATION, ""),
            timeout_seconds=max(spec.schedule_timeout_seconds, 0),
            max_runtime=meta.annotations.get(MAX_RUNTIME_ANNOTATION, ""),
        )

    def read_ended(self, member: EndedMember) -> Ended | None:
        meta, status = member.metadata, member.status
        if status.phase not in ("Succeeded", "Failed") or not (name := meta.labels.get(GROUP_LABEL)):
            return None
        bound, disruption = status.condition("PodScheduled"), status.condition("DisruptionTarget")
        stamps = meta.creation_timestamp, status.start_time, *(each.last_transition_time for each in status.conditions)
        return Ended(
            gang=f"{meta.namespace}/{name}",
            phase=status.phase,
            owner=next((each.uid for each in meta.owner_references if each.controller), ""),
            created=seconds_of(meta.creation_timestamp),
            started=seconds_of((bound and bound.last_transition_time) or status.start_time or meta.creation_timestamp),
            finished=max(map(seconds_of, stamps)),
            interrupted=meta.deletion_timestamp is not None or (disruption is not None and disruption.status == "True"),
        )

    def status(self, group: PodGroup, phases: Counter[str]) -> dict[str, Any]:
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


ADAPTER = GroupAdapter()
group_of = ADAPTER.group_of
