"""Parked Units that are due another try, though no change has made room for them.

Thousands may fall due at once, each with a long search ahead, so they let all others of their priority go first.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import chain
from typing import NamedTuple

from scheduler.engine.heap import Lanes
from scheduler.engine.queued import Queued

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
        self._highest = -math.inf
        """None that could be next has a higher priority."""

    def add(self, unit: Queued, reason: Reason) -> None:
        if unit not in self.reasons:
            self._lanes.push(self._lane_of(unit), unit)
            self._highest = max(self._highest, unit.priority)
        if reason not in (reasons := self.reasons.setdefault(unit, [])):
            reasons[:] = [*reasons, reason] if len(reasons) < _MOST_REASONS else [Reason(reason.event)]

    def next(self, choose: Callable[[list[Queued]], Queued], above: float) -> tuple[Queued, str] | None:
        """The first with a reason that still holds, if its priority is above that, and the name of its event."""
        while self.reasons and self._highest > above:
            if (unit := choose(self._lanes.firsts())).priority <= above:
                self._highest = above
                break
            for event, still_holds in self.reasons[unit]:
                if still_holds():
                    return unit, event
            del self.reasons[unit]
            self._drop_the_outdated()
        return None

    def _drop_the_outdated(self) -> None:
        """All at once, since many share a reason, and each choice weighs all teams."""
        before, self.reasons, self._lanes = self.reasons, {}, Lanes()
        holds = {reason: reason.still_holds() for reason in dict.fromkeys(chain.from_iterable(before.values()))}
        for unit, reasons in before.items():
            for reason in filter(holds.get, reasons):
                self.add(unit, reason)
