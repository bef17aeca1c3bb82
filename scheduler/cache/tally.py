"""A ledger of named amounts, which is how plugins outside Berth count."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from operator import index
from typing import Any

import structlog

from scheduler.cache.arrays import Ints
from scheduler.cache.counts import Counts
from scheduler.cache.ledger import Ledger
from scheduler.objects.pod import Pod

_log = structlog.get_logger()
_MOST = 2**40
"""Of one Pod, so that no sum leaves a column's range."""
_NOTHING = Counts()

AmountsOf = Callable[[Pod], Mapping[Any, int] | None]


class Tally(Ledger):
    """What the bound and assumed Pods of every scheduler hold, by key."""

    def __init__(self, owner: str, amounts_of: AmountsOf) -> None:
        self._owner, self._amounts_of = owner, amounts_of
        self._totals: dict[Hashable, int] = {}
        self._by_row: dict[Hashable, Counts] = {}
        self._held: dict[str, tuple[str, dict[Hashable, int]]] = {}
        """By UID. Kept, so that a Pod gives back what it took even if the plugin has changed its mind since."""

    def total(self, key: Hashable) -> int:
        """In the whole cluster, as it is. In a Filter ask the node or nodes instead, which know of preemption."""
        return self._totals.get(key, 0)

    def holders(self, key: Hashable) -> dict[str, int]:
        """By `namespace/name`, how much each Pod holds."""
        return {name: amounts[key] for name, amounts in self._held.values() if key in amounts}

    def uids(self, key: Hashable) -> list[str]:
        return [uid for uid, (_, amounts) in self._held.items() if key in amounts]

    def column(self, key: Hashable, size: int) -> Ints:
        return self._by_row.get(key, _NOTHING).column(size)

    def amounts(self, pod: Pod) -> dict[Hashable, int]:
        """Nothing if the plugin's function fails, since one odd Pod must not stop the cache."""
        if (held := self._held.get(pod.uid)) is not None:
            return held[1]
        try:
            given = self._amounts_of(pod) or {}
            if any(amount < 0 for amount in given.values()):
                raise ValueError("an amount is negative")
            return {key: min(index(amount), _MOST) for key, amount in given.items() if amount}
        except Exception as error:
            _log.error("A ledger cannot count a Pod", plugin=self._owner, pod=pod.key, error=repr(error))
            return {}

    def add(self, pod: Pod, row: int) -> None:
        if amounts := self.amounts(pod):
            self._held[pod.uid] = pod.key, amounts
            self._count(amounts, row, 1)

    def remove(self, pod: Pod, row: int) -> None:
        if (held := self._held.pop(pod.uid, None)) is not None:
            self._count(held[1], row, -1)

    def _count(self, amounts: dict[Hashable, int], row: int, sign: int) -> None:
        for key, amount in amounts.items():
            counts = self._by_row.setdefault(key, Counts())
            counts.add(row, sign * amount)
            self._totals[key] = self.total(key) + sign * amount
            if not counts:
                del self._by_row[key], self._totals[key]

    def contents(self) -> object:
        return self._totals, {key: counts.by_row for key, counts in self._by_row.items()}
