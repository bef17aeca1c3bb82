"""What is wrong with a cluster's scheduling, and what to do about each thing."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

import msgspec
import numpy as np

from scheduler.batch.quotas import quotas_of
from scheduler.insight.causes import QUEUED, Cause, pending_by_cause
from scheduler.insight.progress import leases_of
from scheduler.insight.text import Heading, Line, age, some_of
from scheduler.kube.rights import Right, rights_to_write
from scheduler.objects.meta import seconds_of
from scheduler.objects.pod import Pod
from scheduler.objects.quantity import format_amount
from scheduler.scene.live import Live
from scheduler.scene.manifests import InsightError
from scheduler.scene.scene import Scene

_PATIENCE_SECONDS = 60


class Finding(msgspec.Struct):
    check: str
    severity: Literal["ok", "note", "problem"]
    text: str
    fix: str = ""


def examine(scene: Scene, now: float, namespace: str | None) -> Iterator[Finding]:
    causes = {
        cause: own
        for cause, pods in pending_by_cause(scene).items()
        if (own := [pod for pod in pods if namespace in (None, pod.namespace)])
    }
    if not scene.cluster.node_by_uid:
        yield Finding("nodes", "problem", "The cluster has no nodes.", "Add a node.")
    yield from _leaders(scene, now)
    yield from _pending(causes, now)
    yield from _fragmentation(scene, causes)
    yield from _overcommitted(scene)
    if (quotas := quotas_of(scene.cluster)) is not None:
        for quota in quotas.by_team.values():
            for problem in quota.problems:
                yield Finding("quotas", "problem", f"{quota.title}: {problem}.", "Correct the quota.")


def moment_of(scene: Scene) -> float:
    """About when a snapshot was taken: the latest time in it."""
    renewals = (seconds_of(lease.get("spec", {}).get("renewTime")) for lease in scene.objects["Lease"])
    latest = max((pod.created for pod in (*scene.pending.values(), *scene.cluster.pods.values())), default="")
    return max((seconds_of(latest), *renewals))


def _leaders(scene: Scene, now: float) -> Iterator[Finding]:
    """A scheduler with no Lease is a problem only while Pods wait for it: managed clusters may hide theirs."""
    wanted = {pod.scheduler_name for pod in scene.pending.values() if pod.condition is None}
    found = False
    for name in sorted(wanted | scene.engine.profiles.keys()):
        leases = list(leases_of(scene, name))
        found |= bool(leases)
        if held := [each for each in leases if each.holder and now <= each.renewed + each.seconds]:
            yield Finding("leader", "ok", f"{name} is led by {held[0].holder} (Lease {held[0].key}).")
        elif leases:
            since = f", last renewed {age(now - leases[0].renewed)} ago" if leases[0].renewed else ""
            text = f"Nobody leads {name}: the Lease {leases[0].key} is not held{since}."
            yield Finding("leader", "problem", text, "Look at the scheduler's Pods and their logs.")
    if not found:
        fix = "Install a scheduler, or give the --config of one of another name. Without an election there is no Lease."
        yield Finding("leader", "problem" if wanted else "note", "No scheduler's Lease was found.", fix)


def _pending(causes: dict[Cause, list[Pod]], now: float) -> Iterator[Finding]:
    if not causes:
        yield Finding("pending", "ok", "No Pod is Pending.")
    for cause, pods in causes.items():
        waited = now - seconds_of(pods[0].created) if pods[0].created else 0
        fix = f"Run `berth explain -n {pods[0].namespace} {pods[0].name}`."
        if cause.stage == "no-scheduler":
            fix = "Install that scheduler, or correct spec.schedulerName."
        elif cause is QUEUED:
            fix = "If they stay, their scheduler is down or behind, or has another configuration than --config."
        harmless = cause.stage in ("gated", "terminating") or (cause is QUEUED and waited < _PATIENCE_SECONDS)
        text = (
            f"{len(pods)} Pod(s) Pending, for up to {age(waited)} ({some_of([p.key for p in pods], 3)}): {cause.text}"
        )
        check = "scheduler-name" if cause.stage == "no-scheduler" else "pending"
        yield Finding(check, "note" if harmless else "problem", text.rstrip(".") + "." * (text[-1] != "?"), fix)


def _fragmentation(scene: Scene, causes: dict[Cause, list[Pod]]) -> Iterator[Finding]:
    cluster = scene.cluster
    rows = [row for row in cluster.all_rows.numbers.tolist() if not cluster.node_at(row).unschedulable]
    stuck = [pod for cause, pods in causes.items() if cause.stage in ("filtered", "gang") for pod in pods]
    offered = {name for row in rows for name in cluster.resources.allocatable[row] if "/" in name}
    for resource in ("cpu", "memory", *sorted(offered)) if rows else ():
        free = np.maximum(cluster.resources[resource].free[rows], 0).tolist()
        total, most = sum(free), max(free)
        in_all, on_one = format_amount(resource, total), format_amount(resource, most)
        text = f"{in_all} {resource} is free, and at most {on_one} on one node"
        if hurt := [pod.key for pod in stuck if most < pod.requests.get(resource, 0) <= total]:
            fix = "Try `berth simulate --repack` with a packing profile, or add a larger node."
            yield Finding("fragmentation", "problem", f"{text}, which is too little for {some_of(hurt, 3)}.", fix)
        else:
            yield Finding("fragmentation", "ok", f"{text}.")


def _overcommitted(scene: Scene) -> Iterator[Finding]:
    cluster, over = scene.cluster, []
    for row in cluster.all_rows.numbers.tolist():
        for resource, offered in cluster.resources.allocatable[row].items():
            if (taken := cluster.resources.requested[row].get(resource, 0)) > offered:
                amounts = f"{format_amount(resource, taken)} of {format_amount(resource, offered)}"
                over.append(f"{cluster.names[row]} ({amounts} {resource})")
    if over:
        fix = "Move some Pods. Two schedulers on the same nodes, or Pods that name their node, can cause this."
        yield Finding("overcommitted", "problem", f"Pods request more than there is on {some_of(over)}.", fix)
    else:
        yield Finding("overcommitted", "ok", "No node is overcommitted.")


def examine_rights(scene: Scene, live: Live | None, account: str | None) -> Iterator[Finding]:
    if live is not None and account is None:
        own = (p for p in scene.cluster.pods.values() if p.labels.get("app.kubernetes.io/name") == "berth")
        if (pod := next(own, None)) is not None:
            path = f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}"
            account = f"{pod.namespace}/{live.ask(lambda client: client.get(path))['spec']['serviceAccountName']}"
    if live is None or account is None:
        fix = "On a live cluster, name the scheduler's account with --service-account NAMESPACE/NAME."
        yield Finding("rights", "note", "The scheduler's rights were not checked.", fix)
        return
    reads = [
        Right(verb, kind.plural, group=kind.api_version.rpartition("/")[0])
        for kind in scene.engine.kinds
        if scene.setup.config is not None or not kind.optional or scene.cluster.stores[kind].by_key
        for verb in ("list", "watch")
    ]
    groups = {right.group for right in reads} | {"events.k8s.io"}
    writes = [right for right in rights_to_write(scene.config) if right.group in groups]
    try:
        lacking = live.missing_rights(account, dict.fromkeys(reads + writes))
    except InsightError as error:
        fix = "It takes the right to create subjectaccessreviews."
        yield Finding("rights", "note", f"The scheduler's rights could not be checked: {error}", fix)
        return
    if lacking:
        text = f"{account} may not {', '.join(map(str, lacking))}."
        yield Finding("rights", "problem", text, "Add these to its ClusterRole, or upgrade the chart.")
    else:
        yield Finding("rights", "ok", f"{account} has the rights that scheduling needs.")


def finding_lines(findings: list[Finding]) -> Iterator[Line]:
    for each in findings:
        line = f"{each.severity:8}{each.text}"
        yield Heading(line) if each.severity == "problem" else line
        if each.fix:
            yield f"        {each.fix}"
