"""Berth beside the real kube-scheduler: each drains the same backlog on a control plane of its own."""

import json
import os
import statistics
import time
from pathlib import Path

import click

from benchmarks._rig import memory_mib
from benchmarks._workloads import SHAPES, nodes, running
from tests.sandbox.plane import ControlPlane

SCHEDULERS = ("kube-scheduler", "berth")
UNLIMITED = {"clientConnection": {"qps": -1}, "profiles": [{"schedulerName": "berth"}]}


def start(plane, scheduler, flags=()):
    return (plane.start_berth if scheduler == "berth" else plane.start_kube_scheduler)(UNLIMITED, flags)


def drain(scheduler, shape, node_count, pod_count, running_count):
    with ControlPlane() as plane:
        api = plane.api
        api.create_all(nodes(node_count))
        api.create_all(each | {"status": {}} for each in running(running_count, node_count))
        api.create_all(map(SHAPES[shape], range(pod_count)))
        version = api.get("/api/v1/pods?limit=1")["metadata"]["resourceVersion"]
        started, process, left = time.perf_counter(), start(plane, scheduler), pod_count
        for line in api.lines(f"/api/v1/pods?watch=1&fieldSelector=spec.nodeName%3D&resourceVersion={version}"):
            if not (left := left - line.startswith(b'{"type":"DELETED"')):
                break
        assert not left, f"{scheduler} left {left} Pods"
        seconds = time.perf_counter() - started
        time.sleep(4)  # Events that are written late count too.
        ticks = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return seconds, sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), memory_mib(process.pid)


@click.command(help=__doc__)
@click.option("--shape", "shapes", multiple=True, type=click.Choice(list(SHAPES)), default=list(SHAPES)[:3])
@click.option("--nodes", "node_count", default=5000, show_default=True)
@click.option("--pods", "pod_count", default=3000, show_default=True)
@click.option("--running", "running_count", default=1000, show_default=True, help="Pods that are bound beforehand.")
@click.option("--runs", default=1, show_default=True, help="The median is reported.")
def main(shapes, node_count, pod_count, running_count, runs):
    sizes = node_count, pod_count, running_count
    for shape in shapes:
        rounds = [{name: drain(name, shape, *sizes) for name in SCHEDULERS} for _ in range(runs)]
        for name in SCHEDULERS:
            figures = [statistics.median(each[name][i] for each in rounds) for i in range(3)]
            rounded = dict(
                zip(("seconds", "cpu_seconds", "peak_mib"), (round(each, 1) for each in figures), strict=True)
            )
            print(json.dumps({"shape": shape, "scheduler": name, **rounded}), flush=True)


if __name__ == "__main__":
    main()
