"""The spread constraints of a Pod that has none of its own, with a selector from its Services and its owner."""

from __future__ import annotations

from typing import Any

import msgspec

from scheduler.cache.cluster import Cluster
from scheduler.cache.selector_index import SelectorIndex
from scheduler.objects.constraints import Spread, read_spread
from scheduler.objects.kinds import REPLICA_SET, REPLICATION_CONTROLLER, SERVICE, STATEFUL_SET, SelectsByLabels
from scheduler.objects.meta import Kind
from scheduler.objects.pod import Pod
from scheduler.objects.selectors import EVERYTHING, NOTHING, Selector, selector_of
from scheduler.rules.args import PodTopologySpreadArgs

HOSTNAME = "kubernetes.io/hostname"
_SYSTEM = (Spread(HOSTNAME, 3, False, NOTHING), Spread("topology.kubernetes.io/zone", 5, False, NOTHING))
_OWNERS: tuple[Kind[Any], ...] = (REPLICATION_CONTROLLER, REPLICA_SET, STATEFUL_SET)
SOURCES = (SERVICE, *_OWNERS)


class DefaultSpread:
    def __init__(self, args: PodTopologySpreadArgs, cluster: Cluster) -> None:
        self.is_system = args.defaulting_type == "System"
        self.constraints = _SYSTEM if self.is_system else read_spread(msgspec.json.encode(args.default_constraints))
        self._services: dict[str, Selector] = {}
        self._index: SelectorIndex[str] = SelectorIndex()
        if self.constraints:
            self._owners = {(kind.api_version, kind.kind): cluster.store(kind) for kind in _OWNERS}
            cluster.store(SERVICE).listen(self._note_service)

    def _note_service(self, old: SelectsByLabels | None, new: SelectsByLabels | None) -> None:
        if old is not None and self._services.pop(old.key, None) is not None:
            self._index.discard(old.key)
        if new is not None and new.spec.selector:
            selector = self._services[new.key] = Selector.of(new.spec.selector)
            self._index.add(new.key, [new.metadata.namespace], selector)

    def of(self, pod: Pod, required: bool) -> list[Spread]:
        wanted = [each for each in self.constraints if each.required == required]
        if not wanted or not (selector := self._selector(pod)).expressions:
            return []
        return [msgspec.structs.replace(each, selector=selector) for each in wanted]

    def _selector(self, pod: Pod) -> Selector:
        selector = EVERYTHING
        for key in self._index.candidates(pod.namespace, pod.labels):
            if self._services[key].matches(pod.labels):
                selector &= self._services[key]
        if (reference := pod.controller) is not None:
            store = self._owners.get((reference.api_version, reference.kind))
            owner = None if store is None else store.get(f"{pod.namespace}/{reference.name}")
            if owner is not None and (own := owner.spec.selector) is not None:
                selector &= Selector.of(own) if isinstance(own, dict) else selector_of(own)
        return selector
