"""Reserves room for jobs that have waited long, and lets others use it meanwhile if they end in time."""

from __future__ import annotations

from collections.abc import Iterable

from scheduler import sdk
from scheduler.sdk import NODE, POD, Action, CycleState, Hint, Nodes, Plugin, Pod, Rejections, Status, Unit

_BACKFILLED = "backfilled"
_RETRY_SECONDS = 30


class Backfill(Plugin):
    class Args(sdk.Args):
        reserve_after: str = "10m"
        reservations: int = 1
        limit_percentage: int = 50
        longest_delay: str = "12h"
        gang_head_start: str = "1h"

        def problems(self) -> Iterable[tuple[str, str]]:
            yield from self.duration_problems("reserve_after", "longest_delay", "gang_head_start")
            if not 1 <= self.reservations <= 100:
                yield "reservations", "must be from 1 to 100"
            if not 0 <= self.limit_percentage <= 100:
                yield "limitPercentage", "must be from 0 to 100"

    def setup(self) -> None:
        args = self.args
        durations = args.reserve_after, args.longest_delay, args.gang_head_start
        self._wait, self._longest_delay, self._head_start = map(sdk.parse_duration, durations)
        self._reservations = self.reserve_room(self._reserve_at, args.reservations)
        self._limits = self._reservations.limits
        self._next_retry = 0.0
        self._backfilled = self.ledger(self._note_backfilled)

    def _reserve_at(self, unit: Unit) -> float:
        """A Pod's creation is by another machine's clock, which must not delay what is due at once."""
        return self._wait and (unit.waiting_since or self.wall()) + self._wait

    def due(self, unit: Unit) -> float:
        """Short jobs go first, since they keep the fewest waiting. The delay is bounded, so long ones do not starve."""
        part = self.args.limit_percentage / 100
        delay = part and min(part * self._limits.runtime(unit.lead), self._longest_delay)
        return (unit.waiting_since or self.wall()) + delay - self._head_start * (unit.minimum > 1)

    def hints(self) -> Iterable[Hint]:
        """A reservation that moves or ends shows as its Pods leaving their nodes."""
        may_let_in = self._reservations.may_let_in
        yield Hint(
            POD,
            Action.UPDATE | Action.DELETE,
            lambda pod, old, new: may_let_in(pod, old.node_name),
            while_true=True,
            is_about_room=True,
        )
        yield Hint(NODE, Action.UPDATE, lambda pod, old, new: may_let_in(pod, new.name), True)
        yield from self._reservations.limit_hints()

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        reservations = self._reservations
        if state.looks_ahead or not reservations.by_key:
            return Status.skip()
        # A job that Pods are moved for no longer needs its reservation.
        given_up = state.makes_way_for and reservations.of(state.makes_way_for)
        state[self] = [r for r in reservations.binding(pod) if not (r is given_up or reservations.ends_in_time(pod, r))]
        return None if state[self] else Status.skip()

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections | None:
        return Rejections.first_of(
            (
                self._reservations.delayed_by(each, pod, nodes),
                Status.unschedulable(f"node(s) were reserved for {each.name}"),
            )
            for each in state[self]
        )

    def binding_annotations(self, state: CycleState, pod: Pod, node_name: str) -> dict[str, str] | None:
        """On the Pod, so that the next leader too holds it to its word."""
        if state.looks_ahead or not self._reservations.is_filling_in(pod, node_name):
            return None
        return self._limits.promise(pod, self.wall())

    def _note_backfilled(self, pod: Pod) -> dict[str, int] | None:
        if (until := self._limits.promised_until(pod, self.wall())) is None:
            return None
        # A Pod is counted anew when its eviction fails, which must not be tried again at once.
        self.call_at(until if until > self.wall() else self._next_retry, self._evict_overstayers)
        return {_BACKFILLED: 1}

    def _evict_overstayers(self) -> None:
        now = self.wall()
        for pod in self.holders(self._backfilled, _BACKFILLED):
            if pod.terminating or (until := self._limits.promised_until(pod, now)) is None:
                continue
            if until > now:
                self.call_at(until, self._evict_overstayers)
            else:
                self._next_retry = now + _RETRY_SECONDS
                why = f"{pod.key} was given reserved room on the strength of its time limit, and has run past that"
                self.evict(self._reservations.with_its_gang(pod), "BackfillOverstayed", why)
