"""What holds a Unit, in one word, and by how much, from an attempt that has been made."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

import numpy as np

from scheduler.actions.room import Role, Room, Split
from scheduler.actions.search import Search
from scheduler.actions.shortfall import shortfalls
from scheduler.actions.trial import Trial
from scheduler.batch.promises import Promises
from scheduler.batch.quotas import quotas_of
from scheduler.batch.reservations import reservations_of
from scheduler.batch.teams import teams_of
from scheduler.framework.plugin import Reads
from scheduler.framework.proposal import Proposal
from scheduler.framework.status import Status
from scheduler.framework.unit import Unit


def what_holds(trial: Trial, proposal: Proposal) -> str:
    """Nothing for a Unit that starts now, or else one of these. The cluster must be as the attempt found it.

    podgroup, members, quota, share, policy, preemption, moves, reservation, topology, constraints, room.
    """
    unit, gang = trial.unit, trial.unit.gang
    if proposal.placements:
        return ""
    if gang is not None and not gang.exists:
        return "podgroup"
    if missing_members(unit):
        return "members"
    if held_nodes(trial, proposal):
        return "moves" if proposal.moves else "preemption"
    if trial.refusal is not None:
        return _of_a_refusal(trial, trial.refusal[1])
    if gang and gang.topology_key and not trial.cluster.label(gang.topology_key).codes.any():
        return "topology"
    search = search_for(trial)
    room = search.room
    if any(_is_kept_off(trial, room, role) for role in room.roles) or any(pod.refusal for pod in unit.pods):
        return "constraints"
    if room.within(()) < unit.minimum:
        return "share" if _is_lent_out(trial, search) else "room"
    if best_fit(search) < unit.minimum:
        return "topology"
    if _is_kept_for_others(trial, room):
        return "reservation"
    return "room" if is_stopped_by_amounts(trial) else "constraints"


def _is_kept_off(trial: Trial, room: Room, role: Role) -> bool:
    """It may use none of the nodes that are large enough for it, or none at all."""
    nodes, resources = room.inside(role, ()), trial.cluster.resources
    large = np.logical_and.reduce([nodes, *(resources[name].allocatable >= amount for name, amount in role.needs)])
    wanted = large if large.any() else nodes
    return bool(wanted.any() and not (wanted & room.allowed(role)).any())


def is_stopped_by_amounts(trial: Trial) -> bool:
    """On the nodes that its Pods may use."""
    return trial.blockers <= {
        each.name for each in trial.profile.filter if each.plugin.filter_reads is not Reads.ANYTHING
    }


def held_nodes(trial: Trial, proposal: Proposal) -> Mapping[str, str]:
    """By UID, where it will start once the Pods that are in its way have left."""
    if proposal.placements:
        return {}
    return trial.transaction.homes if proposal.holds is None else proposal.holds


def missing_members(unit: Unit) -> int:
    return max(unit.minimum - len(unit.members), missing_tasks(unit).total(), 0)


def missing_tasks(unit: Unit) -> Counter[str]:
    return Counter(unit.min_tasks) - Counter(pod.task for pod in unit.pods)


def search_for(trial: Trial) -> Search:
    """For its bounds, which a lone Pod's attempt does not work out."""
    return Search(Trial(trial.unit, trial.profiles))


def best_fit(search: Search, when_empty: bool = False) -> int:
    """At most so many of its members fit in one domain."""
    emptied = np.ones_like(search.room.allowed(search.room.roles[0])) if when_empty else None
    if search.home:
        return search.room.within(search.home, emptied)
    keys = search.topology.required
    return next(search.room.split((), Split(keys), emptied), (0,))[0] if keys else search.room.within((), emptied)


def lack_of_room(trial: Trial, search: Search) -> dict[str, int]:
    return {each.resource: each.amount for each in shortfalls(trial, search)}


def _of_a_refusal(trial: Trial, status: Status) -> str:
    unit, quotas = trial.unit, quotas_of(trial.cluster)
    if status.is_over_quota:
        return "quota"
    if quotas and any(quotas.set_aside(unit.team, resource) for resource in status.lacking):
        return "share"
    gathering = trial.profile.context.gathering
    return "room" if gathering and trial.refusal and trial.refusal[0] == gathering.plugin else "policy"


def _is_lent_out(trial: Trial, search: Search) -> bool:
    """Other teams have borrowed all that it lacks, and its own team's min or share gives it no claim to that."""
    quotas, team = quotas_of(trial.cluster), trial.unit.team
    if quotas is None or (own := quotas.of(team)) is None or trial.guaranteed:
        return False
    lacks = lack_of_room(trial, search)
    if not lacks or best_fit(search, when_empty=True) < trial.unit.minimum:
        return False
    borrowed = sum((+quotas.borrowed(other) for other in quotas.by_team if other != team), Counter[str]())
    has_terms = teams_of(trial.cluster) is not None or not own.min.keys().isdisjoint(lacks)
    return has_terms and all(borrowed[resource] >= amount for resource, amount in lacks.items())


def _is_kept_for_others(trial: Trial, room: Room) -> bool:
    """By a reservation, or for the members of another job that are still to come."""
    reservations, promises = reservations_of(trial.cluster), trial.cluster.shared.get(Promises)
    for role in room.roles:
        pod = role.pods[0]
        if promises and any(pod.requests.keys() & each.amounts.keys() for each in promises.before(pod)):
            return True
        if reservations is not None:
            delayed = (each for each in reservations.binding(pod) if not reservations.ends_in_time(pod, each))
            if room.slots(role, ())[reservations.all_rows(delayed)].any():
                return True
    return False
