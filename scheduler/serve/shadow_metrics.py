"""The metrics that a shadow has in place of a scheduler's."""

from __future__ import annotations

from collections.abc import Iterator

from prometheus_client.core import Metric

from scheduler.engine.engine import Engine
from scheduler.formats.records import OF_BINDINGS, OF_VICTIMS, Verdict
from scheduler.serve.exposition import counter, gauge
from scheduler.shadow.engine import ShadowEngine


def shadow_metrics(engine: Engine) -> Iterator[Metric]:
    assert isinstance(engine, ShadowEngine)
    counts = engine.stats.shadow_verdicts
    bindings, victims = ({each.value: counts[each] for each in some} for some in (OF_BINDINGS, OF_VICTIMS))
    yield gauge("berth_shadow_info", "Always 1. This process writes nothing.", {engine.scheduler: 1}, "scheduler")
    yield counter("berth_shadow_comparisons", "Pods that the followed scheduler has bound.", bindings, "verdict")
    yield counter("berth_shadow_victims", "Pods that the followed scheduler has evicted.", victims, "verdict")
    yield counter("berth_shadow_not_compared", "Pods of either sort with no verdict.", counts[Verdict.NOT_COMPARED])
    yield counter(
        "berth_shadow_would_start", "Waiting jobs that Berth would have started.", counts[Verdict.WOULD_START]
    )
    yield gauge("berth_shadow_startable_jobs", "Those of them that still wait and still fit.", engine.jobs.overdue())
    yield gauge("berth_shadow_lag_seconds", "How late the next comparison is.", engine.lag_seconds())
