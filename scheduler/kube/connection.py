"""One keep-alive HTTP/1.1 connection, on the llhttp parser.

A general client costs several times as much CPU a request, and cannot say whether a failed request was ever sent.
"""

from __future__ import annotations

import asyncio
import zlib
from collections.abc import Callable
from typing import cast

import msgspec
from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

from scheduler.kube.errors import NoAnswer


class Silence(NoAnswer):
    """The connection is open, as far as the kernel knows, and nothing comes."""


class Response(msgspec.Struct, gc=False):
    status: int
    body: bytes
    retry_after: float | None
    location: str


class Connection(asyncio.Protocol):
    """Carries one request at a time."""

    def __init__(self, on_lost: Callable[[Connection], object]) -> None:
        self.open = False
        self.used = False
        """It has carried a whole exchange, so the server may have closed it since."""
        self.heard_at = 0.0
        self._on_lost = on_lost
        self._loop = asyncio.get_running_loop()
        self._parser = HttpResponseParser(self)
        self._answer: asyncio.Future[Response] | None = None
        self._on_data: Callable[[bytes], None] | None = None
        self._chunks: list[bytes] = []
        self._retry_after: float | None = None
        self._status, self._location = 0, ""
        self._gzip: zlib._Decompress | None = None
        self._complete = self._keep_alive = self._delimited = False
        self._timer: asyncio.TimerHandle | None = None
        """It outlasts an exchange, since one for each would cost as much as parsing the answer."""
        self._timer_at = self._patience = 0.0

    async def exchange(
        self, request: bytes, patience: float, on_data: Callable[[bytes], None] | None = None
    ) -> Response:
        """Send `request` now, and give up once nothing has come for `patience` seconds.

        The body of a 200 goes to `on_data` as it arrives, if that is given. What `on_data` raises comes out here.
        """
        self._answer = self._loop.create_future()
        self._on_data, self._retry_after, self._status = on_data, None, 0
        self._location, self._gzip = "", None
        self._complete = self._delimited = False
        self.heard_at, self._patience = self._loop.time(), patience
        if self._timer is None or self._timer_at > self.heard_at + patience:
            self._set_timer(self.heard_at + patience)
        self._transport.write(request)
        try:
            return await self._answer
        except BaseException:
            self.abort()
            raise
        finally:
            self._answer = self._on_data = None

    def abort(self, error: Exception | None = None) -> None:
        if self._answer is not None and not self._answer.done():
            self._answer.set_exception(error or NoAnswer("the connection to the API server was dropped"))
        if self.open:
            self.open = False
            self._transport.abort()

    def _set_timer(self, at: float) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer, self._timer_at = self._loop.call_at(at, self._check_silence), at

    def _check_silence(self) -> None:
        if self._answer is None:
            self._timer = None
        elif (limit := self.heard_at + self._patience) - self._loop.time() > 0.005:
            self._set_timer(limit)
        else:
            self.abort(Silence(f"the API server sent nothing for {self._patience:.0f} s"))

    def _deliver(self) -> None:
        assert self._answer is not None
        if self._on_data is not None and self._status == 200:
            data = b"".join(self._chunks)
            self._chunks.clear()
            try:
                self._on_data(data)
            except Exception as error:
                self.abort(error)
        if self._complete and self._gzip is not None and not self._gzip.eof:
            self.abort(NoAnswer("the API server's compressed answer is cut short"))
        if self._complete and not self._answer.done():
            self._answer.set_result(Response(self._status, b"".join(self._chunks), self._retry_after, self._location))
            self._chunks.clear()
            self.used = True
            if not self._keep_alive:
                self.abort()

    # What asyncio calls.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport, self.open = cast(asyncio.Transport, transport), True

    def data_received(self, data: bytes) -> None:
        if self._answer is None or self._answer.done():  # a proxy's parting 408, say
            self.abort()
            return
        self.heard_at = self._loop.time()
        try:
            self._parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade) as error:
            self.abort(NoAnswer(f"the API server's answer is not HTTP: {error.__context__ or error}"))
        else:
            self._deliver()

    def eof_received(self) -> None:
        self.connection_lost(None)

    def connection_lost(self, exc: Exception | None) -> None:
        if exc is None and self._status and not self._delimited and self._answer and not self._answer.done():
            self._complete, self._keep_alive = True, False  # a body with no stated length ends with the connection
            self._deliver()
        self.abort(NoAnswer(f"the connection to the API server broke: {exc or 'closed by the other side'}"))
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        self._on_lost(self)

    # What the parser calls.

    def on_header(self, name: bytes, value: bytes) -> None:
        name = name.lower()
        if name in (b"content-length", b"transfer-encoding"):
            self._delimited = True
        elif name == b"retry-after" and value.isdigit():
            self._retry_after = float(value)
        elif name == b"location":
            self._location = value.decode(errors="replace").strip()
        elif name == b"content-encoding" and value.strip().lower() == b"gzip":
            self._gzip = zlib.decompressobj(16 + zlib.MAX_WBITS)

    def on_headers_complete(self) -> None:
        self._status = self._parser.get_status_code()

    def on_body(self, body: bytes) -> None:
        self._chunks.append(body if self._gzip is None else self._gzip.decompress(body))

    def on_message_complete(self) -> None:
        self._complete, self._keep_alive = self._status >= 200, self._parser.should_keep_alive()
