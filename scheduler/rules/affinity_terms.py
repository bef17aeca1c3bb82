"""Pod affinity terms in both directions: whom a Pod's terms select, and whose terms select it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator
from enum import Enum
from typing import NamedTuple

from scheduler.cache.cluster import Cluster
from scheduler.cache.counts import Counts
from scheduler.cache.ledger import Ledger
from scheduler.cache.queries import PodQuery
from scheduler.cache.selector_index import SelectorIndex
from scheduler.cache.store import Store
from scheduler.objects.constraints import Constraints, Term
from scheduler.objects.excess import MOST_PREFERRED_TERMS, MOST_REQUIRED_TERMS
from scheduler.objects.meta import Object
from scheduler.objects.pod import Pod
from scheduler.objects.selectors import EVERYTHING, Selector

_MOST_SCOPES = 1024
_FEW_TERMS, _MOST_SUMS = 16, 256


class Required(Enum):
    AFFINITY = "affinity"
    ANTI_AFFINITY = "anti-affinity"


Force = Required | int
"""A number is the weight of a preference."""


class Pull(NamedTuple):
    """Of the Pods on each node, on a Pod that they select."""

    topology_key: str
    force: Force
    counts: Counts


def _counted_terms(own: Constraints) -> list[tuple[Term, Force]]:
    """A Pod that was placed by other means counts with no more terms than one that Berth would place."""
    required: list[tuple[Term, Force]] = [(term, Required.ANTI_AFFINITY) for term in own.anti_affinity]
    required += ((term, Required.AFFINITY) for term in own.affinity)
    return [*required[:MOST_REQUIRED_TERMS], *own.preferences[:MOST_PREFERRED_TERMS]]


def _label_keys(term: Term) -> Iterator[str]:
    return (each.key for each in term.selector.expressions)


class RunningTerms(Ledger):
    """How many Pods on each node have each term."""

    def __init__(self) -> None:
        self._counts: dict[tuple[Term, Force], Counts] = {}
        self._indexes: dict[str, SelectorIndex[tuple[Term, Force]]] = {}
        """By topology key."""
        self._named: Counter[str] = Counter()
        """The label keys of the terms' selectors."""
        self._summed: dict[Hashable, list[Pull]] = {}

    def add(self, pod: Pod, row: int) -> None:
        own = pod.constraints
        if own.affinity or own.anti_affinity or own.preferences:
            self._summed.clear()
            for key in _counted_terms(own):
                if (counts := self._counts.get(key)) is None:
                    counts, term = self._counts.setdefault(key, Counts()), key[0]
                    index = self._indexes.setdefault(term.topology_key, SelectorIndex())
                    index.add(key, term.namespaces if term.namespace_selector is None else None, term.selector)
                    self._named.update(_label_keys(term))
                counts.add(row, 1)

    def remove(self, pod: Pod, row: int) -> None:
        own = pod.constraints
        if own.affinity or own.anti_affinity or own.preferences:
            self._summed.clear()
            for key in _counted_terms(own):
                self._counts[key].add(row, -1)
                if not self._counts[key]:
                    self._forget(key)

    def _forget(self, key: tuple[Term, Force]) -> None:
        del self._counts[key]
        (index := self._indexes[key[0].topology_key]).discard(key)
        if not index:
            del self._indexes[key[0].topology_key]
        for label in _label_keys(key[0]):
            self._named[label] -= 1
            if not self._named[label]:
                del self._named[label]

    def contents(self) -> object:
        return {key: counts.by_row for key, counts in self._counts.items()}, self._named, set(self._indexes)

    def _candidates(self, pod: Pod, node_labels: Collection[str]) -> list[tuple[Term, Force]]:
        """A term whose topology key no node has is without effect, and is not looked at."""
        few, many = sorted((self._indexes, node_labels), key=len)
        return [each for key in few if key in many for each in self._indexes[key].candidates(pod.namespace, pod.labels)]

    def selecting(self, pod: Pod, namespaces: Namespaces, node_labels: Collection[str]) -> Iterator[tuple[Term, Pull]]:
        return self._selecting(self._candidates(pod, node_labels), pod, namespaces)

    def _selecting(
        self, candidates: list[tuple[Term, Force]], pod: Pod, namespaces: Namespaces
    ) -> Iterator[tuple[Term, Pull]]:
        for key in candidates:
            if namespaces.selects(key[0], pod):
                yield key[0], Pull(key[0].topology_key, key[1], self._counts[key])

    def pulls(self, pod: Pod, namespaces: Namespaces, cluster: Cluster) -> list[Pull]:
        """Many are summed by topology, once for all Pods that the terms cannot tell apart."""
        if not self._counts:
            return []
        if self._summed and (known := self._summed.get(self._likeness(pod, namespaces, cluster))) is not None:
            return known
        candidates = self._candidates(pod, cluster.label_keys)
        pulls = [pull for _, pull in self._selecting(candidates, pod, namespaces)] if candidates else []
        if len(candidates) > _FEW_TERMS:
            if len(self._summed) >= _MOST_SUMS:
                del self._summed[next(iter(self._summed))]
            pulls = _summed(pulls) if len(pulls) > _FEW_TERMS else pulls
            self._summed[self._likeness(pod, namespaces, cluster)] = pulls
        return pulls

    def _likeness(self, pod: Pod, namespaces: Namespaces, cluster: Cluster) -> Hashable:
        named = frozenset(each for each in pod.labels.items() if each[0] in self._named)
        return pod.namespace, named, namespaces.version, cluster.node_version


def _summed(pulls: list[Pull]) -> list[Pull]:
    sums: dict[tuple[str, Force], Counts] = defaultdict(Counts)
    for key, force, counts in pulls:
        total, weight = (sums[key, 1], force) if isinstance(force, int) else (sums[key, force], 1)
        for row, count in counts.by_row.items():
            total.add(row, count * weight)
    return [Pull(*key, counts) for key, counts in sums.items()]


class Namespaces:
    """Resolves the terms' namespace selectors."""

    def __init__(self, store: Store[Object]) -> None:
        self._store = store
        self._selected: dict[Selector, frozenset[str]] = {}
        store.listen(lambda old, new: self._selected.clear())

    @property
    def version(self) -> int:
        return self._store.version

    def selects(self, term: Term, pod: Pod) -> bool:
        namespace = self._store.get(pod.namespace)
        return term.selects(pod.namespace, {} if namespace is None else namespace.metadata.labels, pod.labels)

    def query(self, term: Term) -> PodQuery:
        by_labels = term.namespace_selector
        if by_labels is None:
            return PodQuery(term.namespaces, term.selector)
        if by_labels == EVERYTHING:
            return PodQuery(None, term.selector)
        if by_labels not in self._selected:
            if len(self._selected) >= _MOST_SCOPES:
                self._selected.clear()
            matching = (each.key for each in self._store.values() if by_labels.matches(each.metadata.labels))
            self._selected[by_labels] = frozenset(matching)
        return PodQuery(term.namespaces | self._selected[by_labels], term.selector)

    def query_for_all(self, terms: Iterable[Term]) -> PodQuery:
        """The Pods that every one of the terms selects."""
        queries = [self.query(term) for term in terms]
        scopes = [query.namespaces for query in queries if query.namespaces is not None]
        selector = Selector(frozenset().union(*(query.selector.expressions for query in queries)))
        return PodQuery(frozenset.intersection(*scopes) if scopes else None, selector)
