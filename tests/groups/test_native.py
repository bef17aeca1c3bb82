"""Kubernetes' own PodGroup, in the shapes of 1.36 and 1.37."""

import pytest

from scheduler.sandbox.builders import pod_group
from tests.groups.builders import ALPHA, BETA, cluster_of, native_group, native_pods
from tests.insight.conftest import cli
from tests.sharing.cluster import config, job, nodes, stamp

__all__ = ["cli"]
SCHEDULED = {ALPHA: "PodGroupScheduled", BETA: "PodGroupInitiallyScheduled"}
versions = pytest.mark.parametrize("version", SCHEDULED)


@versions
def test_it_starts_whole_and_its_condition_follows(version):
    cluster = cluster_of(*nodes(1), *native_pods("g", 2))
    assert cluster.messages["g0"] == "the PodGroup default/g does not exist."
    cluster.add(native_group("g", 2, version)).run()
    assert (cluster.running(), cluster.conditions("g")) == ([], {SCHEDULED[version]: ("False", "Unschedulable")})
    assert "needs 2 Pod(s), and 1 fit" in cluster.status("g")["conditions"][0]["message"]
    cluster.advance(5).add(*nodes(2)).run()
    assert (cluster.running(), cluster.conditions("g")) == (["g0", "g1"], {SCHEDULED[version]: ("True", "Scheduled")})
    since = stamp(cluster.clock.wall())
    assert cluster.advance(60).status("g")["conditions"][0]["lastTransitionTime"] == since


@pytest.mark.parametrize(("version", "expected"), [(ALPHA, "False"), (BETA, "True")])
def test_only_in_1_37_does_it_stay_scheduled_for_good(version, expected):
    cluster = cluster_of(*nodes(2), native_group("g", 2, version), *native_pods("g", 2))
    assert cluster.conditions("g")[SCHEDULED[version]][0] == "True"
    cluster.delete(cluster.node_of("g1"), "Node").delete("g1").add(*native_pods("g", 1, first=2)).run()
    assert cluster.conditions("g")[SCHEDULED[version]][0] == expected


def test_it_keeps_others_conditions_and_leaves_another_schedulers_group_alone():
    theirs = {"type": "Other", "status": "True", "reason": "Kept"}
    ours = native_group("g", 1) | {"status": {"conditions": [theirs]}}
    others = native_group("k", 1, resourceClaims=[{}]), *native_pods("k", 1, on="n1", schedulerName="default-scheduler")
    cluster = cluster_of(*nodes(2), *others, ours, *native_pods("g", 1))
    assert cluster.conditions("g") == {"Other": ("True", "Kept"), SCHEDULED[BETA]: ("True", "Scheduled")}
    assert (cluster.status("k"), cluster.problems()) == ({}, {})


def test_a_basic_group_starts_pod_by_pod_within_its_topology():
    racks = nodes(3, labels=lambda i: {"rack": "abb"[i]})
    group = native_group("g", None, schedulingConstraints={"topology": [{"key": "rack"}]})
    cluster = cluster_of(*racks, job("x", 8, "n0"), group, *native_pods("g", 3)).end("x")
    assert sorted(map(cluster.node_of, cluster.running())) == ["n1", "n2"]


def test_a_lower_min_count_lets_it_start():
    cluster = cluster_of(*nodes(2), native_group("g", 3), *native_pods("g", 3))
    assert len(cluster.add(native_group("g", 2)).run().running()) == 2


@pytest.mark.parametrize(
    ("version", "mode", "min_count", "victims"),
    [
        (ALPHA, "Pod", 3, 1),
        (ALPHA, "PodGroup", 2, 3),
        (BETA, {"single": {}}, 3, 1),
        (BETA, {"all": {}}, 2, 3),
    ],
)
def test_the_disruption_mode_says_who_goes_with_a_victim(version, mode, min_count, victims):
    group = native_group("g", min_count, version, disruptionMode=mode)
    cluster = cluster_of(*nodes(3), group, *native_pods("g", 3), Coscheduling={"brokenGangGraceSeconds": 1})
    cluster.add(job("urgent", 8, priority=9)).settle().advance(60)
    assert len(cluster.evicted) == victims
    assert ("DisruptionTarget" in cluster.conditions("g")) == (victims == 3)


def test_it_is_no_longer_a_target_once_it_runs_again():
    cluster = cluster_of(*nodes(2), native_group("g", 2, disruptionMode={"all": {}}), *native_pods("g", 2))
    cluster.add(job("urgent", 8, priority=9)).settle()
    assert cluster.conditions("g")["DisruptionTarget"] == ("True", "PreemptionByScheduler")
    cluster.add(*native_pods("g", 2, first=2)).end("urgent")
    assert cluster.conditions("g")["DisruptionTarget"] == ("False", "Scheduled")


@pytest.mark.parametrize(("policy", "evicted"), [("PreemptLowerPriority", ["low"]), ("Never", [])])
def test_its_pods_have_its_priority(policy, evicted):
    group = native_group("g", 1, priority=9, preemptionPolicy=policy)
    cluster = cluster_of(*nodes(1), job("low", 8, "n0", priority=5), *native_pods("g", 1)).add(group).run()
    assert cluster.evicted == evicted


def test_a_member_that_has_succeeded_counts():
    owner = [{"apiVersion": "batch/v1", "kind": "Job", "name": "j", "uid": "j", "controller": True}]
    pods = native_pods("g", 3)
    for each in pods:
        each["metadata"]["ownerReferences"] = owner
    cluster = cluster_of(*nodes(2), native_group("g", 2), *pods[:2]).succeed_with("g0").end("g1")
    assert cluster.add(pods[2]).run().node_of("g2")


def test_what_is_ignored_is_said():
    group = native_group("g", 1, parentCompositePodGroupName="p", priorityClassName="x", fromTheFuture=1)
    group["metadata"]["annotations"] = {"berth/preferred-topology": "a,a"}
    assert cluster_of(group, *native_pods("g", 1)).problems()["g", "FieldIgnored"].split("; ") == [
        "spec.parentCompositePodGroupName is ignored: this PodGroup starts by itself",
        "spec.fromTheFuture is ignored",
        "berth/preferred-topology is ignored: a label is listed twice",
    ]


def test_of_two_groups_of_one_name_kubernetes_own_holds_until_it_is_deleted():
    other = pod_group("g", 1)
    other["metadata"]["uid"] = "other"
    cluster = cluster_of(*nodes(1), other, native_group("g", 2) | {"metadata": other["metadata"] | {"uid": "own"}})
    assert cluster.add(*native_pods("g", 1)).run().running() == []
    assert "another API has the same name" in cluster.problems()["g", "FieldIgnored"]
    assert cluster.delete("g", "PodGroup").run().running() == ["g0"]


def test_without_coscheduling_a_member_is_not_started_by_itself():
    cluster = cluster_of(*nodes(1), *native_pods("g", 1), enabled=())
    assert cluster.messages["g0"] == "spec.schedulingGroup needs the plugin Coscheduling"


@versions
def test_simulate_reads_it_from_files(cli, version):
    given = [native_group("g", 2, version), *native_pods("g", 2)]
    for count, placed in (1, 0), (2, 2):
        arguments = "--snapshot", nodes(count), "-f", given, "--config", cli.config(**config())
        answer = cli.json("simulate", *arguments)
        assert (answer["placed"], answer["notes"]) == (placed, [])
