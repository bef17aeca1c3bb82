"""Keeps a score of all nodes from one Pod to the next with the same requests, and redoes only the rows that changed."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable
from itertools import islice

import msgspec
import numpy as np

from scheduler.cache.arrays import Ints, Rows
from scheduler.cache.cluster import Cluster
from scheduler.cache.ledger import RowWatcher
from scheduler.objects.pod import Pod

_MOST_CHANGES = 12
"""After more, it is as quick to score every row anew."""
_MOST_SHAPES, _MOST_STATES = 16, 1024


class _Changes(RowWatcher):
    def __init__(self) -> None:
        self.count, self.rows = 0, deque[int](maxlen=_MOST_CHANGES)
        """The latest first."""

    def add(self, pod: Pod, row: int) -> None:
        self.count += 1
        self.rows.appendleft(row)


class _Column(msgspec.Struct):
    changes: int
    scores: Ints | None = None
    """None until a second such Pod follows soon, so that Pods which all differ pay next to nothing."""
    by_state: dict[Hashable, int] = {}
    """Nodes of one pool pass through the same few states."""


class RememberedScores:
    def __init__(self, cluster: Cluster, score: Callable[[Pod, Rows], Ints | int]) -> None:
        """`score` may read only the Pod's requests, and what each node offers and has given out."""
        self._cluster, self._score, self._changes = cluster, score, cluster.ledger(_Changes, _Changes)
        self._columns: dict[Hashable, _Column] = {}
        """The least recently used first."""
        self._node_version = -1

    def of(self, pod: Pod, rows: Rows) -> Ints | int:
        cluster, changes = self._cluster, self._changes
        if 3 * len(rows.numbers) < cluster.size:
            return self._score(pod, rows)
        if self._node_version != cluster.node_version:
            self._node_version, self._columns = cluster.node_version, {}
        shape = pod.demand.scored, *pod.demand.requests.items()
        column = self._columns.pop(shape, None)
        if column is None or changes.count - column.changes > _MOST_CHANGES:
            if len(self._columns) >= _MOST_SHAPES:
                del self._columns[next(iter(self._columns))]
            self._columns[shape] = _Column(changes.count)
            return self._score(pod, rows)
        self._columns[shape] = column
        if column.scores is None:
            column.scores = np.zeros(cluster.size, dtype=np.int64)
            column.scores[cluster.all_rows.index] = self._score(pod, cluster.all_rows)
        else:
            self._catch_up(column, column.scores, pod)
        column.changes = changes.count
        return np.array(column.scores[rows.index])

    def _catch_up(self, column: _Column, scores: Ints, pod: Pod) -> None:
        resources = self._cluster.resources
        unknown: dict[int, Hashable] = {}
        for row in islice(self._changes.rows, self._changes.count - column.changes):
            state = *resources.requested[row].items(), None, *resources.allocatable[row].items()
            if (score := column.by_state.get(state)) is None:
                unknown[row] = state
            else:
                scores[row] = score
        if unknown:
            rows = Rows.of(*unknown)
            scores[rows.index] = self._score(pod, rows)
            if len(column.by_state) > _MOST_STATES:
                column.by_state.clear()
            column.by_state |= {state: scores.item(row) for row, state in unknown.items()}
