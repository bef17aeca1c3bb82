"""The real helm and kubectl, and the files that they install."""

import os
import subprocess
from pathlib import Path

import yaml
from packaging.requirements import Requirement

from scheduler.sandbox.programs import KUBERNETES_VERSION
from tests.sandbox.programs import program

ROOT = Path(__file__).parents[2]
CHART = ROOT / "charts/berth"
NAMESPACE = "berth-system"
LOCK = ROOT / "requirements.lock"


def locked(place=None):
    """Each pinned version by name, for these values of the markers or else for this Python."""
    pins = [Requirement(line) for line in LOCK.read_text().splitlines() if line[:1].isalnum()]
    return {
        each.name: str(each.specifier).removeprefix("==")
        for each in pins
        if each.marker is None or each.marker.evaluate(place)
    }


def run(*argv, env=None, **options):
    """Its output. It must succeed."""
    done = attempt(*argv, env=env, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def attempt(*argv, env=None, **options):
    environment = {**os.environ, **(env or {})}
    return subprocess.run([str(each) for each in argv], env=environment, capture_output=True, text=True, **options)


def template(values, release="berth", *flags):
    """The finished `helm template`, which may have failed."""
    argv = ["template", release, CHART, f"--namespace={NAMESPACE}", f"--kube-version={KUBERNETES_VERSION}", *flags]
    return attempt(program("helm"), *argv, "--values=-", input=yaml.safe_dump(values), env={"KUBECONFIG": os.devnull})


def rendered(release="berth", *flags, **values):
    """The chart's objects by kind and name."""
    done = template(values, release, *flags)
    assert done.returncode == 0, done.stderr
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(done.stdout) if each}


def granted(rules):
    """As a set of (verb, group, resource)."""
    return {
        (verb, group, resource)
        for rule in rules
        for verb in rule["verbs"]
        for group in rule.get("apiGroups", [""])
        for resource in rule.get("resources") or rule["nonResourceURLs"]
    }


class Admin:
    """helm and kubectl, pointed at one control plane and kept out of the user's home."""

    def __init__(self, plane):
        self._plane = plane
        self.env = {"KUBECONFIG": str(plane.kubeconfig()), "HOME": str(plane.dir)}

    def kubectl(self, *argv):
        return run(program("kubectl"), *argv, env=self.env, cwd=ROOT)

    def helm(self, *argv, **options):
        return run(program("helm"), *argv, f"--namespace={NAMESPACE}", env=self.env, **options)

    def install(self, release="berth", *flags, **values):
        """Installs or upgrades, in a namespace that enforces `restricted`. Returns the notes.

        It skips the check of an upgrade, which would wait for a kubelet.
        """
        self.kubectl("apply", "-f", "deploy/namespace.yaml")
        argv = ["upgrade", "--install", "--no-hooks", release, CHART, "--values=-", *flags]
        return self.helm(*argv, input=yaml.safe_dump(values))

    def helm_with_check(self, kubelet, *argv, **values):
        """Runs an upgrade or rollback and its check's Pod. Returns both processes, ended. Needs the Job controller."""
        api, pods = self._plane.api, f"/api/v1/namespaces/{NAMESPACE}/pods?labelSelector=job-name"
        earlier = {each["metadata"]["uid"] for each in api.items(pods)}
        flags = [f"--values={self._plane.write('values.json', values)}"] if values else []
        helm = self._plane.spawn("helm", [program("helm"), *argv, *flags, f"--namespace={NAMESPACE}"], self.env)
        (pod,) = helm.wait_until(
            lambda: [each for each in api.items(pods) if each["metadata"]["uid"] not in earlier], "the check's Pod"
        )
        check = kubelet.run_to_the_end(pod)
        helm.wait(120)
        return helm, check
