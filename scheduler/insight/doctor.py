"""What is wrong with a cluster's scheduling, and what to do about each thing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from scheduler.insight.causes import QUEUED, Cause, pending_by_cause
from scheduler.insight.doctor_finding import PATIENCE_SECONDS, Finding
from scheduler.insight.doctor_gangs import examine_gangs
from scheduler.insight.doctor_never import jobs_that_never_fit
from scheduler.insight.doctor_rivals import is_held, rival_writers
from scheduler.insight.doctor_room import fragmentation, overcommitted, quota_findings, stranded_gpus
from scheduler.insight.progress import leases_of
from scheduler.insight.text import age, some_of
from scheduler.kube.rights import Right, rights_to_write
from scheduler.objects.meta import seconds_of
from scheduler.objects.pod import Pod
from scheduler.scene.live import Live
from scheduler.scene.manifests import InsightError, Item
from scheduler.scene.recorded_time import recorded_time
from scheduler.scene.scene import Scene


def examine(scene: Scene, items: Sequence[Item], live: Live | None, namespace: str | None) -> Iterator[Finding]:
    """`items` are those that the scene was loaded from."""
    now = scene.clock.wall() if live else recorded_time(items) or _moment_of(scene)
    causes = {
        cause: own
        for cause, pods in pending_by_cause(scene).items()
        if (own := [pod for pod in pods if namespace in (None, pod.namespace)])
    }
    if not scene.cluster.node_by_uid:
        yield Finding("nodes", "problem", "The cluster has no nodes.", "Add a node.")
    yield from _leaders(scene, now)
    yield from _pending(causes, now)
    stuck = [pod for cause, pods in causes.items() if cause.stage in ("filtered", "gang") for pod in pods]
    yield from jobs_that_never_fit(scene, stuck)
    yield from examine_gangs(scene, now, namespace, {pod.uid for pod in causes.get(QUEUED, ())}, live)
    yield from fragmentation(scene, stuck)
    yield from stranded_gpus(scene, stuck)
    yield from overcommitted(scene)
    yield from quota_findings(scene)
    yield from rival_writers(scene, items, now)


def _moment_of(scene: Scene) -> float:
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
        if held := [each for each in leases if is_held(each, now)]:
            yield Finding("leader", "ok", f"{name} is led by {held[0].holder} (Lease {held[0].key}).")
        elif leases:
            since = f", last renewed {age(now - leases[0].renewed)} ago" if leases[0].renewed else ""
            text = f"Nobody leads {name}: the Lease {leases[0].key} is not held{since}."
            fix = "Look at the scheduler's Pods and their logs."
            yield Finding("leader", "problem", text, fix, [f"Lease/{leases[0].key}"])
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
        harmless = cause.stage in ("gated", "terminating") or (cause is QUEUED and waited < PATIENCE_SECONDS)
        text = (
            f"{len(pods)} Pod(s) Pending, for up to {age(waited)} ({some_of([p.key for p in pods], 3)}): {cause.text}"
        )
        check = "scheduler-name" if cause.stage == "no-scheduler" else "pending"
        text = text.rstrip(".") + "." * (text[-1] != "?")
        yield Finding(check, "note" if harmless else "problem", text, fix, [f"Pod/{pod.key}" for pod in pods])


def examine_rights(scene: Scene, live: Live | None, account: str | None) -> Iterator[Finding]:
    if live is not None and account is None:
        own = (p for p in scene.cluster.pods.values() if p.labels.get("app.kubernetes.io/name") == "berth")
        if (pod := next(own, None)) is not None:
            path = f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}"
            account = f"{pod.namespace}/{live.ask(lambda client: client.get(path))['spec']['serviceAccountName']}"
    if live is None or account is None:
        fix = "On a live cluster, name the scheduler's account with --service-account NAMESPACE/NAME."
        yield Finding("rights", "note", "The scheduler's RBAC permissions were not checked.", fix)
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
        yield Finding("rights", "note", f"The scheduler's RBAC permissions could not be checked: {error}", fix)
        return
    if lacking:
        text = f"{account} may not {', '.join(map(str, lacking))}."
        yield Finding("rights", "problem", text, "Add these to its ClusterRole, or upgrade the chart.")
    else:
        yield Finding("rights", "ok", f"{account} has the RBAC permissions that scheduling needs.")
