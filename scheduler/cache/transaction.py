"""A what-if on the whole cluster: real changes to the cache, which are logged so that they can be taken back."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, Self

from scheduler.cache.cluster import Cluster
from scheduler.objects.pod import Pod

_Undo = Callable[[], object]


class Transaction:
    """It is never kept: what is to happen goes into a Proposal. As a context manager it rolls back at the end."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._steps: list[tuple[Callable[[Any], _Undo | None], Any]] = []
        self._undo: list[_Undo | None] = []
        """For each step, and empty while it is paused."""
        self._evicted: dict[str, tuple[Pod, bool, bool]] = {}
        self.placed: dict[str, Pod] = {}
        self.has_freed_room = False
        """At any time, by an eviction or by releasing a Hold."""
        self.vacated: dict[str, int] = {}
        """By node, how many Pods it has evicted there."""
        self.homes: dict[str, str] = {}
        """By UID, the node of each Hold that it has released."""

    def place(self, pod: Pod) -> None:
        self._do(self._place, pod)

    def evict(self, uid: str) -> None:
        self._do(self._evict, uid)

    def restore(self, uid: str) -> None:
        """Gives a Pod that it has evicted its place back."""
        self._do(self._restore, uid)

    def release(self, uid: str, is_home: bool = True) -> None:
        """Frees the room of a Hold. It is a home if it is a pending Pod's own."""
        self._do(self._release_home if is_home else self._release, uid)

    def mark(self) -> int:
        return len(self._steps)

    def rollback(self, mark: int = 0) -> None:
        self._unwind(mark)
        del self._steps[mark:]

    def pause(self) -> None:
        """Undoes its steps and remembers them, so that events and other attempts see the cluster as it is."""
        self._unwind(0)

    def resume(self) -> None:
        """Does its steps again, whether or not they still fit. One whose Pod has gone meanwhile does nothing."""
        self._undo += [step(subject) for step, subject in self._steps[len(self._undo) :]]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.rollback()

    def _do(self, step: Callable[[Any], _Undo | None], subject: Any) -> None:
        self._undo.append(step(subject))
        self._steps.append((step, subject))

    def _unwind(self, length: int) -> None:
        while len(self._undo) > length:
            if (undo := self._undo.pop()) is not None:
                undo()

    def _place(self, pod: Pod) -> _Undo:
        self._cluster.assume(pod)
        self.placed[pod.uid] = pod
        return partial(self._take_back, pod.uid)

    def _take_back(self, uid: str) -> None:
        del self.placed[uid]
        self._cluster.remove_pod(uid)

    def _evict(self, uid: str) -> _Undo | None:
        cluster = self._cluster
        assumed, doomed = uid in cluster.assumed, uid in cluster.doomed
        if (pod := cluster.remove_pod(uid)) is None:
            return None
        self._evicted[uid], self.has_freed_room = (pod, assumed, doomed), True
        self.vacated[pod.node_name] = self.vacated.get(pod.node_name, 0) + 1
        return partial(self._restore, uid)

    def _restore(self, uid: str) -> _Undo | None:
        if (evicted := self._evicted.pop(uid, None)) is None:
            return None
        self._cluster.add_pod(*evicted)
        self.vacated[node_name := evicted[0].node_name] -= 1
        if not self.vacated[node_name]:
            del self.vacated[node_name]
        return partial(self._evict, uid)

    def _release(self, uid: str) -> _Undo | None:
        cluster, guaranteed = self._cluster, uid in self._cluster.holds.guaranteed
        if (held := cluster.release(uid)) is None:
            return None
        self.has_freed_room = True
        return partial(cluster.hold, held, guaranteed)

    def _release_home(self, uid: str) -> _Undo | None:
        if node_name := self._cluster.holds.node_of(uid):
            self.homes[uid] = node_name
        else:
            self.homes.pop(uid, None)
        return self._release(uid)
