"""Storage objects as dicts for the API, valid by default."""

from scheduler.sandbox.builders import pod

DRIVER = "disk.example.com"
HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
BOUND = {"pv.kubernetes.io/bind-completed": "yes"}

OUT_OF_REACH = "node(s) didn't match PersistentVolume's node affinity"
NO_VOLUME = "node(s) didn't find available persistent volumes to bind"
NO_SPACE = "node(s) did not have enough free storage"
TOO_MANY = "node(s) exceed max volume count"


def term(key, *values, operator="In"):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


def _storage(kind, name, metadata=None, **body):
    return {"apiVersion": "storage.k8s.io/v1", "kind": kind, "metadata": {"name": name, **(metadata or {})}, **body}


def storage_class(name, provisioner=DRIVER, mode="WaitForFirstConsumer", zones=()):
    topologies = [{"matchLabelExpressions": [{"key": ZONE, "values": [zone]}]} for zone in zones]
    return _storage("StorageClass", name, provisioner=provisioner, volumeBindingMode=mode, allowedTopologies=topologies)


LOCAL = storage_class("local", "kubernetes.io/no-provisioner")
LAZY = storage_class("lazy")
TRACKED = _storage("CSIDriver", DRIVER, spec={"storageCapacity": True})


def volume(name, size="10Gi", on=None, terms=(), labels=None, of="local", phase="Available", source=None, **spec):
    """Of the class `of`, for the node `on` or those that `terms` select."""
    terms = [term(HOST, on)] if on else list(terms)
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": name, "labels": labels or {}},
        "spec": {
            "storageClassName": of,
            "capacity": {"storage": size},
            "accessModes": ["ReadWriteOnce"],
            **(source or {"csi": {"driver": DRIVER, "volumeHandle": name}}),
            **({"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}} if terms else {}),
            **spec,
        },
        "status": {"phase": phase},
    }


def claim(name, size="10Gi", of="local", annotations=None, **spec):
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": name, "namespace": "default", "annotations": annotations or {}},
        "spec": {
            "storageClassName": of,
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": size}},
            **spec,
        },
    }


def reference(name, **more):
    return {"namespace": "default", "name": name, **more}


def bound(name, mode="ReadWriteOnce", **options):
    """The volume `pv-NAME` and the claim `NAME`, bound to each other."""
    return (
        volume(f"pv-{name}", phase="Bound", claimRef=reference(name), accessModes=[mode], **options),
        claim(name, annotations=BOUND, volumeName=f"pv-{name}", accessModes=[mode]),
    )


def user(name, *mounts, **spec):
    """A Pod that mounts claims, given by name, and volume sources."""
    sources = [{"persistentVolumeClaim": {"claimName": each}} if isinstance(each, str) else each for each in mounts]
    return pod(name, volumes=[{"name": f"v{number}", **source} for number, source in enumerate(sources)], **spec)


def csi_node(name, count=None, driver=DRIVER, migrated=""):
    annotations = {"storage.alpha.kubernetes.io/migrated-plugins": migrated} if migrated else {}
    listed = {"name": driver, "nodeID": name, **({} if count is None else {"allocatable": {"count": count}})}
    return _storage("CSINode", name, {"annotations": annotations}, spec={"drivers": [listed]})


def capacity(name, size, on=None, of="lazy", **fields):
    topology = {"nodeTopology": {"matchLabels": {HOST: on}}} if on else {}
    sized = {"capacity": size} if size else {}
    return _storage(
        "CSIStorageCapacity", name, {"namespace": "default"}, storageClassName=of, **topology, **sized, **fields
    )


def attachment(volume_name, node_name):
    spec = {"attacher": DRIVER, "nodeName": node_name, "source": {"persistentVolumeName": volume_name}}
    return _storage("VolumeAttachment", f"{volume_name}-{node_name}", spec=spec)
