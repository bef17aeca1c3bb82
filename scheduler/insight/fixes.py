"""The least that would let a Pod fit."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.insight.checks import Reason
from scheduler.objects.pod import Pod, share
from scheduler.objects.quantity import format_amount

_REMEDIES = {
    "NodeUnschedulable": "uncordon it",
    "TaintToleration": "tolerate or remove its taint",
    "NodeAffinity": "label it, or relax the Pod's selector",
    "NodePorts": "free the host port, or use another",
    "PodTopologySpread": "raise maxSkew, or add room in the emptiest domain",
    "InterPodAffinity": "relax the Pod affinity, or move the Pods that it is about",
    "Backfill": "give the Pod a time limit that ends before the reserved start, or a higher priority",
    "CapacityScheduling": "raise the quota's max, or end some of the namespace's Pods",
}
_NODES_WEIGHED = 50


def smallest_fix(cluster: Cluster, pod: Pod, reasons: Mapping[int, list[Reason]]) -> str:
    if not reasons:
        return "Add a node."
    fewest = min(map(len, reasons.values()))
    nearest = [row for row, each in reasons.items() if len(each) == fewest]
    only_full = [
        row for row, each in reasons.items() if all(r.plugin == "NodeResourcesFit" and r.resolvable for r in each)
    ]
    if only_full and (move := _fewest_moves(cluster, pod, only_full)):
        return move
    row = min(
        nearest, key=lambda row: (not all(each.resolvable for each in reasons[row]), _shortfall(cluster, pod, row))
    )
    return (
        f"On {cluster.names[row]}: "
        + "; and ".join(dict.fromkeys(_remedy(cluster, pod, row, each) for each in reasons[row]))
        + "."
    )


def _short(cluster: Cluster, pod: Pod, row: int) -> dict[str, int]:
    held = cluster.rivals_on(row, pod)
    lacks = {
        r: sum(share(p, r) for p in (pod, *held)) - cluster.resources.free(row, r) for r in (*pod.requests, "pods")
    }
    return {resource: amount for resource, amount in lacks.items() if amount > 0}


def _shortfall(cluster: Cluster, pod: Pod, row: int) -> float:
    return sum(min(amount // max(share(pod, r) // 1000, 1), 2**60) for r, amount in _short(cluster, pod, row).items())


def _remedy(cluster: Cluster, pod: Pod, row: int, reason: Reason) -> str:
    resource = reason.reason.removeprefix("Insufficient ")
    if reason.plugin == "NodeResourcesFit" and resource in pod.requests:
        room = pod.requests[resource] - _short(cluster, pod, row).get(resource, 0)
        lower = f"request at most {format_amount(resource, room)} {resource}, or " if room > 0 else ""
        return f"{lower}add a node with {format_amount(resource, pod.requests[resource])} {resource} free"
    what = reason.detail or reason.reason
    return f"{_REMEDIES[reason.plugin]} ({what})" if reason.plugin in _REMEDIES else f"mend this: {what}"


def _fewest_moves(cluster: Cluster, pod: Pod, rows: list[int]) -> str:
    options = []
    for row in sorted(rows, key=lambda row: _shortfall(cluster, pod, row))[:_NODES_WEIGHED]:
        short, moved = _short(cluster, pod, row), list[Pod]()
        there = [p for p in cluster.pods_on[row].values() if not p.stays_put]
        while short and there:
            there.sort(key=lambda other: sum(min(share(other, r), lack) / lack for r, lack in short.items()))
            moved.append(there.pop())
            short = {r: lack - share(moved[-1], r) for r, lack in short.items() if lack > share(moved[-1], r)}
        if moved and not short:
            options.append((len(moved), row, moved))
    if not options:
        return ""
    count, row, moved = min(options, key=lambda each: each[:2])
    named = ", ".join(other.key for other in moved[:3]) + (", ..." if count > 3 else "")
    resource = next(iter(_short(cluster, pod, row)))
    free = np.maximum(cluster.resources[resource].free[rows], 0).tolist()
    total, most = format_amount(resource, sum(free)), format_amount(resource, max(free))
    return (
        f"{total} {resource} is free on the nodes that it may use, and at most {most} on one. "
        f"Moving {count} Pod(s) off {cluster.names[row]} ({named}) would make room, if there is another place for them."
    )
