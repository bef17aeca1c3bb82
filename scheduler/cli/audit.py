"""`berth audit`: what the audit log says of success, latency and causes."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

import click
import msgspec

from scheduler.audit.reader import AuditError, log_files, read_all_records
from scheduler.audit.summary import PERIODS, AuditSummary, Percentiles, Summary, summarise
from scheduler.cli._audit_text import aligned, shadow_text
from scheduler.cli._terminal import echo_json, unfiltered
from scheduler.formats.durations import parse_duration
from scheduler.formats.printable import printable
from scheduler.formats.records import Record

_HEADINGS = ("PERIOD", "NAMESPACE", "ATTEMPTS", "SUCCESS", "DECISION p50/p90/p99", "TO BOUND p50/p90/p99", "TOP CAUSES")
_PROGRESS_EVERY = 100_000


def _moment(_context: click.Context, _parameter: click.Parameter, text: str | None) -> datetime | None:
    if text is None:
        return None
    try:
        if days := re.fullmatch(r"([0-9]+)d", text):
            return datetime.now(UTC) - timedelta(days=int(days[1]))
        if text.endswith(("s", "m", "h")):
            return datetime.now(UTC) - timedelta(seconds=abs(parse_duration(text)))
        moment = datetime.fromisoformat(text)
    except (ValueError, OverflowError):
        raise click.BadParameter(f"{text!r} is neither an age (90m, 7d) nor a time (2026-01-31T08:00Z)") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


@click.command("audit")
@click.argument("paths", nargs=-1, required=True, metavar="LOG...", type=click.Path(path_type=Path, readable=False))
@click.option("-n", "--namespace", metavar="NAME", help="Only this namespace.")
@click.option("--since", callback=_moment, metavar="WHEN", help="An age, as 90m or 7d, or a time (UTC by default).")
@click.option("--until", callback=_moment, metavar="WHEN", help="Likewise; that moment itself is left out.")
@click.option("--period", type=click.Choice(list(PERIODS)), default="all", show_default=True, help="Split by this.")
@click.option("-o", "--output", type=click.Choice(["text", "json"]), default="text", show_default=True)
def command(
    paths: tuple[Path, ...],
    namespace: str | None,
    since: datetime | None,
    until: datetime | None,
    period: str,
    output: str,
) -> None:
    """Report success rate, latency and top causes from audit logs.

    A LOG is a file that `berth run --audit-log-path` wrote, which brings its rotated files with it, a folder of
    such files, or - for standard input. Of a log that `berth run --shadow` wrote, it reports where Berth agrees,
    which waiting jobs it would have started, and which victims it would have spared.
    """
    try:
        report = summarise(_records(log_files(paths)), period=period, namespace=namespace, since=since, until=until)
    except AuditError as error:
        raise click.ClickException(printable(str(error))) from None
    if output == "json":
        echo_json(report)
        return
    parts = [_table(report, by_period=period != "all")] if report.groups else []
    parts += [shadow_text(report.shadow, by_period=period != "all")] if report.shadow else []
    click.echo("\n\n".join(parts) or "No decisions match.")


def _records(files: list[Path]) -> Iterator[Record]:
    notes: list[str] = []
    count = 0
    on_terminal = sys.stderr.isatty()
    for file in files:
        for record in read_all_records(file, notes.append):
            count += 1
            if on_terminal and count % _PROGRESS_EVERY == 0:
                click.echo(f"{count:,} records\r", unfiltered(sys.stderr), nl=False)
            yield record
    if notes and not count:
        raise AuditError(f"found no decision record; {notes[0]}")
    for note in notes:
        click.echo(f"warning: {printable(note)}", err=True)


def _table(report: AuditSummary, *, by_period: bool) -> str:
    summaries = report.groups + ([report.total] if len(report.groups) > 1 else [])
    return aligned([row[0 if by_period else 1 :] for row in (_HEADINGS, *map(_row, summaries))])


def _row(summary: Summary) -> tuple[str, ...]:
    return (
        summary.period or "(all)",
        "(all)" if summary.namespace is None else printable(summary.namespace),
        str(summary.attempts),
        # Rounded down, so that 100% means that nothing failed.
        f"{summary.scheduled * 1000 // summary.attempts / 10}%",
        _latencies(summary.decision_seconds),
        _latencies(summary.total_seconds),
        printable(", ".join(f"{each.cause} ({each.attempts})" for each in summary.causes[:3])) or "-",
    )


def _latencies(percentiles: Percentiles | None) -> str:
    return " ".join(map(_duration, msgspec.structs.astuple(percentiles))) if percentiles else "-"


def _duration(seconds: float) -> str:
    value, unit = (seconds * 1000, "ms") if seconds < 1 else (seconds, "s")
    return f"{value:.{1 if value < 10 else 0}f}{unit}"
