"""The fewest new nodes with which the waiting jobs start. Each number that is tried is a whole simulation."""

from __future__ import annotations

import gc
import math
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace

from scheduler.actions.place import place
from scheduler.actions.room import Room
from scheduler.batch.gangs import gangs_of
from scheduler.batch.quotas import quotas_of
from scheduler.framework.status import PluginError
from scheduler.framework.unit import Unit
from scheduler.insight.jobs import what_holds
from scheduler.insight.progress import Progress
from scheduler.insight.simulate import Changes, simulate
from scheduler.insight.simulate_answer import NodesNeeded, Simulation, Unhelped
from scheduler.insight.simulate_copies import daemons_of, node_named
from scheduler.objects.pod import Pod, share
from scheduler.scene.manifests import InsightError
from scheduler.scene.scene import Scene
from scheduler.scene.workloads import Workload

MOST_COPIES = 50_000
FreshScene = Callable[[], tuple[Scene, Sequence[Workload]]]


def fewest_nodes(fresh: FreshScene, changes: Changes, progress: Callable[[str], None]) -> Simulation:
    """The simulation with that many. The Pods that must start are those that do with a node to spare for each."""
    runs = _Runs(fresh, changes, progress)
    scene = runs.run(0)
    note, as_it_is, old_nodes = scene.note, runs[0], set(scene.cluster.row_of)
    room, plenty, unhelped = _room_of_a_copy(scene, changes.like), 0, []
    if as_it_is.pending or as_it_is.evicted:
        plenty = min(len(as_it_is.pods) + _kept_idle(scene, room), MOST_COPIES)
        scene = runs.run(plenty)
        rows = [row for name, row in scene.cluster.row_of.items() if name not in old_nodes]
        spare = [row for row in rows if all(pod.stays_put for pod in scene.cluster.pods_on[row].values())]
        if plenty == MOST_COPIES and runs[plenty].pending and not spare:
            raise InsightError(f"Pods wait even with {MOST_COPIES:,} more nodes, which is the limit")
        unhelped = _unhelped(scene, runs[plenty], spare)
    parts = {pod.key: _part_of_a_node(pod, room) for pod in scene.cluster.pods.values()}
    del scene
    wanted = {each.pod for each in runs[plenty].pods if each.node}

    def nodes_for(keys: Iterable[str]) -> int:
        return math.ceil(round(sum(parts.get(key, 0) for key in keys), 6))

    def lack(count: int, spare_victims: bool = False) -> int:
        keys = [key for key in _pending(runs[count]) if key in wanted] + (runs[count].evicted if spare_victims else [])
        return max(1, nodes_for(keys)) if keys else 0

    count = least(lack, 0, plenty)
    answer, peaceful = runs[count], None
    if not answer.evicted:
        peaceful = count
    elif not runs[plenty].evicted:
        peaceful = least(lambda more: lack(more, spare_victims=True), count, plenty)
    left = set(_pending(answer))
    for job in unhelped:
        job.pods = [key for key in job.pods if key in left]
    answer.nodes_needed = NodesNeeded(
        count=count,
        filled=min(count, nodes_for(each.pod for each in answer.pods if each.node and each.node not in old_nodes)),
        relies_on_preemption=bool(answer.evicted) and peaceful is not None,
        without_preemption=peaceful,
        unhelped=[job for job in unhelped if job.pods],
    )
    for text in runs.notes[count]:
        note(text)
    return answer


def least(lack: Callable[[int], int], fewest: int, enough: int) -> int:
    """A number that lacks nothing while one less does. `lack` guesses how many more it takes, or is 0.

    It follows the guesses in steps that at least double, until it has passed the answer, and then bisects.
    """
    if not (more := lack(fewest)):
        return fewest
    too_few, count, step = fewest, min(fewest + more, enough - 1), 1
    while enough - too_few > 1:
        if not too_few < count < enough:
            count = (too_few + enough) // 2
        if more := lack(count):
            too_few, count = count, count + max(step, more)
        else:
            enough, count = count, count - step
        step *= 2
    return enough


class _Runs(dict[int, Simulation]):
    """By the number of copies."""

    def __init__(self, fresh: FreshScene, changes: Changes, progress: Callable[[str], None]) -> None:
        self._fresh, self._changes, self._progress = fresh, changes, progress
        self.notes: dict[int, list[str]] = {}

    def __missing__(self, count: int) -> Simulation:
        self.run(count)
        return self[count]

    def run(self, count: int) -> Scene:
        """Returns the scene as the simulation has left it."""
        # Loading freezes what there is, and a frozen scene would stay in memory for good.
        gc.unfreeze()
        gc.collect()
        scene, workloads = self._fresh()
        self._progress(f"Trying {count:,} more node(s)...")
        note, scene.note = scene.note, self.notes.setdefault(count, []).append
        self[count] = simulate(scene, workloads, replace(self._changes, add_nodes=count), self._progress)
        scene.note = note
        return scene


def _pending(answer: Simulation) -> Iterable[str]:
    return (each.pod for each in answer.pods if each.node is None)


def _room_of_a_copy(scene: Scene, name: str) -> dict[str, int]:
    daemons = daemons_of(scene, like := node_named(scene, name))
    free = {each: offered - sum(share(pod, each) for pod in daemons) for each, offered in like.allocatable.items()}
    return {resource: amount for resource, amount in free.items() if amount > 0}


def _part_of_a_node(pod: Pod, room: Mapping[str, int]) -> float:
    slots = (free // amount for resource, free in room.items() if (amount := share(pod, resource)))
    return 1 / max(min(slots, default=1), 1)


def _kept_idle(scene: Scene, room: Mapping[str, int]) -> int:
    """Copies for what must be free besides: minResources, and what Queues do not lend. Not for absurd amounts."""
    gangs, quotas = gangs_of(scene.cluster), quotas_of(scene.cluster)
    kept = [gang.min_resources for gang in gangs.by_key.values() if gangs.has_members(gang)] if gangs else []
    kept += [quota.set_aside for quota in quotas.by_team.values()] if quotas else []
    copies = (max((-(-n // room[r]) for r, n in amounts.items() if r in room), default=0) for amounts in kept)
    return sum(each for each in copies if 0 < each <= MOST_COPIES)


def _unhelped(scene: Scene, answer: Simulation, spare: Collection[int]) -> list[Unhelped]:
    """`spare` are the rows of the copies that were left empty."""
    queued = (member.pod for member in scene.engine.queue.members.values())
    # A drained Pod is only in the queue, and one that nobody serves is not there.
    waiting = {pod.key: pod for pod in (*scene.pending.values(), *queued)}
    stages, jobs, known = Progress(scene), dict[str, Unhelped](), dict[Hashable, str]()
    for outcome in answer.pods:
        if outcome.node is not None:
            continue
        pod = waiting.get(outcome.pod)
        name = f"PodGroup/{pod.group}" if pod and pod.group else f"Pod/{outcome.pod}"
        if name not in jobs:
            if pod is None:
                held_by = "preemption"
            elif (stage := stages.of(pod)) is not None:
                held_by = stage.name
            else:
                alike: Hashable = (gang := scene.gang_of(pod)) or pod.shape()
                held_by = known[alike] = known.get(alike) or _held_by(scene, gang or pod, spare)
            jobs[name] = Unhelped(job=name, pods=[], held_by=held_by, message=outcome.message)
        jobs[name].pods.append(outcome.pod)
    return list(jobs.values())


def _held_by(scene: Scene, subject: Unit | Pod, spare: Collection[int]) -> str:
    """As `explain` says, except that a want of room is put down to what keeps it from the empty copies."""
    try:
        trial, proposal = scene.propose(subject, [place])
    except PluginError:
        return "error"
    if (word := what_holds(trial, proposal)) != "room":
        return word or "preemption"
    room, rows = Room(trial.unit.pods, trial.profiles), list(spare)
    allowed = [role for role in room.roles if room.allowed(role)[rows].any()]
    is_too_large = any(not room.slots(role, ())[rows].any() for role in allowed)
    return "size" if is_too_large or len(allowed) == len(room.roles) else "constraints"
