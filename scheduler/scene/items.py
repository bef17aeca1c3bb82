"""What a scene makes of each kind of object, and in which order."""

from __future__ import annotations

import msgspec

from scheduler.objects.meta import Kind, Object
from scheduler.scene.gang_notes import OUTDATED_GROUP
from scheduler.scene.manifests import InsightError, Item
from scheduler.scene.operators.kinds import OPERATORS, why_not_expanded
from scheduler.scene.operators.trainer import RUNTIMES
from scheduler.scene.workloads import GROUPS, KINDS, Workload

REFERENCE_KINDS = (
    Kind("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", Object),
    Kind("node.k8s.io/v1", "RuntimeClass", "runtimeclasses", Object),
    Kind("v1", "LimitRange", "limitranges", Object, namespaced=True),
    Kind("resource.k8s.io/v1", "ResourceClaimTemplate", "resourceclaimtemplates", Object, True, optional=True),
    Kind(
        "coordination.k8s.io/v1", "Lease", "leases", Object, True, field_selector="metadata.namespace!=kube-node-lease"
    ),
    *RUNTIMES,
)
"""What the engine does not read, but admission, workloads and `doctor` do."""
KEPT_WHOLE = {kind.kind for kind in REFERENCE_KINDS} | {"StorageClass"}
NOT_THE_ENGINES = (*REFERENCE_KINDS, OUTDATED_GROUP)


def is_workload(item: Item) -> bool:
    is_built_in = item.kind in KINDS and item.api_version.rpartition("/")[0] in GROUPS
    return is_built_in or (item.api_version, item.kind) in OPERATORS


def turn(item: Item) -> tuple[bool, ...]:
    """What admission consults goes first, and nodes before Pods so that their rows keep the file's order."""
    return item.kind not in KEPT_WHOLE, item.kind not in ("Node", "PersistentVolume")


def applied_turn(item: Item) -> tuple[bool, ...]:
    """A job may depend on a PodGroup that comes after it."""
    return is_workload(item), *turn(item)


def refuse_if_workload(item: Item, is_alone: bool) -> None:
    if reason := why_not_expanded(msgspec.json.decode(item.raw), item.api_version, item.kind, is_alone):
        name = f" {str(item.identity.name)[:253]}" if item.identity.name else ""
        raise InsightError(f"{item.where()}: {item.kind}{name}: {reason}")


def unreadable(item: Item | Workload, error: Exception) -> InsightError:
    cause = str(error) if isinstance(error, ValueError) else f"a field has the wrong shape ({error!r})"
    return InsightError(f"{item.where()}: this {item.kind} cannot be read: {cause}")
