"""The real daemon's ports, records and audit log, with a real API server as the judge of callers."""

import json
import subprocess
import sys

from prometheus_client.parser import text_string_to_metric_families

from tests.integration.support import free_port, node, pod, priority_class, wait_bound, wait_for, wait_pending
from tests.serve.web import call, total


def start(berth, *flags, **keywords):
    """The process and its secure port, once that answers."""
    port = free_port()
    process = berth(flags=[f"--secure-port={port}", "--bind-address=127.0.0.1", *flags], **keywords)
    process.wait_until(lambda: call(port, "/livez").code == 200, "the secure port")
    return process, port


def grant(api, role, account):
    api.create(
        {
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRoleBinding",
            "metadata": {"name": f"{account}-{role}"},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": "default"}],
        }
    )


def play(api, scheduler):
    """One Pod is bound, one fits nowhere, and a third preempts the first."""
    home = {"schedulerName": scheduler, "nodeSelector": {"pool": scheduler}, "terminationGracePeriodSeconds": 0}
    api.create(priority_class(scheduler, 100))
    api.create_all([node(f"{scheduler}-{size}", {"cpu": size}, {"pool": scheduler}) for size in "24"])
    api.create(pod(f"{scheduler}-web", {"cpu": "1500m"}, **home))
    wait_bound(api, f"{scheduler}-web")
    api.create(pod(f"{scheduler}-huge", {"cpu": "64"}, **home))
    wait_pending(api, f"{scheduler}-huge")
    api.create(pod(f"{scheduler}-vip", {"cpu": "4"}, priorityClassName=scheduler, **home))
    wait_bound(api, f"{scheduler}-vip")


def test_each_caller_gets_what_rbac_allows_and_the_plain_port_only_metrics_and_health(plane, api, berth):
    stranger, monitor = plane.service_account_token("stranger"), plane.service_account_token("monitor")
    grant(api, "system:monitoring", "monitor")
    plain = free_port()
    extender = {"urlPrefix": f"http://me:hunter2@127.0.0.1:{free_port()}/"}
    process, port = start(berth, f"--metrics-port={plain}", config={"extenders": [extender]})
    wait_for(lambda: call(port, "/readyz").text == "ok")
    expected = {
        # A bad token, none, one without rights, system:monitoring, the admin; then the plain port.
        "/healthz": [401, 200, 200, 200, 200, 200],
        "/livez": [401, 200, 200, 200, 200, 200],
        "/readyz": [401, 200, 200, 200, 200, 200],
        "/readyz/shutdown": [401, 403, 403, 200, 200, 404],
        "/metrics": [401, 403, 403, 200, 200, 200],
        "/metrics/slis": [401, 403, 403, 200, 200, 404],
        "/metrics/resources": [401, 403, 403, 403, 200, 404],
        "/configz": [401, 403, 403, 403, 200, 404],
        "/debug/cache": [401, 403, 403, 403, 200, 404],
        "/debug/decisions": [401, 403, 403, 403, 200, 404],
        "/debug/pprof/goroutine": [401, 403, 403, 403, 200, 404],
        "/flagz": [401, 403, 403, 403, 404, 404],
    }
    tokens = ["wrong", None, stranger, monitor, plane.token]
    assert expected == {
        path: [*(call(port, path, token).code for token in tokens), call(plain, path, tls=False).code]
        for path in expected
    }
    refusal = json.loads(call(port, "/metrics").body)
    assert refusal["message"] == 'forbidden: User "system:anonymous" cannot get path "/metrics"'

    shown = call(port, "/configz", plane.token).text
    assert json.loads(shown)["componentconfig"]["profiles"][0]["schedulerName"] == "berth"
    assert "hunter2" not in shown

    assert call(port, "/debug/flags/v", monitor, method="PUT", body="2").code == 403
    assert call(port, "/debug/flags/v", plane.token, method="PUT", body="2").code == 200
    api.create_all([node("only"), pod("logged-at-level-two")])
    process.wait_for_log("logged-at-level-two")
    assert process.terminate() == 0


def test_it_is_live_but_not_ready_until_it_has_the_rights_that_it_names(plane, api, berth):
    kubeconfig = plane.kubeconfig(plane.service_account_token("limited"))
    grant(api, "system:auth-delegator", "limited")
    process, port = start(berth, kubeconfig=kubeconfig)
    wait_for(lambda: "list nodes" in call(port, "/readyz?verbose").text, "the right to be named")
    assert (call(port, "/readyz").code, call(port, "/livez").code) == (500, 200)
    assert total(call(port, "/metrics", plane.token).text, "berth_missing_rights") > 0
    process.wait_for_log("nodes")
    grant(api, "cluster-admin", "limited")
    wait_for(lambda: call(port, "/readyz").text == "ok", "readiness")


def test_decisions_are_served_counted_and_audited(plane, api, berth, tmp_path):
    process, port = start(berth, f"--audit-log-path={tmp_path}/audit.log")
    play(api, "berth")

    def records(query):
        return json.loads(call(port, f"/debug/decisions?{query}", plane.token).body)["items"]

    wait_for(lambda: records("name=berth-vip")[0]["outcome"] == "scheduled")
    (web,) = records("namespace=default&name=berth-web")
    assert (web["outcome"], web["node"], web["feasibleNodes"]) == ("scheduled", "berth-4", 2)
    assert [each["name"] for each in web["topNodes"]] == ["berth-4", "berth-2"]
    assert all(each["total"] == sum(each["scores"].values()) for each in web["topNodes"])
    assert records(f"uid={web['uid']}") == [web]
    assert records("namespace=other") == []
    (huge,) = records("name=berth-huge&limit=1")
    assert (huge["outcome"], huge["rejections"]) == ("unschedulable", {"NodeResourcesFit": 2})
    first = records("name=berth-vip")[-1]
    assert (first["attempt"], first["nominatedNode"], first["victims"]) == (1, "berth-4", ["default/berth-web"])

    wait_for(lambda: "default/berth-huge" in call(port, "/debug/cache", plane.token).text)
    requests = call(port, "/metrics/resources", plane.token).text
    assert total(requests, "kube_pod_resource_request", resource="cpu", unit="cores", node="") == 64

    def metric(name, **labels):
        return total(call(port, "/metrics", plane.token).text, name, **labels)

    assert metric("scheduler_schedule_attempts_total", profile="berth", result="scheduled") == 2
    assert metric("scheduler_preemption_victims_sum") == 1
    assert metric("berth_overcommitted_nodes") == 0
    api.create(pod("of-another-scheduler", {"cpu": "1"}, nodeName="berth-4"))
    wait_for(lambda: metric("berth_overcommitted_nodes") == 1, "the overcommitted node")

    attempts = len(records(""))
    assert process.terminate() == 0
    audit = [sys.executable, "-m", "scheduler", "audit", tmp_path / "audit.log", "-o", "json"]
    report = json.loads(subprocess.run(audit, capture_output=True, check=True).stdout)["total"]
    assert (report["scheduled"], report["causes"][0]["cause"]) == (2, "NodeResourcesFit")
    assert report["attempts"] >= attempts


def test_a_full_disk_never_stops_scheduling(api, berth):
    port = free_port()
    process = berth(flags=[f"--metrics-port={port}", "--bind-address=127.0.0.1", "--audit-log-path=/dev/full"])
    api.create_all([node("only"), pod("first")])
    process.wait_for_log("No space left on device")
    api.create(pod("second"))
    wait_bound(api, "second")
    wait_for(lambda: (total(call(port, "/metrics", tls=False).text, "berth_audit_records_total", result="lost")) >= 2)
    assert process.terminate() == 0


def shapes(text):
    """By name: the type, the names of the labels, and the buckets as they are written."""
    return {
        family.name: (
            family.type,
            {label for sample in family.samples for label in sample.labels},
            list(dict.fromkeys(sample.labels.get("le") for sample in family.samples)),
        )
        for family in text_string_to_metric_families(text)
        if family.samples and family.name.startswith(("scheduler_", "leader_election_", "rest_client_requests"))
    }


NOT_IN_BERTH = {
    "scheduler_goroutines",
    "scheduler_inflight_events",
    "scheduler_preemption_goroutines_duration_seconds",
    "scheduler_preemption_goroutines_execution",
}
# kube-scheduler samples these, or has them only on some runs.
SOMETIMES = {"scheduler_plugin_execution_duration_seconds", "scheduler_queueing_hint_execution_duration_seconds"}


def test_metrics_have_kube_schedulers_names_labels_and_buckets(plane, api, berth):
    election = {"leaderElect": True}
    theirs, kubeconfig = free_port(), plane.kubeconfig()
    reviews = [f"--{step}-kubeconfig={kubeconfig}" for step in ("authentication", "authorization")]
    flags = [f"--secure-port={theirs}", "--bind-address=127.0.0.1", *reviews]
    plane.start_kube_scheduler({"leaderElection": election}, flags)
    _, ours = start(berth, config={"leaderElection": election})
    play(api, "default-scheduler")
    play(api, "berth")
    expected, found = (shapes(call(port, "/metrics", plane.token).text) for port in (theirs, ours))
    assert len(expected) > 15
    for name in NOT_IN_BERTH | (SOMETIMES - (expected.keys() & found.keys())):
        expected.pop(name, None)
    assert {name: found.get(name) for name in expected} == expected
    assert found.keys() <= expected.keys() | SOMETIMES
