"""The Pods and PodGroups that `-f` makes of operators' jobs."""

import copy
import json
import random

import pytest

from scheduler.batch.gangs import gangs_of
from scheduler.batch.limits import Limits
from scheduler.config.load import resolve_config
from scheduler.framework.gates import Gates
from scheduler.insight.simulate import add_workloads
from scheduler.plugins.registry import builtin_plugins
from scheduler.scene.manifests import InsightError, items_of
from scheduler.scene.scene import Scene, Setup
from scheduler.scene.snapshot import snapshot_objects
from scheduler.scene.vetting import vet_applied
from tests.batch.scenes import CONFIG, pod_group
from tests.insight.operator_jobs import (
    GPU,
    RACK,
    batch_job,
    custom,
    gpu_nodes,
    job_set,
    kubeflow,
    leader_worker_set,
    mpi,
    ray,
    ray_spec,
    replicated,
    runtime,
    template,
    train_job,
    volcano_job,
    with_volcano,
)
from tests.insight.scenes import running, stored

PS = {"ps": {"replicas": 1}, "worker": {"replicas": 2}}
JOBS = {
    "PyTorchJob": ([kubeflow(Master=None, worker=2)], "master-0 worker-0 worker-1"),
    "TFJob": ([kubeflow("TFJob", "tfReplicaSpecs", Worker=1, PS=2, Chief=1)], "chief-0 ps-0 ps-1 worker-0"),
    "XGBoostJob": ([kubeflow("XGBoostJob", "xgbReplicaSpecs", Master=1, Worker=0)], "master-0"),
    "PaddleJob": ([kubeflow("PaddleJob", "paddleReplicaSpecs", Worker=2)], "worker-0 worker-1"),
    "JAXJob": ([kubeflow("JAXJob", "jaxReplicaSpecs", Worker=None)], "worker-0"),
    "MXJob": ([kubeflow("MXJob", "mxReplicaSpecs", Scheduler=1, Server=1)], "scheduler-0 server-0"),
    "MPIJob v1": ([mpi("v1", workers=None)], "launcher"),
    "MPIJob v2beta1": ([mpi()], "launcher worker-0 worker-1"),
    "TrainJob": ([train_job({"numNodes": 2}), runtime()], "node-0-0 node-0-1"),
    "TrainJob with MPI": (
        [
            train_job({"numNodes": 3}),
            runtime(
                replicated("launcher", step="trainer"),
                replicated("node"),
                mlPolicy={"mpi": {"runLauncherAsNode": True}},
            ),
        ],
        "launcher-0-0 node-0-0 node-0-1",
    ),
    "RayCluster": (
        [
            ray(
                "RayCluster",
                ray_spec(
                    {"replicas": 1, "numOfHosts": 2},
                    {"minReplicas": 1},
                    {"replicas": 9, "maxReplicas": 1},
                    {"replicas": 9, "suspend": True},
                    {},
                ),
            )
        ],
        "head g0-worker-0 g0-worker-1 g1-worker-0 g2-worker-0",
    ),
    "RayJob": ([ray("RayJob", {"rayClusterSpec": ray_spec({"replicas": 1})})], "head g0-worker-0 submitter"),
    "RayJob over HTTP": ([ray("RayJob", {"rayClusterSpec": ray_spec(), "submissionMode": "HTTPMode"})], "head"),
    "RayJob on another's cluster": ([ray("RayJob", {"clusterSelector": {"ray.io/cluster": "c"}})], "submitter"),
    "RayService": ([ray("RayService", {"rayClusterConfig": ray_spec({"replicas": 1})})], "head g0-worker-0"),
    "JobSet": (
        [job_set(replicated("a"), replicated("b", 2, parallelism=5, completions=2))],
        "a-0-0 b-0-0 b-0-1 b-1-0 b-1-1",
    ),
    "LeaderWorkerSet": ([leader_worker_set(2, 3)], "0 0-1 0-2 1 1-1 1-2"),
    "VolcanoJob": ([volcano_job(**PS)], "ps-0 worker-0 worker-1"),
}


def items(objects):
    return list(items_of(json.dumps({"kind": "List", "items": objects}).encode(), "file", print))


class Applied:
    """By name, the Pods and gangs that the objects come to."""

    def __init__(self, objects, volcano=False, more_plugins=()):
        profile = copy.deepcopy(CONFIG["profiles"][0])
        profile["pluginConfig"] = [{"name": "Coscheduling", "args": {"replaceVolcano": volcano}}]
        profile["plugins"]["multiPoint"]["enabled"] += [{"name": name} for name in more_plugins]
        self.notes, registry, gates = [], builtin_plugins(), Gates()
        config = resolve_config({"profiles": [profile]}, registry, gates)
        self.scene = scene = Scene(Setup(config, registry, gates), self.notes.append)
        vet_applied(given := items(objects), "default", [], self.notes.append)
        self.workloads = scene.load(given, given=True)
        self.pods = {pod.name: pod for pod in add_workloads(scene, self.workloads)}
        self.gangs = {key.partition("/")[2]: gang for key, gang in gangs_of(scene.cluster).by_key.items()}


def nodes_of(answer):
    return {each["pod"].partition("/")[2]: each["node"] for each in answer["pods"]}


@pytest.mark.parametrize("case", JOBS)
def test_every_role_and_replica_is_made(cli, case):
    objects, names = JOBS[case]
    answer = cli.json("simulate", "--snapshot", gpu_nodes(8), "-f", objects)
    assert nodes_of(answer) == {f"j-{name}": "n0" for name in names.split()}
    assert {workload.job for workload in Applied(objects).workloads} == {f"{case.split()[0]}/j"}


def test_a_job_that_cannot_fit_is_left_pending_whole(cli):
    answer = cli.json("simulate", "--snapshot", gpu_nodes(2), "-f", [kubeflow(Worker=4)])
    assert (answer["placed"], answer["pending"]) == (0, 4)
    assert "as when its operator runs with --gang-scheduler-name=berth" in answer["notes"][0]
    plain = kubeflow(pods=template(schedulerName=None), Worker=4)
    answer = cli.json("simulate", "--snapshot", gpu_nodes(2), "-f", [plain])
    assert (answer["placed"], answer["pending"]) == (2, 2)
    assert "runs without --gang-scheduler-name" in answer["notes"][0]


def test_kubeflows_labels_and_scheduling_policy():
    policy = {"runPolicy": {"suspend": True, "schedulingPolicy": {"minAvailable": 2}}}
    made = Applied([kubeflow(pods=template(2, schedulerName=None), more=policy, Worker=3)])
    assert made.pods["j-worker-0"].labels == {
        "training.kubeflow.org/operator-name": "pytorchjob-controller",
        "training.kubeflow.org/job-name": "j",
        "training.kubeflow.org/job-role": "master",
        "training.kubeflow.org/replica-type": "worker",
        "training.kubeflow.org/replica-index": "0",
        "scheduling.x-k8s.io/pod-group": "j",
    }
    assert "training.kubeflow.org/job-role" not in made.pods["j-worker-1"].labels
    assert {pod.scheduler_name for pod in made.pods.values()} == {"berth"}
    assert (made.gangs["j"].min_member, made.gangs["j"].min_resources) == (2, {GPU: 4})
    assert "PyTorchJob/j is suspended, and is taken as if it were resumed" in made.notes


def test_a_pod_group_that_is_written_by_hand_is_kept():
    made = Applied(
        [kubeflow(pods=template(1, {"scheduling.x-k8s.io/pod-group": "own"}), Worker=3), pod_group("own", 2)]
    )
    assert list(made.gangs) == ["own"] and made.notes == []


def test_pods_that_wait_for_their_own_gang_are_never_made(cli):
    stuck = mpi(launcherCreationPolicy="WaitForWorkersReady")
    answer = cli.json("simulate", "--snapshot", gpu_nodes(8), "-f", [stuck])
    assert nodes_of(answer) == {"j-worker-0": None, "j-worker-1": None}
    assert any("can never start" in note and "minimum to 2" in note for note in answer["notes"])
    stuck["spec"]["runPolicy"] = {"schedulingPolicy": {"minAvailable": 2}}
    assert cli.json("simulate", "--snapshot", gpu_nodes(8), "-f", [stuck])["placed"] == 3
    member = template(1, {"scheduling.x-k8s.io/pod-group": "g"})
    ordered = job_set(replicated("a", pods=member), replicated("b", pods=member, after="a"))
    assert cli.json("simulate", "--snapshot", gpu_nodes(8), "-f", [ordered, pod_group("g", 2)])["placed"] == 0


def test_only_the_time_limits_that_the_scheduler_would_see_count():
    limited = batch_job("plain", 1, group="")
    limited["spec"]["activeDeadlineSeconds"] = 30
    torch = kubeflow(more={"runPolicy": {"activeDeadlineSeconds": 60}}, Worker=1)
    made = Applied([limited, torch, job_set(replicated("a", activeDeadlineSeconds=90))], more_plugins=["Backfill"])
    runtimes = {name: Limits(made.scene.cluster).runtime(pod) for name, pod in made.pods.items()}
    assert runtimes == {"plain-0": 30, "j-worker-0": float("inf"), "j-a-0-0": 90}
    assert any("berth/max-runtime" in note for note in made.notes)


def test_rays_gangs_follow_its_labels():
    spec = ray_spec({"replicas": 3, "minReplicas": 1, "numOfHosts": 2}, enableInTreeAutoscaling=True)
    assert Applied([ray("RayCluster", spec)]).gangs == {}
    made = Applied([ray("RayCluster", spec, gang=True)])
    assert (made.gangs["j"].min_member, made.gangs["j"].min_resources[GPU]) == (7, 6)
    assert {pod.scheduler_name for pod in made.pods.values()} == {"scheduler-plugins-scheduler"}
    assert made.pods["j-head"].requests["cpu"] == 1500
    assert made.pods["j-g0-worker-3"].labels["ray.io/worker-group-replica-index"] == "1"
    made = Applied([ray("RayJob", {"rayClusterSpec": spec}, gang=True)], volcano=True)
    assert made.gangs["ray-j-pg"].min_resources == {GPU: 2, "cpu": 2000, "memory": (512 + 200) * 2**20}
    assert {(pod.scheduler_name, pod.group) for pod in made.pods.values()} == {("volcano", "default/ray-j-pg")}


@pytest.mark.parametrize(
    "job",
    [
        job_set(replicated("a", 3, parallelism=2), annotations={"alpha.jobset.sigs.k8s.io/exclusive-topology": RACK}),
        leader_worker_set(3, 2, {"leaderworkerset.sigs.k8s.io/exclusive-topology": RACK}),
        leader_worker_set(
            1, 6, {"leaderworkerset.sigs.k8s.io/subgroup-exclusive-topology": RACK}, subGroupPolicy={"subGroupSize": 2}
        ),
    ],
)
def test_exclusive_topology_gives_each_group_a_domain_of_its_own(cli, job):
    answer = cli.json("simulate", "--snapshot", gpu_nodes(8, 8, racks="ab"), "-f", [job])
    homes = [each["node"] for each in answer["pods"]]
    assert homes in (["n0", "n0", "n1", "n1", None, None], ["n1", "n1", "n0", "n0", None, None])


def test_each_replica_of_a_leader_worker_set_is_a_gang_where_volcano_is_served(cli):
    job = leader_worker_set(2, 3, leaderTemplate=template(2))
    assert cli.json("simulate", "--snapshot", gpu_nodes(7), "-f", [job])["placed"] == 5
    answer = cli.json("simulate", "--snapshot", gpu_nodes(7), "-f", [job], "--config", with_volcano(cli))
    assert [name for name, node in nodes_of(answer).items() if node] == ["j-0", "j-0-1", "j-0-2"]
    gang = Applied([leader_worker_set(1, 3, more={"startupPolicy": "LeaderReady"})], volcano=True).gangs["j-0"]
    assert (gang.min_member, gang.min_resources) == (1, {GPU: 3})


def test_volcanos_job_sets_its_pods_and_its_pod_group():
    urgent = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "urgent"}, "value": 7}
    more = {"queue": "ml", "priorityClassName": "urgent", "volumes": [{"mountPath": "/d", "volumeClaimName": "data"}]}
    job = volcano_job(more, ps={"replicas": 1}, worker={"replicas": 4, "minAvailable": 2})
    made = Applied([job, urgent], volcano=True)
    gang = made.gangs["j"]
    assert (gang.min_member, gang.min_tasks, gang.queue) == (3, {"ps": 1, "worker": 2}, "ml")
    assert gang.min_resources == {GPU: 3}
    assert {(pod.scheduler_name, pod.priority) for pod in made.pods.values()} == {("volcano", 7)}
    made = Applied([job, urgent])
    assert made.gangs["j"].min_member == 3 and "replaceVolcano" in made.notes[0]


SELECTED = {"nodeSelector": {RACK: "b"}}
TARGET = [{"name": "node"}]
PATCH = {"replicatedJobs": [{"name": "node", "template": {"spec": {"template": {"spec": SELECTED}}}}]}


@pytest.mark.parametrize(
    "change",
    [
        {"podSpecOverrides": [{"targetJobs": TARGET, **SELECTED}]},
        {"podTemplateOverrides": [{"targetJobs": TARGET, "spec": SELECTED}]},
        {"runtimePatches": [{"manager": "me", "trainingRuntimeSpec": {"template": {"spec": PATCH}}}]},
    ],
)
def test_a_train_job_changes_its_runtime(cli, change):
    cluster = [*gpu_nodes(16, 8, racks="ab"), runtime(podGroupPolicy={"coscheduling": {}})]
    for nodes, placed in (2, ["n1", "n1"]), (3, [None] * 3):
        job = train_job({"numNodes": nodes, "resourcesPerNode": {"limits": {GPU: 4}}}, **change)
        assert list(nodes_of(cli.json("simulate", "--snapshot", cluster, "-f", [job])).values()) == placed


def test_a_train_job_needs_its_runtime(cli):
    elsewhere = runtime(kind="TrainingRuntime")
    elsewhere["metadata"]["namespace"] = "other"
    arguments = "simulate", "--snapshot", [*gpu_nodes(1), elsewhere], "-f"
    assert "no ClusterTrainingRuntime torch" in cli.run(*arguments, [train_job()], code=1).stderr
    job = train_job(kind="TrainingRuntime")
    assert "no TrainingRuntime torch in default" in cli.run(*arguments, [job], code=1).stderr
    assert cli.json(*arguments, [job], "-n", "other")["placed"] == 1


def test_a_snapshot_keeps_what_scheduling_reads_of_a_runtime(cli):
    pods = template(2, container="node")
    pods["spec"]["containers"][0]["env"] = [{"name": "TOKEN", "value": "hidden"}]
    pods["metadata"]["annotations"] = {"other.io/token": "hidden", "berth/max-runtime": "1h"}
    whole = stored(runtime(replicated("node", pods=pods, step="trainer"), podGroupPolicy={"coscheduling": {}}))
    [kept] = snapshot_objects(Applied([]).scene, items([whole]))
    assert "hidden" not in json.dumps(kept) and "berth/max-runtime" in json.dumps(kept)
    answer = cli.json("simulate", "--snapshot", [*gpu_nodes(5), kept], "-f", [train_job({"numNodes": 3})])
    assert (answer["placed"], answer["pending"]) == (0, 3)


def test_pods_of_the_job_that_exist_are_not_made_again(cli):
    first = running("j-worker-0", "n0", {GPU: "1"}, {"scheduling.x-k8s.io/pod-group": "j"})
    answer = cli.json("simulate", "--snapshot", [*gpu_nodes(2), first], "-f", [kubeflow(Worker=2)])
    assert nodes_of(answer) == {"j-worker-1": "n0"}


@pytest.mark.parametrize(
    ("job", "error"),
    [
        (kubeflow(pods=template(0.5), Worker=1), f"Worker.template.spec.containers[0].resources.limits.{GPU}: 0.5"),
        (kubeflow(pods=template(nodeSelecter={}), Worker=1), "did you mean nodeSelector?"),
        (kubeflow(field="pytorchReplicaSpec", Worker=1), "did you mean pytorchReplicaSpecs?"),
        (kubeflow(Workers=1), "no role Workers; did you mean Worker?"),
        (kubeflow("PytorchJob", Worker=1), "did you mean PyTorchJob?"),
        (kubeflow(Worker=-1), "must be at least 0"),
        (kubeflow(Worker="2"), "must be a whole number"),
        (kubeflow(Worker=2**30), "more Pods than the limit"),
        (job_set(replicated("a", 2**30, parallelism=0)), "more roles and groups than the limit"),
        (job_set(replicated("a"), replicated("a")), "two of its roles"),
        (leader_worker_set(1, 0), "size must be from 1"),
        (train_job({"resourcesPerNode": {"limits": {GPU: 0.5}}}), f"resourcesPerNode.limits.{GPU}: 0.5"),
        (ray("RayCluster", {}), "no spec.headGroupSpec"),
        (kubeflow(version="v2", Worker=1), "PyTorchJob j: Berth knows a PyTorchJob as kubeflow.org/v1, not as"),
        (custom("sparkoperator.k8s.io/v1beta2", "SparkApplication", {"driver": {}}), "SparkApplication j: Berth does"),
        (custom("argoproj.io/v1alpha1", "Workflow", {"workflowTemplateRef": {}}), "Workflow j: Berth does not know"),
        (custom("example.com/v1", "Sweep", {"trials": [{"of": template()}]}), "Sweep j: Berth does not know"),
        (custom("example.com/v1", "Model", {"image": "llm"}), "Model j: Berth does not know"),
        (volcano_job({"minAvailable": 3}, w={}), "minAvailable is 3, and its tasks have only 0 replicas"),
        (kubeflow(Worker=1) | {"metadata": {"name": "My_Job"}}, "PyTorchJob My_Job: metadata.name"),
        (custom("extensions/v1beta1", "Deployment", {"template": template()}), "Deployment j: Berth does not know"),
    ],
)
def test_what_cannot_be_expanded_is_refused(cli, job, error):
    assert error in cli.run("simulate", "--snapshot", gpu_nodes(1), "-f", [job], code=1).stderr


def test_beside_a_job_an_unknown_kind_is_refused_if_it_asks_for_gpus(cli):
    def given(resource):
        model = custom("example.com/v1", "Model", {"image": "llm", "resources": {"limits": {resource: 1}}})
        return "simulate", "--snapshot", gpu_nodes(1), "-f", [model, kubeflow(Worker=1)]

    assert "Model j: Berth does not know" in cli.run(*given(GPU), code=1).stderr
    assert "skipped 1 Model" in cli.json(*given("cpu"))["notes"]


def test_two_jobs_whose_pod_groups_would_have_one_name_are_refused(cli):
    jobs = [kubeflow(Worker=1), kubeflow("TFJob", "tfReplicaSpecs", Worker=2)]
    error = cli.run("simulate", "--snapshot", gpu_nodes(4), "-f", jobs, code=1).stderr
    assert "its PodGroup j would also be that of a PyTorchJob" in error


def test_what_makes_no_pods_is_skipped_and_an_operators_new_field_is_noted(cli):
    schema = {"properties": {"containers": {"type": "array", "default": [{"name": "main"}]}}}
    others = [
        custom("apiextensions.k8s.io/v1", "CustomResourceDefinition", {"versions": [{"schema": schema}]}),
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "data": {"containers": "2"}},
    ]
    job = kubeflow(more={"checkpoints": True}, Worker=1)
    answer = cli.json("simulate", "--snapshot", gpu_nodes(1), "-f", [*others, job])
    assert answer["placed"] == 1 and "spec.checkpoints: is ignored" in answer["notes"][0]
    assert answer["notes"][-1] == "skipped 1 ConfigMap, 1 CustomResourceDefinition"


def _places(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield value, key
        yield from _places(item)


def test_a_damaged_job_is_expanded_or_refused_and_never_crashes():
    rng, refused = random.Random(0), 0
    for _ in range(400):
        objects = copy.deepcopy(rng.choice(list(JOBS.values()))[0])
        within, key = rng.choice(list(_places(rng.choice(objects)["spec"])))
        within[key] = rng.choice([None, "", "x", -1, 0, 2.0, 1.5, True, [], [1], [{}], {}, {"x": 1}])
        try:
            made = Applied(objects, volcano=rng.random() < 0.5)
        except InsightError as error:
            refused += 1
            assert str(error).startswith("file")
        else:
            assert len(made.pods) == sum(workload.replicas for workload in made.workloads)
    assert 100 < refused < 380
