"""The nodes that a plugin is asked about, as arrays."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scheduler.cache.arrays import Ints, Mask, Rows
from scheduler.cache.cluster import Cluster
from scheduler.cache.codes import CodeColumn
from scheduler.cache.delta import Delta
from scheduler.cache.resources import LIMIT
from scheduler.cache.tally import Tally
from scheduler.objects.pod import Pod

_TABLES_KEPT = 16


class Nodes(Rows):
    """Each method gives a new array with one item for each node.

    What depends on Pods is as it would be in the case that is being tried: with a node's victims gone, or with the
    Pods that are nominated to it. So a Filter that reads it here works in preemption.
    """

    __slots__ = ("_cluster", "_pod", "delta")

    def __init__(self, rows: Rows, cluster: Cluster, pod: Pod | None, delta: Delta | None = None) -> None:
        self.numbers, self.index, self._cluster, self._pod, self.delta = rows.numbers, rows.index, cluster, pod, delta

    @property
    def names(self) -> list[str]:
        names = self._cluster.names
        return [names[row] for row in self.numbers.tolist()]

    def has_label(self, key: str, *values: str) -> Mask:
        """With one of these values, or with any if none is given."""
        column = self._cluster.label(key)
        found: Mask = (column.among(values) if values else column.codes != 0)[self.index]
        return found

    def label(self, key: str, convert: Callable[[str], Any] = str, default: Any = "") -> NDArray[Any]:
        """`convert` runs once for each distinct value. A node without the label gets `default`."""
        return self._converted(self._cluster.label(key), convert, default)

    def annotation(self, key: str, convert: Callable[[str], Any] = str, default: Any = "") -> NDArray[Any]:
        """As `label`, for a key in the plugin's `node_annotations`."""
        return self._converted(annotation_column(self._cluster, key), convert, default)

    def field(self, path: str, convert: Callable[[Any], Any] = lambda value: value, default: Any = "") -> NDArray[Any]:
        """As `label`, for a path in the plugin's `node_fields`."""
        values = [self._cluster.node_at(row).fields[path] for row in self.numbers.tolist()]
        return np.array([default if value is None else convert(value) for value in values])

    def lookup(self, by_name: Mapping[str, Any], default: Any) -> NDArray[Any]:
        """Each node's value in a table of your own. The array is remembered, so replace a table to change it."""
        cluster = self._cluster
        recent: deque[tuple[object, Any, NDArray[Any]]] = cluster.memo(Nodes.lookup, lambda: deque(maxlen=_TABLES_KEPT))
        column = next((column for table, given, column in recent if table is by_name and given == default), None)
        if column is None:
            column = np.array([by_name.get(name, default) for name in cluster.names])
            recent.append((by_name, default, column))
        return np.array(column[self.index])

    def _converted(self, column: CodeColumn[str], convert: Callable[[str], Any], default: Any) -> NDArray[Any]:
        # A column remembers values that no node has any more, and those must not reach `convert`.
        codes = column.codes[self.index]
        used = np.bincount(codes) > 0
        values = [column.values[code] for code in np.flatnonzero(used).tolist()]
        table = np.array([default if value is None else convert(value) for value in values])
        converted: NDArray[Any] = table[(np.cumsum(used) - 1)[codes]]
        return converted

    def allocatable(self, resource: str) -> Ints:
        """Millicores for `cpu`, and whole units for the rest."""
        return np.array(self._cluster.resources[resource].allocatable[self.index])

    def requested(self, resource: str) -> Ints:
        """By the Pods on each node, without the Pod that is being placed. `pods` is their number."""
        change = 0 if self.delta is None else self.delta.requested(resource)[self.index]
        requested: Ints = self._cluster.resources[resource].requested[self.index] + change
        return requested

    def free(self, resource: str) -> Ints:
        return self.allocatable(resource) - self.requested(resource)

    def count(self, ledger: Tally, key: Hashable) -> Ints:
        """What the Pods on each node hold of `key`."""
        counts = ledger.column(key, self._cluster.size)
        if self.delta is not None:
            counts = counts + self.delta.counted(ledger, key)
        return np.array(counts[self.index])

    def total(self, ledger: Tally, key: Hashable) -> Ints:
        """What the whole cluster holds of `key`, and has promised to preemptors that go before this Pod."""
        rivals = self._cluster.holds.before(self._pod)
        promised = 0 if rivals is None else rivals.ledger(ledger).total(key)
        freed = self.freed((ledger, key), lambda pod: ledger.amounts(pod).get(key, 0))
        return ledger.total(key) + promised - freed

    def freed(self, key: Hashable, amount_of: Callable[[Pod], int]) -> Ints:
        """The sum of `amount_of` over each node's victims. `key` names the function, whose results are remembered."""
        if self.delta is None or (removals := self.delta.removals()) is None:
            return np.zeros(len(self), dtype=np.int64)
        freed: Ints = -removals.total(key, lambda pod: min(amount_of(pod), LIMIT))[self.index]
        return freed


def annotation_column(cluster: Cluster, key: str) -> CodeColumn[str]:
    return cluster.code_column((annotation_column, key), lambda node: node.annotations.get(key))
