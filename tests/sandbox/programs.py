"""Every program that the tests run."""

import re

from scheduler.sandbox import programs
from scheduler.sandbox.processes import SandboxError
from scheduler.sandbox.programs import KUBERNETES_VERSION

_SERVER = "kubernetes-server={version}"
_PACKAGES = {
    "kube-apiserver": _SERVER,
    "kube-controller-manager": _SERVER,
    "kube-scheduler": _SERVER,
    "kubectl": "kubernetes-client={version}",
    "etcd": "etcd",
    "helm": "kubernetes-helm",
    "prometheus": "prometheus",
    "actionlint": "actionlint",
    "git": "git",
    "curl": "curl",
}


def program(name, version=KUBERNETES_VERSION):
    """Its path, fetched if need be. `version` is that of Kubernetes, and matters only for its programs."""
    if name not in _PACKAGES:
        raise SandboxError(f"the sandbox has no program {name!r}; it has {', '.join(sorted(_PACKAGES))}")
    if not re.fullmatch(r"[0-9]+\.[0-9]+(\.[0-9]+)?", version):
        raise SandboxError(f"{version!r} is not a Kubernetes version, such as {KUBERNETES_VERSION}")
    return programs.program(name, _PACKAGES[name].format(version=version))
