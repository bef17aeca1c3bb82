"""NodeResourcesFit's three scoring strategies."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from scheduler.cache.arrays import Ints, Mask, Rows
from scheduler.cache.cluster import Cluster
from scheduler.cache.resources import LIMIT, ResourceColumn
from scheduler.objects.pod import Pod
from scheduler.rules.args import ScoringStrategy
from scheduler.rules.scoring import MAX_SCORE, Floats, rounded, shape_table

ALWAYS_SCORED = ("cpu", "memory", "ephemeral-storage")
"""Any other resource counts only for a Pod that requests it."""


class Amounts(NamedTuple):
    """By row, what takes the place of the cache's column for one resource."""

    divisor: Floats
    taken: Floats
    offered: Mask
    free_everywhere: int = -1


NONE_SERVED: Mapping[str, Amounts] = {}


class ResourceScorer:
    def __init__(self, strategy: ScoringStrategy) -> None:
        self._weights = [(resource.name, resource.weight) for resource in strategy.resources]
        self._least = strategy.type == "LeastAllocated"
        ratio = strategy.requested_to_capacity_ratio
        self._shape = shape_table(ratio.shape) if ratio and strategy.type == "RequestedToCapacityRatio" else None

    def score(self, cluster: Cluster, pod: Pod, rows: Rows, served: Mapping[str, Amounts] = NONE_SERVED) -> Ints | int:
        """The weighted mean over the resources that each node offers. The floats hold whole numbers throughout."""
        (at, pick), (cpu, memory) = rows.span(cluster.size), pod.demand.scored
        total: Floats | None = None
        weights: Ints | int = 0
        column: Amounts | ResourceColumn
        for name, weight in self._weights:
            if name == "cpu" or name == "memory":
                column, amount = cluster.resources["~" + name], cpu if name == "cpu" else memory
            elif (amount := pod.requests.get(name, 0)) or name in ALWAYS_SCORED:
                column = served.get(name) or cluster.resources[name]
            else:
                continue
            scores, whole = taken_with(column, amount, at)
            if self._least:
                np.subtract(whole, scores, out=scores)
            scores *= float(MAX_SCORE)
            scores /= whole
            np.floor(scores, out=scores)
            counted = None if is_offered_everywhere(cluster, name) else column.offered[at]
            if self._shape is not None:
                scores = self._shape.take(scores.astype(np.int64), mode="clip").astype(np.float64)
                counted = scores > 0 if counted is None else counted & (scores > 0)
            if counted is not None or weight != 1:
                scores *= weight if counted is None else weight * counted
            total = scores if total is None else np.add(total, scores, out=total)
            weights = weights + (weight if counted is None else weight * counted)
        if total is None:
            return 0
        total /= float(weights) if isinstance(weights, int) else np.maximum(weights, 1)
        return total[pick].astype(np.int64) if self._shape is None else rounded(total[pick])


def taken_with(column: Amounts | ResourceColumn, amount: int, at: Any) -> tuple[Floats, Floats]:
    """What those rows would have given out, as a new array, and what they have. Only one with no node may be over."""
    whole, taken = column.divisor[at], column.taken[at] + float(min(amount, LIMIT))
    return taken if amount <= column.free_everywhere else np.minimum(taken, whole, out=taken), whole


def is_offered_everywhere(cluster: Cluster, resource: str) -> bool:
    def compute() -> bool:
        return bool(cluster.resources[resource].offered[cluster.all_rows.index].all())

    return cluster.memo((is_offered_everywhere, resource), compute)
