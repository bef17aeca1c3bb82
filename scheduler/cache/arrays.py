"""The array types of the cache, and a set of nodes as rows of those arrays."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]


class Rows:
    """Some nodes, in ascending order of row. `column[rows.index]` is a column's value for each."""

    __slots__ = ("index", "numbers")

    def __init__(self, numbers: Ints) -> None:
        self.numbers = numbers
        # A slice makes that lookup free, where an array of rows copies the column.
        is_prefix = len(numbers) == 0 or numbers[-1] == len(numbers) - 1
        self.index: Any = slice(0, len(numbers)) if is_prefix else numbers

    @staticmethod
    def of(*numbers: int) -> Rows:
        return Rows(np.array(sorted(numbers), dtype=np.int64))

    def __len__(self) -> int:
        return len(self.numbers)

    def where(self, keep: Mask) -> Rows:
        return Rows(self.numbers[keep])
