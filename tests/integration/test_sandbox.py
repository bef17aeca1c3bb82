"""The sandbox itself: what every other integration test stands on."""

import pytest

from scheduler.sandbox.api import ApiError
from tests.integration.support import namespace, node, pod, wait_bound


def test_a_status_is_written_with_its_object(api):
    api.create(pod("done") | {"status": {"phase": "Succeeded"}})
    assert api.get(pod("done"))["status"]["phase"] == "Succeeded"


def test_a_wipe_ends_guests_and_restores_the_first_state(plane, api):
    stuck = pod("stuck", namespace="team", nodeName="n")
    stuck["metadata"]["finalizers"] = ["example.com/never"]
    for obj in (namespace("team"), node("n"), stuck):
        api.create(obj)
    api.patch(namespace("default"), {"metadata": {"labels": {"changed": "yes"}}})
    api.delete("/apis/rbac.authorization.k8s.io/v1/clusterroles/view")
    guest = plane.spawn("sleep", ["sleep", "600"])

    plane.wipe()

    assert not guest.alive()
    assert api.items("/api/v1/pods") == api.items("/api/v1/nodes") == []
    assert api.find(namespace("team")) is None
    assert "changed" not in api.get(namespace("default"))["metadata"]["labels"]
    assert api.find("/apis/rbac.authorization.k8s.io/v1/clusterroles/view")


def test_a_new_service_account_is_known_but_has_no_rights(plane):
    with pytest.raises(ApiError, match="system:serviceaccount:default:nobody") as refusal:
        plane.api_as(plane.service_account_token("nobody")).get("/api/v1/nodes")
    assert refusal.value.status == 403


def test_the_real_kube_scheduler_runs_on_request(plane, api):
    api.create(node("n"))
    api.create(pod("p", schedulerName="default-scheduler"))
    plane.start_kube_scheduler()
    assert wait_bound(api, "p") == "n"
