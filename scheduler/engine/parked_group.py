"""Parked Units that share their hints' answers, and which of them is next in line for what has come free."""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from scheduler.engine.heap import Item, UnitHeap
from scheduler.engine.interests import ANY_TEAM, Audience, Rejecter
from scheduler.engine.queued import Queued
from scheduler.framework.plugin import Hint
from scheduler.framework.proposal import Watch


class Cause(NamedTuple):
    hint: Hint
    plugin: str
    old: Any
    new: Any
    event: str
    number: int
    """Of the change. It is no news to a Unit that has been parked since."""
    is_sure: bool = True
    longest: Mapping[str, float] | None = None
    """Unless it helps all: by team, or for `ANY_TEAM`, the longest time limit with which it helps a Unit."""


@dataclass(slots=True, eq=False)
class Group:
    watch: Watch
    """Of the first, whose Pod stands for all."""
    is_common: bool
    """That Pod is a stand-in, and the Units may be of any team."""
    audiences: Collection[tuple[Rejecter, Audience]]
    likeness: Hashable
    """Of its chances, or None."""
    units: dict[Queued, tuple[float, str]] = field(default_factory=dict)
    """With their time limits, if that Pod is a stand-in, and their teams."""
    runtimes: dict[float, int] = field(default_factory=dict)
    """How many have each of those limits."""
    teams: dict[str, int] = field(default_factory=dict)
    """How many are of each."""
    causes: list[Cause] = field(default_factory=list)
    """Changes that may still help, by hints that are `while_true`."""
    in_line: dict[str, UnitHeap] = field(default_factory=dict)
    """By team, the Units that any of those may wake. No heap is without items."""
    unstirred: dict[Queued, None] = field(default_factory=dict)
    """The others: they have been tried since the latest."""
    tested_at: Hashable = None

    def add(self, unit: Queued, runtime: float) -> None:
        if unit not in self.units:
            self.units[unit], self.unstirred[unit] = (runtime, team := unit.team), None
            _count(self.runtimes, runtime, 1)
            _count(self.teams, team, 1)

    def remove(self, unit: Queued) -> None:
        self.unstirred.pop(unit, None)
        runtime, team = self.units.pop(unit)
        _count(self.runtimes, runtime, -1)
        _count(self.teams, team, -1)

    def line_up(self) -> None:
        for unit in self.unstirred:
            team = unit.team
            (self.in_line.get(team) or self.in_line.setdefault(team, UnitHeap())).push(unit.rank, unit)
        self.unstirred.clear()

    def offer(self, firsts: dict[str, First], teams: Collection[str] | None) -> None:
        """Its first Unit of each of these teams, or of all, that a cause helps and that goes before the one so far."""
        for cause in reversed(self.causes):
            longest = cause.longest or {ANY_TEAM: math.inf}
            for_any = longest.get(ANY_TEAM, 0)
            for team in list(self.in_line) if teams is None else [team for team in teams if team in self.in_line]:
                if (most := longest.get(team, for_any)) and (
                    (best := firsts.get(team)) is None or self.in_line[team].items[0] < best[0]
                ):
                    first = self._first(team, cause.number, most)
                    if first is not None and (best is None or first < best[0]):
                        firsts[team] = first, self, cause.event
            if cause.longest is None:
                return

    def surely_helps(self, unit: Queued) -> bool:
        return bool(self.causes) and self.causes[-1].longest is None and unit.parked_after < self.causes[-1].number

    def _first(self, team: str, parked_before: int, longest: float) -> Item | None:
        line, latest = self.in_line[team], self.causes[-1].number
        while (unit := line.first()) is not None and unit.parked_after >= latest:
            line.drop_first()
            self.unstirred[unit] = None
        if unit is None:
            del self.in_line[team]
            return None
        if unit.parked_after < parked_before and self.units[unit][0] <= longest:
            return line.items[0]
        short = (item for item in line.items if item[3] in self.units and self.units[item[3]][0] <= longest)
        return min((it for it in short if it[2] == it[3].ticket and it[3].parked_after < parked_before), default=None)


First = tuple[Item, Group, str]
"""With the name of the event that helps it."""


def _count(counts: dict[Any, int], key: Hashable, change: int) -> None:
    counts[key] = counts.get(key, 0) + change
    if not counts[key]:
        del counts[key]
