"""What the PodGroups, ElasticQuotas and Queues are to be told: their status, and what is wrong with them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from scheduler.batch.gangs import Gangs, gangs_of
from scheduler.batch.quotas import quotas_of
from scheduler.batch.tree import team_of_queue
from scheduler.batch.volcano import volcano_of
from scheduler.cache.cluster import Cluster
from scheduler.objects.groups.gang import Gang, Group, Standing, Status
from scheduler.objects.meta import Kind, Object


class Problem(NamedTuple):
    kind: Kind[Any]
    subject: Object
    reason: str
    text: str


def status_of_group(cluster: Cluster, gangs: Gangs, group: Group, now: str) -> Status:
    gang, volcano = gangs.by_key[group.key], volcano_of(cluster)
    if group.is_shared and not gangs.is_ours(gang):
        return {}
    pending, placed = gangs.pending(gang), {uid: cluster.pods[uid].phase for uid in gangs.placed(gang)}
    ended = dict(gangs.ended(gang))
    phases = dict.fromkeys(pending, "Pending") | placed | {uid: each.phase for uid, each in ended.items()}
    counted = (placed.keys() - cluster.assumed) | {uid for uid, each in ended.items() if each.has_done_its_part}
    told = (pod.condition for uid, pod in pending.items() if uid not in placed and not (pod.terminating or pod.gates))
    refusal = next((each for each in told if each is not None and each.reason != "SchedulingGated"), None)
    standing = Standing(
        phases=Counter(phases.values()),
        has_minimum=len(counted) >= max(gang.min_member, 1),
        reason=refusal.reason if refusal else "",
        message=refusal.message if refusal else "",
        was_preempted=gang.key in gangs.preempted,
        obstacle=volcano.obstacle(gang) if volcano and gang.queue else "",
        now=now,
    )
    return group.wanted_status(standing)


def problems(cluster: Cluster) -> Iterator[Problem]:
    gangs, quotas, volcano = gangs_of(cluster), quotas_of(cluster), volcano_of(cluster)
    for store in gangs.groups.stores if gangs else ():
        for group in store.values():
            if gangs and (text := "; ".join(_of_group(cluster, gangs, group, gangs.by_key[group.key]))):
                yield Problem(store.kind, group, "FieldIgnored", text)
    for queue in volcano.queues.values() if volcano else ():
        if volcano and (text := "; ".join(volcano.problems_of_queue(queue))):
            yield Problem(volcano.queues.kind, queue, "FieldIgnored", text)
    for store in quotas.stores if quotas else ():
        for each in store.values():
            team = each.metadata.namespace or team_of_queue(each.key)
            if quotas and (quota := quotas.of(team)) is not None:
                found = {"ContradictoryQuota": quota.problems, "InvalidTeam": quotas.team_problems(team)}
                yield from (Problem(store.kind, each, why, "; ".join(texts)) for why, texts in found.items() if texts)


def _of_group(cluster: Cluster, gangs: Gangs, group: Group, gang: Gang) -> Iterator[str]:
    if (holding := gangs.groups.holding(group.key)) is not None and holding.metadata.uid != group.metadata.uid:
        yield "its spec is ignored: a PodGroup of another API has the same name"
        return
    if gang.problems and (not group.is_shared or gangs.is_ours(gang)):
        yield from gang.problems
    if gang.queue and (volcano := volcano_of(cluster)) is not None:
        yield from volcano.problems_of_gang(gang)
