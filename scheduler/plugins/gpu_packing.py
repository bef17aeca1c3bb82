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
        if (gpus := self._gpus.look(nodes)) is None or not np.count_nonzero(gpus.pick(gpus.free, nodes)):
            return Status.skip()
        state[self] = gpus
        return None

    def score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Any:
        gpus: GpuView = state.pop(self)
        cost = _FULLER_FIRST * gpus.free
        if len(gpus.pods):
            cost += _room_lost(gpus, pod)
        cost = gpus.pick(cost, nodes)
        cost -= cost[cost.argmin()]
        best, worst = cost < _ROUNDING, max(cost[cost.argmax()], _ROUNDING)
        # The root keeps small differences apart among whole numbers.
        return np.where(best, 100, _RUNNER_UP * (1 - np.sqrt(cost / worst)))


def _room_lost(gpus: GpuView, pod: Pod) -> Floats:
    """In GPUs, as a weighted mean over the shapes."""
    cpu, memory = gpus.spare("cpu"), gpus.spare("memory")
    size, per_cpu, per_memory = gpus.size, _per(gpus.cpu), _per(gpus.memory)
    before = _usable(gpus.room(), size, _how_many(per_cpu, cpu), _how_many(per_memory, memory))
    weights = _weights(gpus, size.max(axis=1), np.einsum("sn,n->s", before, gpus.nodes))
    cpu -= pod.requests.get("cpu", 0)
    memory -= pod.requests.get("memory", 0)
    before -= _usable(gpus.room(beside=pod), size, _how_many(per_cpu, cpu), _how_many(per_memory, memory))
    lost: Floats = np.einsum("s,sn->n", weights, before)
    return lost


def _weights(gpus: GpuView, size: Floats, room: Floats) -> Floats:
    """A shape weighs more the more Pods it has, and the less `room` the cluster has left for it.

    Every node is broken into sooner or later, so sparing one for a shape of several GPUs is worth stranding little
    until its room nears what it will need: its part of the GPUs that are still free.
    """
    free = gpus.free.dot(gpus.nodes)
    weights: Floats = gpus.pods / (room + _SCARCEST * free + 1)
    asked = gpus.pods * size
    need = free * asked / (asked.sum() + 1) + size
    weights = np.where(size > 1, weights * np.minimum(need / (room + 1), 1), weights)
    weights /= weights.sum()
    return weights


def _usable(room: Floats, size: Floats, by_cpu: Floats, by_memory: Floats) -> Floats:
    """What each shape could use of its room, given how many of its Pods the CPU and the memory beside it feed.

    It is the mean of two guesses. If only Pods of this shape come, they use as much as CPU and memory feed. If others
    come too, all the room is good while one Pod fits. That falls off steeply, not at once: some ask less than the mean.
    """
    # All in place, since each further table costs more than the arithmetic does.
    fed = np.minimum(by_cpu, by_memory, out=by_cpu)
    usable = np.multiply(fed, size, out=by_memory)
    np.minimum(usable, room, out=usable)
    np.minimum(fed, np.ones(fed.shape[1], dtype=np.float32), out=fed)
    fed *= fed
    fed *= fed
    room *= fed
    room += usable
    room *= 0.5
    return room


def _per(requests: Floats) -> Floats:
    """As a column. A shape that requests none is never short of it, even where none is left."""
    column: Floats = np.reciprocal(np.maximum(requests, 1e-6))[:, None]
    return column


def _how_many(per_unit: Floats, free: Floats) -> Floats:
    counts: Floats = np.multiply(per_unit, np.maximum(free, 0.01))
    return counts
