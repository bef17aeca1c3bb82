"""A heap of Units from which one leaves simply by moving elsewhere."""

from __future__ import annotations

import heapq
from typing import Any

from scheduler.engine.queued import Queued

Item = tuple[Any, int, int, Queued]
"""The key, the Unit's turn and its ticket. Those of different heaps compare as their Units do."""


class UnitHeap:
    def __init__(self) -> None:
        self.items: list[Item] = []
        """The first may be stale, and then none goes before it either."""
        self._sweep_at = 64

    def push(self, key: Any, unit: Queued) -> None:
        # A standby pops nothing, so stale items must also go without reaching the top.
        if len(self.items) >= self._sweep_at:
            self.items = [item for item in self.items if item[2] == item[3].ticket]
            heapq.heapify(self.items)
            self._sweep_at = 2 * len(self.items) + 64
        heapq.heappush(self.items, (key, unit.turn, unit.ticket, unit))

    def first(self) -> Queued | None:
        items = self.items
        while items and items[0][2] != items[0][3].ticket:
            heapq.heappop(items)
        return items[0][3] if items else None

    def drop_first(self) -> None:
        """The one that `first` has just given."""
        heapq.heappop(self.items)

    def units(self) -> list[Queued]:
        return [unit for _, _, ticket, unit in self.items if ticket == unit.ticket]


class Lanes:
    """Units in the order of their ranks, in a heap for each name."""

    def __init__(self) -> None:
        self._heaps: dict[str, UnitHeap] = {}

    def push(self, lane: str, unit: Queued) -> None:
        (self._heaps.get(lane) or self._heaps.setdefault(lane, UnitHeap())).push(unit.rank, unit)

    def firsts(self) -> list[Queued]:
        firsts = [first for heap in self._heaps.values() if (first := heap.first()) is not None]
        if len(firsts) + ("" in self._heaps) < len(self._heaps):  # The nameless one would soon be made again.
            self._heaps = {lane: heap for lane, heap in self._heaps.items() if heap.items or not lane}
        return firsts

    def units(self) -> list[Queued]:
        return [unit for heap in self._heaps.values() for unit in heap.units()]
