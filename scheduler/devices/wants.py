"""What a Pod's unallocated claims ask for, and what each device is to them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from scheduler.devices.allocator import Demand, Offer, Option, Use
from scheduler.devices.amounts import consumed
from scheduler.devices.errors import Blocked, ClaimError
from scheduler.devices.inventory import Inventory, Item
from scheduler.devices.selectors import Selector, compiled, look_up, qualified
from scheduler.objects.devices import (
    MAX_ALTERNATIVES,
    MAX_DEVICES_PER_CLAIM,
    Attribute,
    DeviceClass,
    DeviceConstraint,
    DeviceRequest,
    ExactRequest,
    ResourceClaim,
)
from scheduler.objects.quantity import Quantity, nanos

_UNKNOWN_TYPE = Attribute()
_MOST_SELECTORS = 64
"""That differ, of all a Pod's claims and their classes. Each may run for every device."""


class Ask(NamedTuple):
    """The details behind an Option."""

    name: str
    """`request`, or `request/alternative`."""
    request: ExactRequest
    device_class: DeviceClass
    selectors: tuple[tuple[str, Selector], ...]
    """Each with how an error refers to it."""


class Fit(NamedTuple):
    """A device that some option selects, as it would be offered if nobody held it."""

    item: Item
    offer: Offer


def name_claims(text: str, claims: Sequence[ResourceClaim]) -> str:
    """Pods with like claims share what is worked out for them, so texts hold a claim's position, not its name."""
    return re.sub(r"^claim #(\d+)", lambda match: f"claim {claims[int(match[1])].key}", text)


class Wants:
    def __init__(self, claims: Sequence[ResourceClaim], inventory: Inventory) -> None:
        """Raises Blocked or ClaimError for claims that no node can serve."""
        self._inventory = inventory
        self._expressions: set[str] = set()
        self.asks: list[Ask] = []
        self.attributes: list[str] = []
        """The one that each constraint compares."""
        options: list[Option] = []
        requests: list[tuple[int, ...]] = []
        distinct: list[bool] = []
        for position, claim in enumerate(claims):
            constraints = list(enumerate(claim.spec.devices.constraints, len(distinct)))
            for number, constraint in enumerate(claim.spec.devices.constraints):
                if not (constraint.match_attribute or constraint.distinct_attribute):
                    raise ClaimError(f"claim {claim.key}, constraint #{number}: Berth does not implement its type")
                self.attributes.append(constraint.match_attribute or constraint.distinct_attribute)
                distinct.append(not constraint.match_attribute)
            least = 0
            for request in claim.spec.devices.requests:
                first = len(options)
                for name, exact in self._alternatives(claim, request):
                    self.asks.append(self._ask(position, claim, name, exact))
                    bound = tuple(index for index, each in constraints if _binds(each, request.name, name))
                    wanted = None if exact.allocation_mode == "All" else exact.count or 1
                    options.append(Option(position, wanted, bool(exact.admin_access), bound))
                requests.append(tuple(range(first, len(options))))
                least += min(option.wanted or 1 for option in options[first:])
            if least > MAX_DEVICES_PER_CLAIM:
                raise ClaimError(
                    f"claim {claim.key}: number of requested devices {least} "
                    f"exceeds the claim limit of {MAX_DEVICES_PER_CLAIM}"
                )
        self.demand = Demand(tuple(options), tuple(requests), tuple(distinct))

    def _alternatives(self, claim: ResourceClaim, request: DeviceRequest) -> Iterator[tuple[str, ExactRequest]]:
        where = f"resource claim {claim.key}, request {request.name}"
        if request.exactly is not None:
            yield request.name, request.exactly
        elif not request.first_available:
            raise Blocked(f"{where}: unknown request type")
        elif not self._inventory.features.prioritized_list:
            raise Blocked(f"{where}: has subrequests, but the DRAPrioritizedList feature is disabled")
        else:
            for each in request.first_available:
                yield f"{request.name}/{each.name}", each

    def _ask(self, position: int, claim: ResourceClaim, name: str, exact: ExactRequest) -> Ask:
        features, where = self._inventory.features, f"claim {claim.key}, request {name}"
        if (device_class := self._inventory.classes.get(exact.device_class_name)) is None:
            raise Blocked(f"request {name}: device class {exact.device_class_name} does not exist")
        if exact.allocation_mode not in ("", "ExactCount", "All"):
            raise ClaimError(f"{where}: unsupported count mode {exact.allocation_mode}")
        if exact.count < 0:
            raise ClaimError(f"{where}: the count must be greater than zero")
        if exact.admin_access and not features.admin_access:
            raise ClaimError(f"{where}: admin access is requested, but the feature is disabled")
        if exact.capacity is not None:
            if not features.consumable_capacity:
                raise ClaimError(f"{where}: has capacity requests, but the DRAConsumableCapacity feature is disabled")
            try:
                sum(map(nanos, exact.capacity.requests.values()))
            except ValueError as error:
                raise ClaimError(f"{where}: {error}") from None
        selectors = []
        owners = {f"class {device_class.key}": device_class.spec.selectors, f"claim #{position}": exact.selectors}
        for owner, listed in owners.items():
            for number, selector in enumerate(listed):
                if selector.cel is None:
                    raise ClaimError(f"{where}, selector #{number}: Berth does not implement its type")
                self._expressions.add(selector.cel.expression)
                if len(self._expressions) > _MOST_SELECTORS:
                    raise Blocked(
                        f"its claims have more than the {_MOST_SELECTORS} CEL selectors that this scheduler takes"
                    )
                selectors.append((f"{owner}: selector #{number}", compiled(selector.cel.expression)))
        return Ask(name, exact, device_class, tuple(selectors))

    def preference(self, options: set[int]) -> int:
        """Upstream's score for getting these options: the earlier in a `firstAvailable`, the more."""
        return sum(
            MAX_ALTERNATIVES - place
            for request in self.demand.requests
            for place, option in enumerate(request)
            if option in options and "/" in self.asks[option].name
        )

    def shares(self, item: Item) -> bool:
        return self._inventory.shares(item)

    def fit(self, item: Item) -> Fit | None:
        """None for a device that is of no interest, whoever holds it."""
        device, driver = item.device, item.id[0]
        values = tuple([look_up(device.attributes, name, driver) for name in self.attributes])
        uses: list[Use] = []
        for index, option in enumerate(self.demand.options):
            use: Use = self.selects(index, item) or None
            if use is True:
                try:
                    taken = self.takes(index, item)
                except ValueError as error:
                    use = f"device {item}: {error}"
                else:
                    if taken is None:
                        use = None
                    elif self.obstacle(index, item):
                        use = False if option.wanted is None else None
                    else:
                        use = tuple(map(nanos, taken.values()))
            uses.append(use)
        return None if uses.count(None) == len(uses) else Fit(item, Offer(tuple(uses), values))

    def selects(self, option: int, item: Item) -> bool | str:
        """Or the text of a selector's error."""
        for where, selector in self.asks[option].selectors:
            answer = selector.test(item.id[0], item.device)
            if answer is not True:
                return answer and f"{where}: {answer}"
        return self._inventory.features.binding_conditions or not item.device.binding_conditions

    def takes(self, option: int, item: Item) -> dict[str, Quantity] | None:
        """Of each capacity of a shared device, and nothing of another. None if the device is too small."""
        asked, shares, driver = self.asks[option].request.capacity, self.shares(item), item.id[0]
        if asked is None and not shares:
            return {}
        amounts = {qualified(name, driver): amount for name, amount in asked.requests.items()} if asked else {}
        taken = {}
        for name, capacity in item.device.capacity.items():
            amount = consumed(capacity, amounts.pop(qualified(name, driver), None))
            if amount is None or nanos(amount) > nanos(capacity.value):
                return None
            taken[name] = amount
        return None if amounts else taken if shares else {}

    def obstacle(self, option: int, item: Item) -> str:
        """Why an option cannot have a device that it selects, even when nobody holds it."""
        if self._inventory.withholds(item.id[:2]):
            return "in a pool that lacks slices of its newest generation"
        if item.device.consumes_counters and not self._inventory.features.partitions:
            return "a partition, and DRAPartitionableDevices is off"
        for taint in self._inventory.taints_of(item):
            if not any(toleration.tolerates(taint) for toleration in self.asks[option].request.tolerations):
                return f"tainted {taint}"
        for constraint in self.demand.options[option].constraints:
            if look_up(item.device.attributes, self.attributes[constraint], item.id[0]) in (None, _UNKNOWN_TYPE):
                return f"without the attribute {self.attributes[constraint]}"
        return ""

    def offer(self, fit: Fit) -> Offer | None:
        """The device as it stands now. None if nothing is left of it for these claims."""
        item, offer = fit
        holders, shares = self._inventory.holders.get(item.id), self.shares(item)
        if not (holders or shares or item.draws):
            return offer
        room = self._inventory.room(item) if shares else None
        if not holders and item.draws:
            left = self._inventory.pools[item.id[:2]].counters
            # Without the name of their pool, so that like devices of different nodes make equal offers.
            counters = tuple((key[1:], drawn, left[key]) for key, drawn in item.draws)
            return Offer(offer.uses, offer.values, room, counters)
        in_use = bool(holders) and not (shares and all(result.share_id for _, result in holders or ()))
        uses = list(offer.uses)
        for index, (option, use) in enumerate(zip(self.demand.options, offer.uses, strict=True)):
            if use is None or option.admin:
                continue
            if in_use:
                uses[index] = None if option.wanted else use if isinstance(use, str) else False
            elif isinstance(use, tuple) and any(amount > left for amount, left in zip(use, room or (), strict=True)):
                uses[index] = None
        return None if uses.count(None) == len(uses) else Offer(tuple(uses), offer.values, room)


def _binds(constraint: DeviceConstraint, request: str, alternative: str) -> bool:
    return not constraint.requests or request in constraint.requests or alternative in constraint.requests
