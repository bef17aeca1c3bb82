"""Jobs that cannot start sleep, however many they are, and wake for the change that lets them start."""

import pytest

from tests.shapes import GPU, apart, term
from tests.sharing.cluster import gang, job, member, pod_group, team
from tests.tenants.rig import LONGEST_TURN, Busy, capped


def stuck(count, size=2, **more):
    return [each for i in range(count) for each in gang(f"g{i}x", size, cpu=1, **more)]


def emptied(cluster, *numbers, nodes=20):
    for number in numbers:
        for i in range(3):
            cluster.delete(f"old{number + i * nodes}")
    return cluster


WAITING = {
    "no room": lambda: stuck(20),
    "room for half": lambda: stuck(20, size=4),
    "a quota that counts cpu": lambda: [{**team("default"), "spec": {"max": {GPU: "999", "cpu": "999"}}}, *stuck(20)],
    "over its quota": lambda: [team("a", most=8), *stuck(20, namespace="a")],
    "victims too small": lambda: [
        *(job(f"low{i}", 0, on=f"n{i}", cpu=1, priority=-5) for i in range(20)),
        *stuck(20),
        *(job(f"g-lone{i}", 8, labels={"n": str(i)}, nodeSelector={"number": "7"}) for i in range(20)),
    ],
    "one rack only": lambda: stuck(20, group={"topology_key": "number"}),
    "kept apart": lambda: stuck(20, gpus=2, affinity=apart(term("old"))),
    "can never fit": lambda: stuck(20, gpus=9),
}


@pytest.mark.parametrize("gpus", [0, 1], ids=["cpu", "gpu"])
@pytest.mark.parametrize("waited", [0, 3600], ids=["young", "old enough to reserve"])
@pytest.mark.parametrize("case", WAITING)
def test_pods_that_come_and_go_wake_no_job_that_they_cannot_help(case, waited, gpus):
    cluster = emptied(Busy(20), 0).add(*WAITING[case]()).work()
    for _ in range(3):
        cluster.clock.elapsed += waited / 3 + 11
        cluster.work()
    before, reserved = cluster.all_attempts(), len(cluster.reserved())
    cluster.churn(10, gpus, nodeSelector={"number": "19"}, limit=1)
    cluster.clock.elapsed += 11
    assert cluster.work().running("g") == [] and cluster.all_attempts() - before <= 10 + 10 * reserved


def test_freed_room_wakes_only_as_many_gangs_as_it_holds():
    cluster = Busy(20).add(*stuck(50)).work()
    before = cluster.all_attempts()
    cluster.clock.elapsed += 11
    assert emptied(cluster, 3).work().all_attempts() == before
    assert emptied(cluster, 4, 5, 6).work().running("g") == ["g0x0", "g0x1", "g1x0", "g1x1"]
    assert cluster.all_attempts() == before + 2


def test_a_gang_wakes_for_the_cpu_that_it_lacks_beside_free_gpus():
    cluster = emptied(Busy(20), 0, 1).add(job("hog", 0, on="n1", cpu=64), *stuck(1)).work()
    cluster.clock.elapsed += 11
    assert cluster.running("g") == [] and len(cluster.delete("hog").work().running("g")) == 2


def test_a_gang_wakes_when_the_victims_that_are_left_become_enough():
    cluster = Busy(20).add(job("low", 2, on="n0", priority=-5), *stuck(1, size=1)).work()
    cluster.clock.elapsed += 11
    assert emptied(cluster, 0).run().evicted == ["low"]


@capped
def test_thousands_of_waiting_gangs_cost_a_plain_pod_next_to_nothing():
    cluster = Busy()
    alone = cluster.churn()
    assert cluster.add(*stuck(2000)).work().churn() < 5 * alone and cluster.longest_turn < LONGEST_TURN
    cluster.clock.elapsed += 11
    assert len(emptied(cluster, 0, 1, nodes=500).work().running("g")) == 2 and cluster.longest_turn < LONGEST_TURN


@capped
def test_a_huge_min_member_costs_nothing():
    huge = pod_group("g", 2**31 - 1, minResources={GPU: "9e17"})
    cluster = Busy().add(huge, member("g0", "g", 1), job("plain", 1)).work()
    assert f"needs {2**31 - 1} Pods" in cluster.messages["g0"] and cluster.node_of("plain")
    assert cluster.longest_turn < LONGEST_TURN


@capped
def test_a_chain_of_thousands_of_teams_is_cut_into_trees_of_a_bounded_depth():
    chain = [team(f"t{i}", least=1, most=99, parent=f"t{i - 1}" if i else None) for i in range(3000)]
    cluster = Busy().add(*chain, *(job(f"p{i}", 1, namespace=f"t{2999 - i}") for i in range(50))).work()
    assert len(cluster.running("p")) == 50 and cluster.longest_turn < LONGEST_TURN
