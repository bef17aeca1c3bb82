"""A large gang's placements stay in the cache while its attempt rests, and mislead nobody."""

import pytest

from scheduler.cache.cluster import Cluster
from scheduler.engine import tentative
from scheduler.sdk import Plugin, Status
from scheduler.testing import node, pod
from tests.batch.scenes import batch, elastic_quota, gang, members, placed
from tests.batch.test_pauses import GANG, NODES, paused, to_the_end
from tests.shapes import apart, near, term


@pytest.fixture(autouse=True)
def every_gang_is_large(monkeypatch):
    monkeypatch.setattr(tentative, "FEWEST", 1)


def in_the_cache(cluster):
    cluster.engine.validate()
    return sorted(each.name for each in cluster.cluster.pods.values())


def test_a_pod_that_fits_beside_them_is_placed_and_nothing_is_undone():
    cluster = paused(*NODES, *GANG, steps=2).add(pod("small", {"cpu": "1"})).run()
    assert cluster.node_of("small") and in_the_cache(cluster) == ["g0", "g1", "small"]
    assert placed(to_the_end(cluster), "g") == list("abc")


def test_a_later_pod_does_not_take_the_room_that_the_rest_of_the_gang_needs():
    cluster = paused(*NODES, *GANG, steps=2).add(pod("late", {"cpu": "2"})).run()
    assert cluster.node_of("late") is None and placed(to_the_end(cluster), "g") == list("abc")


def test_a_later_pod_takes_the_room_that_the_rest_can_spare():
    cluster = paused(*NODES, node("d"), *GANG, steps=2).add(pod("late", {"cpu": "4"})).run()
    assert cluster.node_of("late") and len(placed(to_the_end(cluster), "g")) == 3


def test_an_urgent_pod_gets_their_room_and_evicts_nobody():
    cluster = paused(*NODES, *gang("g", [3, 1, 3, 3]), steps=3).add(pod("urgent", {"cpu": "4"}, priority=9)).run()
    assert cluster.node_of("urgent") and in_the_cache(cluster) == ["urgent"] and not cluster.evicted


def test_a_pod_is_told_of_the_use_of_a_quota_without_them():
    cluster = paused(*NODES, elastic_quota("default", {}, {"cpu": "9"}), *GANG, steps=2)
    assert "has 0 of its max 9 cpu in use" in cluster.add(pod("vast", {"cpu": "10"})).run().message_of("vast")


def test_a_change_to_the_gang_is_judged_without_them():
    cluster = paused(*NODES, *GANG, steps=2).add(*members("g", [1], first=3))
    cluster.engine.regroup()
    assert [unit.minimum for unit in cluster.engine.paused_gangs] == [3] and in_the_cache(cluster) == []


def test_they_go_with_a_member_that_is_deleted():
    assert in_the_cache(paused(*NODES, *GANG, steps=2).delete("g0").run()) == []


def test_a_pod_that_they_kept_asleep_wakes_when_the_gang_fails():
    lonely = gang("g", [1, 1, 1], affinity=apart(term("g")))
    full = [pod(f"x{name}", {"cpu": "2"}, nodeName=name) for name in "ab"]
    cluster = paused(node("a"), node("b"), *full, pod("asleep", {"cpu": "4"}), *lonely, steps=2)
    cluster.delete("xa").advance(0.01)
    assert to_the_end(cluster).advance(2).node_of("asleep") == "a"


def test_no_pod_is_bound_for_its_affinity_to_them():
    cluster = paused(*NODES, *GANG, steps=2).add(pod("follower", affinity=near(term("g")))).run()
    assert cluster.node_of("follower") is None


def test_they_are_withdrawn_for_any_pod_if_the_profile_requires_spreading():
    required = {"maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "DoNotSchedule"}
    spread = {"defaultingType": "List", "defaultConstraints": [required]}
    cluster = paused(*NODES, *GANG, steps=2, PodTopologySpread=spread)
    assert in_the_cache(cluster) == ["g0", "g1"]
    assert in_the_cache(cluster.add(pod("small", {"cpu": "1"})).run()) == ["small"]


def test_a_timer_does_not_see_them():
    cluster, seen = paused(*NODES, *GANG, steps=2), []
    cluster.engine.call_at(0, lambda: seen.append(len(cluster.cluster.pods)))
    assert in_the_cache(cluster) and cluster.run() and seen == [0]


def test_a_member_that_is_nominated_meanwhile_holds_that_room():
    cluster = paused(*NODES, *GANG, steps=2).patch("g0", {"status": {"nominatedNodeName": "c"}})
    assert [(each.name, each.node_name) for each in cluster.cluster.holds.pods.values()] == [("g0", "c")]


def test_each_member_is_tried_once_and_assumed_once_however_often_it_rests(monkeypatch):
    monkeypatch.setattr(tentative, "FEWEST", 10)
    counted, assume = [], Cluster.assume
    monkeypatch.setattr(Cluster, "assume", lambda *args: counted.append(assume(*args)))

    class Slow(Plugin):
        def pre_filter(self, state, pod):
            self.context.clock.elapsed += 0.006
            return Status.skip()

    cluster = batch(*(node(f"n{i}") for i in range(600)), *gang("g", [3] * 600), plugin=Slow).run()
    assert len(placed(to_the_end(cluster), "g")) == 600 and len(counted) < 2 * 600 + 20
