"""The `args` of the built-in plugins. Each class, made with no arguments, is kube-scheduler's default."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Literal

import msgspec

from scheduler.formats.durations import parse_duration
from scheduler.formats.names import label_value_problem, qualified_name_problem
from scheduler.framework.spec import Args

Problems = Iterator[tuple[str, str]]
DEFAULT_BINDING_TIMEOUT = "10m0s"


def _within(prefix: str, problems: Problems) -> Problems:
    return ((f"{prefix}.{path}", text) for path, text in problems)


def _range(path: str, value: int, low: int, high: int) -> Problems:
    if not low <= value <= high:
        yield path, f"must be from {low} to {high}, not {value}"


def _name(path: str, value: str) -> Problems:
    if problem := qualified_name_problem(value):
        yield path, problem


class _Part(msgspec.Struct, rename="camel", kw_only=True, forbid_unknown_fields=True):
    """A piece of some args."""


class ResourceSpec(_Part, kw_only=True):
    name: str = ""
    weight: int = 1

    def __post_init__(self) -> None:
        self.weight = self.weight or 1


def _cpu_and_memory() -> list[ResourceSpec]:
    return [ResourceSpec(name="cpu"), ResourceSpec(name="memory")]


class UtilizationShapePoint(_Part, kw_only=True):
    utilization: int = 0
    score: int = 0


def _shape_problems(path: str, shape: Sequence[UtilizationShapePoint]) -> Problems:
    if not shape:
        yield path, "needs at least one point, such as {utilization: 100, score: 10}"
    for i, point in enumerate(shape):
        if i and shape[i - 1].utilization >= point.utilization:
            yield f"{path}[{i}].utilization", "must be greater than that of the point before it"
        yield from _range(f"{path}[{i}].utilization", point.utilization, 0, 100)
        yield from _range(f"{path}[{i}].score", point.score, 0, 10)


class DefaultPreemptionArgs(Args, kw_only=True):
    min_candidate_nodes_percentage: int = 10
    min_candidate_nodes_absolute: int = 100
    never_violate_disruption_budgets: bool = False

    def problems(self) -> Problems:
        yield from _range("minCandidateNodesPercentage", self.min_candidate_nodes_percentage, 0, 100)
        yield from _range("minCandidateNodesAbsolute", self.min_candidate_nodes_absolute, 0, 2**31 - 1)
        if self.min_candidate_nodes_percentage == 0 and self.min_candidate_nodes_absolute == 0:
            yield "minCandidateNodesPercentage", "cannot be 0 while minCandidateNodesAbsolute is 0 too"


class InterPodAffinityArgs(Args, kw_only=True):
    hard_pod_affinity_weight: int = 1
    ignore_preferred_terms_of_existing_pods: bool = False

    def problems(self) -> Problems:
        yield from _range("hardPodAffinityWeight", self.hard_pod_affinity_weight, 0, 100)


class _Requirement(_Part, kw_only=True):
    key: str = ""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: list[str] = []

    def label_problems(self) -> Problems:
        yield from _name("key", self.key)
        if self.operator in ("In", "NotIn") and not self.values:
            yield "values", f"{self.operator} needs at least one value"
        if self.operator in ("Exists", "DoesNotExist") and self.values:
            yield "values", f"{self.operator} takes no values"
        if self.operator in ("Gt", "Lt") and not (len(self.values) == 1 and _is_int64(self.values[0])):
            yield "values", f'{self.operator} needs exactly one whole number, in quotes, such as ["4"]'
        for i, value in enumerate(self.values):
            if problem := label_value_problem(value):
                yield f"values[{i}]", problem

    def field_problems(self) -> Problems:
        if self.operator not in ("In", "NotIn"):
            yield "operator", f"must be In or NotIn under matchFields, not {self.operator}"
        elif len(self.values) != 1:
            yield "values", "must hold exactly one value under matchFields"


def _is_int64(text: str) -> bool:
    digits = text[1:] if text.startswith(("+", "-")) else text
    return digits.isascii() and digits.isdigit() and len(digits) < 64 and -(2**63) <= int(text) < 2**63


class _NodeSelectorTerm(_Part, kw_only=True, omit_defaults=True):
    match_expressions: list[_Requirement] = []
    match_fields: list[_Requirement] = []

    def problems(self) -> Problems:
        for i, requirement in enumerate(self.match_expressions):
            yield from _within(f"matchExpressions[{i}]", requirement.label_problems())
        for i, requirement in enumerate(self.match_fields):
            yield from _within(f"matchFields[{i}]", requirement.field_problems())


class _NodeSelector(_Part, kw_only=True):
    node_selector_terms: list[_NodeSelectorTerm] = []


class _PreferredTerm(_Part, kw_only=True):
    weight: int = 0
    preference: _NodeSelectorTerm = msgspec.field(default_factory=_NodeSelectorTerm)


class AddedAffinity(_Part, kw_only=True, omit_defaults=True):
    """Shaped as a Pod's `nodeAffinity`."""

    required_during_scheduling_ignored_during_execution: _NodeSelector | None = None
    preferred_during_scheduling_ignored_during_execution: list[_PreferredTerm] = []

    def problems(self) -> Problems:
        if required := self.required_during_scheduling_ignored_during_execution:
            for i, term in enumerate(required.node_selector_terms):
                path = f"requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms[{i}]"
                yield from _within(path, term.problems())
        for i, preferred in enumerate(self.preferred_during_scheduling_ignored_during_execution):
            if preferred.weight:  # A term without weight is never read.
                path = f"preferredDuringSchedulingIgnoredDuringExecution[{i}].preference"
                yield from _within(path, preferred.preference.problems())


class NodeAffinityArgs(Args, kw_only=True):
    added_affinity: AddedAffinity | None = None

    def problems(self) -> Problems:
        if self.added_affinity is not None:
            yield from _within("addedAffinity", self.added_affinity.problems())


class RequestedToCapacityRatio(_Part, kw_only=True):
    shape: list[UtilizationShapePoint] = []


class ScoringStrategy(_Part, kw_only=True):
    type: Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"]
    resources: list[ResourceSpec] = []
    requested_to_capacity_ratio: RequestedToCapacityRatio | None = None

    def __post_init__(self) -> None:
        self.resources = self.resources or _cpu_and_memory()

    def problems(self) -> Problems:
        for i, resource in enumerate(self.resources):
            yield from _range(f"resources[{i}].weight", resource.weight, 1, 100)
        ratio = self.requested_to_capacity_ratio
        if ratio is not None:
            yield from _shape_problems("requestedToCapacityRatio.shape", ratio.shape)
        elif self.type == "RequestedToCapacityRatio":
            yield "type", "RequestedToCapacityRatio needs requestedToCapacityRatio.shape, a list of points"


class NodeResourcesFitArgs(Args, kw_only=True):
    ignored_resources: list[str] = msgspec.field(default_factory=list)
    ignored_resource_groups: list[str] = msgspec.field(default_factory=list)
    scoring_strategy: ScoringStrategy = msgspec.field(default_factory=lambda: ScoringStrategy(type="LeastAllocated"))

    def problems(self) -> Problems:
        for i, name in enumerate(self.ignored_resources):
            yield from _name(f"ignoredResources[{i}]", name)
        for i, group in enumerate(self.ignored_resource_groups):
            if "/" in group:
                yield f"ignoredResourceGroups[{i}]", "a group is the part of a resource's name before the /"
            else:
                yield from _name(f"ignoredResourceGroups[{i}]", group)
        yield from _within("scoringStrategy", self.scoring_strategy.problems())


class NodeResourcesBalancedAllocationArgs(Args, kw_only=True):
    resources: list[ResourceSpec] = msgspec.field(default_factory=list)

    def __post_init__(self) -> None:
        self.resources = self.resources or _cpu_and_memory()

    def problems(self) -> Problems:
        seen = set()
        for i, resource in enumerate(self.resources):
            if resource.name in seen:
                yield f"resources[{i}].name", f"{resource.name!r} is listed twice"
            seen.add(resource.name)
            if resource.weight != 1:
                yield f"resources[{i}].weight", f"must be 1, not {resource.weight}: this plugin weighs all alike"


class DefaultConstraint(_Part, kw_only=True, omit_defaults=True):
    """Shaped as one of a Pod's `topologySpreadConstraints`."""

    max_skew: int
    topology_key: str
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"]
    label_selector: dict[str, object] | None = None
    min_domains: int | None = None
    node_affinity_policy: str | None = None
    node_taints_policy: str | None = None
    match_label_keys: list[str] = []

    def problems(self) -> Problems:
        yield from _range("maxSkew", self.max_skew, 1, 2**31 - 1)
        yield from _name("topologyKey", self.topology_key)
        if self.label_selector is not None:
            yield "labelSelector", "must be left out: the selector comes from each Pod's Services and owner"


class PodTopologySpreadArgs(Args, kw_only=True):
    default_constraints: list[DefaultConstraint] = msgspec.field(default_factory=list)
    defaulting_type: Literal["System", "List"] = "System"

    def problems(self) -> Problems:
        if self.defaulting_type == "System" and self.default_constraints:
            yield "defaultingType", "must be List when there are defaultConstraints"
        seen = set()
        for i, constraint in enumerate(self.default_constraints):
            yield from _within(f"defaultConstraints[{i}]", constraint.problems())
            pair = (constraint.topology_key, constraint.when_unsatisfiable)
            if pair in seen:
                yield f"defaultConstraints[{i}]", f"an earlier constraint has {pair[0]} and {pair[1]} too"
            seen.add(pair)


class VolumeBindingArgs(Args, kw_only=True):
    bind_timeout_seconds: int = 600
    shape: list[UtilizationShapePoint] = msgspec.field(default_factory=list)
    """Needs the gate StorageCapacityScoring, with which the configuration defaults it to `default_shape()`."""

    @staticmethod
    def default_shape() -> list[UtilizationShapePoint]:
        return [UtilizationShapePoint(utilization=0, score=10), UtilizationShapePoint(utilization=100, score=0)]

    def problems(self) -> Problems:
        if self.bind_timeout_seconds < 0:
            yield "bindTimeoutSeconds", f"must be 0 or more, not {self.bind_timeout_seconds}"
        if self.shape:
            yield from _shape_problems("shape", self.shape)


class DynamicResourcesArgs(Args, kw_only=True):
    filter_timeout: str | None = "10s"
    """None while its feature gate is off."""
    binding_timeout: str | None = None
    """The configuration fills in the default where kube-scheduler has this arg."""

    @property
    def binding_timeout_seconds(self) -> float:
        return parse_duration(DEFAULT_BINDING_TIMEOUT if self.binding_timeout is None else self.binding_timeout)

    @property
    def filter_timeout_seconds(self) -> float:
        """0 means no limit."""
        return 0 if self.filter_timeout is None else parse_duration(self.filter_timeout)

    def problems(self) -> Problems:
        try:
            if self.filter_timeout_seconds < 0:
                yield "filterTimeout", "must be 0s or more"
        except ValueError as error:
            yield "filterTimeout", str(error)
        try:
            if self.binding_timeout_seconds < 1:
                yield "bindingTimeout", "must be 1s or more"
        except ValueError as error:
            yield "bindingTimeout", str(error)
