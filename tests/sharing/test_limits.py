import pytest

from scheduler.batch.limits import KUEUE_LABEL
from tests.sharing.cluster import EPOCH, HOUR, GpuCluster, gang, job, nodes, stamp
from tests.sharing.test_reservations import cluster_of, halves

RUNTIME, PROMISE = "berth/max-runtime", "berth/backfilled-for"


def owned(name, deadline=None, started=None, labels=None, **more):
    owner = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "j", "namespace": "default", "uid": "j"}}
    owner["metadata"]["labels"] = labels or {}
    owner |= {"spec": {"activeDeadlineSeconds": deadline} if deadline else {}, "status": {"startTime": started}}
    made = job(name, 1, **more)
    made["metadata"]["ownerReferences"] = [{"kind": "Job", "name": "j", "uid": "j", "controller": True}]
    return [owner, made]


def in_a_group(seconds):
    group, made = gang("p", 1, gpus=1)
    group["metadata"]["annotations"][RUNTIME] = f"{seconds}s"
    return [group, made]


LIMITS = {
    "the Pod's deadline": (lambda s: [job("p0", 1, limit=s)], False),
    "the Job's deadline": (lambda s: owned("p0", s + 500, stamp(EPOCH - 500)), False),
    "the Pod's annotation": (lambda s: [job("p0", 1, annotations={RUNTIME: f"{s}s"})], True),
    "plain seconds": (lambda s: [job("p0", 1, annotations={RUNTIME: f" {s}"})], True),
    "the PodGroup's annotation": (in_a_group, True),
    "Kueue's label on the Pod": (lambda s: [job("p0", 1, labels={KUEUE_LABEL: str(s)})], True),
    "Kueue's label on the Job": (lambda s: owned("p0", labels={KUEUE_LABEL: str(s)}), True),
    "the shortest of two": (lambda s: [job("p0", 1, limit=9 * HOUR, annotations={RUNTIME: f"{s}s"})], True),
}


@pytest.mark.parametrize("source", LIMITS)
def test_only_what_ends_in_time_fills_in_and_berth_enforces_what_nobody_else_does(source):
    make, is_berths = LIMITS[source]
    assert cluster_of(*halves(HOUR)).add(*make(HOUR + 1)).run().running("p") == []
    cluster = cluster_of(*halves(HOUR)).add(*make(HOUR)).run()
    assert cluster.running("p") == ["p0"]
    assert cluster.advance(HOUR - 1).evicted == []
    assert cluster.advance(2).evicted == ["p0"] * is_berths


def test_the_grace_period_counts():
    late = job("p", 1, limit=HOUR - 10, terminationGracePeriodSeconds=11)
    assert cluster_of(*halves(HOUR)).add(late).run().running("p") == []


def test_a_pod_that_was_not_backfilled_may_run_past_its_annotation():
    cluster = cluster_of(*nodes(1), job("p", 1, annotations={RUNTIME: "1m"}))
    assert (cluster.advance(HOUR).evicted, cluster.running()) == ([], ["p"])


def test_neither_a_new_leader_nor_a_longer_annotation_lets_it_overstay_and_its_gang_goes_with_it():
    cluster = cluster_of(*halves(HOUR)).add(*gang("p", 2, gpus=4, annotations={RUNTIME: "30m"})).run()
    assert cluster.objects["Pod", "p0"]["metadata"]["annotations"][PROMISE] == "30m0s"
    cluster.patch("p0", {"metadata": {"annotations": {RUNTIME: "30h"}}})
    cluster.patch("p1", {"metadata": {"annotations": {PROMISE: None}}})
    assert cluster.restarted().run().advance(1801).evicted == ["p0", "p1"]


def test_a_failed_eviction_is_tried_again():
    class Refusing(GpuCluster):
        refusals = 1

        async def expel(self, work):
            self.refusals -= 1
            if self.refusals >= 0:
                raise OSError("refused")
            await super().expel(work)

    cluster = Refusing(*nodes(1), job("p", 1, "n0", annotations={PROMISE: "1m"}), config=cluster_of().config)
    assert (cluster.advance(61).evicted[:], cluster.advance(31).evicted) == ([], ["p"])
    assert cluster.engine.stats.policy_evictions == {("BackfillOverstayed",): 1}


def test_a_limit_that_has_long_passed_gives_no_estimate():
    cluster = cluster_of(*nodes(1), job("a", 8, "n0", annotations={RUNTIME: "1h"}), job("big", 8))
    assert stamp(EPOCH + HOUR) in cluster.messages["big"]
    assert "Pods with no time limit are in its way" in cluster.advance(HOUR + 62).messages["big"]


def test_a_job_that_is_seen_after_its_pod_or_is_changed_counts_from_then_on():
    owner, made = owned("p", 600)
    cluster = cluster_of(*halves(HOUR)).add(made).run()
    assert (cluster.running("p"), cluster.add(owner).run().running("p")) == ([], ["p"])
    cluster.patch("j", {"spec": {"activeDeadlineSeconds": 5 * HOUR}}, "Job").run()
    assert stamp(EPOCH + 5 * HOUR) in cluster.messages["g0"]


@pytest.mark.parametrize("text", ["soon", "2d", "-1h", "0", "9" * 400])
def test_a_limit_that_cannot_be_read_is_none_and_the_pod_is_told(text):
    cluster = cluster_of(*halves(HOUR)).add(job("p", 1, annotations={RUNTIME: text})).run()
    assert f"the annotation {RUNTIME} is ignored: " in cluster.messages["p"]
    assert len(cluster.messages["p"]) < 600


def test_a_jobs_deadline_of_one_second_is_one():
    assert cluster_of(*halves(HOUR)).add(*owned("p0", 1)).run().running("p") == ["p0"]


def test_a_pod_that_is_kept_out_wakes_only_for_a_new_limit_of_its_own_job():
    owner, made = owned("p0", 2 * HOUR)
    cluster = cluster_of(*halves(HOUR)).add(owner, made).run()
    other = owner | {"metadata": {"name": "other", "namespace": "default", "uid": "other"}}
    assert cluster.add(other, owner).run().attempts("p0") == 1
    assert cluster.add(owned("p0", 60)[0]).run().running("p") == ["p0"]
