"""Moves Pods that consent to it, so that a job can start on room that is free but scattered."""

from __future__ import annotations

from collections.abc import Iterable

from scheduler import sdk
from scheduler.sdk import NODE, POD, Action, CycleState, Hint, Nodes, Plugin, Pod, Rejections, Status, Unit

MOVABLE, MOVED_FROM = "berth/movable", "berth/moved-from"
_HOUR = 3600
_AFTER_A_REFUSAL = 300
_JUST_LEFT = Status.unresolvable("node(s) were being cleared of the Pod that this one replaces")


def _consents(pod: Pod) -> bool:
    has_heir = pod.controller is not None and not pod.stays_put
    return has_heir and pod.annotations.get(MOVABLE) == "true" and pod.priority < sdk.CRITICAL_PRIORITY


class Defragment(Plugin):
    class Args(sdk.Args):
        after: str = "10m"
        min_runtime: str = "1h"
        moves_per_hour: int = 20

        def problems(self) -> Iterable[tuple[str, str]]:
            yield from self.duration_problems("after", "min_runtime")
            if not 1 <= self.moves_per_hour <= 1000:
                yield "movesPerHour", "must be from 1 to 1,000"

    pod_annotations = (MOVABLE, MOVED_FROM)

    def setup(self) -> None:
        self._wait, self._min_runtime = map(sdk.parse_duration, (self.args.after, self.args.min_runtime))
        self._consenting = self.ledger(lambda pod: {MOVABLE: 1} if _consents(pod) else None)
        self._budgets = self.disruption_budgets()
        self._moves = self.move_pods(
            annotation=MOVABLE,
            starting_at=self._starting_at,
            movable=self._movable,
            most=self.args.moves_per_hour,
            may_move=self._may_move,
            came_from=lambda pod: pod.annotations.get(MOVED_FROM, ""),
            is_leaving=self._may_be_moving,
        )
        # A look for moves is dear, and the job has waited long anyway.
        self._pause, self._last_look = min(max(1, self._wait / 10), 60), 0.0

    def _starting_at(self, unit: Unit) -> float:
        """A Pod's creation is by another machine's clock, which must not delay what is due at once."""
        return self._wait and (unit.waiting_since or self.wall()) + self._wait

    def _movable(self) -> list[Pod]:
        now, found = self.wall(), []
        for pod in self.holders(self._consenting, MOVABLE):
            rest = max(self._min_runtime, _HOUR * (MOVED_FROM in pod.annotations))
            refused_at = self._moves.refused_at.get(pod.uid)
            ripe = max(rest and sdk.began(pod, now) + rest, refused_at + _AFTER_A_REFUSAL if refused_at else 0)
            if ripe > now:
                self._look_again(ripe)
            elif not self.is_leaving(pod):
                found.append(pod)
        return found

    def _may_be_moving(self, pod: Pod) -> bool:
        if pod.terminating:
            return _consents(pod) and not pod.preempted
        return self.is_leaving(pod) and any(move.pod.uid == pod.uid for move in self._moves.under_way)

    def _may_move(self, count: int) -> bool:
        recent = [at for at in self._moves.made_at if at > self.wall() - _HOUR]
        if (over := len(recent) + count - int(self.args.moves_per_hour)) > 0:
            self._look_again(recent[over - 1] + _HOUR)
        return over <= 0

    # The replacements

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        state[self] = self._moves.awaiting(pod)
        return Status.skip() if state[self] is None else None

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections | None:
        """One of a higher priority than the job's would not heed the job's nomination."""
        return Rejections.where(nodes.lookup({state[self].pod.node_name: True}, False), _JUST_LEFT)

    def binding_annotations(self, state: CycleState, pod: Pod, node_name: str) -> dict[str, str] | None:
        """On the Pod, so that the next leader too does not send it back."""
        move = self._moves.under_way and self._moves.awaiting(pod.on(node_name))
        return {MOVED_FROM: move.pod.node_name} if move else None

    # Waking

    def hints(self) -> Iterable[Hint]:
        yield Hint(POD, Action.ANY, self._pod_may_help)
        for kind in [*self._moves.group_kinds, self._budgets.objects.kind, NODE]:
            yield Hint(kind, Action.ANY, lambda pod, old, new: self._look_again(0))

    def _pod_may_help(self, pod: Pod, old: Pod | None, new: Pod | None) -> bool:
        if old is not None or (new is not None and _consents(new)):
            self._look_again(0)
        # The place that was held for it has lapsed, so that the Filter no longer holds.
        return new is None and old is not None and _consents(old) and old.controller == pod.controller

    def _look_again(self, when: float) -> bool:
        if self._consenting.total(MOVABLE):
            self.call_at(max(when, self._last_look + self._pause), self._look)
        return False

    def _look(self) -> None:
        self._last_look = self.wall()
        self.wake(self._is_enough_free)

    def _is_enough_free(self, pod: Pod) -> bool:
        """Of a resource that no node lists, someone else keeps count."""
        nodes = self.nodes()
        short = (r for r, amount in pod.requests.items() if amount > nodes.free(r).clip(0).sum(dtype=float))
        return not any(nodes.allocatable(resource).any() for resource in short)
