"""Decisions a second on 5,000 nodes, and the cost of the events that change nothing."""

import time

from benchmarks._rig import Rig, encoded, report
from benchmarks._workloads import SHAPES, nodes, plain, running


def heartbeats():
    for each in nodes(5000):
        beat = {"status": "False", "lastHeartbeatTime": "2026-01-01T00:00:10Z", "message": "kubelet is well"}
        each["status"]["conditions"] += [beat | {"type": f"{kind}Pressure"} for kind in ("Memory", "Disk", "PID")]
        yield each


def status_updates():
    for each in running(5000, 5000):
        resources = each["spec"]["containers"][0]["resources"]
        each["status"]["containerStatuses"] = [{"name": "main", "restartCount": 1, "resources": resources}]
        each["status"]["conditions"] = [{"type": kind, "status": "True"} for kind in ("PodScheduled", "Ready")]
        yield each


if __name__ == "__main__":
    for name, make in SHAPES.items():
        rate = 1 / Rig().decision_seconds(make)
        report(f"Decisions on 5,000 nodes: {name}", rate, "/s", at_least=5000 if make is plain else 1500)
    rig, events = Rig(), encoded([*heartbeats(), *status_updates()], version=2)
    rig.decision_seconds(plain, rounds=1)
    started = time.process_time()
    rig.apply(events)
    share = (time.process_time() - started) / len(events) * 2000
    report("1,000 heartbeats and 1,000 Pod status updates a second", share, "cores", at_most=0.1)
