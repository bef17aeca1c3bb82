import pytest

from tests.harness import pod
from tests.volumes.builders import HOST, bound, user
from tests.volumes.scenes import world_of

EXCLUSIVE = bound("data", mode="ReadWriteOncePod")


def gce(name, read_only=False):
    return {"gcePersistentDisk": {"pdName": name, "readOnly": read_only}}


def ebs(name):
    return {"awsElasticBlockStore": {"volumeID": name, "readOnly": True}}


def iscsi(read_only):
    return {"iscsi": {"iqn": "iqn.2001-04.com.example:x", "readOnly": read_only}}


def rbd(*monitors, pool="rbd"):
    return {"rbd": {"monitors": list(monitors), "pool": pool, "image": "x"}}


PAIRS = {
    "two writers": (gce("x"), gce("x"), True),
    "a reader beside a writer": (gce("x"), gce("x", True), True),
    "a writer beside a reader": (iscsi(True), iscsi(False), True),
    "two readers": (gce("x", True), gce("x", True), False),
    "two readers of an EBS volume": (ebs("x"), ebs("x"), True),
    "two disks": (gce("x"), gce("y"), False),
    "namesakes of two kinds": (gce("x"), ebs("x"), False),
    "an image through a shared monitor": (rbd("1", "2"), rbd("2", "3"), True),
    "an image through other monitors": (rbd("1"), rbd("2"), False),
    "an image of another pool": (rbd("1"), rbd("1", pool="other"), False),
}


@pytest.mark.parametrize("case", PAIRS)
def test_inline_disks_on_one_node(case):
    running, new, clash = PAIRS[case]
    world = world_of(user("old", running, nodeName="a"))
    assert world.reasons(user("p", new)) == ({"a": "node(s) had no available disk"} if clash else {})


def test_a_read_write_once_pod_claim_waits_for_its_holder_on_every_node():
    world = world_of(*EXCLUSIVE, *bound("shared"), user("old", "data", "shared", nodeName="a"), user("p", "data")).run()
    assert "3 node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod" in world.messages["p"]
    assert world.details(user("q", "data"))["b"] == "default/old on a uses the claim default/data"
    assert world.fitting(user("q", "shared")) == ["a", "b", "c"]


@pytest.mark.parametrize("gone", [("old", "Pod"), ("a", "Node")])
def test_the_claim_is_free_once_its_holder_or_the_holders_node_is_gone(gone):
    world = world_of(*EXCLUSIVE, user("old", "data", nodeName="a"), user("p", "data"), user("q", "data")).run()
    world.clock.elapsed += 20
    world.delete(*gone)
    assert [bool(world.run().node_of(name)) for name in "pq"] == [True, False]


@pytest.mark.parametrize("mount", ["data", gce("x")])
def test_only_the_holder_is_preempted(mount):
    running = [user("holder", mount, mount, nodeName="a"), pod("neighbour", nodeName="a", priority=-1)]
    world = world_of(*EXCLUSIVE, *running, user("urgent", mount, priority=9, nodeSelector={HOST: "a"})).run()
    assert world.evicted == ["holder"]
    world.clock.elapsed += 20
    world.delete("holder")
    assert world.run().node_of("urgent") == "a"


def test_a_nominated_pod_holds_its_disk():
    world = world_of()
    world.cluster.hold(world.decide(user("urgent", gce("x"), priority=9)).placed.on("b"))
    assert world.fitting(user("p", gce("x"))) == ["a", "c"]
