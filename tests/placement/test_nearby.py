"""The choice of domains, piece by piece."""

from itertools import combinations

import msgspec
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from scheduler.actions.cover import cover
from scheduler.actions.nearby import Nearby
from scheduler.actions.room import Level, Split, dominant_resource
from scheduler.actions.search import Search
from scheduler.actions.trial import Trial
from scheduler.cache.transaction import Transaction
from scheduler.objects.groups.gang import Gang
from tests.devices.builders import claim
from tests.harness import node
from tests.placement.test_topology import busy, cluster_of, preferring, racks_of, site
from tests.shapes import GPU, apart, term
from tests.sharing.cluster import GpuCluster, config, job, member

CLAIM = [{"name": "gpu", "resourceClaimName": "c"}]


def trial_of(*objects):
    engine = GpuCluster(claim("c"), *objects, config=config(["Coscheduling"])).engine
    engine.catch_up()
    return Trial(engine.queue.pop(), engine.profiles)


def chosen(trial, pod=None):
    rows = trial.nearby.narrow(pod or trial.unit.lead, trial.cluster.all_rows)
    return [trial.cluster.names[row] for row in rows.numbers]


@settings(max_examples=100, deadline=None, database=None)
@seed(0)
@given(st.lists(st.integers(1, 9), min_size=1, max_size=6), st.data())
def test_one_level_is_covered_by_the_fewest_with_the_tightest_last(sizes, data):
    needed = data.draw(st.integers(1, sum(sizes)))
    found = cover({(str(i),): size for i, size in enumerate(sizes)}, needed)
    *full, last = taken = [sizes[int(name)] for (name,) in found.leaves]
    fewest = min(n for n in range(1, len(sizes) + 1) if any(sum(some) >= needed for some in combinations(sizes, n)))
    by_size = sorted(sizes, reverse=True)
    assert (found.spread, found.room, full) == ((fewest,), (sum(taken),), by_size[: fewest - 1])
    assert last == min(size for size in by_size[fewest - 1 :] if size >= needed - sum(full))


@pytest.mark.parametrize(
    ("racks", "needed", "expected"),
    [
        ({"a1": 2, "a2": 5, "b1": 2, "b2": 1}, 2, ((1, 1), (2, 3), ["b1"])),
        ({"a1": 9, "b1": 1, "b2": 1, "c1": 5}, 11, ((2, 2), (14, 14), ["a1", "c1"])),
        ({"a1": 9, "b1": 2, "c1": 5}, 11, ((2, 2), (11, 11), ["a1", "b1"])),
        ({"a1": 3, "a2": 3, "b1": 1, "b2": 1, "b3": 2}, 4, ((1, 2), (6, 6), ["a1", "a2"])),
    ],
)
def test_fewer_racks_go_before_tighter_ones_and_those_before_a_tighter_block(racks, needed, expected):
    spread, room, leaves = cover({tuple(name): count for name, count in racks.items()}, needed)
    assert (spread, room, list(map("".join, leaves))) == expected


@pytest.mark.parametrize(
    ("key", "own", "expected"),
    [
        ("", None, ((), ("a", "b"))),
        ("z", None, (("z",), ("a", "b"))),
        ("a", None, (("a",), ("b",))),
        ("b", None, (("a", "b"), ())),
        ("b", ("c",), (("b",), ("c",))),
        ("", (), ((), ())),
    ],
)
def test_the_levels_above_a_key_are_as_hard_as_it_is(key, own, expected):
    assert Gang("g", topology_key=key, preferred_topology=own).topology(["a", "b"]) == expected


def test_a_node_is_in_no_domain_without_the_last_label_or_the_key():
    split = Split(("zone", "block", "rack"), ["workers"], 1)
    assert split.domain(("z", None, "r")) == (
        Level("zone", "z"),
        Level("block", None, ["workers"]),
        Level("rack", "r", ["workers"]),
    )
    assert [split.domain(path) for path in (("z", "b", None), (None, "b", "r"))] == [(), ()]


def test_closeness_counts_the_levels_that_are_shared_with_any_member():
    trial = trial_of(*site(a1=2, a2=1, b1=1, b2=1, c1=1), *preferring(3, on=["a1-0", "b2-0"]))
    assert trial.nearby.closeness()[:6].tolist() == [2, 2, 1, 1, 2, 0]
    assert trial.nearby.spread(trial.cluster.pods.values()) == [2, 2]
    assert not trial_of(*site(a1=1), *preferring(1)).nearby.closeness().any()


def test_a_pod_with_no_gang_or_no_levels_has_no_neighbours():
    trial = trial_of(*site(a1=1), *preferring(1, levels="", key="rack"))
    assert (trial.nearby, Nearby.of(trial.unit.lead, trial.profiles)) == (None, None)


@pytest.mark.parametrize(
    ("members", "expected"),
    [
        ({"members": 1, "gpus": 1}, "a1"),
        ({"members": 8, "gpus": 1}, "a1"),
        ({"members": 9, "gpus": 1}, "b1"),
        ({"members": 2, "gpus": 1, "affinity": apart(term("x"))}, "b1"),
        ({"members": 1, "gpus": 0, "resourceClaims": CLAIM}, "a1"),
        ({"members": 2, "gpus": 0, "resourceClaims": CLAIM}, "b1"),
        ({"members": 3, "gpus": 0, "resourceClaims": CLAIM}, "c1"),
        ({"members": 110, "gpus": 0}, "a1"),
        ({"members": 111, "gpus": 0}, "b1"),
    ],
    ids=str,
)
def test_the_first_member_goes_to_the_tightest_rack_for_all(members, expected):
    trial = trial_of(*site(c1=3, b1=2, a1=1), *preferring(1, **members))
    assert {name[:2] for name in chosen(trial)} == {expected}


def test_a_member_that_is_leaving_is_not_planned_for():
    group, *pods = preferring(1, members=2)
    pods[1]["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    assert chosen(trial_of(*site(b1=2, a1=1), group, *pods)) == ["a1-0"]


def test_a_host_port_counts_one_to_a_node():
    group, *pods = preferring(2, gpus=1)
    for each in pods:
        each["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
    assert chosen(trial_of(*site(a1=1, b1=2), group, *pods)) == ["b1-0", "b1-1"]


def test_the_tightest_rack_is_found_among_those_that_hold_very_many():
    objects = *site(a1=1, b1=1), job("x", 0, "b1-0", cpu=1), *preferring(1, gpus=0, cpu=1)
    assert chosen(trial_of(*objects)) == ["b1-0"]


def test_what_is_placed_counts_towards_min_resources():
    group, *pods = preferring(2, on=["a1-0"])
    group["spec"]["minResources"] = {GPU: "24"}
    trial = trial_of(*site(a1=1, a2=1, a3=3, a4=2), group, *pods)
    rows = trial.nearby.narrow(trial.unit.lead, trial.cluster.all_rows.where(trial.cluster.all_rows.numbers > 0))
    assert [trial.cluster.names[row] for row in rows.numbers] == ["a4-0", "a4-1"]


@pytest.mark.parametrize(("size", "was_misled"), [(2, True), (3, False)])
def test_it_was_misled_only_by_a_plan_that_promised_room_for_all(size, was_misled):
    trial = trial_of(*site(a1=2, a2=1, b1=1, c1=1), *preferring(size + 1, on=["a2-0"]))
    cluster, (first, second, *_) = trial.cluster, trial.unit.pods
    free = cluster.all_rows.where(cluster.all_rows.numbers != 2)
    assert trial.nearby.narrow(first, free).numbers.tolist() == [0, 1]
    with Transaction(cluster) as transaction:
        transaction.place(first.on("a1-0"))
        assert trial.nearby.narrow(second, free.where(free.numbers > 2)).numbers.tolist() == [3]
    assert trial.nearby.was_misled == was_misled


def test_a_plan_follows_nodes_that_come_during_a_pause():
    trial = trial_of(*site(a1=1, b1=2), *preferring(1))
    assert chosen(trial) == ["a1-0"]
    trial.cluster.set_node(msgspec.structs.replace(trial.cluster.node("a1-0"), name="a1-new", uid="new"))
    assert chosen(trial) == ["a1-0", "a1-new"]


def test_domains_that_hold_it_come_before_those_that_do_not():
    trial = trial_of(*site(a1=1, b1=1, b2=1, c1=3, d1=2), *preferring(2, "rack", key="block"))
    assert [(fit, domain[0].value) for fit, domain in Search(trial).domains()] == [
        (2, "d"),
        (2, "c"),
        (2, "b"),
        (1, "a"),
    ]


def test_a_domain_in_which_only_the_smaller_members_fit_comes_after_one_for_the_largest():
    small = [node("a1-0", {GPU: "4"}, {"block": "a", "rack": "1"}), node("a1-1", {GPU: "4"}, {"block": "a"})]
    group, large = preferring(2, "rack", key="block", members=1)
    trial = trial_of(*small, *site(b1=2), group, large, member("g1", "g", 4), member("g2", "g", 4))
    assert [domain[0].value for _, domain in Search(trial).domains()] == ["b", "a"]


def test_only_the_members_with_devices_keep_to_a_preferred_level():
    trial = trial_of(*site(a1=1), *preferring(3, key="zone", members=2), member("launcher", "g", 0, cpu=1))
    splits = list(Search(trial).preferred_splits())
    assert [(split.keys, split.firm) for split in splits] == [(("zone", "block", "rack"), 1), (("zone", "block"), 1)]
    assert [pod.name for role in splits[0].roles for pod in role.pods] == ["g0", "g1"]
    assert next(Search(trial_of(*site(a1=1), *preferring(1, gpus=0))).preferred_splits()).roles is None


@pytest.mark.parametrize(("gpus", "cpu", "expected"), [(1, 60, GPU), (0, 1, "cpu"), (0, 0, "pods")])
def test_a_pod_is_measured_by_its_gpus_if_it_has_any(gpus, cpu, expected):
    trial = trial_of(*site(a1=1), *preferring(1, gpus=gpus, cpu=cpu))
    assert dominant_resource(trial.cluster, trial.unit.lead) == expected


def test_a_reservation_leaves_out_a_launcher_on_another_pool():
    group, *workers = preferring(3, members=2)
    launcher = member("launcher", "g", 0, cpu=1, nodeSelector={"pool": "cpu"})
    running = *busy("a1-0", "b1-0", limit=60), *busy("a1-1", limit=600)
    objects = *site(a1=2, b1=1), node("cpu", labels={"pool": "cpu"}), *running, group, *workers, launcher
    cluster = cluster_of(*objects, enabled=("Coscheduling", "Backfill"), Backfill={"reserveAfter": "0s"})
    assert cluster.reserved() == {"gang default/g": ["a1-0", "a1-1", "cpu"]}


def test_where_no_room_has_an_end_in_sight_the_narrowest_is_reserved():
    running = *busy("a1-0", "a1-1"), job("x", 1, "b1-0"), job("y", 1, "c1-0")
    objects = *site(a1=2, b1=1, c1=1), *running, *preferring(2)
    cluster = cluster_of(*objects, enabled=("Coscheduling", "Backfill"), Backfill={"reserveAfter": "0s"})
    assert cluster.reserved() == {"gang default/g": ["a1-0", "a1-1"]}


def test_the_rest_of_a_gang_clears_its_own_block_and_not_a_whole_rack_elsewhere():
    running = busy("a2-0", "a3-0", "b1-0", "b1-1")
    cluster = cluster_of(*site(a1=1, a2=1, a3=1, b1=2), *running, *preferring(3, on=["a1-0"], priority=9)).settle()
    assert racks_of(cluster) == {"a1": 1, "a2": 1, "a3": 1}
