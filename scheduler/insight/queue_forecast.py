"""Plays the engine forward on its virtual clock, with every Pod ending at its time limit and no new job coming."""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable, Collection, Sequence
from itertools import count

import msgspec

from scheduler.actions.trial import Trial
from scheduler.batch.limits import BACKFILLED_ANNOTATION, Limits
from scheduler.batch.timeline import OVERDUE_SECONDS
from scheduler.dispatch.dispatcher import Dispatcher
from scheduler.dispatch.effects import Effects
from scheduler.engine.work import MOVED, Evict, Expel, SetStatus
from scheduler.formats.moments import seconds_stamp
from scheduler.framework.binding import Binding
from scheduler.framework.proposal import Proposal
from scheduler.insight.claims import claims_without
from scheduler.objects.devices import RESOURCE_CLAIMS
from scheduler.objects.pod import Pod
from scheduler.objects.pod_schema import POD
from scheduler.scene.scene import Scene

HORIZON_DAYS = 30
EXACT_WORK, MOST_WORK = 5_000, 25_000
"""After the present. It is counted in decisions and not in seconds, so the answer is the same on any machine."""
_SHORTEST_STEP_SECONDS = 300
"""Each Pod's end may wake every job. So past EXACT_WORK time goes in steps, with one attempt at each job in each."""
_TURNS_PER_DECISION, _DECISIONS_PER_RECLAIM = 10, 5
_SAME_INSTANT = 1e-3


def _step(ahead: float, jobs: int) -> float:
    """From a tenth to a fifth of the time that has been played: the more jobs wait, the dearer each step is."""
    return max(_SHORTEST_STEP_SECONDS, ahead * min(max(jobs / 750, 0.1), 0.2))


def release_claims(scene: Scene, pod: Pod) -> None:
    """Those that were made from templates go with their Pod. The others stay, and may give their devices back."""
    claims = scene.cluster.stores.get(RESOURCE_CLAIMS)
    for status in pod.resource_claim_statuses:
        if claims and (claim := claims.get(f"{pod.namespace}/{status.resource_claim_name}")):
            scene.engine.delete(RESOURCE_CLAIMS, claim.metadata.uid)
    for claim in claims_without(scene.cluster, pod):
        unversioned = msgspec.structs.replace(claim.metadata, resource_version="")  # Or it would be no news.
        scene.engine.apply(RESOURCE_CLAIMS, msgspec.structs.replace(claim, metadata=unversioned), b"")


class Forecast(Effects):
    """Call `try_each`, and then `play`. The scene's Pods are queued already."""

    in_step = True

    def __init__(self, scene: Scene, progress: Callable[[str], None]) -> None:
        self._scene, self._engine, self._progress = scene, scene.engine, progress
        self.limits = Limits(scene.cluster)
        self.starts: dict[str, float] = {}
        """By UID and by the wall clock."""
        self.errors: dict[str, str] = {}
        """By UID, of the Pods on which a plugin has failed."""
        self.expired: set[str] = set()
        """The UIDs of those whose Job's deadline passed while they waited."""
        self.exact_until = math.inf
        self.cut_at: float | None = None
        """Where the play was stopped while more could still have happened."""
        self._ends: list[tuple[float, str]] = []
        self._awaited: set[str] = set()
        self._work, self._most_work, self._serial = 0.0, math.inf, count()
        self._on_proposal: Callable[[Trial, Proposal], None] | None = None
        self._engine.on_proposal = self._proposed
        self._engine.queue.retry_only_for_a_reason()
        self._dispatcher = Dispatcher(self._engine, self)
        for pod in scene.cluster.pods.values():
            self._ends_at_its_limit(pod)

    def try_each(self, on_proposal: Callable[[Trial, Proposal], None]) -> None:
        """All that happens at the present, each Proposal being shown before it is carried out."""
        self._on_proposal = on_proposal
        self._most_work = MOST_WORK + 10 * len(self._engine.queue.members)
        self._scene.run(self._dispatcher.settle(patience=math.inf))
        self._on_proposal = None

    def play(self, awaited: Collection[Pod]) -> None:
        """Until these have started."""
        self._awaited = {pod.uid for pod in awaited} - self.starts.keys() - self.errors.keys()
        self._work, self._most_work = 0, MOST_WORK
        for pod in awaited:
            # Of all limits only its Job's runs while it waits.
            if pod.uid in self._awaited and (deadline := self.limits.of(pod, math.inf).until) < math.inf:
                heapq.heappush(self._ends, (deadline, f"~{pod.uid}"))
        self._scene.run(self._play())

    async def _play(self) -> None:
        clock, queue = self._scene.clock, self._engine.queue
        began = clock.wall()
        horizon = began + HORIZON_DAYS * 86_400
        while self._awaited and (instant := self._next_instant()) < math.inf:
            if self.is_out_of_work or instant > horizon:
                self.cut_at = clock.wall() if self.is_out_of_work else horizon
                return
            step = 0.0
            if self._work > EXACT_WORK:
                self.exact_until = min(self.exact_until, clock.wall())
                step = _step(clock.wall() - began, len(queue.parking.since))
                queue.parking.unheard = POD
                instant = max(instant, clock.wall() + step)
            clock.elapsed += max(0, instant - clock.wall())
            self._progress(f"Looking ahead: {len(self._awaited):,} Pods still wait at {seconds_stamp(instant)}")
            # A Pod ends at the step that is nearest, so that the steps leave no room idle on average.
            while self._ends and self._ends[0][0] <= instant + step / 2 + _SAME_INSTANT:
                self._end(heapq.heappop(self._ends)[1])
            if step:
                queue.wake_parked(list(queue.parking.since), "ForceActivate")
            await self._dispatcher.settle(patience=math.inf)

    @property
    def is_out_of_work(self) -> bool:
        return self._work > self._most_work

    @property
    def ends_later(self) -> bool:
        """Whether any Pod that has a limit is still there."""
        return any(uid in self._scene.cluster.pods for _, uid in self._ends)

    def _next_instant(self) -> float:
        clock, due = self._scene.clock, self._engine.next_due()
        woken = math.inf if due is None else clock.wall() + max(due - clock.now(), _SAME_INSTANT)
        return min(woken, self._ends[0][0] if self._ends else math.inf)

    def _proposed(self, trial: Trial, proposal: Proposal) -> None:
        if self._on_proposal is not None:
            self._on_proposal(trial, proposal)
        else:
            seeks_victims = trial.guaranteed and not proposal.placements
            self._work += 1 + trial.spent + trial.decisions * (_DECISIONS_PER_RECLAIM if seeks_victims else 1)

    # The kubelets and the controllers

    def _ends_at_its_limit(self, pod: Pod) -> None:
        now = self._scene.clock.wall()
        if now - OVERDUE_SECONDS <= (end := self.limits.end(pod, now)) < math.inf:
            heapq.heappush(self._ends, (end, pod.uid))

    def _end(self, uid: str) -> None:
        if uid.startswith("~"):
            if uid[1:] in self._awaited:
                self.expired.add(uid[1:])
                self._awaited.remove(uid[1:])
                self._engine.delete(POD, uid[1:])
        elif (pod := self._scene.cluster.pods.get(uid)) is not None:
            self._engine.delete(POD, uid)
            release_claims(self._scene, pod)

    def _terminate(self, victims: Sequence[Pod], preempted: bool) -> None:
        now = self._scene.clock.wall()
        for victim in victims:
            if (pod := self._scene.cluster.pods.get(victim.uid)) is None or pod.terminating:
                continue
            gone_at = seconds_stamp(now + pod.grace_seconds)
            leaving = msgspec.structs.replace(pod, terminating=True, preempted=preempted, deleted_at=gone_at)
            self._engine.intake.set_pod(leaving)
            self._ends_at_its_limit(leaving)
            if pod.controller and pod.scheduler_name in self._engine.profiles and self.limits.of(pod, now).until > now:
                self._engine.intake.set_pod(self._replacement(pod, now))

    def _replacement(self, pod: Pod, now: float) -> Pod:
        return msgspec.structs.replace(
            pod.on(""),
            uid=f"replacement-{next(self._serial)}",
            annotations={key: text for key, text in pod.annotations.items() if key != BACKFILLED_ANNOTATION},
            created=seconds_stamp(now),
            phase="Pending",
            **dict.fromkeys(("started", "bound_at", "nominated_node"), ""),
        )

    # The engine's work

    def crowded(self) -> bool:
        """It is asked before each turn, so it also stops a plugin that keeps waking the scheduler."""
        self._work += 1 / _TURNS_PER_DECISION
        return self.is_out_of_work

    async def prepare(self, binding: Binding) -> None:
        pass

    bind = prepare

    async def bound(self, binding: Binding) -> None:
        now = self._scene.clock.wall()
        # It keeps its choices, since no claim is written that would keep its volumes and devices taken.
        started = seconds_stamp(now + _SAME_INSTANT)
        pod = msgspec.structs.replace(binding.pod, phase="Running", started=started, condition=None)
        self._engine.intake.set_pod(pod)
        self._ends_at_its_limit(pod)
        self.starts[pod.uid] = now
        self._awaited.discard(pod.uid)

    def set_status(self, work: SetStatus) -> None:
        """A Pod on which a plugin fails would be tried again every few seconds, to the end of the play."""
        if work.reason == "SchedulerError":
            self.errors[work.pod.uid] = work.message
            self._awaited.discard(work.pod.uid)
            self._engine.delete(POD, work.pod.uid)

    async def evict(self, work: Evict) -> None:
        self._terminate(work.victims, preempted=True)

    async def expel(self, work: Expel) -> None:
        self._terminate(work.victims, preempted=work.reason != MOVED)
