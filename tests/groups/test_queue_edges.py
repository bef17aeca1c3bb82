"""Volcano's Queues in trees, on cordoned nodes, and at the ends of jobs."""

import pytest

from tests.groups.builders import queue, volcano_group, volcano_pods
from tests.groups.test_volcano import cluster_of, gpus, queued
from tests.sharing.cluster import nodes


@pytest.mark.parametrize(
    "outage", [{"unschedulable": True}, {"taints": [{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]}]
)
def test_a_node_that_is_out_of_service_meets_no_guarantee(outage):
    well, out = nodes(2)
    queues = queue("x"), queue("y", guarantee={"resource": gpus(3)})
    cluster = cluster_of(well, out | {"spec": outage}, *queues, *queued("a", 16, "x"))
    assert len(cluster.running()) == 5
    assert len(cluster.add(out).run().running()) == 13


@pytest.mark.parametrize(("parent", "evicted"), [("", 0), ("all", 1)])
def test_a_parent_that_is_not_reclaimable_protects_its_children_from_outsiders(parent, evicted):
    queues = queue("all", reclaimable=False), queue("x", parent="all"), queue("y", parent=parent, deserved=gpus(1))
    assert len(cluster_of(*nodes(1), *queues, *queued("a", 8, "x")).add(*queued("b", 1, "y")).run().evicted) == evicted


@pytest.mark.parametrize(("deserved", "is_told"), [(4, False), (5, True)])
def test_a_parent_is_told_that_only_what_its_children_deserve_is_taken_back(deserved, is_told):
    cluster = cluster_of(queue("all", deserved=gpus(deserved)), queue("x", parent="all", deserved=gpus(4)))
    assert ("beyond its children" in cluster.problems().get(("all", "FieldIgnored"), "")) == is_told


def test_the_last_retry_of_a_job_starts_in_a_closed_queue():
    pods = volcano_pods("g", 3)
    for each in pods:
        each["metadata"]["ownerReferences"] = [{"kind": "Job", "name": "j", "uid": "j", "controller": True}]
    cluster = cluster_of(*nodes(2), queue("q"), volcano_group("g", 2, queue="q"), *pods[:2]).succeed_with("g0")
    assert cluster.end("g1").add(queue("q", "Closed"), pods[2]).run().node_of("g2")


def test_to_delete_a_queue_does_not_lift_its_capability():
    cluster = cluster_of(*nodes(1), queue("q", capability=gpus(2)), *queued("a", 8, "q"))
    assert len(cluster.delete("q", "Queue").run().running()) == 2


def test_a_min_member_of_0_is_still_judged_by_its_min_resources():
    assert cluster_of(*nodes(1), volcano_group("g", 0, minResources=gpus(9)), *volcano_pods("g", 1, 1)).running() == []


def test_a_quota_counts_the_tasks_that_the_minimum_must_have():
    group = volcano_group("g", 2, queue="q", minTaskMember={"ps": 1})
    members = *volcano_pods("g", 2, 1, "worker"), *volcano_pods("g", 1, 4, "ps")
    cluster = cluster_of(*nodes(1), queue("q", capability=gpus(4)), group, *members)
    assert set(cluster.reasons_of.values()) == {"QuotaExceeded"}
