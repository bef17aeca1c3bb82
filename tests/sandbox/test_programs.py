"""The cache around a fetch. The fetch itself is real in every integration test on a fresh machine."""

import importlib.util
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from scheduler.sandbox import programs
from scheduler.sandbox.processes import SandboxError
from tests.sandbox.programs import program


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: object())


def test_callers_at_the_same_moment_share_one_fetch(monkeypatch):
    fetches, together = [], threading.Barrier(4)

    def install(spec, prefix):
        fetches.append(spec)
        prefix.mkdir()

    def ask(name):
        together.wait()
        return program(name, "1.31.0").parent

    monkeypatch.setattr(programs, "_install", install)
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(ask, ["kube-apiserver", "kube-scheduler"] * 2))) == 1
    assert fetches == ["kubernetes-server=1.31.0"]


def test_an_interrupted_fetch_is_thrown_away_and_done_again(monkeypatch):
    def interrupted(spec, prefix):
        prefix.mkdir()
        (prefix / "half").touch()
        raise KeyboardInterrupt

    monkeypatch.setattr(programs, "_install", interrupted)
    with pytest.raises(KeyboardInterrupt):
        program("etcd")
    monkeypatch.setattr(programs, "_install", lambda spec, prefix: prefix.mkdir())
    assert [path.name for path in program("etcd").parent.parent.iterdir()] == [".complete"]


def test_where_nothing_can_be_fetched_programs_come_from_path(monkeypatch, tmp_path):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SandboxError, match="etcd is not on PATH"):
        program("etcd")
    (tmp_path / "etcd").touch(0o755)
    assert program("etcd") == tmp_path / "etcd"


def test_a_cache_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "berth").touch()
    with pytest.raises(SandboxError, match=f"cannot keep etcd in {tmp_path}"):
        program("etcd")


@pytest.mark.parametrize("version", ["", "latest", "../1.34"])
def test_only_a_version_is_a_version(version):
    with pytest.raises(SandboxError, match="not a Kubernetes version"):
        program("kube-apiserver", version)
