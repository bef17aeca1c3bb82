"""What each namespace is guaranteed, may borrow and uses."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

from scheduler.batch.claimed import Claimed, is_of_devices
from scheduler.batch.tree import Tree
from scheduler.cache.cluster import Cluster
from scheduler.cache.ledger import Ledger
from scheduler.framework.unit import Unit
from scheduler.objects.batch import ELASTIC_QUOTA, PARENT_ANNOTATION, WEIGHT_ANNOTATION, ElasticQuota, amounts
from scheduler.objects.devices import RESOURCE_CLAIMS
from scheduler.objects.pod import Pod, share
from scheduler.objects.quantity import format_amount


class Quota(NamedTuple):
    """Of a namespace. A resource that `max` lacks has no limit, and one that `min` lacks has no guarantee."""

    name: str
    min: dict[str, int]
    max: dict[str, int]
    problems: tuple[str, ...]
    weight: float
    parent: str
    """As it is written. The tree has the one that holds."""
    weight_problem: str


_LIGHTEST, _HEAVIEST = 0.001, 1_000_000


def _weight(text: str) -> tuple[float, str]:
    try:
        weight = float(text)
    except ValueError:
        weight = math.nan
    if _LIGHTEST <= weight <= _HEAVIEST:
        return weight, ""
    return 1, f"{WEIGHT_ANNOTATION} is {text[:40]!r}, not a number from {_LIGHTEST} to {_HEAVIEST:,}; it is read as 1"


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
    notes = [each.metadata.annotations for each in sorted(objects, key=lambda each: each.key)]
    weight, weight_problem = min(
        (_weight(n[WEIGHT_ANNOTATION]) for n in notes if WEIGHT_ANNOTATION in n), default=(1, "")
    )
    parent = next(filter(None, (each.get(PARENT_ANNOTATION, "").strip() for each in notes)), "")
    name = f"{objects[0].metadata.namespace}/{'+'.join(names)}"
    return Quota(name, least, most, tuple(problems), weight, parent, weight_problem)


class _Usage(Ledger):
    def __init__(self, doomed: set[str]) -> None:
        self._doomed = doomed
        self.used: dict[str, dict[str, int]] = {}
        """By namespace. `pods` is their number."""
        self.leaving: dict[str, dict[str, int]] = {}
        """The part of that which is used by Pods on their way out."""
        self._leavers: set[str] = set()
        self.uids: dict[str, dict[str, None]] = {}
        self.before_change: list[Callable[[str], object]] = []

    def _changing(self, namespace: str) -> None:
        for listener in self.before_change:
            listener(namespace)

    def add(self, pod: Pod, row: int) -> None:
        self._changing(pod.namespace)
        self.uids.setdefault(pod.namespace, {})[pod.uid] = None
        _count(self.used, pod, 1)
        if pod.terminating or pod.uid in self._doomed:
            self._leavers.add(pod.uid)
            _count(self.leaving, pod, 1)

    def remove(self, pod: Pod, row: int) -> None:
        self._changing(pod.namespace)
        _count(self.used, pod, -1)
        del self.uids[pod.namespace][pod.uid]
        if pod.namespace not in self.used:
            del self.uids[pod.namespace]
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
        self.before_change = self._usage.before_change
        """Each is called with the namespace whose use is about to change, in what-ifs too."""
        # Without DynamicResources no Pod gets devices here, and RBAC need not grant their claims.
        self._claimed = Claimed.of(cluster) if RESOURCE_CLAIMS in cluster.stores else None
        self._tree: Tree | None = None
        self.objects = cluster.store(ELASTIC_QUOTA)
        self.kind = ELASTIC_QUOTA
        self.by_namespace: dict[str, Quota] = {}
        self._objects_of: dict[str, dict[str, ElasticQuota]] = {}
        self.objects.listen(self._note)

    def _note(self, old: ElasticQuota | None, new: ElasticQuota | None) -> None:
        changed = new or old
        assert changed is not None
        namespace = changed.metadata.namespace
        objects, before = self._objects_of.setdefault(namespace, {}), self.of(namespace)
        if new is None:
            del objects[changed.key]
        else:
            objects[new.key] = new
        if objects:
            self.by_namespace[namespace] = _read(list(objects.values()))
        else:
            del self._objects_of[namespace], self.by_namespace[namespace]
        if before is None or not objects or before.parent != self.by_namespace[namespace].parent:
            self._tree = None

    @property
    def tree(self) -> Tree:
        if self._tree is None:
            self._tree = Tree({namespace: quota.parent for namespace, quota in self.by_namespace.items()})
        return self._tree

    def team_problems(self, namespace: str) -> list[str]:
        return list(filter(None, (self.by_namespace[namespace].weight_problem, self.tree.problems.get(namespace))))

    def caps(self, namespace: str) -> list[tuple[Quota, list[str]]]:
        """Its own quota and its ancestors', each with the namespaces that share that max."""
        if namespace not in self.by_namespace:
            return []
        return [(self.by_namespace[each], self.tree.below(each)) for each in reversed(self.tree.path(namespace))]

    def of(self, namespace: str) -> Quota | None:
        return self.by_namespace.get(namespace)

    def used(self, namespace: str, resource: str) -> int:
        if self._claimed is not None and is_of_devices(resource):
            return self._claimed.of_namespace(namespace, resource)
        return self._usage.of(namespace, resource)

    def all_used(self, namespace: str) -> Mapping[str, int]:
        used, claimed = self._usage.used.get(namespace, {}), self._claimed and self._claimed.used.get(namespace)
        return {**used, **claimed} if claimed else used

    def settled(self, namespace: str) -> Mapping[str, int]:
        """Its use once the Pods that are leaving have left, and those that hold room have started."""
        rivals, leaving = self._cluster.holds.before(None), self._usage.leaving.get(namespace)
        if rivals is None and leaving is None:
            return self.all_used(namespace)
        settled = Counter(self.all_used(namespace))
        settled.subtract(leaving)
        settled.update(rivals.ledger(self._usage).used.get(namespace) if rivals else None)
        return settled

    def pods(self, namespace: str) -> Iterable[Pod]:
        """Those that are placed."""
        return map(self._cluster.pods.__getitem__, self._usage.uids.get(namespace, ()))

    def requested(self, pods: Collection[Pod]) -> Counter[str]:
        """What they count for together, with their devices."""
        total = Counter(pods=len(pods))
        for pod in pods:
            for resource, amount in pod.requests.items():
                total[resource] += amount
        claimants = [pod for pod in pods if pod.resource_claims]
        return total + self._claimed.by(claimants) if claimants and self._claimed else total

    def unplaced(self, unit: Unit, largest: bool = True) -> Counter[str]:
        """By resource, what its minimum requests if the largest or the smallest start, less what is placed of it."""
        pods = [pod for uid, pod in unit.members.items() if uid not in self._cluster.pods]
        count = max(0, unit.minimum - len(unit.members) + len(pods))
        if count >= len(pods):
            return self.requested(pods)
        total = Counter[str]()
        for resource in self.requested(pods):
            ranked = sorted(pods, key=partial(self._share_of, resource), reverse=largest)
            total[resource] = self.requested(ranked[:count])[resource]
        return total

    def _share_of(self, resource: str, pod: Pod) -> int:
        return self.share(pod, resource)

    def share(self, pod: Pod, resource: str) -> int:
        return self.requested([pod])[resource] if pod.resource_claims else share(pod, resource)

    def supply(self, resource: str) -> int:
        """What the whole cluster has."""
        cluster = self._cluster
        if self._claimed is not None and is_of_devices(resource):
            return self._claimed.supply(resource)
        return cluster.memo((Quotas, resource), lambda: sum(n.get(resource, 0) for n in cluster.resources.allocatable))

    def is_owed(self, namespace: str, wanted: Mapping[str, int]) -> bool:
        """Whether its min covers so much more. Where GPUs or other devices are wanted, only those count."""
        if (quota := self.of(namespace)) is None or not quota.min:
            return False
        judged = [r for r, n in wanted.items() if n and "/" in r] or [r for r in quota.min if wanted.get(r)]
        return bool(judged) and all(self.used(namespace, r) + wanted[r] <= quota.min.get(r, 0) for r in judged)

    def held(self, namespace: str, resource: str, before: Pod | None = None) -> int:
        """For its nominated Pods: all of them, or those that go before one Pod."""
        rivals = self._cluster.holds.before(before)
        if rivals is not None and self._claimed is not None and is_of_devices(resource):
            return rivals.ledger(self._claimed).of_namespace(namespace, resource)
        return 0 if rivals is None else rivals.ledger(self._usage).of(namespace, resource)

    def borrowed(self, namespace: str) -> Counter[str]:
        """By resource, its use above its min once the Pods that are leaving have left."""
        over = Counter(self.all_used(namespace))
        over.subtract(self.by_namespace[namespace].min)
        over.subtract(self._usage.leaving.get(namespace, {}))
        return over

    def status(self, quota: ElasticQuota) -> dict[str, Any]:
        limits = self.by_namespace[namespace := quota.metadata.namespace]
        return {"used": {r: format_amount(r, self.used_below(namespace, r)) for r in limits.min | limits.max}}

    def used_below(self, namespace: str, resource: str) -> int:
        """With its descendants."""
        return sum(self.used(each, resource) for each in self.tree.below(namespace))


def quotas_of(cluster: Cluster) -> Quotas | None:
    return cluster.shared.get(Quotas)
