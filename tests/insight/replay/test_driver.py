import textwrap
from collections import Counter
from random import Random

import pytest

from scheduler.insight.replay.driver import MOST_EVICTIONS
from tests.batch.scenes import CONFIG, elastic_quota
from tests.insight.replay.histories import GPU, gpu_nodes, history, replayed, spans
from tests.insight.scenes import running
from tests.integration.support import priority_class


def with_plugin(cli, body):
    path = cli.folder / "odd.py"
    path.write_text("from scheduler.sdk import *\nclass Odd(Plugin):\n" + textwrap.indent(textwrap.dedent(body), "  "))
    plugins = CONFIG["profiles"][0]["plugins"]
    enabled = {"enabled": [*plugins["multiPoint"]["enabled"], {"name": "Odd"}]}
    return "--plugin", path, "--config", cli.config(profiles=[{"plugins": plugins | {"multiPoint": enabled}}])


@pytest.mark.parametrize("zero", [0, -500, 1_700_000_000])
def test_a_job_starts_when_room_comes_free_on_the_scale_of_submit(cli, zero):
    answer = replayed(cli, gpu_nodes(1), f"late,{zero + 10.25},0.5,,1,8", f"early,{zero},100,,1,8")
    assert spans(answer) == {"late": [(zero + 100, zero + 100.5)], "early": [(zero, zero + 100)]}
    assert [job["wait"] for job in answer["jobs"]] == [89.75, 0]


def test_all_ends_of_an_instant_come_before_any_decision(cli):
    rows = "a,0,100,,1,8", "b,0,100,,1,8", "gang,1,50,,2,8", "small,2,0,,1,1", "next,3,10,,1,8"
    answer = replayed(cli, gpu_nodes(2), *rows)
    assert [spans(answer)[name] for name in ("gang", "small", "next")] == [[(100, 150)], [(150, 150)], [(150, 160)]]
    assert sorted(answer["jobs"][2]["runs"][0]["nodes"]) == ["n0", "n1"]


def test_a_job_ends_at_its_limit(cli):
    answer = replayed(cli, gpu_nodes(1), "long,0,100,60,1,8", "exact,0,60,60,1,8")
    assert spans(answer) == {"long": [(0, 60)], "exact": [(60, 120)]}
    assert [job["outcome"] for job in answer["jobs"]] == ["timed-out", "finished"]
    assert answer["summary"]["timedOut"] == 1


def test_an_evicted_gang_loses_its_run_and_runs_again(cli):
    cluster = [*gpu_nodes(2), priority_class("urgent", 10)]
    answer = replayed(cli, cluster, "gang,0,2h,,2,8,", "urgent,1h,30m,,1,1,urgent", more=",priority")
    assert spans(answer) == {"gang": [(0, 3600), (5400, 12600)], "urgent": [(3600, 5400)]}
    assert (answer["summary"]["evictions"], answer["summary"]["lostHours"], answer["jobs"][0]["wait"]) == (1, 16, 1800)


def test_a_job_that_can_never_fit_has_the_engines_message(cli):
    answer = replayed(cli, gpu_nodes(2), "wide,0,1,,1,9", "many,0,1,,3,8", "fine,5,1,,1,8")
    assert spans(answer) == {"wide": [], "many": [], "fine": [(5, 6)]}
    assert f"2 Insufficient {GPU}" in answer["jobs"][0]["message"] and "2 fit" in answer["jobs"][1]["message"]
    assert answer["summary"]["unfinished"] == 2


def test_only_daemons_stay_and_only_the_gpus_taint_is_tolerated(cli):
    nodes = gpu_nodes(2, taints=[{"key": GPU, "value": "present", "effect": "NoSchedule"}])
    daemon = running("daemon", "n0", {GPU: "1"})
    daemon["metadata"]["ownerReferences"] = [{"kind": "DaemonSet", "name": "d", "uid": "d", "controller": True}]
    answer = replayed(cli, [*nodes, daemon, running("old", "n1", {GPU: "8"})], "a,0,9,,1,8", "b,0,9,,1,8", "c,0,9,,1,0")
    assert spans(answer) == {"a": [(0, 9)], "b": [(9, 18)], "c": []}
    assert "taint" in answer["jobs"][2]["message"] and "1 Pod(s) of the cluster are left out" in answer["notes"][0]


def test_teams_keep_their_names_and_their_quotas(cli):
    cluster = [*gpu_nodes(1), elastic_quota("vision-lab", {}, {GPU: "4"})]
    rows = "x,0,9,,1,4,Vision Lab", "x,0,9,,1,4,Vision Lab", "x,0,9,,1,2,愁", "x,0,9,,1,2,藏"
    answer = replayed(cli, cluster, *rows, more=",team")
    assert [job["wait"] for job in answer["jobs"]] == [0, 9, 0, 0]
    assert [team["name"] for team in answer["summary"]["teams"]] == ["Vision Lab", "愁", "藏"]
    assert answer["notes"][-1].endswith("with no min or max: team, team-3")


def test_what_the_cluster_cannot_run_is_refused(cli):
    def error(row, nodes, *options):
        return cli.run("replay", history(cli, row, more=",priority"), "--snapshot", nodes, *options, code=1).stderr

    assert "jobs.csv:2: g is a gang of 2 Pods" in error("g,0,1,,2,8,", gpu_nodes(2), "--config", cli.config())
    assert "jobs.csv:2: column priority: the cluster has no PriorityClass" in error("a,0,1,,1,8,high", gpu_nodes(1))
    assert "no node" in error("a,0,1,,1,8,", [priority_class("high", 1)])


def test_a_plugin_sees_the_times_and_its_timer_is_kept(cli):
    body = """
        def filter_node(self, state, pod, node):
            seen = [(each.created, each.started, each.deadline_seconds) for each in self.pods_on(node.name)]
            if pod.name == "b" and self.wall() % 86400 < 600:
                self.call_at(self.wall() // 86400 * 86400 + 600, self.wake)
                return Status.unschedulable("too early")
            return Status.unschedulable(repr(seen)) if pod.name == "c" and seen else None
        def hints(self):
            return []
    """
    rows = "a,50,1,,1,1", "b,60,100,5m,1,1", "c,700,1,,1,1"
    answer = replayed(cli, gpu_nodes(1), *rows, options=with_plugin(cli, body))
    assert spans(answer)["b"] == [(650.001, 750.001)]
    assert "('2026-01-01T00:00:10Z', '2026-01-01T00:10:00Z', 300)" in answer["jobs"][2]["message"]


@pytest.mark.parametrize("pods", [1, 2])
def test_a_plugin_that_always_fails_does_not_hang_it(cli, pods):
    body = """
        def pre_filter(self, state, pod):
            if pod.name.startswith("bad"):
                raise RuntimeError("out of order")
    """
    answer = replayed(cli, gpu_nodes(1), f"bad,0,1,,{pods},1", "good,300d,1,,1,1", options=with_plugin(cli, body))
    assert [job["outcome"] for job in answer["jobs"]] == ["unfinished", "finished"]
    assert "out of order" in answer["jobs"][0]["message"]


def test_evictions_in_a_circle_come_to_an_end(cli):
    body = """
        def setup(self):
            self.call_at(self.wall() + 60, self.sweep)
        def sweep(self):
            self.evict(self.pods_on("n0"), "Swept", "it is in the way")
            self.setup()
        def pre_enqueue(self, pod):
            return None
    """
    job, never = replayed(cli, gpu_nodes(1), "a,0,1h,,1,1", "b,0,1,,1,9", options=with_plugin(cli, body))["jobs"]
    assert (job["outcome"], len(job["runs"]), never["runs"]) == ("unfinished", MOST_EVICTIONS, [])
    assert job["message"] == "it was evicted 100 times while no job came or ended"


def test_a_timer_that_lets_no_time_pass_is_an_error(cli):
    body = """
        def setup(self):
            self.call_at(self.wall(), self.setup)
        def pre_enqueue(self, pod):
            return None
    """
    result = cli.run("replay", history(cli, "a,0,9,,1,1"), "--snapshot", gpu_nodes(1), *with_plugin(cli, body), code=1)
    assert "without letting time pass" in result.stderr


@pytest.mark.parametrize("seed", range(8))
def test_any_history_runs_whole_within_the_nodes_and_alike_twice(cli, seed):
    draw = Random(seed)
    times = range(0, 3000, 50), range(0, 450, 50), ["", 200, 900]
    choices = *times, [1, 1, 1, 2, 3], [1, 2, 4, 8], "abc", [0, 0, 0, 5]
    jobs = [(f"j{i}", *map(draw.choice, choices)) for i in range(80)]
    cluster = [*gpu_nodes(3), elastic_quota("a", {GPU: "8"}, {}), elastic_quota("b", {GPU: "8"}, {})]
    rows = [",".join(map(str, job)) for job in jobs]
    answer, changes = replayed(cli, cluster, *rows, more=",team,priority"), []
    for (_, submit, duration, limit, pods, gpus, *_), told in zip(jobs, answer["jobs"], strict=True):
        *lost, last = runs = told["runs"]
        assert last["end"] - last["start"] == pytest.approx(min(duration, limit or duration))
        assert all(run["evicted"] for run in lost) and {len(run["nodes"]) for run in runs} == {pods}
        moments = [submit, *(run[edge] for run in runs for edge in ("start", "end"))]
        assert moments == sorted(moments)
        for run in runs:
            changes += [
                each for name in run["nodes"] for each in ((run["start"], gpus, name), (run["end"], -gpus, name))
            ]
    used = Counter()
    for _, gpus, name in sorted(changes):
        used[name] += gpus
        assert used[name] <= 8
    assert answer["summary"]["evictions"] > 0
    assert replayed(cli, cluster, *rows, more=",team,priority") == answer
