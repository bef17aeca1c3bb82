"""Why a Pod is where it is, or nowhere, from a decision of the engine that schedules."""

from __future__ import annotations

from collections.abc import Mapping

import msgspec

from scheduler.actions.gang_room import Member
from scheduler.actions.gang_trial import GangTrial, Verdict, incomplete
from scheduler.batch.gangs import gangs_of
from scheduler.engine.record_format import DecisionRecord
from scheduler.framework.decide import Decision, decide
from scheduler.framework.state import CycleState
from scheduler.framework.status import PluginError
from scheduler.insight.checks import Reason, failing_checks
from scheduler.insight.fixes import smallest_fix
from scheduler.insight.progress import GATED_MESSAGE, Progress, Stage
from scheduler.objects.batch import group_of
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
    gang: str | None = None
    fix: str = ""
    record: DecisionRecord | None = None
    nodes: list[NodeVerdict] = []
    """Those that fit first, the best of them first."""


def explain(scene: Scene, pod: Pod, long_wait: str = "") -> Explanation:
    profile, cluster = scene.profile_of(pod), scene.cluster
    if profile.name != pod.scheduler_name:
        scene.note(
            f"there is no profile {pod.scheduler_name} here, so {profile.name} stands in; --config gives the real one"
        )
    answer = Explanation(pod=pod.key, profile=profile.name, gang=group_of(pod) or None)
    stage = Progress(scene).of(pod) or (Stage("waiting", long_wait[0].lower() + long_wait[1:]) if long_wait else None)
    pending = pod.on("")
    with cluster.trial():
        cluster.remove_pod(pod.uid)
        try:
            scene.asking(pod, lambda state: _evaluate(scene, state, pending, answer))
            if not pod.node_name:
                _as_gang(scene, pod, answer)
        except PluginError as error:
            answer.message = str(error)
            stage = stage or Stage("error", "cannot be decided, since a plugin fails")
    if stage is not None:
        answer.stage, answer.summary, answer.node = stage.name, stage.text, pod.node_name or None
        answer.fix = stage.fix or ("" if pod.node_name else answer.fix)
        if pod.node_name or pod.gates:
            answer.message, answer.preemption = "" if pod.node_name else GATED_MESSAGE, None
    elif answer.node is not None and pod.resource_version:
        answer.stage, answer.summary = "queued", f"{answer.summary}, and waits for its turn in the queue"
        answer.fix = (
            "If it stays so, `berth doctor` shows whether its scheduler leads, and --config whether it differs."
        )
    return answer


def _evaluate(scene: Scene, state: CycleState, pod: Pod, answer: Explanation) -> None:
    profile, cluster = scene.profile_of(pod), scene.cluster
    decision = decide(profile, state, pod, always_score=True)
    reasons = failing_checks(profile, CycleState(state.answers), pod, decision)
    scored = _scored(scene, decision, profile.spec.weights)
    failed = [NodeVerdict(cluster.names[row], False, each, {}, None) for row, each in reasons.items()]
    looked_at = {*reasons, *decision.feasible.numbers.tolist()}
    unsampled = [
        NodeVerdict(cluster.names[r], True, [], {}, None) for r in cluster.all_rows.numbers if r not in looked_at
    ]
    answer.nodes = scored + unsampled + sorted(failed, key=lambda each: (len(each.reasons), each.name))
    answer.message, fits = decision.message, f"fits {len(scored) + len(unsampled)} of {len(answer.nodes)} nodes"
    if decision.placed is not None:
        answer.stage, answer.node = "fits", decision.placed.node_name
        answer.summary, answer.decided_by = f"{fits}, and would go to {answer.node}", _decided_by(scored, decision.ties)
        return
    answer.stage, answer.summary = "filtered", fits
    if (plan := decision.plan) is not None and plan.victims:
        answer.preemption = Preemption(plan.nominate, [victim.key for victim in plan.victims])
    elif (held := cluster.nominated.get(pod.uid)) is not None and plan is not None and plan.nominate is None:
        answer.summary += f", and waits for the victims on {held.node_name} to leave"
    answer.fix = smallest_fix(cluster, pod, reasons)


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


def gang_verdict(scene: Scene, pod: Pod) -> Verdict | None:
    """None for a Pod that is decided by itself."""
    gangs = gangs_of(scene.cluster)
    if gangs is None or "Coscheduling" not in scene.profile_of(pod).plugins or not gangs.waits_for_its_gang(pod):
        return None
    key = group_of(pod)
    others = (p for p in scene.pending.values() if group_of(p) == key and p.uid != pod.uid)
    members = [Member(scene.profile_of(p), p) for p in (pod, *others) if not (p.gates or p.terminating)]
    if message := incomplete(gangs, pod, len(members)):
        return Verdict(message=message, fit=len(members))
    group = gangs.group(pod)
    assert group is not None
    return GangTrial(gangs, group, members).run()


def _as_gang(scene: Scene, pod: Pod, answer: Explanation) -> None:
    if (verdict := gang_verdict(scene, pod)) is None:
        return
    own = next((each.pod.node_name for each in verdict.placements if each.pod.uid == pod.uid), None)
    answer.preemption = Preemption(own, [victim.key for victim in verdict.victims]) if verdict.victims else None
    if verdict.placements and not verdict.later:
        if own is not None:
            answer.node, answer.decided_by = own, ""
            answer.summary = f"would go to {own}, with {len(verdict.placements) - 1} other member(s) of its gang"
        return
    answer.stage, answer.node, answer.message, answer.decided_by = "gang", None, verdict.message, ""
    alone = sum(each.fits for each in answer.nodes)
    answer.summary = f"waits for its gang, and by itself fits {alone} of {len(answer.nodes)} nodes"
    if not verdict.decisions and verdict.culprit is None and "to be created" in verdict.message:
        answer.fix = f"{verdict.fit} member(s) are pending; create the rest, or lower minMember."
    elif alone:
        answer.fix = "Make room for the whole gang, or create or change its PodGroup."
