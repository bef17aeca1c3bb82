"""Filters and scores nodes by the use that metrics.k8s.io has measured, rather than by requests alone."""

from __future__ import annotations

import asyncio
import time
from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import msgspec
import numpy as np
import structlog
from numpy.typing import NDArray

from scheduler import sdk
from scheduler.sdk import ApiFailure, CycleState, Node, Nodes, Plugin, Pod, Rejections, Status, amount

_log = structlog.get_logger()
_PATH = "/apis/metrics.k8s.io/v1beta1/nodes"
# What a Pod that requests none is taken to use, as in NodeResourcesFit's score.
_ASSUMED = {"cpu": 100, "memory": 200 * 2**20}
_MOST = 2**40


class _Name(msgspec.Struct):
    name: str


class _Sample(msgspec.Struct):
    metadata: _Name
    timestamp: datetime
    usage: dict[str, str]


class _Samples(msgspec.Struct):
    items: list[_Sample]


def _expected(pod: Pod) -> dict[str, int]:
    return {resource: min(pod.requests.get(resource, assumed), _MOST) for resource, assumed in _ASSUMED.items()}


class LoadAware(Plugin):
    class Args(sdk.Args):
        thresholds: dict[str, int] = msgspec.field(default_factory=lambda: {"cpu": 80, "memory": 90})
        """By resource, the percentage of allocatable above which a node takes no more Pods."""
        refresh_seconds: float = 15
        stale_after_seconds: float = 180
        warm_up_seconds: float = 30
        """How long after it is placed a Pod's use is taken to show in a sample."""

        def problems(self) -> Iterable[tuple[str, str]]:
            for resource, percent in self.thresholds.items():
                if resource not in _ASSUMED:
                    yield "thresholds", f"metrics.k8s.io measures cpu and memory, not {resource}"
                elif not 0 < percent <= 100:
                    yield "thresholds", f"that of {resource} must be from 1 to 100, not {percent}"
            if not 0 < self.refresh_seconds < self.stale_after_seconds:
                yield "refreshSeconds", "must be more than 0 and less than staleAfterSeconds"
            if self.warm_up_seconds < 0:
                yield "warmUpSeconds", "must be 0 or more"

    def setup(self) -> None:
        self._placed = self.ledger(_expected)
        self._first_seen: dict[str, float] = {}
        """By UID, when a poll first found the Pod on a node that has a sample."""
        self._polled = False
        self._offsets: dict[str, dict[str, tuple[float, float]]] = {resource: {} for resource in _ASSUMED}
        """By resource and node: its measured use less what its sampled Pods were expected to use, and until when.

        Adding what the Pods there now are expected to use then counts every Pod that was placed since.
        """

    async def background(self) -> None:
        trouble = ""
        while True:
            try:
                async with asyncio.timeout(self.args.timeout_seconds):
                    body = await self.api.request("GET", _PATH)
                self._take(msgspec.json.decode(body, type=_Samples).items)
                trouble = ""
            except (ApiFailure, TimeoutError, ValueError) as error:
                if trouble != (trouble := repr(error)):
                    _log.warning("LoadAware cannot read metrics.k8s.io, and will go by requests", error=trouble)
            self.wake()
            await asyncio.sleep(self.args.refresh_seconds)

    def _take(self, samples: list[_Sample]) -> None:
        now, first_seen = self.now(), dict[str, float]()
        offsets: dict[str, dict[str, tuple[float, float]]] = {resource: {} for resource in _ASSUMED}
        for sample in samples:
            name, taken_at = sample.metadata.name, now - max(0, time.time() - sample.timestamp.timestamp())
            sampled: Counter[str] = Counter()
            for pod in self.pods_on(name):
                # Of the Pods that the first poll finds, those that have not started cannot be in a sample.
                seen = self._first_seen.get(pod.uid, now if self._polled or pod.phase != "Running" else -np.inf)
                first_seen[pod.uid] = seen
                if seen + self.args.warm_up_seconds <= taken_at:
                    sampled.update(_expected(pod))
            for resource in _ASSUMED.keys() & sample.usage.keys():
                offset = amount(resource, sample.usage[resource]) - sampled[resource]
                offsets[resource][name] = offset, taken_at + self.args.stale_after_seconds
        self._offsets, self._first_seen, self._polled = offsets, first_seen, True

    def _percent(self, pod: Pod, nodes: Nodes, resource: str) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        """Of allocatable, with the Pod; and whether that rests on a fresh sample."""
        offset, until = nodes.lookup(self._offsets[resource], (0.0, -np.inf)).T
        fresh = until > self.now()
        use = np.maximum(nodes.count(self._placed, resource) + offset * fresh, 0) + _expected(pod)[resource]
        return 100 * use / np.maximum(nodes.allocatable(resource), 1), fresh

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections | None:
        """Without a sample it leaves a node to NodeResourcesFit. Nobody is evicted over a mere measurement."""
        checks = []
        for resource, threshold in self.args.thresholds.items():
            percent, fresh = self._percent(pod, nodes, resource)
            reason = f"node(s) would use more than {threshold}% of their {resource}"
            checks.append((fresh & (percent > threshold), Status.unresolvable(reason)))
        return Rejections.first_of(checks)

    def describe_node(self, state: CycleState, pod: Pod, node: Node) -> str:
        found = []
        for resource in self.args.thresholds:
            offset, until = self._offsets[resource].get(node.name, (0.0, -np.inf))
            if until > self.now():
                use = node.count(self._placed, resource) + offset
                found.append(f"{100 * use / max(node.allocatable(resource), 1):.0f}% of its {resource} is in use")
        return ", ".join(found)

    def score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Any:
        return 100 - sum(np.minimum(self._percent(pod, nodes, each)[0], 100) for each in _ASSUMED) / len(_ASSUMED)
