"""Runs the engine's queue and cycles to the end on a scene, as the daemon would, with every write left out."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import msgspec

from scheduler.batch.gangs import gangs_of
from scheduler.dispatch.dispatcher import Dispatcher
from scheduler.dispatch.effects import Effects
from scheduler.engine.work import Evict, Expel, Relocate, SetStatus
from scheduler.formats.durations import format_duration
from scheduler.formats.nearest import did_you_mean
from scheduler.formats.records import MovedPod
from scheduler.framework.binding import Binding
from scheduler.insight.progress import Progress
from scheduler.insight.text import Heading, Line, some_of, table
from scheduler.objects.devices import RESOURCE_CLAIMS, ResourceClaimStatus
from scheduler.objects.node import Node
from scheduler.objects.pod import Pod
from scheduler.objects.pod_schema import POD
from scheduler.objects.taints import untolerated
from scheduler.rules.default_spread import HOSTNAME
from scheduler.rules.node_masks import HARD_EFFECTS, matching_pod
from scheduler.scene.manifests import InsightError
from scheduler.scene.scene import Scene
from scheduler.scene.workloads import Workload

MOST_PODS = 200_000
_ROWS_SHOWN = 20
_LONGER_THAN_ANY_BACKOFF = 61


@dataclass(frozen=True)
class Changes:
    drain: Sequence[str] = ()
    add_nodes: int = 0
    like: str = ""
    repack: bool = False


class Outcome(msgspec.Struct):
    pod: str
    node: str | None = None
    was: str | None = None
    """Its node before a drain, a repack or a move."""
    message: str = ""


class Difference(msgspec.Struct, rename="camel"):
    pod: str
    node: str | None
    other_node: str | None
    message: str


class Simulation(msgspec.Struct, kw_only=True, rename="camel"):
    placed: int
    pending: int
    evicted: list[str]
    moves: list[MovedPod]
    nodes_in_use_before: int
    nodes_in_use: int
    pods: list[Outcome]
    differences: list[Difference] | None = None
    """With another configuration: the Pods that it would place elsewhere, strand, or no longer strand."""


def simulate(
    scene: Scene, workloads: Sequence[Workload], changes: Changes, progress: Callable[[str], None]
) -> Simulation:
    cluster, before = scene.cluster, _nodes_in_use(scene)
    if changes.add_nodes:
        _add_nodes(scene, changes.add_nodes, _node(scene, changes.like))
    for name in changes.drain:
        cluster.set_node(msgspec.structs.replace(_node(scene, name), unschedulable=True))
    stages = Progress(scene)
    moved = [
        pod
        for pod in cluster.pods.values()
        if (changes.repack or pod.node_name in changes.drain) and not (_stays_put(pod) or pod.terminating)
    ]
    if bare := [pod.key for pod in moved if pod.controller is None and pod.node_name in changes.drain]:
        scene.note(f"no controller would make {some_of(bare)} again after a drain; they are placed as if one did")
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


def _node(scene: Scene, name: str) -> Node:
    if (node := scene.cluster.node(name)) is None:
        raise InsightError(f"there is no node {name}{did_you_mean(name, list(scene.cluster.row_of)[:5000])}")
    return node


def _stays_put(pod: Pod) -> bool:
    return pod.controller is not None and pod.controller.kind in ("DaemonSet", "Node")


def _nodes_in_use(scene: Scene) -> int:
    return sum(not all(map(_stays_put, pods.values())) for pods in scene.cluster.pods_on)


def _add_nodes(scene: Scene, count: int, like: Node) -> None:
    """Each with the daemons of its model, and without its local volumes and devices."""
    cluster = scene.cluster
    daemons = list(filter(_stays_put, cluster.pods_on[cluster.row_of[like.name]].values()))
    taints = tuple(taint for taint in like.taints if not taint.key.startswith("node.kubernetes.io/"))
    for i in range(1, count + 1):
        name = f"{like.name}-new-{i}"
        labels = like.labels | {HOSTNAME: name}
        cluster.set_node(
            msgspec.structs.replace(
                like, name=name, uid=name, labels=labels, taints=taints, unschedulable=False, images={}
            )
        )
        for pod in daemons:
            cluster.set_pod(msgspec.structs.replace(pod, uid=f"{pod.uid}/{name}", node_name=name))


def _lift(scene: Scene, pod: Pod) -> None:
    """Its replacement would get new claims from their templates, so its devices come free."""
    scene.cluster.remove_pod(pod.uid)
    claims = scene.cluster.stores.get(RESOURCE_CLAIMS)
    for status in pod.resource_claim_statuses if claims else ():
        if claims and (claim := claims.get(f"{pod.namespace}/{status.resource_claim_name}")) is not None:
            claims.put(msgspec.structs.replace(claim, status=ResourceClaimStatus()))


def differences(one: Simulation, other: Simulation) -> list[Difference]:
    theirs = {each.pod: each for each in other.pods}
    return [
        Difference(own.pod, own.node, theirs[own.pod].node, theirs[own.pod].message)
        for own in one.pods
        if own.pod in theirs and own.node != theirs[own.pod].node
    ]


def _some_rows(rows: list[list[str]]) -> Iterator[str]:
    yield from table(rows[:_ROWS_SHOWN], "  ")
    if len(rows) > _ROWS_SHOWN:
        yield f"  and {len(rows) - _ROWS_SHOWN} more; -o json has them all."


def simulation_lines(answer: Simulation) -> Iterator[Line]:
    yield Heading(f"{answer.placed} Pod(s) placed, {answer.pending} left Pending, {len(answer.evicted)} evicted.")
    yield f"Nodes in use: {answer.nodes_in_use_before} before, {answer.nodes_in_use} after."
    moves = [each for each in answer.pods if each.node and each.node != each.was]
    yield from _some_rows([[each.pod, f"{each.was} -> {each.node}" if each.was else str(each.node)] for each in moves])
    if answer.pending:
        yield Heading("Pending:")
        by_message: dict[str, list[str]] = {}
        for each in answer.pods:
            if each.node is None:
                by_message.setdefault(each.message, []).append(each.pod)
        yield from _some_rows([[f"{some_of(pods)}: {message}"] for message, pods in by_message.items()])
    if answer.moves:
        yield f"Defragment would move {some_of(list(map(str, answer.moves)), 10)}."
    if answer.evicted:
        yield f"Evicted: {some_of(answer.evicted, 10)}"
    if answer.differences is not None:
        stranded = [each for each in answer.differences if each.other_node is None]
        rescued = sum(each.node is None for each in answer.differences)
        elsewhere = len(answer.differences) - len(stranded) - rescued
        yield Heading(
            f"With the other configuration {elsewhere} Pod(s) land elsewhere, "
            f"{len(stranded)} no longer fit, and {rescued} more fit."
        )
        ordered = stranded + [each for each in answer.differences if each.other_node is not None]
        yield from _some_rows(
            [[d.pod, f"{d.node or 'Pending'} -> {d.other_node or 'Pending'}", d.message] for d in ordered]
        )
    yield "Nothing was written."
