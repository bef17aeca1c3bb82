"""Whether a job could not start on these nodes even if its quota let it, and nothing but their daemons ran."""

from __future__ import annotations

from collections import Counter

import numpy as np

from scheduler.actions.place import place
from scheduler.actions.room import Room
from scheduler.actions.search import Search
from scheduler.actions.trial import Steps, Trial
from scheduler.batch.claimed import is_of_devices
from scheduler.batch.gangs import gangs_of
from scheduler.batch.promises import Promises
from scheduler.cache.transaction import Transaction
from scheduler.framework.proposal import Proposal
from scheduler.framework.unit import Unit
from scheduler.insight.jobs.changes import faults_of, repair, uncordon
from scheduler.insight.jobs.holding import best_fit, is_stopped_by_amounts, search_for
from scheduler.insight.jobs.what_if import Job
from scheduler.scene.scene import Scene


def lack_for_min_resources(trial: Trial, room: Room, when_empty: bool = False) -> Counter[str]:
    promises, gang, lacks = trial.cluster.shared.get(Promises), trial.unit.gang, Counter[str]()
    for resource, wanted in promises.outstanding(gang).items() if promises and gang else ():
        if not is_of_devices(resource):
            masks = [room.allowed(role) for role in room.roles if resource in dict(role.needs)]
            column = trial.cluster.resources[resource]
            there = column.allocatable if when_empty else column.free.clip(0)
            lacks[resource] = wanted - sum((there[np.logical_or.reduce(masks)] if masks else there).tolist())
    return +lacks


def is_too_large(trial: Trial) -> bool:
    """By amounts alone, which is quick."""
    search = search_for(trial)
    fit = best_fit(search, when_empty=True)
    return fit < trial.unit.minimum or bool(lack_for_min_resources(trial, search.room, when_empty=True))


def can_never_fit(job: Job, index: int) -> bool:
    """Nodes that are cordoned or out of order may come back, and a gang that has begun may start afresh."""
    with job.what_if() as case:
        cluster, unit, gangs = case.cluster, case.units[index], gangs_of(case.cluster)
        uncordon(case, [node for node in cluster.node_by_uid.values() if node.unschedulable])
        repair(case, list(filter(faults_of, cluster.node_by_uid.values())))
        begun = list(gangs.placed(unit.gang).values()) if gangs and unit.gang else []
        case.end(begun)
        unit.members |= {pod.uid: case.scene.pending_here(pod) for pod in begun}
        unit.minimum, unit.has_begun = unit.minimum + len(begun), False
        if is_too_large(Trial(unit, case.scene.engine.profiles)):
            return True
        case.end([pod for pod in cluster.pods.values() if not pod.stays_put])
        transaction = case.undo.enter_context(Transaction(cluster))
        for uid in list(cluster.holds.pods):
            transaction.release(uid)
        return fails_for_the_nodes(case.scene, unit)


def fails_for_the_nodes(scene: Scene, unit: Unit) -> bool:
    """False too where the cause may lie elsewhere than in the nodes: in a claim, a policy or an outside service."""
    if any(pod.resource_claims or pod.volumes or pod.constraints.affinity for pod in unit.pods):
        return False
    fails = False

    def alone(trial: Trial, search: Search | None) -> Steps[Proposal | None]:
        nonlocal fails
        with trial.fork(looks_ahead=True) as ahead:
            ahead.refusal = None
            found = yield from place(ahead, search and Search(ahead))
        is_refused = any(hook.name in ahead.blockers for hook in trial.profile.admit)
        fails = found is None and not is_refused and (ahead.fit > 0 or is_stopped_by_amounts(ahead))
        return found

    scene.propose(unit, [alone])
    return fails
