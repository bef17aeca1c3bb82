"""Plain counters behind /metrics. They cost a tenth of prometheus-client's, which reads them only at a scrape."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter, defaultdict
from functools import partial
from itertools import accumulate
from operator import mul


class Histogram:
    __slots__ = ("bounds", "counts", "sum")

    def __init__(self, bounds: tuple[float, ...]) -> None:
        self.bounds = bounds
        self.counts = [0] * (len(bounds) + 1)
        """Not cumulative. The last is of values above every bound."""
        self.sum = 0.0

    def observe(self, value: float) -> None:
        self.counts[bisect_left(self.bounds, value)] += 1
        self.sum += value


Labels = tuple[str, ...]


def _histograms(start: float, factor: float, count: int) -> defaultdict[Labels, Histogram]:
    # Multiplied step by step as upstream's are: a bound is a label, so its last digit counts.
    return defaultdict(partial(Histogram, tuple(accumulate([start, *[factor] * (count - 1)], mul))))


class Stats:
    """Each is keyed by the values of the labels that its comment lists."""

    def __init__(self) -> None:
        self.attempt_seconds = _histograms(0.001, 2, 15)  # profile, result
        self.algorithm_seconds = _histograms(0.001, 2, 15)
        self.extension_point_seconds = _histograms(0.0001, 2, 12)  # profile, extension_point, status
        self.plugin_seconds = _histograms(0.00001, 1.5, 20)  # plugin, extension_point, status; one decision in ten
        self.pod_attempts = _histograms(1, 2, 5)
        self.pod_sli_seconds = _histograms(0.01, 2, 20)  # attempts
        self.permit_wait_seconds = _histograms(0.001, 2, 15)  # result
        self.preemption_victims = _histograms(1, 2, 7)
        self.event_seconds = _histograms(0.0001, 2, 12)  # event
        self.hint_seconds = _histograms(0.00001, 1.5, 20)  # plugin, event, hint
        self.queue_incoming: Counter[Labels] = Counter()  # queue, event
        self.plugin_errors: Counter[Labels] = Counter()  # profile, plugin, extension_point
        self.volume_errors: Counter[Labels] = Counter()  # operation
        self.unreadable: Counter[Labels] = Counter()  # kind
        self.policy_evictions: Counter[Labels] = Counter()  # reason
        self.shadow_verdicts: Counter[str] = Counter()  # verdict
        self.timing_plugins = False
        """Whether the decision under way is one of those that `plugin_seconds` samples."""
        self.preemption_attempts = 0
        self.self_check_repairs = 0
