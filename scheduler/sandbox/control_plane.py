"""etcd and kube-apiserver on loopback, and the schedulers and controllers that run against them."""

from __future__ import annotations

import contextlib
import itertools
import json
import secrets
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Self

from scheduler.sandbox.api import Api, ApiError, Obj
from scheduler.sandbox.errors import SandboxError
from scheduler.sandbox.etcd import Checkpoint
from scheduler.sandbox.processes import Argument, Nursery, Process, free_port
from scheduler.sandbox.programs import KUBERNETES_VERSION, program

_START_SECONDS = 180
_SYSTEM_NAMESPACES = ("default", "kube-system", "kube-public", "kube-node-lease")


class ControlPlane:
    """A context manager. There are no kubelets, so Pods are bound but never start.

    `feature_gates` ("A=true,B=false") go to every Kubernetes program that it starts. `controllers` names those of
    kube-controller-manager to run, such as "persistentvolume-binder".
    """

    def __init__(
        self,
        *,
        version: str = KUBERNETES_VERSION,
        apiserver_flags: Iterable[str] = (),
        feature_gates: str = "",
        controllers: str = "",
    ) -> None:
        self.version = version
        self.port = free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.token = secrets.token_hex(16)
        self._etcd_port = free_port()
        self._apiserver_flags = list(apiserver_flags)
        self._gate_flags = [f"--feature-gates={feature_gates}"] if feature_gates else []
        self._controllers = controllers
        self.guests: list[Process] = []
        """What was started against the control plane since the last `wipe`."""
        self._file_numbers = itertools.count()

    def __enter__(self) -> Self:
        from scheduler.sandbox.certificates import Authority

        etcd = program("etcd")
        self._apiserver_path = program("kube-apiserver", self.version)
        with contextlib.ExitStack() as cleanup:
            self._nursery = cleanup.enter_context(contextlib.closing(Nursery(in_memory=True)))
            self.dir = self._nursery.dir
            self.authority = Authority(self.dir)
            self.ca_path = self.authority.path
            self._certificate, self._key = self.authority.issue("kube-apiserver")
            self._tokens = self.write("tokens.csv", f'{self.token},admin,admin,"system:masters"\n')
            self.api = cleanup.enter_context(contextlib.closing(self.api_as(self.token)))
            self._start_etcd(etcd)
            self.start_apiserver()
            self._checkpoint = Checkpoint(self._etcd_port)
            if self._controllers:
                self.start_controllers(self._controllers)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def wipe(self) -> None:
        """End every guest, and put all objects back as they were at the start."""
        while self.guests:
            self.guests.pop().kill()
        self._checkpoint.restore()
        if not self.apiserver.alive():
            self.start_apiserver()

    # Credentials

    def api_as(self, token: str) -> Api:
        return Api(self.port, self.ca_path, token)

    def kubeconfig(self, token: str | None = None, *, user: Obj | None = None, server: str | None = None) -> Path:
        """A kubeconfig for the admin, a token, or any `user` entry. `server` points it at a proxy."""
        cluster = {"server": server or self.url, "certificate-authority": str(self.ca_path)}
        return self.write(
            "kubeconfig",
            {
                "apiVersion": "v1",
                "kind": "Config",
                "current-context": "sandbox",
                "clusters": [{"name": "sandbox", "cluster": cluster}],
                "users": [{"name": "sandbox", "user": {"token": token or self.token} if user is None else user}],
                "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
            },
        )

    def service_account_token(self, name: str, namespace: str = "default") -> str:
        """A token for the ServiceAccount, which is created, with no rights, if it does not exist."""
        account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "namespace": namespace}}
        if self.api.find(account) is None:
            self.api.create(account)
        request = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {}}
        answer = json.loads(self.api.request("POST", f"{self.api.path(account)}/token", request))
        return str(answer["status"]["token"])

    def write(self, name: str, content: str | Obj) -> Path:
        """A new file that goes with the control plane. A dict is written as JSON."""
        path = self.dir / f"{next(self._file_numbers)}-{name}"
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
        return path

    # Guests

    def spawn(
        self, name: str, argv: Iterable[Argument], env: Mapping[str, str] | None = None, cwd: Path | None = None
    ) -> Process:
        """Start any program, to be ended by `wipe` or with the control plane."""
        self.guests.append(self._nursery.spawn(name, argv, env, cwd))
        return self.guests[-1]

    def start_controllers(self, names: str) -> Process:
        return self.spawn(
            "kube-controller-manager",
            [
                program("kube-controller-manager", self.version),
                f"--kubeconfig={self.kubeconfig()}",
                f"--controllers={names}",
                "--secure-port=0",
                "--leader-elect=false",
                "--kube-api-qps=500",
                "--kube-api-burst=500",
                "--pvclaimbinder-sync-period=1s",
                *self._gate_flags,
            ],
        )

    def start_berth(
        self,
        config: Obj | None = None,
        flags: Iterable[Argument] = (),
        *,
        kubeconfig: Path | None = None,
        env: Mapping[str, str] | None = None,
    ) -> Process:
        """Start `berth run`. It has the profile `berth` and no election, unless `config` says otherwise."""
        path = self.scheduler_config("berth", config, kubeconfig)
        argv = [sys.executable, "-P", "-m", "scheduler", "run", "--config", str(path), "--secure-port=0"]
        return self.spawn("berth", [*argv, *self._gate_flags, *flags], env)

    def start_kube_scheduler(
        self, config: Obj | None = None, flags: Iterable[Argument] = (), *, kubeconfig: Path | None = None
    ) -> Process:
        """As `start_berth`, with the profile `default-scheduler`."""
        path = self.scheduler_config("default-scheduler", config, kubeconfig)
        argv = [str(program("kube-scheduler", self.version)), f"--config={path}", "--secure-port=0"]
        return self.spawn("kube-scheduler", [*argv, *self._gate_flags, *flags])

    def scheduler_config(self, name: str, config: Obj | None = None, kubeconfig: Path | None = None) -> Path:
        """A KubeSchedulerConfiguration of the fields in `config`. A profile with no schedulerName gets `name`."""
        config = config or {}
        connection = {"kubeconfig": str(kubeconfig or self.kubeconfig()), **config.get("clientConnection", {})}
        return self.write(
            "config.json",
            {
                "apiVersion": "kubescheduler.config.k8s.io/v1",
                "kind": "KubeSchedulerConfiguration",
                "leaderElection": {"leaderElect": False},
                **config,
                "clientConnection": connection,
                "profiles": [{"schedulerName": name, **profile} for profile in config.get("profiles", [{}])],
            },
        )

    # The control plane itself

    def _start_etcd(self, path: Path) -> None:
        clients, peers = f"http://127.0.0.1:{self._etcd_port}", f"http://127.0.0.1:{free_port()}"
        self._etcd = self._nursery.spawn(
            "etcd",
            [
                path,
                f"--data-dir={self.dir / 'etcd'}",
                f"--listen-client-urls={clients}",
                f"--advertise-client-urls={clients}",
                f"--listen-peer-urls={peers}",
                f"--initial-advertise-peer-urls={peers}",
                f"--initial-cluster=default={peers}",
            ],
        )

    def stop_apiserver(self) -> None:
        self.apiserver.kill()

    def start_apiserver(self) -> None:
        """Start it, or start it again after `stop_apiserver`, with the same port and objects."""
        self.apiserver = self._nursery.spawn(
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
                *self._gate_flags,
                *self._apiserver_flags,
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
