"""What must change before a Unit that has failed could start, so that other Pods' coming and going lets it sleep."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import replace

import msgspec
import numpy as np

from scheduler.actions.room import Role, Room
from scheduler.actions.trial import Trial
from scheduler.actions.victims import evicts_by_priority
from scheduler.batch.claimed import is_of_devices
from scheduler.batch.gangs import gangs_of
from scheduler.batch.quotas import quotas_of
from scheduler.batch.reservations import reservations_of
from scheduler.batch.volcano import volcano_of
from scheduler.cache.arrays import Ints
from scheduler.framework.hook import Hook
from scheduler.framework.proposal import Chances, Concern
from scheduler.framework.status import PluginError, Status
from scheduler.framework.unit import Unit
from scheduler.objects.pod import Pod, share


class Fit:
    """Whether a Unit's minimum fits by amounts, whoever it belongs to."""

    def __init__(self, trial: Trial) -> None:
        unit, self._cluster = trial.unit, trial.cluster
        self._room = trial.room or Room(unit.pods, trial.profiles)
        self._minimum, self._priority = unit.minimum, unit.priority
        self._topology_key = unit.gang.topology_key if unit.gang else ""
        leads = [(role.pods[0], len(role.pods)) for role in self._room.roles]
        roles = [
            (pod.scheduler_name, pod.constraints, pod.needed_features, *pod.requests.items(), n) for pod, n in leads
        ]
        self.likeness: Hashable = self._minimum, self._priority, self._topology_key, *roles

    def could_start(self) -> bool:
        return self._slots() >= self._minimum

    def lacking(self) -> list[str]:
        """A resource that is enough to keep it from starting, if there is one."""
        return next(([each] for each in self._room.rarest_first() if self._slots(each) < self._minimum), [])

    def gains_by(self, old: Pod) -> bool:
        """Whether the Pod that has just left a node had anything of which the members were short there."""
        cluster = self._cluster
        if (row := cluster.row_of.get(old.node_name)) is None:
            return False
        offered, most = cluster.resources.allocatable[row], dict[str, int]()
        for role in self._room.roles:
            members = min([len(role.pods), *(offered.get(resource, 0) // amount for resource, amount in role.needs)])
            for resource, amount in role.needs:
                most[resource] = most.get(resource, 0) + members * amount
        reservations = reservations_of(cluster)
        is_kept = cluster.holds.on(row) or (reservations is not None and reservations.has_any_on(row))
        freed = {resource: share(old, resource) for resource, needed in most.items() if needed}
        return any(n and (is_kept or cluster.resources.free(row, r) - n < most[r]) for r, n in freed.items())

    def _slots(self, only: str = "") -> int:
        """In the domain with the most, once every Pod of a lower priority has left."""
        if not self._topology_key:
            return sum(min(len(role.pods), int(self._slots_of(role, only).sum())) for role in self._room.roles)
        column = self._cluster.label(self._topology_key)
        fits = np.zeros(len(column.values))
        for role in self._room.roles:
            fits += np.minimum(np.bincount(column.codes, self._slots_of(role, only), len(fits)), len(role.pods))
        return int(fits[1:].max(initial=0))

    def _slots_of(self, role: Role, only: str) -> Ints:
        cluster = self._cluster
        slots: Ints = self._room.allowed(role) * len(role.pods)
        for resource, amount in role.needs:
            if only in ("", resource):
                room = cluster.resources[resource].free
                if outranked := cluster.outranked.of(self._priority, resource):
                    room = room + outranked.column(cluster.size)
                slots = np.minimum(slots, np.maximum(room, 0) // amount)
        return slots


class MinResources:
    """Whether a gang with no placed member would find its minResources free, whoever it belongs to."""

    def __init__(self, trial: Trial, admit: Hook, likeness_of_members: Hashable) -> None:
        assert trial.unit.gang is not None
        # It must outlive the gang, and not take what that has got meanwhile for its own.
        members = {uid: msgspec.structs.replace(pod, group="") for uid, pod in trial.unit.members.items()}
        self._unit, self._admit = Unit(members, gang=replace(trial.unit.gang, key="")), admit
        self._least = trial.unit.gang.min_resources
        self.likeness: Hashable = MinResources, likeness_of_members, *self._least.items()

    def could_start(self) -> bool:
        try:
            return (status := self._admit(self._unit)) is None or not status.rejects
        except PluginError:  # It shows at the attempt.
            return True

    def gains_by(self, old: Pod) -> bool:
        """What is kept for another job's minResources may end with any of its members."""
        return bool(old.group) or any(share(old, resource) for resource in self._least)


class Prospect:
    """Its bounds are generous, so it may wake a Unit in vain but never keeps one asleep that could start."""

    def __init__(self, trial: Trial) -> None:
        self._unit, self._cluster, self._admit = trial.unit, trial.cluster, trial.profile.admit
        self._is_refused_by_amounts = trial.refusal and trial.profile.plugins[trial.refusal[0]]._admits_by_amounts
        self._was_refused = trial.refusal is not None
        self.fit, self.blockers = Fit(trial), trial.blockers
        shared = self._likeness(trial)
        self.likeness: Hashable = shared or object()
        self.of_any_team = self._of_any_team(trial) if shared else None
        """Where only this or a guarantee can let it start, the chances that it shares with other teams' gangs."""

    def _of_any_team(self, trial: Trial) -> Chances | None:
        if trial.refusal is None:
            return self.fit
        (refuser, refusal), gathering = trial.refusal, trial.profile.context.gathering
        if gathering is None or refuser != gathering.plugin or not refusal.lacking or volcano_of(self._cluster):
            return None
        return MinResources(trial, next(hook for hook in self._admit if hook.name == refuser), self.fit.likeness)

    def _likeness(self, trial: Trial) -> Hashable:
        """None if it is like no other."""
        unit, gangs = self._unit, gangs_of(self._cluster)
        if (
            gangs is None
            or unit.gang is None
            or unit.has_begun
            or unit.min_tasks
            or any(pod.resource_claims for pod in unit.pods)
            or not all(hook.plugin._admits_by_amounts for hook in self._admit)
        ):
            return None
        terms = unit.gang.queue, *gangs.min_resources(unit.gang).items()
        return unit.team, self._was_refused, trial.retry_at is None, terms, self.fit.likeness

    def could_start(self) -> bool:
        """As the cluster is now."""
        if not self._was_refused and self.fit.could_start():
            return True
        try:
            verdicts = [status for hook in self._admit if (status := hook(self._unit)) is not None]
        except PluginError:  # It shows at the attempt.
            return True
        if any(status.is_open_guarantee or self._outranks_some_of(status) for status in verdicts):
            return True
        # Once it is admitted it has something new to be told, and may get a reservation.
        return self._was_refused and not any(status.rejects for status in verdicts)

    def _outranks_some_of(self, refusal: Status) -> bool:
        """Pods that have come since may be all that is over a max, once those that it could not evict have left."""
        quotas, priority = quotas_of(self._cluster), self._unit.priority
        if not (quotas and refusal.is_over_quota and refusal.lacking):
            return False
        if self._cluster.lowest_priority.min(initial=priority) >= priority:
            return False
        teams = {team for _, sharing in quotas.caps(self._unit.team) for team in sharing}
        lower = (pod for team in teams for pod in quotas.pods(team) if pod.priority < priority)
        return any(quotas.share(pod, resource) for pod in lower for resource in refusal.lacking)

    def gains_by(self, old: Pod) -> bool:
        return self.fit.gains_by(old)

    def concern(self, refusal: Status | None) -> Concern | None:
        """Of a resource that is enough to keep it from starting, whatever becomes of the others."""
        quotas, team = quotas_of(self._cluster), self._unit.team
        is_over_a_max = refusal and refusal.is_over_quota and refusal.lacking and self._is_refused_by_amounts
        if is_over_a_max and quotas and [teams for _, teams in quotas.caps(team)] == [[team]]:
            return Concern(frozenset(), team)  # Only its own Pods count towards that max.
        if refusal is not None:
            # What is kept for another job's minResources may end with any of its members.
            is_promised = (gangs := gangs_of(self._cluster)) is not None and gangs.with_min_resources
            lacking = [] if is_promised else list(refusal.lacking)
        else:
            lacking = self.fit.lacking()
        if not lacking or any(map(is_of_devices, lacking)):
            return None
        quota = quotas and quotas.of(team)
        # What its own team gives up of another resource may bring it within a min, and so let it reclaim.
        return Concern(frozenset(lacking), team if quota and quota.min.keys() - lacking else "")


def prospect_of(trial: Trial, holds_room: bool) -> Prospect | None:
    """None where no bound can be trusted: it holds room, or may evict by more than priority or for a quota."""
    unit, cluster = trial.unit, trial.cluster
    if holds_room or unit.has_open_guarantee or cluster.resources.clamped or not evicts_by_priority(trial.profile):
        return None
    if trial.refusal is not None and _may_evict_for(trial.refusal[1], unit.members.values(), trial):
        return None
    return Prospect(trial)


def _may_evict_for(refusal: Status, members: Iterable[Pod], trial: Trial) -> bool:
    """If not now, then not until a Pod leaves: one that comes can free no more than it has brought."""
    cluster, priority = trial.cluster, max(pod.priority for pod in members)
    if not refusal.lacking or cluster.lowest_priority.min(initial=priority) >= priority:
        return False
    if not any(is_of_devices(each) or cluster.outranked.of(priority, each) for each in refusal.lacking):
        return False
    gangs = gangs_of(cluster)
    return any(
        pod.priority < priority
        and (refusal.among is None or refusal.among(pod))
        and (pod.resource_claims or any(share(pod, each) for each in refusal.lacking) or (gangs and gangs.of(pod)))
        for pod in cluster.pods.values()
    )
