"""Leader election on a Lease, by client-go's rules, so that it can share one with kube-scheduler.

No two clocks are compared. A Lease has expired once this process has seen it unchanged for its whole duration.
"""

from __future__ import annotations

import asyncio
import math
import random
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec
import structlog

from scheduler.formats.moments import micro_stamp, seconds_stamp
from scheduler.kube.client import Client
from scheduler.kube.errors import ApiError, KubeError
from scheduler.kube.pacing import Backoff, wait_up_to
from scheduler.kube.throttled_log import ThrottledLog
from scheduler.objects.meta import Kind, Object

log = structlog.get_logger()

_VERBS = {"GET": "get", "PUT": "update", "POST": "create"}
_SHORTEST_WATCH_SECONDS = 2.0
"""One that ends sooner has failed, whatever its status."""


class LeaseLost(Exception):
    pass


@dataclass(frozen=True)
class LeaseSettings:
    namespace: str
    name: str
    identity: str
    duration: float = 15.0
    renew_deadline: float = 10.0
    retry_period: float = 2.0


class Elector:
    def __init__(
        self,
        client: Client,
        settings: LeaseSettings,
        *,
        throttled_log: ThrottledLog,
        rng: random.Random,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """`client` should have its connections to itself."""
        self.settings = settings
        self.missing_rights: list[str] = []
        self._client, self._throttled_log, self._rng, self._clock = client, throttled_log, rng, clock
        self._key = f"{settings.namespace}/{settings.name}"
        selector = f"metadata.name={settings.name}"
        self._kind = Kind("coordination.k8s.io/v1", "Lease", "leases", Object, True, field_selector=selector)
        self._path = self._kind.path(settings.namespace, settings.name)
        self._lease: dict[str, Any] = {}
        """As last read or written."""
        self._changed_at = -math.inf
        self._deadline = -math.inf
        """The renew deadline, counted from before the last successful write was sent."""
        self._news, self._has_seen = asyncio.Event(), asyncio.Event()

    def leading(self) -> bool:
        """Reads the clock, so it is right even just after the process was frozen."""
        return self._clock() < self._deadline

    async def try_acquire(self) -> bool:
        """One attempt to take or renew the Lease."""
        try:
            taken = await self._take()
        except KubeError as error:
            if not (isinstance(error, ApiError) and error.status == 409):  # someone else was quicker
                self._throttled_log.add(f"cannot take or renew the Lease {self._key}", error)
            await asyncio.sleep(min(error.retry_after, self.settings.retry_period))
            return False
        if taken or self._spec.get("holderIdentity"):
            self.missing_rights = []
        return taken

    async def acquire(self) -> None:
        announced = None
        while not self.leading() and not await self.try_acquire():
            if (holder := self._spec.get("holderIdentity")) and holder != announced:
                log.info("standing by", lease=self._key, leader=(announced := holder))
            pause = self.settings.retry_period * self._rng.uniform(1, 1.2)
            left = self._expiry() - self._clock()
            await self._sleep(min(pause, left + 0.002) if left > 0 else pause)
        log.info("became the leader", lease=self._key, identity=self.settings.identity)

    async def keep(self) -> None:
        """Renews until that fails, and then raises `LeaseLost`."""
        pause = self.settings.retry_period
        while True:
            await self._sleep(min(pause, self._deadline - self._clock()))
            renewed = False
            if self.leading():
                with suppress(TimeoutError):
                    async with asyncio.timeout(self._deadline - self._clock()):
                        renewed = await self.try_acquire()
            if not self.leading():
                self._deadline = -math.inf
                holder = self._spec.get("holderIdentity")
                if holder and holder != self.settings.identity:
                    raise LeaseLost(f"lost the Lease {self._key} to {holder}")
                raise LeaseLost(f"lost the Lease {self._key}: not renewed within {self.settings.renew_deadline:g} s")
            pause = self.settings.retry_period / (1 if renewed else 4)

    async def release(self) -> None:
        """Let a standby take over at once. The caller must have no write under way."""
        self._deadline = -math.inf
        try:
            self._see(await self._call("GET", self._path))
            if self._spec.get("holderIdentity") == self.settings.identity:
                now = micro_stamp(time.time())
                spec = {"holderIdentity": "", "leaseDurationSeconds": 1, "acquireTime": now, "renewTime": now}
                await self._call("PUT", self._path, {**self._lease, "spec": {**self._spec, **spec}})
                log.info("released the Lease", lease=self._key)
        except KubeError as error:
            self._throttled_log.add(f"cannot release the Lease {self._key}, which will expire instead", error)

    async def watch(self) -> None:
        """Cuts the wait short when someone else writes the Lease. It only hastens a read, so it may fail or lag."""
        backoff = Backoff(self.settings.retry_period / 4, 2 * self.settings.retry_period, self._rng)
        ours = msgspec.json.encode({"holderIdentity": self.settings.identity})[1:-1]

        def on_line(line: bytes) -> None:
            if line.startswith(b'{"type":"ERROR"'):
                raise KubeError("the server has ended the watch with an error")
            if line.startswith(b'{"type":"DELETED"') or (b'"spec"' in line and ours not in line):
                self._news.set()

        # With no version a watch asks for initial events, which a server on an older etcd refuses.
        await self._has_seen.wait()
        now, namespace = asyncio.get_running_loop().time, self.settings.namespace
        while True:
            began, version = now(), self._lease.get("metadata", {}).get("resourceVersion", "")
            try:
                await self._client.watch(self._kind, version, on_line, seconds=20, grace=5, namespace=namespace)
            except KubeError as error:
                await backoff.wait(error.retry_after)
            else:
                if now() - began < _SHORTEST_WATCH_SECONDS:
                    await backoff.wait()
                else:
                    backoff.reset()

    async def announce(self, component: str) -> None:
        """The Event that client-go writes on winning."""
        now, meta = time.time_ns(), self._lease["metadata"]
        about = {key: meta.get(key) for key in ("namespace", "name", "uid", "resourceVersion")}
        event = {
            "metadata": {"name": f"{self.settings.name[:230]}.{now:x}"},
            "involvedObject": {"apiVersion": self._kind.api_version, "kind": "Lease", **about},
            "type": "Normal",
            "reason": "LeaderElection",
            "message": f"{self.settings.identity} became leader",
            "source": {"component": component},
            "firstTimestamp": seconds_stamp(now / 1e9),
            "lastTimestamp": seconds_stamp(now / 1e9),
            "count": 1,
        }
        try:
            await self._client.request("POST", f"/api/v1/namespaces/{self.settings.namespace}/events", event)
        except KubeError as error:
            self._throttled_log.add("cannot write the LeaderElection Event", error)

    @property
    def _spec(self) -> dict[str, Any]:
        return self._lease.get("spec") or {}

    def _expiry(self) -> float:
        """When another holder's claim runs out."""
        if self._spec.get("holderIdentity") in (None, "", self.settings.identity):
            return -math.inf
        return self._changed_at + float(self._spec.get("leaseDurationSeconds") or self.settings.duration)

    async def _take(self) -> bool:
        if self.leading():  # most likely unchanged since the last renewal, which saves a read
            try:
                return await self._write(exists=True)
            except ApiError as error:
                if error.status not in (404, 409):
                    raise
        exists = True
        try:
            self._see(await self._call("GET", self._path))
        except ApiError as error:
            if error.status != 404:
                raise
            exists = False  # deleting a Lease does not stop its holder, so the last claim seen still stands
        if self._clock() < self._expiry():
            self._deadline = -math.inf
            return False
        return await self._write(exists=exists)

    async def _write(self, *, exists: bool) -> bool:
        settings, began, now = self.settings, self._clock(), micro_stamp(time.time())
        spec = {**self._spec, "leaseDurationSeconds": math.ceil(settings.duration), "renewTime": now}
        if spec.get("holderIdentity") != settings.identity:
            transitions = spec.get("leaseTransitions", 0) + 1 if self._spec else 0
            spec |= {"holderIdentity": settings.identity, "acquireTime": now, "leaseTransitions": transitions}
        if exists:
            self._see(await self._call("PUT", self._path, {**self._lease, "spec": spec}))
        else:
            created = {"metadata": {"name": settings.name}, "spec": spec}
            self._see(await self._call("POST", self._kind.path(settings.namespace), created))
        self._deadline = began + settings.renew_deadline
        return self.leading()

    async def _call(self, method: str, path: str, body: Any = None) -> dict[str, Any]:
        # Short enough that a silent connection leaves time for another try on a new one.
        patience = max(self.settings.renew_deadline / 3, min(1.0, self.settings.renew_deadline / 2))
        try:
            answer = await self._client.request(method, path, body, patience=patience, retries=0)
            return msgspec.json.decode(answer, type=dict[str, Any])
        except ValueError as error:
            raise KubeError(f"the answer is not a Lease: {error}") from error
        except ApiError as error:
            if error.status == 403:
                self.missing_rights = [f"{_VERBS[method]} leases.coordination.k8s.io {self._key}"]
            raise

    def _see(self, lease: dict[str, Any]) -> None:
        if lease.get("spec") != self._lease.get("spec"):
            self._changed_at = self._clock()
        self._lease = lease
        self._has_seen.set()

    async def _sleep(self, seconds: float) -> None:
        await wait_up_to(seconds, self._news)
        self._news.clear()
