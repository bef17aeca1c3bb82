"""Prefers nodes on which the resources would be used in like proportions."""

from __future__ import annotations

import numpy as np

from scheduler.cache.arrays import Ints, Mask
from scheduler.cache.resources import LIMIT
from scheduler.framework.context import Context
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Plugin
from scheduler.framework.state import CycleState
from scheduler.framework.status import SKIP, Status
from scheduler.objects.pod import Pod
from scheduler.rules.args import NodeResourcesBalancedAllocationArgs
from scheduler.rules.resource_scores import ALWAYS_SCORED
from scheduler.rules.scoring import MAX_SCORE, Floats


class NodeResourcesBalancedAllocation(Plugin):
    Args = NodeResourcesBalancedAllocationArgs

    def __init__(self, args: NodeResourcesBalancedAllocationArgs, context: Context) -> None:
        super().__init__(args, context)
        self._resources = [resource.name for resource in args.resources]

    def pre_score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status | None:
        """Pods that request nothing would all go to the one best balanced node."""
        return SKIP if pod.demand.requests.keys().isdisjoint(self._resources) else None

    def score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints | int:
        at = nodes.index
        fractions: list[Floats] = []
        offered: list[Mask] = []
        for name in self._resources:
            if (amount := pod.demand.requests.get(name, 0)) or name in ALWAYS_SCORED:
                column = self.cluster.resources[name]
                fraction = (column.requested[at] + min(amount, LIMIT)) / column.divisor[at]
                fractions.append(np.minimum(fraction, 1.0, out=fraction))
                offered.append(column.offered[at])
        if len(fractions) < 2:
            return MAX_SCORE
        if len(fractions) == 2 and offered[0].all() and offered[1].all():
            deviation = np.abs(fractions[0] - fractions[1]) * 0.5
        else:
            deviation = _deviation(np.array(fractions), np.array(offered))
        return ((1 - deviation) * MAX_SCORE).astype(np.int64)


def _deviation(fractions: Floats, offered: Mask) -> Floats:
    """The standard deviation of each node's fractions, over the resources that it offers.

    Upstream has a formula of its own for exactly two, which rounds differently.
    """
    counts = offered.sum(axis=0)
    divisor = np.maximum(counts, 1)
    mean = (fractions * offered).sum(axis=0) / divisor
    of_many = np.sqrt((np.square(fractions - mean) * offered).sum(axis=0) / divisor)
    of_two = (np.where(offered, fractions, 0).max(axis=0) - np.where(offered, fractions, 1).min(axis=0)) / 2
    deviation: Floats = np.where(counts == 2, of_two, of_many)
    return deviation
