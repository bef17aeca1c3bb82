"""How much of each node's free GPUs each common shape could fill: as the node is, and with one more Pod."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.gpus.devices import Floats
from scheduler.gpus.mix import Mix, Shape
from scheduler.gpus.supply import Ask, Supply
from scheduler.objects.pod import Pod
from scheduler.rules.node_masks import HARD_EFFECTS, matching_pod, taint_counts

_ROUNDING = 1e-7
"""Of one share."""
_SLACK = 2e-4
"""Of a number of shares, so that three thirds fit one GPU."""


class Room:
    """Its tables have a line for each shape and a column for each row. Call `catch_up` before reading them."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.supply = Supply(cluster, lambda key: self._mix.claim_changed(key))
        self._mix: Mix = cluster.ledger(Mix, lambda: Mix(self.supply))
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
        elif shapes != self.shapes:
            self._lay_out(shapes)
        if supply.devices is not None and (changed := supply.devices.changed):
            rows = sorted(changed)
            self._in_parts[:, rows] = _filled(supply.parts[:, None, rows], *self._tables[:2, :, rows]).sum(axis=0)
            changed.clear()
        self.whole = supply.whole()
        self.free: Floats = self.whole + supply.parts.sum(axis=0)
        self._now: Floats = self._in_whole * self.whole
        self._now += self._in_parts
        return True

    def _lay_out(self, shapes: list[Shape]) -> None:
        known = {shape: line for line, shape in enumerate(self.shapes)}
        tables = np.empty((6, len(shapes), self._cluster.size), dtype=np.float32)
        for line, shape in enumerate(shapes):
            tables[:, line] = self._tables[:, known[shape]] if shape in known else self._lines(shape)
        self.shapes = shapes
        self._tables: Floats = tables
        self._share, self._per_gpu, self.size, self._least, self._in_whole, self._in_parts = tables

    def _lines(self, shape: Shape) -> list[Floats]:
        cluster, supply = self._cluster, self.supply
        allowed = matching_pod(cluster, shape.constraints)
        if (taints := taint_counts(cluster, shape.constraints.tolerations, HARD_EFFECTS)) is not None:
            allowed = allowed & (taints == 0)
        share = supply.shares(shape.ask) * allowed
        per_gpu = np.divide(1, share, out=np.zeros_like(share), where=share > 0)
        size = share * supply.counts(shape.ask)
        in_parts = _filled(supply.parts, share, per_gpu).sum(axis=0)
        return [share, per_gpu, size, size - _SLACK, _filled(1, share, per_gpu), in_parts]

    def now(self) -> Floats:
        return self._if_one_fits(self._now)

    def after(self, pod: Pod) -> Floats:
        """Its shares come from the fullest GPUs that hold them. It is void for a node that the Pod does not fit."""
        if (ask := self.supply.ask_of(pod, unallocated_only=True)) is None:
            return self.now()
        room = self._now
        for left, share, gpus in self._takings(ask):
            if left is None:
                lost = self._in_whole if (share % 1 == 0).all() else self._in_whole - self._fill(1 - share)
            else:
                lost = self._fill(left)
                lost -= self._fill(left - share)
            room = room - lost * gpus
        return self._if_one_fits(room)

    def _takings(self, ask: Ask) -> list[tuple[Floats | None, Floats, Floats]]:
        """Steps, each with what is left of a GPU (None for all), the share, and from how many such GPUs it is taken."""
        share = self.supply.shares(ask)
        wanted, parts = self.supply.counts(ask) * (share > 0), self.supply.parts
        steps: list[tuple[Floats | None, Floats, Floats]] = []
        if len(parts) and ((share > 0) & (share < 1)).any():
            # Those too small count as whole ones, which is where the share goes if no part holds it.
            fitting = np.maximum(parts, parts < share - _ROUNDING)
            most = int(min(wanted.max(), len(parts)))
            for left in [fitting.min(axis=0)] if most == 1 else np.sort(fitting, axis=0)[:most]:
                steps.append((left, share, np.minimum(wanted, 1)))
                wanted = wanted - steps[-1][2]
        return [*steps, (None, share, wanted)] if wanted.any() else steps

    def _fill(self, left: Floats) -> Floats:
        return _filled(left, self._share, self._per_gpu)

    def _if_one_fits(self, room: Floats) -> Floats:
        kept: Floats = room * (room >= self._least)
        return kept

    def means(self) -> Floats:
        """For each shape: its number of Pods, and their mean CPU and memory."""
        found = [(each.pods, each.cpu / each.pods, each.memory / each.pods) for each in self.shapes]
        return np.array(found, dtype=np.float32).reshape(-1, 3)

    def stranded(self) -> float:
        """On the nodes that any shape may use: what is free of the GPUs from which none could take anything."""
        if not (self.catch_up() and self.shapes):
            return 0
        resources, (_, cpu, memory) = self._cluster.resources, self.means().T[:, :, None]
        free_cpu, free_memory = (resources[name].free.clip(0).astype(np.float32) for name in ("cpu", "memory"))
        fits = (self.now() > 0) & (cpu <= free_cpu) & (memory <= free_memory) & (resources["pods"].free > 0)
        smallest, parts = np.where(fits, self._share, np.inf).min(axis=0) - _ROUNDING, self.supply.parts
        lost = self.whole * np.isinf(smallest) + (parts * (parts < smallest)).sum(axis=0)
        return round(float(lost[self._share.any(axis=0)].sum(dtype=np.float64)), 3)


def _filled(left: Any, share: Floats, per_gpu: Floats) -> Floats:
    """How much of what is `left` of one GPU shares of one size can fill."""
    filled: Floats = left * per_gpu
    filled += _SLACK
    np.floor(filled, out=filled)
    filled *= share
    return filled


def room_of(cluster: Cluster) -> Room | None:
    found: Room | None = cluster.shared.get(Room)
    return found
