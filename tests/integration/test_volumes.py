"""The real daemon with the real PV controller, and its messages beside kube-scheduler's."""

from tests.integration.support import node, wait_bound, wait_for, wait_pending
from tests.volumes import builders as make
from tests.volumes.builders import HOST, LAZY, LOCAL, SELECTED_NODE, ZONE, bound, claim, user, volume

CONTROLLERS = "persistentvolume-binder-controller,ephemeral-volume-controller"


def selected_node(api, name):
    live = api.wait_for(claim(name), lambda live: SELECTED_NODE in live["metadata"].get("annotations", {}))
    return live["metadata"]["annotations"][SELECTED_NODE]


def test_a_burst_of_pods_takes_each_local_volume_once(plane, api, berth):
    volumes = {f"v{i}": f"n{i % 4}" for i in range(12)}
    api.create_all([LOCAL, *(node(f"n{i}") for i in range(5)), *(volume(name, on=on) for name, on in volumes.items())])
    template = {"ephemeral": {"volumeClaimTemplate": {"spec": claim("")["spec"]}}}
    api.create_all([*(claim(f"p{i}-v0") for i in range(8)), *(user(f"p{i}", f"p{i}-v0") for i in range(8))])
    api.create_all(user(f"p{i}", template) for i in range(8, 14))
    plane.start_controllers(CONTROLLERS)
    berth()

    def placed():
        pods = api.items("/api/v1/pods")
        return {pod["metadata"]["name"]: pod["spec"]["nodeName"] for pod in pods if "nodeName" in pod["spec"]}

    nodes = wait_for(lambda: len(found := placed()) >= 12 and found, "twelve Pods to be bound")
    taken = {name: api.get(claim(f"{name}-v0"))["spec"]["volumeName"] for name in nodes}
    assert sorted(taken.values()) == sorted(volumes)
    assert nodes == {name: volumes[taken[name]] for name in nodes}

    left = [f"p{i}" for i in range(14) if f"p{i}" not in nodes]
    for name in left:
        wait_pending(api, name, make.NO_VOLUME)
    api.create_all(volume(f"late{i}", on="n4") for i in range(2))
    assert [wait_bound(api, name) for name in left] == ["n4", "n4"]


def test_a_pod_moves_on_when_the_provisioner_gives_up(plane, api, berth):
    api.create_all([LAZY, node("a"), node("b"), claim("data", of="lazy"), user("p", "data")])
    plane.start_controllers(CONTROLLERS)
    berth()
    first = selected_node(api, "data")
    api.patch(node(first), {"spec": {"unschedulable": True}})
    # Once this Pod is refused, the daemon has seen the cordon.
    api.create(user("probe", nodeSelector={HOST: first}, requests={"cpu": "64"}))
    wait_pending(api, "probe", "were unschedulable")
    api.patch(claim("data"), {"metadata": {"annotations": {SELECTED_NODE: None}}})
    wait_pending(api, "p", 'binding volumes: provisioning failed for PVC "data"')
    second = selected_node(api, "data")
    assert second != first and "nodeName" not in api.get(user("p"))["spec"]
    api.create(volume("made", on=second, of="lazy", claimRef=make.reference("data")))
    assert wait_bound(api, "p") == second


def test_every_refusal_reads_as_kube_schedulers(plane, api, berth):
    ebs, ebs_driver = {"awsElasticBlockStore": {"volumeID": "vol-1"}}, "ebs.csi.aws.com"
    disk, nfs = {"gcePersistentDisk": {"pdName": "x"}}, {"csi": {"driver": "nfs.example.com", "volumeHandle": "x"}}
    objects = [node("a", labels={ZONE: "a"}), node("b", labels={ZONE: "b"}), LOCAL, make.TRACKED]
    objects += [make.csi_node("a", 0, ebs_driver), make.csi_node("b", 1, migrated="kubernetes.io/aws-ebs")]
    objects += [make.storage_class("lazy", zones="a"), make.capacity("c", "1Gi", "a"), make.attachment("pv-zoned", "b")]
    objects += [
        *bound("far", on="z"),
        *bound("zoned", labels={ZONE: "z"}),
        *bound("solo", "ReadWriteOncePod", source=nfs),
    ]
    objects += [*bound("old", source={"awsElasticBlockStore": {"volumeID": "vol-2"}}, terms=[make.term(ZONE, "b")])]
    objects += [
        *bound("away", labels={ZONE: "z"}, source=nfs),
        bound("orphan")[1],
        bound("orphan", source=nfs)[1] | {"metadata": {"name": "half"}},
    ]
    objects += [claim("static"), claim("new", of="lazy"), claim("eager", of="")]
    objects += [user("holder", "solo", disk, nodeName="a")]
    api.create_all(objects)
    cases = {name: [name] for name in ("missing", "far", "away", "solo", "old", "orphan", "half", "new", "eager")}
    cases |= {"both": ["static", "far"], "disk": [disk, "static"], "inline": [ebs, "static"]}
    cases["ephemeral"] = [{"ephemeral": {"volumeClaimTemplate": {"spec": claim("")["spec"]}}}]
    schedulers = ("berth", "default-scheduler")
    api.create_all(
        user(f"{name}-{by}", *mounts, schedulerName=by) for name, mounts in cases.items() for by in schedulers
    )
    berth()
    plane.start_kube_scheduler()
    ours, theirs = (
        {name: wait_pending(api, f"{name}-{by}").replace(f"-{by}", "") for name in cases} for by in schedulers
    )
    theirs = {name: message.replace("no new claims to deallocate, ", "") for name, message in theirs.items()}
    # kube-scheduler sometimes loses its preemption clause to an error of its own.
    cut = {
        name: message.removesuffix(" not found") for name, message in theirs.items() if message.endswith(". not found")
    }
    assert {name: message[: len(cut.get(name, message))] for name, message in ours.items()} == theirs | cut
