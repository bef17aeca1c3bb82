import pytest

from scheduler.cache.transaction import Transaction
from tests.harness import World, node
from tests.volumes.builders import (
    DRIVER,
    LAZY,
    LOCAL,
    TOO_MANY,
    attachment,
    bound,
    claim,
    csi_node,
    storage_class,
    user,
    volume,
)
from tests.volumes.scenes import without

EBS_DRIVER = "ebs.csi.aws.com"
NFS = {"csi": {"driver": "nfs.example.com", "volumeHandle": "share"}}


def ebs(name):
    return {"awsElasticBlockStore": {"volumeID": name}}


def running(name, *mounts, **spec):
    return user(name, *mounts, nodeName="n", **spec)


def limited(count, *objects, driver=DRIVER, **options):
    claims = [each for name in "xyz" for each in bound(name)]
    return World(node("n"), csi_node("n", count, driver), LAZY, LOCAL, *claims, *objects, **options)


COUNTS = {
    "room for one more": (2, [running("1", "x")], ["y"], True),
    "full": (1, [running("1", "x")], ["y"], False),
    "room for one of two": (2, [running("1", "x")], ["y", "z"], False),
    "a limit of nothing": (0, [], ["x"], False),
    "no limit": (None, [running("1", "x")], ["y"], True),
    "a shared volume counts once": (2, [running("1", "x"), running("2", "x")], ["y", "y"], True),
    "nothing new on a node that is over its limit": (1, [running("1", "x", "y")], ["x"], True),
    "another driver's": (1, [*bound("nfs", source=NFS), running("1", "nfs")], ["x"], True),
    "two volumes with one handle": (
        1,
        [*bound("twin", source={"csi": {"driver": DRIVER, "volumeHandle": "pv-x"}}), running("1", "x")],
        ["twin"],
        True,
    ),
    "a volume still to be provisioned": (1, [claim("new", of="lazy"), running("1", "x")], ["new"], False),
    "a running Pod's volume still to be provisioned": (1, [running("1", "new"), claim("new", of="lazy")], ["x"], False),
    "a running Pod's missing claim": (1, [running("1", "missing")], ["x"], True),
    "an ephemeral volume": (1, [*bound("1-v0"), running("1", {"ephemeral": {}})], ["x"], False),
    "an attachment that outlives its Pod": (1, [attachment("pv-x", "n")], ["y"], False),
    "an attachment and its Pod count once": (2, [attachment("pv-x", "n"), running("1", "x")], ["y"], True),
    "the Pod's own attachment": (1, [attachment("pv-x", "n")], ["x"], True),
    "an attachment elsewhere": (1, [attachment("pv-x", "other")], ["y"], True),
}


@pytest.mark.parametrize("case", COUNTS)
def test_the_limit(case):
    count, objects, mounts, fits = COUNTS[case]
    assert limited(count, *objects).run().reasons(user("p", *mounts)) == ({} if fits else {"n": TOO_MANY})


@pytest.mark.parametrize(
    ("mount", "fits"), [(ebs("vol-2"), False), ("old", False), ("new", False), ("same", True), ("x", True)]
)
def test_in_tree_volumes_count_toward_the_driver_that_replaced_their_plugin(mount, fits):
    objects = [*bound("old", source=ebs("vol-3")), *bound("same", source=ebs("aws://zone/vol-1"))]
    objects += [storage_class("gp2", "kubernetes.io/aws-ebs"), claim("new", of="gp2"), running("1", ebs("vol-1"))]
    assert limited(1, *objects, driver=EBS_DRIVER).fitting(user("p", mount)) == (["n"] if fits else [])


def test_a_chosen_volume_counts_before_it_is_bound():
    world = limited(1, volume("v"), claim("new"))
    with Transaction(world.cluster) as transaction:
        transaction.place(world.decide(user("first", "new")).placed)
        assert world.details(user("p", "x")) == {"n": f"{DRIVER} has 1 of 1 volumes attached, and the Pod needs 1 more"}
    assert world.fitting(user("p", "x")) == ["n"]


def test_a_missing_claim_is_named_when_no_other_plugin_does():
    world = limited(1, config=without("VolumeBinding", "VolumeZone", "VolumeRestrictions"))
    assert world.reasons(user("p", "q")) == {"n": 'looking up PVC default/q: persistentvolumeclaim "q" not found'}


VICTIMS = {
    "the lowest": ([running("1", "x", priority=1), running("2", "y", priority=2)], ["1"]),
    "all who share the disk": ([running("1", "x"), running("2", "x"), running("3", "y", priority=5)], ["1", "2"]),
    "not one whose disk another keeps": (
        [running("1", "x"), running("2", "x", priority=99), running("3", "y", priority=5)],
        ["3"],
    ),
    "none while attachments remain": ([running("1", "x", "y"), attachment("pv-x", "n"), attachment("pv-y", "n")], []),
}


@pytest.mark.parametrize("case", VICTIMS)
def test_preemption_evicts(case):
    objects, victims = VICTIMS[case]
    assert sorted(limited(2, *objects, user("urgent", "z", priority=9)).run().evicted) == victims


WAKERS = {
    "the limit is raised": ([running("1", "x")], csi_node("n", 2)),
    "the limit goes": ([running("1", "x")], ("n", "CSINode")),
    "a Pod goes": ([running("1", "x")], ("1", "Pod")),
    "an attachment goes": ([attachment("pv-x", "n")], ("pv-x-n", "VolumeAttachment")),
    "another Pod attaches its volume": ([running("1", "x")], running("2", "y")),
    "a claim gets another driver's volume": (
        [claim("new", of="lazy"), running("1", "new"), bound("new", source=NFS)[0]],
        bound("new")[1],
    ),
}


@pytest.mark.parametrize("case", WAKERS)
def test_a_waiting_pod_is_woken_when(case):
    objects, change = WAKERS[case]
    world = limited(1, *objects, user("p", "y")).run()
    assert TOO_MANY in world.messages["p"]
    world.clock.elapsed += 20
    world.delete(*change) if isinstance(change, tuple) else world.add(change)
    assert world.run().node_of("p") == "n"
