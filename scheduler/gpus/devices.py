"""The GPUs that DRA drivers publish for single nodes, as columns. A row is read again when its devices have changed."""

from __future__ import annotations

import numpy as np

from scheduler.cache.arrays import Ints
from scheduler.cache.cluster import Cluster
from scheduler.devices.fullest import drives_gpus, part_left
from scheduler.devices.inventory import Inventory, Item
from scheduler.gpus.models import Floats, Models, Request


class Devices:
    """A node's GPUs are taken to be alike, so its first stands for all in selectors and in size."""

    def __init__(self, cluster: Cluster, inventory: Inventory) -> None:
        self._cluster, self.inventory = cluster, inventory
        self.version = 0
        """Changes with which GPUs there are and what selects them, but not with their use."""
        self._rules = (-1, -1)
        self._stamp = 0
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.total: Floats = np.zeros(0, dtype=np.float32)
        self.whole: Floats = np.zeros(0, dtype=np.float32)
        """How many GPUs nobody uses."""
        self.parts: Floats = np.zeros((0, 0), dtype=np.float32)
        """Down each node's column, what is left of its partly used GPUs: ascending, and then zeros."""
        self.changed: set[int] = set()
        """The rows whose parts have changed since their reader cleared this."""
        self._names: list[str] = []
        """Empty for a row without a node."""
        self._firsts: list[Item | None] = []
        self._models = Models(self.inventory)
        self.model_of: Ints = np.zeros(0, dtype=np.int64)
        self._node_version = -1

    def catch_up(self) -> None:
        cluster, inventory = self._cluster, self.inventory
        inventory.settle()
        rules = inventory.rules_version, inventory.shared_version
        if rules != self._rules or len(self._models) > 2 * cluster.size:
            self._rules = rules
            self._start_afresh()
            self.version += 1
        rows = set[int]()
        if self._node_version != cluster.node_version:
            self._node_version = cluster.node_version
            self._grow(cluster.size - len(self._names))
            named = [node.name if node else "" for node in cluster.nodes]
            if named != self._names:
                rows.update(row for row, name in enumerate(named) if name != self._names[row])
                self._names = named
        if self._stamp != inventory.stamp:
            names = inventory.nodes_changed_since(self._stamp)
            rows.update(cluster.row_of[name] for name in names if name in cluster.row_of)
            self._stamp = inventory.stamp
        for row in sorted(rows):
            self._read(row)

    def _grow(self, more: int) -> None:
        if more:
            self.total, self.whole = np.pad(self.total, (0, more)), np.pad(self.whole, (0, more))
            self.parts, self.model_of = np.pad(self.parts, ((0, 0), (0, more))), np.pad(self.model_of, (0, more))
            self._names += [""] * more
            self._firsts += [None] * more

    def _read(self, row: int) -> None:
        inventory = self.inventory
        shelves = sorted(inventory.local.get(self._names[row], ()), key=lambda shelf: shelf.pool)
        usable = (shelf for shelf in shelves if drives_gpus(shelf.pool[0]) and not inventory.pools[shelf.pool].invalid)
        # Partitions overlap, so they do not add up to a number of GPUs.
        items = [item for shelf in usable for item in shelf.items if not item.draws]
        left = [part_left(inventory, item) for item in items if not inventory.taints_of(item)]
        parts = sorted(each for each in left if 0 < each < 1)
        if len(parts) > len(self.parts):
            self.parts = np.pad(self.parts, ((0, len(parts) - len(self.parts)), (0, 0)))
        self.parts[:, row] = parts + [0] * (len(self.parts) - len(parts))
        self.total[row], self.whole[row] = len(items), left.count(1)
        self.changed.add(row)
        if (first := items[0] if items else None) is not self._firsts[row]:
            self._firsts[row] = first
            if first is not None and self._models.learn(first):
                self.model_of[:] = [self._models.number(each) for each in self._firsts]
            self.model_of[row] = self._models.number(first)
            self.version += 1

    def has_any_of(self, device_class: str) -> bool:
        return bool(self._models.selected_by(device_class)[self.model_of].any())

    def shares(self, request: Request, rows: Ints) -> Floats:
        """For each, how much of one GPU it takes; 0 where the GPUs will not do."""
        return self._models.shares(request).take(self.model_of.take(rows))
