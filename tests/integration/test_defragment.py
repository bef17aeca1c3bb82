import json

from tests.integration.support import events, wait_bound, wait_event, wait_for, wait_pending
from tests.placement.test_defragment import AT_ONCE, replica
from tests.sharing.cluster import config, job, nodes

CONFIG = config(["Defragment"], Defragment=AT_ONCE)


def replica_set(name, replicas):
    template, labels = replica("a", 2), {"app": name}
    meta = {"labels": labels, "annotations": template["metadata"]["annotations"]}
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}}
    spec["template"] = {"metadata": meta, "spec": template["spec"]}
    return {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": name}, "spec": spec}


def budget(name, app):
    spec = {"selector": {"matchLabels": {"app": app}}, "maxUnavailable": 1}
    return {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name}, "spec": spec}


def replicas(api):
    return [each for each in api.items("/api/v1/pods") if "app" in each["metadata"].get("labels", {})]


def test_a_replica_is_evicted_and_runs_again_on_the_place_that_was_held(plane, api, berth, tmp_path):
    plane.start_controllers("replicaset-controller")
    api.create_all([*nodes(1), replica_set("serve", 1)])
    berth(CONFIG, [f"--audit-log-path={tmp_path / 'audit.log'}"])
    (old,) = wait_for(lambda: replicas(api))
    name = old["metadata"]["name"]
    wait_bound(api, name)
    api.create_all([nodes(2)[1], job("fixed", 4, "n1")])
    assert wait_bound(api, api.create(job("whole", 8))) == "n0"
    (new,) = wait_for(lambda: [each for each in replicas(api) if each["spec"].get("nodeName") == "n1"])
    assert new["metadata"]["annotations"]["berth/moved-from"] == "n0"
    assert wait_event(api, name, "Moved")["note"] == "Moved from n0 to n1, so that Pod default/whole can start"

    def recorded():
        records = map(json.loads, (tmp_path / "audit.log").read_text().splitlines())
        return [record["moves"] for record in records if "moves" in record]

    assert wait_for(recorded) == [[{"pod": f"default/{name}", "from": "n0", "to": "n1"}]]


def test_when_the_api_server_would_refuse_one_eviction_none_is_made(api, berth):
    """It refuses for a Pod under two PodDisruptionBudgets, whatever they allow."""
    running = [replica("a", 2, "n0"), replica("b", 1, "n0", labels={"app": "b"})]
    api.create_all([*nodes(2), job("fixed", 4, "n1"), *running, budget("one", "b"), budget("two", "b")])
    api.patch(running[1], {"status": {"phase": "Running"}}, "status")
    for name in "one", "two":
        api.patch(budget(name, "b"), {"status": {"disruptionsAllowed": 1, "observedGeneration": 1}}, "status")
    daemon, whole = berth(CONFIG), api.create(job("whole", 8))
    wait_for(lambda: "A Pod could not be moved" in daemon.tail(50))
    api.wait_for(whole, lambda live: "conditions" in live["status"] and not live["status"].get("nominatedNodeName"))
    assert wait_bound(api, api.create(job("next", 5))) == "n0"
    assert wait_pending(api, whole, "Insufficient")
    assert ([api.get(each)["spec"]["nodeName"] for each in running], events(api, reason="Moved")) == (["n0"] * 2, [])
