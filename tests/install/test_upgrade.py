"""`helm upgrade` of a release that is running: a good change is reloaded, and a bad one never arrives."""

import pytest

from tests.install.support import CHART, NAMESPACE
from tests.integration.support import node, pod, wait_bound, wait_for, wait_pending

CONFIG_MAP = f"/api/v1/namespaces/{NAMESPACE}/configmaps/berth"
DEPLOYMENT = f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments/berth"
JOB = f"/apis/batch/v1/namespaces/{NAMESPACE}/jobs/berth-check"
UPGRADE = ("upgrade", "berth", CHART, "--reuse-values")

RULE = """\
from scheduler.sdk import Plugin, Status

class Closed(Plugin):
    def pre_filter(self, state, pod):
        return Status.unresolvable("closed today") if pod.name == "shut-out" else None
"""
FAILS_IN_SETUP = f"""{RULE}
    def __init__(self, *args, **kwargs):
        raise RuntimeError("no licence server")
"""
EXTENDER_WITHOUT_ITS_FILE = {"urlPrefix": "https://127.0.0.1", "filterVerb": "f", "tlsConfig": {"caFile": "/no/ca.crt"}}


def enabling(*plugins):
    return {"profiles": [{"plugins": {"multiPoint": {"enabled": [{"name": name} for name in plugins]}}}]}


@pytest.fixture
def release(plane, api, admin):
    plane.start_controllers("job")
    api.create(node("only"))
    admin.install(config=enabling("Closed"), plugins={"files": {"closed": RULE}})


def test_a_good_change_reaches_the_running_replica_with_its_rights(release, api, admin, kubelet):
    replica = kubelet.run_release()
    api.create(pod("shut-out"))
    wait_pending(api, "shut-out", "closed today")
    before = api.get(DEPLOYMENT)["spec"]

    # Backfill watches Jobs, which the role did not allow.
    change = {"config": enabling("Closed", "Backfill"), "plugins": {"files": {"closed": RULE.replace("shut-out", "x")}}}
    helm, check = admin.helm_with_check(kubelet, *UPGRADE, **change)
    assert (helm.wait(), check.wait()) == (0, 0)
    assert api.get(DEPLOYMENT)["spec"] == before
    assert api.find(JOB) is None and api.find(f"{CONFIG_MAP}-check") is None

    kubelet.update_volumes(replica)
    assert wait_bound(api, "shut-out") == "only"
    wait_for(lambda: replica.metric("berth_config_reloads_total", result="success") == 1, "one reload")
    assert replica.leads()
    replica.assert_never_refused()


def test_a_bad_change_never_arrives_so_a_new_replica_still_starts(release, api, admin, kubelet):
    def installed():
        return api.get(CONFIG_MAP)["data"], api.get(DEPLOYMENT)["spec"]

    before = installed()
    for change, cause in [
        ({"config": {"percentageOfNodesToScore": 101}}, "percentageOfNodesToScore"),
        ({"config": {"profiles": [{"plugins": {"placementScore": {}}}]}}, "needs Kubernetes 1.36 or later, not 1.34"),
        ({"config": {"extenders": [EXTENDER_WITHOUT_ITS_FILE]}}, "/no/ca.crt"),
        ({"plugins": {"files": {"closed": "class Closed("}}}, "closed.py"),
        ({"plugins": {"files": {"closed": FAILS_IN_SETUP}}}, "no licence server"),
        ({"audit": {"enabled": True, "rules": [{"level": "Everything"}]}}, "Everything"),
        ({"extraArgs": ["--no-such-flag"]}, "no-such-flag"),
    ]:
        helm, check = admin.helm_with_check(kubelet, *UPGRADE, **change)
        assert (helm.wait(), check.wait()) == (1, 1), check.log()
        assert cause in check.log()
        assert "berth-check" in helm.log()
        assert installed() == before

    kubelet.run_release()
    assert wait_bound(api, api.create(pod("web"))) == "only"
    helm, _ = admin.helm_with_check(kubelet, *UPGRADE, replicas=3)
    assert helm.wait() == 0, "the refused values must not be reused"
    assert (api.get(CONFIG_MAP)["data"], api.get(DEPLOYMENT)["spec"]["replicas"]) == (before[0], 3)

    # With no number, Helm goes back one revision, even to one that failed.
    before = installed()
    helm, check = admin.helm_with_check(kubelet, "rollback", "berth")
    assert (helm.wait(), "no-such-flag" in check.log()) == (1, True)
    assert installed() == before
    admin.helm("rollback", "berth", "1")
    assert admin.helm_with_check(kubelet, *UPGRADE)[0].wait() == 0


def test_with_no_check_the_running_replica_keeps_its_configuration(release, api, admin, kubelet):
    replica = kubelet.run_release()
    admin.helm(*UPGRADE, "--set=upgradeCheck.enabled=false,config.percentageOfNodesToScore=101")
    kubelet.update_volumes(replica)
    wait_for(lambda: replica.metric("berth_config_reloads_total", result="failure"), "the reload to fail")
    assert replica.metric("berth_config_last_reload_successful") == 0
    assert wait_bound(api, api.create(pod("web"))) == "only"

    admin.helm("rollback", "berth")
    kubelet.update_volumes(replica)
    wait_for(lambda: replica.metric("berth_config_last_reload_successful") == 1, "the alert's cause to go")


@pytest.mark.parametrize("replicas", [1, 2])
def test_a_rollout_that_never_becomes_ready_leaves_a_replica(plane, api, admin, replicas):
    def pods():
        return api.items(f"/api/v1/namespaces/{NAMESPACE}/pods")

    def status():
        return api.get(DEPLOYMENT).get("status", {})

    plane.start_controllers("deployment,replicaset")
    admin.install(replicas=replicas)
    ready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    for each in wait_for(lambda: len(pods()) == replicas and pods(), "the first Pods"):
        api.patch(each, {"status": ready}, "status")
    wait_for(lambda: status().get("availableReplicas") == replicas, "them to be available")

    admin.install(replicas=replicas, image={"tag": "missing"})
    api.patch(DEPLOYMENT, {"spec": {"progressDeadlineSeconds": 3}})
    wait_for(lambda: "ProgressDeadlineExceeded" in [each["reason"] for each in status()["conditions"]], "the stall")
    assert status()["availableReplicas"] == 1
