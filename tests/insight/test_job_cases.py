"""Jobs that are no gang, run in part, claim devices, or only have to wait."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from scheduler.cache.transaction import Transaction
from scheduler.config.load import resolve_config
from scheduler.insight.explain import explain
from tests.batch.scenes import CONFIG, elastic_quota, pod_group
from tests.devices import builders as dra
from tests.harness import node, pod
from tests.insight.jobs import GROUP, actions, change_of, gpu_nodes, training, user, waiting
from tests.insight.scenes import deployment, stored
from tests.insight.test_job_fixes import AS_THE_CHART, NOW, scene_of
from tests.insight.test_jobs import GPU_CLUSTER, asked, owned
from tests.shapes import GPU

DEVICES = "gpu.deviceclass.resource.k8s.io/devices"


def with_metadata(obj, **more):
    return obj | {"metadata": obj["metadata"] | more}


def with_plugin(name, **args):
    plugins = CONFIG["profiles"][0]["plugins"]
    plugins = plugins | {"multiPoint": {"enabled": [*plugins["multiPoint"]["enabled"], {"name": name}]}}
    return {"profiles": [{"plugins": plugins, "pluginConfig": [{"name": name, "args": args}]}]}


def test_all_pods_of_a_workload_in_a_file_count(cli):
    answer = cli.json("explain", "--snapshot", gpu_nodes(2), "-f", [deployment("w", 40, {GPU: "1"})])
    assert (answer["stage"], answer["job"]["stage"]) == ("fits", "filtered")
    assert (answer["job"]["shortOf"], answer["job"]["fix"]) == ({GPU: "24"}, "Add 3 node(s) like n0.")
    answer = cli.json("explain", "--snapshot", gpu_nodes(2), "-f", [deployment("w", 10**7, {GPU: "1"})])
    assert answer["job"] is None and "only one of each workload" in answer["notes"][0]


def test_the_workloads_of_a_file_take_their_room_in_its_order(cli):
    answer = cli.json("explain", "--snapshot", gpu_nodes(2), "-f", [deployment(name, 2, {GPU: "8"}) for name in "ab"])
    assert (answer["job"]["stage"], answer["others"][0]["job"]["ahead"]) == ("fits", ["default/a-0", "default/a-1"])


@pytest.mark.parametrize(("larger_rack", "never"), [(2, True), (3, False)])
def test_a_gang_that_has_begun_in_too_small_a_rack_may_fit_in_another(cli, larger_rack, never):
    nodes = [*gpu_nodes(1, labels={"rack": "a"}), *gpu_nodes(larger_rack, prefix="m", labels={"rack": "b"})]
    answer = asked(cli, [*nodes, user("t-first", "n0", 8, {GROUP: "t"}), *training("t", [8, 8], 3, "rack")])
    assert answer["neverFits"] == never


def test_a_gang_with_no_pod_group_has_no_minimum(cli):
    answer = asked(cli, [*gpu_nodes(1), *training("t", [1, 1])[1:]])
    assert (answer["summary"], answer["minimum"]) == ("cannot start: its PodGroup does not exist", 0)


def test_the_rest_of_a_job_that_is_no_gang_can_follow_those_that_run(cli):
    pods = [owned(each, "Job", "x") for each in (user("x-0", "n0", 8), waiting(pod("x-1", {GPU: "8"})))]
    answer = cli.json("explain", "job/x", "--snapshot", [*gpu_nodes(1), *pods])
    assert answer["summary"] == "has 1 Pod(s) on nodes, and the rest cannot start: there is too little room"
    assert not answer["neverFits"]


def test_pods_that_the_answer_is_not_about_are_named(cli):
    held = stored(pod("held", labels={GROUP: "t"}, schedulingGates=[{"name": "later"}]))
    answer = cli.json("explain", "pg/t", "--snapshot", [*gpu_nodes(2), *training("t", [8] * 4, 2), held])
    assert "; 2 more are above its minimum" in answer["summary"]
    assert "; 1 more are not tried: held is kept out of the queue" in answer["summary"]


def test_pods_for_which_berth_has_not_answered(cli):
    pods = [stored(pod("held", schedulingGates=[{"name": "later"}])), stored(pod("new"))]
    assert cli.json("explain", "held", "--snapshot", [node("n"), *pods])["stage"] == "gated"
    answer = cli.json("explain", "new", "--snapshot", [node("n"), *pods])
    assert answer["summary"] == "names the scheduler berth, which nobody seems to serve"


def test_a_pod_group_with_no_pods_lacks_members(cli):
    answer = cli.json("explain", "pg/t", "--snapshot", [node("n"), pod_group("t", 3)])
    assert (answer["stage"], answer["heldBy"], answer["shortOf"]) == ("gang", "members", {"members": "3"})


@pytest.mark.parametrize(
    ("key", "action", "never"), [("pool", "tolerate", True), ("node.kubernetes.io/not-ready", "repair-nodes", False)]
)
def test_taints_on_the_only_nodes_with_gpus(cli, key, action, never):
    nodes = [node("cpu"), *gpu_nodes(3, taints=[{"key": key, "effect": "NoSchedule"}])]
    answer = asked(cli, [*nodes, *training("t", [8, 8])])
    assert (answer["heldBy"], actions(answer)[0], answer["neverFits"]) == ("constraints", [action], never)


def test_a_pod_that_is_being_deleted_need_not_be_ended(cli):
    leaving = with_metadata(user("r", "n0", 8), deletionTimestamp="2026-01-01T00:00:00Z")
    answer = asked(cli, [*gpu_nodes(1), leaving, *training("t", [4, 4])])
    assert answer["fix"] == "Wait for 1 Pod(s) that are being deleted (default/r)."


@pytest.mark.parametrize(("least", "budgets"), [(1, None), (2, ["default/keep"])])
def test_a_budget_that_forbids_an_eviction_is_named(cli, least, budgets):
    budget = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "keep"}}
    budget["spec"] = {"minAvailable": least, "selector": {"matchLabels": {"app": "r"}}}
    there = [user(f"r{i}", "n0", 4, {"app": "r"}) for i in range(2)]
    change = change_of(asked(cli, [*gpu_nodes(1), budget, *there, *training("t", [2, 2])]), "end-pods")
    assert change.get("budgets") == budgets and ("PodDisruptionBudget" in change["text"]) == bool(budgets)


def claiming(counts):
    """Two nodes have four devices each, and `r` holds two of a's."""
    results = [{"request": "r", "driver": dra.DRIVER, "pool": "a", "device": f"d{i}"} for i in range(2)]
    status = {"allocation": {"devices": {"results": results}}, "reservedFor": [{"resource": "pods", "uid": "r"}]}
    return [
        *(node("cpu", {"cpu": "64"}), node("a"), node("b"), dra.device_class()),
        *(dra.resource_slice("a", 4), dra.resource_slice("b", 4), user("idle", "a", 0)),
        *(dra.claim("r", count=2) | {"status": status}, stored(dra.user("r", nodeName="a"), phase="Running")),
        pod_group("t", len(counts)),
        *(dra.claim(f"t-{i}", count=count) for i, count in enumerate(counts)),
        *(waiting(dra.user(f"t-{i}", labels={GROUP: "t"})) for i in range(len(counts))),
    ]


def test_a_gang_that_claims_devices(cli):
    answer = asked(cli, claiming([4, 4]))
    assert answer["summary"] == "cannot start: too few free devices match its ResourceClaims"
    assert answer["fix"] == f"Free 2 {DEVICES} by ending 1 Pod(s) (default/r). Or: Add 1 node(s) like a."
    answer = asked(cli, [*claiming([2, 2]), elastic_quota("default", {}, {DEVICES: "4"})])
    assert (answer["shortOf"], actions(answer)) == ({DEVICES: "2"}, [["raise-max"], ["end-pods"]])


def test_a_gang_for_which_a_pod_is_moved_now_or_later(cli):
    movable = owned(user("a", "n0", 2, annotations={"berth/movable": "true"}), "ReplicaSet", "a", "apps/v1")
    there = [*gpu_nodes(2), movable, user("fixed", "n1", 4)]
    config = "--config", cli.config(**with_plugin("Defragment", after="1h", minRuntime="0s"))
    answer = asked(cli, [*there, *training("t", [8, 2])], *config)
    assert (answer["heldBy"], answer["moves"]) == ("moves", [{"pod": "default/a", "from": "n0", "to": "n1"}])
    now = datetime.now(UTC).replace(microsecond=0)
    new = [with_metadata(each, creationTimestamp=f"{now:%FT%TZ}") for each in training("t", [8, 2])]
    answer = asked(cli, [*there, *new], *config)
    assert answer["fixes"][0]["changes"][0]["until"] == f"{now + timedelta(hours=1):%FT%TZ}"


def hogging():
    old = [stored(user(f"r{i}", "n0", 2, namespace="rich"), startTime="2026-01-01T00:00:00Z") for i in range(4)]
    return [*gpu_nodes(1), *old, *(elastic_quota(team, {}, {GPU: "8"}) for team in ("rich", "default"))]


def test_a_new_job_takes_its_share_back_only_once_it_has_waited(cli):
    workload = deployment("t", 2, {GPU: "2"})
    workload["spec"]["template"]["metadata"]["labels"][GROUP] = "t"
    job = cli.json("explain", "--snapshot", hogging(), "-f", [pod_group("t", 2), workload], *GPU_CLUSTER)["job"]
    assert (job["heldBy"], job["victims"], actions(job)[0]) == ("share", [], ["wait"])
    assert len(job["fixes"][0]["victims"]) == 2


def test_the_victim_among_equals_does_not_depend_on_the_caches_order(cli):
    there = [user(name, "n0", 4) for name in "ab"]
    for pods in there, there[::-1]:
        assert asked(cli, [*gpu_nodes(1), *pods, *training("t", [2, 2], priority=5)])["victims"] == ["default/b"]
        lone = cli.json("explain", "p", "--snapshot", [*gpu_nodes(1), *pods, pod("p", {GPU: "4"}, priority=5)])
        assert lone["preemption"]["victims"] == ["default/b"]


def test_a_question_leaves_no_trace_in_the_next():
    config = resolve_config(with_plugin("FairShare"), AS_THE_CHART.registry, AS_THE_CHART.gates)
    young = stored(user("young", "m", 8, namespace="rich"), startTime=f"{NOW:%FT%TZ}")
    objects = [*hogging(), node("m", {GPU: "8"}), young, waiting(pod("p", {GPU: "2"}))]
    scene = scene_of(objects, replace(AS_THE_CHART, config=config))
    with Transaction(scene.cluster) as transaction:
        for i in range(4):
            transaction.evict(f"r{i}")
        scene.propose(scene.pending["p"])
    assert len(explain(scene, scene.pending["p"]).preemption.victims) == 1

    scene = scene_of([*gpu_nodes(20), waiting(pod("small"))])
    assert len({explain(scene, scene.pending["small"]).node for _ in range(5)}) == 1
