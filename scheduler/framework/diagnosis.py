"""Why each node was rejected, and the message that sums it up in kube-scheduler's words."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np

from scheduler.cache.arrays import Ints, Rows
from scheduler.framework.status import Code, Rejections, Status


class Rejected(NamedTuple):
    """One plugin's answer for the rows that were still in the running."""

    plugin: str
    rows: Rows
    answer: Rejections

    @staticmethod
    def all(plugin: str, rows: Rows, status: Status) -> Rejected:
        return Rejected(plugin, rows, Rejections.where(np.ones(len(rows), dtype=np.bool_), status))

    def groups(self) -> Iterator[tuple[Status, Ints]]:
        """Each status that was given, with its rows."""
        codes = self.answer.codes
        for code in distinct_codes(codes):
            if len(rows := self.rows.numbers[codes == code]):
                yield self.answer.table[code], rows


def distinct_codes(codes: Any) -> list[int]:
    """But for 0, and a mask always has its 1. Counting is several times as fast as sorting."""
    if codes.dtype == np.bool_:
        return [1]
    found = np.bincount(codes).nonzero()[0] if codes.dtype == np.uint8 else np.unique(codes)
    return list(filter(None, found.tolist()))


class Diagnosis(msgspec.Struct):
    nodes: int
    rejected: list[Rejected] = []
    """A row is rejected in at most one of these: that of the first plugin that it failed."""
    pre_filter_message: str = ""
    """Set if the Pod was rejected as a whole."""
    plugins: set[str] = set()
    """Those that rejected it or narrowed its nodes at PreFilter. See `rejecting_plugins`."""

    def rejecting_plugins(self) -> frozenset[str]:
        return frozenset(self.plugins).union(each.plugin for each in self.rejected)

    def groups(self) -> Iterator[tuple[str, Status, Ints]]:
        return ((each.plugin, status, rows) for each in self.rejected for status, rows in each.groups())

    def resolvable(self) -> Rows:
        """The rows on which evicting Pods might help."""
        found = [rows for _, status, rows in self.groups() if status.code is Code.UNSCHEDULABLE]
        return Rows(np.sort(np.concatenate(found))) if found else Rows.of()

    def reasons(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for _, status, rows in self.groups():
            for reason in status.reasons:
                counts[reason] += len(rows)
        return counts

    def message(self) -> str:
        if self.pre_filter_message:
            return f"0/{self.nodes} nodes are available: {self.pre_filter_message}."
        return summary(self.nodes, self.reasons())


def summary(nodes: int, reasons: Counter[str]) -> str:
    listed = ", ".join(sorted(f"{count} {reason}" for reason, count in reasons.items() if count))
    return f"0/{nodes} nodes are available:" + (f" {listed}." if listed else "")
