"""The cycle for a gang: gathers its pending members from the queue, and places or parks them together."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from time import perf_counter
from typing import TYPE_CHECKING

from scheduler.actions.gang_room import Member
from scheduler.actions.gang_trial import GangTrial, Verdict, incomplete
from scheduler.batch.gangs import Gangs
from scheduler.engine.entry import Entry, Place
from scheduler.engine.work import Bind, Fetch, SetStatus
from scheduler.framework.barrier import Barrier
from scheduler.framework.binding import Binding
from scheduler.framework.failure import Failure
from scheduler.framework.plugin import Plan
from scheduler.framework.status import Status
from scheduler.objects.batch import PodGroup, group_of
from scheduler.objects.pod import Pod

if TYPE_CHECKING:
    from scheduler.engine.engine import Engine

PLUGIN = "Coscheduling"
# A gang's failed trials may cost this many decisions a second, and save up for a second, which is a few percent of
# the time. Gathering its members costs a decision for every few dozen.
_DECISIONS_PER_SECOND = 100
_MEMBERS_PER_DECISION = 30
_LONGEST_DEFERENCE = 1.0
"""For how long a gang lets one that goes before it sit out such a pause."""
_EVENT = "PodGroupChange"


@dataclass(eq=False)
class _Gang:
    entries: dict[str, Entry] = field(default_factory=dict)
    """Its members in the queue, by UID. That includes assumed ones, until the watch shows them bound."""
    rank: Hashable = None
    """What the members' places in the queue rest on."""
    missing: int = 0
    watcher: Entry | None = None
    """The one member that is parked under hints. The others stay put until a trial takes them."""
    held: set[Entry] = field(default_factory=set)
    """Aside until the fetches or evictions of the others have ended."""
    not_before: float = 0.0
    paid_until: float = 0.0
    barrier: Barrier | None = None


class GangCycle:
    def __init__(self, engine: Engine, gangs: Gangs) -> None:
        self._engine, self._queue, self._cluster, self._gangs = engine, engine.queue, engine.cluster, gangs
        self._by_key: dict[str, _Gang] = {}
        self._key_of: dict[str, str] = {}
        self._queue.on_change = self._note

    def waiting(self) -> dict[str, int]:
        """By gang, how many more members must be placed before it starts."""
        return {key: gang.missing for key, gang in self._by_key.items() if gang.missing}

    # Following the members

    def _note(self, entry: Entry) -> None:
        uid, old = entry.pod.uid, self._key_of.get(entry.pod.uid, "")
        new = group_of(entry.pod) if entry.place is not Place.GONE and PLUGIN in entry.profile.plugins else ""
        if old and old != new:
            gang = self._by_key[old]
            del gang.entries[uid], self._key_of[uid]
            if gang.watcher is entry:
                gang.watcher = None
            if entry in gang.held:
                gang.held.remove(entry)
                if entry.place is not Place.GONE:
                    self._queue.resume(entry)
            if not gang.entries:
                del self._by_key[old]
            elif gang.missing or gang.held:
                self._wake_one(gang)
        if new and old != new:
            self._key_of[uid] = new
            self._by_key.setdefault(new, _Gang()).entries[uid] = entry
            self._gangs.touched.add(new)

    def _wake_one(self, gang: _Gang) -> None:
        if gang.held:
            self._queue.resume(gang.held.pop())
        elif parked := next((e for e in gang.entries.values() if e.place is Place.UNSCHEDULABLE), None):
            self._queue.wake(parked, _EVENT)

    def catch_up(self) -> None:
        """Wakes the gangs whose group or placed members have changed."""
        touched = self._gangs.touched
        while touched:
            if (gang := self._by_key.get(key := touched.pop())) is None:
                continue
            group, pod = self._gangs.groups.get(key), next(iter(gang.entries.values())).pod
            missing = self._gangs.missing(group, pod) if group else 1
            begun = bool(missing and self._gangs.placed(key))
            rank = group and (group.metadata.uid, group.spec, group.topology_key, begun, not missing)
            if rank != gang.rank:
                for entry in gang.entries.values():
                    if entry.place in (Place.ACTIVE, Place.BACKOFF, Place.UNSCHEDULABLE):
                        self._queue.wake(entry, _EVENT)
            elif missing != gang.missing:
                self._wake_one(gang)
            gang.rank, gang.missing = rank, missing

    # One attempt

    def attempt(self, entry: Entry) -> bool:
        """For a Pod that was popped. False if it is to be decided by itself."""
        gang = self._by_key.get(self._key_of.get(entry.pod.uid, ""))
        if gang is None:
            return False
        if not self._gangs.waits_for_its_gang(entry.pod):
            while gang.held:
                self._queue.resume(gang.held.pop())
            return False
        senior = self._senior(entry, gang)
        if senior and (until := self._by_key[self._key_of[senior.pod.uid]].not_before) > self._engine.clock.now():
            self._queue.defer(entry, until)
        elif senior is not None:
            self._queue.resume(entry)
            self._queue.take(senior)
            self.attempt(senior)
        elif message := incomplete(self._gangs, entry.pod, len(gang.entries)):
            for uid in self._cluster.nominated.keys() & gang.entries.keys():
                other = gang.entries[uid]
                self._engine.outbox.append(SetStatus(other.pod, nominated_node=self._engine.nominations.set(other, "")))
            self._park(gang, [entry], entry, message, frozenset())
        elif self._engine.clock.now() < gang.not_before:
            self._queue.defer(entry, gang.not_before)
        else:
            self._try(gang, entry)
        return True

    def _senior(self, entry: Entry, own: _Gang) -> Entry | None:
        """A gang that goes first and has been woken, but still sits out a backoff that this one is past."""
        soon = self._engine.clock.now() + _LONGEST_DEFERENCE
        woken = [
            gang.watcher
            for gang in self._by_key.values()
            if gang is not own and gang.watcher and gang.watcher.place is Place.BACKOFF and gang.not_before <= soon
        ]
        woken = [each for each in woken if not each.pod.terminating and self._gangs.waits_for_its_gang(each.pod)]
        first = min([entry, *woken], key=self._queue.sort_key) if woken else entry
        return None if first is entry else first

    def _try(self, gang: _Gang, popped: Entry) -> None:
        engine, started, ready = self._engine, perf_counter(), [popped]
        for entry in gang.entries.values():
            if entry is popped or entry.place is Place.GATED or entry.pod.terminating:
                continue
            if entry.pod.uid in self._cluster.pods:
                if self.barrier_for(entry.pod) is not None:  # It is about to give its room back.
                    self._park(gang, [popped], popped, "", frozenset([PLUGIN]))
                    return
            elif entry.evicting or (entry.place is Place.ASIDE and entry not in gang.held):
                if entry.evicting:
                    self._queue.wake(entry, _EVENT)
                for extender in popped.profile.extenders:
                    extender.step_aside(popped.pod.uid)
                gang.held.add(popped)
                return
            else:
                ready.append(entry)
        group = self._gangs.group(popped.pod)
        assert group is not None
        if message := incomplete(self._gangs, popped.pod, len(ready)):
            self._park(gang, ready, popped, message, frozenset())
            return
        members = {Member(entry.profile, entry.pod, entry.answers): entry for entry in ready}
        try:
            if (trouble := next((entry.trouble for entry in ready if entry.trouble), None)) is not None:
                raise trouble
            verdict = GangTrial(self._gangs, group, list(members)).run()
        except Exception as error:
            self._fail(gang, ready, engine.failure_of(popped.pod, error), started)
            return
        if verdict.questions:
            self._ask(gang, members, verdict)
        elif verdict.placements and not verdict.later:
            self._start(gang, group, members, verdict, started)
        else:
            self._wait(gang, members, verdict)

    def _take(self, gang: _Gang, entry: Entry) -> None:
        gang.held.discard(entry)
        self._queue.take(entry)

    def _ask(self, gang: _Gang, members: dict[Member, Entry], verdict: Verdict) -> None:
        for entry in members.values():
            self._take(gang, entry)
            gang.held.add(entry)
        asking = dict(verdict.questions)
        for member, entry in members.items():
            if member in asking:
                gang.held.remove(entry)
                self._engine.outbox.append(Fetch(entry, asking[member]))
            else:
                for extender in entry.profile.extenders:
                    extender.step_aside(entry.pod.uid)

    def _start(
        self, gang: _Gang, group: PodGroup, members: dict[Member, Entry], verdict: Verdict, started: float
    ) -> None:
        engine, args = self._engine, verdict.placements[0].member.profile.plugins[PLUGIN].args
        seconds = max(group.spec.schedule_timeout_seconds, 0) or args.permit_waiting_time_seconds or 60
        barrier = gang.barrier = Barrier(group.key, (each.pod.uid for each in verdict.placements), seconds)
        for member, placed, state in verdict.placements:
            self._take(gang, entry := members.pop(member))
            entry.told = ""
            record = engine.draft(entry, None, perf_counter())
            if barrier.failure is None:
                record.node = placed.node_name
                engine.start_binding(Bind(Binding(member.profile, state, placed), entry, record, started))
            else:
                engine.fail(entry, record, started, barrier.failure)
        for entry in members.values():  # Those above the minimum follow singly.
            if entry.place is Place.ASIDE:
                gang.held.discard(entry)
                self._queue.resume(entry)

    def _wait(self, gang: _Gang, members: dict[Member, Entry], verdict: Verdict) -> None:
        engine, entries = self._engine, list(members.values())
        watcher = members[verdict.culprit] if verdict.culprit else entries[0]
        pause = watcher.profile.plugins[PLUGIN].args.pod_group_backoff_seconds
        if not verdict.later:
            cost, now = verdict.decisions + len(entries) / _MEMBERS_PER_DECISION, engine.clock.now()
            gang.paid_until = max(gang.paid_until, now - 1) + cost / _DECISIONS_PER_SECOND
            gang.not_before = max(gang.paid_until, now + pause)
        homes = {each.pod.uid: each.pod.node_name for each in verdict.placements}
        message = f"{verdict.message} preemption: it waits for victims to leave." if verdict.later else verdict.message
        victims: dict[str, list[Pod]] = {}
        for victim in verdict.victims:
            victims.setdefault(victim.node_name, []).append(victim)
        nominated = {entry: engine.nominations.set(entry, homes.get(entry.pod.uid, "")) for entry in entries}
        for entry in entries:
            if (node_name := homes.get(entry.pod.uid)) is not None and verdict.victims:
                own = victims.pop(node_name, [])
                for elsewhere in victims.keys() - homes.values():
                    own += victims.pop(elsewhere)
                self._take(gang, entry)
                engine.evict(entry, Plan(Status(), nominate=node_name, victims=tuple(own)))
        blockers = frozenset({*verdict.blockers, PLUGIN, *watcher.profile.plugins.keys() & {"CapacityScheduling"}})
        self._park(gang, entries, watcher, message, blockers, nominated)

    def _park(
        self,
        gang: _Gang,
        entries: list[Entry],
        watcher: Entry,
        message: str,
        plugins: frozenset[str],
        nominated: dict[Entry, str | None] | None = None,
    ) -> None:
        """Only what is news to a member is written to it, so a large gang that stays stuck costs next to nothing."""
        engine = self._engine
        gang.watcher = watcher
        for entry in entries:
            nomination = engine.nominations.set(entry, "") if nominated is None else nominated[entry]
            if message and (entry.told != message or nomination is not None):
                entry.told = message
                engine.outbox.append(SetStatus(entry.pod, "Unschedulable", message, nomination))
                engine.conclude(entry, engine.draft(entry, None, now := perf_counter()), now, "unschedulable", message)
            elif nomination is not None:
                engine.outbox.append(SetStatus(entry.pod, nominated_node=nomination))
            if entry is watcher or entry.place is not Place.UNSCHEDULABLE:
                cheap = not entry.answers
                self._take(gang, entry)
                if cheap:  # The trial saw the cluster as it is.
                    entry.last_change_seen = self._queue.parking.changes
                hints = plugins if entry is watcher else frozenset()
                self._queue.park(entry, hints, entry.pod.uid in self._cluster.nominated, cheap)

    def _fail(self, gang: _Gang, entries: list[Entry], failure: Failure, started: float) -> None:
        for entry in entries:
            self._take(gang, entry)
            self._engine.fail(entry, self._engine.draft(entry, None, perf_counter()), started, failure)
            self.backs_off(entry)

    # Binding

    def barrier_for(self, pod: Pod) -> Barrier | None:
        gang = self._by_key.get(self._key_of.get(pod.uid, ""))
        if gang is None or (barrier := gang.barrier) is None or barrier.passed:
            return None
        if barrier.failure is not None and barrier.members.isdisjoint(self._cluster.assumed):
            gang.barrier = None  # It has been rolled back, and the gang has its minimum by other means.
        return gang.barrier

    def backs_off(self, entry: Entry) -> None:
        """A member has failed after it had a node. No other is to start the gang again at once."""
        if (gang := self._by_key.get(self._key_of.get(entry.pod.uid, ""))) is not None:
            gang.not_before = max(gang.not_before, entry.backoff_until)
