"""The one source of time for all that decides: the machine's, or one that moves only when it is told to."""

from __future__ import annotations

import asyncio
import time


class Clock:
    def now(self) -> float:
        """Monotonic seconds."""
        return time.monotonic()

    def wall(self) -> float:
        """Seconds since the epoch, to compare with the times in objects."""
        return time.time()

    async def sleep(self, seconds: float, news: asyncio.Event) -> None:
        """Until `news` is set, or that long has passed."""
        alarm = asyncio.get_running_loop().call_later(seconds + 0.001, news.set)  # timers are in whole milliseconds
        await news.wait()
        alarm.cancel()


class VirtualClock(Clock):
    def __init__(self, epoch: float | None = None) -> None:
        """`epoch` is the wall time at which it starts, by default the machine's."""
        self.elapsed, self._started = 0.0, time.time() if epoch is None else epoch

    def now(self) -> float:
        return 1000 + self.elapsed  # A monotonic clock never starts at 0, which plugins may take for "long ago".

    def wall(self) -> float:
        return self._started + self.elapsed

    async def sleep(self, seconds: float, news: asyncio.Event | None = None) -> None:
        """Jumps."""
        self.elapsed += seconds
