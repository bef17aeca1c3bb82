"""What the engine of a new configuration learns from the last one, because no object tells it, or not yet."""

from __future__ import annotations

from scheduler.batch.gangs import gangs_of
from scheduler.batch.teams import teams_of
from scheduler.engine.commit import Committer
from scheduler.engine.queued import Place


def take_over(new: Committer, last: Committer) -> None:
    new.cluster.evictions.extend(last.cluster.evictions)
    if (teams := teams_of(new.cluster)) and (old_teams := teams_of(last.cluster)):
        teams.history.take_over_from(old_teams.history)
    if (gangs := gangs_of(new.cluster)) and (old_gangs := gangs_of(last.cluster)):
        gangs.preempted |= old_gangs.preempted
    if new.mover and last.mover:
        new.mover.take_over_from(last.mover)
    if new.reserver and last.reserver:
        reserving = (uid for unit in last.queue.reserving.values() for uid in unit.members)
        new.reserver.inherited = {*reserving, *(() if last.reserver.has_recalled else last.reserver.inherited)}
    _keep_places(new, last)


def _keep_places(new: Committer, last: Committer) -> None:
    """In the queue, which a fresh list would put in the order of names, and on nominated nodes."""
    holds, units = last.cluster.holds, {}
    for uid, member in new.queue.members.items():
        if (old := last.queue.members.get(uid)) is None or old.unit is None or (unit := member.unit) is None:
            continue
        member.first_queued, member.attempts = old.first_queued, old.attempts
        unit.queued_at, unit.first_queued = old.unit.queued_at, old.unit.first_queued
        units[unit] = old.unit.turn
        if not member.pod.terminating:
            new.nominations.hold(member.pod, holds.node_of(uid))
    for unit in sorted(units, key=units.__getitem__):
        if unit.place is Place.ACTIVE:
            unit.turn = 0
            new.queue.admit(unit, "ForceActivate")
