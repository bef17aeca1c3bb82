"""Finds the API server and the user: in kubeconfig files, or in a Pod's service account.

The files are read here because importing the `kubernetes` package would take longer than the rest of start-up.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from scheduler.formats.yaml_text import YamlError, read_file, without_nulls
from scheduler.kube.errors import CredentialsError

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
MAX_BYTES = 16 << 20


class Cluster(msgspec.Struct, rename="kebab", kw_only=True, omit_defaults=True):
    server: str = ""
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: list[Any] = []


class User(msgspec.Struct, rename="kebab", kw_only=True):
    token: str = ""
    token_file: str = msgspec.field(name="tokenFile", default="")
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    username: str = ""
    password: str = ""
    as_user: str = msgspec.field(name="as", default="")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}
    exec: dict[str, Any] = {}
    auth_provider: dict[str, Any] = {}


class _Context(msgspec.Struct):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _Entry(msgspec.Struct):
    name: str = ""
    cluster: Cluster = msgspec.field(default_factory=Cluster)
    user: User = msgspec.field(default_factory=User)
    context: _Context = msgspec.field(default_factory=_Context)


class _File(msgspec.Struct, rename="kebab"):
    current_context: str = ""
    clusters: list[_Entry] = []
    users: list[_Entry] = []
    contexts: list[_Entry] = []


class Origin(NamedTuple):
    path: Path
    name: str


@dataclass(frozen=True)
class Target:
    """Where to connect and as whom. Every path in it is absolute."""

    cluster: Cluster
    user: User
    namespace: str = "default"
    user_origin: Origin | None = field(default=None, compare=False)
    """Where the user is written, and refreshed tokens are saved."""


def find_target(
    kubeconfig: str | Path | None = None,
    context: str | None = None,
    *,
    server: str | None = None,
    environ: Mapping[str, str] = os.environ,
    service_account: Path = SERVICE_ACCOUNT,
) -> Target:
    """The first of: `kubeconfig`, the files in $KUBECONFIG, ~/.kube/config, the Pod's service account.

    As with kubectl, an empty file that was not given by `kubeconfig` adds nothing.
    """
    if kubeconfig:
        if (given := _read(Path(kubeconfig))) is None:
            raise CredentialsError(f"kubeconfig {kubeconfig} is empty")
        return _from_files({Path(kubeconfig): given}, context, server)
    paths: list[Path] = []
    if listed := environ.get("KUBECONFIG"):
        paths = [Path(part) for part in listed.split(os.pathsep) if part and os.path.exists(part)]
        if not paths:
            raise CredentialsError(f"no file that KUBECONFIG names exists: {listed}")
    elif "HOME" in environ and os.path.exists(default := Path(environ["HOME"], ".kube", "config")):
        paths = [default]
    if files := {path: file for path in paths if (file := _read(path)) is not None}:
        return _from_files(files, context, server)
    if context:
        raise CredentialsError(f"there is no kubeconfig to look for the context {context!r} in")
    if host := environ.get("KUBERNETES_SERVICE_HOST"):
        address = f"[{host}]" if ":" in host else host
        return _in_cluster(
            server or f"https://{address}:{environ.get('KUBERNETES_SERVICE_PORT', 443)}", service_account
        )
    if server:
        return Target(Cluster(server=server), User())
    if paths:
        raise CredentialsError(f"no cluster to connect to: kubeconfig {os.pathsep.join(map(str, paths))} is empty")
    raise CredentialsError(
        "no cluster to connect to: give --kubeconfig, set KUBECONFIG, create ~/.kube/config, or run in a Pod"
    )


def _in_cluster(server: str, folder: Path) -> Target:
    if not os.path.exists(folder / "token"):
        raise CredentialsError(f"this Pod has no service account token in {folder}: set automountServiceAccountToken")
    namespace = folder / "namespace"
    return Target(
        Cluster(server=server, certificate_authority=str(folder / "ca.crt")),
        User(token_file=str(folder / "token")),
        namespace.read_text("utf-8").strip() if namespace.exists() else "default",
    )


def _from_files(by_path: dict[Path, _File], context: str | None, server: str | None) -> Target:
    files = by_path.values()
    where = "kubeconfig " + os.pathsep.join(map(str, by_path))

    def entry(noun: str, name: str) -> _Entry:
        """As with kubectl, the first file that has the name wins."""
        entries: list[_Entry] = [found for file in files for found in getattr(file, f"{noun}s")]
        for found in entries:
            if found.name == name:
                return found
        known = ", ".join(sorted({found.name for found in entries})) or "none"
        raise CredentialsError(f"{where} has no {noun} named {name!r} (it has: {known})")

    name = context or next((file.current_context for file in files if file.current_context), "")
    if not name:
        raise CredentialsError(f"{where} sets no current-context: set one, or give --context")
    chosen = entry("context", name).context
    cluster = entry("cluster", chosen.cluster).cluster
    cluster.server = server or cluster.server
    if not cluster.server:
        raise CredentialsError(f"{where}: the cluster {chosen.cluster!r} has no server")
    user = entry("user", chosen.user).user if chosen.user else User()
    homes = (path for path, file in by_path.items() for each in file.users if each.user is user)
    origin = next((Origin(path.absolute(), chosen.user) for path in homes), None)
    return Target(cluster, user, chosen.namespace or "default", origin)


def _read(path: Path) -> _File | None:
    """None if it is empty."""
    try:
        documents = read_file(path, MAX_BYTES, overrides="any").documents
        if not documents:
            return None
        if len(documents) > 1:
            raise CredentialsError(f"kubeconfig {path} holds several documents")
        file = msgspec.convert(without_nulls(documents[0].value), _File)
    except YamlError as error:
        raise CredentialsError(
            f"cannot read kubeconfig {path}: {str(error).removeprefix('cannot be read: ')}"
        ) from None
    except msgspec.ValidationError as error:
        raise CredentialsError(f"{path} is not a kubeconfig: {error}") from error
    _anchor(file, path.absolute().parent)
    return file


def _anchor(file: _File, folder: Path) -> None:
    """A relative path is relative to the file that it stands in."""

    def absolute(path: str) -> str:
        if "\0" in path:
            raise CredentialsError(f"the kubeconfig in {folder} names a file {path!r}, and no file can have this name")
        return path and str(folder / path)

    for entry in file.clusters:
        entry.cluster.certificate_authority = absolute(entry.cluster.certificate_authority)
    for user in (entry.user for entry in file.users):
        user.token_file = absolute(user.token_file)
        user.client_certificate = absolute(user.client_certificate)
        user.client_key = absolute(user.client_key)
        if os.sep in (command := str(user.exec.get("command", ""))):
            user.exec["command"] = absolute(command)
