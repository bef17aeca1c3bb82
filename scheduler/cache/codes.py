"""A fact of each node, such as the value of one label, as a column of small integers."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

import numpy as np

from scheduler.cache.arrays import Mask
from scheduler.objects.node import Node

V = TypeVar("V", bound=Hashable)


class CodeColumn(Generic[V]):
    """`values[codes[row]]` is the node's value. Code 0 is None: a node without one, or a row without a node."""

    def __init__(self, value_of: Callable[[Node], V | None], nodes: Sequence[Node | None]) -> None:
        self.value_of = value_of
        self.version = 0
        self.values: list[V | None] = [None]
        self.code_of: dict[V | None, int] = {None: 0}
        # As wide as an index, since NumPy would widen anything narrower at every gather and bincount.
        self.codes = np.array([self._intern(node) for node in nodes], dtype=np.int64)

    def _intern(self, node: Node | None) -> int:
        value = None if node is None else self.value_of(node)
        code = self.code_of.setdefault(value, len(self.values))
        if code == len(self.values):
            self.values.append(value)
        return code

    def update(self, row: int, node: Node | None) -> None:
        if self.codes.item(row) != (code := self._intern(node)):
            self.codes[row] = code
            self.version += 1

    @property
    def stale(self) -> bool:
        """Values are never released, so a column that has outlived most of them is dropped and built anew."""
        return len(self.values) > 2 * len(self.codes)

    def where(self, test: Callable[[V | None], bool]) -> Mask:
        """Tests each distinct value once."""
        return np.array([test(value) for value in self.values], dtype=np.bool_)[self.codes]

    def among(self, wanted: Sequence[V]) -> Mask:
        table = np.zeros(len(self.values), dtype=np.bool_)
        table[[self.code_of[value] for value in wanted if value in self.code_of]] = True
        return table[self.codes]
