"""When each node's room comes free, by the limits of the Pods on it."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from scheduler.batch.limits import Limits
from scheduler.cache.cluster import Cluster
from scheduler.cache.ledger import RowWatcher
from scheduler.objects.pod import Pod, share

Needs = Sequence[tuple[str, int]]
OVERDUE_SECONDS = 60
"""A Pod that is still there so long after its end shows that its limit means nothing."""
_SERVICES = ("DaemonSet", "Node", "ReplicaSet", "ReplicationController", "StatefulSet")
_MOST_NEEDS = 16


class Opening(NamedTuple):
    """Room for one more Pod on a node. The smallest key is expected first."""

    key: tuple[float, float]
    """How much of the node must come from Pods with no limit, and when the others have ended."""
    row: int
    leavers: int
    """How many of the node's `departures` it takes."""


class _Row:
    def __init__(self, departures: list[tuple[float, Pod]]) -> None:
        self.departures = departures
        self.good_until = departures[0][0] + OVERDUE_SECONDS if departures else math.inf
        self.openings: dict[str, list[Opening]] = {}


class _Rows(RowWatcher):
    """Forgets what was worked out for a row when that changes."""

    def __init__(self) -> None:
        self.known: dict[int, _Row] = {}
        self.on_change: Callable[[int], None] = lambda row: None

    def add(self, pod: Pod, row: int) -> None:
        self.known.pop(row, None)
        self.on_change(row)


def _may_stay_for_good(pod: Pod) -> bool:
    """Of one that has no end, or is overdue: a service, or a Pod that is stuck in terminating."""
    return pod.terminating or (pod.controller is not None and pod.controller.kind in _SERVICES)


class Timeline:
    def __init__(self, cluster: Cluster, limits: Limits, wall: Callable[[], float]) -> None:
        self._cluster, self._limits, self._wall = cluster, limits, wall
        self.rows, self._node_version = cluster.ledger(_Rows, _Rows), -1

    def forget(self, *_: Any) -> None:
        """After a change to a limit that is not on the Pods."""
        self.rows.known.clear()

    def departures(self, row: int) -> list[tuple[float, Pod]]:
        """The Pods that may ever leave, the first first, with their ends. Those with none come last."""
        return self._row(row, self._wall()).departures

    def stays_for_good(self, pod: Pod) -> bool:
        """No reservation counts on its room."""
        if not _may_stay_for_good(pod):
            return False
        end = self._limits.end(pod, now := self._wall())
        return end == math.inf or end + OVERDUE_SECONDS < now

    def _known(self) -> dict[int, _Row]:
        if self._node_version != self._cluster.node_version:
            self._node_version = self._cluster.node_version
            self.forget()
        return self.rows.known

    def _row(self, row: int, now: float) -> _Row:
        if (known := self._known().get(row)) is None or known.good_until < now:
            ends = []
            for pod in self._cluster.pods_on[row].values():
                if now <= (end := self._limits.end(pod, now)) + OVERDUE_SECONDS < math.inf:
                    ends.append((end, pod))
                elif not _may_stay_for_good(pod):
                    ends.append((math.inf, pod))
            ends.sort(key=lambda each: (each[0], each[1].key))
            known = self.rows.known[row] = _Row(ends)
        return known

    def openings(self, rows: list[int], needs: Needs, most: int) -> list[Opening]:
        """For up to `most` Pods on each of these rows."""
        now, by_row, found = self._wall(), self._known(), []
        asked = repr((needs, most))  # A text keeps its hash from row to row.
        for row in rows:
            if (known := by_row.get(row)) is None or known.good_until < now:
                known = self._row(row, now)
            if (openings := known.openings.get(asked)) is None:
                if len(known.openings) >= _MOST_NEEDS:
                    known.openings.clear()
                openings = known.openings[asked] = self._work_out(row, known.departures, needs, most)
            found += openings
        return found

    def _work_out(self, row: int, departures: list[tuple[float, Pod]], needs: Needs, most: int) -> list[Opening]:
        resources, found = self._cluster.resources, list[Opening]()
        room = [[resources.free(row, resource)] for resource, _ in needs]
        """For each need, what is free after each number of leavers."""
        for free, (resource, _) in zip(room, needs, strict=True):
            for _, pod in departures:
                free.append(free[-1] + share(pod, resource))
        limited, whole = bisect_left(departures, math.inf, key=itemgetter(0)), resources.allocatable[row]
        for count in range(1, most + 1):
            leavers, uncertain = 0, 0.0
            for free, (resource, amount) in zip(room, needs, strict=True):
                if free[-1] < (wanted := count * amount):
                    return found
                if free[0] < wanted:
                    leavers = max(leavers, bisect_left(free, wanted))
                if free[limited] < wanted:
                    uncertain = max(uncertain, (wanted - free[limited]) / whole[resource])
            timed = min(leavers, limited)
            found.append(Opening((uncertain, departures[timed - 1][0] if timed else 0.0), row, leavers))
        return found
