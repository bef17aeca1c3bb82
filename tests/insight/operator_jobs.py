"""Operators' jobs, as people write them."""

from tests.batch.scenes import CONFIG
from tests.harness import node

GPU = "nvidia.com/gpu"
RACK = "example.com/rack"


def gpu_nodes(*gpus, racks=""):
    return [
        node(f"n{i}", {GPU: str(each), "cpu": "64"}, {RACK: racks[i]} if racks else {}) for i, each in enumerate(gpus)
    ]


def with_volcano(cli):
    args = [{"name": "Coscheduling", "args": {"replaceVolcano": True}}]
    profile = CONFIG["profiles"][0] | {"pluginConfig": args}
    return cli.config(profiles=[profile, profile | {"schedulerName": "volcano"}])


def template(gpus=1, labels=None, container="main", **spec):
    containers = [{"name": container, "image": "train", "resources": {"limits": {GPU: gpus} if gpus else {"cpu": 1}}}]
    return {"metadata": {"labels": labels or {}}, "spec": {"schedulerName": "berth", "containers": containers, **spec}}


def custom(api_version, kind, spec, name="j", **meta):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **meta}, "spec": spec}


def kubeflow(kind="PyTorchJob", field="pytorchReplicaSpecs", version="v1", pods=None, more=None, **roles):
    specs = {name: {"replicas": replicas, "template": pods or template()} for name, replicas in roles.items()}
    return custom(f"kubeflow.org/{version}", kind, {field: specs, **(more or {})})


def mpi(version="v2beta1", workers=2, **more):
    return kubeflow("MPIJob", "mpiReplicaSpecs", version, more=more, Launcher=None, Worker=workers)


def ray_spec(*groups, **more):
    workers = [{"groupName": f"g{i}", "template": template(), **each} for i, each in enumerate(groups)]
    return {"headGroupSpec": {"template": template(0)}, "workerGroupSpecs": workers, **more}


def ray(kind, spec, gang=False):
    return custom("ray.io/v1", kind, spec, labels={"ray.io/gang-scheduling-enabled": "true"} if gang else {})


def replicated(name, replicas=None, pods=None, step="", after="", **spec):
    meta = {"labels": {"trainer.kubeflow.org/trainjob-ancestor-step": step} if step else {}}
    own = {"metadata": meta, "spec": {"template": pods or template(container="node"), **spec}}
    depends = [{"name": after, "status": "Ready"}] if after else None
    return {"name": name, "replicas": replicas, "template": own, "dependsOn": depends}


def job_set(*jobs, **meta):
    return custom("jobset.x-k8s.io/v1alpha2", "JobSet", {"replicatedJobs": list(jobs)}, **meta)


def leader_worker_set(replicas, size, annotations=None, more=None, **templates):
    own = {"size": size, "workerTemplate": template(), **templates}
    spec = {"replicas": replicas, "leaderWorkerTemplate": own, **(more or {})}
    return custom("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", spec, annotations=annotations)


def runtime(*jobs, kind="ClusterTrainingRuntime", **spec):
    jobs = list(jobs) or [replicated("node", step="trainer")]
    own = {"mlPolicy": {"numNodes": 1}, "template": {"spec": {"replicatedJobs": jobs}}, **spec}
    return custom("trainer.kubeflow.org/v1alpha1", kind, own, name="torch")


def train_job(trainer=None, kind=None, **spec):
    own = {"runtimeRef": {"name": "torch", "kind": kind}, "trainer": trainer, **spec}
    return custom("trainer.kubeflow.org/v1alpha1", "TrainJob", own)


def volcano_job(more=None, **tasks):
    listed = [{"name": name, "template": template(schedulerName=None), **each} for name, each in tasks.items()]
    return custom("batch.volcano.sh/v1alpha1", "Job", {"tasks": listed, **(more or {})})


def batch_job(name, parallelism, gpus=1, group="g", **spec):
    pods = template(gpus, {"scheduling.x-k8s.io/pod-group": group} if group else {}, **spec)
    return custom("batch/v1", "Job", {"parallelism": parallelism, "template": pods}, name)
