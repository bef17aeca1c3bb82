"""A Pod, cut down to what scheduling reads."""

from __future__ import annotations

import sys
from collections.abc import Hashable
from typing import Any, NamedTuple

import msgspec

from scheduler.objects import excess
from scheduler.objects.constraints import Constraints, constraints_of
from scheduler.objects.declared_features import needed_features
from scheduler.objects.kept import NOTHING_MORE, Kept
from scheduler.objects.membership import Membership, group_key, membership_of
from scheduler.objects.meta import OwnerReference
from scheduler.objects.pod_schema import Condition, PodClaim, PodObject, PodSpec, Volume
from scheduler.objects.requests import Demand, demand_of
from scheduler.objects.taints import OPERATORS

CRITICAL_PRIORITY = 2_000_000_000
"""That of `system-cluster-critical`. No guarantee stands in the way of such a Pod, or takes its room."""
_ANNOTATIONS = ""
"""Among a Pod's choices, where no plugin has that name."""


class HostPort(NamedTuple):
    protocol: str
    port: int
    address: str


class Pod(msgspec.Struct, gc=False):
    """Never changed: an update is a new Pod with the same UID."""

    uid: str
    name: str
    namespace: str
    labels: dict[str, str]
    annotations: dict[str, str]
    """Only those that a plugin declares."""
    fields: dict[str, Any]
    """Those that a plugin declares, by their dotted paths."""
    resource_version: str
    generation: int
    created: str
    started: str
    """In RFC 3339 as the API server writes it, which sorts as text. Empty before the kubelet has seen the Pod."""
    phase: str
    controller: OwnerReference | None
    node_name: str
    """Where it is bound or assumed. Empty while it is pending."""
    nominated_node: str
    """As last read from the API server. The cache's nominations are the current ones."""
    scheduler_name: str
    priority: int
    may_preempt: bool
    terminating: bool
    preempted: bool
    """It is terminating because a scheduler preempted it."""
    demand: Demand
    constraints: Constraints
    ports: tuple[HostPort, ...]
    images: tuple[str, ...]
    volumes: tuple[Volume, ...]
    """Only those that bear on scheduling."""
    resource_claims: tuple[PodClaim, ...]
    resource_claim_statuses: tuple[PodClaim, ...]
    gates: tuple[str, ...]
    condition: Condition | None
    """PodScheduled, of a pending Pod."""
    refusal: str
    """Why a pending Pod can go to no node whatever the cluster is like, such as a field that Berth lacks."""
    raw: bytes
    """The JSON of a pending Pod. Empty for a bound one, unless an extender or a move needs it."""
    deadline_seconds: int
    """`activeDeadlineSeconds`, or 0."""
    grace_seconds: int
    bound_at: str
    """In RFC 3339, of a bound Pod that the kubelet has not seen. If it was created on its node, that is when."""
    deleted_at: str
    """In RFC 3339, when the grace period of a terminating Pod ends."""
    group: str
    """The `namespace/name` of its PodGroup, or nothing."""
    team: str
    """Whose quota and share it counts in: its namespace, or else a Volcano Queue."""
    membership: Membership | None
    """With one, the engine works out `group`, `team`, `priority` and `may_preempt` from other objects too."""
    needed_features: tuple[str, ...] = ()
    """Those that its node must declare. Empty unless a plugin asks."""
    choices: dict[str, Any] | None = None
    """Of an assumed Pod: what each plugin, by name, chose for it on its node, such as volumes and devices."""

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def task(self) -> str:
        """Its role in a Volcano PodGroup."""
        return self.membership.task if self.membership else ""

    @property
    def requests(self) -> dict[str, int]:
        """Millicores for `cpu`, and whole units for the rest."""
        return self.demand.requests

    @property
    def stays_put(self) -> bool:
        """It is a DaemonSet's or a static Pod, which would be made again on the same node."""
        return self.controller is not None and self.controller.kind in ("DaemonSet", "Node")

    @property
    def node_needs(self) -> Hashable:
        """All that it asks of a Node itself, whichever Pods are there."""
        own = self.constraints
        return own.node_selector, own.node_affinity.required, own.tolerations, self.needed_features

    def on(self, node_name: str, choices: dict[str, Any] | None = None) -> Pod:
        return msgspec.structs.replace(self, node_name=node_name, choices=choices or None)

    def annotated(self, annotations: dict[str, str]) -> Pod:
        """With more for its Binding to carry."""
        choices = {**(self.choices or {}), _ANNOTATIONS: self.binding_annotations | annotations}
        return msgspec.structs.replace(self, annotations=self.annotations | annotations, choices=choices)

    @property
    def binding_annotations(self) -> dict[str, str]:
        return self.choices.get(_ANNOTATIONS, {}) if self.choices else {}

    def counts_like(self, other: Pod) -> bool:
        """Whether no column, index or ledger can tell these two versions of one Pod apart."""
        return (
            self.node_name == other.node_name
            and self.terminating == other.terminating
            and self.demand == other.demand
            and self.deadline_seconds == other.deadline_seconds
            and self.labels == other.labels
            and self.annotations == other.annotations
            and self.fields == other.fields
            and self.constraints == other.constraints
            and self.resource_claim_statuses == other.resource_claim_statuses
            and self.choices is other.choices
            and self.membership == other.membership
            and (self.membership is None or self._affiliation() == other._affiliation())
        )

    def _affiliation(self) -> Hashable:
        return self.group, self.team, self.priority, self.may_preempt

    def schedules_like(self, other: Pod) -> bool:
        """Whether no rule can tell these two versions of one pending Pod apart."""
        return (
            self.gates == other.gates
            and self.refusal == other.refusal
            and self.counts_like(msgspec.structs.replace(other, terminating=self.terminating))
        )

    def shape(self) -> Hashable:
        """Equal for Pods that every rule treats alike, such as the replicas of a Deployment."""
        if self.volumes or self.resource_claims or self.fields:
            return self.uid
        return (
            self.scheduler_name,
            self.namespace,
            self.team,
            self.membership,
            self.priority,
            self.may_preempt,
            self.constraints,
            self.ports,
            self.needed_features,
            self.gates,
            self.deadline_seconds,
            self.grace_seconds,
            self.controller and self.controller.uid,
            tuple(self.labels.items()),
            tuple(self.annotations.items()),
            tuple(self.demand.requests.items()),
        )


def read_pod(obj: PodObject, raw: bytes | msgspec.Raw, kept: Kept = NOTHING_MORE) -> Pod:
    """Raises ValueError or `msgspec.ValidationError` for a field that cannot be read."""
    meta, spec, status, intern = obj.metadata, obj.spec, obj.status, sys.intern
    pending = not spec.node_name
    terminating = meta.deletion_timestamp is not None
    disruption = status.condition("DisruptionTarget") if terminating else None
    constraints = constraints_of(meta.namespace, spec)
    native_name = spec.scheduling_group.pod_group_name if spec.scheduling_group else ""
    may_preempt, namespace = spec.preemption_policy != "Never", intern(meta.namespace)
    pod = Pod(
        meta.uid,
        meta.name,
        namespace,
        meta.labels,
        kept.annotations_of(meta.annotations),
        kept.fields_of(raw),
        meta.resource_version,
        meta.generation,
        meta.creation_timestamp or "",
        status.start_time or "",
        intern(status.phase),
        next((owner for owner in meta.owner_references if owner.controller), None) if meta.owner_references else None,
        intern(spec.node_name),
        status.nominated_node_name,
        intern(spec.scheduler_name),
        spec.priority,
        may_preempt,
        terminating,
        disruption is not None and disruption.status == "True" and disruption.reason == "PreemptionByScheduler",
        demand_of(spec, status, kept.accounting),
        constraints,
        _host_ports(spec),
        tuple([intern(container.image) for container in spec.init_containers + spec.containers]),
        tuple([each for each in spec.volumes if each != Volume(name=each.name)]) if spec.volumes else (),
        spec.resource_claims,
        status.resource_claim_statuses,
        tuple([gate.name for gate in spec.scheduling_gates]) if spec.scheduling_gates else (),
        status.condition("PodScheduled") if pending else None,
        f"this scheduler does not implement {lack}" if pending and (lack := _unsupported(spec, constraints)) else "",
        bytes(raw) if pending or kept.whole or not kept.whole_with.isdisjoint(meta.annotations) else b"",
        spec.active_deadline_seconds,
        spec.termination_grace_period_seconds,
        "" if pending or status.start_time else _bound_at(obj),
        meta.deletion_timestamp or "",
        intern(group_key(meta, native_name)),
        namespace,
        membership_of(meta, native_name, spec.priority, may_preempt) if native_name or meta.annotations else None,
        needed_features(bytes(raw)) if kept.needed_features else (),
    )
    return _within_limits(pod) if pending else pod


def _within_limits(pod: Pod) -> Pod:
    """One that passes a limit is refused, and asks for nothing, so that no part of Berth spends time on it."""
    sizes = len(pod.demand.requests), len(pod.ports), len(pod.volumes), len(pod.resource_claims)
    if not (refusal := excess.of_constraints(pod.constraints) or excess.of_amounts(*sizes)):
        return pod
    nothing = read_pod(PodObject(), b"")
    asked = ("demand", "constraints", "ports", "volumes", "resource_claims")
    return msgspec.structs.replace(pod, refusal=refusal, **{field: getattr(nothing, field) for field in asked})


def _bound_at(obj: PodObject) -> str:
    scheduled = obj.status.condition("PodScheduled")
    return (scheduled and scheduled.last_transition_time) or obj.metadata.creation_timestamp or ""


def _host_ports(spec: PodSpec) -> tuple[HostPort, ...]:
    lasting = spec.containers
    if spec.init_containers:
        lasting += tuple(container for container in spec.init_containers if container.restart_policy == "Always")
    ports = []
    for container in lasting:
        for port in container.ports:
            if port.host_port > 0:
                ports.append(HostPort(port.protocol or "TCP", port.host_port, port.host_ip or "0.0.0.0"))
    return tuple(ports)


def share(pod: Pod, resource: str) -> int:
    """What it takes of a node's or a quota's resource, where `pods` is one too."""
    return 1 if resource == "pods" else pod.demand.requests.get(resource, 0)


def _unsupported(spec: PodSpec, constraints: Constraints) -> str:
    if spec.workload_ref is not None:
        return "spec.workloadRef"
    if spec.scheduling_group is not None and not spec.scheduling_group.pod_group_name:
        return "a spec.schedulingGroup with no podGroupName"
    for toleration in constraints.tolerations:
        if toleration.operator not in OPERATORS:
            return f"the toleration operator {toleration.operator}"
    return ""
