"""The answer about a job, from the Proposal for its gang."""

from __future__ import annotations

from scheduler.framework.status import PluginError
from scheduler.insight.jobs.answer import JobExplanation
from scheduler.insight.jobs.holding import what_holds
from scheduler.insight.progress import Progress
from scheduler.objects.pod import Pod
from scheduler.scene.scene import Scene


def explain_job(scene: Scene, pods: list[Pod], name: str) -> JobExplanation:
    """`pods` are all that it has, and `name` is how the answer calls it. The scene is left as it was."""
    scene.enqueue()
    pending = [pod for pod in pods if pod.uid in scene.pending]
    lead = (pending or pods)[0]
    answer = JobExplanation(job=name, profile=scene.profile_of(lead).name, gang=lead.group or None)
    answer.pending = [pod.key for pod in pending]
    answer.placed = {pod.key: pod.node_name for pod in pods if pod.uid in scene.cluster.pods}
    if (stage := Progress(scene).of(lead)) is not None:
        answer.stage, answer.summary, answer.fix = stage
        return answer
    try:
        trial, proposal = scene.propose(scene.gang_of(lead) or lead)
    except PluginError as error:
        answer.stage, answer.summary, answer.message = "error", "cannot be decided, since a plugin fails", str(error)
        return answer
    answer.held_by, answer.message, answer.minimum = what_holds(trial, proposal), proposal.message, trial.unit.minimum
    answer.placements = {each.pod.key: each.pod.node_name for each in proposal.placements}
    answer.victims, answer.moves = [pod.key for pod in proposal.victims], [move.record for move in proposal.moves]
    answer.stage = "queued" if proposal.placements else "gang" if trial.unit.gang else "filtered"
    answer.summary = "fits, and waits for its turn in the queue" if proposal.placements else "cannot start"
    return answer
