"""An upper bound on how many members of a gang fit, which spares most hopeless tries and ranks the domains."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np

from scheduler.actions.cover import path_column
from scheduler.cache.arrays import Ints, Mask, Rows
from scheduler.cache.cluster import Cluster
from scheduler.cache.resources import LIMIT
from scheduler.framework.filtering import allowed_rows
from scheduler.framework.profile import Profile
from scheduler.objects.pod import Pod, share

_MOST_TERMS = 16
"""Of a gang's affinity and spreading, that tell its members apart."""
_PLENTY = 2**20


@dataclass(eq=False)
class Role:
    """Members that need the same of a node and of each other. Their labels often differ, by an index."""

    profile: Profile
    pods: list[Pod] = field(default_factory=list)

    def __post_init__(self) -> None:
        needs = (need for hook in self.profile.filter for need in hook.plugin.checked_needs(self.pods[0]))
        self.needs = [(resource, min(amount, LIMIT)) for resource, amount in needs]

    @property
    def has_devices(self) -> bool:
        return bool(self.pods[0].resource_claims) or any("/" in resource for resource, _ in self.needs)


class Level(NamedTuple):
    """Some roles, or all, keep to the nodes that have this label."""

    key: str
    value: str | None
    roles: Collection[Role] | None = None


Domain = tuple[Level, ...]
"""In labels, not rows, since nodes come and go while an attempt is paused."""


class Split(NamedTuple):
    """A way to divide the nodes into domains."""

    keys: tuple[str, ...]
    roles: Collection[Role] | None = None
    """Those that must keep to one, if not all."""
    firm: int = 0
    """So many of the first keys hold for all roles anyway."""

    def domain(self, path: Sequence[str | None]) -> Domain:
        """Nothing for a node that is in none."""
        if path[-1] is None or (self.firm and path[self.firm - 1] is None):
            return ()
        levels = enumerate(zip(self.keys, path, strict=True))
        return tuple([Level(key, value, None if depth < self.firm else self.roles) for depth, (key, value) in levels])


def _size(cluster: Cluster, pod: Pod, resource: str) -> float:
    largest = cluster.memo((_size, resource), lambda: float(cluster.resources[resource].divisor.max(initial=1)))
    return share(pod, resource) / largest


def dominant_resource(cluster: Cluster, pod: Pod) -> str:
    """Its GPUs or other devices, or else what it takes the greatest share of."""
    return max((*pod.requests, "pods"), key=lambda resource: ("/" in resource, _size(cluster, pod, resource)))


def size(cluster: Cluster, pod: Pod) -> float:
    """Its greatest share of the largest node."""
    return max((_size(cluster, pod, resource) for resource in pod.requests), default=0)


class Room:
    def __init__(self, pods: list[Pod], profiles: Mapping[str, Profile]) -> None:
        self._cluster = profiles[pods[0].scheduler_name].cluster
        wishes = dict.fromkeys(pod.constraints for pod in pods)
        named = [term.selector for own in wishes for term in own.affinity + own.anti_affinity]
        named += [spread.selector for own in wishes for spread in own.spread]
        selectors = list(islice(dict.fromkeys(named), _MOST_TERMS))
        alike: dict[Hashable, list[Pod]] = {}
        for pod in pods:
            selected = tuple([selector.matches(pod.labels) for selector in selectors])
            alike.setdefault((pod.scheduler_name, pod.constraints, *pod.requests.items(), selected), []).append(pod)
        self.roles = [Role(profiles[each[0].scheduler_name], each) for each in alike.values()]
        self.role_of = {pod.uid: role for role in self.roles for pod in role.pods}
        self._ties = list(islice(dict.fromkeys(term for own in wishes for term in own.affinity), _MOST_TERMS))
        self._rows: tuple[tuple[Role, Domain, int], Rows] | None = None

    def inside(self, role: Role, domain: Domain) -> Mask:
        """The rows with a node that the domain leaves to this role."""
        inside = np.zeros(self._cluster.size, dtype=np.bool_)
        inside[self._cluster.all_rows.index] = True
        for key, value, roles in domain:
            if roles is None or role in roles:
                column = self._cluster.label(key)
                inside &= column.codes == column.code_of.get(value, -1)
        return inside

    def rows(self, pod: Pod, domain: Domain) -> Rows:
        """Those that the domain leaves to a member."""
        role = self.role_of[pod.uid]
        if self._rows is None or self._rows[0] != (role, domain, self._cluster.node_version):
            self._rows = (role, domain, self._cluster.node_version), Rows(self.inside(role, domain).nonzero()[0])
        return self._rows[1]

    def own_node_first(self, pod: Pod, domain: Domain, node_name: str) -> tuple[Rows, Rows]:
        """That node if it is in the domain, and then the whole domain."""
        rows, row = self.rows(pod, domain), self._cluster.row_of.get(node_name, -1)
        own = rows.numbers[(at := rows.numbers.searchsorted(row)) : at + 1]
        return Rows(own if own.tolist() == [row] else own[:0]), rows

    def rarest_first(self) -> list[str]:
        """The resources that its members need. Fewer Pods have GPUs than have CPUs."""
        named = dict.fromkeys(resource for role in self.roles for resource, _ in role.needs)
        return sorted(named, key=lambda resource: ("/" not in resource, resource == "pods"))

    def allowed(self, role: Role) -> Mask:
        return allowed_rows(role.profile, role.pods[0])

    def slots(self, role: Role, domain: Domain, emptied: Mask | None = None, only: str = "") -> Ints:
        """For each row, at most how many of the role fit; on `emptied` rows, if they ran nothing else."""
        slots = (self.allowed(role) & self.inside(role, domain) if domain else self.allowed(role)) * _PLENTY
        for resource, amount in role.needs:
            if only in ("", resource):
                slots = np.minimum(slots, self._free(resource, emptied) // amount)
        return slots

    def _free(self, resource: str, emptied: Mask | None) -> Ints:
        column = self._cluster.resources[resource]
        return np.maximum(column.free if emptied is None else np.where(emptied, column.allocatable, column.free), 0)

    def within(self, domain: Domain, emptied: Mask | None = None) -> int:
        return sum(min(len(role.pods), int(self.slots(role, domain, emptied).sum())) for role in self.roles)

    def split(
        self, domain: Domain, by: Split, emptied: Mask | None, least: Mapping[str, int] | None = None
    ) -> Iterator[tuple[int, Domain]]:
        """Its parts, each with its bound: those that may hold the most first, then the tightest.

        One that has less than `least` of a resource that nodes list holds none.
        """
        column, roles = path_column(self._cluster, by.keys), by.roles
        codes, values = column.codes, column.values
        fits = np.zeros(len(values), dtype=np.int64)
        for role in self.roles:
            slots = self.slots(role, domain, emptied)
            sums = np.bincount(codes, slots, len(values)) if roles is None or role in roles else slots.sum()
            fits += np.minimum(sums, len(role.pods)).astype(np.int64)
        for resource, amount in (least or {}).items():
            if self._cluster.resources[resource].offered.any():
                fits[np.bincount(codes, self._free(resource, emptied), len(values)) < min(amount, LIMIT)] = 0
        commonest = max(roles or self.roles, key=lambda role: len(role.pods))
        spare = np.bincount(codes, self.slots(commonest, domain), len(values))
        # Where victims are needed, the part with the most free room needs the fewest.
        for code in np.lexsort((spare if emptied is None else -spare, -fits)).tolist():
            if (path := values[code]) is not None and (part := by.domain(path)):
                yield int(fits[code]), domain + part

    def ties(self) -> Iterator[Split]:
        """For each affinity of members for members: its topology key, and the roles that it draws together."""
        for term in self._ties:
            selected = [role for role in self.roles if term.selector.matches(role.pods[0].labels)]
            if selected:
                drawn = (role for role in self.roles if term in role.pods[0].constraints.affinity)
                yield Split((term.topology_key,), tuple(dict.fromkeys([*selected, *drawn])))
