"""A job of a history, and what became of it. Times are whole milliseconds, so that no sum of them drifts."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

SECOND, HOUR = 1000, 3_600_000
MOST_JOBS, MOST_PODS, MOST_PODS_OF_A_JOB = 500_000, 2_000_000, 10_000


@dataclass(frozen=True, slots=True)
class Job:
    name: str
    submit: int
    duration: int
    limit: int | None
    requests: tuple[dict[str, int], ...]
    """Of each Pod: millicores for `cpu`, and whole units for the rest."""
    team: str = ""
    priority: int | str | None = None
    """A value, or the name of a PriorityClass."""
    where: str = ""

    @property
    def pods(self) -> int:
        return len(self.requests)

    @property
    def deadline_seconds(self) -> int | None:
        return None if self.limit is None else -(-self.limit // SECOND)

    @property
    def runtime(self) -> int:
        deadline = self.deadline_seconds
        return self.duration if deadline is None else min(self.duration, deadline * SECOND)


@dataclass(frozen=True, slots=True)
class Run:
    start: int
    end: int
    nodes: list[str]
    evicted: bool = False


@dataclass(slots=True)
class Fate:
    job: Job
    runs: list[Run] = field(default_factory=list)
    outcome: Literal["finished", "timed-out", "unfinished"] = "unfinished"
    message: str = ""
    """Why it is unfinished."""

    @property
    def wait(self) -> int | None:
        """All its time in the queue, that after an eviction too. None if it never got to its end."""
        if self.outcome == "unfinished":
            return None
        return self.runs[-1].end - self.job.submit - sum(run.end - run.start for run in self.runs)


def is_gpu(resource: str) -> bool:
    return resource.endswith("/gpu")


def seconds(milliseconds: int) -> float:
    """A whole number where it is one, as the history had it."""
    return milliseconds / SECOND if milliseconds % SECOND else milliseconds // SECOND
