"""The version of Kubernetes that a snapshot was taken of. Its Nodes carry it, since a List has no annotations."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from scheduler.framework.gates import minor_of
from scheduler.objects.meta import Kind, Object
from scheduler.scene.manifests import Item

VERSION_ANNOTATION = "berth/kubernetes-version"
_ANY_NODE = Kind("v1", "Node", "nodes", Object)


def recorded_minor(items: Iterable[Item], note: Callable[[str], None]) -> int | None:
    """That of the first Node which has one."""
    for item in items:
        if item.kind != "Node" or VERSION_ANNOTATION.encode() not in bytes(item.raw):
            continue
        try:
            if (text := _ANY_NODE.decode(item.raw).metadata.annotations.get(VERSION_ANNOTATION)) is not None:
                return minor_of(text)
        except (ValueError, RecursionError) as error:
            note(f"{item.where()}: {VERSION_ANNOTATION} is ignored: {error}")
            return None
    return None
