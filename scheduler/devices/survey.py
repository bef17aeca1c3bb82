"""Which nodes can serve some claims. It is kept from one Pod to the next, and redone only where devices changed."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import Generic, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import msgspec
import numpy as np

from scheduler.cache.arrays import Ints, Rows
from scheduler.cache.cluster import Cluster
from scheduler.devices.allocator import TIMED_OUT, Offer, Solution, allocate
from scheduler.devices.errors import ClaimError, OutOfTime, Refused
from scheduler.devices.fullest import fullest_first
from scheduler.devices.inventory import Inventory, Item, Shelf
from scheduler.devices.wants import Fit, Wants
from scheduler.framework.status import Status
from scheduler.objects.devices import ResourceClaim
from scheduler.rules.node_masks import matching

CANNOT_ALLOCATE = "cannot allocate all claims"
POOL_INCOMPLETE = "a request for all devices waits for a resource pool that is being updated"
POOL_INVALID = "a resource pool is invalid"
UNKNOWN = -1
"""The code of a node that there was no time for."""

_MOST_SURVEYS = 64
_MOST_VERDICTS = 20_000


class _Stock(NamedTuple):
    """What a shelf has for the claims. It holds no names, so that like shelves of different nodes are equal."""

    offers: tuple[Offer, ...]
    flaw: str


class _Look(NamedTuple):
    """A shelf as it was at `stamp`."""

    stamp: int
    fits: list[Fit]
    items: list[Item]
    """One for each offer of its stock."""
    stock: int


class Reach(NamedTuple):
    """Nodes are in one group if they reach the same shared shelves."""

    shelves: list[Shelf]
    """In the order in which they are tried."""
    groups: list[list[int]]
    """Positions in `shelves`."""
    group_of: Ints


class Survey:
    def __init__(self, wants: Wants, inventory: Inventory, cluster: Cluster, steps: int) -> None:
        self.wants, self._inventory, self._cluster, self._steps = wants, inventory, cluster, steps
        self._wants_all = any(option.wanted is None for option in wants.demand.options)
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.statuses = [Status(), Status.unresolvable(CANNOT_ALLOCATE)]
        """By code. An error is that of a selector, and ends the Pod's attempt."""
        self._looks: WeakKeyDictionary[Shelf, _Look] = WeakKeyDictionary()
        self._unfinished: WeakKeyDictionary[Shelf, list[Fit | None]] = WeakKeyDictionary()
        self._stocks = _Interned[_Stock]()
        self._lineups = _Interned[tuple[tuple[int, int, int], ...]]()
        """Shelves in order, each as its place among the shared ones, a number for its pool, and its stock."""
        self._lineups.number(())
        self._verdicts: dict[tuple[int, int], tuple[int, Solution | None]] = {}
        self._version = (-1, -1)

    def codes(self, rows: Rows, in_time: Callable[[], bool]) -> Ints:
        """For each of `rows`: UNKNOWN, or an index into `statuses` where 0 passes. Not to be written to."""
        self._catch_up()
        codes: Ints = self._codes[rows.index]
        if not len(unknown := rows.numbers[codes < 0]):
            return codes
        with suppress(OutOfTime):
            self._work_out(unknown, in_time)
        return self._codes[rows.index]  # type: ignore[no-any-return]

    def picks(self, row: int, packed: bool = False) -> list[tuple[int, Item]]:
        """Options and the devices that they get, on one row. With `packed`, the fullest GPUs are tried first."""
        self._catch_up()
        if self._codes.item(row) and (code := self.codes(Rows.of(row), lambda: True).item()):
            raise ClaimError(self.statuses[code].message)  # Only in a profile that has disabled the Filter.
        lineups = self._local.item(row), self._shared.item(self._reach.group_of.item(row))
        _, solution = self._verdicts[lineups]
        assert solution is not None
        items = [item for shelf in self.shelves_of(row) for item in self._looks[shelf].items]
        if packed and (order := fullest_first(self._inventory, items)) != sorted(order):
            solution = self._in_order(order, self._offers(*lineups)[0], solution)
        return [(option, items[offer]) for option, offer in solution]

    def preferences(self, rows: Rows, in_time: Callable[[], bool]) -> Ints:
        """For each of `rows`, the score of the alternatives that the claims get there."""
        passing, scores = self.codes(rows, in_time) == 0, np.zeros(len(rows), dtype=np.int64)
        numbers, width = rows.numbers[passing], len(self._lineups.values)
        lineups = self._local[numbers] * width + self._shared[self._reach.group_of[numbers]]
        pairs, pair_of = np.unique(lineups, return_inverse=True)
        solutions = (self._verdicts[divmod(pair, width)][1] or () for pair in pairs.tolist())
        found = [self.wants.preference({option for option, _ in each}) for each in solutions]
        scores[passing] = np.array(found, dtype=np.int64)[pair_of]
        return scores

    def _in_order(self, order: list[int], offers: list[Offer], usual: Solution) -> Solution:
        """A preference must not cost the Pod its node or a better alternative, so then the usual solution stands."""
        try:
            found = allocate(self.wants.demand, [offers[position] for position in order], self._steps)
        except (Refused, ClaimError):
            return usual
        if found is None or [option for option, _ in found] != [option for option, _ in usual]:
            return usual
        return [(option, order[offer]) for option, offer in found]

    def shelves_of(self, row: int) -> list[Shelf]:
        reach = self._reach
        shared = [reach.shelves[place] for place in reach.groups[reach.group_of.item(row)]]
        return sorted([*self._inventory.local.get(self._cluster.names[row], ()), *shared], key=_rank)

    def _catch_up(self) -> None:
        inventory, cluster = self._inventory, self._cluster
        inventory.settle()
        if len(self._verdicts) + len(self._stocks.values) > _MOST_VERDICTS + 4 * cluster.size:
            self._start_afresh()
        if self._version != (cluster.node_version, inventory.shared_version):
            self._version = cluster.node_version, inventory.shared_version
            self._reach: Reach = cluster.memo((Reach, inventory.shared_version), lambda: _reach(inventory, cluster))
            self._codes = np.full(cluster.size, UNKNOWN, dtype=np.int64)
            self._local = np.full(cluster.size, UNKNOWN, dtype=np.int64)
            """The lineup of each row's own shelves."""
            self._shared = np.full(len(self._reach.groups), UNKNOWN, dtype=np.int64)
            """The lineup of each group's shelves."""
        elif self._stamp != inventory.stamp:
            for name in inventory.nodes_changed_since(self._stamp):
                if (row := cluster.row_of.get(name)) is not None:
                    self._codes[row] = self._local[row] = UNKNOWN
            if changed := {place for place, shelf in enumerate(self._reach.shelves) if shelf.stamp > self._stamp}:
                stale = np.array([not changed.isdisjoint(group) for group in self._reach.groups])
                self._shared[stale] = UNKNOWN
                self._codes[stale[self._reach.group_of]] = UNKNOWN
        self._stamp: int = inventory.stamp

    def _work_out(self, rows: Ints, in_time: Callable[[], bool]) -> None:
        reach, names = self._reach, self._cluster.names
        groups = reach.group_of[rows]
        for group in set(groups[self._shared[groups] < 0].tolist()):
            placed = [(2 * place + 1, reach.shelves[place]) for place in reach.groups[group]]
            self._shared[group] = self._line_up(placed, in_time)
        try:
            for row in rows[self._local[rows] < 0].tolist():
                own = sorted(self._inventory.local.get(names[row], ()), key=_rank)
                placed = [(2 * bisect(reach.shelves, _rank(shelf), key=_rank), shelf) for shelf in own]
                self._local[row] = self._line_up(placed, in_time)
        except OutOfTime:
            rows = rows[self._local[rows] >= 0]
        local, shared = self._local[rows], self._shared[reach.group_of[rows]]
        if len(rows) == 1:  # As after every Pod of a backlog, and far cheaper than sorting.
            self._codes[rows] = self._verdict(local.item(), shared.item(), in_time)
            return
        width = len(self._lineups.values)
        pairs, pair_of = np.unique(local * width + shared, return_inverse=True)
        found = np.full(len(pairs), UNKNOWN, dtype=np.int64)
        try:
            for position, pair in enumerate(pairs.tolist()):
                found[position] = self._verdict(pair // width, pair % width, in_time)
        finally:
            self._codes[rows] = found[pair_of]

    def _line_up(self, placed: Sequence[tuple[int, Shelf]], in_time: Callable[[], bool]) -> int:
        """Counters belong to a pool. One that also has a shared shelf goes by that shelf's place, on every node."""
        lineup, pools = [], [shelf.pool for _, shelf in placed]
        for place, shelf in placed:
            shared = (each for each in self._inventory.pools[shelf.pool].shelves if not each.node_name)
            first = next(shared, None)
            pool = (
                -1 - pools.index(shelf.pool) if first is None else bisect(self._reach.shelves, _rank(first), key=_rank)
            )
            lineup.append((place, pool, self._look_at(shelf, in_time).stock))
        return self._lineups.number(tuple(lineup))

    def _look_at(self, shelf: Shelf, in_time: Callable[[], bool]) -> _Look:
        look = self._looks.get(shelf)
        if look is not None and look.stamp == shelf.stamp:
            return look
        pool = self._inventory.pools[shelf.pool]
        flaw = POOL_INVALID if pool.invalid else POOL_INCOMPLETE if pool.incomplete and self._wants_all else ""
        fits = look.fits if look is not None else [] if flaw else self._fits(shelf, in_time)
        items, offers = [], []
        for fit in fits:
            if (offer := self.wants.offer(fit)) is not None:
                items.append(fit.item)
                offers.append(offer)
        look = self._looks[shelf] = _Look(shelf.stamp, fits, items, self._stocks.number(_Stock(tuple(offers), flaw)))
        return look

    def _fits(self, shelf: Shelf, in_time: Callable[[], bool]) -> list[Fit]:
        found = self._unfinished.setdefault(shelf, [])
        for item in shelf.items[len(found) :]:
            if not in_time():
                raise OutOfTime
            found.append(self.wants.fit(item))
        return [fit for fit in self._unfinished.pop(shelf) if fit is not None]

    def _offers(self, local: int, shared: int) -> tuple[list[Offer], str]:
        """Of two lineups together, and what is wrong with any of their pools."""
        lineup = sorted(self._lineups.values[local] + self._lineups.values[shared], key=lambda each: each[0])
        stocks = [(pool, self._stocks.values[stock]) for _, pool, stock in lineup]
        flaw = max((stock.flaw for _, stock in stocks), default="")
        return [_in_pool(offer, pool) for pool, stock in stocks for offer in stock.offers], flaw

    def _verdict(self, local: int, shared: int, in_time: Callable[[], bool]) -> int:
        if (known := self._verdicts.get((local, shared))) is not None:
            return known[0]
        if not in_time():
            raise OutOfTime
        offers, flaw = self._offers(local, shared)
        solution = None
        try:
            if not (flaw and self._wants_all):
                solution = allocate(self.wants.demand, offers, self._steps)
            status = Status() if solution is not None else Status.unresolvable(flaw or CANNOT_ALLOCATE)
        except Refused:
            status = Status.unresolvable(TIMED_OUT)
        except ClaimError as error:
            status = Status.error(str(error))
        if status not in self.statuses:
            self.statuses.append(status)
        code = self.statuses.index(status)
        self._verdicts[local, shared] = code, solution
        return code


class Surveys:
    """Claims made from one template have equal specs, and so share a survey."""

    def __init__(self, inventory: Inventory, cluster: Cluster, steps: int) -> None:
        self._inventory, self._cluster, self._steps = inventory, cluster, steps
        self._by_specs: dict[bytes, Survey] = {}
        """The least recently used first."""
        self._rules_version = inventory.rules_version

    def of(self, claims: Sequence[ResourceClaim]) -> Survey:
        """Raises Blocked or ClaimError for claims that no node can serve."""
        if self._rules_version != self._inventory.rules_version:
            self._rules_version = self._inventory.rules_version
            self._by_specs.clear()
        key = msgspec.json.encode([(claim.spec.devices.requests, claim.spec.devices.constraints) for claim in claims])
        survey = self._by_specs.pop(key, None)
        if survey is None:
            survey = Survey(Wants(claims, self._inventory), self._inventory, self._cluster, self._steps)
            if len(self._by_specs) >= _MOST_SURVEYS:
                del self._by_specs[next(iter(self._by_specs))]
        self._by_specs[key] = survey
        return survey


_V = TypeVar("_V", bound=Hashable)


class _Interned(Generic[_V]):
    def __init__(self) -> None:
        self.values: list[_V] = []
        self._numbers: dict[_V, int] = {}

    def number(self, value: _V) -> int:
        number = self._numbers.setdefault(value, len(self.values))
        if number == len(self.values):
            self.values.append(value)
        return number


def _rank(shelf: Shelf) -> tuple[bool, tuple[str, str], int]:
    return shelf.items[0].rank if shelf.items else (False, shelf.pool, -1)


def _in_pool(offer: Offer, pool: int) -> Offer:
    if not offer.counters:
        return offer
    return offer._replace(counters=tuple(((pool, counter), drawn, left) for counter, drawn, left in offer.counters))


def _reach(inventory: Inventory, cluster: Cluster) -> Reach:
    shelves = sorted(inventory.shared, key=_rank)
    masks = {shelf.selector: matching(cluster, shelf.selector) for shelf in shelves if shelf.selector is not None}
    group_of, examples = np.zeros(cluster.size, dtype=np.int64), [0]
    if masks:
        signatures = np.packbits(np.stack(list(masks.values()), axis=1), axis=1)
        _, first, group_of = np.unique(signatures, axis=0, return_index=True, return_inverse=True)
        examples = first.tolist()
    groups = [
        [place for place, shelf in enumerate(shelves) if shelf.selector is None or masks[shelf.selector][row]]
        for row in examples
    ]
    return Reach(shelves, groups, group_of.reshape(-1))
