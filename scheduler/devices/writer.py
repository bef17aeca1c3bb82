"""Every write to a claim. Each names the version that it was decided on, so none lands on a claim that has changed."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import msgspec

from scheduler.devices import readiness
from scheduler.devices.book import Book, Booking, Sent, identity
from scheduler.devices.errors import ClaimError
from scheduler.devices.extended import needs_of
from scheduler.devices.protobuf import PROTOBUF, with_finalizer
from scheduler.framework.context import ApiFailure, Context
from scheduler.objects.devices import FINALIZER, RESOURCE_CLAIMS, Allocation, Consumer, ResourceClaim
from scheduler.objects.pod import Pod
from scheduler.objects.pod_schema import POD

_MERGE = "application/merge-patch+json"
_CONFLICT, _NOT_FOUND, _INVALID = 409, 404, 422
_TRIES = 8
_WATCH_PATIENCE = 120
_LATEST_LANDING = 300
"""How long an unanswered write holds its devices. The API server gives up on a request after a minute."""


_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class _Answer(NamedTuple):
    claim: ResourceClaim
    raw: bytes


class Writer:
    """What PreBind calls raises ClaimError, with a text for the Pod's message."""

    def __init__(self, book: Book, context: Context, binding_timeout: float) -> None:
        self._book, self._context, self._binding_timeout = book, context, binding_timeout
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        """Pods that share a claim take turns, or all but one of each round would meet a conflict."""

    async def reserve(self, pod: Pod, booking: Booking) -> ResourceClaim:
        """Allocates the claim if need be, and reserves it for the Pod."""
        claim = booking.claim if booking.claim.metadata.uid else await self._create(booking.claim)
        async with self._turns.setdefault(claim.key, asyncio.Lock()):
            claim = await self._reserve(pod, self._latest(claim), booking)
        if not booking.claim.metadata.uid:
            await self._tell_kubelet(pod, claim)
        return claim

    async def _reserve(self, pod: Pod, claim: ResourceClaim, booking: Booking) -> ResourceClaim:
        problem = ""
        for _ in range(_TRIES):
            _check(claim, booking)
            if claim.is_reserved_for(pod.uid):
                return claim
            users = (*claim.status.reserved_for, Consumer(resource="pods", name=pod.name, uid=pod.uid))
            try:
                if claim.status.allocation is not None:
                    doing = "add reservation to"
                    return (await self._patch(claim, status={"reservedFor": users})).claim
                doing = "add finalizer to"
                claim, raw = await self._with_finalizer(claim)
                _check(claim, booking)
                if claim.status.allocation is not None or FINALIZER not in claim.metadata.finalizers:
                    continue
                doing = "add allocation and reservation to"
                return await self._allocate(claim, raw, booking.allocation, users)
            except ApiFailure as failure:
                problem = f"{doing} claim {claim.key}: {failure}"
                if failure.status != _CONFLICT:
                    break
            claim = (await self._reload(claim)).claim
        raise ClaimError(problem)

    async def _with_finalizer(self, claim: ResourceClaim) -> _Answer:
        if FINALIZER in claim.metadata.finalizers:
            return await self._reload(claim)
        try:
            return await self._patch(claim, finalizers=(*claim.metadata.finalizers, FINALIZER))
        except ApiFailure as failure:
            if failure.status != _INVALID:
                raise
        request = self._context.api.request
        encoded = await request("GET", _path(claim), None, PROTOBUF)
        if FINALIZER.encode() not in encoded:
            await request("PUT", _path(claim), with_finalizer(encoded, FINALIZER), PROTOBUF)
        return await self._reload(claim)

    async def _allocate(
        self, claim: ResourceClaim, raw: bytes, allocation: Allocation, users: Sequence[Consumer]
    ) -> ResourceClaim:
        """A PUT costs the API server a fifth less than a patch, and keeps the nulls in opaque parameters."""
        was_in_doubt = self._book.is_sending(claim.key)
        self._book.sending(Sent(claim, allocation, self._context.clock.now() + _LATEST_LANDING))
        if self._book.inventory.features.binding_conditions:
            now = datetime.fromtimestamp(self._context.clock.wall(), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
            allocation = msgspec.structs.replace(allocation, allocation_timestamp=now)
        whole = _fields(raw)
        metadata, status = _fields(whole["metadata"]), _fields(whole.get("status", b"{}"))
        metadata.pop("managedFields", None)  # the server would decode them, and then use its own
        body = {**whole, "metadata": metadata, "status": {**status, "allocation": allocation, "reservedFor": users}}
        try:
            return (await self._call("PUT", f"{_path(claim)}/status", body)).claim
        except ApiFailure as failure:
            if 400 <= failure.status < 500 and failure.status != _CONFLICT and not was_in_doubt:
                self._book.not_sent(claim.key)
            raise

    async def wait_until_ready(self, claims: Sequence[ResourceClaim]) -> None:
        """For every binding condition of their devices. One failure ends the wait for all."""

        def is_ready() -> bool:
            current = [self._latest(claim) for claim in claims]
            for was, claim in zip(claims, current, strict=True):
                assert was.status.allocation is not None
                _check(claim, Booking(was, was.status.allocation, is_new=False))
                if problem := readiness.failure(claim, self._context.clock.wall(), self._binding_timeout):
                    raise ClaimError(problem)
            return not any(map(readiness.unmet, current))

        # Timestamps are in whole seconds. A second later, the next attempt is sure to see a timeout too.
        ends = [
            end + 1 - self._context.clock.wall()
            for claim in claims
            if readiness.unmet(claim) and (end := readiness.deadline(claim, self._binding_timeout))
        ]
        keys, seconds = [claim.key for claim in claims], min(ends, default=self._binding_timeout)
        if not await self._book.waiters.until(is_ready, keys, seconds):
            raise ClaimError("device binding timeout")

    async def unreserve(self, pod: Pod, claim: ResourceClaim) -> None:
        """The claim stays allocated. Raises ApiFailure."""
        others = [each for each in claim.status.reserved_for if each.uid != pod.uid]
        with _unless_overtaken():
            await self._patch(claim, status={"reservedFor": others or None})

    async def deallocate(self, claim: ResourceClaim) -> None:
        """Raises ApiFailure."""
        with _unless_overtaken():
            await self._patch(claim, status={"allocation": None, "reservedFor": None, "devices": None})

    async def delete(self, claim: ResourceClaim) -> None:
        """A claim for extended resources that an earlier attempt left behind. Raises ApiFailure."""
        with _unless_overtaken():
            if FINALIZER in claim.metadata.finalizers:
                await self._patch(claim, finalizers=[each for each in claim.metadata.finalizers if each != FINALIZER])
            await self._context.api.request("DELETE", _path(claim), {"preconditions": {"uid": claim.metadata.uid}})

    async def _create(self, claim: ResourceClaim) -> ResourceClaim:
        body = msgspec.to_builtins(claim) | {"apiVersion": RESOURCE_CLAIMS.api_version, "kind": RESOURCE_CLAIMS.kind}
        body["metadata"]["ownerReferences"][0]["blockOwnerDeletion"] = True
        try:
            made, _ = await self._call("POST", RESOURCE_CLAIMS.path(claim.metadata.namespace), body)
        except ApiFailure as failure:
            raise ClaimError(f"create claim for extended resources {claim.key}: {failure}") from None
        # Once the Pod is bound, only the store holds its devices, so the claim has to be there by then.
        stored = self._book.claims.by_uid
        if not await self._book.waiters.until(lambda: made.metadata.uid in stored, [made.key], _WATCH_PATIENCE):
            raise ClaimError(f"claim {made.key} was created, but the watch has not shown it")
        return made

    async def _tell_kubelet(self, pod: Pod, claim: ResourceClaim) -> None:
        requests = {request.name for request in claim.spec.devices.requests}
        mappings = [
            {"containerName": need.container, "resourceName": need.resource, "requestName": need.request}
            for need in needs_of(pod)
            if need.request in requests
        ]
        status = {
            "extendedResourceClaimStatus": {"requestMappings": mappings, "resourceClaimName": claim.metadata.name}
        }
        path = f"{POD.path(pod.namespace, pod.name)}/status"
        try:
            await self._context.api.request("PATCH", path, {"metadata": {"uid": pod.uid}, "status": status}, _MERGE)
        except ApiFailure as failure:
            raise ClaimError(f"update pod {pod.key} ExtendedResourceClaimStatus: {failure}") from None

    def _latest(self, claim: ResourceClaim) -> ResourceClaim:
        if (stored := self._book.claims.by_uid.get(claim.metadata.uid)) is None:
            raise ClaimError(f"claim {claim.key} got deleted in the meantime")
        return claim if self._book.claims.is_news(claim) else stored

    async def _reload(self, claim: ResourceClaim) -> _Answer:
        try:
            found = await self._call("GET", _path(claim))
        except ApiFailure as failure:
            raise ClaimError(f"get updated claim {claim.key} after conflict: {failure}") from None
        if found.claim.metadata.uid != claim.metadata.uid:
            raise ClaimError(f"claim {claim.key} got deleted in the meantime")
        return found

    async def _patch(self, claim: ResourceClaim, status: Any = None, **metadata: Any) -> _Answer:
        body = {"metadata": {"resourceVersion": claim.metadata.resource_version, **metadata}}
        if status is None:
            return await self._call("PATCH", _path(claim), body, _MERGE)
        return await self._call("PATCH", f"{_path(claim)}/status", body | {"status": status}, _MERGE)

    async def _call(self, method: str, path: str, body: Any = None, content_type: str = "application/json") -> _Answer:
        raw = await self._context.api.request(method, path, body and msgspec.json.encode(body), content_type)
        self._context.host.saw(RESOURCE_CLAIMS, raw)
        return _Answer(RESOURCE_CLAIMS.decode(raw), raw)


def _check(claim: ResourceClaim, booking: Booking) -> None:
    """That the claim is still as the Pod's node was chosen for."""
    if claim.metadata.deletion_timestamp is not None:
        raise ClaimError(f"claim {claim.key} got deleted in the meantime")
    if (actual := claim.status.allocation) is None:
        if not booking.is_new:
            raise ClaimError(f"claim {claim.key} got deallocated in the meantime")
    elif identity(actual) != identity(booking.allocation) or actual.node_selector != booking.allocation.node_selector:
        raise ClaimError(f"claim {claim.key} got allocated elsewhere in the meantime")


@contextlib.contextmanager
def _unless_overtaken() -> Iterator[None]:
    """A claim that has changed or gone wakes its Pod, which then decides afresh."""
    try:
        yield
    except ApiFailure as failure:
        if failure.status not in (_CONFLICT, _NOT_FOUND):
            raise


def _path(claim: ResourceClaim) -> str:
    return RESOURCE_CLAIMS.path(claim.metadata.namespace, claim.metadata.name)
