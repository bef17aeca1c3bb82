"""What the PV controller and a provisioner would do with a new claim that does not wait for its Pod."""

from __future__ import annotations

from scheduler.cache.cluster import Cluster
from scheduler.objects.quantity import amount
from scheduler.objects.volumes import STORAGE_CLASS, VOLUME
from scheduler.scene.defaults import Obj


def bind_at_once(claim: Obj, cluster: Cluster, classes: list[Obj], taken: set[str]) -> Obj | None:
    """Binds the claim in place if it can be. Returns the volume that was made up for it, if one was."""
    meta, spec, made = claim["metadata"], claim["spec"], None
    class_name = spec.get("storageClassName", "")
    known = cluster.store(STORAGE_CLASS).get(class_name)
    if not spec.get("volumeName"):
        if known is not None and known.waits_for_consumer:
            return None
        size = spec.get("resources", {}).get("requests", {}).get("storage", 0)
        free = [
            volume
            for volume in cluster.store(VOLUME).values()
            if volume.class_name == class_name and volume.spec.claim_ref is None and volume.key not in taken
            if volume.size >= amount("storage", size)
        ]
        whole = next((each for each in classes if each["metadata"]["name"] == class_name), {})
        if free:
            spec["volumeName"] = min(free, key=lambda volume: volume.size).key
        elif whole.get("provisioner", "").endswith("/no-provisioner") or not whole:
            return None
        else:
            spec["volumeName"] = name = f"new-{meta['namespace']}-{meta['name']}"
            source = {"csi": {"driver": whole.get("provisioner", ""), "volumeHandle": name}}
            made = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": source}
    taken.add(spec["volumeName"])
    meta["annotations"] = meta.get("annotations", {}) | {"pv.kubernetes.io/bind-completed": "yes"}
    return made
