import pytest

from tests.harness import World, configured, node, pod
from tests.shapes import HOST, ZONE, drawn, liking, spread, term, where

NODES = [
    node("a", labels={ZONE: "x", "disk": "ssd"}),
    node("b", labels={ZONE: "x"}, taints=[{"key": "spot", "effect": "PreferNoSchedule"}]),
    node("c", {"cpu": "8"}, {ZONE: "y"}),
]
NODES[2]["status"]["images"] = [{"names": ["registry.k8s.io/pause:3.10"], "sizeBytes": 900 * 2**20}]
WEB = pod("web", {"cpu": "2", "memory": "4Gi"}, {"app": "web"}, nodeName="a")
SMALL = pod("p", {"cpu": "1", "memory": "4Gi"})
POD_LEVEL = pod("p", resources={"requests": {"cpu": "2"}})
SHAPE = {"shape": [{"utilization": 0, "score": 0}, {"utilization": 50, "score": 10}, {"utilization": 100, "score": 0}]}


@pytest.mark.parametrize(
    ("plugin", "args", "asking", "scores"),
    [
        ("NodeResourcesFit", {}, SMALL, [37, 75, 81]),
        ("NodeResourcesFit", {}, pod("p"), [60, 97, 98]),
        ("NodeResourcesFit", {}, POD_LEVEL, [60, 97, 98]),
        ("NodeResourcesFit", {"scoringStrategy": {"type": "MostAllocated"}}, SMALL, [62, 25, 18]),
        (
            "NodeResourcesFit",
            {"scoringStrategy": {"type": "RequestedToCapacityRatio", "requestedToCapacityRatio": SHAPE}},
            SMALL,
            [75, 50, 37],
        ),
        ("NodeResourcesBalancedAllocation", {}, SMALL, [87, 100, 93]),
        ("NodeResourcesBalancedAllocation", {}, pod("p"), None),
        ("TaintToleration", {}, pod("p"), [100, 0, 100]),
        ("NodeAffinity", {}, pod("p", affinity=liking(5, where("disk", "Exists"))), [100, 0, 0]),
        ("ImageLocality", {}, pod("p"), [0, 0, 28]),
        ("InterPodAffinity", {}, pod("p", affinity=drawn(10, term("web", ZONE))), [100, 100, 0]),
        ("InterPodAffinity", {}, pod("p", affinity=drawn(-10, term("web", HOST))), [0, 100, 100]),
        ("PodTopologySpread", {}, pod("p", topologySpreadConstraints=spread("web", hard=False)), [0, 0, 100]),
        ("PodTopologySpread", {}, pod("p", topologySpreadConstraints=spread("web", HOST, 3, False)), [50, 100, 100]),
        ("PodTopologySpread", {}, pod("p", labels={"app": "web"}), None),
    ],
)
def test_score(plugin, args, asking, scores):
    world = World(*NODES, WEB, config=configured(plugin, **args) if args else None)
    assert world.scores(asking, plugin) == (scores and dict(zip("abc", scores, strict=True)))


def test_the_pods_of_a_service_are_spread_by_default():
    service = {
        "kind": "Service",
        "metadata": {"name": "s", "namespace": "default"},
        "spec": {"selector": {"app": "web"}},
    }
    scores = World(*NODES, WEB, service).scores(pod("p", labels={"app": "web"}), "PodTopologySpread")
    assert scores["a"] < scores["b"] < scores["c"] == 100


def test_ties_are_broken_at_random():
    world = World(*map(node, "abcd"))
    assert {world.decide(pod("p")).placed.node_name for _ in range(60)} == set("abcd")


def test_a_ratio_is_scored_where_the_nodes_that_passed_are_scattered_among_spare_rows():
    strategy = {"type": "RequestedToCapacityRatio", "requestedToCapacityRatio": SHAPE}
    pools = [node(name, labels={"pool": "x" if name == "b" else "y"}) for name in "abcde"]
    world = World(*pools, config=configured("NodeResourcesFit", scoringStrategy=strategy))
    asking = pod("p", {"cpu": "1", "memory": "4Gi"}, nodeSelector={"pool": "y"})
    assert world.scores(asking, "NodeResourcesFit") == dict.fromkeys("acde", 50)
