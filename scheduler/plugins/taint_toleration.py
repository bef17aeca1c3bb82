"""Keeps Pods off nodes with taints that they do not tolerate, or only steers them away for PreferNoSchedule."""

from __future__ import annotations

from collections.abc import Iterable

from scheduler.cache.arrays import Ints
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Action, Hint, Plugin, Reads
from scheduler.framework.spec import Point
from scheduler.framework.state import CycleState
from scheduler.framework.status import Rejections, Status
from scheduler.objects.node import NODE, Node
from scheduler.objects.pod import Pod
from scheduler.objects.taints import Taint, Toleration, untolerated
from scheduler.rules.node_masks import HARD_EFFECTS, taint_counts
from scheduler.rules.scoring import MAX_SCORE, normalized

_TAINTED = Status.unresolvable("node(s) had untolerated taint(s)")
_SOFT_EFFECTS = ("PreferNoSchedule",)


class TaintToleration(Plugin):
    filter_reads = Reads.NODE
    points = frozenset({Point.PRE_SCORE})

    def hints(self) -> Iterable[Hint]:
        return [Hint(NODE, Action.UPDATE, self._lets_in)]

    def _lets_in(self, pod: Pod, old: Node, new: Node) -> bool:
        return bool(self._in_way(pod, old)) and not self._in_way(pod, new)

    def _tolerations(self, pod: Pod) -> tuple[Toleration, ...]:
        tolerations = pod.constraints.tolerations
        if self.context.gates["TaintTolerationComparisonOperators"]:
            return tolerations
        return tuple(each for each in tolerations if each.operator not in ("Gt", "Lt"))

    def _in_way(self, pod: Pod, node: Node) -> list[Taint]:
        return untolerated(node.taints, self._tolerations(pod), HARD_EFFECTS)

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections | None:
        counts = taint_counts(self.cluster, self._tolerations(pod), HARD_EFFECTS)
        return None if counts is None else Rejections.where(counts[nodes.index] > 0, _TAINTED)

    def describe(self, state: CycleState, pod: Pod, row: int, reason: str) -> str:
        return "no toleration for " + ", ".join(map(str, self._in_way(pod, self.cluster.node_at(row))))

    def score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints | int:
        counts = taint_counts(self.cluster, self._tolerations(pod), _SOFT_EFFECTS)
        return MAX_SCORE if counts is None else normalized(counts[nodes.index], reverse=True)
