"""The claims of the cluster and the devices that they hold, whether or not the API server has been told yet."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from scheduler.cache.cluster import Cluster
from scheduler.devices.errors import Blocked
from scheduler.devices.inventory import Inventory
from scheduler.framework.gates import Gates
from scheduler.objects.devices import (
    EXTENDED_CLAIM_ANNOTATION,
    RESOURCE_CLAIMS,
    RESOURCE_SLICES,
    Allocation,
    ResourceClaim,
)
from scheduler.objects.pod import Pod
from scheduler.objects.pod_schema import PodClaim
from scheduler.rules.feeds import FedLedger, Feed, Waiters

PLUGIN = "DynamicResources"


class Booking(NamedTuple):
    """A claim that an assumed Pod is to use, and the allocation that it counts on. Its choice is a tuple of these."""

    claim: ResourceClaim
    """It has no UID if it stands for the Pod's extended resources, and is yet to be created."""
    allocation: Allocation
    is_new: bool
    """The allocation was not in the claim's status when it was chosen."""


class Sent(NamedTuple):
    """An allocation whose write may land, even if its Pod is forgotten.

    The write names the version of the claim that it is for, so any later version tells how it ended.
    """

    claim: ResourceClaim
    allocation: Allocation
    expires: float


def bookings_of(pod: Pod) -> tuple[Booking, ...]:
    return pod.choices.get(PLUGIN, ()) if pod.choices else ()


def identity(allocation: Allocation) -> tuple[tuple[str, ...], ...]:
    """What survives the API server's defaulting and its own spelling of quantities."""
    return tuple([(r.request, r.driver, r.pool, r.device, r.share_id) for r in allocation.devices.results])


class Book(FedLedger):
    """A claim holds the devices in its status, in the bookings of assumed Pods and in a write under way: each once."""

    def __init__(self, cluster: Cluster, gates: Gates, sent: dict[str, Sent]) -> None:
        super().__init__(cluster)
        self.inventory = Inventory(cluster, gates)
        self.claims = cluster.store(RESOURCE_CLAIMS)
        self.extended: dict[str, dict[str, ResourceClaim]] = {}
        """The claims that stand for extended resources, by the UID of their Pod and their key."""
        self.waiters = Waiters()
        self._sent = sent
        self._booked: dict[str, dict[str, Booking]] = {}
        """By the key of the claim and the UID of the Pod."""
        self._held: dict[str, list[Allocation]] = {}
        self.wake: Callable[[], object] = lambda: None
        """Called when a write that has not landed gives its devices back."""

    def feeds(self) -> Iterable[Feed]:
        yield self.inventory.classes, self.inventory.rules_changed
        yield self.cluster.store(RESOURCE_SLICES), self.inventory.replace_slice
        yield self.claims, self._claim_changed
        yield from ((rules, self.inventory.rules_changed) for rules in self.inventory.rules)

    # Reading

    def claims_of(self, pod: Pod) -> list[ResourceClaim]:
        """Each once. Raises Blocked while any of them is not there for the Pod."""
        found = {}
        for entry in pod.resource_claims:
            if (name := claim_name(pod, entry)) is None:
                raise Blocked(f'pod "{pod.key}": ResourceClaim not created yet')
            if not name:
                continue
            if (claim := self.claims.get(f"{pod.namespace}/{name}")) is None:
                raise Blocked(f'could not find ResourceClaim "{pod.namespace}/{name}"')
            if claim.metadata.deletion_timestamp is not None:
                raise Blocked(f'resourceclaim "{name}" is being deleted')
            if not entry.resource_claim_name and claim.controller_uid != pod.uid:
                raise Blocked(f"ResourceClaim {claim.key} was not created for pod {pod.key} (pod is not owner)")
            found[name] = claim
        return list(found.values())

    def allocation_of(self, claim: ResourceClaim) -> Allocation | None:
        """The one in its status, or else the one on its way there, which every Pod that shares the claim adopts."""
        if claim.status.allocation is not None:
            return claim.status.allocation
        if (sent := self._sent.get(claim.key)) is not None:
            return sent.allocation
        for booking in self._booked.get(claim.key, {}).values():
            if booking.is_new and booking.claim.metadata.uid == claim.metadata.uid:
                return booking.allocation
        return None

    def users_of(self, claim: ResourceClaim) -> set[str]:
        """The UIDs of those that have reserved it, or are about to."""
        return {consumer.uid for consumer in claim.status.reserved_for}.union(self._booked.get(claim.key, ()))

    # Assumed Pods

    def add(self, pod: Pod, row: int) -> None:
        for booking in bookings_of(pod):
            self._booked.setdefault(key := booking.claim.key, {})[pod.uid] = booking
            self._recount(key)

    def remove(self, pod: Pod, row: int) -> None:
        for booking in bookings_of(pod):
            booked = self._booked[key := booking.claim.key]
            del booked[pod.uid]
            if not booked:
                del self._booked[key]
            self._recount(key)

    def contents(self) -> object:
        inventory = self.inventory
        inventory.settle()
        return (
            self._booked,
            self.extended,
            {device: sorted((claim, r.share_id) for claim, r in held) for device, held in inventory.holders.items()},
            {key: (pool.counters, list(pool.items)) for key, pool in inventory.pools.items()},
        )

    # Writes under way

    def sending(self, sent: Sent) -> None:
        key = sent.claim.key
        if self._is_open(sent):
            self._sent.pop(key, None)  # The one that expires first comes first.
            self._sent[key] = sent
            self._recount(key)

    def is_sending(self, key: str) -> bool:
        return key in self._sent

    def not_sent(self, key: str) -> None:
        """The write has not landed, and never will."""
        if self._sent.pop(key, None) is not None and self._recount(key):
            self.wake()

    def expire(self, now: float) -> None:
        while self._sent and (oldest := next(iter(self._sent.values()))).expires <= now:
            self.not_sent(oldest.claim.key)

    def _is_open(self, sent: Sent) -> bool:
        """Whether the store has yet to show a version of the claim later than the one that was written to."""
        stored, base = self.claims.get(sent.claim.key), sent.claim.metadata
        if stored is None or stored.metadata.uid != base.uid:
            return False
        return stored.metadata.resource_version == base.resource_version or self.claims.is_news(sent.claim)

    # Keeping up

    def _claim_changed(self, old: ResourceClaim | None, new: ResourceClaim | None) -> None:
        either = new or old
        assert either is not None
        key = either.key
        if old is not None and (owner := extended_owner(old)):
            del self.extended[owner][key]
            if not self.extended[owner]:
                del self.extended[owner]
        if new is not None and (owner := extended_owner(new)):
            self.extended.setdefault(owner, {})[key] = new
        if (sent := self._sent.get(key)) is not None and not self._is_open(sent):
            self.not_sent(key)
        else:
            self._recount(key)
        self.waiters.notify(key)

    def _recount(self, key: str) -> bool:
        """Returns whether it gave any devices back."""
        stored, sent = self.claims.get(key), self._sent.get(key)
        found = [each.allocation for each in self._booked.get(key, {}).values() if each.is_new]
        if sent is not None:
            found.append(sent.allocation)
        if stored is not None and stored.status.allocation is not None:
            found.append(stored.status.allocation)
        held = self._held.pop(key, ())
        if not (found or held):
            return False
        wanted = {identity(each): each for each in {id(each): each for each in found}.values()}
        kept = []
        for allocation in held:
            if wanted.pop(identity(allocation), None) is None:
                self.inventory.release(key, allocation)
            else:
                kept.append(allocation)
        for allocation in wanted.values():
            self.inventory.hold(key, allocation)
        if kept or wanted:
            self._held[key] = [*kept, *wanted.values()]
        return len(kept) < len(held)


def claim_name(pod: Pod, entry: PodClaim) -> str | None:
    """For one of `spec.resourceClaims`. None until its claim is made from its template; empty if it needs none."""
    if entry.resource_claim_name:
        return entry.resource_claim_name
    made = (status.resource_claim_name or "" for status in pod.resource_claim_statuses if status.name == entry.name)
    return next(made, None)


def extended_owner(claim: ResourceClaim) -> str | None:
    """The UID of the Pod for whose extended resources it stands."""
    return claim.controller_uid if claim.metadata.annotations.get(EXTENDED_CLAIM_ANNOTATION) == "true" else None
