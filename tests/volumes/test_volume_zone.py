import pytest

from tests.harness import World, node
from tests.volumes.builders import ZONE, bound, claim, storage_class, user
from tests.volumes.scenes import without, world_of

REGION, OLD_ZONE = "topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/zone"

LABELS = {
    "the same zone": ({ZONE: "a"}, {ZONE: "a"}, True),
    "another zone": ({ZONE: "a"}, {ZONE: "b"}, False),
    "one of several zones": ({ZONE: "a__b"}, {ZONE: "b"}, True),
    "a node with no topology": ({ZONE: "a"}, {}, True),
    "a node with only a region": ({ZONE: "a"}, {REGION: "r"}, False),
    "the zone but not the region": ({ZONE: "a", REGION: "r"}, {ZONE: "a", REGION: "s"}, False),
    "an old label against a new one": ({OLD_ZONE: "a"}, {ZONE: "a"}, True),
    "a new label against an old one": ({ZONE: "a"}, {OLD_ZONE: "a"}, False),
    "the node's old label first": ({OLD_ZONE: "a"}, {OLD_ZONE: "b", ZONE: "a"}, False),
    "a list with an empty zone": ({ZONE: "a____b"}, {ZONE: "c"}, True),
}


@pytest.mark.parametrize("case", LABELS)
def test_a_volumes_labels_against_a_nodes(case):
    of_volume, of_node, fits = LABELS[case]
    world = World(node("n", labels=of_node), *bound("data", labels=of_volume))
    assert world.reasons(user("p", "data")) == ({} if fits else {"n": "node(s) had no available volume zone"})


def test_an_ephemeral_volume_has_a_zone_too():
    world = world_of(*bound("p-v0", labels={ZONE: "b"}), config=without("VolumeBinding"))
    assert world.fitting(user("p", {"ephemeral": {}})) == ["b"]


@pytest.mark.parametrize(
    ("class_name", "message"),
    [
        ("", "PersistentVolumeClaim had no pv name and storageClass name"),
        ("unknown", 'storageclass.storage.k8s.io "unknown" not found'),
        ("eager", "PersistentVolume had no name"),
        ("lazy", None),
    ],
)
def test_an_unbound_claim_passes_only_if_it_waits_for_its_pod(class_name, message):
    world = world_of(
        storage_class("eager", mode="Immediate"), claim("data", of=class_name), config=without("VolumeBinding")
    )
    assert world.reasons(user("p", "data")).get("a") == message


def test_it_says_which_zone_and_wakes_when_the_label_changes():
    world = world_of(*bound("data", labels={ZONE: "x__y"}), user("p", "data")).run()
    assert world.details(user("q", "data"))["a"] == f"the volume pv-data needs {ZONE}=x or y"
    world.clock.elapsed += 20
    assert world.add(*bound("data", labels={ZONE: "c"})[:1]).run().node_of("p") == "c"
