"""Cuts objects down to what scheduling reads. What is not listed here or in a kind's schema is never written."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from scheduler.batch.gangs import gangs_of
from scheduler.batch.teams import teams_of
from scheduler.formats.moments import seconds_stamp
from scheduler.objects.groups.ended import ENDED_WITH_LABEL
from scheduler.objects.membership import VOLCANO_GROUP, VOLCANO_QUEUE, VOLCANO_TASK
from scheduler.objects.meta import Kind, Object
from scheduler.objects.pod_schema import Volume
from scheduler.scene.defaults import Obj
from scheduler.scene.items import REFERENCE_KINDS
from scheduler.scene.manifests import Item
from scheduler.scene.operators.trainer import RUNTIMES
from scheduler.scene.recorded_time import TIME_ANNOTATION
from scheduler.scene.recorded_version import VERSION_ANNOTATION
from scheduler.scene.scene import Scene
from scheduler.scene.watches import is_watch


def _fields(names: str, **nested: Any) -> Obj:
    return dict.fromkeys(names.split(), True) | nested


_USUAL_HISTORY = Kind("v1", "configmaps", "configmaps", Object, field_selector="metadata.name=berth-fair-share")
_METADATA = _fields(
    "name namespace uid resourceVersion generation creationTimestamp deletionTimestamp labels annotations "
    "ownerReferences finalizers"
)
_CONTAINER = _fields(
    "name image resources restartPolicy restartPolicyRules",
    ports=_fields("containerPort hostPort hostIP protocol"),
    volumeMounts=_fields("name mountPath bindMountOptions"),
)
_STATUS = _fields("name resources allocatedResources")
_BY_KIND = {
    "Pod": _fields(
        "",
        spec=_fields(
            "nodeName schedulerName priority priorityClassName preemptionPolicy resources overhead resourceClaims "
            "schedulingGates nodeSelector affinity tolerations topologySpreadConstraints hostNetwork workloadRef "
            "hostUsers schedulingGroup activeDeadlineSeconds terminationGracePeriodSeconds",
            containers=_CONTAINER,
            initContainers=_CONTAINER,
            volumes=_fields(" ".join(Volume.__struct_encode_fields__)),
        ),
        status=_fields(
            "phase startTime nominatedNodeName resourceClaimStatuses extendedResourceClaimStatus "
            "resources allocatedResources resize",
            conditions=_fields("type status reason message lastTransitionTime"),
            containerStatuses=_STATUS,
            initContainerStatuses=_STATUS,
        ),
    ),
    "Node": _fields(
        "", spec=_fields("unschedulable taints"), status=_fields("allocatable capacity images declaredFeatures")
    ),
    "PriorityClass": _fields("value globalDefault preemptionPolicy"),
    "RuntimeClass": _fields("handler overhead scheduling"),
    **{kind: _fields("spec") for kind in ("LimitRange", "ResourceClaimTemplate", "Lease")},
}
_TEMPLATED = _fields("labels annotations")
_JOB = _fields(
    "parallelism completions completionMode activeDeadlineSeconds",
    template={"metadata": _TEMPLATED, "spec": _BY_KIND["Pod"]["spec"]},
)
_JOB_SET = _fields(
    "startupPolicy volumeClaimPolicies",
    replicatedJobs=_fields("name groupName replicas dependsOn", template={"metadata": _TEMPLATED, "spec": _JOB}),
)
_RUNTIME = {"spec": _fields("mlPolicy podGroupPolicy", template={"metadata": _TEMPLATED, "spec": _JOB_SET})}
_BY_KIND |= {kind.kind: _RUNTIME for kind in RUNTIMES}
_ANNOTATIONS = (
    "alpha.jobset.sigs.k8s.io/",
    *("berth/", "pv.kubernetes.io/", "volume.kubernetes.io/", "volume.beta.kubernetes.io/"),
    *("storageclass.kubernetes.io/", "storage.alpha.kubernetes.io/", "resource.kubernetes.io/"),
    *(VOLCANO_GROUP, VOLCANO_QUEUE, VOLCANO_TASK),
)
# Free-form or naming a Secret, wherever they occur. Labels and selectors are not searched, since their keys are users'.
_NEVER = frozenset({"opaque", "secretRef", "secretName", "env", "envFrom", "command", "args"})
_USERS_KEYS = frozenset(
    {"labels", "annotations", "matchLabels", "selector", "nodeSelector", "attributes", "capacity", "minTaskMember"}
)


def _keep(value: Any, wanted: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_keep(item, wanted) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: item if key in _USERS_KEYS else _keep(item, wanted if wanted is True else wanted[key])
        for key, item in value.items()
        if key not in _NEVER and (wanted is True or key in wanted)
    }


def _with_paths(wanted: Obj, paths: Iterable[str]) -> Obj:
    for path in paths:
        first, _, rest = path.partition(".")
        if wanted.get(first) is not True:
            wanted = wanted | {first: _with_paths(wanted.get(first, {}), [rest]) if rest else True}
    return wanted


def _covers_mounts(path: str) -> bool:
    return path == "spec" or path.startswith(("spec.containers", "spec.initContainers"))


def _drop_plain_mounts(pod: Obj) -> None:
    spec = pod.get("spec", {})
    for container in (*spec.get("initContainers", ()), *spec.get("containers", ())):
        if mounts := [each for each in container.pop("volumeMounts", ()) if "bindMountOptions" in each]:
            container["volumeMounts"] = mounts


def _drop_foreign_annotations(value: Any) -> None:
    """Of the templates within an object."""
    if isinstance(value, dict) and isinstance(given := value.get("annotations"), dict):
        value["annotations"] = {key: text for key, text in given.items() if key.startswith(_ANNOTATIONS)}
    for each in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        _drop_foreign_annotations(each)


def _has_ended_in_no_group(scene: Scene, item: Item, obj: Obj) -> bool:
    """Such Pods are listed only because no selector tells them from members."""
    if item.kind != "Pod" or obj.get("status", {}).get("phase") not in ("Succeeded", "Failed"):
        return False
    gangs = gangs_of(scene.cluster)
    return gangs is None or gangs.as_member(ENDED_WITH_LABEL.decode(item.raw)) is None


def _status_writers(obj: Obj) -> list[Obj]:
    """Of its managedFields, what tells `doctor` that two controllers write its status."""
    return [
        _keep(each, _fields("manager subresource time")) | {"fieldsV1": {"f:status": {key: {} for key in fields}}}
        for each in obj["metadata"].get("managedFields") or ()
        if (fields := each.get("fieldsV1", {}).get("f:status"))
    ]


def keep_history(scene: Scene) -> None:
    """Where no plugin says where past use is stored, under its usual name in any namespace."""
    if teams_of(scene.cluster) is None:
        scene.kinds.append(_USUAL_HISTORY)


def _as_watched(item: Item) -> tuple[str, Obj]:
    """Its UID, and what a plugin's watch has of it beside the metadata."""
    obj = msgspec.json.decode(item.raw)
    parts = _fields("" if (item.api_version, item.kind) == ("v1", "secrets") else "spec status data")
    return obj["metadata"]["uid"], _keep(obj, parts)


def snapshot_objects(scene: Scene, items: Iterable[Item]) -> Iterator[Obj]:
    """Also with the annotations and fields that the configuration's plugins declare, and with what they watch."""
    kept = {"Pod": scene.cluster.kept, "Node": scene.cluster.kept_of_nodes}
    shapes = {kind: shape | {"metadata": _METADATA} for kind, shape in _BY_KIND.items()}
    shapes |= {kind: _with_paths(shapes[kind], each.fields) for kind, each in kept.items()}
    schemas = {(kind.api_version, kind.kind): kind for kind in scene.kinds if kind not in REFERENCE_KINDS}
    watches = {name for name, kind in schemas.items() if is_watch(kind)}
    # An object that a plugin watches too is written once, under the kind by which Berth knows it.
    items = sorted(items, key=lambda item: (item.api_version, item.kind) in watches)
    watched = dict(_as_watched(item) for item in items if (item.api_version, item.kind) in watches)
    seen: set[str] = set()
    when = {TIME_ANNOTATION: seconds_stamp(scene.setup.epoch)} if scene.setup.epoch else {}
    for item in items:
        obj = msgspec.json.decode(item.raw)
        if (uid := obj["metadata"]["uid"]) in seen or _has_ended_in_no_group(scene, item, obj):
            continue
        seen.add(uid)
        name = obj.get("kind") or item.kind
        writers = _status_writers(obj) if item.kind in ("PodGroup", "ElasticQuota", "Queue") else []
        if item.kind in shapes:
            obj = _keep(obj, shapes[item.kind])
            if item.kind == "Pod" and not any(map(_covers_mounts, kept["Pod"].fields)):
                _drop_plain_mounts(obj)
            elif any(item.kind == kind.kind for kind in RUNTIMES):
                _drop_foreign_annotations(obj.get("spec"))
        elif (item.api_version, item.kind) in watches:
            obj = _keep(obj, {"metadata": _METADATA})
        else:
            try:
                obj = _keep(msgspec.to_builtins(schemas[item.api_version, item.kind].decode(item.raw)), True)
            except ValueError as error:
                scene.note(f"the {item.kind} {obj['metadata']['name']} is left out, since it cannot be read: {error}")
                continue
        if writers:
            obj["metadata"]["managedFields"] = writers
        declared = kept[item.kind].annotations if item.kind in kept else ()
        annotations = obj["metadata"].pop("annotations", None) or {}
        annotations = {k: v for k, v in annotations.items() if k.startswith(_ANNOTATIONS) or k in declared}
        if item.kind == "Node" and scene.setup.gates.knows_server:
            annotations[VERSION_ANNOTATION] = f"1.{scene.setup.gates.minor}"
        if item.kind == "Node":
            annotations, when = annotations | when, {}
        if annotations:
            obj["metadata"]["annotations"] = annotations
        yield {"apiVersion": item.api_version, "kind": name, **obj, **watched.get(uid, {})}
