"""Spells a solution as the allocations that go into the claims' statuses."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from scheduler.devices.errors import ClaimError
from scheduler.devices.inventory import Item
from scheduler.devices.wants import Ask, Wants
from scheduler.objects.devices import AllocatedDevices, Allocation, DeviceConfig, DeviceResult, ResourceClaim
from scheduler.objects.selectors import Expression, NodeSelector, NodeSelectorTerm


def allocations(
    wants: Wants,
    claims: Sequence[ResourceClaim],
    picks: Sequence[tuple[int, Item]],
    node_name: str,
    new_uid: Callable[[], str],
) -> list[Allocation]:
    """One for each claim. `picks` are options and the devices that they get."""
    made = []
    for position, claim in enumerate(claims):
        own = [(option, item) for option, item in picks if wants.demand.options[option].claim == position]
        results = tuple(_result(wants, option, item, new_uid) for option, item in own)
        asks = list({option: wants.asks[option] for option, _ in own}.values())
        devices = AllocatedDevices(results=results, config=_config(claim, asks))
        made.append(Allocation(devices=devices, node_selector=_reach([item for _, item in own], node_name)))
    return made


def _result(wants: Wants, option: int, item: Item, new_uid: Callable[[], str]) -> DeviceResult:
    ask = wants.asks[option]
    return DeviceResult(
        request=ask.name,
        driver=item.id[0],
        pool=item.id[1],
        device=item.id[2],
        admin_access=bool(ask.request.admin_access),
        tolerations=ask.request.tolerations,  # The eviction controller reads them from here.
        binding_conditions=item.device.binding_conditions,
        binding_failure_conditions=item.device.binding_failure_conditions,
        share_id=new_uid() if wants.shares(item) else "",
        consumed_capacity=wants.takes(option, item) or {},
    )


def _config(claim: ResourceClaim, asks: list[Ask]) -> tuple[DeviceConfig, ...]:
    """That of each class once, and then the claim's own, but for what is meant for alternatives that were not used."""
    config = []
    for name, device_class in {ask.device_class.key: ask.device_class for ask in asks}.items():
        for each in device_class.spec.config:
            users = tuple(ask.name for ask in asks if ask.device_class.key == name)
            config.append(DeviceConfig(source="FromClass", requests=users, opaque=each.opaque))
    for each in claim.spec.devices.config:
        if not each.requests or any({ask.name, ask.name.partition("/")[0]} & set(each.requests) for ask in asks):
            config.append(DeviceConfig(source="FromClaim", requests=each.requests, opaque=each.opaque))
    return tuple(config)


def _reach(items: list[Item], node_name: str) -> NodeSelector | None:
    """The nodes that reach all of these devices. None for every node."""
    if any(item.reach.node_name or item.device.binds_to_node for item in items):
        only = Expression(key="metadata.name", operator="In", values=(node_name,))
        return NodeSelector(node_selector_terms=(NodeSelectorTerm(match_fields=(only,)),))
    terms: list[NodeSelectorTerm] = []
    for item in items:
        if (selector := item.reach.node_selector) is not None:
            if len(selector.node_selector_terms) > 1:
                raise ClaimError(f"device {item}: the node selector of a slice may have only one term")
            terms += selector.node_selector_terms
    if not terms:
        return None
    both = NodeSelectorTerm(
        match_expressions=_once([each for term in terms for each in term.match_expressions]),
        match_fields=_once([each for term in terms for each in term.match_fields]),
    )
    return NodeSelector(node_selector_terms=(both,))


def _once(expressions: list[Expression]) -> tuple[Expression, ...]:
    return tuple({(each.key, each.operator, frozenset(each.values)): each for each in expressions}.values())
