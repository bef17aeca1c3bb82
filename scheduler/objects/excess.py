"""The most that a Pod may ask for. Each limit is far above what people write, and bounds the time of a decision."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from weakref import WeakKeyDictionary

from scheduler.objects.constraints import Constraints, Spread, Term
from scheduler.objects.selectors import Selector

MOST_REQUIRED_TERMS, MOST_PREFERRED_TERMS = 500, 500
_MOST_SPREAD_CONSTRAINTS = 32
_MOST_IN_A_POD_SELECTOR, _MOST_IN_REQUIRED_SELECTORS, _MOST_IN_ALL_SELECTORS = 200, 250, 2500
"""The sums keep the other limits from multiplying. Required affinity terms make one query, which cannot pause."""
_MOST_NODE_EXPRESSIONS, _MOST_NODE_VALUES = 2000, 20_000
_MOST_TOLERATIONS = 250
_MOST_RESOURCES, _MOST_HOST_PORTS, _MOST_VOLUMES, _MOST_CLAIMS = 50, 20_000, 256, 64
_judged: WeakKeyDictionary[Constraints, str] = WeakKeyDictionary()


def of_constraints(own: Constraints) -> str:
    """The first limit that they pass, or nothing."""
    if (found := _judged.get(own)) is None:
        found = _judged[own] = _first(_counts(own))
    return found


def of_amounts(resources: int, host_ports: int, volumes: int, claims: int) -> str:
    if max(resources, host_ports, volumes, claims) <= _MOST_RESOURCES:
        return ""
    counts = [
        (resources, _MOST_RESOURCES, "kinds of resource"),
        (host_ports, _MOST_HOST_PORTS, "host ports"),
        (volumes, _MOST_VOLUMES, "persistent volumes"),
        (claims, _MOST_CLAIMS, "resourceClaims"),
    ]
    return _first(iter(counts))


def _first(counts: Iterator[tuple[int, int, str]]) -> str:
    texts = (
        f"this Pod has {n} {what}, and this scheduler takes at most {most}" for n, most, what in counts if n > most
    )
    return next(texts, "")


def _counts(own: Constraints) -> Iterator[tuple[int, int, str]]:
    required = own.affinity + own.anti_affinity
    yield len(required), MOST_REQUIRED_TERMS, "required Pod affinity and anti-affinity terms"
    yield len(own.preferences), MOST_PREFERRED_TERMS, "preferred Pod affinity and anti-affinity terms"
    yield len(own.spread), _MOST_SPREAD_CONSTRAINTS, "topologySpreadConstraints"
    yield len(own.tolerations), _MOST_TOLERATIONS, "tolerations"

    hard = _selector_sizes(own.affinity, [each for each in own.spread if each.required])
    sizes = _selector_sizes([*required, *(term for term, _ in own.preferences)], own.spread)
    yield max(sizes, default=0), _MOST_IN_A_POD_SELECTOR, "keys and values in one selector of Pods or namespaces"
    yield sum(hard), _MOST_IN_REQUIRED_SELECTORS, "keys and values in its required Pod affinity and spreading"
    yield sum(sizes), _MOST_IN_ALL_SELECTORS, "keys and values in all its selectors of Pods and namespaces"

    affinity = own.node_affinity
    node_terms = [*(affinity.required.node_selector_terms if affinity.required else ())]
    node_terms += (each.preference for each in affinity.preferred)
    expressions = [each for term in node_terms for each in term.match_expressions + term.match_fields]
    expressions += own.node_selector.expressions
    yield max(len(expressions), len(node_terms)), _MOST_NODE_EXPRESSIONS, "expressions about nodes"
    yield sum(len(each.values) for each in expressions), _MOST_NODE_VALUES, "values in its expressions about nodes"


def _selector_sizes(terms: Iterable[Term], spread: Iterable[Spread]) -> list[int]:
    sizes = [size_of(each) for term in terms for each in (term.selector, term.namespace_selector) if each is not None]
    return sizes + [size_of(each.selector) + len(each.match_label_keys) for each in spread]


def size_of(selector: Selector) -> int:
    return sum(1 + len(each.values) for each in selector.expressions)
