"""Which members that have ended count towards minMember, and what a PodGroup's status says."""

import pytest

from scheduler.batch.gangs import gangs_of
from scheduler.batch.standing import status_of_group
from scheduler.sdk import POD
from scheduler.testing import node
from tests.batch.scenes import batch, members, placed, pod_group

EVICTED = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}


def at(minute):
    return f"2026-01-01T00:{minute:02}:00Z"


def member(i, made, owner="", phase="", started=None, conditions=(), **meta):
    (obj,) = members("g", [3], first=i, on="a" if phase else ())
    owners = [{"kind": "Job", "name": owner, "uid": owner, "controller": True}] if owner else []
    obj["metadata"] |= {"creationTimestamp": at(made), "ownerReferences": owners, **meta}
    bound = [{"type": "PodScheduled", "status": "True", "lastTransitionTime": at(started or made)}]
    return obj | {"status": {"phase": phase, "conditions": [*bound, *conditions]}} if phase else obj


def done(i, made, owner="", **more):
    return member(i, made, owner, "Succeeded", **more)


def group(made=10):
    obj = pod_group("g", 2)
    obj["metadata"]["creationTimestamp"] = at(made)
    return obj


CASES = {
    "a Job's last retry": ([done(0, 10, "job")], "job", True),
    "a Job's later wave": ([done(0, 10, "job"), done(1, 10, "job")], "job", True),
    "a retry by hand": ([done(0, 10)], "", True),
    "made before its PodGroup, and started after": ([done(0, 5, "job", started=11)], "job", True),
    "a spare that was made with the run": ([done(0, 20), done(1, 20)], "", True),
    "a retry in the second run": ([done(0, 10), done(1, 10), done(2, 15)], "", True),
    "another Job": ([done(0, 10, "earlier")], "job", False),
    "no owner and a Job": ([done(0, 10)], "job", False),
    "a Job and no owner": ([done(0, 10, "job")], "", False),
    "an earlier PodGroup": ([done(0, 5)], "", False),
    "an earlier PodGroup of the same owner": ([done(0, 5, "job")], "job", False),
    "a whole earlier run of this PodGroup": ([done(0, 10), done(1, 10)], "", False),
    "two whole earlier runs": ([done(0, 10), done(1, 10), done(2, 15), done(3, 15)], "", False),
    "failed": ([member(0, 10, "job", "Failed")], "job", False),
    "deleted, with an exit code of 0": ([done(0, 10, "job", deletionTimestamp=at(11))], "job", False),
    "evicted, with an exit code of 0": ([done(0, 10, "job", conditions=[EVICTED])], "job", False),
    "nearly evicted": ([done(0, 10, "job", conditions=[EVICTED | {"status": "False"}])], "job", True),
}


@pytest.mark.parametrize(("ended", "owner", "starts"), CASES.values(), ids=CASES)
def test_a_member_starts_alone_only_if_the_rest_of_its_own_run_is_done(ended, owner, starts):
    cluster = batch(node("a"), group(), *ended, member(9, 20, owner)).run()
    assert cluster.node_of("g9") == ("a" if starts else None)
    assert cluster.engine.roster.waiting_gangs() == ({} if starts else {"default/g": 2})


def test_the_end_of_a_member_wakes_its_gang_and_its_deletion_takes_that_back():
    cluster = batch(group(), member(9, 20, "job")).run()
    assert cluster.add(done(0, 10, "job")).run().message_of("g9").startswith("gang default/g needs 1 more Pod(s)")
    assert "waits for more" in cluster.delete("g0").add(node("a")).run().message_of("g9")


def test_a_member_that_one_watch_shows_ended_and_the_other_running_counts_once():
    cluster = batch(node("a", {"cpu": "9"}), pod_group("g", 3), member(0, 10, "job", "Running"))
    cluster.engine.kinds.pop(0)  # The watch of Pods lags.
    cluster.patch("g0", {"status": {"phase": "Succeeded"}})
    cluster.engine.kinds.insert(0, POD)
    assert placed(cluster.add(member(1, 20, "job")).run(), "g") == ["a"]


@pytest.mark.parametrize(
    ("phases", "expected"),
    [
        ([""], ("Pending", 0, 0, 0)),
        (["", "Running"], ("Scheduling", 1, 0, 0)),
        (["Succeeded", "Running"], ("Running", 1, 1, 0)),
        (["Succeeded", "Succeeded", "Failed"], ("Finished", 0, 2, 1)),
        (["Succeeded", "Failed"], ("Failed", 0, 1, 1)),
        (["", "Failed"], ("Scheduling", 0, 0, 1)),
        (["Failed"], ("Failed", 0, 0, 1)),
        (["Running", "Failed"], ("Failed", 1, 0, 1)),
        (["Running", "Failed", "Running"], ("Running", 2, 0, 1)),
        (["Succeeded", "Succeeded", "Running"], ("Finished", 1, 2, 0)),
    ],
)
def test_the_status_counts_this_podgroups_members(phases, expected):
    cluster = batch(group(), done(9, 5), *(member(i, 10, phase=each) for i, each in enumerate(phases))).cluster
    gangs = gangs_of(cluster)
    (stored,) = map(gangs.groups.holding, gangs.by_key)
    assert status_of_group(cluster, gangs, stored, "") == dict(
        zip(("phase", "running", "succeeded", "failed"), expected, strict=True)
    )


def test_members_of_one_run_may_be_made_one_after_another():
    whole = group()
    whole["spec"]["minMember"] = 3
    assert batch(node("a"), whole, done(0, 10), done(1, 12), member(9, 20)).run().node_of("g9") == "a"


@pytest.mark.parametrize(("leftover", "new"), [({"deletionTimestamp": at(11)}, 1), ({}, 2)])
def test_what_an_earlier_job_has_left_pending_does_not_revive_its_run(leftover, new):
    stuck = member(1, 10, "earlier", **leftover)
    stuck["spec"]["nodeSelector"] = {"no": "such"}
    pods = [member(2 + i, 20, "job") for i in range(new)]
    assert not batch(node("a"), group(), done(0, 10, "earlier"), stuck, *pods).run().cluster.pods
