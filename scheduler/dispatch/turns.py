"""Bounds the writes of one sort that are under way, and tells the cycles when to pause."""

from __future__ import annotations

import asyncio
from collections.abc import Callable


class Turns:
    """`async with turns` waits for one of `at_once`."""

    def __init__(self, at_once: int, most: int, on_room: Callable[[], None]) -> None:
        """`most` counts those that wait too. `on_room` is called when `crowded` stops being true."""
        self.wanted = 0
        self.crowded = False
        """Deciding should pause, so that an urgent Pod does not queue behind thousands of writes."""
        self._free, self._most, self._on_room = asyncio.Semaphore(at_once), most, on_room

    async def __aenter__(self) -> None:
        self.wanted += 1
        self.crowded = self.crowded or self.wanted >= self._most
        try:
            await self._free.acquire()
        except BaseException:
            self._leave()
            raise

    async def __aexit__(self, *_: object) -> None:
        self._free.release()
        self._leave()

    def _leave(self) -> None:
        self.wanted -= 1
        # Deciding resumes with room for many, since cycles in a row find the processor's caches warm.
        if self.crowded and self.wanted <= self._most * 2 // 3:
            self.crowded = False
            self._on_room()
