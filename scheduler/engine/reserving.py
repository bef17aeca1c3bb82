"""Which Unit holds which reservation, and whom to wake when one moves or ends."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial

from scheduler.actions.attempt import attempt, finish
from scheduler.actions.reserve import reserve, was_reserved_for
from scheduler.actions.trial import Trial
from scheduler.batch.gangs import gangs_of
from scheduler.batch.quotas import quotas_of
from scheduler.batch.reservations import Reservations
from scheduler.engine.queue import Queue
from scheduler.engine.queued import Place, Queued
from scheduler.framework.filtering import allowed_rows
from scheduler.framework.plugin import Action, Hint
from scheduler.framework.profile import Profile
from scheduler.framework.reservation import (
    RESERVATION,
    RESERVATION_YIELDS,
    ROOM_TO_RESERVE,
    TURN_TO_RESERVE,
    Reservation,
)
from scheduler.framework.status import PluginError
from scheduler.objects.node import NODE
from scheduler.objects.pod import Pod
from scheduler.objects.pod_schema import POD

_EVENT = "ReservationChange"


class Reserver:
    def __init__(self, reservations: Reservations, queue: Queue, profiles: Mapping[str, Profile]) -> None:
        self._reservations, self._queue, self._holders = reservations, queue, queue.reserving
        self._profiles, self.has_recalled = profiles, False
        self._with_room: tuple[object, list[Reservation]] = None, []
        self.inherited: set[str] = set()
        """The UIDs of Pods that had a reservation before a reload, which their status may not tell of yet."""
        if (gangs := gangs_of(next(iter(profiles.values())).cluster)) is not None:
            gangs.groups.on_change.append(reservations.gang_changed)
        for profile in profiles.values():
            if profile.context.reserving is not None:
                test = partial(self._may_have_its_turn, profile, profile.context.reserving.depth)
                queue.parking.declare(profile, TURN_TO_RESERVE, [], [Hint(RESERVATION, test=test, while_true=True)])
                room = Hint(POD, Action.UPDATE | Action.DELETE, only_if=self._opens_room)
                queue.parking.declare(profile, ROOM_TO_RESERVE, [room, Hint(NODE, Action.UPDATE)])
                if (quotas := quotas_of(profile.cluster)) is not None:
                    yields = [Hint(store.kind, test=self._may_yield) for store in quotas.stores]
                    by_use = Hint(POD, test=self._may_yield, while_true=True)
                    queue.parking.declare(profile, RESERVATION_YIELDS, yields, [by_use])

    def _opens_room(self, old: Pod, new: Pod | None) -> bool:
        stays = self._reservations.timeline.stays_for_good
        return stays(old) and (new is None or not stays(new))

    def _may_yield(self, pod: Pod, old: object, new: object) -> bool:
        """Another team's reservation has free room that it does not keep from the Pod, which is asked for each team."""
        parking, reservations = self._queue.parking, self._reservations
        if self._with_room[0] != (asked := (parking.changes, parking.takings, pod.requests)):
            self._with_room = asked, reservations.with_room_for(pod)
        return any(reservations.yields(each, pod) for each in self._with_room[1])

    def _may_have_its_turn(self, profile: Profile, depth: int, pod: Pod, old: Reservation, new: object) -> bool:
        usable = self._reservations.usable(pod, allowed_rows(profile, pod))
        # The Pod stands for others, so a reservation that it has got meanwhile is ahead of them.
        own = filter(None, map(self._reservations.by_key.get, (pod.uid, pod.group)))
        return sum(not each.has_begun for each in (*self._reservations.rivals(pod, usable), *own)) < depth

    def set(self, unit: Queued, new: Reservation | None, displaced: Collection[Reservation] = ()) -> None:
        """Of a Unit that is being attempted, in place of any that it has."""
        old = next((each for each, holder in self._holders.items() if holder is unit), None)
        if new is not None and self._is_overtaken(unit.lead, new, displaced):
            new, unit.changed = None, True
        if new is None:
            self._end(old)
            return
        for other in self._reservations.by_key.get(new.owner), old:
            self._remove(other)
        self._reservations.put(new)
        self._holders[new] = unit
        for other in displaced:
            if (holder := self._holders.get(other)) is not None:
                unit.changed = True  # It may fit on what was kept for that one.
                self._end(other)
                self._queue.wake(holder, _EVENT)
        if old is None or _layout(old) != _layout(new) or old.start < new.start:
            rows = self._reservations.rows(new)
            sharing = [
                each for each in self._holders if each is not new and (self._reservations.rows(each) & rows).any()
            ]
            spoilt = [self._holders[each] for each in sharing]
            self._queue.wake_parked(spoilt, _EVENT)
            if old is not None:
                self._freed(old)

    def _is_overtaken(self, lead: Pod, new: Reservation, displaced: Collection[Reservation]) -> bool:
        """Another has reserved one of its nodes while its attempt was paused."""
        own = {pod.node_name for pod in new.pods}
        others = (each for each in self._reservations.binding(lead) if each not in displaced)
        return any(pod.node_name in own for each in others for pod in each.pods)

    def recall(self) -> None:
        """Once, before any room is given: the last leader's reservations are planned anew for the same Units."""
        self.has_recalled, again = True, partial(reserve, even_if_it_fits=True)
        members = self._queue.members
        units = {each.unit for uid, each in members.items() if uid in self.inherited or was_reserved_for(each.pod)}
        for unit in sorted(filter(None, units), key=lambda unit: (unit.rank, unit.turn)):
            with suppress(PluginError):  # It shows at the Unit's own attempt.
                outlook = finish(attempt(Trial(unit, self._profiles, asks=False), [again]), asyncio.run).outlook
                self.set(unit, outlook.reservation, outlook.displaced)

    def end_those_of_the_gone(self) -> None:
        for reservation, unit in list(self._holders.items()):
            if unit.place in (Place.GONE, Place.GATED) or not unit.members or unit.lead.terminating:
                self._end(reservation)

    def _end(self, reservation: Reservation | None) -> None:
        if reservation is not None and self._remove(reservation):
            self._freed(reservation)

    def _remove(self, reservation: Reservation | None) -> bool:
        if reservation is None or self._holders.pop(reservation, None) is None:
            return False
        self._reservations.remove(reservation)
        return True

    def _freed(self, old: Reservation) -> None:
        for pod in {pod.node_name: pod for pod in old.pods}.values():
            self._queue.changed(POD, Action.DELETE, pod, None, _EVENT)
        self._queue.changed(RESERVATION, Action.DELETE, old, None, _EVENT)


def _layout(reservation: Reservation) -> Counter[object]:
    return Counter((pod.node_name, *pod.requests.items()) for pod in reservation.pods)
