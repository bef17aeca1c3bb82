"""The Pods, jobs and nodes that have some text in their names."""

from __future__ import annotations

from scheduler.insight.jobs.finding import known_kind, names_of_jobs, owners_of
from scheduler.insight.ui.readings import Answer
from scheduler.objects.pod import Pod
from scheduler.scene.scene import Scene

MOST_MATCHES = 5000
"""Of each kind."""


def jobs_of(pod: Pod) -> list[str]:
    """Each as `Kind/namespace/name`."""
    return list(dict.fromkeys(f"{kind}/{pod.namespace}/{name}" for kind, name in owners_of(pod) if kind))


def search(scene: Scene, text: str, namespace: str) -> Answer:
    """`exact` is what the text names in full, if that is just one thing."""
    cluster, text = scene.cluster, text.strip()
    pods = (*scene.pending.values(), *cluster.pods.values(), *scene.finished.values())
    groups = (f"PodGroup/{where}/{name}" for where, name in names_of_jobs(scene, "PodGroup"))
    names = {
        "job": {job for pod in pods for job in jobs_of(pod)}.union(groups),
        "pod": {pod.key for pod in pods},
        "node": {cluster.names[row] for row in cluster.all_rows.numbers.tolist()},
    }
    first, _, rest = text.partition("/")
    name = rest if first in ("pod", "pods", "po") else text
    exact = {
        "job": names["job"] & {text, f"{known_kind(first)}/{namespace}/{rest}"},
        "pod": names["pod"] & {text, f"{namespace}/{name}"},
        "node": names["node"] & {text.removeprefix("node/")},
    }
    exact["job"] |= {job for job in names["job"] if job.partition("/")[2] in (text, f"{namespace}/{text}")}
    words, matches = text.lower().split(), {}
    for kind, keys in names.items():
        found = [key for key in keys - exact[kind] if all(word in key.lower() for word in words)]
        found.sort(key=lambda key: (not key.endswith(f"/{text}"), f"/{namespace}/" not in f"/{key}", key))
        found[:0] = sorted(exact[kind])
        matches[kind] = {"count": len(found), "names": found[:MOST_MATCHES]}
    named = [{"kind": kind, "name": key} for kind, keys in exact.items() for key in keys]
    return {"exact": named[0] if len(named) == 1 else None, "matches": matches}
