"""Each node's GPUs and each Pod's ask for them, in the same terms whether a device plugin or DRA serves them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

import numpy as np

from scheduler.cache.arrays import Ints
from scheduler.cache.cluster import Cluster
from scheduler.devices.book import Book, claim_name
from scheduler.gpus.devices import Devices
from scheduler.gpus.models import Floats, Request
from scheduler.objects.devices import MAX_DEVICES_PER_CLAIM, ExactRequest, ResourceClaim
from scheduler.objects.pod import Pod

ALL = -1
"""The count of a claim for every GPU of a node."""
_MOST_GPUS = 2**20
_MOST_SELECTORS = 4
"""Of a claim's request. Each may be slow, and any tenant can write them."""
_OTHER_NAMES = frozenset({"gpu.intel.com/i915", "gpu.intel.com/xe"})


class Ask(NamedTuple):
    gpus: int
    resource: str = ""
    """The extended resource, if it asks for one."""
    request: Request | None = None
    """Of its claim, or for the class that serves its resource."""


def names_gpus(resource: str) -> bool:
    return resource.endswith("/gpu") or resource in _OTHER_NAMES


def claim_keys(pod: Pod) -> list[str]:
    names = (claim_name(pod, entry) for entry in pod.resource_claims)
    return [f"{pod.namespace}/{name}" for name in dict.fromkeys(names) if name]


class Supply:
    """Call `catch_up` before reading it."""

    def __init__(self, cluster: Cluster, on_claim: Callable[[str], None]) -> None:
        """`on_claim` gets the key of each claim that comes or goes."""
        self._cluster, self._on_claim = cluster, on_claim
        self._book: Book | None = None
        self.devices: Devices | None = None
        self.version: Hashable = None
        """Changes with which GPUs there are, but not with their use."""
        self.vocabulary: tuple[frozenset[str], dict[str, str]] = frozenset(), {}
        """The classes that select GPUs, and the extended resources that those serve. An ask depends on both."""
        self.total: Floats = np.zeros(0, dtype=np.float32)
        self.exists = False
        self._resources: list[str] = []

    def catch_up(self) -> None:
        cluster = self._cluster
        # Only DynamicResources opens the book, since that has DRA's kinds watched. It may do so after this is made.
        if self._book is None and Book in cluster.ledgers:
            self._book = book = Book.of(cluster)
            self.devices = Devices(cluster, book.inventory)
            book.claims.listen(self._claim_changed)
        if self.devices is not None:
            self.devices.catch_up()
        if self.version != (version := (cluster.node_version, self.devices and self.devices.version)):
            self.version = version
            self._take_stock()

    def _claim_changed(self, old: ResourceClaim | None, new: ResourceClaim | None) -> None:
        if (claim := new or old) is not None and (old is None or new is None or old.spec != new.spec):
            self._on_claim(claim.key)

    def _take_stock(self) -> None:
        resources, devices = self._cluster.resources, self.devices
        self._resources = sorted(filter(names_gpus, set[str]().union(*resources.allocatable)))
        self.total = self._summed([resources[name].allocatable for name in self._resources], self._cluster.size)
        if devices is not None:
            self.total += devices.total
            inventory = devices.inventory
            classes = frozenset(name for name in inventory.classes.by_key if devices.has_any_of(name))
            self.vocabulary = classes, {name: each for name, each in inventory.served.items() if each in classes}
        self.exists = bool(self.total.any())

    def _summed(self, columns: Iterable[Ints], length: int) -> Floats:
        total = np.zeros(length, dtype=np.float32)
        for column in columns:
            total += np.minimum(np.maximum(column, 0), _MOST_GPUS)
        return total

    def traits(self) -> list[Ints]:
        """Columns in which two rows agree only if they have the same GPUs."""
        offered = [self._cluster.resources[name].allocatable for name in self._resources]
        return [*offered, self.total.astype(np.int64), *([self.devices.model_of] if self.devices else [])]

    def free_on(self, row: int) -> Hashable:
        """Equal for rows with the same traits and the same room on their GPUs. None where there is none."""
        free: list[float] = [max(self._cluster.resources.free(row, name), 0) for name in self._resources]
        if (devices := self.devices) is not None:
            free += (
                devices.whole.item(row),
                *(filter(None, devices.parts[:, row].tolist()) if devices.parts.size else ()),
            )
        return tuple(free) if any(free) else None

    def whole(self, rows: Ints) -> Floats:
        """For each, how many GPUs nobody uses."""
        whole = self._summed([self._cluster.resources[name].free.take(rows) for name in self._resources], len(rows))
        if self.devices is not None:
            whole += self.devices.whole.take(rows)
        return whole

    def parts(self, rows: Ints) -> Floats:
        return np.zeros((0, len(rows)), dtype=np.float32) if self.devices is None else self.devices.parts.take(rows, 1)

    def ask_of(self, pod: Pod, to_place: bool = False) -> Ask | None:
        """Several requests for GPUs count as so many of the first, and of alternatives the first that is for GPUs.

        A Pod `to_place` asks for no more than its claims lack, and its selectors are left to the Filter.
        """
        served = self.vocabulary[1]
        for name, amount in pod.requests.items():
            if name in served or names_gpus(name):
                return Ask(min(amount, _MOST_GPUS), name, Request(served[name]) if name in served else None)
        if not (pod.resource_claims and (requests := self._requests(pod, unallocated_only=to_place))):
            return None
        first, wants_all = requests[0], any(each.allocation_mode == "All" for each in requests)
        count = ALL if wants_all else sum(min(max(each.count, 1), MAX_DEVICES_PER_CLAIM) for each in requests)
        expressions = () if to_place else tuple(s.cel.expression for s in first.selectors[:_MOST_SELECTORS] if s.cel)
        capacity = tuple(sorted(first.capacity.requests.items())) if first.capacity else ()
        return Ask(count, "", Request(first.device_class_name, expressions, capacity))

    def _requests(self, pod: Pod, unallocated_only: bool) -> list[ExactRequest]:
        if (book := self._book) is None:
            return []
        found = []
        for claim in map(book.claims.get, claim_keys(pod)):
            if claim is None or (unallocated_only and book.allocation_of(claim) is not None):
                continue
            for request in claim.spec.devices.requests:
                options = (request.exactly,) if request.exactly else request.first_available
                found += [o for o in options if o.device_class_name in self.vocabulary[0] and not o.admin_access][:1]
        return found

    def shares(self, ask: Ask, rows: Ints) -> Floats:
        """For each, how much of one GPU it takes; 0 where the GPUs are not those that it asks for."""
        if ask.request is not None and self.devices is not None:
            shares = self.devices.shares(ask.request, rows)
        else:
            shares = np.zeros(len(rows), dtype=np.float32)
        if ask.resource in self._resources:
            shares[self._cluster.resources[ask.resource].offered.take(rows)] = 1
        return shares

    def counts(self, ask: Ask, rows: Ints) -> Floats | np.float32:
        """From how many GPUs it takes that share."""
        return self.total.take(rows) if ask.gpus == ALL else np.float32(ask.gpus)
