"""The Pods, and the claims of each, that the controllers would make for a workload."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Collection, Iterable
from typing import Any

import msgspec

from scheduler.formats.yaml_text import without_nulls
from scheduler.objects.membership import GROUP_LABEL, VOLCANO_GROUP
from scheduler.scene.defaults import Obj

KINDS = ("Pod", "Deployment", "ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job", "CronJob")
GROUPS = ("", "apps", "batch")
MOST_PODS = 200_000
_DAEMONS_TOLERATE = ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")


class Workload:
    """Raises ValueError, or what a wrong type leads to, for an object that the API server would refuse."""

    source: Obj | None = None
    """The operator's job, if it is a role of one."""

    def __init__(self, obj: Obj, where: Callable[[], str]) -> None:
        self.kind, self._meta, self.where = obj["kind"], obj["metadata"], where
        self.name: str = self._meta["name"]
        self.namespace: str = self._meta["namespace"]
        self.job = f"{self.kind}/{self.name}"
        """The object that it comes from, which the roles of an operator's job share."""
        spec = obj.get("spec", {})
        self._spec = spec.get("jobTemplate", {}).get("spec", {}) if self.kind == "CronJob" else spec
        self._template = obj if self.kind == "Pod" else self._spec.get("template", {})
        if not self._template.get("spec", {}).get("containers"):
            raise ValueError("its Pod has no containers")
        self.replicas: int = self._spec.get("replicas", 1)
        if self.kind in ("Job", "CronJob"):
            self.replicas = pods_at_once(self._spec)
        if type(self.replicas) is not int or self.replicas < 0:
            raise ValueError(f"the number of replicas must be a whole number, not {self.replicas!r}")
        self._labels: dict[str, str] = dict(self._template.get("metadata", {}).get("labels", {}))
        self.group = group_of(self._template)
        self.owner = None if self.kind == "Pod" else self._owner()

    def _owner(self) -> Obj:
        """What the Pods name as their controller, which default spreading goes by."""
        kind, name, selector = self.kind, self.name, self._spec.get("selector")
        if kind == "Deployment":
            digest = hashlib.sha256(msgspec.json.encode(self._template)).hexdigest()[:10]
            kind, name, selector = "ReplicaSet", f"{name}-{digest}", selector or {}
            self._labels["pod-template-hash"] = digest
            selector = selector | {"matchLabels": selector.get("matchLabels", {}) | {"pod-template-hash": digest}}
        elif kind in ("Job", "CronJob"):
            kind = "Job"
            self._labels |= {"job-name": name, "batch.kubernetes.io/job-name": name}
        elif kind == "ReplicationController":
            selector = selector or self._labels
        version = {"Job": "batch/v1", "ReplicationController": "v1"}.get(kind, "apps/v1")
        meta = {"name": name, "namespace": self.namespace, "uid": f"new/{kind}/{self.namespace}/{name}"}
        spec = {"selector": selector, "activeDeadlineSeconds": self._spec.get("activeDeadlineSeconds")}
        labels = self._meta.get("labels", {}) if self.kind == "Job" else {}  # Both may hold a Job's time limit.
        return {"apiVersion": version, "kind": kind, "metadata": meta | {"labels": labels}, "spec": spec}

    def _identity(self, index: int, node_name: str) -> Obj:
        name = self.name if self.kind == "Pod" and index == 0 else f"{self.name}-{node_name or index}"
        return {"name": name, "uid": f"new/{self.kind}/{self.namespace}/{name}", "labels": dict(self._labels)}

    def pod_name(self, index: int) -> str:
        name: str = self._identity(index, "")["name"]
        return name

    def among(self, names: Collection[str]) -> set[int]:
        """The indexes of those of its Pods that have fixed names, and have one of these."""
        if self.kind != "StatefulSet":
            return {0} if self.kind == "Pod" and self.name in names else set()
        ordinals = (name.removeprefix(f"{self.name}-") for name in names if name.startswith(f"{self.name}-"))
        return {int(each) for each in ordinals if each.isdecimal()}

    def replica(self, index: int, templates: Iterable[Obj], node_name: str = "") -> list[Obj]:
        """Its claims, then the Pod itself. `templates` are the ResourceClaimTemplates; `node_name` is a daemon's."""
        given = self._template.get("metadata", {})
        meta = self._identity(index, node_name) | {"namespace": self.namespace}
        meta["annotations"] = given.get("annotations", {})
        meta["ownerReferences"] = [_reference(self.owner)] if self.owner else given.get("ownerReferences", [])
        spec = without_nulls(self._template["spec"])
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": spec}
        if pinned := spec.pop("nodeName", node_name):
            _pin(spec, pinned)
        if self.kind == "DaemonSet":
            tolerated = [{"key": f"node.kubernetes.io/{key}", "operator": "Exists"} for key in _DAEMONS_TOLERATE]
            spec["tolerations"] = [*spec.get("tolerations", ()), *tolerated]
        return [*self._volume_claims(pod), *self._device_claims(pod, templates), pod]

    def _claim(self, kind: str, name: str, spec: Obj, pod: Obj) -> Obj:
        meta = {"name": name, "namespace": self.namespace, "ownerReferences": [_reference(pod)]}
        version = "v1" if kind == "PersistentVolumeClaim" else "resource.k8s.io/v1"
        return {"apiVersion": version, "kind": kind, "metadata": meta, "spec": without_nulls(spec)}

    def _volume_claims(self, pod: Obj) -> Iterable[Obj]:
        name, volumes = pod["metadata"]["name"], pod["spec"].setdefault("volumes", [])
        for volume in volumes:
            if "ephemeral" in volume:
                spec = volume["ephemeral"].get("volumeClaimTemplate", {}).get("spec", {})
                yield self._claim("PersistentVolumeClaim", f"{name}-{volume['name']}", spec, pod)
        for template in self._spec.get("volumeClaimTemplates", ()):
            own = template["metadata"]["name"]
            volumes.append({"name": own, "persistentVolumeClaim": {"claimName": f"{own}-{name}"}})
            yield self._claim("PersistentVolumeClaim", f"{own}-{name}", template.get("spec", {}), pod)

    def _device_claims(self, pod: Obj, templates: Iterable[Obj]) -> Iterable[Obj]:
        statuses: list[dict[str, Any]] = []
        for claim in pod["spec"].get("resourceClaims", ()):
            wanted = self.namespace, claim.get("resourceClaimTemplateName")
            for template in templates:
                if (template["metadata"]["namespace"], template["metadata"]["name"]) == wanted:
                    name = f"{pod['metadata']['name']}-{claim['name']}"
                    statuses.append({"name": claim["name"], "resourceClaimName": name})
                    pod["status"] = {"resourceClaimStatuses": statuses}
                    yield self._claim("ResourceClaim", name, template["spec"]["spec"], pod)


def group_of(template: Obj) -> str:
    """The name of the PodGroup that its Pods would join, if any."""
    meta, native = template.get("metadata", {}), template["spec"].get("schedulingGroup", {}).get("podGroupName")
    return str(native or meta.get("labels", {}).get(GROUP_LABEL) or meta.get("annotations", {}).get(VOLCANO_GROUP, ""))


def pods_at_once(job_spec: Obj) -> int:
    parallelism: int = job_spec.get("parallelism", 1)
    return min(parallelism, job_spec.get("completions", parallelism))


def _reference(owner: Obj) -> Obj:
    named = {key: owner["metadata"][key] for key in ("name", "uid")}
    return {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": True, **named}


def _pin(spec: Obj, node_name: str) -> None:
    affinity = spec.setdefault("affinity", {}).setdefault("nodeAffinity", {})
    required = affinity.setdefault("requiredDuringSchedulingIgnoredDuringExecution", {"nodeSelectorTerms": [{}]})
    for term in required["nodeSelectorTerms"]:
        term["matchFields"] = [{"key": "metadata.name", "operator": "In", "values": [node_name]}]
