from random import Random

import pytest

from tests.batch.scenes import elastic_quota, gang
from tests.harness import World, configured, node, pod
from tests.insight.scenes import deployment, running, stored
from tests.shapes import GPU, apart, random_node, term
from tests.volumes import builders as volumes

NODES = [node(f"n{i}") for i in range(3)]
BUSY = [*NODES, *(running(f"r{i}", f"n{i}", {"cpu": "1200m"}) for i in range(3))]


def test_capacity_says_where_and_what_is_stranded(cli):
    answer = cli.json("capacity", "--snapshot", BUSY, "-f", [deployment(requests={"cpu": "1500m"})])
    assert (answer["replicas"], answer["nodes"]) == (3, {"n0": 1, "n1": 1, "n2": 1})
    assert (answer["limits"], answer["stranded"]) == ([{"reason": "Insufficient cpu", "nodes": 3}], {"cpu": "3900m"})


def test_capacity_counts_anti_affinity_quotas_and_volumes(cli):
    def count(workload, *more):
        return cli.json("capacity", "--snapshot", [*NODES, *more], "-f", [workload])["replicas"]

    assert count(deployment(affinity=apart(term("web")))) == 3
    assert count(deployment(requests={"cpu": "1"}), elastic_quota("default", {}, {"cpu": "5"})) == 5
    stateful = deployment(kind="StatefulSet")
    stateful["spec"]["volumeClaimTemplates"] = [volumes.claim("data")]
    assert count(stateful, volumes.LOCAL, *(volumes.volume(f"v{i}", on="n0") for i in range(2))) == 2


@pytest.mark.parametrize("seed", range(5))
def test_counting_by_division_gives_what_placing_one_by_one_does(cli, seed):
    rng = Random(seed)
    nodes = [random_node(rng, f"n{i}") for i in range(6)]
    requests = rng.choice([{}, {"cpu": "700m", "memory": "1Gi"}, {GPU: "1"}])
    world = World(*nodes, *(pod(f"p{i}", requests) for i in range(200))).run()
    assert cli.json("capacity", "--snapshot", nodes, "-f", [pod("p", requests)])["replicas"] == len(world.cluster.pods)


def nodes_of(answer):
    return {each["pod"].removeprefix("default/"): each["node"] for each in answer["pods"]}


def test_a_drain_strands_pods_until_a_node_is_added(cli):
    objects = [*NODES[:2], running("a", "n0", {"cpu": "3"}), running("b", "n1", {"cpu": "3"})]
    arguments = "simulate", "--snapshot", objects, "--drain", "n0"
    assert nodes_of(cli.json(*arguments)) == {"a": None}
    assert nodes_of(cli.json(*arguments, "--add-nodes", 1, "--like", "n0")) == {"a": "n0-new-1"}
    assert "no node m0" in cli.run("simulate", "--snapshot", objects, "--drain", "m0", code=1).stderr


def test_repack_and_compare(cli):
    packing = cli.config(**configured("NodeResourcesFit", scoringStrategy={"type": "MostAllocated"}))
    answer = cli.json("simulate", "--snapshot", BUSY, "--repack", "--config", packing)
    assert (answer["nodesInUseBefore"], answer["nodesInUse"]) == (3, 1)
    assert len(cli.json("simulate", "--snapshot", BUSY, "--compare", packing)["differences"]) == 2
    assert cli.json("simulate", "--snapshot", BUSY, "--compare", cli.config())["differences"] == []


def test_simulate_knows_preemption_gangs_and_daemons(cli):
    given = [*gang("g", [4, 4], priority=5), *gang("h", [4, 4]), deployment("agent", kind="DaemonSet")]
    answer = cli.json("simulate", "--snapshot", BUSY, "-f", given)
    assert len(answer["evicted"]) == 2
    assert [name for name, on in nodes_of(answer).items() if not on] == ["h0", "h1"]
    assert nodes_of(answer)["agent-n1"] == "n1"


def lease(name, renewed):
    spec = {"holderIdentity": "replica-1", "renewTime": renewed, "leaseDurationSeconds": 15}
    return {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": name}, "spec": spec}


def test_doctor_finds_each_kind_of_trouble(cli):
    assert cli.json("doctor", "--snapshot", [*BUSY, lease("berth", "2026-01-01T00:00:00Z")])["healthy"]
    trouble = [lease("berth", "2025-12-31T00:00:00Z"), stored(pod("wide", {"cpu": "3"})), node("small", {"cpu": "1"})]
    trouble += [stored(pod("lost", schedulerName="nobody")), running("fat", "small", {"cpu": "2"})]
    trouble.append(elastic_quota("team", {"cpu": "2"}, {"cpu": "1"}))
    findings = cli.json("doctor", "--snapshot", [*BUSY, *trouble], code=1)["findings"]
    problems = [each for each in findings if each["severity"] == "problem"]
    checks = {"leader", "pending", "scheduler-name", "fragmentation", "overcommitted", "quotas"}
    assert {each["check"] for each in problems} == checks and all(each["fix"] for each in problems)
    cli.run("doctor", "--snapshot", cli.folder / "absent", code=2)


def test_claims_of_a_workload_are_bound_as_the_controllers_would(cli):
    def place(objects, *given):
        return nodes_of(
            cli.json("simulate", "--snapshot", [*NODES, *objects], "-f", [*given, volumes.user("p", "data")])
        )

    assert place(volumes.bound("data", on="n1"), volumes.claim("data")) == {"p": "n1"}
    assert place([volumes.storage_class("eager", mode="Immediate")], volumes.claim("data", of="eager"))["p"]
    assert place([], volumes.claim("data", of=""), volumes.volume("v", on="n2", of="")) == {"p": "n2"}
    assert place([], volumes.claim("data", of="")) == {"p": None}


def test_what_exists_is_not_made_twice_and_a_dumped_pod_is_not_pinned(cli):
    objects = [*NODES[:2], first := running("db-0", "n0", {"cpu": "4"})]
    scaled = [deployment("db", 2, {"cpu": "4"}, kind="StatefulSet")]
    assert nodes_of(cli.json("simulate", "--snapshot", objects, "-f", scaled)) == {"db-1": "n1"}
    assert cli.json("explain", "--snapshot", objects, "-f", scaled)["pod"] == "default/db-1"
    assert cli.json("capacity", "--snapshot", objects, "-f", [first])["nodes"] == {"n1": 1}
    daemons = [deployment("agent", requests={"cpu": "1"}, kind="DaemonSet")]
    assert cli.json("explain", "--snapshot", objects, "-f", daemons)["stage"] == "filtered"


def test_mistakes_in_a_workload_are_not_passed_over(cli):
    foreign = {"apiVersion": "example.com/v1", "kind": "Job", "metadata": {"name": "j"}}
    answer = cli.json("capacity", "--snapshot", NODES, "-f", [pod("p"), foreign, {"kind": "Kustomization"}])
    assert answer["notes"] == ["skipped 1 Job, 1 Kustomization"]
    assert "less than none" in cli.run("capacity", "--snapshot", NODES, "-f", [pod("p", {"cpu": "-1"})], code=1).stderr
    assert "in quotes" in cli.run("capacity", "--snapshot", NODES, "-f", [pod(2048)], code=1).stderr
    assert "no Nodes" in cli.run("doctor", "--snapshot", [pod("p")], code=2).stderr
