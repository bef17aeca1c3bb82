"""The jobs that wait, in the order in which the engine tries them, with why and until when."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import msgspec

from scheduler.actions.place import place
from scheduler.actions.trial import Trial
from scheduler.batch.claimed import SUFFIX
from scheduler.batch.gangs import gangs_of
from scheduler.batch.quotas import Quotas, quotas_of
from scheduler.batch.reservations import reservations_of
from scheduler.batch.teams import teams_of
from scheduler.formats.moments import seconds_stamp, stamp
from scheduler.framework.proposal import Proposal
from scheduler.framework.reservation import Reservation
from scheduler.framework.status import PluginError
from scheduler.gpus.supply import names_gpus
from scheduler.insight.jobs.holding import what_holds
from scheduler.insight.progress import Progress, Stage
from scheduler.insight.queue_forecast import HORIZON_DAYS, Forecast, release_claims
from scheduler.insight.text import some_of
from scheduler.objects.meta import seconds_of
from scheduler.objects.pod import Pod
from scheduler.objects.pod_schema import POD
from scheduler.scene.scene import Scene

_INCOMPLETE = ("podgroup", "members")
_UNLIMITED = "Pods with no time limit are in its way"
_BACKOFF_SECONDS = 60
"""A start that is no further than this from a reservation's is the reservation's."""


class WaitingJob(msgspec.Struct, kw_only=True, rename="camel"):
    position: int | None = None
    """From 1. None for one that cannot be tried: see `state`."""
    kind: str
    """PodGroup or Pod."""
    namespace: str
    name: str
    team: str
    priority: int
    pods: int
    """Those that wait."""
    gpus: int
    requests: dict[str, int]
    """Of those together. Millicores for `cpu`, and whole units for the rest."""
    lead: str
    """The name of one of them."""
    age_seconds: int | None
    state: str = "waiting"
    """Or starting, gated, incomplete, binding, no-scheduler or error."""
    reason: str = ""
    """In one word, as `what_holds` gives it. Else it is the state, or empty for a job that starts."""
    message: str = ""
    start: str | None = None
    is_rough: bool = False
    """The start is from the part of the forecast in which time goes in steps."""
    reserved_start: str | None = None
    """By when its reservation says that it starts."""
    reserved_nodes: list[str] = []
    no_start: str = ""
    """Why there is no `start`."""


class WaitingJobs(msgspec.Struct, rename="camel"):
    now: str
    jobs: list[WaitingJob]


@dataclass(eq=False)
class _Job:
    row: WaitingJob
    pods: list[Pod]
    stages: dict[str, Stage] = field(default_factory=dict)
    """By UID, of the Pods that are not up to the filters."""
    reservation: Reservation | None = None


def is_gpu(resource: str) -> bool:
    """Of a device plugin, or the devices of a DeviceClass such as `gpu.nvidia.com`."""
    return names_gpus(resource) or (resource.startswith("gpu.") and resource.endswith(SUFFIX))


def gpus_in(amounts: Mapping[str, int]) -> int:
    return sum(amount for resource, amount in amounts.items() if is_gpu(resource))


def counting(scene: Scene) -> Quotas:
    """What counts the teams' use, also where no plugin does."""
    return quotas_of(scene.cluster) or Quotas(scene.cluster)


def pending_jobs(scene: Scene) -> dict[tuple[str, str], list[Pod]]:
    """By kind and key, the oldest first. A member of a gang that has its minimum is a job by itself."""
    scene.enqueue()
    gangs, found = gangs_of(scene.cluster), dict[tuple[str, str], list[Pod]]()
    pods = map(scene.engine.intake.resolved, scene.pending.values())
    short = scene.engine.roster.waiting_gangs() if gangs else {}
    for pod in sorted((pod for pod in pods if not pod.terminating), key=lambda pod: pod.created or "~"):
        is_gathered = pod.group in short and scene.profile_of(pod).context.gathering
        found.setdefault(("PodGroup", pod.group) if is_gathered else ("Pod", pod.key), []).append(pod)
    return found


def note_lost_history(scene: Scene) -> None:
    teams = teams_of(scene.cluster)
    if teams is not None and teams.history.missing and counting(scene).by_team:
        scene.note(f"past use counts as none, so the order and the shares may be off: {teams.history.missing}")


def waiting_jobs(scene: Scene, progress: Callable[[str], None] = lambda text: None) -> WaitingJobs:
    """It uses the scene up, since the engine really runs on it. Give it a new one, of `Source.scene(limits=True)`."""
    now, stages, quotas = scene.clock.wall(), Progress(scene), counting(scene)
    if scene.setup.config is None and scene.pending:
        scene.note("the order is that of the chart's default profile; --config takes the scheduler's own")
    note_lost_history(scene)
    staged = {uid: stage for uid, pod in scene.pending.items() if (stage := stages.of(pod))}
    everyone = sorted(scene.pending.values(), key=lambda pod: pod.created or "~")
    scene.enqueue(everyone)
    jobs = [_job(kind, key, pods, quotas, now) for (kind, key), pods in pending_jobs(scene).items()]
    for job in jobs:
        job.stages = {pod.uid: staged[pod.uid] for pod in job.pods if pod.uid in staged}
    unserved = {uid for uid, stage in staged.items() if stage.name == "no-scheduler"}
    for uid in unserved:
        scene.engine.intake.delete(POD, uid)
    if others := {pod.scheduler_name for pod in everyone if pod.uid not in unserved} - scene.engine.profiles.keys():
        scene.note(f"the profile {next(iter(scene.engine.profiles))} stands in for {some_of(sorted(others))}")

    has_deadlines = any(pod.deadline_seconds for pod in (*everyone, *scene.cluster.pods.values()))
    forecast = Forecast(scene, progress)
    progress(f"Trying {len(jobs):,} jobs...")
    in_line = _try_each(forecast, jobs)
    for position, job in enumerate(in_line, 1):
        job.row.position = position
    forecast.play([pod for job in in_line for pod in job.pods if pod.uid not in job.stages])
    for job in jobs:
        _estimate(job, forecast, now)
    _say_why_not(scene, forecast, [job for job in in_line if not (job.row.start or job.row.no_start)])
    if scene.may_lack_limits and not has_deadlines and any(job.row.no_start == _UNLIMITED for job in in_line):
        scene.note("no Pod has activeDeadlineSeconds; if the file is from an older `berth snapshot`, that left it out")
    aside = [job for job in jobs if job.row.position is None]
    return WaitingJobs(seconds_stamp(now), [job.row for job in (*in_line, *aside)])


def _job(kind: str, key: str, pods: list[Pod], quotas: Quotas, now: float) -> _Job:
    lead, requests, created = max(pods, key=lambda pod: pod.priority), quotas.requested(pods), pods[0].created
    row = WaitingJob(
        kind=kind,
        namespace=lead.namespace,
        name=key.partition("/")[2],
        team=lead.team,
        priority=lead.priority,
        pods=requests.pop("pods"),
        gpus=gpus_in(requests),
        requests=dict(requests),
        lead=lead.name,
        age_seconds=max(0, int(now - seconds_of(created))) if created else None,
    )
    return _Job(row, pods)


def _try_each(forecast: Forecast, jobs: list[_Job]) -> list[_Job]:
    """Those that are in line, by their first attempts. Each gets the reason of its last."""
    job_of, tried = {pod.uid: job for job in jobs for pod in job.pods}, dict[_Job, None]()

    def proposed(trial: Trial, proposal: Proposal) -> None:
        job = job_of.get(trial.unit.lead.uid)
        if job is None or (job.row.kind == "PodGroup" and trial.unit.gang is None):  # It is above the minimum.
            return
        row, job.reservation, tried[job] = job.row, proposal.outlook.reservation, None
        row.reason, row.message = what_holds(trial, proposal), proposal.message
        row.state = "starting" if proposal.placements else "incomplete" if row.reason in _INCOMPLETE else "waiting"

    forecast.try_each(proposed)
    for job in jobs:
        row, stage = job.row, next(iter(job.stages.values()), None)
        if error := next(filter(None, (forecast.errors.get(pod.uid) for pod in job.pods)), ""):
            row.state, row.reason, row.message = "error", "error", error
        elif stage is not None and (job not in tried or stage.name == "waiting"):
            row.state = row.reason = "binding" if stage.name == "waiting" else stage.name
            row.message = f"{'its Pod ' + row.lead if row.kind == 'PodGroup' else 'it'} {stage.text}."
    return [job for job in tried if job.row.state in ("waiting", "starting")]


def _estimate(job: _Job, forecast: Forecast, now: float) -> None:
    row, reservation = job.row, job.reservation
    if row.position is None:
        row.no_start = "it is not in line"
        return
    start = min((forecast.starts[pod.uid] for pod in job.pods if pod.uid in forecast.starts), default=None)
    if reservation is not None:
        row.reserved_nodes = sorted({pod.node_name for pod in reservation.pods})
    if reservation is not None and reservation.start and not reservation.unlimited:
        row.reserved_start = stamp(reservation.estimate)
        # Only what the forecast has seen exactly can overrule the reservation.
        seen_until = min(forecast.exact_until, forecast.cut_at or math.inf)
        is_unseen = min(reservation.start, start or math.inf) > seen_until
        if is_unseen or (start is not None and abs(start - reservation.start) <= _BACKOFF_SECONDS):
            row.start = row.reserved_start
            return
    if start is not None:
        row.start = seconds_stamp(now) if start - now < 1 else seconds_stamp(round(start))
        row.is_rough = start > forecast.exact_until
    elif any(pod.uid in forecast.expired for pod in job.pods):
        row.no_start = "its Job's deadline passes first"
    elif any(pod.uid in forecast.errors for pod in job.pods):
        row.no_start = "a plugin fails on it"


def _say_why_not(scene: Scene, forecast: Forecast, jobs: list[_Job]) -> None:
    """By whether each would start on the cluster with nothing but its daemons."""
    if not jobs:
        return
    if forecast.is_out_of_work:
        for job in jobs:
            job.row.no_start = f"it does not start before {seconds_stamp(scene.clock.wall())}, where the forecast ends"
        return
    later = _UNLIMITED
    if forecast.ends_later:
        later = f"it does not start within {HORIZON_DAYS} days"
    _clear(scene)
    for job in jobs:
        pod = next(pod for pod in job.pods if pod.uid not in job.stages)
        try:
            fits = bool(scene.propose(scene.gang_of(pod) or pod, [place])[1].placements)
        except PluginError:
            fits = False
        job.row.no_start = later if fits else "the end of other Pods would not let it start"


def _clear(scene: Scene) -> None:
    cluster, reservations = scene.cluster, reservations_of(scene.cluster)
    waiting = scene.engine.roster.waiting_gangs()
    for pod in list(cluster.pods.values()):
        if not (pod.group in waiting or pod.stays_put):
            cluster.remove_pod(pod.uid)
            release_claims(scene, pod)
    while reservations and reservations.by_key:
        reservations.remove(next(iter(reservations.by_key.values())))
