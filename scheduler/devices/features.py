"""The feature gates that bear on devices."""

from __future__ import annotations

from typing import NamedTuple

from scheduler.framework.gates import Gates


class Features(NamedTuple):
    admin_access: bool = True
    prioritized_list: bool = True
    extended_resources: bool = False
    taints: bool = False
    partitions: bool = False
    consumable_capacity: bool = False
    binding_conditions: bool = False

    @classmethod
    def of(cls, gates: Gates) -> Features:
        return cls(
            admin_access=gates["DRAAdminAccess"],
            prioritized_list=gates["DRAPrioritizedList"],
            extended_resources=gates["DRAExtendedResource"],
            taints=gates["DRADeviceTaints"],
            partitions=gates["DRAPartitionableDevices"],
            consumable_capacity=gates["DRAConsumableCapacity"],
            binding_conditions=gates["DRADeviceBindingConditions"] and gates["DRAResourceClaimDeviceStatus"],
        )
