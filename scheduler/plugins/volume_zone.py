"""VolumeZone: a Pod goes to the zone and region that its volumes are labelled with."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from scheduler.cache.arrays import Mask
from scheduler.framework.context import Context
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Action, Hint, Plugin
from scheduler.framework.state import CycleState
from scheduler.framework.status import SKIP, Rejections, Status
from scheduler.objects.node import NODE
from scheduler.objects.pod import Pod
from scheduler.objects.volumes import CLAIM, STORAGE_CLASS, VOLUME, Claim, PersistentVolume
from scheduler.volumes.claims import OWN_CLAIM_CHANGED, claims_of, is_bound_to, not_found
from scheduler.volumes.in_tree import OLD_REGION, OLD_ZONE, REGION, ZONE, ZONE_SEPARATOR

_CONFLICT = Status.unresolvable("node(s) had no available volume zone")
_SUCCESSOR = {OLD_ZONE: ZONE, OLD_REGION: REGION, ZONE: ZONE, REGION: REGION}


class _Topology(NamedTuple):
    volume: str
    key: str
    values: tuple[str, ...]


def _topologies(volume: PersistentVolume) -> Iterator[_Topology]:
    labels = volume.metadata.labels
    for key in _SUCCESSOR if labels else ():
        # A label that lists an empty zone is ignored as a whole.
        if key in labels and all(values := tuple(labels[key].split(ZONE_SEPARATOR))):
            yield _Topology(volume.key, key, values)


class VolumeZone(Plugin):
    def __init__(self, args: Any, context: Context) -> None:
        super().__init__(args, context)
        self._claims, self._volumes = self.cluster.store(CLAIM), self.cluster.store(VOLUME)
        self._classes = self.cluster.store(STORAGE_CLASS)

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        if not pod.volumes:
            return SKIP
        topologies: list[_Topology] = []
        for key, ephemeral in claims_of(pod).items():
            claim = self._claims.get(key)
            if claim is not None and (volume := self._volumes.get(claim.spec.volume_name)) is not None:
                topologies += _topologies(volume)
            # What an ephemeral volume lacks is for VolumeBinding to say.
            elif not ephemeral and (problem := self._problem(claim) if claim else not_found(key)):
                return Status.unresolvable(problem)
        if not topologies:
            return SKIP
        state.scratch[self] = topologies
        return None

    def _problem(self, claim: Claim) -> str:
        """Of a claim that has no volume. Nothing if it is to get one along with a node."""
        if claim.spec.volume_name:
            return f'persistentvolume "{claim.spec.volume_name}" not found'
        if not claim.class_name:
            return "PersistentVolumeClaim had no pv name and storageClass name"
        if (storage_class := self._classes.get(claim.class_name)) is None:
            return f'storageclass.storage.k8s.io "{claim.class_name}" not found'
        return "" if storage_class.waits_for_consumer else "PersistentVolume had no name"

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections | None:
        outside = np.any([self._outside(topology) for topology in state.scratch[self]], axis=0)
        return Rejections.where(outside[nodes.index], _CONFLICT)

    def _outside(self, topology: _Topology) -> Mask:
        label = self.cluster.label

        def compute() -> Mask:
            own, successor = label(topology.key), label(_SUCCESSOR[topology.key])
            inside = np.where(own.codes != 0, own.among(topology.values), successor.among(topology.values))
            # A node with none of these labels is taken to be in a cluster of one zone.
            outside: Mask = ~inside & np.any([label(key).codes != 0 for key in _SUCCESSOR], axis=0)
            return outside

        return self.cluster.memo((VolumeZone, topology.key, topology.values), compute)

    def describe(self, state: CycleState, pod: Pod, row: int, reason: str) -> str:
        missed = [topology for topology in state.scratch[self] if self._outside(topology)[row]]
        return "; ".join(f"the volume {each.volume} needs {each.key}={' or '.join(each.values)}" for each in missed)

    def hints(self) -> Iterable[Hint]:
        yield OWN_CLAIM_CHANGED
        yield Hint(VOLUME, Action.ADD | Action.UPDATE, lambda pod, _, new: is_bound_to(self._claims, pod, new.key))
        yield Hint(STORAGE_CLASS, Action.ADD, lambda _, __, new: new.waits_for_consumer)
        yield Hint(NODE, Action.UPDATE, lambda _, old, new: old.labels != new.labels)
