"""Small parts of the volume ledgers."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, Self, TypeVar, cast

import numpy as np

from scheduler.cache.arrays import Ints
from scheduler.cache.cluster import Cluster
from scheduler.cache.ledger import Ledger
from scheduler.cache.store import Store

_K = TypeVar("_K")
_V = TypeVar("_V")
Feed = tuple[Store[Any], Callable[[Any, Any], None]]


def tally(table: dict[_K, dict[_V, int]], key: _K, value: _V, amount: int) -> int:
    """Adds to `table[key][value]`, and returns the sum. The table keeps no zeros and nothing empty."""
    counts = table.setdefault(key, {})
    total = counts[value] = counts.get(value, 0) + amount
    if not total:
        del counts[value]
        if not counts:
            del table[key]
    return total


class ByNodeName:
    """A number for each node. It goes by name, since what it counts may name a node that has no row yet."""

    def __init__(self, cluster: Cluster, default: int = 0) -> None:
        self._cluster, self._default = cluster, default
        self.values: dict[str, int] = {}
        """Only those that differ from the default."""
        self._column: Ints = np.zeros(0, dtype=np.int64)
        self._node_version = -1

    def __getitem__(self, name: str) -> int:
        return self.values.get(name, self._default)

    def __setitem__(self, name: str, value: int) -> None:
        if value == self._default:
            self.values.pop(name, None)
        else:
            self.values[name] = value
        if self._node_version == self._cluster.node_version and (row := self._cluster.row_of.get(name)) is not None:
            self._column[row] = value

    def column(self) -> Ints:
        """Right for the rows that have a node. Not to be written to."""
        if self._node_version != self._cluster.node_version:
            self._node_version, value_of, default = self._cluster.node_version, self.values.get, self._default
            self._column = np.array([value_of(name, default) for name in self._cluster.names], dtype=np.int64)
        return self._column


class FedLedger(Ledger):
    """A ledger that follows some stores as well as the Pods."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster

    @abstractmethod
    def feeds(self) -> Iterable[Feed]:
        """Each store, with what to call for `(old, new)`."""

    @classmethod
    def of(cls, cluster: Cluster) -> Self:
        def make() -> FedLedger:
            ledger = cls(cluster)
            for store, listener in ledger.feeds():
                if cls not in cluster.ledgers:
                    store.listen(listener)
                    continue
                # Any later one is only made for `validate` to compare with, and must not stay subscribed.
                for each in store.values():
                    listener(None, each)
            return ledger

        return cast(Self, cluster.ledger(cls, make))
