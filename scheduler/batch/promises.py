"""The part of a job's minResources that is kept for its members that are still to come."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from scheduler.batch.gangs import Gangs, gangs_of
from scheduler.batch.limits import began
from scheduler.batch.reservations import reservations_of
from scheduler.cache.cluster import Cluster
from scheduler.cache.ledger import Ledger
from scheduler.framework.plugin import Action, Hint
from scheduler.objects.batch import ADAPTER, Gang, group_of
from scheduler.objects.pod import Pod, share

KEPT_SECONDS = 1800
"""From the start of the latest member. Some jobs count Pods in minResources that are no members, or never come."""
_WHILE_PENDING_SECONDS = 60


class Promise(NamedTuple):
    gang: Gang
    member: Pod
    """One that is there already. It stands for the priority and the nodes of the rest."""
    amounts: dict[str, int]
    until: float
    """By the wall clock, when to look again whether it still holds."""
    has_begun: bool
    """False for a job that only has a reservation, which takes nothing of its quota yet."""


class _Taken:
    def __init__(self, member: Pod) -> None:
        self.member, self.amounts, self.latest = member, Counter[str](), 0.0


class _Members(Ledger):
    def __init__(self, doomed: set[str], wall: Callable[[], float]) -> None:
        self._doomed, self._wall, self._counted = doomed, wall, set[str]()
        self.taken: dict[str, _Taken] = {}
        self.unchecked: dict[str, None] = {}
        """The gangs that may be short of their minResources."""

    def add(self, pod: Pod, row: int) -> None:
        if (key := group_of(pod)) and not pod.terminating and pod.uid not in self._doomed:
            self._counted.add(pod.uid)
            taken = self.taken.get(key) or self.taken.setdefault(key, _Taken(pod))
            taken.latest = max(taken.latest, began(pod, self._wall()))
            self._count(key, pod, 1)

    def remove(self, pod: Pod, row: int) -> None:
        if pod.uid in self._counted:
            self._counted.remove(pod.uid)
            self._count(group_of(pod), pod, -1)

    def _count(self, key: str, pod: Pod, sign: int) -> None:
        amounts, self.unchecked[key] = self.taken[key].amounts, None
        for resource, amount in (*pod.requests.items(), ("pods", 1)):
            amounts[resource] += sign * amount
        if not amounts["pods"]:
            del self.taken[key], self.unchecked[key]

    def contents(self) -> object:
        return {key: +taken.amounts for key, taken in self.taken.items()}


class Promises:
    """One for the cluster. Without gangs there are none."""

    def __init__(self, cluster: Cluster, wall: Callable[[], float]) -> None:
        self._cluster, self._wall = cluster, wall
        self._members = cluster.ledger(_Members, lambda: _Members(cluster.doomed, wall))
        self._groups_version = -1

    def taken(self, gang: Gang, resource: str) -> int:
        """By its placed members."""
        taken = self._members.taken.get(gang.key)
        return taken.amounts[resource] if taken else 0

    def is_of(self, pod: Pod) -> bool:
        """Whether it is a member of a job with minResources."""
        gangs = gangs_of(self._cluster)
        return gangs is not None and bool(gangs.with_min_resources) and group_of(pod) in gangs.with_min_resources

    def covers(self, gang: Gang, pod: Pod) -> bool:
        """Whether this member takes no more than its job was admitted for."""
        least = gang.min_resources.items()
        return bool(least) and all(
            self.taken(gang, r) + share(pod, r) <= amount for r, amount in least if share(pod, r)
        )

    def before(self, pod: Pod) -> list[Promise]:
        """Those of other jobs that the Pod must leave alone."""
        return [each for each in self.all() if each.member.priority >= pod.priority and each.gang.key != group_of(pod)]

    def all(self) -> list[Promise]:
        if (gangs := gangs_of(self._cluster)) is None or not gangs.with_min_resources:
            return []
        placed, rivals = self._members, self._cluster.holds.before(None)
        if self._groups_version != gangs.objects.version:
            self._groups_version = gangs.objects.version
            placed.unchecked.update(dict.fromkeys(key for key in gangs.with_min_resources if key in placed.taken))
        held, found = rivals.ledger(placed).taken if rivals else {}, {}
        for key in {**placed.unchecked, **held}:
            parts = [each[key] for each in (placed.taken, held) if key in each]
            if (promise := self._promise(gangs, key, parts)) is not None:
                found[key] = promise
            elif key not in held:
                del placed.unchecked[key]
        return [*found.values(), *(each for each in self._reserved(gangs) if each.gang.key not in found)]

    def _promise(self, gangs: Gangs, key: str, parts: list[_Taken]) -> Promise | None:
        if key not in gangs.with_min_resources:
            return None
        gang, now = gangs.by_key[key], self._wall()
        amounts = Counter(gang.min_resources) - sum((part.amounts for part in parts), Counter())
        until = max(part.latest for part in parts) + KEPT_SECONDS
        if gangs.has_pending(gang):
            until = max(until, now + _WHILE_PENDING_SECONDS)
        if not amounts or until <= now or gangs.is_finishing(gang):
            return None
        return Promise(gang, parts[0].member, amounts, until, True)

    def _reserved(self, gangs: Gangs) -> Iterator[Promise]:
        """A reservation covers only the members that exist, so a job that needs more is kept all of it here."""
        reservations = reservations_of(self._cluster)
        for key, reservation in reservations.by_key.items() if reservations else ():
            if reservations and key in gangs.with_min_resources and key not in self._members.taken:
                gang = gangs.by_key[key]
                if Counter(gang.min_resources) - reservations.total(reservation):
                    yield Promise(gang, reservation.pods[0], gang.min_resources, self._wall() + KEPT_SECONDS, False)

    def hints(self) -> Iterator[Hint]:
        """For what ends a promise without any Pod leaving."""
        if (gangs := gangs_of(self._cluster)) is None:
            return

        def changed(pod: Pod, old: Any, new: Any) -> bool:
            had = ADAPTER.read(old).min_resources
            return bool(had) and (new is None or ADAPTER.read(new).min_resources != had)

        def ended(pod: Pod, old: Any, new: Any) -> bool:
            return (member := ADAPTER.read_ended(new)) is not None and member.gang in gangs.with_min_resources

        yield Hint(ADAPTER.groups, Action.UPDATE | Action.DELETE, changed)
        yield Hint(ADAPTER.ended_members, Action.ADD, ended)
