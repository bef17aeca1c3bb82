import gzip
import json
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler.audit.reader import read_records
from scheduler.cli.audit import command
from scheduler.formats.records import DecisionRecord

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)


def line(**changes):
    fields = {"version": 1, "time": NOON, "namespace": "shop", "name": "p", "uid": "u", "profile": "berth"}
    fields |= {"outcome": "scheduled", "attempt": 1, "nodes": 3, "decision_seconds": 0.001, "total_seconds": 0.5}
    return msgspec.json.encode(DecisionRecord(**fields | changes)) + b"\n"


def run(*arguments, **keywords):
    return CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False, **keywords)


def report(*arguments, **keywords):
    result = run(*arguments, "-o", "json", **keywords)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


@pytest.fixture
def log(tmp_path):
    return tmp_path / "audit.log"


def test_it_reports_success_percentiles_and_causes(log):
    lines = [line(decision_seconds=i / 1000, total_seconds=i) for i in range(1, 97)]
    lines += [line(outcome="unschedulable", rejections={"NodeResourcesFit": 2, "NodePorts": 1}, decision_seconds=9)]
    lines += [line(outcome="unschedulable", rejections={"NodeResourcesFit": 3}, decision_seconds=8)]
    lines += [line(outcome="unschedulable", nodes=0, decision_seconds=7), line(outcome="error", decision_seconds=6)]
    log.write_bytes(b"".join(lines))
    assert report(log)["total"] == {
        "period": None,
        "namespace": None,
        "attempts": 100,
        "scheduled": 96,
        "unschedulable": 3,
        "errors": 1,
        "successRate": 0.96,
        "decisionSeconds": {"p50": 0.05, "p90": 0.09, "p99": 8},
        "totalSeconds": {"p50": 48, "p90": 87, "p99": 96},
        "causes": [
            {"cause": "NodeResourcesFit", "attempts": 2},
            {"cause": "NodePorts", "attempts": 1},
            {"cause": "error", "attempts": 1},
            {"cause": "no nodes", "attempts": 1},
        ],
    }


def test_it_groups_by_period_in_utc_and_by_team(log):
    elsewhere = datetime.fromisoformat("2026-03-01T14:30+02:00")
    log.write_bytes(line() + line(time=elsewhere) + line(namespace="ai") + line(time=NOON + timedelta(hours=1)))
    groups = [(each["period"], each["namespace"], each["attempts"]) for each in report(log, "--period=hour")["groups"]]
    assert groups == [
        ("2026-03-01T12:00Z", "ai", 1),
        ("2026-03-01T12:00Z", "shop", 2),
        ("2026-03-01T13:00Z", "shop", 1),
    ]


@pytest.mark.parametrize(
    ("flags", "attempts"),
    [
        (["-n", "ai"], 1),
        (["--since", "2026-03-01T12:00"], 3),
        (["--until", "2026-03-01T12:00Z"], 1),
        (["--since", "5m"], 1),
    ],
)
def test_it_filters(log, flags, attempts):
    now = max(datetime.now(UTC), NOON)
    log.write_bytes(line(time=NOON - timedelta(days=400)) + line(namespace="ai") + line() + line(time=now))
    assert report(log, *flags)["total"]["attempts"] == attempts


def test_a_log_brings_its_rotated_files_and_each_counts_once(log):
    log.write_bytes(line())
    log.with_name("audit-2026-03-01T11-00-00.000.log").write_bytes(line())
    log.with_name("audit-2026-03-01T10-00-00.000.log.gz").write_bytes(gzip.compress(line()))
    log.with_name("audit.log.1").write_bytes(line())
    assert report(log.parent)["total"]["attempts"] == 4
    assert report(*log.parent.iterdir())["total"]["attempts"] == 4
    log.with_name("audit-other.log").write_bytes(line())
    assert report(log)["total"]["attempts"] == 4


def test_a_torn_line_is_skipped_and_named(log):
    log.write_bytes(line() + line()[:40])
    result = run(log, "-o", "json")
    assert json.loads(result.stdout)["total"]["attempts"] == 1
    assert f"{log}:2: skipped a line" in result.stderr


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.data())
def test_a_file_cut_anywhere_gives_its_whole_lines(tmp_path_factory, data):
    content = line(message="größer") * 3
    cut = data.draw(st.integers(0, len(content)))
    path = tmp_path_factory.getbasetemp() / "cut.log"
    path.write_bytes(content[:cut])
    assert len(list(read_records(path, lambda note: None))) == content[: cut + 1].count(b"\n")


def test_a_cut_gzip_file_gives_what_it_can_and_says_so(log):
    log.write_bytes(gzip.compress(b"".join(line(uid=str(i * 7919)) for i in range(2000)))[:-30])
    result = run(log, "-o", "json")
    assert json.loads(result.stdout)["total"]["attempts"] > 1500
    assert "cut short" in result.stderr


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-8", "\r\n\r\n")])
def test_it_reads_logs_that_were_saved_on_windows_and_joined(encoding, newline):
    content = line(namespace="café").decode().replace("\n", newline).encode(encoding) * 2
    assert [(each["namespace"], each["attempts"]) for each in report("-", input=content)["groups"]] == [("café", 2)]


def test_a_line_in_another_encoding_is_skipped_and_not_misread(log):
    log.write_bytes(line(namespace="café") + line(namespace="café").decode().encode("cp1252"))
    assert [(each["namespace"], each["attempts"]) for each in report(log)["groups"]] == [("café", 1)]
    assert f"{log}:2: skipped a line that is not a whole decision record in UTF-8" in run(log).stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"version": 2, "outcome": {}}\n', "audit.log:1: a record of version 2"),
        (line(version=2), "audit.log:1: a record of version 2"),
        (b"kind: Pod\n" + b"[" * 100_000, "found no decision record"),
        (line().decode().encode("utf-16"), "audit.log:1: skipped a line that is not a whole decision record in UTF-8"),
        (b"x" * (2 << 20), "more than 1 MiB"),
        (None, "no such file"),
    ],
    ids=["newer and unlike", "newer and alike", "another kind of file", "UTF-16", "no lines", "absent"],
)
def test_what_it_cannot_read_is_an_error_that_says_why(log, content, message):
    if content:
        log.write_bytes(content)
    result = run(log)
    assert result.exit_code == 1
    assert message in result.stderr


def test_an_empty_log_is_no_error(log):
    log.touch()
    assert run(log).stdout == "No decisions match.\n"


def test_the_table_keeps_names_as_text(log):
    log.write_bytes(line() + line(namespace="a\x1b[2J", outcome="unschedulable", rejections={"NodePorts": 3}))
    assert run(log, color=True).stdout.splitlines() == [
        "NAMESPACE   ATTEMPTS   SUCCESS   DECISION p50/p90/p99   TO BOUND p50/p90/p99   TOP CAUSES",
        "a\\x1b[2J    1          0.0%      1.0ms 1.0ms 1.0ms      -                      NodePorts (1)",
        "shop        1          100.0%    1.0ms 1.0ms 1.0ms      500ms 500ms 500ms      -",
        "(all)       2          50.0%     1.0ms 1.0ms 1.0ms      500ms 500ms 500ms      NodePorts (1)",
    ]
