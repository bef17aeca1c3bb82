"""Moving Pods so that a job can start."""

from itertools import combinations, product

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from scheduler.objects.membership import GROUP_LABEL
from scheduler.sandbox.builders import pod_group
from scheduler.sdk import Plugin, Status
from tests.groups.builders import native_group
from tests.insight.conftest import cli
from tests.shapes import apart, term
from tests.sharing.cluster import HOUR, POLICIES, GpuCluster, config, gang, job, nodes, team

__all__ = ["cli"]
AT_ONCE = {"after": "0s", "minRuntime": "0s"}


def replica(name, gpus, on="", kind="ReplicaSet", movable="true", **more):
    """Its controller is named by its first letter."""
    pod = job(name, gpus, on, annotations={"berth/movable": movable}, **more)
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": name[0], "uid": name[0], "controller": True}
    pod["metadata"]["ownerReferences"] = [owner] if kind else []
    return pod


def budget(allowed):
    spec, meta = {"selector": {}}, {"name": "pdb", "namespace": "default"}
    return {"kind": "PodDisruptionBudget", "metadata": meta, "spec": spec, "status": {"disruptionsAllowed": allowed}}


class Cluster(GpuCluster):
    refused = ()

    async def expel(self, work):
        if work.victims[0].name in self.refused:
            raise RuntimeError("429")
        await super().expel(work)

    def replace_the_moved(self):
        """As their controllers would, with a + after the name."""
        for name in [name for name in self.run().evicted if ("Pod", name) in self.objects]:
            old = self.objects["Pod", name]
            meta = {key: old["metadata"][key] for key in ("namespace", "labels", "ownerReferences")}
            meta |= {"name": f"{name}+", "annotations": {"berth/movable": "true"}}
            spec = {key: value for key, value in old["spec"].items() if key != "nodeName"}
            self.delete(name).add({"kind": "Pod", "metadata": meta, "spec": spec})
        return self.run()


def cluster_of(*objects, enabled=(), **args):
    return Cluster(*objects, config=config((*enabled, "Defragment"), Defragment=AT_ONCE | args)).run()


def scattered(**more):
    """Two nodes with 6 and 4 GPUs free."""
    return [*nodes(2), replica("a", 2, "n0", **more), job("fixed", 4, "n1")]


def test_both_places_are_held_until_the_move_is_over():
    cluster = cluster_of(*scattered(), job("whole", 8))
    assert cluster.evicted == ["a"]
    assert cluster.messages["whole"].endswith("It waits for 1 Pod(s) to move out of its way.")
    cluster.add(job("greedy", 3), job("small", 2)).advance(20)
    assert (cluster.running("greedy"), cluster.node_of("small"), cluster.evicted) == ([], "n1", ["a"])
    cluster.replace_the_moved()
    assert [cluster.node_of(name) for name in ("whole", "a+")] == ["n0", "n1"]
    assert cluster.objects["Pod", "a+"]["metadata"]["annotations"]["berth/moved-from"] == "n0"
    assert not cluster.cluster.holds.pods
    (moves,) = [record.moves for record in cluster.engine.records.recent if record.moves]
    assert list(map(str, moves)) == ["default/a from n0 to n1"]
    assert cluster.engine.stats.policy_evictions == {("Moved",): 1}


@pytest.mark.parametrize(
    "unmovable",
    [
        {"movable": "false"},
        {"kind": ""},
        {"kind": "DaemonSet"},
        {"schedulerName": "default-scheduler"},
        {"priority": 2_000_000_000},
        {"nodeSelector": {"kubernetes.io/hostname": "n0"}},
        {"resourceClaims": [{"name": "gpu", "resourceClaimName": "c"}]},
    ],
    ids=str,
)
def test_these_stay(unmovable):
    assert cluster_of(*scattered(**unmovable), job("whole", 8)).evicted == []


def test_nobody_moves_without_the_plugin():
    assert Cluster(*scattered(), job("whole", 8), config=config()).run().advance(9 * HOUR).evicted == []


@pytest.mark.parametrize("args", [{"after": "10m"}, {"minRuntime": "10m"}], ids=str)
def test_it_waits_for_its_time(args):
    cluster = cluster_of(*scattered(), job("whole", 8), **args)
    assert cluster.advance(599).evicted == []
    assert cluster.advance(2).evicted == ["a"]


def test_it_moves_the_fewest_and_then_the_smallest():
    running = [replica("a", 1, "n0"), replica("b", 1, "n0"), replica("c", 4, "n1"), replica("d", 3, "n2")]
    assert cluster_of(*nodes(3), *running, job("whole", 8)).evicted == ["d"]


def test_none_moves_unless_all_have_a_place():
    running = [replica("a", 3, "n0"), replica("b", 3, "n0"), job("x", 4, "n1"), job("y", 6, "n2"), job("z", 1, "n2")]
    cluster = cluster_of(*nodes(3), *running, job("whole", 7))
    assert cluster.evicted == []
    assert sorted(cluster.end("z").delete("x").add(job("x", 2, "n1")).advance(2).evicted) == ["a", "b"]


def test_a_pod_that_a_filter_keeps_from_the_free_room_is_passed_over():
    shy = replica("a", 1, "n0", affinity=apart(term("other")))
    others = replica("b", 2, "n1", labels={"app": "other"}), job("x", 4, "n2", labels={"app": "other"})
    assert cluster_of(*nodes(3), shy, *others, job("whole", 8)).evicted == ["b"]


def test_a_gang_gets_the_rack_that_takes_the_fewest_moves():
    racks = nodes(4, labels=lambda i: {"rack": "aabb"[i]})
    running = replica("a", 1, "n0"), replica("b", 1, "n1"), replica("c", 3, "n2")
    cluster = cluster_of(*racks, *running, *gang("g", 2, group={"topology_key": "rack"}), enabled=POLICIES)
    assert cluster.advance(20).evicted == ["c"]
    assert "preemption" not in cluster.messages["g0"]
    assert sorted(map(cluster.replace_the_moved().advance(1).node_of, ("g0", "g1"))) == ["n2", "n3"]


def test_members_share_a_node_that_one_more_move_clears():
    running = replica("a", 2, "n0"), replica("b", 3, "n0"), replica("c", 4, "n1"), job("x", 1, "n1"), job("y", 7, "n2")
    spare = [job(f"z{i}", 5, f"n{i}") for i in (3, 4)]
    cluster = cluster_of(*nodes(5), *running, *spare, *gang("g", 2, 4), enabled=POLICIES)
    assert cluster.evicted == ["b", "a"]
    assert [cluster.replace_the_moved().advance(1).node_of(name) for name in ("g0", "g1")] == ["n0", "n0"]


@pytest.mark.parametrize(("min_member", "evicted"), [(2, []), (1, ["a"])])
def test_a_member_moves_only_if_its_gang_can_spare_it(min_member, evicted):
    labels = {GROUP_LABEL: "g"}
    running = pod_group("g", min_member), replica("a", 2, "n0", labels=labels), job("b", 4, "n1", labels=labels)
    assert cluster_of(*nodes(2), *running, job("whole", 8), enabled=POLICIES).evicted == evicted


def test_a_job_that_its_quota_holds_moves_nobody():
    waiting = team("x", most=4), job("whole", 8, namespace="x")
    assert cluster_of(*scattered(), *waiting, enabled=POLICIES).evicted == []


def test_the_place_stays_held_while_the_replacement_waits_for_its_quota():
    cluster = cluster_of(*scattered(), team("default", most=6), job("whole", 8, namespace="x"), enabled=POLICIES)
    cluster.add(replica("a+", 2)).run().add(job("greedy", 3, namespace="x")).run().end("a")
    assert [cluster.node_of(name) for name in ("whole", "a+", "greedy")] == ["n0", "n1", None]


def test_a_replacement_of_a_higher_priority_leaves_the_jobs_room_alone():
    cluster = cluster_of(*scattered(priority=9), job("whole", 8)).delete("n1", "Node").replace_the_moved()
    assert (cluster.node_of("whole"), cluster.node_of("a+")) == ("n0", None)


def test_a_place_that_nobody_takes_lapses():
    cluster = cluster_of(*scattered(), job("whole", 8)).end("a").add(job("next", 4))
    assert cluster.advance(299).node_of("next") is None
    assert cluster.advance(2).node_of("next") == "n1"


def test_a_stateful_sets_place_is_for_the_pod_of_that_name():
    cluster = cluster_of(*nodes(2), replica("a0", 4, "n0", "StatefulSet"), job("fixed", 4, "n1"), job("whole", 8))
    cluster.end("a0").add(replica("a1", 4, kind="StatefulSet")).run().add(replica("a0", 4, kind="StatefulSet")).run()
    assert [cluster.node_of(name) for name in ("whole", "a0", "a1")] == ["n0", "n1", None]


def test_a_disruption_budget_holds_until_it_allows():
    cluster = cluster_of(*scattered(), budget(0), job("whole", 8))
    assert cluster.advance(HOUR).evicted == []
    assert cluster.add(budget(1)).advance(2).evicted == ["a"]


def test_a_refused_eviction_gives_both_places_back_and_is_not_repeated_at_once():
    cluster = cluster_of(*scattered())
    cluster.refused = ["a"]
    cluster.add(job("whole", 8)).run()
    cluster.refused = []
    assert (cluster.advance(290).evicted, cluster.cluster.holds.pods, cluster.cluster.doomed) == ([], {}, set())
    assert cluster.advance(20).evicted == ["a"]


def test_moves_are_limited_in_rate():
    running = replica("a", 1, "n0"), replica("b", 1, "n1"), job("fixed", 4, "n2")
    cluster = cluster_of(*nodes(3), *running, job("one", 8), job("two", 8), movesPerHour=1).replace_the_moved()
    assert len(cluster.advance(HOUR - 9).evicted) == 1
    assert len(cluster.advance(10).evicted) == 2


def test_no_pod_goes_back():
    cluster = cluster_of(*scattered(), job("whole", 8)).replace_the_moved().end("whole", "fixed")
    cluster.add(job("x", 4, "n0"), job("again", 8)).advance(9 * HOUR)
    assert cluster.evicted == ["a"]
    assert cluster.add(*nodes(3)[2:], job("y", 1, "n2")).advance(2).evicted == ["a", "a+"]


def test_a_moved_pod_rests_for_an_hour():
    cluster = cluster_of(*scattered(), job("whole", 8)).replace_the_moved().end("fixed")
    cluster.add(*nodes(3)[2:], job("y", 1, "n2"), job("again", 8))
    assert cluster.advance(HOUR - 9).evicted == ["a"]
    assert cluster.advance(10).evicted == ["a", "a+"]


def test_the_next_leader_keeps_the_jobs_place_and_moves_nobody_else():
    cluster = cluster_of(*nodes(3), replica("a", 1, "n0"), replica("b", 2, "n1"), job("x", 4, "n2"), job("whole", 8))
    fresh = cluster.restarted().advance(20)
    assert (cluster.evicted, fresh.evicted, fresh.end("a").node_of("whole")) == (["a"], [], "n0")


@settings(max_examples=80, deadline=None, database=None)
@seed(0)
@given(st.lists(st.lists(st.integers(1, 3), min_size=1, max_size=2), min_size=2, max_size=4), st.integers(5, 8))
def test_it_moves_as_few_as_an_exhaustive_search_and_everyone_runs_in_the_end(loads, wanted):
    def suffices(row, movers):
        free = [8 - sum(load) for other, load in enumerate(loads) if other != row]
        taken = (
            [sum(size for size, to in zip(movers, targets, strict=True) if to == i) for i in range(len(free))]
            for targets in product(range(len(free)), repeat=len(movers))
        )
        return 8 - sum(loads[row]) + sum(movers) >= wanted and any(all(map(int.__le__, t, free)) for t in taken)

    sets = ((row, some) for row, load in enumerate(loads) for n in range(3) for some in combinations(load, n))
    fewest = min((len(some) for row, some in sets if suffices(row, some)), default=None)
    names = iter("abcdefgh")
    running = [replica(next(names), size, f"n{row}") for row, load in enumerate(loads) for size in load]
    cluster = cluster_of(*nodes(len(loads)), *running, job("whole", wanted)).replace_the_moved()
    assert len(cluster.evicted) == (fewest or 0)
    assert len(cluster.running()) == len(running) + (fewest is not None)


def test_a_moved_pod_may_take_the_room_that_was_reserved_for_the_job():
    running = replica("a", 2, "n0"), job("fixed", 4, "n1", 3 * HOUR)
    cluster = cluster_of(*nodes(2), *running, job("whole", 8), enabled=POLICIES, minRuntime="1h").advance(HOUR - 9)
    assert cluster.reserved() == {"Pod default/whole": ["n1"]}
    cluster.advance(10).replace_the_moved()
    assert [cluster.node_of(name) for name in ("whole", "a+")] == ["n0", "n1"]


def test_a_later_reservation_does_not_take_a_moved_pods_place():
    objects = *nodes(2), replica("a", 2, "n0"), job("fixed", 4, "n1", HOUR), job("whole", 8)
    own = config((*POLICIES, "Defragment"), Defragment=AT_ONCE, Backfill={"reserveAfter": "0s"})
    cluster = Cluster(*objects, config=own).run().add(job("next", 6)).run()
    assert cluster.reserved() == {"Pod default/next": ["n1"]}
    assert cluster.replace_the_moved().node_of("a+") == "n1"


def test_a_place_that_is_held_is_not_given_to_a_moved_pod_of_a_higher_priority():
    running = replica("a", 3, "n0"), replica("b", 4, "n1", priority=5), job("fixed", 4, "n2")
    assert cluster_of(*nodes(3), *running, job("one", 8), job("two", 8)).evicted == ["a"]


def test_nobody_moves_while_a_terminating_pod_is_about_to_leave_enough():
    cluster = cluster_of(*scattered())
    cluster.terminate("fixed")
    assert cluster.add(job("whole", 8)).advance(50).evicted == []
    assert cluster.advance(20).evicted == ["a"]


def test_a_gang_that_may_go_anywhere_clears_the_cheapest_nodes_and_no_more():
    sizes = {"a": (1, "n0"), "b": (1, "n0"), "c": (2, "n1"), "d": (3, "n2"), "e": (1, "n3")}
    running = [replica(name, *each) for name, each in sizes.items()]
    cluster = cluster_of(*nodes(4), *running, *gang("g", 2), enabled=["Coscheduling"])
    (moves,) = [record.moves for record in cluster.engine.records.recent if record.moves]
    assert [(move.pod, move.node) for move in moves] == [("default/c", "n1"), ("default/e", "n3")]


@pytest.mark.parametrize(("allowed", "evicted"), [(1, []), (2, ["a", "b"])])
def test_a_disruption_budget_counts_all_the_moves_for_a_gang(allowed, evicted):
    running = replica("a", 2, "n0"), replica("b", 1, "n1"), job("fixed", 4, "n2")
    assert cluster_of(*nodes(3), *running, budget(allowed), *gang("g", 2), enabled=["Coscheduling"]).evicted == evicted


@pytest.mark.parametrize(("rate", "evicted"), [(1, []), (2, ["a", "b"])])
def test_a_job_that_needs_more_moves_than_an_hour_allows_gets_none(rate, evicted):
    running = replica("a", 2, "n0"), replica("b", 1, "n0"), job("fixed", 4, "n1")
    assert cluster_of(*nodes(2), *running, job("whole", 8), movesPerHour=rate).advance(2 * HOUR).evicted == evicted


def test_two_replicas_of_one_controller_each_take_their_own_place():
    running = replica("a0", 3, "n0"), replica("a1", 3, "n0"), job("x", 5, "n1"), job("y", 5, "n2"), job("z", 8, "n3")
    cluster = cluster_of(*nodes(4), *running, job("whole", 8)).end("z").delete("a0").delete("a1")
    cluster.add(job("small", 5), replica("a2", 3), replica("a3", 3)).run()
    assert sorted(map(cluster.node_of, ("a2", "a3"))) == ["n1", "n2"]


def test_cpu_and_gpus_are_cleared_together():
    running = replica("a", 4, "n0", cpu=1), replica("b", 0, "n0", cpu=40), replica("c", 1, "n0", cpu=1)
    cluster = cluster_of(*nodes(2), *running, job("fixed", 4, "n1"), job("big", 6, cpu=32))
    assert sorted(cluster.evicted) == ["a", "b"]


def test_a_pod_of_a_profile_without_the_plugin_stays():
    own = config(["Defragment"], Defragment=AT_ONCE)
    own["profiles"] = [own["profiles"][0] | {"schedulerName": "berth"}, {"schedulerName": "other"}]
    assert Cluster(*scattered(schedulerName="other"), job("whole", 8), config=own).run().evicted == []


def test_a_native_gang_spares_a_member_once_its_minimum_is_lowered():
    member = {"schedulingGroup": {"podGroupName": "g"}}
    running = replica("a", 2, "n0", **member), job("b", 4, "n1", **member)
    cluster = cluster_of(*nodes(2), native_group("g", 2), *running, job("whole", 8), enabled=["Coscheduling"])
    assert cluster.advance(9).evicted == []
    assert cluster.add(native_group("g", 1)).advance(2).evicted == ["a"]


class Slow(Plugin):
    """Each decision about a Pod that is to move takes more than a slice of time."""

    def pre_filter(self, state, pod):
        self.context.clock.elapsed += 0.06 * (pod.name in "ab")
        return Status.skip()


@pytest.mark.parametrize(
    ("change", "evicted"),
    [
        (lambda cluster: cluster.add(job("harmless", 1, "n1")), ["a", "b"]),
        (lambda cluster: cluster.add(job("taken", 2, "n1")), []),
        (lambda cluster: cluster.add(job("taken", 1, "n0")), []),
        (lambda cluster: cluster.delete("n1", "Node"), []),
        (lambda cluster: cluster.add(budget(0)), []),
        (lambda cluster: cluster.terminate("a"), []),
        (lambda cluster: cluster.delete("a"), ["b"]),
    ],
    ids=["harmless", "target taken", "source taken", "target gone", "budget", "terminating", "gone"],
)
def test_moves_are_checked_again_after_a_pause(change, evicted):
    running = replica("a", 2, "n0"), replica("b", 1, "n0"), job("fixed", 4, "n1")
    own = config(("Coscheduling", "Defragment", "Slow"), Defragment=AT_ONCE)
    cluster = Cluster(*nodes(2), *running, *gang("g", 1), config=own, plugins=[Slow]).run()
    assert cluster.engine.paused_gangs and not cluster.evicted
    change(cluster)
    while cluster.engine.paused_gangs:
        cluster.advance(0.01)
    assert cluster.evicted == evicted


def test_simulate_and_explain_show_the_moves(cli):
    def arguments(**args):
        return "--snapshot", scattered(), "--config", cli.config(**config(["Defragment"], Defragment=args))

    moves = [{"pod": "default/a", "from": "n0", "to": "n1"}]
    answer = cli.json("simulate", *arguments(minRuntime="0s"), "-f", [job("whole", 8)])
    assert (answer["moves"], answer["evicted"]) == (moves, [])
    assert {each["pod"]: each["node"] for each in answer["pods"]} == {"default/whole": "n0", "default/a": "n1"}
    assert cli.json("explain", *arguments(**AT_ONCE), "-f", [job("whole", 8)])["moves"] == moves
    for command in "simulate", "explain":
        text = cli.run(command, *arguments(**AT_ONCE), "-f", [job("whole", 8)]).output
        assert "Defragment would move default/a from n0 to n1." in text


def test_a_bad_rate_is_named(cli):
    own = cli.config(**config(["Defragment"], Defragment={"movesPerHour": 0}))
    assert "movesPerHour: must be from 1 to 1,000" in cli.run("config", "check", own, code=1).output
