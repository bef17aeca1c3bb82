import pytest

from scheduler.cache.transaction import Transaction
from scheduler.engine.work import Bind
from scheduler.framework.failure import Failure
from tests.harness import configured, node, pod
from tests.volumes.builders import (
    HOST,
    NO_SPACE,
    NO_VOLUME,
    OUT_OF_REACH,
    SELECTED_NODE,
    TRACKED,
    ZONE,
    bound,
    capacity,
    claim,
    csi_node,
    reference,
    storage_class,
    term,
    user,
    volume,
)
from tests.volumes.scenes import chosen, without, world_of

EPHEMERAL = {"ephemeral": {"volumeClaimTemplate": {}}}
FAST = {"matchLabels": {"tier": "fast"}}
IMMEDIATE = "pod has unbound immediate PersistentVolumeClaims"
EBS = {"awsElasticBlockStore": {"volumeID": "vol-1"}}
SCORING = "StorageCapacityScoring=true"


def named(name, operator="In"):
    return {"matchFields": [{"key": "metadata.name", "operator": operator, "values": [name]}]}


def selecting(operator, *values):
    return claim("data", selector=term("tier", *values, operator=operator))


def changed(obj, **metadata):
    return {**obj, "metadata": {**obj["metadata"], **metadata}}


def test_a_pod_without_claims_skips_every_volume_plugin():
    world = world_of(gates=SCORING)
    decision = world.decide(pod("p", volumes=[{"name": "scratch", "emptyDir": {}}]))
    assert {"VolumeBinding", "VolumeZone", "VolumeRestrictions", "NodeVolumeLimits"} <= world.state.skipped_filters
    assert "VolumeBinding" not in decision.scores and decision.placed.choices is None


UNUSABLE = {
    'persistentvolumeclaim "data" not found': [],
    'persistentvolumeclaim "data" is being deleted': [changed(claim("data"), deletionTimestamp="2026-01-01T00:00:00Z")],
    'persistentvolumeclaim "data" bound to non-existent persistentvolume "gone"': [
        {**claim("data", volumeName="gone"), "status": {"phase": "Lost"}}
    ],
    IMMEDIATE: [storage_class("eager", mode="Immediate"), claim("data", of="eager")],
    'persistentvolume "pv-data" not found': [bound("data")[1]],
}


@pytest.mark.parametrize("message", UNUSABLE)
def test_an_unusable_claim_rejects_the_pod_as_a_whole(message):
    decision = world_of(*UNUSABLE[message]).decide(user("p", "data"))
    assert decision.message == f"0/3 nodes are available: {message}."


@pytest.mark.parametrize("unbound", [claim("data", of=""), claim("data", of="unknown"), claim("data", volumeName="v")])
def test_only_a_claim_of_a_waiting_class_that_names_no_volume_is_delayed(unbound):
    assert world_of(unbound, volume("v")).reasons(user("p", "data"))["a"] == IMMEDIATE


def test_an_ephemeral_volume_waits_for_a_claim_that_its_pod_owns():
    world = world_of(volume("v", on="b"), user("p", EPHEMERAL)).run()
    assert 'waiting for ephemeral volume controller to create the persistentvolumeclaim "p-v0"' in world.messages["p"]
    world.add(claim("p-v0")).run()
    assert "PVC default/p-v0 was not created for pod default/p (pod is not owner)" in world.messages["p"]
    owner = {"uid": world.objects["Pod", "p"]["metadata"]["uid"], "controller": True}
    world.clock.elapsed += 60
    assert world.add(changed(claim("p-v0"), ownerReferences=[owner])).run().node_of("p") == "b"


AFFINITIES = {
    "none": ([], "abc"),
    "any term will do": ([term(ZONE, "a"), term(HOST, "c")], "ac"),
    "several values": ([term(ZONE, "a", "b")], "ab"),
    "every expression must hold": (
        [{"matchExpressions": term(ZONE, "a", "b")["matchExpressions"] + term(HOST, "b", "c")["matchExpressions"]}],
        "b",
    ),
    "a negation": ([term(ZONE, "a", operator="NotIn")], "bc"),
    "matchFields count": ([named("b")], "b"),
    "negated matchFields count": ([named("b", "NotIn") | term(ZONE, "a", "b")], "a"),
    "an empty term selects nothing": ([{}], ""),
}


@pytest.mark.parametrize("case", AFFINITIES)
def test_affinity_means_the_same_for_bound_and_available_volumes(case):
    terms, nodes = AFFINITIES[case]
    world = world_of(*bound("old", terms=terms), volume("v", terms=terms), claim("new"))
    assert world.reasons(user("p", "old")) == {name: OUT_OF_REACH for name in "abc" if name not in nodes}
    assert world.reasons(user("p", "new")) == {name: NO_VOLUME for name in "abc" if name not in nodes}


def test_a_node_gives_every_reason_that_it_has():
    world = world_of(*bound("old", on="a"), claim("new"), volume("v", on="b"))
    assert world.reasons(user("p", "old", "new")) == {
        "a": NO_VOLUME,
        "b": OUT_OF_REACH,
        "c": f"{OUT_OF_REACH}, {NO_VOLUME}",
    }


def test_a_bound_claim_whose_volume_is_gone_fits_nowhere():
    world = world_of(bound("data")[1], config=without("VolumeZone"))
    assert "bound to non-existent pv(s)" in world.reasons(user("p", "data"))["a"]
    assert world.details(user("p", "data"))["a"] == "claim data is bound to pv-data, which does not exist"


@pytest.mark.parametrize("options", [{"terms": [term(ZONE, "x")]}, {"labels": {ZONE: "x"}}])
def test_an_in_tree_volume_follows_the_drivers_zone_label_where_it_is_migrated(options):
    labels = {"topology.ebs.csi.aws.com/zone": "x"}
    migrated = [csi_node(name, migrated="kubernetes.io/aws-ebs") for name in ("a", "b", "c", "new")]
    world = world_of(node("new", labels=labels), *migrated, *bound("data", source=EBS, **options))
    assert world.fitting(user("p", "data")) == ["new"]


def test_an_in_tree_volume_keeps_its_affinity_where_it_is_not_migrated():
    migrated = csi_node("b", migrated="kubernetes.io/aws-ebs")
    world = world_of(migrated, *bound("data", source=EBS, terms=[term(ZONE, "a", "b")]))
    assert world.fitting(user("p", "data")) == ["a"]


MATCHES = {
    "just large enough": (claim("data", "1Gi"), volume("v", "1073741824"), True),
    "too small": (claim("data"), volume("v", "10G"), False),
    "absurdly large": (claim("data"), volume("v", "1e30"), True),
    "another class": (claim("data"), volume("v", of="other"), False),
    "the class in the old annotation": (
        claim("data"),
        changed(volume("v", of="other"), annotations={"volume.beta.kubernetes.io/storage-class": "local"}),
        True,
    ),
    "more access modes": (claim("data"), volume("v", accessModes=["ReadWriteOnce", "ReadOnlyMany"]), True),
    "fewer access modes": (claim("data", accessModes=["ReadWriteOnce", "ReadOnlyMany"]), volume("v"), False),
    "another volume mode": (claim("data", volumeMode="Block"), volume("v"), False),
    "other attributes": (claim("data", volumeAttributesClassName="gold"), volume("v"), False),
    "still pending": (claim("data"), volume("v", phase="Pending"), False),
    "being deleted": (claim("data"), changed(volume("v"), deletionTimestamp="2026-01-01T00:00:00Z"), False),
    "another claim's": (claim("data"), volume("v", claimRef=reference("other")), False),
    "an earlier namesake's": (claim("data"), volume("v", claimRef=reference("data", uid="earlier")), False),
    "set aside, whatever its labels": (claim("data", selector=FAST), volume("v", claimRef=reference("data")), True),
    "set aside but too small": (claim("data"), volume("v", "1Gi", claimRef=reference("data")), False),
    "an empty selector": (claim("data", selector={}), volume("v"), True),
    "the label": (claim("data", selector=FAST), volume("v", labels={"tier": "fast"}), True),
    "another label": (claim("data", selector=FAST), volume("v", labels={"tier": "slow"}), False),
    "NotIn without the label": (selecting("NotIn", "slow"), volume("v"), True),
    "NotIn with the label": (selecting("NotIn", "slow"), volume("v", labels={"tier": "slow"}), False),
    "Exists": (selecting("Exists"), volume("v"), False),
    "DoesNotExist": (selecting("DoesNotExist"), volume("v"), True),
}


@pytest.mark.parametrize("case", MATCHES)
def test_which_volume_suits_a_claim(case):
    wanted, offered, suits = MATCHES[case]
    assert world_of(wanted, offered).fitting(user("p", "data")) == (["a", "b", "c"] if suits else [])


SHARES = {
    "the smallest that fits": (
        [claim("x"), volume("huge", "1Ti"), volume("snug", "11G", on="a"), volume("tiny", "1Gi")],
        {"x": "snug"},
    ),
    "the smallest claim first": (
        [claim("x", "50Gi"), claim("y", "5Gi"), volume("large", "60Gi", on="a"), volume("little", "8Gi")],
        {"x": "large", "y": "little"},
    ),
    "one volume does not serve two claims, though two of its terms match": (
        [claim("x"), claim("y"), volume("v", terms=[term(ZONE, "a"), term(HOST, "a")])],
        None,
    ),
    "a claim gives way to one that has no other choice": (
        [claim("x", "1Gi"), claim("y", selector=FAST), volume("fast", labels={"tier": "fast"}), volume("v", "1Ti")],
        {"x": "v", "y": "fast"},
    ),
    "an existing volume before a new one": (
        [claim("x", "1Gi", "lazy"), claim("y", of="lazy"), volume("v", of="lazy")],
        {"x": "v", "y": None},
    ),
    "a claim gives way to one that there is no room to provision": (
        [claim("x", "1Gi", "lazy"), claim("y", of="lazy"), volume("v", of="lazy"), TRACKED, capacity("c", "2Gi", "a")],
        {"x": None, "y": "v"},
    ),
    "the volume that is set aside before a smaller one": (
        [claim("x"), volume("snug"), volume("mine", "1Ti", claimRef=reference("x"))],
        {"x": "mine"},
    ),
    "a volume is not on offer once a bound claim names it": ([claim("x"), volume("pv-old"), bound("old")[1]], None),
}


@pytest.mark.parametrize("case", SHARES)
def test_claims_are_matched_together(case):
    objects, expected = SHARES[case]
    names = [each["metadata"]["name"] for each in objects if each["metadata"]["name"] in ("x", "y")]
    placed = world_of(*objects).decide(user("p", *names, nodeSelector={HOST: "a"})).placed
    assert (placed and chosen(placed)) == expected


def test_a_claim_that_is_mounted_twice_needs_one_volume():
    assert chosen(world_of(claim("data"), volume("v")).decide(user("p", "data", "data")).placed) == {"data": "v"}


PROVISIONS = {
    "anywhere": ([], {}),
    "within the allowed topologies": ([storage_class("lazy", zones="ab")], {"c": NO_VOLUME}),
    "on the selected node": (
        [claim("data", of="lazy", annotations={SELECTED_NODE: "b"})],
        dict.fromkeys("ac", NO_VOLUME),
    ),
    "not beside a volume that is set aside": (
        [volume("v", on="b", of="lazy", claimRef=reference("data"))],
        dict.fromkeys("ac", NO_VOLUME),
    ),
    "whatever is reported, unless the driver opts in": ([capacity("c", "0", "a")], {}),
    "nowhere without a report": ([TRACKED], dict.fromkeys("abc", NO_SPACE)),
    "where any one report is large enough": (
        [TRACKED, capacity("1", "10Gi", "a"), capacity("2", "1Gi", "a"), capacity("3", "9Gi", "b")],
        dict.fromkeys("bc", NO_SPACE),
    ),
    "by maximumVolumeSize over capacity": (
        [TRACKED, capacity("1", "1Ti", "a", maximumVolumeSize="1Gi"), capacity("2", "", "b", maximumVolumeSize="1Ti")],
        dict.fromkeys("ac", NO_SPACE),
    ),
    "everywhere for an empty topology": ([TRACKED, capacity("c", "1Ti", nodeTopology={})], {}),
    "nowhere for no topology or another class": (
        [TRACKED, capacity("1", "1Ti"), capacity("2", "1Ti", "a", of="other")],
        dict.fromkeys("abc", NO_SPACE),
    ),
}


@pytest.mark.parametrize("case", PROVISIONS)
def test_a_volume_is_provisioned(case):
    objects, reasons = PROVISIONS[case]
    assert world_of(claim("data", of="lazy"), *objects).reasons(user("p", "data")) == reasons


@pytest.mark.parametrize(
    "objects", [[claim("data"), *(volume(f"v-{n}", on=n) for n in "abc")], [claim("data", of="lazy")]]
)
def test_pods_that_share_a_claim_follow_the_first_before_anything_is_written(objects):
    world = world_of(*objects)
    with Transaction(world.cluster) as transaction:
        first = world.decide(user("first", "data")).placed
        transaction.place(first)
        second = world.decide(user("second", "data"))
        assert (len(second.feasible), second.placed.node_name) == (1, first.node_name)
        assert chosen(second.placed) == chosen(first)
    assert world.fitting(user("second", "data")) == ["a", "b", "c"]


def test_a_chosen_volume_is_held_until_its_pod_is_forgotten_which_wakes_the_next():
    world = world_of(volume("v"), claim("x"), claim("y"), user("first", "x"), user("second", "y"))
    (binding,) = [work for work in world.steps() if isinstance(work, Bind)]
    world.engine.failed(binding, Failure("the API server said no"))
    world.delete("first")
    world.clock.elapsed += 2
    assert world.run().node_of("second")


WAKERS = {
    "a volume becomes available": ([claim("data"), volume("v", phase="Released")], volume("v")),
    "a node gains the label": ([*bound("data", terms=[term("disk", "yes")])], node("b", labels={"disk": "yes"})),
    "the class appears": ([claim("data", of="late")], storage_class("late")),
    "the class allows more": ([storage_class("lazy", zones="z"), claim("data", of="lazy")], storage_class("lazy")),
    "capacity grows": ([claim("data", of="lazy"), TRACKED, capacity("c", "1Gi", "a")], capacity("c", "1Ti", "a")),
    "the driver opts out": ([claim("data", of="lazy"), TRACKED], {**TRACKED, "spec": {}}),
    "the driver goes": ([claim("data", of="lazy"), TRACKED], (TRACKED["metadata"]["name"], "CSIDriver")),
    "the claim is bound": ([bound("data")[0], claim("data", of="")], bound("data")[1]),
    "the bound volume appears": ([bound("data")[1]], bound("data")[0]),
    "the selected node is withdrawn": (
        [claim("data", of="lazy", annotations={SELECTED_NODE: "gone"})],
        claim("data", of="lazy"),
    ),
    "a volume that was set aside goes": (
        [claim("data", of="lazy"), volume("v", on="gone", of="lazy", claimRef=reference("data"))],
        ("v", "PersistentVolume"),
    ),
    "the last claim of a recycled volume goes": (
        [claim("data"), volume("pv-old"), bound("old")[1]],
        ("old", "PersistentVolumeClaim"),
    ),
}


@pytest.mark.parametrize("case", WAKERS)
def test_a_waiting_pod_is_woken_when(case):
    objects, change = WAKERS[case]
    world = world_of(*objects, user("p", "data")).run()
    world.clock.elapsed += 20
    assert not world.run().node_of("p")
    world.delete(*change) if isinstance(change, tuple) else world.add(change)
    assert world.run().node_of("p")


def test_other_storage_does_not_wake_a_waiting_pod():
    world = world_of(claim("data"), user("p", "data")).run()
    world.clock.elapsed += 20
    world.add(
        volume("tiny", "1Gi"), volume("other", of="lazy"), *bound("old"), capacity("c", "1Ti", "a"), csi_node("a")
    )
    assert world.steps() == []


def test_scores_favour_free_space_only_behind_the_gate():
    objects = [claim("x", "40Gi", "lazy"), claim("y", "50Gi", "lazy"), TRACKED]
    objects += [capacity(name, size, name) for name, size in {"a": "60Gi", "b": "180Gi", "c": "900Gi"}.items()]
    assert world_of(*objects).scores(user("p", "x", "y"), "VolumeBinding") is None
    assert world_of(*objects, gates=SCORING).scores(user("p", "x", "y"), "VolumeBinding") == {"a": 0, "b": 50, "c": 90}


def test_existing_volumes_are_scored_by_class_and_then_averaged():
    rising = configured("VolumeBinding", shape=[{"utilization": 0, "score": 0}, {"utilization": 100, "score": 10}])
    volumes = [volume("a1", "40Gi", "a"), volume("a2", "20Gi", "a", of="lazy"), volume("any", "1000Gi")]
    world = world_of(claim("x"), claim("y", of="lazy"), *volumes, gates=SCORING, config=rising)
    assert world.scores(user("p", "x", "y"), "VolumeBinding") == {"a": 38, "b": 1, "c": 1}


def test_describe_names_the_claim_and_what_it_lacks():
    objects = [storage_class("lazy", zones="ab"), TRACKED, capacity("c", "1Gi", "a"), *bound("old", on="a")]
    world = world_of(*objects, claim("new", of="lazy"), claim("static"))
    assert world.details(user("p", "old"))["b"] == f"claim old is bound to pv-old, which needs {HOST}=a"
    needs = "claim new needs 10Gi of the class lazy, which"
    assert world.details(user("p", "new")) == {
        "a": f"{needs} reports at most 1Gi here",
        "b": f"{needs} reports no capacity here",
        "c": f"{needs} has no matching volume left here and provisions only for {ZONE}=a or {ZONE}=b",
    }
    assert world.details(user("p", "static"))["a"].endswith("has no matching volume left here and provisions nothing")


def test_an_object_with_no_real_size_is_refused_by_itself():
    world = world_of(claim("data"), volume("bad", "plenty"), volume("good", on="a"))
    assert world.fitting(user("p", "data")) == ["a"]
    assert world.engine.stats.unreadable == {("PersistentVolume",): 1}
