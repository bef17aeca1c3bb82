"""A replay's report for people. With two configurations, each figure is given for both."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from scheduler.formats.printable import printable
from scheduler.insight.replay.report import Group, Report, Summary
from scheduler.insight.text import Heading, Line, some_of, table

_WAITS = ("mean", "median", "p95", "longest")
_MOST_TEAMS, _MOST_MESSAGES, _WIDEST_NAME = 30, 10, 40


def length(seconds: float) -> str:
    for unit, size, least in (("d", 86400, 4), ("h", 3600, 1), ("m", 60, 1)):
        if seconds >= least * size:
            return f"{seconds / size:.{unit != 'm':d}f}{unit}"
    return f"{seconds:.0f}s"


def report_lines(reports: Sequence[Report], labels: Sequence[str]) -> Iterator[Line]:
    summaries = [each.summary for each in reports]
    first, unit = summaries[0], summaries[0].unit
    yield Heading(f"{first.jobs:,} job(s) on {first.capacity:,.10g} {unit}s")

    def row(name: str, figure: Callable[[Summary], str]) -> list[str]:
        return [name, *map(figure, summaries)]

    rows = [
        row("Finished", lambda each: f"{each.finished:,}"),
        row("Ended at their limit", lambda each: f"{each.timed_out:,}"),
        row("Unfinished", lambda each: f"{each.unfinished:,}"),
        row("First submit to last end", lambda each: length(each.span)),
        row(f"{unit} use", lambda each: _percent(each.use)),
        row(f"{unit} use while jobs waited", lambda each: _percent(each.use_while_waiting)),
        row("Evictions", lambda each: f"{each.evictions:,}"),
        row(f"{unit}-hours lost to them", lambda each: _hours(each.lost_hours)),
    ]
    yield from table([["", *map(printable, labels)]] * (len(reports) > 1) + rows, "  ", numbers_from=1)
    yield ""
    yield from _wait_lines(summaries, labels)
    for each, label in zip(reports, labels, strict=True):
        yield from _unfinished_lines(each, f" with {label}" if len(reports) > 1 else "")


def _wait_lines(summaries: Sequence[Summary], labels: Sequence[str]) -> Iterator[Line]:
    first = summaries[0]
    largest = sorted(range(len(first.teams)), key=lambda i: -first.teams[i].hours)[:_MOST_TEAMS]
    rows = [["Waits", "jobs", *_WAITS, f"{first.unit}-hours"]]
    rows.append(_cells("", [Group("all", each.jobs, each.waits, each.hours) for each in summaries]))
    if first.gangs.jobs:
        rows.append(_cells("", [each.gangs for each in summaries]))
    if any(team.name for team in first.teams):
        rows.append(["By team", *[""] * 6])
        rows += [_cells("(none)", [each.teams[i] for each in summaries]) for i in sorted(largest)]
    rows.append(["By size", *[""] * 6])
    rows += [_cells("", sizes) for sizes in zip(*(each.sizes for each in summaries), strict=True)]
    if len(summaries) > 1:
        yield f"Each pair is {' / '.join(labels)}."
    for line in table(rows, numbers_from=1):
        yield line if line.startswith(" ") else Heading(line)
    if len(first.teams) > _MOST_TEAMS:
        yield f"These are the {_MOST_TEAMS} teams that used most, of {len(first.teams):,}; -o json has them all."


def _cells(nameless: str, groups: Sequence[Group]) -> list[str]:
    name = printable(groups[0].name or nameless)
    waits = ([length(getattr(each.waits, figure)) if each.waits else "-" for each in groups] for figure in _WAITS)
    return [
        f"  {name if len(name) <= _WIDEST_NAME else name[: _WIDEST_NAME - 3] + '...'}",
        f"{groups[0].jobs:,}",
        *map(" / ".join, waits),
        " / ".join(_hours(each.hours) for each in groups),
    ]


def _unfinished_lines(report: Report, under: str) -> Iterator[Line]:
    by_message: dict[str, list[str]] = {}
    for job in report.jobs:
        if job.outcome == "unfinished":
            by_message.setdefault(job.message, []).append(job.name)
    if by_message:
        yield ""
        yield Heading(f"Unfinished{under}, and not counted in the waits:")
    for message, names in list(by_message.items())[:_MOST_MESSAGES]:
        yield f"  {some_of(names)}: {message}"
    if len(by_message) > _MOST_MESSAGES:
        yield f"  and others for {len(by_message) - _MOST_MESSAGES} more reasons; -o json has them all."


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def _hours(hours: float) -> str:
    return f"{hours:,.{int(0 < hours < 100)}f}"
