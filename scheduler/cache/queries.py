"""For each query in use, how many matching Pods are on each node."""

from __future__ import annotations

from collections import Counter, OrderedDict
from collections.abc import Collection, Iterable, Mapping
from itertools import accumulate, islice

import msgspec

from scheduler.cache.counts import Counts
from scheduler.cache.selector_index import SelectorIndex
from scheduler.objects.excess import size_of
from scheduler.objects.pod import Pod
from scheduler.objects.selectors import Selector

_MOST_QUERIES = 4096
_MOST_INDEXED_KEYS, _NEW_KEYS_PER_QUERY = 64, 4
_FEW_CANDIDATES, _MOST_TESTED = 8, 500
"""The second is in keys and values of selectors, against which one Pod is tested when it comes or goes."""
# No label has this key, so namespaces can share the labels' index.
_NAMESPACE = ""


class PodQuery(msgspec.Struct, frozen=True, cache_hash=True, gc=False):
    namespaces: frozenset[str] | None
    """None for all of them."""
    selector: Selector
    terminating: bool = True
    """Whether Pods that are being deleted count."""

    def matches(self, pod: Pod) -> bool:
        return (
            (self.namespaces is None or pod.namespace in self.namespaces)
            and (self.terminating or not pod.terminating)
            and self.selector.matches(pod.labels)
        )


class Queries:
    """A query's counts are built once from an inverted label index, then adjusted as Pods come and go."""

    def __init__(self, pods: Mapping[str, Pod], row_of: Mapping[str, int]) -> None:
        self._pods, self._row_of = pods, row_of
        self.counts: OrderedDict[PodQuery, Counts] = OrderedDict()
        """The least recently used first."""
        self._index: SelectorIndex[PodQuery] = SelectorIndex()
        self._by_label: dict[str, dict[str, set[str]]] = {}
        """UIDs by key and value, for only those keys that a query has named."""
        self.pins: Counter[PodQuery] = Counter()
        """Those that a paused decision has had built."""
        self._used: dict[PodQuery, int] = {}
        self._uses = self._uses_when_tidied = 0

    def __getitem__(self, query: PodQuery) -> Counts:
        counts = self.counts.get(query)
        self._uses = self._used[query] = self._uses + 1
        if counts is not None:
            self.counts.move_to_end(query)
            return counts
        if len(self.counts) >= _MOST_QUERIES:
            self._drop_unpinned(self.counts, 1)
        counts = self.counts[query] = self.build(query)
        self._index.add(query, query.namespaces, query.selector)
        return counts

    def drop(self, query: PodQuery) -> None:
        del self.counts[query], self._used[query]
        self._index.discard(query)

    def _drop_unpinned(self, queries: Iterable[PodQuery], most: int | None = None) -> None:
        for query in list(islice((each for each in queries if each not in self.pins), most)):
            self.drop(query)

    def unpin(self, query: PodQuery) -> None:
        self.pins[query] -= 1
        if not self.pins[query]:
            del self.pins[query]

    def forget_idle(self) -> None:
        """Those that nobody has asked for since the last call, and the labels that only they named."""
        self._drop_unpinned(query for query, last in self._used.items() if last <= self._uses_when_tidied)
        self._uses_when_tidied = self._uses
        named = {each.key for query in self.counts for each in query.selector.expressions}
        named.update([_NAMESPACE] if self.counts else [])
        self._by_label = {key: uids for key, uids in self._by_label.items() if key in named}

    def _thinned(self, candidates: list[PodQuery]) -> list[PodQuery]:
        """However many queries have been asked, a Pod pays for the latest only. The rest are built anew if need be."""
        latest = sorted((each for each in candidates if each not in self.pins), key=self._used.__getitem__)[::-1]
        tested = accumulate(1 + size_of(query.selector) for query in latest)
        self._drop_unpinned(query for query, total in zip(latest, tested, strict=True) if total > _MOST_TESTED)
        return [query for query in candidates if query in self.counts]

    def build(self, query: PodQuery) -> Counts:
        counts = Counts()
        for pod in self.matching(query):
            counts.add(self._row_of[pod.node_name], 1)
        return counts

    def matching(self, query: PodQuery) -> list[Pod]:
        """The bound and assumed Pods that match, in no particular order."""
        demanded: list[tuple[str, Collection[str]]] = [
            (each.key, set(each.values)) for each in query.selector.expressions if each.operator == "In"
        ]
        if query.namespaces is not None:
            demanded.append((_NAMESPACE, query.namespaces))
        # Each key that is new to the index takes a look at every Pod, so one query brings only a few.
        new = sorted({key for key, _ in demanded} - self._by_label.keys())[_NEW_KEYS_PER_QUERY:]
        choices = [[self._by_value(key).get(v, ()) for v in values] for key, values in demanded if key not in new]
        narrowest: Iterable[Iterable[str]] = min(choices, key=lambda sets: sum(map(len, sets)), default=[self._pods])
        return [pod for uids in narrowest for uid in uids if query.matches(pod := self._pods[uid])]

    def _by_value(self, key: str) -> dict[str, set[str]]:
        by_value = self._by_label.get(key)
        if by_value is None:
            if len(self._by_label) >= _MOST_INDEXED_KEYS:
                del self._by_label[next(iter(self._by_label))]
            by_value = self._by_label[key] = {}
            for pod in self._pods.values():
                if (value := pod.labels.get(key) if key else pod.namespace) is not None:
                    by_value.setdefault(value, set()).add(pod.uid)
        return by_value

    def count(self, row: int, pod: Pod, sign: int) -> None:
        for key, by_value in self._by_label.items():
            if (value := pod.labels.get(key) if key else pod.namespace) is None:
                continue
            if sign > 0:
                by_value.setdefault(value, set()).add(pod.uid)
            else:
                by_value[value].remove(pod.uid)
                if not by_value[value]:
                    del by_value[value]
        candidates = self._index.candidates(pod.namespace, pod.labels)
        for query in self._thinned(candidates) if len(candidates) > _FEW_CANDIDATES else candidates:
            if query.matches(pod):
                self.counts[query].add(row, sign)
