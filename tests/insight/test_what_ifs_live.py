"""`doctor` and `simulate` on a real API server, and on its snapshot."""

from scheduler.sandbox.builders import custom_resource_definition
from tests.batch.scenes import CONFIG, elastic_quota, pod_group
from tests.insight.fleet import GPU, OWNER, budget, gpu_node, with_meta
from tests.integration.support import pod
from tests.integration.test_observe import grant


def member(name, gang, gpus, **spec):
    labels = {"scheduling.x-k8s.io/pod-group": gang, "app": gang}
    return with_meta(pod(name, {"cpu": "1", GPU: str(gpus)}, labels, **spec), ownerReferences=[OWNER])


def test_the_cluster_and_its_snapshot_get_the_same_true_answers(private_plane, cli):
    plane = private_plane()
    api, quota = plane.api, elastic_quota("default", {GPU: "40"}, {})
    api.create_all(map(custom_resource_definition, ("podgroups", "elasticquotas")))
    running = [
        member("broken-0", "broken", 4, nodeName="a"),
        member("broken-1", "broken", 4, nodeName="a", schedulerName="default-scheduler"),
        member("orphan-0", "orphan", 1, nodeName="b"),
        pod("etl", {"cpu": "63"}, nodeName="b"),
    ]
    api.create_all([gpu_node("a", rack="r1"), gpu_node("b", rack="r2"), quota, *running])
    api.create_all([pod_group("broken", 3), pod_group("big", 3), budget("keep", "broken", minAvailable="100%")])
    api.create_all(member(f"big-{i}", "big", 8) for i in range(3))
    for each in running:
        api.patch(each, {"status": {"phase": "Running"}}, "status")
    daemon = plane.start_berth(CONFIG, flags=["--leader-elect"])
    api.wait_for(quota, lambda live: live.get("status", {}).get("used"))
    live = "--kubeconfig", plane.kubeconfig()

    def checks(*source):
        findings = cli.json("doctor", *source, code=1)["findings"]
        return {each["check"]: each["objects"] for each in findings if each["severity"] == "problem"}

    assert "rival-controller" not in checks(*live)
    daemon.terminate()  # It would correct the rival's write, and so take the field back.
    api.create(pod("berth", labels={"app.kubernetes.io/name": "berth"}, nodeName="a", serviceAccountName="default"))
    path = f"{api.path(quota)}/status?fieldManager=controller"
    api.request("PATCH", path, {"status": {"used": {GPU: "0"}}}, "application/merge-patch+json")
    cli.run("snapshot", snapshot := cli.folder / "cluster.json", *live)
    expected = {
        "broken-gang": ["PodGroup/default/broken", "Pod/default/broken-0", "Pod/default/broken-1"],
        "mixed-schedulers": ["PodGroup/default/broken", "Pod/default/broken-0", "Pod/default/broken-1"],
        "missing-podgroup": ["PodGroup/default/orphan", "Pod/default/orphan-0"],
        "never-fits": ["PodGroup/default/big"],
        "stranded-gpus": ["Node/b"],
        "quota-mins": ["ElasticQuota/default/default"],
        "rival-controller": ["ElasticQuota/default/default"],
    }
    for source in live, ("--snapshot", snapshot):
        found = checks(*source)
        assert {check: found.get(check) for check in expected} == expected
        assert cli.json("simulate", "--like", "a", *source)["nodesNeeded"]["count"] == 3
        drain = cli.json("simulate", "--drain", "rack in (r1)", *source)["drain"]
        assert [(each["gang"], each["startsAgain"]) for each in drain["brokenGangs"]] == [("default/broken", False)]
        assert [(each["budget"], each["blocks"]) for each in drain["budgets"]] == [("default/keep", True)]

    rules = [{"apiGroups": [""], "resources": ["pods", "nodes"], "verbs": ["get", "list"]}]
    role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "pods-only"}}
    api.create(role | {"rules": rules})
    grant(api, "pods-only", "viewer")
    limited = plane.kubeconfig(plane.service_account_token("viewer"))
    assert "missing-podgroup" not in checks("--kubeconfig", limited)
