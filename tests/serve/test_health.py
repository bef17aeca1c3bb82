import pytest

from scheduler.serve import DaemonStatus
from scheduler.serve.health import STUCK_SECONDS, Health


@pytest.mark.parametrize(
    ("status", "live", "ready", "mentions"),
    [
        ({}, True, True, "readyz check passed"),
        ({"lease": "berth", "leading": False}, True, True, "[+]leaderElection ok"),
        ({"unsynced": ["pods", "nodes"]}, True, False, "[-]sched-handler-sync failed: not synced yet: nodes, pods"),
        ({"missing_rights": ["list nodes"]}, True, False, "[-]rights failed: not allowed to: list nodes"),
        ({"stopping": True}, True, False, "[-]shutdown failed"),
        ({"lease": "berth", "renewal_overdue": True}, False, False, "cannot renew the Lease berth"),
        ({"stalled_seconds": STUCK_SECONDS + 1}, False, False, "[-]scheduling-loop failed: stuck for 31s"),
    ],
)
def test_only_what_a_restart_can_mend_fails_liveness(status, live, ready, mentions):
    health = Health(DaemonStatus(**status))
    assert [health.report(each)[0] for each in ("livez", "healthz", "readyz")] == [live, live, ready]
    assert mentions in health.report("readyz", verbose=True)[1]


def test_a_loop_that_stops_beating_is_not_live_until_it_beats_again():
    now = 0.0
    health = Health(DaemonStatus(), lambda: now)
    now += STUCK_SECONDS + 1
    assert not health.report("livez")[0]
    assert health.report("livez", exclude=["scheduling-loop"]) == (True, "ok")
    health.beat(DaemonStatus())
    assert health.report("livez") == (True, "ok")
