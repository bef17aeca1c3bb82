"""Stands in for the kubelet: runs a Pod's container as a process, from nothing but what the API server holds."""

import json
import os
import re
import shutil
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from scheduler.sandbox.processes import free_port
from tests.install.support import NAMESPACE, ROOT
from tests.sandbox.plane import Guest
from tests.serve.web import call, total


@dataclass
class Image:
    """By default, the checkout."""

    entrypoint: list = field(default_factory=lambda: [sys.executable, "-P", "-m", "scheduler"])
    env: dict = field(default_factory=lambda: {"PYTHONPATH": ROOT})
    launcher: list = field(default_factory=list)
    """What changes the user."""

    def argv(self, args, env=None):
        """Nothing of the caller's environment gets in."""
        variables = [f"{name}={value}" for name, value in (self.env | (env or {})).items()]
        return [*self.launcher, shutil.which("env"), "-i", *variables, *self.entrypoint, *args]


@dataclass
class Container:
    process: Guest
    port: int
    token: str
    """May read /metrics."""
    root: Path

    def metric(self, name, **labels):
        answer = call(self.port, "/metrics", self.token)
        assert answer.code == 200, answer.text
        return total(answer.text, name, **labels) or 0

    def leads(self):
        return self.metric("leader_election_master_status") == 1

    def assert_never_refused(self, warnings=()):
        assert self.metric("rest_client_requests_total") > 0
        assert self.metric("rest_client_requests_total", code="403") == 0
        logged = [line for line in self.process.log().splitlines() if re.search(r" (WARN\w*|ERROR) ", line)]
        assert len(logged) == len(warnings) and all(map(str.__contains__, logged, warnings)), logged


class Kubelet:
    def __init__(self, plane, folder, image=None):
        self._plane, self._folder, self._image = plane, folder, image or Image()

    def run_release(self, name="berth"):
        """One replica of the Deployment, with no controller."""
        template = self._plane.api.get(f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments/{name}")["spec"]["template"]
        template["metadata"] |= {"generateName": f"{name}-", "namespace": NAMESPACE}
        return self.run(self._plane.api.create({"apiVersion": "v1", "kind": "Pod", **template}))

    def run(self, pod):
        """Returns once the Pod's probes pass and it is marked ready."""
        (spec,) = pod["spec"]["containers"]
        root, port = Path(tempfile.mkdtemp(dir=self._folder)), free_port()
        root.chmod(0o755)
        volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
        for mount in spec["volumeMounts"]:
            self._mount(volumes[mount["name"]], Path(f"{root}{mount['mountPath']}"))

        env = {each["name"]: _value(each, pod) for each in spec["env"]}
        args = [re.sub(r"\$\((\w+)\)", lambda found: env[found[1]], arg) for arg in spec["args"]]
        args = [arg.replace("=/", f"={root}/") for arg in args]
        # With no namespaces of its own, it needs another port, and its token is not at the well-known path.
        args += [f"--secure-port={port}", "--bind-address=127.0.0.1"]
        account = pod["spec"]["serviceAccountName"]
        env |= {"KUBECONFIG": self._credentials(account, root), "HOME": root / "tmp", "TMPDIR": root / "tmp"}
        process = self._plane.spawn(pod["metadata"]["name"], self._image.argv(args, env), cwd=root)

        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            request = spec[probe]["httpGet"]
            assert request["scheme"] == "HTTPS"
            assert {each["name"]: each["containerPort"] for each in spec["ports"]}[request["port"]] == 10259
            process.wait_until(lambda path=request["path"]: call(port, path).code == 200, f"the {probe}")
        ready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        path = f"{self._plane.api.path(pod)}/status"
        self._plane.api.request("PATCH", path, {"status": ready}, "application/strategic-merge-patch+json")
        return Container(process, port, self._plane.service_account_token(f"{account}-metrics", NAMESPACE), root)

    def _mount(self, volume, path):
        path.mkdir(parents=True)
        if "emptyDir" in volume:
            path.chmod(0o777)
            return
        for source in volume["projected"]["sources"] if "projected" in volume else [volume]:
            wanted = source["configMap"]
            data = self._plane.api.get(f"/api/v1/namespaces/{NAMESPACE}/configmaps/{wanted['name']}")["data"]
            for item in wanted.get("items") or [{"key": key, "path": key} for key in data]:
                (path / item["path"]).write_text(data[item["key"]])

    def _credentials(self, account, root):
        (root / "token").write_text(self._plane.service_account_token(account, NAMESPACE))
        kubeconfig = json.loads(self._plane.kubeconfig(user={"tokenFile": "token"}).read_text())
        kubeconfig["clusters"][0]["cluster"]["certificate-authority"] = os.fspath(
            shutil.copy(self._plane.ca_path, root)
        )
        (root / "kubeconfig").write_text(json.dumps(kubeconfig))
        return root / "kubeconfig"


def _value(variable, pod):
    if "value" in variable:
        return variable["value"]
    section, key = variable["valueFrom"]["fieldRef"]["fieldPath"].split(".")
    return pod[section][key]
