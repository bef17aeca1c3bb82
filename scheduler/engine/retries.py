"""Parked Units that are due another try, though no change has made room for them.

Thousands may fall due at once, each with a long search ahead. So they keep their rank for a moment of each second,
which is enough for a few, and otherwise let all others of their priority go first.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import chain
from typing import NamedTuple

from scheduler.engine.heap import Lanes
from scheduler.engine.queued import Queued

_IN_RANK_SECONDS, _PERIOD_SECONDS = 0.03, 1.0
_MOST_REASONS = 4
"""Of one Unit. With more it is simply tried, or a plugin that calls at every event could fill the memory."""


class Reason(NamedTuple):
    event: str
    still_holds: Callable[[], bool] = lambda: True


class Retries:
    def __init__(self, lane_of: Callable[[Queued], str]) -> None:
        self.reasons: dict[Queued, list[Reason]] = {}
        """A Unit must be taken out when it stops being parked."""
        self._lane_of, self._lanes = lane_of, Lanes()
        self._period_began = -math.inf

    def add(self, unit: Queued, reason: Reason) -> None:
        if not self.reasons:
            self._period_began = -math.inf
        self._file(unit, reason)

    def _file(self, unit: Queued, reason: Reason) -> None:
        if unit not in self.reasons:
            self._lanes.push(self._lane_of(unit), unit)
        if reason not in (reasons := self.reasons.setdefault(unit, [])):
            reasons[:] = [*reasons, reason] if len(reasons) < _MOST_REASONS else [Reason(reason.event)]

    def contenders(self, others: list[Queued], now: float) -> list[Queued]:
        """Those that vie with these for the next turn."""
        if now >= self._period_began + _PERIOD_SECONDS:
            self._period_began = now
        if now < self._period_began + _IN_RANK_SECONDS:
            return self._lanes.firsts()
        highest = max((unit.priority for unit in others if unit.members), default=-math.inf)
        return [unit for unit in self._lanes.firsts() if unit.priority > highest]

    def event_for(self, unit: Queued) -> str | None:
        """At its turn. None if no reason holds any more, and it is then dropped."""
        for event, still_holds in self.reasons[unit]:
            if still_holds():
                return event
        del self.reasons[unit]
        self._drop_the_outdated()
        return None

    def _drop_the_outdated(self) -> None:
        """All at once, since many share a reason, and each choice weighs all teams."""
        before, self.reasons, self._lanes = self.reasons, {}, Lanes()
        holds = {reason: reason.still_holds() for reason in dict.fromkeys(chain.from_iterable(before.values()))}
        for unit, reasons in before.items():
            for reason in filter(holds.get, reasons):
                self._file(unit, reason)
