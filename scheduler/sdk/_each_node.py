"""Runs a plain function of one node for all nodes, calling it once for each kind of node that it can tell apart.

The function sees a node only through a view that notes what it reads. Nodes that agree in all of that must get the
same answer, so a rule about one label costs a call for each of its values. Nothing is kept between decisions here, so
the function may also depend on the Pod, the CycleState or the time.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, TypeVar

import numpy as np

from scheduler.cache.arrays import Ints
from scheduler.cache.cluster import Cluster
from scheduler.cache.tally import Tally
from scheduler.framework.nodes import Nodes, annotation_column
from scheduler.objects import node as stored
from scheduler.objects.pod import Pod
from scheduler.objects.taints import Taint

_T = TypeVar("_T")
_Fact = tuple[Any, ...]
"""The name of a source, then its arguments."""
_ITSELF: _Fact = ("itself",)
_SHARED_COLUMNS: dict[str, Callable[[stored.Node], Hashable]] = {
    "taints": lambda node: node.taints,
    "unschedulable": lambda node: node.unschedulable,
}


class _Noted(Mapping[str, _T]):
    __slots__ = ("_node", "_source", "_table")

    def __init__(self, node: Node, source: str, table: str) -> None:
        self._node, self._source, self._table = node, source, table

    def _items(self, fact: _Fact) -> dict[str, _T]:
        self._node._read.add(fact)
        items: dict[str, _T] = getattr(self._node._stored, self._table)
        return items

    def get(self, key: str, default: Any = None) -> Any:
        self._node._read.add((self._source, key))
        return getattr(self._node._stored, self._table).get(key, default)

    def __getitem__(self, key: str) -> _T:
        return self._items((self._source, key))[key]

    def __contains__(self, key: object) -> bool:
        return key in self._items((self._source, key))

    def __iter__(self) -> Iterator[str]:
        return iter(self._items(_ITSELF))

    def __len__(self) -> int:
        return len(self._items(_ITSELF))

    def __repr__(self) -> str:
        return repr(self._items(_ITSELF))


class Node:
    """One node, as it would be in the case that is being tried. It is valid only during the call that it is passed to.

    Amounts are millicores for `cpu`, and whole units for the rest.
    """

    __slots__ = (
        *("_arrays", "_cluster", "_nodes", "_position", "_read", "_saw_pods", "_stored"),
        *("annotations", "fields", "labels"),
    )

    def __init__(self, cluster: Cluster, nodes: Nodes) -> None:
        self._cluster, self._nodes, self._position = cluster, nodes, 0
        self._stored = cluster.node_at(nodes.numbers.item(0))
        self._read: set[_Fact] = set()
        self._saw_pods = False
        self._arrays: dict[_Fact, Ints] = {}
        self.labels: Mapping[str, str] = _Noted(self, "label", "labels")
        self.annotations: Mapping[str, str] = _Noted(self, "annotation", "annotations")
        """Those in the plugin's `node_annotations`."""
        self.fields: Mapping[str, Any] = _Noted(self, "field", "fields")
        """By the paths in the plugin's `node_fields`. None for a field that the node lacks."""

    @property
    def name(self) -> str:
        self._read.add(_ITSELF)
        return self._stored.name

    @property
    def taints(self) -> tuple[Taint, ...]:
        self._read.add(("taints",))
        return self._stored.taints

    @property
    def unschedulable(self) -> bool:
        self._read.add(("unschedulable",))
        return self._stored.unschedulable

    @property
    def pods(self) -> list[Pod]:
        """Bound and assumed, of every scheduler."""
        self._read.add(_ITSELF)
        self._saw_pods = True
        row, delta = self._nodes.numbers.item(self._position), self._nodes.delta
        pods = dict(self._cluster.pods_on[row])
        for pod, sign in delta.on(row) if delta else ():
            if sign > 0:
                pods[pod.uid] = pod
            else:
                del pods[pod.uid]
        return list(pods.values())

    def allocatable(self, resource: str) -> int:
        return self._amount("allocatable", resource)

    def requested(self, resource: str) -> int:
        return self._amount("requested", resource)

    def free(self, resource: str) -> int:
        return self._amount("free", resource)

    def count(self, ledger: Tally, key: Hashable) -> int:
        """What the Pods on this node hold of `key`."""
        return self._amount("count", ledger, key)

    def total(self, ledger: Tally, key: Hashable) -> int:
        """What the whole cluster holds of `key`, and has promised to preemptors that go before this Pod."""
        return self._amount("total", ledger, key)

    def _amount(self, *fact: Any) -> int:
        self._read.add(fact)
        if fact not in self._arrays:
            self._saw_pods |= fact[0] != "allocatable"
            self._arrays[fact] = getattr(self._nodes, fact[0])(*fact[1:])
        return self._arrays[fact].item(self._position)

    def _codes(self, fact: _Fact) -> Ints:
        """For each node a small number, which is equal only where the fact is."""
        source, cluster = fact[0], self._cluster
        if fact in self._arrays:
            return np.unique(self._arrays[fact], return_inverse=True)[1]
        if source == "label":
            codes = cluster.label(fact[1]).codes
        elif source == "annotation":
            codes = annotation_column(cluster, fact[1]).codes
        elif source == "field":
            codes = cluster.code_column(fact, lambda node: repr(node.fields.get(fact[1]))).codes
        elif source in _SHARED_COLUMNS:
            codes = cluster.code_column(fact, _SHARED_COLUMNS[source]).codes
        else:
            return self._nodes.numbers
        own: Ints = codes[self._nodes.index]
        return own


def for_each(cluster: Cluster, nodes: Nodes, rule: Callable[[Node], _T]) -> tuple[list[_T], Ints, bool]:
    """The answers, for each node the position of its own among them, and whether any depends on placed Pods."""
    view, answers = Node(cluster, nodes), list[_T]()
    answer_of = np.zeros(len(nodes), dtype=np.int64)
    pending = np.arange(len(nodes))
    kinds = np.zeros(len(nodes), dtype=np.int64)
    """Of each pending node. Two are of one kind if they agree in all the facts that are `known`."""
    known: set[_Fact] = set()
    stored_nodes, read = cluster.nodes, view._read
    while len(pending):
        example = np.full(int(kinds.max()) + 1, -1)
        example[kinds] = pending
        present = np.flatnonzero(example >= 0)
        examples, found, news = example[present], [], set[_Fact]()
        for view._position, row in zip(examples.tolist(), nodes.numbers[examples].tolist(), strict=True):
            view._stored = stored_nodes[row]
            answer = rule(view)
            if read <= known or _ITSELF in known:
                found.append(len(answers))
                answers.append(answer)
            else:
                found.append(-1)
                news |= read - known
            read.clear()
        example[present] = found
        answer_of[pending] = settled = example[kinds]
        if not news:
            break
        pending, kinds = pending[settled < 0], kinds[settled < 0]
        known |= news
        for fact in news:
            codes = view._codes(fact)[pending]
            kinds = kinds * (int(codes.max()) + 1) + codes
            if kinds.max() > 4 * len(nodes):
                kinds = np.unique(kinds, return_inverse=True)[1]
    return answers, answer_of, view._saw_pods
