"""Keeps a gang's members near each other, by narrowing the nodes that a member may use to the best domain.

It only ever chooses among nodes that have passed every Filter, so a preferred topology never keeps a Pod from starting.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from scheduler.actions.cover import Cover, Path, cover, path_column
from scheduler.actions.room import Role, dominant_resource
from scheduler.batch.gangs import Gangs, gangs_of
from scheduler.cache.arrays import Ints, Rows
from scheduler.framework.profile import Profile
from scheduler.objects.groups.gang import Gang, Topology
from scheduler.objects.pod import Pod, share

_UNPLANNED = 2**62
_MOST_PLANNED = 2**20


def topology_of(profile: Profile, gang: Gang | None) -> Topology:
    gathering = profile.context.gathering
    return gang.topology(gathering.levels) if gang and gathering else Topology()


class Nearby:
    """For one attempt. The members that count as placed are those in the cache, and so those of its Transaction too."""

    def __init__(self, profiles: Mapping[str, Profile], gangs: Gangs, gang: Gang, topology: Topology) -> None:
        self._profiles, self._gangs, self._gang = profiles, gangs, gang
        self._cluster = next(iter(profiles.values())).cluster
        self._keys, self._firm = topology.required + topology.preferred, len(topology.required)
        self._holds_at_most: dict[Path, int] = {}
        """Of the domains that have taken fewer members than their amounts promised."""
        self.start_over()

    @classmethod
    def of(cls, pod: Pod, profiles: Mapping[str, Profile]) -> Nearby | None:
        profile = profiles[pod.scheduler_name]
        gang = gangs.of(pod) if (gangs := gangs_of(profile.cluster)) else None
        topology = topology_of(profile, gang)
        return cls(profiles, gangs, gang, topology) if gangs and gang and topology.preferred else None

    def start_over(self) -> None:
        self._order: dict[Path, int] = {}
        self._promised: dict[Path, int] = {}
        self._ranks: tuple[int, Ints] | None = None
        self.was_misled = False

    def closeness(self) -> Ints:
        """For each row, how many levels it shares with the nearest member that is placed."""
        closeness = np.zeros(self._cluster.size, dtype=np.int64)
        rows = np.fromiter(self._gangs.rows(self._gang), dtype=np.int64)
        for depth in range(len(self._keys) if len(rows) else 0):
            column = path_column(self._cluster, self._keys[: depth + 1])
            used = np.zeros(len(column.values), dtype=np.bool_)
            used[column.codes[rows]] = True
            closeness += used[column.codes]
        return closeness

    def narrow(self, pod: Pod, feasible: Rows) -> Rows:
        if len(feasible) < 2:
            return feasible
        if (ranks := self._ranked()[feasible.index])[best := ranks.argmin()] == _UNPLANNED:
            self._learn()
            self._plan(pod, feasible)
            best = (ranks := self._ranked()[feasible.index]).argmin()
        return feasible.where(ranks == ranks[best])

    def _ranked(self) -> Ints:
        if self._ranks is None or self._ranks[0] != self._cluster.node_version:
            column = path_column(self._cluster, self._keys)
            ranks = np.full(len(column.values), _UNPLANNED, dtype=np.int64)
            for path, rank in self._order.items():
                if path in column.code_of:
                    ranks[column.code_of[path]] = rank
            self._ranks = self._cluster.node_version, ranks[column.codes]
        return self._ranks[1]

    def _learn(self) -> None:
        if self._promised:
            self.was_misled, taken = True, Counter(self._paths(self._gangs.placed(self._gang).values()))
            self._holds_at_most |= {path: min(taken[path], count - 1) for path, count in self._promised.items()}

    def _plan(self, pod: Pod, feasible: Rows) -> None:
        column, closeness = path_column(self._cluster, self._keys), self.closeness()[feasible.index]
        used = set(column.codes[np.fromiter(self._gangs.rows(self._gang), dtype=np.int64)].tolist())
        self._order = {path: 0 for code in used if (path := column.values[code]) is not None}
        self._promised, self._ranks = {}, None
        if closeness.max() < len(self._keys):
            needed = self._needed(pod)
            leaves = self._leaves(pod, feasible.where(closeness == closeness.max()), needed)
            for rank, path in enumerate(cover(leaves, needed).leaves, 1):
                self._order[path], self._promised[path] = rank, min(leaves[path], needed)
                needed -= leaves[path]
            if needed > 0:  # It was known that the rest would have to go further.
                self._promised = {}

    def _needed(self, pod: Pod) -> int:
        """The room of all members that wait, above the minimum too, or are yet to come, in Pods like this one."""
        pending = self._gangs.pending(self._gang)
        waiting = [each for uid, each in pending.items() if uid not in self._cluster.pods and not each.terminating]
        if pod.resource_claims:
            return max(1, sum(bool(each.resource_claims) for each in waiting))
        resource = dominant_resource(self._cluster, pod)
        wanted = sum(share(each, resource) for each in waiting)
        if least := self._gangs.min_resources(self._gang).get(resource):
            taken = sum(share(each, resource) for each in self._gangs.placed(self._gang).values())
            wanted = max(wanted, least - taken)
        return min(max(1, math.ceil(wanted / share(pod, resource))), _MOST_PLANNED)

    def _leaves(self, pod: Pod, rows: Rows, needed: int) -> dict[Path, int]:
        """How many such Pods the narrowest domains hold, without those that cannot be the best."""
        # Where more than amounts may limit a node, to guess too low costs less than to guess too high.
        most = 1 if pod.resource_claims or pod.ports or pod.constraints.anti_affinity else needed * 2**10
        slots = np.full(len(rows), most)
        for resource, amount in Role(self._profiles[pod.scheduler_name], [pod]).needs:
            slots = np.minimum(slots, self._cluster.resources[resource].free[rows.index] // amount)
        column = path_column(self._cluster, self._keys)
        holds = np.bincount(column.codes[rows.index], np.maximum(slots, 1), len(column.values)).astype(np.int64)
        for path, limit in self._holds_at_most.items():
            if (code := column.code_of.get(path)) is not None:
                holds[code] = min(holds[code], max(limit, 1))
        paths = ((column.values[code], holds.item(code)) for code in holds.nonzero()[0].tolist())
        leaves = {path: count for path, count in paths if path is not None}
        # Nodes with none of the labels are not known to be near each other, so they come last.
        return {path: count for path, count in leaves.items() if any(path[self._firm :])} or leaves

    def best_within(self, pod: Pod, rows: Rows) -> Cover | None:
        needed = self._needed(pod)
        return cover(self._leaves(pod, rows, needed), needed) if len(rows) else None

    def _paths(self, pods: Iterable[Pod]) -> list[Path]:
        nodes = filter(None, (self._cluster.node(pod.node_name) for pod in pods))
        return [tuple(map(node.labels.get, self._keys)) for node in nodes]

    def spread(self, pods: Iterable[Pod]) -> list[int]:
        """Over how many domains of each level they are, the widest first."""
        paths = set(self._paths(pods))
        return [len({path[: depth + 1] for path in paths}) for depth in range(len(self._keys))]
