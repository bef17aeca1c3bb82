"""How a decision, loading and memory grow with the running Pods and with the nodes."""

import asyncio
import gc
import multiprocessing
import tempfile
import time
from pathlib import Path
from random import Random

import msgspec

from benchmarks._rig import Rig, encoded, memory_mib, report
from benchmarks._workloads import both, plain, running, stamped
from scheduler.kube.client import PAGE_SIZE, Page
from scheduler.kube.informer import Informer, WatchTiming
from scheduler.kube.throttled_log import ThrottledLog
from scheduler.objects.pod_schema import POD


def measure(node_count, path):
    """In a process of its own. The Pods come from a file a line at a time, as they would come in pages."""
    rig, started = Rig(node_count, 0), time.perf_counter()
    with path.open("rb") as lines:
        rig.apply((("v1", "Pod"), line) for line in lines)
    loading = time.perf_counter() - started
    return loading, rig.decision_seconds(plain, 300), rig.decision_seconds(both, 300), memory_mib()


def at_size(node_count, pod_count):
    with tempfile.TemporaryDirectory() as folder, multiprocessing.get_context("spawn").Pool(1) as pool:
        with (path := Path(folder, "pods")).open("wb") as file:
            file.writelines(msgspec.json.encode(stamped(each)) + b"\n" for each in running(pod_count, node_count))
        return pool.apply(measure, (node_count, path))


async def longest_stall(pod_count=150_000):
    """Of the event loop, which also renews the Lease, during a relist in which every Pod has changed."""
    engine, pods, stall = Rig(5000, 0).engine, list(running(pod_count, 5000)), 0.0
    versions = [[msgspec.Raw(raw) for _, raw in encoded(pods, version)] for version in (1, 2)]
    del pods
    gc.freeze()

    class Server:
        async def pages(self, kind):
            listed = versions.pop(0)
            for start in range(0, pod_count, PAGE_SIZE):
                await asyncio.sleep(0)
                yield Page(listed[start : start + PAGE_SIZE], "2")

    informer = Informer(
        Server(), POD, engine, on_current=id, throttled_log=ThrottledLog(), rng=Random(), timing=WatchTiming()
    )
    await informer._list()
    relist = asyncio.create_task(informer._list())
    while not relist.done():
        before = time.perf_counter()
        await asyncio.sleep(0)
        stall = max(stall, time.perf_counter() - before)
    await relist
    return stall


if __name__ == "__main__":
    small, large, wide = at_size(5000, 15_000), at_size(5000, 150_000), at_size(50_000, 15_000)
    report("Loading 150,000 Pods from JSON", large[0], "s", at_most=10)
    report("Peak memory with them", large[3], "MiB", at_most=600)
    report("From 15,000 to 150,000 Pods: loading", large[0] / small[0], "times", at_most=10)
    report("From 15,000 to 150,000 Pods: memory", large[3] / small[3], "times", at_most=10)
    for i, name in ((1, "a plain decision"), (2, "one with spreading and affinity")):
        report(f"From 15,000 to 150,000 Pods: {name}", large[i] / small[i], "times", at_most=1.5)
        report(f"From 5,000 to 50,000 nodes: {name}", wide[i] / small[i], "times", at_most=10)
    report("The longest stall in a relist of 150,000 Pods", asyncio.run(longest_stall()), "s", at_most=1)
