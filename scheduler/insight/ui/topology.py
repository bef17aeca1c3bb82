"""The nodes by domain, with the GPUs that are free, stranded and reserved in each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scheduler.batch.reservations import reservations_of
from scheduler.gpus.room import Room
from scheduler.gpus.supply import names_gpus
from scheduler.insight.ui.overview import rows_by_name
from scheduler.insight.ui.readings import Answer
from scheduler.objects.groups.gang import levels_problem
from scheduler.scene.manifests import InsightError
from scheduler.scene.scene import Scene

_ZONE = "topology.kubernetes.io/zone"
_NETWORKS = (
    ("cloud.google.com/gce-topology-block", "cloud.google.com/gce-topology-subblock"),
    tuple(f"topology.k8s.aws/network-node-layer-{layer}" for layer in (1, 2, 3)),
    ("oci.oraclecloud.com/host.network_block_id", "oci.oraclecloud.com/host.rack_id"),
    tuple(f"network.topology.nvidia.com/{level}" for level in ("core", "spine", "leaf")),
    ("nvidia.com/gpu.clique",),
)
"""Each from the widest down."""


class GpuFigures(NamedTuple):
    """By row. The last two add up to `berth_stranded_gpus` and to the GPUs of `berth_reserved_idle`."""

    total: NDArray[np.floating]
    free: NDArray[np.floating]
    stranded: NDArray[np.floating]
    reserved: NDArray[np.floating]

    @classmethod
    def of(cls, scene: Scene) -> GpuFigures:
        scene.enqueue()  # Which plans the reservations that the Pods' conditions tell of.
        cluster = scene.cluster
        room, reserved = cluster.share(Room), np.zeros(cluster.size)
        if not room.catch_up():
            return cls(reserved, reserved, reserved, reserved)
        if (reservations := reservations_of(cluster)) is not None:
            for row, idle in reservations.idle_by_row():
                reserved[row] += sum(amount for resource, amount in idle.items() if names_gpus(resource))
        return cls(room.supply.total, room.free().total, room.stranded_by_row(), reserved)

    def summed(self, rows: Sequence[int]) -> dict[str, float]:
        sums = (round(float(column[rows].sum(dtype=np.float64)), 3) for column in self)
        return dict(zip(self._fields, sums, strict=True))


def reservations_on(scene: Scene, row: int) -> list[Answer]:
    """Whom they are for, each with one of its Pods."""
    if (reservations := reservations_of(scene.cluster)) is None:
        return []
    here = (each for each in reservations.by_key.values() if reservations.rows(each)[row])
    return [{"name": each.name, "gang": each.pods[0].group, "pod": each.pods[0].key} for each in here]


def usual_levels(scene: Scene, labels: Collection[str]) -> list[str]:
    """Of the labels that nodes have: a profile's levels, or else those that are well known."""
    for profile in scene.engine.profiles.values():
        gathering = profile.context.gathering
        if gathering and (levels := [key for key in gathering.levels if key in labels]):
            return levels
    network = next((keys for keys in _NETWORKS if any(key in labels for key in keys)), None)
    if network is None:
        ends = ((key for key in sorted(labels) if key.rpartition("/")[2] == end) for end in ("block", "rack"))
        network = tuple(next(keys, "") for keys in ends)
    return [key for key in (_ZONE, *network) if key in labels]


def topology(scene: Scene, by: str) -> Answer:
    """`by` is labels with commas between them, the widest first."""
    cluster, gpus = scene.cluster, GpuFigures.of(scene)
    labels_of = {row: node.labels for row in rows_by_name(cluster) if (node := cluster.nodes[row])}
    labels = {key for each in labels_of.values() for key in each}
    usual = usual_levels(scene, labels)
    levels = [key.strip() for key in by.split(",") if key.strip()] or usual
    if by and (problem := levels_problem(levels)):
        raise InsightError(f"the nodes cannot be grouped so: {problem}")
    cpu = cluster.resources["cpu"]

    def domain(rows: list[int], depth: int) -> Answer:
        found: Answer = {"count": len(rows), "gpus": gpus.summed(rows)}
        if depth == len(levels):
            return found | {"nodes": [_node(row) for row in rows]}
        by_value = defaultdict[str | None, list[int]](list)
        for row in rows:
            by_value[labels_of[row].get(levels[depth])].append(row)
        return found | {"domains": [{"value": value} | domain(its, depth + 1) for value, its in by_value.items()]}

    def _node(row: int) -> Answer:
        figures = {name: round(column.item(row), 3) for name, column in zip(gpus._fields, gpus, strict=True)}
        cpus = {"requested": cpu.requested.item(row), "allocatable": cpu.allocatable.item(row)}
        return {"name": cluster.names[row], "gpus": figures, "cpu": cpus}

    return {"levels": levels, "usualLevels": usual, "labels": sorted(labels), "cluster": domain(list(labels_of), 0)}
