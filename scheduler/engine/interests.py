"""Which changes a parked Unit hears of, and with whom it shares the hints, so that a change asks few of them."""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Iterator, Mapping
from typing import NamedTuple

import msgspec

from scheduler.actions.prospect import Fit, Prospect
from scheduler.actions.victims import evicts_by_priority
from scheduler.batch.claimed import is_of_devices
from scheduler.batch.quotas import quotas_of
from scheduler.batch.reservations import reservations_of
from scheduler.engine.queued import Queued
from scheduler.framework.profile import Profile
from scheduler.framework.proposal import Concern, Watch
from scheduler.framework.reservation import TURN_TO_RESERVE
from scheduler.objects.pod import Pod

NO_TEAM = ""


class Rejecter(NamedTuple):
    profile: str
    plugin: str
    is_common: bool = False
    """It stands for those of the plugin's hints that cannot tell a Pod from its `stand_in`."""


class Audience(NamedTuple):
    """The Pods whose changes reach a Rejecter's hints. Other kinds reach all."""

    team: str
    """Only this team's, if there is one."""
    concern: Concern | None
    for_a_guarantee: bool = False
    """The hints can help only by a Pod that leaves, and only if the Unit is then owed its room."""


class Interest(NamedTuple):
    watch: Watch
    likeness: Hashable
    """Units that agree in it share the hints' answers."""
    is_common: bool
    """Its Pod is a stand-in for those of all teams."""


def interests(unit: Queued, watch: Watch, profile: Profile, common: Collection[str]) -> Iterator[Interest]:
    """`common` are the names with hints that a stand-in can answer for."""
    pod, chances = watch.pod, watch.chances
    plugins = watch.plugins.intersection(common if may_share(unit, watch) else ())
    if not (plugins and watch.plugins == {TURN_TO_RESERVE}):  # That has no other hints.
        yield Interest(watch, (watch.shape or pod.shape(), *watch[1:]), False)
    if plugins:
        fit: Fit | None = chances.fit if isinstance(chances, Prospect) else None
        other = stand_in(pod, profile, is_timed=plugins != {TURN_TO_RESERVE})
        likeness = other.shape(), plugins, watch.tested, watch.concern, fit and fit.likeness
        yield Interest(Watch(other, plugins, watch.tested, watch.concern, fit), likeness, True)


def may_share(unit: Queued, watch: Watch) -> bool:
    pod, chances = watch.pod, watch.chances
    if pod.volumes or pod.resource_claims or pod.fields or (pod.group and unit.gang is None):
        return False
    return chances is None or (isinstance(chances, Prospect) and chances.waits_for_room)


def stand_in(pod: Pod, profile: Profile, is_timed: bool) -> Pod:
    """It needs the same room, if `is_timed` for as long, and belongs to no team, gang or workload."""
    limits = reservations.limits if is_timed and (reservations := reservations_of(profile.cluster)) else None
    runtime = limits.runtime(pod) if limits else math.inf
    return msgspec.structs.replace(
        pod,
        uid="",
        namespace="",
        team=NO_TEAM,
        group="",
        membership=None,
        labels={},
        controller=pod.controller if limits and limits.is_on_its_job(pod) else None,
        deadline_seconds=0 if runtime == math.inf else max(1, int(runtime)),
    )


def audiences(
    unit: Queued, watch: Watch, blamed: Collection[str], profiles: Mapping[str, Profile], may_narrow: bool
) -> Iterator[tuple[str, Audience]]:
    """For each plugin of the Watch."""
    profile, concern = profiles[watch.pod.scheduler_name], watch.concern
    everyone = Audience(concern.team if concern and not concern.resources else "", concern)
    bystanders = _bystanders(unit, watch, blamed, profile) if may_narrow else ()
    for name in sorted(watch.plugins):
        yield name, _own_team(unit, profile) if name in bystanders else everyone


def _bystanders(unit: Queued, watch: Watch, blamed: Collection[str], profile: Profile) -> set[str]:
    """The policies that had no objection to a Unit that has nobody to evict. All that they can give is a guarantee."""
    chances, cluster = watch.chances, profile.cluster
    if unit.guaranteed_by or not evicts_by_priority(profile) or not may_share(unit, watch):
        return set()
    if unit.gang is not None and (chances is None or unit.gang.min_resources):
        return set()
    priority = unit.priority
    if watch.concern is None or not watch.concern.resources:
        if cluster.lowest_priority.min(initial=priority) < priority:
            return set()
    elif any(cluster.outranked.of(priority, resource) for resource in watch.concern.resources):
        return set()
    objectors = chances.blockers if isinstance(chances, Prospect) else blamed
    return {hook.name for hook in profile.admit if hook.plugin._admits_by_amounts and hook.name not in objectors}


def _own_team(unit: Queued, profile: Profile) -> Audience:
    """It comes within its min by what its own team gives up. For shares, FairShare has a timer."""
    quota = (quotas := quotas_of(profile.cluster)) and quotas.of(unit.team)
    least = frozenset(quota.min if quota else ())
    return Audience(unit.team, None if any(map(is_of_devices, least)) else Concern(least, ""), True)
