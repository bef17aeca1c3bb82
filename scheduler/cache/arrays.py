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

    def span(self, size: int) -> tuple[Any, Any]:
        """For work on several columns: the index at which to read them, and the one at which to read the result.

        For many scattered rows, working on every row and picking once is cheaper than picking from each column.
        """
        scattered = not isinstance(self.index, slice) and 3 * len(self.numbers) > size
        return (slice(None), self.numbers) if scattered else (self.index, slice(None))

    def where(self, keep: Mask) -> Rows:
        return Rows(keep.nonzero()[0] if isinstance(self.index, slice) else self.numbers.compress(keep))
