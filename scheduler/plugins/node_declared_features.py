"""Keeps a Pod off nodes whose kubelet has not declared a feature that the Pod needs."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from scheduler.cache.arrays import Mask
from scheduler.framework.context import Context
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Action, Hint, Plugin, Reads
from scheduler.framework.state import CycleState
from scheduler.framework.status import SKIP, Rejections, Status
from scheduler.objects.node import NODE, Node
from scheduler.objects.pod import Pod

_UNDECLARED = Status.unresolvable("node(s) didn't match Pod's required features")


class NodeDeclaredFeatures(Plugin):
    filter_reads = Reads.NODE

    def __init__(self, args: Any, context: Context) -> None:
        super().__init__(args, context)
        self.cluster.kept.needed_features |= context.gates["NodeDeclaredFeatures"]

    def hints(self) -> Iterable[Hint]:
        return [Hint(NODE, Action.UPDATE, lambda pod, old, new: bool(_lacking(pod, old)) and not _lacking(pod, new))]

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        return None if pod.needed_features else SKIP

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections | None:
        def compute() -> Mask:
            return np.array([node is None or bool(_lacking(pod, node)) for node in self.cluster.nodes], dtype=np.bool_)

        barred = self.cluster.memo((NodeDeclaredFeatures, pod.needed_features), compute)
        return Rejections.where(barred[nodes.index], _UNDECLARED)

    def describe(self, state: CycleState, pod: Pod, row: int, reason: str) -> str:
        return f"the node does not declare {', '.join(_lacking(pod, self.cluster.node_at(row)))}"


def _lacking(pod: Pod, node: Node) -> list[str]:
    return [feature for feature in pod.needed_features if feature not in node.declared_features]
