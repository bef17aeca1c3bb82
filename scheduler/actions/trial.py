"""What the actions share during one attempt at a Unit: its Transaction, its decisions, and what they have shown."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Coroutine, Generator, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from time import perf_counter
from typing import Any, TypeVar

from scheduler.actions.nearby import Nearby
from scheduler.actions.room import Domain, Room
from scheduler.batch.moves import moves_of
from scheduler.cache.arrays import Mask, Rows
from scheduler.cache.transaction import Transaction
from scheduler.framework.decide import Decision, decide, run_post_filters
from scheduler.framework.filtering import take_fetched
from scheduler.framework.patience import Patience, Unfinished
from scheduler.framework.plugin import Plan
from scheduler.framework.profile import Profile
from scheduler.framework.proposal import NO_OUTLOOK, Evidence, Placement, evidence_of
from scheduler.framework.state import CycleState, Question
from scheduler.framework.status import Code, Status
from scheduler.framework.unit import Unit
from scheduler.objects.pod import Pod

_T = TypeVar("_T")
Ask = Callable[[], Coroutine[Any, Any, None]]
"""Fetches one answer from outside for the attempt. It does not raise."""
Steps = Generator[Sequence[Ask], None, _T]
"""Each yield is a point at which the driver may pause the Transaction. It must, to await what is yielded, if any."""
_UNDONE_AT_ONCE = 256


def _gravity(refusal: Status) -> tuple[bool, bool]:
    return refusal.code is Code.UNRESOLVABLE, refusal.is_over_quota


class Trial:
    # Few attempts have any of these, hence the shared defaults.
    outlook = NO_OUTLOOK
    retry_at: float | None = None
    avoided: Callable[[], Mask] | None = None
    """Rows that no member may use."""
    wakers: frozenset[str] = frozenset()
    """Plugins that have not rejected it, and whose hints are to wake it all the same."""
    biding: frozenset[str] = frozenset()
    """Plugins that have nothing to say about it before `retry_at`, so that their hints need not wake it."""
    _makes_way_for: Unit | None = None
    _inherited: Mapping[str, str] = {}
    """By UID, the node that is held for a member as the replacement of a moved Pod."""
    _is_fork = _looks_ahead = False
    is_slow = False
    """A decision of it has had more to work out than fits in one stretch."""

    def __init__(self, unit: Unit, profiles: Mapping[str, Profile], *, asks: bool = True, scores: bool = False) -> None:
        """Without `asks` nothing outside has a say. With `scores` even a lone node is scored, for `explain`."""
        self.unit, self.profiles, self._asks, self._scores = unit, profiles, asks, scores
        self.profile = profiles[unit.lead.scheduler_name]
        self.cluster = self.profile.cluster
        self.transaction = Transaction(self.cluster)
        self.nearby = Nearby.of(unit.lead, profiles) if unit.lead.group else None
        self.refusal: tuple[str, Status] | None = None
        self.guaranteed = False
        self.room: Room | None = None
        """Of a gang, once its members are being tried."""
        self.domain: Domain = ()
        """The one that is being tried."""
        self.victims: list[Pod] = []
        """Those that members have found there so far."""
        self.decisions = self.fit = 0
        self.spent = 0
        """The decisions of its forks."""
        self.reason = ""
        """Of the first member that found no node."""
        self.blockers: set[str] = set()
        """The plugins that kept any member from any node: to move one that fits may make room for another."""
        self.evidence: dict[str, Evidence] = {}
        self.started = perf_counter()
        """Moved on by each pause, so that only its own time counts."""
        self.last_eviction = next(reversed(self.cluster.evictions), None)
        self.asked = False
        self.outdated = False
        """Of a gang: the cluster has changed during a pause, so its earlier decisions may no longer hold."""
        self.last: tuple[CycleState, Decision]
        self._answers: dict[str, tuple[Pod, dict[Hashable, Any]]] = {}
        self._turn: Pod | None = None

    def begin(self) -> None:
        """Its own Holds are no obstacle to it. Then the policies judge it."""
        self.transaction.rollback()
        self.transaction.homes.clear()
        # A member of a gang may be given a Hold during a pause, which its step then releases.
        for uid in self.unit.members if self.unit.gang or self.cluster.holds.pods else ():
            self.transaction.release(uid)
        if self.cluster.holds.pods and (moves := moves_of(self.cluster)) is not None:
            awaiting = moves.awaiting_each(self.unit.members.values())
            self._inherited = {uid: move.target for uid, move in awaiting.items()}
            for move in awaiting.values():
                self.transaction.release(move.held.uid, is_home=False)
        if self.profile.admit:
            unit = self.unit
            unit.is_nominated = bool(self.transaction.homes)
            self.refusal, guarantees = self.judge()
            unit.guaranteed_by, self.guaranteed = frozenset(guarantees), bool(guarantees)
            unit.guaranteed_in = frozenset().union(*[each.guaranteed_in for each in guarantees.values()])
            named = [each.against for each in guarantees.values() if each.against is not None]
            unit.guaranteed_against = frozenset().union(*named) if named and len(named) == len(guarantees) else None

    def judge(self) -> tuple[tuple[str, Status] | None, dict[str, Status]]:
        """As the cluster stands in the Transaction: who refuses the Unit and why, and who guarantees it what."""
        refusal, guarantees = None, {}
        for hook in self.profile.admit:
            if (status := hook(self.unit)) is not None:
                if status.holds_until is not None:
                    self.try_again_at(status.holds_until)
                    self.biding |= {hook.name}
                if status.is_guarantee:
                    guarantees[hook.name] = status
                if status.rejects and (refusal is None or _gravity(status) > _gravity(refusal[1])):
                    refusal = hook.name, status
        return refusal, guarantees

    def roll_back(self, mark: int) -> Steps[None]:
        while (later := self.transaction.mark() - _UNDONE_AT_ONCE) > mark:
            self.transaction.rollback(later)
            yield ()
        self.transaction.rollback(mark)

    def try_again_at(self, when: float) -> None:
        self.retry_at = min(when, self.retry_at or math.inf)

    @contextmanager
    def fork(self, unit: Unit | None = None, looks_ahead: bool = False) -> Iterator[Trial]:
        """For decisions in the same Transaction that say nothing of why the Unit does not fit now.

        They are about its own members, or about `unit`, which would be moved for it.
        """
        other = Trial(unit or self.unit, self.profiles, asks=self._asks and not looks_ahead)
        other.transaction, other._is_fork, other._looks_ahead = self.transaction, True, looks_ahead
        if unit is None:
            other.refusal, other.guaranteed = self.refusal, self.guaranteed
        else:
            other._makes_way_for = self.unit
        self.end_turn()
        try:
            yield other
        finally:
            other.end_turn()
            self.spent += other.decisions + other.spent
            self.asked |= other.asked

    def count_out_the_leaving(self) -> bool:
        """A gang that holds room has its victims already. Returns whether any are still there."""
        for uid in sorted(self.cluster.doomed) if self.transaction.homes else ():
            self.transaction.evict(uid)
        return bool(self.transaction.vacated)

    def fetch(self) -> Steps[None]:
        """What plugins fetch before each decision, for all members at once."""
        while self._asks:
            asks = []
            for pod in self.unit.members.values():
                if (profile := self.profiles[pod.scheduler_name]).fetch:
                    try:
                        take_fetched(profile, state := self._state(pod), pod)
                    except Question as question:
                        asks.append(self._ask(state, question))
            if not asks:
                return
            yield asks

    def decide(
        self, uid: str, within: Callable[[], Rows] | None = None, pick: Callable[[Rows], int] | None = None
    ) -> Steps[Placement | None]:
        """One member, as the cluster stands in the Transaction. It is not placed there."""
        if self.decisions:
            self.end_turn()
            yield ()
        self.decisions += 1
        return (yield from self._answered(uid, within, pick))

    def post_filter(self, uid: str, within: Callable[[], Rows] | None = None) -> Steps[Placement | Plan]:
        """For the member that `decide` has just refused. It may fit after all, once a question has been answered."""
        while True:
            (state, decision), pod = self.last, self.unit.members[uid]
            try:
                plan = decision.plan or run_post_filters(
                    self.profiles[pod.scheduler_name], state, pod, decision.diagnosis
                )
            except Question as question:
                yield from self._await(state, question)
                if (placement := (yield from self._answered(uid, within, None))) is not None:
                    return placement
            else:
                self.blockers |= plan.blockers
                return plan

    def confirm(self, uid: str, node_name: str) -> Steps[Placement | None]:
        """On a cluster that has changed since. No pause comes between the decision that counts and its return."""
        patience = Patience(self.profile.context.clock)
        try:
            while (pod := self.unit.members.get(uid)) is not None:
                try:
                    return self._confirmed(pod, node_name, patience)
                except Unfinished:
                    self.is_slow = True
                    yield ()
            return None
        finally:
            patience.end()

    def _confirmed(self, pod: Pod, node_name: str, patience: Patience) -> Placement | None:
        """If its node has been taken, any other of the domain will do."""
        assert self.room is not None
        for rows in self.room.own_node_first(pod, self.domain, node_name):
            state = self._state(pod, unasked=[node_name])
            state.patience = patience
            try:
                if (found := self._decided(state, pod, rows, None)) is not None:
                    return found
            except Question:  # There is no time for one, so the next attempt must ask it.
                break
            finally:
                state.patience = None
                self.end_turn()
        return None

    def end_turn(self) -> None:
        """Extenders see one Pod at a time, and each decision of a member is a matter of its own to them."""
        if self._turn is not None:
            self.profiles[self._turn.scheduler_name].end_attempt(self._turn.uid)
            self._turn = None

    def _answered(
        self, uid: str, within: Callable[[], Rows] | None, pick: Callable[[Rows], int] | None
    ) -> Steps[Placement | None]:
        """After each question or pause it is decided afresh, on the cluster as it is by then."""
        patience = Patience(self.profile.context.clock)
        try:
            while True:
                state = self._state(pod := self.unit.members[uid], self.transaction.vacated)
                state.patience = patience
                try:
                    return self._decided(state, pod, None if within is None else within(), pick)
                except Question as question:
                    yield from self._await(state, question)
                except Unfinished:
                    self.is_slow = True
                    yield from self._pause(())
                finally:
                    state.patience = None
        finally:
            patience.end()

    def _decided(
        self, state: CycleState, pod: Pod, rows: Rows | None, pick: Callable[[Rows], int] | None
    ) -> Placement | None:
        profile, self._turn = self.profiles[pod.scheduler_name], pod
        if self.avoided is not None:
            rows = self.cluster.all_rows if rows is None else rows
            rows = rows.where(~self.avoided()[rows.index])
        decision = decide(profile, state, pod, rows, pick, self._scores)
        self.last, evidence = (state, decision), evidence_of(profile, decision)
        self.evidence.setdefault(pod.uid, evidence)
        self.blockers.update(evidence.rejections, decision.diagnosis.plugins)
        if decision.placed is None:
            self.reason = self.reason or decision.message
            return None
        if self.unit.gang is not None:  # Thousands of members must not each keep columns until the commit.
            state.scratch.clear()
        return Placement(decision.placed, state, evidence)

    def _state(self, pod: Pod, unasked: Collection[str] = ()) -> CycleState:
        known = self._answers.get(pod.uid)
        if known is None or not (known[0] is pod or known[0].schedules_like(pod)):
            known = self._answers[pod.uid] = pod, {}
        state = CycleState(known[1] if self._asks else None)
        state.unit, state.guaranteed, state.neighbours = self.unit, self.guaranteed, self.nearby
        state.home = self.transaction.homes.get(pod.uid) or self._inherited.get(pod.uid, "")
        if self.unit.gang is None and not self._is_fork:
            state.refusal = self.refusal
        else:
            state.victims, state.unasked, state.looks_ahead = self.victims, unasked, self._looks_ahead
            state.makes_way_for = self._makes_way_for
        return state

    def _ask(self, state: CycleState, question: Question) -> Ask:
        self.asked = True
        return partial(state.answer, question)

    def _await(self, state: CycleState, question: Question) -> Steps[None]:
        return self._pause([self._ask(state, question)])

    def _pause(self, asks: Sequence[Ask]) -> Steps[None]:
        yield asks
        if self.unit.gang is None and not self._is_fork:  # It has nothing in the Transaction, so it is judged anew.
            self.evidence.clear()
            self.begin()
