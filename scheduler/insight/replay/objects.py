"""The Kubernetes objects that stand for jobs and teams."""

from __future__ import annotations

import re
from collections.abc import Sequence

from scheduler.insight.replay.jobs import Job
from scheduler.objects.groups.scheduler_plugins import POD_GROUP
from scheduler.objects.membership import GROUP_LABEL
from scheduler.objects.quantity import format_amount
from scheduler.objects.quotas import ELASTIC_QUOTA
from scheduler.objects.requests import is_extended
from scheduler.scene.defaults import Obj

_NOT_OF_A_LABEL = re.compile("[^a-z0-9-]+")


def dns_labels(texts: Sequence[str], fallback: str) -> list[str]:
    """A different one for each. A text that is a label already keeps it, unless an earlier one is the same."""
    stems = [_NOT_OF_A_LABEL.sub("-", text.lower())[:63].strip("-") or fallback for text in texts]
    labels, taken = stems.copy(), set[str]()
    for i in sorted(range(len(texts)), key=lambda i: stems[i] != texts[i]):
        number = i
        while labels[i] in taken:
            number += 1
            labels[i] = f"{stems[i][:54]}-{number}"
        taken.add(labels[i])
    return labels


def empty_quota(namespace: str) -> Obj:
    meta = {"name": namespace, "namespace": namespace}
    return {"apiVersion": ELASTIC_QUOTA.api_version, "kind": ELASTIC_QUOTA.kind, "metadata": meta, "spec": {}}


def pod_group(job: Job, meta: Obj) -> Obj:
    spec = {"minMember": job.pods}
    return {"apiVersion": POD_GROUP.api_version, "kind": POD_GROUP.kind, "metadata": dict(meta), "spec": spec}


def pods(job: Job, meta: Obj, scheduler_name: str) -> list[Obj]:
    """`meta` has the job's name, which is that of a lone Pod, or of a gang's PodGroup."""
    spec: Obj = {"schedulerName": scheduler_name, "restartPolicy": "Never", "terminationGracePeriodSeconds": 0}
    if job.limit is not None:
        spec["activeDeadlineSeconds"] = job.deadline_seconds
    if job.priority is not None:
        spec["priorityClassName" if isinstance(job.priority, str) else "priority"] = job.priority
    name = meta["name"]
    return [
        {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": meta | ({"name": f"{name}.{i}", "labels": {GROUP_LABEL: name}} if job.pods > 1 else {}),
            "spec": spec | _asking_for(requests),
        }
        for i, requests in enumerate(job.requests)
    ]


def _asking_for(amounts: dict[str, int]) -> Obj:
    requests = {name: format_amount(name, amount) for name, amount in amounts.items()}
    extended = {name: quantity for name, quantity in requests.items() if is_extended(name)}
    return {
        "containers": [{"name": "job", "image": "job", "resources": {"requests": requests, "limits": extended}}],
        # As the admission plugin ExtendedResourceToleration adds them.
        "tolerations": [{"key": name, "operator": "Exists", "effect": "NoSchedule"} for name in extended],
    }
