"""The room that pending Pods hold on nodes, summed so that a decision costs the same beside any number of them."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping
from functools import cached_property
from typing import TypeVar, cast

import numpy as np

from scheduler.cache.arrays import Ints, Mask
from scheduler.cache.delta import Delta
from scheduler.cache.ledger import Ledger
from scheduler.cache.queries import PodQuery, Queries
from scheduler.cache.resources import Resources
from scheduler.cache.tally import Tally
from scheduler.objects.pod import CRITICAL_PRIORITY, Pod

_L = TypeVar("_L", bound=Ledger)
_RANKS_KEPT = 64


class Rivals:
    """The Holds that go before the Pods of one rank, counted as the cluster counts its own Pods."""

    def __init__(self, row_of: Mapping[str, int], size: int, blank: Callable[[Ledger], Ledger]) -> None:
        self.row_of, self.size, self._blank = row_of, size, blank
        self.pods: dict[str, Pod] = {}
        self.peculiar: dict[str, Pod] = {}
        """Those that a Filter must look at one by one: with host ports, volumes or anti-affinity."""
        self.resources, self.queries = Resources(), Queries(self.pods, row_of)
        self.resources.grow(size)
        self._ledgers: dict[Ledger, Ledger] = {}

    def count(self, pod: Pod, sign: int) -> None:
        row, is_peculiar = self.row_of[pod.node_name], pod.ports or pod.volumes or pod.constraints.anti_affinity
        for pods in (self.pods, self.peculiar) if is_peculiar else (self.pods,):
            if sign > 0:
                pods[pod.uid] = pod
            else:
                del pods[pod.uid]
        self.resources.count(row, pod, sign)
        self.queries.count(row, pod, sign)
        for ledger in self._ledgers.values():
            (ledger.add if sign > 0 else ledger.remove)(pod, row)

    def ledger(self, like: _L) -> _L:
        """What one of the cluster's ledgers would say if it had only these Pods."""
        if like not in self._ledgers:
            self._ledgers[like] = self._blank(like).filled(self.pods.values(), self.row_of)
        return cast(_L, self._ledgers[like])


class Holds:
    """A Hold is a pending Pod whose `node_name` is the node on which it holds room. The Cluster writes to this."""

    def __init__(self, no_rivals: Callable[[], Rivals]) -> None:
        self.pods: dict[str, Pod] = {}
        self.guaranteed: set[str] = set()
        """Those that Pods of other teams must leave alone, whatever their priority."""
        self.rivals: dict[tuple[float, str | None], Rivals] = {}
        """By rank, for the ranks that were last asked for. Each is kept up from then on."""
        self.version = 0
        self._no_rivals = no_rivals
        self._on: dict[int, dict[str, Pod]] = {}
        self._priorities: list[int] = []
        """Of every Hold, sorted."""
        self._guaranteed_in: dict[str, Counter[int]] = {}
        """By team and priority."""

    def node_of(self, uid: str) -> str:
        held = self.pods.get(uid)
        return held.node_name if held else ""

    def on(self, row: int) -> Collection[Pod]:
        holds = self._on.get(row)
        return holds.values() if holds else ()

    def outranks(self, held: Pod, pod: Pod) -> bool:
        """Whether the Pod must leave this Hold's room alone."""
        return self.goes_before(held, pod.priority, None if pod.priority >= CRITICAL_PRIORITY else pod.team)

    def goes_before(self, held: Pod, priority: float, team: str | None) -> bool:
        """No guarantee holds against the team None."""
        return held.priority >= priority or (held.uid in self.guaranteed and team not in (None, held.team))

    def before(self, pod: Pod | None) -> Rivals | None:
        """All of them for None. A Pod's own Hold counts too, so an attempt releases that first."""
        if not self.pods:
            return None
        rank = self._rank(pod) if pod else (-math.inf, "")
        if (rivals := self.rivals.pop(rank, None)) is None:
            rivals = self._no_rivals()
            for held in self.pods.values():
                if self.goes_before(held, *rank):
                    rivals.count(held, 1)
            if len(self.rivals) >= _RANKS_KEPT:
                del self.rivals[next(iter(self.rivals))]
        self.rivals[rank] = rivals
        return rivals if rivals.pods else None

    def _rank(self, pod: Pod) -> tuple[float, str | None]:
        """The same for all Pods that the same Holds outrank."""
        at = bisect_left(self._priorities, pod.priority)
        own = self._guaranteed_in.get(pod.team)
        team = pod.team if own and min(own) < pod.priority else ""
        priority = self._priorities[at] if at < len(self._priorities) else math.inf
        return priority, None if pod.priority >= CRITICAL_PRIORITY else team

    def add(self, held: Pod, row: int, guaranteed: bool) -> None:
        self.version += 1
        self.pods[held.uid] = self._on.setdefault(row, {})[held.uid] = held
        self._priorities.insert(bisect_left(self._priorities, held.priority), held.priority)
        if guaranteed:
            self.guaranteed.add(held.uid)
            self._guaranteed_in.setdefault(held.team, Counter())[held.priority] += 1
        for rank, rivals in self.rivals.items():
            if self.goes_before(held, *rank):
                rivals.count(held, 1)

    def remove(self, held: Pod, row: int) -> None:
        self.version += 1
        for rivals in self.rivals.values():
            if held.uid in rivals.pods:
                rivals.count(held, -1)
        del self.pods[held.uid], self._on[row][held.uid]
        del self._priorities[bisect_left(self._priorities, held.priority)]
        if not self._on[row]:
            del self._on[row]
        if held.uid in self.guaranteed:
            self.guaranteed.remove(held.uid)
            if left := self._guaranteed_in.pop(held.team) - Counter([held.priority]):
                self._guaranteed_in[held.team] = left

    def delta(self, pod: Pod) -> Delta | None:
        """The cluster with the Holds that go before `pod`."""
        return None if (rivals := self.before(pod)) is None else _WithRivals(self, rivals)


class _WithRivals(Delta):
    """Sums come from the columns. `pods` has only the peculiar Holds, and is not made unless a Filter reads it."""

    def __init__(self, holds: Holds, rivals: Rivals) -> None:
        self.size, self._holds, self._rivals, self._values = rivals.size, holds, rivals, {}

    @cached_property
    def pods(self) -> list[Pod]:  # type: ignore[override]
        return list(self._rivals.peculiar.values())

    @cached_property
    def rows(self) -> Ints:  # type: ignore[override]
        return np.array([self._rivals.row_of[pod.node_name] for pod in self.pods], dtype=np.int64)

    @cached_property
    def signs(self) -> Ints:  # type: ignore[override]
        return np.ones(len(self.pods), dtype=np.int64)

    def removals(self) -> None:
        return None

    def adds_to(self) -> Mask:
        return self.requested("pods") > 0

    def requested(self, resource: str) -> Ints:
        return self._rivals.resources[resource].requested

    def matching(self, query: PodQuery) -> Ints:
        return self._rivals.queries[query].column(self.size)

    def counted(self, ledger: Tally, key: Hashable) -> Ints:
        return self._rivals.ledger(ledger).column(key, self.size)

    def on(self, row: int) -> list[tuple[Pod, int]]:
        return [(held, 1) for held in self._holds.on(row) if held.uid in self._rivals.pods]
