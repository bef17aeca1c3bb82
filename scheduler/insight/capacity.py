"""How many more replicas of a workload fit, without evicting anything."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, count, islice

import msgspec
import numpy as np

from scheduler.actions.trial import Trial
from scheduler.batch.gangs import gangs_of
from scheduler.batch.quotas import quotas_of
from scheduler.cache.transaction import Transaction
from scheduler.framework.decide import Decision
from scheduler.framework.plugin import Reads
from scheduler.insight.starting import gang_of, new_pod, start_alone, start_gangs, try_placing
from scheduler.insight.text import Heading, Line, some_of
from scheduler.objects.pod import Pod
from scheduler.objects.quantity import format_amount
from scheduler.plugins.registry import builtin_plugins
from scheduler.scene.manifests import InsightError
from scheduler.scene.scene import Scene
from scheduler.scene.workloads import MOST_PODS, Workload


class Limit(msgspec.Struct):
    reason: str
    nodes: int


class Capacity(msgspec.Struct, kw_only=True, rename="camel"):
    workload: str
    replicas: int
    pods_per_replica: int = 1
    """More than one where whole copies of a job are counted."""
    at_least: bool = False
    """The count was stopped at the most that was asked for."""
    nodes: dict[str, int] = {}
    limits: list[Limit] = []
    stranded: dict[str, str] = {}
    """Of each resource that ran short, what is left on the nodes that are short of it."""
    message: str = ""


def capacity(
    scene: Scene, workload: Workload, mates: Sequence[Workload], most: int, progress: Callable[[str], None]
) -> Capacity:
    """`mates` are the other roles of its job, which start once, along with it."""
    if workload.kind == "DaemonSet":
        raise InsightError("a DaemonSet has one Pod for each node; `berth simulate -f` shows which of them fit")
    answer = Capacity(workload=f"{workload.namespace}/{workload.name}", replicas=0)
    scene.enqueue()
    pods = _new_pods(scene, workload, count())
    with Transaction(scene.cluster) as transaction:
        placed, rest, answer.message = _start_job(scene, transaction, workload, mates, pods)
        if answer.message:
            return answer
        for index, pod in enumerate(chain(rest, pods)):
            trial, _ = try_placing(scene, pod)
            decision = trial.last[1]
            if decision.placed is None:
                break
            if not index and (slots := _slots(trial)) is not None:
                placed.update(slots)
                _fill(transaction, pod, slots)
                most = max(most, placed.total() + 1)
                continue
            if placed.total() >= most:
                break
            transaction.place(decision.placed)
            placed[decision.placed.node_name] += 1
            if index % 500 == 499:
                progress(f"{placed.total():,} replicas fit so far")
        answer.replicas, answer.nodes = placed.total(), dict(placed.most_common())
        answer.at_least = decision.placed is not None
        if not answer.at_least:
            answer.message = decision.message
            answer.limits = [Limit(*each) for each in decision.diagnosis.reasons().most_common()]
            answer.stranded = _stranded(scene, pod, decision)
    return answer


def _new_pods(scene: Scene, workload: Workload, indexes: Iterable[int]) -> Iterator[Pod]:
    existing = scene.existing(workload)
    return (new_pod(scene, workload, index) for index in indexes if index not in existing)


def _start_job(
    scene: Scene, transaction: Transaction, workload: Workload, mates: Sequence[Workload], pods: Iterator[Pod]
) -> tuple[Counter[str], list[Pod], str]:
    """Its gang's minimum, and its mates. Returns where its own Pods went, those left over, and why none can start."""
    own = [next(pods)]
    gang, gangs = gang_of(scene, own[0]), gangs_of(scene.cluster)
    missing = gangs.missing(gang) if gang and gangs else 0
    if missing + sum(mate.replicas for mate in mates) > MOST_PODS:
        raise InsightError(f"its job has more Pods than the limit of {MOST_PODS:,}")
    others = [pod for mate in mates for pod in _new_pods(scene, mate, range(mate.replicas))]
    if gang and gangs and missing:
        waiting = len(gangs.pending(gang)) + sum(pod.group == gang.key for pod in others)
        if (written := waiting + workload.replicas) < missing and workload.source:
            # An operator may raise the minimum with the replicas, so more of them need not help.
            return Counter(), [], f"gang {gang.key} needs {missing} Pods, and its job makes {written} before it starts."
        if written < missing:
            scene.note(f"gang {gang.key} needs {missing} Pods and has {written}, so it starts only with more replicas")
        own += islice(pods, max(missing - waiting, min(missing, workload.replicas), 1) - 1)
    nodes, message = start_gangs(scene, transaction, [*others, *own])
    for pod in () if message else others:
        if pod.uid not in nodes and not start_alone(scene, transaction, pod)[0]:
            scene.note(f"not all the other Pods of its job fit, so they are counted only up to {pod.key}")
            break
    placed = Counter(nodes[pod.uid] for pod in own if pod.uid in nodes)
    return placed, [pod for pod in own if pod.uid not in nodes], message


def _slots(trial: Trial) -> dict[str, int] | None:
    """By division, where that is sure to give what placing them one by one would. A large cluster holds 500,000."""
    profile, cluster, pod, (state, decision) = trial.profile, trial.cluster, trial.unit.lead, trial.last
    active, quotas = (
        [hook.plugin for hook in profile.filter if hook.name not in state.skipped_filters],
        quotas_of(cluster),
    )
    needs = [need for plugin in active for need in plugin.checked_needs(pod)]
    if (
        not needs
        or any(plugin.filter_reads is Reads.ANYTHING for plugin in active)
        or any(type(plugin) is not builtin_plugins().get(name) for name, plugin in profile.plugins.items())
        or (quotas is not None and quotas.of(pod.team))
        or profile.extenders
        or 0 < profile.spec.percentage_of_nodes_to_score < 100
        or cluster.holds.pods
        or cluster.resources.clamped
    ):
        return None
    at = decision.feasible.index
    slots = np.minimum.reduce([cluster.resources[name].free[at] // amount for name, amount in needs])
    return dict(zip((cluster.names[row] for row in decision.feasible.numbers), slots.tolist(), strict=True))


def _fill(transaction: Transaction, pod: Pod, slots: dict[str, int]) -> None:
    """One Pod for each node stands for all of its replicas, so that the next decision says what has run out."""
    for name, copies in slots.items():
        requests = {resource: amount * copies for resource, amount in pod.requests.items()} | {"pods": copies - 1}
        demand = msgspec.structs.replace(pod.demand, requests={r: a for r, a in requests.items() if a})
        transaction.place(msgspec.structs.replace(pod, uid=f"{pod.uid}/{name}", node_name=name, demand=demand))


def _stranded(scene: Scene, pod: Pod, decision: Decision) -> dict[str, str]:
    left: Counter[str] = Counter()
    for _, status, rows in decision.diagnosis.groups():
        for resource in pod.requests:
            if f"Insufficient {resource}" in status.reasons:
                left[resource] += sum(np.maximum(scene.cluster.resources[resource].free[rows], 0).tolist())
    return {resource: format_amount(resource, amount) for resource, amount in left.items() if amount}


def capacity_lines(answer: Capacity) -> Iterator[Line]:
    what = f"replica(s) of {answer.workload}"
    if answer.pods_per_replica > 1:
        what = f"whole job(s) like {answer.workload}, of {answer.pods_per_replica} Pods each,"
    yield Heading(f"{'At least ' * answer.at_least}{answer.replicas} more {what} fit.")
    if answer.nodes:
        yield "Where: " + some_of([f"{count} on {name}" for name, count in answer.nodes.items()], 8)
    if answer.at_least:
        yield "The count stopped there; --max raises it."
    elif answer.limits:
        yield "What stops the next: " + ", ".join(f"{each.reason} ({each.nodes} nodes)" for each in answer.limits)
    else:
        yield f"What stops the next: {answer.message}"
    for resource, amount in answer.stranded.items():
        yield f"{amount} {resource} is left over, in pieces too small for a replica."
