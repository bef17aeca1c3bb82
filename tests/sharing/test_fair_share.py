import json
from collections import Counter

import pytest
from structlog.testing import capture_logs

from scheduler.batch.quotas import quotas_of
from scheduler.batch.teams import teams_of
from scheduler.batch.tree import DEEPEST, Tree
from scheduler.sdk import Plugin
from tests.shapes import GPU
from tests.sharing.cluster import EPOCH, HOUR, GpuCluster, config, gang, job, jobs, nodes, team

WITHOUT_BACKFILL = ("Coscheduling", "CapacityScheduling", "FairShare")


def cluster_of(*objects, **args):
    args = {"halfLife": "0s", "minRuntime": "0s", **args}
    return GpuCluster(*objects, config=config(WITHOUT_BACKFILL, FairShare=args)).settle()


def use(cluster):
    return Counter(name.partition("-")[0] for name in cluster.running())


def asking(*names):
    return [each for name in names for each in jobs(name, 24)]


@pytest.mark.parametrize(
    ("teams", "shares"),
    [
        ([team("a"), team("b"), team("c")], {"a": 8, "b": 8, "c": 8}),
        ([team("a"), team("b", weight=2), team("c", weight="3.0")], {"a": 4, "b": 8, "c": 12}),
        ([team("a", 12), team("b"), team("c")], {"a": 16, "b": 4, "c": 4}),
        ([team("a", most=2), team("b"), team("c")], {"a": 2, "b": 11, "c": 11}),
        ([team("a"), team("p"), team("b", parent="p"), team("c", parent="p", weight=3)], {"a": 12, "b": 3, "c": 9}),
        ([team("a"), team("p", most=6), team("b", parent="p"), team("c", parent="p")], {"a": 18, "b": 3, "c": 3}),
        ([team("a"), team("b"), team("c", parent="b")], {"a": 12, "b": 6, "c": 6}),
    ],
)
def test_free_room_is_given_out_and_full_room_taken_back_by_the_same_shares(teams, shares):
    cluster = cluster_of(*nodes(3), *teams, *asking(*"abc"))
    assert (use(cluster), cluster.evicted) == (shares, [])
    cluster = cluster_of(*nodes(3), *teams)
    for name in "abc":
        cluster.add(*asking(name)).settle()
    for _ in range(10):
        cluster.advance(11).settle()
    assert use(cluster) == shares


def test_shares_are_by_the_dominant_resource():
    cpus, gpus = jobs("a", 30, gpus=0, cpu=4), jobs("b", 8, cpu=4)
    assert use(cluster_of(*nodes(1), team("a"), team("b"), *cpus, *gpus, reclaim=False)) == {"a": 11, "b": 5}


def test_priority_comes_before_shares():
    cluster = cluster_of(*nodes(1), team("a"), team("b"), *jobs("b", 8), *jobs("a", 8, priority=1))
    assert (use(cluster), cluster.evicted) == ({"a": 8}, [])


def test_nothing_is_taken_back_before_the_minimum_runtime_and_then_it_is_with_no_other_news():
    cluster = cluster_of(*nodes(1), team("a"), team("b"), *jobs("a", 8), minRuntime="1h").add(*jobs("b", 8))
    assert cluster.run().advance(HOUR - 400).evicted == []
    assert use(cluster.advance(401).settle()) == {"a": 4, "b": 4}


def test_nor_before_the_asker_has_waited():
    cluster = cluster_of(*nodes(1), team("a"), team("b"), *jobs("a", 8), reclaimAfter="10m").advance(HOUR)
    assert cluster.add(*jobs("b", 1)).run().advance(599).evicted == []
    assert len(cluster.advance(2).evicted) == 1


def test_reclaiming_can_be_off_and_spares_namespaces_with_no_quota():
    assert (
        cluster_of(*nodes(1), team("a"), team("b"), *jobs("a", 8), reclaim=False).add(*jobs("b", 8)).run().evicted == []
    )
    assert cluster_of(*nodes(1), team("b"), team("c"), *jobs("a", 8)).add(*jobs("b", 8)).run().evicted == []


def budget(allowed):
    meta, spec = {"name": "web", "namespace": "a"}, {"selector": {"matchLabels": {"app": "web"}}}
    status = {"disruptionsAllowed": allowed}
    return {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": meta, "spec": spec, "status": status}


def test_a_disruption_budget_holds_across_askers_until_it_allows_more():
    cluster = cluster_of(*nodes(2, 4), team("a"), team("b"), budget(1), *jobs("a", 8, labels={"app": "web"}))
    assert len(cluster.add(*jobs("b", 4)).settle().advance(5).settle().evicted) == 1
    assert len(cluster.advance(1).add(budget(2)).advance(5).settle().evicted) == 3


def test_a_gang_is_not_taken_through_a_budget_that_its_members_pass_only_together():
    cluster = cluster_of(*nodes(4, 1), team("a"), team("b"), budget(1), *jobs("a", 4, labels={"app": "web"}))
    assert cluster.add(*gang("b-g", 2, gpus=1, namespace="b")).run().evicted == []


def test_the_whole_set_of_victims_is_what_counts():
    cluster = cluster_of(*nodes(2, 4), team("a"), team("b"), *gang("a-g", 8, gpus=1, namespace="a"))
    assert cluster.add(*jobs("b", 1)).run().evicted == [], "its gang would follow one member"
    cluster = cluster_of(*nodes(2, 4), team("a"), team("b"), *jobs("a", 8))
    assert cluster.add(*gang("b-g", 5, gpus=1, namespace="b")).run().evicted == []
    assert use(cluster.add(*gang("b-h", 4, gpus=1, namespace="b")).settle()) == {"a": 4, "b": 4}


def test_the_room_is_held_for_the_one_who_asked():
    cluster = cluster_of(*nodes(1), team("a"), team("b"), team("c"), *jobs("a", 8))
    first, *rest = cluster.add(job("b-big", 4, namespace="b")).run().evicted
    cluster.add(*jobs("a", 2, first=8), *jobs("c", 1, preemptionPolicy="Never")).end(first)
    assert (len(rest), use(cluster)) == (3, {"a": 7})
    assert use(cluster.restarted().end(*rest)) == {"a": 4, "b": 1}


def after_a_busy_day(**args):
    cluster = cluster_of(*nodes(1), team("a"), team("b"), *jobs("a", 8), **{"halfLife": "24h", **args})
    return cluster.advance(24 * HOUR).end(*cluster.names())


def test_past_use_counts_and_fades_and_is_not_undone_by_evictions():
    cluster = after_a_busy_day()
    assert teams_of(cluster.cluster).history.of("a")[GPU] == pytest.approx(4)
    assert (use(cluster.add(*asking(*"ab")).settle().advance(60)), cluster.evicted) == ({"a": 2, "b": 6}, [])
    assert use(after_a_busy_day().advance(24 * HOUR).add(*asking(*"ab")).run()) == {"a": 3, "b": 5}
    assert use(after_a_busy_day(halfLife="0s").add(*asking(*"ab")).run()) == {"a": 4, "b": 4}


def stored(text):
    meta = {"name": "berth-fair-share", "namespace": "kube-system"}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": meta, "data": {"usage.json": text}}


def test_version_1_of_the_history_is_written_and_read():
    text = teams_of(after_a_busy_day().cluster).history.dump("ab")
    assert json.loads(text) == {"version": 1, "time": EPOCH + 24 * HOUR, "namespaces": {"a": {GPU: 4, "pods": 4}}}
    text = json.dumps({"version": 1, "time": EPOCH - 24 * HOUR, "namespaces": {"a": {GPU: 8}}})
    cluster = cluster_of(*nodes(1), team("a"), team("b"), stored(text), *asking(*"ab"), halfLife="24h")
    assert use(cluster) == {"a": 2, "b": 6}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("{", "cannot be read"),
        ('{"version": 1, "time": 1, "namespaces": {"a": {"cpu": -1}}}', "cannot be read"),
        ('{"version": 2}', "from a newer Berth"),
    ],
)
def test_a_history_that_cannot_be_used_stops_nobody(text, said):
    with capture_logs() as logs:
        cluster = cluster_of(*nodes(1), team("a"), team("b"), stored(text), *asking(*"ab"), halfLife="24h")
    assert (use(cluster), [said in each["event"] for each in logs]) == ({"a": 4, "b": 4}, [True])


def test_a_circle_a_missing_parent_or_a_bad_weight_is_named_and_stops_nobody():
    teams = team("a", parent="b"), team("b", parent="a"), team("c", parent="gone", weight="nan"), team("d", parent="a")
    cluster = cluster_of(*nodes(3), *teams, *asking(*"bcd"))
    assert use(cluster) == {"b": 8, "c": 8, "d": 8}
    assert {name: quotas_of(cluster.cluster).team_problems(name) for name in "acd"} == {
        "a": ["berth/parent is ignored: it is in a circle of parents with a, b"],
        "c": [
            "berth/weight is 'nan', not a number from 0.001 to 1,000,000; it is read as 1",
            "berth/parent is ignored: there is no ElasticQuota in the namespace 'gone'",
        ],
        "d": [],
    }


def test_a_tree_that_is_too_deep_is_cut():
    tree = Tree({f"t{i}": f"t{i - 1}" if i else "" for i in range(5000)} | {"self": "self"})
    assert max(len(tree.path(f"t{i}")) for i in range(5000)) == DEEPEST
    assert (tree.path("self"), tree.problems[f"t{DEEPEST}"][-18:]) == (("self",), "may have 16 levels")


def test_a_new_weight_takes_effect():
    cluster = cluster_of(*nodes(1), team("a"), team("b"), *asking(*"ab")).advance(60)
    assert use(cluster.add(team("b", weight=3)).advance(2).settle()) == {"a": 2, "b": 6}


def test_the_figures_for_metrics():
    teams = team("a", 4), team("p", weight=2), team("b", parent="p"), team("c", parent="p"), team("idle")
    cluster = cluster_of(*nodes(2), *teams, *jobs("a", 8), *jobs("b", 4))
    assert {name: (used, deserved) for name, used, _, deserved in teams_of(cluster.cluster).figures(["c"])} == {
        "a": (0.5, 0.5),
        "p": (0.25, 0.5),
        "b": (0.25, 0.25),
        "c": (0, 0.25),
        "idle": (0, 0),
    }


def test_a_team_below_its_own_share_loses_nothing():
    cluster = cluster_of(*nodes(3), *map(team, "abc"), *jobs("a", 18)).advance(100).add(*jobs("b", 6)).run()
    assert use(cluster.advance(100).add(*jobs("c", 3)).settle()) == {"a": 15, "b": 6, "c": 3}


def test_a_gang_that_cannot_reclaim_is_left_alone_while_nothing_changes():
    cluster = cluster_of(*nodes(2, 4), team("a"), team("b"), *jobs("a", 8)).add(*gang("b-g", 5, gpus=1, namespace="b"))
    for _ in range(5):
        cluster.advance(11)
    assert (cluster.evicted, cluster.engine.timers.set, cluster.engine.queue.sizes()["unschedulable"]) == ([], {}, 5)


def test_a_gang_may_be_deleted_while_its_members_are_being_assumed():
    class Slow(Plugin):
        def reserve(self, state, pod, node_name):
            cluster.clock.elapsed += 1

    own = config((*WITHOUT_BACKFILL, "Slow"))
    cluster = GpuCluster(*nodes(4), *gang("g", 3), config=own, plugins=[Slow])
    cluster.engine.step()
    assert [unit.committing for unit in cluster.engine.paused_gangs] == [True]
    cluster.delete("g0").delete("g1").delete("g2").add(*jobs("a", 1), *jobs("b", 1))
    assert cluster.advance(1).running() == ["a-0", "b-0"]
