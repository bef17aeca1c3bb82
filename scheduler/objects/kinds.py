"""The small kinds that spreading, affinity and preemption read."""

from __future__ import annotations

import msgspec

from scheduler.objects.meta import Kind, Object, Struct
from scheduler.objects.selectors import LabelSelector


class _ByLabels(Struct):
    selector: dict[str, str] | None = None


class SelectsByLabels(Object):
    """A Service or a ReplicationController."""

    spec: _ByLabels = msgspec.field(default_factory=_ByLabels)


class _BySelector(Struct):
    selector: LabelSelector | None = None


class SelectsBySelector(Object):
    """A ReplicaSet or a StatefulSet."""

    spec: _BySelector = msgspec.field(default_factory=_BySelector)


class _BudgetSpec(_BySelector):
    min_available: int | str | None = None
    max_unavailable: int | str | None = None


class _BudgetStatus(Struct):
    observed_generation: int = 0
    expected_pods: int = 0
    disruptions_allowed: int = 0
    disrupted_pods: dict[str, str | None] = msgspec.field(default_factory=dict)


class DisruptionBudget(Object):
    spec: _BudgetSpec = msgspec.field(default_factory=_BudgetSpec)
    status: _BudgetStatus = msgspec.field(default_factory=_BudgetStatus)


NAMESPACE = Kind("v1", "Namespace", "namespaces", Object)
SERVICE = Kind("v1", "Service", "services", SelectsByLabels, namespaced=True)
REPLICATION_CONTROLLER = Kind("v1", "ReplicationController", "replicationcontrollers", SelectsByLabels, namespaced=True)
REPLICA_SET = Kind("apps/v1", "ReplicaSet", "replicasets", SelectsBySelector, namespaced=True)
STATEFUL_SET = Kind("apps/v1", "StatefulSet", "statefulsets", SelectsBySelector, namespaced=True)
DISRUPTION_BUDGET = Kind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", DisruptionBudget, namespaced=True)
