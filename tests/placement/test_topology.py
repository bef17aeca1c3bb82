"""Gangs that prefer a topology of several levels."""

from collections import Counter
from itertools import combinations

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from scheduler.actions.cover import cover
from scheduler.sdk import Plugin, Status
from tests.devices import builders as devices
from tests.harness import node
from tests.insight.conftest import cli
from tests.shapes import GPU, apart, term
from tests.sharing.cluster import HOUR, GpuCluster, config, gang, job, member

__all__ = ["cli"]


def site(**racks):
    """`site(a1=2)` is two nodes, a1-0 and a1-1, in rack 1 of block a."""
    return [
        node(f"{name}-{i}", {GPU: "8", "cpu": "64"}, {"block": name[0], "rack": name[1:]})
        for name, count in racks.items()
        for i in range(count)
    ]


def preferring(size, levels="block,rack", key="", members=None, **more):
    group, *pods = gang("g", members or size, group={"topology_key": key}, **more)
    group["spec"]["minMember"] = size
    group["metadata"]["annotations"] |= {} if levels is None else {"berth/preferred-topology": levels}
    return [group, *pods]


def cluster_of(*objects, enabled=("Coscheduling",), plugins=(), **args):
    return GpuCluster(*objects, config=config(enabled, **args), plugins=plugins).run()


def racks_of(cluster, prefix="g"):
    return Counter(cluster.node_of(name).partition("-")[0] for name in cluster.running(prefix))


def busy(*names, **more):
    return [job(f"on-{name}", 8, name, **more) for name in names]


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        (2, {"b2": 2}),
        (3, {"b1": 3}),
        (4, {"a1": 4}),
        (5, {"b1": 3, "b2": 2}),
        (6, {"a1": 4, "a2": 1, "a3": 1}),
        (9, {"a1": 4, "b1": 3, "b2": 2}),
        (13, {"a1": 4, "a2": 1, "a3": 1, "a4": 1, "b1": 3, "b2": 2, "c1": 1}),
    ],
)
def test_it_takes_the_tightest_domain_or_else_the_fewest(size, expected):
    assert racks_of(cluster_of(*site(a1=4, a2=1, a3=1, a4=1, b1=3, b2=2, c1=1), *preferring(size))) == expected


@settings(max_examples=60, deadline=None, database=None)
@seed(0)
@given(st.lists(st.lists(st.integers(1, 4), min_size=1, max_size=3), min_size=1, max_size=3), st.data())
def test_no_fewer_blocks_would_do_nor_fewer_racks_of_one_block(blocks, data):
    racks = {f"{'abc'[b]}{r}": count for b, counts in enumerate(blocks) for r, count in enumerate(counts)}
    size = data.draw(st.integers(1, sum(racks.values())))
    holding = (
        some for n in range(len(racks)) for some in combinations(racks, n + 1) if sum(map(racks.get, some)) >= size
    )
    fewest_blocks, fewest_racks = min((len({name[0] for name in some}), len(some)) for some in holding)
    used = racks_of(cluster_of(*site(**racks), *preferring(size)))
    assert (used.total(), len({name[0] for name in used})) == (size, fewest_blocks)
    assert len(used) == fewest_racks or fewest_blocks > 1


def test_a_cover_that_falls_short_takes_all_and_the_largest_first():
    assert cover({("a",): 1, ("b",): 3, ("c",): 2}, 9) == ((3,), (6,), [("b",), ("c",), ("a",)])


@pytest.mark.parametrize(("levels", "expected"), [(None, 1), ("", 2), ("block", 2)])
def test_a_profile_gives_default_levels(levels, expected):
    """Packing draws the first member to the node that is half full."""
    objects = *site(a1=1, a2=2), job("x", 4, "a1-0"), *preferring(3, levels, gpus=4)
    assert len(racks_of(cluster_of(*objects, Coscheduling={"preferredTopology": ["block", "rack"]}))) == expected


def test_a_hard_key_is_its_whole_path():
    cluster = cluster_of(*site(a1=1, b1=1), *preferring(2, key="rack"))
    assert cluster.running() == []
    assert racks_of(cluster.add(*site(b1=2)).run()) == {"b1": 2}
    assert "outside the gang's block=b" in cluster.add(member("g2", "g", 8)).run().messages["g2"]


def test_of_the_domains_of_a_hard_key_it_takes_the_one_with_the_fewest_racks():
    nodes = site(a1=1, a2=1, a3=1, b1=2, b2=2, c1=2)
    assert sorted(racks_of(cluster_of(*nodes, *preferring(3, "rack", key="block"))).items()) == [("b1", 2), ("b2", 1)]
    assert cluster_of(*nodes, *preferring(5, "rack", key="block")).running() == []


def test_nodes_without_the_labels_come_last():
    bare = [node(f"bare-{i}", {GPU: "8"}) for i in range(3)]
    assert racks_of(cluster_of(*bare, *site(a1=1, a2=1), *preferring(2))) == {"a1": 1, "a2": 1}
    assert racks_of(cluster_of(*bare, *site(a1=1, a2=1), *preferring(4))) == {"a1": 1, "a2": 1, "bare": 2}


def test_members_above_the_minimum_are_planned_for_and_stay_near():
    assert racks_of(cluster_of(*site(a1=1, b1=3, b2=1, c1=2), *preferring(1, members=4))) == {"b1": 3, "b2": 1}


def test_a_launcher_on_another_pool_does_not_scatter_the_workers():
    group, *workers = preferring(4, members=3)
    launcher = member("launcher", "g", 0, cpu=1, nodeSelector={"pool": "cpu"})
    cluster = cluster_of(*site(a1=2, b1=3, c1=4), node("cpu", labels={"pool": "cpu"}), group, *workers, launcher)
    assert (racks_of(cluster), cluster.node_of("launcher")) == ({"b1": 3}, "cpu")


def test_small_members_share_the_nodes_of_the_tightest_rack():
    objects = *site(a1=1, a2=2, b1=1), job("x", 3, "a1-0"), job("y", 2, "b1-0")
    assert [racks_of(cluster_of(*objects, *preferring(size, gpus=1))) for size in (5, 6, 7)] == [
        {"a1": 5},
        {"b1": 6},
        {"a2": 7},
    ]


def test_members_of_two_sizes_are_counted_in_the_larger():
    group, *small = preferring(4, members=3, gpus=4)
    assert racks_of(cluster_of(*site(a1=2, a2=3, b1=4), group, *small, member("g3", "g", 8))) == {"a2": 4}


def test_members_with_claims_count_one_to_a_node():
    group, *pods = preferring(2, gpus=0)
    for each in pods:
        each["spec"]["resourceClaims"] = [{"name": "gpu", "resourceClaimName": each["metadata"]["name"]}]
    racks = site(a1=1, a2=1, a3=1, a4=1, a5=1, b1=2, c1=3)
    stock = devices.device_class(), *(devices.resource_slice(each["metadata"]["name"], 1) for each in racks)
    assert racks_of(cluster_of(*racks, *stock, *map(devices.claim, ("g0", "g1")), group, *pods)) == {"b1": 2}


def test_members_that_keep_apart_count_one_to_a_node():
    group, *pods = preferring(3, gpus=1, affinity=apart(term("g")))
    for each in pods:
        each["metadata"]["labels"]["app"] = "g"
    assert racks_of(cluster_of(*site(a1=1, a2=2, b1=3, c1=4), group, *pods)) == {"b1": 3}


def test_it_guesses_again_where_a_filter_allows_less_than_the_amounts():
    class OneEach(Plugin):
        def filter_node(self, state, pod, node):
            return Status.unschedulable("taken") if node.pods else None

    objects = *site(a1=1, a2=1, b1=3), *preferring(3, gpus=1)
    assert racks_of(cluster_of(*objects, enabled=("Coscheduling", "OneEach"), plugins=[OneEach])) == {"b1": 3}


@pytest.mark.parametrize("size", [2, 1], ids=["below its minimum", "above it"])
@pytest.mark.parametrize(("free", "expected"), [({"a1": 2, "a2": 1}, "a1"), ({"a1": 1, "a2": 3}, "a2")])
def test_a_replacement_goes_near_the_rest(size, free, expected):
    cluster = cluster_of(*site(b1=1, b2=1, **free), *preferring(size, members=2, on=["a1-0"]))
    assert cluster.node_of("g1").startswith(expected)


def test_preemption_clears_one_rack_rather_than_the_least_important_pods():
    running = *busy("a1-0", "b1-0", priority=1), *busy("a1-1", "b2-0", priority=2)
    cluster = cluster_of(*site(a1=2, b1=1, b2=1), *running, *preferring(2, priority=9)).settle()
    assert (sorted(cluster.evicted), racks_of(cluster)) == (["on-a1-0", "on-a1-1"], {"a1": 2})


def test_preemption_goes_wider_where_no_rack_can_be_cleared():
    running = *busy("a1-0", "b1-0", "b2-0", priority=1), *busy("a1-1", priority=99)
    cluster = cluster_of(*site(a1=2, b1=1, b2=1), *running, *preferring(2, priority=9)).settle()
    assert racks_of(cluster) == {"b1": 1, "b2": 1}


def test_closeness_is_not_worth_a_disruption_budget():
    spec, meta = {"selector": {"matchLabels": {"app": "db"}}}, {"name": "db", "namespace": "default"}
    budget = {"kind": "PodDisruptionBudget", "metadata": meta, "spec": spec}
    running = *busy("a1-0", "a1-1", labels={"app": "db"}), *busy("b1-0")
    assert cluster_of(*site(a1=2, b1=1, c1=1), budget, *running, *preferring(2, priority=9)).evicted == ["on-b1-0"]


@pytest.mark.parametrize(("size", "launcher"), [(5, {"cpu": 16}), (5, {"priority": 1}), (4, {"cpu": 16})], ids=str)
def test_the_workers_choose_the_domain_and_not_the_launcher(size, launcher):
    objects = *site(a1=1, b1=1), job("x", 6, "a1-0", cpu=40), *preferring(size, members=4, gpus=1)
    cluster = cluster_of(*objects, member("g-launcher", "g", 0, **{"cpu": 1} | launcher))
    assert racks_of(cluster) == {"b1": 5}


@pytest.mark.parametrize(("levels", "key"), [("block,rack", ""), ("", "block")])
def test_a_leader_that_comes_first_goes_where_its_min_resources_fit(levels, key):
    group, leader = preferring(1, levels, key)
    group["spec"]["minResources"] = {GPU: "24"}
    assert racks_of(cluster_of(*site(a1=1, b1=3, c1=4), group, leader)) == {"b1": 1}


def test_a_leader_waits_until_one_domain_has_the_gpus_of_its_min_resources():
    group, leader = preferring(1, "", "block")
    group["spec"]["minResources"] = {GPU: "16"}
    cluster = cluster_of(*site(a1=1, b1=2), *busy("b1-0"), group, leader)
    assert "1 Pod(s) in one block that has room for its minResources, and 0 fit" in cluster.messages["g0"]
    assert racks_of(cluster.end("on-b1-0")) == {"b1": 1}


def test_a_gang_that_fits_on_free_room_evicts_nobody_to_get_closer():
    cluster = cluster_of(*site(a1=2, b1=1), *busy("a1-0"), *preferring(2, priority=9))
    assert (cluster.evicted, racks_of(cluster)) == ([], {"a1": 1, "b1": 1})


@pytest.mark.parametrize("size", [2, 1], ids=["below its minimum", "above it"])
def test_a_replacement_preempts_near_the_rest(size):
    running = *busy("a1-1", priority=2), *busy("b1-0", "b1-1", priority=1)
    cluster = cluster_of(*site(a1=2, b1=2), *running, *preferring(size, members=2, on=["a1-0"], priority=9))
    assert cluster.evicted == ["on-a1-1"]


@pytest.mark.parametrize(("limit", "expected"), [(3 * HOUR, ["a1-0", "a1-1"]), (0, ["b1-0", "b2-0"])])
def test_a_reservation_is_in_one_rack_unless_that_has_no_end_in_sight(limit, expected):
    running = *busy("a1-0", "c1-0", limit=HOUR), *busy("b1-0", "b2-0", limit=2 * HOUR), *busy("a1-1", limit=limit)
    objects = *site(a1=2, b1=1, b2=1, c1=1), *running, *preferring(2)
    cluster = cluster_of(*objects, enabled=("Coscheduling", "Backfill"), Backfill={"reserveAfter": "0s"})
    assert cluster.reserved() == {"gang default/g": expected}


def test_the_rest_of_a_gang_is_reserved_for_near_its_members():
    running = *busy("a1-1", limit=2 * HOUR), *busy("b1-0", limit=HOUR)
    cluster = cluster_of(*site(a1=2, b1=1), *running, *preferring(2, on=["a1-0"]), enabled=("Coscheduling", "Backfill"))
    assert cluster.reserved() == {"gang default/g": ["a1-1"]}


def test_gated_members_are_read_again_with_the_node_selector_that_comes_with_their_release():
    gates = [{"name": "kueue.x-k8s.io/admission"}, {"name": "kueue.x-k8s.io/topology"}]
    cluster = cluster_of(*site(a1=2, b1=1, c1=1), *preferring(2, schedulingGates=gates))
    cluster.patch("g0", {"spec": {"schedulingGates": [], "nodeSelector": {"block": "b"}}}).run()
    assert cluster.messages["g0"].endswith("to be created or to lose their scheduling gates.")
    cluster.patch("g1", {"spec": {"schedulingGates": [], "nodeSelector": {"block": "c"}}}).run()
    assert [cluster.node_of("g0"), cluster.node_of("g1")] == ["b1-0", "c1-0"]


@pytest.mark.parametrize(("levels", "said"), [(["a b"], "'a b' must be"), (list("abcdefghi"), "there may be 8 levels")])
def test_bad_default_levels_are_named(cli, levels, said):
    own = cli.config(**config(Coscheduling={"preferredTopology": levels}))
    assert f"preferredTopology: {said}" in cli.run("config", "check", own, code=1).output
