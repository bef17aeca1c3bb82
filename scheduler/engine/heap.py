"""A heap of Units from which one leaves simply by moving elsewhere."""

from __future__ import annotations

import heapq
from typing import Any

from scheduler.engine.queued import Queued


class UnitHeap:
    def __init__(self) -> None:
        self._items: list[tuple[Any, int, int, Queued]] = []
        self._sweep_at = 64

    def push(self, key: Any, unit: Queued) -> None:
        # A standby pops nothing, so stale items must also go without reaching the top.
        if len(self._items) >= self._sweep_at:
            self._items = [item for item in self._items if item[2] == item[3].ticket]
            heapq.heapify(self._items)
            self._sweep_at = 2 * len(self._items) + 64
        heapq.heappush(self._items, (key, unit.turn, unit.ticket, unit))

    def first(self) -> Queued | None:
        items = self._items
        while items and items[0][2] != items[0][3].ticket:
            heapq.heappop(items)
        return items[0][3] if items else None

    def units(self) -> list[Queued]:
        return [unit for _, _, ticket, unit in self._items if ticket == unit.ticket]
