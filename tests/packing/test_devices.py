"""Which device of the node a claim gets."""

from tests.devices.builders import allocated, cel, claim, device_class, request, resource_slice, user
from tests.harness import World, node
from tests.packing.scenes import GPUS, PROFILE, dra_machine, rig, shared_device, sharer

USED = [*sharer("some", 30, on="n/d1"), *sharer("most", 70, on="n/d2")]
TWENTY = {"capacity": {"requests": {"memory": 20}}}


def given(cluster, *objects):
    return allocated(cluster.run(*objects).claim("p"))


def with_devices(*devices):
    return rig(node("n"), resource_slice("n", list(devices)), *USED)


def test_a_share_comes_from_the_fullest_gpu_that_holds_it():
    assert given(rig(*dra_machine("n", 3), *USED), *sharer("p", 30)) == ["n/d2"]
    assert given(rig(*dra_machine("n", 3), *USED), *sharer("p", 31)) == ["n/d1"]
    assert given(rig(*dra_machine("n", 3), *USED), *sharer("p", 30, count=2)) == ["n/d2", "n/d1"]


def test_a_profile_without_the_plugin_takes_the_first():
    config = {"profiles": [PROFILE, {"schedulerName": "plain"}]}
    cluster = World(GPUS, *dra_machine("n", 3), *USED, claim("p", **TWENTY), config=config, gates="AllAlpha=true")

    def device_for(scheduler):
        (booking,) = cluster.decide(user("p", schedulerName=scheduler)).placed.choices["DynamicResources"]
        return booking.allocation.devices.results[0].device

    assert [device_for(each) for each in ("berth", "plain", "berth")] == ["d2", "d0", "d2"]


def test_a_taint_and_a_constraint_go_before_the_fullest():
    tainted = shared_device("d2") | {"taints": [{"key": "broken", "effect": "NoSchedule"}]}
    assert given(with_devices(shared_device("d0"), shared_device("d1"), tainted), *sharer("p", 20)) == ["n/d1"]
    cluster = with_devices(*(shared_device(f"d{i}", numa=i // 2) for i in range(3)))
    near = claim("p", count=2, constraints=[{"matchAttribute": "gpu.example.com/numa"}], **TWENTY)
    assert given(cluster, near, user("p")) == ["n/d1", "n/d0"]


def test_the_fullest_is_not_worth_a_worse_alternative():
    cluster = with_devices(*(shared_device(f"d{i}", index=i) for i in range(3)))
    last = cel('device.attributes["gpu.example.com"].index == 2')
    options = [{"name": "best", "selectors": last}, {"name": "any"}]
    second = {"name": "second", "firstAvailable": [each | {"deviceClassName": "gpu", **TWENTY} for each in options]}
    assert given(cluster, claim("p", request(**TWENTY), second), user("p")) == ["n/d0", "n/d2"]


def test_a_selectors_error_on_the_fullest_does_not_fail_the_pod():
    cluster = with_devices(shared_device("d0", model="a"), shared_device("d1"), shared_device("d2"))
    assert given(cluster, *sharer("p", 20, selectors=cel('device.attributes["gpu.example.com"].model == "a"'))) == [
        "n/d0"
    ]


def test_shared_nics_keep_their_order():
    nics = resource_slice("n", [shared_device("d0"), shared_device("d1")])
    held, holder = sharer("held", 50, on="n/d1", deviceClassName="nic")
    nics["spec"]["driver"] = held["status"]["allocation"]["devices"]["results"][0]["driver"] = "nic.example.com"
    cluster = rig(node("n"), device_class("nic"), nics, held, holder)
    assert given(cluster, *sharer("p", 20, deviceClassName="nic")) == ["n/d0"]
