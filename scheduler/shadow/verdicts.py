"""Makes the records of a shadow, and counts them."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Any

from scheduler.engine.engine import Engine
from scheduler.formats.records import SHADOW_VERSION, ShadowRecord, Verdict
from scheduler.objects.pod import Pod

MOST_NAMES = 100
"""In one list of a record."""


class Verdicts:
    def __init__(self, engine: Engine, scheduler: str) -> None:
        self._records, self._clock, self._scheduler = engine.records, engine.clock, scheduler

    def draft(self, verdict: Verdict, pod: Pod, **fields: Any) -> ShadowRecord:
        return ShadowRecord(
            version=SHADOW_VERSION,
            time=datetime.fromtimestamp(self._clock.wall(), UTC),
            scheduler=self._scheduler,
            verdict=verdict,
            namespace=pod.namespace,
            name=pod.name,
            uid=pod.uid,
            gang=pod.group,
            actual_node=pod.node_name,
            **fields,
        )

    def give(self, record: ShadowRecord) -> None:
        self._records.stats.shadow_verdicts[record.verdict] += 1
        if self._records.sink is not None:
            self._records.sink(record)
