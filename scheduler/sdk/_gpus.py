"""The cluster's GPUs beside the mix of Pods that use them, for a plugin that packs."""

from __future__ import annotations

from typing import Literal

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.devices.fullest import PackingProfiles
from scheduler.framework.nodes import Nodes
from scheduler.gpus.models import Floats
from scheduler.gpus.room import Room, of_rows
from scheduler.objects.pod import Pod
from scheduler.sdk._plugin import Plugin


class Gpus:
    """Made in `setup`. From then on the profile gives a share from the fullest GPU of the node that holds it."""

    def __init__(self, plugin: Plugin) -> None:
        self._cluster = plugin.cluster
        self._room = self._cluster.share(Room)
        self._cluster.share(PackingProfiles).add(plugin.profile_name)

    def look(self, nodes: Nodes | None = None) -> GpuView | None:
        """None in a cluster without GPUs, and if these nodes would all have one column."""
        if not self._room.catch_up() or (nodes is not None and self._are_alike(nodes)):
            return None
        return GpuView(self._room, self._cluster)

    def _are_alike(self, nodes: Nodes) -> bool:
        columns = self._room.alike.set_of[nodes.index]
        return bool(columns[0] == columns[-1]) and not np.count_nonzero(columns - columns[0])


class GpuView:
    """Good for one decision. A table has a line for each shape, and a column for each set of nodes that are alike."""

    def __init__(self, room: Room, cluster: Cluster) -> None:
        self._room, self._cluster, self._free = room, cluster, room.free(room.alike.examples)
        self.pods, self.cpu, self.memory = room.means().T
        """For each shape: how many Pods have it, and their mean requests."""
        self.nodes = room.alike.sizes.copy()
        """How many each column stands for."""
        self.free = self._free.total
        """In GPUs, on one of those."""

    def spare(self, resource: Literal["cpu", "memory"]) -> Floats:
        """What is free beside those GPUs. Nodes with no free GPU are alike whatever that is."""
        return self._cluster.resources[resource].free.take(self._free.rows).astype(np.float32)

    @property
    def size(self) -> Floats:
        """A table of what one Pod takes, with a single column if that is the same wherever it may go."""
        return of_rows(self._room.size, self._free.rows).copy()

    def room(self, beside: Pod | None = None) -> Floats:
        """A table of what each shape could fill if only GPUs counted: now, or once a Pod that fits is there."""
        return self._room.table(self._free, beside)

    def pick(self, values: Floats, nodes: Nodes) -> Floats:
        """Of one value for each column, one for each of these nodes."""
        picked: Floats = values.take(self._room.alike.set_of[nodes.index])
        return picked
