"""On small seeded clusters: with each fix the job starts in a simulation, and with one step less it does not."""

import os
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from random import Random

import msgspec
import pytest

from scheduler.cache.validation import validate
from scheduler.config.load import load_config
from scheduler.framework.gates import Gates
from scheduler.insight.jobs import explain_job, pods_of_job
from scheduler.insight.simulate import Changes, simulate
from scheduler.plugins.loading import Registry
from scheduler.scene.manifests import Item
from scheduler.scene.scene import Scene, Setup
from tests.batch.scenes import elastic_quota, pod_group
from tests.harness import node
from tests.insight.jobs import GROUP, applied, one_step_smaller, training, user
from tests.shapes import GPU

NOW = datetime(2026, 6, 1, tzinfo=UTC)
AS_THE_CHART = Setup(None, Registry(()), Gates(), epoch=NOW.timestamp())
GPU_CLUSTER = replace(
    AS_THE_CHART, config=load_config(Path("examples/profiles/gpu-cluster.yaml"), AS_THE_CHART.registry, Gates())
)
SEEDS = range(int(os.environ.get("BERTH_FIX_SEEDS", "80")))


def scene_of(objects, setup=AS_THE_CHART):
    scene = Scene(setup, lambda note: None)
    scene.load(Item(each["apiVersion"], each["kind"], msgspec.json.encode(each), False, str) for each in objects)
    return scene


def cluster_with_a_job(random):
    objects, used, racks = [], {"ml": 0, "other": 0}, random.choice([[], ["a"], ["a", "b"], ["a", "b", None]])
    for i in range(random.randint(1, 5)):
        free, rack = random.choice([4, 4, 8]), random.choice(racks or [None])
        labels, cordoned = {"rack": rack} if rack else {}, random.random() < 0.08
        objects.append(node(f"n{i}", {"cpu": "64", GPU: str(free)}, labels, unschedulable=cordoned))
        for j in range(random.randint(0, 3)):
            if (gpus := random.choice([1, 1, 2, 4])) <= free:
                team, priority = random.choice(list(used)), random.choice([0, 5, 5, 5])
                labels = {GROUP: "old"} if (team, priority) == ("other", 5) and random.random() < 0.4 else {}
                objects.append(user(f"r{i}{j}", f"n{i}", gpus, labels, namespace=team, priority=priority))
                if random.random() < 0.6:
                    objects[-1]["spec"]["activeDeadlineSeconds"] = random.choice([3600, 7200])
                    objects[-1]["status"]["startTime"] = f"{NOW:%FT%TZ}"
                free, used[team] = free - gpus, used[team] + gpus
    if old := sum(GROUP in each["metadata"]["labels"] for each in objects):
        objects.append(pod_group("old", old, namespace="other"))
    for team, gpus in used.items():
        if random.random() < 0.6:
            most = gpus + random.choice([0, 2, 4, 8, 100])
            objects.append(elastic_quota(team, {GPU: str(random.randint(0, min(most, 8)))}, {GPU: str(most)}))
    if random.random() < 0.25:
        objects += training("first", [random.choice([2, 4])] * 2, namespace=random.choice(list(used)), priority=5)
    sizes = [random.choice([1, 2, 4, 4, 8])] * random.randint(2, 5) + random.choice([[], [], [1]])
    least = len(sizes) + random.choice([0, 0, 0, 0, -1, 2])
    group, *members = training("job", sizes, least, random.choice(["", "", "rack"]), namespace="ml", priority=5)
    members += [group] * (random.random() < 0.9)
    for each in objects:
        if each["kind"] == "Node" and random.random() < 0.15:
            taint = random.choice([{"key": "pool", "value": "a"}, {"key": "node.kubernetes.io/not-ready"}])
            each["spec"]["taints"] = [taint | {"effect": "NoSchedule"}]
    return objects + members


def starts_with(setup, objects):
    scene = scene_of(objects, setup)
    pods = simulate(scene, [], Changes(), lambda text: None).pods
    scene.close()
    return any(each.node for each in pods if each.pod.startswith("ml/job-"))


@pytest.mark.parametrize("seed", SEEDS)
def test_each_fix_starts_the_job_and_no_less_does(seed):
    objects, setup = cluster_with_a_job(Random(seed)), GPU_CLUSTER if seed % 2 else AS_THE_CHART
    scene, starts = scene_of(objects, setup), partial(starts_with, setup)
    pods = pods_of_job(scene, "podgroup", "ml", "job")
    before = dict(scene.cluster.pods), dict(scene.cluster.node_by_uid)
    answer = explain_job(scene, pods, "podgroup/job")
    validate(scene.cluster)
    assert (scene.cluster.pods, scene.cluster.node_by_uid) == before
    assert explain_job(scene, pods, "podgroup/job") == answer

    assert starts(objects) == (answer.held_by in ("", "preemption")) == (not answer.fixes)
    for fix in msgspec.to_builtins(answer.fixes):
        changes = fix["changes"]
        assert fix["isLeast"] and starts(applied(objects, changes, "job")), fix["text"]
        if [each["action"] for each in changes] == ["end-pods"] and not (fix["victims"] or answer.ahead):
            assert int(changes[0]["amounts"][GPU]) >= int(answer.short_of.get(GPU, 0))
        for i, change in enumerate(changes):
            for less in one_step_smaller(change, objects):
                assert not starts(applied(objects, [*changes[:i], less, *changes[i + 1 :]], "job")), (fix["text"], less)
    if answer.held_by in ("room", "share", "topology"):
        alone = [o for o in objects if o["kind"] == "Node" or o["metadata"]["name"].startswith("job")]
        for each in (o["spec"] for o in alone if o["kind"] == "Node"):
            each |= {"unschedulable": False, "taints": [t for t in each.get("taints", ()) if t["key"] == "pool"]}
        assert answer.never_fits == (not starts(alone))
