"""Each finding of `doctor` about jobs, beside the nearest case that is healthy."""

import copy
from random import Random

import pytest

from tests.batch.scenes import CONFIG, elastic_quota
from tests.groups.builders import native_group, queue, volcano_group
from tests.insight.fleet import GPU, gpu_node, job, lease, with_meta, worker
from tests.insight.scenes import stored
from tests.shapes import apart, near, term

JUST_NOW = "2026-01-01T11:59:55Z"
NODES = [gpu_node("a", rack="r1"), gpu_node("b", rack="r2")]


def healthy(cli, objects, *more):
    return cli.json("doctor", "--snapshot", [*NODES, lease("berth"), *objects], *more)["healthy"]


def problems(cli, check, objects, *more):
    """Of a cluster that has some problem."""
    findings = cli.json("doctor", "--snapshot", [*NODES, lease("berth"), *objects], *more, code=1)["findings"]
    found = [each for each in findings if each["check"] == check and each["severity"] == "problem"]
    assert all(each["fix"] and each["objects"] for each in found)
    return found


def configured(cli, **args):
    config = copy.deepcopy(CONFIG)
    config["profiles"][0]["pluginConfig"] = [{"name": name, "args": own} for name, own in args.items()]
    return "--config", cli.config(**config)


def test_a_gang_below_its_minimum_that_holds_gpus(cli):
    (found,) = problems(cli, "broken-gang", job("g", 2, on="ab", least=3))
    assert "1 below its minimum of 3" in found["text"] and "holds 16 GPU(s)" in found["text"]
    assert found["objects"] == ["PodGroup/default/g", "Pod/default/g-0", "Pod/default/g-1"]
    (found,) = problems(cli, "broken-gang", job("g", 3, on="ab"))
    assert "berth explain -n default podgroup/g" in found["fix"]
    assert healthy(cli, job("g", 2, on="ab", least=3), "-n", "other")
    assert healthy(cli, job("g", 2, on="ab")) and healthy(cli, job("g", 2, 0, on="ab", least=3))


def test_a_gang_that_is_finishing_or_being_deleted_is_not_broken(cli):
    group, first, second = job("g", 2, on="ab")
    assert healthy(cli, [group, first, second | {"status": {"phase": "Succeeded"}}])
    assert problems(cli, "broken-gang", [group, first, second | {"status": {"phase": "Failed"}}])
    ended = [{"type": "Ready", "status": "False", "lastTransitionTime": JUST_NOW}]
    assert healthy(cli, [group, first, second | {"status": {"phase": "Failed", "conditions": ended}}])
    assert healthy(cli, [group, first, with_meta(second, deletionTimestamp=JUST_NOW)])
    assert problems(cli, "broken-gang", [group, first, with_meta(second, deletionTimestamp="2026-01-01T11:00:00Z")])


def test_a_gang_that_has_only_just_begun_to_bind_is_not_broken(cli):
    def young(objects):
        return [with_meta(each, creationTimestamp=JUST_NOW) for each in objects]

    assert healthy(cli, young(job("g", 2, on="a")))
    assert problems(cli, "broken-gang", job("g", 2, on="a"))
    assert problems(cli, "broken-gang", [*young(job("g", 2, on="a")), worker("other", on="b")])


def test_a_gang_whose_members_go_on_below_its_minimum_is_not_broken(cli):
    member = worker("m", on="a", schedulingGroup={"podGroupName": "g"})
    assert healthy(cli, [native_group("g", 2, disruptionMode={"single": {}}), member])
    assert problems(cli, "broken-gang", [native_group("g", 2, disruptionMode={"all": {}}), member])


def test_members_with_different_scheduler_names(cli):
    objects = job("g", 2, on="ab")
    objects[2]["spec"]["schedulerName"] = "default-scheduler"
    (found,) = problems(cli, "mixed-schedulers", objects)
    assert "berth for g-0; default-scheduler for g-1" in found["text"] and "schedulerName: berth" in found["fix"]
    (own,) = CONFIG["profiles"]
    assert healthy(cli, objects, "--config", cli.config(profiles=[own, own | {"schedulerName": "default-scheduler"}]))


def test_a_running_helper_of_another_scheduler_beside_a_whole_gang_is_no_problem(cli):
    objects = job("g", 3, 1, on="aaa", least=2)
    objects[3]["spec"]["schedulerName"] = "default-scheduler"
    assert healthy(cli, objects)


def test_kube_scheduler_misses_no_pod_group(cli):
    assert healthy(cli, job("g", 2, on="ab", schedulerName="default-scheduler")[1:])


def test_running_pods_whose_pod_group_is_missing(cli):
    _, *pods = job("g", 2, on="ab")
    (found,) = problems(cli, "missing-podgroup", pods)
    assert found["objects"] == ["PodGroup/default/g", "Pod/default/g-0", "Pod/default/g-1"]
    assert healthy(cli, [with_meta(each, deletionTimestamp=JUST_NOW) for each in pods])
    assert healthy(cli, [each | {"status": {"phase": "Succeeded"}} for each in pods])
    assert healthy(cli, pods, "--config", cli.config())


def team(name, gpus, parent=""):
    return with_meta(elastic_quota(name, {GPU: str(gpus)}, {}), annotations={"berth/parent": parent})


def test_quotas_whose_mins_add_up_to_more_than_the_cluster(cli):
    (found,) = problems(cli, "quota-mins", [team("x", 12), team("y", 8)])
    assert "add up to 20 nvidia.com/gpu, and the cluster has 16" in found["text"] and "by 4" in found["fix"]
    assert healthy(cli, [team("x", 8), team("y", 8)])
    assert healthy(cli, [team("lab", 16), team("x", 8, "lab"), team("y", 8, "lab"), team("z", 8, "y")])
    (found,) = problems(cli, "quota-mins", [team("lab", 0), team("x", 9, "lab"), team("y", 8, "lab")])
    assert "add up to 17" in found["text"] and found["objects"] == ["ElasticQuota/x/x", "ElasticQuota/y/y"]


def test_gpus_stranded_on_a_node_with_no_cpu_or_memory_left(cli):
    (found,) = problems(cli, "stranded-gpus", [worker("etl", 0, "a", cpu="64")])
    assert found["objects"] == ["Node/a"] and "a (8 GPU(s), 0 cpu, 512Gi memory free)" in found["text"]
    hungry = worker("cache", 0, "b")
    hungry["spec"]["containers"][0]["resources"]["requests"]["memory"] = "512Gi"
    assert problems(cli, "stranded-gpus", [hungry])[0]["objects"] == ["Node/b"]
    usual = worker("usual", 1, "a", cpu="8")
    assert problems(cli, "stranded-gpus", [usual, worker("etl", 0, "a", cpu="50")])[0]["text"].startswith("7 GPU(s)")
    assert healthy(cli, [usual, worker("etl", 0, "a", cpu="48")])
    assert healthy(cli, [worker("whole", 8, "a", cpu="64"), worker("most", 6, "b", cpu="48")])
    cordoned = gpu_node("c") | {"spec": {"unschedulable": True}}
    assert healthy(cli, [cordoned, worker("etl", 0, "c", cpu="64")])


def test_a_node_that_is_too_small_for_the_usual_gpu_pod_strands_nothing(cli):
    usual, small = worker("usual", 1, "a", cpu="8"), gpu_node("c")
    small["status"]["allocatable"]["cpu"] = "9"
    daemon = with_meta(worker("agent", 0, "c", cpu="2"), ownerReferences=[{"kind": "DaemonSet", "controller": True}])
    assert healthy(cli, [usual, small, daemon])
    assert problems(cli, "stranded-gpus", [usual, small, worker("etl", 0, "c", cpu="2")])[0]["objects"] == ["Node/c"]


def test_a_last_gpu_that_is_a_little_short_of_cpu_matters_once_a_gpu_pod_waits(cli):
    busy = [worker("on-b", on="b", cpu="8"), *(worker(f"p{i}", 1, "a", cpu="9") for i in range(7))]
    assert healthy(cli, busy)
    assert problems(cli, "stranded-gpus", [*busy, worker("next", 1, cpu="9")])[0]["objects"] == ["Node/a"]


def test_a_job_that_lacks_only_a_cordoned_node_is_told_so(cli):
    cordoned = gpu_node("c") | {"spec": {"unschedulable": True}}
    (found,) = problems(cli, "never-fits", [cordoned, *job("g", 3)])
    assert "while c stay(s) cordoned or not ready" in found["text"] and found["fix"].startswith("Bring back")


BUSY = [worker("on-a", on="a", labels={"app": "old"}), worker("on-b", on="b")]
CAPPED = elastic_quota("default", {}, {GPU: "8"})


@pytest.mark.parametrize(
    ("objects", "said"),
    [
        ([worker("p", 9)], "Pod default/p can never fit on these nodes"),
        ([worker("p", nodeSelector={"rack": "r3"})], "didn't match Pod's node affinity/selector"),
        (job("g", 3), "needs 3 Pod(s), and 2 fit"),
        (job("g", 2, group={"topology_key": "rack"}), "in one rack, and 1 fit"),
        (job("g", 3, 1, affinity=apart(term("g"))), "anti-affinity"),
        (job("g", 1, group={"minResources": {GPU: "17"}}), "minResources"),
        ([CAPPED, *job("g", 2)], "Gang default/g can never fit under its quota's max"),
    ],
)
def test_a_job_that_can_never_fit(cli, objects, said):
    (found,) = problems(cli, "never-fits", [*BUSY, *objects])
    assert said in found["text"]


@pytest.mark.parametrize(
    "objects",
    [
        job("g", 2),
        [CAPPED, worker("p")],
        job("g", 3, least=4),
        job("g", 3)[1:],
        job("g", 3, least=2),
        [worker("p", affinity=near(term("old")))],
    ],
)
def test_a_job_that_only_has_to_wait(cli, objects):
    assert problems(cli, "never-fits", [*BUSY, *objects]) == []


def test_the_rest_of_a_gang_is_judged_beside_its_members_and_the_daemons(cli):
    assert "quota's max" in problems(cli, "never-fits", [CAPPED, *job("g", 2, on="a")])[0]["text"]
    agents = [worker(f"agent-{on}", 0, on, cpu="2") for on in "ab"]
    assert problems(cli, "never-fits", [*agents, worker("p", cpu="63")]) == []
    daemons = [with_meta(each, ownerReferences=[{"kind": "DaemonSet", "controller": True}]) for each in agents]
    assert problems(cli, "never-fits", [*daemons, worker("p", cpu="63")])


@pytest.mark.parametrize("seed", range(8))
def test_a_job_never_fits_if_explain_says_so_and_it_waits_on_the_empty_cluster(cli, seed):
    rng, jobs = Random(seed), {}
    for name in "ghi":
        spec = rng.choice([{}, {"group": {"topology_key": "rack"}}, {"affinity": apart(term(name))}])
        jobs[name] = job(name, rng.randint(2, 3), rng.choice([1, 4, 8]), **spec)
    objects = [*BUSY, *(each for own in jobs.values() for each in own)]
    found = {each["objects"][0] for each in problems(cli, "never-fits", objects)}
    for name, own in jobs.items():
        waits = cli.json("simulate", "--snapshot", [*NODES, lease("berth"), *own])["pending"] > 0
        said = cli.json("explain", f"podgroup/{name}", "--snapshot", [*NODES, lease("berth"), *objects])["neverFits"]
        assert (f"PodGroup/default/{name}" in found) == waits == said


def test_the_text_shows_twenty_findings_of_a_check(cli):
    objects = [*NODES, lease("berth"), *(each for i in range(25) for each in job(f"g{i}x", 3))]
    text = cli.run("doctor", "--snapshot", objects, code=1).stdout
    assert text.count("can never fit") == 20 and "And 5 more under never-fits" in text


def written(obj, manager, field, time=JUST_NOW, subresource="status"):
    entry = {"manager": manager, "subresource": subresource, "time": time, "fieldsV1": {"f:status": {f"f:{field}": {}}}}
    return with_meta(stored(obj), managedFields=[entry])


def test_a_controller_that_has_lately_written_the_same_status(cli):
    fought = [written(team("x", 1), "controller", "used")]
    (found,) = problems(cli, "rival-controller", fought)
    assert "controller wrote to ElasticQuota/x/x 5s ago" in found["text"] and "writeStatus: false" in found["fix"]
    assert healthy(cli, fought, *configured(cli, CapacityScheduling={"writeStatus": False}))
    assert healthy(cli, [written(team("x", 1), "kopf", "used")])
    assert healthy(cli, [written(team("x", 1), "controller", "used", time="2026-01-01T09:00:00Z")])
    assert healthy(cli, [written(job("g", 1)[0], "controller", "occupiedBy")])
    assert cli.json("doctor", "--snapshot", [*NODES, lease("kube-scheduler"), *fought])["healthy"]


def running_image(image):
    made = worker("rival", 0, "a")
    made["spec"]["containers"][0]["image"] = image
    return made


def test_the_controller_of_scheduler_plugins_by_its_pod_or_its_lease(cli):
    rival = running_image("registry.k8s.io/scheduler-plugins/controller:v0.32.7")
    assert problems(cli, "rival-controller", [team("x", 1), rival])[0]["objects"] == ["Pod/default/rival"]
    assert problems(cli, "rival-controller", [team("x", 1), lease("sched-plugins-controllers")])
    assert healthy(cli, [rival])
    assert healthy(cli, [team("x", 1), running_image("registry.k8s.io/ingress-nginx/controller:v1")])
    assert healthy(cli, [team("x", 1), lease("sched-plugins-controllers", "2026-01-01T09:00:00Z")])


def test_volcanos_scheduler_is_a_rival_and_its_controllers_are_not(cli):
    replacing, group = configured(cli, Coscheduling={"replaceVolcano": True}), volcano_group("g", 1)
    rival = running_image("docker.io/volcanosh/vc-scheduler@sha256:00")
    for objects in [group, rival], [group, lease("volcano")], [written(queue("q"), "vc-scheduler", "allocated")]:
        assert "Volcano's scheduler" in problems(cli, "rival-controller", objects, *replacing)[0]["text"]
        assert healthy(cli, objects)
    controllers = [
        running_image("volcanosh/vc-controller-manager:v1"),
        written(group, "vc-controller-manager", "phase"),
    ]
    assert healthy(cli, controllers, *replacing)
