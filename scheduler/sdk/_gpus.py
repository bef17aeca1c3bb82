"""The cluster's GPUs beside the mix of Pods that use them, for a plugin that packs."""

from __future__ import annotations

import numpy as np

from scheduler.cache.arrays import Rows
from scheduler.devices.fullest import PackingProfiles
from scheduler.framework.nodes import Nodes
from scheduler.gpus.models import Floats
from scheduler.gpus.room import Room
from scheduler.objects.pod import Pod
from scheduler.sdk._plugin import Plugin


class Gpus:
    """Made in `setup`. From then on the profile gives a share from the fullest GPU of the node that holds it."""

    def __init__(self, plugin: Plugin) -> None:
        self._cluster = plugin.cluster
        self._room = self._cluster.share(Room)
        self._cluster.share(PackingProfiles).add(plugin.profile_name)

    def look(self) -> GpuView | None:
        """None in a cluster without GPUs."""
        return GpuView(self._room, self._cluster.all_rows) if self._room.catch_up() else None


class GpuView:
    """Good for one decision. Amounts are in GPUs. A table has a line for each shape and a column for every node."""

    def __init__(self, room: Room, rows: Rows) -> None:
        self._room, self._rows = room, rows
        self.pods, self.cpu, self.memory = room.means().T
        """For each shape: how many Pods have it, and their mean requests."""
        self.free = self._of_nodes(room.free)

    @property
    def size(self) -> Floats:
        """A table of what one Pod takes, with a single column if that is the same wherever it may go."""
        size = self._room.size
        return size.copy() if size.shape[1] == 1 else self._of_nodes(size).copy()

    def room(self, beside: Pod | None = None) -> Floats:
        """A table of what each shape could fill if only GPUs counted: now, or once a Pod that fits is there."""
        return self._of_nodes(self._room.table(beside))

    def pick(self, values: Floats, nodes: Nodes) -> Floats:
        """Of one value for every node, those of some."""
        gapless = isinstance(self._rows.index, slice)
        picked: Floats = values[nodes.index if gapless else np.searchsorted(self._rows.numbers, nodes.numbers)]
        return picked

    def _of_nodes(self, table: Floats) -> Floats:
        index = self._rows.index
        found: Floats = table[..., index] if isinstance(index, slice) else table.take(index, axis=-1)
        return found
