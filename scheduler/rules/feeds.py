"""What follows the changes of stores: a ledger that counts them, and tasks that wait for them."""

from __future__ import annotations

import asyncio
from abc import abstractmethod
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, Self, cast

from scheduler.cache.cluster import Cluster
from scheduler.cache.ledger import Ledger
from scheduler.cache.store import Store

Feed = tuple[Store[Any], Callable[[Any, Any], None]]


class FedLedger(Ledger):
    """A ledger that follows some stores as well as the Pods."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster

    @abstractmethod
    def feeds(self) -> Iterable[Feed]:
        """Each store, with what to call for `(old, new)`."""

    @classmethod
    def of(cls, cluster: Cluster, *arguments: Any) -> Self:
        """The one that all profiles share. The first caller's `arguments` go to its constructor."""

        def make() -> FedLedger:
            ledger = cls(cluster, *arguments)
            for store, listener in ledger.feeds():
                if cls not in cluster.ledgers:
                    store.listen(listener)
                    continue
                # Any later one is only made for `validate` to compare with, and must not stay subscribed.
                for each in store.values():
                    listener(None, each)
            return ledger

        return cast(Self, cluster.ledger(cls, make))


class Waiters(dict[str, list[asyncio.Event]]):
    """By the key of the object that they wait for."""

    def notify(self, key: str) -> None:
        for changed in self.get(key, ()):
            changed.set()

    async def until(
        self, done: Callable[[], bool], keys: list[str], seconds: float, every: float | None = None
    ) -> bool:
        """Asks again whenever one of `keys` is notified, and `every` so many seconds. False if time ran out first."""
        changed = asyncio.Event()
        for key in keys:
            self.setdefault(key, []).append(changed)
        try:
            async with asyncio.timeout(seconds):
                while not done():
                    changed.clear()
                    with suppress(TimeoutError):
                        async with asyncio.timeout(every):
                            await changed.wait()
        except TimeoutError:
            return False
        finally:
            for key in keys:
                self[key].remove(changed)
                if not self[key]:
                    del self[key]
        return True
