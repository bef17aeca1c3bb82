"""An attempt at a gang pauses and goes on, and what happens meanwhile."""

import pytest

from scheduler.sdk import Plugin, Status
from scheduler.testing import node, pod
from tests.batch.scenes import batch, elastic_quota, gang, members, placed


class Slow(Plugin):
    """Each decision about a member of g takes more than a slice of time."""

    def pre_filter(self, state, pod):
        self.context.clock.elapsed += 0.06 * pod.name.startswith("g")
        return Status.skip()


def paused(*objects, steps=1, **args):
    cluster = batch(*objects, plugin=Slow, **args).run()
    for _ in range(steps - 1):
        cluster.advance(0.01)
    assert cluster.engine.paused_gangs
    return cluster


def to_the_end(cluster):
    while cluster.advance(0.01).engine.paused_gangs:
        pass
    return cluster


NODES = [node(name) for name in "abc"]
GANG = gang("g", [3, 3, 3])


def test_a_gang_that_takes_many_seconds_starts_while_other_pods_are_placed():
    cluster = paused(*(node(f"n{i}") for i in range(100)), *gang("g", [3] * 100), steps=80)
    assert not cluster.cluster.pods and cluster.engine.queue.sizes()["backoff"] == 100
    assert cluster.add(pod("plain", {"cpu": "1"})).run().node_of("plain")
    assert len(set(placed(to_the_end(cluster), "g"))) == 100 and cluster.clock.elapsed > 6


def test_a_rest_lasts_while_other_pods_follow_each_other_but_not_for_ever():
    cluster, others = paused(*NODES, *GANG), 0
    (trial,) = cluster.engine.paused_gangs.values()
    while trial.decisions == 1 and others < 100:
        cluster.add(pod(f"plain{(others := others + 1)}")).advance(0.0005)
    assert others * 0.0005 == pytest.approx(0.005 + 0.01, abs=0.001)


@pytest.mark.parametrize("steps", [1, 2, 3])
def test_a_later_pod_waits_for_the_gang_rather_than_take_its_room(steps):
    cluster = paused(*NODES, *GANG, steps=steps).add(pod("late", {"cpu": "2"}))
    assert cluster.run().node_of("late") is None
    assert placed(to_the_end(cluster), "g") == list("abc") and "Insufficient cpu" in cluster.message_of("late")


def test_a_later_pod_gets_the_room_if_the_gang_cannot_start_after_all():
    cluster = paused(*NODES, *GANG).add(pod("late", {"cpu": "2"})).run()
    assert cluster.node_of("late") is None and cluster.delete("g2").run().node_of("late")


def test_a_pod_of_higher_priority_takes_the_room_and_the_gang_starts_nowhere():
    cluster = to_the_end(paused(*NODES, *GANG, steps=2).add(pod("urgent", {"cpu": "4"}, priority=9)).run())
    assert cluster.node_of("urgent") and placed(cluster, "g") == [] and not cluster.cluster.assumed
    assert "gave its room back" in cluster.message_of("g0")
    assert placed(to_the_end(cluster.delete("urgent").advance(2)), "g") == list("abc")


@pytest.mark.parametrize("taken", "abcd")
def test_a_member_whose_node_is_taken_or_gone_meanwhile_moves_to_another(taken):
    for change in (lambda c: c.add(pod("x", {"cpu": "4"}, nodeName=taken)), lambda c: c.delete(taken, "Node")):
        cluster = to_the_end(change(paused(*NODES, node("d"), *GANG, steps=2)))
        assert placed(cluster, "g") == sorted(set("abcd") - {taken})


def test_a_quota_that_is_lowered_meanwhile_holds():
    cluster = to_the_end(paused(*NODES, *GANG, steps=2).add(elastic_quota("default", {}, {"cpu": "8"})))
    assert "has 0 of its max 8 cpu in use, and it needs 9" in cluster.message_of("g0")


def test_a_member_that_is_deleted_while_the_others_are_assumed_rolls_them_back():
    cluster = paused(*NODES, *GANG, steps=2).add(node("tiny", {"cpu": "1"}))
    while not cluster.advance(0.01).cluster.assumed:
        pass
    cluster = to_the_end(cluster.delete("g2"))
    assert placed(cluster, "g") == [] and not cluster.cluster.assumed
    assert "because of g2: it is no longer a pending member" in cluster.message_of("g0")
    assert placed(to_the_end(cluster.add(*members("g", [3], first=3)).advance(2)), "g") == list("abc")


def low(name, on):
    return pod(name, {"cpu": "4"}, nodeName=on)


@pytest.mark.parametrize("steps", range(1, 8))
def test_a_pause_never_shows_a_victim_gone_and_one_that_has_left_is_not_evicted(steps):
    cluster = paused(*NODES, low("x", "a"), low("y", "b"), *gang("g", [3, 3, 3], priority=9), steps=steps)
    assert sorted(each.name for each in cluster.cluster.pods.values()) == ["x", "y"]
    assert to_the_end(cluster.delete("x")).evicted == ["y"]
    assert placed(to_the_end(cluster.delete("y")), "g") == list("abc")


def test_a_later_preemptor_waits_for_the_gang_to_choose_its_victims():
    cluster = paused(*NODES, *(low(f"x{n}", n) for n in "abc"), *gang("g", [3, 3], priority=9))
    assert cluster.add(pod("late", {"cpu": "3"}, priority=5)).run().evicted == []
    assert len({held.node_name for held in to_the_end(cluster).cluster.holds.pods.values()}) == 3


def test_a_gang_chooses_its_victims_again_after_another_has_evicted():
    cluster = paused(*NODES, *(low(f"x{n}", n) for n in "abc"), *gang("g", [3, 3, 3], priority=5), steps=5)
    assert len(to_the_end(cluster.add(pod("urgent", {"cpu": "3"}, priority=9)).run()).evicted) == 1


def test_members_keep_the_nodes_that_their_scores_chose_through_a_harmless_change():
    nodes = [node(f"n{i}", {"cpu": str(4 + i)}) for i in range(6)]
    undisturbed = to_the_end(paused(*nodes, *GANG, steps=2))
    cluster = to_the_end(paused(*nodes, *GANG, steps=2).add(node("vast", {"cpu": "64"}, unschedulable=True)))
    assert placed(cluster, "g") == placed(undisturbed, "g")
    assert {each.feasible_nodes for each in cluster.engine.records.recent} <= {4, 5, 6}


@pytest.mark.parametrize("steps", range(1, 8))
@pytest.mark.parametrize("change", [pod("urgent", {"cpu": "4"}, priority=99), node("c", unschedulable=True)])
def test_a_gang_evicts_nobody_once_the_free_node_that_it_counted_on_is_lost(steps, change):
    cluster = paused(*NODES, low("x", "a"), low("y", "b"), *gang("g", [3, 3, 3], priority=9), steps=steps)
    assert to_the_end(cluster.add(change).run()).evicted == [] and not cluster.cluster.holds.pods


def test_a_hold_moves_to_another_node_if_its_own_is_lost_before_the_evictions():
    cluster = paused(*NODES, low("x", "a"), low("y", "b"), *gang("g", [3, 3, 3], priority=9), steps=7)
    holds = to_the_end(cluster.delete("c", "Node").add(node("d"))).cluster.holds.pods
    assert sorted(each.node_name for each in holds.values()) == list("abd") and sorted(cluster.evicted) == ["x", "y"]


def test_members_keep_the_nodes_that_they_were_to_hold_through_a_harmless_change():
    def holds(*changes):
        nodes = node("a", {"cpu": "5"}), node("b", {"cpu": "5"}), node("c", {"cpu": "3"})
        cluster = paused(*nodes, low("x", "a"), low("y", "b"), *gang("g", [3, 3, 3], priority=9), steps=7)
        return {each.name: each.node_name for each in to_the_end(cluster.add(*changes)).cluster.holds.pods.values()}

    assert holds(node("vast", {"cpu": "64"}, unschedulable=True)) == holds() and holds()["g0"] == "c"


def test_a_later_pod_waits_for_the_gang_rather_than_take_its_quota():
    cluster = paused(*NODES, node("d"), elastic_quota("default", {}, {"cpu": "10"}), *GANG)
    cluster.add(pod("large", {"cpu": "2"}), pod("small", {"cpu": "1"})).run()
    assert cluster.node_of("large") is None and cluster.node_of("small")
    assert len(placed(to_the_end(cluster), "g")) == 3
