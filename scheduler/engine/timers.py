"""What plugins have asked to be called for at a set time."""

from __future__ import annotations

import math
from collections.abc import Callable

import structlog

from scheduler.framework.clock import Clock

_log = structlog.get_logger()
ROUNDING_SECONDS = 0.001
"""Added to a wall time that is turned into a monotonic one, so that the first has surely come by the second."""


class Timers:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.set: dict[Callable[[], None], float] = {}
        """By the wall clock. A plugin has few callbacks, and each is due once."""

    def next_due(self) -> float | None:
        """By the monotonic clock."""
        if not self.set:
            return None
        return self._clock.now() + max(0, min(self.set.values()) - self._clock.wall() + ROUNDING_SECONDS)

    def any_due(self) -> bool:
        return min(self.set.values(), default=math.inf) <= self._clock.wall()

    def run(self) -> None:
        now = self._clock.wall()
        due = [callback for callback, when in self.set.items() if when <= now]
        for callback in due:  # All first, since one may set another anew.
            del self.set[callback]
        for callback in due:
            try:
                callback()
            except Exception:
                _log.exception("A plugin's timer failed", callback=getattr(callback, "__qualname__", repr(callback)))
