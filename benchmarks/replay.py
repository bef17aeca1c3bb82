"""How long `berth replay` takes for two months of a GPU cluster, and how that grows with the jobs.

The history is drawn with a seed. Jobs come in bursts, and more of them by day. Most are one Pod of 1 to 8 GPUs, and
one in forty is a gang of 2 to 8 whole nodes. Half run for less than half an hour, and a few for days. Each declares one
to three times its duration, up to a whole hour. The cluster has as many nodes of 8 GPUs as the work fills to 80%.
"""

import csv
import json
import math
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from random import Random

from benchmarks._rig import GPU_PROFILE, report
from scheduler.sandbox.builders import node

GPU, HOUR, DAY = "nvidia.com/gpu", 3600, 86_400
JOBS, DAYS, LOAD = 16_000, 60, 0.8
SIZES = {(1, 1): 550, (1, 2): 100, (1, 4): 175, (1, 8): 150, (2, 8): 12, (4, 8): 10, (8, 8): 3}
"""Pods and the GPUs of each, with the number of such jobs in a thousand."""


def history(count, days):
    """Rows of submit, duration, limit, Pods and the GPUs of each."""
    rng, jobs = Random(0), []
    while len(jobs) < count:
        submit = rng.randrange(days) * DAY + rng.triangular(0, DAY)
        for _ in range(min(rng.choice([1, 1, 1, 2, 5, 20]), count - len(jobs))):
            ((pods, gpus),) = rng.choices(list(SIZES), SIZES.values())
            duration = math.ceil(min(rng.lognormvariate(math.log(1800), 3), 5 * DAY))
            limit = math.ceil(duration * rng.uniform(1, 3) / HOUR) * HOUR
            jobs.append((int(submit := submit + rng.uniform(0, 30)), duration, limit, pods, gpus))
    return sorted(jobs)


def seconds(count, days):
    """Of processor time, for the whole command."""
    jobs = history(count, days)
    work = sum(duration * pods * gpus for _, duration, _, pods, gpus in jobs)
    nodes = [node(f"n{i}", {"cpu": "96", GPU: "8"}) for i in range(math.ceil(work / (days * DAY * 8 * LOAD)))]
    with tempfile.TemporaryDirectory() as folder:
        trace, snapshot = Path(folder, "jobs.csv"), Path(folder, "nodes.json")
        with trace.open("w") as file:
            header = "name", "submit", "duration", "limit", "pods", GPU, "cpu"
            csv.writer(file).writerows([header, *((f"job-{i}", *job, job[-1]) for i, job in enumerate(jobs))])
        snapshot.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": nodes}))
        command = "replay", trace, "--snapshot", snapshot, "--config", GPU_PROFILE, "-o", "json"
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        answer = subprocess.run([sys.executable, "-m", "scheduler", *command], check=True, stdout=subprocess.PIPE)
    assert all(job["runs"] for job in json.loads(answer.stdout)["jobs"])
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


if __name__ == "__main__":
    whole = seconds(JOBS, DAYS)
    report("A replay of 16,000 jobs over two months takes", whole, "s", at_most=30)
    report("  and against a tenth of the jobs and days", whole / seconds(JOBS // 10, DAYS // 10), "times", at_most=12)
