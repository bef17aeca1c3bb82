"""The flags of `berth run`, and its log."""

import json
import subprocess
import sys

import pytest
import yaml
from click.testing import CliRunner

from scheduler.cli.run import command
from scheduler.dispatch import logs

HEADER = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs with --write-config-to, and gives the result and what was written."""
    warnings = []
    monkeypatch.setattr("gc.disable", lambda: None)
    monkeypatch.setattr(logs, "configure", lambda *_: None)
    monkeypatch.setattr(logs, "log", type("Log", (), {"warning": staticmethod(warnings.append)}))

    def invoke(*flags, file=""):
        (tmp_path / "in.yaml").write_text(HEADER + file)
        out = tmp_path / "out.yaml"
        result = CliRunner().invoke(command, [f"--write-config-to={out}", f"--config={tmp_path}/in.yaml", *flags])
        result.warnings, result.written = warnings, yaml.safe_load(out.read_text()) if out.exists() else None
        return result

    return invoke


def test_flags_win_over_the_file(run):
    file = "leaderElection: {leaderElect: false, resourceName: a}\nclientConnection: {kubeconfig: /a, qps: 5}"
    written = run(
        *("--leader-elect", "--leader-elect-resource-name=b", "--leader_elect_lease_duration", "1m"),
        *("--kubeconfig=/b", "--kube-api-qps=9", "--kube-api-burst=11", "--profiling=false"),
        file=file,
    ).written
    election = written["leaderElection"]
    assert (election["leaderElect"], election["resourceName"], election["leaseDuration"]) == (True, "b", "1m0s")
    assert written["clientConnection"] == {"kubeconfig": "/b", "qps": 9, "burst": 11}
    assert written["enableProfiling"] is False


def test_a_written_configuration_reads_back_the_same(run):
    first = run().written
    result = run(file=yaml.safe_dump({key: first[key] for key in first.keys() - {"apiVersion", "kind"}}))
    assert (result.written, result.warnings) == (first, [])


@pytest.mark.parametrize("flags", [["-v=2"], ["-v", "2"], ["-v2"], ["--v=2"], ["--v", "2"], ["--leader_elect=False"]])
def test_go_spellings_are_taken(run, flags):
    assert run(*flags).exit_code == 0


@pytest.mark.parametrize(
    ("flags", "idle"),
    [
        (["--vmodule", "x=4"], "--vmodule"),
        (["--contention-profiling"], "--contention-profiling"),
        (["--requestheader_client_ca_file=/ca"], "--requestheader-client-ca-file"),
        (["--kube-api-burst=5"], "--kube-api-burst"),
        (["--leader-elect=false", "--leader-elect-retry-period=1s"], "--leader-elect-retry-period"),
    ],
)
def test_a_flag_that_does_nothing_says_so(run, flags, idle):
    result = run(*flags)
    assert result.exit_code == 0
    assert [warning.partition(" has no effect")[0] for warning in result.warnings] == [idle]


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--scheduler-name=mine", "profiles[0].schedulerName"),
        ("--lock_object_name=mine", "--leader-elect-resource-name"),
        ("--logtostderr", "standard error"),
        ("--leader-elekt", "--leader-elect"),
        ("--leader-elect=perhaps", "not a valid boolean"),
        ("--leader-elect-lease-duration=15", "needs a unit"),
        ("--leader-elect-lease-duration=5s", "must be longer than renewDeadline"),
        ("--leader-elect-resource-lock=endpoints", "must be leases"),
        ("--pod-max-in-unschedulable-pods-duration=0s", "more than 0s"),
        ("--feature-gates=NoSuchGate=true", "NoSuchGate"),
        ("--write-config-to=/no/such/folder/out", "cannot write"),
    ],
)
def test_a_bad_flag_exits_with_1_and_says_what_to_do(run, flag, message):
    result = run(flag)
    assert (result.exit_code, result.written) == (1, None)
    assert message in result.stderr


@pytest.mark.parametrize(
    ("version", "code", "said"), [("1.36", 0, ""), ("1.34", 1, "1.36 or later"), ("2", 1, "such as")]
)
def test_a_start_is_checked_for_a_version_without_a_cluster(tmp_path, version, code, said):
    (tmp_path / "in.yaml").write_text(HEADER + "profiles: [{plugins: {placementScore: {}}}]")
    argv = [sys.executable, "-m", "scheduler", "run", f"--config={tmp_path}/in.yaml", f"--kubeconfig={tmp_path}/none"]
    done = subprocess.run([*argv, f"--check-for={version}"], capture_output=True, text=True)
    assert done.returncode == code, done.stderr
    assert said in done.stderr.splitlines()[-1]


def test_a_missing_kubeconfig_is_one_line_of_json_and_no_heavy_library_is_loaded(tmp_path):
    argv = [sys.executable, "-X", "importtime", "-m", "scheduler", "run", "--logging-format=json"]
    done = subprocess.run([*argv, f"--kubeconfig={tmp_path}/none"], capture_output=True, text=True)
    lines = done.stderr.splitlines()
    (entry,) = (json.loads(line) for line in lines if not line.startswith("import time:"))
    assert (done.returncode, entry["level"]) == (1, "error")
    assert entry["msg"] == f"cannot read kubeconfig {tmp_path}/none: No such file or directory"
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert not imported & {"aiohttp", "kubernetes", "kopf", "cryptography", "rich.console", "prometheus_client"}


@pytest.mark.parametrize("render", [logs._as_text, logs._as_json])
def test_a_users_text_cannot_start_a_line_of_the_log(render):
    line = render(None, "info", logs._stamped(None, "info", {"event": "a\nb", "why": 'c\n"d\ud800'}))
    assert len(line.encode().splitlines()) == 1
