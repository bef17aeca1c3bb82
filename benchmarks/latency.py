"""On a real control plane: a lone Pod at an idle scheduler, and an urgent Pod behind a backlog of 10,000."""

import statistics
import time

from benchmarks._rig import report
from benchmarks._workloads import nodes, plain
from benchmarks.race import SCHEDULERS, start
from scheduler.sandbox.builders import pod
from tests.integration.support import priority_class
from tests.sandbox.plane import ControlPlane


def seconds_to_bind(api, made):
    """From the moment that the Pod is sent, until a watch shows it bound."""
    version, name = api.get("/api/v1/pods?limit=1")["metadata"]["resourceVersion"], made["metadata"]["name"]
    events = api.lines(f"/api/v1/pods?watch=1&fieldSelector=metadata.name%3D{name}&resourceVersion={version}")
    started = time.perf_counter()
    api.create(made)
    next(line for line in events if b'"nodeName"' in line)
    return time.perf_counter() - started


if __name__ == "__main__":
    with ControlPlane() as plane:
        api = plane.api
        api.create_all([*nodes(5000), priority_class("urgent", 1000)])
        for number, scheduler in enumerate(SCHEDULERS):
            process, times = start(plane, scheduler), []
            for i in range(310):
                times.append(1000 * seconds_to_bind(api, plain(10**6 + 1000 * number + i)))
                time.sleep(0.03)
            report(f"A lone Pod with {scheduler}, median", statistics.median(times[10:]), "ms")
            report(f"A lone Pod with {scheduler}, p99", statistics.quantiles(times[10:], n=100)[98], "ms")
            process.terminate()
        api.create_all(map(plain, range(10_000)))
        start(plane, "berth")
        api.wait_for(plain(0), lambda live: live["spec"].get("nodeName"))
        waits = [seconds_to_bind(api, pod(f"urgent-{i}", priorityClassName="urgent")) for i in range(5)]
        report("An urgent Pod behind a backlog of 10,000, the slowest of 5", max(waits), "s", at_most=1)
