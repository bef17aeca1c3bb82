"""Real processes and a real Lease."""

import signal

import pytest

from tests.integration.support import node, pod, wait_bound, wait_pending

LEASE = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/berth"
BRIEF = {"leaseDuration": "4s", "renewDeadline": "3s", "retryPeriod": "250ms"}
NEVER_EXPIRING = {"leaseDuration": "1h"}


@pytest.mark.parametrize(
    ("number", "election", "exit_code"),
    [(signal.SIGTERM, NEVER_EXPIRING, 0), (signal.SIGKILL, BRIEF, -signal.SIGKILL), (signal.SIGSTOP, BRIEF, 1)],
    ids=["released", "killed", "frozen"],
)
def test_the_standby_takes_over_where_the_leader_left_off(api, berth, number, election, exit_code):
    api.create_all([node("only"), pod("first", {"cpu": "2"})])
    leader = berth({"leaderElection": election})
    wait_bound(api, "first")
    standby = berth({"leaderElection": election})
    standby.wait_for_log("standing by")

    leader.signal(number)
    standby.wait_for_log("became the leader")
    api.create(pod("second", {"cpu": "2"}))
    wait_bound(api, "second")
    api.create(pod("third", {"cpu": "2"}))
    wait_pending(api, "third", "Insufficient cpu")
    if number == signal.SIGSTOP:
        leader.signal(signal.SIGCONT)
        leader.wait_for_log("lost the Lease kube-system/berth")

    assert leader.wait() == exit_code
    assert "Traceback" not in leader.log()
    assert "nodeName" not in api.get(pod("third"))["spec"]
    assert api.get(LEASE)["spec"]["leaseTransitions"] == 1


def test_it_outlives_a_restart_of_the_api_server(private_plane):
    plane = private_plane()
    api = plane.api
    api.create_all([node("only"), pod("before", {"cpu": "2"})])
    daemon = plane.start_berth()
    wait_bound(api, "before")

    plane.stop_apiserver()
    daemon.wait_for_log(f"cannot reach the API server at {plane.url}: connection refused")
    plane.start_apiserver()
    api.create(pod("after", {"cpu": "2"}))
    wait_bound(api, "after")
    api.create(pod("surplus", {"cpu": "2"}))
    wait_pending(api, "surplus", "Insufficient cpu")
