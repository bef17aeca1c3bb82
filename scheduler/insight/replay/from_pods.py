"""Jobs from finished Pods, as `kubectl get pods -A -o json` lists them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

import msgspec

from scheduler.config.findings import quote
from scheduler.insight.replay.jobs import SECOND, Job
from scheduler.insight.replay.moments import milliseconds_of
from scheduler.objects.meta import Struct
from scheduler.objects.pod import Pod, read_pod
from scheduler.objects.pod_schema import POD
from scheduler.scene.defaults import Admission, Obj
from scheduler.scene.manifests import InsightError, Item
from scheduler.scene.vetting import vet_written


class _Terminated(Struct):
    finished_at: str = ""


class _State(Struct):
    terminated: _Terminated | None = None


class _Container(Struct):
    state: _State = msgspec.field(default_factory=_State)


class _Status(Struct):
    container_statuses: tuple[_Container, ...] = ()
    init_container_statuses: tuple[_Container, ...] = ()


class _Life(NamedTuple):
    pod: Pod
    created: int
    start: int
    end: float
    """Infinite if it has not finished."""
    where: str


def jobs_of(items: Sequence[Item], note: Callable[[str], None]) -> Iterator[Job]:
    pods = [item for item in items if item.kind == "Pod"]
    vet_written(pods, note)
    together: dict[str | int, list[_Life]] = {}
    for i, life in enumerate(filter(None, map(_life, pods))):
        together.setdefault(_group(life.pod) or i, []).append(life)
    runs = [run for lives in together.values() for run in _runs(lives) if all(life.end < math.inf for life in run)]
    if left_out := len(pods) - sum(map(len, runs)):
        note(f"{left_out:,} Pod(s) are left out: they never ran, have not finished, or replaced a member of a gang")
    return map(_job, runs)


def _life(item: Item) -> _Life | None:
    """None for one that has finished without a trace of having run."""
    try:
        obj: Obj = item.decoded() | {"kind": "Pod"}
        obj["metadata"].setdefault("namespace", "default")
        if not item.stored:
            obj["spec"].pop("priorityClassName", None)
            Admission(lambda kind: ()).admit(obj)
        raw = msgspec.json.encode(obj)
        pod, status = read_pod(POD.decode(raw), raw), msgspec.convert(obj.get("status", {}), _Status)
        if pod.phase not in ("Succeeded", "Failed"):
            return _Life(pod, _moment("creationTimestamp", pod.created) if pod.created else 0, 0, math.inf, "")
        states = (each.state.terminated for each in status.container_statuses + status.init_container_statuses)
        ends = [_moment("finishedAt", state.finished_at) for state in states if state and state.finished_at]
        if not (ends and pod.started):
            return None
        created, start = _moment("creationTimestamp", pod.created), _moment("startTime", pod.started)
        return _Life(pod, created, start, max(start, *ends), item.where())
    except (ValueError, TypeError, AttributeError, KeyError) as error:
        cause = error if isinstance(error, ValueError) else f"a field has the wrong shape ({error!r})"
        raise InsightError(f"{item.where()}: this Pod cannot be read: {cause}") from None


def _moment(field: str, text: str) -> int:
    try:
        return milliseconds_of(datetime.fromisoformat(text))
    except ValueError:
        raise ValueError(f"its {field} is {quote(text)}, which is not a time") from None


def _runs(lives: list[_Life]) -> Iterator[list[_Life]]:
    """A PodGroup may be used again. A Pod made after some members had ended and before the rest did is a retry."""
    run: list[_Life] = []
    first_end = last_end = -math.inf
    for life in sorted(lives, key=lambda life: life.created):
        if life.created > last_end:
            if run:
                yield run
            run, first_end = [], math.inf
        if life.created <= first_end:
            run.append(life)
            first_end = min(first_end, life.end)
        last_end = max(last_end, life.end)
    yield run


def _job(run: list[_Life]) -> Job:
    first, deadlines = run[0], [life.pod.deadline_seconds for life in run]
    return Job(
        name=_group(first.pod) or first.pod.key,
        submit=first.created,
        duration=int(max(life.end for life in run)) - min(life.start for life in run),
        limit=max(deadlines) * SECOND if min(deadlines) > 0 else None,
        requests=tuple(life.pod.requests for life in run),
        team=first.pod.namespace,
        priority=max(life.pod.priority for life in run),
        where=first.where,
    )


def _group(pod: Pod) -> str:
    """A history may be from before Berth, when Volcano ran these Pods."""
    return pod.group or (pod.membership.volcano_group if pod.membership else "")
