"""etcd and kube-apiserver on loopback."""

from __future__ import annotations

import contextlib
import itertools
import json
import secrets
from pathlib import Path
from typing import Self

from scheduler.sandbox.api import Api, ApiError
from scheduler.sandbox.builders import Obj
from scheduler.sandbox.certificates import Authority
from scheduler.sandbox.processes import Nursery, SandboxError, free_port

_START_SECONDS = 180
_SYSTEM_NAMESPACES = ("default", "kube-system", "kube-public", "kube-node-lease")


class ControlPlane:
    """A context manager. There are no kubelets, so Pods are bound but never start."""

    def __init__(self, etcd: Path, apiserver: Path) -> None:
        self._etcd_path, self._apiserver_path = etcd, apiserver
        self.port = free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.token = secrets.token_hex(16)
        self._etcd_port = free_port()
        self._file_numbers = itertools.count()

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as cleanup:
            self.nursery = cleanup.enter_context(contextlib.closing(Nursery(in_memory=True)))
            self.dir = self.nursery.dir
            self.authority = Authority(self.dir)
            self.ca_path = self.authority.path
            self._certificate, self._key = self.authority.issue("kube-apiserver")
            self._tokens = self.write("tokens.csv", f'{self.token},admin,admin,"system:masters"\n')
            self.api = cleanup.enter_context(contextlib.closing(Api(self.port, self.ca_path, self.token)))
            self._start_etcd()
            self.start_apiserver()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def kubeconfig(self, user: Obj | None = None) -> Path:
        """For the admin, or for any `user` entry."""
        cluster = {"server": self.url, "certificate-authority": str(self.ca_path)}
        return self.write(
            "kubeconfig",
            {
                "apiVersion": "v1",
                "kind": "Config",
                "current-context": "sandbox",
                "clusters": [{"name": "sandbox", "cluster": cluster}],
                "users": [{"name": "sandbox", "user": {"token": self.token} if user is None else user}],
                "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
            },
        )

    def write(self, name: str, content: str | Obj) -> Path:
        """A new file that goes with the control plane. A dict is written as JSON."""
        path = self.dir / f"{next(self._file_numbers)}-{name}"
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
        return path

    def _start_etcd(self) -> None:
        clients, peers = f"http://127.0.0.1:{self._etcd_port}", f"http://127.0.0.1:{free_port()}"
        self._etcd = self.nursery.spawn(
            "etcd",
            [
                self._etcd_path,
                f"--data-dir={self.dir / 'etcd'}",
                f"--listen-client-urls={clients}",
                f"--advertise-client-urls={clients}",
                f"--listen-peer-urls={peers}",
                f"--initial-advertise-peer-urls={peers}",
                f"--initial-cluster=default={peers}",
            ],
        )

    def start_apiserver(self) -> None:
        """Start it, or start it again after it has ended, with the same port and objects."""
        self.apiserver = self.nursery.spawn(
            "kube-apiserver",
            [
                self._apiserver_path,
                f"--etcd-servers=http://127.0.0.1:{self._etcd_port}",
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none",
                f"--secure-port={self.port}",
                f"--tls-cert-file={self._certificate}",
                f"--tls-private-key-file={self._key}",
                f"--client-ca-file={self.ca_path}",
                f"--token-auth-file={self._tokens}",
                "--authorization-mode=RBAC",
                f"--service-account-key-file={self._key}",
                f"--service-account-signing-key-file={self._key}",
                "--service-account-issuer=https://kubernetes.default.svc",
                "--service-cluster-ip-range=10.96.0.0/16",
                # Each of these would wait for a controller that does not run here.
                "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection",
            ],
        )
        self.apiserver.wait_until(self._ready, "kube-apiserver to be ready", _START_SECONDS)

    def _ready(self) -> bool:
        if not self._etcd.alive():
            raise SandboxError(f"etcd exited:\n{self._etcd.tail()}")
        try:
            self.api.request("GET", "/readyz")
            return all(self.api.get(f"/api/v1/namespaces/{name}") for name in _SYSTEM_NAMESPACES)
        except (OSError, ApiError):
            return False
