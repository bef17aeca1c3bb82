import json
import math

import pytest

from tests.groups.builders import queue, volcano_group, volcano_pods
from tests.insight.queues import GPU_PROFILE, history, taken
from tests.shapes import GPU
from tests.sharing.cluster import EPOCH, config, gang, job, jobs, nodes, team


def cluster():
    quotas = [team("lab", most=24), team("a", 4, parent="lab"), team("b", 8, 16, parent="lab"), team("c", weight=2)]
    running = [*jobs("a", 8, on="n0"), *jobs("b", 2, on="n1"), job("stray", 4, "n2")]
    waiting = [*gang("g", 2, namespace="b"), job("p", 8, namespace="c"), job("q", 1, namespace="guest")]
    used = json.dumps({"version": 1, "time": EPOCH, "namespaces": {"a": {GPU: 2}, "b": {GPU: 1}}})
    return taken([*nodes(4), *quotas, *running, *waiting, history(used)])


def teams(cli, objects, *more, profile=GPU_PROFILE):
    return {
        each["name"]: each for each in cli.json("teams", "--snapshot", objects, "--config", profile, *more)["teams"]
    }


def test_the_tree_has_each_team_s_figures(cli):
    found = teams(cli, cluster())
    assert [
        (name, t["kind"], t["parent"], t["used"].get(GPU), t["borrowed"].get(GPU), *t["waiting"].values())
        for name, t in found.items()
    ] == [
        ("c", "ElasticQuota", None, None, None, 1, 1, {GPU: 8}),
        ("lab", "ElasticQuota", None, 10, 4, 1, 2, {GPU: 16}),
        ("a", "ElasticQuota", "lab", 8, 4, 0, 0, {}),
        ("b", "ElasticQuota", "lab", 2, None, 1, 2, {GPU: 16}),
        ("default", "Namespace", None, 4, None, 0, 0, {}),
        ("guest", "Namespace", None, None, None, 1, 1, {GPU: 1}),
    ]
    assert (found["b"]["min"], found["b"]["max"], found["c"]["weight"]) == ({GPU: 8}, {GPU: 16}, 2)
    # The mins come first, and the other 20 of 32 GPUs go by weight.
    lab = {"deserved": (12 + 20 / 3) / 32, "used": 10 / 32, "past": 3 / 32, "standing": (10 + 3 - 2 * 12) / 32}
    assert found["lab"]["share"] == pytest.approx(lab)
    assert found["default"]["share"] == pytest.approx({"deserved": None, "used": 4 / 32, "past": 0, "standing": 4 / 32})
    assert found["a"]["pastGpuHours"] == round(2 * 168 / math.log(2), 2)


def test_the_table(cli):
    lines = cli.run("teams", "--snapshot", cluster(), "--config", GPU_PROFILE).stdout.splitlines()
    assert lines[3].startswith("  a ") and lines[3].split() == f"a 1 23% 25% 485 0 {GPU} 4 - 8 4 0".split()
    assert lines[5].split() == f"default (no quota) 1 - 12% 0 0 {GPU} - - 4 - 0".split()


def test_narrowing_keeps_the_teams_above_and_all_figures(cli):
    everyone = teams(cli, cluster())
    for narrowing, names in ("--team=lab", "lab a b"), ("--team=b", "lab b"), ("-nguest", "guest"):
        assert teams(cli, cluster(), narrowing) == {name: everyone[name] for name in names.split()}


def test_what_no_plugin_works_out_is_left_open(cli):
    answer = cli.json("teams", "--snapshot", cluster())
    assert {(each["share"], each["pastGpuHours"]) for each in answer["teams"]} == {(None, None)}
    assert "shares the cluster out" in answer["notes"][-1]
    assert {each["pastGpuHours"] for each in teams(cli, cluster()[:-1]).values()} == {None}
    plain = teams(cli, cluster(), profile=cli.config())
    assert (list(plain), plain["a"]["used"][GPU]) == (["a", "b", "c", "default", "guest"], 8)


def test_queues_are_teams_and_a_broken_tree_is_told(cli):
    objects = [*nodes(1), queue("org", weight=3), queue("train", parent="org", deserved={GPU: "2"})]
    objects += [volcano_group("run", 1, queue="train"), *volcano_pods("run", 1, 4, on="n0"), team("x", parent="gone")]
    objects += [volcano_group("g", 2, queue="train"), *volcano_pods("g", 2)]
    own = cli.config(**config(Coscheduling={"replaceVolcano": True}))
    found = teams(cli, taken(objects), profile=own)
    train = found["queue:train"]
    assert (train["kind"], train["parent"], train["borrowed"][GPU]) == ("Queue", "queue:org", 2)
    assert found["queue:org"]["waiting"] == {"jobs": 1, "pods": 2, "requests": {GPU: 16}}
    assert "no ElasticQuota in the namespace 'gone'" in found["x"]["problems"][0]
    assert list(teams(cli, objects, "-n", "default", profile=own)) == ["queue:org", "queue:train"]
    (waiting,) = cli.json("queue", "--snapshot", objects, "--config", own, "--team", "org")["jobs"]
    assert (waiting["name"], waiting["team"]) == ("g", "queue:train")
