"""How many devices of a class each node reaches, and how many of those are in use: what resource scores go by."""

from __future__ import annotations

from collections.abc import Iterable
from weakref import WeakKeyDictionary

import numpy as np

from scheduler.cache.arrays import Ints
from scheduler.cache.cluster import Cluster
from scheduler.devices.extended import inventory_of
from scheduler.devices.inventory import DeviceId, Inventory, Shelf
from scheduler.devices.selectors import compiled
from scheduler.framework.context import Context
from scheduler.objects.pod import Pod
from scheduler.rules.node_masks import matching
from scheduler.rules.resource_scores import Amounts


class _Census:
    """Of one class, as the class is now."""

    def __init__(self, class_name: str, inventory: Inventory, cluster: Cluster) -> None:
        self._inventory, self._cluster = inventory, cluster
        spec = inventory.classes.by_key[class_name].spec
        self._selectors = [compiled(each.cel.expression) for each in spec.selectors if each.cel]
        self._selected: WeakKeyDictionary[Shelf, list[DeviceId]] = WeakKeyDictionary()
        self._version, self._stamp = (-1, -1), 0

    def counts(self) -> Ints:
        """Two rows of a number for each node: all devices, and those in use."""
        inventory, cluster = self._inventory, self._cluster
        inventory.settle()
        changed: Iterable[str] = inventory.nodes_changed_since(self._stamp)
        if self._version != (cluster.node_version, inventory.shared_version):
            self._version, changed = (cluster.node_version, inventory.shared_version), inventory.local
            self._local: Ints = np.zeros((2, cluster.size), dtype=np.int64)
        for name in changed:
            if (row := cluster.row_of.get(name)) is not None:
                self._local[:, row] = self._count(inventory.local.get(name, ()))
        self._stamp, counts = inventory.stamp, self._local.copy()
        for shelf in inventory.shared:
            total, in_use = self._count([shelf])
            if total:
                reached = slice(None) if shelf.selector is None else matching(cluster, shelf.selector)
                counts[0, reached] += total
                counts[1, reached] += in_use
        return counts

    def _count(self, shelves: Iterable[Shelf]) -> tuple[int, int]:
        devices = [device for shelf in shelves for device in self._selected_on(shelf)]
        return len(devices), sum(device in self._inventory.holders for device in devices)

    def _selected_on(self, shelf: Shelf) -> list[DeviceId]:
        if shelf not in self._selected:
            self._selected[shelf] = [
                item.id
                for item in shelf.items
                if all(selector.test(item.id[0], item.device) is True for selector in self._selectors)
            ]
        return self._selected[shelf]


class ServedAmounts:
    """Devices stand for an extended resource on the nodes that have none of it allocatable, as from Kubernetes 1.35."""

    def __init__(self, context: Context, resources: list[str]) -> None:
        self._context, self._resources = context, resources
        self._by_class: dict[str, _Census] = {}
        self._rules_version = -1

    @classmethod
    def for_scoring(cls, context: Context, resources: Iterable[str]) -> ServedAmounts | None:
        """None if no class can ever count toward these resources."""
        extended = [name for name in resources if "/" in name]
        is_on = context.gates["DRAExtendedResource"] and context.gates.minor >= 35
        return cls(context, extended) if is_on and extended else None

    def of(self, pod: Pod) -> dict[str, Amounts]:
        """For the resources that the Pod requests and a class serves."""
        if (inventory := inventory_of(self._context)) is None:
            return {}
        if self._rules_version != inventory.rules_version:
            self._rules_version, self._by_class = inventory.rules_version, {}
        served = inventory.served
        return {
            name: self._amounts(name, served[name], inventory)
            for name in self._resources
            if name in pod.requests and name in served
        }

    def _amounts(self, resource: str, class_name: str, inventory: Inventory) -> Amounts:
        cluster = self._context.cluster
        if class_name not in self._by_class:
            self._by_class[class_name] = _Census(class_name, inventory, cluster)
        (total, in_use), own = self._by_class[class_name].counts(), cluster.resources[resource]
        return Amounts(
            divisor=np.where(own.offered, own.divisor, np.maximum(total, 1)),
            taken=np.where(own.offered, own.taken, in_use),
            offered=own.offered | (total > 0),
        )
