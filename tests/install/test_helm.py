"""The real helm installs the chart, and the daemon runs as the Deployment says."""

import http.client
import json
import re
import ssl
from contextlib import closing

import pytest

from scheduler.sandbox.api import ApiError
from tests.install.support import NAMESPACE
from tests.integration.support import node, pod, wait_bound, wait_event, wait_for, wait_pending

LEASES = f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases"
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
FLOW_CONTROL = "/apis/flowcontrol.apiserver.k8s.io/v1"


def test_a_release_is_installed_upgraded_and_removed(api, admin, kubelet):
    api.create(node("only"))
    notes = admin.install()
    assert "schedulerName: berth" in notes
    assert {each["spec"]["names"]["kind"] for each in api.items(CRDS)} == {"PodGroup", "ElasticQuota"}
    with pytest.raises(ApiError, match=r"violates PodSecurity .*restricted"):
        api.create(pod("lax", namespace=NAMESPACE))
    old = kubelet.run_release()
    api.create(pod("first"))
    assert wait_event(api, "first", "Scheduled")["note"].endswith("to only")

    audit = {"enabled": True, "volume": {"emptyDir": {}}, "rules": [{"level": "Metadata"}]}
    admin.install(config={"profiles": [{}, {"schedulerName": "added"}]}, audit=audit, logging={"verbosity": 2})
    new = kubelet.run_release()
    assert old.leads() and not new.leads()
    old.assert_never_refused()
    assert old.process.terminate() == 0
    second = api.create(pod("second", schedulerName="added"))
    assert wait_bound(api, second) == "only"
    (log,) = (new.root / "var/log/berth").glob("berth-*.log")
    wait_for(lambda: second["metadata"]["uid"] in log.read_text(), "the audit record")
    new.assert_never_refused()

    admin.helm("uninstall", "berth")
    kinds = "clusterroles,clusterrolebindings,priorityclasses,flowschemas,deployments"
    left = admin.kubectl("get", kinds, "-A", "-o=json")
    assert [each for each in json.loads(left)["items"] if "berth" in each["metadata"]["name"]] == []


def test_two_shards_keep_to_their_own_pods_nodes_and_leases(plane, api, admin, kubelet):
    pools = ("east", "west")
    api.create_all(node(f"{pool}-{i}", {"cpu": "2"}, {"pool": pool}) for pool in pools for i in range(2))
    api.create(node("spare", {"cpu": "64"}))
    for pool in pools:
        admin.install(pool, "--skip-crds", schedulerName=pool, nodePool={"pool": pool})
    assert api.items(CRDS) == []
    shards = [kubelet.run_release(f"{pool}-berth") for pool in pools]

    pods = api.create_all(pod(f"{pool}-{i}", {"cpu": "1"}, schedulerName=pool) for pool in pools for i in range(4))
    nodes = [wait_bound(api, each) for each in pods]
    assert [name.split("-")[0] for name in nodes] == [each["spec"]["schedulerName"] for each in pods]
    assert {nodes.count(name) for name in nodes} == {2}
    api.create(pod("extra", {"cpu": "1"}, schedulerName="east"))
    wait_pending(api, "extra", "3 node(s) didn't match scheduler-enforced node affinity")

    assert {each["metadata"]["name"] for each in api.items(LEASES)} == set(pools)
    for shard in shards:
        assert shard.leads()
        shard.assert_never_refused()
    with pytest.raises(ApiError, match="403"):
        plane.api_as(plane.service_account_token("east-berth", NAMESPACE)).get(f"{LEASES}/west")


def flow_of(plane, token, method, path):
    """The FlowSchema and the priority level that the answer's headers name."""
    tls = ssl.create_default_context(cafile=plane.ca_path)
    with closing(http.client.HTTPSConnection("127.0.0.1", plane.port, context=tls)) as connection:
        connection.request(method, path, headers={"Authorization": f"Bearer {token}"})
        headers = connection.getresponse().headers
    objects = [
        *plane.api.items(f"{FLOW_CONTROL}/flowschemas"),
        *plane.api.items(f"{FLOW_CONTROL}/prioritylevelconfigurations"),
    ]
    names = {each["metadata"]["uid"]: each["metadata"]["name"] for each in objects}
    return tuple(names.get(headers[f"X-Kubernetes-PF-{kind}-UID"]) for kind in ("FlowSchema", "PriorityLevel"))


def test_only_the_lease_has_the_priority_of_elections(plane, api, admin, kubelet):
    election, ordinary = ("berth-lease", "leader-election"), ("service-accounts", "workload-low")
    admin.install()
    token = plane.service_account_token("berth", NAMESPACE)
    wait_for(lambda: flow_of(plane, token, "GET", f"{LEASES}/berth") == election, "the FlowSchema to take effect")
    assert flow_of(plane, token, "PUT", f"{LEASES}/berth") == election
    assert flow_of(plane, token, "POST", LEASES) == election
    assert flow_of(plane, token, "POST", "/api/v1/namespaces/default/pods/web/binding") == ordinary
    assert flow_of(plane, plane.service_account_token("other", NAMESPACE), "GET", f"{LEASES}/berth") == ordinary

    def dispatched():
        series = r'apiserver_flowcontrol_dispatched_requests_total{flow_schema="berth-lease",\S+ (\d+)'
        return int(re.search(series, api.request("GET", "/metrics").decode())[1])

    before = dispatched()
    container = kubelet.run_release()
    wait_for(container.leads, "the daemon to lead")
    wait_for(lambda: dispatched() >= before + 3, "the daemon's own read, creation and renewal", every=0.5)
