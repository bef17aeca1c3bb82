"""`berth demo`, installed outside the checkout from a wheel and from a git URL."""

import functools
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.install.support import LOCK, ROOT, attempt, run
from tests.sandbox.programs import program

# Both pin the build backend: the first for older pips, and the second for newer ones.
PINS = [f"{name}={LOCK.as_uri()}" for name in ("PIP_CONSTRAINT", "PIP_BUILD_CONSTRAINT")]
PIP = ("env", *PINS, sys.executable, "-m", "pip", "--disable-pip-version-check")


def files_of(package):
    return {path.relative_to(package) for path in package.rglob("*.*") if "__pycache__" not in path.parts}


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "source"
    shutil.copytree(ROOT / "scheduler", folder / "scheduler", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture
def install(tmp_path, source):
    """Installs into a new environment and returns its `berth`.

    The libraries are borrowed from this one. That the declared ones suffice is shown by the image's test.
    """

    def install(requirement, env=None):
        run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
        run(*PIP, f"--python={tmp_path}/venv/bin/python", "install", "--no-deps", requirement, env=env)
        (site,) = tmp_path.glob("venv/lib/python*/site-packages")
        (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
        assert files_of(site / "scheduler") == files_of(source / "scheduler")
        shutil.rmtree(source)
        return tmp_path / "venv/bin/berth"

    return install


def running_in(folder):
    """The ids of the processes with this working directory, which a demo's children inherit."""
    return [path.parent.name for path in Path("/proc").glob("[0-9]*/cwd") if _points_to(path, folder)]


def _points_to(link, target):
    try:
        return link.readlink() == target
    except OSError:
        return False


def test_from_a_wheel_it_tells_its_story_and_leaves_nothing_running(source, install, tmp_path):
    run(*PIP, "wheel", "--no-deps", f"--wheel-dir={tmp_path}", source)
    (wheel,) = tmp_path.glob("berth_scheduler-*-py3-none-any.whl")
    story = run(install(wheel), "demo", cwd=tmp_path, env={"COLUMNS": "120"})

    went = dict(re.findall(r"(?m)^  (db|cache|web-\d|train-1)  .* (\S+) *$", story))
    assert (went["db"], went["cache"], went["train-1"]) == ("b-1", "b-1", "gpu-1")
    assert sorted(went[f"web-{i}"][0] for i in range(1, 5)) == ["a", "a", "b", "b"]
    assert "0/4 nodes are available: 1 Insufficient cpu, " in story
    assert "train-2 goes to gpu-1" in story
    assert "ElasticQuota research/research has 0 of its max 4 cpu in use, and it needs 6." in story
    assert re.search(r"tune starts on \S+, \S+, \S+\.\n  The quota's status has 6 CPUs in use", story)
    assert 'scheduler_schedule_attempts_total{profile="berth",result="scheduled"}' in story
    assert running_in(tmp_path) == []


def test_from_a_git_url_it_stays_up_until_it_is_interrupted(source, install, tmp_path):
    git = Path(shutil.which("git") or program("git"))
    env = {"PATH": f"{os.environ['PATH']}{os.pathsep}{git.parent}", "GIT_CONFIG_GLOBAL": os.devnull}
    for step in ("init", "add .", "-c user.name=test -c user.email=test@example.com commit -m Test"):
        run(git, *step.split(), cwd=source, env=env)
    argv = [install(f"git+{source.as_uri()}", env), "demo", "--keep"]
    # A shell's background job ignores SIGINT, and so would all that the tests start from one.
    hear_interrupts = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(argv, cwd=tmp_path, stdout=subprocess.PIPE, text=True, preexec_fn=hear_interrupts) as demo:
        try:
            kubeconfig = next(line for line in demo.stdout if "export KUBECONFIG=" in line).strip().split("=")[1]
            pods = run(program("kubectl"), "get", "pods", "-o=wide", env={"KUBECONFIG": kubeconfig, "HOME": tmp_path})
            assert re.search(r"(?m)^db .* b-1 ", pods)
            assert len(running_in(tmp_path)) >= 4  # the demo, etcd, the API server and the daemon
            demo.send_signal(signal.SIGINT)
            assert demo.wait(60) == 0
        finally:
            demo.kill()
    assert running_in(tmp_path) == []
    assert not Path(kubeconfig).parent.exists()


def test_a_control_plane_that_cannot_be_had_is_explained(tmp_path):
    (tmp_path / "berth").touch()
    done = attempt(sys.executable, "-m", "scheduler", "demo", env={"XDG_CACHE_HOME": tmp_path, "PATH": tmp_path})
    assert done.returncode == 1
    assert done.stderr.startswith("Error: ") and "etcd" in done.stderr
    assert "berth simulate" in done.stderr
