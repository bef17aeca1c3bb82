"""How a Pod names its PodGroup, in each API that has one."""

from __future__ import annotations

from typing import NamedTuple

from scheduler.objects.meta import ObjectMeta

GROUP_LABEL = "scheduling.x-k8s.io/pod-group"
VOLCANO_GROUP, VOLCANO_QUEUE = "scheduling.k8s.io/group-name", "scheduling.volcano.sh/queue-name"
VOLCANO_TASK = "volcano.sh/task-spec"
VOLCANO_POLICIES = (
    "sla-waiting-time",
    "volcano.sh/cooldown-time",
    "volcano.sh/jdb-max-unavailable",
    "volcano.sh/jdb-min-available",
    "volcano.sh/network-topology-mode",
    "volcano.sh/numa-topology-policy",
    "volcano.sh/preemptable",
    "volcano.sh/revocable-zone",
    "volcano.sh/task-priority",
    "volcano.sh/task-topology-affinity",
    "volcano.sh/task-topology-anti-affinity",
)
"""Annotations that steer Volcano's plugins, and nothing here."""


class Membership(NamedTuple):
    """Of a Pod whose group may set its team or its priority, as the Pod itself has it."""

    group: str
    """`namespace/name`, by `spec.schedulingGroup` or else by the label."""
    is_native: bool
    volcano_group: str
    queue: str
    task: str
    ignored: tuple[str, ...]
    """Those of `VOLCANO_POLICIES` that it has."""
    priority: int
    may_preempt: bool


def group_key(meta: ObjectMeta, native_name: str) -> str:
    name = native_name or meta.labels.get(GROUP_LABEL)
    return f"{meta.namespace}/{name}" if name else ""


def membership_of(meta: ObjectMeta, native_name: str, priority: int = 0, may_preempt: bool = True) -> Membership | None:
    notes = meta.annotations
    if not (native_name or VOLCANO_GROUP in notes or VOLCANO_QUEUE in notes):
        return None
    return Membership(
        group_key(meta, native_name),
        bool(native_name),
        f"{meta.namespace}/{name}" if (name := notes.get(VOLCANO_GROUP)) else "",
        notes.get(VOLCANO_QUEUE, ""),
        notes.get(VOLCANO_TASK) or meta.labels.get(VOLCANO_TASK, ""),
        tuple([key for key in VOLCANO_POLICIES if key in notes]),
        priority,
        may_preempt,
    )
