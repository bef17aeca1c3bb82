"""No two Pods on a node take the same host port."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from scheduler.cache.counts import Counts
from scheduler.cache.ledger import Ledger
from scheduler.framework.context import Context
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Action, Hint, Plugin
from scheduler.framework.state import CycleState
from scheduler.framework.status import SKIP, Rejections, Status
from scheduler.objects.pod import HostPort, Pod
from scheduler.objects.pod_schema import POD

_TAKEN = Status.unschedulable("node(s) didn't have free ports for the requested pod ports")


class _PortsInUse(Ledger):
    def __init__(self) -> None:
        self.by_number: dict[int, dict[HostPort, Counts]] = {}

    def add(self, pod: Pod, row: int) -> None:
        for port in pod.ports:
            self.by_number.setdefault(port.port, {}).setdefault(port, Counts()).add(row, 1)

    def remove(self, pod: Pod, row: int) -> None:
        for port in pod.ports:
            uses = self.by_number[port.port]
            uses[port].add(row, -1)
            if not uses[port]:
                del uses[port]
            if not uses:
                del self.by_number[port.port]

    def contents(self) -> object:
        return {port: counts.by_row for uses in self.by_number.values() for port, counts in uses.items()}


def _clashes(pod: Pod, other: Pod) -> int:
    return sum(wanted.clashes_with(taken) for taken in other.ports for wanted in pod.ports)


class NodePorts(Plugin):
    def __init__(self, args: None, context: Context) -> None:
        super().__init__(args, context)
        self._in_use = self.cluster.ledger(_PortsInUse, _PortsInUse)

    def hints(self) -> Iterable[Hint]:
        return [Hint(POD, Action.DELETE, lambda pod, old, new: _clashes(pod, old) > 0)]

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        return None if pod.ports else SKIP

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections | None:
        size = self.cluster.size
        clashes = (
            np.zeros(size, dtype=np.int64)
            if nodes.delta is None
            else nodes.delta.total(self, lambda p: _clashes(pod, p))
        )
        for wanted in pod.ports:
            for taken, counts in self._in_use.by_number.get(wanted.port, {}).items():
                if wanted.clashes_with(taken):
                    clashes += counts.column(size)
        return Rejections.where(clashes[nodes.index] > 0, _TAKEN)

    def describe(self, state: CycleState, pod: Pod, row: int, reason: str) -> str:
        return ", ".join(
            f"{taken.port}/{taken.protocol} is taken by {other.key}"
            for other in self.cluster.holding_room_on(row, pod)
            for taken in other.ports
            if any(wanted.clashes_with(taken) for wanted in pod.ports)
        )
