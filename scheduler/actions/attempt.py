"""One attempt at a Unit. It changes nothing, so the daemon, `explain`, `capacity` and `simulate` all share it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Coroutine, Hashable, Iterator, Sequence
from contextlib import suppress
from typing import Any, cast

from scheduler.actions.defragment import await_moves, defragment
from scheduler.actions.place import place
from scheduler.actions.preempt import preempt
from scheduler.actions.prospect import prospect_of
from scheduler.actions.reserve import reserve
from scheduler.actions.search import Search
from scheduler.actions.shortfall import shortfalls
from scheduler.actions.trial import Steps, Trial
from scheduler.batch.gangs import gangs_of
from scheduler.batch.quotas import quotas_of
from scheduler.cache.transaction import Transaction
from scheduler.framework.plugin import Reads
from scheduler.framework.proposal import Proposal, Watch
from scheduler.framework.reservation import RESERVATION_YIELDS
from scheduler.framework.status import PluginError
from scheduler.objects.groups.gang import Gang
from scheduler.objects.groups.scheduler_plugins import POD_GROUP
from scheduler.objects.pod import Pod
from scheduler.objects.quantity import format_amount

Action = Callable[[Trial, Search | None], Steps[Proposal | None]]
"""It gets a Search for a gang. One Pod needs none: its decision is its placement, and its Plan its preemption."""
ACTIONS: tuple[Action, ...] = (place, await_moves, preempt, defragment, reserve)
"""Tried in order, until one gives the Unit room, or the prospect of it."""
_MOST_SHAPES = 8
"""Of a gang's members, that each hint is asked about at every change."""


def attempt(trial: Trial, actions: Sequence[Action] = ACTIONS) -> Steps[Proposal]:
    """Raises PluginError."""
    unit, proposal = trial.unit, None
    if unit.gang is not None and (message := _incomplete(trial, unit.gang)):
        return Proposal(message=message, holds={}, wake_on=[Watch(unit.lead, frozenset())])
    try:
        if unit.gang is not None:
            yield from trial.fetch()
        trial.begin()
        search = Search(trial) if unit.gang else None
        for action in actions:
            proposal = (yield from action(trial, search)) or proposal
            if proposal is not None and (proposal.placements or _holds_room(trial, proposal)):
                break
    finally:
        trial.transaction.rollback()
        trial.end_turn()
    proposal = proposal or Proposal(message=trial.reason)
    if not proposal.placements:
        proposal.evidence, proposal.wake_on = trial.evidence, _wake_on(trial, proposal)
        if unit.gang is not None and search is not None:
            waits = " preemption: it waits for victims to leave." if proposal.holds and not trial.outlook.text else ""
            proposal.message = _shortfall(trial, search, unit.gang) + waits
        if trial.refusal is not None and trial.refusal[1].is_over_quota:
            proposal.reason = "QuotaExceeded"
        retry_at = min(filter(None, (trial.outlook.retry_at, trial.retry_at)), default=None)
        proposal.outlook = trial.outlook._replace(retry_at=retry_at)
        proposal.message = f"{proposal.message} {trial.outlook.text}".rstrip()
    return proposal


def _holds_room(trial: Trial, proposal: Proposal) -> bool:
    return bool(proposal.victims or (trial.transaction.homes if proposal.holds is None else proposal.holds))


def finish(steps: Steps[Proposal], run: Callable[[Coroutine[Any, Any, None]], None]) -> Proposal:
    """An attempt with no pause, on a cluster that stands still. `run` awaits what it asks."""
    try:
        while True:
            for ask in next(steps):
                run(ask())
    except StopIteration as end:
        return cast(Proposal, end.value)


def _incomplete(trial: Trial, gang: Gang) -> str:
    """The text has no count, since members are told once each."""
    unit, gangs = trial.unit, gangs_of(trial.cluster)
    assert gangs is not None
    if not gang.exists:
        served = any(each.served for each in gangs.groups.stores if unit.lead.membership or each.kind is POD_GROUP)
        lack = "" if served else ", nor does the API server have the PodGroup CRD"
        return f"the PodGroup {gang.key} does not exist{lack}."
    lacking = Counter(unit.min_tasks) - Counter(pod.task for pod in unit.pods) if unit.min_tasks else {}
    if not lacking and len(unit.members) >= unit.minimum:
        return ""
    task = min(lacking, default="")
    needs = f"{gang.min_tasks[task]} Pod(s) of the task {task}" if task else f"{gang.min_member} Pods"
    gated = " or to lose their scheduling gates" if any(pod.gates for pod in gangs.pending(gang).values()) else ""
    return f"gang {gang.key} needs {needs}, and waits for more of them to be created{gated}."


def _shortfall(trial: Trial, search: Search, gang: Gang) -> str:
    if trial.refusal is not None:
        return f"gang {gang.key} cannot start: {trial.refusal[1].message}."
    needed, fit = trial.unit.minimum, trial.fit
    together = f" in one {gang.topology_key}" if gang.topology_key else ""
    devices = gangs.min_devices(gang) if together and (gangs := gangs_of(trial.cluster)) else {}
    if any(least > trial.unit.most(resource) for resource, least in devices.items()):
        together += " that has room for its minResources"
    text = (
        f"gang {gang.key} needs {needed}{'' if needed == gang.min_member else ' more'} Pod(s){together}, and {fit} fit"
    )
    if gang.topology_key and not trial.cluster.label(gang.topology_key).codes.any():
        return f"{text}: no node has that label."
    if lacks := shortfalls(trial, search):
        resource, amount, members = lacks[0]
        text += f"; short of {'at least ' * (members < needed - fit)}{format_amount(resource, amount)} {resource}"
    return f"{text}: {trial.reason}" if trial.reason else f"{text}."


def _wake_on(trial: Trial, proposal: Proposal) -> list[Watch]:
    """The bounds speak of starting as things are, and so not of a reservation or of Pods to move."""
    unit, watches = trial.unit, list(_watches(trial))
    if (prospect := prospect_of(trial, _holds_room(trial, proposal))) is not None:
        concern = prospect.concern(trial.refusal and trial.refusal[1])
        watches = [each._replace(concern=concern, chances=prospect if unit.gang else None) for each in watches]
    if (outlook := trial.outlook).waits_for:
        shape = prospect.likeness if prospect and unit.gang else None
        watches.append(Watch(unit.lead, outlook.waits_for, concern=outlook.concern, shape=shape))
    return [*watches, Watch(unit.lead, trial.wakers)] if trial.wakers else watches


def _watches(trial: Trial) -> Iterator[Watch]:
    """Whatever any member waits for."""
    policies = {hook.name for hook in trial.profile.may_evict} - trial.biding
    policies.update(trial.refusal[:1] if trial.refusal else ())
    if trial.profile.context.reserving and (quotas := quotas_of(trial.cluster)) and quotas.of(trial.unit.team):
        policies.add(RESERVATION_YIELDS)
    if trial.room is None:
        yield Watch(trial.unit.lead, frozenset(trial.blockers | policies))
        return
    for role in trial.room.roles:
        plugins, gathering = role.profile.plugins, role.profile.context.gathering
        # The bound may have spared members their decisions, so the plugins that it stands for count as blockers.
        coarse = {hook.name for hook in role.profile.filter if plugins[hook.name].filter_reads is not Reads.ANYTHING}
        of_the_unit = policies | set(gathering[:1] if gathering else ())
        yield Watch(role.pods[0], frozenset(of_the_unit | (set() if trial.refusal and not trial.decisions else coarse)))
        if fine := frozenset(trial.blockers - coarse):
            shapes: dict[Hashable, Pod] = {pod.shape(): pod for pod in role.pods}
            if len(shapes) > _MOST_SHAPES:
                yield Watch(role.pods[0], fine, tested=False)
            else:
                yield from (Watch(pod, fine) for pod in shapes.values())


def would_crowd_out(trial: Trial, proposal: Proposal, placed: int) -> bool:
    """Whether another Unit's Proposal would take room, or quota, that a paused attempt at a gang may need.

    So many of its members are `placed` in the cache.
    """
    if (room := trial.room) is None or not proposal.placements:
        return room is not None and bool(proposal.victims or proposal.moves)
    before = room.within(trial.domain)
    with Transaction(trial.cluster) as transaction:
        for placement in proposal.placements:
            transaction.release(placement.pod.uid)
            transaction.place(placement.pod)
        if room.within(trial.domain) < min(before, trial.unit.minimum - placed):
            return True
        refused = _is_refused(trial)
    return refused and not _is_refused(trial)


def _is_refused(trial: Trial) -> bool:
    with suppress(PluginError):  # It shows at the Unit's own attempt.
        return bool(trial.unit.members) and trial.judge()[0] is not None
    return False


def still_stands(trial: Trial, proposal: Proposal) -> Steps[bool]:
    """For a gang's Proposal that was found on a cluster that has changed since. A Hold may move to another node."""
    if not (proposal.placements or proposal.holds) or proposal.moves:  # Moves are checked as their last step.
        return True
    with trial.transaction as transaction:
        trial.begin()
        if not proposal.holds:
            return trial.refusal is None  # The commit confirms each placement as it comes to it.
        trial.count_out_the_leaving()
        for victim in proposal.victims:
            transaction.evict(victim.uid)
        if trial.judge()[0] is not None:
            return False
        for uid, node_name in proposal.holds.items():
            yield ()
            if (placement := (yield from trial.confirm(uid, node_name))) is None:
                return False
            proposal.holds[uid] = placement.pod.node_name
            transaction.place(placement.pod)
    # What others have evicted may be all that a budget or a quota could spare.
    if proposal.victims and trial.last_eviction is not next(reversed(trial.cluster.evictions), None):
        return False
    return all(map(trial.cluster.node, proposal.holds.values()))
