"""Connections to one API server: made directly or through a proxy, and kept for the next request."""

from __future__ import annotations

import asyncio
import base64
import ipaddress
import os
import socket
import ssl
from collections.abc import Mapping
from contextlib import suppress
from http.client import HTTPConnection, HTTPException
from urllib.parse import SplitResult, unquote, urlsplit

from scheduler.kube.connection import Connection
from scheduler.kube.errors import CredentialsError, Unreachable
from scheduler.kube.kubeconfig import Cluster

_CONNECT_SECONDS = 10.0
_IDLE_SECONDS = 30.0  # below the time after which load balancers forget a connection without a word


class Pool:
    def __init__(self, cluster: Cluster, environ: Mapping[str, str] = os.environ) -> None:
        url = _parse("server", cluster.server, "https", ("https", "http"))
        self.host = url.netloc.rpartition("@")[2]
        self.prefix = url.path.rstrip("/")
        self.server = f"{url.scheme}://{self.host}{self.prefix}"
        self._secure = url.scheme == "https"
        self._hostname, self._port = url.hostname or "", url.port or (443 if self._secure else 80)
        self._tls_name = cluster.tls_server_name or self._hostname
        proxy = cluster.proxy_url or proxy_from_environment(url.scheme, self._hostname, environ)
        self._proxy = _parse("proxy", proxy, "http", ("http",)) if proxy else None
        self._tls: ssl.SSLContext | None = None
        self._all: set[Connection] = set()
        self._idle: list[Connection] = []
        self._current: set[Connection] = set()
        """Those made with the present certificates."""

    async def take(self, tls: ssl.SSLContext, patience: float) -> Connection:
        if tls is not self._tls:
            self._tls = tls
            self._current.clear()
            self.drop_idle()
        now = asyncio.get_running_loop().time()
        while self._idle:
            connection = self._idle.pop()
            if connection.open and now - connection.heard_at < _IDLE_SECONDS:
                return connection
            connection.abort()
        connection = await self._connect(tls, min(patience, _CONNECT_SECONDS))
        if not connection.open:
            raise Unreachable(f"cannot reach the API server at {self.server}: it closed the connection at once")
        self._all.add(connection)
        if tls is self._tls:
            self._current.add(connection)
        return connection

    def give_back(self, connection: Connection) -> None:
        if connection.open and connection in self._current:
            self._idle.append(connection)
        else:
            connection.abort()

    def drop_idle(self) -> None:
        while self._idle:
            self._idle.pop().abort()

    def drop_all(self) -> None:
        self._idle.clear()
        for connection in list(self._all):
            connection.abort()

    def _forget(self, connection: Connection) -> None:
        self._all.discard(connection)
        self._current.discard(connection)

    async def _connect(self, tls: ssl.SSLContext, patience: float) -> Connection:
        loop, connection = asyncio.get_running_loop(), Connection(self._forget)
        context, name = (tls, self._tls_name) if self._secure else (None, None)
        try:
            async with asyncio.timeout(patience):
                if self._proxy:
                    tunnel = await asyncio.to_thread(self._tunnel, self._proxy, patience)
                    await loop.create_connection(lambda: connection, sock=tunnel, ssl=context, server_hostname=name)
                else:
                    await loop.create_connection(
                        lambda: connection, self._hostname, self._port, ssl=context, server_hostname=name
                    )
        except ssl.SSLCertVerificationError as error:
            raise CredentialsError(
                f"the certificate of the API server at {self.server} is not trusted ({error.verify_message}): "
                "check certificate-authority and tls-server-name in the kubeconfig"
            ) from error
        except (OSError, HTTPException, UnicodeError) as error:
            through = f" through the proxy {self._proxy.hostname}" if self._proxy else ""
            raise Unreachable(
                f"cannot reach the API server at {self.server}{through}: {failure_cause(error)}"
            ) from error
        return connection

    def _tunnel(self, proxy: SplitResult, patience: float) -> socket.socket:
        headers = {}
        if proxy.username:
            login = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}"
            headers["Proxy-Authorization"] = "Basic " + base64.b64encode(login.encode()).decode()
        tunnel = HTTPConnection(proxy.hostname or "", proxy.port or 80, timeout=patience)
        tunnel.set_tunnel(self._hostname, self._port, headers)
        tunnel.connect()
        connected: socket.socket = tunnel.sock
        return connected


def failure_cause(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "the connection timed out"
    if isinstance(error, socket.gaierror):
        return "its name does not resolve"
    if isinstance(error, ssl.SSLError):
        return f"the TLS handshake failed ({error.reason})"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno).lower()
    return str(error) or "the connection was closed"


def _parse(what: str, text: str, default_scheme: str, schemes: tuple[str, ...]) -> SplitResult:
    shown = text.rpartition("@")[2]  # without a password
    try:
        url = urlsplit(text if "://" in text else f"{default_scheme}://{text}")
        valid = url.hostname and url.port != 0 and text.isprintable() and " " not in text
    except ValueError:
        valid = False
    if not valid:
        raise CredentialsError(f"the {what} {shown!r} is not a URL")
    if url.scheme not in schemes:
        raise CredentialsError(f"the {what} {shown!r} uses {url.scheme}, and must use {' or '.join(schemes)}")
    return url


def proxy_from_environment(scheme: str, hostname: str, environ: Mapping[str, str]) -> str:
    """As kubectl reads HTTPS_PROXY and NO_PROXY: loopback is direct, and NO_PROXY takes domains and CIDRs."""

    def setting(name: str) -> str:
        return environ.get(name.upper()) or environ.get(name, "")

    for entry in ("localhost", "127.0.0.0/8", "::1", *setting("no_proxy").lower().split(",")):
        entry = entry.strip()
        entry = entry.partition(":")[0] if entry.count(":") == 1 else entry
        if entry == "*" or (entry and f".{hostname}".endswith("." + entry.lstrip("*."))):
            return ""
        with suppress(ValueError):
            if ipaddress.ip_address(hostname) in ipaddress.ip_network(entry, strict=False):
                return ""
    return setting(f"{scheme}_proxy")
