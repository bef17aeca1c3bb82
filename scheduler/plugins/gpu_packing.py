"""Scores a node by how little room for the cluster's own mix of GPU Pods this Pod would take from it."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from scheduler.sdk import CycleState, Gpus, GpuView, Nodes, Plugin, Pod, Status

Floats = NDArray[np.float32]

_SCARCEST = 0.05
"""This part of the free GPUs is added to each shape's room, so that one with next to none does not outweigh all."""
_FULLER_FIRST = 1e-4
"""The cost of each free GPU on a node. It settles what the mix leaves open, and all while there is no mix."""
_ROUNDING = 1e-5
_RUNNER_UP = 49
"""The most for a node that is not among the best. At a weight of 2, no plugin of weight 1 then outvotes the best."""


class GpuPacking(Plugin):
    def setup(self) -> None:
        self._gpus = Gpus(self)

    def pre_score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status | None:
        if (gpus := self._gpus.look()) is None or not gpus.pick(gpus.free, nodes).any():
            return Status.skip()
        state[self] = gpus
        return None

    def score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Any:
        gpus: GpuView = state.pop(self)
        cost = _FULLER_FIRST * gpus.free
        if len(gpus.pods):
            cost += _room_lost(gpus, pod, self.nodes())
        cost = gpus.pick(cost, nodes)
        cost -= cost.min()
        # The root keeps small differences apart among whole numbers.
        return np.where(cost < _ROUNDING, 100, _RUNNER_UP * (1 - np.sqrt(cost / max(cost.max(), _ROUNDING))))


def _room_lost(gpus: GpuView, pod: Pod, nodes: Nodes) -> Floats:
    """In GPUs, as a weighted mean over the shapes."""
    cpu, memory = nodes.free("cpu").astype(np.float32), nodes.free("memory").astype(np.float32)
    before = _usable(gpus, gpus.room(), cpu, memory)
    weights = _weights(gpus, np.einsum("sn->s", before))
    its_cpu, its_memory = pod.requests.get("cpu", 0), pod.requests.get("memory", 0)
    before -= _usable(gpus, gpus.room(beside=pod), cpu - its_cpu, memory - its_memory)
    lost: Floats = np.einsum("s,sn->n", weights, before)
    return lost


def _weights(gpus: GpuView, room: Floats) -> Floats:
    """A shape weighs more the more Pods it has, and the less `room` the cluster has left for it.

    Every node is broken into sooner or later, so sparing one for a shape of several GPUs is worth stranding little
    until its room nears what it will need: its part of the GPUs that are still free.
    """
    free, size = gpus.free.sum(), gpus.size.max(axis=1)
    weights: Floats = gpus.pods / (room + _SCARCEST * free + 1)
    asked = gpus.pods * size
    need = free * asked / (asked.sum() + 1) + size
    weights = np.where(size > 1, weights * np.minimum(need / (room + 1), 1), weights)
    weights /= weights.sum()
    return weights


def _usable(gpus: GpuView, room: Floats, cpu: Floats, memory: Floats) -> Floats:
    """What each shape could use of its room, given the CPU and memory beside it.

    It is the mean of two guesses. If only Pods of this shape come, they use as much as CPU and memory feed. If others
    come too, all the room is good while one Pod fits. That falls off steeply, not at once: some ask less than the mean.
    """
    # All in place, since each further table costs more than the arithmetic does.
    fed, usable = _how_many(gpus.cpu, cpu), _how_many(gpus.memory, memory)
    np.minimum(fed, usable, out=fed)
    np.multiply(fed, gpus.size, out=usable)
    np.minimum(usable, room, out=usable)
    np.minimum(fed, np.ones_like(gpus.free), out=fed)
    fed *= fed
    fed *= fed
    room *= fed
    room += usable
    room *= 0.5
    return room


def _how_many(requests: Floats, free: Floats) -> Floats:
    """A shape that requests none is never short of it, even where none is left."""
    counts: Floats = np.multiply.outer(1 / np.maximum(requests, 1e-6), np.maximum(free, 0.01))
    return counts
