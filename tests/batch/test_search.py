"""A gang finds a placement if there is one."""

import pytest

from scheduler.testing import node, pod
from tests.batch.exhaustive import make_case, make_snug_case, tally
from tests.batch.scenes import batch, gang, members, placed, pod_group
from tests.shapes import ZONE, apart, near, spread, term


@pytest.mark.parametrize(("make", "seeds"), [(make_case, 300), (make_snug_case, 100)])
def test_it_agrees_with_an_exhaustive_search(make, seeds):
    found = tally(make, range(seeds))
    assert found[True, True] > seeds / 3 and (found[True, False], found[False, True]) == (0, 0)


def zones(**cpus):
    return [
        node(f"{zone}{i}", {"cpu": str(cpu)}, {ZONE: zone}) for zone, each in cpus.items() for i, cpu in enumerate(each)
    ]


def test_a_large_self_affine_gang_finds_the_tightest_zone_that_holds_it():
    nodes = zones(a=[64] * 2, b=[4] * 90, c=[4] * 70, d=[4] * 50)
    found = placed(batch(*nodes, *gang("g", [3] * 60, affinity=near(term("g", ZONE)))).run(), "g")
    assert [name[0] for name in found] == ["c"] * 60


def test_a_member_that_is_not_drawn_may_go_outside_that_zone():
    launcher = members("g", [1], first=60, nodeSelector={ZONE: "a"})
    launcher[0]["metadata"]["labels"]["app"] = "launcher"
    workers = members("g", [3] * 60, affinity=near(term("g", ZONE)))
    found = placed(batch(*zones(a=[64] * 2, c=[4] * 60), pod_group("g", 61), *workers, *launcher).run(), "g")
    assert [name[0] for name in found] == ["a"] + ["c"] * 60


def test_a_self_affine_gang_preempts_in_the_zone_that_can_hold_it():
    running = [pod(f"low{i}", {"cpu": "4"}, nodeName=f"b{i}") for i in range(3)]
    wish = near(term("g", ZONE))
    cluster = batch(*zones(a=[8], b=[4] * 3), *running, *gang("g", [3] * 3, affinity=wish, priority=9)).run()
    assert sorted(cluster.evicted) == ["low0", "low1", "low2"]


@pytest.mark.parametrize("is_the_profiles", [False, True], ids=["its own", "the profile's"])
def test_a_member_that_required_spreading_keeps_out_is_tried_again_after_the_others(is_the_profiles):
    (own,), nodes = spread("g", nodeAffinityPolicy="Ignore"), zones(a=[8], b=[8])
    spec = {} if is_the_profiles else {"topologySpreadConstraints": [own]}
    in_a = members("g", [2, 2], nodeSelector={ZONE: "a"}, **spec)
    in_b = members("g", [1], first=2, nodeSelector={ZONE: "b"}, **spec)
    service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "g", "namespace": "default"}}
    default = {key: value for key, value in own.items() if key != "labelSelector"}
    args = {"defaultingType": "List", "defaultConstraints": [default] * is_the_profiles}
    objects = *nodes, service | {"spec": {"selector": {"app": "g"}}}, pod_group("g", 3), *in_a, *in_b
    assert placed(batch(*objects, PodTopologySpread=args).run(), "g") == ["a0", "a0", "b0"]


def decisions(cluster):
    return cluster.engine.profiles["berth"].pre_filter[0].evaluations


@pytest.mark.parametrize(
    ("cpus", "spec", "message", "most"),
    [
        ([1] * 8, {"affinity": apart(term("g"))}, "needs 8 Pod(s), and 7 fit: 0/7 nodes are available: 7 node(s)", 20),
        ([3] * 40, {}, "needs 40 Pod(s), and 7 fit; short of 99 cpu.", 0),
        ([3] * 7 + [2], {}, "needs 8 Pod(s), and 7 fit: 0/7 nodes are available: 7 Insufficient cpu.", 450),
    ],
    ids=["alike", "over the bound", "mixed"],
)
def test_a_hopeless_gang_costs_a_bounded_number_of_decisions(cpus, spec, message, most):
    cluster = batch(*(node(f"n{i}") for i in range(7)), *gang("g", cpus, **spec)).run()
    assert message in cluster.message_of("g0") and decisions(cluster) <= most + 1


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        (zones(a=[4, 4], b=[4]), f"needs 3 Pod(s) in one {ZONE}, and 2 fit; short of 3 cpu."),
        ([node("n", {"cpu": "64"})], f"needs 3 Pod(s) in one {ZONE}, and 0 fit: no node has that label."),
    ],
)
def test_a_gang_that_no_domain_holds_says_how_many_the_best_does(nodes, message):
    cluster = batch(*nodes, *gang("g", [3] * 3, group={"topology_key": ZONE})).run()
    assert cluster.message_of("g0") == f"gang default/g {message}"
