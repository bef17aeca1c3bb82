"""The choice of Pods to move, and the book that is kept of them."""

from itertools import combinations

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from scheduler.batch.moves import moves_of
from scheduler.objects.membership import GROUP_LABEL
from tests.placement.test_defragment import budget, cluster_of, replica, scattered
from tests.shapes import apart, term
from tests.sharing.cluster import HOUR, POLICIES, gang, job, nodes, team


def spare(*gpus, first=1):
    """Nodes that have so many GPUs free, and nothing that may move."""
    return [job(f"fixed{i}", 8 - free, f"n{i}") for i, free in enumerate(gpus, first)]


@settings(max_examples=60, deadline=None, database=None)
@seed(0)
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(1, 15)), min_size=2, max_size=4), st.data())
def test_on_one_node_it_takes_the_fewest_that_free_both_cpu_and_gpus(sizes, data):
    gpus, cpu = data.draw(st.integers(1, 8)), data.draw(st.integers(1, 64))

    def is_enough(moved):
        left = [size for i, size in enumerate(sizes) if i not in moved]
        return sum(each[0] for each in left) + gpus <= 8 and sum(each[1] for each in left) + cpu <= 64

    sets = (some for n in range(len(sizes) + 1) for some in combinations(range(len(sizes)), n))
    running = [replica("abcd"[i], size[0], "n0", cpu=size[1]) for i, size in enumerate(sizes)]
    pinned = job("big", gpus, cpu=cpu, nodeSelector={"kubernetes.io/hostname": "n0"})
    moved = ["abcd".index(name) for name in cluster_of(*nodes(2), *running, pinned).evicted]
    assert is_enough(moved) and len(moved) == len(next(filter(is_enough, sets)))


def test_of_the_pods_that_are_each_enough_the_smallest_moves():
    running = replica("a", 4, "n0"), replica("b", 1, "n0"), replica("c", 2, "n0")
    assert cluster_of(*nodes(3), *running, *spare(2, 2), job("three", 3)).evicted == ["c"]
    assert cluster_of(*nodes(2), *running, job("big", 3, nodeSelector={"kubernetes.io/hostname": "n0"})).evicted == [
        "c"
    ]


def test_among_very_many_small_pods_the_largest_are_found():
    running = [replica(f"a{i}", 0, "n0", cpu=1) for i in range(30)], [replica(name, 0, "n0", cpu=16) for name in "bc"]
    pinned = job("big", 0, cpu=34, nodeSelector={"kubernetes.io/hostname": "n0"})
    assert cluster_of(*nodes(2), *running[0], *running[1], pinned).evicted == ["b", "c"]


@pytest.mark.parametrize(("rate", "count"), [(2, 0), (3, 3)])
def test_the_members_of_a_gang_share_the_most_moves_that_a_job_may_have(rate, count):
    running = replica("a", 1, "n0"), replica("b", 1, "n1"), replica("c", 1, "n1")
    waiting = gang("g", 2)
    cluster = cluster_of(*nodes(3), *running, *spare(4, first=2), *waiting, enabled=["Coscheduling"], movesPerHour=rate)
    assert len(cluster.advance(9).evicted) == count


def test_a_later_rack_is_taken_only_for_fewer_moves():
    racks = nodes(5, labels=lambda i: {"rack": "aabbc"[i]})
    running = [replica(name, 1, on) for name, on in zip("abcde", ("n0", "n1", "n2", "n3", "n3"), strict=True)]
    waiting = gang("g", 2, group={"topology_key": "rack"})
    cluster = cluster_of(*racks, *running, *spare(7, first=4), *waiting, enabled=["Coscheduling"])
    assert sorted(cluster.evicted) == ["a", "b"]


def test_a_node_that_a_filter_still_refuses_is_passed_over():
    running = replica("a", 1, "n0"), job("db", 0, "n0", labels={"app": "db"}), replica("b", 2, "n1")
    assert cluster_of(*nodes(3), *running, *spare(4, first=2), job("whole", 8, affinity=apart(term("db")))).evicted == [
        "b"
    ]


def test_the_room_that_a_nominee_holds_is_not_counted_on():
    nominee = job("nominee", 4, priority=9) | {"status": {"nominatedNodeName": "n0"}}
    leaving = job("leaving", 4, "n0")
    leaving["metadata"]["deletionTimestamp"] = "2020-01-01T00:00:00Z"
    leaving["status"] = {
        "conditions": [{"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}]
    }
    running = leaving, replica("a", 1, "n0", priority=9), replica("b", 1, "n0", priority=9), *spare(2, 2)
    assert cluster_of(*nodes(3), *running, nominee, job("three", 3)).evicted == []


def test_a_gang_does_not_move_its_own_members():
    group, _, *rest = gang("g", 2)
    own = replica("g0", 2, "n0", labels={GROUP_LABEL: "g"})
    assert cluster_of(*nodes(2), *spare(4), group, own, *rest, enabled=["Coscheduling"]).evicted == []


def test_a_pod_whose_quota_would_not_take_it_back_stays():
    assert (
        cluster_of(*scattered(), team("default", most=5), job("whole", 8, namespace="x"), enabled=POLICIES).evicted
        == []
    )


def test_a_job_with_claims_moves_nobody():
    claim = {"kind": "ResourceClaim", "metadata": {"name": "c", "namespace": "default"}, "spec": {}}
    waiting = job("whole", 8, resourceClaims=[{"name": "c", "resourceClaimName": "c"}])
    cluster = cluster_of(*scattered(), claim, waiting)
    assert (cluster.evicted, "Insufficient" in cluster.messages["whole"]) == ([], True)


def test_a_budget_counts_a_move_that_its_status_does_not_show_yet():
    running = replica("a", 1, "n0"), replica("b", 1, "n1")
    cluster = cluster_of(*nodes(3), *running, *spare(4, first=2), budget(1), job("one", 8), job("two", 8))
    assert len(cluster.advance(9).evicted) == 1


def test_a_move_is_for_a_pod_of_the_same_controller_and_size():
    cluster = cluster_of(*scattered(), job("whole", 8))
    moves = moves_of(cluster.cluster)
    ((move, until),) = moves.under_way.items()
    assert (move.held.node_name, move.replacement.node_name, until - cluster.clock.wall()) == ("n1", "", 300)
    others = replica("a1", 2), replica("a2", 3), replica("b1", 2), job("bare", 2)
    for each in others:
        cluster.decide(each)
        assert (moves.awaiting(cluster.asked) is move) == (each is others[0])
    assert moves.awaiting(move.pod) is None


def test_a_place_is_held_for_the_grace_period_too():
    running = replica("a", 2, "n0", terminationGracePeriodSeconds=100), replica("b", 1, "n0")
    cluster = cluster_of(*nodes(2), *running, *spare(4), job("whole", 8))
    assert [len(moves_of(cluster.advance(seconds).cluster).under_way) for seconds in (299, 2, 98, 2)] == [2, 1, 1, 0]


def test_when_the_second_eviction_is_refused_the_first_move_goes_on_and_only_that_counts():
    cluster = cluster_of(*nodes(2), replica("a", 2, "n0"), replica("b", 1, "n0"), *spare(4))
    cluster.refused = ["b"]
    moves = moves_of(cluster.add(job("whole", 8)).run().cluster)
    assert ([move.pod.name for move in moves.under_way], len(moves.made_at), len(moves.refused_at)) == (["a"], 1, 1)
    cluster.refused = []
    assert cluster.replace_the_moved().advance(HOUR).replace_the_moved().node_of("whole") == "n0"


def test_a_preemptor_whose_victim_is_movable_is_not_told_of_moves():
    cluster = cluster_of(*nodes(1), replica("a", 2, "n0"), job("urgent", 8, priority=9)).add(*nodes(2, 1)[1:]).run()
    assert (cluster.evicted, "move" in cluster.messages["urgent"]) == (["a"], False)


def test_a_job_that_waits_for_a_move_preempts_nobody():
    cluster = cluster_of(*scattered(priority=9), job("whole", 8, priority=5, preemptionPolicy="Never"))
    assert cluster.evicted == ["a"]
    cluster.patch("whole", {"spec": {"preemptionPolicy": None}}).add(*nodes(3)[2:], job("low", 8, "n2")).advance(20)
    assert (cluster.evicted, cluster.messages["whole"].endswith("1 Pod(s) to move out of its way.")) == (["a"], True)
