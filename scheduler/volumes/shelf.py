"""Things that only some nodes can reach, indexed so that each node's first few are found for all nodes at once."""

from __future__ import annotations

from array import array
from collections.abc import Hashable, Iterable, Iterator
from itertools import product
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from scheduler.cache.arrays import Ints, Mask
from scheduler.cache.cluster import Cluster
from scheduler.cache.codes import CodeColumn
from scheduler.objects.node import Node
from scheduler.objects.selectors import Expression, NodeSelector, NodeSelectorTerm
from scheduler.rules import node_masks

_T = TypeVar("_T")
NONE = -1
"""In place of a slot. As an index it reads the last entry of a column, which is a spare zero."""
_LARGEST = 2**62
_NODE_NAME = ""
"""Stands among label keys, none of which is empty."""
_Place = tuple[str | None, ...]
_Outline = tuple[tuple[str, ...], NodeSelector | None]


def clamped(size: int) -> int:
    return max(-_LARGEST, min(size, _LARGEST))


def _places(term: NodeSelectorTerm) -> tuple[_Outline, Iterable[_Place]]:
    """Splits a term into the keys that it pins with their values, and a selector for whatever else it asks."""
    named = [(_NODE_NAME, each) for each in term.match_fields if each.key == "metadata.name"]
    listing = [pair for pair in named + [(e.key, e) for e in term.match_expressions] if pair[1].operator == "In"]
    # Only one key may have several values, or the places would multiply.
    widest = max(listing, key=lambda pair: len(pair[1].values), default=None)
    pinned = sorted((pair for pair in listing if pair is widest or len(pair[1].values) == 1), key=lambda pair: pair[0])

    def rest(expressions: tuple[Expression, ...]) -> tuple[Expression, ...]:
        return tuple(each for each in expressions if all(each is not used for _, used in pinned))

    other = NodeSelectorTerm(match_expressions=rest(term.match_expressions), match_fields=rest(term.match_fields))
    outline = tuple(key for key, _ in pinned), NodeSelector(node_selector_terms=(other,)) if other.usable else None
    return outline, product(*(expression.values for _, expression in pinned))


class _Family:
    """The terms that differ only in the values that they pin, as those of thousands of local volumes do."""

    def __init__(self, cluster: Cluster, outline: _Outline) -> None:
        self._cluster = cluster
        self._keys, self._rest = outline
        self._slots = array("q")
        self._places: list[_Place] = []
        self._codes = array("q")
        """Of the first so many places, in the column that `_coded_by` names. 0 where there is no such node."""
        self._coded_by: tuple[CodeColumn[_Place], int] | None = None

    def add(self, slot: int, place: _Place) -> None:
        self._slots.append(slot)
        self._places.append(place)

    def _column(self) -> CodeColumn[_Place]:
        keys = self._keys

        def place_of(node: Node) -> _Place:
            return tuple([node.name if key == _NODE_NAME else node.labels.get(key) for key in keys])

        column = self._cluster.code_column((_Family, keys), place_of)
        if self._coded_by != (column, len(column.values)):
            self._coded_by, self._codes = (column, len(column.values)), array("q")
        self._codes.extend([column.code_of.get(place, 0) for place in self._places[len(self._codes) :]])
        return column

    def lowest(self, ranks: Ints, last: int, count: int) -> Iterator[Ints]:
        """For each row its lowest rank, then the next, up to `count` times. A rank of `last` means nothing."""
        column = self._column()
        codes, left = np.array(self._codes, dtype=np.int64), ranks[np.array(self._slots, dtype=np.int64)]
        for turn in range(1, count + 1):
            best = np.full(len(column.values), last, dtype=np.int64)
            np.minimum.at(best, codes, left)
            if turn < count:
                left[left == best[codes]] = last
            best[0] = last
            by_row = best[column.codes]
            if self._rest is not None:
                by_row[~node_masks.matching(self._cluster, self._rest)] = last
            yield by_row


class _Stored(NamedTuple, Generic[_T]):
    item: _T
    order: int
    size: int
    reach: NodeSelector | None
    tags: tuple[Hashable, ...]


class Shelf(Generic[_T]):
    """Each item has a slot, which it keeps until the next `put`. Masks over slots end in one spare entry."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._clear()

    def _clear(self) -> None:
        self._slot_of: dict[str, int] = {}
        self._stored: list[_Stored[_T]] = []
        self._shown = bytearray()
        self._orders, self._sizes = array("q"), array("q")
        self._tagged: dict[Hashable, array[int]] = {}
        self._families: dict[_Outline, _Family] = {}
        self._by_rank: Ints = np.zeros(0, dtype=np.int64)
        self._ranks: Ints = self._by_rank

    def __len__(self) -> int:
        return len(self._slot_of)

    def __getitem__(self, slot: int) -> _T:
        return self._stored[slot].item

    def put(self, key: str, item: _T, order: int, size: int, reach: NodeSelector | None, *tags: Hashable) -> None:
        """The lowest `order` comes first. A `reach` of None is every node."""
        self.remove(key)
        # A slot that is given up is only hidden, so that taking a volume costs nothing. They are swept in bulk.
        if len(self._stored) > 2 * len(self._slot_of) + 16:
            kept = [(name, self._stored[slot], self._shown[slot]) for name, slot in self._slot_of.items()]
            self._clear()
            for each in kept:
                self._append(*each)
        self._append(key, _Stored(item, clamped(order), clamped(size), reach, tags), True)

    def _append(self, key: str, stored: _Stored[_T], shown: int) -> None:
        slot = self._slot_of[key] = len(self._stored)
        self._stored.append(stored)
        self._shown.append(shown)
        self._orders.append(stored.order)
        self._sizes.append(stored.size)
        for tag in stored.tags:
            self._tagged.setdefault(tag, array("q")).append(slot)
        reach = stored.reach
        terms = [NodeSelectorTerm()] if reach is None else [term for term in reach.node_selector_terms if term.usable]
        for outline, places in map(_places, terms):
            if outline not in self._families:
                self._families[outline] = _Family(self._cluster, outline)
            for place in places:
                self._families[outline].add(slot, place)

    def remove(self, key: str) -> None:
        self.show(key, False)
        self._slot_of.pop(key, None)

    def show(self, key: str, shown: bool) -> None:
        if key in self._slot_of:
            self._shown[self._slot_of[key]] = shown

    def contents(self) -> dict[str, tuple[_T, bool]]:
        return {key: (self[slot], bool(self._shown[slot])) for key, slot in self._slot_of.items()}

    def shown(self) -> Mask:
        return np.append(np.array(self._shown, dtype=np.bool_), False)

    def sizes(self) -> Ints:
        return np.append(np.array(self._sizes, dtype=np.int64), 0)

    def orders(self) -> Ints:
        return np.append(np.array(self._orders, dtype=np.int64), 0)

    def tagged(self, *tags: Hashable) -> Mask:
        """The slots that have any of these tags."""
        found = np.zeros(len(self._stored) + 1, dtype=np.bool_)
        for tag in tags:
            if tag in self._tagged:
                found[np.array(self._tagged[tag], dtype=np.int64)] = True
        return found

    def first(self, among: Mask, count: int) -> Ints:
        """`[i, row]` is the slot of the i-th of `among` that the row's node can reach, or NONE."""
        last = len(self._stored)
        found = np.full((count, self._cluster.size), last, dtype=np.int64)
        if len(self._ranks) != last + 1:
            self._by_rank = np.append(np.argsort(self.orders()[:last], kind="stable"), NONE)
            self._ranks = np.empty(last + 1, dtype=np.int64)
            self._ranks[self._by_rank] = np.arange(last + 1)
        ranks = np.where(among, self._ranks, last)
        for number, family in enumerate(self._families.values() if among.any() else ()):
            for turn, offered in enumerate(family.lowest(ranks, last, count)):
                if number == 0:
                    found[turn] = offered
                else:
                    _insert(found, offered, last)
        return self._by_rank[found]


def _insert(lowest: Ints, offered: Ints, last: int) -> None:
    """One step of an insertion sort on every row at once. An item that two of its terms offer is kept once."""
    for level in lowest:
        larger = np.where(offered == level, last, np.maximum(level, offered))
        np.minimum(level, offered, out=level)
        offered = larger
