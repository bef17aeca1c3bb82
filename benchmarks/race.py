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


def chart(results):
    longest, parts = max(each[0] for each in results.values()), []
    for i, ((shape, scheduler), (seconds, *_)) in enumerate(results.items()):
        y, width = 34 + 22 * i + 10 * (i // 2), 400 * seconds / longest
        colour = "#2563eb" if scheduler == "berth" else "#9ca3af"
        parts.append(f'<text x="10" y="{y + 24}">{shape}</text>' * (i % 2 == 0))
        parts.append(f'<rect x="100" y="{y}" width="{width:.0f}" height="18" fill="{colour}"/>')
        parts.append(f'<text x="{106 + width:.0f}" y="{y + 14}">{scheduler} {seconds:.1f} s</text>')
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="680" height="{y + 30}" font-size="13">'
    head += "<style>text { font-family: sans-serif }</style>"
    title = '<text x="10" y="20" font-weight="bold">Seconds from the start to the last Binding</text>'
    return "\n".join([head, '<rect width="100%" height="100%" fill="white"/>', title, *filter(None, parts), "</svg>\n"])


@click.command(help=__doc__)
@click.option("--shape", "shapes", multiple=True, type=click.Choice(list(SHAPES)), default=list(SHAPES)[:3])
@click.option("--nodes", "node_count", default=5000, show_default=True)
@click.option("--pods", "pod_count", default=3000, show_default=True)
@click.option("--running", "running_count", default=1000, show_default=True, help="Pods that are bound beforehand.")
@click.option("--runs", default=1, show_default=True, help="The median is reported.")
@click.option("--chart", "chart_path", type=click.Path(path_type=Path), help="Write an SVG there.")
def main(shapes, node_count, pod_count, running_count, runs, chart_path):
    results, sizes = {}, (node_count, pod_count, running_count)
    for shape in shapes:
        rounds = [{name: drain(name, shape, *sizes) for name in SCHEDULERS} for _ in range(runs)]
        for name in SCHEDULERS:
            figures = results[shape, name] = [statistics.median(each[name][i] for each in rounds) for i in range(3)]
            rounded = dict(
                zip(("seconds", "cpu_seconds", "peak_mib"), (round(each, 1) for each in figures), strict=True)
            )
            print(json.dumps({"shape": shape, "scheduler": name, **rounded}), flush=True)
    if chart_path:
        chart_path.write_text(chart(results))


if __name__ == "__main__":
    main()
