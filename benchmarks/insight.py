"""`explain` and `simulate` from the command line, on a JSON snapshot of 5,000 nodes and 50,000 Pods."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import msgspec

from benchmarks._rig import report
from benchmarks._workloads import both, nodes, plain, running, stamped

NEW_PODS = 10_000


def seconds(*arguments):
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "scheduler", *arguments, "-o", "json"], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:

        def saved(name, objects):
            Path(folder, name).write_bytes(msgspec.json.encode({"kind": "List", "items": list(objects)}))
            return str(Path(folder, name))

        snapshot = "--snapshot=" + saved("cluster.json", map(stamped, [*nodes(5000), *running(50_000, 5000)]))
        report(
            "explain, from its start", seconds("explain", snapshot, "-f", saved("pod.json", [both(1)])), "s", at_most=5
        )
        pods = saved("pods.json", (both(i) if i % 4 == 0 else plain(i) for i in range(NEW_PODS)))
        whole = seconds("simulate", snapshot, "-f", pods)
        report("simulate of 10,000 Pods, with its start and loading", NEW_PODS / whole, "/s", at_least=1500)
        report("The same, without", NEW_PODS / (whole - seconds("simulate", snapshot)), "/s", at_least=2500)
