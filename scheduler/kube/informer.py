"""Follows one kind of object: a paged LIST, then one WATCH after another."""

from __future__ import annotations

import asyncio
import random
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Any, Protocol

import msgspec

from scheduler.kube.client import PAGE_SIZE, Client, Page
from scheduler.kube.connection import Silence
from scheduler.kube.errors import ApiError, KubeError
from scheduler.kube.pacing import Backoff
from scheduler.kube.throttled_log import ThrottledLog
from scheduler.objects.meta import Kind

_APPLIED_BETWEEN_YIELDS = 250


class Sink(Protocol):
    """Called on the event loop. `raw` is a view of a much larger buffer: copy it to keep it."""

    def apply(self, kind: Kind[Any], obj: Any, raw: msgspec.Raw, /) -> None: ...

    def delete(self, kind: Kind[Any], uid: str, /) -> None: ...

    def unreadable(self, kind: Kind[Any], raw: msgspec.Raw, error: Exception, /) -> None: ...


@dataclass(frozen=True)
class WatchTiming:
    seconds: tuple[int, int] = (10, 16)
    """A watch is asked to last between these. Bookmarks are too rare to show that it is alive; its end does."""
    grace: float = 5.0
    """How late that end may be."""
    first_retry: float = 0.1
    longest_retry: float = 2.0
    look_for_custom_kind: float = 0.5
    look_for_built_in_kind: float = 10.0
    """That takes an upgrade of the API server, so there is less hurry."""


class _Version(msgspec.Struct, rename="camel", gc=False):
    uid: str = ""
    resource_version: str = ""


class _Header(msgspec.Struct, gc=False):
    metadata: _Version


class _Event(msgspec.Struct, gc=False):
    type: str
    object: msgspec.Raw


_decode_header = msgspec.json.Decoder(_Header).decode
_decode_event = msgspec.json.Decoder(_Event).decode


def resource_name(kind: Kind[Any]) -> str:
    """As kubectl and RBAC messages write it: `pods`, `csinodes.storage.k8s.io`."""
    group = kind.api_version.rpartition("/")[0]
    return f"{kind.plural}.{group}" if group else kind.plural


async def _one_ahead(pages: AsyncIterator[Page]) -> AsyncGenerator[Page, None]:
    """The server prepares the next page while this one is applied. The two take about as long."""
    coming = asyncio.ensure_future(anext(pages, None))
    try:
        while (page := await coming) is not None:
            coming = asyncio.ensure_future(anext(pages, None))
            yield page
    finally:
        coming.cancel()


class Informer:
    def __init__(
        self,
        client: Client,
        kind: Kind[Any],
        sink: Sink,
        *,
        on_current: Callable[[Informer], None],
        throttled_log: ThrottledLog,
        rng: random.Random,
        timing: WatchTiming,
    ) -> None:
        self.kind, self.resource = kind, resource_name(kind)
        self.synced = False
        """Its first LIST has been applied, or the server lacks the kind."""
        self.served = True
        self.half_applied = False
        """The sink holds a mixture of two moments, which never existed together."""
        self.behind_since: float | None = asyncio.get_running_loop().time()
        """None while the sink has every change but those that a live watch is about to bring."""
        self.forbidden: set[str] = set()
        """The verbs, of list and watch, that were denied when last tried."""
        self._client, self._sink, self._on_current = client, sink, on_current
        self._throttled_log, self._rng, self._timing = throttled_log, rng, timing
        self._now = asyncio.get_running_loop().time
        self._known: dict[str, str] = {}
        """UID to resourceVersion, of all that the sink was given."""
        self._version = ""
        """Where the next watch resumes. Empty when it takes a LIST."""
        self._doubts = 0
        """Rises with each `doubt`, so that an answer to a request from before it does not count."""
        self._goal: int | None = None
        self._interrupt: asyncio.Timeout | None = None
        self._list_seconds = self._lateness = 0.0
        self._due_to_end = 0.0

    def lag(self) -> float:
        """Seconds by which the sink may be out of date. A watch ends at a set time, so its lateness is the delay."""
        if self.behind_since is not None:
            return self._now() - self.behind_since
        return max(self._lateness, self._now() - self._due_to_end) if self._interrupt else 0.0

    def doubt(self) -> None:
        """Count as behind until every write that has finished by now is known to have been applied."""
        if not self.served:
            return
        self._doubts += 1
        self._goal = None
        if self.behind_since is None:
            self.behind_since = self._now()
            self._on_current(self)
        if self._interrupt is not None and not self._interrupt.expired():
            self._interrupt.reschedule(self._now())

    async def run(self) -> None:
        backoff = Backoff(self._timing.first_retry, self._timing.longest_retry, self._rng)
        while True:
            verb, began = "list", self._now()
            try:
                if self.kind.only_beside and not self.synced and not await self._client.serves(self.kind):
                    await self._wait_until_served()
                if self.behind_since is not None:
                    await self._catch_up()
                    self.forbidden.discard(verb)
                verb = "watch"
                if self.behind_since is None or self._goal is not None:
                    await self._watch()
                    self.forbidden.discard(verb)
            except KubeError as error:
                self.doubt()
                if self._now() - began > self._timing.longest_retry:
                    backoff.reset()
                await self._recover(verb, error, backoff)

    async def _recover(self, verb: str, error: KubeError, backoff: Backoff) -> None:
        if isinstance(error, Silence):
            self._client.drop_connections()
        status = error.status if isinstance(error, ApiError) else 0
        if status in (410, 504):  # too old for the server's history, or too new for a server that was restored
            self._version = ""
        with suppress(KubeError):
            if isinstance(error, ApiError) and await self._client.lacks(self.kind, error):
                await self._wait_until_served()
                await backoff.wait()
                return
        if status == 403:
            self.forbidden.add(verb)
        # A 429 is also how the server says for a moment that its cache of a new kind is still filling.
        if status != 410 and (status != 429 or self.lag() > self._timing.grace):
            self._throttled_log.add(f"cannot {verb} {self.resource}", error)
        await backoff.wait(error.retry_after)

    async def _wait_until_served(self) -> None:
        await self._replace(set(), [])
        self._version, self.served, self.synced = "", False, True
        self.forbidden.clear()
        self._become_current()
        built_in = all(resource_name(each).endswith(".k8s.io") for each in self.kind.only_beside or [self.kind])
        while not self.served:
            await asyncio.sleep(self._timing.look_for_built_in_kind if built_in else self._timing.look_for_custom_kind)
            with suppress(KubeError):
                self.served = await self._client.serves(self.kind)
        self.doubt()

    async def _catch_up(self) -> None:
        """Become current by a LIST, or, where that is dear, set the goal that the next watch has to pass."""
        doubts = self._doubts
        if len(self._known) > PAGE_SIZE and self._version.isdecimal():
            latest = await self._client.latest_version(self.kind)
            if doubts != self._doubts:
                return
            if latest.isdecimal() and int(latest) > int(self._version):
                self._goal = int(latest)
                return
            if latest == self._version:
                self._become_current()
                return
        await self._list()
        if doubts == self._doubts:
            self._become_current()

    async def _list(self) -> None:
        began, first, version = self._now(), not self._known and not self.synced, ""
        listed: set[str] = set()
        changed: list[msgspec.Raw] = []
        async with aclosing(_one_ahead(self._client.pages(self.kind))) as pages:
            async for page in pages:
                version = version or page.resource_version
                for count, raw in enumerate(page.items):
                    if count % _APPLIED_BETWEEN_YIELDS == 0:
                        await asyncio.sleep(0)
                    if first:  # nothing to compare with, so nothing need be held back
                        self._apply(raw)
                        continue
                    header = self._header(raw)
                    listed.add(header.uid)
                    if self._known.get(header.uid) != header.resource_version:
                        changed.append(raw.copy())
        if not first:
            await self._replace(listed, changed)
        self._version, self.synced, self._list_seconds = version, True, self._now() - began

    async def _replace(self, listed: set[str], changed: list[msgspec.Raw]) -> None:
        """Deletes go first, so that an object is gone before a new one takes its name."""
        self.half_applied = True
        for count, uid in enumerate(self._known.keys() - listed, 1):
            self._delete(uid)
            if count % _APPLIED_BETWEEN_YIELDS == 0:
                await asyncio.sleep(0)
        for count, raw in enumerate(changed, 1):
            self._apply(raw)
            if count % _APPLIED_BETWEEN_YIELDS == 0:
                await asyncio.sleep(0)
        self.half_applied = False

    async def _watch(self) -> None:
        seconds, doubts = self._rng.randint(*self._timing.seconds), self._doubts
        self._due_to_end = self._now() + seconds
        try:
            # Versions are shared by all kinds, so a quiet kind's watch may never pass the goal.
            async with asyncio.timeout(None if self._goal is None else self._list_seconds / 2) as self._interrupt:
                await self._client.watch(
                    self.kind, self._version, self._on_line, seconds=seconds, grace=self._timing.grace
                )
        except TimeoutError:
            if self._goal is not None and doubts == self._doubts:
                self._version, self._goal = "", None
            return
        finally:
            self._interrupt = None
        lateness = self._now() - self._due_to_end
        self._lateness = max(lateness, 0.0)
        if lateness < -1:  # the server is going down, or gave up on a reader that had fallen behind
            raise ApiError(503, "it ended the watch early")

    def _on_line(self, line: bytes) -> None:
        try:
            event = _decode_event(line)
        except (ValueError, RecursionError) as error:
            self._version = ""
            raise KubeError(f"the watch sent what is not an event: {error}") from error
        if event.type in ("ADDED", "MODIFIED"):
            version = self._apply(event.object)
        elif event.type == "ERROR":
            raise ApiError.from_body(0, bytes(event.object))
        else:
            header = self._header(event.object)
            version = header.resource_version
            if event.type == "DELETED" and header.uid in self._known:
                self._delete(header.uid)
        self._version = version or self._version
        if self._goal is not None and version.isdecimal() and int(version) >= self._goal:
            if self._interrupt is not None and not self._interrupt.expired():
                self._interrupt.reschedule(None)
            self._become_current()

    def _apply(self, raw: msgspec.Raw) -> str:
        """The object's resourceVersion. Whatever is wrong with one object, the others go on."""
        try:
            obj = self.kind.decode(raw)
            self._sink.apply(self.kind, obj, raw)
            meta: _Version = obj.metadata
        except Exception as error:
            self._sink.unreadable(self.kind, raw, error)
            meta = self._header(raw)
        self._known[meta.uid] = meta.resource_version
        return meta.resource_version

    def _delete(self, uid: str) -> None:
        del self._known[uid]
        self._sink.delete(self.kind, uid)

    def _become_current(self) -> None:
        self.behind_since, self._goal, self._lateness = None, None, 0.0
        self._on_current(self)

    @staticmethod
    def _header(raw: msgspec.Raw) -> _Version:
        try:
            return _decode_header(raw).metadata
        except (ValueError, RecursionError):
            return _Version()
