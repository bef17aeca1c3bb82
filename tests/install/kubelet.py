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
    pod: dict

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
        process, port, root = self._start(pod)
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            request = spec[probe]["httpGet"]
            assert request["scheme"] == "HTTPS"
            assert {each["name"]: each["containerPort"] for each in spec["ports"]}[request["port"]] == 10259
            process.wait_until(lambda path=request["path"]: call(port, path).code == 200, f"the {probe}")
        ready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        path = f"{self._plane.api.path(pod)}/status"
        self._plane.api.request("PATCH", path, {"status": ready}, "application/strategic-merge-patch+json")
        token = self._plane.service_account_token(f"{pod['spec']['serviceAccountName']}-metrics", NAMESPACE)
        return Container(process, port, token, root, pod)

    def run_to_the_end(self, pod):
        """For a Job's Pod. Reports how it ended, and returns its process."""
        process, _, _ = self._start(pod)
        self._plane.api.patch(pod, {"status": {"phase": "Failed" if process.wait(120) else "Succeeded"}}, "status")
        return process

    def update_volumes(self, container):
        """What the kubelet does within a minute or so of a ConfigMap's change."""
        self._mount_all(container.pod, container.root)

    def _start(self, pod):
        (spec,) = pod["spec"]["containers"]
        root, port = Path(tempfile.mkdtemp(dir=self._folder)), free_port()
        root.chmod(0o755)
        self._mount_all(pod, root)
        env = {each["name"]: _value(each, pod) for each in spec["env"]}
        args = [re.sub(r"\$\((\w+)\)", lambda found: env[found[1]], arg) for arg in spec["args"]]
        # With no network of its own, it needs another port.
        args += [f"--secure-port={port}", "--bind-address=127.0.0.1"]
        return self._plane.spawn(pod["metadata"]["name"], self._argv(pod, root, args, env), cwd=root), port, root

    def _argv(self, pod, root, args, env):
        """With no root of its own, it finds neither its mounts nor its token at their paths."""
        args = [re.sub(r"=/(?!dev/)", f"={root}/", arg) for arg in args]
        kubeconfig = self._credentials(pod["spec"]["serviceAccountName"], root)
        return self._image.argv(args, env | {"KUBECONFIG": kubeconfig, "HOME": root / "tmp", "TMPDIR": root / "tmp"})

    def _mount_all(self, pod, root):
        volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
        for mount in pod["spec"]["containers"][0]["volumeMounts"]:
            assert not mount.keys() & {"subPath", "subPathExpr"}, "the kubelet never updates such a mount"
            volume, path = volumes[mount["name"]], Path(f"{root}{mount['mountPath']}")
            path.mkdir(parents=True, exist_ok=True)
            if "emptyDir" in volume:
                path.chmod(0o777)
            else:
                project(self._files_of(volume), path)

    def _files_of(self, volume):
        files = {}
        for source in volume["projected"]["sources"] if "projected" in volume else [volume]:
            wanted = source["configMap"]
            data = self._plane.api.get(f"/api/v1/namespaces/{NAMESPACE}/configmaps/{wanted['name']}")["data"]
            files |= {item["path"]: data[item["key"]] for item in wanted["items"]} if "items" in wanted else data
        return files

    def _credentials(self, account, root):
        (root / "token").write_text(self._plane.service_account_token(account, NAMESPACE))
        kubeconfig = json.loads(self._plane.kubeconfig(user={"tokenFile": "token"}).read_text())
        kubeconfig["clusters"][0]["cluster"]["certificate-authority"] = os.fspath(
            shutil.copy(self._plane.ca_path, root)
        )
        (root / "kubeconfig").write_text(json.dumps(kubeconfig))
        return root / "kubeconfig"


def project(files, folder):
    """Each file is a link through `..data`, so that one rename changes them all."""
    version = Path(tempfile.mkdtemp(prefix="..", dir=folder))
    version.chmod(0o755)
    for name, text in files.items():
        (version / name).write_text(text)
    (folder / "..next").symlink_to(version.name)
    (folder / "..next").replace(folder / "..data")
    linked = {each.name for each in folder.iterdir() if not each.name.startswith("..")}
    for name in files.keys() - linked:
        (folder / name).symlink_to(f"..data/{name}")
    for name in linked - files.keys():
        (folder / name).unlink()


def _value(variable, pod):
    if "value" in variable:
        return variable["value"]
    section, key = variable["valueFrom"]["fieldRef"]["fieldPath"].split(".")
    return pod[section][key]
