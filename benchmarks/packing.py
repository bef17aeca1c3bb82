"""The CPU time that GpuPacking adds to a decision on 5,000 partly used GPU nodes, with a full mix of shapes."""

import gc
import statistics
import time
from functools import partial
from random import Random

from benchmarks._rig import Rig, encoded, report
from benchmarks._workloads import plain
from scheduler.framework.clock import VirtualClock
from scheduler.sandbox.builders import node, pod

NODES, GPU, DRIVER, MODELS = 5000, "nvidia.com/gpu", "gpu.example.com", "abcde"
OFF_AND_ON = {}, {"profiles": [{"plugins": {"multiPoint": {"enabled": [{"name": "GpuPacking", "weight": 2}]}}}]}


def _dra(kind, name, spec, **more):
    metadata = {"name": name, **({"namespace": "default"} if kind == "ResourceClaim" else {})}
    return {"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": metadata, "spec": spec, **more}


def machine(i, shared):
    name, amounts, labels = f"node-{i}", {"cpu": "96", "memory": "768Gi"}, {"model": MODELS[i % len(MODELS)]}
    if not shared:
        return [node(name, amounts | {GPU: "8"}, labels)]
    capacity = {"memory": {"value": "80Gi"}}
    devices = [{"name": f"gpu-{n}", "allowMultipleAllocations": True, "capacity": capacity} for n in range(8)]
    spec = {"driver": DRIVER, "nodeName": name, "pool": {"name": name, "resourceSliceCount": 1}, "devices": devices}
    return [node(name, amounts, labels), _dra("ResourceSlice", name, spec)]


def job(i, shared, on=None):
    """A running one is on the node `on`, and has a GPU of its own there."""
    rng, name = Random(i), f"pod-{i}"
    requests = {"cpu": f"{rng.randint(10, 160)}00m", "memory": f"{rng.randint(4, 64)}Gi"}
    spec = {} if on is None else {"nodeName": f"node-{on}"}
    if rng.random() < 0.3:
        spec["nodeSelector"] = {"model": rng.choice(MODELS) if on is None else MODELS[on % len(MODELS)]}
    if not shared:
        return [pod(name, requests | {GPU: str(rng.choice([1, 1, 1, 2, 3]))}, **spec)]
    share = {"memory": f"{rng.choice([10, 20, 30, 40, 60, 80])}Gi"}
    devices = {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu", "capacity": {"requests": share}}}]}
    result = {"request": "gpu", "driver": DRIVER, "pool": f"node-{on}", "device": f"gpu-{i // NODES}"}
    results = [result | {"shareID": name, "consumedCapacity": share}]
    status = {} if on is None else {"allocation": {"devices": {"results": results}}}
    user = pod(name, requests, resourceClaims=[{"name": "gpu", "resourceClaimName": name}], **spec)
    return [_dra("ResourceClaim", name, {"devices": devices}, status=status), user]


def cluster(shared, config):
    """Its clock stands still, so that the first search of all devices is not cut short."""
    rig = Rig(0, 0, config, gates="DRAConsumableCapacity=true", clock=VirtualClock())
    rig.apply(encoded([_dra("DeviceClass", "gpu", {})]))
    rig.apply(encoded(each for i in range(NODES) for each in machine(i, shared)))
    rig.apply(encoded(each for i in range(2 * NODES) for each in job(i, shared, on=i % NODES)))
    gc.freeze()
    return rig


def milliseconds_a_decision(rig, objects, pods=200):
    first = len(rig.engine.cluster.pods)
    rig.apply(encoded(each for i in range(first, first + pods) for each in objects(i)))
    started = time.process_time()
    while rig.engine.step():
        pass
    spent = time.process_time() - started
    assert len(rig.engine.cluster.pods) == first + pods
    return 1000 * spent / pods


def compare(what, rigs, objects):
    # In turns, so that both feel the same load on the machine. The first round also reads the cluster.
    rounds = [[milliseconds_a_decision(rig, objects) for rig in rigs] for _ in range(10)][1:]
    report(f"A decision {what}, without GpuPacking", statistics.median(off for off, _ in rounds), "ms")
    report("GpuPacking adds", statistics.median(on - off for off, on in rounds), "ms", at_most=1)


if __name__ == "__main__":
    for what, shared in ((f"for {GPU}", False), ("for shares of DRA devices", True)):
        compare(what, [cluster(shared, config) for config in OFF_AND_ON], partial(job, shared=shared))
    compare("in a cluster without GPUs", [Rig(NODES, 0, config) for config in OFF_AND_ON], lambda i: [plain(i)])
