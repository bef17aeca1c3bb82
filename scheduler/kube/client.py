"""Requests to the API server, for the daemon, for plugins and for one-shot commands."""

from __future__ import annotations

import asyncio
import copy
import re
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import quote, urlencode

import msgspec

from scheduler.kube.connection import Response, Silence
from scheduler.kube.credentials import Credentials
from scheduler.kube.errors import ApiError, KubeError, NoAnswer, NotLeading, ReadOnly
from scheduler.kube.kubeconfig import find_target
from scheduler.kube.pacing import RateLimit
from scheduler.kube.pool import Pool
from scheduler.kube.route import Route
from scheduler.objects.meta import Kind

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_MERGE_PATCH = "application/strategic-merge-patch+json"
METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
"""An `accept` for callers that need no more of the answer than its metadata."""

PAGE_SIZE = 1000
_PATIENCE_SECONDS = 25.0
_LONGEST_RETRY_AFTER_SECONDS = 30.0
_MOST_REDIRECTS = 10
_REDIRECTS_OF_WRITES = (307, 308)
"""The others ask for a GET, whose success would pass for the write's."""
_REDIRECTS_OF_READS = (301, 302, 303, *_REDIRECTS_OF_WRITES)
_UNSAFE_IN_TARGET = re.compile(r"[^!-~]")


class Page(NamedTuple):
    items: list[msgspec.Raw]
    """Views of the whole page: copy one to keep it. Items of built-in kinds carry no `kind` or `apiVersion`."""
    resource_version: str


class _ListMeta(msgspec.Struct, rename="camel"):
    resource_version: str = ""
    next_page: str = msgspec.field(name="continue", default="")


class _List(msgspec.Struct):
    metadata: _ListMeta
    items: list[msgspec.Raw] | None = None


class _Resource(msgspec.Struct):
    name: str


class _Discovery(msgspec.Struct):
    resources: list[_Resource] | None = None


class Client:
    """Every failure is a `KubeError`. Use it as `async with Client.connect(...) as client`."""

    def __init__(self, credentials: Credentials, limit: RateLimit | None = None, *, read_only: bool = False) -> None:
        """With `read_only` it sends nothing but GET, and nor does any client that is made from it."""
        self.credentials, self._read_only = credentials, read_only
        self.limit = limit
        self.on_response: Callable[[str, str, str], None] | None = None
        """Told of every attempt: its status code, `<error>` or `<read-only>`, the host, and the method."""
        self._route = Route(credentials.target.cluster)
        self._pool = Pool(self._route)
        self._may_write: Callable[[], bool] | None = None

    @classmethod
    def connect(
        cls,
        kubeconfig: str | Path | None = None,
        context: str | None = None,
        *,
        server: str | None = None,
        read_only: bool = False,
    ) -> Self:
        """Reads the kubeconfig, found as `find_target` says, and sends nothing yet."""
        return cls(Credentials(find_target(kubeconfig, context, server=server)), read_only=read_only)

    @property
    def server(self) -> str:
        return self._route.server

    @property
    def host(self) -> str:
        return self._route.host

    @property
    def namespace(self) -> str:
        """That of the kubeconfig's context, or of the Pod that this runs in."""
        return self.credentials.target.namespace

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.drop_connections()
        await asyncio.sleep(0)  # sockets close on the loop's next turn

    def drop_connections(self) -> None:
        """Requests under way fail with `NoAnswer`; later ones connect afresh."""
        self._pool.drop_all()

    def fenced(self, may_write: Callable[[], bool]) -> Self:
        """A client on the same connections that asks `may_write` just before each write's bytes leave."""
        fenced = copy.copy(self)
        fenced._may_write = may_write
        return fenced

    def unlimited(self) -> Self:
        """A client on the same connections that takes no share in the rate limit."""
        unlimited = copy.copy(self)
        unlimited.limit = None
        return unlimited

    def apart(self) -> Client:
        """A client with connections of its own and no rate limit, which no other traffic can hold up."""
        client = Client(self.credentials, read_only=self._read_only)
        client.on_response = self.on_response
        return client

    async def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        content_type: str = JSON,
        *,
        accept: str = JSON,
        patience: float = _PATIENCE_SECONDS,
        retries: int = 10,
    ) -> bytes:
        """The body of a 2xx answer. `body` is bytes, or anything that encodes as JSON.

        A 429 is waited out, as Retry-After says, up to `retries` times. A write that may have landed is never sent
        again from here: the error's `definite` tells the caller.
        """
        payload = b"" if body is None else body if isinstance(body, bytes) else msgspec.json.encode(body)
        headers = f"Accept: {accept}\r\n"
        if payload or method != "GET":
            headers += f"Content-Type: {content_type}\r\nContent-Length: {len(payload)}\r\n"
        elif self._route.compresses:
            headers += "Accept-Encoding: gzip\r\n"
        while True:
            if self.limit is not None:
                await self.limit.wait()
            response = await self._send(method, path, headers, payload, patience)
            if response.status < 300:
                return response.body
            error = _failure(response)
            if retries <= 0 or not (error.status == 429 or (method == "GET" and error.retry_after)):
                raise error
            retries -= 1
            await asyncio.sleep(error.retry_after)

    async def get(self, path: str) -> Any:
        """The answer as plain dicts and lists."""
        return self._decode(await self.request("GET", path), Any)

    async def pages(self, kind: Kind[Any], namespace: str = "", *, size: int = PAGE_SIZE) -> AsyncIterator[Page]:
        """A consistent LIST. Raises a 410 `ApiError` if it outlasts the server's history."""
        next_page = ""
        while True:
            path = _query(kind, namespace, {"limit": size, "continue": next_page})
            page: _List = self._decode(await self.request("GET", path), _List)
            yield Page(page.items or [], page.metadata.resource_version)
            if not (next_page := page.metadata.next_page):
                return

    async def list(self, kind: Kind[Any], namespace: str = "") -> list[msgspec.Raw]:
        """Every object of `kind`, for `kind.decode`. Empty if it is optional and the server lacks it."""
        if kind.only_beside and not await self.serves(kind):
            return []
        try:
            return [item async for page in self.pages(kind, namespace) for item in page.items]
        except ApiError as error:
            if await self.lacks(kind, error):
                return []
            raise

    async def lacks(self, kind: Kind[Any], error: ApiError) -> bool:
        """Whether `error` means only that an optional kind is absent. Rights are checked first, so it may be a 403."""
        return kind.optional and (error.status == 404 or (error.status == 403 and not await self.serves(kind)))

    async def serves(self, kind: Kind[Any]) -> bool:
        if kind.only_beside:
            return any(await asyncio.gather(*map(self.serves, kind.only_beside)))
        try:
            body = await self.request("GET", kind.path().rpartition("/")[0])
        except ApiError as error:
            if error.status == 404:
                return False
            raise
        return any(resource.name == kind.plural for resource in self._decode(body, _Discovery).resources or ())

    async def latest_version(self, kind: Kind[Any]) -> str:
        """A resourceVersion that is no older than any write that has finished."""
        # With a selector the server would scan until it had a match.
        page: _List = self._decode(await self.request("GET", f"{kind.path()}?limit=1"), _List)
        return page.metadata.resource_version

    async def watch(
        self,
        kind: Kind[Any],
        version: str,
        on_line: Callable[[bytes], None],
        *,
        seconds: int,
        grace: float,
        namespace: str = "",
    ) -> None:
        """Pass on each event after `version` until the server ends the watch, which it is asked to after `seconds`.

        So a connection that is silent for `grace` seconds longer is dead, and `Silence` is raised.
        """
        unfinished: list[bytes] = []

        def on_data(data: bytes) -> None:
            *lines, rest = data.split(b"\n")
            if lines and unfinished:
                lines[0] = b"".join([*unfinished, lines[0]])
                unfinished.clear()
            if rest:
                unfinished.append(rest)
            for line in lines:
                if line:
                    on_line(line)

        query = {"watch": 1, "resourceVersion": version, "allowWatchBookmarks": "true", "timeoutSeconds": seconds}
        path = _query(kind, namespace, query)
        response = await self._send("GET", path, f"Accept: {JSON}\r\n", b"", seconds + grace, on_data)
        if response.status != 200:
            raise _failure(response)

    async def _send(
        self,
        method: str,
        path: str,
        headers: str,
        payload: bytes,
        patience: float,
        on_data: Callable[[bytes], None] | None = None,
    ) -> Response:
        """Follows redirects within the server only, so credentials and bodies go nowhere else."""
        if self._read_only and method != "GET":
            self._count("<read-only>", method)
            raise ReadOnly("not sent, because a shadow only reads")
        target = self._route.prefix + path
        for _ in range(_MOST_REDIRECTS + 1):
            response = await self._send_to(method, target, headers, payload, patience, on_data)
            followed = _REDIRECTS_OF_READS if method == "GET" else _REDIRECTS_OF_WRITES
            if response.status not in followed or not response.location:
                break
            if (moved := self._route.redirected(target, response.location)) is None:
                break
            target = moved
        return response

    async def _send_to(
        self,
        method: str,
        target: str,
        headers: str,
        payload: bytes,
        patience: float,
        on_data: Callable[[bytes], None] | None,
    ) -> Response:
        pool, host = self._pool, self._route.host
        target = _UNSAFE_IN_TARGET.sub(lambda found: quote(found[0], errors="replace"), target)
        head = f"{method} {target} HTTP/1.1\r\nHost: {host}\r\nUser-Agent: berth\r\n{headers}".encode()
        renewed = False
        while True:
            identity = await self.credentials.identity()
            try:
                connection = await pool.take(identity.tls, patience)
            except KubeError:
                self._count("<error>", method)
                raise
            # Nothing is awaited between this check and the write.
            if self._may_write is not None and method != "GET" and not self._may_write():
                pool.give_back(connection)
                raise NotLeading("not sent, because this scheduler is not the leader")
            try:
                response = await connection.exchange(
                    b"".join((head, identity.headers, b"\r\n", payload)), patience, on_data
                )
            except NoAnswer as error:
                self._count("<error>", method)
                if isinstance(error, Silence):
                    pool.drop_idle()  # whatever swallowed this connection has its neighbours too
                elif method == "GET" and on_data is None and connection.used:
                    continue  # the server closed it while it lay idle
                raise
            pool.give_back(connection)
            self._count(str(response.status), method)
            if response.status != 401 or renewed or not await self.credentials.renew(identity):
                return response
            renewed = True

    def _count(self, code: str, method: str) -> None:
        if self.on_response is not None:
            self.on_response(code, self._route.host, method)

    def _decode(self, body: bytes, shape: Any) -> Any:
        try:
            return msgspec.json.decode(body, type=shape)
        except (ValueError, RecursionError) as error:
            raise KubeError(f"{self.server} does not answer as a Kubernetes API server: {error}") from error


def _query(kind: Kind[Any], namespace: str, parameters: dict[str, Any]) -> str:
    parameters = {"fieldSelector": kind.field_selector, "labelSelector": kind.label_selector, **parameters}
    return f"{kind.path(quote(namespace, safe=''))}?{urlencode({k: v for k, v in parameters.items() if v})}"


def _failure(response: Response) -> ApiError:
    if response.location and response.status in _REDIRECTS_OF_READS:
        place = response.location.partition("?")[0][:300]  # A login page's query may hold a secret.
        return ApiError(response.status, f"its redirect to {place!r} is not followed: check the kubeconfig's server")
    error = ApiError.from_body(response.status, response.body)
    if response.retry_after is not None:
        error.retry_after = min(response.retry_after, _LONGEST_RETRY_AFTER_SECONDS)
    elif response.status == 429:
        error.retry_after = 1.0
    return error
