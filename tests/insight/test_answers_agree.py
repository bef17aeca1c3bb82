"""One cluster gets one answer, from each command and from the page."""

import pytest

from scheduler.insight.ui.readings import Readings
from scheduler.insight.ui.routes import answer_to
from tests.batch.scenes import elastic_quota
from tests.devices import builders as dra
from tests.harness import pod
from tests.insight import operator_jobs as operators
from tests.insight.jobs import GROUP, gpu_nodes, training, user, waiting
from tests.insight.page_clusters import gpu_cluster
from tests.insight.queues import GPU_PROFILE, aged, taken
from tests.insight.scenes import running
from tests.insight.test_page_server import reader
from tests.shapes import GPU
from tests.sharing.cluster import EPOCH, HOUR, stamp


def on_the_page(cli, objects, path, **query):
    return answer_to(Readings(reader(cli.file(objects), config=GPU_PROFILE)), f"/api/{path}", query)


def over_quota():
    quota, holder = elastic_quota("default", {}, {GPU: "8"}), user("r", "n0", 4, activeDeadlineSeconds=HOUR)
    return taken([*gpu_nodes(2), quota, *aged([holder, waiting(pod("p", {GPU: "8"}))], 60)])


def test_a_lone_pod_is_told_how_far_to_raise_its_quota(cli):
    fix = cli.json("explain", "p", "--snapshot", over_quota(), "--config", GPU_PROFILE)["fix"]
    assert fix.split(" Or: ") == [
        f"Raise the max of ElasticQuota default/default to 12 {GPU}.",
        f"Free 4 {GPU} by ending 1 Pod(s) (default/r).",
    ]
    assert on_the_page(cli, over_quota(), "explain", pod="p")["fix"] == fix


def test_an_answer_with_no_estimate_points_to_the_queue(cli):
    cluster = "--snapshot", over_quota(), "--config", GPU_PROFILE
    assert cli.json("queue", *cluster)["jobs"][0]["start"] == stamp(EPOCH + HOUR - 30)
    assert "`berth queue`" in cli.run("explain", "p", *cluster).stdout
    assert "`berth queue`" not in cli.run("explain", "r", *cluster).stdout
    assert [on_the_page(cli, over_quota(), "explain", pod=name)["seeQueue"] for name in "pr"] == [True, False]


def test_the_page_finds_a_podgroup_that_has_no_pods(cli):
    objects = [*gpu_nodes(1), training("g", [1, 1])[0]]
    found = on_the_page(cli, objects, "search", text="podgroup/g")["exact"]
    assert found == {"kind": "job", "name": "PodGroup/default/g"}
    told = cli.json("explain", "podgroup/g", "--snapshot", objects)["summary"]
    assert on_the_page(cli, objects, "job", name=found["name"])["summary"] == told


@pytest.mark.parametrize(("there", "stage", "example"), [(2, "running", "j-worker-0"), (1, "fits", "j-worker-1")])
def test_the_pods_of_a_file_s_job_that_exist_are_not_placed_again(cli, there, stage, example):
    members = [running(f"j-worker-{i}", "n0", {operators.GPU: "1"}, {GROUP: "j"}) for i in range(there)]
    objects = [*operators.gpu_nodes(2), *members]
    answer = cli.json("explain", "-f", [operators.kubeflow(Worker=2)], "--snapshot", objects)
    assert (answer["pod"], answer["stage"], answer["job"]["stage"]) == (f"default/{example}", stage, stage)
    assert (len(answer["job"]["placed"]), len(answer["job"]["placements"])) == (there, 2 - there)


def one_device(*claimants):
    """The Pod `r` has it for an hour, by a claim that outlives it."""
    holder, held = dra.user("r", nodeName="n0", activeDeadlineSeconds=HOUR), dra.claim("r")
    others = [each for name in claimants for each in (dra.claim(name), waiting(dra.user(name)))]
    objects = taken(
        [*gpu_nodes(1), dra.device_class(), dra.resource_slice("n0", 1), held, *aged([holder], 60), *others]
    )
    result = {"driver": dra.DRIVER, "pool": "n0", "device": "d0", "request": "r"}
    on_its_node = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n0"]}]}
    held["status"] = {
        "allocation": {"devices": {"results": [result]}, "nodeSelector": {"nodeSelectorTerms": [on_its_node]}},
        "reservedFor": [{"resource": "pods", "name": "r", "uid": holder["metadata"]["uid"]}],
    }
    return objects


def test_the_devices_of_a_named_claim_come_free_when_its_pod_ends(cli):
    assert cli.json("queue", "--snapshot", one_device("p"))["jobs"][0]["start"] == stamp(EPOCH + HOUR - 30)


def test_a_snapshot_that_may_have_lost_its_limits_says_so(cli):
    objects = taken([*gpu_nodes(1), user("r", "n0", 8), waiting(pod("p", {GPU: "8"}))])
    assert "activeDeadlineSeconds" not in cli.run("queue", "--snapshot", objects).stderr
    del objects[0]["metadata"]["annotations"]
    assert "activeDeadlineSeconds" in cli.run("queue", "--snapshot", objects).stderr


def test_a_drained_pod_s_named_claim_is_allocated_anew(cli):
    answer = cli.json("simulate", "--snapshot", one_device(), "--drain", "n0", "--like", "n0", "--add-nodes", "1")
    assert [each["node"] for each in answer["pods"]] == ["n0-new-1"]


def test_copies_of_a_node_have_its_devices(cli):
    answer = cli.json("simulate", "--snapshot", one_device("p", "q"), "--like", "n0")
    assert (answer["nodesNeeded"]["count"], answer["pending"]) == (2, 0)


def test_the_overview_counts_a_parent_s_teams_as_the_command_does(cli):
    objects = gpu_cluster(16)
    teams = cli.json("teams", "--snapshot", objects, "--config", GPU_PROFILE)["teams"]
    used = {each["name"]: sum(each["used"].get(name, 0) for name in each["max"]) for each in teams}
    shown = {name.partition("/")[0]: int(n) for name, _, n, *_ in on_the_page(cli, objects, "overview")["quotas"]}
    assert shown == used
    assert shown["research"] == shown["vision"] + shown["speech"] > 0
