"""What is said of gangs that would be split, and of plugins that Berth lacks."""

import json

import pytest

from scheduler.config.catalog import OTHER_SCHEDULER_PLUGINS
from scheduler.plugins.registry import builtin_plugins
from tests.batch.scenes import gang, pod_group
from tests.harness import pod
from tests.insight.operator_jobs import batch_job, gpu_nodes, runtime, train_job
from tests.insight.scenes import stored
from tests.integration.support import node

OUTDATED = pod_group("g", 3) | {"apiVersion": "scheduling.sigs.k8s.io/v1alpha1"}
OLD_LABEL = {"pod-group.scheduling.sigs.k8s.io": "g"}


def assert_names_todays(notes):
    [of_group, of_label] = [note for note in notes if "outdated" in note]
    assert of_group.endswith("scheduling.x-k8s.io/v1alpha1") and of_label.endswith("scheduling.x-k8s.io/pod-group")


@pytest.mark.parametrize("command", ["simulate", "capacity", "explain"])
def test_a_gang_in_a_file_that_would_be_split(cli, command):
    old = batch_job("tune", 3, group="")
    old["spec"]["template"]["metadata"]["labels"] = OLD_LABEL
    assert_names_todays(cli.json(command, "--snapshot", gpu_nodes(2), "-f", [OUTDATED, old])["notes"])
    nameless = [pod_group("g", 3), batch_job("tune", 3, schedulerName=None)]
    notes = cli.json(command, "--snapshot", gpu_nodes(2), "-f", nameless)["notes"]
    assert any(note.endswith("default-scheduler knows no gangs; set schedulerName: berth") for note in notes)


def test_a_snapshot_gets_one_note_for_each_cause(cli):
    objects = [OUTDATED, *(pod(f"p{i}", labels=OLD_LABEL) for i in range(3)), *gang("h", [1, 1]), *gang("i", [1, 1])]
    cluster = [*gpu_nodes(1), *map(stored, objects)]
    assert_names_todays(notes := cli.json("simulate", "--snapshot", cluster)["notes"])
    assert len(notes) == 2
    notes = cli.json("simulate", "--snapshot", cluster, "--config", cli.config())["notes"]
    assert [note for note in notes if "knows no gangs" in note] == [
        "the Pods of gang default/h would start one by one, since their scheduler berth knows no gangs; "
        "enable the plugin Coscheduling"
    ]


def test_a_volcano_pod_group_that_is_not_served(cli):
    member = pod("p", annotations={"scheduling.k8s.io/group-name": "g"})
    assert "replaceVolcano" in cli.json("simulate", "--snapshot", [*gpu_nodes(1), member])["notes"][0]


def definition(obj, plural, scope):
    group, version = obj["apiVersion"].split("/")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {"group": group, "scope": scope, "names": {"kind": obj["kind"], "plural": plural}}
    spec["versions"] = [{"name": version, "served": True, "storage": True, "schema": schema}]
    meta = {"name": f"{plural}.{group}", "annotations": {"api-approved.kubernetes.io": "unapproved, for a test"}}
    return {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": meta, "spec": spec}


def test_a_live_cluster_and_its_snapshot_have_the_runtimes_and_the_outdated_groups(cli, private_plane):
    plane = private_plane()
    kinds = (OUTDATED, "podgroups", "Namespaced"), (runtime(), "clustertrainingruntimes", "Cluster")
    plane.api.create_all([definition(*each) for each in kinds])
    plane.api.create_all([OUTDATED, runtime(), node("n", {"nvidia.com/gpu": "2"}), pod("p", labels=OLD_LABEL)])
    live = "--kubeconfig", plane.kubeconfig()
    snapshot = json.loads(cli.run("snapshot", *live).stdout)
    for source in live, ("--snapshot", cli.file(snapshot)):
        answer = cli.json("simulate", *source, "-f", [train_job({"numNodes": 3})])
        assert [each["node"] for each in answer["pods"] if each["pod"] != "default/p"] == ["n", "n", None]
        assert_names_todays(answer["notes"])


@pytest.mark.parametrize("name", OTHER_SCHEDULER_PLUGINS)
def test_a_plugin_of_scheduler_plugins_is_named_as_such(cli, name):
    assert name not in builtin_plugins()
    config = cli.config(profiles=[{"plugins": {"multiPoint": {"enabled": [{"name": name}]}}}])
    said = cli.run("config", "check", config, code=1).stderr
    assert f"{name} is a plugin of scheduler-plugins that Berth lacks; " in said and "did you mean" not in said
