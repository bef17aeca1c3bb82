"""Where a Pod may and would like to go: selectors, affinity, tolerations and spreading, ready to be keys."""

from __future__ import annotations

from functools import lru_cache
from typing import TypeVar
from weakref import WeakValueDictionary

import msgspec

from scheduler.objects.meta import Struct
from scheduler.objects.pod_schema import PodSpec
from scheduler.objects.selectors import LabelSelector, NodeAffinity, Selector, selector_of
from scheduler.objects.taints import Toleration

_T = TypeVar("_T")
_SMALL_BYTES = 1024


class _Term(Struct):
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] | None = None
    namespace_selector: LabelSelector | None = None
    topology_key: str = ""


class _WeightedTerm(Struct):
    weight: int = 0
    pod_affinity_term: _Term = msgspec.field(default_factory=_Term)


class _PodAffinity(Struct):
    required: tuple[_Term, ...] = msgspec.field(default=(), name="requiredDuringSchedulingIgnoredDuringExecution")
    preferred: tuple[_WeightedTerm, ...] = msgspec.field(
        default=(), name="preferredDuringSchedulingIgnoredDuringExecution"
    )


class _Affinity(Struct):
    node_affinity: NodeAffinity | None = None
    pod_affinity: _PodAffinity | None = None
    pod_anti_affinity: _PodAffinity | None = None


class _SpreadConstraint(Struct):
    max_skew: int = 1
    topology_key: str = ""
    when_unsatisfiable: str = ""
    label_selector: LabelSelector | None = None
    min_domains: int | None = None
    node_affinity_policy: str | None = None
    node_taints_policy: str | None = None
    match_label_keys: tuple[str, ...] | None = None


class Term(msgspec.Struct, frozen=True, cache_hash=True, gc=False):
    """A Pod affinity or anti-affinity term. The API server has already merged `matchLabelKeys` into the selector."""

    selector: Selector
    namespaces: frozenset[str]
    namespace_selector: Selector | None
    """Adds to `namespaces`."""
    topology_key: str

    def selects(self, namespace: str, namespace_labels: dict[str, str], labels: dict[str, str]) -> bool:
        by_labels = self.namespace_selector
        in_scope = namespace in self.namespaces or (by_labels is not None and by_labels.matches(namespace_labels))
        return in_scope and self.selector.matches(labels)


class Spread(msgspec.Struct, frozen=True, cache_hash=True, gc=False):
    topology_key: str
    max_skew: int
    required: bool
    selector: Selector
    min_domains: int = 1
    honors_affinity: bool = True
    honors_taints: bool = False
    match_label_keys: tuple[str, ...] = ()


class Constraints(msgspec.Struct, frozen=True, cache_hash=True, weakref=True):
    node_selector: Selector
    node_affinity: NodeAffinity
    tolerations: tuple[Toleration, ...]
    spread: tuple[Spread, ...]
    affinity: tuple[Term, ...]
    anti_affinity: tuple[Term, ...]
    preferences: tuple[tuple[Term, int], ...]
    """With their weights, which are negative for anti-affinity."""


def constraints_of(namespace: str, spec: PodSpec) -> Constraints:
    """Raises `msgspec.ValidationError` for a field of the wrong type."""
    labels, affinity = bytes(spec.node_selector), bytes(spec.affinity)
    tolerations, spread = bytes(spec.tolerations), bytes(spec.topology_spread_constraints)
    if len(labels) + len(affinity) + len(tolerations) + len(spread) <= _SMALL_BYTES:
        return _compile_small(namespace, labels, affinity, tolerations, spread)
    if (found := _large.get(key := (namespace, labels, affinity, tolerations, spread))) is None:
        found = _large[key] = _compile(*key)
    return found


def _compile(namespace: str, node_selector: bytes, affinity: bytes, tolerations: bytes, spread: bytes) -> Constraints:
    def term(spelt: _Term) -> Term:
        by_labels = None if spelt.namespace_selector is None else selector_of(spelt.namespace_selector)
        namespaces = spelt.namespaces or ((namespace,) if by_labels is None else ())
        return Term(selector_of(spelt.label_selector), frozenset(namespaces), by_labels, spelt.topology_key)

    rules = _decode("affinity", affinity, _Affinity) or _Affinity()
    near, apart = rules.pod_affinity or _PodAffinity(), rules.pod_anti_affinity or _PodAffinity()
    return Constraints(
        node_selector=Selector.of(_decode("nodeSelector", node_selector, dict[str, str]) or {}),
        node_affinity=rules.node_affinity or NodeAffinity(),
        tolerations=_decode("tolerations", tolerations, tuple[Toleration, ...]) or (),
        spread=read_spread(spread),
        affinity=tuple(map(term, near.required)),
        anti_affinity=tuple(map(term, apart.required)),
        preferences=tuple(
            (term(each.pod_affinity_term), sign * each.weight)
            for sign, side in ((1, near), (-1, apart))
            for each in side.preferred
        ),
    )


_compile_small = lru_cache(maxsize=8192)(_compile)
_large: WeakValueDictionary[tuple[str, bytes, bytes, bytes, bytes], Constraints] = WeakValueDictionary()
"""Replicas share them, and they go with the last."""


def read_spread(json: bytes) -> tuple[Spread, ...]:
    return tuple(
        Spread(
            topology_key=spelt.topology_key,
            max_skew=spelt.max_skew,
            required=spelt.when_unsatisfiable == "DoNotSchedule",
            selector=selector_of(spelt.label_selector),
            min_domains=spelt.min_domains or 1,
            honors_affinity=spelt.node_affinity_policy != "Ignore",
            honors_taints=spelt.node_taints_policy == "Honor",
            match_label_keys=spelt.match_label_keys or (),
        )
        for spelt in _decode("topologySpreadConstraints", json, tuple[_SpreadConstraint, ...]) or ()
    )


def _decode(field: str, json: bytes, schema: type[_T]) -> _T | None:
    try:
        return None if json in (b"", b"null") else msgspec.json.decode(json, type=schema)
    except msgspec.ValidationError as error:
        raise msgspec.ValidationError(f"spec.{field}: {error}") from None
