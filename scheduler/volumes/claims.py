"""The claims that a Pod mounts."""

from __future__ import annotations

from scheduler.cache.store import Store
from scheduler.framework.plugin import Action, Hint
from scheduler.objects.pod import Pod
from scheduler.objects.volumes import CLAIM, Claim


def claims_of(pod: Pod) -> dict[str, bool]:
    """By `namespace/name`, each once however often it is mounted: whether it is that of an ephemeral volume."""
    claims: dict[str, bool] = {}
    for volume in pod.volumes:
        if volume.persistent_volume_claim is not None:
            claims.setdefault(f"{pod.namespace}/{volume.persistent_volume_claim.claim_name}", False)
        elif volume.ephemeral is not None:
            claims[f"{pod.namespace}/{pod.name}-{volume.name}"] = True
    return claims


def name_in(key: str) -> str:
    return key.partition("/")[2]


def not_found(key: str) -> str:
    return f'persistentvolumeclaim "{name_in(key)}" not found'


def is_made_for(claim: Claim, pod: Pod) -> bool:
    return any(owner.controller and owner.uid == pod.uid for owner in claim.metadata.owner_references)


def is_bound_to(claims: Store[Claim], pod: Pod, volume_name: str) -> bool:
    return any(claim and claim.spec.volume_name == volume_name for claim in map(claims.get, claims_of(pod)))


OWN_CLAIM_CHANGED = Hint(CLAIM, Action.ADD | Action.UPDATE, lambda pod, _, claim: claim.key in claims_of(pod))
