"""What the Pods below a priority request on each node, which is the most that preemption could free there."""

from __future__ import annotations

from collections.abc import Mapping

from scheduler.cache.counts import Counts
from scheduler.objects.pod import Pod, share

_MOST_KEPT = 32
_MOST_OF_ONE = 2**52
"""So that a node's sum cannot wrap."""


class Outranked:
    """A sum is made when it is first asked for, and kept up from then on."""

    def __init__(self, pods: Mapping[str, Pod], row_of: Mapping[str, int]) -> None:
        self._pods, self._row_of = pods, row_of
        self.sums: dict[tuple[int, str], Counts] = {}
        self._priorities: dict[int, int] = {}
        """How many Pods have each."""

    def of(self, priority: int, resource: str) -> Counts:
        # All priorities between two that are in use have the same sum.
        highest = max((each for each in self._priorities if each < priority), default=None)
        if highest is None:
            return Counts()
        if (counts := self.sums.pop((highest, resource), None)) is None:
            counts = self.build(highest, resource)
            if len(self.sums) >= _MOST_KEPT:
                del self.sums[next(iter(self.sums))]
        self.sums[highest, resource] = counts
        return counts

    def build(self, highest: int, resource: str) -> Counts:
        counts = Counts()
        for pod in self._pods.values():
            if pod.priority <= highest and (amount := share(pod, resource)):
                counts.add(self._row_of[pod.node_name], min(amount, _MOST_OF_ONE))
        return counts

    def count(self, row: int, pod: Pod, sign: int) -> None:
        if left := self._priorities.get(pod.priority, 0) + sign:
            self._priorities[pod.priority] = left
        else:
            del self._priorities[pod.priority]
        for (highest, resource), counts in self.sums.items():
            if pod.priority <= highest:
                counts.add(row, sign * min(share(pod, resource), _MOST_OF_ONE))
