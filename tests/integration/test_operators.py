"""Objects in the shape and the order in which each operator makes them. No operator runs."""

import uuid

import pytest

from scheduler.sandbox.builders import pod_group
from tests.groups.builders import volcano_group
from tests.groups.definitions import volcano_definitions
from tests.integration.support import pod
from tests.integration.tenant import GPU, gpu_plane, member, replacing_volcano, tenant_of

PLUGINS_SCHEDULER = "scheduler-plugins-scheduler"
ADMISSION, TOPOLOGY = {"name": "kueue.x-k8s.io/admission"}, {"name": "kueue.x-k8s.io/topology"}


@pytest.fixture(scope="module")
def cluster():
    with gpu_plane(*volcano_definitions()) as plane:
        config = replacing_volcano("berth", "volcano", PLUGINS_SCHEDULER)
        yield plane, plane.start_berth(config)


@pytest.fixture
def tenant(cluster):
    """Only `b1` has free GPUs, until its `blockers` are deleted."""
    with tenant_of(*cluster) as tenant:
        tenant.blockers = tenant.occupy("a0", "a1", "b0")
        yield tenant


def owned(kind, name, *objects):
    owner = {"apiVersion": "example.com/v1", "kind": kind, "name": name, "controller": True}
    for each in objects:
        each["metadata"]["ownerReferences"] = [owner | {"uid": str(uuid.uuid5(uuid.NAMESPACE_OID, kind + name))}]
    return objects


class Volcano:
    scheduler, started = "volcano", "Running"
    member = staticmethod(member)

    @staticmethod
    def group(name, min_member, cpus, gpus):
        return volcano_group(name, min_member, minResources={"cpu": str(cpus), GPU: str(gpus)})


class Plugins:
    scheduler, started = "berth", "Scheduling"

    @staticmethod
    def group(name, min_member, cpus, gpus):
        return pod_group(name, min_member, minResources={"cpu": str(cpus), GPU: str(gpus)}, scheduleTimeoutSeconds=0)

    @staticmethod
    def member(name, gpus, group, task="", scheduler="berth"):
        requests = {"cpu": "1", **({GPU: str(gpus)} if gpus else {})}
        return pod(name, requests, {"scheduling.x-k8s.io/pod-group": group}, schedulerName=scheduler)


with_either_api = pytest.mark.parametrize("flavour", [Volcano, Plugins])


def waits_for_a_second_node(tenant, *pods):
    """Returns their nodes once it is free."""
    tenant.told(pods[-1], f"it needs 16 {GPU} for its minResources")
    assert tenant.are_unbound(*pods)
    tenant.api.delete(tenant.blockers[0])
    return tenant.nodes_of(*pods)


def keeps_its_room(tenant):
    (rival,) = tenant.create(pod("rival", {GPU: "8"}))
    return "kept for the minResources" in tenant.told(rival)


@with_either_api
def test_kubeflow_trainer_v1(tenant, flavour):
    (group,) = tenant.create(*owned("PyTorchJob", "train", flavour.group("train", 2, 2, 16)))
    if flavour is Volcano:  # It makes no Pod before.
        tenant.status_becomes(group, phase="Inqueue")
    pods = [flavour.member(f"train-{role}-0", 8, "train", role) for role in ("master", "worker")]
    assert sorted(waits_for_a_second_node(tenant, *tenant.create(*owned("PyTorchJob", "train", *pods)))) == ["a0", "b1"]
    tenant.status_becomes(group, phase=flavour.started)


@with_either_api
def test_kubeflow_trainer_v2(tenant, flavour):
    """Its PodGroup and its JobSet are applied together, and the Job retries a Pod that has failed."""
    pods = owned("Job", "train-node-0", *(flavour.member(f"node-{i}", 8, "train", scheduler="berth") for i in range(3)))
    tenant.create(*owned("TrainJob", "train", flavour.group("train", 2, 2, 16)), *pods[:2])
    nodes = waits_for_a_second_node(tenant, *pods[:2])
    tenant.set_phase("Running", pods[0])
    tenant.set_phase("Failed", pods[1])
    assert tenant.nodes_of(*tenant.create(pods[2])) == nodes[1:]


@with_either_api
def test_the_mpi_operator_makes_its_launcher_last(tenant, flavour):
    workers = owned("MPIJob", "pi", *(flavour.member(f"pi-worker-{i}", 8, "pi") for i in range(2)))
    group, *_ = tenant.create(*owned("MPIJob", "pi", flavour.group("pi", 3, 3, 16)), *workers)
    tenant.api.delete(tenant.blockers[0])
    assert tenant.are_unbound(*workers)
    (launcher,) = tenant.create(*owned("Job", "pi-launcher", flavour.member("pi-launcher", 0, "pi")))
    assert sorted(tenant.nodes_of(launcher, *workers)[1:]) == ["a0", "b1"]
    tenant.set_phase("Running", *workers)
    tenant.set_phase("Succeeded", launcher)
    tenant.status_becomes(group, phase="Running", running=2, succeeded=1)


def test_a_ray_job_has_its_submitter_only_in_min_resources(tenant):
    group = Volcano.group("ray-sample-pg", 3, 4, 16) | {"status": {"phase": "Pending"}}
    head = member("head", 0, "ray-sample-pg", "headgroup")
    workers = [member(f"worker-{i}", 8, "ray-sample-pg", "gpu-group") for i in range(2)]
    tenant.create(*owned("RayJob", "sample", group), *owned("RayCluster", "sample", head, *workers))
    waits_for_a_second_node(tenant, head, *workers)
    tenant.set_phase("Running", head, *workers)
    (submitter,) = tenant.create(*owned("Job", "sample", member("submitter", 0, "ray-sample-pg", "submittergroup")))
    tenant.nodes_of(submitter)
    tenant.set_phase("Succeeded", submitter)
    tenant.status_becomes(group, phase="Running", running=3, succeeded=1)


def test_a_ray_cluster_grows_with_its_group(tenant):
    group, head = Volcano.group("ray-c-pg", 2, 2, 8), member("head", 0, "ray-c-pg", "headgroup")
    workers = [member(f"worker-{i}", 8, "ray-c-pg", "gpu-group") for i in range(3)]
    tenant.nodes_of(*tenant.create(*owned("RayCluster", "c", group, head, workers[0]))[1:])
    tenant.api.patch(group, {"spec": Volcano.group("ray-c-pg", 4, 4, 24)["spec"]})
    tenant.status_becomes(group, phase="Inqueue")
    tenant.api.delete(tenant.blockers[0])
    assert tenant.are_unbound(*tenant.create(*owned("RayCluster", "c", *workers[1:])))
    tenant.api.delete(tenant.blockers[1])
    assert sorted(tenant.nodes_of(*workers[1:])) == ["a0", "a1"]


def test_a_ray_cluster_under_the_name_of_scheduler_plugins(tenant):
    shapes = {"head": 0, "worker-0": 8, "worker-1": 8}
    pods = [Plugins.member(name, gpus, "c", scheduler=PLUGINS_SCHEDULER) for name, gpus in shapes.items()]
    tenant.create(*owned("RayCluster", "c", Plugins.group("c", 3, 3, 16), *pods))
    assert sorted(waits_for_a_second_node(tenant, *pods)[1:]) == ["a0", "b1"]


def test_a_job_set_is_one_gang_of_several_jobs_and_so_is_its_restart(tenant):
    def attempt(number):
        return [owned("Job", f"{job}-{number}", Plugins.member(f"{job}-{number}", 8, "set"))[0] for job in "xy"]

    _, *first = tenant.create(pod_group("set", 2), *attempt(0))
    tenant.told(first[0], "needs 2 Pod(s), and 1 fit")
    tenant.api.delete(tenant.blockers[0])
    tenant.nodes_of(*first)
    tenant.set_phase("Succeeded", first[0])
    tenant.set_phase("Failed", first[1])
    x, y = attempt(1)
    assert tenant.are_unbound(*tenant.create(x))
    assert sorted(tenant.nodes_of(x, *tenant.create(y))) == ["a0", "b1"]


def leader_and_worker():
    return (
        owned("StatefulSet", owner, member(name, 8, "serve-0-abc", scheduler="berth"))[0]
        for owner, name in (("serve", "serve-0"), ("serve-0", "serve-0-1"))
    )


def test_a_leader_worker_set_makes_its_group_after_the_leader(tenant):
    leader, worker = leader_and_worker()
    tenant.told(*tenant.create(leader), "serve-0-abc")
    tenant.create(*owned("Pod", "serve-0", Volcano.group("serve-0-abc", 2, 2, 16)), worker)
    assert sorted(waits_for_a_second_node(tenant, leader, worker)) == ["a0", "b1"]


def test_a_leader_that_must_be_ready_first_keeps_room_for_its_workers(tenant):
    leader, worker = leader_and_worker()
    tenant.create(leader, *owned("Pod", "serve-0", Volcano.group("serve-0-abc", 1, 2, 16)))
    waits_for_a_second_node(tenant, leader)
    assert keeps_its_room(tenant)
    tenant.set_phase("Running", leader)
    assert sorted(tenant.nodes_of(leader, *tenant.create(worker))) == ["a0", "b1"]


@with_either_api
def test_a_spark_driver_starts_only_with_room_for_its_executors(tenant, flavour):
    group, driver = flavour.group("spark-pi-pg", 1, 3, 16), flavour.member("pi-driver", 0, "spark-pi-pg")
    tenant.create(*owned("SparkApplication", "pi", group, driver))
    waits_for_a_second_node(tenant, driver)
    assert keeps_its_room(tenant)
    tenant.set_phase("Running", driver)
    executors = owned("Pod", "pi-driver", *(flavour.member(f"pi-exec-{i}", 8, "spark-pi-pg") for i in range(2)))
    assert sorted(tenant.nodes_of(*tenant.create(*executors))) == ["a0", "b1"]


@with_either_api
def test_kueue_lifts_its_gates_pod_by_pod_and_adds_a_node_selector(tenant, flavour):
    pods = [flavour.member(f"g{i}", 8, "g", scheduler="berth") for i in range(2)]
    for each in pods:
        each["spec"]["schedulingGates"] = [ADMISSION, TOPOLOGY]
    tenant.create(flavour.group("g", 2, 2, 16), *pods)
    for each in tenant.blockers:
        tenant.api.delete(each)
    for each in pods:
        tenant.api.patch(each, {"spec": {"schedulingGates": [TOPOLOGY], "nodeSelector": {"rack": "a"}}})
    for each, chosen in zip(pods, ("a1", "a0"), strict=True):
        assert tenant.are_unbound(*pods)
        tenant.api.patch(each, {"spec": {"schedulingGates": None, "nodeSelector": {"kubernetes.io/hostname": chosen}}})
    assert tenant.nodes_of(*pods) == ["a1", "a0"]
