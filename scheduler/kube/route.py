"""The way to one API server: direct or through a proxy, and with which name its certificate must have."""

from __future__ import annotations

import asyncio
import ipaddress
import os
import socket
import ssl
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import SplitResult, urljoin, urlsplit

from scheduler.kube.errors import CredentialsError, Unreachable
from scheduler.kube.kubeconfig import Cluster
from scheduler.kube.tunnel import PROXY_PORTS, open_tunnel

CONNECT_SECONDS = 10.0
_PORTS = {"https": 443, "http": 80}


class Route:
    def __init__(self, cluster: Cluster, environ: Mapping[str, str] = os.environ) -> None:
        url = _parse("server", cluster.server, "https", tuple(_PORTS))
        self.host = url.netloc.rpartition("@")[2]
        self.prefix = url.path.rstrip("/")
        self.server = f"{url.scheme}://{self.host}{self.prefix}"
        self._scheme, self._hostname, self._port = _origin(url)
        self._tls_name = cluster.tls_server_name or self._hostname
        proxy = cluster.proxy_url or proxy_from_environment(url.scheme, self._hostname, environ)
        self._proxy = _parse("proxy", proxy, "http", tuple(PROXY_PORTS)) if proxy else None
        self.compresses = not cluster.disable_compression and (bool(proxy) or not _is_loopback(self._hostname))
        """On loopback, gzip has no transfer to shorten."""

    def redirected(self, target: str, location: str) -> str | None:
        """What to request after a redirect from `target`. None if it leads away from this scheme, host and port."""
        with suppress(ValueError):
            url = urlsplit(urljoin(f"{self._scheme}://{self.host}{target}", location))
            if _origin(url) == (self._scheme, self._hostname, self._port):
                return (url.path or "/") + (url.query and f"?{url.query}")
        return None

    async def connect(self, protocol: asyncio.Protocol, tls: ssl.SSLContext, patience: float) -> None:
        loop = asyncio.get_running_loop()
        context, name = (tls, self._tls_name) if self._scheme == "https" else (None, None)
        through = f" through the proxy {self._proxy.hostname}" if self._proxy else ""
        try:
            async with asyncio.timeout(min(patience, CONNECT_SECONDS)):
                if self._proxy is None:
                    await loop.create_connection(
                        lambda: protocol, self._hostname, self._port, ssl=context, server_hostname=name
                    )
                    return
                async with open_tunnel(self._proxy, self._hostname, self._port, tls) as tunnel:
                    if context is None:
                        tunnel.set_protocol(protocol)
                    protocol.connection_made(await _secured(tunnel, protocol, context, name) if context else tunnel)
        except ssl.SSLCertVerificationError as error:
            raise CredentialsError(
                f"the certificate of the API server at {self.server} is not trusted ({error.verify_message}): "
                "check certificate-authority and tls-server-name in the kubeconfig"
            ) from error
        except (OSError, UnicodeError) as error:
            raise Unreachable(
                f"cannot reach the API server at {self.server}{through}: {failure_cause(error)}"
            ) from error


async def _secured(
    tunnel: asyncio.Transport, protocol: asyncio.Protocol, tls: ssl.SSLContext, name: str | None
) -> asyncio.Transport:
    try:
        secured = await asyncio.get_running_loop().start_tls(tunnel, protocol, tls, server_hostname=name)
    except TypeError as error:  # Python 3.11.7 and earlier stumble while they report a failure of TLS within TLS.
        raise (error.__context__ or error) from None
    if secured is None:
        raise ConnectionError
    return secured


def _origin(url: SplitResult) -> tuple[str, str, int]:
    return url.scheme, url.hostname or "", url.port or _PORTS.get(url.scheme, 0)


def _is_loopback(hostname: str) -> bool:
    try:
        return ipaddress.ip_address(hostname).is_loopback
    except ValueError:
        return hostname == "localhost"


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
