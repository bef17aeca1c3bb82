"""Gives a Pod's unbound claims their volumes on every node at once: existing ones first, or else provisioned."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scheduler.cache.arrays import Ints, Mask, Rows
from scheduler.objects.selectors import NodeSelector
from scheduler.objects.volumes import Claim, PersistentVolume, StorageCapacity, StorageClass
from scheduler.rules import node_masks
from scheduler.rules.scoring import Floats, rounded
from scheduler.volumes import in_tree
from scheduler.volumes.shelf import NONE, clamped
from scheduler.volumes.stock import Choice, Stock

NO_VOLUME, NO_SPACE = 2, 4
"""Bits of VolumeBinding's answer."""


def _reached(stock: Stock, selector: NodeSelector | None) -> Mask:
    cluster = stock.cluster
    return node_masks.present(cluster) if selector is None else node_masks.matching(cluster, selector)


def can_mount(stock: Stock, volume: PersistentVolume) -> Mask:
    """By row. Not to be written to."""
    reached = _reached(stock, volume.affinity)
    plugin = None if volume.spec.csi else in_tree.plugin_of(volume.spec)
    if plugin is None or (migrated := stock.migrated.get(plugin.plugin)) is None:
        return reached
    return np.where(migrated.column(), _reached(stock, in_tree.migrated_affinity(plugin, volume)), reached)


@dataclass
class Need:
    """One unbound claim. Its arrays are by row."""

    stock: Stock
    claim: Claim
    storage_class: StorageClass
    selected_node: str | None
    set_aside: PersistentVolume | None
    """The PV controller will bind the claim to this one, so no other is of any use."""
    slots: Ints
    """The volume that it gets from the shelf of its class, or NONE. Slot 0 if it gets `set_aside`."""

    @property
    def is_open(self) -> bool:
        """Whether it may take any volume from the shelf."""
        return self.selected_node is None and self.set_aside is None and self.claim.class_name in self.stock.available

    @cached_property
    def reports(self) -> Ints | None:
        """The slot of the report that allows the largest volume, or NONE. None if capacity is not tracked."""
        driver = self.stock.drivers.get(self.storage_class.provisioner)
        if driver is None or not driver.spec.storage_capacity:
            return None
        if (shelf := self.stock.capacities.get(self.claim.class_name)) is None:
            return np.full_like(self.slots, NONE)
        found: Ints = shelf.first(shelf.shown(), 1)[0]
        return found

    @cached_property
    def refusals(self) -> Ints:
        """Why no volume can be provisioned for it, or 0."""
        if self.set_aside is not None or not self.storage_class.provisions:
            return np.full_like(self.slots, NO_VOLUME)
        short: Mask | bool = self.reports is not None
        if self.reports is not None and (shelf := self.stock.capacities.get(self.claim.class_name)):
            short = (self.reports == NONE) | (-shelf.orders()[self.reports] < clamped(self.claim.size))
        return np.where(_reached(self.stock, self.storage_class.topology), NO_SPACE * short, NO_VOLUME)

    def volume_on(self, row: int) -> PersistentVolume | None:
        slot = self.slots.item(row)
        return None if slot == NONE else self.set_aside or self.stock.available[self.claim.class_name][slot]

    def report_on(self, row: int) -> StorageCapacity | None:
        slot = NONE if self.reports is None else self.reports.item(row)
        return None if slot == NONE else self.stock.capacities[self.claim.class_name][slot]

    def volume_sizes(self, rows: Rows) -> Floats:
        """0 where it gets no existing volume."""
        slots = self.slots[rows.index]
        if self.is_open:
            return np.asarray(self.stock.available[self.claim.class_name].sizes()[slots], dtype=np.float64)
        return np.where(slots == NONE, 0.0, clamped(self.set_aside.size) if self.set_aside else 0)


class Matching:
    """It reads the cluster as it is, so it is dropped with the decision."""

    def __init__(self, stock: Stock, claims: Sequence[Claim]) -> None:
        """Each claim's class must exist."""
        self._stock = stock
        needs = [self._need(claim) for claim in claims]
        # The first claim to fail on a node gives the reason, and this is upstream's order.
        self.needs = sorted(needs, key=lambda need: -1 if need.selected_node is not None else need.claim.size)
        self._by_class: dict[str, list[Need]] = {}
        for need in self.needs:
            self._by_class.setdefault(need.claim.class_name, []).append(need)
        for alike in self._by_class.values():
            if rivals := [need for need in alike if need.is_open]:
                self._share_out(rivals)

    def _need(self, claim: Claim) -> Need:
        stock = self._stock
        selected = stock.selected_node(claim)
        set_aside = stock.set_aside_for(claim) if selected is None else None
        slots = np.full(stock.cluster.size, NONE, dtype=np.int64)
        if set_aside is not None:
            slots[can_mount(stock, set_aside)] = 0
        return Need(stock, claim, stock.classes.by_key[claim.class_name], selected, set_aside, slots)

    def _share_out(self, needs: list[Need]) -> None:
        """As upstream does, the smallest claim first, and to each the smallest volume that is left."""
        shelf = self._stock.available[needs[0].claim.class_name]
        # Its rivals can take one volume each, so a claim never needs more options than there are claims.
        depth = min(len(needs), len(shelf))
        alike: dict[bytes, Ints] = {}
        options = []
        for number, need in enumerate(needs):
            suiting = self._stock.suiting(need.claim)
            if (key := suiting.tobytes()) not in alike:
                alike[key] = shelf.first(suiting, depth)
            options.append(alike[key])
            for option in alike[key][number::-1]:
                free = option != NONE
                for earlier in needs[:number]:
                    free &= option != earlier.slots
                np.copyto(need.slots, option, where=free)
        if len(needs) > 1:
            _mend(needs, options)

    def refusals(self) -> Ints:
        """For every row, why the claims cannot all have a volume there, or 0."""
        cluster = self._stock.cluster
        codes = np.zeros(cluster.size, dtype=np.int64)
        for need in reversed(self.needs):
            np.copyto(codes, need.refusals, where=(need.slots == NONE) & (need.refusals != 0))
        for need in self.needs:
            if need.selected_node is not None:
                codes[np.arange(cluster.size) != cluster.row_of.get(need.selected_node, -1)] = NO_VOLUME
        return codes

    def choices(self, row: int) -> tuple[Choice, ...]:
        return tuple(Choice(need.claim, need.volume_on(row)) for need in self.needs)

    def scores(self, rows: Rows, shape: Ints) -> Ints:
        """The mean over classes of `shape[percent used]`: of the existing volumes taken, or if none of free space."""
        existing, provisioned = _Mean(len(rows), shape), _Mean(len(rows), shape)
        for class_name, needs in self._by_class.items():
            sizes = [float(clamped(need.claim.size)) for need in needs]
            matched = [need.slots[rows.index] != NONE for need in needs]
            asked = np.sum([size * has for size, has in zip(sizes, matched, strict=True)], axis=0)
            existing.add(np.any(matched, axis=0), asked, np.sum([need.volume_sizes(rows) for need in needs], axis=0))
            if (reports := needs[0].reports) is not None and (shelf := self._stock.capacities.get(class_name)):
                slots = reports[rows.index]
                provisioned.add(slots != NONE, sum(sizes), shelf.sizes()[slots].astype(np.float64))
        return np.where(existing.count > 0, existing.rounded(), provisioned.rounded())


class _Mean:
    def __init__(self, length: int, shape: Ints) -> None:
        self._shape = shape
        self._total, self.count = np.zeros(length, dtype=np.int64), np.zeros(length, dtype=np.int64)

    def add(self, counted: Mask, asked: Floats | float, offered: Floats) -> None:
        # In floats, as a hundred times a size may not fit in 64 bits.
        percent = np.where(offered > 0, np.clip(asked * 100 // np.maximum(offered, 1), 0, 100), 100)
        self._total += self._shape[percent.astype(np.int64)] * counted
        self.count += counted

    def rounded(self) -> Ints:
        return rounded(self._total / np.maximum(self.count, 1))


def _mend(needs: list[Need], options: list[Ints]) -> None:
    """Where one claim took what another cannot do without, shares that node's volumes out again."""
    essential = np.array([need.refusals != 0 for need in needs])
    failing = (essential & np.array([need.slots == NONE for need in needs])).any(axis=0)
    # These cheap tests spare nearly every node that is simply short of volumes the search below.
    failing &= ~(essential & np.array([each[0] == NONE for each in options])).any(axis=0)
    if not failing.any() or (essential.all() and _differ_only_in_size(needs)):
        return
    rows = np.flatnonzero(failing)
    offered = np.sort(np.concatenate([each[:, rows] for each in options]), axis=0)
    distinct = (np.diff(offered, axis=0, prepend=NONE) != 0).sum(axis=0)
    for row in rows[distinct >= essential[:, rows].sum(axis=0)].tolist():
        wishes = [[slot for slot in each[:, row].tolist() if slot != NONE] for each in options]
        if (owners := _match(wishes, essential[:, row].tolist())) is not None:
            slot_of = {number: slot for slot, number in owners.items()}
            for number, need in enumerate(needs):
                need.slots[row] = slot_of.get(number, NONE)


def _differ_only_in_size(needs: list[Need]) -> bool:
    """Then smallest-first already serves as many as can be served."""
    specs = [(need.claim.spec.form, need.claim.spec.access_modes, need.claim.spec.selector) for need in needs]
    return all(spec == specs[0] for spec in specs)


def _match(wishes: list[list[int]], essential: list[bool]) -> dict[int, int] | None:
    """By slot, the claim that gets it, or None if an essential claim must go without. By augmenting paths."""
    owners: dict[int, int] = {}

    def serve(number: int, tried: set[int]) -> bool:
        for slot in sorted(wishes[number], key=owners.__contains__):
            if slot not in tried:
                tried.add(slot)
                if slot not in owners or serve(owners[slot], tried):
                    owners[slot] = number
                    return True
        return False

    for number in sorted(range(len(wishes)), key=lambda each: not essential[each]):
        if not serve(number, set()) and essential[number]:
            return None
    return owners
