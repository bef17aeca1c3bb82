"""A Pod that can now fit is retried through a real watch, long before the five-minute safety net."""

from tests.integration.support import node, pod, wait_bound, wait_pending

HOST = "kubernetes.io/hostname"
TAINT = {"key": "reserved", "effect": "NoSchedule"}


def test_each_kind_of_change_wakes_the_pod_that_it_helps(api, berth):
    """One daemon serves all the cases, each of which has a node of its own."""

    def on(name, requests=None, **spec):
        return pod(name, requests, nodeSelector={HOST: name}, **spec)

    def beside(app):
        return {
            "requiredDuringSchedulingIgnoredDuringExecution": [
                {"labelSelector": {"matchLabels": app}, "topologyKey": HOST}
            ]
        }

    def blocker(name):
        return api.create(pod(f"on-{name}", {"cpu": "4"}, {"app": name}, nodeName=name))

    def tolerate(waiting):
        # The API server adds tolerations of its own, and lets none be removed.
        api.patch(waiting, {"spec": {"tolerations": [*api.get(waiting)["spec"].get("tolerations", ()), TAINT]}})

    names = ("labelled", "grown", "deleted", "finished", "joined", "relabelled", "ungated")
    api.create_all(node(name) for name in names)
    api.create_all([node("untainted", taints=[TAINT]), node("tolerated", taints=[TAINT])])
    api.create(node("uncordoned", unschedulable=True))
    deleted, finished, relabelled = blocker("deleted"), blocker("finished"), blocker("relabelled")
    cases = [
        (on("added"), lambda: api.create(node("added"))),
        (
            pod("labelled", nodeSelector={"disk": "ssd"}),
            lambda: api.patch(node("labelled"), {"metadata": {"labels": {"disk": "ssd"}}}),
        ),
        (on("untainted"), lambda: api.patch(node("untainted"), {"spec": {"taints": None}})),
        (on("uncordoned"), lambda: api.patch(node("uncordoned"), {"spec": {"unschedulable": None}})),
        (
            on("grown", {"cpu": "8"}),
            lambda: api.patch(node("grown"), {"status": {"allocatable": {"cpu": "8"}}}, "status"),
        ),
        (on("deleted", {"cpu": "1"}), lambda: api.delete(deleted)),
        (on("finished", {"cpu": "1"}), lambda: api.patch(finished, {"status": {"phase": "Succeeded"}}, "status")),
        (on("tolerated"), lambda: tolerate(pod("tolerated"))),
        (
            on("joined", affinity={"podAffinity": beside({"app": "joined"})}),
            lambda: api.create(pod("friend", labels={"app": "joined"}, nodeSelector={HOST: "joined"})),
        ),
        (
            on("relabelled", affinity={"podAntiAffinity": beside({"app": "relabelled"})}),
            lambda: api.patch(relabelled, {"metadata": {"labels": {"app": "other"}}}),
        ),
    ]
    gated = on("ungated", schedulingGates=[{"name": "example.com/hold"}])
    cases.append((gated, lambda: api.patch(gated, {"spec": {"schedulingGates": None}})))
    api.create_all(waiting for waiting, _ in cases)
    berth()

    for waiting, _ in cases:
        wait_pending(api, waiting)
    for waiting, change in cases:
        assert "nodeName" not in api.get(waiting)["spec"]
        change()
        assert wait_bound(api, waiting) == waiting["metadata"]["name"]
