"""What someone could change for a job's sake. Each is made in a what-if, and says what it was."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from math import ceil
from typing import Any

from msgspec.structs import replace as changed

from scheduler.actions.disruption_budgets import Budgets
from scheduler.batch.claimed import is_of_devices
from scheduler.batch.gangs import gangs_of
from scheduler.batch.quota import Quota
from scheduler.batch.quotas import quotas_of
from scheduler.formats.durations import format_duration
from scheduler.formats.moments import stamp
from scheduler.framework.unit import Unit
from scheduler.insight.jobs.answer import Change
from scheduler.insight.jobs.holding import missing_members
from scheduler.insight.jobs.what_if import WhatIf
from scheduler.insight.simulate_copies import add_copies, daemons_of, node_named
from scheduler.insight.simulate_drain import disruptions_allowed
from scheduler.insight.text import some_of
from scheduler.objects.groups.gang import Gang
from scheduler.objects.groups.volcano import VOLCANO_QUEUE, Queue
from scheduler.objects.kinds import DISRUPTION_BUDGET
from scheduler.objects.meta import ObjectMeta, seconds_of
from scheduler.objects.node import Node
from scheduler.objects.pod import Pod, share
from scheduler.objects.quantity import format_amount
from scheduler.objects.quotas import ELASTIC_QUOTA, amounts
from scheduler.objects.selectors import Selector
from scheduler.objects.taints import Taint, Toleration

_CORDON = "node.kubernetes.io/unschedulable"
_IN_A_QUEUE = {"max": "capability", "min": "deserved"}


def quantities(of: Mapping[str, int]) -> dict[str, str]:
    return {resource: format_amount(resource, amount) for resource, amount in of.items()}


def in_words(of: Mapping[str, str]) -> str:
    return " and ".join(f"{quantity} {resource}" for resource, quantity in of.items())


# The gang


def _set_gang(case: WhatIf, unit: Unit, gang: Gang) -> None:
    gangs = gangs_of(case.cluster)
    assert gangs is not None
    if (old := gangs.by_key.get(gang.key)) is None:
        case.undo.callback(gangs.by_key.pop, gang.key)
    else:
        case.undo.callback(gangs.by_key.__setitem__, gang.key, old)
    unit.gang = gangs.by_key[gang.key] = gang


def create_pod_group(case: WhatIf, index: int) -> Change:
    """For the members that there are."""
    unit, gangs = case.units[index], gangs_of(case.cluster)
    assert unit.gang is not None and gangs is not None
    unit.minimum = len(unit.members)
    count = unit.minimum + len(gangs.placed(unit.gang))
    _set_gang(case, unit, replace(unit.gang, exists=True, min_member=count))
    text = f"create the PodGroup {unit.key}, with a minimum of {count}"
    return Change(action="create-podgroup", text=text, object=f"PodGroup/{unit.key}", count=count)


def lower_minimum(case: WhatIf, index: int) -> Change:
    unit = case.units[index]
    assert unit.gang is not None
    count, unit.minimum = unit.gang.min_member - missing_members(unit), len(unit.members)
    _set_gang(case, unit, replace(unit.gang, min_member=count))
    text = f"lower the minimum of the PodGroup {unit.key} to {count}"
    return Change(action="lower-minimum", text=text, object=f"PodGroup/{unit.key}", count=count)


def remove_gates(case: WhatIf, index: int, gated: Sequence[Pod]) -> Change:
    unit = case.units[index]
    for pod in gated:
        unit.put(changed(pod, gates=()))
    names = [pod.key for pod in gated]
    return Change(action="remove-gates", text=f"have the scheduling gates of {some_of(names)} removed", pods=names)


def create_members(case: WhatIf, index: int, like: Pod, count: int) -> Change:
    unit = case.units[index]
    for number in range(len(unit.members), len(unit.members) + count):
        unit.put(changed(like, uid=f"{like.uid}/new-{number}", name=f"{like.name}-new-{number}", nominated_node=""))
    text = f"create {count} more member(s) like {like.key}"
    return Change(action="create-members", text=text, object=f"PodGroup/{unit.key}", count=count, like=like.key)


def drop_topology_key(case: WhatIf, index: int) -> Change:
    unit = case.units[index]
    assert unit.gang is not None
    text = f"drop the topology key {unit.gang.topology_key} from the PodGroup {unit.key}"
    _set_gang(case, unit, replace(unit.gang, topology_key=""))
    return Change(action="drop-topology-key", text=text, object=f"PodGroup/{unit.key}")


# Its Pods


def set_time_limit(case: WhatIf, seconds: int) -> Change:
    case.change_pods(lambda pod: changed(pod, deadline_seconds=seconds))
    text = f"give its Pods a time limit (activeDeadlineSeconds) of at most {format_duration(seconds)}"
    return Change(action="set-time-limit", text=text, seconds=seconds)


def tolerate(case: WhatIf, taints: Sequence[Taint]) -> Change:
    more = tuple(Toleration(key=each.key, operator="Equal", value=each.value, effect=each.effect) for each in taints)
    case.change_pods(
        lambda pod: changed(pod, constraints=changed(pod.constraints, tolerations=pod.constraints.tolerations + more))
    )
    names = list(map(str, taints))
    return Change(action="tolerate", text=f"let its Pods tolerate {some_of(names)}", taints=names)


def drop_node_selector(case: WhatIf, labels: Mapping[str, str]) -> Change:
    def without(pod: Pod) -> Pod:
        kept = frozenset(each for each in pod.constraints.node_selector.expressions if each.key not in labels)
        return changed(pod, constraints=changed(pod.constraints, node_selector=Selector(kept)))

    case.change_pods(without)
    text = f"drop {some_of([f'{key}={value}' for key, value in labels.items()])} from its Pods' nodeSelector"
    return Change(action="drop-node-selector", text=text, labels=dict(labels))


# Quotas


def raise_quota(case: WhatIf, quota: Quota, bound: str, resource: str, amount: int) -> Change:
    """`bound` is `min` or `max`. Of a namespace's several ElasticQuotas the lowest holds, so each is raised."""
    wanted = quantities({resource: amount})

    def raised(given: dict[str, Any] | None) -> dict[str, Any]:
        if amounts(given).get(resource, 0) >= amount:
            return given or {}
        return {name: each for name, each in (given or {}).items() if name != f"requests.{resource}"} | wanted

    field = _IN_A_QUEUE[bound] if quota.kind == VOLCANO_QUEUE.kind else bound
    if quota.kind == VOLCANO_QUEUE.kind:
        queue = (queues := case.cluster.stores[VOLCANO_QUEUE]).by_key[quota.name]
        case.put(queues, changed(queue, spec=queue.spec | {field: raised(queue.spec.get(field))}))
    else:
        store, namespace = case.cluster.stores[ELASTIC_QUOTA], quota.name.partition("/")[0]
        for each in [each for each in store.values() if each.metadata.namespace == namespace]:
            case.put(store, changed(each, spec=changed(each.spec, **{field: raised(getattr(each.spec, field))})))
    text = f"raise the {field} of {quota.title} to {in_words(wanted)}"
    return Change(action=f"raise-{bound}", text=text, object=f"{quota.kind}/{quota.name}", amounts=wanted)


def open_queue(case: WhatIf, name: str) -> Change:
    queues = case.cluster.stores[VOLCANO_QUEUE]
    old = queues.get(name)
    case.put(queues, changed(old, status={}) if old else Queue(metadata=ObjectMeta(name=name, uid=f"new/{name}")))
    verb = "open" if old else "create"
    return Change(action=f"{verb}-queue", text=f"{verb} the Queue {name}", object=f"Queue/{name}")


# Room


def end_pods(case: WhatIf, pods: Sequence[Pod], resource: str) -> Change:
    """`resource` is the one to speak of."""
    names, total = sorted(pod.key for pod in pods), sum(share(pod, resource) for pod in pods)
    if is_of_devices(resource) and (quotas := quotas_of(case.cluster)) is not None:
        total = quotas.requested(list(pods))[resource]
    budgets = _forbidding_budgets(case, pods)
    case.end(pods)
    freed = quantities({resource: total} if total and resource != "pods" else {})
    ending = f"{len(names)} Pod(s) ({some_of(names)})"
    text = f"free {in_words(freed)} by ending {ending}" if freed else f"end {ending}"
    text += f", whose eviction the PodDisruptionBudget {some_of(budgets)} forbids" if budgets else ""
    return Change(action="end-pods", text=text, pods=names, amounts=freed, budgets=budgets)


def _forbidding_budgets(case: WhatIf, pods: Sequence[Pod]) -> list[str]:
    if DISRUPTION_BUDGET not in case.cluster.stores:
        return []
    budgets = case.cluster.share(Budgets, case.scene.clock.now)
    spent = budgets.spent_by(pod for pod in pods if pod.phase != "Pending" and not pod.terminating)

    def allowed(key: str) -> int:
        budget = budgets.objects.by_key[key]
        everyone = chain(case.cluster.pods.values(), case.scene.pending.values())
        return disruptions_allowed(budget, (pod for pod in everyone if pod.namespace == budget.metadata.namespace))

    return sorted(key for key, count in spent.items() if count > allowed(key))


def wait_for_leavers(case: WhatIf, pods: Sequence[Pod]) -> Change:
    case.end(pods)
    names = sorted(pod.key for pod in pods)
    text = f"wait for {len(names)} Pod(s) that are being deleted ({some_of(names)})"
    return Change(action="wait", text=text, pods=names)


def wait_for_its_claim(case: WhatIf, wall: float) -> Change:
    """The Pods that wait are made older, since a clock that was put back would upset what plugins count by it."""
    seconds = ceil(wall - case.scene.clock.wall())

    def older(pod: Pod) -> Pod:
        return changed(pod, created=stamp(seconds_of(pod.created) - seconds)) if pod.created else pod

    case.rivals = [replace(unit) for unit in case.rivals]
    for unit in *case.units, *case.rivals:
        unit.members = {uid: older(pod) for uid, pod in unit.members.items()}
        unit.first_queued -= seconds
    text = f"wait until {stamp(wall)}, when it has waited long enough to make room by itself"
    return Change(action="wait", text=text, until=stamp(wall))


def wait_until(case: WhatIf, wall: float, ended: Sequence[Pod]) -> Change:
    case.end(ended)
    text = f"wait until {stamp(wall)}, when the Pods in its way have reached their time limits"
    return Change(action="wait", text=text, until=stamp(wall))


def _change_nodes(case: WhatIf, nodes: Sequence[Node], change: Callable[[Node], Node]) -> list[str]:
    """Each as earlier changes have left it. Returns their names."""
    for node in (node_named(case.scene, each.name) for each in nodes):
        case.undo.callback(case.cluster.set_node, node)
        case.cluster.set_node(change(node))
    case.count_changes(2 * len(nodes))
    return [node.name for node in nodes]


def _without(node: Node, taints: Collection[Taint]) -> Node:
    return changed(node, taints=tuple(taint for taint in node.taints if taint not in taints))


def add_nodes(case: WhatIf, like: Node, larger: Mapping[str, int], count: int) -> Change:
    """`like` may have labels that the node of its name is yet to be given."""
    cluster = case.cluster
    for name in add_copies(case.scene, changed(like, allocatable={**like.allocatable, **larger}), count, case.put):
        case.undo.callback(cluster.raw_nodes.pop, name, None)
        case.undo.callback(cluster.remove_node, name)
        for uid in cluster.pods_on[cluster.row_of[name]]:
            case.undo.callback(cluster.remove_pod, uid)
    case.count_changes(count * (2 + len(daemons_of(case.scene, like))))
    labels = dict(like.labels.items() - node_named(case.scene, like.name).labels.items())
    more = [in_words(quantities(larger)), *(f"the label {key}={value}" for key, value in labels.items())]
    text = f"add {count} node(s) like {like.name}{' but with ' * any(more)}{' and '.join(filter(None, more))}"
    keys = {unit.gang.topology_key for unit in case.units if unit.gang} & (like.labels.keys() - labels.keys())
    text += "".join(f", in {key}={like.labels[key]}" for key in sorted(keys))
    return Change(action="add-nodes", text=text, count=count, like=like.name, amounts=quantities(larger), labels=labels)


def label_nodes(case: WhatIf, nodes: Sequence[Node], key: str, value: str) -> Change:
    names = _change_nodes(case, nodes, lambda node: changed(node, labels=node.labels | {key: value}))
    text = f"give {some_of(names)} one value of the label {key}, such as {value}"
    return Change(action="label-nodes", text=text, nodes=names, labels={key: value})


def faults_of(node: Node) -> set[Taint]:
    """The taints that say that it is out of order, such as not-ready."""
    return {taint for taint in node.taints if taint.key.startswith("node.kubernetes.io/") and taint.key != _CORDON}


def repair(case: WhatIf, nodes: Sequence[Node]) -> Change:
    faults = {taint for node in nodes for taint in faults_of(node)}
    names, taints = _change_nodes(case, nodes, lambda node: _without(node, faults)), sorted(set(map(str, faults)))
    text = f"repair {some_of(names)}, tainted {some_of(taints)}"
    return Change(action="repair-nodes", text=text, nodes=names, taints=taints)


def uncordon(case: WhatIf, nodes: Sequence[Node]) -> Change:
    cordons = {taint for node in nodes for taint in node.taints if taint.key == _CORDON}
    names = _change_nodes(case, nodes, lambda node: changed(_without(node, cordons), unschedulable=False))
    return Change(action="uncordon", text=f"uncordon {some_of(names)}", nodes=names)
