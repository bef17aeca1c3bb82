"""Which changes a parked Unit hears of, and with whom it shares the hints, so that a change asks few of them."""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Iterator, Mapping
from typing import Any, NamedTuple

import msgspec

from scheduler.actions.prospect import MinResources, Prospect
from scheduler.actions.victims import evicts_by_priority
from scheduler.batch.quotas import quotas_of
from scheduler.batch.reservations import is_below_its_min, reservations_of
from scheduler.cache.cluster import Cluster
from scheduler.engine.queued import Queued
from scheduler.framework.profile import Profile
from scheduler.framework.proposal import Concern, Watch
from scheduler.framework.reservation import TURN_TO_RESERVE
from scheduler.objects.groups.gang import MAX_RUNTIME_ANNOTATION
from scheduler.objects.pod import Pod

ANY_TEAM = ""
MIN_RESOURCES = "~minResources"
"""In place of a plugin, for the stand-in of gangs that wait for theirs to come free."""


class Rejecter(NamedTuple):
    profile: str
    plugin: str
    is_common: bool = False
    """It stands for those of the plugin's hints that cannot tell a Pod from its stand-in."""


class Audience(NamedTuple):
    """The Pods whose changes reach a Rejecter's hints. Nodes, quotas and the like reach all."""

    team: str
    """Only this team's, if there is one."""
    concern: Concern | None
    for_a_guarantee: bool = False
    """The hints can help only by a Pod that leaves, and only if the Unit is then owed its room."""


class Interest(NamedTuple):
    watch: Watch
    likeness: Hashable
    """Units that agree in it share the hints' answers."""
    is_common: bool = False
    """Its Pod is a stand-in for those of all teams and time limits."""
    runtime: float = math.inf
    """The limit of the Pod that it stands in for."""


def interests(unit: Queued, watch: Watch, profile: Profile, common: Collection[str]) -> Iterator[Interest]:
    """`common` are the names with hints that a stand-in can answer for."""
    pod = watch.pod
    plugins = watch.plugins.intersection(common if may_share(unit, watch) else ())
    chances = watch.chances.of_any_team if isinstance(watch.chances, Prospect) else None
    if common and may_share(unit, watch) and isinstance(chances, MinResources):  # Room is of no use to it until then.
        plugins = frozenset([MIN_RESOURCES])
    if not (plugins and watch.plugins == {TURN_TO_RESERVE}):  # That has no other hints.
        own: Any = watch.shape or pod.shape(), *watch[1:]
        yield Interest(watch, own)
    if plugins:
        limits = reservations.limits if (reservations := reservations_of(profile.cluster)) else None
        other = _stand_in(pod, keeps_its_job=limits is not None and limits.is_on_its_job(pod))
        likeness = other.shape(), plugins, watch.tested, watch.concern, chances.likeness if chances else None
        runtime = limits.runtime(pod) if limits else math.inf
        yield Interest(Watch(other, plugins, watch.tested, watch.concern, chances), likeness, True, runtime)


def may_share(unit: Queued, watch: Watch) -> bool:
    pod, chances = watch.pod, watch.chances
    if pod.volumes or pod.resource_claims or pod.fields or (pod.group and unit.gang is None):
        return False
    return chances is None or (isinstance(chances, Prospect) and chances.of_any_team is not None)


def _stand_in(pod: Pod, keeps_its_job: bool) -> Pod:
    """It needs the same room, and has no team, no gang and no limit but that of a Job which it keeps."""
    return msgspec.structs.replace(
        pod,
        uid="",
        namespace="",
        team=ANY_TEAM,
        group="",
        membership=None,
        labels={},
        annotations={key: text for key, text in pod.annotations.items() if key != MAX_RUNTIME_ANNOTATION},
        controller=pod.controller if keeps_its_job else None,
        deadline_seconds=0,
    )


def standing_for(stand_in: Pod, team: str, runtime: float) -> Pod:
    seconds = 0 if runtime == math.inf else max(1, int(runtime))
    return msgspec.structs.replace(stand_in, team=team, deadline_seconds=seconds)


def audiences(
    unit: Queued, watch: Watch, blamed: Collection[str], profiles: Mapping[str, Profile], may_narrow: bool
) -> Iterator[tuple[str, Audience]]:
    """For each plugin of the Watch."""
    profile, concern = profiles[watch.pod.scheduler_name], watch.concern
    everyone = Audience(concern.team if concern and not concern.resources else "", concern)
    bystanders = _bystanders(unit, watch, blamed, profile) if may_narrow else ()
    for name in sorted(watch.plugins):
        yield name, Audience(unit.team, None, for_a_guarantee=True) if name in bystanders else everyone


def _bystanders(unit: Queued, watch: Watch, blamed: Collection[str], profile: Profile) -> set[str]:
    """Of a Unit with nobody to evict, the policies that can add only a guarantee to what its stand-in hears of."""
    chances, cluster = watch.chances, profile.cluster
    if unit.has_open_guarantee or not evicts_by_priority(profile) or not may_share(unit, watch):
        return set()
    if unit.gang is not None and chances is None:
        return set()
    priority = unit.priority
    if watch.concern is None or not watch.concern.resources:
        if cluster.lowest_priority.min(initial=priority) < priority:
            return set()
    elif any(cluster.outranked.of(priority, resource) for resource in watch.concern.resources):
        return set()
    objectors = chances.blockers if isinstance(chances, Prospect) else blamed
    return {hook.name for hook in profile.admit if hook.plugin._admits_by_amounts and hook.name not in objectors}


def may_bring_a_guarantee(gone: Pod, cluster: Cluster) -> bool:
    """Its team is left below a min. For shares, FairShare has a timer."""
    return (quotas := quotas_of(cluster)) is not None and is_below_its_min(quotas, gone.team)
