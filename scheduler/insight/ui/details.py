"""One node, Pod or job."""

from __future__ import annotations

import msgspec

from scheduler.actions.reserve import NO_ESTIMATE
from scheduler.insight.explain import Explanation, explain
from scheduler.insight.explain_text import like_nodes
from scheduler.insight.jobs import explain_job, pods_of_job
from scheduler.insight.jobs.explanation import explain_empty_gang
from scheduler.insight.ui.readings import Answer
from scheduler.insight.ui.search import jobs_of
from scheduler.insight.ui.topology import GpuFigures, reservations_on
from scheduler.objects.quantity import format_amount
from scheduler.scene.manifests import InsightError
from scheduler.scene.scene import Scene

_NODES_SCORED, _GROUPS, _NAMES_OF_A_GROUP = 8, 20, 4


def node_detail(scene: Scene, name: str) -> Answer:
    cluster = scene.cluster
    if (node := cluster.node(name)) is None:
        raise InsightError(f"there is no node {name}")
    requested = cluster.resources.requested[row := cluster.row_of[name]]
    return {
        "name": name,
        "facts": [
            *(
                f"{r}: {format_amount(r, requested.get(r, 0))} of {format_amount(r, a)}"
                for r, a in node.allocatable.items()
            ),
            *(["cordoned"] if node.unschedulable else []),
            *(f"taint {taint}" for taint in node.taints),
            *(f"{key}={value}" for key, value in node.labels.items()),
        ],
        "pods": sorted(pod.key for pod in cluster.pods_on[row].values()),
        "gpus": GpuFigures.of(scene).summed([row]),
        "reservations": reservations_on(scene, row),
    }


def pod_detail(scene: Scene, key: str, default_namespace: str) -> Answer:
    namespace, _, name = key.strip().rpartition("/")
    if (pod := scene.find(namespace or default_namespace, name)) is None:
        raise InsightError(f"there is no Pod {key}" + ("" if namespace else f" in {default_namespace}"))
    return _shortened(explain(scene, pod)) | {"placed": bool(pod.node_name), "jobs": jobs_of(pod)}


def job_detail(scene: Scene, key: str) -> Answer:
    """`key` is `Kind/namespace/name`."""
    kind, _, rest = key.partition("/")
    namespace, _, name = rest.partition("/")
    if pods := pods_of_job(scene, kind, namespace, name):
        job = explain_job(scene, pods, f"{kind}/{name}")
    elif kind == "PodGroup" and (empty := explain_empty_gang(scene, rest, f"{kind}/{name}")):
        job = empty
    else:
        raise InsightError(f"there is no Pod of a job {key}")
    return {**msgspec.to_builtins(job), "seeQueue": NO_ESTIMATE in job.message}


def _shortened(answer: Explanation) -> Answer:
    """Of thousands of nodes: the best, the Pod's own, and those that fail by how they do."""
    groups = [
        {"count": len(group), "names": [node.name for node in group[:_NAMES_OF_A_GROUP]], "reasons": group[0].reasons}
        for group in like_nodes(answer)
    ]
    scored = [node for node in answer.nodes if node.total is not None]
    own = next((node for node in answer.nodes if node.name == answer.node), None)
    answer.nodes = scored[:_NODES_SCORED] + [node for node in scored[_NODES_SCORED:] if node is own]
    better = sum((node.total or 0) > own.total for node in scored) if own and own.total is not None else None
    return {
        **msgspec.to_builtins(answer),
        "groups": groups[:_GROUPS],
        "moreGroups": max(0, len(groups) - _GROUPS),
        "seeQueue": NO_ESTIMATE in answer.message,
        "scored": len(scored),
        "own": own and {"name": own.name, "reasons": own.reasons, "better": better},
    }
