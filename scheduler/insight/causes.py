"""The pending Pods of a scene, grouped by what keeps them."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from scheduler.actions.place import place
from scheduler.framework.status import PluginError
from scheduler.framework.unit import Unit
from scheduler.insight.progress import Progress
from scheduler.objects.pod import Pod
from scheduler.scene.scene import Scene


class Cause(NamedTuple):
    stage: str
    text: str


QUEUED = Cause("queued", "they fit, and wait for their turn")


def pending_by_cause(scene: Scene) -> dict[Cause, list[Pod]]:
    """The commonest cause first, and under each the oldest Pod first."""
    progress, known, found = Progress(scene), dict[Hashable, Cause](), dict[Cause, list[Pod]]()
    scene.enqueue()
    for pod in sorted(scene.pending.values(), key=lambda pod: pod.created):
        if (stage := progress.of(pod)) is not None:
            cause = Cause(stage.name, "they wait for a volume" if stage.name == "waiting" else f"each {stage.text}")
        else:
            gang = scene.gang_of(pod)
            cause = known.get(alike := gang or pod.shape()) or known.setdefault(alike, _cause(scene, gang or pod))
        found.setdefault(cause, []).append(pod)
    return dict(sorted(found.items(), key=lambda each: -len(each[1])))


def _cause(scene: Scene, subject: Unit | Pod) -> Cause:
    try:
        trial, proposal = scene.propose(subject, [place])
    except PluginError as error:
        return Cause("error", str(error))
    if proposal.placements:
        return QUEUED
    if trial.unit.gang is not None:
        return Cause("gang", proposal.message)
    # The last obstacle in the order of the Filters, which is that of the nodes that came nearest.
    groups = list(trial.last[1].diagnosis.groups())
    last = [
        (len(status.reasons), -len(rows), status.message) for plugin, status, rows in groups if plugin == groups[-1][0]
    ]
    return Cause("filtered", min(last)[2] if last else proposal.message)
