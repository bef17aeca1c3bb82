"""Claims, volumes, storage classes, and what CSI drivers report."""

from __future__ import annotations

from typing import Any

import msgspec

from scheduler.objects.meta import Kind, Object, Struct
from scheduler.objects.quantity import Quantity, amount
from scheduler.objects.selectors import Expression, LabelSelector, NodeSelector, NodeSelectorTerm

SELECTED_NODE = "volume.kubernetes.io/selected-node"
BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"
_BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
_MIGRATED_PLUGINS = "storage.alpha.kubernetes.io/migrated-plugins"
# From before `storageClassName`, over which it still wins.
_CLASS = "volume.beta.kubernetes.io/storage-class"


def _bytes(quantity: Quantity | None) -> int:
    return 0 if quantity is None else amount("storage", quantity)


class _Storage(Struct):
    storage: Quantity | None = None

    def __post_init__(self) -> None:
        _bytes(self.storage)  # What is no quantity fails the object as it is decoded, and not some Pod later.


class _Phase(Struct):
    phase: str = ""


class _SharedSpec(Struct):
    access_modes: tuple[str, ...] = ()
    storage_class_name: str | None = None
    volume_mode: str = "Filesystem"
    volume_attributes_class_name: str | None = None

    @property
    def form(self) -> tuple[str, str]:
        """What must be equal in a claim and its volume, even one that was set aside for it."""
        return self.volume_mode, self.volume_attributes_class_name or ""


class _Requests(Struct):
    requests: _Storage = msgspec.field(default_factory=_Storage)


class _ClaimSpec(_SharedSpec):
    resources: _Requests = msgspec.field(default_factory=_Requests)
    selector: LabelSelector | None = None
    volume_name: str = ""


class Claim(Object):
    spec: _ClaimSpec = msgspec.field(default_factory=_ClaimSpec)
    status: _Phase = msgspec.field(default_factory=_Phase)

    @property
    def class_name(self) -> str:
        return self.metadata.annotations.get(_CLASS, self.spec.storage_class_name or "")

    @property
    def size(self) -> int:
        return _bytes(self.spec.resources.requests.storage)

    @property
    def is_bound(self) -> bool:
        """Naming a volume is not enough: the PV controller must have agreed."""
        return bool(self.spec.volume_name) and _BIND_COMPLETED in self.metadata.annotations

    @property
    def selected_node(self) -> str | None:
        return self.metadata.annotations.get(SELECTED_NODE)


class ClaimReference(Struct):
    namespace: str = ""
    name: str = ""
    uid: str = ""

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


class _CsiSource(Struct):
    driver: str = ""
    volume_handle: str = ""


class _VolumeAffinity(Struct):
    required: NodeSelector | None = None


class VolumeSpec(_SharedSpec):
    capacity: _Storage = msgspec.field(default_factory=_Storage)
    claim_ref: ClaimReference | None = None
    node_affinity: _VolumeAffinity | None = None
    csi: _CsiSource | None = None
    aws_elastic_block_store: dict[str, Any] | None = None
    azure_disk: dict[str, Any] | None = None
    cinder: dict[str, Any] | None = None
    gce_persistent_disk: dict[str, Any] | None = None
    portworx_volume: dict[str, Any] | None = None


class PersistentVolume(Object):
    spec: VolumeSpec = msgspec.field(default_factory=VolumeSpec)
    status: _Phase = msgspec.field(default_factory=_Phase)

    @property
    def class_name(self) -> str:
        return self.metadata.annotations.get(_CLASS, self.spec.storage_class_name or "")

    @property
    def size(self) -> int:
        return _bytes(self.spec.capacity.storage)

    @property
    def affinity(self) -> NodeSelector | None:
        """None if every node can reach it."""
        return self.spec.node_affinity.required if self.spec.node_affinity else None

    @property
    def is_available(self) -> bool:
        unclaimed = self.spec.claim_ref is None and self.status.phase == "Available"
        return unclaimed and self.metadata.deletion_timestamp is None

    def is_for(self, claim: Claim) -> bool:
        """Whether it is bound to this claim or set aside for it, and not for an earlier one of that name."""
        reference = self.spec.claim_ref
        return reference is not None and reference.key == claim.key and reference.uid in ("", claim.metadata.uid)


class _TopologyLabel(Struct):
    key: str = ""
    values: tuple[str, ...] = ()


class _Topology(Struct):
    match_label_expressions: tuple[_TopologyLabel, ...] = ()

    def as_term(self) -> NodeSelectorTerm:
        labels = self.match_label_expressions
        return NodeSelectorTerm(
            match_expressions=tuple(Expression(key=each.key, operator="In", values=each.values) for each in labels)
        )


class StorageClass(Object):
    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[_Topology, ...] = ()

    @property
    def waits_for_consumer(self) -> bool:
        return self.volume_binding_mode == "WaitForFirstConsumer"

    @property
    def provisions(self) -> bool:
        return self.provisioner not in ("", "kubernetes.io/no-provisioner")

    @property
    def topology(self) -> NodeSelector | None:
        """None if it can provision for every node."""
        terms = tuple(each.as_term() for each in self.allowed_topologies)
        return NodeSelector(node_selector_terms=terms) if terms else None


class _Allocatable(Struct):
    count: int | None = None


class _NodeDriver(Struct):
    name: str = ""
    allocatable: _Allocatable | None = None


class _CsiNodeSpec(Struct):
    drivers: tuple[_NodeDriver, ...] | None = None


class CsiNode(Object):
    spec: _CsiNodeSpec = msgspec.field(default_factory=_CsiNodeSpec)

    @property
    def limits(self) -> dict[str, int]:
        """How many volumes the node can attach, for each driver that has a limit."""
        return {
            driver.name: driver.allocatable.count
            for driver in self.spec.drivers or ()
            if driver.allocatable is not None and driver.allocatable.count is not None
        }

    @property
    def migrated_plugins(self) -> list[str]:
        listed = self.metadata.annotations.get(_MIGRATED_PLUGINS)
        return listed.split(",") if listed else []


class _CsiDriverSpec(Struct):
    storage_capacity: bool = False
    prevent_pod_scheduling_if_missing: bool = False


class CsiDriver(Object):
    spec: _CsiDriverSpec = msgspec.field(default_factory=_CsiDriverSpec)


class StorageCapacity(Object):
    storage_class_name: str = ""
    node_topology: LabelSelector | None = None
    capacity: Quantity | None = None
    maximum_volume_size: Quantity | None = None

    def __post_init__(self) -> None:
        _bytes(self.capacity), _bytes(self.maximum_volume_size)

    @property
    def largest_volume(self) -> int:
        return _bytes(self.capacity if self.maximum_volume_size is None else self.maximum_volume_size)

    @property
    def free(self) -> int:
        return _bytes(self.maximum_volume_size if self.capacity is None else self.capacity)


class _AttachmentSource(Struct):
    persistent_volume_name: str = ""


class _AttachmentSpec(Struct):
    attacher: str = ""
    node_name: str = ""
    source: _AttachmentSource = msgspec.field(default_factory=_AttachmentSource)


class VolumeAttachment(Object):
    spec: _AttachmentSpec = msgspec.field(default_factory=_AttachmentSpec)


_STORAGE = "storage.k8s.io/v1"
CLAIM = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims", Claim, namespaced=True)
VOLUME = Kind("v1", "PersistentVolume", "persistentvolumes", PersistentVolume)
STORAGE_CLASS = Kind(_STORAGE, "StorageClass", "storageclasses", StorageClass)
CSI_NODE = Kind(_STORAGE, "CSINode", "csinodes", CsiNode)
CSI_DRIVER = Kind(_STORAGE, "CSIDriver", "csidrivers", CsiDriver)
STORAGE_CAPACITY = Kind(_STORAGE, "CSIStorageCapacity", "csistoragecapacities", StorageCapacity, namespaced=True)
VOLUME_ATTACHMENT = Kind(_STORAGE, "VolumeAttachment", "volumeattachments", VolumeAttachment)
