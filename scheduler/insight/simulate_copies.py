"""New nodes like one that is there."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import count, islice
from typing import Any

import msgspec

from scheduler.actions.nearby import topology_of
from scheduler.batch.gangs import gangs_of
from scheduler.cache.cluster import Cluster
from scheduler.cache.store import Store
from scheduler.formats.nearest import did_you_mean
from scheduler.insight.simulate_answer import JoinedDomain
from scheduler.objects.devices import RESOURCE_SLICES, ResourceSlice
from scheduler.objects.meta import ObjectMeta
from scheduler.objects.node import Node
from scheduler.objects.pod import Pod
from scheduler.rules.default_spread import HOSTNAME
from scheduler.scene.manifests import InsightError
from scheduler.scene.scene import Scene

_ZONE = "topology.kubernetes.io/zone"
_NAMING_A_NODE = ("hostname", "/node", "nodename")
"""The ends of such keys, which CSI drivers and distributions set."""


def node_named(scene: Scene, name: str) -> Node:
    if (node := scene.cluster.node(name)) is None:
        raise InsightError(f"there is no node {name}{did_you_mean(name, list(scene.cluster.row_of)[:5000])}")
    return node


def daemons_of(scene: Scene, node: Node) -> list[Pod]:
    return [pod for pod in scene.cluster.pods_on[scene.cluster.row_of[node.name]].values() if pod.stays_put]


def _labels_of_its_own(node: Node) -> list[str]:
    names = node.name, node.labels.get(HOSTNAME)
    return [HOSTNAME, *(key for key, value in node.labels.items() if key.endswith(_NAMING_A_NODE) and value in names)]


def slices_by_node(cluster: Cluster) -> dict[str, list[ResourceSlice]]:
    """The ResourceSlices of the devices that are in a node."""
    found: dict[str, list[ResourceSlice]] = {}
    for each in cluster.stores[RESOURCE_SLICES].values() if RESOURCE_SLICES in cluster.stores else ():
        found.setdefault(each.spec.node_name, []).append(each)
    return found


def _slice_on(node_name: str, model: ResourceSlice) -> ResourceSlice:
    name, pool = f"{node_name}/{model.metadata.name}", f"{node_name}/{model.spec.pool.name}"
    spec = msgspec.structs.replace(
        model.spec, node_name=node_name, pool=msgspec.structs.replace(model.spec.pool, name=pool)
    )
    return msgspec.structs.replace(model, metadata=ObjectMeta(name=name, uid=name), spec=spec)


def add_copies(
    scene: Scene, like: Node, number: int, put: Callable[[Store[Any], Any], object] = Store.put
) -> list[str]:
    """Each with the daemons and devices of its model, and without its local volumes. Returns their names."""
    slices = slices_by_node(scene.cluster).get(like.name, [])
    cluster, daemons, own = scene.cluster, daemons_of(scene, like), _labels_of_its_own(like)
    taints = tuple(taint for taint in like.taints if not taint.key.startswith("node.kubernetes.io/"))
    names = list(islice((name for i in count(1) if (name := f"{like.name}-new-{i}") not in cluster.row_of), number))
    for name in names:
        labels = like.labels | dict.fromkeys(own, name)
        cluster.set_node(
            msgspec.structs.replace(
                like, name=name, uid=name, labels=labels, taints=taints, unschedulable=False, images={}
            )
        )
        if (raw := cluster.raw_nodes.get(like.name)) is not None:  # Extenders are sent whole Nodes.
            whole = msgspec.json.decode(raw)
            whole["metadata"] |= {"name": name, "uid": name, "labels": labels}
            whole["spec"] = whole.get("spec", {}) | {"taints": taints, "unschedulable": False}
            cluster.raw_nodes[name] = msgspec.json.encode(whole)
        for pod in daemons:
            cluster.set_pod(msgspec.structs.replace(pod, uid=f"{pod.uid}/{name}", node_name=name))
        for each in slices:
            put(cluster.stores[RESOURCE_SLICES], _slice_on(name, each))
    return names


def joined_domains(scene: Scene, like: Node, copies: Collection[str], pods: Iterable[Pod]) -> list[JoinedDomain]:
    """For the zone, and for each label by which the Pods must or would like to be near or apart."""
    keys = {*_topology_keys(scene, pods), *like.labels.keys() & {_ZONE}} - set(_labels_of_its_own(like))
    new = set(copies)
    old = [node for node in scene.cluster.node_by_uid.values() if node.name not in new]
    domains = []
    for key in sorted(keys):
        sizes, value = Counter(node.labels[key] for node in old if key in node.labels), like.labels.get(key)
        nodes = 0 if value is None else sizes[value] + len(new)
        domains.append(JoinedDomain(label=key, value=value, nodes=nodes, largest_before=max(sizes.values(), default=0)))
    return domains


def _topology_keys(scene: Scene, pods: Iterable[Pod]) -> Iterator[str]:
    gangs = gangs_of(scene.cluster)
    for pod in {(pod.group, pod.constraints): pod for pod in pods}.values():
        for levels in topology_of(scene.profile_of(pod), gangs.of(pod) if gangs else None):
            yield from levels
        yield from (term.topology_key for term in (*pod.constraints.affinity, *pod.constraints.anti_affinity))
        yield from (spread.topology_key for spread in pod.constraints.spread)
