"""Why a Pod is where it is, or nowhere, from a decision of the engine that schedules."""

from __future__ import annotations

from collections.abc import Mapping

import msgspec

from scheduler.cache.transaction import Transaction
from scheduler.formats.records import DecisionRecord, MovedPod
from scheduler.framework.decide import Decision
from scheduler.framework.proposal import Proposal
from scheduler.framework.status import PluginError
from scheduler.insight.checks import Reason, failing_checks
from scheduler.insight.fixes import smallest_fix
from scheduler.insight.jobs import JobExplanation, explain_job, pods_of_job, what_holds
from scheduler.insight.jobs.explanation import stand_in_note
from scheduler.insight.jobs.what_if import drawing_alike
from scheduler.insight.progress import GATED_MESSAGE, Progress, Stage
from scheduler.objects.pod import Pod
from scheduler.scene.scene import Scene


class NodeVerdict(msgspec.Struct):
    name: str
    fits: bool
    reasons: list[Reason]
    scores: dict[str, int]
    total: int | None


class Preemption(msgspec.Struct):
    node: str | None
    victims: list[str]


class Explanation(msgspec.Struct, kw_only=True, rename="camel"):
    pod: str
    profile: str
    stage: str = ""
    summary: str = ""
    source: str = "evaluation"
    """Or `record`, if `record` holds the decision as it was made. `nodes` is always a fresh evaluation."""
    node: str | None = None
    message: str = ""
    decided_by: str = ""
    preemption: Preemption | None = None
    moves: list[MovedPod] = []
    """Those that Defragment would make for it."""
    gang: str | None = None
    fix: str = ""
    job: JobExplanation | None = None
    """Of a gang's member that cannot start by itself: the answer for the whole gang."""
    record: DecisionRecord | None = None
    nodes: list[NodeVerdict] = []
    """Those that fit first, the best of them first."""


def explain(scene: Scene, pod: Pod, long_wait: str = "", job: JobExplanation | None = None) -> Explanation:
    """`job` is the answer for its job, if that has been worked out already."""
    profile, cluster = scene.profile_of(pod), scene.cluster
    if profile.name != pod.scheduler_name:
        scene.note(stand_in_note(pod, profile.name))
    answer = Explanation(pod=pod.key, profile=profile.name, gang=pod.group or None)
    stage = Progress(scene).of(pod) or (Stage("waiting", long_wait[0].lower() + long_wait[1:]) if long_wait else None)
    scene.enqueue()
    gang = scene.gang_of(pod)
    if job is None and gang is not None and stage is None:
        name = gang.key.partition("/")[2]
        job = explain_job(scene, pods_of_job(scene, "PodGroup", pod.namespace, name), f"podgroup/{name}")
    answer.job, held_by = job, ""
    with drawing_alike(scene, pod), Transaction(cluster) as transaction:
        transaction.evict(pod.uid)
        try:
            held_by = _by_itself(scene, pod, answer)
            if gang is not None and job is not None:
                _with_its_gang(job, pod, answer)
        except PluginError as error:
            answer.message = str(error)
            stage = stage or Stage("error", "cannot be decided, since a plugin fails")
    if held_by == "quota" and gang is None and stage is None:
        # No node's checks can tell how far to raise it, since Pods that are ahead take their part first.
        answer.fix = " Or: ".join(fix.text for fix in explain_job(scene, [pod], pod.key).fixes) or answer.fix
    if stage is not None:
        answer.stage, answer.summary, answer.node = stage.name, stage.text, pod.node_name or None
        answer.fix = stage.fix or ("" if pod.node_name else answer.fix)
        if pod.node_name or pod.gates:
            answer.message, answer.preemption, answer.moves = "" if pod.node_name else GATED_MESSAGE, None, []
    elif answer.node is not None and pod.resource_version:
        answer.stage, answer.summary = "queued", f"{answer.summary}, and waits for its turn in the queue"
        answer.fix = (
            "If it stays so, `berth doctor` shows whether its scheduler leads, and --config whether it differs."
        )
    return answer


def _by_itself(scene: Scene, pod: Pod, answer: Explanation) -> str:
    """Returns what holds it."""
    trial, proposal = scene.propose(pod, scores=True)
    held_by = what_holds(trial, proposal)
    profile, cluster, (state, decision) = trial.profile, scene.cluster, trial.last
    with Transaction(cluster) as transaction:
        transaction.release(pod.uid)
        reasons = failing_checks(profile, state, trial.unit.lead, decision)
    scored = _scored(scene, decision, profile.spec.weights)
    failed = [NodeVerdict(cluster.names[row], False, each, {}, None) for row, each in reasons.items()]
    looked_at = {*reasons, *decision.feasible.numbers.tolist()}
    unsampled = [
        NodeVerdict(cluster.names[r], True, [], {}, None) for r in cluster.all_rows.numbers if r not in looked_at
    ]
    answer.nodes = scored + unsampled + sorted(failed, key=lambda each: (len(each.reasons), each.name))
    answer.message, fits = proposal.message, f"fits {len(scored) + len(unsampled)} of {len(answer.nodes)} nodes"
    if decision.placed is not None:
        answer.stage, answer.node = "fits", decision.placed.node_name
        answer.summary, answer.decided_by = f"{fits}, and would go to {answer.node}", _decided_by(scored, decision.ties)
        return held_by
    answer.stage, answer.summary, answer.moves = "filtered", fits, [move.record for move in proposal.moves]
    if proposal.victims:
        answer.preemption = _preemption(proposal, pod)
    elif state.home and proposal.holds is None:
        answer.summary += f", and waits for the victims on {state.home} to leave"
    answer.fix = smallest_fix(cluster, pod, reasons)
    return held_by


def _scored(scene: Scene, decision: Decision, weights: Mapping[str, int]) -> list[NodeVerdict]:
    if decision.totals is None:
        return []
    count, names = len(decision.feasible), scene.cluster.names
    columns = {
        plugin: [score * weights.get(plugin, 1)] * count
        if isinstance(score, int)
        else (score * weights.get(plugin, 1)).tolist()
        for plugin, score in decision.scores.items()
    }
    verdicts = [
        NodeVerdict(names[row], True, [], {plugin: column[i] for plugin, column in columns.items()}, total)
        for i, (row, total) in enumerate(zip(decision.feasible.numbers.tolist(), decision.totals.tolist(), strict=True))
    ]
    winner = verdicts[decision.position]
    return sorted(verdicts, key=lambda each: (each is not winner, -(each.total or 0), each.name))


def _decided_by(scored: list[NodeVerdict], ties: int) -> str:
    if len(scored) == 1:
        return "It is the only node that was left to choose."
    best = scored[0]
    tie = f"{ties} nodes tie at {best.total}, and one of them is drawn at random." if ties > 1 else ""
    if ties == len(scored):
        return tie
    other = scored[ties]
    plugin = max(best.scores, key=lambda name: best.scores[name] - other.scores[name])
    return f"{tie} {plugin} decided it: {best.scores[plugin]} against {other.scores[plugin]} on {other.name}.".lstrip()


def _preemption(proposal: Proposal, pod: Pod) -> Preemption:
    return Preemption((proposal.holds or {}).get(pod.uid), [victim.key for victim in proposal.victims])


def _with_its_gang(job: JobExplanation, pod: Pod, answer: Explanation) -> None:
    own = job.placements.get(pod.key)
    answer.preemption, answer.moves = Preemption(own, job.victims) if job.victims else None, job.moves
    if job.stage in ("fits", "queued") or (own and job.held_by not in ("preemption", "moves")):
        if own is not None:
            answer.stage, answer.node, answer.message, answer.decided_by, answer.fix = "fits", own, "", "", ""
            answer.summary = f"would go to {own}, with {len(job.placements) - 1} other member(s) of its gang"
        elif answer.node is not None:
            answer.summary = f"is above its gang's minimum, which takes its room first; by itself it {answer.summary}"
        return
    answer.stage, answer.node, answer.message, answer.decided_by = job.stage, None, job.message, ""
    alone = sum(each.fits for each in answer.nodes)
    answer.summary = f"waits for its gang, and by itself fits {alone} of {len(answer.nodes)} nodes"
    answer.fix = job.fix
