"""What the members of a gang that cannot start are told, word for word, and what a quota reports."""

import pytest

from scheduler.batch.quotas import quotas_of
from scheduler.objects.groups.scheduler_plugins import POD_GROUP
from scheduler.testing import node, pod
from tests.batch.scenes import batch, elastic_quota, gang, members
from tests.shapes import GPU, ZONE, apart, term

NO_CPU = "0/2 nodes are available: 2 Insufficient cpu."
IN_A_ZONE = {"topology_key": ZONE}
CASES = {
    "no PodGroup": (members("g", [1]), "the PodGroup default/g does not exist."),
    "too few": (gang("g", [1], 2), "gang default/g needs 2 Pods, and waits for more of them to be created."),
    "too large": (gang("g", [3] * 4), f"gang default/g needs 4 Pod(s), and 2 fit; short of 6 cpu: {NO_CPU}"),
    "some run": (
        gang("g", [3] * 3, on="a"),
        f"gang default/g needs 2 more Pod(s), and 1 fit; short of 3 cpu: {NO_CPU}",
    ),
    "too large to try": (gang("g", [3] * 33), "gang default/g needs 33 Pod(s), and 2 fit; short of 93 cpu."),
    "just small enough": (gang("g", [3] * 32), f"gang default/g needs 32 Pod(s), and 2 fit; short of 90 cpu: {NO_CPU}"),
    "each size fits by itself": (gang("g", [3, 3, 2]), f"gang default/g needs 3 Pod(s), and 2 fit: {NO_CPU}"),
    "packing fits more than the scores do": (
        gang("g", [3, 2, 2, 1, 1]),
        f"gang default/g needs 5 Pod(s), and 4 fit: {NO_CPU}",
    ),
    "apart": (
        gang("g", [1] * 3, affinity=apart(term("g"))),
        "gang default/g needs 3 Pod(s), and 2 fit: "
        "0/2 nodes are available: 2 node(s) didn't match pod anti-affinity rules.",
    ),
    "no node is allowed": (
        gang("g", [9], nodeSelector={"no": "such"}),
        "gang default/g needs 1 Pod(s), and 0 fit: "
        "0/2 nodes are available: 2 node(s) didn't match Pod's node affinity/selector.",
    ),
    "no domain": (
        gang("g", [1], group=IN_A_ZONE),
        f"gang default/g needs 1 Pod(s) in one {ZONE}, and 0 fit: no node has that label.",
    ),
    "minResources": (
        gang("g", [1], group={"minResources": {"cpu": "9"}}),
        "gang default/g cannot start: it needs 9 cpu for its minResources, and the cluster has 8 free.",
    ),
    "its quota": (
        [*gang("g", [1, 1]), elastic_quota("default", {}, {"pods": "2"}), pod("runs", nodeName="a")],
        "gang default/g cannot start: ElasticQuota default/default has 1 of its max 2 pods in use, and it needs 2.",
    ),
    "victims": (
        [*gang("g", [4, 4], priority=9), pod("low", {"cpu": "1"}, nodeName="a")],
        f"gang default/g needs 2 Pod(s), and 1 fit; short of 1 cpu: {NO_CPU} "
        "preemption: it waits for victims to leave.",
    ),
}


@pytest.mark.parametrize(("objects", "message"), CASES.values(), ids=CASES)
def test_the_message(objects, message):
    cluster = batch(node("a"), node("b"), *objects).run()
    assert {text for name, text in cluster.messages.items() if name.startswith("g")} == {message}


def test_it_names_the_scarcest_resource_and_a_missing_crd():
    group, *workers = gang("g", [1] * 5)
    for each in workers:
        each["spec"]["containers"][0]["resources"]["requests"][GPU] = "2"
    assert f"and 1 fit; short of 8 {GPU}:" in batch(node("a", {GPU: "3"}), group, *workers).run().message_of("g0")
    cluster = batch(*members("g", [1])).run()
    cluster.engine.set_served(POD_GROUP, False)
    assert cluster.run().message_of("g0").endswith("does not exist, nor does the API server have the PodGroup CRD.")


def test_a_quota_reports_the_use_of_all_that_it_limits():
    there = [pod(name, {"cpu": "1500m", "memory": "1Gi"}, nodeName="a") for name in "xy"]
    cluster = batch(node("a"), elastic_quota("default", {"cpu": "1", GPU: "1"}, {"pods": "9"}), *there)
    quotas = quotas_of(cluster.cluster)
    assert quotas.status(*quotas.stores[0].values()) == {"used": {"cpu": "3", GPU: "0", "pods": "2"}}
    assert (quotas.borrowed("default")["cpu"], quotas.borrowed("default")["pods"]) == (2000, 2)
    cluster.terminate("x")
    assert (quotas.borrowed("default")["cpu"], quotas.used("default", "cpu")) == (500, 3000)
    cluster.delete("x")
    assert (quotas.borrowed("default")["cpu"], quotas.used("default", "cpu")) == (500, 1500)
    assert cluster.delete("default", "ElasticQuota") and quotas.of("default") is None


def test_contradictory_quotas_are_named_and_their_lowest_figures_hold():
    one = elastic_quota("default", {"cpu": "6", "pods": "3", GPU: "-1"}, {"cpu": "9", "pods": "3"}, "one")
    cluster = batch(elastic_quota("default", {"cpu": "7"}, {"cpu": "4"}, "two"), one)
    assert quotas_of(cluster.cluster).of("default")[1:5] == (
        "default/one+two",
        {"cpu": 4000, "pods": 3, GPU: 0},
        {"cpu": 4000, "pods": 3},
        (
            "the namespace has the quotas one and two; the lowest min and max hold",
            "min cpu is 6, above max 4; min is read as 4",
        ),
    )
    left = quotas_of(cluster.delete("two", "ElasticQuota").cluster).of("default")
    assert (left.name, left.max["cpu"], left.problems) == ("default/one", 9000, ())
