"""How much of the cluster was in use, and how many jobs waited, over time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from scheduler.insight.replay.jobs import Fate, Job, is_gpu


@dataclass(frozen=True)
class Meter:
    """What use is counted in: GPUs, or CPUs if no job asks for a GPU."""

    unit: str
    resources: tuple[str, ...]
    capacity: float

    @classmethod
    def of(cls, jobs: Sequence[Job], capacity: Mapping[str, int]) -> Meter:
        gpus = sorted(filter(is_gpu, {name for job in jobs for requests in job.requests for name in requests}))
        if gpus:
            return cls("GPU", tuple(gpus), sum(capacity.get(name, 0) for name in gpus))
        return cls("CPU", ("cpu",), capacity.get("cpu", 0) / 1000)

    def size(self, job: Job) -> float:
        total = sum(requests.get(name, 0) for requests in job.requests for name in self.resources)
        return total / 1000 if self.unit == "CPU" else total


class Stretch(NamedTuple):
    start: int
    end: int
    used: float
    waiting: int


def stretches(fates: Sequence[Fate], meter: Meter) -> list[Stretch]:
    """From the first submit to the last end, with no gap. A job counts as waiting only before one of its runs."""
    used: dict[int, float] = {}
    waiting = Counter[int]()
    for fate in fates:
        queued, size = fate.job.submit, meter.size(fate.job)
        for run in fate.runs:
            waiting[queued] += 1
            waiting[run.start] -= 1
            used[run.start] = used.get(run.start, 0) + size
            used[run.end] = used.get(run.end, 0) - size
            queued = run.end
    found, in_use, in_queue = list[Stretch](), 0.0, 0
    for start, end in pairwise(sorted(used.keys() | waiting.keys())):
        in_use, in_queue = in_use + used.get(start, 0), in_queue + waiting[start]
        found.append(Stretch(start, end, in_use, in_queue))
    return found


def share_in_use(during: Sequence[Stretch], meter: Meter) -> float | None:
    """From 0 to 1."""
    available = meter.capacity * sum(each.end - each.start for each in during)
    return round(sum(each.used * (each.end - each.start) for each in during) / available, 4) if available else None
