"""The tables of `berth queue` and `berth teams`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from scheduler.insight.queue import WaitingJob, WaitingJobs, is_gpu
from scheduler.insight.teams import Team, TeamTree
from scheduler.insight.text import Heading, Line, age, table
from scheduler.objects.meta import seconds_of
from scheduler.objects.quantity import format_amount


def _with_heading(rows: list[list[str]]) -> Iterator[Line]:
    lines = table(rows)
    yield Heading(next(lines))
    yield from lines


def _start(job: WaitingJob, now: str) -> str:
    if job.start is None:
        return f"unknown: {job.no_start}" if job.position else "-"
    wait = age(seconds_of(job.start) - seconds_of(now))
    if job.is_rough:
        return f"in about {wait}"
    return "now" if job.start <= now else f"{job.start} (in {wait})"


def _reason(job: WaitingJob) -> str:
    if job.state == "incomplete":
        return f"incomplete ({job.reason})"
    return f"{job.reason} (reserved)" if job.reserved_nodes else job.reason or "-"


def queue_lines(answer: WaitingJobs) -> Iterator[Line]:
    if not answer.jobs:
        yield f"No job waits, as of {answer.now}."
        return
    rows = [
        [
            str(job.position or "-"),
            job.namespace,
            f"{job.kind.lower()}/{job.name}",
            job.team,
            *map(str, (job.priority, job.pods, job.gpus)),
            "-" if job.age_seconds is None else age(job.age_seconds),
            _reason(job),
            _start(job, answer.now),
        ]
        for job in answer.jobs
    ]
    yield from _with_heading(
        [["#", "NAMESPACE", "JOB", "TEAM", "PRIORITY", "PODS", "GPUS", "AGE", "REASON", "START"], *rows]
    )
    for job in answer.jobs:
        if job.reserved_start and (job.start is None or job.start > job.reserved_start):
            told = f"{job.namespace}/{job.name} is told that it starts by {job.reserved_start}"
            yield f"{told}, but others may take its room."
    yield f"As of {answer.now}, if Pods run to their time limits and no other job comes."


def _amount(amounts: Mapping[str, int], resource: str, default: str = "0") -> str:
    return (
        format_amount(resource, amounts[resource]) if amounts.get(resource) else "0" if resource in amounts else default
    )


def _percent(part: float | None) -> str:
    return "-" if part is None else f"{part:.0%}"


def _resources(team: Team, total: Mapping[str, int]) -> list[str]:
    """Those of its terms, and its GPUs."""
    named = {*team.min, *team.max, *filter(is_gpu, (*team.used, *team.waiting.requests))}
    return sorted(named, key=lambda resource: (not is_gpu(resource), resource)) or [
        "cpu" if team.used or team.waiting.jobs else next(filter(is_gpu, total), "cpu")
    ]


def _rows(team: Team, total: Mapping[str, int]) -> Iterator[list[str]]:
    share = team.share
    own = [
        "  " * team.depth + team.name + (" (no quota)" if team.kind == "Namespace" else ""),
        f"{team.weight:g}",
        *map(_percent, (share.deserved, share.used) if share else (None, None)),
        "-" if team.past_gpu_hours is None else f"{team.past_gpu_hours:,.0f}",
        str(team.waiting.jobs),
    ]
    for resource in _resources(team, total):
        yield [
            *own,
            resource,
            *(_amount(bound, resource, "-") for bound in (team.min, team.max)),
            _amount(team.used, resource),
            "-" if team.kind == "Namespace" else _amount(team.borrowed, resource),
            _amount({**team.waiting.requests, "pods": team.waiting.pods}, resource),
        ]
        own = [""] * len(own)


def team_lines(answer: TeamTree) -> Iterator[Line]:
    if not answer.teams:
        yield f"There is no team to list, as of {answer.now}."
        return
    heading = [
        "TEAM",
        "WEIGHT",
        "SHARE",
        "USING",
        "GPU-HOURS",
        "QUEUED",
        "RESOURCE",
        "MIN",
        "MAX",
        "USED",
        "BORROWED",
        "WAITING",
    ]
    yield from _with_heading([heading, *(row for team in answer.teams for row in _rows(team, answer.total))])
    yield from (f"{team.name}: {problem}." for team in answer.teams for problem in team.problems)
    gpus = ", ".join(f"{amount} {resource}" for resource, amount in answer.total.items() if is_gpu(resource))
    yield f"As of {answer.now}." + (f" The cluster has {gpus}." if gpus else "")
