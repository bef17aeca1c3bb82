import pytest

from scheduler.batch.quotas import quotas_of
from scheduler.objects.membership import GROUP_LABEL
from scheduler.sandbox.builders import elastic_quota, pod_group
from scheduler.sdk import CRITICAL_PRIORITY
from tests.devices import builders as devices
from tests.harness import node
from tests.shapes import GPU
from tests.sharing.cluster import GpuCluster, config, gang, job, jobs, member, nodes, team

DEVICES = f"{devices.device_class()['metadata']['name']}.deviceclass.resource.k8s.io/devices"


def cluster_of(*objects, also=(), **args):
    return GpuCluster(*objects, config=config(("Coscheduling", "CapacityScheduling", *also), **args)).run()


def spark(name, gpus, **more):
    """A driver of one GPU, whose executors are still to come."""
    group = pod_group(name, 1, namespace=more.get("namespace", "default"), minResources={GPU: str(gpus)})
    return group, member(f"{name}-driver", name, 1, **more)


def test_only_what_a_quota_holds_has_the_reason_that_buys_no_node():
    cluster = cluster_of(
        *nodes(1), team("default", most=12), job("a", 8), job("full", 4), job("over", 5), *gang("g", 2)
    )
    assert cluster.reasons_of == {"full": "Unschedulable"} | dict.fromkeys(["over", "g0", "g1"], "QuotaExceeded")
    assert cluster.add(team("default", most=100)).advance(11).reasons_of["g0"] == "Unschedulable"


def claiming(name, claim, **more):
    return job(name, 0, resourceClaims=[{"name": "c", "resourceClaimName": claim}], **more)


def test_a_claim_counts_once_under_its_class():
    stock = node("n"), devices.device_class(), devices.resource_slice("n", 8), *map(devices.claim, "xyz")
    pods = claiming("p0", "x"), claiming("p1", "x"), claiming("p2", "y"), claiming("p3", "z")
    cluster = cluster_of(*stock, elastic_quota("default", {}, {DEVICES: "2"}), *pods)
    assert cluster.running() == ["p0", "p1", "p2"]
    assert f"has 2 of its max 2 {DEVICES} in use, and it needs 1" in cluster.messages["p3"]
    assert (cluster.end("p0").running(), cluster.end("p1").running()) == (["p1", "p2"], ["p2", "p3"])
    assert quotas_of(cluster.cluster).supply(DEVICES) == 8


def test_claims_count_when_they_are_seen_after_their_pods():
    cluster = cluster_of(node("n"), elastic_quota("default", {}, {DEVICES: "2"}), claiming("p", "x", on="n"))
    assert quotas_of(cluster.add(devices.claim("x")).run().cluster).used("default", DEVICES) == 1


def test_drivers_do_not_fill_a_quota():
    cluster = cluster_of(*nodes(1), team("default", most=4), *spark("a", 4), *spark("b", 4), job("other", 1))
    assert cluster.running() == ["a-driver"]
    assert "3 more is kept for jobs' minResources, and it needs 4" in cluster.messages["b-driver"]
    assert len(cluster.add(*(member(f"a-{i}", "a", 1) for i in range(3))).run().running("a")) == 4
    assert cluster.end(*cluster.names("a")).running() == ["b-driver"]


def test_the_older_of_two_begun_jobs_completes_when_there_is_no_longer_enough_for_both():
    cluster = cluster_of(*nodes(2), team("default", most=8), *spark("b", 4)).advance(5).add(*spark("a", 4)).run()
    cluster.add(team("default", most=6), *(member(f"{job}-{i}", job, 1) for i in range(3) for job in "ab")).run()
    assert (len(cluster.running("b")), len(cluster.running("a"))) == (4, 2)


def test_min_resources_may_name_devices():
    stock = node("n"), devices.device_class(), devices.resource_slice("n", 4), *map(devices.claim, "xy")
    job = pod_group("g", 1, minResources={DEVICES: "2"}), claiming("p", "x", labels={GROUP_LABEL: "g"})
    cluster = cluster_of(*stock, elastic_quota("default", {}, {DEVICES: "2"}), *job, claiming("other", "y"))
    assert "in use, 1 more is kept for jobs' minResources" in cluster.messages["other"]


def test_a_job_that_lacks_devices_is_told_that_they_are_not_reserved():
    stock = node("n"), devices.device_class(), devices.resource_slice("n", 1), devices.claim("y", count=2)
    cluster = cluster_of(*stock, claiming("b", "y"), also=["Backfill"]).advance(601)
    assert cluster.messages["b"].endswith("it claims devices through DRA, and those are not reserved.")


def test_nor_the_nodes():
    cluster = cluster_of(*nodes(1), *spark("a", 6), *spark("b", 6), job("two", 2), job("one", 1))
    assert cluster.running() == ["a-driver", "two"]
    assert f"had their {GPU} kept for the minResources of gang default/a" in cluster.messages["one"]
    assert cluster.add(member("a-big", "a", 5)).run().node_of("a-big")


def test_a_higher_priority_may_take_what_is_kept():
    assert cluster_of(*nodes(1), *spark("a", 8)).add(job("urgent", 1, priority=1)).run().node_of("urgent")


@pytest.mark.parametrize("quota", [[], [team("default", most=8)]])
@pytest.mark.parametrize(
    "ending",
    [
        lambda cluster: cluster.advance(1801),
        lambda cluster: cluster.add(member("a-0", "a", 1, nodeSelector={"no": "such"})).run().advance(1801),
        lambda cluster: cluster.delete("a-driver"),
        lambda cluster: cluster.patch("a", {"spec": {"minResources": None}}, "PodGroup"),
        lambda cluster: cluster.add(member("a-0", "a", 1, on="n0")).patch("a-0", {"status": {"phase": "Succeeded"}}),
    ],
)
def test_what_is_kept_is_given_up(quota, ending):
    cluster = cluster_of(*nodes(1), *quota, *spark("a", 8), job("other", 1))
    assert cluster.running() == ["a-driver"]
    assert ending(cluster).run().node_of("other")


def test_min_resources_are_counted_on_the_nodes_that_the_job_may_use():
    pools = nodes(2, labels=lambda i: {"pool": "ab"[i]})
    cluster = cluster_of(*pools, job("old", 4, "n0"), *spark("a", 6, nodeSelector={"pool": "a"}))
    assert (
        f"needs 6 {GPU} for its minResources, and the nodes that it may use have 4 free" in cluster.messages["a-driver"]
    )
    cluster.end("old").add(job("elsewhere", 8)).run()
    assert cluster.running() == ["a-driver", "elsewhere"]


def test_min_resources_reclaim_and_the_victims_replacements_do_not_take_the_room():
    cluster = cluster_of(*nodes(2, 4), team("a", 4), team("b", 4), *jobs("a", 8))
    first, *rest = cluster.add(*spark("b", 3, namespace="b")).run().evicted
    cluster.add(*jobs("a", 3, first=8)).end(first).advance(11).end(*rest).advance(11)
    assert (len(cluster.evicted), len(cluster.running("a")), cluster.running("b")) == (3, 5, ["b-driver"])
    cluster.add(member("b-0", "b", 1, namespace="b"), member("b-1", "b", 1, namespace="b")).run()
    assert (len(cluster.evicted), len(cluster.running("b"))) == (3, 3)


def test_small_pods_do_not_starve_a_job_that_waits_for_its_min_resources():
    cluster = cluster_of(*nodes(1), *jobs("default", 8), also=["Backfill"], Backfill={"reserveAfter": "0s"})
    cluster.add(*spark("a", 4)).run()
    for i in range(4):
        cluster.add(*jobs("default", 1, first=8 + i, limit=10**5)).end(f"default-{i}").advance(11)
    assert cluster.running("a") == ["a-driver"]


def test_a_guarantee_of_gpus_outlasts_borrowed_cpus_but_takes_no_cpus():
    quotas = [elastic_quota(name, {"cpu": "8", GPU: "4"}, {}) for name in "ab"]
    full = *nodes(1), *quotas, *jobs("a", 8, cpu=1), job("etl", 0, cpu=40, namespace="b")
    assert len(cluster_of(*full).add(job("train", 2, cpu=1, namespace="b")).run().evicted) == 2
    assert cluster_of(*full).add(job("train", 2, cpu=18, namespace="b")).run().evicted == []


@pytest.mark.parametrize("urgent", [[job("u0", 4, priority=1)], gang("u", 2, gpus=2, priority=1)])
def test_a_team_at_its_max_evicts_its_own_on_several_nodes_once_and_no_more_than_it_must(urgent):
    low = [job(f"low{i}", 1, f"n{i}") for i in range(6)]
    cluster = cluster_of(*nodes(6), team("default", most=6), *low, job("theirs", 1, "n0", namespace="x"), *urgent)
    assert len(cluster.evicted) == 4
    for name in cluster.evicted[:]:
        assert cluster.running("u") == []
        cluster.end(name).advance(11)
    assert (len(cluster.running("low")), len(cluster.evicted), bool(cluster.node_of("u0"))) == (2, 4, True)


def test_it_evicts_nobody_if_it_would_still_have_no_node_or_may_not_preempt():
    low = [job(f"low{i}", 2, f"n{i}") for i in range(2)]
    for urgent in job("u", 4, priority=1, nodeSelector={"a": "b"}), job("u", 4, priority=1, preemptionPolicy="Never"):
        assert cluster_of(*nodes(2), team("default", most=4), *low, urgent).evicted == []


def test_a_min_is_taken_back_from_a_sibling_that_fills_their_parents_max():
    teams = team("p", most=4), team("a", 2, parent="p"), team("b", 2, parent="p")
    cluster = cluster_of(*nodes(4), *teams, *(job(f"a-{i}", 1, f"n{i}", namespace="a") for i in range(4)))
    cluster.add(job("b-0", 2, namespace="b"), job("b-1", 1, namespace="b")).settle().advance(11)
    assert (len(cluster.running("a")), cluster.running("b")) == (2, ["b-0"])
    assert f"ElasticQuota p/p has 4 of its max 4 {GPU} in use with its teams" in cluster.messages["b-1"]


def test_a_critical_pod_gets_onto_its_node_past_a_min_and_past_reclaimed_room():
    critical = job("agent", 1, namespace="kube-system", priority=CRITICAL_PRIORITY)
    assert len(cluster_of(*nodes(1), team("a", 8), *jobs("a", 8)).add(critical).run().evicted) == 1
    cluster = cluster_of(*nodes(1), team("a"), team("b", 8), *jobs("a", 8)).add(*jobs("b", 1, gpus=8)).run()
    assert cluster.add(critical).end("a-0").node_of("agent")


def test_reclaim_takes_the_least_that_is_enough():
    running = job("whole", 8, "n0", namespace="a"), job("six", 6, "n1", namespace="a"), *jobs("a", 2, on="n1")
    assert sorted(cluster_of(*nodes(2), team("a"), team("b", 8), *running, *jobs("b", 1, 2)).evicted) == ["a-0", "a-1"]


def breakable(grace=60):
    return cluster_of(*nodes(3), *gang("g", 3), Coscheduling={"brokenGangGraceSeconds": grace})


def test_the_survivors_of_a_broken_gang_are_evicted_after_the_grace_period():
    cluster = breakable().end("g0")
    assert (cluster.advance(59).evicted[:], cluster.advance(2).evicted) == ([], ["g1", "g2"])
    assert cluster.settle().advance(31).engine.timers.set == {}


def test_but_not_by_default_or_once_it_is_whole_again_or_is_finishing():
    assert breakable(0).end("g0").advance(10**6).evicted == []
    assert breakable().end("g0").advance(59).add(member("g3", "g", 8)).run().advance(100).evicted == []
    finishing = breakable().patch("g0", {"status": {"phase": "Succeeded"}}).run()
    assert finishing.advance(100).end("g0").advance(100).evicted == []
