"""The figures of a replay, as `-o json` prints them. Times are in seconds."""

from __future__ import annotations

import math
import statistics
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence

import msgspec

from scheduler.insight.replay.jobs import HOUR, SECOND, Fate, seconds
from scheduler.insight.replay.usage import Meter, Stretch, share_in_use

_SIZES = (0, 1, 4, 8, 32, 128)
"""The upper ends of the classes of size."""


class Waits(msgspec.Struct):
    """Of the jobs that ran to their end."""

    mean: float
    median: float
    p95: float
    longest: float


class Group(msgspec.Struct):
    name: str
    jobs: int
    waits: Waits | None
    hours: float
    """GPU-hours, the lost ones included."""


class Summary(msgspec.Struct, kw_only=True, rename="camel"):
    jobs: int
    finished: int
    timed_out: int
    unfinished: int
    waits: Waits | None
    unit: str
    capacity: float
    span: float
    use: float | None
    use_while_waiting: float | None
    hours: float
    evictions: int
    lost_hours: float
    gangs: Group
    teams: list[Group]
    sizes: list[Group]


class ReportedRun(msgspec.Struct, omit_defaults=True):
    start: float
    end: float
    nodes: list[str]
    evicted: bool = False


class ReportedJob(msgspec.Struct):
    name: str
    team: str
    submit: float
    outcome: str
    wait: float | None
    message: str
    runs: list[ReportedRun]


class Report(msgspec.Struct):
    summary: Summary
    jobs: list[ReportedJob]
    compared: Report | None = None
    """With another configuration."""


def report(fates: Sequence[Fate], meter: Meter, over_time: Sequence[Stretch]) -> Report:
    outcomes, everyone = Counter(fate.outcome for fate in fates), _group("", fates, meter)
    lost = [(run.end - run.start) * meter.size(fate.job) for fate in fates for run in fate.runs if run.evicted]
    by_team, by_size = dict[str, list[Fate]](), dict[int, list[Fate]]()
    for fate in fates:
        by_team.setdefault(fate.job.team, []).append(fate)
        by_size.setdefault(bisect_left(_SIZES, meter.size(fate.job)), []).append(fate)
    summary = Summary(
        jobs=len(fates),
        finished=outcomes["finished"],
        timed_out=outcomes["timed-out"],
        unfinished=outcomes["unfinished"],
        waits=everyone.waits,
        unit=meter.unit,
        capacity=meter.capacity,
        span=seconds(over_time[-1].end - over_time[0].start) if over_time else 0,
        use=share_in_use(over_time, meter),
        use_while_waiting=share_in_use([each for each in over_time if each.waiting], meter),
        hours=everyone.hours,
        evictions=len(lost),
        lost_hours=round(sum(lost) / HOUR, 3),
        gangs=_group("gangs", [fate for fate in fates if fate.job.pods > 1], meter),
        teams=[_group(team, by_team[team], meter) for team in sorted(by_team)],
        sizes=[_group(_size_name(i, meter.unit), by_size[i], meter) for i in sorted(by_size)],
    )
    return Report(summary, list(map(_reported, fates)))


def _size_name(i: int, unit: str) -> str:
    if i == len(_SIZES):
        return f"over {_SIZES[-1]} {unit}s"
    return f"no {unit}" if i == 0 else f"1 {unit}" if i == 1 else f"{_SIZES[i - 1] + 1}-{_SIZES[i]} {unit}s"


def _group(name: str, fates: Sequence[Fate], meter: Meter) -> Group:
    work = sum(meter.size(fate.job) * sum(run.end - run.start for run in fate.runs) for fate in fates)
    waits = sorted(wait for fate in fates if (wait := fate.wait) is not None)
    return Group(name, len(fates), _waits(waits) if waits else None, round(work / HOUR, 3))


def _waits(ordered: list[int]) -> Waits:
    p95 = ordered[math.ceil(len(ordered) * 95 / 100) - 1]
    figures = statistics.fmean(ordered), statistics.median(ordered), p95, ordered[-1]
    return Waits(*(round(figure / SECOND, 3) for figure in figures))


def _reported(fate: Fate) -> ReportedJob:
    job, wait = fate.job, None if fate.wait is None else seconds(fate.wait)
    runs = [ReportedRun(seconds(run.start), seconds(run.end), run.nodes, run.evicted) for run in fate.runs]
    return ReportedJob(job.name, job.team, seconds(job.submit), fate.outcome, wait, fate.message, runs)
