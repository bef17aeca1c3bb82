"""The storage that can be had, and what assumed Pods have taken of it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from scheduler.cache.arrays import Mask
from scheduler.cache.cluster import Cluster
from scheduler.objects.pod import Pod
from scheduler.objects.selectors import Expression, NodeSelector, NodeSelectorTerm, selector_of
from scheduler.objects.volumes import (
    CLAIM,
    CSI_DRIVER,
    CSI_NODE,
    STORAGE_CAPACITY,
    STORAGE_CLASS,
    VOLUME,
    Claim,
    CsiNode,
    PersistentVolume,
    StorageCapacity,
)
from scheduler.rules.feeds import FedLedger, Feed
from scheduler.volumes.books import ByNodeName, tally
from scheduler.volumes.shelf import Shelf, clamped


class Choice(NamedTuple):
    """For one unbound claim."""

    claim: Claim
    volume: PersistentVolume | None
    """None to have one provisioned for the Pod's node."""


def choices_of(pod: Pod) -> tuple[Choice, ...]:
    return pod.choices.get("VolumeBinding", ()) if pod.choices else ()


class Stock(FedLedger):
    """A choice counts for as long as its Pod is assumed, and PreBind ends only once the stores show it.

    So nothing is offered twice in between, whichever watch is ahead.
    """

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.claims, self.volumes = cluster.store(CLAIM), cluster.store(VOLUME)
        self.classes, self.drivers = cluster.store(STORAGE_CLASS), cluster.store(CSI_DRIVER)
        self.available: dict[str, Shelf[PersistentVolume]] = {}
        """By class, the smallest first. Those that an assumed Pod has chosen are hidden."""
        self.capacities: dict[str, Shelf[StorageCapacity]] = {}
        """By class, that which allows the largest volume first."""
        self.migrated: dict[str, ByNodeName] = {}
        """By in-tree plugin, 1 for each node on which a CSI driver has taken over from it."""
        self._promised: dict[str, dict[str, int]] = {}
        """By claim key, the volumes that name it."""
        self._taken: Counter[str] = Counter()
        """The volumes that an assumed Pod has chosen or a bound claim names, as its watch may be ahead of theirs."""
        self._chosen_volumes: dict[str, dict[str, int]] = {}
        self._chosen_nodes: dict[str, dict[str, int]] = {}
        """Both by claim UID."""

    def feeds(self) -> Iterable[Feed]:
        yield self.volumes, self._volume_changed
        yield self.claims, self._claim_changed
        yield self.cluster.store(STORAGE_CAPACITY), self._capacity_changed
        yield self.cluster.store(CSI_NODE), self._csi_node_changed

    # Reading

    def selected_node(self, claim: Claim) -> str | None:
        """The node for which the claim's volume is being provisioned, or is about to be."""
        if claim.selected_node is not None:
            return claim.selected_node
        return next(iter(self._chosen_nodes.get(claim.metadata.uid, ())), None)

    def set_aside_for(self, claim: Claim) -> PersistentVolume | None:
        """The volume that names this claim, or that was chosen for it with another Pod, if it will do."""
        named = [self.volumes.by_key[name] for name in self._promised.get(claim.key, ())]
        chosen = filter(None, map(self.volumes.get, self._chosen_volumes.get(claim.metadata.uid, ())))
        for volume in [each for each in named if each.is_for(claim)] + [each for each in chosen if each.is_available]:
            alike = volume.class_name == claim.class_name and volume.spec.form == claim.spec.form
            if alike and volume.size >= claim.size and volume.metadata.deletion_timestamp is None:
                return volume
        return None

    def suiting(self, claim: Claim) -> Mask:
        """The slots that would do for a claim, on the shelf of its class."""
        shelf, spec = self.available[claim.class_name], claim.spec
        found = shelf.shown() & (shelf.sizes() >= clamped(claim.size)) & shelf.tagged(("form", spec.form))
        for mode in spec.access_modes:
            found &= shelf.tagged(("access", mode))
        for expression in selector_of(spec.selector).expressions if spec.selector is not None else ():
            found &= _labelled(shelf, expression)
        return found

    # Keeping up

    def add(self, pod: Pod, row: int) -> None:
        if pod.choices:
            self._count(pod, 1)

    def remove(self, pod: Pod, row: int) -> None:
        if pod.choices:
            self._count(pod, -1)

    def _count(self, pod: Pod, sign: int) -> None:
        for claim, volume in choices_of(pod):
            if volume is None:
                tally(self._chosen_nodes, claim.metadata.uid, pod.node_name, sign)
            else:
                tally(self._chosen_volumes, claim.metadata.uid, volume.key, sign)
                self._take(volume.key, sign)

    def _take(self, name: str, sign: int) -> None:
        self._taken[name] += sign
        if not self._taken[name]:
            del self._taken[name]
        if self.available and (volume := self.volumes.get(name)) and volume.class_name in self.available:
            self.available[volume.class_name].show(name, name not in self._taken)

    def _claim_changed(self, old: Claim | None, new: Claim | None) -> None:
        for claim, sign in ((old, -1), (new, 1)):
            if claim is not None and claim.is_bound:
                self._take(claim.spec.volume_name, sign)

    def _volume_changed(self, old: PersistentVolume | None, new: PersistentVolume | None) -> None:
        for volume, sign in ((old, -1), (new, 1)):
            if volume is not None and volume.spec.claim_ref is not None:
                tally(self._promised, volume.spec.claim_ref.key, volume.key, sign)
        if old is not None:
            _unshelve(self.available, old.class_name, old.key)
        if new is not None and new.is_available:
            labels = new.metadata.labels
            tags = [("form", new.spec.form), *(("access", mode) for mode in new.spec.access_modes)]
            tags += [*(("has", key) for key in labels), *(("label", pair) for pair in labels.items())]
            shelf = self._shelf(self.available, new.class_name)
            shelf.put(new.key, new, new.size, new.size, new.affinity, *tags)
            shelf.show(new.key, new.key not in self._taken)

    def _capacity_changed(self, old: StorageCapacity | None, new: StorageCapacity | None) -> None:
        if old is not None:
            _unshelve(self.capacities, old.storage_class_name, old.key)
        if new is not None and new.node_topology is not None:
            expressions = tuple(sorted(selector_of(new.node_topology).expressions, key=str))
            reach = NodeSelector(node_selector_terms=(NodeSelectorTerm(match_expressions=expressions),))
            shelf = self._shelf(self.capacities, new.storage_class_name)
            shelf.put(new.key, new, -new.largest_volume, new.free, reach if expressions else None)

    def _csi_node_changed(self, old: CsiNode | None, new: CsiNode | None) -> None:
        for csi_node, value in ((old, 0), (new, 1)):
            if csi_node is not None:
                for plugin in csi_node.migrated_plugins:
                    if plugin not in self.migrated:
                        self.migrated[plugin] = ByNodeName(self.cluster)
                    self.migrated[plugin][csi_node.key] = value

    def _shelf(self, shelves: dict[str, Shelf[Any]], class_name: str) -> Shelf[Any]:
        if class_name not in shelves:
            shelves[class_name] = Shelf(self.cluster)
        return shelves[class_name]

    def contents(self) -> object:
        return (
            {name: shelf.contents() for name, shelf in self.available.items()},
            {name: shelf.contents() for name, shelf in self.capacities.items()},
            {plugin: nodes.values for plugin, nodes in self.migrated.items() if nodes.values},
            (self._promised, self._taken, self._chosen_volumes, self._chosen_nodes),
        )


def _unshelve(shelves: dict[str, Shelf[Any]], class_name: str, key: str) -> None:
    if class_name in shelves:
        shelves[class_name].remove(key)
        if not shelves[class_name]:
            del shelves[class_name]


def _labelled(shelf: Shelf[PersistentVolume], expression: Expression) -> Mask:
    if expression.problem():
        return shelf.tagged()
    if expression.values:
        found = shelf.tagged(*(("label", (expression.key, value)) for value in expression.values))
    else:
        found = shelf.tagged(("has", expression.key))
    return ~found if expression.operator in ("NotIn", "DoesNotExist") else found
