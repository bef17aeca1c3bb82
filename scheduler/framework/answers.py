"""What a plugin may answer at each point. The engine relies on these shapes, so a stranger's answer is checked."""

from __future__ import annotations

import math
import reprlib
from collections import defaultdict
from collections.abc import Callable
from numbers import Real
from typing import Any

import msgspec
import numpy as np

from scheduler.framework.diagnosis import distinct_codes
from scheduler.framework.hook import Hook
from scheduler.framework.plugin import Plan
from scheduler.framework.status import SKIP, Code, Rejections, Status
from scheduler.objects.pod import Pod

LEFT_OUT = object()
"""In place of what a failed fetch would have brought. The plugin then has no say about the Pod."""

IGNORED_AS: defaultdict[str, Callable[[tuple[Any, ...]], Any]] = defaultdict(
    lambda: lambda args: None,
    Fetch=lambda args: LEFT_OUT,
    QueueSort=lambda args: (math.inf, -args[0].priority, args[1] if args[1:] else args[0].queued_at),
    MayEvict=lambda args: [pod for pod in args[1] if pod.priority < args[0].priority],
    MayEvictAll=lambda args: all(pod.priority < args[0].priority for pod in args[1]),
    NextUnit=lambda args: args[0][0],
    PreFilter=lambda args: SKIP,
    PreScore=lambda args: SKIP,
    Score=lambda args: 0,
    ScoreExtensionNormalize=lambda args: 0,
    Bind=lambda args: SKIP,
)
"""By point, the answer that stands for a failure under the policy Ignore, from the call's arguments."""

_LARGEST_RAW_SCORE = 2**53
_NUMBERS = int, float, Real


def check_of(hook: Hook) -> Callable[[tuple[Any, ...], Any], Any]:
    """From a call's arguments and its answer to the form that the engine takes.

    It raises TypeError, ValueError or LookupError with the cause.
    """
    match hook.point:
        case "Fetch":
            return lambda args, answer: answer
        case "PostBind" | "Unreserve":
            return lambda args, answer: None
        case "QueueSort":
            return lambda args, answer: _sort_key(answer)
        case "MayEvict":
            return lambda args, answer: _some_of(answer, args[1])
        case "MayEvictAll":
            return lambda args, answer: bool(answer)
        case "BindingAnnotations":
            return lambda args, answer: msgspec.convert(answer, dict[str, str]) if answer else {}
        case "Due":
            return lambda args, answer: _sort_key((answer,))[0]
        case "NextUnit":
            return lambda args, answer: _one_of(answer, args[0])
        case "Filter":
            return lambda args, answer: None if answer is None else _rejections(answer, len(args[2]))
        case "PostFilter":
            return lambda args, answer: None if answer is None else _plan(hook, answer)
        case "Score" if hook.plugin.overrides("normalize_score"):
            return lambda args, answer: _scores(answer, len(args[2]), -_LARGEST_RAW_SCORE, _LARGEST_RAW_SCORE)
        case "Score" | "ScoreExtensionNormalize":
            return lambda args, answer: _scores(answer, len(args[2]), 0, 100)
    return lambda args, answer: answer if answer is None or answer is SKIP else _status(hook, answer)


def _status(hook: Hook, answer: Any) -> Status:
    if type(answer) is not Status:
        raise _wrong(answer, "a Status or None")
    _check_status(answer)
    if answer.code is Code.WAIT and hook.point != "Permit":
        raise ValueError("only Permit may make a Pod wait")
    return answer


def _one_of(answer: Any, units: list[Any]) -> Any:
    if not any(answer is unit for unit in units):
        raise _wrong(answer, "one of its Units")
    return answer


def _check_status(status: Status) -> None:
    if not all(isinstance(reason, str) for reason in status.reasons):
        raise TypeError(f"the reason of a Status must be text, not {reprlib.repr(status.reasons)}")
    if not (isinstance(status.timeout, _NUMBERS) and status.timeout >= 0):
        raise TypeError(f"Status.wait takes a number of seconds, not {status.timeout!r}")


def _wrong(answer: Any, wanted: str) -> TypeError:
    shown = f"a Status of {answer.code.value}" if type(answer) is Status else reprlib.repr(answer)
    return TypeError(f"it returned {shown}, and must return {wanted}")


def _sort_key(answer: Any) -> tuple[Any, ...]:
    """Only numbers, since every key must compare with every other."""
    key = answer if isinstance(answer, tuple) else (answer,)
    if not all(isinstance(each, _NUMBERS) and each == each for each in key):
        raise _wrong(answer, "a tuple of numbers")
    return key


def _some_of(answer: Any, pods: list[Pod]) -> list[Pod]:
    if not isinstance(answer, list | tuple) or not all(type(each) is Pod for each in answer):
        raise _wrong(answer, "a list of some of its Pods")
    uids = {each.uid for each in answer}
    return [pod for pod in pods if pod.uid in uids]


def _one_each(values: Any, nodes: int) -> None:
    if values.shape != (nodes,):
        raise ValueError(f"it returned an array of shape {values.shape} for {nodes} nodes")


def _rejections(answer: Any, nodes: int) -> Rejections:
    if type(answer) is not Rejections:
        raise _wrong(answer, "Rejections or None")
    codes: Any = np.asarray(answer.codes)
    _one_each(codes, nodes)
    if codes.dtype.kind not in "biu":
        raise TypeError(f"its mask must be of booleans, not of {codes.dtype}")
    for code in distinct_codes(codes):
        status = answer.table[code]
        if type(status) is Status and status.code is Code.ERROR:
            raise ValueError(status.message)
        if type(status) is not Status or not status.rejects:
            raise _wrong(status, "Status.unschedulable or Status.unresolvable for a node that it rejects")
        _check_status(status)
    return Rejections(codes, answer.table)


def _plan(hook: Hook, answer: Any) -> Plan:
    if type(answer) is not Plan or type(answer.status) is not Status:
        raise _wrong(answer, "a Plan or None")
    _check_status(answer.status)
    cluster = hook.plugin.cluster
    if answer.nominate and cluster.node(answer.nominate) is None:
        raise ValueError(f"it nominated {answer.nominate!r}, which is no node")
    if not all(getattr(victim, "uid", None) in cluster.pods for victim in answer.victims):
        raise ValueError("its victims must be Pods that are on nodes")
    return answer


def _scores(answer: Any, nodes: int, lowest: int, highest: int) -> Any:
    scores = np.asarray(answer)
    if scores.dtype.kind not in "biuf":
        raise _wrong(answer, "numbers")
    if scores.ndim:
        _one_each(scores, nodes)
    least, most = scores.item(scores.argmin()), scores.item(scores.argmax())
    if not lowest <= least <= most <= highest:
        raise ValueError(f"it gave the score {most if least >= lowest else least}, outside {lowest} to {highest}")
    return scores.astype(np.int64) if scores.ndim else int(scores)
