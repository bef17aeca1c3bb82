"""Arithmetic that scorers share, with upstream's rounding."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from scheduler.cache.arrays import Ints
from scheduler.rules.args import UtilizationShapePoint

MAX_SCORE = 100
_SHAPE_SCALE = 10
"""A shape's scores go from 0 to 10."""
Floats = NDArray[np.float64]


def extremes(values: Ints) -> tuple[int, int]:
    """The lowest and the highest. `min` and `max` take several times as long to set up."""
    return values.item(values.argmin()), values.item(values.argmax())


def normalized(scores: Ints, reverse: bool = False) -> Ints | int:
    """In proportion to the highest, which becomes 100, or 0 in reverse."""
    highest = int(scores.item(scores.argmax()))
    if highest == 0:
        return MAX_SCORE if reverse else 0
    scaled = scores * MAX_SCORE // highest
    return MAX_SCORE - scaled if reverse else scaled


def rounded(values: Floats) -> Ints:
    """Halves go up, as in Go, where NumPy's go to the even number. For values that are not negative."""
    return (values + 0.5).astype(np.int64)


def shape_table(shape: Iterable[UtilizationShapePoint]) -> Ints:
    """The score, from 0 to 100, for each whole percentage of utilization on the broken line through `shape`."""
    points = [(point.utilization, point.score * _SHAPE_SCALE) for point in shape]
    table = np.full(101, points[-1][1], dtype=np.int64)
    table[: points[0][0] + 1] = points[0][1]
    for (x0, y0), (x1, y1) in pairwise(points):
        # Go's division cuts toward zero, which matters on a falling line.
        table[x0 + 1 : x1 + 1] = [y0 + int((y1 - y0) * (x - x0) / (x1 - x0)) for x in range(x0 + 1, x1 + 1)]
    return table
