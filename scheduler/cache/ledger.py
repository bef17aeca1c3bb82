"""What a plugin counts of the Pods that are placed."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Self

from scheduler.objects.pod import Pod


class Ledger(ABC):
    """The cache drives it alike for events, assume, forget and Transactions, so it is right through all of them.

    Every `add` is undone by exactly one `remove`, of a Pod that `counts_like` the one added but may be a newer
    version of it. A row keeps its meaning for as long as any Pod is on it.
    """

    @abstractmethod
    def add(self, pod: Pod, row: int) -> None: ...

    @abstractmethod
    def remove(self, pod: Pod, row: int) -> None: ...

    @abstractmethod
    def contents(self) -> object:
        """Equal for two ledgers that hold the same Pods, whatever came and went before."""

    def filled(self, pods: Iterable[Pod], row_of: Mapping[str, int]) -> Self:
        for pod in pods:
            self.add(pod, row_of[pod.node_name])
        return self


class RowWatcher(Ledger):
    """It counts nothing. Its `add` hears of each Pod that comes to a row or leaves it."""

    def remove(self, pod: Pod, row: int) -> None:
        self.add(pod, row)

    def contents(self) -> object:
        return None
