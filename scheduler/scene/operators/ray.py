"""KubeRay's RayCluster, and the RayJob and RayService that make one."""

from __future__ import annotations

from functools import partial

from scheduler.scene.defaults import Obj
from scheduler.scene.operators.roles import VOLCANO, Job, Labels, Role, count, named_once, resources_of

_AUTOSCALER = {"requests": {"cpu": "500m", "memory": "512Mi"}}
_SUBMITTER = {"name": "ray-job-submitter", "resources": {"requests": {"cpu": "500m", "memory": "200Mi"}}}
_QUEUE = "volcano.sh/queue-name"
_Sizes = dict[Role, int]
"""Of each role, the Pods below which the autoscaler does not go."""


def ray_cluster(job: Job) -> None:
    _gang(job, _cluster(job, job.spec, "spec"))


def ray_service(job: Job) -> None:
    job.resume(job.spec)
    _gang(job, _cluster(job, job.spec.get("rayClusterConfig", {}), "spec.rayClusterConfig"))


def ray_job(job: Job) -> None:
    job.resume(job.spec)
    job.has_own_limit(job.spec)
    mode, is_guest = job.spec.get("submissionMode", "K8sJobMode"), bool(job.spec.get("clusterSelector"))
    if is_guest:
        job.note("runs on a RayCluster that exists already, so it has no Pods but its submitter")
    least = {} if is_guest else _cluster(job, job.spec.get("rayClusterSpec", {}), "spec.rayClusterSpec")
    if mode == "SidecarMode" and not is_guest:
        job.roles[0].spec["containers"].append(_SUBMITTER)
    elif mode == "K8sJobMode":
        template = job.spec.get("submitterPodTemplate", {"spec": {"containers": [_SUBMITTER]}})
        labels = {"job-name": job.name, "batch.kubernetes.io/job-name": job.name}
        submitter = job.role(f"{job.name}-submitter", template, 1, labels, job.owner("batch/v1", "Job"))
        named_once(submitter, submitter.name)
        # KubeRay counts it only in minResources, and makes it later. Made at once, it must not stand in for a worker.
        least[submitter] = 1
    if not is_guest:
        _gang(job, least)


def _cluster(job: Job, spec: Obj, field: str) -> _Sizes:
    job.resume(spec)
    if "headGroupSpec" not in spec:
        raise ValueError(f"it has no {field}.headGroupSpec")
    head = _role(job, f"{job.name}-head", spec["headGroupSpec"], 1, "head", "headgroup")
    named_once(head, head.name)
    if scales := spec.get("enableInTreeAutoscaling"):
        resources = spec.get("autoscalerOptions", {}).get("resources", _AUTOSCALER)
        head.spec["containers"].append({"name": "autoscaler", "resources": resources})
    least = {head: 1}
    for group in spec.get("workerGroupSpecs", ()):
        if not (name := group.get("groupName")):
            raise ValueError("each of its workerGroupSpecs needs a groupName")
        fewest, wanted = (count(group.get(key, 0), name) for key in ("minReplicas", "replicas"))
        replicas = fewest if wanted < fewest else min(wanted, count(group.get("maxReplicas", wanted), name))
        hosts = 0 if group.get("suspend") else count(group.get("numOfHosts", 1), name)
        role = _role(job, f"{job.name}-{name}-worker", group, replicas * hosts, "worker", name)
        least[role] = fewest * hosts if scales else role.replicas
        if hosts > 1:
            role.labels_of = partial(_host_labels, f"{job.name}-{name}", hosts)
    if scales:
        job.note("is taken at its first size, before its autoscaler adds workers")
    return least


def _role(job: Job, name: str, group: Obj, replicas: int, node_type: str, group_name: str) -> Role:
    own = {"ray.io/cluster": job.name, "ray.io/node-type": node_type, "ray.io/group": group_name}
    owner = job.owner(kind="RayCluster")
    role = job.role(name, group.get("template", {}), replicas, group.get("labels", {}) | own, owner)
    role.labels.setdefault("ray.io/is-ray-node", "yes")
    role.labels.setdefault("ray.io/identifier", f"{job.name}-{node_type}")
    role.labels.setdefault("app.kubernetes.io/name", "kuberay")
    role.labels.setdefault("app.kubernetes.io/created-by", "kuberay-operator")
    return role


def _host_labels(group: str, hosts: int, index: int) -> Labels:
    replica, host = divmod(index, hosts)
    return {
        "ray.io/worker-group-replica-name": f"{group}-{replica}",
        "ray.io/worker-group-replica-index": str(replica),
        "ray.io/replica-host-index": str(host),
    }


def _gang(job: Job, least: _Sizes) -> None:
    """Whether there is one is up to a flag of the operator. The labels show what its author expects that to be."""
    if any(role.group for role in job.roles):
        return
    named = {job.labels.get("ray.io/scheduler-name"), *(role.spec.get("schedulerName") for role in job.roles)}
    wants_gang = "ray.io/gang-scheduling-enabled" in job.labels
    if VOLCANO in named or _QUEUE in job.labels or (wants_gang and job.obj["kind"] == "RayJob"):
        mode = scheduler = VOLCANO
        spec = {"minMember": sum(least.values()), "minResources": resources_of(least)}
        volcano = {"queue": job.labels.get(_QUEUE), "priorityClassName": job.labels.get("ray.io/priority-class-name")}
        job.gang(f"ray-{job.name}-pg", job.roles, spec, volcano, job.annotations)
    elif wants_gang:
        mode, scheduler = "scheduler-plugins", "scheduler-plugins-scheduler"
        sizes = {role: role.replicas for role in job.roles}
        job.gang(job.name, job.roles, {"minMember": sum(sizes.values()), "minResources": resources_of(sizes)})
    else:
        job.note("is taken to be no gang, since it lacks the label ray.io/gang-scheduling-enabled")
        return
    job.note(f"is taken to be a gang of {scheduler}, as when KubeRay runs with --batch-scheduler={mode}")
    for role in job.roles:
        role.spec["schedulerName"] = scheduler
