"""A node must have room for a Pod's requests, and scores by how full it would be."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scheduler.batch.reservations import reservations_of
from scheduler.cache.arrays import Ints, Mask
from scheduler.cache.resources import LIMIT
from scheduler.devices.census import ServedAmounts
from scheduler.devices.extended import advertised, advertises, inventory_of, served_resources
from scheduler.framework.context import Context
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Action, Hint, Plugin, Reads
from scheduler.framework.spec import Point
from scheduler.framework.state import CycleState
from scheduler.framework.status import Code, Rejections, Status
from scheduler.objects.devices import DEVICE_CLASSES
from scheduler.objects.node import NODE, Node
from scheduler.objects.pod import Pod, share
from scheduler.objects.pod_schema import POD
from scheduler.objects.quantity import format_amount
from scheduler.objects.requests import is_extended
from scheduler.rules.args import NodeResourcesFitArgs
from scheduler.rules.remembered_scores import RememberedScores
from scheduler.rules.resource_scores import ResourceScorer

_PODS = "pods"
_TOO_MANY_PODS = "Too many pods"
_INSUFFICIENT = "Insufficient "
_MOST_REASONS = 60
"""One bit of a code each. Any more share the last one's."""


class _Shortages(dict[int, Status]):
    """Bit 0 of a code says that the node is too small even when empty, and bit i that it lacks resource i - 1."""

    def __init__(self, resources: list[str]) -> None:
        self._resources = resources

    def __missing__(self, code: int) -> Status:
        return _shortage(code, *self._resources)


@lru_cache(maxsize=1024)
def _shortage(code: int, *resources: str) -> Status:
    lacking = [name for i, name in enumerate(resources, 1) if code >> i & 1]
    reasons = tuple(_TOO_MANY_PODS if name == _PODS else _INSUFFICIENT + name for name in lacking)
    return Status(Code.UNRESOLVABLE if code & 1 else Code.UNSCHEDULABLE, reasons)


class NodeResourcesFit(Plugin):
    filter_reads = Reads.AMOUNTS
    Args = NodeResourcesFitArgs
    points = frozenset({Point.PRE_FILTER, Point.PRE_SCORE})

    def __init__(self, args: NodeResourcesFitArgs, context: Context) -> None:
        super().__init__(args, context)
        self._ignored, self._ignored_groups = set(args.ignored_resources), set(args.ignored_resource_groups)
        self._score = partial(ResourceScorer(args.scoring_strategy).score, self.cluster)
        self._scores = RememberedScores(self.cluster, self._score)
        self._served = ServedAmounts.for_scoring(context, (each.name for each in args.scoring_strategy.resources))

    def _unignored(self, pod: Pod) -> list[tuple[str, int]]:
        needs = [(_PODS, 1), *pod.demand.requests.items()]
        if self._ignored or self._ignored_groups:
            return [(name, amount) for name, amount in needs if not self._ignores(name)]
        return needs

    def checked_needs(self, pod: Pod) -> list[tuple[str, int]]:
        return [(name, amount) for name, amount in self._unignored(pod) if not self._left_to_devices(name)]

    def _ignores(self, name: str) -> bool:
        return is_extended(name) and (name in self._ignored or name.partition("/")[0] in self._ignored_groups)

    def hints(self) -> Iterable[Hint]:
        yield Hint(POD, Action.UPDATE | Action.DELETE, self._pod_made_room, while_true=True, is_about_room=True)
        yield Hint(NODE, Action.UPDATE, self._node_grew)
        if inventory_of(self.context) is not None:
            yield Hint(DEVICE_CLASSES, test=lambda pod, *_: any(map(self._left_to_devices, pod.requests)))

    def _left_to_devices(self, name: str) -> bool:
        """On the nodes that do not advertise it."""
        return "/" in name and name in served_resources(self.context)

    def _pod_made_room(self, pod: Pod, old: Pod, new: Pod | None) -> bool:
        return (new is None or new.demand != old.demand) and self._may_get_room(pod, old.node_name)

    def _node_grew(self, pod: Pod, old: Node, new: Node) -> bool:
        return old.allocatable != new.allocatable and self._may_get_room(pod, new.name)

    def _may_get_room(self, pod: Pod, node_name: str) -> bool:
        """Now, or by evicting Pods. A Pod with a nomination evicts no more, and is woken by its own node's changes."""
        cluster = self.cluster
        if cluster.node(node_name) is None:
            return False
        row = cluster.row_of[node_name]
        held = cluster.rivals_on(row, pod)
        may_evict = cluster.lowest_priority.item(row) < pod.priority and pod.uid not in cluster.holds.pods
        for name, amount in self._unignored(pod):
            if self._left_to_devices(name) and not advertises(self.context, cluster.resources.allocatable[row], name):
                continue
            room = (
                cluster.room_after_evictions(row, name, pod.priority)
                if may_evict
                else cluster.resources.free(row, name)
            )
            if amount > room - sum(share(other, name) for other in held):
                return False
        reservations = reservations_of(cluster) if self.context.reserving else None
        return may_evict or reservations is None or not reservations.keeps_out(pod, row)

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections | None:
        lacking: list[str] = []
        codes: NDArray[Any] | None = None
        resources, needs, at, delta = self.cluster.resources, self._unignored(pod), nodes.index, nodes.delta
        width = np.uint8 if len(needs) < 8 else np.int64
        for name, amount in needs:
            column, most = resources[name], amount if amount <= LIMIT else LIMIT + 1
            if most <= column.free_everywhere and delta is None:
                continue
            short: Mask = (column.free[at] if delta is None else column.free[at] - delta.requested(name)[at]) < most
            if resources.clamped:
                self._correct_the_clamped(short, name, amount, nodes)
            if "/" in name and self._left_to_devices(name):
                short &= advertised(self.context, name)[at]
            if not np.count_nonzero(short):
                continue
            if len(lacking) < _MOST_REASONS:
                lacking.append(name)
            bits: NDArray[Any] = short.view(np.uint8) * width(1 << len(lacking))
            if name != _PODS and most > self._smallest(name):
                bits |= (short & (column.allocatable[at] < most)).view(np.uint8)
            codes = bits if codes is None else codes | bits
        return None if codes is None else Rejections(codes, _Shortages(lacking))

    def _smallest(self, name: str) -> int:
        """The least that any node offers."""
        cluster = self.cluster
        return cluster.memo(
            (_Shortages, name), lambda: int(cluster.resources[name].allocatable[cluster.all_rows.index].min())
        )

    def _correct_the_clamped(self, short: Mask, name: str, amount: int, nodes: Nodes) -> None:
        resources, delta = self.cluster.resources, nodes.delta
        for row in resources.clamped:
            position = int(np.searchsorted(nodes.numbers, row))
            if position < len(nodes) and nodes.numbers[position] == row:
                change = sum(sign * share(other, name) for other, sign in delta.on(row)) if delta else 0
                short[position] = amount > resources.free(row, name) - change

    def describe(self, state: CycleState, pod: Pod, row: int, reason: str) -> str:
        name = _PODS if reason == _TOO_MANY_PODS else reason.removeprefix(_INSUFFICIENT)
        resources = self.cluster.resources
        offered, free = resources.allocatable[row].get(name, 0), resources.free(row, name)
        held = sum(share(other, name) for other in self.cluster.rivals_on(row, pod))
        if name == _PODS:
            text = f"the node runs {offered - free} Pods of at most {offered}"
        else:
            wanted, left, whole = (format_amount(name, each) for each in (share(pod, name), max(free, 0), offered))
            text = f"needs {wanted} {name}; " + (f"{left} of {whole} is free" if offered else "the node has none")
        return text + (f", and {format_amount(name, held)} is held for nominated Pods" if held else "")

    def score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints | int:
        if self._served is not None and (served := self._served.of(pod)):
            return self._score(pod, nodes, served)
        return self._scores.of(pod, nodes)
