"""A heap of entries from which one leaves simply by moving elsewhere."""

from __future__ import annotations

import heapq
from typing import Any

from scheduler.engine.entry import Entry


class EntryHeap:
    def __init__(self) -> None:
        self._items: list[tuple[Any, int, Entry]] = []
        self._sweep_at = 64

    def push(self, key: Any, entry: Entry) -> None:
        # A standby pops nothing, so stale items must also go without reaching the top.
        if len(self._items) >= self._sweep_at:
            self._items = [item for item in self._items if item[1] == item[2].ticket]
            heapq.heapify(self._items)
            self._sweep_at = 2 * len(self._items) + 64
        heapq.heappush(self._items, (key, entry.ticket, entry))

    def first(self) -> tuple[Any, int, Entry] | None:
        items = self._items
        while items and items[0][1] != items[0][2].ticket:
            heapq.heappop(items)
        return items[0] if items else None

    def entries(self) -> list[Entry]:
        return [entry for _, ticket, entry in self._items if ticket == entry.ticket]
