"""Volcano's PodGroup and Queue, and the PriorityClasses that its PodGroups name."""

from __future__ import annotations

from typing import Any

import msgspec

from scheduler.objects.groups.gang import Gang, Group, Standing, Status, ignored_fields
from scheduler.objects.membership import VOLCANO_POLICIES
from scheduler.objects.meta import Kind, Object, Struct
from scheduler.objects.quantity import Quantity
from scheduler.objects.quotas import amounts

DEFAULT_QUEUE, ROOT_QUEUE = "default", "root"
_API_VERSION = "scheduling.volcano.sh/v1beta1"
_GROUP_ADVICE = {
    "networkTopology": "use the annotation berth/topology-key or berth/preferred-topology",
    "subGroupPolicy": "minMember and minTaskMember hold",
}
_QUEUE_ADVICE = {
    "affinity": "give the Pods a nodeSelector",
    "priority": "give the PodGroups a priorityClassName",
    "dequeueStrategy": "the plugin Backfill keeps a large job from starving",
}


class _GroupSpec(Struct):
    min_member: int = 0
    min_task_member: dict[str, int] | None = None
    min_resources: dict[str, Quantity] | None = None
    queue: str = ""
    priority_class_name: str = ""


class VolcanoGroup(Group):
    spec: dict[str, Any] = msgspec.field(default_factory=dict)

    def __post_init__(self) -> None:
        amounts(msgspec.convert(self.spec, _GroupSpec).min_resources)

    def gang(self) -> Gang:
        spec = msgspec.convert(self.spec, _GroupSpec)
        problems = list(ignored_fields(self.spec, _GroupSpec.__struct_encode_fields__, _GROUP_ADVICE))
        problems += [f"the annotation {key} is ignored" for key in VOLCANO_POLICIES if key in self.metadata.annotations]
        tasks = {task: least for task, least in (spec.min_task_member or {}).items() if least > 0}
        if sum(tasks.values()) > spec.min_member:
            tasks = {}
            problems.append("spec.minTaskMember is ignored, as in Volcano: its sum is above minMember")
        return self._gang(
            problems,
            min_member=max(spec.min_member, 1),  # Even with none, the first Pod is judged for the whole job.
            min_tasks=tasks,
            min_resources=amounts(spec.min_resources),
            queue=spec.queue or DEFAULT_QUEUE,
            priority_class=spec.priority_class_name,
        )

    def wanted_status(self, standing: Standing) -> Status:
        phases, was = standing.phases, self.status.get("phase") or "Pending"
        counts = {name.lower(): phases[name] for name in ("Running", "Succeeded", "Failed")}
        live = phases.total() - counts["succeeded"] - counts["failed"]
        if not live and (phases.total() >= max(self.spec.get("minMember", 0), 1) or was == "Completed"):
            phase = "Completed"
        elif standing.has_minimum:
            phase = "Running"
        elif counts["running"] and standing.reason:
            phase = "Unknown"
        else:  # Operators make Pods once it has left Pending, and must not be told to take that back.
            phase = "Pending" if standing.obstacle and was == "Pending" else "Inqueue"
        if standing.has_minimum:
            wanted = [_condition("Scheduled", "Scheduled", "Its minimum has been bound.")]
        elif why := (standing.obstacle if phase == "Pending" else standing.message):
            wanted = [_condition("Unschedulable", "NotEnoughResources", why)]
        else:
            wanted = []
        dropped = {"Scheduled", "Unschedulable"} - {each["type"] for each in wanted}
        # Volcano's controllers write the whole object back without what is empty, which must not look like a change.
        status = {"phase": phase, **counts, "conditions": self._conditions(standing.now, *wanted, dropped=dropped)}
        return {key: value or None for key, value in status.items()}


def _condition(name: str, reason: str, message: str) -> Status:
    return {"type": name, "status": "True", "reason": reason, "message": message}


class _Guarantee(Struct):
    resource: dict[str, Quantity] | None = None


class QueueSpec(Struct):
    weight: int = 1
    capability: dict[str, Quantity] | None = None
    deserved: dict[str, Quantity] | None = None
    guarantee: _Guarantee = msgspec.field(default_factory=_Guarantee)
    parent: str = ""
    reclaimable: bool = True


class Queue(Object):
    spec: dict[str, Any] = msgspec.field(default_factory=dict)
    status: dict[str, Any] = msgspec.field(default_factory=dict)

    def __post_init__(self) -> None:
        terms = self.terms()
        for quantities in terms.capability, terms.deserved, terms.guarantee.resource:
            amounts(quantities)

    def terms(self) -> QueueSpec:
        return msgspec.convert(self.spec, QueueSpec)

    @property
    def is_closed(self) -> bool:
        return self.status.get("state") in ("Closed", "Closing")

    def ignored(self) -> list[str]:
        served = QueueSpec.__struct_encode_fields__
        if self.spec.get("dequeueStrategy") == "traverse":
            served += ("dequeueStrategy",)
        return list(ignored_fields(self.spec, served, _QUEUE_ADVICE))


class PriorityClass(Object):
    value: int = 0
    preemption_policy: str = ""


VOLCANO_GROUP = Kind(_API_VERSION, "PodGroup", "podgroups", VolcanoGroup, namespaced=True, optional=True)
VOLCANO_QUEUE = Kind(_API_VERSION, "Queue", "queues", Queue, optional=True)
PRIORITY_CLASS = Kind("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", PriorityClass)
