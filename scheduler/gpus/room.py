"""How much of each node's free GPUs each common shape could fill: as the node is, and with one more Pod."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from scheduler.cache.arrays import Ints
from scheduler.cache.cluster import Cluster
from scheduler.gpus.alike import Alike
from scheduler.gpus.mix import Mix, Shape
from scheduler.gpus.models import Floats
from scheduler.gpus.supply import Ask, Supply
from scheduler.objects.pod import Pod
from scheduler.rules.node_masks import HARD_EFFECTS, matching_pod, taint_counts

_ROUNDING = 1e-6
"""Of one GPU, so that three thirds fit it."""
_SLACK = 1e-4
"""Of a sum over a node's GPUs."""


class _Bite(NamedTuple):
    """For each row, what is left of a GPU before and after a share is taken from it."""

    left: Floats
    rest: Floats
    gpus: Floats | None = None
    """From how many such GPUs, if not from one."""


class Free(NamedTuple):
    """Of the GPUs of some rows."""

    rows: Ints
    whole: Floats
    parts: Floats
    in_whole: Floats
    in_parts: Floats | None
    """Their columns of the Room's tables, which cost more to pick than to use."""

    @property
    def total(self) -> Floats:
        total: Floats = self.whole + self.parts.sum(axis=0) if len(self.parts) else self.whole.copy()
        return total


class Room:
    """Its tables have a line for each shape and a column for each row. Call `catch_up` before reading them."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.supply = Supply(cluster, lambda key: self._mix.claim_changed(key))
        self._mix: Mix = cluster.ledger(Mix, lambda: Mix(self.supply))
        self.alike = Alike(cluster, self.supply)
        self._version: Hashable = None
        self.shapes: list[Shape] = []
        self._lay_out([])

    def catch_up(self) -> bool:
        """Returns whether the cluster has any GPUs. If not, there is nothing to read."""
        supply = self.supply
        supply.catch_up()
        if not supply.exists:
            return False
        shapes = self._mix.commonest()
        if self._version != supply.version:
            self._version, self.shapes = supply.version, []
            self._lay_out(shapes)
            self.alike.follow_nodes(self._shares)
        elif shapes != self.shapes:
            new = [line for line, shape in enumerate(shapes) if shape not in self.shapes]
            self._lay_out(shapes)
            self.alike.tell_apart(self._shares[new])
        if supply.devices is not None and (changed := supply.devices.changed):
            rows = np.array(sorted(changed))
            shares = self._shares[:, rows]
            self._in_parts[:, rows] = _fitting(supply.parts(rows)[:, None], _per_gpu(shares)).sum(axis=0) * shares
            self.alike.touched |= changed
            changed.clear()
        self.alike.catch_up()
        return True

    def free(self, rows: Ints | None = None) -> Free:
        """By default, of every row."""
        rows = np.arange(self._cluster.size) if rows is None else rows
        in_parts = self._in_parts.take(rows, 1, mode="clip") if len(parts := self.supply.parts(rows)) else None
        return Free(rows, self.supply.whole(rows), parts, self._in_whole.take(rows, 1, mode="clip"), in_parts)

    def _lay_out(self, shapes: list[Shape]) -> None:
        known = {shape: line for line, shape in enumerate(self.shapes)}
        tables = np.empty((4, len(shapes), self._cluster.size), dtype=np.float32)
        for line, shape in enumerate(shapes):
            tables[:, line] = self._tables[:, known[shape]] if shape in known else self._lines(shape)
        self.shapes = shapes
        self._tables: Floats = tables
        self._shares, sizes, self._in_whole, self._in_parts = tables
        self._share, self.size = _narrowed(self._shares), _narrowed(sizes)
        self._singles = sum(shape.ask.gpus == 1 for shape in shapes)
        self._per_gpu, self._least = _per_gpu(self._share), self.size[self._singles :] - _SLACK

    def _lines(self, shape: Shape) -> list[Floats]:
        """Its share of a GPU, its size, and how much it could fill of one whole GPU and of the partly used ones."""
        cluster, supply, rows = self._cluster, self.supply, np.arange(self._cluster.size)
        allowed = matching_pod(cluster, shape.constraints)
        if (taints := taint_counts(cluster, shape.constraints.tolerations, HARD_EFFECTS)) is not None:
            allowed = allowed & (taints == 0)
        share = supply.shares(shape.ask, rows) * allowed
        per_gpu = _per_gpu(share)
        in_parts = _fitting(supply.parts(rows), per_gpu).sum(axis=0) * share
        return [share, share * supply.counts(shape.ask, rows), _fitting(1, per_gpu) * share, in_parts]

    def table(self, free: Free, beside: Pod | None = None) -> Floats:
        """A Pod's shares come from the fullest GPUs that hold them. Where it does not fit, the result is void."""
        ask = None if beside is None else self.supply.ask_of(beside, to_place=True)
        whole, bites = (free.whole, []) if ask is None else self._taken(free, ask)
        room: Floats = free.in_whole * whole
        if free.in_parts is not None:
            room += free.in_parts
        if bites:
            per_gpu, share = of_rows(self._per_gpu, free.rows), of_rows(self._share, free.rows)
            for left, rest, gpus in bites:
                lost = _fitting(left, per_gpu)
                lost -= _fitting(rest, per_gpu)
                lost *= share
                room -= lost if gpus is None else lost * gpus
            # A narrowed share has also been taken from the nodes that its shape may not use.
            np.maximum(room, np.zeros_like(whole), out=room)
        if len(several := room[self._singles :]):
            several *= several >= of_rows(self._least, free.rows)
        return room

    def _taken(self, free: Free, ask: Ask) -> tuple[Floats, list[_Bite]]:
        """The GPUs that are not taken whole, and the shares that are taken."""
        share, counts, parts = self.supply.shares(ask, free.rows), self.supply.counts(ask, free.rows), free.parts
        if ask.request is None or (share == np.floor(share)).all():
            return free.whole - counts * share, []
        # A part that is too small counts as a whole GPU, which is where the share goes if no part holds it.
        holding = np.maximum(parts, parts < share - _ROUNDING)
        if ask.gpus == 1:
            left = holding.min(axis=0, initial=1)
            return free.whole, [_Bite(left, left - share)]
        wanted, bites = counts * (share > 0), []
        for left in np.sort(holding, axis=0)[: int(wanted.max())]:
            bites.append(_Bite(left, left - share * (wanted > 0)))
            wanted = np.maximum(wanted - 1, 0)
        return free.whole, [*bites, _Bite(np.ones_like(share), 1 - share, wanted)]

    def means(self) -> Floats:
        """For each shape: its number of Pods, and their mean CPU and memory."""
        found = [n for each in self.shapes for n in (each.pods, each.cpu / each.pods, each.memory / each.pods)]
        return np.array(found, dtype=np.float32).reshape(-1, 3)

    def stranded(self) -> float:
        return round(float(self.stranded_by_row().sum(dtype=np.float64)), 3)

    def stranded_by_row(self) -> Floats:
        """On the nodes that any shape may use: what is free of the GPUs from which none could take anything."""
        if not (self.catch_up() and self.shapes):
            return np.zeros(self._cluster.size, dtype=np.float32)
        resources, (_, cpu, memory) = self._cluster.resources, self.means().T[:, :, None]
        free_cpu, free_memory = (resources[name].free.clip(0).astype(np.float32) for name in ("cpu", "memory"))
        _, whole, parts, *_ = free = self.free()
        fits = (self.table(free) > 0) & (cpu <= free_cpu) & (memory <= free_memory) & (resources["pods"].free > 0)
        smallest = np.where(fits, self._share, np.inf).min(axis=0) - _ROUNDING
        lost: Floats = whole * np.isinf(smallest) + (parts * (parts < smallest)).sum(axis=0)
        lost[~self._shares.any(axis=0)] = 0
        return lost


def _per_gpu(share: Floats) -> Floats:
    found: Floats = np.divide(1, share, out=np.zeros_like(share), where=share > 0)
    return found


def _fitting(left: Any, per_gpu: Floats) -> Floats:
    """How many shares fit into what is `left` of one GPU."""
    count: Floats = (left + _ROUNDING) * per_gpu
    return np.floor(count, out=count)


def _narrowed(table: Floats) -> Floats:
    """One column if each line has one value besides 0, as is usual. A decision then reads far less memory."""
    most: Floats = table.max(axis=1, keepdims=True, initial=0)
    return most if ((table == most) | (table == 0)).all() else table


def of_rows(table: Floats, rows: Ints) -> Floats:
    """Of one that may be narrowed."""
    return table if table.shape[1] == 1 else table.take(rows, 1)


def room_of(cluster: Cluster) -> Room | None:
    found: Room | None = cluster.shared.get(Room)
    return found
