import copy
import json
import math

import pytest
import structlog

from scheduler.engine import engine
from scheduler.insight import queue_forecast
from scheduler.objects.meta import seconds_of
from scheduler.plugins import stored_history
from scheduler.sandbox.builders import pod_group
from tests.devices import builders as devices
from tests.insight.queues import GPU_CONFIG, GPU_PROFILE, aged, busy, history, taken
from tests.shapes import GPU
from tests.sharing.cluster import EPOCH, HOUR, POLICIES, GpuCluster, config, gang, job, member, nodes, stamp, team

CONFIGS = {
    "gpu": {"profiles": GPU_CONFIG["profiles"]},
    "backfill": config(POLICIES[:3]),
    "fair-share": config((*POLICIES[:2], "FairShare")),
    "neither": config(POLICIES[:2]),
}
OWNER = {"apiVersion": "batch/v1", "kind": "Job", "name": "owner", "uid": "owner", "controller": True}


@pytest.fixture(autouse=True)
def own_loggers(monkeypatch):
    """A logger keeps the configuration of its first use, which would hide it from later tests."""
    for module in engine, stored_history:
        monkeypatch.setattr(module, "_log", structlog.get_logger())


def queue(cli, objects, *more, profile="gpu"):
    return cli.json("queue", "--snapshot", objects, "--config", cli.config(**CONFIGS[profile]), *more)["jobs"]


def by_name(cli, objects, **more):
    return {each["name"]: each for each in queue(cli, taken(objects), **more)}


def owned(pod):
    pod["metadata"]["ownerReferences"] = [OWNER]
    return pod


def run_to_the_limits(world):
    """By the name of each Pod that was pending, when it started.

    It ends where several Pods are evicted at once, since what follows depends on which of them is gone first.
    """
    waiting, starts = set(world.names()) - set(world.running()), {}
    while True:
        evicted = len(world.evicted)
        world.settle()
        if len(world.evicted) > evicted + 1:
            return starts
        now = world.clock.wall()
        starts = dict.fromkeys(waiting.intersection(world.running()), now) | starts
        if len(starts) == len(waiting):
            return starts
        pods = {name: world.objects["Pod", name] for name in world.running()}
        ends = {n: seconds_of(p["status"]["startTime"]) + p["spec"]["activeDeadlineSeconds"] for n, p in pods.items()}
        due = world.engine.next_due()
        world.clock.elapsed += min(min(ends.values()) - now, math.inf if due is None else due - world.clock.now())
        for name in [name for name, end in ends.items() if end <= world.clock.wall() + 0.001]:
            world.delete(name)


@pytest.mark.parametrize("profile", CONFIGS)
@pytest.mark.parametrize("seed", range(3))
def test_the_order_is_that_in_which_the_engine_tries_them(cli, profile, seed):
    """Some start at once, which changes the shares for the rest."""
    objects = [each for each in busy(seed, sizes=(2, 4, 8)) if each.get("spec", {}).get("nodeName") not in ("n0", "n1")]
    world, tried = GpuCluster(*objects, config=CONFIGS[profile]), []
    pop = world.engine.queue.pop

    def watched_pop():
        if (unit := pop()) is not None:
            tried.append(unit.key)
        return unit

    world.engine.queue.pop = watched_pop
    world.run()
    listed = queue(cli, objects, profile=profile)
    assert [f"{each['namespace']}/{each['name']}" for each in listed] == list(dict.fromkeys(tried))
    assert [each["position"] for each in listed] == list(range(1, 15))
    assert [each["state"] == "starting" for each in listed] == [bool(world.node_of(each["lead"])) for each in listed]
    assert [each["message"] for each in listed] == [world.messages.get(each["lead"], "") for each in listed]


@pytest.mark.parametrize("profile", CONFIGS)
@pytest.mark.parametrize(("seed", "sizes"), [(0, (8,)), (1, (8,)), (2, (2, 4, 8))])
def test_jobs_that_run_to_their_limits_start_when_it_said(cli, profile, seed, sizes):
    objects = busy(seed, sizes=sizes)
    said = {each["lead"]: seconds_of(each["start"]) for each in queue(cli, objects, profile=profile)}
    starts = run_to_the_limits(GpuCluster(*objects, config=CONFIGS[profile]))
    known = said.keys() & starts.keys()
    assert len(known) >= 7
    assert {name: said[name] for name in known} == pytest.approx({name: starts[name] for name in known}, abs=1, rel=0)


def test_a_reserved_job_has_the_estimate_that_its_pods_are_told(cli):
    running = [job(f"r{i}", 8, f"n{i}", (i + 2) * HOUR, terminationGracePeriodSeconds=30) for i in range(2)]
    objects = taken([*nodes(2), *aged([*running, *gang("g", 2)], HOUR)])
    (row,) = queue(cli, objects)
    assert row["start"] == row["reservedStart"] == stamp(EPOCH + 2 * HOUR + 30)
    assert f"start by {row['start']}" in GpuCluster(*objects, config=CONFIGS["gpu"]).run().messages["g0"]
    assert (row["kind"], row["pods"], row["gpus"], row["ageSeconds"]) == ("PodGroup", 2, 16, HOUR)
    assert row["reservedNodes"] == ["n0", "n1"]


def test_past_use_changes_the_order_and_its_lack_is_noted(cli):
    waiting = [*aged([job("older", 8, namespace="a")], 60), *aged([job("younger", 8, namespace="b")], 30)]
    base = [*nodes(1), team("a"), team("b"), *waiting]
    used = json.dumps({"version": 1, "time": EPOCH, "namespaces": {"a": {GPU: 4}}})
    for stored, first, note in [
        ([history(used)], "younger", None),
        ([], "older", "was not found"),
        ([history("{")], "older", "cannot be read"),
        ([history('{"version": 2}')], "older", "is from a newer Berth"),
    ]:
        answer = cli.json("queue", "--snapshot", taken([*base, *stored]), "--config", GPU_PROFILE)
        assert answer["jobs"][0]["name"] == first
        assert [note in each for each in answer["notes"]] == ([True] if note else [])


def test_it_says_why_a_job_has_no_start(cli):
    running = [job("endless", 8, "n0"), job("overdue", 8, "n1", 60), job("ends", 8, "n2", 3 * HOUR)]
    late = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "owner", "namespace": "default"}}
    late |= {"spec": {"activeDeadlineSeconds": 2 * HOUR}, "status": {"startTime": stamp(EPOCH - HOUR)}}
    waiting = [*gang("wide", 2), job("huge", 9), job("capped", 8, namespace="a"), owned(job("late", 8))]
    objects = taken([*nodes(3), team("a", most=4), *aged(running + waiting, HOUR), late])
    late["metadata"]["uid"] = "owner"
    assert {each["name"]: (each["start"], each["noStart"]) for each in queue(cli, objects)} == {
        "wide": (None, "Pods with no time limit are in its way"),
        "huge": (None, "the end of other Pods would not let it start"),
        "capped": (None, "the end of other Pods would not let it start"),
        "late": (None, "its Job's deadline passes first"),
    }
    far = by_name(cli, [*nodes(1), *aged([job("r", 8, "n0", 1000 * HOUR), job("p", 8)], 60)], profile="neither")
    assert far["p"]["noStart"] == "it does not start within 30 days"


def test_jobs_that_cannot_be_tried_come_last_and_are_marked(cli):
    gates = {"schedulingGates": [{"name": "example.com/hold"}]}
    leaving = job("leaving", 1)
    leaving["metadata"]["deletionTimestamp"] = stamp(EPOCH)
    odd = [job("gated", 1, **gates), *gang("held", 2, **gates), pod_group("few", 3), member("few0", "few", 1)]
    odd += [member("orphan", "absent", 1), job("lost", 1, schedulerName="nobody"), leaving]
    listed = queue(cli, taken([*nodes(1), *aged([*odd, job("fine", 8)], 60)]))
    assert [(each["position"], each["name"], each["state"], each["reason"], each["start"]) for each in listed] == [
        (1, "fine", "starting", "", stamp(EPOCH)),
        (None, "gated", "gated", "gated", None),
        (None, "held", "gated", "gated", None),
        (None, "few", "incomplete", "members", None),
        (None, "absent", "incomplete", "podgroup", None),
        (None, "lost", "no-scheduler", "no-scheduler", None),
    ]


def test_victims_take_their_grace_period_and_come_back(cli):
    victim = owned(job("victim", 8, "n0", 2 * HOUR, priority=5, terminationGracePeriodSeconds=90))
    waiting = [job("urgent", 8, limit=HOUR, priority=9), job("meek", 8)]
    rows = by_name(cli, [*nodes(1), *aged([victim, *waiting], 60)])
    assert (rows["urgent"]["reason"], rows["urgent"]["start"]) == ("preemption", stamp(EPOCH + 90))
    assert rows["meek"]["start"] == stamp(EPOCH + 90 + HOUR + 2 * HOUR + 90)


def test_limits_count_without_backfill_and_free_a_quota(cli):
    running = job("r", 4, "n0", annotations={"berth/max-runtime": "2h"})
    objects = taken([*nodes(1), team("default", most=4), *aged([running, job("p", 4)], HOUR)])
    (row,) = cli.json("queue", "--snapshot", objects)["jobs"]
    assert (row["reason"], row["start"]) == ("quota", stamp(EPOCH + HOUR))


def test_the_devices_of_a_pod_that_ends_come_free(cli):
    def user(name, **more):
        made = job(name, 0, resourceClaims=[{"name": "c", "resourceClaimTemplateName": "t"}], **more)
        aged([made], 60)
        made.setdefault("status", {})["resourceClaimStatuses"] = [{"name": "c", "resourceClaimName": name}]
        return made

    offered = devices.resource_slice("n0", 1)
    claims, pods = [devices.claim("r"), devices.claim("p")], [user("r", on="n0", limit=HOUR), user("p")]
    objects, spec = taken([*nodes(1), devices.device_class(), offered, *claims, *pods]), offered["spec"]
    request = claims[0]["spec"]["devices"]["requests"][0]["name"]
    found = {"driver": spec["driver"], "pool": spec["pool"]["name"], "device": spec["devices"][0]["name"]}
    claims[0]["status"] = {"allocation": {"devices": {"results": [found | {"request": request}]}}}
    for claim, pod in zip(claims, pods, strict=True):
        claim["metadata"]["ownerReferences"] = [OWNER | {"kind": "Pod", "uid": pod["metadata"]["uid"]}]
    assert [each["start"] for each in queue(cli, objects)] == [stamp(EPOCH + HOUR - 60)]


def test_past_its_exact_part_the_forecast_is_rough_and_then_ends(cli, monkeypatch):
    waiting = [each for i in range(12) for each in aged([job(f"p{i}", 8, limit=HOUR)], 100 - i)]
    objects = taken([*nodes(1), *aged([job("r", 8, "n0", HOUR)], 0), *waiting])
    exact = queue(cli, objects)
    assert [(each["start"], each["isRough"]) for each in exact] == [
        (stamp(EPOCH + i * HOUR), False) for i in range(1, 13)
    ]
    monkeypatch.setattr(queue_forecast, "EXACT_WORK", 0)
    rough = queue(cli, objects)
    assert all(each["isRough"] for each in rough)
    assert [seconds_of(each["start"]) - EPOCH for each in rough] == pytest.approx(range(HOUR, 13 * HOUR, HOUR), 0.1)
    monkeypatch.setattr(queue_forecast, "MOST_WORK", 100)
    cut = queue(cli, objects)
    assert cut[0] == rough[0] and cut[-1]["start"] is None and "where the forecast ends" in cut[-1]["noStart"]


def test_a_plugin_that_fails_on_one_job_leaves_the_others_their_answers(cli):
    source = cli.folder / "broken.py"
    source.write_text(
        "from scheduler.sdk import Plugin\n\nclass Broken(Plugin):\n"
        "    def pre_filter(self, state, pod):\n        assert pod.name != 'bad', 'no such luck'\n"
    )
    objects = taken([*nodes(1), *aged([job("r", 8, "n0", HOUR), job("bad", 8), job("good", 8)], 0)])
    own = cli.config(**config(["Broken"]))
    good, bad = cli.json("queue", "--snapshot", objects, "--config", own, "--plugin", source)["jobs"]
    assert (good["start"], bad["state"], "no such luck" in bad["message"]) == (stamp(EPOCH + HOUR), "error", True)


def test_narrowing_keeps_the_positions(cli):
    objects = busy(1)
    next(each for each in objects if each["kind"] == "ElasticQuota")["metadata"]["annotations"]["berth/parent"] = "b"
    everyone = queue(cli, objects)
    assert queue(cli, objects, "-n", "b") == [each for each in everyone if each["namespace"] == "b"]
    assert queue(cli, objects, "--team", "b") == [each for each in everyone if each["team"] != "c"]
    assert "no team bb has a quota or a Pod" in cli.run("queue", "--snapshot", objects, "--team", "bb", code=1).stderr
    assert "has no Nodes" in cli.run("queue", "--snapshot", [job("p", 1)], code=1).stderr


def test_now_is_when_the_snapshot_was_taken(cli):
    objects = taken([*nodes(1), *aged([job("r", 8, "n0", 2 * HOUR), job("p", 8)], HOUR)])
    of_kubectl = copy.deepcopy(objects)
    of_kubectl[0]["metadata"]["annotations"] = {}
    sketch = copy.deepcopy(of_kubectl)
    of_kubectl[0]["status"]["conditions"][0]["lastHeartbeatTime"] = stamp(EPOCH)
    for each in objects, of_kubectl:
        answer = cli.json("queue", "--snapshot", each)
        assert (answer["now"], answer["jobs"][0]["start"]) == (stamp(EPOCH), stamp(EPOCH + HOUR))
    assert cli.json("queue", "--snapshot", sketch)["jobs"][0]["noStart"] == "Pods with no time limit are in its way"


def test_a_start_that_will_be_later_than_the_reservation_says_is_told(cli):
    """A team within its min may take the reserved room."""
    running = [job("a0", 8, "n0", 2 * HOUR, namespace="a"), job("a1", 8, "n1", 3 * HOUR, namespace="a")]
    waiting = [*gang("g", 2, limit=HOUR, namespace="b"), job("owed", 8, limit=5 * HOUR, namespace="a")]
    objects = taken([*nodes(2), team("a", 8), team("b"), *aged(running + waiting, HOUR)])
    first = queue(cli, objects)[0]
    assert (first["reservedStart"], first["start"]) == (stamp(EPOCH + 2 * HOUR), stamp(EPOCH + 7 * HOUR))
    assert run_to_the_limits(GpuCluster(*objects, config=CONFIGS["gpu"]))["g0"] == pytest.approx(
        EPOCH + 7 * HOUR, abs=1, rel=0
    )
    text = cli.run("queue", "--snapshot", objects, "--config", GPU_PROFILE).stdout
    assert f"b/g is told that it starts by {first['reservedStart']}, but others may take its room." in text


@pytest.mark.parametrize("command", ["queue", "teams"])
def test_the_manual_shows_real_output(cli, monkeypatch, command):
    monkeypatch.chdir(root := GPU_PROFILE.parents[2])
    block = (root / "docs/queue.md").read_text().partition(f"$ berth {command} ")[2].partition("```")[0]
    arguments, _, shown = block.partition("\n")
    assert cli.run(command, *arguments.split()).output == shown
