"""Prefers nodes on which the resources would be used in like proportions."""

from __future__ import annotations

import numpy as np

from scheduler.cache.arrays import Ints, Mask, Rows
from scheduler.cache.resources import LIMIT
from scheduler.framework.context import Context
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Plugin
from scheduler.framework.state import CycleState
from scheduler.framework.status import SKIP, Status
from scheduler.objects.pod import Pod
from scheduler.rules.args import NodeResourcesBalancedAllocationArgs
from scheduler.rules.remembered_scores import RememberedScores
from scheduler.rules.resource_scores import ALWAYS_SCORED, is_offered_everywhere
from scheduler.rules.scoring import MAX_SCORE, Floats


class NodeResourcesBalancedAllocation(Plugin):
    Args = NodeResourcesBalancedAllocationArgs

    def __init__(self, args: NodeResourcesBalancedAllocationArgs, context: Context) -> None:
        super().__init__(args, context)
        self._resources = [resource.name for resource in args.resources]
        self._scores = RememberedScores(self.cluster, self._score)

    def pre_score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status | None:
        """Pods that request nothing would all go to the one best balanced node."""
        return SKIP if pod.demand.requests.keys().isdisjoint(self._resources) else None

    def score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints | int:
        return self._scores.of(pod, nodes)

    def _score(self, pod: Pod, nodes: Rows) -> Ints | int:
        cluster, requests = self.cluster, pod.demand.requests
        names = [name for name in self._resources if name in requests or name in ALWAYS_SCORED]
        if len(names) < 2:
            return MAX_SCORE
        (at, pick), fractions = nodes.span(cluster.size), list[Floats]()
        for name in names:
            column = cluster.resources[name]
            whole, fraction = column.divisor[at], column.taken[at] + float(min(requests.get(name, 0), LIMIT))
            np.minimum(fraction, whole, out=fraction)
            fractions.append(np.divide(fraction, whole, out=fraction))
        if len(names) == 2 and is_offered_everywhere(cluster, names[0]) and is_offered_everywhere(cluster, names[1]):
            balance = np.subtract(fractions[0], fractions[1], out=fractions[0])
            np.abs(balance, out=balance)
            balance *= -0.5
        else:
            balance = -_deviation(np.array(fractions), np.array([cluster.resources[n].offered[at] for n in names]))
        balance += 1.0
        balance *= float(MAX_SCORE)
        scores: Ints = balance[pick].astype(np.int64)
        return scores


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
