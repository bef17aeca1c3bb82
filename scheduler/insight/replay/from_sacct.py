"""Jobs from Slurm's accounting, as `sacct --parsable2` prints it. A job has one Pod for each of its nodes."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from decimal import Decimal
from functools import cache, partial

from scheduler.config.findings import quote
from scheduler.insight.replay.jobs import MOST_PODS_OF_A_JOB, Job, is_gpu
from scheduler.insight.replay.moments import Moments
from scheduler.insight.replay.numbers import LONGEST, Numbers
from scheduler.insight.replay.table import Row, Table
from scheduler.scene.manifests import InsightError

HEADINGS = ("jobid", "jobidraw", "alloctres", "reqtres", "elapsed", "elapsedraw", "timelimit", "nnodes")
COMMAND = "sacct -aX --parsable2 -S 2026-01-01 -o JobID,Account,Submit,Start,End,Elapsed,Timelimit,NNodes,AllocTRES"
_NO_TIME = ("", "none", "unknown")
_NO_LIMIT = ("", "unlimited", "partition_limit", "invalid")
_COUNT = re.compile(r"(\d{1,18}(?:\.\d+)?)([KMGTP]?)", re.ASCII)
_NUMBERS = Numbers((), usual_mark=".")


def jobs_of(table: Table, rows: Sequence[Row], offered: Collection[str], note: Callable[[str], None]) -> Iterator[Job]:
    identity = _first_of(table, "JobID", "JobIDRaw")
    _first_of(table, "Submit")
    elapsed = _first_of(table, "Elapsed", "ElapsedRaw", *["End"] * ("start" in table.columns))
    allocated, requested = _first_of(table, "AllocTRES", "ReqTRES"), _first_of(table, "ReqTRES", "AllocTRES")
    gpus = sorted(filter(is_gpu, offered)) or ["nvidia.com/gpu"]
    if gpus[1:]:
        note(f"gres/gpu is read as {gpus[0]}")
    if not table.columns.keys() & {"timelimit", "timelimitraw"}:
        note(f"{table.file} has no Timelimit, so no job has a limit")
    whole_jobs = [row for row in rows if "." not in table.cell(row, identity)]
    moments = Moments([table.cell(row, "submit") for row in whole_jobs], _NUMBERS)
    totals_of, never_started, running = cache(_totals), 0, 0
    for row in whole_jobs:
        if not _started(table, row):
            never_started += 1
            continue
        if _is_running(table, row):
            running += 1
            continue
        totals = table.read(row, allocated if table.cell(row, allocated) else requested, totals_of)
        nodes = totals.get("node") or (table.read(row, "nnodes", _nodes) if "nnodes" in table.columns else 1)
        # Until a job is eligible it waits for other jobs or for its owner, not for the scheduler.
        submit = "submit" if table.cell(row, "eligible").lower() in _NO_TIME else "eligible"
        yield Job(
            name=table.read(row, identity, str),
            submit=table.read(row, submit, moments.read),
            duration=_duration(table, row, elapsed, moments),
            limit=_limit(table, row),
            requests=_shared_out(totals, nodes, gpus[0]),
            team=table.read(row, "account", str),
            where=table.where(row),
        )
    if never_started:
        note(f"{never_started:,} job(s) that never started are left out")
    if running:
        note(f"{running:,} job(s) that still ran are left out")


def _first_of(table: Table, *headings: str) -> str:
    for heading in headings:
        if heading.lower() in table.columns:
            return heading.lower()
    raise InsightError(f"{table.where(table.header)}: there is no column {headings[0]}; save the output of: {COMMAND}")


def _started(table: Table, row: Row) -> bool:
    if "start" in table.columns and table.cell(row, "start").lower() in _NO_TIME:
        return False
    # Older versions give a job that was cancelled in the queue the time of that as its start.
    elapsed = table.cell(row, "elapsed") or table.cell(row, "elapsedraw")
    no_time = not elapsed.strip("0:") if elapsed else table.cell(row, "start") == table.cell(row, "end") != ""
    return bool(table.cell(row, "alloctres")) or not no_time


def _is_running(table: Table, row: Row) -> bool:
    no_end = "end" in table.columns and table.cell(row, "end").lower() in _NO_TIME
    return no_end or table.cell(row, "state") in ("RUNNING", "SUSPENDED")


def _duration(table: Table, row: Row, column: str, moments: Moments) -> int:
    if column != "end":
        return table.read(row, column, _span)
    if not 0 <= (length := table.read(row, "end", moments.read) - table.read(row, "start", moments.read)) <= LONGEST:
        raise table.error(row, "end", "it is before Start, or over ten years after it")
    return length


def _limit(table: Table, row: Row) -> int | None:
    column = "timelimit" if "timelimit" in table.columns else "timelimitraw"
    if table.cell(row, column).lower() in _NO_LIMIT:
        return None
    return table.read(row, column, _span if column == "timelimit" else lambda minutes: _span(f"{minutes}m")) or None


def _span(text: str) -> int:
    """Slurm leaves the hours out, never the seconds."""
    return _NUMBERS.duration(f"0:{text}" if text.count(":") == 1 else text)


_nodes = partial(_NUMBERS.whole, least=1, most=MOST_PODS_OF_A_JOB)


def _totals(text: str) -> dict[str, int]:
    """Of the whole job, from such as `billing=8,cpu=8,gres/gpu:a100=2,gres/gpu=2,mem=64G,node=1`."""
    totals, typed_gpus = dict[str, int](), 0
    for part in text.split(","):
        name, equals, value = part.partition("=")
        if equals and name.partition(":")[0] not in ("cpu", "mem", "node", "gres/gpu"):
            continue
        if (count := _COUNT.fullmatch(value)) is None:
            raise ValueError(f"{quote(part)} is not a resource and its count, such as cpu=8 or mem=64G")
        unit = count[2] or ("M" if name == "mem" else " ")
        totals[name] = math.ceil(Decimal(count[1]) * 1024 ** " KMGTP".index(unit))
        typed_gpus += totals[name] if name.startswith("gres/gpu:") else 0
    if totals.get("node", 0) > MOST_PODS_OF_A_JOB:
        raise ValueError(f"it has more nodes than the limit of {MOST_PODS_OF_A_JOB:,}")
    return {"gres/gpu": typed_gpus} | totals


def _shared_out(totals: dict[str, int], nodes: int, gpu: str) -> tuple[dict[str, int], ...]:
    """Evenly. GPUs that do not divide go to the first Pods."""
    even = {"cpu": totals.get("cpu", 0) * 1000 // nodes, "memory": totals.get("mem", 0) // nodes}
    gpus, extra = divmod(totals["gres/gpu"], nodes)
    more, fewer = ({name: n for name, n in (even | {gpu: count}).items() if n} for count in (gpus + 1, gpus))
    return (more,) * extra + (fewer,) * (nodes - extra)
