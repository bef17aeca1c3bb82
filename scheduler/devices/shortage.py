"""Says in names and numbers why a node cannot serve some claims."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from scheduler.devices.allocator import TIMED_OUT
from scheduler.devices.inventory import Inventory, Item, Shelf
from scheduler.devices.survey import POOL_INCOMPLETE, POOL_INVALID
from scheduler.devices.wants import Wants
from scheduler.objects.devices import ResourceClaim

_FREE = "free"


def shortage(
    wants: Wants, claims: Sequence[ResourceClaim], shelves: list[Shelf], inventory: Inventory, reason: str
) -> str:
    pools = {"/".join(shelf.pool): inventory.pools[shelf.pool] for shelf in shelves}
    if reason == POOL_INVALID:
        return "; ".join(f"pool {name}: {pool.invalid}" for name, pool in pools.items() if pool.invalid)
    if reason == POOL_INCOMPLETE:
        return "; ".join(
            f"pool {name} lacks slices of its newest generation" for name, p in pools.items() if p.incomplete
        )
    if reason == TIMED_OUT:
        return "the requests and constraints leave too many combinations of devices to try"
    items = [item for shelf in shelves for item in shelf.items]
    if not items:
        return "no ResourceSlice offers devices to this node"
    for request in wants.demand.requests:
        lacks = [_lack(wants, option, items) for option in request]
        if all(lacks):
            return f"claim {claims[wants.demand.options[request[0]].claim].key}: {'; '.join(lacks)}"
    constraints = [
        f"{'a different' if distinct else 'the same'} {attribute}"
        for attribute, distinct in zip(wants.attributes, wants.demand.distinct, strict=True)
    ]
    with_them = f" with {' and '.join(constraints)}" if constraints else ""
    return f"there are enough free devices for each request by itself, but no set of them serves all{with_them}"


def _lack(wants: Wants, option: int, items: list[Item]) -> str:
    """Nothing if the option could be served, were it the only one."""
    ask, wanted = wants.asks[option], wants.demand.options[option].wanted
    states = Counter(_state(wants, option, item) for item in items if wants.selects(option, item) is True)
    matching = states.total()
    if matching and states[_FREE] >= (wanted or matching):
        return ""
    text = f"request {ask.name} needs {wanted or 'all'} of class {ask.device_class.key}"
    detail = ", ".join(f"{count} {state}" for state, count in sorted(states.items()))
    return f"{text}, and it selects {matching} of the {len(items)} devices here" + (f" ({detail})" if detail else "")


def _state(wants: Wants, option: int, item: Item) -> str:
    if obstacle := wants.obstacle(option, item):
        return obstacle
    fit = wants.fit(item)
    if fit is None or fit.offer.uses[option] is None:
        return "too small for the capacity asked"
    offer = wants.offer(fit)
    if offer is None or not isinstance(offer.uses[option], tuple):
        return "with too little capacity left" if wants.shares(item) else "in use"
    if not wants.demand.options[option].admin and any(drawn > left for _, drawn, left in offer.counters):
        return "short of a shared counter"
    return _FREE
