"""Runs the engine's queue and cycles to the end on a scene, as the daemon would, with every write left out."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import msgspec

from scheduler.batch.gangs import gangs_of
from scheduler.dispatch.dispatcher import Dispatcher
from scheduler.dispatch.effects import Effects
from scheduler.engine.work import Evict, Expel, Relocate, SetStatus
from scheduler.formats.durations import format_duration
from scheduler.formats.records import MovedPod
from scheduler.framework.binding import Binding
from scheduler.insight.claims import claims_without
from scheduler.insight.progress import Progress
from scheduler.insight.simulate_answer import Copies, Difference, Outcome, Simulation
from scheduler.insight.simulate_copies import add_copies, joined_domains, node_named
from scheduler.insight.simulate_drain import Drain, nodes_to_drain
from scheduler.objects.devices import RESOURCE_CLAIMS
from scheduler.objects.pod import Pod
from scheduler.objects.pod_schema import POD
from scheduler.objects.taints import untolerated
from scheduler.rules.node_masks import HARD_EFFECTS, matching_pod
from scheduler.scene.manifests import InsightError
from scheduler.scene.scene import Scene
from scheduler.scene.workloads import MOST_PODS, Workload

_LONGER_THAN_ANY_BACKOFF = 61


@dataclass(frozen=True)
class Changes:
    drain: Sequence[str] = ()
    """Nodes' names and label selectors."""
    add_nodes: int = 0
    like: str = ""
    repack: bool = False


def simulate(
    scene: Scene, workloads: Sequence[Workload], changes: Changes, progress: Callable[[str], None]
) -> Simulation:
    cluster, before = scene.cluster, _nodes_in_use(scene)
    drained = nodes_to_drain(scene, changes.drain)  # Before there are copies for a selector to match.
    like = node_named(scene, changes.like) if changes.like else None
    copies = add_copies(scene, like, changes.add_nodes) if like else []
    for name in drained:
        cluster.set_node(msgspec.structs.replace(node_named(scene, name), unschedulable=True))
    stages, emptied = Progress(scene), set(drained)
    moved = [
        pod
        for pod in cluster.pods.values()
        if (changes.repack or pod.node_name in emptied) and not (pod.stays_put or pod.terminating)
    ]
    drain = Drain(scene, drained, [pod for pod in moved if pod.node_name in emptied]) if drained else None
    for pod in moved:
        _lift(scene, pod)
    pods = sorted(scene.pending.values(), key=lambda pod: pod.created or "~")
    moved.sort(key=lambda pod: [-amount for amount in pod.demand.scored])
    # A gang's age is its PodGroup's, so the clock must not be behind any of those.
    gangs = gangs_of(cluster)
    newest = max((gang.created for gang in gangs.by_key.values()), default=0) if gangs else 0
    scene.clock.elapsed += max(0, newest - scene.clock.wall())
    pods = (moved + pods if changes.repack else pods + moved) + add_workloads(scene, workloads)
    outcomes = {pod.uid: Outcome(pod.key, was=pod.node_name or None) for pod in pods}
    queued = []
    for pod in pods:
        stage = None if pod.node_name else stages.of(pod)
        if stage is not None and stage.name != "waiting":
            outcomes[pod.uid].message = f"it {stage.text}"
        if stage is None or stage.name in ("waiting", "gated"):
            queued.append(pod)
    scene.enqueue(queued)
    scene.run((effects := _Simulated(scene, outcomes, progress)).run())
    placed = sum(each.node is not None for each in outcomes.values())
    return Simulation(
        placed=placed,
        pending=len(outcomes) - placed,
        evicted=effects.evicted,
        moves=effects.moves,
        nodes_in_use_before=before,
        nodes_in_use=_nodes_in_use(scene),
        pods=list(outcomes.values()),
        drain=drain.report(outcomes) if drain else None,
        copies=Copies(like.name, len(copies), joined_domains(scene, like, copies, pods)) if like else None,
    )


def add_workloads(scene: Scene, workloads: Sequence[Workload]) -> list[Pod]:
    pods: list[Pod] = []
    if sum(workload.replicas for workload in workloads) > MOST_PODS:
        raise InsightError(f"the workloads have more Pods than the limit of {MOST_PODS:,}")
    for workload in workloads:
        names = _daemon_nodes(scene, workload) if workload.kind == "DaemonSet" else [""] * workload.replicas
        if existing := scene.existing(workload):
            scene.note(f"{len(existing)} Pod(s) of {workload.name} exist already, and are left as they are")
        pods += [scene.replica(workload, index, name) for index, name in enumerate(names) if index not in existing]
    return pods


def _daemon_nodes(scene: Scene, workload: Workload) -> list[str]:
    cluster, own = scene.cluster, scene.pending.pop(scene.replica(workload, 0).uid).constraints
    nodes = (cluster.node_at(row) for row in matching_pod(cluster, own).nonzero()[0].tolist())
    return [node.name for node in nodes if not untolerated(node.taints, own.tolerations, HARD_EFFECTS)]


class _Simulated(Effects):
    """A Pod that gets a node stays assumed, so that its volumes and devices stay taken. Victims leave at once."""

    in_step = True

    def __init__(self, scene: Scene, outcomes: dict[str, Outcome], progress: Callable[[str], None]) -> None:
        self._scene, self._outcomes, self._progress = scene, outcomes, progress
        self._placed, self.evicted, self.moves = 0, list[str](), list[MovedPod]()

    async def run(self) -> None:
        dispatcher = Dispatcher(self._scene.engine, self)
        await self._settle(dispatcher)
        if (seconds := self._until_moves_begin()) > 0:
            self._scene.note(f"{format_duration(math.ceil(seconds))} more are let pass, until Pods may be moved")
            await self._scene.clock.sleep(seconds)
            await self._settle(dispatcher)

    def _until_moves_begin(self) -> float:
        members, now = self._scene.engine.queue.members.values(), self._scene.clock.wall()
        waiting = {each.unit: moving for each in members if each.unit and (moving := each.profile.context.moving)}
        return max((moving.starting_at(unit) - now for unit, moving in waiting.items()), default=0)

    async def _settle(self, dispatcher: Dispatcher) -> None:
        """Until two waits in a row have changed nothing."""
        scene, idle_rounds = self._scene, 0
        while idle_rounds < 2:
            before = self._placed, len(self.evicted)
            await dispatcher.settle(patience=math.inf)
            idle_rounds = idle_rounds + 1 if before == (self._placed, len(self.evicted)) else 0
            await scene.clock.sleep(max(_LONGER_THAN_ANY_BACKOFF, scene.config.pod_max_backoff_seconds + 1))

    async def prepare(self, binding: Binding) -> None:
        pass

    bind = prepare

    async def bound(self, binding: Binding) -> None:
        own = self._outcomes[binding.pod.uid]
        own.node, own.message, self._placed = binding.pod.node_name, "", self._placed + 1
        if self._placed % 1000 == 0:
            self._progress(f"{self._placed:,} of {len(self._outcomes):,} Pods placed")

    def set_status(self, work: SetStatus) -> None:
        if work.message:
            self._outcomes[work.pod.uid].message = work.message

    async def evict(self, work: Evict) -> None:
        self._remove(work.victims, f"it was preempted by {work.preemptor.key}")

    async def expel(self, work: Expel) -> None:
        self._remove(work.victims, f"it was evicted: {work.message}")

    async def relocate(self, work: Relocate) -> None:
        """Each is made again at once, as its controller would."""
        for move in work.moves:
            pod = move.replacement
            self._scene.engine.delete(POD, move.pod.uid)
            self._outcomes.pop(move.pod.uid, None)
            self._outcomes[pod.uid] = Outcome(pod.key, was=move.pod.node_name)
            self._scene.enqueue([pod])
            self.moves.append(move.record)
            work.made += 1

    def _remove(self, victims: Sequence[Pod], message: str) -> None:
        for victim in victims:
            self.evicted.append(victim.key)
            self._scene.engine.delete(POD, victim.uid)
            if (own := self._outcomes.get(victim.uid)) is not None:
                own.node, own.message = None, message


def _nodes_in_use(scene: Scene) -> int:
    return sum(not all(pod.stays_put for pod in pods.values()) for pods in scene.cluster.pods_on)


def _lift(scene: Scene, pod: Pod) -> None:
    """Its replacement would have to be given devices anew."""
    scene.cluster.remove_pod(pod.uid)
    for claim in claims_without(scene.cluster, pod):
        scene.cluster.stores[RESOURCE_CLAIMS].put(claim)


def differences(one: Simulation, other: Simulation) -> list[Difference]:
    theirs = {each.pod: each for each in other.pods}
    return [
        Difference(own.pod, own.node, theirs[own.pod].node, theirs[own.pod].message)
        for own in one.pods
        if own.pod in theirs and own.node != theirs[own.pod].node
    ]
