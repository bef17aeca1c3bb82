"""Objects of resource.k8s.io as dicts, valid by default."""

from scheduler.sandbox import builders

DRIVER = "gpu.example.com"


def _named(kind, name, spec, **metadata):
    return {"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": name, **metadata}, "spec": spec}


def cel(expression):
    return [{"cel": {"expression": expression}}]


def device_class(name="gpu", **spec):
    return _named("DeviceClass", name, spec)


def device(name, **attributes):
    kinds = {str: "string", int: "int", bool: "bool"}
    return {"name": name, "attributes": {key: {kinds[type(value)]: value} for key, value in attributes.items()}}


def resource_slice(name, devices, *, pool=None, generation=1, slices=1, **reach):
    """Of the node of the same name, unless `reach` says otherwise. A number stands for that many plain devices."""
    devices = [{"name": f"d{i}"} for i in range(devices)] if isinstance(devices, int) else devices
    counters = {"sharedCounters": reach.pop("sharedCounters")} if "sharedCounters" in reach else {}
    pool = {"name": pool or name, "generation": generation, "resourceSliceCount": slices}
    spec = {"driver": DRIVER, "pool": pool, "devices": devices, **counters, **(reach or {"nodeName": name})}
    return _named("ResourceSlice", name, spec)


def labelled(key, value):
    return {"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}]}


def request(name="r", **exactly):
    return {"name": name, "exactly": {"deviceClassName": "gpu", **exactly}}


def claim(name, *requests, constraints=(), **exactly):
    devices = {"requests": list(requests) or [request(**exactly)], "constraints": list(constraints)}
    return _named("ResourceClaim", name, {"devices": devices}, namespace="default")


def user(name, *claims, requests=None, **spec):
    """A Pod that uses these claims, or the one of its own name."""
    entries = [{"name": f"c{i}", "resourceClaimName": each} for i, each in enumerate(claims or [name])]
    return builders.pod(name, requests, resourceClaims=entries, **spec)


def allocated(live_claim):
    """Its devices as `pool/name`."""
    allocation = live_claim.get("status", {}).get("allocation", {})
    return [f"{each['pool']}/{each['device']}" for each in allocation.get("devices", {}).get("results", [])]


def reserved_for(live_claim):
    return [each["name"] for each in live_claim.get("status", {}).get("reservedFor", [])]


def report(live_claim, **conditions):
    """The status with which a driver reports these conditions of the claim's first device."""
    result = live_claim["status"]["allocation"]["devices"]["results"][0]
    common = {"reason": "Because", "message": "", "lastTransitionTime": "2025-01-01T00:00:00Z"}
    listed = [{"type": name, "status": str(value), **common} for name, value in conditions.items()]
    return {
        "status": {"devices": [{key: result[key] for key in ("driver", "pool", "device")} | {"conditions": listed}]}
    }
