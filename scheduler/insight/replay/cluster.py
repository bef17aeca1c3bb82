"""The cluster that a history runs on: a snapshot's nodes and policies, without its workloads."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import msgspec

from scheduler.batch.quotas import quotas_of
from scheduler.formats.nearest import did_you_mean
from scheduler.framework.profile import Profile
from scheduler.insight.replay.jobs import Job
from scheduler.insight.replay.objects import dns_labels, empty_quota
from scheduler.insight.text import some_of
from scheduler.objects.meta import OwnerReference, Struct
from scheduler.scene.manifests import InsightError, Item
from scheduler.scene.scene import Scene

_OF_WORKLOADS = ("PodGroup", "ResourceClaim", "PodDisruptionBudget")


class _Owners(Struct):
    owner_references: list[OwnerReference] | None = None


class _Owned(Struct):
    metadata: _Owners


def load_cluster(scene: Scene, items: Sequence[Item]) -> None:
    kept = [item for item in items if item.kind != "Pod" or _belongs_to_its_node(item)]
    if left_out := len(items) - len(kept):
        scene.note(f"{left_out:,} Pod(s) of the cluster are left out; only those of DaemonSets and static ones stay")
    scene.load(item for item in kept if item.kind not in _OF_WORKLOADS)
    if not len(scene.cluster.all_rows):
        raise InsightError("the cluster has no node to replay the jobs on")


def _belongs_to_its_node(pod: Item) -> bool:
    try:
        owners = msgspec.json.decode(pod.raw, type=_Owned).metadata.owner_references
    except msgspec.ValidationError as error:
        raise InsightError(f"{pod.where()}: this Pod cannot be read: {error}") from None
    return any(owner.kind in ("DaemonSet", "Node") for owner in owners or ())


def capacity_of(scene: Scene) -> Counter[str]:
    """Of the nodes that are not cordoned."""
    total = Counter[str]()
    for node in scene.cluster.node_by_uid.values():
        total.update({} if node.unschedulable else node.allocatable)
    return total


def profile_for(scene: Scene, jobs: Sequence[Job]) -> Profile:
    """The first. Raises InsightError if it cannot run these jobs."""
    profile, *others = scene.engine.profiles.values()
    if others and scene.setup.config is not None:
        scene.note(f"the jobs go to the first profile, {profile.name}")
    if profile.context.gathering is None and (gang := next((job for job in jobs if job.pods > 1), None)):
        raise InsightError(
            f"{gang.where}: {gang.name} is a gang of {gang.pods} Pods, which the profile {profile.name} would not "
            "start together; enable Coscheduling in it"
        )
    return profile


def check_priorities(scene: Scene, jobs: Sequence[Job]) -> None:
    known = {each["metadata"]["name"] for each in scene.objects["PriorityClass"]}
    for job in jobs:
        if isinstance(name := job.priority, str) and name not in known:
            hint = did_you_mean(name, known)
            raise InsightError(f"{job.where}: column priority: the cluster has no PriorityClass {name}{hint}")


def add_teams(scene: Scene, jobs: Sequence[Job], default_namespace: str) -> dict[str, str]:
    """Returns the namespace of each team."""
    teams = sorted({job.team for job in jobs})
    namespaces = dict(zip(teams, dns_labels([team or default_namespace for team in teams], "team"), strict=True))
    for namespace in namespaces.values():
        scene.ensure_namespace(namespace)
    if renamed := [f"{team} is {name}" for team, name in namespaces.items() if team and team != name]:
        scene.note(f"as a namespace, {some_of(renamed)}")
    quotas = quotas_of(scene.cluster)
    if quotas is not None and any(teams):
        lacking = [name for name in namespaces.values() if quotas.of(name) is None]
        for namespace in lacking:
            scene.add(empty_quota(namespace))
        if lacking:
            scene.note(f"teams with no ElasticQuota get one of equal weight, with no min or max: {some_of(lacking)}")
    return namespaces
