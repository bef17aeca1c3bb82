"""Allocatable and requested amounts: exact integers for each node, and int64 columns made from them."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from scheduler.objects.node import Node
from scheduler.objects.pod import Pod

LIMIT = 2**56
"""Columns are clamped to this, so that neither 100 times an amount nor the sum of a node's Pods wraps."""

COUNTED = {"cpu": "~cpu", "memory": "~memory"}
"""The names under which requests are kept with the amounts that scoring assumes where a container names none."""

_MOST_COLUMNS = 64


class ResourceColumn:
    __slots__ = ("allocatable", "divisor", "free", "free_everywhere", "offered", "requested", "taken")

    def __init__(self, allocatable: list[int], requested: list[int], nodes: Collection[int]) -> None:
        self.allocatable = np.array([min(each, LIMIT) for each in allocatable], dtype=np.int64)
        self.requested = np.array([min(each, LIMIT) for each in requested], dtype=np.int64)
        self.free = self.allocatable - self.requested
        self.offered = self.allocatable > 0
        # Scores divide, which floats do several times as fast as integers, and as exactly below 64 TiB a node.
        self.divisor = np.maximum(self.allocatable, 1).astype(np.float64)
        self.taken = self.requested.astype(np.float64)
        self.tighten(nodes)

    def tighten(self, nodes: Collection[int]) -> None:
        self.free_everywhere = int(self.free[list(nodes)].min(initial=LIMIT))
        """No node has less free. Until the next call it only falls."""


class Resources:
    """A column is made when it is first asked for and kept up from then on, so loading a cluster touches none."""

    def __init__(self) -> None:
        self.allocatable: list[dict[str, int]] = []
        self.requested: list[dict[str, int]] = []
        """Without zeros. `pods` is the number of Pods."""
        self.clamped: set[int] = set()
        """Rows with an amount above LIMIT, for which only the exact integers tell whether a Pod fits."""
        self.columns: dict[str, ResourceColumn] = {}
        self._nodes: set[int] = set()
        """The rows that have one."""

    def __getitem__(self, resource: str) -> ResourceColumn:
        column = self.columns.get(resource)
        if column is None:
            if len(self.columns) >= _MOST_COLUMNS:
                self.columns.clear()
            column = self.columns[resource] = self.build(resource)
        return column

    def build(self, resource: str) -> ResourceColumn:
        offered = resource.removeprefix("~")
        allocatable = [each.get(offered, 0) for each in self.allocatable]
        return ResourceColumn(allocatable, [each.get(resource, 0) for each in self.requested], self._nodes)

    def tighten(self) -> None:
        for column in self.columns.values():
            column.tighten(self._nodes)

    def free(self, row: int, resource: str) -> int:
        return self.allocatable[row].get(resource, 0) - self.requested[row].get(resource, 0)

    def grow(self, rows: int) -> None:
        self.allocatable += [{} for _ in range(rows)]
        self.requested += [{} for _ in range(rows)]
        self.columns.clear()

    def offer(self, row: int, node: Node | None) -> None:
        self.allocatable[row] = node.allocatable if node else {}
        (self._nodes.add if node else self._nodes.discard)(row)
        self.rewrite(row)

    def rewrite(self, row: int) -> None:
        """Write a row of every column afresh from the exact integers."""
        allocatable, requested = self.allocatable[row], self.requested[row]
        for resource, column in self.columns.items():
            offered = min(allocatable.get(resource.removeprefix("~"), 0), LIMIT)
            taken = min(requested.get(resource, 0), LIMIT)
            column.allocatable[row], column.requested[row], column.free[row] = offered, taken, offered - taken
            column.offered[row], column.divisor[row], column.taken[row] = offered > 0, max(offered, 1), taken
            if row in self._nodes:
                column.free_everywhere = min(column.free_everywhere, offered - taken)
        if max((*allocatable.values(), *requested.values()), default=0) > LIMIT:
            self.clamped.add(row)
        else:
            self.clamped.discard(row)

    def count(self, row: int, pod: Pod, sign: int) -> None:
        requested, columns = self.requested[row], self.columns
        oversized = row in self.clamped
        for resource, amount in held_by(pod):
            total = requested.get(resource, 0) + sign * amount
            if total:
                requested[resource] = total
            else:
                requested.pop(resource, None)
            if total > LIMIT:
                oversized = True
            elif (column := columns.get(resource)) is not None:
                column.requested[row] = column.taken[row] = total
                free = column.free[row] = column.allocatable.item(row) - total
                if free < column.free_everywhere:
                    column.free_everywhere = free
        if oversized:
            self.rewrite(row)


def held_by(pod: Pod) -> tuple[tuple[str, int], ...]:
    cpu, memory = pod.demand.counted
    return (*pod.demand.requests.items(), ("pods", 1), ("~cpu", cpu), ("~memory", memory))
