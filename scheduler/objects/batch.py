"""PodGroup and ElasticQuota, of kubernetes-sigs/scheduler-plugins."""

from __future__ import annotations

import msgspec

from scheduler.objects.meta import Kind, Object, Struct
from scheduler.objects.pod import Pod
from scheduler.objects.quantity import Quantity, amount

GROUP_LABEL = "scheduling.x-k8s.io/pod-group"
TOPOLOGY_ANNOTATION = "berth/topology-key"
_API_VERSION = "scheduling.x-k8s.io/v1alpha1"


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

    @property
    def topology_key(self) -> str:
        return self.metadata.annotations.get(TOPOLOGY_ANNOTATION, "")


class _QuotaSpec(Struct):
    min: dict[str, Quantity] | None = None
    max: dict[str, Quantity] | None = None

    def __post_init__(self) -> None:
        amounts(self.min)
        amounts(self.max)


class ElasticQuota(Object):
    spec: _QuotaSpec = msgspec.field(default_factory=_QuotaSpec)
    status: dict[str, object] = msgspec.field(default_factory=dict)


class _Phase(Struct):
    phase: str = ""


class Member(Object):
    """A Pod with the group label, in any phase. The main watch leaves out those that have finished."""

    status: _Phase = msgspec.field(default_factory=_Phase)


POD_GROUP = Kind(_API_VERSION, "PodGroup", "podgroups", PodGroup, namespaced=True, optional=True)
ELASTIC_QUOTA = Kind(_API_VERSION, "ElasticQuota", "elasticquotas", ElasticQuota, namespaced=True, optional=True)
MEMBER = Kind("v1", "Pod", "pods", Member, namespaced=True, label_selector=GROUP_LABEL)


def group_of(pod: Pod) -> str:
    """The `namespace/name` of its PodGroup, or nothing."""
    name = pod.labels.get(GROUP_LABEL)
    return f"{pod.namespace}/{name}" if name else ""
