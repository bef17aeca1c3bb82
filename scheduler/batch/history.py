"""What each team has used of late: an average in which the past fades by half in each half-life."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, NamedTuple

import msgspec

VERSION = 1
_NEGLIGIBLE = 1e-4
_Amount = Annotated[float, msgspec.Meta(ge=0, le=2**62)]


class _Versioned(msgspec.Struct):
    version: int


class _Stored(_Versioned):
    time: _Amount
    """In seconds since the epoch."""
    namespaces: dict[str, dict[str, _Amount]]


class _Average(NamedTuple):
    time: float
    amounts: Mapping[str, float]


class History:
    def __init__(self, half_life: float, wall: Callable[[], float], used: Callable[[str], Mapping[str, int]]) -> None:
        self.half_life, self._wall, self._used = half_life, wall, used
        self._averages: dict[str, _Average] = {}
        self.missing = ""
        """Why the stored history has not been read, if there should be one."""

    def of(self, team: str) -> Mapping[str, float]:
        """By resource. The use must not have changed since the last `note`."""
        if not self.half_life or (last := self._averages.get(team)) is None:
            return {}
        kept, used = 0.5 ** (max(0, self._wall() - last.time) / self.half_life), self._used(team)
        return {r: last.amounts.get(r, 0) * kept + used.get(r, 0) * (1 - kept) for r in {**last.amounts, **used}}

    def note(self, team: str) -> None:
        """Just before its use changes."""
        last, now = self._averages.get(team), self._wall()
        # A what-if changes the use many times in a moment, and leaves it as it was.
        if self.half_life and (last is None or now - last.time > self.half_life * 1e-7):
            self._averages[team] = _Average(now, self.of(team))

    def take_over_from(self, last: History) -> None:
        if last.half_life:
            self._averages = {team: _Average(self._wall(), last.of(team)) for team in last._averages}

    def dump(self, teams: Iterable[str]) -> str:
        """Other teams are kept for as long as they use anything."""
        kept = {*teams, *filter(self._used, self._averages)}
        self._averages = {name: each for name, each in self._averages.items() if name in kept}
        averages = {name: {r: n for r, n in self.of(name).items() if n > _NEGLIGIBLE} for name in self._averages}
        return msgspec.json.encode(_Stored(VERSION, self._wall(), averages), order="sorted").decode()

    def load(self, text: str) -> bool:
        """False for a newer version. The time since it was written counts at the present use. Raises ValueError."""
        if msgspec.json.decode(text, type=_Versioned).version > VERSION:
            return False
        stored = msgspec.json.decode(text, type=_Stored)
        self._averages |= {name: _Average(stored.time, amounts) for name, amounts in stored.namespaces.items()}
        return True
