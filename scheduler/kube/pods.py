"""The writes that move Pods: a Binding, and a victim's eviction."""

from __future__ import annotations

import time

import msgspec

from scheduler.formats.moments import seconds_stamp
from scheduler.kube.client import METADATA_ONLY, STRATEGIC_MERGE_PATCH, Client
from scheduler.kube.errors import ApiError, KubeError
from scheduler.objects.meta import ObjectMeta, Struct
from scheduler.objects.pod_schema import Condition

BINDING_SECONDS = 20
"""The server is told to give up on a Binding after this long, so that a lost one cannot land much later."""


class _Meta(Struct):
    uid: str = ""
    resource_version: str = ""
    generation: int = 0


class _Spec(Struct):
    node_name: str = ""


class _Status(Struct):
    conditions: tuple[Condition, ...] = ()
    nominated_node_name: str = ""


class LivePod(Struct):
    """What a write depends on. So little that it can be read from a Pod whose other fields cannot."""

    metadata: _Meta = msgspec.field(default_factory=_Meta)
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)


_decoder = msgspec.json.Decoder(LivePod)


def decode_live_pod(raw: bytes | msgspec.Raw) -> LivePod:
    try:
        return _decoder.decode(raw)
    except ValueError as error:
        raise KubeError(f"the answer is not a Pod: {error}") from error


def pod_path(pod: ObjectMeta) -> str:
    return f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}"


async def read_pod(client: Client, pod: ObjectMeta) -> LivePod | None:
    """None if it is gone, even if another Pod has its name."""
    try:
        live = decode_live_pod(await client.request("GET", pod_path(pod)))
    except ApiError as error:
        if error.status == 404:
            return None
        raise
    return live if live.metadata.uid == pod.uid else None


async def post_binding(client: Client, pod: ObjectMeta, node: str) -> None:
    """One try, even at a 429: the caller decides whether the node is still the right one."""
    metadata = {"name": pod.name, "namespace": pod.namespace, "uid": pod.uid}
    binding = {
        "metadata": {**metadata, "annotations": pod.annotations} if pod.annotations else metadata,
        "target": {"kind": "Node", "name": node},
    }
    path = f"{pod_path(pod)}/binding?timeout={BINDING_SECONDS}s"
    await client.request("POST", path, binding, patience=BINDING_SECONDS + 2, retries=0)


async def evict(client: Client, victim: ObjectMeta, message: str) -> bool:
    """Mark the victim as preempted and delete it. False if it was gone already. Safe to repeat."""
    condition = {
        "type": "DisruptionTarget",
        "status": "True",
        "reason": "PreemptionByScheduler",
        "message": message,
        "lastTransitionTime": seconds_stamp(time.time()),
        "observedGeneration": victim.generation,
    }
    patch = {"metadata": {"uid": victim.uid}, "status": {"conditions": [condition]}}
    path = pod_path(victim)
    try:
        await client.request("PATCH", f"{path}/status", patch, STRATEGIC_MERGE_PATCH, accept=METADATA_ONLY)
        await client.request("DELETE", path, {"preconditions": {"uid": victim.uid}}, accept=METADATA_ONLY)
    except ApiError as error:
        # For another Pod of the same name, the patch is invalid and the delete conflicts.
        if error.status == 404 or (error.status in (409, 422) and await read_pod(client, victim) is None):
            return False
        raise
    return True


async def ask_to_leave(client: Client, pod: ObjectMeta, dry_run: bool = False) -> bool:
    """By the Eviction API, which answers 429 for a PodDisruptionBudget. False if it was gone already."""
    options = {"preconditions": {"uid": pod.uid}, "dryRun": ["All"] * dry_run}
    metadata = {"name": pod.name, "namespace": pod.namespace}
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata, "deleteOptions": options}
    try:
        await client.request("POST", f"{pod_path(pod)}/eviction", eviction, retries=0)
    except ApiError as error:
        if error.status == 404 or (error.status == 409 and await read_pod(client, pod) is None):
            return False
        raise
    return True
