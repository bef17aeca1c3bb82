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
from pathlib import Path
from threading import Thread
from urllib.parse import quote

from scheduler.kube.errors import CredentialsError
from scheduler.kube.kubeconfig import Target, User

REREAD_SECONDS = 60.0
_RETRY_SECONDS = 1.0  # a storm of 401s must not become a storm of plugin runs
_LONGEST_RETRY_SECONDS = 10.0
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
        self._failure, self._pause = "", _RETRY_SECONDS
        """Until a first load succeeds: what callers are told, and for how long after the next failure."""

    async def identity(self) -> Identity:
        """Raises `CredentialsError`. While one caller renews, the others go on with what there is."""
        if self._identity is not None and (self._clock() < self._due or self._loading.locked()):
            return self._identity
        async with self._loading:
            if self._clock() >= self._due:
                try:
                    self._identity = await self._load()
                except CredentialsError as error:
                    # What we have serves until it is rejected.
                    self._due = self._clock() + (_LONGEST_RETRY_SECONDS if self._identity else self._pause)
                    self._failure, self._pause = str(error), min(2 * self._pause, _LONGEST_RETRY_SECONDS)
            if self._identity is None:
                raise CredentialsError(self._failure)
            return self._identity

    async def renew(self, rejected: Identity) -> bool:
        """After a 401: whether there is now something else to try."""
        async with self._loading:
            if self._identity == rejected and self._clock() >= self._loaded_at + _RETRY_SECONDS:
                self._identity = await self._load()
            return self._identity != rejected

    async def _load(self) -> Identity:
        cluster, user = self.target.cluster, self.target.user
        try:
            secrets = _from_files(user)
            authority = _pem("certificate-authority", cluster.certificate_authority, cluster.certificate_authority_data)
            if (user.exec or user.auth_provider) and not secrets.token:
                issued = await _from_plugin(self.target, authority)
                secrets = _Secrets(issued.token, issued.certificate or secrets.certificate, issued.good_for)
        finally:
            self._loaded_at = self._clock()  # From its end, or all who waited for a slow plugin would run it again.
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


async def _from_plugin(target: Target, authority: bytes) -> _Secrets:
    """Runs in a thread that nothing waits for at exit, since a plugin may hang."""
    user = target.user
    name = user.exec.get("command") or user.auth_provider.get("name")
    result: Future[_Secrets] = Future()

    def run() -> None:
        if result.set_running_or_notify_cancel():
            try:
                result.set_result(_run_exec(target, authority) if user.exec else _run_auth_provider(target))
            except Exception as error:
                result.set_exception(CredentialsError(f"the credential plugin {name!r} failed: {error}"))

    Thread(target=run, name="credential-plugin", daemon=True).start()
    try:
        async with asyncio.timeout(None if user.exec else _PLUGIN_TIMEOUT_SECONDS):  # `run_plugin` has its own
            return await asyncio.wrap_future(result)
    except TimeoutError:
        raise CredentialsError(f"the credential plugin {name!r} took over {_PLUGIN_TIMEOUT_SECONDS:.0f} s") from None


def _run_exec(target: Target, authority: bytes) -> _Secrets:
    from scheduler.kube.exec_plugin import run_plugin

    issued = run_plugin(target.user.exec, target.cluster, authority)
    expiry, certificate = issued.expiry(), issued.client_certificate_data
    pem = f"{certificate}\n{issued.client_key_data}" if certificate else ""
    return _Secrets(issued.token or "", pem.encode(), math.inf if expiry is None else 0.8 * (expiry - time.time()))


def _run_auth_provider(target: Target) -> _Secrets:
    # Not the package's OIDC, which does not verify the issuer's certificate and saves no tokens.
    return _run_oidc(target) if target.user.auth_provider.get("name") == "oidc" else _run_packaged_provider(target.user)


def _run_oidc(target: Target) -> _Secrets:
    from scheduler.kube.oidc import id_token

    config, field = target.user.auth_provider.get("config", {}), "idp-certificate-authority"
    authority = _pem(field, config.get(field, ""), config.get(f"{field}-data", ""))
    token, good_for = id_token(config, target.user_origin, tls_context(authority, b"", verify=True))
    return _Secrets(token, good_for=good_for)


def _run_packaged_provider(user: User) -> _Secrets:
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
