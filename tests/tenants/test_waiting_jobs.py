"""Jobs that cannot start sleep, however many they are, and wake for the change that lets them start."""

import pytest

from scheduler.sdk import Plugin, Status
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


@pytest.mark.parametrize("most", [None, 999])
def test_a_teammates_end_wakes_no_pod_that_its_quota_did_not_hold(most):
    waiting = [job(f"g{i}", 8, labels={"n": str(i)}) for i in range(20)]
    cluster = Busy(20).add(team("default", least=4, most=most), *waiting).work()
    before = cluster.all_attempts()
    for i in range(10):
        cluster.delete(f"old{i}").work()
    assert cluster.running("g") == [] and cluster.all_attempts() == before


def test_a_job_sleeps_through_changes_of_shares_until_it_may_take_its_own_back():
    cluster = Busy(20, FairShare={"minRuntime": "10s", "reclaimAfter": "200s"})
    cluster.add(team("default"), team("poor"), job("g", 4, namespace="poor")).work()
    before = cluster.all_attempts()
    for i in range(10):
        cluster.clock.elapsed += 15
        cluster.delete(f"old{i}").add(job(f"new{i}", 2, on=f"n{i}")).work()
    assert cluster.all_attempts() == before and not cluster.cluster.doomed
    cluster.clock.elapsed += 60
    assert cluster.work().cluster.doomed


def test_jobs_that_anti_affinity_keeps_out_sleep_while_other_resources_come_free():
    cluster = emptied(Busy(20), 0).add(*stuck(20, size=5, gpus=2, affinity=apart(term("old")))).work()
    before = cluster.all_attempts()
    cluster.churn(10)
    assert cluster.running("g") == [] and cluster.all_attempts() == before + 10


def test_only_a_service_that_held_its_gpus_wakes_a_job_with_no_room_to_reserve():
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "web", "controller": True}
    services = [job("server", 2, on="n0"), *(job(f"web{i}", 0, on="n0", cpu=1) for i in range(5))]
    for each in services:
        each["metadata"]["ownerReferences"] = [owner]
    cluster = Busy(1).add(*services, *stuck(1, size=1)).work()
    cluster.clock.elapsed += 3600
    before = cluster.work().all_attempts()
    cluster.clock.elapsed += 11
    for i in range(5):
        cluster.delete(f"web{i}").work()
    assert cluster.all_attempts() == before and not cluster.reserved()
    services[0]["metadata"]["deletionTimestamp"] = "2099-01-01T00:00:00Z"
    assert len(cluster.add(services[0]).work().reserved()) == 1


def test_a_reservation_that_ends_wakes_one_of_those_behind_it():
    cluster = Busy(20).add(*stuck(50)).work()
    cluster.clock.elapsed += 3600
    before, reserved = cluster.work().all_attempts(), len(cluster.reserved())
    for i in range(5):
        cluster.clock.elapsed += 11
        cluster.delete(f"g{i}x0").delete(f"g{i}x1").work()
    assert len(cluster.reserved()) == reserved > 0 and cluster.all_attempts() - before <= 5 * (reserved + 1)


def test_a_policy_that_tells_like_gangs_apart_is_asked_about_each():
    class Tickets(Plugin):
        def admit(self, unit):
            is_its_turn = unit.key == "default/g7x" and not self.cluster.pods.keys() & blockers
            return None if is_its_turn else Status.unschedulable("no ticket")

    blockers = set()
    cluster = emptied(Busy(20, own=[Tickets]), 0, 1)
    blockers.update(uid for uid, pod in cluster.engine.cluster.pods.items() if pod.name == "old5")
    assert cluster.add(*stuck(10)).work().running("g") == []
    cluster.clock.elapsed += 11
    assert cluster.delete("old5").work().running("g") == ["g7x0", "g7x1"]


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
    cluster.add(*stuck(2000)).work()
    before = cluster.hints_run()
    cluster.churn(20), cluster.churn(20, gpus=1)
    assert cluster.hints_run() - before < 200 and cluster.longest_turn < LONGEST_TURN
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
