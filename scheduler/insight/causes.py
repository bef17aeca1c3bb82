"""The pending Pods of a scene, grouped by what keeps them."""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial
from typing import NamedTuple

from scheduler.framework.decide import decide
from scheduler.framework.status import PluginError
from scheduler.insight.explain import gang_verdict
from scheduler.insight.progress import Progress
from scheduler.objects.batch import group_of
from scheduler.objects.pod import Pod
from scheduler.scene.scene import Scene


class Cause(NamedTuple):
    stage: str
    text: str


QUEUED = Cause("queued", "they fit, and wait for their turn")


def pending_by_cause(scene: Scene) -> dict[Cause, list[Pod]]:
    """The commonest cause first, and under each the oldest Pod first."""
    stages, known, found = Progress(scene), dict[Hashable, Cause](), dict[Cause, list[Pod]]()
    for pod in sorted(scene.pending.values(), key=lambda pod: pod.created):
        if (stage := stages.of(pod)) is not None:
            cause = Cause(stage.name, "they wait for a volume" if stage.name == "waiting" else f"each {stage.text}")
        else:
            if (gang := group_of(pod)) and gang not in known and (cause_of_gang := _of_gang(scene, pod)):
                known[gang] = cause_of_gang
            shape = gang if gang in known else pod.shape()
            cause = known.get(shape) or known.setdefault(shape, _of_pod(scene, pod))
        found.setdefault(cause, []).append(pod)
    return dict(sorted(found.items(), key=lambda each: -len(each[1])))


def _of_gang(scene: Scene, pod: Pod) -> Cause | None:
    try:
        verdict = gang_verdict(scene, pod)
    except PluginError as error:
        return Cause("error", str(error))
    return None if verdict is None else Cause("gang", verdict.message) if verdict.message else QUEUED


def _of_pod(scene: Scene, pod: Pod) -> Cause:
    """The last obstacle in the order of the Filters, which is that of the nodes that came nearest."""
    try:
        decision = scene.asking(pod, partial(decide, scene.profile_of(pod), pod=pod, post_filter=False))
    except PluginError as error:
        return Cause("error", str(error))
    if decision.placed is not None:
        return QUEUED
    groups = list(decision.diagnosis.groups())
    last = [
        (len(status.reasons), -len(rows), status.message) for plugin, status, rows in groups if plugin == groups[-1][0]
    ]
    return Cause("filtered", min(last)[2] if last else decision.message)
