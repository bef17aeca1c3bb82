"""What a preferred topology and a search for moves cost on 5,000 nodes of 8 GPUs."""

import time

from benchmarks._rig import report
from scheduler.dispatch.fake_cluster import FakeCluster
from scheduler.objects.membership import GROUP_LABEL
from scheduler.sandbox.builders import node, pod, pod_group

GPU, NODES = "nvidia.com/gpu", 5000
PLUGINS = {
    "multiPoint": {"enabled": [{"name": "Coscheduling"}, {"name": "Defragment"}]},
    "queueSort": {"disabled": [{"name": "PrioritySort"}]},
}


def cluster_of(*running, levels=()):
    args = {"Coscheduling": {"preferredTopology": levels}, "Defragment": {"after": "0s", "minRuntime": "0s"}}
    profile = {"plugins": PLUGINS, "pluginConfig": [{"name": name, "args": each} for name, each in args.items()]}
    nodes = (node(f"n{i}", {GPU: "8"}, {"block": f"b{i // 256}", "rack": f"r{i // 16 % 16}"}) for i in range(NODES))
    return FakeCluster(*nodes, *running, config={"profiles": [profile]})


def gang(name, size):
    return [pod_group(name, size), *(pod(f"{name}-{i}", {GPU: "8"}, {GROUP_LABEL: name}) for i in range(size))]


def replica(name, node_name):
    made = pod(name, {GPU: "2"}, annotations={"berth/movable": "true"}, nodeName=node_name)
    made["metadata"]["ownerReferences"] = [{"kind": "ReplicaSet", "name": "serve", "uid": "serve", "controller": True}]
    return made


def seconds(cluster, objects):
    """Of the attempts alone."""
    cluster.add(*objects)
    started = time.process_time()
    while cluster.engine.step():
        pass
    return time.process_time() - started


if __name__ == "__main__":
    for size, count in (8, 100), (2000, 1):
        waiting = [each for i in range(count) for each in gang(f"g{i}", size)]
        plain, near = (seconds(cluster_of(levels=levels), waiting) / count for levels in ((), ("block", "rack")))
        report(f"A gang of {size:,} is decided in", 1000 * plain, "ms")
        report("  and with two levels of topology in", 1000 * near, "ms")
    scattered = [replica(f"serve-{i}-{j}", f"n{i}") for i in range(NODES) for j in range(2)]
    for name, waiting in ("a Pod", [pod("whole", {GPU: "8"})]), ("a gang of 8", gang("g", 8)):
        cluster = cluster_of(*scattered)
        report(f"Among 10,000 movable Pods, the moves for {name} are found in", seconds(cluster, waiting), "s")
        assert cluster.cluster.doomed
