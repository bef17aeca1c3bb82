"""Jobs from a table with a row for each."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache, partial

from scheduler.config.findings import quote
from scheduler.formats.names import qualified_name_problem, subdomain_problem
from scheduler.formats.nearest import nearest
from scheduler.insight.replay.jobs import MOST_PODS_OF_A_JOB, Job, is_gpu
from scheduler.insight.replay.moments import Moments
from scheduler.insight.replay.numbers import Numbers
from scheduler.insight.replay.table import Row, Table
from scheduler.insight.text import some_of
from scheduler.scene.manifests import InsightError

REQUIRED = ("name", "submit", "duration", "limit", "pods")
_OPTIONAL = ("team", "priority")
_NATIVE = ("cpu", "memory", "ephemeral-storage")
_MEANT = {"cpus": "cpu", "cores": "cpu", "mem": "memory", "ram": "memory", "gpu": "", "gpus": ""}
"""Headings that would give a false answer if their columns were skipped. Empty for the cluster's GPU."""
_SUMS = ("total", "totals", "grand total", "sum")
_NO_LIMIT = ("", "none", "unlimited")


def jobs_of(table: Table, rows: Sequence[Row], offered: Collection[str], note: Callable[[str], None]) -> Iterator[Job]:
    """`offered` has the names of the nodes' resources."""
    _check_header(table)
    resources = _resources(table, offered)
    table.refuse_repeats(used := {*REQUIRED, *_OPTIONAL, *resources})
    if skipped := [table.header.cells[i] for column, i in table.columns.items() if column not in used]:
        note(f"{table.file}: skipped the column(s) {some_of(skipped)}")
    numeric = ("submit", "duration", "limit", *resources)
    numbers = Numbers({table.cell(row, column) for row in rows for column in numeric}, "." * (table.delimiter == ","))
    moments = Moments([table.cell(row, "submit") for row in rows], numbers)
    limit, priority = cache(partial(_limit, numbers)), cache(partial(_priority, numbers))
    pods = cache(partial(numbers.whole, least=1, most=MOST_PODS_OF_A_JOB))
    amounts = {column: cache(partial(numbers.amount, resource)) for column, resource in resources.items()}

    def requests(row: Row) -> dict[str, int]:
        return {resources[each]: amount for each in resources if (amount := table.read(row, each, amounts[each]))}

    if len(rows) > 1 and table.cell(last := rows[-1], "name").lower().rstrip(":") in _SUMS:
        raise table.error(last, "name", "this looks like a row of sums; delete it, or give the job another name")
    for row in rows:
        yield Job(
            name=table.read(row, "name", _name),
            submit=table.read(row, "submit", moments.read),
            duration=table.read(row, "duration", numbers.duration),
            limit=table.read(row, "limit", limit),
            requests=(requests(row),) * table.read(row, "pods", pods),
            team=table.read(row, "team", str),
            priority=table.read(row, "priority", priority),
            where=table.where(row),
        )


def _check_header(table: Table) -> None:
    for column in REQUIRED:
        if column not in table.columns:
            near = nearest(column, table.columns.keys() - {*REQUIRED, *_OPTIONAL})
            raise InsightError(
                f"{table.where(table.header)}: there is no column {column}{f' (is it {near}?)' if near else ''}; "
                f"a history needs {', '.join(REQUIRED)}"
            )


def _resources(table: Table, offered: Collection[str]) -> dict[str, str]:
    """By column."""
    as_offered, found = {name.lower(): name for name in offered}, dict[str, str]()
    for column in table.columns:
        if column in _MEANT:
            meant = _MEANT[column] or next(filter(is_gpu, sorted(offered)), "nvidia.com/gpu")
            raise table.error(table.header, column, f"name the resource as the nodes do: {meant}")
        extended = "." in column.rpartition("/")[0] and not qualified_name_problem(column)
        if column in _NATIVE or extended or column.startswith("hugepages-") or column in as_offered.keys() - {"pods"}:
            found[column] = as_offered.get(column, column)
    if not found:
        raise InsightError(f"{table.where(table.header)}: there is no column of a resource, such as cpu")
    return found


def _name(text: str) -> str:
    if not text:
        raise ValueError
    return text


def _limit(numbers: Numbers, text: str) -> int | None:
    if text.lower() in _NO_LIMIT:
        return None
    if not (limit := numbers.duration(text)):
        raise ValueError("a limit must be above 0; leave it empty for none")
    return limit


def _priority(numbers: Numbers, text: str) -> int | str | None:
    if numbers.number(text) is not None:
        return numbers.whole(text, -(2**31), 10**9)
    if text and subdomain_problem(text):
        raise ValueError(f"{quote(text)} is not a whole number, nor the name of a PriorityClass")
    return text or None
