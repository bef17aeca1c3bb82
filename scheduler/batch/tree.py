"""The tree that teams form by naming their parents."""

from __future__ import annotations

from collections.abc import Mapping

from scheduler.objects.quotas import PARENT_ANNOTATION

DEEPEST = 16
_QUEUE = "queue:"
"""No namespace has a colon."""


def team_of_queue(name: str) -> str:
    return _QUEUE + name


class Tree:
    """A team whose parent cannot be followed is at the top, with its children still under it."""

    def __init__(self, named: Mapping[str, str]) -> None:
        """`named` has the parent that each team names, or nothing."""
        self.problems: dict[str, str] = {}
        self._paths: dict[str, tuple[str, ...]] = {}
        for team in sorted(named):
            self._climb(team, named)
        self.children: dict[str, list[str]] = {}
        """Those at the top are under the empty name."""
        self._below: dict[str, list[str]] = {}
        for team, path in sorted(self._paths.items()):
            self.children.setdefault(path[-2] if path[1:] else "", []).append(team)
            for each in path:
                self._below.setdefault(each, []).append(team)

    def path(self, team: str) -> tuple[str, ...]:
        """From the top down to it."""
        return self._paths.get(team) or (team,)

    def below(self, team: str) -> list[str]:
        """Itself and all its descendants."""
        return self._below.get(team) or [team]

    def _climb(self, team: str, named: Mapping[str, str]) -> None:
        way: dict[str, None] = {}
        while team in named and team not in way and team not in self._paths:
            way[team], team = None, named[team]
        teams = list(way)
        if team in way:
            circle = sorted(teams[teams.index(team) :])
            for each in circle:
                self._cut(each, f"it is in a circle of parents with {', '.join(circle[:5])}")
        for each in reversed(teams):
            parent = named[each]
            if each in self._paths:
                continue
            if parent and parent not in named:
                lacking = "Queue" if parent.startswith(_QUEUE) else "ElasticQuota in the namespace"
                self._cut(each, f"there is no {lacking} {parent.removeprefix(_QUEUE)!r}")
            elif len(above := self._paths.get(parent, ())) >= DEEPEST:
                self._cut(each, f"the tree may have {DEEPEST} levels")
            else:
                self._paths[each] = (*above, each)

    def _cut(self, team: str, why: str) -> None:
        field = "spec.parent" if team.startswith(_QUEUE) else PARENT_ANNOTATION
        self._paths[team], self.problems[team] = (team,), f"{field} is ignored: {why}"
