"""A Pod as the API spells it. `pod.py` turns it into what the scheduler keeps."""

from __future__ import annotations

from typing import Any

import msgspec

from scheduler.objects.meta import Kind, Object, Struct
from scheduler.objects.quantity import Quantity


class Resources(Struct):
    requests: dict[str, Quantity] | None = None


class Port(Struct):
    host_port: int = 0
    protocol: str = ""
    host_ip: str = msgspec.field(default="", name="hostIP")


class Container(Struct):
    name: str = ""
    image: str = ""
    resources: Resources | None = None
    ports: tuple[Port, ...] = ()
    restart_policy: str | None = None


class ClaimSource(Struct):
    claim_name: str = ""
    read_only: bool = False


class Volume(Struct):
    """Has only the sources that bear on scheduling."""

    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: dict[str, Any] | None = None
    aws_elastic_block_store: dict[str, Any] | None = None
    azure_disk: dict[str, Any] | None = None
    azure_file: dict[str, Any] | None = None
    cinder: dict[str, Any] | None = None
    gce_persistent_disk: dict[str, Any] | None = None
    iscsi: dict[str, Any] | None = None
    portworx_volume: dict[str, Any] | None = None
    rbd: dict[str, Any] | None = None
    vsphere_volume: dict[str, Any] | None = None


class PodClaim(Struct):
    """An entry of `spec.resourceClaims` or of `status.resourceClaimStatuses`."""

    name: str = ""
    resource_claim_name: str | None = None
    resource_claim_template_name: str | None = None


class Gate(Struct):
    name: str = ""


class SchedulingGroup(Struct):
    pod_group_name: str = ""


class PodSpec(Struct):
    node_name: str = ""
    scheduler_name: str = "default-scheduler"
    priority: int = 0
    preemption_policy: str = ""
    active_deadline_seconds: int = 0
    termination_grace_period_seconds: int = 30
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources | None = None
    overhead: dict[str, Quantity] | None = None
    volumes: tuple[Volume, ...] = ()
    resource_claims: tuple[PodClaim, ...] = ()
    scheduling_gates: tuple[Gate, ...] = ()
    # Replicas repeat these to the byte, so they stay undecoded here and are compiled once for each spelling.
    node_selector: msgspec.Raw = msgspec.Raw()
    affinity: msgspec.Raw = msgspec.Raw()
    tolerations: msgspec.Raw = msgspec.Raw()
    topology_spread_constraints: msgspec.Raw = msgspec.Raw()
    scheduling_group: SchedulingGroup | None = None
    workload_ref: dict[str, Any] | None = None
    """Of 1.35 alone, and read only to say that it is not implemented."""


class Condition(Struct):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    observed_generation: int = 0
    last_transition_time: str | None = None


class ContainerStatus(Struct):
    name: str = ""
    resources: Resources | None = None
    allocated_resources: dict[str, Quantity] | None = None


class PodStatus(Struct):
    phase: str = ""
    start_time: str | None = None
    nominated_node_name: str = ""
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resource_claim_statuses: tuple[PodClaim, ...] = ()
    resources: Resources | None = None
    allocated_resources: dict[str, Quantity] | None = None
    resize: str = ""
    """What the condition PodResizePending says from 1.33."""

    def condition(self, condition_type: str) -> Condition | None:
        for condition in self.conditions:
            if condition.type == condition_type:
                return condition
        return None


class PodObject(Object):
    spec: PodSpec = msgspec.field(default_factory=PodSpec)
    status: PodStatus = msgspec.field(default_factory=PodStatus)


POD = Kind(
    "v1", "Pod", "pods", PodObject, namespaced=True, field_selector="status.phase!=Succeeded,status.phase!=Failed"
)
