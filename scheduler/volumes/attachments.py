"""The distinct volumes that each node has attached or is about to, and how many it may."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from scheduler.cache.cluster import Cluster
from scheduler.objects.pod import Pod
from scheduler.objects.volumes import (
    CLAIM,
    CSI_NODE,
    STORAGE_CLASS,
    VOLUME,
    VOLUME_ATTACHMENT,
    Claim,
    CsiNode,
    PersistentVolume,
    StorageClass,
    VolumeAttachment,
)
from scheduler.rules.feeds import FedLedger, Feed
from scheduler.volumes import in_tree
from scheduler.volumes.books import ByNodeName, tally
from scheduler.volumes.claims import claims_of
from scheduler.volumes.stock import choices_of

NO_LIMIT = 2**62


class Disk(NamedTuple):
    driver: str
    handle: str
    is_future: bool = False
    """Its claim has no volume yet, so the claim's key stands in for the handle."""


class _Attached(NamedTuple):
    """What a VolumeAttachment refers to."""

    attacher: str
    volume_name: str


_Reference = str | _Attached
"""A claim's key, or an attachment. Which Disk it means changes with claims, volumes and classes."""


def disk_of_volume(volume: PersistentVolume) -> Disk | None:
    if (csi := volume.spec.csi) is not None:
        return Disk(csi.driver, csi.volume_handle)
    plugin = in_tree.plugin_of(volume.spec)
    return plugin and Disk(plugin.driver, in_tree.handle_of(plugin, volume.spec, volume.metadata.labels))


def _mounts(pod: Pod) -> Iterator[str | Disk]:
    chosen = {claim.key: volume for claim, volume in choices_of(pod) if volume is not None}
    for key in claims_of(pod):
        if (mount := disk_of_volume(chosen[key]) if key in chosen else key) is not None:
            yield mount
    for volume in pod.volumes:
        if volume.persistent_volume_claim is None and (plugin := in_tree.plugin_of(volume)) is not None:
            yield Disk(plugin.driver, in_tree.handle_of(plugin, volume, {}))


class Attachments(FedLedger):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.claims, self._volumes = cluster.store(CLAIM), cluster.store(VOLUME)
        self._classes = cluster.store(STORAGE_CLASS)
        self.limits: dict[str, ByNodeName] = {}
        self.in_use: dict[str, ByNodeName] = {}
        self.installed: dict[str, ByNodeName] = {}
        """All three by driver."""
        self.holders: dict[Disk, dict[str, int]] = {}
        """By node name, the mounts and attachments that hold a disk there."""
        self._users: dict[_Reference, dict[str, int]] = {}
        """By node name. These, and only these, are in the two that follow."""
        self._meant: dict[_Reference, tuple[Disk | None, str]] = {}
        """The disk, and the name of the volume that it was read from or that is awaited."""
        self._by_volume: dict[str, dict[_Reference, int]] = {}

    def feeds(self) -> Iterable[Feed]:
        yield self.claims, self._claim_changed
        yield self._volumes, self._volume_changed
        yield self._classes, self._class_changed
        yield self.cluster.store(CSI_NODE), self._csi_node_changed
        yield self.cluster.store(VOLUME_ATTACHMENT), self._attachment_changed

    def disks_of(self, pod: Pod) -> list[Disk]:
        """One for each hold that the Pod has or would have, so a disk may be listed twice."""
        disks = (self._resolve(mount)[0] if isinstance(mount, str) else mount for mount in _mounts(pod))
        return [disk for disk in disks if disk is not None]

    def depends_on(self, key: str) -> bool:
        """Whether some node's count was read from the claim or the volume of this key."""
        return key in self._meant or key in self._by_volume

    def _resolve(self, reference: _Reference) -> tuple[Disk | None, str]:
        if isinstance(reference, _Attached):
            volume = self._volumes.get(reference.volume_name)
            csi = volume and volume.spec.csi
            return Disk(reference.attacher, csi.volume_handle) if csi else None, reference.volume_name
        if (claim := self.claims.get(reference)) is None:
            return None, ""
        name = claim.spec.volume_name
        if (volume := self._volumes.get(name)) is not None:
            return disk_of_volume(volume), name
        if (storage_class := self._classes.get(claim.class_name)) is None:
            return None, name
        return Disk(in_tree.driver_for(storage_class.provisioner), reference, is_future=True), name

    def add(self, pod: Pod, row: int) -> None:
        if pod.volumes:
            self._count(pod, 1)

    def remove(self, pod: Pod, row: int) -> None:
        if pod.volumes:
            self._count(pod, -1)

    def _count(self, pod: Pod, sign: int) -> None:
        for mount in _mounts(pod):
            if isinstance(mount, str):
                self._use(mount, pod.node_name, sign)
            else:
                self._hold(mount, pod.node_name, sign)

    def _use(self, reference: _Reference, node_name: str, sign: int) -> None:
        if reference not in self._meant:
            self._meant[reference] = self._resolve(reference)
            tally(self._by_volume, self._meant[reference][1], reference, 1)
        self._hold(self._meant[reference][0], node_name, sign)
        tally(self._users, reference, node_name, sign)
        if reference not in self._users:
            tally(self._by_volume, self._meant.pop(reference)[1], reference, -1)

    def _hold(self, disk: Disk | None, node_name: str, amount: int) -> None:
        if disk is not None and (total := tally(self.holders, disk, node_name, amount)) in (0, amount):
            if disk.driver not in self.in_use:
                self.in_use[disk.driver] = ByNodeName(self.cluster)
            self.in_use[disk.driver][node_name] += 1 if total else -1

    def _reread(self, references: Iterable[_Reference]) -> None:
        for reference in list(references):
            if reference in self._meant and self._meant[reference] != self._resolve(reference):
                users = dict(self._users[reference])
                for sign in (-1, 1):
                    for node_name, count in users.items():
                        self._use(reference, node_name, sign * count)

    def _claim_changed(self, old: Claim | None, new: Claim | None) -> None:
        if self._meant and (claim := new or old):
            self._reread([claim.key])

    def _volume_changed(self, old: PersistentVolume | None, new: PersistentVolume | None) -> None:
        if self._meant and (volume := new or old):
            self._reread(self._by_volume.get(volume.key, ()))

    def _class_changed(self, old: StorageClass | None, new: StorageClass | None) -> None:
        if (old and old.provisioner) != (new and new.provisioner):
            self._reread(reference for reference, (_, name) in self._meant.items() if name not in self._volumes.by_key)

    def _attachment_changed(self, old: VolumeAttachment | None, new: VolumeAttachment | None) -> None:
        for attachment, sign in ((new, 1), (old, -1)):
            if attachment is not None:
                spec = attachment.spec
                self._use(_Attached(spec.attacher, spec.source.persistent_volume_name), spec.node_name, sign)

    def _csi_node_changed(self, old: CsiNode | None, new: CsiNode | None) -> None:
        for csi_node, is_there in ((old, 0), (new, 1)):
            if csi_node is not None:
                for listed in csi_node.spec.drivers or ():
                    if listed.name not in self.installed:
                        self.installed[listed.name] = ByNodeName(self.cluster)
                    self.installed[listed.name][csi_node.key] = is_there
        if old is not None:
            for driver in old.limits:
                self.limits[driver][old.key] = NO_LIMIT
        if new is not None:
            for driver, limit in new.limits.items():
                if driver not in self.limits:
                    self.limits[driver] = ByNodeName(self.cluster, NO_LIMIT)
                self.limits[driver][new.key] = min(limit, NO_LIMIT)

    def contents(self) -> object:
        rows = self.cluster.all_rows.index
        columns = [
            {driver: (each.values, each.column()[rows].tolist()) for driver, each in table.items() if each.values}
            for table in (self.limits, self.in_use, self.installed)
        ]
        return columns, self.holders, self._users, self._meant, self._by_volume
