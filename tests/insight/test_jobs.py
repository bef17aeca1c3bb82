"""What `berth explain` says of a whole job."""

import json
import time
from datetime import UTC, datetime

import pytest

from tests.batch.scenes import CONFIG, elastic_quota, pod_group
from tests.extenders.server import ExtenderServer
from tests.harness import node, pod
from tests.insight.jobs import GROUP, actions, applied, change_of, gpu_nodes, training, user, waiting, workers
from tests.insight.scenes import deployment, running
from tests.shapes import GPU, apart, term

GPU_CLUSTER = "--config", "examples/profiles/gpu-cluster.yaml"


def asked(cli, objects, *options):
    """A member is told the same."""
    answer = cli.json("explain", "podgroup/t", "--snapshot", objects, *options)
    member = cli.json("explain", "t-0", "--snapshot", objects, *options)
    assert {key: member[key] for key in ("stage", "message", "fix")} == {
        key: answer[key] for key in ("stage", "message", "fix")
    }
    assert member["job"] | {"notes": answer["notes"]} == answer
    return answer


def test_a_gang_over_its_quota_is_told_the_max_that_it_needs(cli):
    objects = [*gpu_nodes(8), elastic_quota("default", {}, {GPU: "8"}), user("r", "n0", 4), *training("t", [4, 4])]
    answer = asked(cli, objects)
    assert (answer["stage"], answer["heldBy"], answer["shortOf"]) == ("gang", "quota", {GPU: "4"})
    assert actions(answer) == [["raise-max"], ["end-pods"]]
    assert change_of(answer, "raise-max")["amounts"] == {GPU: "12"}
    assert cli.run("explain", "pg/t", "--snapshot", objects).stdout.splitlines() == [
        "pg/t cannot start: its quota holds it.",
        "Stage: gang. Held by: quota. Profile: berth.",
        "Pods: 2 pending, 0 on nodes; 2 must start.",
        f"Message: {answer['message']}",
        f"Short of: 4 {GPU} of quota.",
        f"Smallest fix: Raise the max of ElasticQuota default/default to 12 {GPU}.",
        f"Or: Free 4 {GPU} by ending 1 Pod(s) (default/r).",
    ]
    assert "Smallest fix: Raise the max" in cli.run("explain", "t-1", "--snapshot", objects).stdout


def test_a_gang_that_needs_four_more_nodes_and_can_never_fit_without(cli):
    answer = asked(cli, [*gpu_nodes(2), user("r", "n0", 1, priority=-1), *training("t", [8] * 6)])
    assert (answer["heldBy"], answer["neverFits"], actions(answer)) == ("room", True, [["add-nodes"]])
    assert change_of(answer, "add-nodes")["count"] == 4 and "can never fit" in answer["summary"]


def test_a_gang_that_would_start_once_three_gpus_are_freed(cli):
    there = [*(user(f"r{i}", f"n{i}", 1) for i in range(3)), user("large", "n3", 4)]
    answer = asked(cli, [*gpu_nodes(4, 4), *there, *training("t", [4] * 3)])
    assert f"and 0 fit; short of 3 {GPU}:" in answer["message"]
    assert (answer["shortOf"], answer["neverFits"]) == ({GPU: "3"}, False)
    assert change_of(answer, "end-pods")["pods"] == ["default/r0", "default/r1", "default/r2"]
    assert change_of(answer, "add-nodes")["count"] == 3


def test_a_gang_that_will_preempt_or_fits_needs_no_fix(cli):
    objects = [*gpu_nodes(2), *training("t", [8, 8], priority=9)]
    answer = asked(cli, [*objects, user("low", "n0", 1)])
    assert (answer["heldBy"], answer["victims"], answer["fix"]) == ("preemption", ["default/low"], "")
    answer = cli.json("explain", "podgroup/t", "--snapshot", objects)
    assert (answer["stage"], answer["heldBy"], answer["fix"]) == ("queued", "", "")
    assert sorted(answer["placements"].values()) == ["n0", "n1"]


def test_members_that_are_larger_than_any_node(cli):
    answer = asked(cli, [*gpu_nodes(4), *training("t", [16, 16])])
    assert answer["neverFits"] and answer["fix"] == f"Add 2 node(s) like n0 but with 16 {GPU}."


@pytest.mark.parametrize("case", ["daemons", "apart"])
def test_never_where_amounts_alone_do_not_show_it(cli, case):
    daemons = [owned(user(f"d{i}", f"n{i}", 1), "DaemonSet", "d") for i in range(2)]
    lonely = training("t", [1] * 3, affinity=apart(term("t")))
    for each in lonely[1:]:
        each["metadata"]["labels"]["app"] = "t"
    answer = asked(cli, [*gpu_nodes(2), *daemons, *(lonely if case == "apart" else training("t", [4] * 3))])
    assert answer["neverFits"] and answer["fix"] == "Add 1 node(s) like n0."


def test_a_missing_pod_group_and_missing_members(cli):
    answer = asked(cli, [*gpu_nodes(2), *workers("t", [1, 1])])
    assert (answer["heldBy"], answer["fix"]) == ("podgroup", "Create the PodGroup default/t, with a minimum of 2.")
    answer = asked(cli, [*gpu_nodes(1), *training("t", [4, 4], least=3)])
    assert (answer["heldBy"], answer["shortOf"]) == ("members", {"members": "1"})
    assert actions(answer) == [["create-members", "add-nodes"], ["lower-minimum"]]
    gated = waiting(pod("late", {GPU: "1"}, {GROUP: "t"}, schedulingGates=[{"name": "wait"}]))
    answer = asked(cli, [*gpu_nodes(1), *training("t", [1], least=2), gated])
    assert change_of(answer, "remove-gates")["pods"] == ["default/late"]


def test_a_topology_label_that_no_node_has(cli):
    answer = asked(cli, [*gpu_nodes(4), *training("t", [8, 8], topology_key="rack")])
    assert (answer["heldBy"], actions(answer)) == ("topology", [["label-nodes"], ["drop-topology-key"]])
    assert change_of(answer, "label-nodes")["nodes"] == ["n0", "n1"]


def test_room_that_is_in_two_racks(cli):
    racks = [*gpu_nodes(2, prefix="a", labels={"rack": "a"}), *gpu_nodes(2, prefix="b", labels={"rack": "b"})]
    answer = asked(cli, [*racks, user("x", "a0", 4), user("y", "b0", 1), *training("t", [8, 8], topology_key="rack")])
    assert (answer["heldBy"], answer["shortOf"]) == ("topology", {GPU: "1"})
    assert actions(answer) == [["end-pods"], ["add-nodes"], ["drop-topology-key"]]
    assert change_of(answer, "end-pods")["pods"] == ["default/y"]
    assert change_of(answer, "add-nodes")["text"] == "add 1 node(s) like a0, in rack=a"


def test_a_job_that_lacks_quota_and_room_gets_both(cli):
    objects = [*gpu_nodes(1), elastic_quota("default", {}, {GPU: "8"}), *training("t", [8] * 3)]
    assert asked(cli, objects)["fix"] == (
        f"Add 2 node(s) like n0; and raise the max of ElasticQuota default/default to 24 {GPU}."
    )


def test_the_max_of_a_parent_and_of_memory(cli):
    child = elastic_quota("default", {}, {"memory": "100Gi"})
    child["metadata"]["annotations"] = {"berth/parent": "lab"}
    members = [waiting(pod(f"t-{i}", {"memory": "3Gi"}, {GROUP: "t"})) for i in range(2)]
    there = running("r", "n", {"memory": "1500Mi"}, namespace="lab")
    objects = [node("n"), child, elastic_quota("lab", {}, {"memory": "4Gi"}), there, pod_group("t", 2), *members]
    change = change_of(asked(cli, objects), "raise-max")
    assert (change["object"], change["amounts"]) == ("ElasticQuota/lab/lab", {"memory": "7644Mi"})


def test_a_team_that_is_at_its_min_while_another_borrows(cli):
    quotas = [elastic_quota(team, {GPU: "4"}, {GPU: "16"}) for team in ("default", "other")]
    theirs = [user(f"r{i}", f"n{i // 2}", 4, namespace="other") for i in range(4)]
    objects = [*gpu_nodes(2), *quotas, *theirs, *training("t", [4, 4])]
    answer = asked(cli, objects)
    assert (answer["heldBy"], change_of(answer, "raise-min")["amounts"]) == ("share", {GPU: "8"})
    assert len(answer["fixes"][-1]["victims"]) == 2


def test_a_fix_covers_the_jobs_that_are_ahead(cli):
    objects = [*gpu_nodes(1), user("r", "n0", 8), *training("big", [8, 8]), *training("t", [8, 8])]
    (fix,) = (each for each in asked(cli, objects)["fixes"] if each["changes"][0]["action"] == "add-nodes")
    assert (fix["changes"][0]["count"], fix["ahead"]) == (4, ["default/big"])


def test_the_team_that_is_further_below_its_share_goes_first(cli):
    quotas = [elastic_quota(team, {}, {}) for team in ("default", "other")]
    jobs = [*training("t", [4, 4]), *training("u", [4, 4], namespace="other")]
    objects = [*gpu_nodes(2), *quotas, user("r", "n0", 8), *jobs]
    answer = cli.json("explain", "podgroup/t", "--snapshot", objects, *GPU_CLUSTER)
    assert (answer["stage"], answer["ahead"]) == ("gang", ["other/u"])
    assert cli.json("explain", "-n", "other", "podgroup/u", "--snapshot", objects, *GPU_CLUSTER)["stage"] == "queued"


def test_a_reservation_its_holder_and_whom_it_keeps_out(cli):
    began = int(time.time())
    limited = user("r", "n0", 8, activeDeadlineSeconds=3600)
    limited["status"]["startTime"] = f"{datetime.fromtimestamp(began, UTC):%FT%TZ}"
    big = training("big", [8, 8])
    for each in big:
        each["metadata"]["creationTimestamp"] = "2020-01-01T00:00:00Z"
    objects = [*gpu_nodes(2), limited, *big, *training("t", [4, 4])]
    answer = cli.json("explain", "podgroup/big", "--snapshot", objects, *GPU_CLUSTER)
    end = f"{datetime.fromtimestamp(began + 3630, UTC):%FT%TZ}"
    assert answer["startEstimate"] == answer["fixes"][0]["changes"][0]["until"] == end
    answer = cli.json("explain", "podgroup/t", "--snapshot", objects, *GPU_CLUSTER)
    assert (answer["heldBy"], actions(answer)[0]) == ("reservation", ["set-time-limit"])
    assert 3000 <= change_of(answer, "set-time-limit")["seconds"] < 3600
    after = cli.json("simulate", "--snapshot", applied(objects, answer["fixes"][0]["changes"], "t"), *GPU_CLUSTER)
    assert [each["pod"] for each in after["pods"] if each["node"]] == ["default/t-0", "default/t-1"]


def test_taints_and_a_selector_that_no_node_matches(cli):
    nodes = gpu_nodes(2, labels={"model": "a100"}, taints=[{"key": "gpu", "value": "yes", "effect": "NoSchedule"}])
    answer = asked(cli, [*nodes, *training("t", [8, 8], nodeSelector={"model": "a100", "disk": "ssd"})])
    assert (answer["heldBy"], answer["fix"]) == (
        "constraints",
        "Drop disk=ssd from its Pods' nodeSelector; and let its Pods tolerate gpu=yes:NoSchedule.",
    )


def test_min_resources(cli):
    answer = asked(cli, [*gpu_nodes(2), *training("t", [8], group={"minResources": {GPU: "40"}})])
    assert (answer["heldBy"], answer["shortOf"], answer["neverFits"]) == ("room", {GPU: "24"}, True)
    assert answer["fix"] == "Add 3 node(s) like n0."


def test_volcanos_pod_group_and_queue(cli):
    profile = CONFIG["profiles"][0] | {"pluginConfig": [{"name": "Coscheduling", "args": {"replaceVolcano": True}}]}
    api = {"apiVersion": "scheduling.volcano.sh/v1beta1"}
    group = api | {"kind": "PodGroup", "metadata": {"name": "t"}, "spec": {"minMember": 2, "queue": "q"}}
    queue = api | {"kind": "Queue", "metadata": {"name": "q"}, "spec": {"capability": {GPU: "4"}}}
    members = [waiting(pod(f"t-{i}", {GPU: "4"}, annotations={"scheduling.k8s.io/group-name": "t"})) for i in range(2)]
    objects = [*gpu_nodes(1), group, queue | {"status": {"state": "Closed"}}, *members]
    answer = asked(cli, objects, "--config", cli.config(profiles=[profile]))
    assert answer["fix"] == f"Open the Queue q; and raise the capability of Queue q to 8 {GPU}."


def test_kubernetes_own_pod_group(cli):
    group = {"apiVersion": "scheduling.k8s.io/v1alpha2", "kind": "PodGroup", "metadata": {"name": "t"}}
    group["spec"] = {"schedulingPolicy": {"gang": {"minCount": 2}}}
    members = [waiting(pod(f"t-{i}", {GPU: "8"}, schedulingGroup={"podGroupName": "t"})) for i in range(2)]
    assert asked(cli, [*gpu_nodes(1), group, *members])["fix"] == "Add 1 node(s) like n0."


def owned(obj, kind, name, api_version="batch/v1"):
    reference = {"apiVersion": api_version, "kind": kind, "name": name, "uid": name, "controller": True}
    return obj | {"metadata": obj["metadata"] | {"ownerReferences": [reference]}}


@pytest.mark.parametrize(
    ("target", "owner", "labels"),
    [
        ("jobs.batch/x", ("Job", "x"), {}),
        ("vcjob/x", ("Job", "x", "batch.volcano.sh/v1alpha1"), {}),
        ("PyTorchJob/x", ("PyTorchJob", "x"), {}),
        ("jobset/x", ("Job", "x-workers-0"), {"jobset.sigs.k8s.io/jobset-name": "x"}),
        ("rayjobs/x", ("RayCluster", "x-raycluster-4kq7z"), {}),
        ("deploy/x", ("ReplicaSet", "x-5d9f"), {"pod-template-hash": "5d9f"}),
        ("cj/x", ("Job", "x-29460000"), {}),
        ("sts/x", ("StatefulSet", "x"), {}),
        ("workflows/x", ("Workflow", "x"), {}),
    ],
)
def test_a_job_is_found_by_its_owner_and_all_its_pods_must_start(cli, target, owner, labels):
    pods = [owned(waiting(pod(f"x-{i}", {GPU: "8"}, labels)), *owner) for i in range(3)]
    other = owned(user("other", "n0", 0), "Job", "x-1")
    answer = cli.json("explain", target, "--snapshot", [*gpu_nodes(1), *pods, other])
    assert (answer["stage"], len(answer["pending"]), answer["placed"]) == ("filtered", 3, {})
    assert (answer["fix"], answer["shortOf"]) == ("Add 2 node(s) like n0.", {GPU: "16"})


def test_a_namespace_may_have_the_name_of_a_kind_and_a_missing_job_is_an_error(cli):
    objects = [node("n"), pod("p", namespace="jobs"), *training("train", [1], namespace="ml")]
    assert cli.json("explain", "jobs/p", "--snapshot", objects)["pod"] == "jobs/p"
    for arguments, told in (
        (["podgroup/train"], "but there is with -n ml"),
        (["podgroup/trian", "-n", "ml"], "did you mean train"),
        (["train", "-n", "ml"], "did you mean podgroup/train"),
        (["job/none"], "there is no Pod of a Job none"),
    ):
        assert told in cli.run("explain", *arguments, "--snapshot", objects, code=1).stderr


def test_a_job_that_runs_and_one_that_has_lost_a_member(cli):
    objects = [*gpu_nodes(2), *(user(f"t-{i}", f"n{i}", 8, {GROUP: "t"}) for i in range(2))]
    answer = cli.json("explain", "podgroup/t", "--snapshot", [*objects, pod_group("t", 2)])
    assert (answer["stage"], answer["heldBy"], len(answer["placed"])) == ("running", "", 2)
    answer = cli.json("explain", "podgroup/t", "--snapshot", [*objects, pod_group("t", 3)])
    assert (answer["heldBy"], answer["shortOf"]) == ("members", {"members": "1"})


def test_a_gang_in_a_file_gets_its_jobs_answer(cli):
    workload = deployment("t", 3, {GPU: "8"})
    workload["spec"]["template"]["metadata"]["labels"][GROUP] = "t"
    asking = "--snapshot", gpu_nodes(2), "-f", [pod_group("t", 3), workload]
    for name in [], ["t"], ["deploy/t"], ["podgroup/t"]:
        answer = cli.json("explain", *name, *asking)
        assert (answer["stage"], answer["fix"], answer["job"]["minimum"]) == ("gang", "Add 1 node(s) like n0.", 3)
    assert cli.run("explain", *asking).stdout.startswith("podgroup/t cannot start: there is too little room")


def test_fixes_heed_the_extender_with_call_out(cli):
    with ExtenderServer(lambda call: call.passing(*set(call.nodes) - {"n1"}, FailedNodes={"n1": "no card"})) as server:
        config = cli.config(extenders=[server.section("filter")], **CONFIG)
        objects = [*gpu_nodes(3), user("r", "n2", 8), *training("t", [8, 8])]
        assert cli.json("explain", "pg/t", "--snapshot", objects, "--config", config)["stage"] == "queued"
        assert not server.calls
        answer = asked(cli, objects, "--config", config, "--call-out")
    assert "1 no card" in answer["message"] and not answer["neverFits"]
    assert change_of(answer, "end-pods")["pods"] == ["default/r"] and change_of(answer, "add-nodes")["count"] == 1


def test_the_latest_record_of_each_member_is_read_from_the_audit_log(cli):
    def line(name, attempt, outcome):
        named = {"version": 1, "namespace": "default", "name": name, "uid": name, "profile": "berth"}
        timed = {"time": f"2026-01-01T00:00:0{attempt}Z", "decisionSeconds": 0, "totalSeconds": 0}
        return json.dumps(named | timed | {"attempt": attempt, "outcome": outcome}) + "\n"

    log = cli.folder / "audit.log"
    log.write_text(line("t-0", 1, "error") + line("t-0", 2, "unschedulable") + line("x", 3, "error"))
    asking = "explain", "podgroup/t", "--snapshot", training("t", [1, 1]), "--audit-log", log
    answer = cli.json(*asking)
    assert (answer["source"], [(each["name"], each["attempt"]) for each in answer["records"]]) == (
        "record",
        [("t-0", 2)],
    )
    assert "t-0  attempt 2  unschedulable" in cli.run(*asking).stdout


def test_the_roles_of_an_operators_job_share_one_answer(cli):
    def role(replicas, gpus):
        return {"replicas": replicas, "template": {"spec": pod("p", {GPU: str(gpus)})["spec"]}}

    job = {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "metadata": {"name": "t"}}
    job["spec"] = {"pytorchReplicaSpecs": {"Master": role(1, 4), "Worker": role(3, 8)}}
    asking = "explain", "pytorchjob/t", "--snapshot", gpu_nodes(2), "-f", [job]
    answer = cli.json(*asking)
    assert (answer["job"]["job"], answer["fix"]) == ("PyTorchJob/t", "Add 2 node(s) like n0.")
    assert [each["job"] for each in answer["others"]] == [answer["job"]]
    assert cli.run(*asking).stdout.count("Smallest fix") == 1


def test_a_gang_whose_victims_are_leaving_needs_no_fix(cli):
    leaving = user("low", "n0", 8)
    leaving["status"]["conditions"] = [
        {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
    ]
    leaving["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    group, *members = training("t", [8, 8], priority=9)
    for i, each in enumerate(members):
        each["status"]["nominatedNodeName"] = f"n{i}"
    answer = asked(cli, [*gpu_nodes(2), leaving, group, *members])
    assert (answer["heldBy"], answer["victims"], answer["fix"]) == ("preemption", [], "")


def test_no_fix_is_offered_that_a_policy_would_refuse(cli):
    (cli.folder / "freeze.py").write_text(
        "from scheduler.sdk import *\n"
        "class Freeze(Plugin):\n"
        "    def admit(self, unit): return Status.unresolvable('no jobs start this week')\n"
    )
    plugins = CONFIG["profiles"][0]["plugins"]
    plugins = plugins | {"multiPoint": {"enabled": [*plugins["multiPoint"]["enabled"], {"name": "Freeze"}]}}
    options = "--config", cli.config(profiles=[{"plugins": plugins}]), "--plugin", cli.folder / "freeze.py"
    answer = asked(cli, [*gpu_nodes(2), user("r", "n0", 8), *training("t", [8, 8])], *options)
    assert (answer["heldBy"], answer["fixes"], answer["neverFits"]) == ("policy", [], False)
    assert "this week" in answer["message"] and answer["fix"].startswith("No change that was tried")


def test_a_gang_of_hundreds_on_2000_nodes(cli):
    there = [user(f"r{i}", f"n{i}", 1 + i % 8) for i in range(1900)]
    answer = cli.json("explain", "podgroup/t", "--snapshot", [*gpu_nodes(2000), *there, *training("t", [8] * 300)])
    assert answer["shortOf"] == change_of(answer, "end-pods")["amounts"] == {GPU: "200"}
    assert change_of(answer, "add-nodes")["count"] == 200 and all(fix["isLeast"] for fix in answer["fixes"])


def test_gpus_that_are_free_only_where_no_cpu_is(cli):
    members = [waiting(pod(f"t-{i}", {"cpu": "1", GPU: "1"}, {GROUP: "t"})) for i in range(2)]
    there = [running("c", "a", {"cpu": "4"}), user("g", "b", 7)]
    answer = asked(cli, [node("a", {GPU: "8"}), node("b", {GPU: "8"}), *there, pod_group("t", 2), *members])
    assert (answer["heldBy"], answer["shortOf"]) == ("room", {GPU: "1"})
    assert f"and 1 fit; short of 1 {GPU}:" in answer["message"]


def test_a_member_that_another_scheduler_will_place_is_not_missing(cli):
    other = waiting(pod("t-1", {GPU: "1"}, {GROUP: "t"}, schedulerName="default-scheduler"))
    objects = [*gpu_nodes(1), *training("t", [1], least=2), other]
    assert cli.json("explain", "podgroup/t", "--snapshot", objects)["stage"] == "queued"
    assert cli.json("simulate", "--snapshot", objects)["placed"] == 2
