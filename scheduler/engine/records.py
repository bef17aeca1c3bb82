"""The most recent decisions, kept so that one can be explained as it was made."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from datetime import UTC, datetime
from time import perf_counter

from scheduler.engine.queued import Member
from scheduler.formats.records import VERSION, DecisionRecord, Record
from scheduler.framework.clock import Clock
from scheduler.framework.proposal import Evidence
from scheduler.framework.stats import Stats

KEPT = 4096
_MOST_ATTEMPTS_LABELLED = 15


class Records:
    def __init__(self, stats: Stats, clock: Clock) -> None:
        self.stats, self._clock = stats, clock
        self.recent: deque[DecisionRecord] = deque(maxlen=KEPT)
        """The oldest first."""
        self.sink: Callable[[Record], None] | None = None
        """Gets every record once its outcome is known. It must not block or raise."""

    def draft(self, member: Member, evidence: Evidence, seconds: float) -> DecisionRecord:
        """All but the outcome, which may be long in coming. `seconds` are those of its whole Unit's attempt."""
        member.attempts += 1
        pod = member.pod
        return DecisionRecord(
            version=VERSION,
            time=datetime.fromtimestamp(self._clock.wall(), UTC),
            namespace=pod.namespace,
            name=pod.name,
            uid=pod.uid,
            profile=member.profile.name,
            outcome="",
            attempt=member.attempts,
            nodes=evidence.nodes,
            feasible_nodes=evidence.feasible_nodes,
            rejections=evidence.rejections,
            top_nodes=list(evidence.top_nodes),
            decision_seconds=seconds,
            total_seconds=0,
        )

    def conclude(self, member: Member, record: DecisionRecord, started: float, outcome: str, message: str = "") -> None:
        stats, attempts = self.stats, member.attempts
        stats.attempt_seconds[member.profile.name, outcome].observe(perf_counter() - started)
        record.outcome, record.message, record.total_seconds = outcome, message, self._clock.now() - member.first_queued
        if outcome == "scheduled":
            label = str(attempts) if attempts < _MOST_ATTEMPTS_LABELLED else f"{_MOST_ATTEMPTS_LABELLED}+"
            stats.pod_attempts[()].observe(attempts)
            stats.pod_sli_seconds[(label,)].observe(record.total_seconds)
        self.recent.append(record)
        if self.sink is not None:
            self.sink(record)
