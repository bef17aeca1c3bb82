import pytest

from tests.batch.scenes import elastic_quota, gang
from tests.harness import node, pod
from tests.insight.scenes import deployment, running, stored
from tests.shapes import GPU, liking, where
from tests.volumes import builders as volumes

TAINT = [{"key": "dedicated", "value": "gpu", "effect": "NoSchedule"}]


def test_every_failing_check_is_given_with_its_names_and_amounts(cli):
    nodes = [node(f"n{i}", {"cpu": "2"}, {"disk": "hdd"}, taints=TAINT) for i in range(3)]
    arguments = "explain", "--snapshot", nodes, "-f", [pod("p", {"cpu": "3"}, nodeSelector={"disk": "ssd"})]
    answer = cli.json(*arguments)
    assert (answer["node"], answer["stage"]) == (None, "filtered")
    assert answer["message"].startswith("0/3 nodes are available: 3 node(s) had untolerated taint(s).")
    assert [(each["plugin"], each["detail"]) for each in answer["nodes"][0]["reasons"]] == [
        ("TaintToleration", "no toleration for dedicated=gpu:NoSchedule"),
        ("NodeAffinity", "nodeSelector needs disk=ssd; the node has disk=hdd"),
        ("NodeResourcesFit", "needs 3 cpu; 2 of 2 is free"),
    ]
    text = cli.run(*arguments).stdout
    assert "n0, n1, n2 each fail 3 check(s):" in text and "request at most 2 cpu" in text


def test_scores_and_what_decided(cli):
    nodes = [node("a"), node("b", labels={"disk": "ssd"}, taints=[{"key": "spot", "effect": "PreferNoSchedule"}])]
    answer = cli.json("explain", "--snapshot", nodes, "-f", [pod("p", affinity=liking(100, where("disk", "Exists")))])
    assert (answer["node"], answer["decidedBy"]) == ("a", "TaintToleration decided it: 300 against 0 on b.")
    assert answer["nodes"][1]["scores"]["NodeAffinity"] == 200
    assert all(each["total"] == sum(each["scores"].values()) for each in answer["nodes"])


def test_victims_and_the_smallest_move(cli):
    objects = [node(f"g{i}", {GPU: "8"}) for i in range(2)]
    objects += [running(f"r{i}", f"g{min(i, 1)}", {GPU: "2"}) for i in range(3)]
    answer = cli.json("explain", "--snapshot", objects, "-f", [pod("p", {GPU: "8"}, priority=1)])
    assert answer["preemption"] == {"node": "g0", "victims": ["default/r0"]}
    assert "at most 6 on one. Moving 1 Pod(s) off g0" in answer["fix"]


SELECTED = volumes.claim("data", of="lazy")
SELECTED["metadata"]["annotations"] = {"volume.kubernetes.io/selected-node": "n"}
STAGES = {
    "no-scheduler": ([stored(pod("p", schedulerName="breth"))], "did you mean berth"),
    "gated": ([pod("p", schedulingGates=[{"name": "quota"}])], "[quota]"),
    "queued": ([stored(pod("p")), running("other", "n")], "waits for its turn"),
    "waiting": ([stored(volumes.user("p", "data")), SELECTED, running("other", "n")], "provisioned on n"),
    "bound": ([pod("p", nodeName="n")], "has not started"),
    "running": ([running("p", "n", {"cpu": "4"})], "It is the only node"),
    "gang": ([*gang("g", [2, 2], least=3), pod("p", {"cpu": "2"}, {"scheduling.x-k8s.io/pod-group": "g"})], "2 fit"),
    "filtered": ([elastic_quota("default", {}, {"cpu": "1"}), pod("p", {"cpu": "2"})], "max 1 cpu"),
}


@pytest.mark.parametrize("stage", STAGES)
def test_stage(cli, stage):
    objects, mention = STAGES[stage]
    arguments = "explain", "pod/p", "--snapshot", [node("n"), *objects]
    assert cli.json(*arguments)["stage"] == stage
    assert mention in cli.run(*arguments).stdout.replace('"', "")


def test_a_plugin_explains_itself_and_one_that_calls_out_is_left_out_unless_asked(cli):
    (cli.folder / "rule.py").write_text(
        "from scheduler.sdk import *\n"
        "class Rule(Plugin):\n"
        "    async def fetch(self, pod): return 'closed'\n"
        "    def filter_node(self, state, pod, node): return Status.unresolvable(state[self])\n"
        "    def describe_node(self, state, pod, node): return node.name + ' is being painted'\n"
    )
    config = cli.config(profiles=[{"plugins": {"multiPoint": {"enabled": [{"name": "Rule"}]}}}])
    arguments = (
        "explain",
        "p",
        "--snapshot",
        [node("n"), pod("p")],
        "--config",
        config,
        "--plugin",
        cli.folder / "rule.py",
    )
    answer = cli.json(*arguments)
    assert answer["node"] == "n" and "Rule is left out" in answer["notes"][0]
    assert cli.json(*arguments, "--call-out")["nodes"][0]["reasons"][0]["detail"] == "n is being painted"


def test_a_missing_pod_is_an_error_that_helps(cli):
    objects = [pod("web-1"), pod("db", namespace="data")]
    assert "with -n data" in cli.run("explain", "db", "--snapshot", objects, code=1).stderr
    assert "web-1" in cli.run("explain", "web1", "--snapshot", objects, code=1).stderr


def test_text_from_objects_cannot_steer_the_terminal(cli):
    evil = node("n\x1b[2J", taints=[{"key": "a\nb", "effect": "NoSchedule"}])
    text = cli.run("explain", "--snapshot", [evil], "-f", [deployment()]).stdout
    assert "\x1b" not in text and "a\nb" not in text
