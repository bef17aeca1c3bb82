"""JobSet and LeaderWorkerSet."""

from __future__ import annotations

from collections import Counter
from functools import partial
from itertools import groupby

from scheduler.objects.membership import VOLCANO_QUEUE
from scheduler.scene.defaults import Obj
from scheduler.scene.operators.roles import VOLCANO, Job, Labels, Role, count, digest, minimum, named_once
from scheduler.scene.workloads import MOST_PODS, pods_at_once

_JOBSET, _JOBSET_ALPHA, _LWS = "jobset.sigs.k8s.io/", "alpha.jobset.sigs.k8s.io/", "leaderworkerset.sigs.k8s.io/"


def job_set(job: Job) -> None:
    job.resume(job.spec)
    replicated_jobs(job, job.spec, job.annotations)


def replicated_jobs(job: Job, spec: Obj, annotations: Labels) -> None:
    """One role for each Job of a JobSet that has this spec and these annotations."""
    if not spec.get("replicatedJobs"):
        raise ValueError("it has no replicatedJobs")
    in_order = spec.get("startupPolicy", {}).get("startupPolicyOrder") == "InOrder"
    claims = [each for policy in spec.get("volumeClaimPolicies", ()) for each in policy.get("templates", ())]
    for claim in claims:
        job.claim(f"{claim['metadata']['name']}-{job.name}", claim.get("spec", {}))
    in_group = Counter[str]()
    for position, each in enumerate(spec["replicatedJobs"]):
        if not each.get("name"):
            raise ValueError("each of its replicatedJobs needs a name")
        meta, own = (each.get("template", {}).get(key, {}) for key in ("metadata", "spec"))
        group = each.get("groupName", "default")
        for index in range(count(each.get("replicas", 1), each["name"])):
            name = f"{job.name}-{each['name']}-{index}"
            values = {"jobset-name": job.name, "replicatedjob-name": each["name"], "group-name": group}
            values |= {"job-index": index, "job-global-index": len(job.roles), "job-group-index": in_group[group]}
            values |= {"job-key": digest(job.namespace, name), "jobset-uid": digest(job.namespace, job.name)}
            labels = {_JOBSET + key: str(value) for key, value in values.items()}
            labels |= {"job-name": name, "batch.kubernetes.io/job-name": name}
            in_group[group] += 1
            owner = job.owner("batch/v1", "Job", name, activeDeadlineSeconds=own.get("activeDeadlineSeconds"))
            owner["metadata"]["labels"] = meta.get("labels", {})
            role = job.role(name, own.get("template", {}), pods_at_once(own), labels, owner)
            role.comes_later = bool(each.get("dependsOn") or (in_order and position))
            if own.get("completionMode", "Indexed") == "Indexed":
                role.labels_of = lambda index: {"batch.kubernetes.io/job-completion-index": str(index)}
            _place_exclusively(job, role, annotations | meta.get("annotations", {}))
            containers = (*role.spec["containers"], *role.spec.get("initContainers", ()))
            mounted = {mount["name"] for container in containers for mount in container.get("volumeMounts", ())}
            for volume in (claim["metadata"]["name"] for claim in claims if claim["metadata"]["name"] in mounted):
                role.mount(volume, f"{volume}-{job.name}")


def _place_exclusively(job: Job, role: Role, annotations: Labels) -> None:
    if not (topology_key := annotations.get(f"{_JOBSET_ALPHA}exclusive-topology")):
        return
    if f"{_JOBSET_ALPHA}node-selector" not in annotations:
        role.keep_exclusive(f"{_JOBSET}job-key", topology_key)
        return
    role.spec.setdefault("nodeSelector", {})[f"{_JOBSET_ALPHA}namespaced-job"] = f"{job.namespace}_{role.name}"
    toleration = {"key": f"{_JOBSET_ALPHA}no-schedule", "operator": "Exists", "effect": "NoSchedule"}
    role.spec.setdefault("tolerations", []).append(toleration)


def leader_worker_set(job: Job) -> None:
    templates, leader_first = job.spec.get("leaderWorkerTemplate", {}), job.spec.get("startupPolicy") == "LeaderReady"
    if not 1 <= (size := count(templates.get("size", 1), "a group")) <= MOST_PODS:
        raise ValueError(f"leaderWorkerTemplate.size must be from 1 to {MOST_PODS:,}")
    groups = [_group(job, templates, index, size) for index in range(count(job.spec.get("replicas", 1), job.name))]
    for role in (role for roles in groups for role in roles[1:]):
        role.comes_later = leader_first
    if any(role.group for role in job.roles):
        return
    named = {role.spec.get("schedulerName") for role in job.roles}
    if VOLCANO not in named and not (job.around.serves_volcano and named & set(job.around.gang_schedulers)):
        job.note("is taken to have no gangs, as when its operator has no gangSchedulingManagement")
        return
    job.note("is taken to have a gang for each replica, as when its operator has the schedulerProvider volcano")
    for index, roles in enumerate(groups):
        spec = minimum(roles) | ({"minMember": 1} if leader_first else {})
        job.gang(f"{job.name}-{index}", roles, spec, {"queue": job.annotations.get(VOLCANO_QUEUE)})


def _group(job: Job, templates: Obj, index: int, size: int) -> list[Role]:
    """Its leader, and the workers of each subgroup."""
    name, worker = f"{job.name}-{index}", templates.get("workerTemplate", {})
    of_set = {f"{_LWS}name": job.name}
    labels = of_set | {f"{_LWS}group-index": str(index), f"{_LWS}group-key": digest(job.namespace, name)}
    leads = {f"{_LWS}worker-index": "0"}
    owner = job.owner("apps/v1", "StatefulSet", selector={"matchLabels": of_set | leads})
    leader = job.role(f"{name}-leader", templates.get("leaderTemplate") or worker, 1, labels | leads, owner)
    named_once(leader, name)
    policy = templates.get("subGroupPolicy", {})
    each = count(policy.get("subGroupSize", 0), "a subgroup")
    subgroups: dict[Role, int | None] = {leader: None if policy.get("subGroupPolicyType") == "LeaderExcluded" else 0}
    owner = job.owner("apps/v1", "StatefulSet", name, selector={"matchLabels": labels})
    # A leader that the subgroups leave over joins the first.
    spare = int(bool(each) and size % each != 0 and (size - 1) % each == 0)
    for subgroup, members in groupby(range(1, size), lambda worker: (worker - spare) // each if each else 0):
        first, *rest = members
        role = job.role(f"{name}-worker{f'-{subgroup}' if each else ''}", worker, 1 + len(rest), labels, owner)
        role.pod_name, role.labels_of = partial(_worker_name, name, first), partial(_worker_labels, first)
        subgroups[role] = subgroup
    for role, within in subgroups.items():
        role.claim_templates = templates.get("volumeClaimTemplates", ())
        if topology_key := job.annotations.get(f"{_LWS}exclusive-topology"):
            role.keep_exclusive(f"{_LWS}group-key", topology_key)
        if each and within is not None:
            role.labels[f"{_LWS}subgroup-index"] = str(within)
            role.labels[f"{_LWS}subgroup-key"] = digest(name, str(within))
            if topology_key := job.annotations.get(f"{_LWS}subgroup-exclusive-topology"):
                role.keep_exclusive(f"{_LWS}subgroup-key", topology_key)
    return list(subgroups)


def _worker_name(group: str, first: int, index: int) -> str:
    return f"{group}-{first + index}"


def _worker_labels(first: int, index: int) -> Labels:
    return {f"{_LWS}worker-index": str(first + index)}
