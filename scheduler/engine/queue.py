"""Which pending Pod is next, and when one that failed gets another try."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from itertools import count
from time import perf_counter
from typing import Any

from scheduler.cache.cluster import Cluster
from scheduler.engine.entry import Entry, Place
from scheduler.engine.heap import EntryHeap
from scheduler.engine.parking import Parking
from scheduler.framework.plugin import Action
from scheduler.framework.profile import Profile
from scheduler.framework.stats import Stats
from scheduler.framework.status import Code, PluginError
from scheduler.objects.meta import Kind
from scheduler.objects.node import NODE
from scheduler.objects.pod import Pod
from scheduler.objects.pod_schema import POD

_QUEUES = (Place.ACTIVE, Place.BACKOFF, Place.UNSCHEDULABLE, Place.GATED)
_FLUSHES_PER_LIMIT = 10


class Queue:
    def __init__(
        self,
        cluster: Cluster,
        profiles: Iterable[Profile],
        stats: Stats,
        clock: Callable[[], float],
        backoff: tuple[float, float],
        longest_parked: float,
    ) -> None:
        """`backoff` is the first and the longest. `longest_parked` is a safety net against a wrong hint."""
        self._stats, self._clock, self._backoff, self._longest_parked = stats, clock, backoff, longest_parked
        self._cluster = cluster
        self.entries: dict[str, Entry] = {}
        """By UID."""
        self.on_change: Callable[[Entry], None] = lambda entry: None
        """Called when a Pod has come, changed or gone."""
        self.parking = Parking(profiles, stats)
        self._active = EntryHeap()
        self._backing_off = EntryHeap()
        """By the end of the backoff."""
        self._may_hurry = EntryHeap()
        """Those of them that may go early, in the order of the active queue."""
        self._sizes = dict.fromkeys(Place, 0)
        self._tickets = count(1)
        self._next_flush = 0.0

    def sizes(self) -> dict[str, int]:
        return {place.value: self._sizes[place] for place in _QUEUES}

    def parked_by_plugin(self) -> Counter[tuple[str, str]]:
        """By profile and plugin. A Pod counts under each plugin that rejected it."""
        counts: Counter[tuple[str, str]] = Counter()
        for group in self.parking.groups.values():
            for plugin in group.plugins:
                counts[group.pod.scheduler_name, plugin] += len(group.entries)
        return counts

    # The Pods themselves

    def add(self, pod: Pod, profile: Profile) -> Entry:
        now = self._clock()
        entry = self.entries[pod.uid] = Entry(pod, profile, now, now)
        self._sizes[entry.place] += 1
        self._admit(entry, "UnschedulablePodAdd")
        self.on_change(entry)
        return entry

    def update(self, entry: Entry, pod: Pod) -> None:
        old, entry.pod = entry.pod, pod
        if not pod.schedules_like(old):
            entry.answers = {}
            self.wake(entry, "UnschedulablePodUpdate")
            self.on_change(entry)

    def remove(self, uid: str) -> Entry | None:
        entry = self.entries.pop(uid, None)
        if entry is not None:
            self._move(entry, Place.GONE)
            self._sizes[Place.GONE] = 0
            self.on_change(entry)
        return entry

    # Attempts

    def pop(self) -> Entry | None:
        """The entry is aside until `resume`, `park`, `retry` or `remove`."""
        self._advance()
        first = self._active.first()
        if first is None:
            if (first := self._may_hurry.first()) is None:
                return None
            self._stats.queue_incoming["active", "PopFromBackoffQ"] += 1
        entry = first[2]
        self.take(entry)
        return entry

    def take(self, entry: Entry) -> None:
        """Set it aside for an attempt, from wherever it is."""
        self._move(entry, Place.ASIDE)
        entry.changed = False
        if not entry.answers:
            entry.last_change_seen = self.parking.changes

    def next_due(self) -> float | None:
        """By the clock, when `pop` will have an entry even if nothing else happens. It may be in the past."""
        if self._active.first() or self._may_hurry.first():
            return self._clock()
        due = [first[0]] if (first := self._backing_off.first()) else []
        return min([*due, self._next_flush] if self.parking.groups else due, default=None)

    def resume(self, entry: Entry) -> None:
        """Its attempt goes on, so it keeps its turn."""
        self._line_up(entry, Place.ACTIVE)

    def park(self, entry: Entry, plugins: frozenset[str], nominated: bool = False, cheap: bool = True) -> None:
        """After a rejection by `plugins`. `cheap` is whether the attempt was a decision and nothing more."""
        entry.rejections += 1
        entry.errors = 0
        self._start_backoff(entry, entry.rejections, may_hurry=cheap)
        if entry.changed or self.parking.missed_a_change(entry, plugins):
            self._admit(entry, "ScheduleAttemptFailure")
        else:
            self._move(entry, Place.UNSCHEDULABLE)
            self.parking.add(entry, plugins, nominated)
            self._stats.queue_incoming["unschedulable", "ScheduleAttemptFailure"] += 1

    def retry(self, entry: Entry) -> None:
        """After an error, which no change of the cluster need mend."""
        entry.errors += 1
        self._start_backoff(entry, entry.errors, may_hurry=False)
        self._admit(entry, "ScheduleAttemptFailure")

    def defer(self, entry: Entry, until: float) -> None:
        entry.backoff_until, entry.may_hurry, entry.answers = until, False, {}
        self._line_up(entry, Place.BACKOFF)

    def _start_backoff(self, entry: Entry, failures: int, may_hurry: bool) -> None:
        first, longest = self._backoff
        entry.queued_at = self._clock()
        entry.backoff_until = entry.queued_at + min(first * 2 ** min(failures - 1, 32), longest)
        entry.may_hurry, entry.answers = may_hurry, {}

    def release(self, entry: Entry) -> None:
        """Its evictions have ended."""
        entry.evicting = False
        if entry.place is Place.ASIDE:
            self._admit(entry, "PreemptionDone")

    # Waking

    def changed(self, kind: Kind[Any], action: Action, old: Any, new: Any, event: str) -> None:
        """Call this once the cache has taken the change."""
        helped = self.parking.helped_by(kind, action, old, new, event)
        if kind is NODE and action is Action.ADD:
            helped += [entry for entry in self.parking.entries() if entry.place is Place.UNSCHEDULABLE]
        elif self._cluster.nominated and old is not None:
            helped += self._nominees_affected(kind, old, new)
        self.wake_parked(helped, event)

    def _nominees_affected(self, kind: Kind[Any], old: Any, new: Any) -> list[Entry]:
        """A hint cannot tell one nominee of a shape from another, so each is woken by its own node's changes."""
        if kind is NODE:
            node_name = old.name
        elif kind is POD and (new is None or new.terminating == old.terminating):
            node_name = old.node_name
        else:
            return []
        return [self.entries[nominee.uid] for nominee in self._cluster.nominated_to(node_name)]

    def wake_parked(self, entries: Iterable[Entry], event: str) -> None:
        for entry in entries:
            if entry.parked_as is not None:
                self._admit(entry, event)

    def wake(self, entry: Entry, event: str) -> None:
        if entry.place is Place.ASIDE:
            entry.changed = True
        elif entry.place is not Place.GONE:
            self._admit(entry, event)

    def _advance(self) -> None:
        now = self._clock()
        while (first := self._backing_off.first()) is not None and first[0] <= now:
            self._admit(first[2], "BackoffComplete")
        if now >= self._next_flush:
            self._next_flush = now + max(1.0, self._longest_parked / _FLUSHES_PER_LIMIT)
            overdue = [entry for entry in self.parking.entries() if now - entry.queued_at >= self._longest_parked]
            self.wake_parked(overdue, "UnschedulableTimeout")

    def _admit(self, entry: Entry, event: str) -> None:
        """Through PreEnqueue, to the active queue or to the rest of its backoff."""
        if entry.evicting:
            self._move(entry, Place.ASIDE)
            return
        was = entry.place
        if gate := self._gate(entry):
            self._move(entry, Place.GATED)
            self.parking.add(entry, frozenset([gate]), False)
        else:
            if was is Place.GATED and not entry.attempts:  # Time spent gated is not the scheduler's.
                entry.first_queued = self._clock()
            self._line_up(entry, Place.BACKOFF if entry.backoff_until > self._clock() else Place.ACTIVE)
        if entry.place is not was:
            self._stats.queue_incoming["unschedulable" if gate else entry.place.value, event] += 1

    def _gate(self, entry: Entry) -> str:
        """The plugin that keeps the Pod out, if any."""
        started, profile, entry.trouble = perf_counter(), entry.profile, None
        try:
            for hook in profile.pre_enqueue:
                if (status := hook(entry.pod)) is not None and status.rejects:
                    profile.timed("PreEnqueue", started, status.code)
                    return hook.name
        except PluginError as error:
            entry.trouble = error
        profile.timed("PreEnqueue", started, Code.ERROR if entry.trouble else Code.SUCCESS)
        return ""

    def sort_key(self, entry: Entry) -> tuple[Any, ...]:
        try:
            key: tuple[Any, ...] = entry.profile.queue_sort(entry.pod, entry.queued_at)
        except PluginError as error:
            key, entry.trouble = (), error
        return key

    def _line_up(self, entry: Entry, place: Place) -> None:
        self._move(entry, place)
        key = self.sort_key(entry)
        if place is Place.ACTIVE:
            self._active.push(key, entry)
        else:
            self._backing_off.push(entry.backoff_until, entry)
            if entry.may_hurry:
                self._may_hurry.push(key, entry)

    def _move(self, entry: Entry, place: Place) -> None:
        if entry.parked_as is not None:
            self.parking.remove(entry)
        if place is not Place.ASIDE and place is not Place.ACTIVE:
            entry.profile.end_attempt(entry.pod.uid)
        self._sizes[entry.place] -= 1
        self._sizes[place] += 1
        entry.place, entry.ticket = place, next(self._tickets)

    def validate(self) -> None:
        """Raises AssertionError unless each entry is in exactly the place that it names. For tests."""
        found = {
            Place.ACTIVE: self._active.entries(),
            Place.BACKOFF: self._backing_off.entries(),
            Place.UNSCHEDULABLE: [entry for entry in self.parking.entries() if entry.place is not Place.GATED],
            Place.GATED: [entry for entry in self.parking.entries() if entry.place is Place.GATED],
        }
        for place, entries in found.items():
            expected = sorted(uid for uid, entry in self.entries.items() if entry.place is place)
            assert sorted(entry.pod.uid for entry in entries) == expected, f"the {place} queue"
            assert self._sizes[place] == len(expected), f"the size of the {place} queue"
