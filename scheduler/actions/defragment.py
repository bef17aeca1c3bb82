"""An action: move the fewest Pods that let a Unit start, where enough is free but not in one place."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, combinations, islice
from typing import NamedTuple

import msgspec
import numpy as np

from scheduler.actions.disruption_budgets import Budgets
from scheduler.actions.room import Domain, Role, size
from scheduler.actions.search import Search
from scheduler.actions.trial import Steps, Trial
from scheduler.batch.gangs import gangs_of
from scheduler.batch.timeline import OVERDUE_SECONDS
from scheduler.cache.arrays import Mask, Rows
from scheduler.framework.context import Moving
from scheduler.framework.filtering import allowed_rows
from scheduler.framework.move import Move
from scheduler.framework.proposal import Outlook, Placement, Proposal
from scheduler.framework.status import PluginError
from scheduler.framework.unit import Unit
from scheduler.objects.meta import seconds_of
from scheduler.objects.pod import Pod, share

_DOMAINS_WEIGHED = 16
_TRIES = 16
"""In one domain, at a set of Pods that all have a place; and for one member, at a node that passes every Filter."""
_SETS_TRIED = 256
"""On one node, before the largest Pods are simply taken."""
_NODES_PER_STEP = 100
_BELOW_ALL = -(2**32)
_Cost = tuple[int, float]
"""Of clearing one node: how many Pods, and how large together."""


def await_moves(trial: Trial, search: Search | None) -> Steps[Proposal | None]:
    """A Unit keeps the room that Pods are leaving for it, and evicts nobody else meanwhile."""
    policy, cluster, transaction = trial.profile.context.moving, trial.cluster, trial.transaction
    if policy is None or not transaction.homes or trial.refusal is not None:
        return None
    rows = (cluster.row_of[name] for name in dict.fromkeys(transaction.homes.values()) if name in cluster.row_of)
    if not (leaving := [pod for row in rows for pod in cluster.pods_on[row].values() if policy.is_leaving(pod)]):
        return None
    with trial.fork() as after:
        placements = yield from _without(after, Search(after), [pod.uid for pod in leaving])
    return _waiting(trial, placements, len(leaving), []) if placements else None


def _without(trial: Trial, search: Search, uids: Iterable[str]) -> Steps[list[Placement]]:
    mark, placements = trial.transaction.mark(), list[Placement]()
    for uid in uids:
        trial.transaction.evict(uid)
    for fit, domain in search.domains():
        if fit < trial.unit.minimum or (placements := (yield from search.place(domain))):
            break
    trial.transaction.rollback(mark)
    return placements


def defragment(trial: Trial, search: Search | None) -> Steps[Proposal | None]:
    policy, unit = trial.profile.context.moving, trial.unit
    if policy is None or trial.refusal is not None or any(pod.refusal or pod.resource_claims for pod in unit.pods):
        return None
    if (starting_at := policy.starting_at(unit)) > trial.profile.context.clock.wall():
        trial.try_again_at(starting_at)
        return None
    trial.wakers |= {policy.plugin}
    with trial.fork() as after:
        found = yield from _Planner(after, policy).best()
    if after.retry_at is not None:
        trial.try_again_at(after.retry_at)
    return found and _waiting(trial, found.placements, len(found.moves), found.moves)


def _waiting(trial: Trial, placements: list[Placement], leaving: int, moves: list[Move]) -> Proposal:
    trial.outlook = Outlook(f"It waits for {leaving} Pod(s) to move out of its way.")
    holds = {each.pod.uid: each.pod.node_name for each in placements}
    return Proposal(message=trial.reason, holds=holds, moves=moves)


class _Option(NamedTuple):
    placements: list[Placement]
    moves: list[Move]


class _Planner:
    def __init__(self, trial: Trial, policy: Moving) -> None:
        self._trial, self._policy, self._cluster, self._transaction = trial, policy, trial.cluster, trial.transaction
        self._search, self._gangs = Search(trial), gangs_of(trial.cluster)
        self._budgets = trial.cluster.share(Budgets, trial.profile.context.clock.now)
        self._movable: dict[str, dict[str, Pod]] = {}
        """By node name and UID. A Pod that turns out to have no place is dropped."""
        self._movers: list[Pod] = []
        self._costs: dict[Role, dict[str, _Cost]] = {}
        """By node of the domain that is being tried, at least."""
        self._most = policy.most
        """Moves, that the option which is being tried may take."""
        self._spent = Counter[str]()

    def best(self) -> Steps[_Option | None]:
        if not (self._is_enough_free() and self._policy.may_move(1) and self._gather(self._policy.movable())):
            return None
        self._spent, best = self._budgets.unreported(), None
        for fit, domain in islice(self._search.domains(self._rows(self._movable)), _DOMAINS_WEIGHED):
            if fit < self._trial.unit.minimum or not self._most:
                break
            if (option := (yield from self._within(domain))) is not None:
                best, self._most = option, len(option.moves) - 1
        if best is None or (yield from self._is_room_coming_free()):
            return None
        return best if self._still_holds(best) and self._policy.may_move(len(best.moves)) else None

    def _is_room_coming_free(self) -> Steps[bool]:
        """A Pod that is still there long after its grace period is not waited for."""
        cluster, now = self._cluster, self._trial.profile.context.clock.wall()
        leaving = [pod for uid, pod in cluster.pods.items() if pod.terminating or uid in cluster.doomed]
        ends = {pod.uid: (seconds_of(pod.deleted_at) or now + pod.grace_seconds) + OVERDUE_SECONDS for pod in leaving}
        ends = {uid: end for uid, end in ends.items() if end > now}
        if not (ends and (yield from _without(self._trial, self._search, ends))):
            return False
        self._trial.try_again_at(min(ends.values()))
        return True

    def _is_enough_free(self) -> bool:
        unit, resources, at = self._trial.unit, self._cluster.resources, self._cluster.all_rows.index
        needed = {resource for role in self._search.room.roles for resource, _ in role.needs}
        return all(resources[r].free[at].clip(0).sum(dtype=np.float64) >= unit.least(r) for r in needed)

    def _rows(self, node_names: Iterable[str]) -> Mask:
        rows, row_of = np.zeros(self._cluster.size, dtype=np.bool_), self._cluster.row_of
        rows[[row_of[name] for name in node_names if name in row_of]] = True
        return rows

    def _gather(self, pods: Iterable[Pod]) -> bool:
        places: dict[Hashable, set[int]] = {}
        for pod in pods:
            if self._can_be_moved(pod):
                if (shape := (pod.scheduler_name, pod.constraints, *pod.requests.items())) not in places:
                    places[shape] = self._two_places(pod)
                if places[shape] - {self._cluster.row_of[pod.node_name]}:
                    self._movable.setdefault(pod.node_name, {})[pod.uid] = pod
        return bool(self._movable)

    def _can_be_moved(self, pod: Pod) -> bool:
        """Only a profile that moves Pods sees a replacement to its place, and keeps it from going back."""
        profile, cluster = self._trial.profiles.get(pod.scheduler_name), self._cluster
        if profile is None or profile.context.moving is None or pod.resource_claims or not pod.raw:
            return False
        is_own = bool(pod.group) and pod.group == self._trial.unit.lead.group
        return pod.uid in cluster.pods and pod.uid not in cluster.assumed and not is_own

    def _two_places(self, pod: Pod) -> set[int]:
        profile = self._trial.profiles[pod.scheduler_name]
        fits = allowed_rows(profile, pod)
        for resource, amount in Role(profile, [pod]).needs:
            fits = fits & (self._cluster.resources[resource].free >= amount)
        return set(fits.nonzero()[0][:2].tolist())

    def _within(self, domain: Domain) -> Steps[_Option | None]:
        self._costs = {}
        for _ in range(_TRIES):
            self._movers = []
            if not (placements := (yield from self._search.fill(domain, self._make_room))) or not self._movers:
                return None
            mark, moves = self._transaction.mark(), list[Move]()
            movers = sorted(self._movers, key=self._size, reverse=True)
            for pod in movers:
                self._transaction.evict(pod.uid)
            for placement in placements:
                self._transaction.place(placement.pod)
            for pod in movers:
                yield ()
                if (placed := (yield from self._new_place(pod, movers))) is None:
                    del self._movable[pod.node_name][pod.uid]
                    break
                moves.append(Move(pod, placed.node_name))
                self._transaction.place(placed)
            self._transaction.rollback(mark)
            if len(moves) == len(movers):
                return _Option(placements, moves)
        return None

    def _new_place(self, pod: Pod, movers: list[Pod]) -> Steps[Pod | None]:
        """Not on room that another is to leave, so that no move waits for another; nor on any that is held."""
        barred = [*(each.node_name for each in movers), self._policy.came_from(pod)]
        heir = msgspec.structs.replace(Move(pod, "").replacement, priority=_BELOW_ALL)
        with suppress(PluginError), self._trial.fork(Unit({heir.uid: heir})) as own:
            own.avoided = partial(self._rows, barred)
            if own.judge()[0] is None and (placement := (yield from own.decide(heir.uid))) is not None:
                return placement.pod
        return None

    def _make_room(self, pod: Pod) -> Steps[Placement | None]:
        transaction = self._transaction
        for node_name, movers in (yield from self._cheapest(pod)):
            mark = transaction.mark()
            for each in movers:
                transaction.evict(each.uid)
            if (placement := (yield from self._trial.decide(pod.uid, partial(self._only, node_name)))) is not None:
                self._movers += movers
                return placement
            transaction.rollback(mark)
        return None

    def _only(self, node_name: str) -> Rows:
        return Rows.of(self._cluster.row_of[node_name]) if self._cluster.node(node_name) else Rows.of()

    def _cheapest(self, pod: Pod) -> Steps[list[tuple[str, list[Pod]]]]:
        """The nodes that the fewest moves would clear for it, and of those the ones with the smallest Pods."""
        role = self._search.room.role_of[pod.uid]
        if role not in self._costs:
            self._costs[role] = yield from self._survey(pod, role)
        # Only where Pods have left already may it take fewer than when it was surveyed.
        heap = [
            (cost, name) for name, cost in (self._costs[role] | {p.node_name: (0, 0) for p in self._movers}).items()
        ]
        heapq.heapify(heap)
        found: list[tuple[str, list[Pod]]] = []
        while heap and len(found) < _TRIES and len(self._movers) < self._most:
            cost, node_name = heapq.heappop(heap)
            if (movers := self._fewest(pod, role, node_name)) and self._cost(movers) > cost:
                heapq.heappush(heap, (self._cost(movers), node_name))
            elif movers:
                found.append((node_name, movers))
        return found

    def _survey(self, pod: Pod, role: Role) -> Steps[dict[str, _Cost]]:
        emptied, costs = self._rows(self._movable), {}
        rows = ((self._search.room.slots(role, self._trial.domain, emptied) > 0) & emptied).nonzero()[0].tolist()
        for count, node_name in enumerate([self._cluster.names[row] for row in rows], 1):
            if count % _NODES_PER_STEP == 0:
                self._trial.decisions += 1
                yield ()
            costs[node_name] = self._cost(self._fewest(pod, role, node_name))
        return costs

    def _cost(self, movers: list[Pod]) -> _Cost:
        return len(movers), sum(map(self._size, movers))

    def _fewest(self, pod: Pod, role: Role, node_name: str) -> list[Pod]:
        if self._cluster.node(node_name) is None:  # It has gone during a pause.
            return []
        cluster, row = self._cluster, self._cluster.row_of[node_name]
        held = cluster.rivals_on(row, pod)
        lacks = {r: n + sum(share(each, r) for each in held) - cluster.resources.free(row, r) for r, n in role.needs}
        lacks = {resource: amount for resource, amount in lacks.items() if amount > 0}
        there = (each for uid, each in self._movable[node_name].items() if uid in cluster.pods)
        pods = sorted((each for each in there if any(share(each, r) for r in lacks)), key=self._size)
        for movers in _sets(pods, lacks, self._most - len(self._movers)):
            if self._may_go([*self._movers, *movers]):
                return list(movers)
        return []

    def _may_go(self, movers: list[Pod]) -> bool:
        """Those that the Transaction has evicted already are no longer counted in their gangs."""
        if self._budgets and self._budgets.violating(movers, self._spent):
            return False
        staying = [pod for pod in movers if pod.uid in self._cluster.pods]
        return self._gangs is None or self._gangs.can_spare(staying)

    def _size(self, pod: Pod) -> float:
        return size(self._cluster, pod)

    def _still_holds(self, option: _Option) -> bool:
        """The search may have paused. Nothing does between this and the commit."""
        cluster, movers = self._cluster, [move.pod for move in option.moves]
        self._spent = self._budgets.unreported()
        live = [cluster.pods.get(pod.uid) for pod in movers]
        if any(pod is None or pod.terminating or pod.uid in cluster.doomed for pod in live):
            return False
        arriving = [each.pod for each in option.placements]
        arriving += [msgspec.structs.replace(move.held, priority=_BELOW_ALL) for move in option.moves]
        if not (self._may_go(movers) and all(cluster.node(pod.node_name) for pod in arriving)):
            return False
        mark = self._transaction.mark()
        for pod in movers:
            self._transaction.evict(pod.uid)
        for pod in arriving:
            self._transaction.place(pod)
        holds = all(map(self._is_within_its_node, arriving))
        self._transaction.rollback(mark)
        return holds

    def _is_within_its_node(self, pod: Pod) -> bool:
        row, needs = self._cluster.row_of[pod.node_name], Role(self._trial.profiles[pod.scheduler_name], [pod]).needs
        held = self._cluster.rivals_on(row, pod)
        return all(self._cluster.resources.free(row, r) >= sum(share(each, r) for each in held) for r, _ in needs)


def _sets(pods: list[Pod], lacks: dict[str, int], most: int) -> Iterator[Sequence[Pod]]:
    """Those that free what is lacking, the fewest first. `pods` come the smallest first."""

    def frees(some: Iterable[Pod], resource: str) -> bool:
        return sum(share(pod, resource) for pod in some) >= lacks[resource]

    largest = {resource: sorted(pods, key=partial(share, resource=resource), reverse=True) for resource in lacks}
    for count in range(1, min(most, len(pods)) + 1):
        if all(frees(largest[resource][:count], resource) for resource in lacks):
            tried = chain(islice(combinations(pods, count), _SETS_TRIED), (each[:count] for each in largest.values()))
            yield from (some for some in tried if all(frees(some, resource) for resource in lacks))
