"""PreBind: conflicts, lost answers, binding conditions and the claims for extended resources."""

import asyncio

import pytest

from scheduler.framework.context import ApiFailure
from scheduler.sandbox.builders import node, pod
from tests.devices.builders import allocated, claim, device_class, report, reserved_for, resource_slice, user
from tests.devices.rig import ALL_GATES, Rig

GPU = "example.com/gpu"
CABLED = [{"name": "d0", "bindingConditions": ["Cabled"], "bindingFailureConditions": ["Jammed"]}]


def one_device(devices=1):
    return Rig(node("n"), device_class(), resource_slice("n", devices), claim("p"), claim("q"), gates=ALL_GATES)


def once_before(rig, ending, action):
    def before_write(method, path, body):
        if path.endswith(ending):
            rig.before_write = lambda *_: None
            action(method, path, body)

    rig.before_write = before_write


def fail(status):
    def action(*_):
        raise ApiFailure(status, "no luck")

    return action


@pytest.mark.parametrize(
    ("patch", "outcome"),
    [
        ({"metadata": {"labels": {"a": "b"}}}, "n"),
        ({"metadata": {"deletionTimestamp": "2025-01-01T00:00:00Z"}}, "claim default/p got deleted in the meantime"),
        ({"status": {"allocation": {"devices": {}}}}, "claim default/p got allocated elsewhere in the meantime"),
    ],
)
def test_a_claim_that_changed_under_the_write_is_looked_at_again(patch, outcome):
    rig = one_device()
    once_before(rig, "/status", lambda *_: rig.patch("ResourceClaim", "p", patch))
    assert rig.run(user("p")).outcome("p").endswith(outcome)
    assert (rig.run(user("q")).outcome("q") == "n") == (outcome != "n")


def test_a_refused_write_gives_the_device_to_the_next_pod():
    rig = one_device()
    once_before(rig, "/status", fail(403))
    rig.run(user("p"), user("q"))
    assert rig.outcome("q") == "n"
    assert rig.outcome("p").endswith("add allocation and reservation to claim default/p: no luck")


@pytest.mark.parametrize("end", ["lands late", "is overtaken", "expires", "is sent again"])
def test_an_unanswered_write_holds_its_device_until_its_end_is_known(end):
    rig, lost = one_device(), []
    once_before(rig, "/status", lambda *write: (lost.append(write), fail(0)()))
    rig.run(user("p"), user("q"))
    assert "cannot allocate" in rig.outcome("q")
    if end != "is sent again":
        rig.delete("Pod", "p")
    if end == "lands late":
        rig.serve(*lost[0])
    elif end == "is overtaken":
        rig.patch("ResourceClaim", "p", {"metadata": {"labels": {"a": "b"}}})
    rig.run(after=400 if end == "expires" else 10)
    expected = [["n/d0"], []] if end in ("lands late", "is sent again") else [[], ["n/d0"]]
    assert [allocated(rig.claim(name)) for name in "pq"] == expected


def test_a_pod_that_no_longer_fits_gives_up_what_a_failed_binding_reserved():
    rig = one_device()
    once_before(rig, "binding", fail(403))
    rig.run(user("p"))
    assert reserved_for(rig.claim("p")) == ["p"]
    rig.patch("Node", "n", {"spec": {"unschedulable": True}})
    rig.run(after=10)
    assert (allocated(rig.claim("p")), reserved_for(rig.claim("p"))) == (["n/d0"], [])


@pytest.mark.parametrize(
    ("conditions", "outcome"),
    [({"Cabled": True}, "n"), ({"Cabled": True, "Jammed": True}, 'claim p binding failed: reason=Because, message=""')],
)
def test_a_pod_is_held_until_its_device_is_ready_or_has_failed(conditions, outcome):
    rig = one_device(CABLED)
    rig.put(user("p"))
    rig.decide()

    async def driver():
        task = asyncio.create_task(rig.finish(work := rig.binds.pop()))
        await asyncio.sleep(0)
        rig.patch("ResourceClaim", "p", report(rig.claim("p"), Cabled=False))
        await asyncio.sleep(0)
        assert work.binding.waits_for == "PreBind, for DynamicResources (the binding conditions of claim default/p)"
        rig.patch("ResourceClaim", "p", report(rig.claim("p"), **conditions))
        await task

    asyncio.run(driver())
    assert rig.run().outcome("p").endswith(outcome)
    assert rig.notes == ["BindingConditionsPending"]


def test_an_allocation_that_was_never_ready_in_time_is_made_afresh_after_a_restart():
    rig = one_device().run(user("p"))
    stale = {"devices": {"results": [{"request": "r", "pool": "x", "device": "y", "bindingConditions": ["Cabled"]}]}}
    stale["allocationTimestamp"] = "2020-01-01T00:00:00Z"
    rig.patch("ResourceClaim", "p", {"status": {"allocation": stale}})
    rig.patch("Pod", "p", {"spec": {"nodeName": None}})
    rig.restart()
    assert (rig.run().outcome("p"), allocated(rig.claim("p"))) == ("n", ["n/d0"])


def serving(*objects, gates=ALL_GATES):
    return Rig(node("n"), resource_slice("n", 2), device_class(extendedResourceName=GPU), *objects, gates=gates)


def test_an_extended_resource_gets_a_claim_that_the_kubelet_is_told_of():
    rig = serving().run(pod("p", {"cpu": "1", GPU: "2"}), pod("q", {GPU: "1"}))
    (made,) = rig.all("ResourceClaim")
    assert (rig.outcome("p"), allocated(made)) == ("n", ["n/d0", "n/d1"])
    assert rig.objects["Pod", "p"]["status"]["extendedResourceClaimStatus"] == {
        "resourceClaimName": made["metadata"]["name"],
        "requestMappings": [{"containerName": "main", "resourceName": GPU, "requestName": "container-0-request-1"}],
    }
    assert "cannot allocate all claims" in rig.outcome("q")


def test_a_node_that_advertises_the_resource_needs_no_claim_and_no_limit_of_32():
    rig = serving(node("plugin", {GPU: "40"})).run(pod("p", {GPU: "40"}), pod("q", {GPU: "3"}))
    assert (rig.outcome("p"), rig.writes) == ("plugin", [])
    assert f"1 Insufficient {GPU}, 1 cannot allocate all claims" in rig.outcome("q")


def test_a_node_that_advertises_none_of_the_resource_does_not_fall_back_on_its_devices():
    assert f"1 Insufficient {GPU}" in serving(node("m", {GPU: "0"}), resource_slice("m", 3)).run(
        pod("p", {GPU: "3"})
    ).outcome("p")


def test_without_the_gate_a_class_serves_no_extended_resource():
    assert f"1 Insufficient {GPU}" in serving(gates="").run(pod("p", {GPU: "1"})).outcome("p")


def test_a_pod_that_lacks_an_extended_resource_is_woken_by_its_class():
    rig = Rig(node("n"), resource_slice("n", 1), gates=ALL_GATES).run(pod("p", {GPU: "1"}))
    assert rig.run(device_class(extendedResourceName=GPU)).outcome("p") == "n"


def test_the_claim_of_a_failed_attempt_is_deleted_and_made_again():
    rig = serving()
    once_before(rig, "binding", fail(403))
    (first,) = rig.run(pod("p", {GPU: "2"})).all("ResourceClaim")
    (second,) = rig.run(after=10).all("ResourceClaim")
    assert (rig.outcome("p"), allocated(second)) == ("n", ["n/d0", "n/d1"])
    assert first["metadata"]["name"] != second["metadata"]["name"]
