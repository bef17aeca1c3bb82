"""A gang wakes for what any member waits for, and sleeps through the rest."""

import asyncio

import pytest

from scheduler.sdk import Plugin, Status
from scheduler.testing import node, pod
from tests.batch.scenes import CONFIG, batch, elastic_quota, gang, members, placed, pod_group
from tests.devices import builders as devices
from tests.devices.rig import Rig
from tests.harness import World
from tests.shapes import GPU, ZONE, apart, near, term, with_port
from tests.volumes import builders as volumes

A = node("a")
BLOCKER = pod("x", {"cpu": "3"}, {"app": "x"}, nodeName="a")
DATA = [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]


def indexed(pods):
    for each in pods:
        each["metadata"]["labels"] = each["metadata"]["labels"] | {"index": each["metadata"]["name"]}
    return pods


def server_and_worker():
    (server,) = members("g", [1], first=1, volumes=DATA)
    server["metadata"]["labels"]["app"] = "server"
    return pod_group("g", 2), *members("g", [2], affinity=near(term("server"))), server


WAKES = {
    "room frees": ([A, BLOCKER, *gang("g", [1, 1])], lambda w: w.delete("x")),
    "room frees for a large gang": ([A, BLOCKER, *gang("g", [0.1] * 40)], lambda w: w.delete("x")),
    "a node is uncordoned": ([node("a", unschedulable=True), *gang("g", [0.1] * 40)], lambda w: w.add(A)),
    "a node joins the domain": (
        [A, *gang("g", [1, 1], group={"topology_key": ZONE})],
        lambda w: w.add(node("a", labels={ZONE: "z"})),
    ),
    "the second member's PVC comes": (
        [A, volumes.LOCAL, volumes.volume("pv", on="a"), *server_and_worker()],
        lambda w: w.add(volumes.claim("data")),
    ),
    "a member that fits can move aside": (
        [
            *(A, node("b", {"cpu": "3"}), with_port(pod("x", nodeName="b"), 80), pod_group("g", 2)),
            *(*members("g", [4]), with_port(members("g", [3], first=1)[0], 80)),
        ],
        lambda w: w.delete("x"),
    ),
    "the foe of one of many members goes": (
        [
            *(
                A,
                pod("x", nodeName="a", affinity=apart({**term(""), "labelSelector": {"matchLabels": {"index": "g7"}}})),
            ),
            *(pod_group("g", 12), *indexed(members("g", [0.1] * 12))),
        ],
        lambda w: w.delete("x"),
    ),
    "minResources comes free": (
        [A, BLOCKER, *gang("g", [1], group={"minResources": {"cpu": "2"}})],
        lambda w: w.delete("x"),
    ),
    "its team uses less": (
        [A, elastic_quota("default", {}, {"cpu": "3"}), BLOCKER, *gang("g", [0.5, 0.5])],
        lambda w: w.delete("x"),
    ),
    "minMember is lowered": (
        [A, *gang("g", [3, 3])],
        lambda w: w.patch("g", {"spec": {"minMember": 1}}, "PodGroup"),
    ),
    "a member is changed": (
        [node("a", taints=[{"key": "t", "effect": "NoSchedule"}]), *gang("g", [1])],
        lambda w: w.patch("g0", {"spec": {"tolerations": [{"operator": "Exists"}]}}),
    ),
    "the last gate is lifted": (
        [A, *gang("g", [1], least=2), *members("g", [1], first=1, schedulingGates=[{"name": "wait"}])],
        lambda w: w.patch("g1", {"spec": {"schedulingGates": None}}),
    ),
    "a Pod is labelled as a member": (
        [A, *gang("g", [1], least=2), *gang("h", [1], least=2)],
        lambda w: w.patch("h0", {"metadata": {"labels": {"scheduling.x-k8s.io/pod-group": "g"}}}),
    ),
}


@pytest.mark.parametrize(("objects", "change"), WAKES.values(), ids=WAKES)
def test_a_change_that_helps_starts_the_gang_at_once(objects, change):
    world = World(*objects, config=CONFIG).run()
    assert placed(world, "g") == []
    assert world.engine.roster.waiting_gangs()["default/g"] and not change(world).run().engine.roster.waiting_gangs()
    assert placed(world, "g")


@pytest.mark.parametrize("spare", ["g0", "g1", "g2"])
def test_it_wakes_while_a_spare_member_is_being_deleted(spare):
    cluster = batch(A, BLOCKER, *gang("g", [1, 1, 1], least=2)).run()
    cluster.terminate(spare)
    assert placed(cluster.run().delete("x").run(), "g") == ["a", "a"] and cluster.node_of(spare) is None


def attempts(cluster):
    return sum(cluster.engine.stats.algorithm_seconds[()].counts)


def test_it_sleeps_through_pods_that_take_nothing_that_it_lacks():
    busy = pod("x", {GPU: "1"}, nodeName="a")
    waiting = indexed([pod(f"g{i}", {GPU: "1"}, {"scheduling.x-k8s.io/pod-group": "g"}) for i in range(12)])
    cluster = batch(
        node("a", {GPU: "1"}), elastic_quota("default", {}, {GPU: "99"}), busy, pod_group("g", 12), *waiting
    )
    assert attempts(cluster.run()) == 1
    assert attempts(cluster.add(pod("web", {"cpu": "1"}, nodeName="a")).delete("web").advance(20)) == 1
    assert attempts(cluster.add(node("b", {GPU: "11"})).advance(20)) == 2
    assert len(placed(cluster.delete("x").advance(20), "g")) == 12


def test_a_gang_whose_attempts_are_costly_backs_off_for_at_most_the_longest_backoff():
    nodes = [node(f"n{i}") for i in range(1999)]
    cluster = batch(*nodes, *gang("g", [1] * 2000, affinity=apart(term("g")))).run()
    assert placed(cluster.add(node("last")).advance(9.9), "g") == []
    assert len(placed(cluster.advance(0.2), "g")) == 2000


def test_a_large_gang_backs_off_by_its_size_even_if_it_needs_no_decision():
    cluster = batch(A, *gang("g", [1] * 400)).run()

    def attempts_in_a_second_of_churn():
        before = attempts(cluster)
        for i in range(50):
            cluster.add(node("a", {"cpu": str(5 + i % 2)})).advance(0.02)
        return attempts(cluster) - before

    # At first it spends what it has saved up.
    assert [attempts_in_a_second_of_churn() for _ in range(3)] == [50, 19, 10]


def test_pod_group_backoff_seconds_is_the_least_pause_after_a_miss():
    profile = CONFIG["profiles"][0] | {
        "pluginConfig": [{"name": "Coscheduling", "args": {"podGroupBackoffSeconds": 30}}]
    }
    world = World(A, pod_group("g", 2), *members("g", [3]), config={"profiles": [profile]}).run()
    assert "1 fit" in world.add(*members("g", [3], first=1)).run().messages["g0"]
    assert placed(world.add(node("b")).advance(29), "g") == [] and placed(world.advance(1), "g") == ["a", "b"]


def test_a_member_that_a_plugin_gates_later_leaves_its_gang_short():
    class Closes(Plugin):
        closed = False

        def pre_enqueue(self, pod):
            return Status.unresolvable("closed") if self.closed and pod.name == "g1" else None

    cluster = batch(A, BLOCKER, *gang("g", [1, 1]), plugin=Closes).run()
    cluster.plugin.closed = True
    assert "waits for more" in cluster.delete("x").run().message_of("g0")
    assert cluster.engine.queue.sizes() == {"active": 0, "backoff": 0, "unschedulable": 1, "gated": 1}
    cluster.plugin.closed = False
    cluster.plugin.wake()
    assert placed(cluster.run(), "g") == ["a", "a"]


def test_post_filter_frees_a_members_unused_allocation():
    stock = devices.device_class(), devices.resource_slice("a", 1), devices.resource_slice("b", 1), devices.claim("c")
    rig = Rig(A, *stock, plugins=CONFIG["profiles"][0]["plugins"]).run(devices.user("first", "c"))
    rig.patch("ResourceClaim", "c", {"status": {"reservedFor": None}})
    rig.patch("Node", "a", {"spec": {"unschedulable": True}})
    user = members("g", [1], first=1, resourceClaims=[{"name": "c", "resourceClaimName": "c"}])
    rig.run(node("b"), pod_group("g", 2), *members("g", [1]), *user)
    rig.clock.elapsed += 1
    rig.decide()

    async def bind_both():
        await asyncio.gather(*map(rig.finish, rig.binds))

    asyncio.run(bind_both())
    assert (rig.outcome("g0"), rig.outcome("g1"), devices.allocated(rig.claim("c"))) == ("b", "b", ["b/d0"])


def paced_and_woken(size):
    """Each attempt at `old` decides all its members, and it has used up its savings. Then its room comes free."""
    hosts = [node(f"n{i}") for i in range(size)]
    foe = pod("foe", labels={"app": "old"}, nodeName="n0", priority=99)
    young = gang("young", [4], priority=-1, nodeSelector={"later": "yes"})
    cluster = batch(*hosts, foe, *gang("old", [4] * size, affinity=apart(term("old"))), *young).run()
    while not cluster.engine.queue.sizes()["backoff"]:
        cluster.add(node("poke", {"cpu": "0"})).delete("poke", "Node").run()
    return cluster.delete("foe").patch("n0", {"metadata": {"labels": {"later": "yes"}}}, "Node")


def test_a_gang_lets_one_ahead_of_it_sit_out_a_short_pause():
    cluster = paced_and_woken(20).run()
    assert not placed(cluster, "young") and not placed(cluster, "old")
    assert len(placed(cluster.advance(1), "old")) == 20 and not placed(cluster, "young") and not cluster.evicted


def test_it_does_so_only_once_and_not_for_a_long_pause():
    cluster = paced_and_woken(20).add(pod("foe", labels={"app": "old"}, nodeName="n1", priority=99)).run()
    for _ in range(10):
        cluster.add(node("poke", {"cpu": "0"})).delete("poke", "Node").advance(0.1)
    assert placed(cluster, "young") == ["n0"]
    assert placed(paced_and_woken(300).run(), "young") == ["n0"]
