"""What `berth audit` prints of a shadow's records."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import UTC

from scheduler.audit.shadow_summary import ShadowSummary, ShadowTotals
from scheduler.formats.durations import format_duration
from scheduler.formats.printable import printable
from scheduler.formats.records import AGREEMENTS, OF_BINDINGS, ShadowRecord, Verdict

_HEADINGS = ("PERIOD", "NAMESPACE", "COMPARED", "AGREED", "SAME", "EQUAL", "LOWER", "REFUSED", "PARTIAL GANG", "CAUSES")
_MOST_ROWS, _MOST_NAMES = 20, 3


def aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def shadow_text(report: ShadowSummary, *, by_period: bool) -> str:
    counts, names = report.total.verdicts, printable(", ".join(report.schedulers))
    groups = [each for each in report.groups if each.compared]
    rows = [row[not by_period :] for row in (_HEADINGS, *map(_row, groups + [report.total] * (len(groups) > 1)))]
    refused = counts[Verdict.REFUSED] + counts[Verdict.PARTIAL_GANG]
    started, spared, others = counts[Verdict.WOULD_START], counts[Verdict.SPARED], counts[Verdict.OTHER_VICTIM]
    parts = [
        f"In the shadow of {names}. Berth bound and evicted none of these Pods.",
        aligned(rows) if groups else "No Binding was compared.",
        f"Bindings that Berth would have refused: {refused}"
        + _listed(report.refused, refused, ("POD", "NODE", "WHY"), _refusal),
        f"Waiting jobs that Berth would have started: {started}"
        + _listed(report.would_start, started, ("JOB", "PODS", "WAITED", "ON", "EVICTING"), _start),
        f"Victims that Berth would have spared: {spared} of {spared + others + counts[Verdict.EVICTED_TOO]}"
        + (f", and {others} more by evicting another" if others else "")
        + _listed(report.spared, spared + others, ("POD", "NODE", "EVICTED FOR", "BERTH WOULD HAVE"), _reprieve),
    ]
    if counts[Verdict.NOT_COMPARED]:
        parts.append(f"Bindings and victims that could not be compared: {counts[Verdict.NOT_COMPARED]}")
    return "\n\n".join(parts)


def _row(totals: ShadowTotals) -> tuple[str, ...]:
    agreed = sum(totals.verdicts[each] for each in AGREEMENTS)
    return (
        totals.period or "(all)",
        "(all)" if totals.namespace is None else printable(totals.namespace),
        str(totals.compared),
        f"{agreed * 1000 // totals.compared / 10}%",  # Rounded down, so that 100% means no difference.
        *(str(totals.verdicts[each]) for each in OF_BINDINGS),
        printable(", ".join(f"{each.cause} ({each.pods})" for each in totals.causes[:3])) or "-",
    )


def _listed(
    records: list[ShadowRecord], total: int, headings: Sequence[str], cells: Callable[[ShadowRecord], Sequence[str]]
) -> str:
    if not records:
        return ""
    rows = [
        [f"{each.time.astimezone(UTC):%Y-%m-%dT%H:%MZ}", *(printable(cell) or "-" for cell in cells(each))]
        for each in records[-_MOST_ROWS:]
    ]
    more = f"\nand {total - len(rows)} earlier; -o json, -n and --until show more" if total > len(rows) else ""
    return f"\n{aligned([('TIME', *headings), *rows])}{more}"


def _some(names: list[str]) -> str:
    return ", ".join(names[:_MOST_NAMES]) + ", ..." * (len(names) > _MOST_NAMES)


def _refusal(record: ShadowRecord) -> tuple[str, ...]:
    why = ": ".join(filter(None, (record.cause, record.message))) or record.verdict
    return f"{record.namespace}/{record.name}", record.actual_node, why


def _start(record: ShadowRecord) -> tuple[str, ...]:
    job = f"gang {record.gang}" if record.gang else f"{record.namespace}/{record.name}"
    waited = format_duration(round(record.waited_seconds))
    return job, str(record.pods), waited, _some(record.berth_nodes), _some(record.berth_victims)


def _reprieve(record: ShadowRecord) -> tuple[str, ...]:
    if record.berth_victims:
        instead = f"evicted {'only ' * (record.verdict == Verdict.SPARED)}{_some(record.berth_victims)}"
    elif record.berth_nodes:
        instead = f"started that on {_some(record.berth_nodes)}"
    else:
        instead = "left that waiting" if record.preemptor else "needed it for no waiting job"
    return f"{record.namespace}/{record.name}", record.actual_node, record.preemptor, instead
