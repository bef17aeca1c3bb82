"""The Pods that have been evicted to run elsewhere, until their replacements have a node."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any

from scheduler.batch.gangs import gangs_of
from scheduler.cache.cluster import Cluster
from scheduler.framework.move import Move
from scheduler.objects.meta import Kind
from scheduler.objects.pod import Pod


class Moves:
    """One for the cluster, in `cluster.shared`, if any profile moves Pods. Only the engine's commit writes to it."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.under_way: dict[Move, float] = {}
        """Each with the wall time at which its Hold lapses."""
        self.made_at: list[float] = []
        """Of the moves of the last day, by the wall clock, the oldest first."""
        self.refused_at: dict[str, float] = {}
        """By UID, of the Pods whose eviction has failed within a day."""

    @property
    def group_kinds(self) -> list[Kind[Any]]:
        """For hints: a PodGroup's minimum says which of its members may move."""
        return gangs.kinds if (gangs := gangs_of(self._cluster)) else []

    def awaiting(self, pod: Pod, taken: Collection[Move] = ()) -> Move | None:
        """The move whose held place a pending Pod is to take. On a node, that which is held there."""
        found = [move for move in self.under_way if move.is_replaced_by(pod) and move not in taken]
        return min(found, key=lambda move: move.target != pod.node_name, default=None)

    def awaiting_each(self, pods: Iterable[Pod]) -> dict[str, Move]:
        found: dict[str, Move] = {}
        for pod in pods:
            if (move := self.awaiting(pod, found.values())) is not None:
                found[pod.uid] = move
        return found


def moves_of(cluster: Cluster) -> Moves | None:
    return cluster.shared.get(Moves)
