"""Holds each namespace to its ElasticQuota's max, and lets it take its min back from those that borrowed it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from scheduler.sdk import (
    NODE,
    POD,
    Action,
    CycleState,
    Hint,
    Nodes,
    Pod,
    Preemptor,
    Rejections,
    Status,
    Unit,
    format_amount,
    share,
)

_OVER_MAX = Status.unschedulable("node(s) would leave the ElasticQuota over its max")


class CapacityScheduling(Preemptor):
    def setup(self) -> None:
        self._quotas = self.quotas()

    def admit(self, unit: Unit) -> Status | None:
        quotas, namespace = self._quotas, unit.namespace
        if (quota := quotas.of(namespace)) is None:
            return None
        reasons, hopeless = [], False
        for resource in self._excess(unit.lead, unit.least):
            amounts = quotas.used(namespace, resource), quota.max[resource], unit.least(resource)
            used, most, needed, held = (
                format_amount(resource, each) for each in (*amounts, quotas.held(namespace, resource, unit.lead))
            )
            more = f", {held} more is held for nominated Pods" if held != "0" else ""
            reasons.append(
                f"ElasticQuota {quota.name} has {used} of its max {most} {resource} in use{more}, and it needs {needed}"
            )
            hopeless |= amounts[2] > amounts[1]
        if reasons:
            return Status.unresolvable(*reasons) if hopeless else Status.unschedulable(*reasons)
        # As a whole, or a gang's first members would reclaim room for the others to borrow.
        return Status.guaranteed() if self._is_within_min(namespace, unit.most, count_holds=True) else None

    def _excess(self, pod: Pod, wanted: Callable[[str], int]) -> dict[str, int]:
        """By resource, how far that would take the Pod's namespace past its max."""
        quotas, found = self._quotas, {}
        quota = quotas.of(pod.namespace)
        for resource, most in quota.max.items() if quota else ():
            taken = quotas.used(pod.namespace, resource) + quotas.held(pod.namespace, resource, pod)
            if (amount := wanted(resource)) and taken + amount > most:
                found[resource] = taken + amount - most
        return found

    def _is_within_min(self, namespace: str, wanted: Callable[[str], int], count_holds: bool = False) -> bool:
        quotas = self._quotas
        quota = quotas.of(namespace)
        spare = [
            least - amount - quotas.used(namespace, resource) - (count_holds and quotas.held(namespace, resource))
            for resource, least in (quota.min.items() if quota else ())
            if (amount := wanted(resource))
        ]
        return min(spare, default=-1) >= 0

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        if not (excess := self._excess(pod, partial(share, pod))):
            return Status.skip()
        state[self] = excess
        return None

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections | None:
        """For a Pod over its max: would the victims of its own team bring it under?"""

        def freed(resource: str, victim: Pod) -> int:
            return share(victim, resource) if victim.namespace == pod.namespace else 0

        return Rejections.first_of(
            (nodes.freed((self, resource), partial(freed, resource)) < excess, _OVER_MAX)
            for resource, excess in state[self].items()
        )

    def may_evict(self, unit: Unit, pods: list[Pod], lacking: Sequence[str] | None) -> list[Pod]:
        """Of another team it takes no more than that team has borrowed, counting a Pod that is partly borrowed."""
        if lacking is None:  # A gang goes whole.
            return pods
        own = self._quotas.of(unit.namespace)
        guaranteed = own.min if own and self.name in unit.guaranteed_by else {}
        owed = bool(unit.guaranteed_by - {self.name})  # By another policy, which counts as a higher priority does.
        reclaims = any(resource in guaranteed for resource in lacking)
        borrowed: dict[str, Counter[str]] = {}
        found = []
        for other in pods:
            lower, theirs = owed or other.priority < unit.priority, self._quotas.of(other.namespace)
            if theirs is None or other.namespace == unit.namespace or not (lower or reclaims):
                may_go = lower
            elif self.is_leaving(other):
                may_go = True
            else:
                if other.namespace not in borrowed:
                    borrowed[other.namespace] = self._quotas.borrowed(other.namespace)
                over = borrowed[other.namespace]
                if contested := [r for r in lacking if share(other, r) and (r in theirs.min or r in guaranteed)]:
                    may_go = all(over[r] > 0 for r in contested)
                else:
                    may_go = lower and all(over[r] > 0 for r in theirs.min if share(other, r))
                if may_go:
                    over.subtract({**other.requests, "pods": 1})
            if may_go:
                found.append(other)
        return found

    def hints(self) -> Iterable[Hint]:
        yield from super().hints()
        yield Hint(self._quotas.kind, test=lambda pod, old, new: old is None or new is None or old.spec != new.spec)
        yield Hint(POD, test=self._pod_may_help)
        yield Hint(NODE, Action.UPDATE, lambda pod, old, new: self._may_reclaim_on(pod, new.name))

    def _pod_may_help(self, pod: Pod, old: Pod | None, new: Pod | None) -> bool:
        """Another team has borrowed what it might take, its own team uses less, or room has freed beside a borrower."""
        if old is None:
            return new is not None and (self._may_take(pod, new) or self._exposes_more(pod, new))
        if new is not None and new.requests == old.requests:
            return False
        quota = self._quotas.of(pod.namespace)
        limited = quota.min | quota.max if quota and old.namespace == pod.namespace else {}
        return any(share(old, r) and share(pod, r) for r in limited) or self._may_reclaim_on(pod, old.node_name)

    def _exposes_more(self, pod: Pod, new: Pod) -> bool:
        """What a team borrows exposes as much of its other Pods, which helps until that is all that the Pod needs."""
        theirs = self._quotas.of(new.namespace) if new.namespace != pod.namespace else None
        return any(
            least and 0 < self._quotas.used(new.namespace, r) - least < share(new, r) + share(pod, r)
            for r, least in (theirs.min.items() if theirs else ())
            if share(new, r)
        )

    def _may_reclaim_on(self, pod: Pod, node_name: str) -> bool:
        within_min = self._is_within_min(pod.namespace, partial(share, pod))
        return within_min and any(self._may_take(pod, other) for other in self.pods_on(node_name))

    def _may_take(self, pod: Pod, other: Pod) -> bool:
        quotas = self._quotas
        if other.namespace == pod.namespace or (theirs := quotas.of(other.namespace)) is None:
            return False
        borrows = any(quotas.used(other.namespace, r) > theirs.min.get(r, 0) for r in (*theirs.min, *other.requests))
        return borrows and (other.priority < pod.priority or self._is_within_min(pod.namespace, partial(share, pod)))
