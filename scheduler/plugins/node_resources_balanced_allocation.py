"""Prefers nodes on which the resources would be used in like proportions."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from scheduler.cache.arrays import Ints, Mask, Rows
from scheduler.devices.census import ServedAmounts
from scheduler.framework.context import Context
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Plugin
from scheduler.framework.state import CycleState
from scheduler.framework.status import SKIP, Status
from scheduler.objects.pod import Pod
from scheduler.rules.args import NodeResourcesBalancedAllocationArgs
from scheduler.rules.remembered_scores import RememberedScores
from scheduler.rules.resource_scores import ALWAYS_SCORED, NONE_SERVED, Amounts, is_offered_everywhere, taken_with
from scheduler.rules.scoring import MAX_SCORE, Floats

_HALF = MAX_SCORE // 2


class NodeResourcesBalancedAllocation(Plugin):
    Args = NodeResourcesBalancedAllocationArgs

    def __init__(self, args: NodeResourcesBalancedAllocationArgs, context: Context) -> None:
        super().__init__(args, context)
        self._resources = [resource.name for resource in args.resources]
        self._scores = RememberedScores(self.cluster, self._score)
        self._served = ServedAmounts.for_scoring(context, self._resources)
        self._scores_the_change = context.gates.minor >= 36

    def pre_score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status | None:
        """Pods that request nothing would all go to the one best balanced node."""
        return SKIP if pod.demand.requests.keys().isdisjoint(self._resources) else None

    def score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints | int:
        if self._served is not None and (served := self._served.of(pod)):
            return self._score(pod, nodes, served)
        return self._scores.of(pod, nodes)

    def _score(self, pod: Pod, nodes: Rows, served: Mapping[str, Amounts] = NONE_SERVED) -> Ints | int:
        requests = pod.demand.requests
        names = [name for name in self._resources if name in requests or name in ALWAYS_SCORED]
        with_pod = self._balance(names, requests, nodes, served)
        if not self._scores_the_change:
            return with_pod
        return _HALF + (_HALF + with_pod - self._balance(names, {}, nodes, served)) // 2

    def _balance(
        self, names: list[str], requests: Mapping[str, int], nodes: Rows, served: Mapping[str, Amounts]
    ) -> Ints | int:
        if len(names) < 2:
            return MAX_SCORE
        cluster = self.cluster
        at, pick = nodes.span(cluster.size)
        fractions: list[Floats] = []
        columns = [served.get(name) or cluster.resources[name] for name in names]
        for name, column in zip(names, columns, strict=True):
            taken, whole = taken_with(column, requests.get(name, 0), at)
            fractions.append(np.divide(taken, whole, out=taken))
        if len(names) == 2 and is_offered_everywhere(cluster, names[0]) and is_offered_everywhere(cluster, names[1]):
            balance = np.subtract(fractions[0], fractions[1], out=fractions[0])
            np.abs(balance, out=balance)
        else:
            balance = 2 * _deviation(np.array(fractions), np.array([column.offered[at] for column in columns]))
        # Doubling is exact, so this rounds as (1 - deviation) * 100 does.
        np.subtract(2.0, balance, out=balance)
        balance *= float(_HALF)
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
