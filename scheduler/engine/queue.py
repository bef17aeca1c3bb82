"""Which Unit is next, and when one that failed gets another try."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from itertools import count, takewhile
from operator import attrgetter
from typing import Any

import structlog

from scheduler.batch.limits import JOB
from scheduler.batch.reservations import reservations_of
from scheduler.cache.cluster import Cluster
from scheduler.engine.heap import Lanes, UnitHeap
from scheduler.engine.parking import Parking
from scheduler.engine.queued import Member, Place, Queued
from scheduler.engine.retries import Reason, Retries
from scheduler.framework.plugin import Action
from scheduler.framework.profile import Profile
from scheduler.framework.proposal import Watch
from scheduler.framework.reservation import Reservation
from scheduler.framework.stats import Stats
from scheduler.framework.status import PluginError
from scheduler.objects.meta import Kind
from scheduler.objects.node import NODE
from scheduler.objects.pod import Pod
from scheduler.objects.pod_schema import POD

_log = structlog.get_logger()
_QUEUES = (Place.ACTIVE, Place.BACKOFF, Place.UNSCHEDULABLE, Place.GATED)
_ORDER = attrgetter("rank", "turn")
_FLUSH_SECONDS = 1.0
"""Often, since each choice between Units that are due at once weighs all their teams."""
_OVERDUE = Reason("UnschedulableTimeout")
_LONGEST_DEFERENCE_SECONDS = 1.0


class Queue:
    def __init__(
        self,
        cluster: Cluster,
        profiles: Mapping[str, Profile],
        stats: Stats,
        clock: Callable[[], float],
        longest_parked: float,
    ) -> None:
        """`longest_parked` is a safety net against a wrong hint."""
        self._cluster, self._profiles, self._stats = cluster, profiles, stats
        self._clock, self._longest_parked = clock, longest_parked
        self.members: dict[str, Member] = {}
        """By UID, assumed ones included."""
        self.gate: Callable[[Queued], str] = lambda unit: ""
        """Runs PreEnqueue, and gives the plugin that keeps the Unit out, if any."""
        self.parking = Parking(profiles, stats, clock)
        self._reservations = reservations_of(cluster)
        self.reserving: dict[Reservation, Queued] = {}
        self._next_unit = next((hook for profile in profiles.values() for hook in profile.next_unit), None)
        self._active = Lanes()
        self._retries = Retries(self._lane)
        self._alarms = UnitHeap()
        """Parked Units, by when to retry them."""
        self._backing_off = UnitHeap()
        """By the end of the backoff."""
        self._may_hurry = UnitHeap()
        """Those of them that may go early, in the order of the active queue."""
        self._waiting: dict[Hashable, dict[Queued, None]] = {}
        self._tickets = count(1)
        self._next_flush = 0.0

    def retry_only_for_a_reason(self) -> None:
        """Drops the safety net, which on a virtual clock would try every parked Unit for each few minutes."""
        self._longest_parked = self._next_flush = math.inf

    def sizes(self) -> dict[str, int]:
        """In Pods."""
        places = Counter(member.unit.place for member in self.members.values() if member.unit is not None)
        return {place.value: places[place] for place in _QUEUES}

    # Attempts

    def pop(self) -> Queued | None:
        """The Unit is aside until it is moved again."""
        self._advance()
        if (unit := self._next_active()) is None:
            if (unit := self._may_hurry.first()) is None:
                return None
            self._stats.queue_incoming["active", "PopFromBackoffQ"] += len(unit.members)
        self.move(unit, Place.ASIDE)
        if unit.run is None:
            unit.changed, unit.last_change_seen = False, self.parking.changes
        return unit

    def _next_active(self) -> Queued | None:
        """Of the Units that freed room may help, each is woken only when it would be next."""
        while True:
            stirred = self.parking.next_in_line() if self.parking.stirred else {}
            units = [*self._active.firsts(), *stirred]
            if self._retries.reasons:
                units += self._retries.contenders(units, self._clock())
            if not units:
                return None
            unit = self._choose(units) if len(units) > 1 else units[0]
            if unit in stirred:
                self.admit(unit, stirred[unit])
            elif unit in self._retries.reasons and (event := self._retries.event_for(unit)):
                self.admit(unit, event)
            if unit.place is Place.ACTIVE:
                return unit

    def _choose(self, units: list[Queued]) -> Queued:
        units.sort(key=_ORDER)
        if self._next_unit is None:
            return units[0]
        # One whose members are being assumed has had its turn, and may have no members left.
        if (begun := next((unit for unit in units if unit.committing), None)) is not None:
            return begun
        peers, priority = dict[str, Queued](), units[0].priority
        for unit in units:
            if (lead := unit.lead).priority == priority:
                peers.setdefault(lead.team, unit)
        try:
            return self._next_unit(list(peers.values())) if len(peers) > 1 else units[0]
        except PluginError as error:
            _log.error("A plugin cannot say who is next, so the queue's order holds", error=str(error))
            return units[0]

    def next_due(self) -> float | None:
        """By the clock, when `pop` will have a Unit even if nothing else happens. It may be in the past."""
        is_any_ready = self._active.firsts() or self._may_hurry.first() or self._retries.reasons
        if is_any_ready or (self.parking.stirred and self.parking.next_in_line()):
            return self._clock()
        due = [first.backoff_until] if (first := self._backing_off.first()) else []
        due += [first.retry_at] if (first := self._alarms.first()) else []
        if (oldest := next(iter(self.parking.since.values()), None)) is not None:
            due.append(max(self._next_flush, oldest + self._longest_parked))
        return min(due, default=None)

    def resume(self, unit: Queued, after: float = 0) -> None:
        """Its attempt goes on, or starts over, so it keeps its turn."""
        unit.backoff_until, unit.may_hurry = self._clock() + after, False
        self._line_up(unit, Place.BACKOFF if after else Place.ACTIVE)

    def defer(self, unit: Queued) -> bool:
        """A gang that could start waits, once, for those ahead of it that have been woken and only sit out a pause."""
        soon = self._clock() + _LONGEST_DEFERENCE_SECONDS
        ends = [
            other.backoff_until
            for other in (() if unit.has_deferred else self._backing_off.units())
            if other.gang and other.run is None and other.backoff_until <= soon and other.goes_before(unit)
        ]
        if ends:
            unit.has_deferred, unit.backoff_until, unit.may_hurry = True, max(ends), False
            self._line_up(unit, Place.BACKOFF)
        return bool(ends)

    def park(
        self,
        unit: Queued,
        wake_on: Sequence[Watch],
        blamed: Collection[str],
        backoff: float,
        may_hurry: bool,
        retry_at: float | None = None,
    ) -> None:
        # Where a policy says who is next, a backoff must not let the others by.
        keeps_its_turn = may_hurry and (self._next_unit is not None or unit.due is not None)
        self._start_backoff(unit, 0 if keeps_its_turn else backoff, may_hurry)
        if unit.changed or self.parking.missed_a_change(unit, wake_on):
            self.admit(unit, "ScheduleAttemptFailure")
        else:
            self.move(unit, Place.UNSCHEDULABLE)
            self._rank(unit)
            # To its hints, one that holds room is not like the others of its shape.
            reserves = unit in self.reserving.values()
            self.parking.add(unit, wake_on, blamed, unit if reserves else unit.lead.uid in self._cluster.holds.pods)
            if retry_at is not None:
                unit.retry_at = retry_at
                self._alarms.push(retry_at, unit)
            self._stats.queue_incoming["unschedulable", "ScheduleAttemptFailure"] += len(unit.members)

    def retry(self, unit: Queued, backoff: float) -> None:
        """After an error, which no change of the cluster need mend."""
        self._start_backoff(unit, backoff, may_hurry=False)
        self.admit(unit, "ScheduleAttemptFailure")

    def _start_backoff(self, unit: Queued, seconds: float, may_hurry: bool) -> None:
        unit.backoff_until, unit.may_hurry, unit.has_deferred = self._clock() + seconds, may_hurry, False
        # Pods of one priority take turns. A gang keeps its age, and so does a Pod that has evicted for its room.
        if unit.gang is None and not unit.evicting:
            unit.queued_at, unit.turn = self._clock(), 0

    def wait_for(self, unit: Queued, cause: Hashable) -> None:
        """It is aside until `release` is called with that cause."""
        self.move(unit, Place.ASIDE)
        unit.waits_for = cause
        self._waiting.setdefault(cause, {})[unit] = None

    def release(self, cause: Hashable, event: str = "ForceActivate") -> None:
        for unit in list(self._waiting.get(cause, ())):
            self.admit(unit, event)

    # Waking

    def changed(self, kind: Kind[Any], action: Action, old: Any, new: Any, event: str) -> None:
        """Call this once the cache has taken the change."""
        self._cluster.pod_events += event.startswith("AssignedPod")
        helped = self.parking.helped_by(kind, action, old, new, event)
        if kind is NODE and action is Action.ADD:
            helped += [unit for unit in self.parking.since if unit.place is Place.UNSCHEDULABLE]
        elif self._cluster.holds.pods and old is not None:
            helped += self._holders_affected(kind, old, new)
        if kind is JOB and new is not None and new.has_a_limit and (old is None or old.limits != new.limits):
            # Their stand-ins have the limit that held when they were parked.
            owned = ((unit, unit.lead.controller) for unit in self.parking.since)
            helped += [unit for unit, owner in owned if owner is not None and owner.uid == new.metadata.uid]
        if self.reserving and self._reservations is not None:
            helped += map(self.reserving.__getitem__, self._reservations.affected_by(kind, old, new))
        self.wake_parked(helped, event)

    def _holders_affected(self, kind: Kind[Any], old: Any, new: Any) -> list[Queued]:
        """A hint cannot tell one nominee of a shape from another, so each is woken by its own node's changes."""
        if kind is NODE:
            node_name = old.name
        elif kind is POD and (new is None or new.terminating == old.terminating):
            node_name = old.node_name
        else:
            return []
        holds = self._cluster.holds.on(self._cluster.row_of.get(node_name, -1))
        return [member.unit for held in holds if (member := self.members.get(held.uid)) and member.unit is not None]

    def wake_parked(self, units: Iterable[Queued], event: str) -> None:
        for unit in units:
            if unit.parked_as:
                self.admit(unit, event)

    def retry_while(self, plugin: str, test: Callable[[Pod], bool]) -> None:
        """Of the Units that the plugin has rejected, each for which the test holds now and when its turn comes."""
        for units, still_holds in self.parking.passing(plugin, test):
            reason = Reason("ForceActivate", still_holds)
            for unit in units:
                self._retry_in_turn(unit, reason)

    def _retry_in_turn(self, unit: Queued, reason: Reason) -> None:
        if unit.place is Place.GATED:  # PreEnqueue costs less than choosing whose turn it is.
            self.admit(unit, reason.event)
        else:
            self._retries.add(unit, reason)

    @property
    def has_units_to_wake(self) -> bool:
        """Parked ones, which are woken one by one, by the cluster as it is when they are next."""
        return bool(self.parking.stirred or self._retries.reasons)

    def wake(self, unit: Queued, event: str) -> None:
        if unit.place is Place.ASIDE or unit.run is not None:
            unit.changed = True
        elif unit.place is not Place.GONE:
            self.admit(unit, event)

    def _advance(self) -> None:
        now = self._clock()
        while (first := self._backing_off.first()) is not None and first.backoff_until <= now:
            self.admit(first, "BackoffComplete")
        while (first := self._alarms.first()) is not None and first.retry_at <= now:
            self.admit(first, "ForceActivate")
        if now >= self._next_flush:
            self._next_flush, since = now + _FLUSH_SECONDS, self.parking.since
            for unit in list(takewhile(lambda unit: since[unit] + self._longest_parked <= now, since)):
                self._retry_in_turn(unit, _OVERDUE)

    def admit(self, unit: Queued, event: str) -> None:
        """Through PreEnqueue, to the active queue or to the rest of its backoff."""
        if unit.evicting:
            self.wait_for(unit, unit)
            return
        was, gate = unit.place, "" if unit.run else self.gate(unit)
        if unit.place is Place.GONE:  # Every member is gated, each by itself.
            return
        if gate:
            self.move(unit, Place.GATED)
            self.parking.add(unit, [Watch(unit.lead, frozenset([gate]))], [gate], False)
        else:
            self._line_up(unit, Place.BACKOFF if unit.backoff_until > self._clock() else Place.ACTIVE)
        if unit.place is not was and unit.run is None:
            self._stats.queue_incoming["unschedulable" if gate else unit.place.value, event] += len(unit.members)

    def _line_up(self, unit: Queued, place: Place) -> None:
        self.move(unit, place)
        self._rank(unit)
        if place is Place.ACTIVE:
            self._active.push(self._lane(unit), unit)
        else:
            self._backing_off.push(unit.backoff_until, unit)
            if unit.may_hurry:
                self._may_hurry.push(unit.rank, unit)

    def _lane(self, unit: Queued) -> str:
        """Its team if a policy chooses between those, and else one for all."""
        return "" if self._next_unit is None or unit.committing else unit.team

    def _rank(self, unit: Queued) -> None:
        unit.turn = unit.turn or unit.ticket
        try:
            unit.rank = unit.rank if unit.run else self._profiles[unit.lead.scheduler_name].order(unit)
        except PluginError as error:
            unit.rank, unit.trouble = (), error

    def move(self, unit: Queued, place: Place) -> None:
        if unit.parked_as:
            self.parking.remove(unit)
            self._retries.reasons.pop(unit, None)
        if (cause := unit.waits_for) is not None:
            del self._waiting[cause][unit]
            if not self._waiting[cause]:
                del self._waiting[cause]
        unit.place, unit.ticket, unit.waits_for = place, next(self._tickets), None

    def validate(self) -> None:
        """Raises AssertionError unless each Unit is in exactly the place that it names. For tests."""
        units = {member.unit for member in self.members.values() if member.unit is not None}
        found = {
            Place.ACTIVE: self._active.units(),
            Place.BACKOFF: self._backing_off.units(),
            Place.UNSCHEDULABLE: [unit for unit in self.parking.since if unit.place is not Place.GATED],
            Place.GATED: [unit for unit in self.parking.since if unit.place is Place.GATED],
        }
        for place, there in found.items():
            expected = Counter(unit for unit in units if unit.place is place)
            assert Counter(unit for unit in there if unit.members) == expected, f"the {place} queue"
        assert self._retries.reasons.keys() <= self.parking.since.keys(), "the retries"
        for unit in units:
            pods = {uid: member.pod for uid in unit.members if (member := self.members[uid]).unit is unit}
            assert pods == unit.members and unit.place is not Place.GONE, f"the members of {unit.key}"
            assert unit.evicting == sum(self.members[uid].evicting for uid in pods), f"the evictions of {unit.key}"
