"""Starts the Pods of a PodGroup together, the oldest gang first."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from scheduler import sdk
from scheduler.sdk import NODE, POD, Action, CycleState, Hint, Nodes, Plugin, Pod, Rejections, Status, Unit


class Coscheduling(Plugin):
    class Args(sdk.Args):
        permit_waiting_time_seconds: int = 60
        pod_group_backoff_seconds: int = 0
        pod_group_reject_percentage: int = 10
        """Accepted and without effect: a gang that does not fit holds nothing that could be rejected."""

        def problems(self) -> Iterable[tuple[str, str]]:
            if self.permit_waiting_time_seconds < 0:
                yield "permitWaitingTimeSeconds", "must be 0 or more"
            if self.pod_group_backoff_seconds < 0:
                yield "podGroupBackoffSeconds", "must be 0 or more"

    def setup(self) -> None:
        self._gangs = self.gather_gangs(
            self.args.permit_waiting_time_seconds or 60, self.args.pod_group_backoff_seconds
        )
        self._epoch = self.wall() - self.now()

    def hints(self) -> Iterable[Hint]:
        """The queue itself follows a gang's PodGroup and members. These are for its minResources and its domain."""
        return [
            Hint(NODE, Action.UPDATE | Action.DELETE, self._node_may_help),
            Hint(POD, Action.UPDATE | Action.DELETE, self._pod_may_help),
            Hint(
                self._gangs.kind,
                Action.UPDATE,
                lambda pod, old, new: old.metadata.annotations != new.metadata.annotations,
            ),
        ]

    def _node_may_help(self, pod: Pod, old: Any, new: Any) -> bool:
        gang = self._gangs.of(pod)
        return gang is not None and (
            bool(gang.min_resources) or (gang.topology_key in old.labels if new is None else old.labels != new.labels)
        )

    def _pod_may_help(self, pod: Pod, old: Pod, new: Pod | None) -> bool:
        gang = self._gangs.of(pod)
        return gang is not None and (
            any(sdk.share(old, resource) for resource in gang.min_resources) or self._gangs.of(old) is gang
        )

    def order(self, unit: Unit) -> tuple[float, ...]:
        """A gang that is only partly placed wastes what it holds, so its rest goes before everything."""
        gang, arrived = unit.gang or self._gangs.of(unit.lead), self._epoch + unit.queued_at
        begun = unit.gang is not None and bool(self._gangs.placed(unit.gang))
        return not begun, -unit.priority, (gang.created if gang else 0) or arrived, arrived

    def admit(self, unit: Unit) -> Status | None:
        """minResources must be free in the whole cluster, together with what the placed members hold."""
        if unit.gang is None:
            return None
        for resource, least in unit.gang.min_resources.items():
            free = sum(self.nodes().free(resource).clip(0).tolist())
            free += sum(sdk.share(pod, resource) for pod in self._gangs.placed(unit.gang).values())
            if free < least:
                wanted, there = sdk.format_amount(resource, least), sdk.format_amount(resource, free)
                return Status.unschedulable(
                    f"it needs {wanted} {resource} for its minResources, and the cluster has {there} free"
                )
        return None

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        if (gang := self._gangs.of(pod)) is None or (domain := self._gangs.domain(gang)) is None:
            return Status.skip()
        state[self] = gang.topology_key, domain
        return None

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections | None:
        key, domain = state[self]
        elsewhere = Status.unresolvable(f"node(s) were outside the gang's {key}={domain}")
        return Rejections.where(~nodes.has_label(key, domain), elsewhere)
