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
_EVERY = "0.0.0.0"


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


class _Wanted:
    """A Pod's ports, looked up and not walked, since both it and another may have a range of thousands."""

    def __init__(self, ports: Iterable[HostPort]) -> None:
        self._addresses: dict[tuple[str, int], set[str]] = {}
        for protocol, number, address in ports:
            self._addresses.setdefault((protocol, number), set()).add(address)
        self.numbers = {number for _, number in self._addresses}

    def clashes_with(self, taken: HostPort) -> bool:
        addresses = self._addresses.get((taken.protocol, taken.port), ())
        return bool(addresses) and (taken.address == _EVERY or taken.address in addresses or _EVERY in addresses)

    def clashes(self, other: Pod) -> int:
        return sum(map(self.clashes_with, other.ports))


def _frees_a_port(pod: Pod, old: Pod, new: Pod | None) -> bool:
    return bool(old.ports) and _Wanted(pod.ports).clashes(old) > 0


class NodePorts(Plugin):
    def __init__(self, args: None, context: Context) -> None:
        super().__init__(args, context)
        self._in_use = self.cluster.ledger(_PortsInUse, _PortsInUse)

    def hints(self) -> Iterable[Hint]:
        return [Hint(POD, Action.DELETE, _frees_a_port)]

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        return None if pod.ports else SKIP

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections | None:
        if self not in state.scratch:
            wanted, in_use = _Wanted(pod.ports), np.zeros(self.cluster.size, dtype=np.int64)
            for number in wanted.numbers:
                for taken, counts in self._in_use.by_number.get(number, {}).items():
                    if wanted.clashes_with(taken):
                        in_use += counts.column(self.cluster.size)
            state.scratch[self] = wanted, in_use
        wanted, clashes = state.scratch[self]
        if nodes.delta is not None:
            clashes = clashes + nodes.delta.total(self, wanted.clashes)
        return Rejections.where(clashes[nodes.index] > 0, _TAKEN)

    def describe(self, state: CycleState, pod: Pod, row: int, reason: str) -> str:
        wanted = _Wanted(pod.ports)
        return ", ".join(
            f"{taken.port}/{taken.protocol} is taken by {other.key}"
            for other in self.cluster.holding_room_on(row, pod)
            for taken in other.ports
            if wanted.clashes_with(taken)
        )
