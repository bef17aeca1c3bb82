"""Holds each namespace to its ElasticQuota's max, and lets it take its min back from those that borrowed it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from scheduler.actions.victims import Preemptor
from scheduler.batch.quotas import Quota, Quotas
from scheduler.cache.arrays import Ints
from scheduler.cache.resources import LIMIT
from scheduler.framework.context import Context
from scheduler.framework.diagnosis import Diagnosis
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Hint, Plan
from scheduler.framework.spec import Point
from scheduler.framework.state import CycleState
from scheduler.framework.status import SKIP, Code, Rejections, Status
from scheduler.objects.batch import ELASTIC_QUOTA, ElasticQuota
from scheduler.objects.kinds import DISRUPTION_BUDGET
from scheduler.objects.pod import Pod, share
from scheduler.objects.pod_schema import POD
from scheduler.objects.quantity import format_amount
from scheduler.rules.args import DefaultPreemptionArgs


class CapacityScheduling(Preemptor):
    Args = DefaultPreemptionArgs

    def __init__(self, args: DefaultPreemptionArgs, context: Context) -> None:
        super().__init__(args, context)
        self._quotas = self.cluster.share(Quotas)

    def hints(self) -> Iterable[Hint]:
        yield Hint(ELASTIC_QUOTA, test=_limits_changed)
        yield Hint(POD, test=self._may_help)
        if self.args.never_violate_disruption_budgets:
            yield Hint(DISRUPTION_BUDGET)

    def _may_help(self, pod: Pod, old: Pod | None, new: Pod | None) -> bool:
        """Its own team uses less, or another has borrowed what it might take."""
        if old is not None and old.namespace == pod.namespace:
            return new is None or new.demand != old.demand
        if new is None or old is not None or new.namespace == pod.namespace:
            return False
        may_take = new.priority < pod.priority or self._quotas.is_within_min(pod, ())
        return may_take and self._quotas.is_borrowing(new.namespace)

    def _excess(self, quota: Quota, pod: Pod) -> Iterator[tuple[str, int]]:
        """Each resource of which the Pod would pass the max, and by how much."""
        promised = [other for other in self.cluster.rivals_of(pod) if other.namespace == pod.namespace]
        for resource, most in quota.max.items():
            wanted = self._quotas.used(pod.namespace, resource) + sum(share(p, resource) for p in (pod, *promised))
            if share(pod, resource) and wanted > most:
                yield resource, wanted - most

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        quota = self._quotas.by_namespace.get(pod.namespace)
        if quota is None or not (excess := dict(self._excess(quota, pod))):
            return SKIP
        state[self] = excess
        reasons = []
        for resource, over in excess.items():
            own, most = share(pod, resource), quota.max[resource]
            taken, needed, limit = (format_amount(resource, each) for each in (most + over - own, own, most))
            reasons.append(
                f"ElasticQuota {quota.name} has {taken} of its max {limit} {resource} in use, and it needs {needed}"
            )
        hopeless = any(share(pod, resource) > quota.max[resource] for resource in excess)
        return Status(Code.UNRESOLVABLE if hopeless else Code.UNSCHEDULABLE, tuple(reasons))

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections | None:
        """Only in preemption, for a Pod over its max: would the victims of its own team bring it under?"""
        over = np.zeros(len(nodes), dtype=np.bool_)
        for resource, excess in state[self].items():
            over |= self._freed(pod.namespace, resource, nodes) < min(excess, LIMIT)
        return Rejections.where(over, Status.unschedulable("node(s) would leave the ElasticQuota over its max"))

    def _freed(self, namespace: str, resource: str, nodes: Nodes) -> Ints | int:
        if nodes.delta is None:
            return 0
        removals = nodes.delta.removals()
        change = removals.total((self, resource), lambda p: min(share(p, resource), LIMIT) * (p.namespace == namespace))
        freed: Ints = -change[nodes.index]
        return freed

    def post_filter(self, state: CycleState, pod: Pod, diagnosis: Diagnosis) -> Plan | None:
        """Both plugins make the same search, which knows of quotas, so one of them is enough."""
        if "DefaultPreemption" in self.context.spec.plugins[Point.POST_FILTER]:
            return None
        return self.search(state, pod).plan(diagnosis)


def _limits_changed(pod: Pod, old: ElasticQuota | None, new: ElasticQuota | None) -> bool:
    return old is None or new is None or old.spec != new.spec
