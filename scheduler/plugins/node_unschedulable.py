"""Keeps Pods off cordoned nodes, unless they tolerate that."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from scheduler.cache.arrays import Mask
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Action, Hint, Plugin, Reads
from scheduler.framework.state import CycleState
from scheduler.framework.status import Rejections, Status
from scheduler.objects.node import NODE
from scheduler.objects.pod import Pod
from scheduler.objects.taints import Taint

_CORDONED = Status.unresolvable("node(s) were unschedulable")
_TAINT = Taint(key="node.kubernetes.io/unschedulable", effect="NoSchedule")


class NodeUnschedulable(Plugin):
    filter_reads = Reads.NODE

    def hints(self) -> Iterable[Hint]:
        return [Hint(NODE, Action.UPDATE, lambda pod, old, new: old.unschedulable and not new.unschedulable)]

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections | None:
        cordoned = self.cluster.memo(NodeUnschedulable, self._cordoned)
        if cordoned is None or any(toleration.tolerates(_TAINT) for toleration in pod.constraints.tolerations):
            return None
        return Rejections.where(cordoned[nodes.index], _CORDONED)

    def _cordoned(self) -> Mask | None:
        cordoned = np.not_equal(self.cluster.code_column(NodeUnschedulable, lambda n: n.unschedulable or None).codes, 0)
        return cordoned if cordoned.any() else None

    def describe(self, state: CycleState, pod: Pod, row: int, reason: str) -> str:
        return "the node is cordoned"
