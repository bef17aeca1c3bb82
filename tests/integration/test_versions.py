"""Older API servers, and what newer schedulers write. BERTH_TEST_VERSIONS names other old ones to try."""

import os

import pytest

from tests.harness import configured
from tests.integration.support import node, pending_message, pod, priority_class, wait_bound, wait_event, wait_pending
from tests.volumes import builders as volumes


@pytest.mark.parametrize("version", os.environ.get("BERTH_TEST_VERSIONS", "1.31.4").split(","))
def test_it_leads_binds_reports_and_preempts(private_plane, version):
    plane = private_plane(version=version)
    api = plane.api
    api.create_all([priority_class("high", 10), node("only")])
    api.create(pod("web", {"cpu": "3"}, terminationGracePeriodSeconds=0))
    daemon = plane.start_berth({"leaderElection": {}})

    assert wait_bound(api, "web") == "only"
    wait_event(api, "web", "Scheduled")
    api.create(pod("large", {"cpu": "8"}))
    wait_pending(api, "large", "Insufficient cpu")
    api.create(pod("urgent", {"cpu": "3"}, priorityClassName="high"))
    assert wait_bound(api, "urgent") == "only"
    wait_event(api, "web", "Preempted")
    assert daemon.terminate() == 0
    assert [line for line in daemon.log().splitlines() if " INFO " not in line] == []


def test_a_pod_that_waits_for_its_volume_is_nominated_until_the_wait_fails(api, berth):
    api.create_all([node("n"), volumes.LAZY, volumes.claim("new", of="lazy")])
    berth(configured("VolumeBinding", bindTimeoutSeconds=2), ["--feature-gates=NominatedNodeNameForExpectation=true"])
    waiting = api.create(volumes.user("p", "new"))
    api.wait_for(waiting, lambda live: live["status"].get("nominatedNodeName") == "n")
    api.wait_for(waiting, lambda live: "nominatedNodeName" not in live["status"] and pending_message(live))
