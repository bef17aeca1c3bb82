"""Nodes and Pods as dicts for the API, valid by default."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import yaml

Obj = dict[str, Any]
Amounts = dict[str, str]
_BATCH = "scheduling.x-k8s.io/v1alpha1"


def node(
    name: str,
    allocatable: Amounts | None = None,
    labels: dict[str, str] | None = None,
    *,
    annotations: dict[str, str] | None = None,
    **spec: Any,
) -> Obj:
    """A ready Node with 4 CPUs, 16Gi and room for 110 Pods, except as `allocatable` says."""
    amounts = {"cpu": "4", "memory": "16Gi", "pods": "110", **(allocatable or {})}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": name,
            "labels": {"kubernetes.io/hostname": name, **(labels or {})},
            "annotations": annotations or {},
        },
        "spec": spec,
        "status": {"capacity": amounts, "allocatable": amounts, "conditions": [{"type": "Ready", "status": "True"}]},
    }


def pod(
    name: str,
    requests: Amounts | None = None,
    labels: dict[str, str] | None = None,
    *,
    namespace: str = "default",
    annotations: dict[str, str] | None = None,
    **spec: Any,
) -> Obj:
    """A Pod for the profile `berth`. Further keywords are fields of its spec."""
    requests = requests or {}
    # The API demands a limit for what cannot be overcommitted.
    limits = {key: amount for key, amount in requests.items() if "/" in key or key.startswith("hugepages-")}
    resources = {"requests": requests, "limits": limits}
    container = {"name": "main", "image": "registry.k8s.io/pause:3.10", "resources": resources}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": namespace, "labels": labels or {}, "annotations": annotations or {}},
        "spec": {"schedulerName": "berth", "containers": [container], **spec},
    }


def namespace(name: str, labels: dict[str, str] | None = None) -> Obj:
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels or {}}}


def pod_group(name: str, min_member: int, *, namespace: str = "default", topology_key: str = "", **spec: Any) -> Obj:
    meta = {"name": name, "namespace": namespace, "annotations": {"berth/topology-key": topology_key}}
    return {"apiVersion": _BATCH, "kind": "PodGroup", "metadata": meta, "spec": {"minMember": min_member, **spec}}


def elastic_quota(namespace: str, least: Amounts, most: Amounts, name: str = "") -> Obj:
    meta = {"name": name or namespace, "namespace": namespace}
    return {"apiVersion": _BATCH, "kind": "ElasticQuota", "metadata": meta, "spec": {"min": least, "max": most}}


def custom_resource_definition(plural: str) -> Obj:
    """That of "podgroups" or "elasticquotas", as the chart ships it."""
    definition: Obj = yaml.safe_load((Path(__file__).with_name("crds") / f"{plural}.yaml").read_bytes())
    return definition


def pending_message(live_pod: Obj) -> str:
    """Why a scheduler left this Pod pending, or "" if it is bound or has had no answer yet."""
    for condition in live_pod.get("status", {}).get("conditions", []):
        if condition["type"] == "PodScheduled" and condition["status"] == "False":
            return str(condition.get("message", ""))
    return ""
