"""The answer about a job, from the Proposals for its gangs and its other Pods."""

from __future__ import annotations

from collections import Counter

from msgspec.structs import replace as changed

from scheduler.actions.place import place
from scheduler.actions.trial import Trial
from scheduler.batch.gangs import gangs_of
from scheduler.batch.reservations import reservations_of
from scheduler.formats.moments import stamp
from scheduler.framework.status import PluginError
from scheduler.framework.unit import Unit
from scheduler.insight.jobs import changes
from scheduler.insight.jobs.answer import JobExplanation
from scheduler.insight.jobs.fixing import Fixing, Stuck
from scheduler.insight.jobs.holding import lack_of_room, missing_members, search_for, what_holds
from scheduler.insight.jobs.never import can_never_fit, lack_for_min_resources
from scheduler.insight.jobs.remedies import Remedies
from scheduler.insight.jobs.what_if import Job, Outcome, WhatIf, units_of
from scheduler.insight.progress import GATED_MESSAGE, Progress
from scheduler.insight.text import some_of
from scheduler.objects.pod import Pod
from scheduler.scene.scene import Scene

_CAUSES = {
    "podgroup": "its PodGroup does not exist",
    "members": "members are missing",
    "quota": "its quota holds it",
    "share": "other teams have the room, and its team's min and share give it no claim to more",
    "policy": "a policy refuses it",
    "reservation": "the free room is kept for another job",
    "topology": "no one domain of its topology key has room for it",
    "constraints": "too few nodes pass its Pods' checks",
    "room": "there is too little room",
}
NO_PODS_ADVICE = (
    "`kubectl describe` of the job shows whether it is suspended, as by Kueue, or its Pods were refused "
    "(FailedCreate). `berth explain -f` with its manifest says whether they would start."
)
_PROGRESS = {"waiting": 1, "bound": 2, "running": 3, "terminating": 4, "finished": 5}
_RESHAPING = ("add-nodes", "label-nodes", "drop-topology-key", "drop-node-selector", "tolerate")
"""A fix with none of these shows that the job, as it is, can fit on these nodes."""


def explain_job(scene: Scene, pods: list[Pod], name: str) -> JobExplanation:
    """`pods` are all that it has, at least one, and `name` is how the answer calls it. The scene is left as it was."""
    scene.enqueue()
    pending = [pod for pod in pods if pod.uid in scene.pending]
    lead = (pending or pods)[0]
    answer = JobExplanation(job=name, profile=scene.profile_of(lead).name)
    answer.gang = next(filter(None, (pod.group for pod in (*pending, *pods))), None)
    answer.pending = [pod.key for pod in pending]
    answer.placed = {pod.key: pod.node_name for pod in pods if pod.uid in scene.cluster.pods}
    if not (units := units_of(scene, pending)):
        _by_its_pods(scene, pods, answer)
        return answer
    if answer.profile != lead.scheduler_name:
        scene.note(stand_in_note(lead, answer.profile))
    answer.minimum = sum(unit.minimum for unit in units if unit.gang is None or unit.gang.exists)
    try:
        _by_attempts(Job(scene, units), pods, answer)
        answer.summary += _of_the_others(scene, pending, units)
    except PluginError as error:
        answer.stage, answer.summary, answer.message = "error", "cannot be decided, since a plugin fails", str(error)
    return answer


def explain_empty_gang(scene: Scene, key: str, name: str) -> JobExplanation | None:
    """Of a PodGroup that has no Pods, if it exists."""
    if (gangs := gangs_of(scene.cluster)) is None or (gang := gangs.by_key.get(key)) is None:
        return None
    return JobExplanation(
        job=name,
        profile=next(each.name for each in scene.engine.profiles.values() if each.context.gathering),
        gang=key,
        stage="gang",
        summary="has no Pods: none has been created, or all have been deleted",
        held_by="members",
        short_of={"members": str(gang.min_member)},
        minimum=gang.min_member,
        fix=NO_PODS_ADVICE,
    )


def _of_the_others(scene: Scene, pending: list[Pod], units: list[Unit]) -> str:
    """The pending Pods that the answer is not about."""
    tried = {uid for unit in units for uid in unit.members}
    spare = sum(max(len(unit.members) - unit.minimum, 0) for unit in units if unit.gang and unit.gang.exists)
    text = f"; {spare} more are above its minimum, and follow as they find room" if spare else ""
    progress = Progress(scene)
    apart = [(pod, stage) for pod in pending if pod.uid not in tried and (stage := progress.of(pod))]
    return f"{text}; {len(apart)} more are not tried: {apart[0][0].name} {apart[0][1].text}" if apart else text


def stand_in_note(pod: Pod, profile: str) -> str:
    return f"there is no profile {pod.scheduler_name} here, so {profile} stands in; --config gives the real one"


def _by_its_pods(scene: Scene, pods: list[Pod], answer: JobExplanation) -> None:
    """Of a job with no Pod that is up to the filters: the stage of the one that has come least far."""
    progress = Progress(scene)
    stages = [(stage, pod) for pod in pods if (stage := progress.of(pod)) is not None]
    stage, pod = min(stages, key=lambda each: _PROGRESS.get(each[0].name, 0))
    answer.stage, answer.fix, count = stage.name, stage.fix, sum(each.name == stage.name for each, _ in stages)
    answer.message = GATED_MESSAGE if pod.gates else ""
    if stage.name == "running":
        answer.summary = f"runs, with {count} Pod(s) on {len(set(answer.placed.values()))} node(s)"
    elif stage.name == "finished":
        failed = sum(pod.phase == "Failed" for pod in pods)
        answer.summary = f"has no Pod that runs or waits, and {failed} that failed" if failed else "has finished"
    else:
        answer.summary = f"has {count} of its {len(pods)} Pod(s) at this stage: {pod.name} {stage.text}"
    gangs = gangs_of(scene.cluster)
    gang = gangs.by_key.get(answer.gang or "") if gangs and stage.name in ("bound", "running") else None
    if gangs and gang and (missing := gangs.missing(gang)) and not gangs.is_finishing(gang):
        answer.held_by, answer.short_of = "members", {"members": str(missing)}
        answer.summary += f", which is {missing} below its minimum of {gang.min_member}"


def _by_attempts(job: Job, pods: list[Pod], answer: JobExplanation) -> None:
    gangs, reservations = gangs_of(job.scene.cluster), reservations_of(job.scene.cluster)
    own = {pod.uid for pod in pods} | {uid for u in job.units if gangs and u.gang for uid in gangs.placed(u.gang)}
    with job.what_if() as case:
        outcome = case.play()
        answer.placements, answer.victims, answer.moves = outcome.placements, outcome.victims, outcome.moves
        answer.ahead = outcome.ahead
        if outcome.stop is None:
            _starts(outcome, pods, answer)
            return
        trial, proposal = outcome.stop
        unit, reservation = trial.unit, proposal.outlook.reservation
        answer.held_by, answer.message = what_holds(trial, proposal), proposal.message
        turn, kept = case.units.index(unit), reservations.binding(unit.lead) if reservations else []
        lacks = _lacks(case, trial, answer.held_by)
    answer.stage, answer.gang = "gang" if unit.gang else "filtered", unit.lead.group or None
    answer.short_of = changes.quantities(lacks)
    if reservation is not None and reservation.start and not reservation.unlimited:
        answer.start_estimate = stamp(reservation.estimate)
    _add_fixes(job, Stuck(turn, own, list(lacks), reservation, kept, trial.retry_at), trial, answer)
    answer.summary = _summary(job, trial, answer)


def _starts_without_claims(job: Job) -> bool:
    if not any(pod.resource_claims for unit in job.units for pod in unit.pods):
        return False
    with job.what_if() as case:
        case.change_pods(lambda pod: changed(pod, resource_claims=()))
        return case.play([place]).stop is None


def _add_fixes(job: Job, stuck: Stuck, trial: Trial, answer: JobExplanation) -> None:
    fixes = answer.fixes = Fixing(job, stuck).fixes()
    is_judged = answer.held_by not in ("podgroup", "members", "policy")
    if is_judged and all(any(each.action in _RESHAPING for each in fix.changes) for fix in fixes):
        answer.never_fits = can_never_fit(job, stuck.turn)
    for fix in fixes:
        # No less than it is short of will do, whether or not the search got as far as to show that.
        fix.is_least |= [(each.action, each.amounts) for each in fix.changes] == [("end-pods", answer.short_of)]
        fix.text += "" if fix.is_least else " Less may do."
    advice = f"No change that was tried lets it start. `berth explain {_first_stuck(trial)}` shows each node's checks."
    answer.fix = " Or: ".join(fix.text for fix in fixes) or advice


def _first_stuck(trial: Trial) -> str:
    stuck = (uid for uid, evidence in trial.evidence.items() if not evidence.feasible_nodes)
    pod = trial.unit.members[next(stuck, trial.unit.lead.uid)]
    return f"-n {pod.namespace} {pod.name}"


def _starts(outcome: Outcome, pods: list[Pod], answer: JobExplanation) -> None:
    where = f"{len(outcome.placements)} Pod(s) would go to {some_of(sorted(set(outcome.placements.values())))}"
    if outcome.waits is None:
        is_queued = any(pod.resource_version for pod in pods if not pod.node_name)
        answer.stage = "queued" if is_queued else "fits"
        answer.summary = f"fits{', and waits for its turn in the queue' * is_queued}: {where}"
        return
    trial, proposal = outcome.waits
    answer.stage, answer.message = "gang" if trial.unit.gang else "filtered", proposal.message
    answer.held_by = "moves" if outcome.moves else "preemption"
    if outcome.victims or outcome.moves:
        way = f"moving {len(outcome.moves)}" if outcome.moves else f"preempting {len(outcome.victims)}"
        answer.summary = f"will make room by itself, by {way} Pod(s), and then {where}"
    else:
        answer.summary = f"waits for Pods that are leaving, and then {where}"


def _lacks(case: WhatIf, trial: Trial, held_by: str) -> dict[str, int]:
    """For all of the job's Units that have not started, or for the one that has a topology key or minResources."""
    case.units = [unit for unit in case.units if unit.members.keys().isdisjoint(case.cluster.pods)]
    if held_by == "members":
        return {"members": sum(map(missing_members, case.units))}
    if held_by == "quota":
        excesses = sorted(Remedies(case, 0, set()).excesses, key=lambda each: each.amount)
        return {each.resource: each.amount for each in excesses}
    if held_by not in ("room", "share", "topology"):
        return {}
    if case.units[1:] and not any(u.gang and (u.gang.topology_key or u.gang.min_resources) for u in case.units):
        members = {uid: pod for unit in case.units for uid, pod in unit.members.items()}
        trial = Trial(Unit(members, minimum=sum(unit.minimum for unit in case.units)), trial.profiles)
    search = search_for(trial)
    return dict(Counter(lack_of_room(trial, search)) | lack_for_min_resources(trial, search.room))


def _summary(job: Job, trial: Trial, answer: JobExplanation) -> str:
    has = [f"has {len(answer.placed)} Pod(s) on nodes"] * bool(answer.placed)
    has += [f"would have {len(answer.placements)} {'more' if has else 'Pod(s)'} placed"] * bool(answer.placements)
    started = f"{', '.join(has)}, and the rest " if has else ""
    key = trial.unit.gang.topology_key if trial.unit.gang else ""
    if answer.held_by == "topology" and key not in trial.cluster.label_keys:
        return f"{started}cannot start: no node has the label {key}, which is its topology key"
    cause = _CAUSES[answer.held_by]
    if answer.held_by == "share" and trial.refusal is not None:
        cause = "the free room is set aside for other teams"
    elif answer.held_by == "share" and any(each.action == "wait" for fix in answer.fixes for each in fix.changes):
        cause += " yet"
    elif answer.held_by == "constraints" and _starts_without_claims(job):
        cause = "too few free devices match its ResourceClaims"
    text = f"{started}cannot start: {cause}"
    return f"{text}, and it can never fit on these nodes, even if nothing else ran" if answer.never_fits else text
