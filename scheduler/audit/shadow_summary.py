"""Sums up what a shadow has recorded."""

from __future__ import annotations

from collections import Counter, defaultdict, deque

import msgspec

from scheduler.formats.records import AGREEMENTS, OF_BINDINGS, ShadowRecord, Verdict

MOST_LISTED = 1000


class Difference(msgspec.Struct):
    cause: str
    pods: int


class ShadowTotals(msgspec.Struct, rename="camel"):
    period: str | None
    namespace: str | None
    compared: int
    """Bindings."""
    agreement: float | None
    verdicts: dict[str, int]
    causes: list[Difference]


class ShadowSummary(msgspec.Struct, rename="camel"):
    """Each list has the last `MOST_LISTED` that were read."""

    schedulers: list[str]
    total: ShadowTotals
    groups: list[ShadowTotals]
    refused: list[ShadowRecord]
    would_start: list[ShadowRecord]
    spared: list[ShadowRecord]


class _Tally:
    def __init__(self) -> None:
        self.verdicts: Counter[str] = Counter(dict.fromkeys(map(str, Verdict), 0))
        self.causes: Counter[str] = Counter()

    def totals(self, period: str | None, namespace: str | None, top_causes: int) -> ShadowTotals:
        compared, agreed = (sum(self.verdicts[each] for each in some) for some in (OF_BINDINGS, AGREEMENTS))
        causes = [Difference(*each) for each in sorted(self.causes.items(), key=lambda item: (-item[1], item[0]))]
        agreement = agreed / compared if compared else None
        return ShadowTotals(period, namespace, compared, agreement, dict(self.verdicts), causes[:top_causes])


class ShadowTally:
    def __init__(self, top_causes: int) -> None:
        self._top_causes, self._schedulers = top_causes, set[str]()
        self._total, self._groups = _Tally(), defaultdict[tuple[str, str], _Tally](_Tally)
        self._refused, self._started, self._spared = (deque[ShadowRecord](maxlen=MOST_LISTED) for _ in range(3))
        self._lists: dict[str, deque[ShadowRecord]] = {
            Verdict.REFUSED: self._refused,
            Verdict.PARTIAL_GANG: self._refused,
            Verdict.WOULD_START: self._started,
            Verdict.SPARED: self._spared,
            Verdict.OTHER_VICTIM: self._spared,
        }
        self._jobs: set[str] = set()

    def add(self, record: ShadowRecord, group: tuple[str, str]) -> None:
        """`group` is its period and namespace."""
        if record.verdict == Verdict.WOULD_START:
            if record.uid in self._jobs:  # A shadow that restarts finds the same jobs again.
                return
            self._jobs.add(record.uid)
        self._schedulers.add(record.scheduler)
        for tally in self._total, self._groups[group]:
            tally.verdicts[record.verdict] += 1
            if record.cause:
                tally.causes[record.cause] += 1
        if record.verdict in self._lists:
            self._lists[record.verdict].append(record)

    def summary(self) -> ShadowSummary | None:
        if not self._groups:
            return None
        top = self._top_causes
        groups = [self._groups[when, where].totals(when or None, where, top) for when, where in sorted(self._groups)]
        lists = (sorted(each, key=lambda record: record.time) for each in (self._refused, self._started, self._spared))
        return ShadowSummary(sorted(self._schedulers), self._total.totals(None, None, top), groups, *lists)
