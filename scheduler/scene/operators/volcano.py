"""Volcano's Job."""

from __future__ import annotations

from scheduler.objects.membership import VOLCANO_TASK
from scheduler.scene.defaults import Obj
from scheduler.scene.operators.roles import VOLCANO, Job, Role, count, minimum, resources_of


def volcano_job(job: Job) -> None:
    spec, queue = job.spec, job.spec.get("queue") or "default"
    if not spec.get("tasks"):
        raise ValueError("it has no spec.tasks")
    least: dict[Role, int] = {}
    for position, task in enumerate(spec["tasks"]):
        name = task.get("name") or f"default{position}"
        labels = {"volcano.sh/job-name": job.name, "volcano.sh/job-namespace": job.namespace}
        labels |= {"volcano.sh/queue-name": queue, VOLCANO_TASK: name}
        role = job.role(f"{job.name}-{name}", task.get("template", {}), task.get("replicas", 0), labels)
        role.labels_of = lambda index: {"volcano.sh/task-index": str(index)}
        role.comes_later = bool(task.get("dependsOn", {}).get("name"))
        role.spec["schedulerName"] = role.spec.get("schedulerName") or spec.get("schedulerName") or VOLCANO
        if spec.get("priorityClassName") and not role.spec.get("priorityClassName"):
            role.spec["priorityClassName"] = spec["priorityClassName"]
        least[role] = count(task.get("minAvailable", _partitioned(task) or role.replicas), name)
    for position, volume in enumerate(spec.get("volumes", ())):
        claim = volume.get("volumeClaimName")
        if not claim:
            job.claim(claim := f"{job.name}-pvc-{position}", volume.get("volumeClaim", {}))
        for role in job.roles:
            role.mount(f"{job.name}-volume-{position}", claim)
    members = count(spec.get("minAvailable", 0), "its gang") or sum(least.values())
    if members > (pods := sum(role.replicas for role in job.roles)):
        raise ValueError(f"its minAvailable is {members}, and its tasks have only {pods} replicas")
    volcano = {key: spec.get(key) for key in ("priorityClassName", "networkTopology")}
    volcano |= {"queue": queue, "minTaskMember": {role.labels[VOLCANO_TASK]: pods for role, pods in least.items()}}
    job.gang(job.name, job.roles, _minimum(least, members), volcano, job.annotations)


def _partitioned(task: Obj) -> int:
    policy = task.get("partitionPolicy", {})
    return int(policy.get("minPartitions", 0) * policy.get("partitionSize", 0))


def _minimum(least: dict[Role, int], members: int) -> Obj:
    """Each task's own minimum comes first, if the job's covers them all."""
    if (left := members - sum(least.values())) < 0:
        return minimum(list(least), members)
    counts = {}
    for role, pods in least.items():
        more = max(0, min(left, role.replicas - pods))
        counts[role], left = pods + more, left - more
    return {"minMember": members, "minResources": resources_of(counts)}
