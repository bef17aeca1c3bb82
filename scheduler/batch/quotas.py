"""What each namespace is guaranteed, may borrow and uses."""

from __future__ import annotations

from collections import Counter
from typing import Any, NamedTuple

from scheduler.cache.cluster import Cluster
from scheduler.cache.ledger import Ledger
from scheduler.objects.batch import ELASTIC_QUOTA, ElasticQuota, amounts
from scheduler.objects.pod import Pod
from scheduler.objects.quantity import format_amount


class Quota(NamedTuple):
    """Of a namespace. A resource that `max` lacks has no limit, and one that `min` lacks has no guarantee."""

    name: str
    min: dict[str, int]
    max: dict[str, int]
    problems: tuple[str, ...]


def _read(objects: list[ElasticQuota]) -> Quota:
    """Where they contradict themselves or each other, the lowest figure holds, which takes from nobody else."""
    names = sorted(each.metadata.name for each in objects)
    problems = [f"the namespace has the quotas {' and '.join(names)}; the lowest min and max hold"] if names[1:] else []
    least: dict[str, int] = {}
    most: dict[str, int] = {}
    for each in objects:
        for lowest, given in ((least, each.spec.min), (most, each.spec.max)):
            for resource, amount in amounts(given).items():
                lowest[resource] = max(0, min(amount, lowest.get(resource, amount)))
    for resource in sorted(least.keys() & most.keys()):
        if least[resource] > most[resource]:
            low, high = format_amount(resource, least[resource]), format_amount(resource, most[resource])
            problems.append(f"min {resource} is {low}, above max {high}; min is read as {high}")
            least[resource] = most[resource]
    return Quota(f"{objects[0].metadata.namespace}/{'+'.join(names)}", least, most, tuple(problems))


class _Usage(Ledger):
    def __init__(self, doomed: set[str]) -> None:
        self._doomed = doomed
        self.used: dict[str, dict[str, int]] = {}
        """By namespace. `pods` is their number."""
        self.leaving: dict[str, dict[str, int]] = {}
        """The part of that which is used by Pods on their way out."""
        self._leavers: set[str] = set()

    def add(self, pod: Pod, row: int) -> None:
        _count(self.used, pod, 1)
        if pod.terminating or pod.uid in self._doomed:
            self._leavers.add(pod.uid)
            _count(self.leaving, pod, 1)

    def remove(self, pod: Pod, row: int) -> None:
        _count(self.used, pod, -1)
        if pod.uid in self._leavers:
            self._leavers.remove(pod.uid)
            _count(self.leaving, pod, -1)

    def of(self, namespace: str, resource: str) -> int:
        return self.used.get(namespace, {}).get(resource, 0)

    def contents(self) -> object:
        return self.used, self.leaving


def _count(by_namespace: dict[str, dict[str, int]], pod: Pod, sign: int) -> None:
    sums = by_namespace.setdefault(pod.namespace, {})
    for resource, amount in (*pod.demand.requests.items(), ("pods", 1)):
        if total := sums.get(resource, 0) + sign * amount:
            sums[resource] = total
        else:
            sums.pop(resource, None)
    if not sums:
        del by_namespace[pod.namespace]


class Quotas:
    """One for the cluster, in `cluster.shared`, if any plugin asks for it."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._usage = cluster.ledger(_Usage, lambda: _Usage(cluster.doomed))
        self.objects = cluster.store(ELASTIC_QUOTA)
        self.kind = ELASTIC_QUOTA
        self.by_namespace: dict[str, Quota] = {}
        self._objects_of: dict[str, dict[str, ElasticQuota]] = {}
        self.objects.listen(self._note)

    def _note(self, old: ElasticQuota | None, new: ElasticQuota | None) -> None:
        changed = new or old
        assert changed is not None
        namespace = changed.metadata.namespace
        objects = self._objects_of.setdefault(namespace, {})
        if new is None:
            del objects[changed.key]
        else:
            objects[new.key] = new
        if objects:
            self.by_namespace[namespace] = _read(list(objects.values()))
        else:
            del self._objects_of[namespace], self.by_namespace[namespace]

    def of(self, namespace: str) -> Quota | None:
        return self.by_namespace.get(namespace)

    def used(self, namespace: str, resource: str) -> int:
        return self._usage.of(namespace, resource)

    def held(self, namespace: str, resource: str, before: Pod | None = None) -> int:
        """For its nominated Pods: all of them, or those that go before one Pod."""
        rivals = self._cluster.holds.before(before)
        return 0 if rivals is None else rivals.ledger(self._usage).of(namespace, resource)

    def borrowed(self, namespace: str) -> Counter[str]:
        """By resource, its use above its min once the Pods that are leaving have left."""
        over = Counter(self._usage.used.get(namespace, {}))
        over.subtract(self.by_namespace[namespace].min)
        over.subtract(self._usage.leaving.get(namespace, {}))
        return over

    def status(self, quota: ElasticQuota) -> dict[str, Any]:
        limits = self.by_namespace[namespace := quota.metadata.namespace]
        return {"used": {name: format_amount(name, self.used(namespace, name)) for name in limits.min | limits.max}}


def quotas_of(cluster: Cluster) -> Quotas | None:
    return cluster.shared.get(Quotas)
