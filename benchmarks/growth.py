"""How a decision, loading and memory grow with the running Pods and with the nodes."""

import multiprocessing
import tempfile
import time
from pathlib import Path

import msgspec

from benchmarks._rig import Rig, memory_mib, report
from benchmarks._workloads import both, plain, running, stamped


def measure(node_count, path):
    """In a process of its own. The Pods come from a file a line at a time, as they would come in pages."""
    rig, started = Rig(node_count, 0), time.perf_counter()
    with path.open("rb") as lines:
        rig.apply(("Pod", line) for line in lines)
    loading = time.perf_counter() - started
    return loading, rig.decision_seconds(plain, 300), rig.decision_seconds(both, 300), memory_mib()


def at_size(node_count, pod_count):
    with tempfile.TemporaryDirectory() as folder, multiprocessing.get_context("spawn").Pool(1) as pool:
        with (path := Path(folder, "pods")).open("wb") as file:
            file.writelines(msgspec.json.encode(stamped(each)) + b"\n" for each in running(pod_count, node_count))
        return pool.apply(measure, (node_count, path))


if __name__ == "__main__":
    small, large, wide = at_size(5000, 15_000), at_size(5000, 150_000), at_size(50_000, 15_000)
    report("Loading 150,000 Pods from JSON", large[0], "s", at_most=10)
    report("Peak memory with them", large[3], "MiB", at_most=600)
    report("From 15,000 to 150,000 Pods: loading", large[0] / small[0], "times", at_most=10)
    report("From 15,000 to 150,000 Pods: memory", large[3] / small[3], "times", at_most=10)
    for i, name in ((1, "a plain decision"), (2, "one with spreading and affinity")):
        report(f"From 15,000 to 150,000 Pods: {name}", large[i] / small[i], "times", at_most=1.5)
        report(f"From 5,000 to 50,000 nodes: {name}", wide[i] / small[i], "times", at_most=10)
