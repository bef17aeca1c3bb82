"""Devices that Pods claim through DRA, counted by class under the names that ResourceQuota has for them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from scheduler.cache.cluster import Cluster
from scheduler.devices.book import claim_name
from scheduler.devices.selectors import compiled
from scheduler.objects.devices import DEVICE_CLASSES, RESOURCE_CLAIMS, RESOURCE_SLICES, ResourceClaim
from scheduler.objects.pod import Pod
from scheduler.rules.feeds import FedLedger, Feed

SUFFIX = ".deviceclass.resource.k8s.io/devices"
_ALL = 32
"""The most devices that a claim can have, which is what `allocationMode: All` counts as."""


def is_of_devices(resource: str) -> bool:
    return resource.endswith(SUFFIX)


def _amounts(claim: ResourceClaim | None) -> Counter[str]:
    """Alternatives count in each of their classes, since which is taken is not known before."""
    total = Counter[str]()
    for request in claim.spec.devices.requests if claim else ():
        most = Counter[str]()
        for each in [request.exactly] if request.exactly else request.first_available:
            most |= Counter({each.device_class_name + SUFFIX: _ALL if each.allocation_mode == "All" else each.count})
        total += most
    return total


def _keys(pod: Pod) -> set[str]:
    return {f"{pod.namespace}/{name}" for entry in pod.resource_claims if (name := claim_name(pod, entry))}


class Claimed(FedLedger):
    """A claim counts once for a team, for as long as any of its placed Pods names it."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.claims = cluster.store(RESOURCE_CLAIMS)
        self.used: dict[str, Counter[str]] = {}
        """By team."""
        self._users: dict[str, Counter[str]] = {}
        """By claim and team."""
        self._supply: dict[str, tuple[object, int]] = {}

    def feeds(self) -> Iterable[Feed]:
        yield self.claims, self._claim_changed

    def _claim_changed(self, old: ResourceClaim | None, new: ResourceClaim | None) -> None:
        for team in self._users.get(claim.key, ()) if (claim := new or old) else ():
            self._count(team, _amounts(new), _amounts(old))

    def _count(self, team: str, more: Counter[str], less: Counter[str]) -> None:
        if used := self.used.pop(team, Counter()) + more - less:
            self.used[team] = used

    def add(self, pod: Pod, row: int) -> None:
        for key in _keys(pod) if pod.resource_claims else ():
            users = self._users.setdefault(key, Counter())
            users[pod.team] += 1
            if users[pod.team] == 1:
                self._count(pod.team, _amounts(self.claims.get(key)), Counter())

    def remove(self, pod: Pod, row: int) -> None:
        for key in _keys(pod) if pod.resource_claims else ():
            if users := self._users.pop(key) - Counter([pod.team]):
                self._users[key] = users
            if not users[pod.team]:
                self._count(pod.team, Counter(), _amounts(self.claims.get(key)))

    def contents(self) -> object:
        return self.used

    def of_team(self, team: str, resource: str) -> int:
        return self.used[team][resource] if team in self.used else 0

    def by(self, pods: Iterable[Pod]) -> Counter[str]:
        """What these add to the count if they are pending, or would take from it if they are placed."""
        placed = Counter[tuple[str, str]]()
        for pod in pods:
            placed.update({(key, pod.team): int(pod.uid in self.cluster.pods) for key in _keys(pod)})
        alone = (key for (key, team), own in placed.items() if self._users.get(key, Counter())[team] == own)
        return sum((_amounts(self.claims.get(key)) for key in alone), Counter())

    def supply(self, resource: str) -> int:
        """How many devices the class selects."""
        classes, slices = self.cluster.store(DEVICE_CLASSES), self.cluster.store(RESOURCE_SLICES)
        if (device_class := classes.get(resource.removesuffix(SUFFIX))) is None:
            return 0
        if self._supply.get(resource, (None,))[0] != (versions := (classes.version, slices.version)):
            selectors = [compiled(each.cel.expression) for each in device_class.spec.selectors if each.cel]
            selected = {
                (spec.driver, spec.pool.name, device.name)
                for spec in (each.spec for each in slices.values())
                for device in spec.devices
                if all(selector.test(spec.driver, device) is True for selector in selectors)
            }
            self._supply[resource] = versions, len(selected)
        return self._supply[resource][1]
