"""The chart as a shadow: as it is rendered, and under its own ServiceAccount beside the real kube-scheduler."""

import json
import re
import signal
import sys

import pytest

from scheduler.sandbox.api import ApiError
from tests.batch.scenes import gang
from tests.install.support import NAMESPACE, granted, rendered, run, template
from tests.integration.support import events, node, pod, priority_class, wait_bound, wait_pending
from tests.serve.web import call

EVERYTHING = {
    "preset": "gpu",
    "replicas": 3,
    "admissionPolicy": {"enabled": True},
    "coscheduling": {"replaceVolcano": True},
    "config": {"profiles": [{"plugins": {"multiPoint": {"enabled": [{"name": "Defragment"}, {"name": "LoadAware"}]}}}]},
    "rbac": {"extraRules": [{"apiGroups": ["example.com"], "resources": ["racks"], "verbs": ["*"]}]},
    **{name: {"enabled": True} for name in ("serviceMonitor", "prometheusRule", "dashboard")},
}
MEDDLER = """\
from scheduler.sdk import ApiFailure, Plugin

class Meddler(Plugin):
    def pre_filter(self, state, pod):
        return None

    async def background(self):
        await self.api.request("GET", "/api/v1/nodes")
        try:
            await self.api.request("POST", "/api/v1/namespaces", {"metadata": {"name": "meddled"}})
        except ApiFailure as error:
            print("meddler:", error, flush=True)
"""


def test_a_shadow_may_only_read_whatever_else_is_turned_on_and_stands_beside_a_real_release():
    real, shadow = rendered(**EVERYTHING), rendered("berth-shadow", shadow={"enabled": True}, **EVERYTHING)
    assert sorted(kind for kind, _ in shadow) == [
        *("ClusterRole", "ClusterRoleBinding", "ConfigMap", "Deployment", "PrometheusRule"),
        *("Service", "ServiceAccount", "ServiceMonitor"),
    ]
    assert not real.keys() & shadow.keys()
    reads = {right for right in granted(real["ClusterRole", "berth"]["rules"]) if right[0] in ("get", "list", "watch")}
    racks = {(verb, "example.com", "racks") for verb in ("get", "list", "watch")}
    assert granted(shadow["ClusterRole", "berth-shadow"]["rules"]) == reads | racks
    deployment = shadow["Deployment", "berth-shadow"]["spec"]
    assert (deployment["replicas"], deployment["strategy"]["rollingUpdate"]["maxSurge"]) == (1, 0)
    assert "priorityClassName" not in deployment["template"]["spec"]
    assert (
        not real["Service", "berth"]["spec"]["selector"].items() <= deployment["template"]["metadata"]["labels"].items()
    )
    assert "authorization" not in shadow["ServiceMonitor", "berth-shadow"]["spec"]["endpoints"][0]
    assert "critical" not in json.dumps(shadow["PrometheusRule", "berth-shadow"])
    assert "patience" in template({"shadow": {"patience": "soon"}}).stderr


def theirs(name, cpus, pool, **spec):
    spec = {"schedulerName": "default-scheduler", "terminationGracePeriodSeconds": 0, **spec}
    return pod(name, {"cpu": str(cpus)}, nodeSelector={"pool": pool}, **spec)


def test_beside_kube_scheduler_with_an_account_that_cannot_write(plane, api, admin, kubelet):
    audit = {"enabled": True, "volume": {"emptyDir": {}}}
    notes = admin.install("berth-shadow", shadow={"enabled": True, "patience": "3s"}, audit=audit, preset="gpu")
    assert "shadow of default-scheduler" in notes
    as_shadow = plane.api_as(plane.service_account_token("berth-shadow", NAMESPACE))
    with pytest.raises(ApiError, match="forbidden"):
        as_shadow.create(pod("written"))
    pools = {"web-1": "web", "web-2": "web", "gpu-1": "gpu", "old-1": "old"}
    api.create_all([*(node(name, labels={"pool": pool}) for name, pool in pools.items()), priority_class("high", 9)])
    api.create(theirs("notebook", 4, "gpu", nodeName="gpu-1"))
    # This kube-scheduler keeps off one pool, which Berth's profile does not.
    term = {"matchExpressions": [{"key": "pool", "operator": "NotIn", "values": ["old"]}]}
    args = {"addedAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}
    plane.start_kube_scheduler({"profiles": [{"pluginConfig": [{"name": "NodeAffinity", "args": args}]}]})
    shadow = kubelet.run_release("berth-shadow")
    shadow.process.wait_for_log("caches are synced")
    wait_pending(api, shadow.pod)  # So kube-scheduler is up too.

    def counted(name, **labels):
        shadow.process.wait_until(lambda: shadow.metric(f"berth_shadow_{name}_total", **labels), f"{name} {labels}")

    # It spreads, and the preset packs.
    for name, verdict in ("web-a", "equal"), ("web-b", "lower"):
        wait_bound(api, api.create(theirs(name, 1, "web")))
        counted("comparisons", verdict=verdict)
    wait_pending(api, api.create(theirs("report", 1, "old")))
    counted("would_start")
    shadow.process.signal(signal.SIGHUP)
    shadow.process.wait_for_log("reloaded the configuration")
    # It evicts for one member of a gang that can never have both.
    spec = {"schedulerName": "default-scheduler", "priorityClassName": "high", "nodeSelector": {"pool": "gpu"}}
    for obj in gang("train", [4, 4], **spec):
        api.create(obj)
    counted("victims", verdict="spared")
    counted("comparisons", verdict="partial_gang")

    metrics = call(shadow.port, "/metrics").text
    assert set(re.findall(r'^rest_client_requests_total.*method="(\w+)"', metrics, re.M)) == {"GET"}
    assert not re.search("^(scheduler_|leader_election)", metrics, re.M)
    assert shadow.metric("berth_shadow_startable_jobs") == 1 and call(shadow.port, "/readyz").code == 200
    shadow.assert_never_refused()
    assert call(shadow.port, "/debug/decisions", shadow.token).code == 503
    assert shadow.process.terminate() == 0 and "--authentication-kubeconfig" in shadow.process.log()
    assert not api.get(pod("report"))["spec"].get("nodeName")
    assert {each.get("reportingController") for each in events(api) if each["regarding"]["kind"] == "Pod"} == {
        "default-scheduler"
    }
    assert not api.items(f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases")

    command = [sys.executable, "-m", "scheduler", "audit", shadow.root / "var/log/berth"]
    report = json.loads(run(*command, "-o", "json"))
    assert report["total"]["attempts"] == 0
    found = report["shadow"]
    assert (found["total"]["compared"], found["total"]["agreement"]) == (3, 1 / 3)
    assert [(each["name"], each["berthNodes"]) for each in found["wouldStart"]] == [("report", ["old-1"])]
    assert [(each["name"], each["preemptor"]) for each in found["spared"]] == [("notebook", "default/train")]
    print(text := run(*command))
    assert "would have spared: 1 of 1" in text and "would have started: 1" in text


def test_even_with_every_right_a_plugins_write_is_not_sent(plane, api, berth):
    plugin = plane.dir / "meddler.py"
    plugin.write_text(MEDDLER)
    config = {"profiles": [{"plugins": {"multiPoint": {"enabled": [{"name": "Meddler"}]}}}]}
    shadow = berth(config | {"leaderElection": {"leaderElect": True}}, ["--shadow", f"--plugin={plugin}"])
    shadow.wait_for_log("meddler: not sent, because a shadow only reads")
    assert api.find({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "meddled"}}) is None
    assert "berth" not in [each["metadata"]["name"] for each in api.items("/apis/coordination.k8s.io/v1/leases")]
