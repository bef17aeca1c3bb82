"""Volcano's Queues in trees, on cordoned nodes, and at the ends of jobs."""

import pytest

from scheduler.batch.quotas import quotas_of
from tests.groups.builders import queue, volcano_group, volcano_pods
from tests.groups.test_volcano import cluster_of, gpus, queued
from tests.integration.support import priority_class
from tests.shapes import GPU
from tests.sharing.cluster import POLICIES, job, nodes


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


def test_an_overcommitted_node_takes_nothing_from_what_is_free_elsewhere():
    queues = queue("x"), queue("y", guarantee={"resource": gpus(3)})
    cluster = cluster_of(*nodes(2), job("over", 12, "n0"), *queues, *queued("a", 8, "x"))
    assert len(cluster.running("a")) == 5


def test_guarantees_add_up_and_a_team_uses_its_own_first():
    own = {name: {"resource": gpus(count)} for name, count in (("x", 2), ("y", 3), ("all", 4))}
    queues = [queue(name, guarantee=own[name], parent="all" * (name == "y")) for name in own]
    quotas = quotas_of(cluster_of(*nodes(1), *queues, queue("z", parent="all"), *queued("a", 1, "y")).cluster)
    teams = "default", "queue:x", "queue:y", "queue:z"
    assert [quotas.set_aside(team, GPU) for team in teams] == [5, 3, 2, 4]


def test_a_queues_terms_are_a_quota():
    terms = {"capability": gpus(4) | {"cpu": "-1"}, "deserved": gpus(1) | {"pods": "3"}, "weight": 0, "parent": "all"}
    cluster = cluster_of(queue("q", guarantee={"resource": gpus(5)}, **terms), queue("root"))
    quota = quotas_of(cluster.cluster).of("queue:q")
    assert (quota.title, quota.weight, quota.parent, quota.is_reclaimable) == ("Queue q", 1, "queue:all", True)
    assert (quota.min, quota.max, quota.set_aside) == ({GPU: 4, "pods": 3}, {GPU: 4, "cpu": 0}, {GPU: 4})
    assert cluster.problems()["q", "InvalidTeam"] == "spec.parent is ignored: there is no Queue 'all'"
    assert list(quotas_of(cluster.delete("q", "Queue").cluster).by_team) == []


def test_root_is_allocated_what_all_queues_are():
    objects = queue("root"), queue("x"), queue("y"), *queued("a", 1, "x"), *queued("b", 2, "y"), job("plain", 4)
    quotas = quotas_of(cluster_of(*nodes(1), *objects).cluster)
    assert quotas.status_of_queue(quotas.stores[1].get("root")) == {"allocated": {GPU: "3", "pods": "3"}}


@pytest.mark.parametrize(
    ("spec", "enabled", "said"),
    [
        ({"capability": gpus(1)}, ["Coscheduling"], "its amounts are ignored without the plugin CapacityScheduling"),
        ({"deserved": gpus(1)}, ["Coscheduling"], "its amounts are ignored without the plugin CapacityScheduling"),
        ({"weight": 2}, POLICIES, None),
        ({"affinity": {"a": 1}}, POLICIES, "spec.affinity is ignored: give the Pods a nodeSelector"),
        (
            {"guarantee": {"resource": {"gpu.deviceclass.resource.k8s.io/devices": "1"}}},
            POLICIES,
            "DRA devices in spec.guarantee are not set aside",
        ),
    ],
)
def test_what_a_queue_is_told(spec, enabled, said):
    assert cluster_of(queue("q", **spec), enabled=enabled).problems().get(("q", "FieldIgnored")) == said


def test_a_system_class_is_named_as_such_and_a_class_may_forbid_preemption():
    groups = volcano_group("g", 1, priorityClassName="system"), volcano_group("h", 1, priorityClassName="calm")
    classes = priority_class("system", 10**9 + 1), priority_class("calm", 10**9, preemptionPolicy="Never")
    cluster = cluster_of(*nodes(1), job("low", 8, "n0"), *groups, *classes, *volcano_pods("h", 1))
    said = "spec.priorityClassName is ignored: the PriorityClass system is for the system"
    (member,) = cluster.engine.queue.members.values()
    assert (cluster.problems(), cluster.evicted, member.pod.priority) == ({("g", "FieldIgnored"): said}, [], 10**9)


def test_min_resources_at_the_capability_are_let_in():
    cluster = cluster_of(
        queue("q", capability=gpus(8)), volcano_group("g", 1, queue="q", minResources=gpus(8) | {"cpu": "9"})
    )
    assert cluster.status("g") == {"phase": "Inqueue"}


def test_a_pod_with_no_group_counts_in_the_queue_that_it_names():
    named = [job(name, 1, annotations={"scheduling.volcano.sh/queue-name": "q"}) for name in "ab"]
    assert cluster_of(*nodes(1), queue("q", capability=gpus(1)), *named).running() == ["a"]


def test_a_gated_or_leaving_members_condition_is_not_the_groups():
    pods = volcano_pods("g", 2, schedulingGates=[{"name": "wait"}])
    condition = {"type": "PodScheduled", "status": "False", "reason": "SchedulingGated", "message": "gated"}
    pods[0]["status"] = {"conditions": [condition]}
    assert cluster_of(*nodes(1), volcano_group("g", 2), *pods).status("g") == {"phase": "Inqueue"}


def test_a_member_that_is_only_assumed_does_not_make_its_group_running():
    cluster = cluster_of(*nodes(1), volcano_group("g", 1)).add(*volcano_pods("g", 1))
    (bind,) = cluster.steps()
    assert cluster.status("g")["phase"] == "Inqueue"
    cluster.succeed(bind)
    assert cluster.status("g")["phase"] == "Running"
