"""What the commands and the audit log say of gangs."""

import json
import os
import subprocess
import sys

import pytest

from tests.batch.scenes import CONFIG, batch, elastic_quota, gang
from tests.extenders.server import ExtenderServer
from tests.harness import node, pod
from tests.insight.scenes import running, stored

NODES = [node("a"), node("b")]


def test_simulate_gives_one_answer_whatever_the_hash_seed(cli):
    nodes = [node(f"n{i}") for i in range(8)]
    low = [running(f"low{i}", f"n{i}", {"cpu": "2"}) for i in range(8)]
    waiting = [stored(each) for name in "gh" for each in gang(name, [3, 2, 3, 1], priority=5)]
    files = (
        cli.file([*nodes, *low, *waiting]),
        cli.file([*gang("i", [2] * 4, priority=5), *gang("j", [2] * 4, priority=5)]),
    )
    argv = [sys.executable, "-m", "scheduler", "simulate", "--snapshot", files[0], "-f", files[1], "-o", "json"]
    first, *others = (
        subprocess.run(argv, env=os.environ | {"PYTHONHASHSEED": str(seed)}, capture_output=True, check=True).stdout
        for seed in range(4)
    )
    assert others == [first] * 3 and json.loads(first)["evicted"]


def exported(objects):
    """As from another cluster, where they are older than anything here."""
    return [each | {"metadata": each["metadata"] | {"creationTimestamp": "2020-01-01T00:00:00Z"}} for each in objects]


def from_the_future(objects):
    return [
        each | {"metadata": stored(each)["metadata"] | {"creationTimestamp": "2999-01-01T00:00:00Z"}}
        for each in objects
    ]


Y, Z, LONE = gang("y", [4, 4]), gang("z", [4, 4]), [pod("p0", {"cpu": "4"}), pod("p1", {"cpu": "4"})]


@pytest.mark.parametrize(
    ("waiting", "applied", "winner"),
    [
        (list(map(stored, Z)), Y, "z"),
        (list(map(stored, Z)), exported(Y), "z"),
        (from_the_future(Z), Y, "z"),
        (list(map(stored, LONE)), Y, "p"),
        ([], [*Z, *Y], "z"),
        ([], [*Y, *Z], "y"),
        ([], [*LONE, *Y], "p"),
        ([], [*Y, *LONE], "y"),
    ],
)
def test_what_is_applied_arrives_last_in_the_order_of_its_file(cli, waiting, applied, winner):
    answer = cli.json("simulate", "--config", cli.config(**CONFIG), "--snapshot", [*NODES, *waiting], "-f", applied)
    assert [each["pod"] for each in answer["pods"] if each["node"]] == [f"default/{winner}{i}" for i in range(2)]


def test_explain_asks_the_extender_about_every_member(cli):
    with ExtenderServer(lambda call: call.passing(*set(call.nodes) - {"b"}, FailedNodes={"b": "no card"})) as server:
        config = cli.config(extenders=[server.section("filter")], **CONFIG)
        asked = "explain", "g0", "--config", config, "--snapshot", [*NODES, *map(stored, gang("g", [4, 4]))]
        assert cli.json(*asked)["stage"] == "queued" and not server.calls
        answer = cli.json(*asked, "--call-out")
    assert (
        answer["stage"] == "gang"
        and "and 1 fit: 0/2 nodes are available: 1 Insufficient cpu, 1 no card" in answer["message"]
    )
    assert {call.pod for call in server.calls} == {"g0", "g1"}


def test_a_gang_above_its_quota_is_told_the_real_use(cli):
    objects = [
        *NODES,
        elastic_quota("default", {}, {"cpu": "5"}),
        pod("r", {"cpu": "1"}, nodeName="a"),
        *gang("g", [2] * 3),
    ]
    told = "gang default/g cannot start: ElasticQuota default/default has 1 of its max 5 cpu in use, and it needs 6."
    assert batch(*objects).run().message_of("g1") == told
    assert cli.json("explain", "g1", "--snapshot", list(map(stored, objects)))["message"] == told


def test_the_records_of_a_gang_have_its_nodes_and_victims():
    cluster = batch(*NODES, node("c"), *gang("old", [4, 4], on="ab"), *gang("g", [4, 4], priority=9)).run()
    first, second = cluster.engine.records.recent
    assert (first.name, first.outcome, first.nominated_node, first.victims) == (
        "g0",
        "unschedulable",
        "c",
        ["default/old1"],
    )
    assert (second.nominated_node, second.victims, second.rejections) == (
        "a",
        ["default/old0"],
        {"NodeResourcesFit": 3},
    )
    cluster.delete("old0").delete("old1").add(*gang("h", [1, 1])).run()
    records = {each.name: each for each in cluster.engine.records.recent if each.outcome == "scheduled"}
    assert [(records[name].node, records[name].nodes) for name in ("g0", "g1", "h0")] == [("c", 3), ("a", 3), ("b", 3)]
    (lone, *_) = batch(*NODES, *gang("g", [1, 1])).run().engine.records.recent
    assert (lone.feasible_nodes, lone.top_nodes[0].name, len(lone.top_nodes)) == (2, lone.node, 2)
    assert lone.decision_seconds > 0
