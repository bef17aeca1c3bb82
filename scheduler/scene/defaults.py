"""What the API server and its admission plugins do to an object on its way in, where that bears on scheduling."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from scheduler.formats.yaml_text import without_nulls as without_nulls
from scheduler.objects.pod_schema import PodSpec, PodStatus
from scheduler.objects.quantity import format_amount
from scheduler.objects.requests import demand_of

Obj = dict[str, Any]
_SYSTEM_CLASSES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
_TOLERATED_FOR_A_WHILE = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


class Admission:
    """Changes objects in place. Raises ValueError where the API server would refuse one."""

    def __init__(self, of_kind: Callable[[str], Iterable[Obj]]) -> None:
        self._of_kind = of_kind

    def _named(self, kind: str, name: str) -> Obj | None:
        return next((each for each in self._of_kind(kind) if each["metadata"]["name"] == name), None)

    def admit(self, obj: Obj) -> None:
        kind, meta = obj["kind"], obj["metadata"]
        if kind == "Pod":
            self._pod(meta, obj.setdefault("spec", {}))
        elif kind == "Node":
            status = obj.setdefault("status", {})
            status.setdefault("allocatable", status.get("capacity", {}))
        elif kind == "Namespace":
            meta.setdefault("labels", {})["kubernetes.io/metadata.name"] = meta["name"]
        elif kind == "ReplicationController":
            spec = obj.setdefault("spec", {})
            spec.setdefault("selector", spec.get("template", {}).get("metadata", {}).get("labels", {}))
        elif kind == "PersistentVolume":
            obj.setdefault("status", {"phase": "Bound" if obj.get("spec", {}).get("claimRef") else "Available"})
        elif kind == "PersistentVolumeClaim":
            self._default_storage_class(obj.setdefault("spec", {}))

    def _default_storage_class(self, spec: Obj) -> None:
        defaults = [
            each["metadata"]
            for each in self._of_kind("StorageClass")
            if each["metadata"].get("annotations", {}).get("storageclass.kubernetes.io/is-default-class") == "true"
        ]
        if defaults:
            spec.setdefault("storageClassName", max(defaults, key=lambda m: m.get("creationTimestamp", ""))["name"])

    def _pod(self, meta: Obj, spec: Obj) -> None:
        spec["schedulerName"] = spec.get("schedulerName") or "default-scheduler"
        containers = [*spec.get("initContainers", ()), *spec.get("containers", ())]
        ranges = [each for each in self._of_kind("LimitRange") if each["metadata"]["namespace"] == meta["namespace"]]
        for container in containers:
            resources = container.setdefault("resources", {})
            resources["requests"] = resources.get("limits", {}) | resources.get("requests", {})
            for limit in (limit for each in ranges for limit in each.get("spec", {}).get("limits", ())):
                if limit.get("type") == "Container":
                    default = limit.get("max", {}) | limit.get("default", {})
                    request = limit.get("min", {}) | default | limit.get("defaultRequest", {})
                    resources["requests"] = request | resources["requests"]
            for port in container.get("ports", ()) if spec.get("hostNetwork") else ():
                port["hostPort"] = port.get("hostPort") or port.get("containerPort", 0)
        if spec.get("resources", {}).get("limits"):
            _default_pod_level_requests(spec)
        self._priority(spec)
        self._runtime_class(spec)
        _tolerate_outages(spec.setdefault("tolerations", []))
        _merge_label_keys(meta.get("labels", {}), spec.get("affinity", {}))

    def _priority(self, spec: Obj) -> None:
        name = spec.get("priorityClassName")
        if not name:
            defaults = [each for each in self._of_kind("PriorityClass") if each.get("globalDefault")]
            found = min(defaults, key=lambda each: each.get("value", 0), default={})
        elif name in _SYSTEM_CLASSES:
            found = {"value": _SYSTEM_CLASSES[name]}
        elif (found := self._named("PriorityClass", name) or {}) == {} and "priority" not in spec:
            raise ValueError(f"there is no PriorityClass {name}")
        spec.setdefault("priority", found.get("value", 0))
        spec.setdefault("preemptionPolicy", found.get("preemptionPolicy", "PreemptLowerPriority"))

    def _runtime_class(self, spec: Obj) -> None:
        if not (name := spec.get("runtimeClassName")):
            return
        if (found := self._named("RuntimeClass", name)) is None:
            raise ValueError(f"there is no RuntimeClass {name}")
        if overhead := found.get("overhead", {}).get("podFixed"):
            spec["overhead"] = overhead
        scheduling = found.get("scheduling", {})
        spec["nodeSelector"] = spec.get("nodeSelector", {}) | scheduling.get("nodeSelector", {})
        spec["tolerations"] = [*spec.get("tolerations", ()), *scheduling.get("tolerations", ())]


def _default_pod_level_requests(spec: Obj) -> None:
    """What the containers request together where they name a resource, and otherwise the Pod's limit."""
    own, containers = spec["resources"], {key: spec.get(key, ()) for key in ("initContainers", "containers")}
    total = demand_of(msgspec.convert(containers, PodSpec), PodStatus()).requests
    named = {name for listed in containers.values() for each in listed for name in each["resources"]["requests"]}
    summed = {name: format_amount(name, total.get(name, 0)) for name in ("cpu", "memory") if name in named}
    own["requests"] = own["limits"] | summed | own.get("requests", {})


def _tolerate_outages(tolerations: list[Obj]) -> None:
    for key in _TOLERATED_FOR_A_WHILE:
        if not any(t.get("key", "") in (key, "") and t.get("effect", "") in ("NoExecute", "") for t in tolerations):
            tolerations.append({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300})


def _merge_label_keys(labels: dict[str, str], affinity: Obj) -> None:
    for side in ("podAffinity", "podAntiAffinity"):
        terms = affinity.get(side, {})
        preferred = terms.get("preferredDuringSchedulingIgnoredDuringExecution", ())
        required = terms.get("requiredDuringSchedulingIgnoredDuringExecution", ())
        for term in (*required, *(each.get("podAffinityTerm", {}) for each in preferred)):
            for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")):
                for key in term.get(field, ()) if "labelSelector" in term else ():
                    if key in labels:
                        expression = {"key": key, "operator": operator, "values": [labels[key]]}
                        term["labelSelector"].setdefault("matchExpressions", []).append(expression)
