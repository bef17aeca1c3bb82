"""NodeVolumeLimits: a node attaches no more volumes of a CSI driver than its CSINode allows."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from scheduler.cache.arrays import Ints
from scheduler.cache.cluster import Cluster
from scheduler.cache.delta import Delta
from scheduler.framework.context import Context
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Action, Hint, Plugin
from scheduler.framework.state import CycleState
from scheduler.framework.status import SKIP, Rejections, Status
from scheduler.objects.pod import Pod
from scheduler.objects.pod_schema import POD
from scheduler.objects.volumes import (
    CLAIM,
    CSI_DRIVER,
    CSI_NODE,
    STORAGE_CLASS,
    VOLUME,
    VOLUME_ATTACHMENT,
    Claim,
    CsiNode,
)
from scheduler.volumes.attachments import NO_LIMIT, Attachments, Disk
from scheduler.volumes.claims import claims_of, is_bound_to, not_found

_TOO_MANY = Status.unschedulable("node(s) exceed max volume count")
_NOT_INSTALLED = " CSI driver is not installed on the node"


class _Holds:
    """The holds that a Delta's Pods have on disks of one driver, as arrays that serve for any signs.

    Pods share disks, so their effects do not add up: a disk comes with its first holder and goes with its last.
    """

    def __init__(self, cluster: Cluster, attachments: Attachments, delta: Delta, wanted: set[Disk]) -> None:
        driver = next(iter(wanted)).driver
        self.of_pods = delta.pods
        cells: dict[tuple[int, Disk], int] = {}
        holds = [
            (number, cells.setdefault((row, disk), len(cells)))
            for number, (pod, row) in enumerate(zip(delta.pods, delta.rows.tolist(), strict=True))
            if pod.volumes
            for disk in attachments.disks_of(pod)
            if disk.driver == driver
        ]
        self._pods, self._cells = np.array(holds, dtype=np.int64).reshape(-1, 2).T
        self._rows = np.array([row for row, _ in cells], dtype=np.int64)
        self._wanted = np.array([disk in wanted for _, disk in cells], dtype=np.bool_)
        holders = [attachments.holders.get(disk, {}).get(cluster.names[row], 0) for row, disk in cells]
        self._holders = np.array(holders, dtype=np.int64)

    def changes(self, delta: Delta) -> tuple[Ints, Ints]:
        """By row, how many more disks are attached, and how many more of the wanted ones."""
        after = self._holders.copy()
        np.add.at(after, self._cells, delta.signs[self._pods])
        change = (after > 0).astype(np.int64) - (self._holders > 0)
        attached, wanted = np.zeros((2, delta.size), dtype=np.int64)
        np.add.at(attached, self._rows, change)
        np.add.at(wanted, self._rows, change * self._wanted)
        return attached, wanted


class NodeVolumeLimits(Plugin):
    def __init__(self, args: Any, context: Context) -> None:
        super().__init__(args, context)
        self._attachments = Attachments.of(self.cluster)
        self._drivers = self.cluster.store(CSI_DRIVER) if context.gates["VolumeLimitScaling"] else None

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        if not pod.volumes:
            return SKIP
        wanted = state.scratch[self] = self._wanted(pod)
        return None if wanted or self._missing_claim(pod) or self._required_drivers(pod) else SKIP

    def _required_drivers(self, pod: Pod) -> list[str]:
        """Those of its volumes' drivers that want no Pod on a node before they are installed there."""
        if self._drivers is None:
            return []
        drivers = map(self._drivers.get, sorted({disk.driver for disk in self._attachments.disks_of(pod)}))
        return [each.key for each in drivers if each is not None and each.spec.prevent_pod_scheduling_if_missing]

    def _wanted(self, pod: Pod) -> dict[str, set[Disk]]:
        """By driver, for those that have a limit on some node."""
        wanted: dict[str, set[Disk]] = {}
        for disk in self._attachments.disks_of(pod):
            if disk.driver in self._attachments.limits:
                wanted.setdefault(disk.driver, set()).add(disk)
        return wanted

    def _missing_claim(self, pod: Pod) -> str | None:
        return next((key for key in claims_of(pod) if key not in self._attachments.claims.by_key), None)

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections | None:
        if key := self._missing_claim(pod):
            missing = Status.unresolvable(f"looking up PVC {key}: {not_found(key)}")
            return Rejections.where(np.ones(len(nodes), dtype=np.bool_), missing)
        over = np.zeros(self.cluster.size, dtype=np.bool_)
        for driver in state.scratch[self]:
            attached, more = self._counts(state, driver, nodes.delta)
            # A node that is over its limit still takes a Pod that needs nothing new.
            over |= (attached + more > self._attachments.limits[driver].column()) & (more > 0)
        if not (required := self._required_drivers(pod)):
            return Rejections.where(over[nodes.index], _TOO_MANY)
        codes, table = over.astype(np.int64), [Status(), _TOO_MANY]
        for driver in required:
            installed = self._attachments.installed.get(driver)
            codes[slice(None) if installed is None else installed.column() == 0] = len(table)
            table.append(Status.unschedulable(driver + _NOT_INSTALLED))
        return Rejections(codes[nodes.index], table)

    def _counts(self, state: CycleState, driver: str, delta: Delta | None) -> tuple[Ints, Ints]:
        """By row, how many of the driver's disks are attached, and how many more the Pod needs."""
        cluster, attachments = self.cluster, self._attachments
        wanted: set[Disk] = state.scratch[self][driver]
        more = np.full(cluster.size, len(wanted), dtype=np.int64)
        for disk in wanted & attachments.holders.keys():
            more[[cluster.row_of[name] for name in attachments.holders[disk] if name in cluster.row_of]] -= 1
        in_use = attachments.in_use.get(driver)
        attached = np.zeros_like(more) if in_use is None else in_use.column()
        if delta is None:
            return attached, more
        holds: _Holds | None = state.scratch.get((self, driver))
        if holds is None or holds.of_pods is not delta.pods:
            holds = state.scratch[self, driver] = _Holds(cluster, attachments, delta, wanted)
        more_attached, more_present = holds.changes(delta)
        return attached + more_attached, more - more_present

    def describe(self, state: CycleState, pod: Pod, row: int, reason: str) -> str:
        if reason.endswith(_NOT_INSTALLED):
            return (
                f"no CSINode lists {reason.removesuffix(_NOT_INSTALLED)} here, and its CSIDriver has Pods wait for that"
            )
        found = []
        for driver in state.scratch[self]:
            attached, more = (counts[row] for counts in self._counts(state, driver, None))
            if more and attached + more > (limit := self._attachments.limits[driver][self.cluster.names[row]]):
                found.append(f"{driver} has {attached} of {limit} volumes attached, and the Pod needs {more} more")
        return "; ".join(found)

    def hints(self) -> Iterable[Hint]:
        # Another Pod helps by freeing a place, and also by attaching a volume that this one shares.
        yield Hint(POD, Action.DELETE, lambda _, old, __: bool(old.volumes))
        yield Hint(POD, Action.UPDATE, lambda _, old, __: bool(old.volumes and old.choices))
        yield Hint(POD, Action.ADD, self._shares_a_disk)
        yield Hint(VOLUME_ATTACHMENT, Action.DELETE, lambda pod, old, _: old.spec.attacher in self._wanted(pod))
        yield Hint(CSI_NODE, Action.UPDATE | Action.DELETE, _raises_a_limit)
        yield Hint(CLAIM, Action.ANY, self._claim_helps)
        yield Hint(VOLUME, Action.ADD | Action.DELETE, lambda pod, old, new: self._volume_helps(pod, (new or old).key))
        yield Hint(STORAGE_CLASS, Action.DELETE)
        if self._drivers is not None:
            yield Hint(CSI_NODE, Action.ADD | Action.UPDATE, lambda pod, *_: bool(self._required_drivers(pod)))
            yield Hint(CSI_DRIVER, Action.UPDATE | Action.DELETE)

    def _shares_a_disk(self, pod: Pod, _: None, other: Pod) -> bool:
        disks_of = self._attachments.disks_of
        return bool(other.volumes) and not set(disks_of(other)).isdisjoint(disks_of(pod))

    def _volume_helps(self, pod: Pod, name: str) -> bool:
        """While a claim's volume is not there, it counts toward the driver of its class."""
        return self._attachments.depends_on(name) or is_bound_to(self._attachments.claims, pod, name)

    def _claim_helps(self, pod: Pod, old: Claim | None, new: Claim | None) -> bool:
        claim = new or old
        assert claim is not None
        if claim.key in claims_of(pod):
            return True
        # A mounted claim that goes, or gets a volume of another driver than its class's, is counted differently.
        changed = old is not None and (new is None or new.spec.volume_name != old.spec.volume_name)
        return changed and self._attachments.depends_on(claim.key)


def _raises_a_limit(_: Pod, old: CsiNode, new: CsiNode | None) -> bool:
    limits = new.limits if new else {}
    return any(limits.get(driver, NO_LIMIT) > limit for driver, limit in old.limits.items())
