"""The real programs that the sandbox runs, fetched once from conda-forge into the user's cache."""

from __future__ import annotations

import contextlib
import fcntl
import importlib.util
import os
import shutil
import sys
from pathlib import Path

from scheduler.sandbox.processes import Argument, Nursery, SandboxError

KUBERNETES_VERSION = "1.34.3"

_PACKAGES = {
    "etcd": "etcd",
    "kube-apiserver": f"kubernetes-server={KUBERNETES_VERSION}",
    "kubectl": f"kubernetes-client={KUBERNETES_VERSION}",
}


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "berth"


def program(name: str, package: str = "") -> Path:
    """The path of a program, fetched if need be. One that the demo does not run needs its `package`.

    conda-forge builds the control plane for Linux on x86-64 alone, so elsewhere the program must be on PATH.
    """
    if importlib.util.find_spec("rattler") is None:
        if found := shutil.which(name):
            return Path(found)
        raise SandboxError(f"{name} is not on PATH, and it can be fetched only on Linux x86-64, with py-rattler")
    try:
        return _fetched(package or _PACKAGES[name]) / "bin" / name
    except OSError as error:
        raise SandboxError(f"cannot keep {name} in {cache_folder()}: {error}") from None


def _fetched(spec: str) -> Path:
    """The folder that holds `spec`. It counts only once it is marked complete, so an interrupted fetch is redone."""
    prefix = cache_folder() / spec.replace("=", "-")
    complete = prefix / ".complete"
    if complete.exists():
        return prefix
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{prefix}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            shutil.rmtree(prefix, ignore_errors=True)
            _install(spec, prefix)
            complete.touch()
    return prefix


def _install(spec: str, prefix: Path) -> None:
    script = Path(__file__).with_name("_install.py")
    with contextlib.closing(Nursery()) as nursery:
        print(f"Fetching {spec} (once)", file=sys.stderr)
        argv: list[Argument] = [sys.executable, "-P", script, prefix, cache_folder() / "downloads", spec]
        installer = nursery.spawn("fetch", argv, log_stderr=False)
        if code := installer.popen.wait():
            raise SandboxError(f"cannot fetch {spec} from conda-forge: {installer.tail() or f'exit code {code}'}")
