"""The plugins that a configuration may name, and those that it has without asking."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from scheduler.config.findings import quote
from scheduler.config.versions import IN_TREE_LIMITS, describe_lacking
from scheduler.formats.nearest import did_you_mean
from scheduler.framework.gates import Gates
from scheduler.framework.spec import Args, Point

if TYPE_CHECKING:
    from scheduler.framework.plugin import Plugin

DEFAULT_PLUGINS: Mapping[str, int | None] = {
    "SchedulingGates": None,
    "PrioritySort": None,
    "NodeUnschedulable": None,
    "NodeName": None,
    "TaintToleration": 3,
    "NodeAffinity": 2,
    "NodePorts": None,
    "NodeResourcesFit": 1,
    "VolumeRestrictions": None,
    "NodeVolumeLimits": None,
    "VolumeBinding": None,
    "VolumeZone": None,
    "PodTopologySpread": 2,
    "InterPodAffinity": 2,
    "DynamicResources": None,
    "DefaultPreemption": None,
    "NodeResourcesBalancedAllocation": 1,
    "ImageLocality": 1,
    "DefaultBinder": None,
}
"""kube-scheduler 1.34's multiPoint list, in order, with weights."""
DEVICES_SCORED_FROM = 35

REMOVED_PLUGINS = {
    **dict.fromkeys(IN_TREE_LIMITS, "NodeVolumeLimits"),
    "DefaultPodTopologySpread": "PodTopologySpread",
    "NodeLabel": "NodeAffinity",
    "NodePreferAvoidPods": "TaintToleration",
    "NodeResourcesLeastAllocated": "NodeResourcesFit with scoringStrategy.type LeastAllocated",
    "NodeResourcesMostAllocated": "NodeResourcesFit with scoringStrategy.type MostAllocated",
    "RequestedToCapacityRatio": "NodeResourcesFit with scoringStrategy.type RequestedToCapacityRatio",
    "SelectorSpread": "PodTopologySpread",
    "ServiceAffinity": "InterPodAffinity",
}
"""Plugins of older versions, and what took the place of each."""
_BY_LOAD = "LoadAware keeps Pods off the nodes whose measured use is high, and prefers the least used"
_NEAR = "use Pod affinity, or the annotation berth/preferred-topology on a PodGroup"
_NOTHING = "nothing takes its place"
OTHER_SCHEDULER_PLUGINS = {
    "CrossNodePreemption": f"{_NOTHING}: DefaultPreemption evicts for a Pod on the one node that it would go to",
    "LoadVariationRiskBalancing": _BY_LOAD,
    "LowRiskOverCommitment": _BY_LOAD,
    "NetworkOverhead": f"to keep Pods near each other, {_NEAR}",
    "NodeMetadata": "to prefer nodes by their labels, use preferred node affinity",
    "NodeResourceTopologyMatch": f"{_NOTHING}: Berth does not know of NUMA zones",
    "NodeResourcesAllocatable": "nothing scores a node by its size; to fill few nodes, use GpuPacking, or "
    "NodeResourcesFit with scoringStrategy.type MostAllocated",
    "Peaks": "nothing goes by power; to fill few nodes, use NodeResourcesFit with scoringStrategy.type MostAllocated",
    "PodState": _NOTHING,
    "PreemptionToleration": "use DefaultPreemption, and protect Pods with a PodDisruptionBudget or a quota's min",
    "QOSSort": "use PrioritySort, which does not go by QoS class, with a PriorityClass for each class",
    "SySched": _NOTHING,
    "TargetLoadPacking": f"nothing packs by load; {_BY_LOAD}",
    "TopologicalSort": "nothing orders Pods by an AppGroup; Coscheduling starts a PodGroup's Pods together",
}
"""The plugins of kubernetes-sigs/scheduler-plugins that Berth lacks, and what to do without each."""


class Catalog:
    """Asking about a plugin imports it, so nothing here walks the registry's values."""

    def __init__(self, registry: Mapping[str, type[Plugin]], gates: Gates) -> None:
        self._registry = registry
        self._names = frozenset(registry)
        self.gates = gates

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def defaults(self) -> dict[str, int | None]:
        plugins = dict(DEFAULT_PLUGINS)
        if not self.gates["DynamicResourceAllocation"]:
            del plugins["DynamicResources"]
        elif self.gates.minor >= DEVICES_SCORED_FROM:
            plugins["DynamicResources"] = 2
        if self.gates["NodeDeclaredFeatures"]:
            plugins["NodeDeclaredFeatures"] = None
        return {name: weight for name, weight in plugins.items() if name in self}

    def points(self, name: str) -> frozenset[Point]:
        plugin = self._registry[name]
        if name == "DynamicResources" and not plugin.guarded and self.gates.minor < DEVICES_SCORED_FROM:
            return plugin.points - {Point.SCORE}
        return plugin.points

    def args_type(self, name: str) -> type[Args] | None:
        return self._registry[name].Args

    def describe_unknown(self, name: str) -> str:
        if name in REMOVED_PLUGINS:
            return f"{name} is gone from v1; its work is done by {REMOVED_PLUGINS[name]}"
        if name in OTHER_SCHEDULER_PLUGINS:
            return f"{name} is a plugin of scheduler-plugins that Berth lacks; {OTHER_SCHEDULER_PLUGINS[name]}"
        if lacking := describe_lacking(name):
            return lacking
        if not name:
            return "a plugin's name is missing"
        advice = did_you_mean(name, sorted(self._names)) or "; one of your own is loaded with --plugin"
        return f"there is no plugin {quote(name)}{advice}"
