"""Kubeflow's TrainJob, which is its runtime's JobSet with changes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from scheduler.formats.nearest import did_you_mean
from scheduler.formats.yaml_text import without_nulls
from scheduler.objects.membership import VOLCANO_QUEUE
from scheduler.objects.meta import Kind, Object
from scheduler.scene.defaults import Obj
from scheduler.scene.operators.roles import Job, count, minimum
from scheduler.scene.operators.sets import replicated_jobs

API_VERSION = "trainer.kubeflow.org/v1alpha1"
RUNTIMES = (
    Kind(API_VERSION, "TrainingRuntime", "trainingruntimes", Object, namespaced=True, optional=True),
    Kind(API_VERSION, "ClusterTrainingRuntime", "clustertrainingruntimes", Object, optional=True),
)
_STEP = "trainer.kubeflow.org/trainjob-ancestor-step"
_NODE = "node"
"""The name of the container that trains, and of the Job of MPI's workers."""


def train_job(job: Job) -> None:
    job.resume(job.spec)
    job.has_own_limit(job.spec)
    runtime = _runtime(job)
    template = without_nulls(runtime.get("template", {}))
    for patch in _patches(job.spec):
        template = _merged(template, patch)
    for each in template.get("spec", {}).get("replicatedJobs", ()):
        _size(each, job.spec.get("trainer", {}), runtime.get("mlPolicy"))
    annotations = template.get("metadata", {}).get("annotations", {})
    replicated_jobs(job, template.get("spec", {}), annotations)
    policy = runtime.get("podGroupPolicy", {})
    if "coscheduling" in policy:
        timeout = policy["coscheduling"].get("scheduleTimeoutSeconds", 60)
        job.gang(job.name, job.roles, minimum(job.roles) | {"scheduleTimeoutSeconds": timeout})
    elif "volcano" in policy:
        classes = (role.spec.get("priorityClassName") for role in reversed(job.roles))
        volcano = {"queue": annotations.get(VOLCANO_QUEUE), "priorityClassName": next(filter(None, classes), None)}
        job.gang(job.name, job.roles, minimum(job.roles), policy["volcano"] | volcano)


def _runtime(job: Job) -> Obj:
    reference = job.spec.get("runtimeRef", {})
    name, kind = reference.get("name"), reference.get("kind", "ClusterTrainingRuntime")
    if not name or kind not in (each.kind for each in RUNTIMES):
        raise ValueError("spec.runtimeRef must name a ClusterTrainingRuntime or a TrainingRuntime")
    here = [each for each in job.around.objects[kind] if each["metadata"].get("namespace") in (None, job.namespace)]
    if (found := next((each for each in here if each["metadata"]["name"] == name), None)) is None:
        where = f" in {job.namespace}" if kind == "TrainingRuntime" else ""
        advice = "; give it with -f too" + did_you_mean(name, [each["metadata"]["name"] for each in here])
        raise ValueError(f"there is no {kind} {name}{where}, which has its Pod templates{advice}")
    spec: Obj = found.get("spec", {})
    return spec


def _patches(spec: Obj) -> Iterator[Obj]:
    """Each release of Trainer has its own way to change the runtime's JobSet."""
    yield {"metadata": {"annotations": spec.get("annotations", {})}}
    for each in spec.get("runtimePatches", ()):
        yield each.get("trainingRuntimeSpec", {}).get("template", {})
    pod_specs = [{"targetJobs": each.get("targetJobs", ()), "spec": each} for each in spec.get("podSpecOverrides", ())]
    for each in *pod_specs, *spec.get("podTemplateOverrides", ()):
        own = {key: value for key, value in each.get("spec", {}).items() if key != "targetJobs"}
        template = {"spec": {"template": {"metadata": each.get("metadata", {}), "spec": own}}}
        yield {"spec": {"replicatedJobs": [{**target, "template": template} for target in each.get("targetJobs", ())]}}


def _merged(base: Any, patch: Any) -> Any:
    """As a strategic merge patch: mappings merge by key, and lists of named things by name."""
    if isinstance(base, dict) and isinstance(patch, dict):
        return base | {key: _merged(base.get(key), value) for key, value in patch.items()}
    are_lists = isinstance(base, list) and isinstance(patch, list)
    if are_lists and all(isinstance(each, dict) and "name" in each for each in (*base, *patch)):
        return list(_merged(*({each["name"]: each for each in side} for side in (base, patch))).values())
    return without_nulls(patch)


def _size(replicated: Obj, trainer: Obj, policy: Obj | None) -> None:
    """Gives a replicated Job the TrainJob's number of nodes, and its resources for each."""
    template = replicated.setdefault("template", {})
    spec, mpi = template.setdefault("spec", {}), (policy or {}).get("mpi")
    trains = template.get("metadata", {}).get("labels", {}).get(_STEP) == "trainer"
    pods = policy.get("numNodes", 1) if trains and policy is not None else spec.get("parallelism", 1)
    has_workers = mpi is not None and replicated.get("name") == _NODE
    launcher_trains = has_workers and bool(mpi and mpi.get("runLauncherAsNode"))
    if "numNodes" in trainer and (trains if mpi is None else has_workers):
        pods = count(trainer["numNodes"], "its trainer")
        pods = max(pods - 1, 1) if launcher_trains else pods
    spec["parallelism"] = spec["completions"] = pods
    if trains:
        replicated["replicas"] = 1
    for container in spec.get("template", {}).get("spec", {}).get("containers", ()):
        if (trains or launcher_trains) and container.get("name") == _NODE:
            container["resources"] = _merged(container.get("resources", {}), trainer.get("resourcesPerNode", {}))
