"""Extended resources that a DeviceClass serves, on nodes that do not advertise them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from scheduler.cache.arrays import Mask, Rows
from scheduler.devices.book import PLUGIN, Book
from scheduler.devices.inventory import Inventory
from scheduler.framework.context import Context
from scheduler.framework.spec import Point
from scheduler.objects.devices import (
    EXTENDED_CLAIM_ANNOTATION,
    FINALIZER,
    DeviceClaim,
    DeviceRequest,
    ExactRequest,
    ResourceClaim,
    ResourceClaimSpec,
)
from scheduler.objects.meta import ObjectMeta, OwnerReference
from scheduler.objects.pod import Pod
from scheduler.objects.pod_schema import POD
from scheduler.objects.quantity import amount

# As the API server makes a name from a `generateName`.
_LONGEST_PREFIX = 58
_SUFFIX_LETTERS = "bcdfghjklmnpqrstvwxz2456789"


class Need(NamedTuple):
    """One container's request for one resource."""

    container: str
    resource: str
    request: str
    """Its name in the claim."""
    wanted: int


def inventory_of(context: Context) -> Inventory | None:
    """None unless this profile leaves extended resources to DynamicResources."""
    if context.gates["DRAExtendedResource"] and PLUGIN in context.spec.plugins.get(Point.FILTER, ()):
        book = context.cluster.ledgers[Book][0]
        assert isinstance(book, Book)
        return book.inventory
    return None


def served_resources(context: Context) -> Mapping[str, str]:
    """The resources that are left to DynamicResources where they are not advertised, with their classes."""
    inventory = inventory_of(context)
    return {} if inventory is None else inventory.served


def advertises(context: Context, allocatable: Mapping[str, int], resource: str) -> bool:
    """Whether a device plugin answers for it. Before 1.35 one that offers none still does, and the kubelet agrees."""
    return allocatable.get(resource, 0) > 0 or (context.gates.minor < 35 and resource in allocatable)


def advertised(context: Context, resource: str) -> Mask:
    """The nodes that advertise it."""
    offers = context.cluster.resources.allocatable
    return context.cluster.memo(
        (advertised, resource), lambda: np.array([advertises(context, each, resource) for each in offers])
    )


def needs_of(pod: Pod) -> Iterator[Need]:
    spec = POD.decode(pod.raw).spec
    for position, container in enumerate(spec.init_containers + spec.containers):
        requests = (container.resources and container.resources.requests) or {}
        for number, resource in enumerate(sorted(requests)):
            if (wanted := amount(resource, requests[resource])) > 0:
                yield Need(container.name, resource, f"container-{position}-request-{number}", wanted)


def by_what_they_lack(context: Context, rows: Rows, resources: list[str]) -> Iterator[tuple[frozenset[str], Rows]]:
    parts = [(frozenset[str](), rows)]
    for resource in resources:
        offered, split = advertised(context, resource), []
        for lacking, part in parts:
            has = offered[part.index]
            split += [(lacking, part.where(has)), (lacking | {resource}, part.where(np.logical_not(has)))]
        parts = [each for each in split if len(each[1])]
    return iter(parts)


def claim_for(pod: Pod, needs: list[Need], served: Mapping[str, str], context: Context) -> ResourceClaim:
    """It is named here and not by the API server, so that it holds its devices under one name throughout."""
    suffix = "".join(context.random.choices(_SUFFIX_LETTERS, k=5))
    metadata = ObjectMeta(
        name=f"{pod.name}-extended-resources-"[:_LONGEST_PREFIX] + suffix,
        namespace=pod.namespace,
        annotations={EXTENDED_CLAIM_ANNOTATION: "true"},
        owner_references=(OwnerReference(api_version="v1", kind="Pod", name=pod.name, uid=pod.uid, controller=True),),
        finalizers=(FINALIZER,),
    )
    requests = tuple(
        DeviceRequest(
            name=need.request, exactly=ExactRequest(device_class_name=served[need.resource], count=need.wanted)
        )
        for need in needs
    )
    return ResourceClaim(metadata=metadata, spec=ResourceClaimSpec(devices=DeviceClaim(requests=requests)))
