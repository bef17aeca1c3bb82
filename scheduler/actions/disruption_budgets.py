"""Which evictions the PodDisruptionBudgets would forbid."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from scheduler.cache.cluster import Cluster
from scheduler.cache.selector_index import SelectorIndex
from scheduler.objects.kinds import DISRUPTION_BUDGET, DisruptionBudget
from scheduler.objects.pod import Pod
from scheduler.objects.selectors import Selector, selector_of


class _Budget(NamedTuple):
    selector: Selector
    object: DisruptionBudget
    seen_at: float


class Budgets:
    def __init__(self, cluster: Cluster, clock: Callable[[], float]) -> None:
        self._cluster, self._clock = cluster, clock
        self._budgets: dict[str, _Budget] = {}
        self._index: SelectorIndex[str] = SelectorIndex()
        self.objects = cluster.store(DISRUPTION_BUDGET)
        self.objects.listen(self._note)

    def __bool__(self) -> bool:
        return bool(self._budgets)

    def _note(self, old: DisruptionBudget | None, new: DisruptionBudget | None) -> None:
        if old is not None:
            del self._budgets[old.key]
            self._index.discard(old.key)
        if new is not None:
            budget = self._budgets[new.key] = _Budget(selector_of(new.spec.selector), new, self._clock())
            self._index.add(new.key, [new.metadata.namespace], budget.selector)

    def _covering(self, pod: Pod) -> list[str]:
        """Not those that have already counted the Pod as disrupted."""
        return [
            key
            for key in self._index.candidates(pod.namespace, pod.labels)
            if self._budgets[key].selector.matches(pod.labels)
            and pod.name not in self._budgets[key].object.status.disrupted_pods
        ]

    def violating(self, pods: Iterable[Pod], spent: Counter[str] | None = None) -> list[Pod]:
        """Those that a budget would keep, if the Pods were evicted in this order after what is already `spent`."""
        spent, found = Counter(spent), []
        for pod in pods:
            covering = self._covering(pod)
            spent.update(covering)
            if any(spent[key] > self._budgets[key].object.status.disruptions_allowed for key in covering):
                found.append(pod)
        return found

    def spent_by(self, pods: Iterable[Pod]) -> Counter[str]:
        return Counter(key for pod in pods for key in self._covering(pod))

    def unreported(self) -> Counter[str]:
        """By budget, our own evictions that its status cannot reflect yet."""
        spent: Counter[str] = Counter()
        for evicted_at, victim in self._cluster.evictions:
            live = self._cluster.pods.get(victim.uid)
            if live is None or victim.uid in self._cluster.doomed:
                under_way = live is not None and not live.terminating
                spent.update(k for k in self._covering(victim) if under_way or evicted_at >= self._budgets[k].seen_at)
        return spent
