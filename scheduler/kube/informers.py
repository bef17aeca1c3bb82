"""All the informers, and whether what they have delivered is fit to decide on."""

from __future__ import annotations

import asyncio
import random
from collections.abc import Callable, Iterable
from typing import Any

from scheduler.kube.client import Client
from scheduler.kube.informer import Informer, Sink, WatchTiming
from scheduler.kube.pacing import wait_up_to
from scheduler.kube.throttled_log import ThrottledLog
from scheduler.objects.meta import Kind

_ESSENTIAL = ("Pod", "Node")


class Informers:
    def __init__(
        self,
        client: Client,
        kinds: Iterable[Kind[Any]],
        sink: Sink,
        *,
        throttled_log: ThrottledLog,
        rng: random.Random,
        timing: WatchTiming = WatchTiming(),  # noqa: B008 (it is frozen)
        patience: float = 15.0,
    ) -> None:
        """`patience` is how long a kind other than Pods and Nodes may hold up deciding once it has synced.

        One broken conversion webhook should not stop a cluster's scheduling.
        """
        self.informers = [
            Informer(client, kind, sink, on_current=self._note, throttled_log=throttled_log, rng=rng, timing=timing)
            for kind in kinds
        ]
        self.on_current: Callable[[], None] = lambda: None
        """Called whenever an informer has caught up."""
        self._behind = set(self.informers)
        self._patience = patience
        self._changed = asyncio.Event()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for informer in self.informers:
                tasks.create_task(informer.run(), name=f"informer {informer.resource}")

    def current(self) -> bool:
        return not self._behind or not any(map(self._holds_up, self._behind))

    async def until_current(self) -> None:
        while not self.current():
            self._changed.clear()
            await wait_up_to(self._patience / 10, self._changed)

    def doubt(self) -> None:
        """Someone else may have been writing: not current again until all their writes have been applied."""
        for informer in self.informers:
            informer.doubt()

    def unsynced(self) -> list[str]:
        return [informer.resource for informer in self.informers if not informer.synced]

    def missing_rights(self) -> list[str]:
        return [f"{verb} {informer.resource}" for informer in self.informers for verb in sorted(informer.forbidden)]

    def lags(self) -> dict[str, float]:
        lags: dict[str, float] = {}
        for informer in self.informers:
            if informer.served:
                lags[informer.resource] = max(informer.lag(), lags.get(informer.resource, 0.0))
        return lags

    def _holds_up(self, informer: Informer) -> bool:
        if informer.kind.kind in _ESSENTIAL or not informer.synced or informer.half_applied:
            return True
        return informer.lag() < self._patience

    def _note(self, informer: Informer) -> None:
        if informer.behind_since is None:
            self._behind.discard(informer)
            self._changed.set()
            self.on_current()
        else:
            self._behind.add(informer)
