"""How long a Pod may run, and who sees to that."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import NamedTuple

import msgspec

from scheduler.batch.gangs import gangs_of
from scheduler.cache.cluster import Cluster
from scheduler.formats.durations import format_duration, parse_duration
from scheduler.objects.groups.gang import MAX_RUNTIME_ANNOTATION
from scheduler.objects.meta import Kind, Object, Struct, seconds_of
from scheduler.objects.pod import Pod

KUEUE_LABEL = "kueue.x-k8s.io/max-exec-time-seconds"
BACKFILLED_ANNOTATION = "berth/backfilled-for"
"""The limit on the strength of which a Pod was given reserved room, if nobody else enforces that."""


class _JobSpec(Struct):
    active_deadline_seconds: int = 0


class _JobStatus(Struct):
    start_time: str | None = None


class Job(Object):
    spec: _JobSpec = msgspec.field(default_factory=_JobSpec)
    status: _JobStatus = msgspec.field(default_factory=_JobStatus)

    @property
    def limits(self) -> object:
        """All that bears on its Pods' ends."""
        return self.spec, self.status, self.metadata.labels.get(KUEUE_LABEL)

    @property
    def has_a_limit(self) -> bool:
        return self.spec.active_deadline_seconds > 0 or KUEUE_LABEL in self.metadata.labels


JOB = Kind("batch/v1", "Job", "jobs", Job, namespaced=True)


class Limit(NamedTuple):
    until: float
    """By the wall clock, when the Pod is told to stop. Its grace period comes after that."""
    is_enforced: bool
    """By the kubelet or the Job controller. Kueue's label does not show whether Kueue manages the job."""


def began(pod: Pod, now: float) -> float:
    """`now` for one that is pending or assumed."""
    return (seconds_of(since) or now) if (since := pod.started or pod.bound_at) else now


def _seconds(text: str) -> float:
    """A duration or a number of seconds. Raises ValueError."""
    seconds = parse_duration(f"{text}s" if text.isdecimal() else text)
    if seconds <= 0:
        raise ValueError(f"{text!r} is not more than 0s")
    return seconds


class Limits:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self.jobs = cluster, cluster.store(JOB)
        cluster.kept.annotations.update([MAX_RUNTIME_ANNOTATION, BACKFILLED_ANNOTATION])

    def of(self, pod: Pod, now: float) -> Limit:
        """The earliest of its limits. A pending Pod is taken to start now."""
        start, job, until, is_enforced = began(pod, now), self._job(pod), math.inf, True
        if pod.deadline_seconds > 0:
            until = start + pod.deadline_seconds
        if job is not None and (seconds := job.spec.active_deadline_seconds) > 0:
            until = min(until, (seconds_of(job.status.start_time) or start) + seconds)
        for _, text in self._declared(pod, job):
            with suppress(ValueError):
                if (declared := start + _seconds(text)) < until:
                    until, is_enforced = declared, False
        return Limit(until, is_enforced)

    def runtime(self, pod: Pod) -> float:
        """The length of its shortest limit, however much of a Job's has passed."""
        job, lengths = self._job(pod), [pod.deadline_seconds or math.inf]
        lengths.append((job and job.spec.active_deadline_seconds) or math.inf)
        for _, text in self._declared(pod, job):
            with suppress(ValueError):
                lengths.append(_seconds(text))
        return min(lengths)

    def is_on_its_job(self, pod: Pod) -> bool:
        """Whether its Job has a deadline, which may have begun to run."""
        return (job := self._job(pod)) is not None and job.spec.active_deadline_seconds > 0

    def end(self, pod: Pod, now: float) -> float:
        """By when its room is free again."""
        deleted = seconds_of(pod.deleted_at) if pod.deleted_at else 0
        return deleted or self.of(pod, now).until + pod.grace_seconds

    def promise(self, pod: Pod, now: float) -> dict[str, str]:
        """The annotation for a pending Pod that is to fill in, if it needs one."""
        until, is_enforced = self.of(pod, now)
        return {} if is_enforced else {BACKFILLED_ANNOTATION: format_duration(round(until - now, 3))}

    def promised_until(self, pod: Pod, now: float) -> float | None:
        try:
            return began(pod, now) + _seconds(pod.annotations[BACKFILLED_ANNOTATION])
        except (KeyError, ValueError):
            return None

    def problem(self, pod: Pod) -> str:
        """Why a limit that it declares is ignored, if one is."""
        for where, text in self._declared(pod, self._job(pod)):
            try:
                _seconds(text)
            except ValueError as error:
                return f"{where} is ignored: {str(error)[:200]}"
        return ""

    def _job(self, pod: Pod) -> Job | None:
        return self.jobs.by_uid.get(pod.controller.uid) if pod.controller else None

    def _declared(self, pod: Pod, job: Job | None) -> list[tuple[str, str]]:
        found = []
        for key in (MAX_RUNTIME_ANNOTATION, BACKFILLED_ANNOTATION) if pod.annotations else ():
            if text := pod.annotations.get(key):
                found.append((f"the annotation {key}", text.strip()))
        if pod.group and (gangs := gangs_of(self._cluster)) and (gang := gangs.of(pod)) and gang.max_runtime:
            found.append((f"the PodGroup's annotation {MAX_RUNTIME_ANNOTATION}", gang.max_runtime.strip()))
        if text := pod.labels.get(KUEUE_LABEL) or (job.metadata.labels.get(KUEUE_LABEL) if job else None):
            found.append((f"the label {KUEUE_LABEL}", text))
        return found
