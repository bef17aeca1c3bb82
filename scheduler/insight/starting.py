"""Starts new Pods on free room within a Transaction, each gang together, as the engine would."""

from __future__ import annotations

from collections.abc import Sequence

import msgspec

from scheduler.actions.place import place
from scheduler.actions.trial import Trial
from scheduler.batch.gangs import gangs_of
from scheduler.cache.transaction import Transaction
from scheduler.framework.proposal import Proposal
from scheduler.framework.status import PluginError
from scheduler.framework.unit import Unit
from scheduler.objects.groups.gang import Gang
from scheduler.objects.pod import Pod
from scheduler.scene.manifests import InsightError
from scheduler.scene.scene import Scene
from scheduler.scene.workloads import Workload


def new_pod(scene: Scene, workload: Workload, index: int) -> Pod:
    pod = scene.replica(workload, index)
    del scene.pending[pod.uid]
    if pod.gates:
        scene.note("its Pods have scheduling gates, and are counted as if those were removed")
    return msgspec.structs.replace(pod, gates=()) if pod.gates else pod


def try_placing(scene: Scene, subject: Unit | Pod) -> tuple[Trial, Proposal]:
    try:
        return scene.propose(subject, [place])
    except PluginError as error:
        raise InsightError(str(error)) from None


def gang_of(scene: Scene, pod: Pod) -> Gang | None:
    """None if its scheduler takes it by itself."""
    gangs = gangs_of(scene.cluster)
    if gangs is None or not pod.group or scene.profile_of(pod).context.gathering is None:
        return None
    return gangs.of(pod) or Gang(pod.group)


def start_gangs(scene: Scene, transaction: Transaction, pods: Sequence[Pod]) -> tuple[dict[str, str], str]:
    """The minimum of each. Returns the nodes by UID, and why a gang cannot start if one cannot."""
    scene.enqueue(members := [pod for pod in pods if pod.group])
    nodes: dict[str, str] = {}
    for unit in filter(None, dict.fromkeys(map(scene.gang_of, members))):
        _, proposal = try_placing(scene, unit)
        if not proposal.placements:
            return nodes, proposal.message
        for placement in proposal.placements:
            transaction.place(placement.pod)
            nodes[placement.pod.uid] = placement.pod.node_name
    return nodes, ""


def start_alone(scene: Scene, transaction: Transaction, pod: Pod) -> tuple[str, str]:
    """Its node, or else why it has none."""
    _, proposal = try_placing(scene, pod)
    for placement in proposal.placements:
        transaction.place(placement.pod)
        return placement.pod.node_name, ""
    return "", proposal.message
