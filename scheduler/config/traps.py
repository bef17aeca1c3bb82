"""Warnings about profiles that are valid and seldom do what was meant."""

from __future__ import annotations

from scheduler.config.catalog import Catalog
from scheduler.config.findings import Findings
from scheduler.formats.yaml_text import Keys
from scheduler.framework.spec import Point, ProfileSpec
from scheduler.rules.args import NodeResourcesFitArgs, PodTopologySpreadArgs, ScoringStrategy

# A replica costs its node tens of spreading points, and earns it about ten for packing.
_WEIGHT_THAT_OUTVOTES_SPREADING = 5


def warn_of_traps(profile: ProfileSpec, keys: Keys, catalog: Catalog, findings: Findings) -> None:
    if "NodeResourcesFit" not in profile.plugins[Point.FILTER]:
        text = "NodeResourcesFit does not filter in this profile, so Pods can be bound to nodes that are too small"
        findings.warn((*keys, "plugins", Point.FILTER.value), text)
    for before, point in ((Point.PRE_FILTER, Point.FILTER), (Point.PRE_SCORE, Point.SCORE)):
        unprepared = [
            name
            for name in profile.plugins[point]
            if before in catalog.points(name) and name not in profile.plugins[before]
        ]
        if unprepared:
            text = f"enabled at {point} but not at {before}, which prepares for it: {', '.join(unprepared)}"
            findings.warn((*keys, "plugins", before.value), text)
    if "FairShare" in profile.plugins[Point.PRE_FILTER] and not any(
        "CapacityScheduling" in each for each in profile.plugins.values()
    ):
        text = "FairShare is on without CapacityScheduling, so no max holds, and no team takes back its min"
        findings.warn((*keys, "plugins"), text)
    _warn_of_outvoted_packing(profile, keys, findings)


def _packs(strategy: ScoringStrategy) -> bool:
    ratio = strategy.requested_to_capacity_ratio
    if strategy.type == "RequestedToCapacityRatio" and ratio and ratio.shape:
        return ratio.shape[0].score < ratio.shape[-1].score
    return strategy.type == "MostAllocated"


def _warn_of_outvoted_packing(profile: ProfileSpec, keys: Keys, findings: Findings) -> None:
    fit, spread = profile.args.get("NodeResourcesFit"), profile.args.get("PodTopologySpread")
    if not (isinstance(fit, NodeResourcesFitArgs) and isinstance(spread, PodTopologySpreadArgs)):
        return
    spreads = spread.defaulting_type == "System" or any(
        constraint.when_unsatisfiable == "ScheduleAnyway" for constraint in spread.default_constraints
    )
    packing, spreading = profile.weights.get("NodeResourcesFit", 0), profile.weights.get("PodTopologySpread", 0)
    enough = _WEIGHT_THAT_OUTVOTES_SPREADING * spreading
    if spreads and _packs(fit.scoring_strategy) and 0 < packing < enough:
        findings.warn(
            (*keys, "pluginConfig"),
            f"default PodTopologySpread (x{spreading}) outvotes {fit.scoring_strategy.type} (x{packing}) for Pods with "
            "an owner or Service; give PodTopologySpread the args `defaultingType: List` with no defaultConstraints, "
            f"or NodeResourcesFit a weight of {enough} or more",
        )
