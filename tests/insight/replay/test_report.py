import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

from tests.insight.replay.histories import gpu_nodes, history, replayed

ROOT = Path(__file__).parents[3]
EXAMPLE = ["replay", ROOT / "examples/replay/jobs.csv", "--snapshot", ROOT / "examples/replay/nodes.yaml"]
PACKING = ROOT / "examples/profiles/batch.yaml"


def test_the_figures(cli):
    rows = "a,0,1h,,1,4,x", "b,0,1h,,2,4,y", "c,0,2h,,1,8,y", "never,0,1h,,1,9,x"
    summary = replayed(cli, gpu_nodes(1), *rows, more=",team")["summary"]
    assert summary["waits"] == {"mean": 3600, "median": 3600, "p95": 7200, "longest": 7200}
    assert [summary[key] for key in ("span", "hours", "use", "useWhileWaiting")] == [14400, 28, 0.875, 0.75]
    assert [(each["name"], each["jobs"], each["hours"]) for each in summary["teams"]] == [("x", 2, 4), ("y", 2, 24)]
    assert [(each["name"], each["jobs"]) for each in summary["sizes"]] == [
        ("2-4 GPUs", 1),
        ("5-8 GPUs", 2),
        ("9-32 GPUs", 1),
    ]
    assert (summary["gangs"]["jobs"], summary["sizes"][2]["waits"]) == (1, None)


def test_a_history_without_gpus_is_counted_in_cpus(cli):
    summary = replayed(cli, gpu_nodes(1), "a,0,1h,,1,,16", more=",cpu")["summary"]
    assert [summary[key] for key in ("unit", "capacity", "hours", "use")] == ["CPU", 64, 16, 0.25]


def test_a_comparison_is_the_two_replays(cli):
    both, other = cli.json(*EXAMPLE, "--compare", PACKING), cli.json(*EXAMPLE, "--config", PACKING)
    assert both["jobs"] == cli.json(*EXAMPLE)["jobs"] != other["jobs"] == both["compared"]["jobs"]


def test_the_manual_shows_what_the_example_prints(cli):
    assert cli.run(*EXAMPLE).stdout in (ROOT / "docs/replay.md").read_text()


def test_the_output_does_not_depend_on_hashing_or_the_time_zone():
    def output(**env):
        argv = [sys.executable, "-m", "scheduler", *EXAMPLE, "-o", "json"]
        return subprocess.run(argv, env=os.environ | env, cwd=ROOT, check=True, capture_output=True).stdout

    assert output(PYTHONHASHSEED="1", TZ="UTC") == output(PYTHONHASHSEED="2", TZ="America/New_York")


def test_names_stay_text_in_the_terminal_and_in_the_chart(cli):
    config, chart = cli.folder / "<b>&\x1b.yaml", cli.folder / "chart.svg"
    config.write_text(PACKING.read_text())
    jobs = history(cli, "\x1b[2Jwide,0,1h,,1,9,\x1b[31mred", "a,0,1h,,1,8,", "b,0,1h,,1,4,", more=",team")
    result = cli.run("replay", jobs, "--snapshot", gpu_nodes(1), "--compare", config, "--chart", chart)
    assert (
        "\x1b" not in result.output and "\\x1b[2Jwide: 0/1 nodes" in result.stdout and "\\x1b[31mred" in result.stdout
    )
    drawn = ElementTree.parse(chart)
    assert any(text.text.endswith("<b>&\\x1b.yaml") for text in drawn.iterfind(".//{*}text"))
    use, _, queue, _ = (
        [point.split(",")[1] for point in each.get("points").split()] for each in drawn.iterfind("{*}polyline")
    )
    assert (use[0], use[-1], queue[0], queue[-1]) == ("70.0", "165.0", "320.0", "510.0")


def test_a_replay_in_which_nothing_runs_has_a_report_and_a_chart(cli):
    chart, jobs = cli.folder / "chart.svg", history(cli, "wide,0,1h,,1,9")
    result = cli.run("replay", "-", "--snapshot", gpu_nodes(1), "--chart", chart, stdin=jobs.read_text())
    assert "wide: 0/1 nodes are available" in result.stdout and "GPUs in use, of 8" in chart.read_text()


def test_a_chart_that_could_not_be_written_is_refused_before_the_replay(cli):
    assert "ends in .svg" in cli.run(*EXAMPLE, "--chart", cli.folder / "jobs.csv", code=2).stderr
    assert "no folder" in cli.run(*EXAMPLE, "--chart", cli.folder / "absent/chart.svg", code=2).stderr
