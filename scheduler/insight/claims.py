"""What becomes of ResourceClaims when a Pod has gone."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace as changed

from scheduler.cache.cluster import Cluster
from scheduler.devices.book import claim_name
from scheduler.objects.devices import RESOURCE_CLAIMS, ResourceClaim, ResourceClaimStatus
from scheduler.objects.pod import Pod


def claims_without(cluster: Cluster, pod: Pod) -> Iterator[ResourceClaim]:
    """Its allocated claims as their controller leaves them: with the last Pod that has reserved one, its devices go."""
    claims = cluster.stores.get(RESOURCE_CLAIMS)
    for entry in pod.resource_claims:
        claim = claims.get(f"{pod.namespace}/{claim_name(pod, entry)}") if claims else None
        if claim is not None and claim.status.allocation:
            users = tuple(each for each in claim.status.reserved_for if each.uid != pod.uid)
            yield changed(claim, status=changed(claim.status, reserved_for=users) if users else ResourceClaimStatus())
