"""NodeResourcesFit's three scoring strategies."""

from __future__ import annotations

import numpy as np

from scheduler.cache.arrays import Ints, Rows
from scheduler.cache.resources import LIMIT, Resources
from scheduler.objects.pod import Pod
from scheduler.rules.args import ScoringStrategy
from scheduler.rules.scoring import MAX_SCORE, rounded, shape_table

ALWAYS_SCORED = ("cpu", "memory", "ephemeral-storage")
"""Any other resource counts only for a Pod that requests it."""


class ResourceScorer:
    def __init__(self, strategy: ScoringStrategy) -> None:
        self._weights = [(resource.name, resource.weight) for resource in strategy.resources]
        self._least = strategy.type == "LeastAllocated"
        ratio = strategy.requested_to_capacity_ratio
        self._shape = shape_table(ratio.shape) if ratio and strategy.type == "RequestedToCapacityRatio" else None

    def score(self, resources: Resources, pod: Pod, rows: Rows) -> Ints | int:
        """The weighted mean over the resources that each node offers."""
        at, (cpu, memory) = rows.index, pod.demand.scored
        total: Ints | None = None
        weights: Ints | int = 0
        for name, weight in self._weights:
            if name == "cpu" or name == "memory":
                column, amount = resources["~" + name], cpu if name == "cpu" else memory
            elif (amount := pod.requests.get(name, 0)) or name in ALWAYS_SCORED:
                column = resources[name]
            else:
                continue
            left = np.maximum(column.free[at] - min(amount, LIMIT), 0)
            scores = left if self._least else column.allocatable[at] - left
            scores *= MAX_SCORE
            scores //= column.divisor[at]
            counted = column.offered[at]
            if self._shape is not None:
                scores = self._shape[scores] * counted
                counted = scores > 0
            if weight != 1:
                scores *= weight
            total = scores if total is None else total + scores
            weights = weights + (weight if counted.all() else weight * counted)
        if total is None:
            return 0
        divisor = weights if isinstance(weights, int) else np.maximum(weights, 1)
        return total // divisor if self._shape is None else rounded(total / divisor)
