"""What each namespace is guaranteed, may borrow and uses, and whose Pods that leaves open to eviction."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from scheduler.cache.cluster import Cluster
from scheduler.cache.ledger import Ledger
from scheduler.objects.batch import ELASTIC_QUOTA, ElasticQuota, amounts
from scheduler.objects.pod import Pod, share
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
    def __init__(self) -> None:
        self.used: dict[str, dict[str, int]] = {}
        """By namespace. `pods` is their number."""
        self.terminating: dict[str, Pod] = {}

    def add(self, pod: Pod, row: int) -> None:
        used = self.used.get(pod.namespace) or self.used.setdefault(pod.namespace, {"pods": 0})
        used["pods"] += 1
        for resource, amount in pod.demand.requests.items():
            used[resource] = used.get(resource, 0) + amount
        if pod.terminating:
            self.terminating[pod.uid] = pod

    def remove(self, pod: Pod, row: int) -> None:
        used = self.used[pod.namespace]
        for resource, amount in (*pod.demand.requests.items(), ("pods", 1)):
            used[resource] -= amount
            if not used[resource]:
                del used[resource]
        if not used:
            del self.used[pod.namespace]
        self.terminating.pop(pod.uid, None)

    def contents(self) -> object:
        return self.used, set(self.terminating)


class Quotas:
    """One for the cluster, in `cluster.shared`, if any profile has CapacityScheduling."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._usage = cluster.ledger(_Usage, _Usage)
        self.objects = cluster.store(ELASTIC_QUOTA)
        self.by_namespace: dict[str, Quota] = {}
        self._objects_of: dict[str, dict[str, ElasticQuota]] = {}
        self.objects.listen(self._note)
        cluster.is_entitled = lambda pod: self.is_within_min(pod, ())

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

    def used(self, namespace: str, resource: str) -> int:
        return self._usage.used.get(namespace, {}).get(resource, 0)

    def is_within_min(self, pod: Pod, promised: Iterable[Pod]) -> bool:
        """With the Pod itself, and those others of its namespace."""
        if (quota := self.by_namespace.get(pod.namespace)) is None:
            return False
        own = [pod, *(other for other in promised if other.namespace == pod.namespace and other.uid != pod.uid)]
        guaranteed = [resource for resource in quota.min if share(pod, resource)]
        return bool(guaranteed) and all(
            self.used(pod.namespace, r) + sum(share(each, r) for each in own) <= quota.min[r] for r in guaranteed
        )

    def is_borrowing(self, namespace: str) -> bool:
        quota = self.by_namespace.get(namespace)
        return quota is not None and any(self.used(namespace, r) > least for r, least in quota.min.items())

    def borrowed(self, namespace: str) -> Counter[str]:
        """By resource, its use above its min once the Pods that are leaving have left."""
        over, cluster = Counter(self._usage.used.get(namespace, {})), self._cluster
        over.subtract(self.by_namespace[namespace].min)
        for uid in cluster.doomed | self._usage.terminating.keys():
            if (pod := cluster.pods[uid]).namespace == namespace:
                over.subtract({**pod.requests, "pods": 1})
        return over


class Claim:
    """One preemptor's standing against other namespaces."""

    def __init__(self, quotas: Quotas, cluster: Cluster, pod: Pod, may_reclaim: bool) -> None:
        self._quotas, self._cluster, self._pod = quotas, cluster, pod
        self.entitled = may_reclaim and quotas.is_within_min(pod, cluster.nominated.values())
        self._guaranteed = quotas.by_namespace[pod.namespace].min if self.entitled else {}
        self._borrowed: dict[str, Counter[str]] = {}

    def evictable(self, row: int, pods: list[Pod]) -> list[Pod]:
        """Of a node's Pods, which come and stay in the order in which they are to be spared.

        Of another team it takes no more than that team has borrowed, counting a Pod that is partly borrowed.
        """
        pod, cluster = self._pod, self._cluster
        nominees = cluster.rivals_on(row, pod)
        short = [
            resource
            for resource in (*pod.requests, "pods")
            if sum(share(each, resource) for each in (pod, *nominees)) > cluster.resources.free(row, resource)
        ]
        reclaims = any(resource in self._guaranteed for resource in short)
        left: dict[str, Counter[str]] = {}
        found = []
        for other in reversed(pods):
            lower, theirs = other.priority < pod.priority, self._quotas.by_namespace.get(other.namespace)
            if theirs is None or other.namespace == pod.namespace or not (lower or reclaims):
                may_go = lower
            elif other.terminating or other.uid in cluster.doomed:
                may_go = True
            else:
                if other.namespace not in left:
                    left[other.namespace] = self._borrowed_by(other.namespace).copy()
                over = left[other.namespace]
                contested = [r for r in short if share(other, r) and (r in theirs.min or r in self._guaranteed)]
                if contested:
                    may_go = all(over[r] > 0 for r in contested)
                else:
                    may_go = lower and all(over[r] > 0 for r in theirs.min if share(other, r))
                if may_go:
                    over.subtract({**other.requests, "pods": 1})
            if may_go:
                found.append(other)
        return found[::-1]

    def _borrowed_by(self, namespace: str) -> Counter[str]:
        if namespace not in self._borrowed:
            self._borrowed[namespace] = self._quotas.borrowed(namespace)
        return self._borrowed[namespace]


def quotas_of(cluster: Cluster) -> Quotas | None:
    return cluster.shared.get(Quotas)
