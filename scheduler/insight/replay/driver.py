"""Plays the API server, the kubelets and the jobs' owners for the engine, which decides all else."""

from __future__ import annotations

import heapq
import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count

import msgspec

from scheduler.dispatch.dispatcher import Dispatcher
from scheduler.dispatch.effects import Effects
from scheduler.engine.work import Evict, Expel, SetStatus
from scheduler.framework.binding import Binding
from scheduler.insight.replay import objects
from scheduler.insight.replay.cluster import add_teams, check_priorities, profile_for
from scheduler.insight.replay.jobs import HOUR, SECOND, Fate, Job, Run
from scheduler.objects.groups.scheduler_plugins import POD_GROUP
from scheduler.objects.pod import Pod
from scheduler.objects.pod_schema import POD
from scheduler.scene.manifests import InsightError
from scheduler.scene.scene import Scene

TIMING = {"epoch": 1_767_225_600.0, "longest_parked": math.inf}
"""For the Scene. The first job comes on 2026-01-01, and nothing is tried again merely because time has passed."""
MOST_ERRORS = 10
"""In a row, of one Pod."""
MOST_EVICTIONS = 100
"""Of one job, while no job is submitted and none ends."""
_LONGEST_IDLE, _MOST_IDLE_WAKE_UPS = 31 * 24 * HOUR, 50_000
"""For the timers of plugins, once nothing runs and nothing is still to come."""
_MOST_TURNS_IN_VAIN, _TURNS_PER_POD = 20_000, 20
_INSTANTS_PER_PROGRESS = 100


@dataclass(slots=True, eq=False)
class _Active:
    """A job from its submit to its end."""

    fate: Fate
    name: str
    group_uid: str = ""
    nodes: dict[str, str] = field(default_factory=dict)
    """By the UID of each Pod that it has now. Empty for one that is pending."""
    unbound: int = 0
    started: int | None = None


class Replay(Effects):
    """Raises InsightError."""

    in_step = True

    def __init__(self, scene: Scene, jobs: Sequence[Job], namespace: str) -> None:
        """`namespace` is for the jobs that have no team."""
        self._scene, self._engine = scene, scene.engine
        self._fates = fates = [Fate(job) for job in jobs]
        self._scheduler_name = profile_for(scene, jobs).name
        check_priorities(scene, jobs)
        self._namespaces = add_teams(scene, jobs, namespace)
        names = objects.dns_labels([job.name for job in jobs], "job")
        self._coming = sorted(map(_Active, fates, names), key=lambda each: each.fate.job.submit)[::-1]
        self._now = self._coming[-1].fate.job.submit
        self._origin = self._now - self._now % SECOND
        self._timestamp = ""
        self._left, self._running = len(fates), 0
        self._owner_of: dict[str, _Active] = {}
        self._ends: list[tuple[int, int, _Active, int]] = []
        """A heap. Each names its job's run by number, since an eviction leaves it here."""
        self._serial = count()
        self._evictions, self._turns_in_vain = Counter[_Active](), 0

    def run(self, progress: Callable[[int], None]) -> list[Fate]:
        """Once. The fates are in the order of the jobs. `progress` is told now and then how many are done."""
        self._scene.run(self._run(progress))
        return self._fates

    async def _run(self, progress: Callable[[int], None]) -> None:
        dispatcher, idle_since, idle_wake_ups = Dispatcher(self._engine, self), self._now, 0
        for instant in count():
            if instant % _INSTANTS_PER_PROGRESS == 0:
                progress(len(self._fates) - self._left)
            busy = bool(self._running or self._coming)
            self._begin_instant()
            await dispatcher.settle(patience=math.inf)
            if busy or self._running:
                idle_since, idle_wake_ups = self._now, 0
            idle_wake_ups += 1
            if not self._left or (upcoming := self._next_instant()) is None:
                return
            if not (self._running or self._coming) and (
                upcoming - idle_since > _LONGEST_IDLE or idle_wake_ups > _MOST_IDLE_WAKE_UPS
            ):
                return
            self._now = upcoming

    def _begin_instant(self) -> None:
        clock, self._turns_in_vain = self._scene.clock, 0
        clock.elapsed = (self._now - self._origin) / SECOND
        self._timestamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(clock.wall()))
        while self._next_end() == self._now:
            self._finish(heapq.heappop(self._ends)[2])
            self._evictions.clear()
        while self._coming and self._coming[-1].fate.job.submit == self._now:
            self._submit(self._coming.pop())
            self._evictions.clear()

    def _next_end(self) -> int | None:
        while self._ends and self._ends[0][3] != len(self._ends[0][2].fate.runs):
            heapq.heappop(self._ends)
        return self._ends[0][0] if self._ends else None

    def _next_instant(self) -> int | None:
        instants = [self._next_end(), self._coming[-1].fate.job.submit if self._coming else None]
        if (due := self._engine.next_due()) is not None and due < math.inf:
            instants.append(self._now + max(1, round((due - self._scene.clock.now()) * SECOND)))
        return min((instant for instant in instants if instant is not None), default=None)

    # The jobs' owners

    def _submit(self, active: _Active) -> None:
        """A gang that was evicted keeps its PodGroup, as under a Job."""
        job, scene = active.fate.job, self._scene
        meta = {"name": active.name, "namespace": self._namespaces[job.team], "creationTimestamp": self._timestamp}
        if job.pods > 1 and not active.group_uid:
            active.group_uid = f"replay-{next(self._serial)}"
            scene.add(objects.pod_group(job, meta | {"uid": active.group_uid}))
        for obj in objects.pods(job, meta, self._scheduler_name):
            uid = obj["metadata"]["uid"] = f"replay-{next(self._serial)}"
            obj["status"] = {"phase": "Pending"}
            scene.add(obj)
            active.nodes[uid], self._owner_of[uid] = "", active
            self._engine.intake.set_pod(scene.pending.pop(uid))
        active.unbound = job.pods
        active.fate.message = "it was never tried, since a plugin kept it out of the queue"

    def _delete_pods(self, active: _Active, evicted: bool) -> None:
        if active.started is not None:
            active.fate.runs.append(Run(active.started, self._now, list(active.nodes.values()), evicted))
            active.started, self._running = None, self._running - 1
        for uid in active.nodes:
            del self._owner_of[uid]
            self._engine.delete(POD, uid)
        active.nodes.clear()

    def _retire(self, active: _Active, message: str) -> None:
        self._delete_pods(active, evicted=False)
        if active.group_uid:
            self._engine.delete(POD_GROUP, active.group_uid)
        active.fate.message, self._left = message, self._left - 1

    def _finish(self, active: _Active) -> None:
        fate = active.fate
        fate.outcome = "finished" if fate.job.runtime == fate.job.duration else "timed-out"
        self._retire(active, "")

    def _remove(self, victims: Sequence[Pod]) -> None:
        for victim in victims:
            if (active := self._owner_of.get(victim.uid)) is not None:
                self._delete_pods(active, evicted=True)
                self._evictions[active] += 1
                if self._evictions[active] < MOST_EVICTIONS:
                    self._submit(active)
                else:
                    self._retire(active, f"it was evicted {MOST_EVICTIONS} times while no job came or ended")
            elif victim.uid in self._scene.cluster.pods:
                self._scene.note("Pods of DaemonSets were evicted, and are not made again")
                self._engine.delete(POD, victim.uid)

    # The engine's work

    def crowded(self) -> bool:
        """Never. But it is asked before each turn, also when a plugin sets a timer for the present again and again."""
        self._turns_in_vain += 1
        if self._turns_in_vain > _MOST_TURNS_IN_VAIN + _TURNS_PER_POD * len(self._owner_of):
            raise InsightError("a plugin keeps waking the scheduler without letting time pass")
        return False

    async def prepare(self, binding: Binding) -> None:
        pass

    bind = prepare

    async def bound(self, binding: Binding) -> None:
        if (active := self._owner_of.get(binding.pod.uid)) is None:
            return
        # It keeps its choices, since no claim is written that would keep its devices taken.
        pod = msgspec.structs.replace(binding.pod, phase="Running", started=self._timestamp, condition=None)
        self._engine.intake.set_pod(pod)
        active.nodes[pod.uid], active.unbound, self._turns_in_vain = pod.node_name, active.unbound - 1, 0
        if not active.unbound:
            fate, active.started, self._running = active.fate, self._now, self._running + 1
            heapq.heappush(self._ends, (self._now + fate.job.runtime, next(self._serial), active, len(fate.runs)))

    def set_status(self, work: SetStatus) -> None:
        if (active := self._owner_of.get(work.pod.uid)) is None or not work.message:
            return
        active.fate.message = work.message
        if work.reason == "SchedulerError":
            member = self._engine.queue.members.get(work.pod.uid)
            if member is not None and member.errors >= MOST_ERRORS:
                self._retire(active, work.message)

    async def evict(self, work: Evict) -> None:
        self._remove(work.victims)

    async def expel(self, work: Expel) -> None:
        self._remove(work.victims)
