"""Each case names a rule, and gives the Pod, what runs already, and the nodes that fit."""

import pytest

from tests.harness import World, configured, namespace, node, pod
from tests.shapes import GPU, HOST, ZONE, apart, container, near, on_nodes, spread, term, where, with_port

NODES = [
    node("a", {"cpu": "2"}, {ZONE: "x", "gen": "3"}),
    node("b", {GPU: "1", "pods": "2"}, {ZONE: "x", "gen": "10"}),
    node("c", labels={ZONE: "y"}),
    node("d"),
]
TAINTED_C = node("c", labels={ZONE: "y"}, taints=[{"key": "t", "effect": "NoSchedule"}])
SIDECAR = container("side", cpu="1500m") | {"restartPolicy": "Always"}
BY_NAME = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["c"]}]}


def web(name, on, **more):
    return pod(name, labels={"app": "web"}, nodeName=on, **more)


def spreading(selector=None, **more):
    labels = {"app": "web", "revision": "2"}
    return pod("p", labels=labels, nodeSelector=selector or {}, topologySpreadConstraints=spread("web", **more))


def resizing(wanted, held, reason="Deferred"):
    status = {"name": "main", "resources": {"requests": {"cpu": held}}, "allocatedResources": {"cpu": held}}
    conditions = [{"type": "PodResizePending", "status": "True", "reason": reason}]
    return pod("o", {"cpu": wanted}, nodeName="a") | {
        "status": {"containerStatuses": [status], "conditions": conditions}
    }


CASES = {
    "requests may fill a node exactly": (pod("p", {"cpu": "2"}), [], "abcd"),
    "running Pods take room": (pod("p", {"cpu": "2"}), [pod("o", {"cpu": "1m"}, nodeName="a")], "bcd"),
    "an extended resource must be offered": (pod("p", {GPU: "1"}), [], "b"),
    "a Pod takes a slot": (pod("p"), [web("1", "b"), web("2", "b")], "acd"),
    "no request fits an overcommitted node": (pod("p"), [pod("o", {"cpu": "9"}, nodeName="a")], "abcd"),
    "an init container counts by itself": (pod("p", {"cpu": "2"}, initContainers=[container(cpu="2")]), [], "abcd"),
    "a sidecar adds": (pod("p", {"cpu": "1"}, initContainers=[SIDECAR]), [], "bcd"),
    "overhead adds": (pod("p", {"cpu": "2"}, overhead={"cpu": "1m"}), [], "bcd"),
    "Pod-level requests rule": (pod("p", {"cpu": "1"}, resources={"requests": {"cpu": "3"}}), [], "bcd"),
    "an absurd request fits nowhere": (pod("p", {"memory": "9Ei"}), [], ""),
    "a selector needs every label": (pod("p", nodeSelector={ZONE: "x", "gen": "3"}), [], "a"),
    "NotIn takes nodes without the label": (pod("p", affinity=on_nodes(where(ZONE, "NotIn", "x"))), [], "cd"),
    "Gt compares numbers": (pod("p", affinity=on_nodes(where("gen", "Gt", "4"))), [], "b"),
    "any term will do": (pod("p", affinity=on_nodes(where("gen", "Lt", "4"), BY_NAME)), [], "ac"),
    "an empty term matches nothing": (pod("p", affinity=on_nodes({})), [], ""),
    "a host port is taken": (with_port(pod("p"), 80), [with_port(web("o", "a"), 80, hostIP="10.0.0.1")], "bcd"),
    "another protocol is free": (with_port(pod("p"), 80), [with_port(web("o", "a"), 80, protocol="UDP")], "abcd"),
    "spreading needs the label": (spreading(), [], "abc"),
    "spreading goes to the emptier zone": (spreading(), [web("o", "a")], "c"),
    "maxSkew allows some": (spreading(skew=2), [web("o", "a")], "abc"),
    "too few domains count as an empty one": (spreading(minDomains=3), [web("1", "a"), web("2", "c")], ""),
    "other namespaces do not count": (spreading(), [web("o", "a", namespace="other")], "abc"),
    "nodes that the Pod cannot use do not count": (spreading({ZONE: "x"}), [web("o", "a")], "ab"),
    "unless the policy says so": (spreading({ZONE: "x"}, nodeAffinityPolicy="Ignore"), [web("o", "a")], ""),
    "tainted nodes count": (spreading(), [web("o", "a"), TAINTED_C], ""),
    "unless that policy says not": (spreading(nodeTaintsPolicy="Honor"), [web("o", "a"), TAINTED_C], "ab"),
    "matchLabelKeys narrows": (spreading(matchLabelKeys=["revision"]), [web("o", "a")], "abc"),
    "a shrinking Pod holds its old size": (pod("p", {"cpu": "1"}), [resizing("1", "2")], "bcd"),
    "a growing Pod holds its new size": (pod("p", {"cpu": "1"}), [resizing("2", "1")], "bcd"),
    "unless it cannot grow": (pod("p", {"cpu": "1"}), [resizing("9", "1", "Infeasible")], "abcd"),
    "affinity follows the domain": (pod("p", affinity=near(term("web", ZONE))), [web("o", "a")], "ab"),
    "affinity needs a peer": (pod("p", affinity=near(term("web"))), [], ""),
    "the first of its kind may start": (pod("p", labels={"app": "web"}, affinity=near(term("web", ZONE))), [], "abc"),
    "anti-affinity spares unlabelled nodes": (pod("p", affinity=apart(term("web", ZONE))), [web("o", "a")], "cd"),
    "a running Pod repels": (pod("p", labels={"app": "db"}), [web("o", "c", affinity=apart(term("db", HOST)))], "abd"),
    "a namespace selector picks the peers": (
        pod("p", affinity=near(term("web", namespaceSelector={"matchLabels": {"team": "t"}}))),
        [namespace("other", {"team": "t"}), web("1", "a"), web("2", "c", namespace="other")],
        "c",
    ),
}


@pytest.mark.parametrize(("asking", "running", "fitting"), CASES.values(), ids=CASES)
def test_rule(asking, running, fitting):
    assert World(*NODES, *running).fitting(asking) == list(fitting)


@pytest.mark.parametrize(
    ("toleration", "fits"),
    [
        ({"key": "sla", "value": "900"}, True),
        ({"key": "sla", "value": "901"}, False),
        ({"operator": "Exists"}, True),
        ({"key": "sla", "operator": "Exists", "effect": "NoExecute"}, False),
        ({"key": "sla", "operator": "Gt", "value": "800"}, True),
        ({"key": "sla", "operator": "Lt", "value": "800"}, False),
    ],
)
def test_a_toleration_matches_by_key_value_and_effect(toleration, fits):
    tainted = node("n", taints=[{"key": "sla", "value": "900", "effect": "NoSchedule"}])
    world = World(tainted, gates="TaintTolerationComparisonOperators=true")
    assert bool(world.fitting(pod("p", tolerations=[toleration]))) == fits


def test_a_cordoned_node_takes_only_those_that_tolerate_it():
    world = World(node("n", unschedulable=True))
    assert world.reasons(pod("p")) == {"n": "node(s) were unschedulable"}
    assert world.fitting(pod("p", tolerations=[{"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}]))


def test_args_add_an_affinity_or_ignore_a_resource():
    added = configured("NodeAffinity", addedAffinity=on_nodes(where(ZONE, "In", "y"))["nodeAffinity"])
    assert World(*NODES, config=added).fitting(pod("p")) == ["c"]
    ignoring = configured("NodeResourcesFit", ignoredResourceGroups=["example.com"])
    assert World(*NODES, config=ignoring).fitting(pod("p", {GPU: "5"})) == list("abcd")


def test_the_message_is_kube_schedulers():
    assert World(*NODES, pod("p", {"cpu": "3", GPU: "2"}, nodeSelector={ZONE: "x"})).run().messages["p"] == (
        f"0/4 nodes are available: 1 Insufficient cpu, 2 Insufficient {GPU}, 2 node(s) didn't match Pod's node "
        "affinity/selector. preemption: 0/4 nodes are available: 4 Preemption is not helpful for scheduling."
    )
