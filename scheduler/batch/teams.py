"""Each team's weighted dominant share of the cluster, beside its siblings'."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

from scheduler.batch.history import History
from scheduler.batch.quotas import Quotas
from scheduler.batch.tree import Tree
from scheduler.cache.cluster import Cluster

_T = TypeVar("_T")
Amounts = Mapping[str, float]
Share = tuple[float, ...]
"""By the dominant resource, then by the next. It rises with any amount, which is why taking back comes to an end."""


class Branch(NamedTuple):
    """What has siblings: a team with all below it, or a parent's own Pods beside its children."""

    team: str
    is_whole: bool = True


class Teams:
    """One for the cluster. A namespace with no quota is at the top, with the weight 1."""

    def __init__(self, cluster: Cluster, quotas: Quotas, half_life: float, wall: Callable[[], float]) -> None:
        self._cluster, self._quotas, self._wall = cluster, quotas, wall
        self.history = History(half_life, wall, quotas.all_used)
        quotas.before_change += self.history.note, self._note
        self._stamp: Hashable = None
        self._second = 0
        self._changed: set[str] = set()
        self._paths: dict[str, list[Branch]] = {}
        self._paths_of: Tree | None = None
        self._memos: dict[Hashable, Any] = {}
        self._of_branch: dict[Branch, dict[Hashable, Any]] = {}
        self._fading: dict[Branch, dict[Hashable, Any]] = {}
        """What is known of a branch's past."""
        self._tables: dict[tuple[str, bool], dict[Branch, float]] = {}

    def _note(self, team: str) -> None:
        if self._of_branch or self._fading or self._memos:
            self._changed.add(team)
            if len(self._changed) > len(self._of_branch):  # As on a standby, which reads next to nothing.
                self._forget(None)

    def _forget(self, stamp: Hashable) -> None:
        self._stamp, self._changed, self._memos, self._tables = stamp, set(), {}, {}
        self._of_branch, self._fading = {}, {}

    def _catch_up(self) -> None:
        """A change in use outdates only that team's branches. The past fades, so it is kept for a second at most."""
        cluster, second = self._cluster, int(self._wall())
        stamp = self._quotas.version, cluster.holds.version, cluster.node_version
        if stamp != self._stamp:
            self._forget(stamp)
        if second != self._second:
            self._second, self._memos, self._fading = second, {}, {}
            self._tables = {(parent, past): table for (parent, past), table in self._tables.items() if not past}
        if self._changed:
            paths, self._changed, self._memos = list(map(self.path, self._changed)), set(), {}
            for branch in (branch for path in paths for branch in path):
                self._of_branch.pop(branch, None)
                self._fading.pop(branch, None)
            for (_, past), table in self._tables.items():
                for branch in (branch for path in paths for branch in path if branch in table):
                    table[branch] = self._cached(branch, past)[0]

    def memo(self, key: Hashable, compute: Callable[[], _T]) -> _T:
        """Until any use, quota or node changes."""
        self._catch_up()
        return _memoised(self._memos, key, compute)

    def _of(self, branch: Branch, key: Hashable, compute: Callable[[], _T], fades: bool = False) -> _T:
        return _memoised((self._fading if fades else self._of_branch).setdefault(branch, {}), key, compute)

    def path(self, team: str) -> list[Branch]:
        """From the top down."""
        if (tree := self._quotas.tree) is not self._paths_of:
            self._paths_of = tree
            self._paths = {each: _path(tree, each) for each in self._quotas.by_team}
        return self._paths.get(team) or _path(tree, team)

    def shares_under(self, parent: str, *, past: bool = False) -> Mapping[Branch, float]:
        """The dominant shares of a team's children, or for no name those of the teams at the top."""
        self._catch_up()
        if (parent, past) not in self._tables:
            self._tables[parent, past] = {each: self._cached(each, past)[0] for each in self._children(parent)}
        return self._tables[parent, past]

    def poorer_than(self, team: str, times: float) -> Iterator[str]:
        """The teams on whose side, where the two fork, the share is at most this one's over `times`."""
        for own in self.path(team):
            if (most := self.share(own)[0]) > 0:
                shares = self.shares_under(self.parent(own)).items()
                for other in [other for other, share in shares if times * share <= most]:
                    yield from self.below(other)

    def level(self, own: Branch) -> float:
        """The share that each would have if what the siblings use now were spread evenly, over them and this one."""
        parent = self.parent(own)

        def sums() -> tuple[float, float]:
            active = [(b, share) for b, share in self.shares_under(parent).items() if self._is_active(b)]
            return sum(share * self._weight(b) for b, share in active), sum(self._weight(b) for b, _ in active)

        total, weights = self.memo((parent, "level"), sums)
        extra = 0 if self._is_active(own) else self._weight(own)
        return round((total + extra * self.share(own)[0]) / (weights + extra), 11)

    def _is_active(self, branch: Branch) -> bool:
        return any(self._present(branch).values())

    def fork(self, one: str, other: str) -> tuple[Branch, Branch]:
        """The two siblings under which two teams are."""
        for a, b in zip(self.path(one), self.path(other), strict=False):
            if a != b:
                return a, b
        raise ValueError(f"{one} and {other} are one team")

    def _children(self, parent: str) -> list[Branch]:
        own = [Branch(parent, False)] if parent else []
        return [*map(Branch, self._quotas.tree.children.get(parent, ())), *own]

    def parent(self, branch: Branch) -> str:
        return "".join(self._quotas.tree.path(branch.team)[-2:-1]) if branch.is_whole else branch.team

    def below(self, branch: Branch) -> list[str]:
        return self._quotas.tree.below(branch.team) if branch.is_whole else [branch.team]

    def share(self, branch: Branch, change: Amounts | None = None, *, past: bool = False) -> Share:
        """What it has above its min, over its weight. With `past`, what it has had of late counts as much again."""
        self._catch_up()
        return self._share(branch, change, past) if change else self._cached(branch, past)

    def _cached(self, branch: Branch, past: bool) -> Share:
        return self._of(branch, past, lambda: self._share(branch, {}, past), fades=past)

    def _share(self, branch: Branch, change: Amounts, past: bool) -> Share:
        amounts = _sum(self._present(branch), change, self._past(branch) if past else {})
        weight, least = self._weight(branch), self._of(branch, "min", lambda: self._least(branch))
        first, *rest = self._fractions(amounts, weight)
        return round(first - (1 + past * bool(self.history.half_life)) * least / weight, 12), *rest

    def _weight(self, branch: Branch) -> float:
        quota = self._quotas.of(branch.team)
        return quota.weight if quota and branch.is_whole else 1

    def _present(self, branch: Branch) -> Amounts:
        return self._of(branch, "now", lambda: _sum(*map(self._quotas.settled, self.below(branch))))

    def _past(self, branch: Branch) -> Amounts:
        return self._of(branch, "past", lambda: _sum(*map(self.history.of, self.below(branch))), fades=True)

    def _least(self, branch: Branch) -> float:
        """A parent is owed its own min, or its children's together if that is more."""
        if not branch.is_whole or (quota := self._quotas.of(branch.team)) is None:
            return 0
        below = sum(self._least(Branch(each)) for each in self._quotas.tree.children.get(branch.team, ()))
        return max(self._fractions(quota.min)[0], below)

    def _fractions(self, amounts: Amounts, weight: float = 1) -> list[float]:
        """Of what the cluster has, the largest first."""
        supply = self._quotas.supply
        fractions = [n / (whole * weight) for r, n in amounts.items() if n > 0 and r != "pods" and (whole := supply(r))]
        return sorted(fractions, reverse=True) or [0.0]

    def parts(self, branch: Branch) -> tuple[float, float]:
        """What it uses and has used, as fractions of the cluster by its dominant resource."""
        self._catch_up()
        return self._fractions(self._present(branch))[0], self._fractions(self._past(branch))[0]

    def figures(self, waiting: Collection[str]) -> Iterator[tuple[str, float, float, float]]:
        """Each team with what it uses, has used and deserves beside the others that run or wait, as fractions."""
        self._catch_up()
        pending = [("", 1.0)]
        while pending:
            parent, whole = pending.pop()
            children = self._children(parent)
            active = [c for c in children if any(n in waiting or self._quotas.all_used(n) for n in self.below(c))]
            spare, weights = max(0, whole - sum(map(self._least, active))), sum(map(self._weight, active))
            for child in filter(lambda each: each.is_whole, children):
                deserved = self._least(child) + spare * self._weight(child) / weights if child in active else 0
                if most := self._quotas.by_team[child.team].max:
                    deserved = min(deserved, self._fractions(most)[0])
                yield child.team, *self.parts(child), deserved
                if child.team in self._quotas.tree.children:
                    pending.append((child.team, deserved))


def _path(tree: Tree, team: str) -> list[Branch]:
    return [*map(Branch, tree.path(team)), *([Branch(team, False)] if team in tree.children else ())]


def _memoised(known: dict[Hashable, Any], key: Hashable, compute: Callable[[], _T]) -> _T:
    if key not in known:
        known[key] = compute()
    found: _T = known[key]
    return found


def _sum(*parts: Amounts) -> Amounts:
    total: dict[str, float] = {}
    for part in parts:
        for resource, amount in part.items():
            total[resource] = total.get(resource, 0) + amount
    return total


def teams_of(cluster: Cluster) -> Teams | None:
    return cluster.shared.get(Teams)
