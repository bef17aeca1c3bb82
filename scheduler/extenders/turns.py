"""Lets extenders see one Pod at a time, since one that counts a resource relies on that."""

from __future__ import annotations

import asyncio
import heapq
from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import count
from typing import Any

Lanes = frozenset[Hashable]


@dataclass(eq=False)
class Turn:
    """One attempt at one Pod."""

    lanes: Lanes
    granted: bool = False
    ended: bool = False
    over_waiting: asyncio.Event = field(default_factory=asyncio.Event)
    replies: dict[Hashable, list[Any]] = field(default_factory=dict)
    """By extender and verb. Not in the CycleState, which a change to the Pod empties: an extender may well label
    the Pod each time that it is asked."""


class Turns:
    """A Pod takes all its lanes at once or none, so it never holds one while it waits for another."""

    def __init__(self) -> None:
        self._by_uid: dict[str, Turn] = {}
        self._taken: set[Hashable] = set()
        self._lines: dict[Lanes, list[tuple[Any, int, Turn]]] = {}
        self._arrivals = count()

    def of(self, uid: str) -> Turn | None:
        return self._by_uid.get(uid)

    def join(self, uid: str, lanes: Lanes, sort_key: Any) -> Turn:
        turn = self._by_uid[uid] = Turn(lanes)
        heapq.heappush(self._lines.setdefault(lanes, []), (sort_key, next(self._arrivals), turn))
        self._grant()
        return turn

    def end(self, uid: str) -> None:
        if (turn := self._by_uid.pop(uid, None)) is None:
            return
        turn.ended = True
        turn.over_waiting.set()
        if turn.granted:
            self._taken -= turn.lanes
        self._grant()

    def _grant(self) -> None:
        for line in self._lines.values():
            while line and line[0][2].ended:
                heapq.heappop(line)
        for line in sorted(filter(None, self._lines.values()), key=lambda line: line[0]):
            turn = line[0][2]
            if self._taken.isdisjoint(turn.lanes):
                heapq.heappop(line)
                self._taken |= turn.lanes
                turn.granted = True
                turn.over_waiting.set()
