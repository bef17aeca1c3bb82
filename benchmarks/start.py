"""From the start of the process to the first Binding, on a real control plane with 20 nodes and 100 running Pods."""

import statistics
import time

from benchmarks._rig import report
from benchmarks._workloads import nodes, plain, running
from tests.sandbox.plane import ControlPlane

RUNS = 7


def seconds(plane, number, config):
    api, made = plane.api, plain(number)
    version = api.create(made)["metadata"]["resourceVersion"]
    events = api.lines(f"/api/v1/pods?watch=1&resourceVersion={version}")
    started, process = time.perf_counter(), plane.start_berth(config)
    next(line for line in events if b'"nodeName"' in line)
    spent = time.perf_counter() - started
    process.terminate()
    return spent


if __name__ == "__main__":
    with ControlPlane() as plane:
        plane.api.create_all([*nodes(20), *(each | {"status": {}} for each in running(100, 20))])
        for first, what, config, most in (
            (0, "From the start of the process to the first Binding", {}, 0.5),
            (RUNS, "  with an election", {"leaderElection": {"leaderElect": True}}, None),
        ):
            median = statistics.median(seconds(plane, first + run, config) for run in range(RUNS))
            report(what, median, "s", at_most=most)
