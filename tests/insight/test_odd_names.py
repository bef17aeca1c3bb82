"""Paths that a file system refuses, and text that would steer a terminal."""

import io
import json
import os
import socket
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler.cli._terminal import echo_json
from scheduler.dispatch import logs
from scheduler.formats.printable import printable, printable_json
from tests.harness import node, pod

NOT_UTF8 = os.fsdecode(b"caf\xe9")
STEERING = "\x1b]0;title\x07\x9b2J\r\u202e"
JOBS = "name,submit,duration,limit,pods,cpu\na,0,1,,1,1\n"
PATHS = {
    "long": "x" * 300,
    "in a long folder": f"{'x' * 300}/x",
    "in a file": "jobs.csv/x",
    "in a loop": "loop/x",
    "not UTF-8": f"{NOT_UTF8}/x",
    "steering": f"{STEERING}/x",
}
COMMANDS = [
    "simulate --snapshot {}",
    "simulate --snapshot cluster.json -f {}",
    "simulate --snapshot cluster.json --config {}",
    "simulate --snapshot cluster.json --compare {}",
    "simulate --snapshot cluster.json --plugin {}.py",
    "simulate --snapshot cluster.json --plugin {}",
    "simulate --kubeconfig {}",
    "explain p --snapshot cluster.json --audit-log {}",
    "explain p --snapshot cluster.json --daemon ADDRESS --token-file {}",
    "explain p --snapshot cluster.json --daemon ADDRESS --daemon-ca {}",
    "replay {} --snapshot cluster.json",
    "replay jobs.csv --snapshot cluster.json --compare {}",
    "replay jobs.csv --snapshot cluster.json --chart {}.svg",
    "config check {}",
    "audit {}",
    "snapshot {}",
]


def is_harmless(text):
    return text.replace("\n", "").isprintable()


@pytest.fixture
def here(cli, monkeypatch):
    monkeypatch.chdir(cli.folder)
    (cli.folder / "cluster.json").write_text(json.dumps([node("n"), pod("p")]))
    (cli.folder / "jobs.csv").write_text(JOBS)
    (cli.folder / "loop").symlink_to("loop")
    return cli.folder


@pytest.fixture
def empty_cluster(monkeypatch):
    monkeypatch.setattr("scheduler.cli._insight.Source.live", None)


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("path", PATHS.values(), ids=PATHS)
def test_a_path_that_leads_nowhere_is_refused_in_one_harmless_message(cli, here, request, command, path):
    if command.startswith("snapshot"):
        request.getfixturevalue("empty_cluster")
    code = 2 if "--chart" in command and "/" in path else 1
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        words = command.replace("ADDRESS", f"127.0.0.1:{closed.getsockname()[1]}").split()
        result = cli.run(*(word.replace("{}", path) for word in words), code=code)
    assert "error: " in result.stderr.lower() and is_harmless(result.stderr)


def test_a_closed_standard_input_is_an_empty_file():
    argv = [sys.executable, "-m", "scheduler", "simulate", "--snapshot", "-"]
    done = subprocess.run(argv, preexec_fn=lambda: os.close(0), capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "note: standard input holds no Kubernetes object\n")


def test_a_snapshot_can_have_the_longest_name(cli, here, empty_cluster):
    cli.run("snapshot", "x" * 255)
    assert json.loads((here / ("x" * 255)).read_text())["items"] == []


def test_a_file_name_that_is_not_utf8_can_stand_in_json(cli, here):
    (here / NOT_UTF8).write_text("")
    notes = cli.json("simulate", "--snapshot", "cluster.json", "-f", NOT_UTF8)["notes"]
    assert notes[0] == "caf\\udce9 holds no Kubernetes object"


def test_it_can_name_a_configuration_in_a_replay(cli, here):
    cli.config().rename(here / NOT_UTF8)
    arguments = "replay", "jobs.csv", "--snapshot", "cluster.json", "--compare", NOT_UTF8, "--chart", "chart.svg"
    assert cli.json(*arguments)["compared"] and "caf\\udce9" in (here / "chart.svg").read_text()


@pytest.mark.parametrize("command", ["explain", "simulate -n", "doctor --service-account"])
def test_an_objects_name_that_is_not_utf8_is_refused(cli, here, command):
    assert "not text in UTF-8" in cli.run(*command.split(), NOT_UTF8, "--snapshot", "cluster.json", code=2).stderr


def test_an_answer_is_harmless_and_its_json_is_exact(cli):
    cluster = [node(STEERING), pod("p")]
    text, as_json = (cli.run("simulate", "--snapshot", cluster, "-o", form).stdout for form in ("text", "json"))
    assert is_harmless(text + as_json) and json.loads(as_json)["pods"][0]["node"] == STEERING


PLUGIN = f"""
import warnings
from scheduler.sdk import Plugin
TEXT = {STEERING + chr(10) + "forged"!r}
class Quoting(Plugin):
    def filter(self, state, pod, nodes):
        raise RuntimeError(TEXT)
"""


@pytest.mark.parametrize(
    ("statement", "code"),
    [
        ("raise RuntimeError(TEXT)", 1),
        ("raise SyntaxError(TEXT, (TEXT, 1, 1, TEXT))", 1),
        ("print(TEXT); warnings.warn(TEXT)", 0),
        ("raise BaseException(TEXT)", 1),
    ],
)
def test_nothing_that_a_plugin_says_reaches_the_terminal_raw(cli, here, statement, code):
    (here / "quoting.py").write_text(PLUGIN + statement)
    argv = [sys.executable, "-m", "scheduler", "config", "check", cli.config(), "--plugin=quoting.py"]
    done = subprocess.run(argv, capture_output=True)
    said = (done.stdout + done.stderr).decode()
    assert done.returncode == code and printable(STEERING) in said and is_harmless(said)


@settings(derandomize=True, deadline=None, database=None)
@given(st.text(st.characters(codec="utf-8") | st.sampled_from(STEERING + "\n\x7f\U000e0001")))
def test_a_traceback_cannot_steer_a_terminal_or_start_a_line_of_the_log(text):
    def entry():
        return logs._stamped(None, "error", {"event": text, "why": text, "exception": f"Traceback\n{text}"})

    first, *traceback = logs._as_text(None, "error", entry()).split("\n")
    assert first.isprintable() and traceback and all(line.isprintable() and line[0] == " " for line in traceback)
    line = logs._as_json(None, "error", entry())
    assert line.isprintable() and json.loads(line)["why"] == text
    assert json.loads(printable_json(json.dumps([text], indent=1, ensure_ascii=False).encode())) == [text]


def test_json_comes_out_whole_where_each_write_is_cut_short(monkeypatch):
    class Interrupted(io.BytesIO):
        def write(self, data):
            return super().write(data[:7])

    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(Interrupted()))
    echo_json(document := {"pods": ["café"] * 20})
    assert json.loads(sys.stdout.buffer.getvalue()) == document


def test_a_full_disk_under_the_output_is_named():
    with open("/dev/full", "w") as full:
        argv = [sys.executable, "-m", "scheduler", "--help"]
        done = subprocess.run(argv, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert (done.returncode, done.stderr) == (1, "Error: [Errno 28] No space left on device\n")
