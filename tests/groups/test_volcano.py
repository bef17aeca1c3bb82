"""Volcano's PodGroups as gangs, and its Queues as teams."""

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from scheduler.batch.quotas import quotas_of
from tests.groups.builders import cluster_of as any_cluster
from tests.groups.builders import queue, volcano_group, volcano_pods
from tests.integration.support import priority_class
from tests.shapes import GPU
from tests.sharing.cluster import POLICIES, job, nodes, team


def cluster_of(*objects, **options):
    return any_cluster(*objects, volcano=True, **options)


def gpus(count):
    return {GPU: str(count)}


def queued(name, count, of, each=1, **more):
    """A job whose Pods start one by one."""
    return [volcano_group(name, 1, queue=of, namespace=name), *volcano_pods(name, count, each, namespace=name, **more)]


def test_a_group_goes_from_inqueue_with_no_pods_to_completed():
    cluster = cluster_of(*nodes(1), volcano_group("g", 2))
    assert cluster.status("g") == {"phase": "Inqueue"}
    cluster.add(*volcano_pods("g", 2)).run()
    assert (cluster.running(), cluster.conditions("g")) == ([], {"Unschedulable": ("True", "NotEnoughResources")})
    cluster.add(*nodes(2)).run().patch("g0", {"status": {"phase": "Running"}})
    status = cluster.status("g")
    assert (status["phase"], status["running"], list(cluster.conditions("g"))) == ("Running", 1, ["Scheduled"])
    status = cluster.succeed_with("g0", "g1").status("g")
    assert (status["phase"], status["succeeded"], "running" in status) == ("Completed", 2, False)
    assert cluster.end("g0", "g1").status("g") == {"phase": "Completed"}


def test_a_group_whose_members_have_all_failed_is_completed():
    cluster = cluster_of(*nodes(2), volcano_group("g", 2), *volcano_pods("g", 2))
    assert cluster.patch("g0", {"status": {"phase": "Failed"}}).status("g")["phase"] == "Inqueue"
    assert cluster.patch("g1", {"status": {"phase": "Failed"}}).status("g")["phase"] == "Completed"


def test_a_gang_that_cannot_replace_a_member_is_unknown():
    cluster = cluster_of(*nodes(2), volcano_group("g", 2), *volcano_pods("g", 2))
    cluster.patch("g0", {"status": {"phase": "Running"}}).delete(cluster.node_of("g1"), "Node").delete("g1")
    assert cluster.add(*volcano_pods("g", 1, first=2)).run().status("g")["phase"] == "Unknown"


def test_without_the_arg_its_pods_go_singly_and_are_told():
    cluster = any_cluster(*nodes(1), volcano_group("g", 2), *volcano_pods("g", 2))
    assert [kind for kind in cluster.engine.kinds if "volcano" in kind.api_version] == []
    assert len(cluster.running()) == 1
    assert cluster.notes[0][1:] == (
        "FieldIgnored",
        "Its Volcano PodGroup and Queue are ignored without Coscheduling's replaceVolcano",
    )


@pytest.mark.parametrize(
    ("before", "said"),
    [
        ([], "the Queue q does not exist"),
        ([queue("q", "Closed")], "the Queue q is closed"),
        ([queue("q", "Closing")], "the Queue q is closed"),
        ([queue("q", capability=gpus(4))], f"8 {GPU}, and Queue q has a max of 4"),
    ],
)
def test_its_queue_keeps_it_pending_until_that_changes(before, said):
    cluster = cluster_of(*nodes(1), *before, volcano_group("g", 1, queue="q", minResources=gpus(8)))
    status = cluster.status("g")
    assert status["phase"] == "Pending" and said in status["conditions"][0]["message"]
    assert cluster.add(*volcano_pods("g", 1)).run().reasons_of == {"g0": "QuotaExceeded"}
    assert cluster.add(queue("q")).run().status("g")["phase"] == "Running"


def test_a_job_that_has_begun_may_finish_in_a_closed_queue():
    cluster = cluster_of(*nodes(2), queue("q"), *queued("a", 1, "q")).add(queue("q", "Closing"))
    alone = job("alone", 1, annotations={"scheduling.volcano.sh/queue-name": "q"})
    cluster.add(*volcano_pods("a", 1, first=1, namespace="a"), alone).run()
    assert cluster.running() == ["a0", "a1"]
    assert cluster.add(queue("q")).run().node_of("alone")


def test_a_capability_holds_across_namespaces_and_for_children():
    queues = queue("all", capability=gpus(3), parent="root"), queue("x", parent="all"), queue("y", parent="all")
    cluster = cluster_of(*nodes(1), *queues, *queued("a", 2, "x")).add(*queued("b", 2, "y")).run()
    assert cluster.running() == ["a0", "a1", "b0"]
    assert f"Queue all has 3 of its max 3 {GPU} in use with its teams" in cluster.messages["b1"]
    quotas = quotas_of(cluster.cluster)
    assert quotas.status_of_queue(quotas.stores[1].get("all")) == {"allocated": {"pods": "3", GPU: "3"}}
    assert cluster.end("a0").node_of("b1")


@settings(max_examples=25, deadline=None, database=None)
@seed(0)
@given(st.permutations([queue("q", capability=gpus(2)), *queued("a", 2, "q", on="n0"), *nodes(1)]))
def test_running_pods_count_in_their_queue_whatever_is_seen_first(objects):
    cluster = cluster_of()
    for each in objects:
        cluster.add(each).run()
    assert cluster.add(*queued("b", 1, "q")).run().running("b") == []
    assert cluster.add(queue("other"), volcano_group("a", 1, "a", queue="other")).run().running("b") == ["b0"]


def test_a_queue_is_no_way_round_an_elastic_quota():
    cluster = cluster_of(*nodes(1), queue("q"), team("a", most=1), *queued("a", 2, "q"))
    assert cluster.running() == ["a0"]
    assert "ElasticQuota, and not in the Queue q" in cluster.problems()["a", "FieldIgnored"]
    assert cluster.delete("a", "ElasticQuota").run().running() == ["a0", "a1"]


@pytest.mark.parametrize(("reclaimable", "evicted"), [(True, 3), (False, 0)])
def test_what_is_deserved_is_taken_back_if_the_borrower_is_reclaimable(reclaimable, evicted):
    queues = queue("x", reclaimable=reclaimable), queue("y", deserved=gpus(3))
    cluster = cluster_of(*nodes(1), *queues, *queued("a", 8, "x")).add(*queued("b", 5, "y")).settle()
    assert (len(set(cluster.evicted)), len(cluster.running("b"))) == (evicted, evicted)


@pytest.mark.parametrize(("reclaimable", "shares"), [(True, [2, 6]), (False, [8, 0])])
def test_queues_share_by_weight(reclaimable, shares):
    queues = queue("x", reclaimable=reclaimable), queue("y", weight=3)
    fair = {"enabled": POLICIES, "FairShare": {"minRuntime": "0s", "halfLife": "0s"}}
    cluster = cluster_of(*nodes(1), *queues, *queued("a", 8, "x"), **fair).add(*queued("b", 8, "y"))
    for _ in range(8):
        cluster.settle().advance(2)
    assert [len(cluster.running(name)) for name in "ab"] == shares


def test_a_guarantee_is_not_lent():
    queues = queue("x"), queue("y", guarantee={"resource": gpus(3)})
    cluster = cluster_of(*nodes(1), *queues, *queued("a", 8, "x")).add(job("plain", 1)).run()
    assert len(cluster.running()) == 5
    assert f"beside the 3 {GPU} that Queues set aside" in cluster.messages["plain"]
    assert cluster.add(*queued("b", 2, "y")).run().running("b") == ["b0", "b1"]
    assert len(cluster.end("a0").running()) == 7
    cluster.add(job("urgent", 1, namespace="z", priority=9)).settle()
    assert (bool(cluster.node_of("urgent")), len(cluster.running())) == (True, 7)
    assert len(cluster.add(queue("y")).run().running()) == 8


def test_a_parents_guarantee_is_for_its_children():
    queues = queue("all", guarantee={"resource": gpus(6)}), queue("x", parent="all"), queue("y")
    cluster = cluster_of(*nodes(1), *queues, *queued("b", 8, "y")).add(*queued("a", 8, "x")).run()
    assert [len(cluster.running(name)) for name in "ab"] == [6, 2]


@pytest.mark.parametrize(("value", "evicted"), [(9, ["low"]), (1, []), (2 * 10**9, [])])
def test_a_groups_priority_class_is_that_of_its_pods(value, evicted):
    group = volcano_group("g", 1, priorityClassName="own")
    cluster = cluster_of(*nodes(1), job("low", 8, "n0", priority=5), group, *volcano_pods("g", 1))
    assert "own does not exist" in cluster.problems()["g", "FieldIgnored"]
    assert cluster.add(priority_class("own", value)).run().evicted == evicted
    assert bool(cluster.problems()) == (value > 10**9)


def test_a_groups_priority_also_protects_its_running_pods():
    running = volcano_pods("g", 1, on="n0")
    cluster = cluster_of(*nodes(1), *running, volcano_group("g", 1, priorityClassName="own"), priority_class("own", 9))
    assert cluster.add(job("other", 8, priority=5)).run().evicted == []


TASKS = volcano_group("g", 3, minTaskMember={"ps": 1, "worker": 1})


def test_the_minimum_has_each_task():
    cluster = cluster_of(*nodes(3), TASKS, *volcano_pods("g", 4, task="worker"))
    assert "needs 1 Pod(s) of the task ps, and waits" in cluster.messages["gworker0"]
    assert cluster.add(*volcano_pods("g", 1, 9, task="ps")).run().running() == []
    cluster.delete("gps0").add(*volcano_pods("g", 1, 1, task="ps")).run()
    assert (cluster.running("gps"), len(cluster.running("gworker"))) == (["gps0"], 2)


def test_tasks_hold_where_the_members_must_be_packed():
    sizes = [*nodes(1, 6), *nodes(2, 4)[1:]]
    members = *volcano_pods("g", 3, 3, task="worker"), *volcano_pods("g", 1, 4, task="ps")
    cluster = cluster_of(*sizes, job("x", 0, "n0", cpu=1), TASKS, *members)
    assert (cluster.node_of("gps0"), len(cluster.running("gworker"))) == ("n1", 2)


def test_a_gang_above_its_minimum_does_not_spare_its_only_pod_of_a_task():
    members = *volcano_pods("g", 3, task="worker"), *volcano_pods("g", 1, task="ps")
    cluster = cluster_of(*nodes(4), TASKS, *members)
    pinned = {"kubernetes.io/hostname": cluster.node_of("gps0")}
    assert len(cluster.add(job("urgent", 8, priority=9, nodeSelector=pinned)).run().evicted) == 4


def test_a_task_that_has_run_to_its_end_is_not_waited_for():
    members = *volcano_pods("g", 3, task="worker"), *volcano_pods("g", 1, task="ps")
    cluster = cluster_of(*nodes(4), TASKS, *members).succeed_with("gps0")
    assert cluster.add(*volcano_pods("g", 1, task="worker", first=3)).run().node_of("gworker3")


def test_no_field_is_ignored_in_silence():
    group = volcano_group(
        "g", 1, annotations={"sla-waiting-time": "1h"}, minTaskMember={"a": 2}, networkTopology={"mode": "hard"}
    )
    (member,) = volcano_pods("g", 1)
    member["metadata"]["annotations"]["volcano.sh/preemptable"] = "false"
    queues = [
        queue("q", weight=2, priority=1, dequeueStrategy="fifo", parent="gone", deserved=gpus(2), capability=gpus(1)),
        queue("plain", weight=1, dequeueStrategy="traverse", reclaimable=True, guarantee={}, parent="root"),
        queue("root", capability=gpus(1)),
    ]
    cluster = cluster_of(group, member, *queues)
    assert {key: [each.split(":")[0] for each in text.split("; ")] for key, text in cluster.problems().items()} == {
        ("g", "FieldIgnored"): [
            "spec.networkTopology is ignored",
            "the annotation sla-waiting-time is ignored",
            "spec.minTaskMember is ignored, as in Volcano",
        ],
        ("q", "FieldIgnored"): [
            "spec.priority is ignored",
            "spec.dequeueStrategy is ignored",
            "spec.weight is ignored without the plugin FairShare",
        ],
        ("q", "InvalidTeam"): ["spec.parent is ignored"],
        ("q", "ContradictoryQuota"): [f"min {GPU} is 2, above max 1", "min is read as 1"],
        ("root", "FieldIgnored"): ["its amounts are ignored"],
    }
    assert cluster.notes == [("g0", "FieldIgnored", "These annotations are ignored: volcano.sh/preemptable")]


@pytest.mark.parametrize("enabled", [("CapacityScheduling", "Coscheduling"), ("Coscheduling", "CapacityScheduling")])
def test_the_order_of_the_plugins_does_not_matter(enabled):
    cluster = cluster_of(*nodes(1), queue("q", capability=gpus(1)), *queued("a", 2, "q"), enabled=enabled)
    assert cluster.running() == ["a0"]
