"""How many more replicas of a workload fit, without evicting anything."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import count, filterfalse

import msgspec
import numpy as np

from scheduler.actions.place import place
from scheduler.actions.trial import Trial
from scheduler.batch.quotas import quotas_of
from scheduler.cache.transaction import Transaction
from scheduler.framework.decide import Decision
from scheduler.framework.plugin import Reads
from scheduler.framework.status import PluginError
from scheduler.insight.text import Heading, Line, some_of
from scheduler.objects.pod import Pod
from scheduler.objects.quantity import format_amount
from scheduler.plugins.registry import builtin_plugins
from scheduler.scene.manifests import InsightError
from scheduler.scene.scene import Scene
from scheduler.scene.workloads import Workload


class Limit(msgspec.Struct):
    reason: str
    nodes: int


class Capacity(msgspec.Struct, kw_only=True, rename="camel"):
    workload: str
    replicas: int
    at_least: bool = False
    """The count was stopped at the most that was asked for."""
    nodes: dict[str, int] = {}
    limits: list[Limit] = []
    stranded: dict[str, str] = {}
    """Of each resource that ran short, what is left on the nodes that are short of it."""
    message: str = ""


def capacity(scene: Scene, workload: Workload, most: int, progress: Callable[[str], None]) -> Capacity:
    cluster, placed = scene.cluster, Counter[str]()
    if workload.kind == "DaemonSet":
        raise InsightError("a DaemonSet has one Pod for each node; `berth simulate -f` shows which of them fit")
    existing = scene.existing(workload)
    scene.enqueue()
    with Transaction(cluster) as transaction:
        for index in filterfalse(existing.__contains__, count()):
            pod = scene.replica(workload, index)
            del scene.pending[pod.uid]
            if pod.gates:
                scene.note("its Pods have scheduling gates, and are counted as if those were removed")
            if pod.group:
                scene.note("its Pods are counted one by one; `berth simulate -f` shows whether their gang would start")
            try:
                trial, _ = scene.propose(pod, [place])
            except PluginError as error:
                raise InsightError(str(error)) from None
            decision = trial.last[1]
            if decision.placed is None or placed.total() >= most:
                break
            if not placed and (slots := _slots(trial)) is not None:
                placed.update(slots)
                _fill(transaction, pod, slots)
                most = max(most, placed.total() + 1)
                continue
            transaction.place(decision.placed)
            placed[decision.placed.node_name] += 1
            if index % 500 == 499:
                progress(f"{placed.total():,} replicas fit so far")
        answer = Capacity(workload=f"{workload.namespace}/{workload.name}", replicas=placed.total())
        answer.nodes, answer.at_least = dict(placed.most_common()), decision.placed is not None
        if not answer.at_least:
            answer.message = decision.message
            answer.limits = [Limit(*each) for each in decision.diagnosis.reasons().most_common()]
            answer.stranded = _stranded(scene, pod, decision)
    return answer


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
    yield Heading(f"{'At least ' * answer.at_least}{answer.replicas} more replica(s) of {answer.workload} fit.")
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
