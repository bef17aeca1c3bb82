"""Which operators' jobs Berth can expand, and which workloads it must refuse."""

from __future__ import annotations

from collections.abc import Callable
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
    "serving.kserve.io": "InferenceService LLMInferenceService",
    "spark.apache.org": "SparkApplication SparkCluster",
    "sparkoperator.k8s.io": "SparkApplication ScheduledSparkApplication",
    "tekton.dev": "PipelineRun TaskRun",
    "workload.codeflare.dev": "AppWrapper",
    "mcad.ibm.com": "AppWrapper",
}
"""By API group, kinds that make Pods and may show no list of containers."""
_ONLY_SPEAK_OF_PODS = ("apiextensions.k8s.io", "kyverno.io")


def why_not_expanded(obj: Obj, api_version: str, kind: str) -> str:
    """For an object that nothing else reads. Nothing if it makes no Pods."""
    group = api_version.rpartition("/")[0]
    versions = [version for version, name in OPERATORS if name == kind and (kind != "Job" or "volcano" in group)]
    if versions:
        return f"Berth knows a {kind} as {' or '.join(versions)}, not as {api_version or 'one with no apiVersion'}"
    if kind in _OTHER_WORKLOADS.get(group, "").split() or (group not in _ONLY_SPEAK_OF_PODS and _has_containers(obj)):
        return f"Berth does not know which Pods a {kind} of {api_version} makes; give them as Jobs or Pods instead"
    return ""


def _has_containers(value: Any) -> bool:
    match value:
        case {"containers": [dict(), *_]} | {"container": {"image": str()}}:
            return True
        case dict():
            return any(map(_has_containers, value.values()))
        case list():
            return any(map(_has_containers, value))
    return False
