import asyncio

import pytest

from scheduler.framework.context import ApiFailure
from scheduler.sdk import Plugin, Status
from scheduler.testing import node, pod
from tests.batch.scenes import batch, gang, members, placed, pod_group
from tests.shapes import apart, near, term

A, B, C = map(node, "abc")


def test_a_gang_that_does_not_fit_holds_nothing_and_says_what_it_lacks():
    cluster = batch(A, *gang("g", [2] * 4)).run()
    assert cluster.message_of("g3").startswith("gang default/g needs 4 Pod(s), and 2 fit; short of 4 cpu")
    assert cluster.add(pod("plain", {"cpu": "4"})).run().node_of("plain") == "a"
    assert placed(cluster.delete("plain").add(B).run(), "g") == list("aabb")


def test_it_waits_for_its_group_and_its_members_and_the_surplus_follows():
    cluster = batch(A, *members("g", [1, 1])).run()
    assert "PodGroup default/g does not exist" in cluster.message_of("g0")
    assert "waits for more" in cluster.add(pod_group("g", 3)).run().message_of("g0")
    assert len(placed(cluster.add(*members("g", [1] * 3, first=2)).run(), "g")) == 4


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        ([A, B, *gang("g", [1, 1, 1], affinity=apart(term("g")))], ""),
        ([A, B, C, *gang("g", [1, 1, 1], affinity=apart(term("g")))], "abc"),
        ([node("a", {"cpu": "6"}), node("b", {"cpu": "6"}), *gang("g", [2, 3, 2, 3, 2])], 5),
        ([A, *gang("g", [4, 2, 2], least=2)], "aa"),
        ([A, *gang("g", [1, 1, 1], on="aa")], "aaa"),
        ([A, *gang("g", [1], group={"minResources": {"requests.cpu": "5", "limits.cpu": "99"}})], ""),
        ([A, B, *gang("g", [1], group={"minResources": {"requests.cpu": "5", "limits.cpu": "99"}})], 1),
        ([A, *gang("g", [1, 1], schedulingGates=[{"name": "wait"}])], ""),
    ],
    ids=["repel", "repel-fits", "sizes", "subset", "running-count", "min-resources", "min-resources-met", "gated"],
)
def test_the_trial(objects, expected):
    found = placed(batch(*objects).run(), "g")
    assert (len(found) if isinstance(expected, int) else "".join(found)) == expected


def test_a_member_may_need_a_peer_that_comes_after_it():
    follower = members("g", [2], affinity=near(term("lead")))
    leader = members("g", [1], first=1)
    leader[0]["metadata"]["labels"]["app"] = "lead"
    assert len(set(placed(batch(A, B, pod_group("g", 2), *follower, *leader).run(), "g"))) == 1


def test_a_retry_need_not_wait_for_members_that_have_succeeded():
    cluster = batch(A, *gang("g", [1, 1])).run().patch("g0", {"status": {"phase": "Succeeded"}}).delete("g1")
    assert cluster.add(*members("g", [1], first=2)).run().node_of("g2") == "a"


def test_the_tightest_domain_takes_the_gang_and_its_latecomers():
    racks = {"small": ["4"], "tight": ["4", "4"], "wide": ["64"]}
    nodes = [
        node(f"{rack}{i}", {"cpu": cpu}, {"rack": rack}) for rack, cpus in racks.items() for i, cpu in enumerate(cpus)
    ]
    cluster = batch(*nodes, *gang("g", [2, 2, 2], group={"topology_key": "rack"})).run()
    assert placed(cluster.add(*members("g", [2, 2], first=3)).run(), "g") == ["tight0", "tight0", "tight1", "tight1"]
    assert "outside the gang's rack=tight" in cluster.message_of("g4")


def test_gangs_go_by_priority_then_age_whatever_their_backoffs():
    def aged(name, day, **spec):
        group, *pods = gang(name, [2, 2], **spec)
        group["metadata"]["creationTimestamp"] = f"2026-01-{day:02}T00:00:00Z"
        return group, *pods

    cluster = batch(*aged("new", 3)).run().advance(20).add(*aged("old", 2), *aged("high", 4, priority=1)).run()
    for each, first in ((A, "high"), (B, "old"), (C, "new")):
        assert placed(cluster.add(each).run(), first) == [each["metadata"]["name"]] * 2


def test_the_rest_of_a_begun_gang_goes_first_after_a_restart():
    others = pod("urgent", {"cpu": "2"}, priority=5, preemptionPolicy="Never"), *members("g", [2], first=1)
    assert placed(batch(A, *others, *gang("g", [2], least=2, on="a")).run(), "g") == ["a", "a"]


def test_a_failed_binding_keeps_its_room_for_the_gang():
    cluster = batch(A, *gang("g", [2, 2]), pod("plain", {"cpu": "2"}))
    refused = {"g1"}

    def refuse_once(bound):
        if bound.name in refused and not refused.discard(bound.name):
            raise ApiFailure(500, "no")

    cluster.api.on_bind = refuse_once
    assert (placed(cluster.run(), "g"), cluster.node_of("plain")) == (["a"], None)
    assert placed(cluster.advance(1), "g") == ["a", "a"]


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ("ready", ""),
        ("refused", "0/1 nodes are available: 1 node said no."),
        ("timeout", "it was not ready within 2s."),
        ("deleted", "the binding was called off"),
        ("terminating", "the binding was called off"),
    ],
)
def test_nobody_is_bound_until_all_have_passed_pre_bind(ending, cause):
    class Slow(Plugin):
        async def pre_bind(self, state, pod, node_name):
            if pod.name == "g1":
                await asyncio.sleep(4 if ending == "timeout" else 1)
                return Status.unschedulable("node said no") if ending == "refused" else None

    cluster = batch(A, *gang("g", [1, 1, 1], least=2, group={"scheduleTimeoutSeconds": 2}), plugin=Slow).run(0)
    assert placed(cluster, "g") == [] and len(cluster.cluster.assumed) == 3
    if ending == "deleted":
        cluster.delete("g1").run(0)
    elif ending == "terminating":
        cluster.terminate("g1")
        cluster.run(0)
    else:
        cluster.advance(2.1 if ending == "timeout" else 1.1, 0)
    assert len(placed(cluster, "g")) == (3 if ending == "ready" else 0) and not cluster.cluster.assumed
    assert cluster.message_of("g0").partition("gave its room back, because of g1: ")[2] == cause


def low(name, on, cpu=4, **spec):
    return pod(name, {"cpu": str(cpu)}, nodeName=on, **spec)


def test_a_gang_preempts_only_if_it_can_then_start_and_only_once():
    cluster = batch(A, B, low("x", "a"), low("y", "b"), *gang("g", [4, 4, 4], priority=9)).run()
    assert cluster.evicted == []
    assert sorted(cluster.add(C).run().evicted) == ["x", "y"]
    assert placed(cluster.delete("x").add(pod("thief", {"cpu": "1"})).run(), "") == ["b"] and len(cluster.evicted) == 2
    assert placed(cluster.delete("y").run(), "g") == list("abc")


def test_a_victim_that_a_later_one_makes_needless_is_spared():
    running = low("x", "a"), *gang("old", [4, 4], on="bc")
    assert sorted(batch(A, B, C, *running, *gang("g", [4, 4], priority=9)).run().evicted) == ["old0", "old1"]


@pytest.mark.parametrize(
    ("running", "victims"),
    [
        ([low("x", "a", 2), *gang("g", [2, 4], on="ab")], ["x"]),
        (gang("g", [4, 4], on="ab"), ["g0", "g1"]),
        ([*gang("g", [2, 2, 4], least=2, on="aab")], 1),
        ([pod_group("g", 2), *members("g", [4], "a"), *members("g", [4], "b", 1, priority=99)], []),
    ],
    ids=["plain-first", "whole", "surplus-alone", "outranked"],
)
def test_gangs_as_victims(running, victims):
    evicted = sorted(batch(A, B, *running, pod("p", {"cpu": "2"}, priority=9)).run().evicted)
    assert (len(evicted) if isinstance(victims, int) else evicted) == victims


def test_members_that_fetch_are_decided_together():
    class Fetches(Plugin):
        async def fetch(self, pod):
            await asyncio.sleep(0.01 * int(pod.name[-1]))

    assert placed(batch(A, *gang("g", [1, 1, 1]), plugin=Fetches).run(), "g") == list("aaa")


def test_a_gang_that_stays_stuck_is_not_told_again():
    cluster = batch(A, low("x", "a", 0), *gang("g", [1] * 200)).run()
    told = len(cluster.engine.records.recent)
    assert len(cluster.delete("x").advance(20).engine.records.recent) == told == 200


def test_a_gang_that_loses_a_member_while_it_preempts_holds_nothing():
    cluster = batch(A, B, C, low("x", "a"), *gang("g", [4, 4, 4], priority=9)).run()
    assert len(cluster.cluster.holds.pods) == 3
    assert not cluster.delete("g0").run().cluster.holds.pods


def test_a_preempting_gang_takes_the_domain_of_the_least_harm_however_far_down():
    racks = [node(f"n{i}", labels={"rack": str(i)}) for i in range(12)]
    running = [low(f"safe{i}", f"n{i}", priority=99) for i in range(10)]
    running += [low("dear", "n10", priority=8), low("x", "n11", 2), low("y", "n11", 2)]
    cluster = batch(*racks, *running, *gang("g", [4], group={"topology_key": "rack"}, priority=9)).run()
    assert sorted(cluster.evicted) == ["x", "y"]


def test_a_surplus_member_goes_before_a_whole_gang():
    running = *gang("needs", [2, 2], on="ab"), *gang("spare", [2, 2], least=1, on="ab", priority=1)
    assert [name[:5] for name in batch(A, B, *running, pod("p", {"cpu": "2"}, priority=9)).run().evicted] == ["spare"]


def test_waiting_gangs_are_counted():
    assert batch(A, *gang("g", [4, 4]), *gang("h", [1])).run().engine.roster.waiting_gangs() == {"default/g": 2}
