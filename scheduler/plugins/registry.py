"""The built-in plugins by name. Each is imported when it is first asked for, so one that is off costs nothing."""

from __future__ import annotations

import importlib
import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from scheduler.framework.plugin import Plugin

_NAMES = (
    "Backfill",
    "CapacityScheduling",
    "Coscheduling",
    "DefaultBinder",
    "DefaultPreemption",
    "Defragment",
    "DynamicResources",
    "FairShare",
    "GpuPacking",
    "ImageLocality",
    "InterPodAffinity",
    "LicenseSeats",
    "LoadAware",
    "NodeAffinity",
    "NodeDeclaredFeatures",
    "NodeName",
    "NodePorts",
    "NodeResourcesBalancedAllocation",
    "NodeResourcesFit",
    "NodeUnschedulable",
    "NodeVolumeLimits",
    "PodTopologySpread",
    "PrioritySort",
    "SchedulingGates",
    "TaintToleration",
    "VolumeBinding",
    "VolumeRestrictions",
    "VolumeZone",
)


class _BuiltIn(Mapping[str, "type[Plugin]"]):
    def __getitem__(self, name: str) -> type[Plugin]:
        if name not in _NAMES:
            raise KeyError(name)
        module = re.sub(r"(?<=.)(?=[A-Z])", "_", name).lower()
        plugin: type[Plugin] = getattr(importlib.import_module(f"scheduler.plugins.{module}"), name)
        return plugin

    def __contains__(self, name: object) -> bool:
        return name in _NAMES

    def __iter__(self) -> Iterator[str]:
        return iter(_NAMES)

    def __len__(self) -> int:
        return len(_NAMES)


def builtin_plugins() -> Mapping[str, type[Plugin]]:
    return _BuiltIn()
