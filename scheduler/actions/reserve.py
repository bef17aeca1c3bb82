"""The last action: keep the room that frees first for a Unit that has waited long, and say when it may start."""

from __future__ import annotations

import heapq
import math
from collections import Counter
from collections.abc import Iterator
from functools import partial, reduce

import numpy as np

from scheduler.actions.room import Domain, Role, Split
from scheduler.actions.search import Search
from scheduler.actions.trial import Steps, Trial
from scheduler.batch.reservations import Reservations, owner_of, reservations_of
from scheduler.batch.timeline import OVERDUE_SECONDS, Opening
from scheduler.cache.arrays import Mask
from scheduler.formats.moments import stamp
from scheduler.framework.context import Reserving
from scheduler.framework.proposal import Concern, Outlook, Placement, Proposal
from scheduler.framework.reservation import ROOM_TO_RESERVE, TURN_TO_RESERVE, Reservation
from scheduler.framework.status import Code
from scheduler.objects.node import Node
from scheduler.objects.pod import Pod

_TRIES = 8
"""At placing it on the room that has opened so far, where more than amounts stand in its way."""
_OPENINGS_PER_DECISION = 200
NO_ESTIMATE = "No start estimate"
_RESERVED = "Room is reserved for it"
_SLACK = 0.1


def was_reserved_for(pod: Pod) -> bool:
    """By what the last leader has told it."""
    return pod.condition is not None and _RESERVED in pod.condition.message


def reserve(trial: Trial, search: Search | None, even_if_it_fits: bool = False) -> Steps[Proposal | None]:
    """It adds to what `preempt` has proposed, by way of `trial.outlook`."""
    policy, reservations = trial.profile.context.reserving, reservations_of(trial.cluster)
    if policy is not None and reservations is not None and not trial.unit.lead.refusal:
        if (outlook := _why_not_now(trial, policy)) is None:
            with trial.fork(looks_ahead=True) as ahead:
                outlook = yield from _Planner(trial, ahead, policy, reservations).outlook(even_if_it_fits)
        ignored = reservations.limits.problem(trial.unit.lead)
        trial.outlook = outlook._replace(text=f"{outlook.text} Note that {ignored}.") if ignored else outlook
    return None


def _no_estimate(why: str) -> Outlook:
    return Outlook(f"{NO_ESTIMATE}: {why}.")


def _why_not_now(trial: Trial, policy: Reserving) -> Outlook | None:
    unit, refusal = trial.unit, trial.refusal and trial.refusal[1]
    if refusal and refusal.is_over_quota:
        return _no_estimate("its quota holds it")
    if refusal and refusal.code is Code.UNRESOLVABLE:
        return _no_estimate("the end of other Pods would not let it start")
    if not unit.has_begun and (starting_at := policy.starting_at(unit)) > trial.profile.context.clock.wall():
        return _no_estimate(f"it can have a reservation from {stamp(starting_at)}")._replace(retry_at=starting_at)
    return None


class _Planner:
    def __init__(self, trial: Trial, ahead: Trial, policy: Reserving, reservations: Reservations) -> None:
        self._trial, self._ahead, self._policy, self._reservations = trial, ahead, policy, reservations
        self._unit, self._cluster, self._timeline = trial.unit, trial.cluster, reservations.timeline

    def outlook(self, even_if_it_fits: bool) -> Steps[Outlook]:
        unit, refusal = self._unit, self._trial.refusal
        search = Search(self._ahead)
        usable = {role: self._usable(search, role) for role in search.room.roles}
        rivals = self._reservations.rivals(unit.lead, reduce(np.logical_or, usable.values()))
        outranked = [r for r in rivals if unit.has_begun and not r.has_begun and r.priority <= unit.priority]
        rivals = [each for each in rivals if each not in outranked]
        has_its_turn = unit.has_begun or self._reservations.of(unit) is not None
        if not has_its_turn and sum(not each.has_begun for each in rivals) >= self._policy.depth:
            return _behind()
        self._ahead.avoided = partial(self._reservations.all_rows, rivals)
        free_of_rivals = ~self._ahead.avoided()
        usable = {role: rows & free_of_rivals for role, rows in usable.items()}
        if (found := (yield from self._nearest(search, usable))) is None:
            outlook = _behind(ROOM_TO_RESERVE) if rivals else _hopeless(unit.pods)
            return outlook._replace(concern=self._concern(search, usable))
        own = {pod.node_name for pod in found.pods}
        displaced = [each for each in outranked if any(pod.node_name in own for pod in each.pods)]
        if not (found.start or found.unlimited or refusal or displaced or even_if_it_fits):
            return _no_estimate("it does not wait for room")
        retry_at = found.start + OVERDUE_SECONDS + 1 if found.start else None
        return Outlook(_told(found, bool(refusal)), found, displaced, retry_at)

    def _usable(self, search: Search, role: Role) -> Mask:
        """The rows on which such a member could ever be."""
        usable = search.room.allowed(role)
        if search.home:
            usable = usable & search.room.inside(role, search.home)
        for resource, amount in role.needs:
            usable = usable & (self._cluster.resources[resource].allocatable >= amount)
        if search.topology.required:
            usable = usable & (self._cluster.label(search.topology.required[-1]).codes != 0)
        return usable

    def _concern(self, search: Search, usable: dict[Role, Mask]) -> Concern | None:
        """The Pods that stay for good, and whose leaving alone could let it reserve."""
        room, minimum = search.room, self._unit.minimum
        if room.within(search.home, np.ones(self._cluster.size, dtype=np.bool_)) < minimum:
            return Concern(frozenset(), "")
        for resource in room.rarest_first():
            if sum(self._ever_fit(role, rows, resource) for role, rows in usable.items()) < minimum:
                return Concern(frozenset([resource]), "")
        return None

    def _ever_fit(self, role: Role, rows: Mask, resource: str) -> int:
        needs, most = [need for need in role.needs if need[0] == resource], min(len(role.pods), self._unit.minimum)
        return min(most, len(self._timeline.openings(rows.nonzero()[0].tolist(), needs, most)))

    def _nearest(self, search: Search, usable: dict[Role, Mask]) -> Steps[Reservation | None]:
        """In the narrowest domain that it prefers, unless only a wider one has an end in sight."""
        endless = None
        for split in (*search.preferred_splits(), Split(search.topology.required)):
            near = search.near_its_members(split) if len(split.keys) > len(search.topology.required) else None
            within = {role: usable[role] if near is None else usable[role] & near for role in split.roles or usable}
            if (found := (yield from self._earliest(search, split, within))) is not None and not found.unlimited:
                return found
            endless = endless or found
        return endless

    def _earliest(self, search: Search, split: Split, usable: dict[Role, Mask]) -> Steps[Reservation | None]:
        """Takes openings as they come, until one domain has enough of them and the members can be placed on those."""
        taken: dict[Domain, list[Opening]] = {}
        counts: dict[Domain, Counter[Role]] = {}
        tried: dict[Domain, int] = {}
        tries, needed = 0, self._unit.minimum - sum(len(role.pods) for role in search.room.roles if role not in usable)
        domains: dict[tuple[str | None, ...], Domain] = {(): ()}
        for opening, role, node in self._openings(usable):
            if (path := tuple(map(node.labels.get, split.keys))) not in domains:
                domains[path] = split.domain(path)
            if not (domain := domains[path]) and path:
                continue
            taken.setdefault(domain, []).append(opening)
            fit = counts.setdefault(domain, Counter())
            fit[role] = min(fit[role] + 1, len(role.pods))
            if fit.total() >= needed and len(taken[domain]) >= 2 * tried.get(domain, 0):
                if found := (yield from self._try(search, domain, taken[domain], empties=False)):
                    return found
                tried[domain], tries = len(taken[domain]), tries + 1
                if tries == _TRIES:
                    break
        for domain in list(tried)[:_TRIES]:
            for empties in (False, True)[len(taken[domain]) == tried[domain] :]:
                if found := (yield from self._try(search, domain, taken[domain], empties)):
                    return found
        return None

    def _openings(self, usable: dict[Role, Mask]) -> Iterator[tuple[Opening, Role, Node]]:
        lists = []
        for number, role in enumerate(roles := list(usable)):
            rows, most = usable[role].nonzero()[0].tolist(), min(len(role.pods), self._unit.minimum)
            heapq.heapify(openings := self._timeline.openings(rows, role.needs, most))
            lists.append((openings, number))
        self._ahead.decisions += sum(len(openings) for openings, _ in lists) // _OPENINGS_PER_DECISION
        for opening, number in heapq.merge(*[_in_order(*each) for each in lists]):
            if (node := self._cluster.nodes[opening.row]) is not None:  # It may have gone during a pause.
                yield opening, roles[number], node

    def _try(self, search: Search, domain: Domain, openings: list[Opening], empties: bool) -> Steps[Reservation | None]:
        """With `empties`, all Pods of those nodes have left, for what ports or anti-affinity may stand in the way."""
        transaction, names = self._trial.transaction, self._cluster.names
        leavers = {opening.row: opening.leavers for opening in sorted(openings, key=lambda each: each.leavers)}
        gone = {names[row]: self._timeline.departures(row)[: None if empties else n] for row, n in leavers.items()}
        mark = transaction.mark()
        for departures in gone.values():
            for _, pod in departures:
                transaction.evict(pod.uid)
        placements = yield from search.place(domain)
        transaction.rollback(mark)
        return self._reservation(search, placements, gone, openings[-1]) if placements else None

    def _reservation(
        self, search: Search, placements: list[Placement], gone: dict[str, list[tuple[float, Pod]]], last: Opening
    ) -> Reservation:
        unit, pods = self._unit, [each.pod.on(each.pod.node_name) for each in placements]
        ends = [end for name in {pod.node_name for pod in pods} for end, _ in gone.get(name, ())]
        start, old = max((end for end in ends if end < math.inf), default=0), self._reservations.of(unit)
        # Each new estimate is a write to every member, so one that is only a little too late stays.
        left = old.estimate - self._trial.profile.context.clock.wall() if old else 0
        return Reservation(
            owner=owner_of(unit),
            name=f"gang {unit.key}" if unit.gang else f"Pod {unit.key}",
            pods=pods,
            start=start,
            estimate=old.estimate if old and 0 <= old.estimate - start <= left * _SLACK else start,
            unlimited=ends.count(math.inf),
            worst=last.key,
            roles=[(role.needs, min(len(role.pods), unit.minimum)) for role in search.room.roles],
            priority=unit.priority,
            has_begun=unit.has_begun,
        )


def _in_order(heap: list[Opening], role_number: int) -> Iterator[tuple[Opening, int]]:
    while heap:
        yield heapq.heappop(heap), role_number


def _behind(*also: str) -> Outlook:
    """It names nobody, or each new reservation would make every waiting Pod's message untrue."""
    return _no_estimate("other jobs are ahead of it for a reservation")._replace(
        waits_for=frozenset([TURN_TO_RESERVE, *also])
    )


def _hopeless(pods: list[Pod]) -> Outlook:
    why = "no room that it could use is going to come free"
    if any(pod.resource_claims for pod in pods):
        why = "it claims devices through DRA, and those are not reserved"
    return _no_estimate(why)._replace(waits_for=frozenset([ROOM_TO_RESERVE]))


def _told(reservation: Reservation, is_refused: bool) -> str:
    where = f"{_RESERVED} on {len({pod.node_name for pod in reservation.pods})} node(s)"
    if reservation.unlimited:
        return f"{where}. {NO_ESTIMATE}: Pods with no time limit are in its way."
    if is_refused and not reservation.start:
        return f"{where}. {NO_ESTIMATE}: it needs more than its pending members' room."
    return (
        f"{where}, and it is expected to start by {stamp(reservation.estimate)}." if reservation.start else f"{where}."
    )
