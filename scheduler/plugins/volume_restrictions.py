"""VolumeRestrictions: some disks cannot be mounted twice on a node, and a ReadWriteOncePod claim not twice at all."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from scheduler.cache.arrays import Ints
from scheduler.cache.ledger import Ledger
from scheduler.framework.context import Context
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Action, Hint, Plugin
from scheduler.framework.state import CycleState
from scheduler.framework.status import SKIP, Rejections, Status
from scheduler.objects.node import NODE, Node
from scheduler.objects.pod import Pod
from scheduler.objects.pod_schema import POD, Volume
from scheduler.objects.volumes import CLAIM
from scheduler.volumes.books import tally
from scheduler.volumes.claims import OWN_CLAIM_CHANGED, claims_of, not_found

_DISK_IN_USE = Status.unschedulable("node(s) had no available disk")
_CLAIM_IN_USE = Status.unschedulable(
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod"
)


class _Use(NamedTuple):
    disk: str
    read_only: bool


def _uses_by(volume: Volume) -> Iterator[_Use]:
    if (source := volume.aws_elastic_block_store) is not None:  # Not even readers can share one.
        yield _Use(f"the EBS volume {source.get('volumeID')}", False)
    elif (source := volume.gce_persistent_disk) is not None:
        yield _Use(f"the GCE disk {source.get('pdName')}", bool(source.get("readOnly")))
    elif (source := volume.iscsi) is not None:
        yield _Use(f"the iSCSI target {source.get('iqn')}", bool(source.get("readOnly")))
    elif (source := volume.rbd) is not None:
        image = f"{source.get('pool', 'rbd')}/{source.get('image')}"
        for monitor in source.get("monitors") or ():
            yield _Use(f"the RBD image {image} at {monitor}", bool(source.get("readOnly")))


def _uses(pod: Pod) -> list[_Use]:
    return [use for volume in pod.volumes if volume.persistent_volume_claim is None for use in _uses_by(volume)]


def _mounted(pod: Pod) -> set[_Use | str]:
    """Its inline disks, and the keys of its claims."""
    return {*_uses(pod), *claims_of(pod)}


def _clashing(pod: Pod) -> frozenset[_Use | str]:
    """The uses that another Pod on its node must not make."""
    return frozenset(
        _Use(disk, other) for disk, read_only in _uses(pod) for other in (False, True) if not (read_only and other)
    )


def _count_of(mounts: frozenset[_Use | str], pod: Pod) -> int:
    return len(mounts & _mounted(pod)) if pod.volumes else 0


class _Mounts(Ledger):
    def __init__(self) -> None:
        self.pods: dict[_Use | str, dict[int, int]] = {}
        """How many make this use of a disk or mount this claim, by row."""

    def add(self, pod: Pod, row: int) -> None:
        for mount in _mounted(pod) if pod.volumes else ():
            tally(self.pods, mount, row, 1)

    def remove(self, pod: Pod, row: int) -> None:
        for mount in _mounted(pod) if pod.volumes else ():
            tally(self.pods, mount, row, -1)

    def contents(self) -> object:
        return self.pods


class _Taboo(NamedTuple):
    on_the_node: frozenset[_Use | str]
    anywhere: frozenset[_Use | str]


class VolumeRestrictions(Plugin):
    def __init__(self, args: Any, context: Context) -> None:
        super().__init__(args, context)
        self._claims = self.cluster.store(CLAIM)
        self._mounts = self.cluster.ledger(_Mounts, _Mounts)

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        if not pod.volumes:
            return SKIP
        exclusive = []
        for key, ephemeral in claims_of(pod).items():
            if (claim := self._claims.get(key)) is not None:
                if "ReadWriteOncePod" in claim.spec.access_modes:
                    exclusive.append(key)
            elif not ephemeral:
                return Status.unresolvable(not_found(key))
        disks = _clashing(pod)
        if not disks and self._mounts.pods.keys().isdisjoint(exclusive):
            return SKIP
        state.scratch[self] = _Taboo(disks, frozenset(exclusive))
        return None

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections | None:
        taboo: _Taboo = state.scratch[self]
        disks = self._counts(taboo.on_the_node)
        # A Pod whose node is gone holds its claim no longer.
        claims = np.full_like(disks, self._counts(taboo.anywhere)[self.cluster.all_rows.index].sum())
        if nodes.delta is not None:
            for counts, mounts in zip((disks, claims), taboo, strict=True):
                if mounts:
                    counts += nodes.delta.total((_Mounts, mounts), partial(_count_of, mounts))
        return Rejections.first_of([(disks[nodes.index] > 0, _DISK_IN_USE), (claims[nodes.index] > 0, _CLAIM_IN_USE)])

    def _counts(self, mounts: Iterable[_Use | str]) -> Ints:
        counts = np.zeros(self.cluster.size, dtype=np.int64)
        for by_row in filter(None, map(self._mounts.pods.get, mounts)):
            counts[list(by_row)] += list(by_row.values())
        return counts

    def describe(self, state: CycleState, pod: Pod, row: int, reason: str) -> str:
        taboo: _Taboo = state.scratch[self]
        of_disks = reason == _DISK_IN_USE.message
        found = [
            f"{other.key} on {other.node_name} uses {f'the claim {mount}' if isinstance(mount, str) else mount.disk}"
            for mount in (taboo.on_the_node if of_disks else taboo.anywhere)
            for there in self._mounts.pods.get(mount, ())
            if there == row or not of_disks
            for other in self.cluster.pods_on[there].values()
            if mount in _mounted(other)
        ]
        return "; ".join(sorted(found))

    def hints(self) -> Iterable[Hint]:
        yield OWN_CLAIM_CHANGED
        yield Hint(POD, Action.DELETE, lambda pod, old, _: _count_of(_clashing(pod).union(claims_of(pod)), old) > 0)
        yield Hint(NODE, Action.DELETE, self._took_a_holder)

    def _took_a_holder(self, pod: Pod, node: Node, _: None) -> bool:
        return any(self.cluster.row_of.get(node.name) in self._mounts.pods.get(key, ()) for key in claims_of(pod))
