"""What members that have ended mean for the rest of their job."""

import msgspec
import pytest

from scheduler.batch.gangs import gangs_of
from tests.groups.builders import cluster_of, queue, volcano_group, volcano_pods
from tests.shapes import GPU
from tests.sharing.cluster import job, nodes, team


def of_job(uid, *pods):
    for each in pods:
        each["metadata"]["ownerReferences"] = [
            {"apiVersion": "batch/v1", "kind": "Job", "name": uid, "uid": uid, "controller": True}
        ]
    return pods


def with_two_of_three_done(*more):
    """The third has failed a minute later, and is gone."""
    group, pods = volcano_group("g", 3, minResources={GPU: "24"}), of_job("j", *volcano_pods("g", 3))
    cluster = cluster_of(*nodes(3), *more, group, *pods, volcano=True).succeed_with("g0", "g1")
    cluster.clock.elapsed += 60
    return cluster.end("g2")


@pytest.mark.parametrize("quotas", [[], [team("default", most=24)]])
def test_the_last_retry_does_not_wait_for_the_whole_jobs_min_resources(quotas):
    cluster = with_two_of_three_done(*quotas).add(job("x", 8), job("y", 8)).run()
    assert cluster.add(*of_job("j", *volcano_pods("g", 1, first=3))).run().node_of("g3")


def test_nor_is_the_room_of_those_that_have_succeeded_kept_for_it():
    cluster = with_two_of_three_done().add(*of_job("j", *volcano_pods("g", 1, first=3))).run()
    assert cluster.add(job("x", 8), job("y", 8)).run().running() == ["g0", "g1", "g3", "x", "y"]


@pytest.mark.parametrize(("owner", "count", "starts"), [("j", 1, True), ("next", 3, False)])
def test_a_closed_queue_lets_the_last_retry_start_but_not_the_next_job(owner, count, starts):
    cluster = with_two_of_three_done().add(queue("default", "Closed")).run()
    assert bool(cluster.add(*of_job(owner, *volcano_pods("g", count, first=3))).run().node_of("g3")) is starts


def test_the_next_job_in_the_group_waits_for_all_of_them_again():
    cluster = with_two_of_three_done().add(job("x", 8)).run()
    cluster.add(*of_job("next", *volcano_pods("g", 3, gpus=1, first=3))).run()
    assert not cluster.node_of("g3")
    assert cluster.end("x").node_of("g3")


def test_a_worker_is_replaced_without_the_room_of_a_submitter_that_has_succeeded():
    workers, submitter = of_job("ray", *volcano_pods("g", 3)), of_job("submit", *volcano_pods("g", 1, task="s"))
    group = volcano_group("g", 2, minResources={GPU: "24"})
    cluster = cluster_of(*nodes(3), group, *workers[:2], *submitter, volcano=True).succeed_with("gs0")
    assert cluster.add(job("x", 8)).run().end("g1").add(workers[2]).run().node_of("g2")


@pytest.mark.parametrize("is_added_first", [True, False])
def test_a_member_that_gets_the_label_after_its_end_counts_once_until_it_is_deleted(is_added_first):
    """It passes from one watch to the other, and they keep no order."""
    cluster = cluster_of(*nodes(1), volcano_group("g", 1), *volcano_pods("g", 1), volcano=True).succeed_with("g0")
    gangs, uid = gangs_of(cluster.cluster), cluster.objects["Pod", "g0"]["metadata"]["uid"]
    labelled, unlabelled = gangs.groups.ended
    labelled.remove(uid)
    before = unlabelled.by_uid[uid]
    meta = msgspec.structs.replace(before.metadata, labels={"scheduling.x-k8s.io/pod-group": "g"})
    steps = [lambda: unlabelled.remove(uid), lambda: labelled.put(msgspec.structs.replace(before, metadata=meta))]
    for step in reversed(steps) if is_added_first else steps:
        step()
    assert cluster.status("g")["succeeded"] == 1
    labelled.remove(uid)
    assert not cluster.status("g").get("succeeded")
