"""HTTP to one extender."""

from __future__ import annotations

import asyncio
import io
import os
import ssl
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import TypeVar
from urllib.parse import urlsplit

import aiohttp

from scheduler.config.model import extender_timeout
from scheduler.config.schema import ExtenderSection, ExtenderTLS
from scheduler.extenders.errors import ExtenderError
from scheduler.kube.credentials import tls_context
from scheduler.kube.errors import CredentialsError
from scheduler.kube.route import failure_cause, proxy_from_environment

_T = TypeVar("_T")

MOST_CALLS = 16
LARGEST_REPLY = 256 * 2**20
"""An extender without a node cache sends back whole Nodes."""
_FROM_A_PROXY = (502, 503, 504)


@dataclass
class _Call:
    may_send: Callable[[], bool]
    sent: bool = False


class Transport:
    """Raises ExtenderError if the TLS files cannot be used."""

    def __init__(self, section: ExtenderSection) -> None:
        url = urlsplit(section.url_prefix.rstrip("/"))
        self._prefix = url.geturl()
        self.url = url._replace(netloc=url.netloc.rpartition("@")[2]).geturl()
        """Without a password, so fit for messages."""
        self._section, self._seconds = section, extender_timeout(section)
        self._proxy = proxy_from_environment(url.scheme, url.hostname or "", os.environ) or None
        if self._proxy and "://" not in self._proxy:
            self._proxy = f"http://{self._proxy}"
        self._tls = section.tls_config or ExtenderTLS()
        self._secure = url.scheme == "https"
        self._pems: tuple[bytes, bytes] | None = None
        self._context: ssl.SSLContext | bool = True
        self._load_certificates()
        self._slots = asyncio.Semaphore(MOST_CALLS)
        self._session: aiohttp.ClientSession | None = None

    def _load_certificates(self) -> None:
        if not self._secure:
            return
        tls = self._tls
        try:
            authority = tls.ca_data or _read(tls.ca_file)
            certificate, key = tls.cert_data or _read(tls.cert_file), tls.key_data or _read(tls.key_file)
            pems = authority, certificate + b"\n" + key if certificate and key else b""
            if pems != self._pems:
                if tls.ca_file and not authority:
                    raise CredentialsError(f"{tls.ca_file} is empty")
                unverified = tls.insecure or (self._section.enable_https and not authority)
                self._context, self._pems = tls_context(*pems, verify=not unverified), pems
        except CredentialsError as error:
            # Files that are halfway through a rotation leave the last good ones in use.
            if self._pems is None:
                raise ExtenderError(f"the tlsConfig of the extender {self.url}: {error}") from None

    async def call(
        self, verb: str, request: bytes, read: Callable[[bytes], _T], may_send: Callable[[], bool] = lambda: True
    ) -> _T:
        """One POST. `may_send` is asked just before its bytes leave. Every failure is an ExtenderError."""
        url, call = f"{self.url}/{verb}", _Call(may_send)
        try:
            async with self._slots, asyncio.timeout(self._seconds):
                body = await self._post(verb, request, call)
        except TimeoutError:
            cause = "context deadline exceeded (Client.Timeout exceeded while awaiting headers)"
            raise ExtenderError(f'Post "{url}": {cause}', unanswered=call.sent) from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise ExtenderError(f'Post "{url}": {_cause(error)}', unanswered=call.sent) from None
        try:
            return read(body)
        except (ValueError, RecursionError) as error:
            raise ExtenderError(f"the reply of the extender at URL {url} cannot be read: {error}") from None

    async def _post(self, verb: str, request: bytes, call: _Call) -> bytes:
        self._load_certificates()
        async with self._open().post(
            f"{self._prefix}/{verb}",
            data=io.BytesIO(request),  # Written in pieces, with the loop free in between.
            ssl=self._context,
            server_hostname=self._tls.server_name if self._secure and self._tls.server_name else None,
            proxy=self._proxy,
            trace_request_ctx={"call": call},
        ) as response:
            where = f"extender at URL {self.url}/{verb}"
            if response.status != 200:
                message = f"failed {verb} with {where}, code {response.status}"
                raise ExtenderError(message, unanswered=response.status in _FROM_A_PROXY)
            body = bytearray()
            async for chunk in response.content.iter_any():
                body += chunk
                if len(body) > LARGEST_REPLY:
                    raise ExtenderError(f"the reply of the {where} is larger than {LARGEST_REPLY >> 20} MiB")
            return bytes(body)

    def _open(self) -> aiohttp.ClientSession:
        if self._session is None:
            trace = aiohttp.TraceConfig()
            trace.on_request_headers_sent.append(_before_sending)
            self._session = aiohttp.ClientSession(
                headers={"Content-Type": "application/json"},
                timeout=aiohttp.ClientTimeout(total=None),
                cookie_jar=aiohttp.DummyCookieJar(),
                trace_configs=[trace],
            )
        return self._session

    async def close(self) -> None:
        if self._session is not None:
            await self._session.close()


async def _before_sending(_: aiohttp.ClientSession, context: SimpleNamespace, __: object) -> None:
    call: _Call = context.trace_request_ctx["call"]
    if not call.may_send():
        raise ExtenderError("the call to the extender was held back: this scheduler is not sure of holding the Lease")
    call.sent = True


def _read(path: str) -> bytes:
    try:
        return Path(path).read_bytes() if path else b""
    except (OSError, ValueError) as error:
        raise CredentialsError(f"cannot read {path}: {failure_cause(error)}") from None


def _cause(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return f"its certificate is not trusted: {getattr(error.certificate_error, 'verify_message', '')}"
    if isinstance(error, aiohttp.ClientConnectorError):
        return failure_cause(error.os_error)
    if isinstance(error, aiohttp.ServerDisconnectedError):
        return "EOF"
    if isinstance(error, aiohttp.ClientResponseError):  # Its own text repeats the URL.
        return " ".join(error.message.split()) or "too many redirects"
    return failure_cause(error)
