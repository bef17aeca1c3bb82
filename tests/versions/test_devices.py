"""Where DRA differs from that of 1.34."""

import random
from datetime import UTC, datetime

import pytest

from tests.devices.builders import allocated, cel, claim, device, device_class, labelled, resource_slice, user
from tests.devices.rig import Rig
from tests.harness import World, configured, node, pod

GPU, NONE_LEFT = "example.com/gpu", "cannot allocate all claims"
BROKEN = {"key": "broken", "effect": "NoSchedule"}
SERVING = device_class(extendedResourceName=GPU, selectors=cel('device.attributes["gpu.example.com"].size != "none"'))
PACKING = configured("NodeResourcesFit", scoringStrategy={"type": "MostAllocated", "resources": [{"name": GPU}]})


def sized(name, *sizes, **options):
    return resource_slice(name, [device(f"d{i}", size=size) for i, size in enumerate(sizes)], **options)


def fits(world, name="p"):
    return world.fitting(user(name))


@pytest.mark.parametrize(
    ("minor", "gates", "nodes"), [(35, "", ["n"]), (36, "", []), (36, "DRADeviceTaints=false", ["n"])]
)
def test_a_tainted_device_is_withheld_from_1_36(minor, gates, nodes):
    tainted = resource_slice("n", [{"name": "d", "taints": [BROKEN]}])
    assert fits(World(node("n"), device_class(), tainted, claim("p"), minor=minor, gates=gates)) == nodes


@pytest.mark.parametrize(("minor", "version"), [(36, "v1beta2"), (37, "v1")])
def test_a_taint_rule_holds_until_it_is_deleted(minor, version):
    rule = {"apiVersion": f"resource.k8s.io/{version}", "kind": "DeviceTaintRule", "metadata": {"name": "r"}}
    rule["spec"] = {"deviceSelector": {"pool": "n"}, "taint": BROKEN}
    objects = node("n"), device_class(), resource_slice("n", 1), claim("p"), rule
    assert fits(World(*objects, minor=minor, gates="DRADeviceTaintRules=false")) == ["n"]
    rig = Rig(*objects, minor=minor).run(user("p"))
    assert NONE_LEFT in rig.outcome("p")
    rig.delete("DeviceTaintRule", "r")
    assert rig.run().outcome("p") == "n"


def test_a_device_plugin_that_offers_none_leaves_the_resource_to_its_class_from_1_35():
    def outcome(minor):
        rig = Rig(node("n", {GPU: "0"}), SERVING, sized("n", "big"), gates="DRAExtendedResource=true", minor=minor)
        return rig.run(pod("p", {GPU: "1"})).outcome("p"), [allocated(each) for each in rig.all("ResourceClaim")]

    assert f"Insufficient {GPU}" in outcome(34)[0]
    assert outcome(35) == ("n", [["n/d0"]])


def test_a_pod_wakes_when_the_device_plugin_has_gone():
    rig = Rig(node("n", {GPU: "1"}), SERVING, sized("n", "big", "big"), minor=36).run(pod("p", {GPU: "2"}))
    assert f"Insufficient {GPU}" in rig.outcome("p")
    assert (
        rig.run(node("n", {GPU: "0"}) | {"metadata": rig.objects["Node", "n"]["metadata"]}, after=10).outcome("p")
        == "n"
    )


def test_an_incomplete_pool_gives_nothing_from_1_35():
    objects = node("n"), device_class(), resource_slice("n", 1, slices=2), claim("p")
    assert fits(World(*objects, minor=34)) == ["n"]
    world = World(*objects, minor=35)
    assert "1 in a pool that lacks slices" in world.details(user("p"))["n"]
    assert world.add(user("p")).run().node_of("p") is None
    world.add(resource_slice("rest", [{"name": "more"}], pool="n", slices=2, nodeName="n"))
    assert world.advance(10).node_of("p") == "n"


def either(name, *sizes):
    selectors = {size: cel(f'device.attributes["gpu.example.com"].size == "{size}"') for size in sizes}
    alternatives = [{"name": size, "deviceClassName": "gpu", "selectors": selectors[size]} for size in sizes]
    return claim(name, {"name": "r", "firstAvailable": alternatives})


def three_sizes(minor):
    slices = sized("a", "small"), sized("b", "big"), sized("c", "mid")
    return World(*map(node, "abc"), device_class(), *slices, either("p", "big", "mid", "small"), minor=minor)


def test_an_earlier_alternative_scores_higher_from_1_35():
    assert three_sizes(34).scores(user("p"), "DynamicResources") is None
    world = three_sizes(35)
    assert world.scores(user("p"), "DynamicResources") == {"a": 600 // 8, "b": 100, "c": 700 // 8}
    assert world.add(claim("plain")).scores(user("plain"), "DynamicResources") == {"a": 0, "b": 0, "c": 0}
    assert world.add(user("p")).run().node_of("p") == "b"


def test_the_alternatives_of_an_allocated_claim_count_on_every_node():
    done = either("done", "big", "small")
    done["status"] = {"allocation": {"devices": {"results": [{"request": "r/small", "pool": "x", "device": "y"}]}}}
    scores = three_sizes(35).add(done).scores(user("p", "p", "done"), "DynamicResources")
    assert scores == {"a": 1300 // 15, "b": 100, "c": 1400 // 15}


def holder(name, pool, *devices):
    results = [{"request": "r", "driver": "gpu.example.com", "pool": pool, "device": each} for each in devices]
    return claim(name) | {"status": {"allocation": {"devices": {"results": results}}}}


def test_devices_of_a_class_are_scored_as_its_extended_resource_from_1_35():
    def scores(minor, config, plugin):
        nodes = node("empty"), node("half", {GPU: "0"} if minor > 34 else {}), node("plugin", {GPU: "10"})
        slices = sized("empty", *["big"] * 4, "none"), sized("half", *["big"] * 4)
        objects = *nodes, SERVING, *slices, holder("h", "half", "d0", "d1")
        world = World(*objects, config=config, gates="DRAExtendedResource=true", minor=minor)
        return world.scores(pod("p", {GPU: "1", "cpu": "1"}), plugin)

    assert scores(34, PACKING, "NodeResourcesFit") == {"empty": 0, "half": 0, "plugin": 10}
    assert scores(35, PACKING, "NodeResourcesFit") == {"empty": 25, "half": 75, "plugin": 10}
    balanced = "NodeResourcesBalancedAllocation"
    config = configured(balanced, resources=[{"name": "cpu"}, {"name": GPU}])
    assert scores(35, config, balanced) == {"empty": 100, "half": 75, "plugin": 92}


@pytest.mark.parametrize("seed", range(5))
def test_kept_counts_of_devices_equal_those_made_afresh(seed):
    rng, asked = random.Random(seed), pod("p", {GPU: "1"})
    world = World(*map(node, "abc"), SERVING, config=PACKING, minor=36)
    for step in range(30):
        name, sizes = rng.choice("abc"), rng.choices(["big", "none"], [3, 1], k=rng.randint(1, 5))
        changes = [
            sized(name, *sizes),
            sized("shared", *sizes, nodeSelector=labelled("rack", "1")),
            node(name, labels={"rack": rng.choice("12")}),
            holder(f"h{step % 3}", rng.choice([name, "shared"]), f"d{step % 3}"),
            rng.choice([SERVING, device_class(extendedResourceName=GPU)]),
        ]
        world.add(rng.choice(changes))
        afresh = World(*world.objects.values(), config=PACKING, minor=36)
        if afresh.fitting(asked):
            assert world.scores(asked, "NodeResourcesFit") == afresh.scores(asked, "NodeResourcesFit")
    assert world.fitting(asked)


@pytest.mark.parametrize(("args", "nodes"), [({}, ["n"]), ({"bindingTimeout": "30s"}, [])])
def test_an_allocation_that_is_not_ready_within_the_binding_timeout_is_given_up(args, nodes):
    world = World(node("n"), device_class(), config=configured("DynamicResources", **args), minor=36)
    waiting = holder("p", "n", "d0")
    allocation = waiting["status"]["allocation"]
    allocation["devices"]["results"][0]["bindingConditions"] = ["Cabled"]
    allocation["allocationTimestamp"] = datetime.fromtimestamp(world.clock.wall() - 60, UTC).isoformat()
    assert fits(world.add(waiting)) == nodes


def test_a_profile_without_dynamic_resources_needs_no_rights_on_devices():
    config = {"profiles": [{"plugins": {"multiPoint": {"disabled": [{"name": "DynamicResources"}]}}}]}
    assert [kind.kind for kind in World(config=config, minor=37).engine.kinds if "resource" in kind.api_version] == []
