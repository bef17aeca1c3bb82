"""DynamicResources: finds devices for a Pod's ResourceClaims, and writes the allocations before the Pod is bound."""

from __future__ import annotations

import uuid
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from scheduler.cache.arrays import Ints, Mask, Rows
from scheduler.devices import readiness
from scheduler.devices.allocator import STEP_BUDGET, STEPS_PER_SECOND, TIMED_OUT
from scheduler.devices.book import Book, Booking, bookings_of, claim_name, extended_owner
from scheduler.devices.errors import Blocked, ClaimError
from scheduler.devices.extended import Need, advertised, by_what_they_lack, claim_for, needs_of
from scheduler.devices.fullest import PackingProfiles
from scheduler.devices.results import allocations
from scheduler.devices.shortage import shortage
from scheduler.devices.survey import CANNOT_ALLOCATE, UNKNOWN, Survey, Surveys
from scheduler.devices.wants import name_claims
from scheduler.devices.writer import Writer
from scheduler.framework.context import Context
from scheduler.framework.diagnosis import Diagnosis
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Action, Hint, Plan, Plugin
from scheduler.framework.state import CycleState
from scheduler.framework.status import SKIP, Code, PluginError, Rejections, Status
from scheduler.objects.devices import (
    DEVICE_CLASSES,
    DEVICE_TAINT_RULES,
    MAX_PODS_PER_CLAIM,
    RESOURCE_CLAIMS,
    RESOURCE_SLICES,
    ResourceClaim,
)
from scheduler.objects.node import NODE, Node
from scheduler.objects.pod import Pod
from scheduler.objects.pod_schema import POD
from scheduler.rules.args import DynamicResourcesArgs
from scheduler.rules.node_masks import matching
from scheduler.rules.scoring import normalized

IN_USE = "resourceclaim in use"
NOT_AVAILABLE = "resourceclaim not available on the node"
NOT_SERVED = f"spec.resourceClaims needs the API {RESOURCE_CLAIMS.api_version}, which this cluster does not serve"
LEFT_BEHIND = "cannot schedule extended resource claim"

_LONGEST_ATTEMPT, _LONGEST_WITH_PAUSES = 1.0, 10.0
"""In seconds. The next attempt goes on from where this one stopped."""
_UNSEARCHED = Status.unresolvable("not searched for devices in time")


@dataclass(slots=True)
class _Attempt:
    in_time: Callable[[], bool]
    allocated: list[Booking] = field(default_factory=list)
    unallocated: list[ResourceClaim] = field(default_factory=list)
    needs: list[Need] = field(default_factory=list)
    """Of extended resources that a class serves."""
    unavailable: dict[str, ResourceClaim] = field(default_factory=dict)
    """The allocated claims that kept the Pod from a node."""
    searches: dict[frozenset[str], tuple[list[ResourceClaim], Survey]] = field(default_factory=dict)
    """By the extended resources that a node lacks: the claims to allocate there."""


class DynamicResources(Plugin):
    Args = DynamicResourcesArgs

    def __init__(self, args: DynamicResourcesArgs, context: Context) -> None:
        super().__init__(args, context)
        self._book = Book.of(self.cluster, context.gates, {})
        self._book.wake = partial(context.host.wake, self.name)
        self._inventory = self._book.inventory
        self._writer = Writer(self._book, context, args.binding_timeout_seconds)
        self._binding_timeout = args.binding_timeout_seconds
        # A budget of steps stands for the timeout, so that the answer does not depend on how busy the machine is.
        steps = min(STEP_BUDGET, int(args.filter_timeout_seconds * STEPS_PER_SECOND) or STEP_BUDGET)
        self._surveys = Surveys(self._inventory, self.cluster, steps)
        self._packing = self.cluster.share(PackingProfiles)

    def hints(self) -> Iterable[Hint]:
        yield Hint(RESOURCE_CLAIMS, test=_claim_helps)
        yield Hint(RESOURCE_SLICES)
        yield Hint(DEVICE_CLASSES)
        yield Hint(NODE, Action.UPDATE, _node_helps)
        yield Hint(POD, Action.DELETE, lambda pod, old, new: bool(bookings_of(old)))
        if self._inventory.features.taint_rules:
            yield from map(Hint, DEVICE_TAINT_RULES)

    def pre_enqueue(self, pod: Pod) -> Status | None:
        # A claim that can never come is not waited for in silence.
        if pod.resource_claims and self._book.claims.served:
            try:
                self._book.claims_of(pod)
            except Blocked as why:
                return Status.unresolvable(str(why))
        return None

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        served = self._inventory.served
        extended = bool(served) and not served.keys().isdisjoint(pod.requests)
        if not (pod.resource_claims or extended):
            return SKIP
        if not self._book.claims.served:
            return Status.unresolvable(NOT_SERVED)
        now = self.context.clock.now()
        self._book.expire(now)
        attempt = _Attempt(partial(self._is_in_time, state, now + _LONGEST_ATTEMPT))
        try:
            for claim in self._book.claims_of(pod):
                self._sort(pod, claim, attempt)
            if attempt.unallocated:
                self._search(attempt, pod, frozenset())
        except Blocked as why:
            return Status.unresolvable(str(why))
        except ClaimError as error:
            raise PluginError("Filter", self.name, str(error)) from None  # Where upstream comes upon it.
        if extended:
            attempt.needs = [need for need in needs_of(pod) if need.resource in served]
        state.scratch[self] = attempt
        return None

    def _is_in_time(self, state: CycleState, ends: float) -> bool:
        if state.patience is None:
            return self.context.clock.now() < ends
        if state.patience.spent >= _LONGEST_WITH_PAUSES:  # Another pause would keep the attempt from ever ending.
            return False
        state.patience.before_more_work()
        return True

    def _sort(self, pod: Pod, claim: ResourceClaim, attempt: _Attempt) -> None:
        if (allocation := self._book.allocation_of(claim)) is None:
            attempt.unallocated.append(claim)
        elif len(self._book.users_of(claim) - {pod.uid}) >= MAX_PODS_PER_CLAIM:
            raise Blocked(IN_USE)
        else:
            attempt.allocated.append(Booking(claim, allocation, is_new=claim.status.allocation is None))

    def _search(self, attempt: _Attempt, pod: Pod, lacking: frozenset[str]) -> tuple[list[ResourceClaim], Survey]:
        if (found := attempt.searches.get(lacking)) is None:
            claims = attempt.unallocated
            if needs := [need for need in attempt.needs if need.resource in lacking]:
                claims = [*claims, claim_for(pod, needs, self._inventory.served, self.context)]
            found = attempt.searches[lacking] = claims, self._surveys.of(claims)
        return found

    def _lacking(self, attempt: _Attempt, row: int) -> frozenset[str]:
        return frozenset(need.resource for need in attempt.needs if not advertised(self.context, need.resource)[row])

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections | None:
        """A what-if changes nothing: a nominated Pod has no devices yet, and a victim's belong to its claim."""
        attempt: _Attempt = state.scratch[self]
        if attempt.needs and pod.uid in self._book.extended:
            return Rejections.where(np.ones(len(nodes), dtype=np.bool_), Status.unresolvable(LEFT_BEHIND))
        codes, table = np.zeros(self.cluster.size, dtype=np.int64), [Status(), Status.unresolvable(NOT_AVAILABLE)]
        for booking in attempt.allocated:
            if (barred := self._barred(booking, nodes)).any():
                attempt.unavailable[booking.claim.key] = booking.claim
                codes[nodes.numbers[barred]] = 1
        if attempt.unallocated or attempt.needs:
            resources = sorted({need.resource for need in attempt.needs})
            for lacking, part in by_what_they_lack(self.context, nodes, resources):
                if attempt.unallocated or lacking:
                    found, statuses = self._allocatable(attempt, pod, lacking, part)
                    # Having too few devices is what upstream reports first.
                    codes[part.index] = np.where(found, found + len(table), codes[part.index])
                    table += statuses
        codes = codes[nodes.index]
        if _UNSEARCHED in table and codes.all():
            raise PluginError("Filter", self.name, f"{TIMED_OUT}; the search goes on at the next attempt")
        return Rejections(codes, table)

    def _barred(self, booking: Booking, rows: Rows) -> Mask:
        if self._failure(booking.claim):
            return np.ones(len(rows), dtype=np.bool_)
        if (selector := booking.allocation.node_selector) is None:
            return np.zeros(len(rows), dtype=np.bool_)
        selected: Mask = matching(self.cluster, selector)[rows.index]
        return ~selected

    def _failure(self, claim: ResourceClaim) -> str:
        if not self._inventory.features.binding_conditions:
            return ""
        return readiness.failure(claim, self.context.clock.wall(), self._binding_timeout)

    def _allocatable(
        self, attempt: _Attempt, pod: Pod, lacking: frozenset[str], rows: Rows
    ) -> tuple[Ints, list[Status]]:
        try:
            claims, survey = self._search(attempt, pod, lacking)
        except ClaimError:  # More extended resources than one claim can hold. A device plugin may still have them.
            return np.ones(len(rows), dtype=np.int64), [Status(), Status.unresolvable(CANNOT_ALLOCATE)]
        codes = survey.codes(rows, attempt.in_time)
        for code, status in enumerate(survey.statuses):
            if status.code is Code.ERROR and (codes == code).any():
                raise PluginError("Filter", self.name, name_claims(status.message, claims))
        if codes.min() == UNKNOWN:
            return np.where(codes == UNKNOWN, len(survey.statuses), codes), [*survey.statuses, _UNSEARCHED]
        return codes, survey.statuses

    def describe(self, state: CycleState, pod: Pod, row: int, reason: str) -> str:
        attempt: _Attempt | None = state.scratch.get(self)
        if attempt is None:
            return ""
        if reason == LEFT_BEHIND:
            return (
                f"claim {', '.join(self._book.extended[pod.uid])} is left from an earlier attempt, and will be deleted"
            )
        if reason == NOT_AVAILABLE:
            return "; ".join(
                self._failure(each.claim) or f"claim {each.claim.key} is allocated for {each.allocation.node_selector}"
                for each in attempt.allocated
                if self._barred(each, Rows.of(row)).any()
            )
        try:
            claims, survey = self._search(attempt, pod, self._lacking(attempt, row))
        except ClaimError as error:
            return str(error)
        return shortage(survey.wants, claims, survey.shelves_of(row), self._inventory, reason)

    def post_filter(self, state: CycleState, pod: Pod, diagnosis: Diagnosis) -> Plan | None:
        """Upstream's "no new claims to deallocate" and "still not schedulable" tell nothing, and are left out."""
        attempt: _Attempt | None = state.scratch.get(self)
        if attempt is None:
            return None
        for claim in attempt.unavailable.values():
            if claim.status.allocation is not None and self._book.users_of(claim) <= {pod.uid}:
                return _plan([partial(self._writer.deallocate, claim)], "deallocation of ResourceClaim completed")
        if left_behind := self._book.extended.get(pod.uid):
            writes = [partial(self._writer.delete, claim) for claim in left_behind.values()]
            return _plan(writes, "deletion of ResourceClaim completed")
        # What a failed binding reserved must not keep other Pods from freeing the claim.
        if reserved := [each.claim for each in attempt.allocated if each.claim.is_reserved_for(pod.uid)]:
            return _plan([partial(self._writer.unreserve, pod, claim) for claim in reserved])
        return None

    def score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints | int:
        """Prefers the nodes on which requests get earlier entries of their `firstAvailable`."""
        attempt: _Attempt | None = state.scratch.get(self)
        if attempt is None or not any(
            request.first_available for claim in attempt.unallocated for request in claim.spec.devices.requests
        ):
            return 0
        scores = np.zeros(self.cluster.size, dtype=np.int64)
        for lacking, part in by_what_they_lack(self.context, nodes, sorted({need.resource for need in attempt.needs})):
            if (found := attempt.searches.get(lacking)) is not None:
                scores[part.index] = found[1].preferences(part, attempt.in_time)
        return normalized(
            scores[nodes.index] + sum(each.claim.preference(each.allocation) for each in attempt.allocated)
        )

    def choose(self, state: CycleState, pod: Pod, row: int) -> tuple[Booking, ...] | None:
        attempt: _Attempt | None = state.scratch.get(self)
        if attempt is None:
            return None
        bookings, lacking = list(attempt.allocated), self._lacking(attempt, row)
        if attempt.unallocated or lacking:
            try:
                claims, survey = self._search(attempt, pod, lacking)
                picks = survey.picks(row, packed=self.context.spec.name in self._packing)
                made = allocations(survey.wants, claims, picks, self.cluster.names[row], self._new_uid)
            except ClaimError as error:
                raise PluginError("Reserve", self.name, str(error)) from None
            bookings += [Booking(claim, each, is_new=True) for claim, each in zip(claims, made, strict=True)]
        return tuple(bookings) or None

    def _new_uid(self) -> str:
        return str(uuid.UUID(int=self.context.random.getrandbits(128), version=4))

    def pre_bind_pre_flight(self, state: CycleState, pod: Pod, node_name: str) -> Status | None:
        if not (bookings := bookings_of(pod)):
            return SKIP
        waited_for = [each.claim.key for each in bookings if self._must_wait(each)]
        return Status(reasons=(f"the binding conditions of claim {', '.join(waited_for)}",)) if waited_for else None

    def _must_wait(self, booking: Booking) -> bool:
        return self._inventory.features.binding_conditions and readiness.must_wait(booking.allocation)

    async def pre_bind(self, state: CycleState, pod: Pod, node_name: str) -> Status | None:
        bookings = bookings_of(pod)
        try:
            claims = [await self._writer.reserve(pod, booking) for booking in bookings]
            if any(map(self._must_wait, bookings)):
                note = f"waiting for binding conditions for device on node {node_name}"
                self.context.host.note(pod, "BindingConditionsPending", note)
                await self._writer.wait_until_ready(claims)
        except ClaimError as error:
            return Status.error(str(error))
        return None


def _plan(writes: Sequence[Callable[[], Awaitable[None]]], *reasons: str) -> Plan:
    # Whatever rejected the Pod, it is worth another try once the claim has changed.
    return Plan(Status.unschedulable(*reasons), writes=writes, blockers=frozenset([DynamicResources.name]))


def _claim_helps(pod: Pod, old: ResourceClaim | None, new: ResourceClaim | None) -> bool:
    if old is not None and old.status.allocation not in (None, new and new.status.allocation):
        return True  # Its devices are free.
    if new is None:
        # Replicas wait together, so the Pod at hand need not be the one that left this claim behind.
        return old is not None and extended_owner(old) is not None
    if new.metadata.namespace != pod.namespace:
        return False
    # Any change to its own claim counts, since even a new label makes a write from PostFilter miss.
    return any(claim_name(pod, entry) == new.metadata.name for entry in pod.resource_claims)


def _node_helps(pod: Pod, old: Node, new: Node) -> bool:
    return old.labels != new.labels or old.allocatable != new.allocatable
