"""A count for each node, sparse until it covers enough of them to be worth a column."""

from __future__ import annotations

from typing import Any

import numpy as np

from scheduler.cache.arrays import Ints, Mask
from scheduler.cache.codes import CodeColumn

# Above one node in this many, making the column afresh for a decision costs more than keeping it.
_DENSE_FROM = 128


class Counts:
    __slots__ = ("_dense", "by_row")

    def __init__(self) -> None:
        self.by_row: dict[int, int] = {}
        """Without zeros."""
        self._dense: Ints | None = None

    def __bool__(self) -> bool:
        return bool(self.by_row)

    def add(self, row: int, amount: int) -> None:
        total = self.by_row.get(row, 0) + amount
        if total:
            self.by_row[row] = total
        else:
            self.by_row.pop(row, None)
        if self._dense is not None:
            if row < len(self._dense):
                self._dense[row] = total
            else:
                self._dense = None

    def column(self, size: int) -> Ints:
        """Not to be written to: it may be the one that is kept."""
        if self._dense is not None and len(self._dense) == size:
            return self._dense
        dense = np.zeros(size, dtype=np.int64)
        if self.by_row:
            rows, amounts = self._sparse()
            dense[rows] = amounts
        self._dense = dense if len(self.by_row) * _DENSE_FROM > size else None
        return dense

    def by_domain(self, topology: CodeColumn[Any], counted: Mask | None = None) -> Ints:
        """The sum for each code of `topology`, over the rows in `counted`. Nodes without the label count nowhere."""
        codes, totals = topology.codes, np.zeros(len(topology.values), dtype=np.int64)
        if len(self.by_row) * _DENSE_FROM > len(codes):
            amounts = self.column(len(codes))
            np.add.at(totals, codes, amounts if counted is None else amounts * counted)
        elif self.by_row:
            rows, amounts = self._sparse()
            np.add.at(totals, codes[rows], amounts if counted is None else amounts * counted[rows])
        totals[0] = 0
        return totals

    def _sparse(self) -> tuple[Ints, Ints]:
        length = len(self.by_row)
        return np.fromiter(self.by_row, np.int64, length), np.fromiter(self.by_row.values(), np.int64, length)

    def is_sound(self) -> bool:
        dense = self._dense
        return dense is None or {int(row): int(dense[row]) for row in np.flatnonzero(dense)} == self.by_row
