"""Writes a Pod's choice of volumes, and waits for the PV controller and the provisioners to carry it out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from http import HTTPStatus
from typing import Any

from scheduler.framework.context import ApiFailure, Context
from scheduler.objects.meta import Kind, Object
from scheduler.objects.volumes import BOUND_BY_CONTROLLER, CLAIM, SELECTED_NODE, VOLUME, Claim, PersistentVolume
from scheduler.rules.feeds import Waiters
from scheduler.volumes.claims import not_found
from scheduler.volumes.matching import can_mount
from scheduler.volumes.stock import Choice, Stock

_MOST_CONFLICTS = 5
_RECHECK_SECONDS = 1
"""A claim or a volume ends a wait at once. This is for the node, which may go or lose a label."""
_Patch = tuple[Object, dict[str, Any]]
"""An object as it was last seen, and a merge patch that holds only for that version."""


class BindingError(Exception):
    """The Pod must be decided afresh. The text is upstream's, where it has one."""


class Binder:
    def __init__(self, context: Context, stock: Stock, timeout: float) -> None:
        self._context, self._stock, self._timeout = context, stock, timeout
        self._waiters = Waiters()
        """By the key of a claim, which has a slash, or of a volume, which has none."""
        stock.claims.listen(self._changed)
        stock.volumes.listen(self._changed)

    def _changed(self, old: Object | None, new: Object | None) -> None:
        if not self._waiters or (changed := new or old) is None:
            return
        self._waiters.notify(changed.key)
        if isinstance(changed, PersistentVolume) and changed.spec.claim_ref is not None:
            self._waiters.notify(changed.spec.claim_ref.key)

    async def bind(self, choices: Sequence[Choice], node_name: str) -> None:
        """Raises BindingError or ApiFailure. No write is undone: the next attempt finds it and goes on from it."""
        # A volume may be lost to a rival. That is found out before anything is provisioned in vain.
        for choice in choices:
            if choice.volume is not None:
                await self._write(VOLUME, partial(self._reservation, choice.claim, choice.volume))
        for choice in choices:
            if choice.volume is None:
                await self._write(CLAIM, partial(self._selection, choice.claim, node_name))

        def are_ready() -> bool:
            # Every claim is looked at, so that one that has failed is not hidden behind one that is slow.
            return not [choice for choice in choices if not self._is_ready(choice, node_name)]

        keys = [each.key for choice in choices for each in choice if each is not None]
        if not await self._waiters.until(are_ready, keys, self._timeout, every=_RECHECK_SECONDS):
            raise BindingError("context deadline exceeded")

    async def _write(self, kind: Kind[Any], wanted: Callable[[], _Patch | None]) -> None:
        """A conflict is mostly a controller's annotation or a Pod with the same claim, so it looks again."""
        api, saw = self._context.api, self._context.host.saw
        for conflicts in range(_MOST_CONFLICTS + 1):
            if (patch := wanted()) is None:
                return
            meta, body = patch[0].metadata, patch[1]
            path = kind.path(meta.namespace, meta.name)
            body["metadata"] |= {"uid": meta.uid, "resourceVersion": meta.resource_version}
            try:
                saw(kind, await api.request("PATCH", path, body, "application/merge-patch+json"))
                return
            except ApiFailure as failure:
                if failure.status != HTTPStatus.CONFLICT or conflicts == _MOST_CONFLICTS:
                    raise
            saw(kind, await api.request("GET", path))

    def _reservation(self, chosen_for: Claim, chosen: PersistentVolume) -> _Patch | None:
        claim, volume = self._current_claim(chosen_for), self._current_volume(chosen)
        reference = volume.spec.claim_ref
        if claim.spec.volume_name or (reference is not None and reference.uid == claim.metadata.uid):
            return None
        if not (volume.is_available or volume.is_for(claim)):
            raise BindingError(f'pv "{volume.key}" is no longer available')
        meta = claim.metadata
        claim_ref = {"apiVersion": "v1", "kind": CLAIM.kind, "namespace": meta.namespace, "name": meta.name}
        claim_ref |= {"uid": meta.uid, "resourceVersion": meta.resource_version}
        # Without the annotation the controller takes it for a user's wish, which it never undoes.
        metadata = {"annotations": {BOUND_BY_CONTROLLER: "yes"}} if reference is None else {}
        return volume, {"metadata": metadata, "spec": {"claimRef": claim_ref}}

    def _selection(self, chosen_for: Claim, node_name: str) -> _Patch | None:
        claim = self._current_claim(chosen_for)
        # An annotation that was there and has gone is the provisioner's refusal, which the wait then reports.
        if claim.spec.volume_name or claim.selected_node is not None or chosen_for.selected_node is not None:
            return None
        return claim, {"metadata": {"annotations": {SELECTED_NODE: node_name}}}

    def _current_claim(self, claim: Claim) -> Claim:
        if (current := self._stock.claims.by_uid.get(claim.metadata.uid)) is None:
            raise BindingError(not_found(claim.key))
        return current

    def _current_volume(self, volume: PersistentVolume) -> PersistentVolume:
        if (current := self._stock.volumes.by_uid.get(volume.metadata.uid)) is None:
            raise BindingError(f'persistentvolume "{volume.key}" not found')
        return current

    def _is_ready(self, choice: Choice, node_name: str) -> bool:
        cluster, claim = self._stock.cluster, self._current_claim(choice.claim)
        if cluster.node(node_name) is None:
            raise BindingError(f'failed to get node "{node_name}": node "{node_name}" not found')
        if claim.spec.volume_name:
            # Whichever volume the claim ended up with. Its watch may be behind the claim's.
            volume = self._stock.volumes.get(claim.spec.volume_name)
        elif choice.volume is not None:
            volume = self._current_volume(choice.volume)
            if volume.spec.claim_ref is None or volume.spec.claim_ref.uid != claim.metadata.uid:
                raise BindingError(f'ClaimRef got reset for pv "{volume.key}"')
        elif claim.selected_node != node_name:
            raise BindingError(f'provisioning failed for PVC "{claim.metadata.name}"')
        else:
            return False
        if volume is not None and not can_mount(self._stock, volume)[cluster.row_of[node_name]]:
            mismatch = f'pv "{volume.key}" node affinity doesn\'t match node "{node_name}"'
            raise BindingError(f"{mismatch}: no matching NodeSelectorTerms")
        return volume is not None and claim.is_bound
