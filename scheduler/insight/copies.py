"""How many whole copies of a job with several roles fit, without evicting anything."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import msgspec

from scheduler.batch.gangs import gangs_of
from scheduler.cache.transaction import Transaction
from scheduler.insight.capacity import Capacity
from scheduler.insight.starting import new_pod, start_alone, start_gangs
from scheduler.objects.pod import Pod
from scheduler.scene.manifests import InsightError
from scheduler.scene.scene import Scene
from scheduler.scene.workloads import MOST_PODS, Workload


def copies(scene: Scene, roles: Sequence[Workload], most: int, progress: Callable[[str], None]) -> Capacity:
    size, first = sum(role.replicas for role in roles), roles[0]
    if size > MOST_PODS:
        raise InsightError(f"the workloads have more Pods than the limit of {MOST_PODS:,}")
    name = first.job.partition("/")[2] if first.source else first.group or first.name
    answer = Capacity(workload=f"{first.namespace}/{name}", replicas=0, pods_per_replica=size)
    placed = Counter[str]()
    scene.enqueue()
    with Transaction(scene.cluster) as transaction:
        for pods in _copies(scene, roles):
            nodes, answer.message = _start(scene, transaction, pods)
            answer.at_least = not answer.message
            if answer.message or answer.replicas >= most or placed.total() >= MOST_PODS:
                break
            placed.update(nodes)
            answer.replicas += 1
            progress(f"{answer.replicas:,} copies fit so far")
    answer.nodes = dict(placed.most_common())
    return answer


def _copies(scene: Scene, roles: Sequence[Workload]) -> Iterator[list[Pod]]:
    """Many are made at a time, since after each new PodGroup an attempt looks at all the gangs that are placed."""
    number = int(_exists(scene, roles))
    while True:
        batch = range(number, number := number + 1 + number // 8)
        yield from [_copy(scene, roles, each) for each in batch]


def _exists(scene: Scene, roles: Sequence[Workload]) -> bool:
    """Then even the first copy needs a name of its own."""
    groups = {f"{role.namespace}/{role.group}" for role in roles if role.group}
    everyone = (*scene.pending.values(), *scene.cluster.pods.values(), *scene.finished.values())
    return any(map(scene.existing, roles)) or any(pod.group in groups for pod in everyone)


def _start(scene: Scene, transaction: Transaction, pods: Sequence[Pod]) -> tuple[list[str], str]:
    nodes, message = start_gangs(scene, transaction, pods)
    for pod in () if message else pods:
        if pod.uid not in nodes:
            nodes[pod.uid], message = start_alone(scene, transaction, pod)
            if message:
                return [], f"{pod.key}: {message}"
    return list(nodes.values()), message


def _copy(scene: Scene, roles: Sequence[Workload], number: int) -> list[Pod]:
    if not number:
        return [new_pod(scene, role, index) for role in roles for index in range(role.replicas)]
    suffix, pods = f"-copy-{number}", list[Pod]()
    for job in {role.job: role for role in roles}.values():
        if (source := job.source) is None:
            pods += [new_pod(scene, job, number * job.replicas + index) for index in range(job.replicas)]
            continue
        renamed = source | {"metadata": source["metadata"] | {"name": source["metadata"]["name"] + suffix}}
        for role in scene.roles_of(renamed, job.where, lambda text: None):
            pods += [new_pod(scene, role, index) for index in range(role.replicas)]
    # An operator names the PodGroups that it makes after the copy. Those that were written by hand are copied here.
    written = {f"{role.namespace}/{role.group}" for role in roles} & {pod.group for pod in pods}
    for key in written:
        _copy_group(scene, key, suffix)
    return [_in_copied_group(pod, suffix) if pod.group in written else pod for pod in pods]


def _copy_group(scene: Scene, key: str, suffix: str) -> None:
    gangs = gangs_of(scene.cluster)
    for store in gangs.groups.stores if gangs else ():
        if (group := store.get(key)) is not None:
            meta = group.metadata
            meta = msgspec.structs.replace(meta, name=meta.name + suffix, uid=meta.uid + suffix)
            scene.engine.apply(store.kind, msgspec.structs.replace(group, metadata=meta), b"")


def _in_copied_group(pod: Pod, suffix: str) -> Pod:
    group = pod.group + suffix
    return msgspec.structs.replace(pod, group=group, membership=pod.membership and pod.membership._replace(group=group))
