"""Which devices exist, which nodes reach them, and who holds them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from scheduler.cache.cluster import Cluster
from scheduler.devices.selectors import compiled
from scheduler.framework.gates import Gates
from scheduler.objects.devices import (
    DEVICE_CLASSES,
    DEVICE_TAINT_RULES,
    Allocation,
    Device,
    DeviceResult,
    Reach,
    ResourceSlice,
    TaintSelector,
)
from scheduler.objects.quantity import nanos
from scheduler.objects.selectors import NodeSelector
from scheduler.objects.taints import Taint

PoolId = tuple[str, str]
"""A driver and the name of one of its pools."""
DeviceId = tuple[str, str, str]
CounterId = tuple[PoolId, str, str]
IMPLICIT_RESOURCE_PREFIX = "deviceclass.resource.kubernetes.io/"
_MOST_UNSETTLED = 256


class Item(NamedTuple):
    """A device of the newest generation of its pool."""

    rank: tuple[bool, PoolId, int]
    """Devices are tried in this order, which puts last those that must be waited for."""
    id: DeviceId
    device: Device
    reach: Reach
    draws: tuple[tuple[CounterId, int], ...]

    def __str__(self) -> str:
        return "/".join(self.id)


@dataclass(eq=False)
class Shelf:
    """Those devices of a pool that the same nodes reach. A change to the pool's slices makes new shelves."""

    pool: PoolId
    node_name: str
    selector: NodeSelector | None
    """Every node reaches a shelf that has neither a node name nor a selector."""
    items: list[Item] = field(default_factory=list)
    stamp: int = 0
    """Changes whenever what is left of its devices may have."""


@dataclass(eq=False)
class Pool:
    slices: dict[str, ResourceSlice] = field(default_factory=dict)
    """Of every generation. The other fields are derived from these."""
    shelves: list[Shelf] = field(default_factory=list)
    items: dict[str, tuple[Item, Shelf]] = field(default_factory=dict)
    counters: dict[CounterId, int] = field(default_factory=dict)
    """What the devices in use leave of each."""
    incomplete: bool = False
    invalid: str = ""


class Features:
    """The feature gates that bear on devices."""

    def __init__(self, gates: Gates) -> None:
        self.admin_access = gates["DRAAdminAccess"]
        self.prioritized_list = gates["DRAPrioritizedList"]
        self.extended_resources = gates["DRAExtendedResource"]
        self.taints = gates["DRADeviceTaints"]
        self.taint_rules = self.taints and gates["DRADeviceTaintRules"]
        self.whole_pools = gates.minor >= 35
        """No device is given out of a pool that lacks slices."""
        self.partitions = gates["DRAPartitionableDevices"]
        self.consumable_capacity = gates["DRAConsumableCapacity"]
        self.binding_conditions = gates["DRADeviceBindingConditions"] and gates["DRAResourceClaimDeviceStatus"]


class Inventory:
    def __init__(self, cluster: Cluster, gates: Gates) -> None:
        self.features = Features(gates)
        self.classes = cluster.store(DEVICE_CLASSES)
        self.rules = [cluster.store(kind) for kind in DEVICE_TAINT_RULES if self.features.taint_rules]
        self.pools: dict[PoolId, Pool] = {}
        self.local: dict[str, list[Shelf]] = {}
        """By node name."""
        self.shared: list[Shelf] = []
        self.holders: dict[DeviceId, list[tuple[str, DeviceResult]]] = {}
        """The claims that hold each device. Admin access holds nothing. A device may be held before it is seen."""
        self.rules_version = 0
        """Changes with the classes and the taint rules."""
        self.shared_version = 0
        """Changes with the list of shared shelves."""
        self.stamp = 0
        self._changes: dict[str, int] = {}
        """For each node, the stamp of the last change to its own shelves. The latest comes last."""
        self._unsettled: set[PoolId] = set()
        self._served: dict[str, str] | None = None

    def rules_changed(self, old: object, new: object) -> None:
        self._served = None
        self.rules_version += 1

    def replace_slice(self, old: ResourceSlice | None, new: ResourceSlice | None) -> None:
        """Takes effect at the next `settle`, so that a pool of many slices is not rebuilt for each."""
        if old is not None:
            pool = (old.spec.driver, old.spec.pool.name)
            del self.pools[pool].slices[old.metadata.name]
            self._unsettled.add(pool)
        if new is not None:
            pool = (new.spec.driver, new.spec.pool.name)
            self.pools.setdefault(pool, Pool()).slices[new.metadata.name] = new
            self._unsettled.add(pool)
        if len(self._unsettled) > _MOST_UNSETTLED:  # A standby decides nothing, so nothing else would settle.
            self.settle()

    def hold(self, claim: str, allocation: Allocation) -> None:
        for result in allocation.devices.results:
            if not result.admin_access:
                device = (result.driver, result.pool, result.device)
                holders = self.holders.setdefault(device, [])
                holders.append((claim, result))
                self._use_changed(device, -1 if len(holders) == 1 else 0)

    def release(self, claim: str, allocation: Allocation) -> None:
        for result in allocation.devices.results:
            if not result.admin_access:
                device = (result.driver, result.pool, result.device)
                holders = self.holders[device]
                holders.remove((claim, result))
                if not holders:
                    del self.holders[device]
                self._use_changed(device, 0 if holders else 1)

    def _use_changed(self, device: DeviceId, counter_sign: int) -> None:
        pool = self.pools.get(device[:2])
        if pool is None or device[2] not in pool.items:
            return
        item, shelf = pool.items[device[2]]
        for counter, amount in item.draws:
            pool.counters[counter] += counter_sign * amount
        for each in pool.shelves if item.draws and counter_sign else (shelf,):
            self._touch(each)

    def _touch(self, shelf: Shelf) -> None:
        self.stamp += 1
        shelf.stamp = self.stamp
        if shelf.node_name:
            self._changes.pop(shelf.node_name, None)
            self._changes[shelf.node_name] = self.stamp

    def nodes_changed_since(self, stamp: int) -> Iterator[str]:
        for name, changed in reversed(self._changes.items()):
            if changed <= stamp:
                break
            yield name

    def settle(self) -> None:
        if not self._unsettled:
            return
        for key in self._unsettled:
            pool = self.pools[key]
            for shelf in pool.shelves:
                self._touch(shelf)
                home = self.local[shelf.node_name] if shelf.node_name else self.shared
                home.remove(shelf)
                if not shelf.node_name:
                    self.shared_version += 1
                elif not home:
                    del self.local[shelf.node_name]
            if not pool.slices:
                del self.pools[key]
                continue
            pool = self.pools[key] = self._build(key, pool.slices)
            for shelf in pool.shelves:
                self._touch(shelf)
                (self.local.setdefault(shelf.node_name, []) if shelf.node_name else self.shared).append(shelf)
                self.shared_version += not shelf.node_name
        self._unsettled.clear()
        if len(self._changes) > 2 * len(self.local) + 1024:
            # Forget the nodes that have gone. What was worked out from the old entries has to go with them.
            self._changes.clear()
            self.shared_version += 1

    def _build(self, key: PoolId, slices: dict[str, ResourceSlice]) -> Pool:
        newest = max(each.spec.pool.generation for each in slices.values())
        current = [each for each in slices.values() if each.spec.pool.generation == newest]
        current.sort(key=lambda each: (_must_wait(each.spec.devices), each.metadata.name))
        pool = Pool(slices, incomplete=len(current) != current[0].spec.pool.resource_slice_count)
        try:
            self._count_counters(key, pool, current)
        except ValueError as error:
            pool.invalid = str(error)
        must_wait = _must_wait(current[-1].spec.devices)
        shelves: dict[tuple[str, NodeSelector | None], Shelf] = {}

        def shelf_for(reach: Reach) -> Shelf | None:
            if not (reach.node_name or reach.node_selector or reach.all_nodes):
                return None
            where = (reach.node_name, None if reach.node_name or reach.all_nodes else reach.node_selector)
            return shelves.get(where) or shelves.setdefault(where, Shelf(key, *where))

        for spec in (each.spec for each in current):
            common = shelf_for(spec)
            per_device = common is None and spec.per_device_node_selection and self.features.partitions
            for device in spec.devices:
                if (shelf := shelf_for(device) if per_device else common) is None:
                    continue
                if device.name in pool.items:
                    pool.invalid = f"duplicate device name {device.name}"
                    continue
                draws = self._draws(key, pool, device) if device.consumes_counters else ()
                rank = (must_wait, key, len(pool.items))
                item = Item(rank, (*key, device.name), device, device if per_device else spec, draws)
                pool.items[device.name] = item, shelf
                shelf.items.append(item)
                if item.id in self.holders:
                    for counter, amount in draws:
                        pool.counters[counter] -= amount
        pool.shelves = list(shelves.values())
        return pool

    @staticmethod
    def _count_counters(key: PoolId, pool: Pool, slices: list[ResourceSlice]) -> None:
        """Slices that define one counter more than once share it, and the smallest amount holds."""
        for counter_set in (found for each in slices for found in each.spec.shared_counters):
            for name, counter in counter_set.counters.items():
                full, amount = (key, counter_set.name, name), nanos(counter.value)
                pool.counters[full] = min(amount, pool.counters.get(full, amount))

    @staticmethod
    def _draws(key: PoolId, pool: Pool, device: Device) -> tuple[tuple[CounterId, int], ...]:
        draws: dict[CounterId, int] = {}
        for consumption in device.consumes_counters:
            for name, counter in consumption.counters.items():
                full = (key, consumption.counter_set, name)
                pool.counters.setdefault(full, 0)  # Its slice may be yet to come. Until then there is none of it.
                try:
                    draws[full] = draws.get(full, 0) + nanos(counter.value)
                except ValueError as error:
                    pool.invalid = str(error)
        return tuple(sorted(draws.items()))

    def withholds(self, pool: PoolId) -> bool:
        return self.features.whole_pools and self.pools[pool].incomplete

    def shares(self, item: Item) -> bool:
        return item.device.allow_multiple_allocations and self.features.consumable_capacity

    def room(self, item: Item) -> tuple[int, ...]:
        """What is left of each capacity of a shared device."""
        results = [result for _, result in self.holders.get(item.id, ())]
        try:
            return tuple(
                nanos(capacity.value) - sum(nanos(result.consumed_capacity.get(name, 0)) for result in results)
                for name, capacity in item.device.capacity.items()
            )
        except ValueError:
            return (-1,) * len(item.device.capacity)  # What cannot be counted is not given out.

    def taints_of(self, item: Item) -> list[Taint]:
        """Those that keep requests away: the driver's, and those of every rule that selects the device."""
        if not self.features.taints:
            return []
        specs = (rule.spec for rules in self.rules for rule in rules.values())
        added = [spec.taint for spec in specs if self._selects(spec.device_selector, item)]
        return [taint for taint in (*item.device.taints, *added) if taint.effect in ("NoSchedule", "NoExecute")]

    def _selects(self, selector: TaintSelector | None, item: Item) -> bool:
        if selector is None:
            return False
        named = (selector.driver, selector.pool, selector.device)
        if any(wanted not in ("", actual) for wanted, actual in zip(named, item.id, strict=True)):
            return False
        selectors = selector.selectors
        if selector.device_class_name:
            if (device_class := self.classes.get(selector.device_class_name)) is None:
                return False
            selectors = device_class.spec.selectors + selectors
        return all(
            compiled(each.cel.expression).test(item.id[0], item.device) is True for each in selectors if each.cel
        )

    @property
    def served(self) -> dict[str, str]:
        """The class that serves each extended resource. Of several, the newest wins, and then the first by name."""
        if self._served is None:
            self._served = {}
            if self.features.extended_resources:
                by_name = sorted(self.classes.by_key.items(), reverse=True)
                for name, each in sorted(by_name, key=lambda pair: pair[1].metadata.creation_timestamp or ""):
                    self._served[IMPLICIT_RESOURCE_PREFIX + name] = name
                    if each.spec.extended_resource_name:
                        self._served[each.spec.extended_resource_name] = name
        return self._served


def _must_wait(devices: Iterable[Device]) -> bool:
    return any(device.binding_conditions for device in devices)
