"""Whom a Unit may evict: by priority or a guarantee, and as far as every policy lets it."""

from __future__ import annotations

from collections.abc import Sequence

from scheduler.actions.room import size
from scheduler.cache.arrays import Mask
from scheduler.framework.profile import Profile
from scheduler.framework.unit import Unit
from scheduler.objects.pod import CRITICAL_PRIORITY, Pod


class Eligibility:
    def __init__(self, profile: Profile, unit: Unit, pod: Pod, guaranteed: bool) -> None:
        """`pod` is the member for which room is sought."""
        self._profile, self._unit, self._pod, self._guaranteed = profile, unit, pod, guaranteed
        self._teams, self._doomed = unit.guaranteed_against, profile.cluster.doomed
        self._sizes: dict[tuple[tuple[str, int], ...], float] = {}

    def outranks(self, other: Pod) -> bool:
        """A Pod that is leaving anyway is exposed by any guarantee."""
        if other.priority < self._pod.priority:
            return True
        if not self._guaranteed or other.team == self._pod.team or other.priority >= CRITICAL_PRIORITY:
            return False
        return self._teams is None or other.team in self._teams or other.terminating or other.uid in self._doomed

    def rows(self) -> Mask:
        """Those on which it may outrank any Pod."""
        rows: Mask = self._profile.cluster.lowest_priority < self._pod.priority
        return rows | self._guaranteed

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
