"""What the nodes have against what is asked and promised: fragments, stranded GPUs, overcommitment and quotas."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import numpy as np

from scheduler.batch.quotas import Quotas, is_in_service, quotas_of
from scheduler.cache.arrays import Mask
from scheduler.cache.cluster import Cluster
from scheduler.gpus.room import Room
from scheduler.insight.doctor_finding import Finding
from scheduler.insight.text import some_of
from scheduler.objects.pod import Pod
from scheduler.objects.quantity import format_amount
from scheduler.scene.scene import Scene

_ROUNDING = 1e-3
"""Of a GPU."""


def fragmentation(scene: Scene, stuck: list[Pod]) -> Iterator[Finding]:
    cluster = scene.cluster
    rows = [row for row in cluster.all_rows.numbers.tolist() if not cluster.node_at(row).unschedulable]
    offered = {name for row in rows for name in cluster.resources.allocatable[row] if "/" in name}
    for resource in ("cpu", "memory", *sorted(offered)) if rows else ():
        free = np.maximum(cluster.resources[resource].free[rows], 0).tolist()
        total, most = sum(free), max(free)
        in_all, on_one = format_amount(resource, total), format_amount(resource, most)
        text = f"{in_all} {resource} is free, and at most {on_one} on one node"
        if hurt := [pod.key for pod in stuck if most < pod.requests.get(resource, 0) <= total]:
            fix = "Try `berth simulate --repack` with a packing profile, or add a larger node."
            text += f", which is too little for {some_of(hurt, 3)}."
            yield Finding("fragmentation", "problem", text, fix, [f"Pod/{key}" for key in hurt])
        else:
            yield Finding("fragmentation", "ok", f"{text}.")


def overcommitted(scene: Scene) -> Iterator[Finding]:
    cluster, over, nodes = scene.cluster, [], dict[str, None]()
    for row in cluster.all_rows.numbers.tolist():
        for resource, offered in cluster.resources.allocatable[row].items():
            if (taken := cluster.resources.requested[row].get(resource, 0)) > offered:
                amounts = f"{format_amount(resource, taken)} of {format_amount(resource, offered)}"
                over.append(f"{cluster.names[row]} ({amounts} {resource})")
                nodes[f"Node/{cluster.names[row]}"] = None
    if over:
        fix = "Move some Pods. Two schedulers on the same nodes, or Pods that name their node, can cause this."
        text = f"Pods request more than there is on {some_of(over)}."
        yield Finding("overcommitted", "problem", text, fix, list(nodes))
    else:
        yield Finding("overcommitted", "ok", "No node is overcommitted.")


def stranded_gpus(scene: Scene, stuck: list[Pod]) -> Iterator[Finding]:
    """By the cluster's common shapes of GPU Pods. Where a node suits none, only if nothing at all is left."""
    cluster, room = scene.cluster, scene.cluster.share(Room)
    if not room.catch_up():
        return
    resources = {name: cluster.resources[name] for name in ("cpu", "memory", "pods")}
    exhausted = np.logical_or.reduce([column.offered & (column.free <= 0) for column in resources.values()])
    starved = exhausted
    free = room.free().total
    if room.shapes:
        starved = np.where(_suits_a_shape(cluster, room), room.stranded_by_row() > free - _ROUNDING, exhausted)
    with_gpus = np.flatnonzero(starved & (free > _ROUNDING)).tolist()
    rows = [row for row in with_gpus if is_in_service(cluster.nodes[row])]
    if not rows:
        return
    rows.sort(key=lambda row: -free[row])

    def described(row: int) -> str:
        left = {name: max(0, column.free.item(row)) for name, column in resources.items() if column.offered[row]}
        amounts = (f"{format_amount(name, n)} {name}" for name, n in left.items() if name != "pods" or not n)
        return f"{cluster.names[row]} ({free[row]:g} GPU(s), {', '.join(amounts)} free)"

    text = (
        f"{free[rows].sum():g} GPU(s) are stranded on nodes with too little else left for a GPU Pod: "
        f"{some_of(list(map(described, rows)), 3)}."
    )
    fix = "Keep Pods with no GPU off these nodes with a taint, ask for less CPU and memory per GPU, or use GpuPacking."
    # A busy cluster nearly always has a node whose last GPU is a little short of CPU.
    matters = exhausted[rows].any() or free[rows[0]] > 1 + _ROUNDING or any(map(room.supply.ask_of, stuck))
    yield Finding(
        "stranded-gpus", "problem" if matters else "note", text, fix, [f"Node/{cluster.names[row]}" for row in rows]
    )


def _suits_a_shape(cluster: Cluster, room: Room) -> Mask:
    """The rows whose free GPUs a common shape could use, if only their daemons took CPU and memory."""
    suits, (_, *wanted) = room.table(room.free()) > 0, room.means().T[:, :, None]
    for resource, amounts in zip(("cpu", "memory"), wanted, strict=True):
        left = cluster.resources[resource].allocatable.astype(np.float32)
        for row, pods in enumerate(cluster.pods_on):
            left[row] -= sum(pod.requests.get(resource, 0) for pod in pods.values() if pod.stays_put)
        suits &= amounts <= left
    found: Mask = np.logical_or.reduce(suits)
    return found


def quota_findings(scene: Scene) -> Iterator[Finding]:
    if (quotas := quotas_of(scene.cluster)) is None:
        return
    for quota in quotas.by_team.values():
        for problem in quota.problems:
            objects = [f"{quota.kind}/{quota.name}"]
            yield Finding("quotas", "problem", f"{quota.title}: {problem}.", "Correct the quota.", objects)
    promised = {team: _promised(quotas, team) for team in quotas.tree.children.get("", ())}
    for resource in sorted({resource for amounts in promised.values() for resource in amounts}):
        shares = +Counter({team: amounts[resource] for team, amounts in promised.items()})
        if (over := shares.total() - (there := quotas.supply(resource))) > 0:
            parts = [f"{quotas.by_team[team].title} {format_amount(resource, n)}" for team, n in shares.most_common()]
            text = (
                f"The quotas' mins add up to {format_amount(resource, shares.total())} {resource}, and the cluster has "
                f"{format_amount(resource, there)}, so not all can be kept: {some_of(parts)}."
            )
            fix = f"Lower the mins by {format_amount(resource, over)} {resource} in all, or add nodes."
            below = (quotas.by_team[each] for team in shares for each in quotas.tree.below(team))
            objects = [f"{quota.kind}/{quota.name}" for quota in below if quota.min.get(resource)]
            yield Finding("quota-mins", "problem", text, fix, objects)


def _promised(quotas: Quotas, team: str) -> Counter[str]:
    """A parent's min covers its children's, unless theirs add up to more."""
    children = (_promised(quotas, child) for child in quotas.tree.children.get(team, ()))
    return Counter(quotas.by_team[team].min) | sum(children, Counter[str]())
