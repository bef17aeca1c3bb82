"""Clusters for the page. `python -m tests.insight.page_clusters 192` prints the one of docs/ui.png."""

import json
import sys
import time
from datetime import UTC, datetime
from random import Random

from scheduler.sandbox.builders import elastic_quota, node, pod, pod_group

GPU, ZONE, RACK = "nvidia.com/gpu", "topology.kubernetes.io/zone", "example.com/rack"
TEAMS = "vision", "speech", "robotics", "ads"
_RESERVED = {"type": "PodScheduled", "status": "False", "message": "Room is reserved for it on 8 node(s)."}


def eks_name(i):
    return f"ip-10-{100 + i // 100}-{100 + i % 100}-{100 + i * 37 % 100}.ap-southeast-2.compute.internal"


def ago(hours):
    return f"{datetime.fromtimestamp(time.time() - 3600 * hours, UTC):%Y-%m-%dT%H:%M:%SZ}"


def stored(obj, hours_old=100, **status):
    meta = obj["metadata"]
    uid = f"{obj['kind']}-{meta.get('namespace')}-{meta['name']}"
    meta |= {"uid": uid, "resourceVersion": "1", "creationTimestamp": ago(hours_old)}
    return obj | {"status": obj.get("status", {}) | status}


def worker(team, name, gpus, hours_old, *, cpu=None, on="", limit=0, group="", conditions=(), **spec):
    requests = {"cpu": str(cpu or 10 * gpus), "memory": "32Gi"} | ({GPU: str(gpus)} if gpus else {})
    spec |= ({"nodeName": on} if on else {}) | ({"activeDeadlineSeconds": 3600 * limit} if limit else {})
    made = pod(name, requests, {"scheduling.x-k8s.io/pod-group": group} if group else {}, namespace=team, **spec)
    status = {"phase": "Running", "startTime": ago(hours_old)} if on else {"phase": "Pending"}
    return stored(made, hours_old, conditions=list(conditions), **status)


def waiting_gang(team, name, size, hours_old, *, present=0, gpus=8, **options):
    pods = (worker(team, f"{name}-{i}", gpus, hours_old, group=name, **options) for i in range(present or size))
    return [stored(pod_group(name, size, namespace=team), hours_old), *pods]


def quota(team, least, most, **annotations):
    made = elastic_quota(team, {GPU: str(least)}, {GPU: str(most)})
    made["metadata"]["annotations"] = {f"berth/{key}": value for key, value in annotations.items()}
    return stored(made)


def history(mean_gpus):
    usage = {"version": 1, "time": time.time(), "namespaces": {team: {GPU: n} for team, n in mean_gpus.items()}}
    meta = {"name": "berth-fair-share", "namespace": "kube-system"}
    return stored(
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": meta, "data": {"usage.json": json.dumps(usage)}}
    )


def gpu_cluster(size, sweep=3):
    """Racks of 16 nodes of 8 GPUs, none of them empty. Every 24th has 4 GPUs free and no CPU."""
    random, gpus = Random(1), 8 * size
    objects = [
        quota("research", 0, gpus),
        quota("vision", gpus // 8, gpus, parent="research", weight="2"),
        quota("speech", gpus // 16, gpus // 2, parent="research"),
        quota("robotics", gpus // 16, gpus // 2),
        quota("ads", gpus // 32, gpus // 16),
        history(dict(zip(TEAMS, (gpus / 3, gpus / 5, gpus / 20, gpus / 50), strict=True))),
    ]
    for i in range(size):
        labels = {ZONE: f"ap-southeast-2{'ab'[2 * i // size]}", RACK: f"rack-{i // 16 + 1}", "pool": f"p{i % 3}"}
        objects.append(stored(node(name := eks_name(i), {"cpu": "96", "memory": "1024Gi", GPU: "8"}, labels)))
        team, limit = random.choices(TEAMS, (8, 5, 3, 0.5))[0], random.randrange(6, 30)
        if i % 24 == 5:
            objects.append(worker(team, f"prepare-{i}", 4, 3, cpu=95, on=name, limit=limit))
        else:
            used = random.choice((8, 8, 8, 8, 8, 4, 4, 2, 1))
            objects.append(worker(team, f"train-{i}", used, random.choice((1, 2.5, 4.25)), on=name, limit=limit))
    objects[-2]["metadata"]["annotations"]["berth/snapshot-time"] = ago(0)
    objects += waiting_gang("robotics", "policy-7b", 8, 5, limit=12, conditions=[_RESERVED])
    objects += waiting_gang("vision", "detector", 4, 2, limit=8)
    objects += waiting_gang("speech", "asr-large", 16, 3, limit=24)
    objects += waiting_gang("ads", "ranker", size // 16 + 1, 4, limit=4)
    objects += waiting_gang("speech", "tts", 4, 1, present=2, gpus=1)
    objects += [worker("vision", f"sweep-{i}", 8, 0.5, limit=2) for i in range(sweep)]
    objects.append(worker("robotics", "notebook", 1, 0.1, limit=1))
    return objects


if __name__ == "__main__":
    json.dump({"kind": "List", "items": gpu_cluster(int(sys.argv[1]))}, sys.stdout)
