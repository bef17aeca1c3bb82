"""The part of a job's minResources that is kept for its members that are still to come."""

from __future__ import annotations

import math
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from scheduler.batch.claimed import is_of_devices
from scheduler.batch.gangs import Gangs, gangs_of
from scheduler.batch.limits import began
from scheduler.batch.quotas import quotas_of
from scheduler.batch.reservations import reservations_of
from scheduler.cache.cluster import Cluster
from scheduler.cache.ledger import Ledger
from scheduler.framework.plugin import Action, Hint
from scheduler.objects.groups.gang import Gang
from scheduler.objects.pod import Pod

KEPT_SECONDS = 1800
"""From the start of the latest member. Some jobs count Pods in minResources that are no members, or never come."""


class Promise(NamedTuple):
    gang: Gang
    member: Pod
    """One that is there already. It stands for the priority and the nodes of the rest."""
    amounts: dict[str, int]
    until: float
    """By the wall clock, when to look again whether it still holds."""
    has_begun: bool
    """False for a job that only has a reservation, which takes nothing of its quota yet."""

    @property
    def seniority(self) -> tuple[int, float, str]:
        """The smallest goes first."""
        return -self.member.priority, self.gang.created if self.has_begun else sys.float_info.max, self.gang.key


class _Taken:
    def __init__(self, member: Pod) -> None:
        self.member, self.amounts, self.latest = member, Counter[str](), 0.0


class _Members(Ledger):
    def __init__(self, doomed: set[str], wall: Callable[[], float]) -> None:
        self._doomed, self._wall, self._counted = doomed, wall, set[str]()
        self.version = 0
        self.taken: dict[str, _Taken] = {}
        self.unchecked: dict[str, None] = {}
        """The gangs that may be short of their minResources."""

    def add(self, pod: Pod, row: int) -> None:
        if (key := pod.group) and not pod.terminating and pod.uid not in self._doomed:
            self._counted.add(pod.uid)
            taken = self.taken.get(key) or self.taken.setdefault(key, _Taken(pod))
            taken.latest = max(taken.latest, began(pod, self._wall()))
            self._count(key, pod, 1)

    def remove(self, pod: Pod, row: int) -> None:
        if pod.uid in self._counted:
            self._counted.remove(pod.uid)
            self._count(pod.group, pod, -1)

    def _count(self, key: str, pod: Pod, sign: int) -> None:
        amounts, self.unchecked[key] = self.taken[key].amounts, None
        self.version += 1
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
        self._follows_gangs = False
        self._stamp: object = None
        self._known: dict[str, Promise] = {}

    def taken(self, gang: Gang, resource: str) -> int:
        """By its placed members."""
        if (taken := self._members.taken.get(gang.key)) is None:
            return 0
        gangs, quotas = gangs_of(self._cluster), quotas_of(self._cluster)
        if gangs is not None and quotas is not None and is_of_devices(resource):
            return quotas.requested(gangs.placed(gang).values())[resource]
        return taken.amounts[resource]

    def outstanding(self, gang: Gang) -> Counter[str]:
        """What it has yet to take of the minResources that still hold."""
        gangs = gangs_of(self._cluster)
        wanted = gangs.min_resources(gang) if gangs else {}
        return Counter({resource: least - self.taken(gang, resource) for resource, least in wanted.items()})

    def is_of(self, pod: Pod) -> bool:
        """Whether it is a member of a job with minResources."""
        gangs = gangs_of(self._cluster)
        return gangs is not None and bool(gangs.with_min_resources) and pod.group in gangs.with_min_resources

    def before(self, pod: Pod) -> list[Promise]:
        """Those of other jobs that the Pod must leave alone.

        Of jobs that have begun the oldest goes first, so that one completes even if there is no longer enough for all.
        """
        if not (promises := self._current()):
            return []
        own = promises.get(pod.group)
        last = own.seniority if own is not None and own.has_begun else (-pod.priority, math.inf, "")
        return [each for each in promises.values() if each.seniority < last and each is not own]

    def _current(self) -> dict[str, Promise]:
        cluster = self._cluster
        if (gangs := gangs_of(cluster)) is None or not gangs.with_min_resources:
            return {}
        reserved = [*reservations.by_key.values()] if (reservations := reservations_of(cluster)) else []
        stamp = self._members.version, cluster.holds.version, gangs.version, reserved, int(self._wall())
        if stamp != self._stamp:
            self._stamp, self._known = stamp, self._work_out(gangs)
        return self._known

    def _work_out(self, gangs: Gangs) -> dict[str, Promise]:
        placed, rivals = self._members, self._cluster.holds.before(None)
        if not self._follows_gangs:
            self._follow(gangs)
        held, found = rivals.ledger(placed).taken if rivals else {}, {}
        for key in {**placed.unchecked, **held}:
            if key in gangs.with_min_resources and (promise := self._promise(gangs, gangs.by_key[key], held.get(key))):
                found[key] = promise
            elif key not in held:
                del placed.unchecked[key]
        return {each.gang.key: each for each in self._reserved(gangs)} | found

    def _follow(self, gangs: Gangs) -> None:
        """A gang is checked again when its PodGroup changes, or its ended members do. None has been checked yet."""

        def check_again(*keys: str) -> None:
            self._members.unchecked.update(dict.fromkeys(key for key in keys if key in self._members.taken))

        def of_the_ended(*pods: Any) -> None:
            check_again(*(member.gang for pod in pods if pod and (member := gangs.as_member(pod))))

        self._follows_gangs = True
        gangs.groups.on_change.append(lambda old, new: check_again(*(gang.key for gang in (old, new) if gang)))
        for store in gangs.groups.ended:
            store.listen(of_the_ended)

    def _promise(self, gangs: Gangs, gang: Gang, held: _Taken | None) -> Promise | None:
        parts = list(filter(None, [self._members.taken.get(gang.key), held]))
        amounts = Counter({r: least - self.taken(gang, r) for r, least in gang.min_resources.items()})
        amounts -= held.amounts if held else Counter()
        until = self._wall() + KEPT_SECONDS if held else parts[0].latest + KEPT_SECONDS
        if not amounts or until <= self._wall() or gangs.is_finishing(gang):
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

    def _may_have_one(self, gang: Gang) -> bool:
        """Or have had one until the change that is being told of."""
        reservations, rivals = reservations_of(self._cluster), self._cluster.holds.before(None)
        if reservations is not None and gang.key in reservations.by_key:
            return True
        if rivals is not None and gang.key in rivals.ledger(self._members).taken:
            return True
        is_short = any(least > self.taken(gang, resource) for resource, least in gang.min_resources.items())
        return is_short and gang.key in self._members.taken

    def hints(self) -> Iterator[Hint]:
        """For what ends a promise without any Pod leaving."""
        if (gangs := gangs_of(self._cluster)) is None:
            return

        def changed(old: Any, new: Any) -> bool:
            had = (gang := old.gang()).min_resources
            return bool(had) and (new is None or new.gang().min_resources != had) and self._may_have_one(gang)

        def ended(old: Any, new: Any) -> bool:
            key = member.gang if (member := gangs.as_member(new)) is not None else ""
            return key in gangs.with_min_resources and self._may_have_one(gangs.by_key[key])

        yield from (Hint(kind, Action.UPDATE | Action.DELETE, only_if=changed) for kind in gangs.kinds)
        yield from (Hint(store.kind, Action.ADD, only_if=ended) for store in gangs.groups.ended)
