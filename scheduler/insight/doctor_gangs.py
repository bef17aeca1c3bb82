"""Gangs that are broken, divided between schedulers, or without a PodGroup."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterator

from scheduler.batch.gangs import Gangs, gangs_of
from scheduler.batch.groups import Groups
from scheduler.gpus.supply import names_gpus
from scheduler.insight.doctor_finding import PATIENCE_SECONDS, Finding
from scheduler.insight.text import some_of
from scheduler.kube.client import Client
from scheduler.kube.errors import ApiError
from scheduler.objects.groups.gang import Gang
from scheduler.objects.meta import seconds_of
from scheduler.objects.pod import Pod
from scheduler.scene.live import Live
from scheduler.scene.scene import Scene


def examine_gangs(
    scene: Scene, now: float, namespace: str | None, fitting: Collection[str], live: Live | None
) -> Iterator[Finding]:
    """`fitting` are the UIDs of the pending Pods that could start now. The gangs must have been enqueued."""
    if (gangs := gangs_of(scene.cluster)) is None:
        return
    members, orphans = defaultdict[str, list[Pod]](list), dict[str, list[Pod]]()
    for pod in map(scene.engine.intake.resolved, (*scene.cluster.pods.values(), *scene.pending.values())):
        if pod.group and namespace in (None, pod.namespace):
            members[pod.group].append(pod)
    for key, everyone in sorted(members.items()):
        staying = sorted((pod for pod in everyone if not pod.terminating), key=lambda pod: pod.name)
        if (gang := gangs.by_key.get(key)) is not None:
            if _is_broken(gangs, gang) and not _is_on_its_way(gangs, gang, everyone, now, fitting):
                yield _broken(gangs, gang, staying)
            yield from _divided(gangs, gang, staying)
        elif running := [pod for pod in staying if pod.node_name and scene.profile_of(pod).context.gathering]:
            orphans[key] = running
    if orphans and live is not None and _are_hidden(live, gangs.groups):
        text = "Gangs were not checked, since you may not list PodGroups."
        yield Finding("missing-podgroup", "note", text, "It takes the RBAC right to list podgroups in all namespaces.")
    else:
        yield from (_orphaned(key, pods) for key, pods in orphans.items())


def _is_broken(gangs: Gangs, gang: Gang) -> bool:
    is_short = bool(gangs.placed(gang) and gangs.missing(gang))
    return is_short and not (gang.survives_losses or gangs.is_finishing(gang))


def _is_on_its_way(gangs: Gangs, gang: Gang, members: list[Pod], now: float, fitting: Collection[str]) -> bool:
    """Its controller has had no time to answer the loss of a member, or its rest has room and has not waited long."""
    losses = [seconds_of(pod.deleted_at) for pod in members if pod.terminating]
    losses += [each.finished for _, each in gangs.ended(gang)]
    if now - max(losses, default=-math.inf) < PATIENCE_SECONDS:
        return True
    latest = max(seconds_of(stamp) for pod in members for stamp in (pod.created, pod.bound_at, pod.started))
    return now - latest < PATIENCE_SECONDS and any(pod.uid in fitting for pod in members)


def _broken(gangs: Gangs, gang: Gang, members: list[Pod]) -> Finding:
    placed, missing = [pod for pod in members if pod.node_name], gangs.missing(gang)
    gpus = sum(amount for pod in placed for name, amount in pod.requests.items() if _is_of_a_gpu(name))
    claims = sum(len(pod.resource_claims) for pod in placed)
    held = " and ".join(f"{count} {what}" for count, what in ((gpus, "GPU(s)"), (claims, "DRA claim(s)")) if count)
    pending = len(members) - len(placed)
    text = (
        f"Gang {gang.key} is {missing} below its minimum of {gang.min_member}, with {pending} Pod(s) Pending, "
        f"and holds {held or 'no GPU'} with {some_of([pod.name for pod in placed], 3)}."
    )
    namespace, _, name = gang.key.partition("/")
    fix = f"`berth explain -n {namespace} podgroup/{name}` says what holds the rest"
    fix = fix if pending >= missing else "See why its controller makes no more Pods"
    fix += ". Or delete the job; Coscheduling's brokenGangGraceSeconds evicts such gangs by itself."
    return Finding("broken-gang", "problem" if held else "note", text, fix, _named(gang.key, placed))


def _is_of_a_gpu(resource: str) -> bool:
    return names_gpus(resource) or resource.startswith(("nvidia.com/mig-", "nvidia.com/gpu."))


def _divided(gangs: Gangs, gang: Gang, members: list[Pod]) -> Iterator[Finding]:
    """Profiles that gather gangs share one queue, so a gang may be spread over those."""
    by_scheduler = defaultdict[str, list[str]](list)
    for pod in members:
        by_scheduler[pod.scheduler_name].append(pod.name)
    if len(by_scheduler) > 1 and not by_scheduler.keys() <= gangs.profiles:
        names = "; ".join(f"{name} for {some_of(pods, 3)}" for name, pods in sorted(by_scheduler.items()))
        text = f"The members of gang {gang.key} have different schedulerNames, so nobody starts them together: {names}."
        right = min(gangs.profiles & by_scheduler.keys() or gangs.profiles)
        fix = f"Set schedulerName: {right} in every Pod template of the job, and create it again."
        objects = _named(gang.key, members)
        # As when a helper that its operator makes later has no schedulerName.
        has_one_start = all(pod.node_name for pod in members) and any(
            len(pods) >= gang.min_member for name, pods in by_scheduler.items() if name in gangs.profiles
        )
        is_harmless = gang.min_member <= 1 or has_one_start
        yield Finding("mixed-schedulers", "note" if is_harmless else "problem", text, fix, objects)


def _orphaned(key: str, running: list[Pod]) -> Finding:
    text = (
        f"The PodGroup {key} does not exist, and {some_of([pod.name for pod in running], 3)} run as its members. "
        "Preemption takes them one by one, and a replacement would not start."
    )
    return Finding("missing-podgroup", "problem", text, "Create the PodGroup, or end the job.", _named(key, running))


def _named(key: str, pods: list[Pod]) -> list[str]:
    return [f"PodGroup/{key}", *(f"Pod/{pod.key}" for pod in pods)]


def _are_hidden(live: Live, groups: Groups) -> bool:
    """A kind that may not be listed is loaded as one with no objects."""

    async def is_forbidden(client: Client, path: str) -> bool:
        try:
            await client.get(f"{path}?limit=1")
        except ApiError as error:
            return error.status == 403
        return False

    async def ask(client: Client) -> bool:
        return all([await is_forbidden(client, store.kind.path()) for store in groups.stores])

    return not groups.by_key and live.ask(ask)
