"""Which Pods are those of a job."""

from __future__ import annotations

from typing import NamedTuple

from scheduler.batch.gangs import gangs_of
from scheduler.objects.pod import Pod
from scheduler.scene.scene import Scene


class _Owner(NamedTuple):
    kind: str
    short_names: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    """Those in which its operator writes its name on Pods that it owns only by way of other objects."""


_OWNERS = (
    _Owner("PodGroup", ("pg", "pgs")),
    _Owner("Job"),
    _Owner("CronJob", ("cj",)),
    _Owner("Deployment", ("deploy",)),
    _Owner("ReplicaSet", ("rs",)),
    _Owner("ReplicationController", ("rc",)),
    _Owner("StatefulSet", ("sts",)),
    _Owner("DaemonSet", ("ds",)),
    _Owner("VolcanoJob", ("vcjob", "vcjobs", "vj")),
    _Owner("JobSet", ("js",), ("jobset.sigs.k8s.io/jobset-name",)),
    _Owner("TrainJob", (), ("jobset.sigs.k8s.io/jobset-name",)),
    _Owner("LeaderWorkerSet", ("lws",), ("leaderworkerset.sigs.k8s.io/name",)),
    _Owner("MPIJob", (), ("training.kubeflow.org/job-name",)),
    _Owner("RayCluster", (), ("ray.io/cluster",)),
    _Owner("RayJob"),
    _Owner("RayService"),
    _Owner("SparkApplication", ("sparkapp",), ("sparkoperator.k8s.io/app-name",)),
    *(_Owner(f"{framework}Job") for framework in ("PyTorch", "TF", "XGBoost", "Paddle", "JAX", "MX")),
)
_BY_NAME = {name: each for each in _OWNERS for name in (each.kind.lower(), f"{each.kind.lower()}s", *each.short_names)}
_VOLCANO = "batch.volcano.sh"


def known_kind(word: str) -> str:
    """The kind that kubectl's word stands for, such as `sts` or `jobs.batch`, or nothing."""
    name, _, group = word.lower().partition(".")
    if name in ("job", "jobs") and group.endswith(_VOLCANO):
        return "VolcanoJob"
    return _BY_NAME[name].kind if name in _BY_NAME else ""


def pods_of_job(scene: Scene, kind: str, namespace: str, name: str) -> list[Pod]:
    """Pending, placed and finished. `kind` is as kubectl takes it, or any that Pods name as their controller's."""
    everyone = (*scene.pending.values(), *scene.cluster.pods.values(), *scene.finished.values())
    here = (scene.engine.intake.resolved(pod) for pod in everyone if pod.namespace == namespace)
    known, word = known_kind(kind), kind.lower().partition(".")[0]
    if known:
        return [pod for pod in here if (known, name) in owners_of(pod)]
    return [
        pod
        for pod in here
        if any(own == name and word in (each.lower(), f"{each.lower()}s") for each, own in owners_of(pod))
    ]


def names_of_jobs(scene: Scene, kind: str) -> list[tuple[str, str]]:
    """The namespace and name of each of a known kind that has Pods, and of each PodGroup that has none."""
    everyone = map(scene.engine.intake.resolved, (*scene.pending.values(), *scene.cluster.pods.values()))
    found = {(pod.namespace, name) for pod in everyone for each, name in owners_of(pod) if each == kind}
    gangs = gangs_of(scene.cluster) if kind == "PodGroup" else None
    return sorted(found | {key.partition("/")[::2] for key in (gangs.by_key if gangs else ())})


def owners_of(pod: Pod) -> list[tuple[str, str]]:
    """Kinds and names. Only Pods are read, so further owners go by the names and labels that controllers give."""
    found = [("PodGroup", pod.group.partition("/")[2])] if pod.group else []
    found += [(each.kind, pod.labels[key]) for each in _OWNERS for key in each.labels if key in pod.labels]
    if (owner := pod.controller) is None:
        return found
    kind = "VolcanoJob" if owner.kind == "Job" and owner.api_version.startswith(_VOLCANO) else owner.kind
    found.append((kind, owner.name))
    stem, _, suffix = owner.name.rpartition("-")
    if kind == "ReplicaSet" and suffix == pod.labels.get("pod-template-hash"):
        found.append(("Deployment", stem))
    elif kind == "Job" and suffix.isdecimal() and len(suffix) >= len("29000000"):  # Minutes since the epoch.
        found.append(("CronJob", stem))
    elif kind == "RayCluster" and len(suffix) == len("x7k2p"):
        found += [(each, stem.removesuffix("-raycluster")) for each in ("RayJob", "RayService")]
    if (origin := pod.labels.get("ray.io/originated-from-cr-name")) is not None:
        found.append((pod.labels.get("ray.io/originated-from-crd", ""), origin))
    return found
