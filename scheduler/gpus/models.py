"""The kinds of GPU that DRA drivers publish. Selectors run once for each kind, so that their cost has a bound."""

from __future__ import annotations

from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from scheduler.devices.amounts import consumed
from scheduler.devices.inventory import Inventory, Item
from scheduler.devices.selectors import compiled, qualified
from scheduler.objects.devices import Attribute
from scheduler.objects.quantity import Quantity, nanos

Floats = NDArray[np.float32]
_LEAST_SHARE = 0.001
"""A smaller one counts as this, which keeps the number that fit a GPU within what a float counts exactly."""
_MOST_VALUES = 16
"""An attribute with more, such as a UUID, names a device and not its kind."""
_MOST_REMEMBERED = 256


class Request(NamedTuple):
    device_class: str
    expressions: tuple[str, ...] = ()
    capacity: tuple[tuple[str, Quantity], ...] = ()


class Models:
    """They are numbered from 1 up, and 0 is a node without GPUs. It holds for as long as the classes do."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._values: dict[str, set[Attribute]] = {}
        self._examples: dict[bytes, tuple[int, Item]] = {}
        self._shares: dict[Request, Floats] = {}
        """The least recently used first."""

    def __len__(self) -> int:
        return len(self._examples)

    def learn(self, item: Item) -> bool:
        """Returns whether an attribute has turned out to name devices, which voids every number so far."""
        void = False
        for name, value in item.device.attributes.items():
            if len(values := self._values.setdefault(name, set())) <= _MOST_VALUES:
                values.add(value)
                void |= len(values) > _MOST_VALUES
        if void:
            self._examples.clear()
            self._shares.clear()
        return void

    def number(self, item: Item | None) -> int:
        """Of one that it has learnt."""
        if item is None:
            return 0
        device = item.device
        telling = {name: each for name, each in device.attributes.items() if len(self._values[name]) <= _MOST_VALUES}
        key = msgspec.json.encode((item.id[0], self._inventory.shares(item), device.capacity, telling))
        if key not in self._examples:
            self._examples[key] = len(self._examples) + 1, item
            self._shares.clear()
        return self._examples[key][0]

    def shares(self, request: Request) -> Floats:
        """By number, how much of one GPU it takes; 0 of a model that will not do."""
        if (shares := self._shares.pop(request, None)) is None:
            items = (item for _, item in self._examples.values())
            found = [self._share(request, item) if self._selects(request, item) else 0 for item in items]
            shares = np.array([0, *found], dtype=np.float32)
            if len(self._shares) >= _MOST_REMEMBERED:
                del self._shares[next(iter(self._shares))]
        self._shares[request] = shares
        return shares

    def selected_by(self, device_class: str) -> NDArray[np.bool_]:
        return np.array([False, *(self._selects(Request(device_class), item) for _, item in self._examples.values())])

    def _selects(self, request: Request, item: Item) -> bool:
        if (device_class := self._inventory.classes.get(request.device_class)) is None:
            return False
        expressions = *(each.cel.expression for each in device_class.spec.selectors if each.cel), *request.expressions
        return all(compiled(each).test(item.id[0], item.device) is True for each in expressions)

    def _share(self, request: Request, item: Item) -> float:
        driver, most = item.id[0], _LEAST_SHARE
        asked = {qualified(name, driver): amount for name, amount in request.capacity}
        try:
            for name, each in item.device.capacity.items():
                taken = consumed(each, asked.pop(qualified(name, driver), None))
                if taken is None or nanos(taken) > nanos(each.value):
                    return 0
                most = max(most, nanos(taken) / max(nanos(each.value), 1))
        except ValueError:
            return 0
        if asked:
            return 0
        return most if self._inventory.shares(item) and item.device.capacity else 1
