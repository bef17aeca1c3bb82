"""A shadow's records in `berth audit`, its metrics, its flags, and what it asks of extenders."""

import json
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest
from click.testing import CliRunner

from scheduler.audit.policy import Level
from scheduler.audit.reader import read_records
from scheduler.cli import audit, run
from scheduler.extenders.attach import attach_extenders
from scheduler.serve import DaemonStatus
from scheduler.serve.exposition import as_text
from scheduler.serve.metrics import Metrics
from tests.batch.scenes import gang
from tests.extenders.server import ExtenderServer
from tests.harness import World, node, pod
from tests.serve.web import total
from tests.shadow.rig import PATIENCE, Beside

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def shadow():
    def in_pool(name, pool, cpu="4", **spec):
        return pod(name, {"cpu": cpu}, nodeSelector={"pool": pool}, **spec)

    nodes = [node(name, labels={"pool": name}) for name in "abc"]
    members = gang("g", [4, 4], priority=5, nodeSelector={"pool": "a"})
    pods = [in_pool("v", "a", nodeName="a"), in_pool("waits", "b"), in_pool("web", "c", "1", namespace="shop")]
    shadow = Beside(*nodes, *members, *pods)
    return shadow.preempt("g0", "v").bind("g0", "a").bind("web", "c").wait(PATIENCE * 2)


def write(path, records):
    path.write_bytes(b"".join(msgspec.json.encode(record) + b"\n" for record in records))
    return str(path)


def report(*args):
    done = CliRunner().invoke(audit.command, args)
    assert done.exit_code == 0 and not done.stderr, done.output
    return done.stdout


def test_the_report_keeps_a_shadows_records_apart_from_real_decisions(shadow, tmp_path):
    real = list(World(node("a"), pod("real")).run().engine.records.recent)
    alone, mixed = write(tmp_path / "real.log", real), write(tmp_path / "mixed.log", real + shadow.records)
    found = json.loads(report(mixed, "-o", "json"))
    own = found.pop("shadow")
    assert found == json.loads(report(alone, "-o", "json")) and list(read_records(Path(mixed), print)) == real
    assert [(each["namespace"], each["agreement"]) for each in own["groups"]] == [("default", 0), ("shop", 1)]
    assert [[each["name"] for each in own[part]] for part in ("refused", "wouldStart", "spared")] == [
        ["g0"],
        ["waits"],
        ["v"],
    ]
    text = report(mixed)
    assert text.startswith(report(alone)) and re.search(r"\(all\) +2 +50.0% +1 +0 +0 +0 +1 ", text)
    assert re.search("default/v +a +default/g +left that waiting", text) and "lacks 1 of its 2 Pods" in text
    assert "would have started: 0" in report(mixed, "-n", "shop", "--period", "day")


def test_a_job_is_reported_once_over_restarts_and_names_stay_text(shadow, tmp_path):
    (job,) = [each for each in shadow.records if each.verdict == "would_start"]
    others = [msgspec.structs.replace(job, uid=str(i), name="\x1b[2J") for i in range(30)]
    text = report(write(tmp_path / "a.log", [job, Level.METADATA.trim(job), *others]))
    assert "would have started: 31" in text and "and 11 earlier" in text and "\x1b" not in text


def test_a_shadows_record_of_a_newer_version_is_refused(shadow, tmp_path):
    done = CliRunner().invoke(audit.command, [write(tmp_path / "a.log", [{"kind": "ShadowRecord", "version": 2}])])
    assert done.exit_code == 1 and "version 2" in done.output


def test_the_metrics_are_in_the_manual_and_none_feeds_an_alert_about_scheduling(shadow):
    daemon = SimpleNamespace(engine=shadow.engine, status=lambda: DaemonStatus(is_shadow=True))
    families = Metrics(daemon, None).collect()
    text, names = as_text(families).decode(), [each.name for each in families]
    assert total(text, "berth_shadow_comparisons_total") == 2 and total(text, "berth_shadow_would_start_total") == 1
    assert (
        total(text, "berth_shadow_victims_total", verdict="spared") == total(text, "berth_shadow_startable_jobs") == 1
    )
    page, rules = (ROOT / "docs/metrics.md").read_text(), (ROOT / "charts/berth/files/rules.yaml").read_text()
    assert [name for name in names if "shadow" in name and f"`{name.removeprefix('berth_')}" not in page] == []
    assert {name for name in names if name in rules} == {
        *("berth_missing_rights", "berth_config_last_reload_successful", "berth_watch_lag_seconds"),
        *("berth_cache_repairs", "berth_audit_records"),
    }


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        (["--shadow-scheduler=volcano"], "--shadow-scheduler needs --shadow"),
        (["--shadow=false", "--shadow-patience=1m"], "--shadow-patience needs --shadow"),
        (["--shadow", "--shadow-scheduler="], "--shadow-scheduler: '' must be"),
        (["--shadow", "--shadow-patience=1ms"], "at least 1s"),
        (["--shadow", "--leader-elect"], "takes no Lease"),
    ],
)
def test_flags_that_contradict_are_refused(flags, problem, tmp_path):
    done = CliRunner().invoke(run.command, [*flags, f"--write-config-to={tmp_path / 'config.yaml'}"])
    assert done.exit_code == 1 and problem in done.output


def test_an_ordinary_run_imports_nothing_of_the_shadow():
    modules = "scheduler.cli.run, scheduler.daemon.process, scheduler.serve.metrics, scheduler.audit.log"
    code = f"import sys, {modules}; print([name for name in sys.modules if 'shadow' in name])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


def test_an_extender_is_asked_to_filter_and_never_to_preempt_or_bind():
    with ExtenderServer(lambda call: call.passing(*set(call.nodes) - {"b"})) as server:
        shadow = Beside(config={"extenders": [server.section("filter", "preempt", "bind")]})
        connections = attach_extenders(shadow.config, shadow.engine)
        shadow.add(node("a"), node("b"), pod("low", {"cpu": "4"}, nodeName="a"), pod("p", {"cpu": "4"}))
        shadow.add(pod("high", {"cpu": "4"}, priority=5)).bind("p", "b")
        for _ in range(PATIENCE):
            shadow.advance(2, patience=60)
        shadow._loop.run_until_complete(connections.aclose())
    assert shadow.verdicts() == [("p", "refused"), ("high", "would_start")] and shadow.records[0].cause == server.url
    assert {call.verb for call in server.calls} == {"filter"}
