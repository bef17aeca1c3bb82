"""A count for each node, sparse until it covers enough of them to be worth a column."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from scheduler.cache.arrays import Ints, Mask
from scheduler.cache.codes import CodeColumn

# Above one node in this many, making the column afresh for a decision costs more than keeping it.
_DENSE_FROM = 128
_SUMS_KEPT = 3


class Counts:
    __slots__ = ("_dense", "_sums", "by_row")

    def __init__(self) -> None:
        self.by_row: dict[int, int] = {}
        """Without zeros."""
        self._dense: Ints | None = None
        self._sums: Sequence[tuple[Ints, Mask | None, int, Ints]] = ()
        """The latest answers of `by_domain`, kept up. Each rests on its codes, its mask and the column's version."""

    def __bool__(self) -> bool:
        return bool(self.by_row)

    def add(self, row: int, amount: int) -> None:
        total = self.by_row.get(row, 0) + amount
        if total:
            self.by_row[row] = total
        else:
            self.by_row.pop(row, None)
        for codes, counted, _, totals in self._sums:
            if row < len(codes) and (code := codes.item(row)) and code < len(totals):
                totals[code] += amount if counted is None or counted.item(row) else 0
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
        for row, amount in self.by_row.items():
            dense[row] = amount
        self._dense = dense if len(self.by_row) * _DENSE_FROM > size else None
        return dense

    def by_domain(self, topology: CodeColumn[Any], counted: Mask | None = None) -> Ints:
        """The sum for each code of `topology`, over the rows in `counted`. Nodes without the label count nowhere.

        `counted` must never be written to, as a memo is not.
        """
        codes = topology.codes
        for kept_codes, kept_counted, version, kept in self._sums:
            if kept_codes is codes and kept_counted is counted and version == topology.version:
                return kept.copy()
        totals = self._summed(topology, counted)
        if len(self.by_row) * _DENSE_FROM > len(totals):
            self._sums = [*self._sums[1 - _SUMS_KEPT :], (codes, counted, topology.version, totals.copy())]
        return totals

    def _summed(self, topology: CodeColumn[Any], counted: Mask | None) -> Ints:
        totals, codes = np.zeros(len(topology.values), dtype=np.int64), topology.codes
        if len(self.by_row) * _DENSE_FROM > len(codes):
            column = self.column(len(codes))
            np.add.at(totals, codes, column if counted is None else column * counted)
        else:
            for row, amount in self.by_row.items():
                if counted is None or counted.item(row):
                    totals[codes.item(row)] += amount
        totals[0] = 0
        return totals

    def is_sound(self) -> bool:
        dense = self._dense
        return dense is None or {int(row): int(dense[row]) for row in np.flatnonzero(dense)} == self.by_row
