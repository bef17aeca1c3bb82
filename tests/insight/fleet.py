"""GPU nodes and jobs for what-ifs and checkups."""

from tests.batch.scenes import pod_group
from tests.harness import node, pod
from tests.insight.scenes import stored

GPU = "nvidia.com/gpu"
OWNER = {"apiVersion": "batch/v1", "kind": "Job", "name": "owner", "uid": "owner", "controller": True}


def gpu_node(name, gpus=8, **labels):
    return node(name, {"cpu": "64", "memory": "512Gi", GPU: str(gpus)}, labels)


def with_meta(obj, **meta):
    return obj | {"metadata": obj["metadata"] | meta}


def worker(name, gpus=8, on="", labels=None, cpu="1", **spec):
    """Stored, and with a controller."""
    made = pod(name, {"cpu": cpu} | ({GPU: str(gpus)} if gpus else {}), labels, **spec)
    made["spec"] |= {"nodeName": on} if on else {}
    return with_meta(stored(made, phase="Running" if on else "Pending"), ownerReferences=[OWNER])


def job(name, count, gpus=8, on=(), least=None, group=None, **spec):
    """Its PodGroup and Pods. The first of those run on these nodes."""
    labels, homes = {"scheduling.x-k8s.io/pod-group": name, "app": name}, [*on, *[""] * count]
    own = pod_group(name, least or count, namespace=spec.get("namespace", "default"), **(group or {}))
    return [stored(own), *(worker(f"{name}-{i}", gpus, homes[i], labels, **spec) for i in range(count))]


def budget(name, app, status=None, **spec):
    made = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name}}
    return made | {"spec": {"selector": {"matchLabels": {"app": app}}, **spec}} | ({"status": status} if status else {})


def lease(name, renewed="2026-01-01T12:00:00Z"):
    """It also tells when a snapshot was taken."""
    spec = {"holderIdentity": "replica-1", "renewTime": renewed, "leaseDurationSeconds": 15}
    return {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": name}, "spec": spec}
