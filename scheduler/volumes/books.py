"""Small parts of the volume ledgers."""

from __future__ import annotations

from typing import TypeVar

import numpy as np

from scheduler.cache.arrays import Ints
from scheduler.cache.cluster import Cluster

_K = TypeVar("_K")
_V = TypeVar("_V")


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
