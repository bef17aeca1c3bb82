"""Waiting jobs that would not start even if nothing else ran."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from scheduler.actions.place import place
from scheduler.batch.gangs import gangs_of
from scheduler.batch.quotas import is_in_service
from scheduler.batch.volcano import volcano_of
from scheduler.cache.transaction import Transaction
from scheduler.framework.status import PluginError
from scheduler.framework.unit import Unit
from scheduler.insight.doctor_finding import Finding
from scheduler.insight.jobs import what_holds
from scheduler.insight.jobs.never import fails_for_the_nodes, is_too_large
from scheduler.insight.jobs.what_if import units_of
from scheduler.insight.text import some_of
from scheduler.objects.pod import Pod
from scheduler.scene.scene import Scene


class _Verdict(NamedTuple):
    is_over_quota: bool
    message: str


def jobs_that_never_fit(scene: Scene, stuck: Iterable[Pod]) -> Iterator[Finding]:
    """The cluster is emptied once, for all of them. Lone Pods that are told the same are one finding."""
    if not (units := units_of(scene, stuck)):
        return
    cluster, gangs = scene.cluster, gangs_of(scene.cluster)
    placed = {unit: list(gangs.placed(unit.gang)) for unit in units if gangs and unit.gang}
    verdicts: dict[Hashable, _Verdict | None] = {}
    found: dict[tuple[Unit | str, _Verdict], list[Unit]] = {}
    with Transaction(cluster) as transaction:
        for uid in list(cluster.holds.pods):
            transaction.release(uid)
        for uid in [uid for uid, pod in cluster.pods.items() if not pod.stays_put]:
            transaction.evict(uid)
        for unit in units:
            if (alike := unit if unit.gang else unit.lead.shape()) not in verdicts:
                mark = transaction.mark()
                for uid in placed.get(unit, ()):  # They count in its quota, and keep it to their domain.
                    transaction.restore(uid)
                verdicts[alike] = _verdict(scene, unit)
                transaction.rollback(mark)
            if (verdict := verdicts[alike]) is not None:
                found.setdefault((unit if unit.gang else unit.namespace, verdict), []).append(unit)
    resting = [node.name for node in cluster.node_by_uid.values() if not is_in_service(node)]
    for (_, verdict), same in found.items():
        yield _finding(same, verdict, [] if verdict.is_over_quota else resting)


def _verdict(scene: Scene, unit: Unit) -> _Verdict | None:
    """None if it starts, or if the cause may pass: missing members, a closed Queue, a policy."""
    if (volcano := volcano_of(scene.cluster)) is not None and volcano.refusal(unit.lead):
        return None
    try:
        trial, proposal = scene.propose(unit, [place])
        if (held_by := what_holds(trial, proposal)) in ("", "podgroup", "members", "policy"):
            return None
        if held_by == "quota" or is_too_large(trial) or fails_for_the_nodes(scene, unit):
            refusal = trial.refusal[1].message if trial.refusal else ""
            return _Verdict(held_by == "quota", refusal or proposal.message)
    except PluginError:  # The check of Pending Pods reports it.
        pass
    return None


def _finding(units: list[Unit], verdict: _Verdict, resting: list[str]) -> Finding:
    """`resting` are the nodes that are cordoned or not ready."""
    first, keys = units[0], [unit.key for unit in units]
    subject = f"podgroup/{first.key.partition('/')[2]}" if first.gang else first.lead.name
    where = "under its quota's max" if verdict.is_over_quota else "on these nodes"
    where += f" while {some_of(resting, 3)} stay(s) cordoned or not ready" if resting else ""
    text = f"{'Gang' if first.gang else 'Pod'} {some_of(keys, 3)} can never fit {where}. With nothing else running: "
    remedy = (
        "Raise the max" if verdict.is_over_quota else f"{'Bring back or add' if resting else 'Add'} nodes that suit it"
    )
    fix = f"{remedy}, or change the job; `berth explain -n {first.namespace} {subject}` says by how much."
    objects = [f"{'PodGroup' if first.gang else 'Pod'}/{key}" for key in keys]
    return Finding("never-fits", "problem", f"{text}{verdict.message.rstrip('.')}.", fix, objects)
