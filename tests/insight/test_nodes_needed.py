"""`simulate --like` with no `--add-nodes`."""

from random import Random

import pytest

from scheduler.insight.simulate_search import least
from tests.batch.scenes import CONFIG, elastic_quota
from tests.extenders.server import ExtenderServer
from tests.harness import configured
from tests.insight.fleet import GPU, gpu_node, job, with_meta, worker
from tests.insight.scenes import deployment

FULL = [gpu_node("a", rack="r1"), gpu_node("b", rack="r2"), worker("on-a", on="a"), worker("on-b", on="b")]
IN_A_RACK = {"topology_key": "rack"}


def needed(cli, objects, *more, like="a"):
    return cli.json("simulate", "--snapshot", objects, "--like", like, *more)["nodesNeeded"]


def pending(answer):
    return {each["pod"] for each in answer["pods"] if each["node"] is None}


def test_it_counts_what_waits_and_what_is_applied(cli):
    assert needed(cli, FULL)["count"] == 0
    objects = [*FULL, *job("g", 5, 4)]
    assert needed(cli, objects)["count"] == 3
    assert needed(cli, objects, "-f", [deployment(replicas=2, requests={GPU: "8"})])["count"] == 7
    assert "It takes 3 more node(s) like a" in cli.run("simulate", "--snapshot", objects, "--like", "a").stdout
    assert cli.json("simulate", "--snapshot", objects, "--like", "a", "--add-nodes", 0)["pending"] == 5
    assert "needs --like" in cli.run("simulate", "--snapshot", objects, "--add-nodes", 1, code=2).stderr
    assert "no node c" in cli.run("simulate", "--snapshot", FULL, "--like", "c", code=1).stderr


def test_jobs_that_no_node_helps_are_listed_and_the_rest_is_answered(cli):
    hopeless = [
        *[elastic_quota("small", {}, {GPU: "8"}), *job("capped", 2, namespace="small")],
        *job("picky", 2, nodeSelector={"rack": "r2"}),
        worker("nowhere", nodeSelector={"pool": "none"}),
        worker("huge", 16),
        *job("absurd", 1, group={"minResources": {GPU: "1000000000"}}),
        *job("short", 2, least=3),
        *job("orphan", 1)[1:],
        *job("roomless", 2, group={"topology_key": "room"}),
        *job("rooted", 2, on=["c"], group=IN_A_RACK),
        worker("gated", schedulingGates=[{"name": "example.com/wait"}]),
        worker("unserved", schedulerName="nobody"),
    ]
    objects = [*FULL, gpu_node("c", rack="r2"), *hopeless, *job("fine", 3)]
    answer = needed(cli, objects)
    assert answer["count"] == 3 and all(each["message"] for each in answer["unhelped"])
    assert {each["job"].rpartition("/")[2]: each["heldBy"] for each in answer["unhelped"]} == {
        "capped": "quota",
        "picky": "constraints",
        "nowhere": "constraints",
        "huge": "size",
        "absurd": "size",
        "short": "members",
        "orphan": "podgroup",
        "roomless": "topology",
        "rooted": "topology",
        "gated": "gated",
        "unserved": "no-scheduler",
    }
    text = cli.run("simulate", "--snapshot", objects, "--like", "a").stdout
    assert "Pod/default/huge (too large for such a node)" in text and "a has no label room" in text


def test_copies_join_the_rack_of_their_model(cli):
    objects = [*FULL, gpu_node("free-1", rack="r2"), gpu_node("free-2", rack="r2"), *job("g", 4, group=IN_A_RACK)]
    assert (needed(cli, objects, like="a")["count"], needed(cli, objects, like="b")["count"]) == (4, 2)
    asked = "simulate", "--snapshot", objects, "--like", "a"
    assert cli.json(*asked)["copies"]["topology"] == [{"label": "rack", "value": "r1", "nodes": 5, "largestBefore": 3}]
    assert "They all join rack=r1, which then has 5 nodes; the largest today has 3." in cli.run(*asked).stdout


@pytest.mark.parametrize("key", ["kubernetes.io/hostname", "topology.example.com/node"])
def test_a_label_that_names_the_node_makes_each_copy_a_domain(cli, key):
    objects = [gpu_node("a", **{key: "a"}), worker("on-a", on="a"), *job("g", 2, group={"topology_key": key})]
    answer = needed(cli, objects)
    assert (answer["count"], [each["heldBy"] for each in answer["unhelped"]]) == (0, ["topology"])


def test_it_says_when_spreading_leaves_the_copies_partly_idle(cli):
    objects = [*FULL, *(worker(f"small-{i}", 2) for i in range(4)), worker("whole")]
    assert (answer := needed(cli, objects))["count"] == 5 and answer["filled"] == 2
    assert "would fill only 2" in cli.run("simulate", "--snapshot", objects, "--like", "a").stdout
    by_gpus = {"type": "MostAllocated", "resources": [{"name": GPU, "weight": 1}]}
    packing = cli.config(**configured("NodeResourcesFit", scoringStrategy=by_gpus))
    assert needed(cli, objects, "--config", packing)["count"] == 2


def test_it_says_when_it_relies_on_preemption(cli):
    objects = [*FULL, *job("urgent", 3, priority=9)]
    answer = needed(cli, objects)
    assert (answer["count"], answer["reliesOnPreemption"], answer["withoutPreemption"]) == (1, True, 3)
    assert "relies on preempting 2 Pod(s). With 3" in cli.run("simulate", "--snapshot", objects, "--like", "a").stdout
    at_its_max = needed(cli, [*FULL, elastic_quota("default", {}, {GPU: "16"}), worker("urgent", priority=9)])
    assert (at_its_max["count"], at_its_max["withoutPreemption"]) == (0, None)


def test_min_resources_and_daemons_take_room_too(cli):
    assert needed(cli, [*FULL, *job("spark", 1, 1, group={"minResources": {GPU: "40"}})])["count"] == 5
    agent = with_meta(worker("agent", 0, "a", cpu="40"), ownerReferences=[{"kind": "DaemonSet", "controller": True}])
    assert needed(cli, [*FULL, agent, *job("g", 4, 1, cpu="20", nodeSelector={"rack": "r1"})])["count"] == 4


def test_copies_replace_drained_nodes_and_take_no_name_that_is_in_use(cli):
    objects = [*FULL, gpu_node("a-new-1", rack="r1"), worker("on-new", on="a-new-1")]
    answer = cli.json("simulate", "--snapshot", objects, "--like", "a", "--drain", "rack=r1")
    assert {each["node"] for each in answer["pods"]} == {"a-new-2", "a-new-3"}
    assert answer["nodesNeeded"]["count"] == 2 and answer["drain"]["nodes"] == ["a", "a-new-1"]


def test_an_extender_is_asked_about_the_copies(cli):
    with ExtenderServer(lambda call: call.passing(*set(call.nodes) - {"a-new-1"})) as server:
        config = cli.config(extenders=[server.section("filter")], **CONFIG)
        assert needed(cli, [*FULL, *job("g", 3, 4)], "--config", config, "--call-out")["count"] == 3


def random_jobs(rng):
    objects = [gpu_node(f"n{i}", rng.choice([4, 8]), rack=f"r{i % 2}") for i in range(4)]
    objects += [worker(f"old{i}", rng.choice([3, 4]), f"n{i}") for i in range(4)]
    objects.append(elastic_quota("team", {}, {GPU: str(rng.choice([4, 12]))}))
    for i in range(rng.randint(4, 7)):
        spec = rng.choice([{}, {}, {"priority": 5}, {"namespace": "team"}, {"nodeSelector": {"rack": "r1"}}])
        gpus, group = rng.choice([1, 2, 2, 4, 4, 8, 16]), rng.choice([None, IN_A_RACK])
        objects += job(f"g{i}", rng.randint(2, 5), gpus, group=group, **spec) if i % 3 else [worker(f"p{i}", gpus)]
    return objects


@pytest.mark.parametrize("seed", range(12))
def test_so_many_nodes_do_and_one_less_does_not(cli, seed):
    asked = "simulate", "--snapshot", cli.file(random_jobs(Random(seed))), "--like", "n0", "--seed", seed
    answer = cli.json(*asked)
    count, unhelped = answer["nodesNeeded"]["count"], answer["nodesNeeded"]["unhelped"]
    listed = {pod for each in unhelped for pod in each["pods"]}
    enough, ample = (cli.json(*asked, "--add-nodes", each) for each in (count, 200))
    assert enough["pods"] == answer["pods"] and pending(enough) == listed <= pending(ample)
    assert count == 0 or pending(cli.json(*asked, "--add-nodes", count - 1)) - pending(ample)


@pytest.mark.parametrize(("error", "most_tries"), [(1, 3), (0, 21), (0.3, 21), (1.5, 21), (100, 21)])
def test_the_search_takes_few_tries_however_wrong_its_guesses(error, most_tries):
    for answer in range(1001):
        tried = []

        def lack(count, answer=answer, tried=tried):
            tried.append(count)
            return max(1, int(error * (answer - count))) if count < answer else 0

        assert least(lack, 0, 1000) == answer and len(tried) <= most_tries
