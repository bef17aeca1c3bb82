"""The shapes of the placed Pods that have GPUs, ranked by how many GPUs they ask for."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Hashable
from dataclasses import dataclass
from operator import itemgetter

from scheduler.cache.ledger import Ledger
from scheduler.cache.resources import LIMIT
from scheduler.gpus.supply import Ask, Supply, claim_keys
from scheduler.objects.constraints import Constraints
from scheduler.objects.pod import Pod

COMMONEST = 16
"""Each shape that is looked at costs time in every decision, and the rarer ones weigh next to nothing."""

_rank = itemgetter(0)


@dataclass(eq=False, slots=True)
class Shape:
    """Pods with one ask that may use the same nodes. CPU and memory vary too much to part them, so they are summed."""

    key: Hashable
    name: str
    """Orders shapes that rank alike, whichever came first."""
    ask: Ask
    constraints: Constraints
    pods: int = 0
    cpu: int = 0
    memory: int = 0

    @property
    def rank(self) -> tuple[int, str]:
        return -self.pods * max(self.ask.gpus, 1), self.name


class Mix(Ledger):
    """A Pod is only noted when it is placed and is read at the next question, since a what-if may take it back."""

    def __init__(self, supply: Supply) -> None:
        self._supply, self._vocabulary = supply, supply.vocabulary
        self._unread: dict[str, Pod] = {}
        self._read: dict[str, tuple[Shape, int, int]] = {}
        """By UID, with its CPU and memory."""
        self._candidates: dict[str, Pod] = {}
        """The Pods with claims or extended resources, by UID."""
        self._users: dict[str, dict[str, None]] = {}
        """By the key of a claim, the UIDs of its Pods."""
        self._shapes: dict[Hashable, Shape] = {}
        self._ranked: list[tuple[tuple[int, str], Shape]] = []

    def add(self, pod: Pod, row: int) -> None:
        if pod.resource_claims or "/" in "".join(pod.requests):
            self._candidates[pod.uid] = self._unread[pod.uid] = pod
            for key in claim_keys(pod) if pod.resource_claims else ():
                self._users.setdefault(key, {})[pod.uid] = None

    def remove(self, pod: Pod, row: int) -> None:
        if (added := self._candidates.pop(pod.uid, None)) is None:
            return
        self._unread.pop(pod.uid, None)
        self._forget(pod.uid)
        for key in claim_keys(added) if added.resource_claims else ():
            del self._users[key][pod.uid]
            if not self._users[key]:
                del self._users[key]

    def claim_changed(self, key: str) -> None:
        for uid in self._users.get(key, ()):
            self._unread[uid] = self._candidates[uid]

    def commonest(self) -> list[Shape]:
        """Those of one GPU first, in an order that holds while their ranks change. The supply must have caught up."""
        if self._vocabulary != self._supply.vocabulary:
            self._vocabulary, self._unread = self._supply.vocabulary, dict(self._candidates)
        while self._unread:
            self._take_in(self._unread.popitem()[1])
        return sorted([shape for _, shape in self._ranked[:COMMONEST]], key=lambda s: (s.ask.gpus != 1, s.name))

    def _take_in(self, pod: Pod) -> None:
        self._forget(pod.uid)
        if (ask := self._supply.ask_of(pod)) is None:
            return
        where = pod.constraints
        key = ask, where.node_selector, where.node_affinity.required, where.tolerations
        if (shape := self._shapes.get(key)) is None:
            name = repr((ask, sorted(map(repr, where.node_selector.expressions)), *key[2:]))
            shape = self._shapes[key] = Shape(key, name, ask, where)
        cpu, memory = min(pod.requests.get("cpu", 0), LIMIT), min(pod.requests.get("memory", 0), LIMIT)
        self._read[pod.uid] = shape, cpu, memory
        self._count(shape, 1, cpu, memory)

    def _forget(self, uid: str) -> None:
        if (read := self._read.pop(uid, None)) is not None:
            self._count(read[0], -1, -read[1], -read[2])

    def _count(self, shape: Shape, pods: int, cpu: int, memory: int) -> None:
        if shape.pods:
            del self._ranked[bisect_left(self._ranked, shape.rank, key=_rank)]
        shape.pods, shape.cpu, shape.memory = shape.pods + pods, shape.cpu + cpu, shape.memory + memory
        if shape.pods:
            insort(self._ranked, (shape.rank, shape), key=_rank)
        else:
            del self._shapes[shape.key]

    def contents(self) -> object:
        self._supply.catch_up()
        self.commonest()
        sums = {key: (shape.pods, shape.cpu, shape.memory) for key, shape in self._shapes.items()}
        return sums, [rank for rank, _ in self._ranked], self._users
