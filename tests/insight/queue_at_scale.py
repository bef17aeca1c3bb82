"""How long `berth queue` takes on large clusters, and how far off its rough starts are. For docs/queue.md."""

import json
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from scheduler.cli._insight import Source
from scheduler.cli._options import ConfigOptions
from scheduler.framework.gates import Gates
from scheduler.insight import queue_forecast
from scheduler.insight.queue import waiting_jobs
from scheduler.objects.meta import seconds_of
from tests.insight.queues import GPU_PROFILE, busy
from tests.sharing.cluster import EPOCH


def forecast(size, waiting, widest):
    with TemporaryDirectory() as folder:
        (path := Path(folder, "cluster.json")).write_text(json.dumps(busy(1, size, waiting, (1, 2, 4, 8, 8), widest)))
        started = time.process_time()
        jobs = waiting_jobs(
            Source(ConfigOptions(GPU_PROFILE, Gates()), (path,), None, None, None, False).whole_scene()
        ).jobs
    exact, rough = (sum(bool(job.start) and job.is_rough == is_rough for job in jobs) for is_rough in (False, True))
    pods, seconds = sum(job.pods for job in jobs), time.process_time() - started
    print(f"{size} nodes, {waiting} jobs of {pods} Pods: {exact} exact, {rough} rough, {seconds:.0f} s of CPU")
    return jobs


if __name__ == "__main__":
    forecast(2000, 300, 8)
    forecast(2000, 500, 64)
    bounded = forecast(100, 150, 8)
    queue_forecast.EXACT_WORK = queue_forecast.MOST_WORK = 10**9
    pairs = [(one, other) for one, other in zip(bounded, forecast(100, 150, 8), strict=True) if one.is_rough]
    ratios = [(seconds_of(one.start) - EPOCH) / (seconds_of(other.start) - EPOCH) for one, other in pairs]
    print("Rough waits over exact ones, at the 10th, 50th and 90th percentile:", np.percentile(ratios, [10, 50, 90]))
