"""Turns `filter_node` and `score_node` into answers for all nodes, which a plugin may let like Pods share."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

import numpy as np

from scheduler.cache.arrays import Ints
from scheduler.cache.cluster import Cluster
from scheduler.framework.nodes import Nodes
from scheduler.framework.status import Code, Rejections, Status
from scheduler.objects.pod import Pod
from scheduler.sdk._each_node import Node, for_each

_T = TypeVar("_T")


class _Known(Generic[_T]):
    def __init__(self, size: int) -> None:
        self.answers: dict[_T, int] = {}
        self.answer_of: Ints = np.full(size, -1, dtype=np.int64)
        """By row, and -1 where the rule has not been asked yet."""
        self.saw_pods = False


def answers_of(
    cluster: Cluster, pod: Pod, nodes: Nodes, rule: Callable[[Node], _T], shared_as: Hashable | None
) -> tuple[list[_T], Ints]:
    """The answers, and for each node the position of its own. With a key they last until any node changes."""
    if shared_as is None:
        return for_each(cluster, nodes, rule)[:2]
    known = cluster.memo((shared_as, pod.shape(), pod.images), lambda: _Known[_T](cluster.size))
    if known.saw_pods:
        return for_each(cluster, nodes, rule)[:2]
    if len(new := nodes.where(known.answer_of[nodes.index] < 0)):
        answers, answer_of, known.saw_pods = for_each(cluster, Nodes(new, cluster, pod, nodes.delta), rule)
        numbers = [known.answers.setdefault(answer, len(known.answers)) for answer in answers]
        known.answer_of[new.index] = np.array(numbers)[answer_of]
    return list(known.answers), known.answer_of[nodes.index]


def rejections(answers: list[Status | None], answer_of: Ints) -> Rejections | None:
    numbers: dict[Status, int] = {}
    codes = []
    for status in answers:
        if status is not None and type(status) is not Status:
            raise TypeError(f"filter_node returned {status!r}, and must return a Status or None")
        passes = status is None or status.code is Code.SUCCESS
        codes.append(0 if passes or status is None else numbers.setdefault(status, len(numbers) + 1))
    if len(numbers) < 2:
        return Rejections.where(np.array(codes, dtype=np.bool_)[answer_of], *numbers) if numbers else None
    return Rejections(np.array(codes)[answer_of], {code: status for status, code in numbers.items()})
