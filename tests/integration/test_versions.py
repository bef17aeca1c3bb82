"""Older API servers, which lack some kinds and fields. BERTH_TEST_VERSIONS names others to try."""

import os

import pytest

from tests.integration.support import node, pod, priority_class, wait_bound, wait_event, wait_pending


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
