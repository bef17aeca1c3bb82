"""Turns an operator's job into one Workload for each of its roles."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Mapping

from scheduler.batch.gangs import gangs_of
from scheduler.batch.limits import JOB
from scheduler.batch.volcano import volcano_of
from scheduler.engine.engine import Engine
from scheduler.scene.defaults import Obj
from scheduler.scene.operators.kinds import OPERATORS
from scheduler.scene.operators.roles import Job, Role, Surroundings
from scheduler.scene.workloads import Workload


class RoleWorkload(Workload):
    def __init__(self, job: Job, role: Role, where: Callable[[], str]) -> None:
        self._role, self.source = role, job.obj
        spec = {"replicas": role.replicas, "template": role.template, "volumeClaimTemplates": role.claim_templates}
        meta = {"name": role.name, "namespace": job.namespace}
        super().__init__({"kind": job.title.partition("/")[0], "metadata": meta, "spec": spec}, where)
        self.job = job.title

    def _owner(self) -> Obj:
        return self._role.owner

    def _identity(self, index: int, node_name: str) -> Obj:
        name, labels = self._role.pod_name(index), self._labels | self._role.labels_of(index)
        return {"name": name, "uid": f"new/{self.job}/{self.namespace}/{self.name}/{index}", "labels": labels}

    def among(self, names: Collection[str]) -> set[int]:
        return {index for index in range(self.replicas) if self._role.pod_name(index) in names}


def surroundings(engine: Engine, objects: Mapping[str, list[Obj]], note: Callable[[str], None]) -> Surroundings:
    cluster, gangs = engine.cluster, gangs_of(engine.cluster)
    return Surroundings(
        gang_schedulers=[name for name, profile in engine.profiles.items() if profile.context.gathering],
        serves_volcano=volcano_of(cluster) is not None,
        reads_time_limits=JOB in cluster.stores,
        objects=objects,
        gangs=gangs.by_key if gangs else {},
        note=note,
    )


def expand(obj: Obj, where: Callable[[], str], around: Surroundings) -> tuple[list[Workload], list[Obj]]:
    """Also the objects that the operator would make beside the Pods. Raises as Workload does."""
    kind = "VolcanoJob" if obj["kind"] == "Job" else obj["kind"]
    job = Job(obj, f"{kind}/{obj['metadata']['name']}", around)
    OPERATORS[obj["apiVersion"], obj["kind"]](job)
    for name, times in Counter(role.name for role in job.roles).items():
        if times > 1:
            raise ValueError(f"two of its roles have the name {name}")
    if not (roles := _made(job)):
        job.note("has no Pods")
    return [RoleWorkload(job, role, where) for role in roles], job.objects


def _made(job: Job) -> list[Role]:
    """Pods that wait for others are never made if those wait for them in turn."""
    roles = [role for role in job.roles if role.replicas]
    minimums = {each["metadata"]["name"]: each["spec"].get("minMember", 0) for each in job.objects}
    at_first = Counter[str]()
    for role in roles:
        if role.group and not role.comes_later:
            at_first[role.group] += role.replicas
    for group, pods in at_first.items():
        written = job.around.gangs.get(f"{job.namespace}/{group}")
        least = minimums.get(group) or (written.min_member if written else 0)
        if pods < least and (stuck := [role for role in roles if role.comes_later and role.group == group]):
            job.note(
                f"can never start: its gang needs {least} Pods, and its operator makes those of {stuck[0].name} "
                f"only once the first {pods} have started; lower that minimum to {pods}, or have all made at once"
            )
            return [role for role in roles if not role.comes_later]
    if any(role.comes_later for role in roles):
        job.note("has Pods that are made only once others are ready or done; all are taken to run at once")
    return roles
