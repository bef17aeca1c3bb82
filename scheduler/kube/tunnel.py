"""A stream to a host by way of an HTTP, HTTPS or SOCKS5 proxy, which also resolves the host's name."""

from __future__ import annotations

import asyncio
import base64
import ipaddress
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import lru_cache
from urllib.parse import SplitResult, unquote_to_bytes

PROXY_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}
_SOCKS, _NO_LOGIN, _PASSWORD, _CONNECT = 5, 0, 2, 1
_IPV4, _NAME, _IPV6 = 1, 3, 4
_SOCKS_FAILURES = {
    2: "its rules forbid it",
    3: "network is unreachable",
    4: "no route to host",
    5: "connection refused",
}


class _Handshake(asyncio.Protocol):
    """Not a StreamWriter, which would close the transport when it is dropped."""

    def __init__(self) -> None:
        self.reader = asyncio.StreamReader()

    def data_received(self, data: bytes) -> None:
        self.reader.feed_data(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self.reader.feed_eof()


@asynccontextmanager
async def open_tunnel(
    proxy: SplitResult, host: str, port: int, server_tls: ssl.SSLContext
) -> AsyncIterator[asyncio.Transport]:
    """Raises OSError. The block is to give the transport a protocol, and it is closed only if the block fails."""
    try:
        transport, handshake = await asyncio.get_running_loop().create_connection(
            _Handshake,
            proxy.hostname or "",
            proxy.port or PROXY_PORTS[proxy.scheme],
            ssl=_tls_for_proxy(server_tls) if proxy.scheme == "https" else None,
        )
    except ssl.SSLCertVerificationError as error:
        raise ConnectionError(f"the proxy's certificate is not trusted ({error.verify_message})") from error
    login = [unquote_to_bytes(proxy.username), unquote_to_bytes(proxy.password or "")] if proxy.username else []
    ask = _ask_socks if proxy.scheme.startswith("socks") else _ask_http
    try:
        try:
            await ask(transport, handshake.reader, host, port, login)
        except (EOFError, asyncio.LimitOverrunError) as error:
            raise ConnectionError(f"it does not answer as a proxy for {proxy.scheme}") from error
        yield transport
    except BaseException:
        transport.abort()
        raise


@lru_cache(maxsize=4)
def _tls_for_proxy(server_tls: ssl.SSLContext) -> ssl.SSLContext:
    """It trusts the system's roots as well as the cluster's, and has no client certificate to show."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = server_tls.check_hostname, server_tls.verify_mode
    context.verify_flags = server_tls.verify_flags
    context.load_default_certs()
    for authority in server_tls.get_ca_certs(binary_form=True):
        context.load_verify_locations(cadata=authority)
    return context


async def _ask_http(
    transport: asyncio.Transport, reader: asyncio.StreamReader, host: str, port: int, login: list[bytes]
) -> None:
    address = b"%b:%d" % (f"[{host}]".encode() if ":" in host else host.encode("idna"), port)
    header = b"Proxy-Authorization: Basic %b\r\n" % base64.b64encode(b":".join(login)) if login else b""
    transport.write(b"CONNECT %b HTTP/1.1\r\nHost: %b\r\n%b\r\n" % (address, address, header))
    status = (await reader.readuntil(b"\n")).decode(errors="replace").strip().partition(" ")[2]
    if not status.startswith("200"):
        raise ConnectionError(f"the proxy answered {status[:100]!r}")
    while (await reader.readuntil(b"\n")).strip():
        pass


async def _ask_socks(
    transport: asyncio.Transport, reader: asyncio.StreamReader, host: str, port: int, login: list[bytes]
) -> None:
    """RFC 1928, and RFC 1929 for the password."""
    methods = bytes([_NO_LOGIN, _PASSWORD] if login else [_NO_LOGIN])
    transport.write(bytes([_SOCKS]) + _counted(methods))
    version, method = await reader.readexactly(2)
    if version != _SOCKS:
        raise EOFError
    if method not in methods:
        raise ConnectionError("the proxy wants a login" + (" other than by password" if login else ""))
    if method == _PASSWORD:
        transport.write(b"\x01" + b"".join(map(_counted, login)))
        if (await reader.readexactly(2))[1]:
            raise ConnectionError("the proxy rejected the name or password")
    transport.write(bytes([_SOCKS, _CONNECT, 0]) + _socks_address(host) + port.to_bytes(2))
    _, failure, _, form = await reader.readexactly(4)
    if failure:
        raise ConnectionError(f"the proxy answered: {_SOCKS_FAILURES.get(failure, f'failure {failure}')}")
    length = {_IPV4: 4, _IPV6: 16}.get(form) or (await reader.readexactly(1))[0]
    await reader.readexactly(length + 2)  # The proxy's own address and port.


def _socks_address(host: str) -> bytes:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return bytes([_NAME]) + _counted(host.encode("idna"))
    return bytes([_IPV4 if address.version == 4 else _IPV6]) + address.packed


def _counted(field: bytes) -> bytes:
    if len(field) > 255:
        raise ConnectionError("SOCKS5 takes no name or password of over 255 bytes")
    return bytes([len(field)]) + field
