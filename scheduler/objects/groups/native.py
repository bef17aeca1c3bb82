"""Kubernetes' own PodGroup: `scheduling.k8s.io/v1alpha2` in 1.36, and `v1beta1` from 1.37."""

from __future__ import annotations

from typing import Any, ClassVar

import msgspec

from scheduler.objects.groups.gang import (
    HIGHEST_USER_PRIORITY,
    Disruption,
    Gang,
    Group,
    Standing,
    Status,
    ignored_fields,
)
from scheduler.objects.meta import Kind, Struct

_DISRUPTED = "DisruptionTarget"
_ONLY_INFORM = ("priorityClassName", "workloadRef", "podGroupTemplateRef")
_ADVICE = {
    "parentCompositePodGroupName": "this PodGroup starts by itself",
    "resourceClaims": "have the Pods name a ResourceClaim themselves",
}


class _GangPolicy(Struct):
    min_count: int = 1


class _Policy(Struct):
    basic: dict[str, Any] | None = None
    gang: _GangPolicy | None = None


class _Topology(Struct):
    key: str = ""


class _Constraints(Struct):
    topology: tuple[_Topology, ...] = ()


class _Spec(Struct):
    scheduling_policy: _Policy = msgspec.field(default_factory=_Policy)
    scheduling_constraints: _Constraints = msgspec.field(default_factory=_Constraints)
    disruption_mode: str | dict[str, Any] = ""
    """`Pod` or `PodGroup` in 1.36, and later `{single: {}}` or `{all: {}}`."""
    priority: int | None = None
    preemption_policy: str = ""


class _NativeGroup(Group):
    spec: dict[str, Any] = msgspec.field(default_factory=dict)
    is_shared: ClassVar[bool] = True
    scheduled: ClassVar[str]
    """The type of the condition."""
    stays_scheduled: ClassVar[bool]

    def __post_init__(self) -> None:
        msgspec.convert(self.spec, _Spec)

    def gang(self) -> Gang:
        spec = msgspec.convert(self.spec, _Spec)
        policy, topology, mode = spec.scheduling_policy, spec.scheduling_constraints.topology, spec.disruption_mode
        problems = list(ignored_fields(self.spec, _Spec.__struct_encode_fields__ + _ONLY_INFORM, _ADVICE))
        if policy.gang is None and policy.basic is None:
            problems.append("spec.schedulingPolicy is neither gang nor basic, and is read as basic")
        if topology[1:]:
            problems.append("all but the first of spec.schedulingConstraints.topology are ignored")
        goes_whole = mode == "PodGroup" if isinstance(mode, str) else "all" in mode
        return self._gang(
            problems,
            topology[0].key if topology else "",
            # The first Pod of a basic group is a gang of one, since it chooses the domain for the rest.
            min_member=policy.gang.min_count if policy.gang else 1,
            disruption=Disruption.ALL if goes_whole else Disruption.NOBODY,
            priority=spec.priority and min(spec.priority, HIGHEST_USER_PRIORITY),
            may_preempt=spec.preemption_policy != "Never",
        )

    def wanted_status(self, standing: Standing) -> Status:
        true = {each.get("type") for each in self.status.get("conditions") or () if each.get("status") == "True"}
        wanted = []
        if standing.has_minimum:
            wanted.append(self._condition(self.scheduled, True, "Scheduled", "Its minimum has been bound."))
        elif standing.reason and not (self.stays_scheduled and self.scheduled in true):
            reason = "SchedulerError" if standing.reason == "SchedulerError" else "Unschedulable"
            wanted.append(self._condition(self.scheduled, False, reason, standing.message))
        if standing.was_preempted:
            wanted.append(self._condition(_DISRUPTED, True, "PreemptionByScheduler", "Its Pods have been preempted."))
        elif standing.has_minimum and _DISRUPTED in true:
            wanted.append(self._condition(_DISRUPTED, False, "Scheduled", "Its minimum has been bound again."))
        return {"conditions": self._conditions(standing.now, *wanted)} if wanted else {}

    def _condition(self, name: str, holds: bool, reason: str, message: str) -> Status:
        condition: Status = {"type": name, "status": str(holds), "reason": reason, "message": message}
        return condition | ({"observedGeneration": generation} if (generation := self.metadata.generation) else {})


class _Beta(_NativeGroup):
    scheduled: ClassVar[str] = "PodGroupInitiallyScheduled"
    stays_scheduled: ClassVar[bool] = True


class _Alpha(_NativeGroup):
    scheduled: ClassVar[str] = "PodGroupScheduled"
    stays_scheduled: ClassVar[bool] = False


NATIVE_GROUPS: tuple[Kind[Any], ...] = (
    Kind("scheduling.k8s.io/v1beta1", "PodGroup", "podgroups", _Beta, namespaced=True, optional=True),
    Kind("scheduling.k8s.io/v1alpha2", "PodGroup", "podgroups", _Alpha, namespaced=True, optional=True),
)
"""A server has one at most, and discovery tells which."""
