"""A Pod that names its node fits no other."""

from __future__ import annotations

from collections.abc import Iterable

from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Hint, Plugin, Reads
from scheduler.framework.state import CycleState
from scheduler.framework.status import Rejections, Status
from scheduler.objects.pod import Pod

_ANOTHER_NODE = Status.unresolvable("node(s) didn't match the requested node name")


class NodeName(Plugin):
    filter_reads = Reads.NODE

    def hints(self) -> Iterable[Hint]:
        return ()

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections | None:
        if not pod.node_name:
            return None
        return Rejections.where(nodes.numbers != self.cluster.row_of.get(pod.node_name, -1), _ANOTHER_NODE)

    def describe(self, state: CycleState, pod: Pod, row: int, reason: str) -> str:
        return f"spec.nodeName is {pod.node_name}"
