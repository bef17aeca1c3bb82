"""Keeps each pending Pod in the Unit in which it belongs: its gang's while that is below its minimum, else its own."""

from __future__ import annotations

from collections.abc import Callable, Collection
from time import perf_counter

from scheduler.batch.gangs import Gangs
from scheduler.engine.queue import Queue
from scheduler.engine.queued import Member, Place, Queued
from scheduler.framework.clock import Clock
from scheduler.framework.profile import Profile
from scheduler.framework.status import Code, PluginError
from scheduler.objects.groups.gang import Gang
from scheduler.objects.pod import Pod

_EVENT = "PodGroupChange"


class Roster:
    """Every Pod comes in by itself, and `regroup` gathers the members. A gated or terminating one stays alone."""

    def __init__(self, queue: Queue, gangs: Gangs | None, clock: Clock, call_off: Callable[[Queued], None]) -> None:
        """`call_off` ends a Unit's paused attempt."""
        self._queue, self.gangs, self._clock, self._call_off = queue, gangs, clock.now, call_off
        self._epoch = clock.wall() - clock.now()
        self._members, queue.gate = queue.members, self._gate
        self._together: dict[str, Queued] = {}
        self._apart: dict[str, dict[Member, None]] = {}
        """By gang, the members that could start with it and have Units of their own."""
        self._shrunk: set[str] = set()

    def gang_key(self, member: Member) -> str:
        return member.pod.group if member.profile.context.gathering else ""

    def waiting_gangs(self) -> dict[str, int]:
        """By gang with pending members, how many more must be placed before it starts."""
        gangs, keys = self.gangs, dict.fromkeys(map(self.gang_key, self._members.values()))
        return {key: missing for key in keys if gangs and key and (missing := gangs.missing(self._gang(key)))}

    # The Pods

    def add(self, pod: Pod, profile: Profile) -> Member:
        member = self._members[pod.uid] = Member(pod, profile, self._clock())
        self._queue.admit(self.seat_alone(member, member.first_queued), "UnschedulablePodAdd")
        return member

    def update(self, member: Member, pod: Pod) -> None:
        old, member.pod, unit = member.pod, pod, member.unit
        if unit is None:
            return
        unit.put(pod)
        belongs = not pod.terminating and self.gang_key(member) == member.gang
        if unit.gang is not None and not belongs:
            self._queue.admit(self.seat_alone(member, member.first_queued), "UnschedulablePodUpdate")
            return
        if not belongs and unit.place is not Place.GATED:
            self._file(member)
        if not pod.schedules_like(old):
            self._queue.wake(unit, "UnschedulablePodUpdate")

    def remove(self, uid: str) -> Member | None:
        if (member := self._members.pop(uid, None)) is not None:
            member.gone = True
            self.unseat(member)
        return member

    # Their Units

    def seat_alone(self, member: Member, queued_at: float) -> Queued:
        """The new Unit is aside."""
        self.unseat(member)
        unit = member.unit = Queued({member.pod.uid: member.pod}, queued_at, _lead=member.pod, evicting=member.evicting)
        unit.first_queued = member.first_queued + self._epoch
        self._file(member)
        return unit

    def unseat(self, member: Member) -> None:
        if (unit := member.unit) is None:
            return
        self._unfile(member)
        member.unit = None
        del unit.members[member.pod.uid]
        unit.evicting -= member.evicting
        if unit.committing:
            return
        if unit.run is not None:
            self._call_off(unit)
        if not unit.members:
            self._queue.move(unit, Place.GONE)
            if unit.gang is not None:
                del self._together[unit.gang.key]
        elif unit.gang is not None and self.gangs is not None:
            self._shrunk.add(unit.gang.key)
            self.gangs.touched[unit.gang.key] = None

    def begin_commit(self, unit: Queued, uids: Collection[str]) -> None:
        """Those of a gang that are above its minimum follow singly."""
        unit.committing = True
        if unit.gang is not None:
            del self._together[unit.gang.key]
            self._disband([self._members[uid] for uid in unit.members if uid not in uids])

    def _disband(self, members: list[Member]) -> None:
        for member in members:
            self._queue.admit(self.seat_alone(member, member.first_queued), _EVENT)

    def _file(self, member: Member, gated: bool = False) -> None:
        """Of a member that is by itself."""
        self._unfile(member)
        if self.gangs is not None and not (gated or member.pod.terminating) and (key := self.gang_key(member)):
            member.gang, self._apart.setdefault(key, {})[member], self.gangs.touched[key] = key, None, None

    def _unfile(self, member: Member) -> None:
        key, member.gang = member.gang, ""
        if member in self._apart.get(key, ()):
            del self._apart[key][member]
            if not self._apart[key]:
                del self._apart[key]

    def regroup(self) -> None:
        """Follows the gangs whose PodGroup or members have changed. It runs before each attempt."""
        while self.gangs is not None and self.gangs.touched:
            keys = list(self.gangs.touched)
            self.gangs.touched.clear()
            for key in keys:
                if key in self._together or key in self._apart:
                    self._regroup(gang := self._gang(key), self.gangs.missing(gang))
                self._shrunk.discard(key)
                for listener in self.gangs.on_change:
                    listener(key)

    def _gang(self, key: str) -> Gang:
        assert self.gangs is not None
        return self.gangs.by_key.get(key) or Gang(key)

    def _regroup(self, gang: Gang, missing: int) -> None:
        unit = self._together.get(gang.key)
        if not missing:
            self._disband([self._members[uid] for uid in unit.members] if unit else [])
            return
        joiners = list(self._apart.get(gang.key, ()))
        if unit is None:
            unit = self._together[gang.key] = Queued({}, self._clock(), gang, missing, may_hurry=False)
        is_new = not unit.members
        unit.has_begun = self.gangs is not None and bool(self.gangs.placed(gang))
        for member in joiners:
            self._join(unit, member)
        tasks = self.gangs.missing_tasks(gang) if self.gangs and gang.min_tasks else None
        if (unit.gang, unit.minimum, unit.min_tasks) != (gang, missing, tasks):
            unit.gang, unit.minimum, unit.min_tasks = gang, missing, tasks
            if unit.run is not None:
                self._call_off(unit)
        elif not (joiners or gang.key in self._shrunk):
            return
        if is_new or unit.waits_for is unit:
            self._queue.admit(unit, _EVENT)
        else:
            self._queue.wake(unit, _EVENT)

    def _join(self, unit: Queued, member: Member) -> None:
        key, alone = member.gang, member.unit
        assert alone is not None
        self.unseat(member)
        member.unit, member.gang = unit, key
        unit.put(member.pod)
        unit.evicting += member.evicting
        unit.queued_at = min(unit.queued_at, member.first_queued)
        unit.first_queued = unit.queued_at + self._epoch
        unit.turn = min(unit.turn or alone.turn, alone.turn)
        if not alone.may_hurry and unit.run is None:  # After a failed Binding the whole gang backs off.
            unit.backoff_until = max(unit.backoff_until, alone.backoff_until)

    # PreEnqueue

    def _gate(self, unit: Queued) -> str:
        unit.trouble = None
        if unit.gang is not None:
            # Only when it is woken, or every new member would have all the others asked about again.
            members = [self._members[uid] for uid in unit.members] if unit.parked_as else []
            self._disband([member for member in members if self._gate_of(unit, member)])
            return ""
        gate = self._gate_of(unit, member := self._members[unit.lead.uid])
        if bool(gate) != (unit.place is Place.GATED):
            self._file(member, gated=bool(gate))
            if not (gate or member.attempts):  # Time spent gated is not the scheduler's.
                member.first_queued = self._clock()
        return gate

    def _gate_of(self, unit: Queued, member: Member) -> str:
        started, profile = perf_counter(), member.profile
        try:
            for hook in profile.pre_enqueue:
                if (status := hook(member.pod)) is not None and status.rejects:
                    profile.timed("PreEnqueue", started, status.code)
                    return hook.name
        except PluginError as error:
            unit.trouble = error
        profile.timed("PreEnqueue", started, Code.ERROR if unit.trouble else Code.SUCCESS)
        return ""
