"""How long to wait: between retries, and under a rate limit."""

from __future__ import annotations

import asyncio
import random
from contextlib import suppress


async def wait_up_to(seconds: float, event: asyncio.Event) -> None:
    """Not by `wait_for`, which in Python 3.11 swallows a cancellation that comes just as the event is set."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


class Backoff:
    """Doubling delays with jitter, so that those who failed together do not return together."""

    def __init__(self, first: float, longest: float, rng: random.Random) -> None:
        self._first, self._longest, self._rng = first, longest, rng
        self._next = first

    def reset(self) -> None:
        self._next = self._first

    async def wait(self, at_least: float = 0.0) -> None:
        delay, self._next = self._next, min(2 * self._next, self._longest)
        await asyncio.sleep(max(at_least, delay * self._rng.uniform(0.5, 1)))


class RateLimit:
    """A token bucket. Callers are served in the order in which they came."""

    def __init__(self, qps: float, burst: int) -> None:
        self.qps, self.burst = qps, max(burst, 1)
        self._full_at = 0.0

    async def wait(self) -> None:
        now = asyncio.get_running_loop().time()
        self._full_at = max(self._full_at, now) + 1 / self.qps
        delay = self._full_at - now - self.burst / self.qps
        if delay > 1e-6:
            await asyncio.sleep(delay)
