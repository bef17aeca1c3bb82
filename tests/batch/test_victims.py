"""Whom a gang evicts, and what it takes to evict a gang."""

import pytest

from scheduler.testing import Harness, node, pod
from tests.batch.scenes import CONFIG, batch, elastic_quota, gang, placed
from tests.plugins.test_preemption import budget, running, urgent
from tests.shapes import ZONE

STRICT = {
    "profiles": [
        CONFIG["profiles"][0]
        | {"pluginConfig": [{"name": "DefaultPreemption", "args": {"neverViolateDisruptionBudgets": True}}]}
    ]
}
ZONES = [node(name, labels={ZONE: name[0]}) for name in ("a0", "a1", "b0", "b1")]
IN_A_ZONE = gang("g", [4, 4], group={"topology_key": ZONE}, priority=9)
HARMS = {
    "PodDisruptionBudgets first": (
        [running("x", "a0", 4), budget("x"), *gang("y", [4, 4], on=["b0", "b1"])],
        ["y0", "y1"],
    ),
    "then members": ([*gang("x", [4], on=["a0"]), running("y", "b0", 4, 8), running("z", "b1", 4, 8)], ["y", "z"]),
    "then the highest priority": (
        [running("x", "a0", 4, 5), running("y", "b0", 4, 4), running("z", "b1", 4)],
        ["y", "z"],
    ),
    "then their number": ([running("x", "a0", 2), running("y", "a0", 2), running("z", "b0", 4)], ["z"]),
}


@pytest.mark.parametrize(("there", "evicted"), HARMS.values(), ids=HARMS)
def test_a_gang_weighs_the_harm_in_each_domain(there, evicted):
    cluster = batch(*ZONES, *there, *IN_A_ZONE).run()
    assert sorted(cluster.evicted) == evicted
    for name in evicted:
        cluster.delete(name)
    assert placed(cluster.run(), "g") == ["b0", "b1"]


def test_of_many_domains_it_weighs_those_with_the_most_room_free():
    names = [f"z{zone}-{i}" for zone in range(12) for i in range(2)]
    nodes = [node(name, labels={ZONE: name[:-2]}) for name in names]
    assert batch(*nodes, *(running(f"on-{name}", name, 4) for name in names[:-1]), *IN_A_ZONE).run().evicted == [
        "on-z11-0"
    ]


@pytest.mark.parametrize(("allowed", "evicted"), [(1, []), (2, ["x", "y"])])
def test_the_members_of_a_gang_share_one_strict_budget(allowed, evicted):
    webs = [pod(name, {"cpu": "4"}, {"app": "web"}, nodeName=on) for name, on in ("xa", "yb")]
    cluster = Harness(
        node("a"), node("b"), *webs, budget("web", allowed), *gang("g", [4, 4], priority=9), config=STRICT
    )
    assert sorted(cluster.run().evicted) == evicted


def test_a_pod_does_not_break_up_a_gang_with_a_member_of_no_lower_priority():
    group, low, high = gang("x", [4, 4], on="ab")
    high["spec"]["priority"] = 10
    cluster = batch(node("a"), node("b"), group, low, high, urgent()).run()
    assert "1 Preemption would break up a gang with members of no lower priority" in cluster.message_of("p")
    assert cluster.delete("b", "Node").delete("x1").run().evicted == ["x0"]


@pytest.mark.parametrize(("cpu", "evicted"), [(3, ["x0", "x1"]), (4, ["plain", "x0", "x1"])])
def test_a_plain_pod_is_spared_if_the_gang_that_goes_whole_leaves_room_enough(cpu, evicted):
    there = *gang("x", [2, 1], on="aa"), running("plain", "a", 1)
    assert sorted(batch(node("a"), *there, urgent(cpu=cpu)).run().evicted) == evicted


def test_the_budget_of_a_member_that_is_dragged_down_counts():
    group, first, second = gang("x", [4, 1], on="ac")
    second["metadata"]["labels"]["app"] = "kept"
    nodes = node("a"), node("b"), node("c", {"cpu": "1"})
    there = group, first, second, budget("kept"), *gang("y", [2, 1, 1], on="bbb", priority=5)
    assert sorted(batch(*nodes, *there, urgent(cpu=4)).run().evicted) == ["y0", "y1", "y2"]


def test_a_member_above_the_minimum_does_not_evict_its_own_gang():
    group, runs, spare = gang("g", [4, 4], 1, on="a")
    spare["spec"]["priority"] = 9
    cluster = batch(node("a"), group, runs, spare).run()
    assert not cluster.evicted and "No preemption victims found" in cluster.message_of("g1")


def test_a_gang_that_waits_for_its_victims_keeps_its_nodes_and_evicts_no_more():
    there = [running(f"on-{name}", name, 4) for name in "abc"]
    cluster = batch(*(node(name) for name in "abc"), *there, *gang("g", [4, 4], priority=9)).run()
    held = {each.name: each.node_name for each in cluster.cluster.holds.pods.values()}
    for restart in batch(*cluster.objects.values()), cluster:
        restart.evicted.clear()
        restart.patch("g0", {"metadata": {"labels": {"poke": "1"}}}).advance(20)
        assert {each.name: each.node_name for each in restart.cluster.holds.pods.values()} == held
        assert not restart.evicted


def test_a_gang_that_holds_room_does_not_look_for_victims_in_other_domains():
    cluster = batch(*ZONES, *(running(f"on-{n}", n, 4) for n in ("a0", "a1", "b0", "b1")), *IN_A_ZONE).run()
    searches, told = cluster.engine.stats.preemption_attempts, cluster.message_of("g0")
    cluster.delete(cluster.evicted[0]).advance(20)
    assert cluster.message_of("g0") != told and cluster.engine.stats.preemption_attempts == searches


def test_a_gang_does_not_take_another_preemptors_victims_for_free():
    there = running("x", "a", 4), running("y", "b", 4, 1), urgent(cpu=1)
    cluster = batch(node("a"), node("b"), *there).run().add(*gang("g", [3], priority=9, preemptionPolicy="Never")).run()
    assert cluster.evicted == ["x"] and [each.name for each in cluster.cluster.holds.pods.values()] == ["p"]


@pytest.mark.parametrize(("most", "evicted"), [("4", ["x", "y"]), ("3", [])])
def test_a_gang_at_its_teams_max_evicts_its_own_unless_it_could_never_fit(most, evicted):
    there = running("x", "a", 2), running("y", "a", 2), elastic_quota("default", {}, {"cpu": most})
    cluster = batch(node("a", {"cpu": "99"}), *there, *gang("g", [2, 2], priority=9)).run()
    assert sorted(cluster.evicted) == evicted and bool(cluster.engine.stats.preemption_attempts) == bool(evicted)


@pytest.mark.parametrize("size", [1, 2, 5])
@pytest.mark.parametrize("spare", [-1, 0, 1])
def test_a_gang_reclaims_from_plain_pods_exactly_if_its_min_holds_it(size, spare):
    borrowers = [pod(f"x{i}", {"cpu": "4"}, namespace="other", nodeName=f"n{i}", priority=9) for i in range(size)]
    quotas = elastic_quota("default", {"cpu": str(4 * size + spare)}, {}), elastic_quota("other", {"cpu": "0"}, {})
    cluster = batch(*(node(f"n{i}") for i in range(size)), *quotas, *borrowers, *gang("g", [4] * size)).run()
    assert len(cluster.evicted) == (size if spare >= 0 else 0)


def test_after_a_restart_a_gang_counts_on_its_victims_on_other_nodes_to_free_its_quota():
    nodes = node("a"), node("b", unschedulable=True)
    there = running("x", "a", 1), running("y", "b", 3), elastic_quota("default", {}, {"cpu": "4"})
    group, member = gang("g", [3], priority=9)
    cluster = batch(*nodes, *there, group, member | {"status": {"nominatedNodeName": "a"}})
    cluster.terminate("y", preempted=True)
    assert not cluster.run().evicted and cluster.cluster.holds.pods
    assert cluster.delete("y").run().node_of("g0") == "a"


@pytest.mark.parametrize(("borrowed", "woken"), [(0, True), (3, True), (4, False)])
def test_a_preemptor_wakes_when_a_team_borrows_until_that_is_all_that_it_needs(borrowed, woken):
    def theirs(name, cpu, on):
        return pod(name, {"cpu": str(cpu)}, namespace="other", nodeName=on, priority=10)

    there = elastic_quota("other", {"cpu": "4"}, {}), theirs("x", 4, "a"), theirs("y", borrowed, "b")
    outranked = node("c", unschedulable=True), running("low", "c", 1)
    cluster = batch(node("a"), node("b", {"cpu": "5"}, unschedulable=True), *outranked, *there, urgent(cpu=4)).run()
    assert cluster.add(theirs("more", 1, "b")).engine.queue.sizes()["unschedulable"] == (not woken)


def test_a_team_that_begins_to_borrow_exposes_its_pods_of_lower_priority():
    there = elastic_quota("other", {"cpu": "4"}, {}), pod("x", {"cpu": "4"}, namespace="other", nodeName="a")
    cluster = batch(node("a"), node("b", {"cpu": "2"}), *there, urgent(cpu=4)).run()
    assert not cluster.evicted
    assert cluster.add(pod("more", {"cpu": "1"}, namespace="other", priority=10)).run().evicted == ["x"]
