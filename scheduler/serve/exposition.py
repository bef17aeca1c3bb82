"""Turns plain numbers into prometheus-client's families, and those into text."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from scheduler.framework.stats import Histogram, Labels

Values = float | Mapping[Any, float]
"""One number, or one for each value of the label, or for each tuple of the labels' values."""


def counter(name: str, text: str, values: Values, *labels: str) -> Metric:
    return _filled(CounterMetricFamily(name, text, labels=labels), values)


def gauge(name: str, text: str, values: Values, *labels: str) -> Metric:
    return _filled(GaugeMetricFamily(name, text, labels=labels), values)


def _filled(family: CounterMetricFamily | GaugeMetricFamily, values: Values) -> Metric:
    for key, value in values.items() if isinstance(values, Mapping) else [((), values)]:
        family.add_metric([key] if isinstance(key, str) else key, value)
    return family


def histogram(name: str, text: str, values: Mapping[Labels, Histogram], *labels: str) -> Metric:
    family = HistogramMetricFamily(name, text, labels=labels)
    # Without labels there is one series from the start, so that a rate over it is 0 rather than absent.
    for key, each in values.items() if labels else [((), values[()])]:
        # As Go writes them, since a query may name a bucket: le="1", not le="1.0".
        bounds = [*(repr(bound).removesuffix(".0") for bound in each.bounds), "+Inf"]
        family.add_metric(key, list(zip(bounds, accumulate(each.counts), strict=True)), each.sum)
    return family


@dataclass(eq=False)
class _Collected:
    families: Iterable[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


def as_text(families: Iterable[Metric]) -> bytes:
    """A family is declared even with no series yet. One whose name an earlier one has would fail the scrape."""
    by_name: dict[str, Metric] = {}
    for family in families:
        by_name.setdefault(family.name, family)
    return generate_latest(_Collected(by_name.values()))
