"""Sorts the nodes into sets that agree in all that packing reads of them, so that one of each set stands for it."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scheduler.cache.arrays import Ints
from scheduler.cache.cluster import Cluster
from scheduler.cache.ledger import RowWatcher
from scheduler.gpus.models import Floats
from scheduler.gpus.supply import Supply


class _Touched(RowWatcher):
    def __init__(self) -> None:
        self.rows: set[int] = set()

    def add(self, pod: object, row: int) -> None:
        self.rows.add(row)


class Alike:
    """Most nodes of a busy cluster are full or empty, so there are far fewer sets than nodes."""

    def __init__(self, cluster: Cluster, supply: Supply) -> None:
        self._cluster, self._supply = cluster, supply
        self.touched = cluster.ledger(_Touched, _Touched).rows
        """The rows that may be in the wrong set."""
        self._start_afresh()

    def _start_afresh(self) -> None:
        size = self._cluster.size
        self.set_of: Ints = np.full(size, -1, dtype=np.int64)
        """By row."""
        self._examples: Ints = np.zeros(size, dtype=np.int64)
        self._sizes: Floats = np.zeros(size, dtype=np.float32)
        self._numbers: dict[Hashable, int] = {}
        self._sets: list[tuple[Hashable, dict[int, None]]] = []
        self._traits: Ints = np.zeros((0, size), dtype=np.int64)
        self._model: Ints = np.zeros(size, dtype=np.int64)
        """For each row, the first that is like it when both are empty."""
        self._vacant: list[int] = []
        self.touched.update(range(size))

    @property
    def examples(self) -> Ints:
        """A row of each set. That of a set with no nodes is any row."""
        return self._examples[: len(self._sets)]

    @property
    def sizes(self) -> Floats:
        return self._sizes[: len(self._sets)]

    def follow_nodes(self, shares: Iterable[Floats]) -> None:
        """After a change to a node or its GPUs. `shares` have a line for each shape."""
        cluster = self._cluster
        if len(self.set_of) != cluster.size:
            self._start_afresh()
        amounts = (cluster.resources[name].allocatable for name in ("cpu", "memory"))
        traits = np.array([*amounts, *self._supply.traits()], dtype=np.int64)
        same = (traits == self._traits).all(axis=0) if traits.shape == self._traits.shape else False
        self.touched.update(np.flatnonzero(~np.broadcast_to(same, cluster.size)).tolist())
        self._traits = traits
        self._remodel(np.zeros(cluster.size, dtype=np.int64), [*traits, *shares])

    def tell_apart(self, shares: Iterable[Floats]) -> None:
        """For shapes that have become common."""
        self._remodel(self._model, shares)

    def _remodel(self, model: Ints, lines: Iterable[NDArray[Any]]) -> None:
        for line in lines:
            if (line != line[model]).any():
                pairs = model * len(model) + np.unique(line, return_inverse=True)[1]
                _, firsts, inverse = np.unique(pairs, return_index=True, return_inverse=True)
                model = firsts[inverse]
        self.touched.update(np.flatnonzero(model != self._model).tolist())
        self._model = model

    def catch_up(self) -> None:
        free, free_gpus = self._cluster.resources.free, self._supply.free_on
        if 2 * len(self._vacant) > len(self._sets) + 16:
            self._close_up()
        for row in sorted(self.touched):
            # Where no GPU is free there is no room to lose, whatever else is.
            gpus = free_gpus(row)
            self._move(row, (self._model.item(row), gpus and (gpus, free(row, "cpu"), free(row, "memory"))))
        self.touched.clear()

    def _move(self, row: int, state: Hashable) -> None:
        if (old := self.set_of.item(row)) >= 0:
            was, rows = self._sets[old]
            if was == state:
                return
            del rows[row]
            self._sizes[old] = len(rows)
            if not rows:
                del self._numbers[was]
                self._vacant.append(old)
            elif self._examples.item(old) == row:
                self._examples[old] = next(reversed(rows))
        if (new := self._numbers.get(state)) is None:
            new = self._numbers[state] = self._vacant.pop() if self._vacant else len(self._sets)
            self._sets[new : new + 1], self._examples[new] = [(state, {})], row
        rows = self._sets[new][1]
        rows[row], self.set_of[row] = None, new
        self._sizes[new] = len(rows)

    def _close_up(self) -> None:
        kept = self.sizes > 0
        self.set_of = (np.cumsum(kept) - 1)[self.set_of]
        examples, sizes = self.examples[kept], self.sizes[kept]
        self._sets, self._vacant = [each for each in self._sets if each[1]], []
        self._numbers = {state: number for number, (state, _) in enumerate(self._sets)}
        self.examples[:], self.sizes[:] = examples, sizes
