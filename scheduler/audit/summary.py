"""Sums decision records up by namespace and period."""

from __future__ import annotations

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime

import msgspec

from scheduler.audit.shadow_summary import ShadowSummary, ShadowTally
from scheduler.formats.records import DecisionRecord, Record

TOP_CAUSES = 5
PERIODS = {"minute": "%Y-%m-%dT%H:%MZ", "hour": "%Y-%m-%dT%H:00Z", "day": "%Y-%m-%d", "month": "%Y-%m", "all": ""}


class Percentiles(msgspec.Struct):
    p50: float
    p90: float
    p99: float


class Cause(msgspec.Struct):
    cause: str
    attempts: int


class Summary(msgspec.Struct, rename="camel"):
    period: str | None
    namespace: str | None
    attempts: int
    scheduled: int
    unschedulable: int
    errors: int
    success_rate: float | None
    """Scheduled attempts over all attempts."""
    decision_seconds: Percentiles | None
    total_seconds: Percentiles | None
    """From first queued to bound, of the scheduled attempts."""
    causes: list[Cause]


class AuditSummary(msgspec.Struct, omit_defaults=True):
    total: Summary
    groups: list[Summary]
    shadow: ShadowSummary | None = None


class _Tally:
    def __init__(self) -> None:
        self.outcomes: Counter[str] = Counter()
        self.causes: Counter[str] = Counter()
        self.decision_seconds = array("d")
        self.total_seconds = array("d")

    def add(self, record: DecisionRecord) -> None:
        self.outcomes[record.outcome] += 1
        self.decision_seconds.append(record.decision_seconds)
        if record.outcome == "scheduled":
            self.total_seconds.append(record.total_seconds)
        elif record.outcome == "error":
            self.causes["error"] += 1
        else:
            self.causes.update(record.rejections.keys() or ["no nodes" if not record.nodes else "other"])

    def summary(self, period: str | None, namespace: str | None) -> Summary:
        attempts = self.outcomes.total()
        causes = sorted(self.causes.items(), key=lambda item: (-item[1], item[0]))[:TOP_CAUSES]
        return Summary(
            period=period,
            namespace=namespace,
            attempts=attempts,
            scheduled=self.outcomes["scheduled"],
            unschedulable=self.outcomes["unschedulable"],
            errors=self.outcomes["error"],
            success_rate=self.outcomes["scheduled"] / attempts if attempts else None,
            decision_seconds=_percentiles(self.decision_seconds),
            total_seconds=_percentiles(self.total_seconds),
            causes=[Cause(*each) for each in causes],
        )


def _percentiles(values: Iterable[float]) -> Percentiles | None:
    """By nearest rank, so each is a value that was seen."""
    ordered = sorted(values)
    if not ordered:
        return None
    return Percentiles(*(ordered[math.ceil(len(ordered) * percent / 100) - 1] for percent in (50, 90, 99)))


def summarise(
    records: Iterable[Record],
    *,
    period: str = "all",
    namespace: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
) -> AuditSummary:
    """Periods are in UTC. `since` is included and `until` is not."""
    total, shadow = _Tally(), ShadowTally(TOP_CAUSES)
    groups: dict[tuple[str, str], _Tally] = defaultdict(_Tally)
    for record in records:
        if (
            namespace not in (None, record.namespace)
            or (since and record.time < since)
            or (until and record.time >= until)
        ):
            continue
        group = record.time.astimezone(UTC).strftime(PERIODS[period]), record.namespace
        if isinstance(record, DecisionRecord):
            total.add(record)
            groups[group].add(record)
        else:
            shadow.add(record, group)
    return AuditSummary(
        total.summary(None, None),
        [groups[when, where].summary(when or None, where) for when, where in sorted(groups)],
        shadow.summary(),
    )
