"""The jobs of Kubeflow's training operator (Trainer v1) and of its MPI operator."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from scheduler.formats.nearest import did_you_mean
from scheduler.objects.membership import VOLCANO_QUEUE
from scheduler.scene.defaults import Obj
from scheduler.scene.operators.roles import VOLCANO, Job, Labels, minimum, named_once

_PREFIX = "training.kubeflow.org/"


class Framework(NamedTuple):
    field: str
    roles: tuple[str, ...]
    masters: tuple[str, ...]
    """The first of these that the job has gets the job-role `master`. Of workers only the first does."""
    other_fields: str = ""


FRAMEWORKS = {
    "PyTorchJob": Framework(
        "pytorchReplicaSpecs", ("Master", "Worker"), ("Master", "Worker"), "elasticPolicy nprocPerNode"
    ),
    "TFJob": Framework(
        "tfReplicaSpecs",
        ("Chief", "Master", "PS", "Worker", "Evaluator"),
        ("Chief", "Master", "Worker"),
        "successPolicy enableDynamicWorker",
    ),
    "XGBoostJob": Framework("xgbReplicaSpecs", ("Master", "Worker"), ("Master",)),
    "PaddleJob": Framework("paddleReplicaSpecs", ("Master", "Worker"), ("Master",), "elasticPolicy"),
    "JAXJob": Framework("jaxReplicaSpecs", ("Worker",), ("Worker",)),
    "MXJob": Framework(
        "mxReplicaSpecs",
        ("Scheduler", "Server", "Worker", "TunerTracker", "TunerServer", "Tuner"),
        ("Server",),
        "jobMode",
    ),
    "MPIJob": Framework(
        "mpiReplicaSpecs",
        ("Launcher", "Worker"),
        (),
        "slotsPerWorker cleanPodPolicy mainContainer runLauncherAsWorker sshAuthMountPath launcherCreationPolicy "
        "mpiImplementation",
    ),
}


def training_job(job: Job) -> None:
    kind = job.obj["kind"]
    specs = _replica_specs(job)
    master = next((name for name in FRAMEWORKS[kind].masters if name in specs), "")
    for name, spec in specs.items():
        own = _labels({"operator-name": f"{kind.lower()}-controller", "replica-type": name.lower()}, job)
        replicas = spec.get("replicas", 0 if (kind, name) == ("MPIJob", "Worker") else 1)
        role = job.role(f"{job.name}-{name.lower()}", spec.get("template", {}), replicas, own)
        if name == "Launcher":
            named_once(role, role.name)
        else:
            role.labels_of = partial(_labels_of, name, name == master)
    _gang(job, "--gang-scheduler-name", job.annotations)


def mpi_job(job: Job) -> None:
    first_worker = int(bool(job.spec.get("runLauncherAsWorker")))
    for name, spec in _replica_specs(job).items():
        own = _labels({"operator-name": "mpi-operator", "job-role": name.lower()}, job)
        called, template = f"{job.name}-{name.lower()}", spec.get("template", {})
        if name == "Worker":
            role = job.role(called, template, spec.get("replicas", 0), own)
            role.labels_of = lambda index: {f"{_PREFIX}replica-index": str(index + first_worker)}
            continue
        own |= {"job-name": called, "batch.kubernetes.io/job-name": called}
        own |= {f"{_PREFIX}replica-index": "0"} if first_worker else {}
        limit = job.spec.get("runPolicy", {}).get("activeDeadlineSeconds")
        role = job.role(called, template, 1, own, job.owner("batch/v1", "Job", called, activeDeadlineSeconds=limit))
        named_once(role, called)
        role.comes_later = job.spec.get("launcherCreationPolicy") == "WaitForWorkersReady"
    _gang(job, "--gang-scheduling", {})


def _replica_specs(job: Job) -> dict[str, Obj]:
    """The operators take a role's name in any case."""
    framework = FRAMEWORKS[job.obj["kind"]]
    if not (given := job.spec.get(framework.field)):
        raise ValueError(f"it has no spec.{framework.field}")
    known = {name.lower(): name for name in framework.roles}
    if (odd := next((name for name in given if name.lower() not in known), None)) is not None:
        advice = did_you_mean(odd, framework.roles) or f"; there are {', '.join(framework.roles)}"
        raise ValueError(f"spec.{framework.field} can have no role {odd[:80]}{advice}")
    specs = {known[name.lower()]: spec for name, spec in given.items()}
    return {name: specs[name] for name in framework.roles if name in specs}


def _labels(own: Labels, job: Job) -> Labels:
    return {_PREFIX + key: value for key, value in (own | {"job-name": job.name}).items()}


def _labels_of(name: str, has_master: bool, index: int) -> Labels:
    is_master = has_master and (name != "Worker" or index == 0)
    return {f"{_PREFIX}replica-index": str(index)} | ({f"{_PREFIX}job-role": "master"} if is_master else {})


def _gang(job: Job, flag: str, annotations: Labels) -> None:
    """Whether there is one is up to a flag of the operator. The job shows what its author expects that to be."""
    run_policy = job.spec.get("runPolicy", {})
    job.resume(run_policy)
    job.has_own_limit(run_policy)
    if any(role.group for role in job.roles):
        return
    policy = run_policy.get("schedulingPolicy")
    if not (scheduler := _gang_scheduler(job, policy)):
        job.note(f"is taken to be no gang, as when its operator runs without {flag}")
        return
    job.note(f"is taken to be a gang, as when its operator runs with {flag}={scheduler}")
    for role in job.roles:
        role.spec["schedulerName"] = role.spec.get("schedulerName") or scheduler
    policy = policy or {}
    spec = minimum(job.roles, policy.get("minAvailable"))
    spec["minResources"] = policy.get("minResources", spec["minResources"])
    if scheduler != VOLCANO:
        spec["scheduleTimeoutSeconds"] = policy.get("scheduleTimeoutSeconds")
        job.gang(job.name, job.roles, spec, None, annotations)
        return
    classes, queue = [policy.get("priorityClass")], policy.get("queue")
    if job.obj["kind"] == "MPIJob":
        classes += [role.spec.get("priorityClassName") for role in job.roles]
        queue = queue or job.annotations.get(VOLCANO_QUEUE)
    volcano = {"queue": queue, "priorityClassName": next(filter(None, classes), None)}
    job.gang(job.name, job.roles, spec, volcano, annotations)


def _gang_scheduler(job: Job, policy: Obj | None) -> str:
    around, named = job.around, [name for role in job.roles if (name := role.spec.get("schedulerName"))]
    if VOLCANO in named or (around.serves_volcano and policy and policy.get("queue")):
        return VOLCANO
    if named:
        return "" if named[0] == "default-scheduler" and named[0] not in around.gang_schedulers else str(named[0])
    return next(iter(around.gang_schedulers), "") if policy is not None else ""
