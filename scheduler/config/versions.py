"""What only some versions of Kubernetes accept in a configuration, and what of that Berth lacks."""

from __future__ import annotations

from collections.abc import Callable

from scheduler.config import schema
from scheduler.config.findings import Findings
from scheduler.formats.yaml_text import Keys
from scheduler.framework.gates import MINORS, Gates

_GANGS = "the plugin Coscheduling starts the Pods of a PodGroup together"
_TOPOLOGY = "TopologyAwareWorkloadScheduling", "the plugin Coscheduling keeps a gang within a topology domain"
_LACKING_PLUGINS = {
    "GangScheduling": ("GenericWorkload", _GANGS),
    "TopologyPlacementGenerator": _TOPOLOGY,
    "PodGroupPodsCount": _TOPOLOGY,
    "DeferredPodScheduling": ("InPlacePodVerticalScalingSchedulerPreemption", "no Pod is preempted for a resize"),
}
"""Upstream's feature, and what Berth has in its place."""
_LACKING_POINTS = {
    "placementGenerate": (36, _TOPOLOGY),
    "placementScore": (36, _TOPOLOGY),
    "podGroupPostFilter": (37, ("GenericWorkload", "the postFilter plugins preempt for a whole gang")),
}
"""With the first version that has each."""
IN_TREE_LIMITS = ("AzureDiskLimits", "CinderLimits", "EBSLimits", "GCEPDLimits")


def has_in_tree_limits(gates: Gates) -> bool:
    return gates.minor <= 31


def is_accepted(holds: Callable[[Gates], bool], gates: Gates, keys: Keys, problem: str, findings: Findings) -> bool:
    """Reports `problem` unless `holds`. While the server is not known, holding on any version makes it a warning."""
    if holds(gates):
        return True
    minors = [] if gates.knows_server else [minor for minor in MINORS if holds(gates.for_server(minor))]
    if not minors:
        findings.error(keys, problem)
        return False
    versions = f"1.{minors[-1]} or earlier" if minors[0] == MINORS[0] else f"1.{minors[0]} or later"
    findings.warn(keys, f"`berth run` accepts this only on Kubernetes {versions}")
    return True


def is_accepted_from(minor: int, gates: Gates, keys: Keys, findings: Findings) -> bool:
    problem = f"needs Kubernetes 1.{minor} or later, not 1.{gates.minor}"
    return is_accepted(lambda each: each.minor >= minor, gates, keys, problem, findings)


def describe_lacking(plugin: str) -> str:
    """Nothing unless it is a plugin of kube-scheduler that Berth lacks."""
    return _lacking(plugin, *_LACKING_PLUGINS[plugin]) if plugin in _LACKING_PLUGINS else ""


def check_lacking_points(plugins: schema.Plugins, gates: Gates, keys: Keys, findings: Findings) -> None:
    """They may be there while they enable nothing, as in a file that kube-scheduler wrote."""
    sets = plugins.placement_generate, plugins.placement_score, plugins.pod_group_post_filter
    for (point, (minor, feature)), listed in zip(_LACKING_POINTS.items(), sets, strict=True):
        if listed is not None and listed.enabled:
            findings.error((*keys, point), _lacking(point, *feature))
        elif listed is not None:
            is_accepted_from(minor, gates, (*keys, point), findings)


def _lacking(name: str, feature: str, instead: str) -> str:
    return f"{name} belongs to kube-scheduler's feature {feature}, which Berth lacks; {instead}"
