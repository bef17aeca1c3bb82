"""Runs the kubeconfig's `exec` plugin, which shares standard error, and at a terminal standard input, with Berth."""

from __future__ import annotations

import base64
import os
import subprocess
from datetime import datetime
from typing import Any, Literal

import msgspec

from scheduler.kube.kubeconfig import Cluster

_CLUSTER_EXTENSION = "client.authentication.k8s.io/exec"
_SECONDS_ALONE, _SECONDS_WITH_A_PERSON = 60.0, 600.0


class _Variable(msgspec.Struct):
    name: str
    value: Any = ""


class _Plugin(msgspec.Struct, rename="camel"):
    api_version: str
    command: str
    args: list[Any] = []
    env: list[_Variable] = []
    install_hint: str = ""
    interactive_mode: Literal["", "Never", "IfAvailable", "Always"] = ""
    provide_cluster_info: bool = False


class Issued(msgspec.Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: str | None = None

    def expiry(self) -> float | None:
        return datetime.fromisoformat(self.expiration_timestamp).timestamp() if self.expiration_timestamp else None


class _Answer(msgspec.Struct, rename="camel"):
    api_version: str
    status: Issued


def run_plugin(settings: dict[str, Any], cluster: Cluster, authority: bytes) -> Issued:
    """Blocks, and raises ValueError. `authority` is the cluster's, as PEM."""
    plugin = msgspec.convert(settings, _Plugin)
    interactive = plugin.interactive_mode != "Never" and os.isatty(0)
    if plugin.interactive_mode == "Always" and not interactive:
        raise ValueError("its interactiveMode is Always, and standard input is not a terminal")
    spec: dict[str, Any] = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(cluster, authority)
    request = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    variables = {each.name: str(each.value) for each in plugin.env}
    try:
        ended = subprocess.run(
            [plugin.command, *map(str, plugin.args)],
            env=os.environ | variables | {"KUBERNETES_EXEC_INFO": msgspec.json.encode(request).decode()},
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            timeout=_SECONDS_WITH_A_PERSON if interactive else _SECONDS_ALONE,
        )
    except FileNotFoundError:
        raise ValueError(f"it is not installed\n{plugin.install_hint}".strip()) from None
    except subprocess.TimeoutExpired as error:
        raise ValueError(f"it took over {error.timeout:.0f} s") from None
    if ended.returncode:
        raise ValueError(f"it ended with the exit code {ended.returncode}")
    return _issued(ended.stdout, plugin.api_version)


def _cluster_info(cluster: Cluster, authority: bytes) -> dict[str, Any]:
    extensions = (each for each in cluster.extensions if isinstance(each, dict))
    info = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": base64.b64encode(authority).decode(),
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
        "config": next((each.get("extension") for each in extensions if each.get("name") == _CLUSTER_EXTENSION), None),
    }
    return {field: value for field, value in info.items() if value}


def _issued(output: bytes, api_version: str) -> Issued:
    try:
        answer = msgspec.json.decode(output, type=_Answer)
    except ValueError as error:
        raise ValueError(f"what it printed is not an ExecCredential: {error}") from None
    if answer.api_version != api_version:
        raise ValueError(f"it answered in {answer.api_version!r}, and the kubeconfig asks for {api_version!r}")
    issued = answer.status
    if bool(issued.client_certificate_data) != bool(issued.client_key_data):
        raise ValueError("it returned only one of a certificate and its key")
    if not issued.token and not issued.client_certificate_data:
        raise ValueError("it returned neither a token nor a certificate")
    return issued
