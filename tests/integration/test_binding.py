"""What `berth run` writes to a real API server."""

import json
import socket

from tests.integration.support import events, node, pod, priority_class, wait_bound, wait_event, wait_for, wait_pending


def test_a_pod_is_bound_and_gets_its_event_and_other_schedulers_pods_count(api, berth):
    api.create_all([node("taken"), node("free")])
    api.create(pod("theirs-bound", {"cpu": "3"}, schedulerName="other", nodeName="taken"))
    theirs = api.create(pod("theirs", schedulerName="other"))
    web = api.create(pod("web", {"cpu": "2"}))
    daemon = berth(flags=["-v=2", "--logging-format=json"])

    assert wait_bound(api, "web") == "free"
    event = wait_event(api, "web", "Scheduled")
    assert (event["type"], event["action"], event["reportingController"]) == ("Normal", "Binding", "berth")
    assert event["note"] == "Successfully assigned default/web to free"
    assert event["reportingInstance"] == f"berth-{socket.gethostname()}"
    assert event["regarding"]["uid"] == web["metadata"]["uid"]
    assert api.get(theirs) == theirs
    assert not events(api, "theirs")
    assert daemon.terminate() == 0
    entries = [json.loads(line) for line in daemon.log().splitlines()]
    assert {entry["level"] for entry in entries} == {"info"}
    assert [(entry["pod"], entry["node"]) for entry in entries if "pod" in entry] == [("default/web", "free")]


def test_a_pod_that_fits_nowhere_says_why_in_its_condition_and_an_event(api, berth):
    api.create_all([node("small"), node("tainted", {"cpu": "16"}, taints=[{"key": "a", "effect": "NoSchedule"}])])
    large = api.create(pod("large", {"cpu": "8"}))
    berth()

    message = wait_pending(api, "large")
    assert message == (
        "0/2 nodes are available: 1 Insufficient cpu, 1 node(s) had untolerated taint(s). "
        "preemption: 0/2 nodes are available: 2 Preemption is not helpful for scheduling."
    )
    (condition,) = api.get(large)["status"]["conditions"]
    assert (condition["reason"], condition["observedGeneration"]) == ("Unschedulable", 1)
    event = wait_event(api, "large", "FailedScheduling")
    assert (event["type"], event["action"], event["note"]) == ("Warning", "Scheduling", message)


def test_a_backlog_fills_the_cluster_exactly_in_order_of_priority_and_every_event_outlives_sigterm(api, berth):
    api.create(priority_class("high", 10, preemptionPolicy="Never"))
    api.create_all(node(f"n{i}") for i in range(60))
    api.create_all(pod(f"low-{i}", {"cpu": "1"}) for i in range(10))
    api.create_all(pod(f"high-{i}", {"cpu": "1"}, priorityClassName="high") for i in range(240))
    daemon = berth()

    def bound():
        return api.items("/api/v1/pods?fieldSelector=spec.nodeName!%3D")

    wait_for(lambda: len(bound()) >= 240, every=0.2)
    assert daemon.terminate() == 0
    assert sorted(each["spec"]["nodeName"] for each in bound()) == sorted([f"n{i}" for i in range(60)] * 4)
    assert all(each["metadata"]["name"].startswith("high-") for each in bound())
    assert len(events(api, reason="Scheduled")) == 240


def test_a_victim_is_marked_and_deleted_and_the_preemptor_waits_for_it(api, berth):
    api.create_all([priority_class("high", 10), node("only")])
    victim = api.create(pod("victim", {"cpu": "3"}, nodeName="only"))
    urgent = api.create(pod("urgent", {"cpu": "3"}, priorityClassName="high"))
    berth()

    event = wait_event(api, "victim", "Preempted")
    assert event["note"] == f"Preempted by pod {urgent['metadata']['uid']} on node only"
    marked = api.get(victim)
    (condition,) = marked["status"]["conditions"]
    assert (condition["type"], condition["reason"]) == ("DisruptionTarget", "PreemptionByScheduler")
    assert condition["message"] == "berth: preempting to accommodate a higher priority pod"
    assert marked["metadata"]["deletionTimestamp"]
    assert "nodeName" not in api.wait_for(urgent, lambda live: live["status"].get("nominatedNodeName"))["spec"]
    api.delete(victim)
    assert wait_bound(api, "urgent") == "only"
