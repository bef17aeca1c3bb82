"""Waves of objects in which no name, label, selector, taint, image or amount is ever used twice."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from scheduler.sandbox.builders import namespace, node, pod

Obj = dict[str, Any]
NODES_IN_WAVE, PODS_IN_WAVE = 4, 40
_HOST, _DRIVER, _STORAGE, _DEVICES = (
    "kubernetes.io/hostname",
    "soak.example.com",
    "storage.k8s.io/v1",
    "resource.k8s.io/v1",
)


def _object(version: str, kind: str, name: str, space: str = "", **fields: Any) -> Obj:
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, "namespace": space}, **fields}


def _on(label: str, value: str) -> Obj:
    return {"nodeSelectorTerms": [{"matchExpressions": [{"key": label, "operator": "In", "values": [value]}]}]}


def lasting() -> list[Obj]:
    """Classes that outlive every wave, so that their indexes must shed what has gone."""
    return [
        _object(_STORAGE, "StorageClass", "local", provisioner=_DRIVER, volumeBindingMode="WaitForFirstConsumer"),
        _object(_STORAGE, "CSIDriver", _DRIVER, spec={"storageCapacity": True}),
        _object(_DEVICES, "DeviceClass", "gpu", spec={}),
    ]


def wave(number: int) -> Iterator[Obj]:
    """Its namespace, app, zone and the key of its own label are all called `name`."""
    name = f"wave-{number}"
    selector = {"matchLabels": {"app": name}}
    yield namespace(name, {name: "yes"})
    yield _object("v1", "Service", name, name, spec={"selector": {"app": name}})
    yield _object("apps/v1", "ReplicaSet", name, name, spec={"selector": selector})
    yield _object("policy/v1", "PodDisruptionBudget", name, name, spec={"selector": selector})
    for index in range(NODES_IN_WAVE):
        yield from _node(name, f"{name}-node-{index}", tainted=index == 0)
    for index in range(PODS_IN_WAVE):
        yield from _pod(name, index, number * PODS_IN_WAVE + index)


def _node(wave: str, name: str, tainted: bool) -> Iterator[Obj]:
    labels = {"topology.kubernetes.io/zone": wave, wave: name}
    taints = [{"key": name, "effect": "NoSchedule"}] if tainted else []
    made = node(name, {"cpu": "8", f"example.com/{wave}": "4"}, labels, taints=taints)
    made["status"]["images"] = [{"names": [f"example.com/{wave}:1"], "sizeBytes": 10**9}]
    yield made
    yield _object(_STORAGE, "CSINode", name, spec={"drivers": [{"name": _DRIVER, "allocatable": {"count": 8}}]})
    room = {"storageClassName": "local", "capacity": "1Ti", "nodeTopology": {"matchLabels": {_HOST: name}}}
    yield _object(_STORAGE, "CSIStorageCapacity", name, wave, **room)
    yield _volume(name, _on(_HOST, name))
    devices = [{"name": f"{name}-{index}", "attributes": {"model": {"string": wave}}} for index in range(2)]
    pool = {"name": name, "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": _DRIVER, "nodeName": name, "pool": pool, "devices": devices}
    yield _object(_DEVICES, "ResourceSlice", name, spec=spec)


def _volume(name: str, where: Obj, **more: Any) -> Obj:
    spec = {"storageClassName": "local", "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], **more}
    spec |= {"nodeAffinity": {"required": where}, "csi": {"driver": _DRIVER, "volumeHandle": name}}
    return _object("v1", "PersistentVolume", name, spec=spec, status={"phase": "Bound" if more else "Available"})


def _pod(wave: str, index: int, serial: int) -> Iterator[Obj]:
    name = f"pod-{serial}"
    selector = {"matchExpressions": [{"key": "app", "operator": "In", "values": [wave, name]}]}
    term = {"labelSelector": selector, "topologyKey": _HOST}
    requests, spec = {"cpu": "100m", "memory": str(2**20 + serial)}, dict[str, Any]()
    match index % 20:
        case 0 | 1 | 2:
            rule = {"labelSelector": selector, "topologyKey": wave if index % 2 else _HOST}
            spec["topologySpreadConstraints"] = [{**rule, "maxSkew": 2, "whenUnsatisfiable": "DoNotSchedule"}]
        case 3 | 4:
            spec["affinity"] = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
        case 5 | 6:
            liked = {"weight": 5, "podAffinityTerm": {**term, "namespaceSelector": {"matchLabels": {wave: "yes"}}}}
            spec["affinity"] = {"podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [liked]}}
        case 7:
            requests[f"example.com/{wave}"] = "1"
        case 8:  # This and the next three stay pending until they are deleted.
            spec["nodeSelector"] = {name: "nowhere"}
        case 9:
            requests[f"example.com/{name}"] = "1"
        case 10:
            spec["schedulingGates"] = [{"name": name}]
        case 11:
            spec["schedulerName"] = name
        case 12:  # Its node is filled, and then wanted by the next.
            requests["cpu"], spec["nodeName"] = "7", f"{wave}-node-{1 + index // 20}"
        case 13:
            requests["cpu"], spec["priority"] = "4", serial
            spec["nodeSelector"] = {wave: f"{wave}-node-{1 + index // 20}"}
        case 14:
            yield from _claim(wave, name, bound=index < 20)
            spec["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
        case 15:
            yield _device_claim(wave, name, allocated=index < 20)
            spec["resourceClaims"] = [{"name": "gpu", "resourceClaimName": name}]
        case 16:  # Bound to a node that never comes.
            spec["nodeName"] = f"{name}-node"
    made = pod(name, requests, {"app": wave, name: "yes"}, namespace=wave, tolerations=[{"key": name}], **spec)
    made["metadata"]["ownerReferences"] = [
        {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": wave, "uid": wave, "controller": True}
    ]
    made["spec"]["containers"][0]["image"] = f"example.com/{wave}:1"
    if index % 20 == 17:
        made["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 1 + serial // 20 % 65535}]
    yield made


def _claim(wave: str, name: str, bound: bool) -> Iterator[Obj]:
    spec = {"storageClassName": "local", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1"}}}
    claim = _object("v1", "PersistentVolumeClaim", name, wave, spec=spec, status={"phase": "Pending"})
    if bound:
        yield _volume(name, _on("topology.kubernetes.io/zone", wave), claimRef={"namespace": wave, "name": name})
        claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
        spec["volumeName"], claim["status"] = name, {"phase": "Bound"}
    yield claim


def _device_claim(wave: str, name: str, allocated: bool) -> Obj:
    wanted = [{"cel": {"expression": f'device.attributes["{_DRIVER}"].model == "{wave}"'}}]
    exactly = {"deviceClassName": "gpu", "allocationMode": "ExactCount", "count": 1, "selectors": wanted}
    claim = _object(
        _DEVICES, "ResourceClaim", name, wave, spec={"devices": {"requests": [{"name": "gpu", "exactly": exactly}]}}
    )
    if allocated:
        host = f"{wave}-node-3"
        result = {"request": "gpu", "driver": _DRIVER, "pool": host, "device": f"{host}-0"}
        claim["status"] = {"allocation": {"devices": {"results": [result]}, "nodeSelector": _on(_HOST, host)}}
    return claim
