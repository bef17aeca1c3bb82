"""Whom a Unit may evict: by priority or a guarantee, and as far as every policy lets it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from scheduler.actions.room import size
from scheduler.cache.arrays import Mask
from scheduler.framework.profile import Profile
from scheduler.framework.unit import Unit
from scheduler.objects.pod import CRITICAL_PRIORITY, Pod


class Eligibility:
    def __init__(self, profile: Profile, unit: Unit, pod: Pod, guaranteed: bool) -> None:
        """`pod` is the member for which room is sought."""
        self._profile, self._unit, self._pod, self._guaranteed = profile, unit, pod, guaranteed
        self._teams = unit.guaranteed_against
        self._sizes: dict[tuple[tuple[str, int], ...], float] = {}

    def outranks(self, other: Pod) -> bool:
        if other.priority < self._pod.priority:
            return True
        return self._guaranteed and other.team != self._pod.team and other.priority < CRITICAL_PRIORITY

    def exposed(self, pods: Iterable[Pod]) -> list[Pod]:
        """Those that the policies are to be asked about. A Pod that is leaving anyway may be of any team."""
        priority, teams, doomed = self._pod.priority, self._teams, self._profile.cluster.doomed
        if not self._guaranteed:
            return [other for other in pods if other.priority < priority]
        if teams is not None:
            pods = [p for p in pods if p.team in teams or p.priority < priority or p.terminating or p.uid in doomed]
        return list(filter(self.outranks, pods))

    def rows(self) -> Mask:
        """Those on which any Pod may be exposed."""
        cluster = self._profile.cluster
        if self._guaranteed and self._teams is None:
            return np.ones(cluster.size, dtype=np.bool_)
        rows: Mask = cluster.lowest_priority < self._pod.priority
        if self._guaranteed:
            rows[[cluster.row_of[other.node_name] for other in self.exposed(cluster.pods.values())]] = True
        return rows

    def allowed(self, pods: list[Pod], lacking: Sequence[str] | None) -> list[Pod]:
        for hook in self._profile.may_evict:
            pods = hook(self._unit, pods, lacking) if pods else pods
        return pods

    def may_drag_down(self, rest: list[Pod]) -> bool:
        return all(map(self.outranks, rest)) and len(self.allowed(rest, None)) == len(rest)

    def approves(self, victims: Sequence[Pod]) -> bool:
        """Of all the Unit's victims together, none of whom may have been taken from the cache."""
        return not victims or all(hook(self._unit, list(victims)) for hook in self._profile.may_evict_all)

    def size(self, victim: Pod) -> float:
        """What reclaiming minimises: the victim's dominant share of the largest node. Mere priority ignores it."""
        if not self._guaranteed:
            return 0
        if (requests := tuple(victim.requests.items())) not in self._sizes:
            self._sizes[requests] = size(self._profile.cluster, victim)
        return self._sizes[requests]
