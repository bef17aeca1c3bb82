"""VolumeBinding: a Pod goes where its volumes are, or where its unbound claims can be given some."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from scheduler.cache.arrays import Ints, Mask
from scheduler.framework.context import ApiFailure, Context
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Action, Hint, Plugin
from scheduler.framework.state import CycleState
from scheduler.framework.status import SKIP, Rejections, Status
from scheduler.objects.node import NODE
from scheduler.objects.pod import Pod
from scheduler.objects.pod_schema import POD
from scheduler.objects.quantity import format_amount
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
from scheduler.rules.args import VolumeBindingArgs
from scheduler.rules.scoring import shape_table
from scheduler.volumes.binder import Binder, BindingError
from scheduler.volumes.claims import OWN_CLAIM_CHANGED, claims_of, is_made_for, name_in, not_found
from scheduler.volumes.matching import NO_SPACE, NO_VOLUME, Matching, Need, can_mount
from scheduler.volumes.stock import Choice, Stock, choices_of

_OUT_OF_REACH, _VOLUME_GONE = 1, 8
_REASONS = {
    _OUT_OF_REACH: "node(s) didn't match PersistentVolume's node affinity",
    NO_VOLUME: "node(s) didn't find available persistent volumes to bind",
    NO_SPACE: "node(s) did not have enough free storage",
    _VOLUME_GONE: "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)",
}
_STATUSES = [Status.unresolvable(*(text for bit, text in _REASONS.items() if code & bit)) for code in range(16)]
_UNBOUND_IMMEDIATE = Status.unresolvable("pod has unbound immediate PersistentVolumeClaims")


@dataclass(slots=True)
class _Claims:
    bound: list[Claim] = field(default_factory=list)
    delayed: list[Claim] = field(default_factory=list)
    codes: Ints | Mask | None = None
    matching: Matching | None = None
    """Both are worked out by the first Filter. No Pod that comes or goes on one node changes them."""


class VolumeBinding(Plugin):
    Args = VolumeBindingArgs

    def __init__(self, args: VolumeBindingArgs, context: Context) -> None:
        super().__init__(args, context)
        self._stock = Stock.of(self.cluster)
        self._binder = Binder(context, self._stock, args.bind_timeout_seconds)
        self._scores = context.gates["StorageCapacityScoring"]
        self._shape = shape_table(args.shape or args.default_shape())

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        if not pod.volumes or not (keys := claims_of(pod)):
            return SKIP
        claims, waits = _Claims(), False
        for key, ephemeral in keys.items():
            claim = self._stock.claims.get(key)
            if claim is None:
                awaited = (
                    f'waiting for ephemeral volume controller to create the persistentvolumeclaim "{name_in(key)}"'
                )
                return Status.unresolvable(awaited if ephemeral else not_found(key))
            if problem := _problem(claim, pod, ephemeral):
                return Status.unresolvable(problem)
            if claim.is_bound:
                claims.bound.append(claim)
            elif not claim.spec.volume_name and self._waits_for_consumer(claim):
                claims.delayed.append(claim)
            else:
                waits = True
        state.scratch[self] = claims
        return _UNBOUND_IMMEDIATE if waits else None

    def _waits_for_consumer(self, claim: Claim) -> bool:
        storage_class = self._stock.classes.get(claim.class_name)
        return storage_class is not None and storage_class.waits_for_consumer

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections | None:
        claims: _Claims = state.scratch[self]
        if claims.codes is None:
            claims.codes = self._check_bound(claims.bound)
            if claims.delayed:
                claims.matching = Matching(self._stock, claims.delayed)
                claims.codes = claims.codes | claims.matching.refusals()
        return Rejections(claims.codes[nodes.index], _STATUSES)

    def _check_bound(self, claims: list[Claim]) -> Ints | Mask:
        out_of_reach = np.zeros(self.cluster.size, dtype=np.bool_)
        for claim in claims:
            if (volume := self._stock.volumes.get(claim.spec.volume_name)) is None:
                return np.where(out_of_reach, _OUT_OF_REACH, _VOLUME_GONE)
            out_of_reach |= ~can_mount(self._stock, volume)
        return out_of_reach

    def describe(self, state: CycleState, pod: Pod, row: int, reason: str) -> str:
        claims: _Claims = state.scratch[self]
        if reason in (_REASONS[NO_VOLUME], _REASONS[NO_SPACE]):
            needs, node_name = claims.matching.needs if claims.matching else (), self.cluster.names[row]
            found = [(need.claim, _lack(need, row, node_name)) for need in needs]
        else:
            found = [(claim, self._obstacle(claim, row)) for claim in claims.bound]
        return "; ".join(f"claim {claim.metadata.name} {what}" for claim, what in found if what)

    def _obstacle(self, claim: Claim, row: int) -> str:
        name = claim.spec.volume_name
        if (volume := self._stock.volumes.get(name)) is None:
            return f"is bound to {name}, which does not exist"
        needs = volume.affinity or "a node in the zone of its label"
        return "" if can_mount(self._stock, volume)[row] else f"is bound to {name}, which needs {needs}"

    def _matching(self, state: CycleState) -> Matching | None:
        claims: _Claims | None = state.scratch.get(self)
        return claims.matching if claims else None

    def pre_score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status | None:
        return None if self._scores and self._matching(state) else SKIP

    def score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints | int:
        matching = self._matching(state)
        return matching.scores(nodes, self._shape) if matching else 0

    def choose(self, state: CycleState, pod: Pod, row: int) -> tuple[Choice, ...] | None:
        matching = self._matching(state)
        return matching.choices(row) if matching else None

    def pre_bind_pre_flight(self, state: CycleState, pod: Pod, node_name: str) -> Status | None:
        if not pod.choices or not (choices := choices_of(pod)):
            return SKIP
        steps = {
            claim.metadata.name: f"bound to {volume.key}" if volume else "provisioned" for claim, volume in choices
        }
        return Status(reasons=tuple(f"claim {name} to be {step}" for name, step in steps.items()))

    async def pre_bind(self, state: CycleState, pod: Pod, node_name: str) -> Status | None:
        try:
            await self._binder.bind(choices_of(pod), node_name)
        except (BindingError, ApiFailure) as error:
            self.context.stats.volume_errors[("bind",)] += 1
            return Status.error(f"binding volumes: {error}" if isinstance(error, BindingError) else str(error))
        return None

    def hints(self) -> Iterable[Hint]:
        yield OWN_CLAIM_CHANGED
        yield Hint(CLAIM, Action.DELETE, self._frees_a_volume)
        yield Hint(VOLUME, Action.ANY, self._volume_helps)
        yield Hint(POD, Action.UPDATE | Action.DELETE, self._gives_back)
        yield Hint(NODE, Action.UPDATE, lambda _, old, new: old.labels != new.labels)
        yield Hint(CSI_NODE, Action.ANY, lambda _, old, new: _migrated(old) != _migrated(new))
        yield Hint(STORAGE_CLASS, Action.ADD | Action.UPDATE, lambda pod, _, new: new.key in self._wanted(pod))
        yield Hint(CSI_DRIVER, Action.UPDATE | Action.DELETE, lambda pod, *_: bool(self._wanted(pod)))
        yield Hint(STORAGE_CAPACITY, Action.ADD | Action.UPDATE, self._capacity_helps)

    def _claims(self, pod: Pod) -> Iterator[Claim]:
        return filter(None, map(self._stock.claims.get, claims_of(pod)))

    def _wanted(self, pod: Pod) -> list[str]:
        """The classes of its unbound claims."""
        return [claim.class_name for claim in self._claims(pod) if not claim.spec.volume_name]

    def _frees_a_volume(self, pod: Pod, claim: Claim, _: None) -> bool:
        return self._volume_helps(pod, None, self._stock.volumes.get(claim.spec.volume_name))

    def _volume_helps(self, pod: Pod, old: PersistentVolume | None, new: PersistentVolume | None) -> bool:
        return any(_bears_on(claim, old, new) for claim in self._claims(pod))

    def _gives_back(self, pod: Pod, old: Pod, _: Pod | None) -> bool:
        """An assumed Pod was forgotten, or was bound, perhaps with other volumes than those that it chose."""
        for claim, volume in choices_of(old):
            if claim.key in claims_of(pod):
                return True
            if volume is not None and self._volume_helps(pod, None, self._stock.volumes.get(volume.key)):
                return True
        return False

    def _capacity_helps(self, pod: Pod, old: StorageCapacity | None, new: StorageCapacity) -> bool:
        grown = old is None or new.largest_volume > old.largest_volume
        return grown and new.storage_class_name in self._wanted(pod)


def _bears_on(claim: Claim, old: PersistentVolume | None, new: PersistentVolume | None) -> bool:
    if claim.spec.volume_name:
        return new is not None and new.key == claim.spec.volume_name
    if any(volume.is_for(claim) for volume in (old, new) if volume is not None):
        return True
    return new is not None and new.is_available and new.class_name == claim.class_name and new.size >= claim.size


def _migrated(csi_node: CsiNode | None) -> list[str]:
    return csi_node.migrated_plugins if csi_node else []


def _problem(claim: Claim, pod: Pod, ephemeral: bool) -> str:
    name = claim.metadata.name
    if claim.status.phase == "Lost":
        return f'persistentvolumeclaim "{name}" bound to non-existent persistentvolume "{claim.spec.volume_name}"'
    if claim.metadata.deletion_timestamp is not None:
        return f'persistentvolumeclaim "{name}" is being deleted'
    if ephemeral and not is_made_for(claim, pod):
        return f"PVC {claim.key} was not created for pod {pod.key} (pod is not owner)"
    return ""


def _lack(need: Need, row: int, node_name: str) -> str:
    """What keeps an unbound claim from having a volume on this node, or nothing."""
    storage_class = need.storage_class
    if need.selected_node not in (None, node_name):
        return f"is being provisioned for the node {need.selected_node}"
    if need.volume_on(row) is not None or not need.refusals[row]:
        return ""
    if need.set_aside is not None:
        return f"is promised {need.set_aside.key}, which needs {need.set_aside.affinity}"
    wanted = f"needs {format_amount('storage', need.claim.size)} of the class {storage_class.key}"
    if need.refusals[row] == NO_SPACE:
        report = need.report_on(row)
        room = f"at most {format_amount('storage', report.largest_volume)}" if report else "no capacity"
        return f"{wanted}, which reports {room} here"
    provisions = f"only for {storage_class.topology}" if storage_class.provisions else "nothing"
    return f"{wanted}, which has no matching volume left here and provisions {provisions}"
