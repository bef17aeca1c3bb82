"""Busy GPU clusters, as snapshots that were taken at EPOCH."""

import json
from pathlib import Path
from random import Random

import yaml

from scheduler.sandbox.builders import namespace
from tests.shapes import GPU
from tests.sharing.cluster import EPOCH, HOUR, gang, job, nodes, stamp, team

GPU_PROFILE = Path(__file__).parents[2] / "examples/profiles/gpu-cluster.yaml"
GPU_CONFIG = yaml.safe_load(GPU_PROFILE.read_text())


def aged(objects, seconds):
    """Made, and if bound then started, so long before the snapshot."""
    for obj in objects:
        obj["metadata"]["creationTimestamp"] = stamp(EPOCH - seconds)
        if obj["spec"].get("nodeName"):
            obj["status"] = {"phase": "Running", "startTime": stamp(EPOCH - seconds)}
    return objects


def taken(objects):
    """As `berth snapshot` would write them."""
    for number, obj in enumerate(objects):
        obj["metadata"] |= {"uid": f"u{number}", "resourceVersion": "1"}
    first = next(obj for obj in objects if obj["kind"] == "Node")
    first["metadata"]["annotations"] = {"berth/snapshot-time": stamp(EPOCH)}
    return objects


def history(text):
    meta = {"name": "berth-fair-share", "namespace": "kube-system"}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": meta, "data": {"usage.json": text}}


def busy(seed, size=6, waiting=14, sizes=(8,), widest=3):
    """Full nodes, three teams, and a queue of gangs and lone Pods, the oldest first. All have limits."""
    random, teams = Random(seed), ["a", "b", "c"]
    objects = [*nodes(size), *map(namespace, teams), *(team(each, weight=random.randint(1, 3)) for each in teams)]

    def terms():
        return {"namespace": random.choice(teams), "limit": HOUR + 60 * random.randrange(600)}

    for i in range(size):
        gpus = random.choice(sizes)
        for j in range(8 // gpus):
            objects += aged([job(f"run-{i}-{j}", gpus, f"n{i}", **terms())], random.randrange(HOUR))
    for i, age in enumerate(sorted(random.sample(range(1, 4 * HOUR), waiting), reverse=True)):
        if random.random() < 0.4:
            objects += aged(gang(f"g{i}-", random.randint(2, widest), **terms()), age)
        else:
            objects += aged([job(f"p{i}", random.choice(sizes), **terms())], age)
    past = {each: {GPU: 8 * random.random()} for each in teams}
    return taken([*objects, history(json.dumps({"version": 1, "time": EPOCH, "namespaces": past}))])
