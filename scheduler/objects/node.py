"""A Node, cut down to what scheduling reads, so that a heartbeat leaves it equal."""

from __future__ import annotations

import sys
from functools import lru_cache
from typing import Any

import msgspec

from scheduler.objects.kept import NOTHING_MORE, Kept
from scheduler.objects.meta import Kind, Object, Struct
from scheduler.objects.quantity import Quantity, amount
from scheduler.objects.taints import Taint


class _Image(Struct):
    names: tuple[str, ...] | None = None
    size_bytes: int = 0


class _Spec(Struct):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class _Status(Struct):
    allocatable: dict[str, Quantity] = msgspec.field(default_factory=dict)
    images: tuple[_Image, ...] = ()
    declared_features: tuple[str, ...] = ()


class NodeObject(Object):
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)


NODE = Kind("v1", "Node", "nodes", NodeObject)


class Node(msgspec.Struct, gc=False):
    name: str
    uid: str
    labels: dict[str, str]
    annotations: dict[str, str]
    """Only those that a plugin declares."""
    taints: tuple[Taint, ...]
    unschedulable: bool
    allocatable: dict[str, int]
    """Millicores for `cpu`, and whole units for the rest."""
    images: dict[str, int]
    """The size in bytes, under each name of each image."""
    fields: dict[str, Any]
    """Those that a plugin declares, by their dotted paths."""
    declared_features: tuple[str, ...] = ()


@lru_cache(maxsize=1024)
def _amounts(quantities: tuple[tuple[str, Quantity], ...]) -> dict[str, int]:
    """The nodes of a pool share one."""
    return {name: amount(name, quantity) for name, quantity in quantities}


def read_node(obj: NodeObject, raw: bytes | msgspec.Raw, kept: Kept = NOTHING_MORE) -> Node:
    """Raises ValueError for a quantity that is none."""
    meta, intern = obj.metadata, sys.intern
    return Node(
        name=meta.name,
        uid=meta.uid,
        labels=meta.labels,
        annotations=kept.annotations_of(meta.annotations),
        taints=obj.spec.taints,
        unschedulable=obj.spec.unschedulable,
        allocatable=_amounts(tuple(obj.status.allocatable.items())),
        images={intern(name): image.size_bytes for image in obj.status.images for name in image.names or ()},
        fields=kept.fields_of(raw),
        declared_features=obj.status.declared_features,
    )
