import pytest

from scheduler.batch.quotas import quotas_of
from scheduler.testing import node, pod
from tests.batch.scenes import batch, elastic_quota, gang, placed
from tests.shapes import GPU

NODES = node("n0"), node("n1")
QUOTAS = [elastic_quota(team, {"cpu": "4"}, {"cpu": "8"}) for team in "ab"]


def team(name, count, cpu=2, running=False, first=0, **spec):
    homes = [{"nodeName": f"n{i * cpu // 4}"} if running else {} for i in range(first, first + count)]
    return [
        pod(f"{name}{first + i}", {"cpu": str(cpu)}, namespace=name, **home, **spec) for i, home in enumerate(homes)
    ]


def settle(cluster):
    while leaving := [name for name in cluster.run().evicted if ("Pod", name) in cluster.objects]:
        for name in leaving:
            cluster.delete(name)
    return cluster


def test_a_team_borrows_up_to_its_max_and_is_told_the_amounts():
    cluster = batch(node("n", {"cpu": "64"}), *QUOTAS, *team("a", 5)).run()
    assert "ElasticQuota a/a has 8 of its max 8 cpu in use, and it needs 2" in cluster.message_of("a4")
    assert cluster.delete("a0").run().node_of("a4") == "n"


@pytest.mark.parametrize("priority", [-5, 0, 5])
def test_borrowed_room_is_taken_back_at_any_priority_and_no_more(priority):
    cluster = settle(batch(*NODES, *QUOTAS, *team("a", 4, running=True), *team("b", 3, priority=priority)))
    assert (len(placed(cluster, "a")), len(placed(cluster, "b"))) == (2, 2)


def test_the_borrowers_next_pod_does_not_take_the_reclaimed_room():
    cluster = batch(*NODES, *QUOTAS, *team("a", 4, running=True, priority=9), *team("b", 1)).run()
    cluster.add(*team("a", 1, first=4, priority=9)).delete(cluster.evicted[0]).run()
    assert cluster.node_of("b0") and not cluster.node_of("a4")


@pytest.mark.parametrize("space", ["b", "no-quota"])
def test_use_within_min_is_safe_from_any_priority(space):
    cluster = batch(NODES[0], *QUOTAS, *team("a", 2, running=True), *team(space, 1, priority=10**6)).run()
    assert cluster.evicted == []


def test_borrowing_one_resource_does_not_forfeit_another():
    quotas = [elastic_quota(name, {"cpu": "1", GPU: "1"}, {}) for name in "ab"]
    pods = (
        pod("a0", {"cpu": "2", GPU: "1"}, namespace="a", nodeName="n"),
        pod("b0", {"cpu": "1", GPU: "1"}, namespace="b"),
    )
    assert batch(node("n", {GPU: "1"}), *quotas, *pods).run().evicted == []


def test_a_team_at_its_max_preempts_its_own():
    cluster = batch(*NODES, node("idle"), *QUOTAS, *team("a", 4, running=True), *team("a", 1, first=4, priority=1))
    assert len(settle(cluster).evicted) == 1 and cluster.node_of("a4")


def test_gangs_are_admitted_and_reclaimed_whole():
    assert placed(batch(node("n", {"cpu": "64"}), *QUOTAS, *gang("g", [3] * 3, namespace="a")).run(), "g") == []
    running = gang("g", [4, 4], on=["n0", "n1"], namespace="a")
    assert sorted(batch(*NODES, *QUOTAS, *running, *team("b", 1)).run().evicted) == ["g0", "g1"]


def test_contradictions_are_read_safely():
    quotas = (
        elastic_quota("a", {"cpu": "6"}, {"cpu": "9"}, "one"),
        elastic_quota("a", {"cpu": "5"}, {"cpu": "2"}, "two"),
    )
    read = quotas_of(batch(*quotas).cluster).by_team["a"]
    assert (read.min, read.max, len(read.problems)) == ({"cpu": 2000}, {"cpu": 2000}, 2)


def test_a_gang_reclaims_only_if_all_of_it_is_within_min():
    running = gang("old", [4, 4], on=["n0", "n1"], namespace="a")
    cluster = batch(*NODES, *QUOTAS, *running, *gang("new", [4, 4], namespace="b")).run()
    assert cluster.evicted == []
    assert len(cluster.add(elastic_quota("b", {"cpu": "8"}, {"cpu": "8"})).run().evicted) == 2


def test_a_plain_pod_is_reclaimed_before_a_gang_and_the_first_quota_wakes_the_claimant():
    running = *gang("g", [2, 4], on=["n0", "n1"], namespace="a"), *team("a", 1, running=True, priority=1)
    cluster = batch(*NODES, *running, *team("b", 1)).run()
    assert cluster.add(elastic_quota("a", {"cpu": "6"}, {}), QUOTAS[1]).run().evicted == ["a0"]
