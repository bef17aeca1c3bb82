"""Filters and scores that came or changed after 1.34."""

import random

import pytest

from scheduler.framework.filtering import allowed_rows
from tests.harness import World, node, pod
from tests.volumes.builders import DRIVER, LAZY, LOCAL, TOO_MANY, bound, claim, csi_node, user

BALANCED = "NodeResourcesBalancedAllocation"
RESTARTING = {"name": "c", "restartPolicyRules": [{"action": "RestartAllContainers"}]}
NEEDS = {
    "RestartAllContainersOnContainerExits": {"initContainers": [RESTARTING]},
    "UserNamespacesHostNetworkSupport": {"hostNetwork": True, "hostUsers": False},
    "VolumeBindMountOptions": {"containers": [{"name": "c", "volumeMounts": [{"bindMountOptions": ["noexec"]}]}]},
}


def declaring(name, *features):
    made = node(name)
    made["status"]["declaredFeatures"] = list(features)
    return made


@pytest.mark.parametrize("feature", NEEDS)
def test_a_pod_goes_only_where_its_features_are_declared(feature):
    nodes, asked = [declaring("old", *NEEDS.keys() - {feature}), declaring("new", feature)], pod("p", **NEEDS[feature])
    world = World(*nodes, minor=37)
    assert world.reasons(asked) == {"old": "node(s) didn't match Pod's required features"}
    assert world.details(asked) == {"old": f"the node does not declare {feature}"}
    assert World(*nodes, minor=35).fitting(asked) == ["new", "old"]
    assert World(*nodes, minor=35, gates="NodeDeclaredFeatures=true").fitting(asked) == ["new"]


@pytest.mark.parametrize(
    "spec",
    [
        {"hostUsers": False},
        {"hostNetwork": True, "hostUsers": True},
        {"containers": [{"name": "RestartAllContainers", "restartPolicyRules": [{"action": "Restart"}]}]},
    ],
)
def test_what_only_looks_like_a_feature_needs_none(spec):
    assert World(node("n"), minor=37).fitting(pod("p", **spec)) == ["n"]


def test_pods_that_differ_only_in_their_features_share_no_answer():
    world = World(*(declaring(name, name) for name in NEEDS), minor=37)
    for feature, spec in NEEDS.items():
        asked = pod(f"p-{len(feature)}", **spec)
        assert world.fitting(asked) == [feature]
        allowed = allowed_rows(world.engine.profiles["berth"], world.decide(asked).placed).nonzero()[0]
        assert [world.engine.cluster.names[row] for row in allowed] == [feature]


def test_a_missing_feature_evicts_nobody_and_its_coming_wakes_only_the_pods_that_it_suits():
    pods = [pod(str(i), priority=9, **spec) for i, spec in enumerate(NEEDS.values())]
    world = World(node("n"), pod("low", nodeName="n"), *pods, minor=37).run()
    assert (world.evicted, len(world.messages)) == ([], 3)
    world.add(declaring("n", "UserNamespacesHostNetworkSupport")).advance(10)
    assert [world.node_of(name) for name in "012"] == [None, "n", None]


def driver(insists):
    spec = {"preventPodSchedulingIfMissing": insists}
    return {"apiVersion": "storage.k8s.io/v1", "kind": "CSIDriver", "metadata": {"name": DRIVER}, "spec": spec}


@pytest.mark.parametrize("mount", ["x", "new"])
def test_a_driver_can_keep_pods_off_nodes_that_lack_it_from_1_37(mount):
    nodes = (
        *map(node, ("bare", "other", "has", "full")),
        csi_node("other", 9, "b.io"),
        csi_node("has"),
        csi_node("full", 0),
    )
    objects = *nodes, LAZY, LOCAL, *bound("x"), claim("new", of="lazy")
    absent, asked = f"{DRIVER} CSI driver is not installed on the node", user("p", mount)
    world = World(*objects, driver(True), minor=37)
    assert world.reasons(asked) == {"bare": absent, "other": absent, "full": TOO_MANY}
    assert DRIVER in world.details(asked)["bare"]
    assert World(*objects, driver(True), minor=36).reasons(asked) == {"full": TOO_MANY}
    assert World(*objects, driver(False), minor=37).reasons(asked) == {"full": TOO_MANY}


@pytest.mark.parametrize("change", [csi_node("n"), driver(False)])
def test_the_pod_wakes_once_the_driver_is_there_or_no_longer_insists(change):
    world = World(node("n"), LOCAL, *bound("x"), driver(True), user("p", "x"), minor=37).run()
    assert world.node_of("p") is None
    assert world.add(change).advance(10).node_of("p") == "n"


@pytest.mark.parametrize("minor", [34, 37])
def test_a_comparing_toleration_holds_unless_its_gate_is_turned_off(minor):
    tainted = node("n", taints=[{"key": "sla", "value": "950", "effect": "NoSchedule"}])
    asked = pod("p", tolerations=[{"key": "sla", "operator": "Gt", "value": "900"}])
    assert World(tainted, minor=minor).fitting(asked) == ["n"]
    assert World(tainted, minor=minor, gates="TaintTolerationComparisonOperators=false").fitting(asked) == []


def loaded(name, cpus, gibibytes):
    return node(name), pod(f"on-{name}", {"cpu": str(cpus), "memory": f"{gibibytes}Gi"}, nodeName=name)


def test_from_1_36_the_change_in_balance_is_scored():
    objects, asked = [*loaded("even", 1, 4), *loaded("evened", 0, 8)], pod("p", {"cpu": "2"})
    assert World(*objects, minor=35).scores(asked, BALANCED) == {"even": 75, "evened": 100}
    assert World(*objects, minor=36).scores(asked, BALANCED) == {"even": 62, "evened": 87}
    assert World(*objects, minor=36).scores(pod("p", {"cpu": "1", "memory": "4Gi"}), BALANCED) == {
        "even": 75,
        "evened": 75,
    }


def test_the_change_in_balance_is_that_of_the_plain_formula():
    def balance(cpus, gibibytes):
        return int((1 - abs(min(cpus / 4, 1) - min(gibibytes / 16, 1)) / 2) * 100)

    rng = random.Random(1)
    loads = {f"n{i}": (rng.randint(0, 3), rng.randint(0, 12)) for i in range(30)}
    world = World(*(each for name, load in loads.items() for each in loaded(name, *load)), minor=36)
    for memory in (0, 3, 3, 3):  # The same requests again are answered from what is remembered.
        expected = {name: 50 + (50 + balance(c + 1, m + memory) - balance(c, m)) // 2 for name, (c, m) in loads.items()}
        assert world.scores(pod("p", {"cpu": "1", "memory": f"{memory}Gi"}), BALANCED) == expected
