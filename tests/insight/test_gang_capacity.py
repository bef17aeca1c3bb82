"""`capacity` counts only what would start."""

import copy
import random

import pytest

from tests.batch.scenes import elastic_quota, pod_group
from tests.insight.operator_jobs import (
    GPU,
    RACK,
    batch_job,
    gpu_nodes,
    job_set,
    kubeflow,
    mpi,
    replicated,
    template,
    volcano_job,
    with_volcano,
)
from tests.insight.scenes import running


def capacity(cli, cluster, objects, *more):
    return cli.json("capacity", "--snapshot", cluster, "-f", objects, *more)


@pytest.mark.parametrize(
    ("cluster", "group", "replicas", "message"),
    [
        (gpu_nodes(2), pod_group("g", 3), 0, "needs 3 Pod(s), and 2 fit"),
        (gpu_nodes(2, 2), pod_group("g", 3), 4, f"Insufficient {GPU}"),
        (gpu_nodes(4), pod_group("g", 3, minResources={GPU: "5"}), 0, "minResources"),
        (gpu_nodes(2, 2, racks="ab"), pod_group("g", 3, topology_key=RACK), 0, f"in one {RACK}"),
        (gpu_nodes(2, 2, 2, racks="aab"), pod_group("g", 3, topology_key=RACK), 4, "outside the gang's"),
        ([*gpu_nodes(8), elastic_quota("default", {}, {GPU: "2"})], pod_group("g", 3), 0, "max"),
        ([*gpu_nodes(8), elastic_quota("default", {}, {GPU: "5"})], pod_group("g", 3), 5, "max"),
        (gpu_nodes(8), pod_group("other", 3), 0, "does not exist"),
    ],
)
def test_a_gang_counts_only_if_its_minimum_starts(cli, cluster, group, replicas, message):
    answer = capacity(cli, cluster, [group, batch_job("tune", 3)])
    assert answer["replicas"] == sum(answer["nodes"].values()) == replicas
    assert message in answer["message"] and not answer["atLeast"]


def test_members_that_run_count_towards_the_minimum(cli):
    members = [running(f"m{i}", "n0", {GPU: "1"}, {"scheduling.x-k8s.io/pod-group": "g"}) for i in range(2)]
    assert capacity(cli, [*gpu_nodes(3), pod_group("g", 3), *members], [batch_job("tune", 1)])["replicas"] == 1


def test_gates_are_taken_as_lifted_and_too_few_replicas_are_noted(cli):
    answer = capacity(cli, gpu_nodes(4), [pod_group("g", 3), batch_job("tune", 2, schedulingGates=[{"name": "a/b"}])])
    assert answer["replicas"] == 4 and "needs 3 Pods and has 2" in answer["notes"][1]


def test_a_job_with_several_roles_is_counted_whole(cli):
    job, cluster = [kubeflow(Master=1, Worker=2)], gpu_nodes(4, 4)
    answer = capacity(cli, cluster, job)
    assert (answer["workload"], answer["replicas"], answer["podsPerReplica"]) == ("default/j", 2, 3)
    assert sum(answer["nodes"].values()) == 6
    assert capacity(cli, cluster, job, "j")["replicas"] == 2
    assert capacity(cli, cluster, job, "j-worker")["replicas"] == 7
    assert capacity(cli, gpu_nodes(2), job, "j-worker")["replicas"] == 0
    stopped = capacity(cli, cluster, job, "--max", "1")
    assert (stopped["replicas"], stopped["atLeast"]) == (1, True)
    text = cli.run("capacity", "--snapshot", cluster, "-f", job).stdout
    assert text.startswith("2 more whole job(s) like default/j, of 3 Pods each, fit.")


def test_each_copy_has_its_own_gang_and_domain(cli):
    by_hand = [pod_group("g", 3, topology_key=RACK), batch_job("lead", 1), batch_job("work", 2)]
    answer = capacity(cli, gpu_nodes(5, 4, 2, racks="abc"), by_hand)
    assert (answer["workload"], answer["replicas"], answer["nodes"]) == ("default/g", 2, {"n0": 3, "n1": 3})
    exclusive = job_set(replicated("a", 2), annotations={"alpha.jobset.sigs.k8s.io/exclusive-topology": RACK})
    assert capacity(cli, gpu_nodes(8, 8, 8, 8, 8, racks="abcde"), [exclusive])["replicas"] == 2
    volcano = volcano_job(ps={"replicas": 1}, worker={"replicas": 2})
    assert capacity(cli, gpu_nodes(8), [volcano], "--config", with_volcano(cli))["replicas"] == 2


def test_a_job_that_runs_already_is_no_part_of_its_copies(cli):
    first = running("j-master-0", "n0", {GPU: "1"}, {"scheduling.x-k8s.io/pod-group": "j"})
    cluster = [*gpu_nodes(6), pod_group("j", 1), first]
    assert capacity(cli, cluster, [kubeflow(Master=1, Worker=1)])["replicas"] == 2


@pytest.mark.parametrize("seed", range(12))
def test_so_many_copies_start_in_a_simulation_and_no_more(cli, seed):
    rng = random.Random(seed)
    cluster = gpu_nodes(*(rng.randint(1, 9) for _ in range(4)), racks=rng.choices("ab", k=4))
    cluster += [elastic_quota("default", {}, {GPU: str(rng.randint(4, 20))})] * rng.randint(0, 1)
    job = kubeflow(pods=template(rng.randint(1, 2)), Master=1, Worker=rng.randint(1, 3))
    job["metadata"]["annotations"] = rng.choice([{}, {"berth/topology-key": RACK}])
    answer = capacity(cli, cluster, [job])
    jobs = [copy.deepcopy(job) for _ in range(answer["replicas"] + 1)]
    for number, each in enumerate(jobs):
        each["metadata"]["name"] = f"j{number}"
    size, simulated = answer["podsPerReplica"], cli.json("simulate", "--snapshot", cluster, "-f", jobs)
    assert (simulated["placed"], simulated["pending"]) == (answer["replicas"] * size, size)


def test_more_workers_do_not_start_a_job_that_waits_for_its_own_launcher(cli):
    answer = capacity(cli, gpu_nodes(8), [mpi(launcherCreationPolicy="WaitForWorkersReady")])
    assert answer["replicas"] == 0 and "needs 3 Pods, and its job makes 2" in answer["message"]


def test_a_gang_that_can_be_counted_by_division_is_counted_past_max(cli):
    answer = capacity(cli, gpu_nodes(8, 8), [pod_group("g", 3), batch_job("tune", 3)], "--max", 2)
    assert (answer["replicas"], answer["atLeast"]) == (16, False)
