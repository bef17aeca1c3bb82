"""The GPUs that DRA drivers publish for single nodes, as columns. A row is read again when its devices have changed."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from scheduler.cache.arrays import Ints, Mask
from scheduler.cache.cluster import Cluster
from scheduler.devices.amounts import consumed
from scheduler.devices.fullest import drives_gpus, part_left
from scheduler.devices.inventory import Inventory, Item
from scheduler.devices.selectors import compiled, qualified
from scheduler.objects.quantity import Quantity, nanos

Floats = NDArray[np.float32]
LEAST_SHARE = 0.001
"""A smaller one counts as this, which keeps the number that fit a GPU within what a float counts exactly."""
_MOST_SELECTIONS = 64
"""Beyond one for each class."""


class Selection(NamedTuple):
    device_class: str
    expressions: tuple[str, ...] = ()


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
        self._size_of: Ints = np.zeros(0, dtype=np.int64)
        self._sizes: dict[bytes, tuple[int, Item]] = {}
        """The GPUs that differ in their capacities, each with its number from 1 up."""
        self._selected: dict[Selection, Mask] = {}
        """The least recently used first."""
        self._node_version = -1

    def catch_up(self) -> None:
        cluster, inventory = self._cluster, self.inventory
        inventory.settle()
        rules = inventory.rules_version, inventory.shared_version
        if rules != self._rules or len(self._sizes) > 2 * cluster.size:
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
            self.parts, self._size_of = np.pad(self.parts, ((0, 0), (0, more))), np.pad(self._size_of, (0, more))
            self._selected = {key: np.pad(mask, (0, more)) for key, mask in self._selected.items()}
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
            self._firsts[row], self._size_of[row] = first, self._number_of_size(first)
            for selection, mask in self._selected.items():
                mask[row] = self._select(selection, [first])[0]
            self.version += 1

    def _number_of_size(self, item: Item | None) -> int:
        if item is None:
            return 0
        key = msgspec.json.encode((item.id[0], self.inventory.shares(item), item.device.capacity))
        return self._sizes.setdefault(key, (len(self._sizes) + 1, item))[0]

    def selected(self, selection: Selection) -> Mask:
        """The rows whose GPUs it selects. Not to be written to."""
        if (mask := self._selected.pop(selection, None)) is None:
            mask = np.array(self._select(selection, self._firsts), dtype=np.bool_)
            while len(self._selected) >= _MOST_SELECTIONS + len(self.inventory.classes.by_key):
                del self._selected[next(iter(self._selected))]
        self._selected[selection] = mask
        return mask

    def _select(self, selection: Selection, items: Iterable[Item | None]) -> list[bool]:
        if (device_class := self.inventory.classes.get(selection.device_class)) is None:
            return [False for _ in items]
        of_class = [each.cel.expression for each in device_class.spec.selectors if each.cel]
        selectors = [compiled(each) for each in (*of_class, *selection.expressions)]
        return [
            item is not None and all(each.test(item.id[0], item.device) is True for each in selectors) for item in items
        ]

    def shares(self, selection: Selection, capacity: tuple[tuple[str, Quantity], ...]) -> Floats:
        """For each row, how much of one GPU a request takes; 0 where its GPUs will not do."""
        by_size = np.array([0, *(self._share(item, capacity) for _, item in self._sizes.values())], dtype=np.float32)
        shares: Floats = by_size[self._size_of] * self.selected(selection)
        return shares

    def _share(self, item: Item, capacity: tuple[tuple[str, Quantity], ...]) -> float:
        driver, most = item.id[0], LEAST_SHARE
        asked = {qualified(name, driver): amount for name, amount in capacity}
        try:
            for name, each in item.device.capacity.items():
                taken = consumed(each, asked.pop(qualified(name, driver), None))
                if taken is None or nanos(taken) > nanos(each.value):
                    return 0
                most = max(most, nanos(taken) / max(nanos(each.value), 1))
        except ValueError:
            return 0
        return 0 if asked else most if self.inventory.shares(item) else 1
