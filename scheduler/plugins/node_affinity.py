"""A Pod's node selector and node affinity, and the affinity that a profile adds to all of its Pods."""

from __future__ import annotations

from collections.abc import Iterable

import msgspec
import numpy as np

from scheduler.cache.arrays import Ints
from scheduler.framework.context import Context
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Action, Hint, Plugin, Reads
from scheduler.framework.state import CycleState
from scheduler.framework.status import SKIP, Rejections, Status
from scheduler.objects import selectors
from scheduler.objects.node import NODE, Node
from scheduler.objects.pod import Pod
from scheduler.objects.selectors import NodeSelector
from scheduler.rules.args import NodeAffinityArgs
from scheduler.rules.node_masks import matching, matching_pod, matching_term
from scheduler.rules.scoring import normalized

_NOT_THE_PROFILES = Status.unresolvable("node(s) didn't match scheduler-enforced node affinity")
_NOT_THE_PODS = Status.unresolvable("node(s) didn't match Pod's node affinity/selector")
_CONFLICT = Status.unresolvable("pod affinity terms conflict")


class NodeAffinity(Plugin):
    filter_reads = Reads.NODE
    Args = NodeAffinityArgs

    def __init__(self, args: NodeAffinityArgs, context: Context) -> None:
        super().__init__(args, context)
        self._added = msgspec.convert(msgspec.to_builtins(args.added_affinity) or {}, selectors.NodeAffinity)

    def hints(self) -> Iterable[Hint]:
        return [Hint(NODE, Action.UPDATE, lambda pod, old, new: self._admits(pod, new) and not self._admits(pod, old))]

    def _admits(self, pod: Pod, node: Node) -> bool:
        required = (self._added.required, pod.constraints.node_affinity.required)
        return pod.constraints.node_selector.matches(node.labels) and all(
            selector is None or selector.matches(node.name, node.labels) for selector in required
        )

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        required = pod.constraints.node_affinity.required
        if required is None:
            return None if pod.constraints.node_selector.expressions or self._added.required is not None else SKIP
        if (names := _named_nodes(required)) is None:
            return None
        return Status.only(names) if names else _CONFLICT

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections | None:
        unwanted = ~matching_pod(self.cluster, pod.constraints)[nodes.index]
        if self._added.required is None:
            return Rejections.where(unwanted, _NOT_THE_PODS)
        outside = ~matching(self.cluster, self._added.required)[nodes.index]
        return Rejections.first_of([(outside, _NOT_THE_PROFILES), (unwanted, _NOT_THE_PODS)])

    def describe(self, state: CycleState, pod: Pod, row: int, reason: str) -> str:
        node = self.cluster.node_at(row)
        if reason == _NOT_THE_PROFILES.message:
            return f"the profile needs {self._added.required}; {_has(node, _keys(self._added.required))}"
        labels, required = pod.constraints.node_selector, pod.constraints.node_affinity.required
        if unmet := [each for each in labels.expressions if not each.accepts(node.labels.get(each.key))]:
            return f"nodeSelector needs {','.join(sorted(map(str, unmet)))}; {_has(node, {e.key for e in unmet})}"
        return f"node affinity needs {required}; {_has(node, _keys(required))}"

    def pre_score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status | None:
        preferred = pod.constraints.node_affinity.preferred
        for term in preferred:
            if term.weight and (problem := term.preference.problem()):
                return Status.error(problem)
        return None if preferred or self._added.preferred else SKIP

    def score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints | int:
        preferred = self._added.preferred + pod.constraints.node_affinity.preferred

        def weights() -> Ints:
            total = np.zeros(self.cluster.size, dtype=np.int64)
            for term in preferred:
                total += term.weight * matching_term(self.cluster, term.preference)
            return total

        return normalized(self.cluster.memo(preferred, weights)[nodes.index])


def _named_nodes(required: NodeSelector) -> set[str] | None:
    """The only nodes that can match, if every term names its nodes, as a DaemonSet's do."""
    names: set[str] = set()
    for term in required.node_selector_terms:
        named = [set(f.values) for f in term.match_fields if (f.key, f.operator) == ("metadata.name", "In")]
        if not named:
            return None
        names |= set.intersection(*named)
    return names if required.node_selector_terms else None


def _keys(selector: NodeSelector | None) -> set[str]:
    return {each.key for term in selector.node_selector_terms for each in term.match_expressions} if selector else set()


def _has(node: Node, keys: set[str]) -> str:
    labels = [f"{key}={node.labels[key]}" if key in node.labels else f"no label {key}" for key in sorted(keys)]
    return f"the node has {', '.join(labels)}" if labels else "the node is not among them"
