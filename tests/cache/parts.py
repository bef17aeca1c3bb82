"""Pods and Nodes as the cache has them, with no engine around it."""

import msgspec

from scheduler.cache.cluster import Cluster
from scheduler.cache.queries import PodQuery
from scheduler.objects.node import NODE, read_node
from scheduler.objects.pod import read_pod
from scheduler.objects.pod_schema import POD
from scheduler.objects.selectors import Selector
from scheduler.sandbox import builders

WEB = PodQuery(None, Selector.of({"app": "web"}))


def _encoded(obj, **meta):
    obj["metadata"] |= {"uid": obj["metadata"]["name"], **meta}
    return msgspec.json.encode(obj)


def pod(name, on, requests=None, labels=None, terminating=False, **spec):
    leaving = {"deletionTimestamp": "2026-01-01T00:00:00Z"} if terminating else {}
    raw = _encoded(builders.pod(name, requests, labels, nodeName=on, **spec), **leaving)
    return read_pod(POD.decode(raw), raw)


def node(name, allocatable=None, labels=None, images=None):
    obj = builders.node(name, allocatable, labels)
    obj["status"]["images"] = [{"names": [image], "sizeBytes": size} for image, size in (images or {}).items()]
    raw = _encoded(obj)
    return read_node(NODE.decode(raw), raw)


def cluster_of(nodes, *pods):
    cluster = Cluster()
    for each in nodes:
        cluster.set_node(node(each) if isinstance(each, str) else each)
    for each in pods:
        cluster.set_pod(each)
    return cluster
