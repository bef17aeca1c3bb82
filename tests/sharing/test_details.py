"""The edges of reservations, limits, shares and the history, and who is woken by what."""

import pytest

from scheduler.actions.room import size
from scheduler.batch.history import History
from scheduler.batch.teams import Branch, teams_of
from scheduler.sdk import Plugin, Status
from tests.shapes import GPU
from tests.sharing.cluster import HOUR, GpuCluster, config, gang, job, jobs, nodes, team
from tests.sharing.test_reservations import RACK, cluster_of, halves


def test_a_reservation_does_not_stray_to_free_nodes_of_another_rack():
    racks = nodes(3, labels=lambda i: {RACK: "abb"[i]})
    cluster = cluster_of(
        *racks, job("a", 8, "n1", HOUR), job("b", 8, "n2", HOUR), *gang("g", 2, group={"topology_key": RACK})
    )
    assert cluster.reserved() == {"gang default/g": ["n1", "n2"]}


def test_a_reservation_is_not_put_on_a_rack_that_only_has_room_for_a_part():
    racks = nodes(4, labels=lambda i: {RACK: "abbc"[i]})
    running = job("a", 8, "n1", HOUR), job("x", 4, "n2", HOUR), job("y", 4, "n0", 9 * HOUR)
    cluster = cluster_of(*racks, *running, job("z", 4, "n3", 9 * HOUR), *gang("g", 3, 4, group={"topology_key": RACK}))
    assert set(cluster.reserved()["gang default/g"]) == {"n1", "n2"}


def test_a_deadline_of_one_second_is_one():
    assert cluster_of(*halves(HOUR)).add(job("p", 1, limit=1)).run().node_of("p")


def test_room_that_frees_on_a_reserved_node_wakes_only_those_that_may_use_it():
    running = job("a", 4, "n0", 2 * HOUR), job("b", 2, "n0", 2 * HOUR), job("c", 1, "n0", 2 * HOUR)
    cluster = cluster_of(*nodes(1), *running, job("big", 8), reserveAfter="1m").advance(61)
    cluster.add(job("endless", 1), job("short", 3, limit=HOUR), job("wide", 4, limit=HOUR)).run().end("b")
    assert (cluster.node_of("short"), cluster.attempts("endless"), cluster.attempts("wide")) == ("n0", 1, 1)


def test_a_teammate_that_leaves_it_just_enough_quota_does_not_disturb_a_reservation():
    pools = nodes(2, labels=lambda i: {"pool": "ab"[i]})
    cluster = cluster_of(
        *pools, team("default", most=10), job("old", 1, "n0"), job("big", 8, nodeSelector={"pool": "a"})
    )
    before = cluster.attempts("big")
    cluster.add(job("small", 1), job("theirs", 1, namespace="x")).run()
    assert (cluster.running(), cluster.attempts("big")) == (["old", "small", "theirs"], before)


def test_a_share_is_of_resources_and_not_of_the_number_of_pods():
    teams = teams_of(
        cluster_of(*nodes(1), team("a", weight=2), *jobs("a", 60, gpus=0), *jobs("a", 2, 1, 60, cpu=4)).cluster
    )
    assert teams.share(Branch("a")) == (2 / 8 / 2, 8 / 64 / 2)
    assert teams.share(Branch("a"), {GPU: -2, "cpu": -8000}) == (0,)


def test_no_team_deserves_more_than_its_max():
    teams = teams_of(cluster_of(*nodes(1), team("a", most=2), team("b"), *jobs("a", 1), *jobs("b", 1)).cluster)
    assert {name: deserved for name, _, _, deserved in teams.figures([])} == {"a": 0.25, "b": 0.5}


def test_the_history_follows_each_change_but_not_a_moments_what_if():
    now, used = [1000.0], {"a": {}}
    history = History(100, lambda: now[0], lambda name: used.get(name, {}))

    def change(after, gpus):
        now[0] += after
        history.note("a")
        used["a"] = {GPU: gpus}

    change(0, 8)
    change(100, 0)
    assert history.of("a") == {GPU: 4}
    change(100, 6)
    assert history.of("a") == {GPU: 2}
    change(1e-6, 6)
    assert history._averages["a"].time == 1200
    now[0] += 100
    assert history.of("a")[GPU] == pytest.approx(4)


def test_the_nodes_that_a_placed_pod_may_use_are_not_only_its_own():
    engine = cluster_of(*nodes(2), job("placed", 1, "n0")).engine
    assert engine.allowed(*engine.cluster.pods.values())[:2].all()


def test_a_team_at_its_max_evicts_its_youngest_pods():
    cluster = cluster_of(*nodes(4), team("default", most=3))
    for i, name in enumerate(("middle", "young", "old")):
        made = job(name, 1, f"n{i}") | {"status": {"startTime": f"2025-01-0{'231'[i]}T00:00:00Z"}}
        cluster.add(made)
    assert sorted(cluster.add(job("urgent", 2, priority=9)).run().evicted) == ["middle", "young"]


def test_a_share_follows_each_change_of_its_weight_at_once():
    cluster = cluster_of(*nodes(1), team("a"), *jobs("a", 4))
    for weight in 2, 4:
        assert teams_of(cluster.add(team("a", weight=weight)).cluster).share(Branch("a"))[0] == 0.5 / weight


def test_a_pods_size_is_its_greatest_share_of_any_resource():
    cluster = cluster_of(*nodes(1), job("gpus", 4, "n0", cpu=8), job("cpus", 1, "n0", cpu=48)).cluster
    assert [size(cluster, pod) for pod in cluster.pods.values()] == [0.5, 0.75]


def test_a_nominee_that_victims_would_not_get_admitted_gives_up_its_room():
    class Refuses(Plugin):
        def admit(self, unit):
            return Status.unschedulable("not today")

    nominee = job("nominee", 8, priority=9) | {"status": {"nominatedNodeName": "n0"}}
    cluster = GpuCluster(*nodes(1), job("low", 1, "n0"), nominee, config=config(["Refuses"]), plugins=[Refuses]).run()
    assert (cluster.evicted, cluster.cluster.holds.pods) == ([], {})
