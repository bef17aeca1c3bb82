"""Logs failures without drowning the log when everything fails for the same reason."""

from __future__ import annotations

import time
from collections.abc import Callable

import structlog

_QUIET_SECONDS = 30.0
_MOST_REMEMBERED = 200

log = structlog.get_logger()


class ThrottledLog:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._said: set[str] = set()
        self._since = clock()

    def add(self, what: str, error: Exception | str) -> None:
        """Each cause is logged once in half a minute."""
        if self._clock() - self._since > _QUIET_SECONDS:
            self._said.clear()
            self._since = self._clock()
        cause = str(error)
        if cause not in self._said and len(self._said) < _MOST_REMEMBERED:
            self._said.add(cause)
            log.warning(what, cause=cause)
