"""Attempts at a job in its turn, on a scene that is changed for them and changed back."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from scheduler.actions.attempt import ACTIONS, Action
from scheduler.actions.trial import Trial
from scheduler.batch.gangs import gangs_of
from scheduler.batch.reservations import reservations_of
from scheduler.cache.store import Store
from scheduler.cache.transaction import Transaction
from scheduler.formats.records import MovedPod
from scheduler.framework.proposal import Proposal
from scheduler.framework.reservation import Reservation
from scheduler.framework.status import PluginError
from scheduler.framework.unit import Unit
from scheduler.insight.claims import claims_without
from scheduler.insight.jobs.holding import held_nodes
from scheduler.insight.progress import Progress
from scheduler.objects.devices import RESOURCE_CLAIMS
from scheduler.objects.pod import Pod
from scheduler.scene.scene import Scene

MOST_PODS_AHEAD = 1000
_CHANGES_PER_DECISION = 8


class Stop(NamedTuple):
    """The attempt at the first of the job's Units that does not start."""

    trial: Trial
    proposal: Proposal


@dataclass
class Outcome:
    stop: Stop | None = None
    waits: Stop | None = None
    """The first that starts only once Pods have left."""
    placements: dict[str, str] = field(default_factory=dict)
    victims: list[str] = field(default_factory=list)
    moves: list[MovedPod] = field(default_factory=list)
    ahead: list[str] = field(default_factory=list)
    """The waiting gangs and Pods that start before it."""


def units_of(scene: Scene, pods: Iterable[Pod]) -> list[Unit]:
    """Copies of the Units of those pending Pods that are up to the filters, queued as `simulate` queues them."""
    progress, units = Progress(scene), dict[object, Unit]()
    for pod in pods:
        if pod.uid in scene.pending and progress.of(pod) is None:
            if (gang := scene.gang_of(pod)) is None:
                units[pod.uid] = Unit({pod.uid: scene.pending_here(pod)})
            elif gang not in units:
                units[gang] = Unit(
                    dict(gang.members), 0, gang.gang, gang.minimum, gang.min_tasks, has_begun=gang.has_begun
                )
    return list(units.values())


@contextmanager
def drawing_alike(scene: Scene, pod: Pod) -> Iterator[None]:
    """Ties are drawn alike each time, so that one question has one answer whatever was asked before."""
    random = scene.profile_of(pod).context.random
    before = random.getstate()
    random.seed(scene.setup.seed)
    try:
        yield
    finally:
        random.setstate(before)


class Job:
    """Its Units that wait, and the others that may be tried before them."""

    def __init__(self, scene: Scene, units: list[Unit]) -> None:
        self.scene, self.units = scene, units
        self.effort = 0
        """In decisions, so that an answer does not depend on the machine's speed."""
        self._next_unit = next((hook for each in scene.engine.profiles.values() for hook in each.next_unit), None)
        own = {uid for unit in units for uid in unit.members}
        others = units_of(scene, (pod for uid, pod in scene.pending.items() if uid not in own))
        arrivals = {pod.uid: i for i, pod in enumerate(sorted(scene.pending.values(), key=lambda p: p.created or "~"))}
        for unit in *units, *others:
            unit.first_queued = scene.clock.wall()  # A Pod of a file has not waited yet.
            unit.queued_at = scene.clock.now() + 1e-6 * min(map(arrivals.__getitem__, unit.members))
        gangs = {unit.key for unit in units if unit.gang}
        self._apart = {unit.lead.uid for unit in units if unit.gang is None and unit.lead.group in gangs}
        """Members whose scheduler knows no gangs. They count towards the minimum once it has placed them."""
        last = max(map(self.rank, units))
        peers = {unit.priority for unit in units} if self._next_unit else set()
        self.rivals = [unit for unit in others if self.rank(unit) < last or unit.priority in peers]
        if sum(len(unit.members) for unit in self.rivals) > MOST_PODS_AHEAD:
            scene.note(f"more than {MOST_PODS_AHEAD:,} Pods may be tried before this job; the answer leaves them out")
            self.rivals = []

    def rank(self, unit: Unit) -> tuple[object, ...]:
        return unit.lead.uid not in self._apart, self.scene.profile_of(unit.lead).order(unit), unit.queued_at

    def in_turn(self, units: list[Unit]) -> Iterator[Unit]:
        """A policy that chooses among teams sees what those before have taken."""
        lanes: dict[str, deque[tuple[int, Unit]]] = {}
        for turn, unit in enumerate(sorted(units, key=self.rank)):
            lanes.setdefault(unit.team if self._next_unit else "", deque()).append((turn, unit))
        while firsts := [unit for _, unit in sorted(lane[0] for lane in lanes.values() if lane)]:
            peers = [unit for unit in firsts if unit.priority == firsts[0].priority]
            unit = self._next_unit(peers) if self._next_unit and peers[1:] else firsts[0]
            yield lanes[unit.team if self._next_unit else ""].popleft()[1]

    @contextmanager
    def what_if(self) -> Iterator[WhatIf]:
        with drawing_alike(self.scene, self.units[0].lead), ExitStack() as undo:
            yield WhatIf(self, undo)


class WhatIf:
    def __init__(self, job: Job, undo: ExitStack) -> None:
        self.job, self.scene, self.cluster, self.undo = job, job.scene, job.scene.cluster, undo
        self.units = [replace(unit, members=dict(unit.members)) for unit in job.units]
        self.rivals = job.rivals

    def count_changes(self, count: int) -> None:
        self.job.effort += count // _CHANGES_PER_DECISION

    def end(self, pods: Sequence[Pod]) -> None:
        transaction = self.undo.enter_context(Transaction(self.cluster))
        for pod in pods:
            transaction.evict(pod.uid)
        self.count_changes(len(pods))
        for pod in pods:
            for claim in claims_without(self.cluster, pod):
                self.put(self.cluster.stores[RESOURCE_CLAIMS], claim)

    def put(self, store: Store[Any], obj: Any) -> None:
        if (old := store.put(obj)) is None:
            self.undo.callback(store.remove, obj.metadata.uid)
        else:
            self.undo.callback(store.put, old)

    def change_pods(self, change: Callable[[Pod], Pod]) -> None:
        for unit in self.units:
            unit.members = {uid: change(pod) for uid, pod in unit.members.items()}

    def set_reservation(self, old: Reservation | None, new: Reservation | None) -> None:
        if (reservations := reservations_of(self.cluster)) is None:
            return
        if old is not None:
            reservations.remove(old)
            self.undo.callback(reservations.put, old)
        if new is not None:
            reservations.put(new)
            self.undo.callback(reservations.remove, new)

    def play(self, actions: Sequence[Action] = ACTIONS) -> Outcome:
        """Until all of the job's Units have started, or one has not. What starts stays. Raises PluginError."""
        outcome, left, hopeless = Outcome(), set(self.units), set[Hashable]()
        for unit in self.job.in_turn([*self.units, *self.rivals]):
            if unit in left:
                left.remove(unit)
                if not self._start_own(unit, actions, outcome) or not left:
                    break
            elif (likeness := _likeness(unit)) not in hopeless:
                if self._start_rival(unit):
                    outcome.ahead.append(unit.key)
                else:
                    hopeless.add(likeness)
        return outcome

    def _start_own(self, unit: Unit, actions: Sequence[Action], outcome: Outcome) -> bool:
        if unit.gang is not None and unit.gang.exists and (gangs := gangs_of(self.cluster)) is not None:
            unit.minimum = max(gangs.missing(unit.gang), 1)
        attempt, placed = self._attempt(unit, actions)
        if not placed:
            outcome.stop = attempt
        elif not attempt.proposal.placements:
            outcome.waits = outcome.waits or attempt
        outcome.placements |= {pod.key: pod.node_name for pod in placed}
        outcome.victims += sorted(pod.key for pod in attempt.proposal.victims)
        outcome.moves += [move.record for move in attempt.proposal.moves]
        return bool(placed)

    def _start_rival(self, unit: Unit) -> bool:
        try:
            if not self._attempt(unit, ACTIONS)[1]:
                return False
            for pod in unit.pods:  # Those above its minimum follow singly.
                if pod.uid not in self.cluster.pods and not self._attempt(Unit({pod.uid: pod}), ACTIONS)[1]:
                    break
        except PluginError:  # It takes nothing.
            return False
        return True

    def _attempt(self, unit: Unit, actions: Sequence[Action]) -> tuple[Stop, list[Pod]]:
        """With its Pods that are placed, as if its victims had left at once."""
        trial, proposal = self.scene.propose(unit, actions)
        self.job.effort += 1 + trial.decisions + trial.spent
        self.count_changes(len(unit.members))
        held, reservations = held_nodes(trial, proposal), reservations_of(self.cluster)
        placed = [each.pod for each in proposal.placements] or [unit.members[uid].on(at) for uid, at in held.items()]
        if reservations is not None and (placed or unit not in self.units):
            self.set_reservation(reservations.of(unit), proposal.outlook.reservation)
        if held:
            nodes = (self.cluster.pods_on[self.cluster.row_of[name]] for name in dict.fromkeys(held.values()))
            leaving = [pod for pods in nodes for pod in pods.values() if pod.terminating]
            self.end([*leaving, *proposal.victims, *(move.pod for move in proposal.moves)])
        transaction = self.undo.enter_context(Transaction(self.cluster))
        for pod in (*placed, *(move.held for move in proposal.moves)):
            transaction.release(pod.uid)
            transaction.place(pod)
        return Stop(trial, proposal), placed


def _likeness(unit: Unit) -> Hashable:
    """Where one such Unit has found no room, and room has only been taken since, the next finds none either."""
    return unit if unit.gang or unit.lead.nominated_node else unit.lead.shape()
