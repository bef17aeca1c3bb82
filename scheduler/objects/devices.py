"""The objects of resource.k8s.io: device classes, slices, claims and taint rules."""

from __future__ import annotations

from typing import Any

import msgspec

from scheduler.objects.meta import Frozen, Kind, Object, Struct
from scheduler.objects.quantity import Quantity
from scheduler.objects.selectors import NodeSelector
from scheduler.objects.taints import Taint, Toleration

FINALIZER = "resource.kubernetes.io/delete-protection"
EXTENDED_CLAIM_ANNOTATION = "resource.kubernetes.io/extended-resource-claim"
MAX_ALTERNATIVES = 8
MAX_DEVICES_PER_CLAIM = 32
MAX_PODS_PER_CLAIM = 256


class Cel(Struct):
    expression: str = ""


class DeviceSelector(Struct):
    cel: Cel | None = None


class DeviceConfig(Struct):
    source: str = ""
    requests: tuple[str, ...] = ()
    opaque: Any = None


class DeviceClassSpec(Struct):
    selectors: tuple[DeviceSelector, ...] = ()
    config: tuple[DeviceConfig, ...] = ()
    extended_resource_name: str = ""


class DeviceClass(Object):
    spec: DeviceClassSpec = msgspec.field(default_factory=DeviceClassSpec)


class Attribute(Frozen, frozen=True):
    """One field is set, or none for a type that is newer than Berth."""

    integer: int | None = msgspec.field(default=None, name="int")
    boolean: bool | None = msgspec.field(default=None, name="bool")
    string: str | None = None
    version: str | None = None


class ValidRange(Struct):
    min: Quantity = 0
    max: Quantity | None = None
    step: Quantity | None = None


class RequestPolicy(Struct):
    default: Quantity | None = None
    valid_values: tuple[Quantity, ...] = ()
    valid_range: ValidRange | None = None


class Capacity(Struct):
    value: Quantity = 0
    request_policy: RequestPolicy | None = None


class Counter(Struct):
    value: Quantity = 0


class CounterSet(Struct):
    name: str = ""
    counters: dict[str, Counter] = msgspec.field(default_factory=dict)


class CounterConsumption(Struct):
    counter_set: str = ""
    counters: dict[str, Counter] = msgspec.field(default_factory=dict)


class DeviceToleration(Toleration, frozen=True):
    toleration_seconds: int | None = None


class Reach(Struct):
    """Which nodes can use a slice or a device. At most one field is set."""

    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False


class Device(Reach):
    name: str = ""
    attributes: dict[str, Attribute] = msgspec.field(default_factory=dict)
    capacity: dict[str, Capacity] = msgspec.field(default_factory=dict)
    consumes_counters: tuple[CounterConsumption, ...] = ()
    taints: tuple[Taint, ...] = ()
    binds_to_node: bool = False
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()
    allow_multiple_allocations: bool = False


class PoolReference(Struct):
    name: str = ""
    generation: int = 0
    resource_slice_count: int = 1


class ResourceSliceSpec(Reach):
    driver: str = ""
    pool: PoolReference = msgspec.field(default_factory=PoolReference)
    devices: tuple[Device, ...] = ()
    per_device_node_selection: bool = False
    shared_counters: tuple[CounterSet, ...] = ()


class ResourceSlice(Object):
    spec: ResourceSliceSpec = msgspec.field(default_factory=ResourceSliceSpec)


class CapacityRequirements(Struct):
    requests: dict[str, Quantity] = msgspec.field(default_factory=dict)


class ExactRequest(Struct):
    """A request's `exactly`, or one entry of its `firstAvailable`, which has a name and no admin access."""

    name: str = ""
    device_class_name: str = ""
    selectors: tuple[DeviceSelector, ...] = ()
    allocation_mode: str = "ExactCount"
    count: int = 1
    admin_access: bool | None = None
    tolerations: tuple[DeviceToleration, ...] = ()
    capacity: CapacityRequirements | None = None


class DeviceRequest(Struct):
    name: str = ""
    exactly: ExactRequest | None = None
    first_available: tuple[ExactRequest, ...] = ()


class DeviceConstraint(Struct):
    requests: tuple[str, ...] = ()
    match_attribute: str = ""
    distinct_attribute: str = ""


class DeviceClaim(Struct):
    requests: tuple[DeviceRequest, ...] = ()
    constraints: tuple[DeviceConstraint, ...] = ()
    config: tuple[DeviceConfig, ...] = ()


class ResourceClaimSpec(Struct):
    devices: DeviceClaim = msgspec.field(default_factory=DeviceClaim)


class DeviceResult(Struct):
    request: str = ""
    driver: str = ""
    pool: str = ""
    device: str = ""
    admin_access: bool = False
    tolerations: tuple[DeviceToleration, ...] = ()
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()
    share_id: str = msgspec.field(default="", name="shareID")
    consumed_capacity: dict[str, Quantity] = msgspec.field(default_factory=dict)


class AllocatedDevices(Struct):
    results: tuple[DeviceResult, ...] = ()
    config: tuple[DeviceConfig, ...] = ()


class Allocation(Struct):
    devices: AllocatedDevices = msgspec.field(default_factory=AllocatedDevices)
    node_selector: NodeSelector | None = None
    allocation_timestamp: str | None = None


class Consumer(Struct):
    api_group: str = ""
    resource: str = ""
    name: str = ""
    uid: str = ""


class DeviceCondition(Struct):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""


class DeviceStatus(Struct):
    driver: str = ""
    pool: str = ""
    device: str = ""
    share_id: str = msgspec.field(default="", name="shareID")
    conditions: tuple[DeviceCondition, ...] = ()


class ResourceClaimStatus(Struct):
    allocation: Allocation | None = None
    reserved_for: tuple[Consumer, ...] = ()
    devices: tuple[DeviceStatus, ...] = ()


class ResourceClaim(Object):
    spec: ResourceClaimSpec = msgspec.field(default_factory=ResourceClaimSpec)
    status: ResourceClaimStatus = msgspec.field(default_factory=ResourceClaimStatus)

    @property
    def controller_uid(self) -> str | None:
        return next((owner.uid for owner in self.metadata.owner_references if owner.controller), None)

    def preference(self, allocation: Allocation) -> int:
        """Upstream's score for the alternatives that this allocation of it uses."""
        used = {result.request for result in allocation.devices.results}
        return sum(
            MAX_ALTERNATIVES - place
            for request in self.spec.devices.requests
            for place, each in enumerate(request.first_available)
            if f"{request.name}/{each.name}" in used
        )

    def is_reserved_for(self, uid: str) -> bool:
        return any(consumer.uid == uid for consumer in self.status.reserved_for)


class TaintSelector(Struct):
    device_class_name: str = ""
    driver: str = ""
    pool: str = ""
    device: str = ""
    selectors: tuple[DeviceSelector, ...] = ()


class DeviceTaintRuleSpec(Struct):
    device_selector: TaintSelector | None = None
    taint: Taint = msgspec.field(default_factory=Taint)


class DeviceTaintRule(Object):
    spec: DeviceTaintRuleSpec = msgspec.field(default_factory=DeviceTaintRuleSpec)


_GROUP = "resource.k8s.io"
DEVICE_CLASSES = Kind(f"{_GROUP}/v1", "DeviceClass", "deviceclasses", DeviceClass, optional=True)
RESOURCE_SLICES = Kind(f"{_GROUP}/v1", "ResourceSlice", "resourceslices", ResourceSlice, optional=True)
RESOURCE_CLAIMS = Kind(f"{_GROUP}/v1", "ResourceClaim", "resourceclaims", ResourceClaim, namespaced=True, optional=True)
DEVICE_TAINT_RULES = tuple(
    Kind(f"{_GROUP}/{version}", "DeviceTaintRule", "devicetaintrules", DeviceTaintRule, optional=True)
    for version in ("v1alpha3", "v1beta2", "v1")
)
