"""Which operators' jobs Berth can expand, and which workloads it must refuse."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from scheduler.scene.defaults import Obj
from scheduler.scene.operators import kubeflow, ray, sets, trainer, volcano
from scheduler.scene.operators.roles import Job

OPERATORS: dict[tuple[str, str], Callable[[Job], None]] = {
    **{("kubeflow.org/v1", kind): kubeflow.training_job for kind in kubeflow.FRAMEWORKS},
    ("kubeflow.org/v2beta1", "MPIJob"): kubeflow.mpi_job,
    (trainer.API_VERSION, "TrainJob"): trainer.train_job,
    **{(f"ray.io/{version}", "RayCluster"): ray.ray_cluster for version in ("v1", "v1alpha1")},
    **{(f"ray.io/{version}", "RayJob"): ray.ray_job for version in ("v1", "v1alpha1")},
    **{(f"ray.io/{version}", "RayService"): ray.ray_service for version in ("v1", "v1alpha1")},
    ("jobset.x-k8s.io/v1alpha2", "JobSet"): sets.job_set,
    ("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet"): sets.leader_worker_set,
    ("batch.volcano.sh/v1alpha1", "Job"): volcano.volcano_job,
}
"""By apiVersion and kind."""
_OTHER_WORKLOADS = {
    "argoproj.io": "Workflow CronWorkflow Rollout",
    "flink.apache.org": "FlinkDeployment",
    "flow.volcano.sh": "JobFlow",
    "flux-framework.org": "MiniCluster",
    "kubeflow.org": "Experiment Notebook",
    "kubernetes.dask.org": "DaskCluster DaskJob",
    "kubevirt.io": "VirtualMachine VirtualMachineInstance",
    "run.ai": "TrainingWorkload DistributedWorkload InteractiveWorkload InferenceWorkload",
    "serving.kserve.io": "InferenceService LLMInferenceService",
    "spark.apache.org": "SparkApplication SparkCluster",
    "sparkoperator.k8s.io": "SparkApplication ScheduledSparkApplication",
    "tekton.dev": "PipelineRun TaskRun",
    "workload.codeflare.dev": "AppWrapper",
    "mcad.ibm.com": "AppWrapper",
}
"""By API group, kinds that make Pods and may show no list of containers."""
_ONLY_SPEAK_OF_PODS = ("apiextensions.k8s.io", "kyverno.io")


def why_not_expanded(obj: Obj, api_version: str, kind: str, is_alone: bool) -> str:
    """For an object that nothing else reads. Nothing if it seems to make no Pods.

    It `is_alone` if no workload stands beside it. The question is then about it, so a fainter sign of Pods is enough.
    """
    group = api_version.rpartition("/")[0]
    versions = [version for version, name in OPERATORS if name == kind and (kind != "Job" or "volcano" in group)]
    if versions:
        return f"Berth knows a {kind} as {' or '.join(versions)}, not as {api_version or 'one with no apiVersion'}"
    parts = () if group in _ONLY_SPEAK_OF_PODS else _mappings(obj)
    is_faint_enough = is_alone and "." in group and not group.endswith(".k8s.io")
    if kind in _OTHER_WORKLOADS.get(group, "").split() or any(_shows_pods(each, is_faint_enough) for each in parts):
        return f"Berth does not know which Pods a {kind} of {api_version} makes; give them as Jobs or Pods instead"
    return ""


def _mappings(value: Any) -> Iterator[Obj]:
    if isinstance(value, dict):
        yield value
    for each in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _mappings(each)


def _shows_pods(part: Obj, faintly: bool) -> bool:
    match part:
        case {"containers": [dict(), *_]} | {"container": {"image": str()}}:
            return True
        case {"resources": {"limits": dict(amounts)} | {"requests": dict(amounts)}}:
            return faintly or any("gpu" in resource for resource in amounts)
    return faintly and not part.keys().isdisjoint(("image", "replicas"))
