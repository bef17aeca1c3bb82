"""When each node's room comes free, by the limits of the Pods on it."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from scheduler.batch.limits import Limits
from scheduler.cache.cluster import Cluster
from scheduler.cache.ledger import Ledger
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
        self.openings: dict[Hashable, list[Opening]] = {}


class _Rows(Ledger):
    """It counts nothing, and only forgets what was worked out for a row when that changes."""

    def __init__(self) -> None:
        self.known: dict[int, _Row] = {}
        self.on_change: Callable[[int], None] = lambda row: None

    def add(self, pod: Pod, row: int) -> None:
        self.known.pop(row, None)
        self.on_change(row)

    remove = add

    def contents(self) -> object:
        return None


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

    def _row(self, row: int, now: float) -> _Row:
        if self._node_version != self._cluster.node_version:
            self._node_version = self._cluster.node_version
            self.forget()
        if (known := self.rows.known.get(row)) is None or known.good_until < now:
            pods = self._cluster.pods_on[row].values()
            ends = [(self._limits.end(pod, now), pod) for pod in pods]
            ends = [(end if end + OVERDUE_SECONDS >= now else math.inf, pod) for end, pod in ends]
            ends = [(end, pod) for end, pod in ends if end < math.inf or not _may_stay_for_good(pod)]
            ends.sort(key=lambda each: (each[0], each[1].key))
            known = self.rows.known[row] = _Row(ends)
        return known

    def openings(self, rows: list[int], needs: Needs, most: int) -> list[Opening]:
        """For up to `most` Pods on each of these rows."""
        now, asked, found = self._wall(), (*needs, most), []
        for row in rows:
            known = self._row(row, now)
            if (openings := known.openings.get(asked)) is None:
                if len(known.openings) >= _MOST_NEEDS:
                    known.openings.clear()
                openings = known.openings[asked] = self._work_out(row, known.departures, needs, most)
            found += openings
        return found

    def _work_out(self, row: int, departures: list[tuple[float, Pod]], needs: Needs, most: int) -> list[Opening]:
        resources, found = self._cluster.resources, list[Opening]()
        free = certain = [resources.free(row, resource) for resource, _ in needs]
        at = 0.0
        for leavers, (end, pod) in enumerate([(0.0, None), *departures]):
            if pod is not None:
                free = [have + share(pod, resource) for have, (resource, _) in zip(free, needs, strict=True)]
                if end < math.inf:
                    at, certain = end, free
            slots = min([most, *(have // amount for have, (_, amount) in zip(free, needs, strict=True))])
            while len(found) < slots:
                count, whole = len(found) + 1, resources.allocatable[row]
                lacks = [(count * amount - have) / whole[r] for have, (r, amount) in zip(certain, needs, strict=True)]
                found.append(Opening((max([0, *lacks]), at), row, leavers))
            if len(found) == most:
                break
        return found
