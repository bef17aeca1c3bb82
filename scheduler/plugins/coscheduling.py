"""Starts the Pods of a PodGroup together, the oldest gang first."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from functools import partial
from typing import Any

import numpy as np

from scheduler import sdk
from scheduler.sdk import NODE, POD, Action, CycleState, Hint, Nodes, Plugin, Pod, Rejections, Status, Unit

_RETRY_SECONDS = 30


class Coscheduling(Plugin):
    _admits_by_amounts = True

    class Args(sdk.Args):
        permit_waiting_time_seconds: int = 60
        pod_group_backoff_seconds: int = 0
        pod_group_reject_percentage: int = 10
        """Accepted and without effect: a gang that does not fit holds nothing that could be rejected."""
        broken_gang_grace_seconds: int = 0
        """0 is for ever."""
        preferred_topology: tuple[str, ...] = ()
        replace_volcano: bool = False
        write_status: bool = True

        def problems(self) -> Iterable[tuple[str, str]]:
            yield from self.levels_problems("preferred_topology")
            if self.permit_waiting_time_seconds < 0:
                yield "permitWaitingTimeSeconds", "must be 0 or more"
            if self.pod_group_backoff_seconds < 0:
                yield "podGroupBackoffSeconds", "must be 0 or more"
            if not 0 <= self.broken_gang_grace_seconds < 2**31:
                yield "brokenGangGraceSeconds", "must be 0, for never, or a number of seconds"

    def setup(self) -> None:
        self._gangs = self.gather_gangs(
            self.args.permit_waiting_time_seconds or 60,
            self.args.pod_group_backoff_seconds,
            self.args.preferred_topology,
        )
        self._gangs.writes_status &= self.args.write_status
        self._volcano = self.replace_volcano() if self.args.replace_volcano else None
        self._epoch, self._promises = self.wall() - self.now(), self.promises()
        self._broken: dict[str, float] = {}
        """By gang, when its survivors are to be evicted."""
        if self.args.broken_gang_grace_seconds:
            self._gangs.on_change.append(self._note_change)

    def hints(self) -> Iterable[Hint]:
        """The queue itself follows a gang's PodGroup and members. These are for its minResources and its domain."""
        return [
            *self._promises.hints(),
            Hint(NODE, Action.UPDATE | Action.DELETE, self._node_may_help),
            Hint(POD, Action.UPDATE | Action.DELETE, self._pod_may_help),
            *(Hint(kind, Action.UPDATE, _is_its_group, only_if=_has_new_terms) for kind in self._gangs.kinds),
            *(self._volcano.hints() if self._volcano else ()),
        ]

    def _node_may_help(self, pod: Pod, old: Any, new: Any) -> bool:
        gang = self._gangs.of(pod)
        return bool(self._promises.before(pod)) or (
            gang is not None
            and (
                bool(gang.min_resources)
                or (gang.topology_key in old.labels if new is None else old.labels != new.labels)
            )
        )

    def _pod_may_help(self, pod: Pod, old: Pod, new: Pod | None) -> bool:
        gang = self._gangs.of(pod)
        if self._promises.is_of(old) or self._promises.before(pod):
            return True
        return gang is not None and (
            any(sdk.share(old, resource) for resource in gang.min_resources) or self._gangs.of(old) is gang
        )

    def order(self, unit: Unit) -> tuple[float, ...]:
        """A gang that is only partly placed wastes what it holds, so its rest goes before everything."""
        gang, arrived = unit.gang or self._gangs.of(unit.lead), self._epoch + unit.queued_at
        begun = unit.gang is not None and bool(self._gangs.placed(unit.gang))
        return not begun, -unit.priority, unit.due or (gang.created if gang else 0) or arrived, arrived

    def admit(self, unit: Unit) -> Status | None:
        """minResources must be free on the nodes that it may use, together with what its placed members hold."""
        if self._volcano is not None and (refusal := self._volcano.refusal(unit.lead)):
            return Status.unresolvable(refusal).over_quota()
        if (gang := unit.gang) is None or not (min_resources := self._gangs.min_resources(gang)):
            return None
        nodes, members = self.nodes(unit.lead), {(p.constraints, *p.requests): p for p in unit.pods}.values()
        kept_for = self._promises.before(unit.lead)
        for resource, least in min_resources.items():
            if sdk.is_of_devices(resource):  # Nodes do not list them, so only a quota judges those.
                continue
            usable, taken = self._usable(members, resource, nodes), self._promises.taken(gang, resource)
            kept = self._kept(kept_for, resource, usable, nodes)
            if (free := taken + _total(nodes.free(resource), usable) - kept) >= least:
                continue
            wanted, there = sdk.format_amount(resource, least), sdk.format_amount(resource, max(free, 0))
            where = "the cluster has" if usable.all() else "the nodes that it may use have"
            reason = f"it needs {wanted} {resource} for its minResources, and {where} {there} free"
            reason += " beside what is kept for other jobs'" if kept else ""
            if taken + _total(nodes.allocatable(resource), usable) < least:
                return Status.unresolvable(reason)
            return Status.short_of([resource], partial(self._is_on_a_node_for, members, resource), reason)
        return None

    def _usable(self, members: Iterable[Pod], resource: str, nodes: Nodes) -> Any:
        """Of a resource that no member requests, those to come may go anywhere."""
        masks = [self.may_use(pod, nodes) for pod in members if sdk.share(pod, resource)]
        return np.logical_or.reduce(masks) if masks else np.ones(len(nodes), dtype=np.bool_)

    def _is_on_a_node_for(self, members: Iterable[Pod], resource: str, other: Pod) -> bool:
        wanting = [pod for pod in members if sdk.share(pod, resource)]
        return not wanting or any(self.node_may_be_used(pod, other.node_name) for pod in wanting)

    def _kept(self, promises: list[Any], resource: str, usable: Any, nodes: Nodes) -> int:
        """For other jobs' members to come, which may need any of these nodes."""
        rivals = [
            each
            for alike in _by_nodes(promises, resource)
            if (self._usable([alike[0].member], resource, nodes) & usable).any()
            for each in alike
        ]
        if rivals:
            self.call_at(min(each.until for each in rivals), self.wake)
        return sum(each.amounts[resource] for each in rivals)

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        gang = self._gangs.of(pod)
        domain = self._gangs.domain(gang, self.args.preferred_topology) if gang else {}
        promises = [] if state.guaranteed or state.looks_ahead else self._promises.before(pod)
        if not (domain or promises):
            return Status.skip()
        state[self] = domain, promises
        return None

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections | None:
        (domain, promises), checks = state[self], []
        for key, value in domain.items():
            elsewhere = Status.unresolvable(f"node(s) were outside the gang's {key}={value or ''}")
            checks.append((nodes.has_label(key) if value is None else ~nodes.has_label(key, value), elsewhere))
        everywhere = self.nodes(pod) if promises else nodes
        for resource, amount in pod.requests.items() if promises else ():
            for first, *_ in _by_nodes(promises, resource):
                usable = self._usable([first.member], resource, everywhere)
                spare = _total(everywhere.free(resource), usable) - self._kept(promises, resource, usable, everywhere)
                if spare < amount:
                    freed = nodes.freed((self, resource), partial(_share, resource))
                    short = self._usable([first.member], resource, nodes) & (freed < min(amount - spare, 2**62))
                    reason = f"node(s) had their {resource} kept for the minResources of gang {first.gang.key}"
                    checks.append((short, Status.unschedulable(reason)))
        return Rejections.first_of(checks)

    # Gangs that have lost members

    def _note_change(self, key: str) -> None:
        gangs = self._gangs
        gang = gangs.by_key.get(key)
        lead = next(iter(gangs.placed(gang).values()), None) if gang else None
        is_ours = lead is not None and lead.scheduler_name == self.profile_name
        if gang is None or gang.survives_losses or not is_ours or not gangs.missing(gang) or gangs.is_finishing(gang):
            self._broken.pop(key, None)
        elif key not in self._broken:
            self._broken[key] = self.wall() + self.args.broken_gang_grace_seconds
            self.call_at(self._broken[key], self._evict_survivors)

    def _evict_survivors(self) -> None:
        now = self.wall()
        for key, until in list(self._broken.items()):
            if until <= now and (gang := self._gangs.by_key.get(key)) is not None:
                grace = self.args.broken_gang_grace_seconds
                why = f"gang {key} has had fewer than its {gang.min_member} members for {grace} s"
                self.evict(self._gangs.placed(gang).values(), "GangBroken", why)
            self.call_at(until if until > now else now + _RETRY_SECONDS, self._evict_survivors)


def _has_new_terms(old: Any, new: Any) -> bool:
    return (old.metadata.annotations, old.spec) != (new.metadata.annotations, new.spec)


def _is_its_group(pod: Pod, old: Any, new: Any) -> bool:
    return bool(new.key == pod.group)


def _by_nodes(promises: list[Any], resource: str) -> Iterable[list[Any]]:
    """Those that keep any of the resource, together where they keep it on the same nodes."""
    found: dict[Hashable, list[Any]] = {}
    for each in promises:
        if resource in each.amounts:
            found.setdefault(resource in each.member.requests and each.member.constraints, []).append(each)
    return found.values()


def _total(amounts: Any, usable: Any) -> int:
    """In exact integers, since a column's sum could wrap."""
    return sum(amounts[usable].clip(0).tolist())


def _share(resource: str, pod: Pod) -> int:
    return sdk.share(pod, resource)
