"""A what-if for each node by itself."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

import numpy as np

from scheduler.cache.arrays import Ints, Mask
from scheduler.cache.queries import PodQuery
from scheduler.cache.resources import LIMIT
from scheduler.cache.tally import Tally
from scheduler.objects.pod import Pod


class Delta:
    """Pods added to or removed from nodes, where those of one node change the answer for that node alone.

    That is how upstream treats nominated Pods and victims, and it lets preemption try every node at once.
    """

    def __init__(self, size: int, pods: Sequence[Pod], rows: Ints, signs: Ints) -> None:
        self.size, self.pods, self.rows = size, pods, rows
        self.signs = signs
        """For each Pod: 1 if it is added, -1 if it is removed, and 0 if it is left as it is."""
        self._values: dict[Hashable, Ints] = {}

    def with_signs(self, signs: Ints) -> Delta:
        other = Delta(self.size, self.pods, self.rows, signs)
        other._values = self._values
        return other

    def removals(self) -> Delta | None:
        """Without the Pods that it adds. None if nothing is left."""
        return self.with_signs(np.minimum(self.signs, 0)) if (self.signs < 0).any() else None

    def additions(self) -> Delta | None:
        """Only the Pods that it adds. None if there are none."""
        added = self.signs > 0
        return Delta(self.size, self.added(), self.rows[added], self.signs[added]) if added.any() else None

    def adds_to(self) -> Mask:
        rows = np.zeros(self.size, dtype=np.bool_)
        rows[self.rows[self.signs > 0]] = True
        return rows

    def matching(self, query: PodQuery) -> Ints:
        return self.total(query, query.matches)

    def counted(self, ledger: Tally, key: Hashable) -> Ints:
        return self.total((ledger, key), lambda pod: ledger.amounts(pod).get(key, 0))

    def total(self, key: Hashable, value_of: Callable[[Pod], int]) -> Ints:
        """For every row, by how much the sum of `value_of` over its Pods changes.

        `key` names the function: it is called once for each Pod however many signs are tried. Of the Holds it may
        see only those with host ports, volumes or anti-affinity, so for anything else use the other sums.
        """
        values = self._values.get(key)
        if values is None:
            values = self._values[key] = np.fromiter(map(value_of, self.pods), np.int64, len(self.pods))
        return self._sum(values)

    def requested(self, resource: str) -> Ints:
        """As `total` of a resource, without a call for each Pod: preemption asks this of hundreds at a time."""
        values = self._values.get((Delta, resource))
        if values is None:
            amounts = (
                [1] * len(self.pods) if resource == "pods" else [p.demand.requests.get(resource, 0) for p in self.pods]
            )
            if max(amounts, default=0) > LIMIT:
                amounts = [min(amount, LIMIT + 1) for amount in amounts]
            values = self._values[Delta, resource] = np.array(amounts, dtype=np.int64)
        return self._sum(values)

    def _sum(self, values: Ints) -> Ints:
        totals = np.zeros(self.size, dtype=np.int64)
        np.add.at(totals, self.rows, values * self.signs)
        return totals

    def added(self) -> list[Pod]:
        return [self.pods[i] for i in np.flatnonzero(self.signs > 0).tolist()]

    def on(self, row: int) -> list[tuple[Pod, int]]:
        """The Pods that are added to or removed from one row, with their signs."""
        changed = np.flatnonzero((self.rows == row) & (self.signs != 0)).tolist()
        return [(self.pods[i], int(self.signs[i])) for i in changed]
