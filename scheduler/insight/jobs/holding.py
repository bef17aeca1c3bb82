"""What holds a Unit, in one word, from an attempt that has been made."""

from __future__ import annotations

from collections import Counter

from scheduler.actions.room import Room
from scheduler.actions.trial import Trial
from scheduler.batch.quotas import quotas_of
from scheduler.batch.reservations import reservations_of
from scheduler.framework.proposal import Proposal


def what_holds(trial: Trial, proposal: Proposal) -> str:
    """Nothing for a Unit that starts now, or else one of these:

    podgroup, members, quota, share, policy, preemption, moves, reservation, topology, constraints, room.
    """
    unit, gang = trial.unit, trial.unit.gang
    if proposal.placements:
        return ""
    if gang is not None and not gang.exists:
        return "podgroup"
    if len(unit.members) < unit.minimum or Counter(unit.min_tasks) - Counter(pod.task for pod in unit.pods):
        return "members"
    if proposal.moves:
        return "moves"
    if proposal.victims or proposal.holds:
        return "preemption"
    if trial.refusal is not None:
        status, quotas = trial.refusal[1], quotas_of(trial.cluster)
        if status.is_over_quota:
            return "quota"
        if quotas and any(quotas.set_aside(unit.team, resource) for resource in status.lacking):
            return "share"
        return "room" if gang and gang.min_resources else "policy"
    room = trial.room or Room(unit.pods, trial.profiles)
    if gang and gang.topology_key and not trial.cluster.label(gang.topology_key).codes.any():
        return "topology"
    if room.within(()) < unit.minimum:
        return "room" if all(room.allowed(role).any() for role in room.roles) else "constraints"
    if (reservations := reservations_of(trial.cluster)) and reservations.binding(unit.lead):
        return "reservation"
    return "topology" if gang and gang.topology_key else "constraints"
