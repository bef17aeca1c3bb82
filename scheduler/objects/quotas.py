"""The ElasticQuota of kubernetes-sigs/scheduler-plugins, and lists of resources as quotas and PodGroups have them."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import suppress

import msgspec

from scheduler.objects.meta import Kind, Object, Struct
from scheduler.objects.quantity import Quantity, amount, format_amount

WEIGHT_ANNOTATION, PARENT_ANNOTATION = "berth/weight", "berth/parent"
API_VERSION = "scheduling.x-k8s.io/v1alpha1"


def amounts(quantities: dict[str, Quantity] | None) -> dict[str, int]:
    """Tools write these lists as for a ResourceQuota, whose limits and object counts take no room."""
    names = {name: name.removeprefix("requests.") for name in quantities or ()}
    return {
        names[name]: amount(names[name], quantity)
        for name, quantity in (quantities or {}).items()
        if not name.startswith(("limits.", "count/"))
    }


class _QuotaSpec(Struct):
    min: dict[str, Quantity] | None = None
    max: dict[str, Quantity] | None = None

    def __post_init__(self) -> None:
        amounts(self.min)  # What is no quantity makes the object unreadable, here and not in a cycle.
        amounts(self.max)


class ElasticQuota(Object):
    spec: _QuotaSpec = msgspec.field(default_factory=_QuotaSpec)
    status: dict[str, object] = msgspec.field(default_factory=dict)

    def wanted_status(self, limited: Collection[str], used: Callable[[str], int]) -> dict[str, object]:
        """What another writer has put there stays if it is right, in its spelling and for resources with no limit."""
        written = written if isinstance(written := self.status.get("used"), dict) else {}
        wanted = {name: format_amount(name, used(name)) for name in (*limited, *filter(used, written))}
        for name in wanted.keys() & written.keys():
            with suppress(ValueError, TypeError):
                if amount(name, written[name]) == used(name):
                    wanted[name] = written[name]
        return {"used": wanted}


ELASTIC_QUOTA = Kind(API_VERSION, "ElasticQuota", "elasticquotas", ElasticQuota, namespaced=True, optional=True)
