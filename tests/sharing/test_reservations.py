import pytest

from scheduler.batch.reservations import reservations_of
from scheduler.sandbox.builders import pod_group
from tests.harness import node
from tests.shapes import GPU, with_port
from tests.sharing.cluster import EPOCH, HOUR, GpuCluster, config, gang, job, jobs, member, nodes, stamp, team

RACK = "example.com/rack"


def cluster_of(*objects, **args):
    return GpuCluster(*objects, config=config(Backfill={"reserveAfter": "0s", **args})).run()


def halves(limit=0):
    """Two nodes, each half full, and a gang that needs both."""
    return *nodes(2), job("a", 4, "n0", limit), job("b", 4, "n1", limit), *gang("g", 2)


def test_without_any_limit_a_reservation_still_ends_starvation():
    cluster = cluster_of(*halves()).add(job("small", 1, limit=60)).run()
    assert "2 node(s) were reserved for gang default/g" in cluster.messages["small"]
    assert cluster.messages["g0"].endswith("No start estimate: Pods with no time limit are in its way.")
    assert not cluster.objects["Pod", "g0"]["status"].get("nominatedNodeName")
    assert cluster.end("a").running() == ["b"]
    assert (cluster.end("b").running(), list(cluster.reserved())) == (["g0", "g1"], ["Pod default/small"])


def test_it_is_made_after_the_wait_and_the_job_is_told_when():
    cluster = cluster_of(*halves(2 * HOUR), reserveAfter="10m")
    assert cluster.messages["g0"].endswith(f"No start estimate: it can have a reservation from {stamp(EPOCH + 600)}.")
    assert cluster.engine.next_due() == pytest.approx(cluster.clock.now() + 600, abs=0.01)
    assert cluster.advance(599).reserved() == {}
    assert cluster.advance(2).messages["g0"].endswith(f"expected to start by {stamp(EPOCH + 2 * HOUR)}.")


def test_it_takes_the_room_that_frees_first_and_follows_an_early_end():
    running = [job(f"r{i}", 8, f"n{i}", hours * HOUR) for i, hours in enumerate([9, 2, 5, 3])]
    cluster = cluster_of(*nodes(4), *running, *gang("g", 2))
    assert cluster.reserved() == {"gang default/g": ["n1", "n3"]}
    assert cluster.end("r0").reserved() == {"gang default/g": ["n0", "n1"]}
    assert stamp(EPOCH + 2 * HOUR) in cluster.messages["g1"]


def test_it_moves_to_a_node_that_now_frees_sooner_though_nothing_fits_there_yet():
    running = job("a", 8, "n0", 5 * HOUR), job("long", 4, "n1", 9 * HOUR), job("short", 4, "n1", HOUR)
    cluster = cluster_of(*nodes(2), *running, job("big", 8))
    assert (cluster.reserved(), cluster.end("long").reserved()) == tuple({"Pod default/big": [n]} for n in ("n0", "n1"))


def test_with_no_limits_it_takes_the_nodes_that_lack_least():
    cluster = cluster_of(*nodes(2), job("a", 7, "n0"), job("b", 2, "n1"), job("big", 8))
    assert cluster.reserved() == {"Pod default/big": ["n1"]}


def test_it_keeps_to_the_topology():
    racks = nodes(4, labels=lambda i: {RACK: "ab"[i // 2]})
    running = [job(f"r{i}", 8, f"n{i}", hours * HOUR) for i, hours in enumerate([1, 9, 2, 3])]
    cluster = cluster_of(*racks, *running, *gang("g", 2, group={"topology_key": RACK}))
    assert cluster.reserved() == {"gang default/g": ["n2", "n3"]}


def test_a_gang_of_mixed_sizes_is_reserved_for_whole():
    pods = member("w0", "g", 8), member("w1", "g", 8), member("launcher", "g", 0, cpu=2)
    cluster = cluster_of(*nodes(2), job("a", 1, "n0", HOUR), pod_group("g", 3), *pods)
    assert len(cluster.reserved()["gang default/g"]) == 3
    assert cluster.add(job("small", 1)).end("a").running() == ["w0", "w1", "launcher"]


def test_what_else_is_in_its_way_is_waited_for_too():
    cluster = cluster_of(*nodes(1), with_port(job("a", 1, "n0", HOUR), 80), with_port(job("p", 1), 80))
    assert cluster.messages["p"].endswith(f"expected to start by {stamp(EPOCH + HOUR)}.")


def test_it_covers_only_what_the_job_needs():
    cluster = cluster_of(*nodes(2), job("a", 8, "n0"), job("b", 1, "n1"), *gang("g", 3, gpus=5))
    assert cluster.reserved() == {}, "it can never fit"
    cluster = cluster_of(*nodes(2), job("a", 8, "n0"), job("b", 1, "n1"), *gang("g", 2, gpus=5))
    cluster.add(job("cpus", 0, cpu=60), job("two", 2), job("one", 1)).run()
    assert cluster.running() == ["a", "b", "cpus", "two"]
    assert reservations_of(cluster.cluster).idle()[GPU] == 5


def test_room_that_will_be_spare_by_then_is_anybodys():
    cluster = cluster_of(*nodes(1), job("a", 5, "n0", HOUR), job("big", 6))
    assert cluster.add(job("two", 2), job("one", 1)).run().running() == ["a", "two"]


@pytest.mark.parametrize(
    ("more", "why"),
    [
        (gang("g", 3), "no room that it could use is going to come free"),
        (gang("g", 2, nodeSelector={"pool": "other"}), "no room that it could use is going to come free"),
        ([team("default", most=12), *gang("g", 1)], "its quota holds it"),
    ],
)
def test_nothing_is_reserved_for_a_job_that_can_never_fit_or_that_its_quota_holds(more, why):
    cluster = cluster_of(*nodes(2), job("a", 4, "n0"), job("b", 4, "n1"), *more)
    assert (cluster.reserved(), cluster.messages["g0"].partition("No start estimate: ")[2]) == ({}, f"{why}.")


@pytest.mark.parametrize("kind", ["DaemonSet", "ReplicaSet", "StatefulSet"])
def test_a_service_is_not_waited_for_until_it_leaves(kind):
    service = job("web", 1, "n0")
    service["metadata"]["ownerReferences"] = [{"kind": kind, "name": "web", "uid": "w", "controller": True}]
    cluster = cluster_of(*nodes(1), service, job("a", 1, "n0"), job("big", 8))
    assert (cluster.reserved(), cluster.end("web").reserved()) == ({}, {"Pod default/big": ["n0"]})


def test_nor_is_a_pod_that_is_stuck_in_terminating():
    cluster = cluster_of(*nodes(2), job("stuck", 8, "n0"), job("a", 8, "n1", HOUR))
    cluster.terminate("stuck")
    assert cluster.add(job("big", 8)).run().reserved() == {"Pod default/big": ["n0"]}
    assert cluster.advance(62).reserved() == {"Pod default/big": ["n1"]}


def test_an_estimate_that_is_only_a_little_too_late_is_not_written_anew():
    running = job("a", 4, "n0", 10 * HOUR), job("b", 2, "n0", 9 * HOUR + 1), job("c", 2, "n0", HOUR)
    cluster = cluster_of(*nodes(1), *running, job("big", 8))
    assert stamp(EPOCH + 10 * HOUR) in cluster.end("a").messages["big"]
    assert stamp(EPOCH + HOUR) in cluster.end("b").messages["big"]


def test_it_ends_when_its_team_fills_its_quota_elsewhere():
    pools = nodes(2, labels=lambda i: {"pool": "ab"[i]})
    cluster = cluster_of(
        *pools, team("default", most=9), job("old", 1, "n0"), job("big", 8, nodeSelector={"pool": "a"})
    )
    assert list(cluster.reserved()) == ["Pod default/big"]
    assert (cluster.add(job("small", 1)).run().reserved(), cluster.reasons_of["big"]) == ({}, "QuotaExceeded")


def test_a_team_with_far_more_does_not_keep_room_from_one_with_little():
    cluster = cluster_of(*nodes(2), team("a"), team("b"), *jobs("a", 9)).add(*gang("g", 2, namespace="a")).run()
    assert len(cluster.add(*jobs("b", 7)).run().running("b")) == 4
    assert len(cluster.end("b-0").running("b")) == 4
    assert len(cluster.add(team("b", weight=2)).run().running("b")) == 6


def test_a_profile_without_backfill_takes_reserved_room_as_it_frees():
    both = config(Backfill={"reserveAfter": "0s"})
    both["profiles"] = [
        both["profiles"][0] | {"schedulerName": "berth"},
        config(["Coscheduling"])["profiles"][0] | {"schedulerName": "plain"},
    ]
    cluster = GpuCluster(*nodes(1), job("a", 4, "n0"), job("b", 4, "n0"), job("big", 8), config=both).run()
    assert cluster.add(job("other", 4, schedulerName="plain")).run().end("a").running() == ["b", "other"]


def test_a_higher_priority_takes_reserved_room_and_the_estimate_follows():
    cluster = cluster_of(*halves(HOUR)).add(job("urgent", 2, limit=3 * HOUR, priority=1), job("low", 1, priority=-1))
    assert cluster.run().running() == ["a", "b", "urgent"]
    assert stamp(EPOCH + 3 * HOUR) in cluster.messages["g0"]


def test_a_job_that_is_ahead_in_the_queue_does_not_take_it():
    cluster = cluster_of(*halves(HOUR)).add(job("short", 1, limit=2 * HOUR)).run()
    assert (cluster.running(), list(cluster.reserved())) == (["a", "b"], ["gang default/g"])
    assert cluster.messages["short"].endswith("other jobs are ahead of it for a reservation.")


def test_a_min_is_not_kept_for_a_borrower():
    cluster = cluster_of(*halves(), team("default", 8), team("other", 2))
    cluster.add(job("owed", 2, namespace="other"), job("more", 1, namespace="other")).run()
    assert (cluster.running(), cluster.evicted) == (["a", "b", "owed"], [])


@pytest.mark.parametrize(
    "ending",
    [
        lambda cluster: cluster.delete("g1"),
        lambda cluster: cluster.terminate("g0"),
        lambda cluster: cluster.delete("g", "PodGroup"),
        lambda cluster: cluster.delete("g0").delete("g1"),
        lambda cluster: cluster.delete("n0", "Node"),
    ],
)
def test_it_ends_with_its_job_and_wakes_those_that_it_kept_out(ending):
    cluster = cluster_of(*halves()).add(job("small", 1)).run()
    ending(cluster)
    assert (cluster.advance(1).reserved(), bool(cluster.node_of("small"))) == ({}, True)


def test_the_next_in_line_gets_the_next_reservation():
    cluster = cluster_of(*nodes(1), job("a", 8, "n0"), job("first", 8))
    cluster.advance(5).add(job("second", 8)).advance(5).add(job("third", 8)).run()
    assert cluster.end("a").reserved() == {"Pod default/second": ["n0"]}
    assert cluster.end("second").reserved() == {"Pod default/third": ["n0"]}


def test_each_pool_has_its_own_and_there_may_be_several():
    pools = nodes(3, labels=lambda i: {"pool": "aab"[i]})
    running = [job(f"r{i}", 8, f"n{i}") for i in range(3)]
    waiting = [job(f"{pool}{i}", 8, nodeSelector={"pool": pool}) for i in range(3) for pool in "ab"]
    assert list(cluster_of(*pools, *running, *waiting).reserved().values()) == [["n0"], ["n2"]]
    assert list(cluster_of(*pools, *running, *waiting, reservations=3).reserved().values()) == [["n0"], ["n2"], ["n1"]]


def test_the_rest_of_a_partly_placed_gang_is_reserved_at_once_and_before_others():
    cluster = cluster_of(*nodes(2), job("a", 4, "n1"), *gang("g", 2, on=["n0", "n0"], gpus=4), reserveAfter="1h")
    cluster.add(job("big", 8)).advance(HOUR + 1)
    assert cluster.reserved() == {"Pod default/big": ["n1"]}
    cluster.delete("g1").add(job("foreign", 4, "n0"), member("g2", "g", 4)).run()
    assert cluster.node_of("g2") == "n1"
    cluster = cluster_of(*nodes(2), job("a", 1, "n1"), *gang("g", 2, on=["n0"]), job("small", 1), reserveAfter="1h")
    assert (cluster.reserved(), cluster.node_of("small")) == ({"gang default/g": ["n1"]}, None)


@pytest.mark.parametrize("ends", [[], ["a", "b"]])
def test_a_new_leader_finds_it_again_before_it_gives_any_room(ends):
    cluster = cluster_of(*halves(HOUR)).add(job("ahead", 1, limit=2 * HOUR)).run()
    for name in ends:
        cluster.delete(name)
    assert cluster.restarted().run().running() == (["g0", "g1"] if ends else ["a", "b"])


def test_a_new_node_ends_the_wait():
    cluster = cluster_of(*halves()).add(node("new", {GPU: "16"})).run()
    assert (cluster.running("g"), cluster.reserved()) == (["g0", "g1"], {})


def test_shorter_jobs_and_gangs_go_first_but_nobody_waits_behind_them_for_ever():
    def first_to_start(*waiting, later=()):
        cluster = cluster_of(*nodes(1), job("a", 8, "n0"), *waiting, reserveAfter="1000h")
        return cluster.advance(13 * HOUR).add(*later).run().end("a").running()

    assert first_to_start(job("long", 8, limit=4 * HOUR), job("short", 8, limit=HOUR)) == ["short"]
    assert first_to_start(job("lone", 8, limit=HOUR), *gang("g", 2, gpus=4, limit=2 * HOUR)) == ["g0", "g1"]
    assert first_to_start(job("endless", 8), later=[job("short", 8, limit=60)]) == ["endless"]
