import subprocess
import sys

import pytest

from scheduler.framework.decide import decide
from scheduler.framework.failure import Failure
from scheduler.framework.state import CycleState
from scheduler.objects.devices import RESOURCE_CLAIMS
from scheduler.sandbox.builders import node, pod
from tests.devices.builders import (
    DRIVER,
    allocated,
    cel,
    claim,
    device,
    device_class,
    labelled,
    request,
    reserved_for,
    resource_slice,
    user,
)
from tests.devices.rig import ALL_GATES, Rig
from tests.harness import World

NONE_LEFT = "cannot allocate all claims"
MODEL = f"device.attributes['{DRIVER}'].model"
NUMA = f"{DRIVER}/numa"
MIXED = [
    device(f"d{i}", model=model, numa=numa) for i, (model, numa) in enumerate(zip("abab", (0, 1, 1, 1), strict=True))
]
TAINTED = [{"name": "d0", "taints": [{"key": "hot", "effect": "NoSchedule"}]}]
MEMORY = [{"name": "chip", "counters": {"memory": {"value": "4"}}}]


def partition(name, memory):
    return {"name": name, "consumesCounters": [{"counterSet": "chip", "counters": {"memory": {"value": str(memory)}}}]}


def shared(capacity):
    return [{"name": "d0", "allowMultipleAllocations": True, "capacity": {"mbps": {"value": str(capacity)}}}]


def mbps(amount):
    return {"requests": {"mbps": str(amount)}}


def one_of(**counts):
    return {
        "name": "r",
        "firstAvailable": [{"name": k, "deviceClassName": "gpu", "count": v} for k, v in counts.items()],
    }


def explained(rig, name):
    """What `describe` says of each node that the Pod is rejected on."""
    profile, state = rig.engine.profiles["berth"], CycleState()
    waiting = next(entry.pod for entry in rig.engine.queue.members.values() if entry.pod.name == name)
    return [
        profile.plugins[plugin].describe(state, waiting, row, status.message)
        for plugin, status, rows in decide(profile, state, waiting).diagnosis.groups()
        for row in rows.tolist()
    ]


SERVED = {
    "the first free devices": ([resource_slice("n", 3)], claim("p", count=2), ["n/d0", "n/d1"]),
    "those that a selector picks": (
        [resource_slice("n", MIXED)],
        claim("p", selectors=cel(f"{MODEL} == 'b'")),
        ["n/d1"],
    ),
    "all that match": (
        [resource_slice("n", MIXED)],
        claim("p", allocationMode="All", selectors=cel(f"{MODEL} == 'a'")),
        ["n/d0", "n/d2"],
    ),
    "the first alternative that fits": ([resource_slice("n", 2)], claim("p", one_of(a=3, b=2, c=1)), ["n/d0", "n/d1"]),
    "a matching attribute": (
        [resource_slice("n", MIXED)],
        claim("p", count=2, constraints=[{"matchAttribute": NUMA}]),
        ["n/d1", "n/d2"],
    ),
    "its own devices and the network's together": (
        [resource_slice("n", 1), resource_slice("fabric", 1, allNodes=True)],
        claim("p", count=2),
        ["fabric/d0", "n/d0"],
    ),
    "only the newest generation": (
        [resource_slice("a", 1, pool="x", nodeName="n"), resource_slice("n", MIXED[1:], pool="x", generation=2)],
        claim("p"),
        ["x/d1"],
    ),
    "a tolerated taint": (
        [resource_slice("n", TAINTED)],
        claim("p", tolerations=[{"key": "hot", "operator": "Exists"}]),
        ["n/d0"],
    ),
    "partitions that fit their counter": (
        [resource_slice("n", [partition("a", 3), partition("b", 2), partition("c", 2)], sharedCounters=MEMORY)],
        claim("p", count=2),
        ["n/b", "n/c"],
    ),
    "counters of like names in two pools": (
        [resource_slice(name, [partition("a", 3)], sharedCounters=MEMORY, nodeName="n") for name in "xy"],
        claim("p", count=2),
        ["x/a", "y/a"],
    ),
    "two shares of one device": (
        [resource_slice("n", shared(10))],
        claim("p", request("a", capacity=mbps(5)), request("b", capacity=mbps(5))),
        ["n/d0", "n/d0"],
    ),
}


@pytest.mark.parametrize(("slices", "wanted", "devices"), SERVED.values(), ids=SERVED)
def test_a_claim_gets(slices, wanted, devices):
    rig = Rig(node("n"), device_class(), *slices, wanted, gates=ALL_GATES).run(user("p"))
    assert (rig.outcome("p"), allocated(rig.claim("p")), reserved_for(rig.claim("p"))) == ("n", devices, ["p"])
    assert rig.claim("p")["metadata"]["finalizers"] == ["resource.kubernetes.io/delete-protection"]
    assert rig.writes == [("PATCH", "resourceclaims/p"), ("PUT", "resourceclaims/p/status")]


REFUSED = {
    "no slices": ([], claim("p"), NONE_LEFT, "no ResourceSlice offers devices to this node"),
    "too few": (
        [resource_slice("n", MIXED)],
        claim("p", count=3, selectors=cel(f"{MODEL} == 'a'")),
        NONE_LEFT,
        "claim default/p: request r needs 3 of class gpu, and it selects 2 of the 4 devices here (2 free)",
    ),
    "another node's": (
        [resource_slice("far", 1, nodeSelector=labelled("zone", "far"))],
        claim("p"),
        NONE_LEFT,
        "no ResourceSlice",
    ),
    "a taint": ([resource_slice("n", TAINTED)], claim("p"), NONE_LEFT, "(1 tainted hot:NoSchedule)"),
    "a constraint": (
        [resource_slice("n", MIXED)],
        claim("p", count=3, constraints=[{"distinctAttribute": NUMA}]),
        NONE_LEFT,
        f"no set of them serves all with a different {NUMA}",
    ),
    "too small": ([resource_slice("n", shared(10))], claim("p", capacity=mbps(11)), NONE_LEFT, "1 too small"),
    "one counter across a local and a shared slice": (
        [
            resource_slice("n", [partition("a", 3)], pool="x", slices=2, sharedCounters=MEMORY),
            resource_slice("all", [partition("b", 3)], pool="x", slices=2, allNodes=True),
        ],
        claim("p", count=2),
        NONE_LEFT,
        "no set of them serves all",
    ),
    "all of an incomplete pool": (
        [resource_slice("n", 1, slices=2)],
        claim("p", allocationMode="All"),
        "waits for a resource pool that is being updated",
        f"pool {DRIVER}/n lacks slices",
    ),
    "a name used twice": (
        [resource_slice(name, 1, pool="x", slices=2, nodeName="n") for name in "ab"],
        claim("p"),
        "a resource pool is invalid",
        "duplicate device name d0",
    ),
}


@pytest.mark.parametrize(("slices", "wanted", "reason", "detail"), REFUSED.values(), ids=REFUSED)
def test_a_node_is_refused_with_the_reason(slices, wanted, reason, detail):
    rig = Rig(node("n"), device_class(), *slices, wanted, gates=ALL_GATES).run(user("p"))
    assert f"{reason}. preemption: 0/1 nodes are available: 1 Preemption is not helpful" in rig.outcome("p")
    assert detail in explained(rig, "p")[0]
    assert not rig.writes


def full():
    """One device, which the Pod `first` has and the Pod `p` waits for."""
    rig = Rig(node("n"), device_class(), resource_slice("n", 1), claim("first"), claim("p"), gates=ALL_GATES)
    rig.run(user("first")).run(user("p"))
    assert NONE_LEFT in rig.outcome("p")
    return rig


CHANGES = {
    "a claim is deallocated": lambda rig: rig.patch("ResourceClaim", "first", {"status": None}),
    "a claim is deleted": lambda rig: rig.delete("ResourceClaim", "first"),
    "a slice grows": lambda rig: rig.patch("ResourceSlice", "n", resource_slice("n", 2)),
    "a slice comes": lambda rig: rig.put(resource_slice("fabric", 1, allNodes=True)),
    "a node gains a label": lambda rig: (
        rig.run(resource_slice("rack", 1, nodeSelector=labelled("rack", "a"))),
        rig.patch("Node", "n", {"metadata": {"labels": {"rack": "a"}}}),
    ),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_waiting_pod_is_woken_when(change):
    rig = full()
    assert "(1 in use)" in explained(rig, "p")[0]
    change(rig)
    assert rig.run().outcome("p") == "n"


def test_a_change_to_another_claim_that_frees_nothing_wakes_nobody():
    rig = full()
    rig.put(claim("other"))
    rig.patch("ResourceClaim", "first", {"status": {"reservedFor": None}})
    assert not rig.engine.step()


def test_a_taint_rule_keeps_requests_away_until_it_is_deleted():
    spec = {"deviceSelector": {"driver": DRIVER}, "taint": {"key": "repair", "effect": "NoSchedule"}}
    rule = {
        "apiVersion": "resource.k8s.io/v1alpha3",
        "kind": "DeviceTaintRule",
        "metadata": {"name": "r"},
        "spec": spec,
    }
    rig = Rig(node("n"), device_class(), resource_slice("n", 1), claim("p"), rule, gates=ALL_GATES).run(user("p"))
    assert NONE_LEFT in rig.outcome("p")
    rig.delete("DeviceTaintRule", "r")
    assert rig.run().outcome("p") == "n"


def test_a_pod_waits_in_silence_for_its_claim_and_aloud_for_its_class():
    rig = Rig(node("n"), resource_slice("n", 1)).run(user("p"))
    assert rig.outcome("p") is None
    assert "request r: device class gpu does not exist" in rig.run(claim("p")).outcome("p")
    assert rig.run(device_class()).outcome("p") == "n"


def test_a_claim_from_a_template_must_be_the_pods_own():
    from_template = pod("p", resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "t"}])
    rig = Rig(node("n"), device_class(), resource_slice("n", 1), claim("made")).run(from_template)
    rig.patch("Pod", "p", {"status": {"resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": "made"}]}})
    assert rig.run().outcome("p") is None
    owner = {"kind": "Pod", "uid": rig.objects["Pod", "p"]["metadata"]["uid"], "controller": True}
    rig.patch("ResourceClaim", "made", {"metadata": {"ownerReferences": [owner]}})
    assert rig.run().outcome("p") == "n"


def test_a_cluster_without_the_api_says_so():
    rig = Rig(node("n")).run(user("p"))
    rig.engine.set_served(RESOURCE_CLAIMS, False)
    assert "needs the API resource.k8s.io/v1, which this cluster does not serve" in rig.run().outcome("p")


def test_a_broken_selector_fails_only_its_pod_and_names_its_claim():
    broken = [claim(name, selectors=cel(f"{MODEL} == 'a'")) for name in ("bad", "worse")]
    rig = Rig(node("n"), device_class(), resource_slice("n", 1), *broken, claim("p"))
    rig.run(user("bad"), user("worse"), user("p"))
    for name in ("bad", "worse"):
        assert rig.outcome(name) == (
            f'running "DynamicResources" filter plugin: claim default/{name}: selector #0: '
            "CEL runtime error: no such key: model"
        )
    assert rig.outcome("p") == "n"


def test_an_attempt_that_runs_out_of_time_goes_on_where_it_stopped():
    nodes = [each for i in range(6) for each in (node(f"n{i}"), resource_slice(f"n{i}", i + 1))]
    rig = Rig(*nodes, device_class(), claim("p", count=6))
    rig.clock.tick = 2.1
    rig.put(user("p"))
    while not rig.engine.outbox:
        rig.engine.step()
    assert "timed out trying to allocate devices" in rig.engine.outbox[0].message
    for _ in range(6):
        rig.run(after=10)
    assert rig.outcome("p") == "n5"


def test_pods_that_share_a_claim_follow_its_allocation_before_it_is_written():
    rig = Rig(*(each for name in "ab" for each in (node(name), resource_slice(name, 1))), device_class(), claim("c"))
    rig.put(user("p", "c"), user("q", "c", "c"))
    rig.decide()
    first, second = rig.binds
    assert first.binding.pod.node_name == second.binding.pod.node_name
    rig.engine.failed(rig.binds.pop(0), Failure("called off"))
    rig.run().run(after=10)
    assert rig.outcome("p") == rig.outcome("q") == second.binding.pod.node_name
    assert (len(allocated(rig.claim("c"))), reserved_for(rig.claim("c"))) == (1, ["q", "p"])


def test_a_claim_has_at_most_256_users_counting_the_assumed():
    rig = Rig(node("n"), device_class(), resource_slice("n", 1), claim("c")).run(user("first", "c"))
    others = [{"resource": "pods", "name": f"p{i}", "uid": f"u{i}"} for i in range(255)]
    rig.patch("ResourceClaim", "c", {"status": {"reservedFor": others}})
    rig.run(user("last", "c"), user("extra", "c"))
    assert rig.outcome("last") == "n"
    assert "resourceclaim in use" in rig.outcome("extra")


@pytest.mark.parametrize("in_use", [False, True])
def test_an_allocation_in_the_pods_way_is_freed_unless_another_uses_it(in_use):
    rig = Rig(node("a"), device_class(), resource_slice("a", 1), claim("c")).run(user("first", "c"))
    if not in_use:
        rig.patch("ResourceClaim", "c", {"status": {"reservedFor": None}})
    rig.run(node("b"), resource_slice("b", 1), user("p", "c", nodeSelector={"kubernetes.io/hostname": "b"}))
    if in_use:
        assert "1 resourceclaim not available on the node" in rig.outcome("p")
        assert "claim default/c is allocated for metadata.name=a" in explained(rig, "p")
    assert allocated(rig.claim("c")) == ["a/d0" if in_use else "b/d0"]


def test_a_pod_without_claims_imports_no_cel():
    code = (
        "import sys; from tests.devices.rig import Rig; from scheduler.sandbox.builders import node, pod\n"
        "assert Rig(node('n')).run(pod('p')).outcome('p') == 'n'\n"
        "assert not [name for name in sys.modules if 'cel_' in name]"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_standby_forgets_the_pools_that_have_gone():
    world = World()
    for i in range(1000):
        world.add(resource_slice(f"n{i}", 1)).delete(f"n{i}", "ResourceSlice")
    assert len(world.engine.profiles["berth"].plugins["DynamicResources"]._inventory.pools) < 300
