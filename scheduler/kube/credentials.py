"""What a connection proves itself with, kept fresh as tokens and certificates rotate."""

from __future__ import annotations

import asyncio
import base64
import math
import os
import ssl
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from threading import Thread
from typing import Any
from urllib.parse import quote

import msgspec

from scheduler.kube.errors import CredentialsError
from scheduler.kube.kubeconfig import Target, User

REREAD_SECONDS = 60.0
_RETRY_SECONDS = 1.0  # a storm of 401s must not become a storm of plugin runs
_PLUGIN_TIMEOUT_SECONDS = 60.0


@dataclass(frozen=True)
class Identity:
    headers: bytes
    """Whole header lines."""
    tls: ssl.SSLContext
    """The same object until a certificate changes; connections made with another one are then out of date."""


@dataclass(frozen=True)
class _Secrets:
    token: str = ""
    certificate: bytes = b""
    """PEM, with its key."""
    good_for: float = REREAD_SECONDS


class Credentials:
    def __init__(self, target: Target, clock: Callable[[], float] = time.monotonic) -> None:
        self.target = target
        self._clock = clock
        self._identity: Identity | None = None
        self._pems: tuple[bytes, bytes] | None = None
        self._loaded_at = self._due = -math.inf
        self._loading = asyncio.Lock()

    async def identity(self) -> Identity:
        """Raises `CredentialsError`. While one caller renews, the others go on with what there is."""
        if self._identity is not None and (self._clock() < self._due or self._loading.locked()):
            return self._identity
        async with self._loading:
            if self._identity is None or self._clock() >= self._due:
                try:
                    self._identity = await self._load()
                except CredentialsError:
                    if self._identity is None:
                        raise
                    self._due = self._clock() + 10 * _RETRY_SECONDS  # what we have serves until it is rejected
            return self._identity

    async def renew(self, rejected: Identity) -> bool:
        """After a 401: whether there is now something else to try."""
        async with self._loading:
            if self._identity == rejected and self._clock() >= self._loaded_at + _RETRY_SECONDS:
                self._identity = await self._load()
            return self._identity != rejected

    async def _load(self) -> Identity:
        cluster, user = self.target.cluster, self.target.user
        self._loaded_at = self._clock()
        secrets = _from_files(user)
        if (user.exec or user.auth_provider) and not secrets.token:
            issued = await _from_plugin(self.target)
            secrets = _Secrets(issued.token, issued.certificate or secrets.certificate, issued.good_for)
        authority = _pem("certificate-authority", cluster.certificate_authority, cluster.certificate_authority_data)
        pems = authority, secrets.certificate
        if self._identity is not None and pems == self._pems:
            tls = self._identity.tls
        else:
            tls = tls_context(authority, secrets.certificate, verify=not cluster.insecure_skip_tls_verify)
        identity = Identity(_headers(user, secrets.token), tls)
        self._pems, self._due = pems, self._clock() + max(secrets.good_for, _RETRY_SECONDS)
        return identity


def _read(field: str, path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise CredentialsError(f"cannot read the {field} {path}: {error.strerror}") from error


def _pem(field: str, path: str, data: str) -> bytes:
    try:
        return base64.b64decode(data) if data else _read(field, path) if path else b""
    except ValueError as error:
        raise CredentialsError(f"{field}-data in the kubeconfig is not base64") from error


def _from_files(user: User) -> _Secrets:
    try:
        token = _read("token file", user.token_file).decode("utf-8-sig") if user.token_file else user.token
    except UnicodeError:
        raise CredentialsError(f"the token file {user.token_file} is not text in UTF-8") from None
    certificate = _pem("client-certificate", user.client_certificate, user.client_certificate_data)
    key = _pem("client-key", user.client_key, user.client_key_data)
    return _Secrets(token.strip(), certificate and certificate + b"\n" + key)


async def _from_plugin(target: Target) -> _Secrets:
    """Runs in a thread that nothing waits for at exit, since a plugin may hang."""
    user = target.user
    name = user.exec.get("command") or user.auth_provider.get("name")
    result: Future[_Secrets] = Future()

    def run() -> None:
        if result.set_running_or_notify_cancel():
            try:
                result.set_result(_run_exec(target) if user.exec else _run_auth_provider(user))
            except Exception as error:
                result.set_exception(CredentialsError(f"the credential plugin {name!r} failed: {error}"))

    Thread(target=run, name="credential-plugin", daemon=True).start()
    try:
        async with asyncio.timeout(_PLUGIN_TIMEOUT_SECONDS):
            return await asyncio.wrap_future(result)
    except TimeoutError:
        raise CredentialsError(f"the credential plugin {name!r} took over {_PLUGIN_TIMEOUT_SECONDS:.0f} s") from None


def _run_exec(target: Target) -> _Secrets:
    # Not through the package's loader, which only logs a plugin's failure and goes on as the anonymous user.
    from kubernetes.config.exec_provider import ExecProvider
    from kubernetes.config.kube_config import ConfigNode

    plugin = target.user.exec
    cluster = [ConfigNode("cluster", msgspec.to_builtins(target.cluster))] if plugin.get("provideClusterInfo") else []
    status: dict[str, Any] = ExecProvider(ConfigNode("exec", plugin), None, *cluster).run()
    certificate = status.get("clientCertificateData", "")
    if not status.get("token") and not certificate:
        raise ValueError("it returned neither a token nor a certificate")
    good_for = math.inf
    if expiry := status.get("expirationTimestamp"):
        good_for = 0.8 * (datetime.fromisoformat(expiry).timestamp() - time.time())
    pem = certificate and f"{certificate}\n{status.get('clientKeyData', '')}"
    return _Secrets(status.get("token", ""), pem.encode(), good_for)


def _run_auth_provider(user: User) -> _Secrets:
    from kubernetes.client import Configuration
    from kubernetes.config.kube_config import KubeConfigLoader

    # The loader writes refreshed tokens into `user.auth_provider`, where the next call finds them.
    loader = KubeConfigLoader(
        {
            "current-context": "it",
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "clusters": [{"name": "it", "cluster": {}}],
            "users": [{"name": "it", "user": {"auth-provider": user.auth_provider}}],
        }
    )
    settings = Configuration()
    loader.load_and_set(settings)
    header: str = settings.auth_settings().get("BearerToken", {}).get("value") or ""
    if not header:
        raise ValueError("it gave no token")
    return _Secrets(header.removeprefix("Bearer "))


def _headers(user: User, token: str) -> bytes:
    basic = user.username and "Basic " + base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
    headers = [
        ("Authorization", f"Bearer {token}" if token else basic),
        ("Impersonate-User", user.as_user),
        ("Impersonate-Uid", user.as_uid),
        *(("Impersonate-Group", group) for group in user.as_groups),
        *((f"Impersonate-Extra-{quote(k, safe='')}", v) for k, values in user.as_user_extra.items() for v in values),
    ]
    for name, value in headers:
        if not value.isprintable():
            raise CredentialsError(f"the value for the {name} header holds a line break or a control character")
    return "".join(f"{name}: {value}\r\n" for name, value in headers if value).encode()


def tls_context(authority: bytes, certificate: bytes, *, verify: bool) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # as in Go, an intermediate may be the trusted one
    try:
        if not verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        elif authority:
            context.load_verify_locations(cadata=authority.decode("ascii", "ignore"))
        else:
            context.load_default_certs()
    except (ssl.SSLError, ValueError) as error:
        raise CredentialsError("the certificate-authority holds no PEM certificate") from error
    if certificate:
        try:
            with private_file(certificate) as path:
                context.load_cert_chain(path, password="")
        except ssl.SSLError as error:
            raise CredentialsError("the client-certificate and client-key are not a matching PEM pair") from error
    return context


@contextmanager
def private_file(content: bytes) -> Iterator[str]:
    """The ssl module loads keys only from a path. A memfd gives one even under a read-only root."""
    in_memory = hasattr(os, "memfd_create") and os.path.isdir("/proc/self/fd")
    with open(os.memfd_create("key"), "wb") if in_memory else tempfile.NamedTemporaryFile() as file:
        file.write(content)
        file.flush()
        yield f"/proc/self/fd/{file.fileno()}" if in_memory else file.name
