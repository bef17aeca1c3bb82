"""The page's first view: what is requested of each node, the Pending Pods, and the quotas."""

from __future__ import annotations

from scheduler.batch.quotas import quotas_of
from scheduler.cache.cluster import Cluster
from scheduler.insight.causes import pending_by_cause
from scheduler.insight.ui.readings import Answer
from scheduler.objects.quantity import format_amount
from scheduler.scene.scene import Scene


def rows_by_name(cluster: Cluster) -> list[int]:
    return sorted(cluster.all_rows.numbers.tolist(), key=cluster.names.__getitem__)


def overview(scene: Scene) -> Answer:
    cluster = scene.cluster
    rows = rows_by_name(cluster)
    offered = {name for row in rows for name, amount in cluster.resources.allocatable[row].items() if amount}
    resources = {}
    for name in sorted(offered, key=lambda name: (name != "cpu", name != "memory", name)):
        column = cluster.resources[name]
        resources[name] = {
            "requested": column.requested[rows].tolist(),
            "allocatable": column.allocatable[rows].tolist(),
        }
    return {
        "nodes": [cluster.names[row] for row in rows],
        "resources": resources,
        "placed": len(cluster.pods),
        "pending": [
            {"stage": cause.stage, "text": cause.text, "count": len(pods), "pods": [pod.key for pod in pods]}
            for cause, pods in pending_by_cause(scene).items()
        ],
        "quotas": _quota_rows(cluster),
    }


def _quota_rows(cluster: Cluster) -> list[list[str]]:
    if (quotas := quotas_of(cluster)) is None:
        return []
    rows = []
    for team, quota in sorted(quotas.by_team.items()):
        for resource in quota.min | quota.max:
            amounts = quotas.used_below(team, resource), quota.min.get(resource), quota.max.get(resource)
            rows.append([quota.name, resource, *("" if n is None else format_amount(resource, n) for n in amounts)])
    return rows
