"""How much of a resource must come free, or be added, before a gang's minimum fits. It goes by amounts alone."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from scheduler.actions.cover import path_column
from scheduler.actions.room import Role
from scheduler.actions.search import Search
from scheduler.actions.trial import Trial
from scheduler.batch.gangs import gangs_of
from scheduler.cache.arrays import Ints
from scheduler.cache.resources import LIMIT
from scheduler.objects.pod import share

_MOST_SIZES = 4


class Shortfall(NamedTuple):
    resource: str
    amount: int = 0
    members: int = 0
    """How many have no room for want of it. If more than these do not fit, the amount is not all that they lack."""


def shortfalls(trial: Trial, search: Search) -> list[Shortfall]:
    """Of each resource that is enough to stop it, the scarcest first. With a topology key, in the nearest domain."""
    spare, found = len(trial.unit.members) - trial.unit.minimum, []
    for resource in search.room.rarest_first():
        sizes = {role: amount for role in search.room.roles for name, amount in role.needs if name == resource}
        lacks = []
        # Members of several sizes need at least what they would if none were larger than one of those sizes.
        for size in sorted(set(sizes.values()), reverse=True)[:_MOST_SIZES]:
            roles = [role for role, amount in sizes.items() if amount >= size]
            if (needed := sum(len(role.pods) for role in roles) - spare) > 0:
                lacks.append(_lack(trial, search, roles, resource, size, needed))
        if lacks and (lack := max(lacks)).amount:
            found.append(lack)
    return sorted(found, key=lambda each: -each.members) or _where_the_rest_is_free(trial, search)


def _where_the_rest_is_free(trial: Trial, search: Search) -> list[Shortfall]:
    """There is enough of each resource, but not on the same nodes. This is the first of which more would mend that."""
    room, needed = search.room, trial.unit.minimum
    if room.roles[1:] or room.within(()) >= needed:
        return []
    (role,), sizes = room.roles, dict(room.roles[0].needs)
    slots = {resource: room.slots(role, (), only=resource) for resource in sizes}
    for resource in room.rarest_first() if len(sizes) > 1 else ():
        others = np.minimum.reduce([each for other, each in slots.items() if other != resource])
        if (lack := _lack(trial, search, [role], resource, sizes[resource], needed, others)).amount:
            return [lack]
    return []


def _lack(
    trial: Trial, search: Search, roles: list[Role], resource: str, size: int, needed: int, others: Ints | None = None
) -> Shortfall:
    """What is left over on a node counts towards one more member, if the node is large enough for one more.

    `others` has for each row how many the other resources hold, and then only what can come free will do.
    """
    cluster, keys = trial.cluster, search.topology.required
    usable = np.logical_or.reduce([search.room.allowed(role) for role in roles])
    domains: Ints = np.zeros(cluster.size, dtype=np.int64)
    if search.home:
        usable &= search.room.inside(roles[0], search.home)
    elif keys:
        usable, domains = usable & (cluster.label(keys[-1]).codes != 0), path_column(cluster, keys).codes
    domains = domains[usable]
    slots, left = np.divmod(np.maximum(cluster.resources[resource].free[usable], 0), size)
    slots = slots if others is None else np.minimum(slots, others[usable])
    missing = np.maximum(needed - np.bincount(domains, np.minimum(slots, needed)).astype(np.int64), 0)
    if not (len(missing) and missing.all()):
        return Shortfall(resource)
    most = _beside_its_members(trial, resource)[usable] // size
    most = most if others is None else np.minimum(most, others[usable])
    too_small = np.bincount(domains, most) < needed
    if others is not None and too_small.all():
        return Shortfall(resource)
    partly = np.flatnonzero((left > 0) & (slots < most))
    partly = partly[np.lexsort((-left[partly], domains[partly]))]
    rank = np.arange(len(partly)) - np.searchsorted(domains[partly], domains[partly])
    partly = partly[rank < missing[domains[partly]]]
    lacks = missing * float(size) - np.bincount(domains[partly], left[partly], len(missing))
    nearest = int(np.lexsort((lacks, too_small))[0])
    members = missing.item(nearest)
    return Shortfall(resource, members * size - sum(left[partly[domains[partly] == nearest]].tolist()), members)


def _beside_its_members(trial: Trial, resource: str) -> Ints:
    """For each row, the most that could come free."""
    cluster, gang = trial.cluster, trial.unit.gang
    most, gangs = cluster.resources[resource].allocatable.copy(), gangs_of(cluster)
    for pod in gangs.placed(gang).values() if gangs and gang else ():
        row = cluster.row_of[pod.node_name]
        most[row] = max(most[row] - min(share(pod, resource), LIMIT), 0)
    return most
