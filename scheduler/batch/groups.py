"""The PodGroups of every API that is served, as Gangs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from scheduler.cache.cluster import Cluster
from scheduler.cache.store import Store
from scheduler.objects.groups.ended import ENDED_WITH_LABEL, ended_without_label
from scheduler.objects.groups.gang import Gang, Group
from scheduler.objects.groups.native import NATIVE_GROUPS
from scheduler.objects.groups.scheduler_plugins import POD_GROUP
from scheduler.objects.meta import Kind


class Groups:
    """All APIs share one set of names, so a job keeps its gang when its operator is switched from one to another."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.by_key: dict[str, Gang] = {}
        self.stores: list[Store[Any]] = []
        """Of two PodGroups of one name, that in the earlier holds."""
        self.on_change: list[Callable[[Gang | None, Gang | None], None]] = []
        self._named_without_label: list[Kind[Any]] = []
        self.ended = cluster.store(ENDED_WITH_LABEL), cluster.store(ended_without_label(self._named_without_label))
        for kind in *NATIVE_GROUPS, POD_GROUP:
            self.serve(kind)

    def serve(self, kind: Kind[Any]) -> None:
        self.stores.append(store := self._cluster.store(kind))
        store.listen(self._note)
        if kind is not POD_GROUP:
            self._named_without_label.append(kind)

    def holding(self, key: str) -> Group | None:
        return next((group for store in self.stores if (group := store.get(key)) is not None), None)

    def _note(self, old: Any, new: Any) -> None:
        key = (new or old).key
        before, group = self.by_key.get(key), self.holding(key)
        if group is None:
            del self.by_key[key]
        else:
            self.by_key[key] = group.gang()
        for listener in self.on_change:
            listener(before, self.by_key.get(key))
