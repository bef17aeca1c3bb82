"""The demo's control plane, with the schedulers and controllers that tests run against it."""

import json
import sys

from scheduler.sandbox import control_plane
from scheduler.sandbox.processes import Process
from scheduler.sandbox.programs import KUBERNETES_VERSION
from tests.sandbox.api import Api
from tests.sandbox.etcd import Checkpoint
from tests.sandbox.programs import program


class Guest(Process):
    """A program that a test has started."""

    @property
    def pid(self):
        return self.popen.pid

    def signal(self, number):
        self.popen.send_signal(number)

    def wait(self, timeout=60):
        """The exit code."""
        return self.popen.wait(timeout)

    def terminate(self, timeout=60):
        """Send SIGTERM and return the exit code."""
        self.popen.terminate()
        return self.wait(timeout)

    def wait_for_log(self, text, timeout=60):
        self.wait_until(lambda: text in self.log(), f"{text!r} in the log", timeout)


class ControlPlane(control_plane.ControlPlane):
    def __init__(self, version=KUBERNETES_VERSION):
        super().__init__(program("etcd"), program("kube-apiserver", version))
        self.version = version
        self.guests = []
        """What was started against the control plane since the last `wipe`."""

    def __enter__(self):
        super().__enter__()
        self.api = self.api_as(self.token)
        self._checkpoint = Checkpoint(self._etcd_port)
        return self

    def wipe(self):
        """End every guest, and put all objects back as they were at the start."""
        while self.guests:
            self.guests.pop().kill()
        self._checkpoint.restore()
        if not self.apiserver.alive():
            self.start_apiserver()

    def stop_apiserver(self):
        self.apiserver.kill()

    # Credentials

    def api_as(self, token):
        api = Api(self.port, self.ca_path, token)
        self._cleanup.callback(api.close)
        return api

    def kubeconfig(self, token=None, *, user=None):
        """For the admin, a token, or any `user` entry."""
        return super().kubeconfig({"token": token} if token else user)

    def service_account_token(self, name, namespace="default"):
        """A token for the ServiceAccount, which is created, with no rights, if it does not exist."""
        account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "namespace": namespace}}
        if self.api.find(account) is None:
            self.api.create(account)
        request = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {}}
        return json.loads(self.api.request("POST", f"{self.api.path(account)}/token", request))["status"]["token"]

    # Guests

    def spawn(self, name, argv, env=None, cwd=None):
        """Start any program, to be ended by `wipe` or with the control plane."""
        process = self.nursery.spawn(name, argv, env, cwd)
        self.guests.append(Guest(name, process.popen, process.log_path))
        return self.guests[-1]

    def start_controllers(self, names):
        """Those of kube-controller-manager, such as "persistentvolume-binder"."""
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
            ],
        )

    def start_berth(self, config=None, flags=(), *, kubeconfig=None, env=None):
        """Start `berth run`. It has the profile `berth` and no election, unless `config` says otherwise."""
        path = self.scheduler_config("berth", config, kubeconfig)
        argv = [sys.executable, "-P", "-m", "scheduler", "run", "--config", path, "--secure-port=0"]
        return self.spawn("berth", [*argv, *flags], env)

    def start_kube_scheduler(self, config=None, flags=(), *, kubeconfig=None):
        """As `start_berth`, with the profile `default-scheduler`."""
        path = self.scheduler_config("default-scheduler", config, kubeconfig)
        argv = [program("kube-scheduler", self.version), f"--config={path}", "--secure-port=0"]
        return self.spawn("kube-scheduler", [*argv, *flags])

    def scheduler_config(self, name, config=None, kubeconfig=None):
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
