"""Pod affinity terms in both directions: whom a Pod's terms select, and whose terms select it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from enum import Enum

from scheduler.cache.counts import Counts
from scheduler.cache.ledger import Ledger
from scheduler.cache.queries import PodQuery
from scheduler.cache.selector_index import SelectorIndex
from scheduler.cache.store import Store
from scheduler.objects.constraints import Constraints, Term
from scheduler.objects.meta import Object
from scheduler.objects.pod import Pod
from scheduler.objects.selectors import EVERYTHING, Selector

_MOST_SCOPES = 1024


class Required(Enum):
    AFFINITY = "affinity"
    ANTI_AFFINITY = "anti-affinity"


Force = Required | int
"""A number is the weight of a preference."""


def _terms_of(constraints: Constraints) -> Iterator[tuple[Term, Force]]:
    yield from ((term, Required.AFFINITY) for term in constraints.affinity)
    yield from ((term, Required.ANTI_AFFINITY) for term in constraints.anti_affinity)
    yield from constraints.preferences


class RunningTerms(Ledger):
    """How many Pods on each node have each term."""

    def __init__(self) -> None:
        self._counts: dict[tuple[Term, Force], Counts] = {}
        self._index: SelectorIndex[tuple[Term, Force]] = SelectorIndex()

    def add(self, pod: Pod, row: int) -> None:
        own = pod.constraints
        if own.affinity or own.anti_affinity or own.preferences:
            for key in _terms_of(own):
                if (counts := self._counts.get(key)) is None:
                    counts, term = self._counts.setdefault(key, Counts()), key[0]
                    self._index.add(key, term.namespaces if term.namespace_selector is None else None, term.selector)
                counts.add(row, 1)

    def remove(self, pod: Pod, row: int) -> None:
        own = pod.constraints
        if own.affinity or own.anti_affinity or own.preferences:
            for key in _terms_of(own):
                self._counts[key].add(row, -1)
                if not self._counts[key]:
                    del self._counts[key]
                    self._index.discard(key)

    def contents(self) -> object:
        return {key: counts.by_row for key, counts in self._counts.items()}

    def selecting(self, pod: Pod, namespaces: Namespaces) -> list[tuple[Term, Force, Counts]]:
        candidates = self._index.candidates(pod.namespace, pod.labels)
        return [(*key, self._counts[key]) for key in candidates if namespaces.selects(key[0], pod)]


class Namespaces:
    """Resolves the terms' namespace selectors."""

    def __init__(self, store: Store[Object]) -> None:
        self._store = store
        self._selected: dict[Selector, frozenset[str]] = {}
        store.listen(lambda old, new: self._selected.clear())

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
