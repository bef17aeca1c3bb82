"""Holds each team to its quota's max, and lets it take its min back from those that borrowed it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from scheduler.sdk import (
    CRITICAL_PRIORITY,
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
    is_of_devices,
    share,
)

_SET_ASIDE = Status.unschedulable("node(s) would leave too little for what other Queues are guaranteed")


class _Excess(NamedTuple):
    """Of one resource, over the max of one quota."""

    quota: Any
    teams: list[str]
    """Those that share that max."""
    resource: str
    used: int
    held: int
    promised: int
    needed: int

    @property
    def amount(self) -> int:
        return int(self.used + self.held + self.promised + self.needed - self.quota.max[self.resource])

    def __str__(self) -> str:
        used, most, held, promised, needed = (
            format_amount(self.resource, each)
            for each in (self.used, self.quota.max[self.resource], self.held, self.promised, self.needed)
        )
        more = " with its teams" if self.teams[1:] else ""
        more += f", {held} more is held for nominated Pods" if self.held else ""
        more += f", {promised} more is kept for jobs' minResources" if self.promised else ""
        return f"{self.quota.title} has {used} of its max {most} {self.resource} in use{more}, and it needs {needed}"


class CapacityScheduling(Preemptor):
    _admits_by_amounts = True

    class Args(Preemptor.Args):  # type: ignore[misc]
        write_status: bool = True

    def setup(self) -> None:
        self._quotas, self._promises = self.quotas(), self.promises()
        self._quotas.writes_status &= self.args.write_status

    def admit(self, unit: Unit) -> Status | None:
        if self._quotas.of(unit.team) is None:
            return self._leave_guarantees(unit)
        # As a whole, or a gang's first members would reclaim room for the others to borrow.
        within = self._within_min(unit.team, most := self._wanted(unit, largest=True), count_holds=True)
        least = most if unit.minimum >= len(unit.members) else self._wanted(unit, largest=False)
        if not (excesses := self._excesses(unit.lead, least)):
            if (refusal := self._leave_guarantees(unit)) is not None:
                return refusal.but_guaranteed(*within) if within else refusal
            return Status.guaranteed(*within) if within else None
        if any(each.needed > each.quota.max[each.resource] for each in excesses):
            return Status.unresolvable(*map(str, excesses)).over_quota()
        # The nearest cap first: what its own team frees counts under every ancestor's too.
        nearest, lacking = set(excesses[0].teams), (e.resource for e in excesses if e.quota is excesses[0].quota)
        refusal = Status.short_of(lacking, lambda pod: pod.team in nearest, *map(str, excesses)).over_quota()
        return refusal.but_guaranteed(*within) if within else refusal

    def _leave_guarantees(self, unit: Unit) -> Status | None:
        if not (self._quotas.sets_aside and (short := self._beyond_lending(unit.lead, self._wanted(unit, False)))):
            return None
        kept = ", ".join(f"{format_amount(r, self._quotas.set_aside(unit.team, r))} {r}" for r in short)
        return Status.short_of(short, lambda pod: True, f"too little is free beside the {kept} that Queues set aside")

    def _beyond_lending(self, pod: Pod, wanted: Mapping[str, int]) -> dict[str, int]:
        """By resource, how much of it would come from other teams' guarantees."""
        quotas, short = self._quotas, {}
        if not quotas.sets_aside or pod.priority >= CRITICAL_PRIORITY:
            return {}
        own, nodes = quotas.of(pod.team), self.nodes(pod)
        for resource, amount in wanted.items():
            is_its_own = own and quotas.used_below(pod.team, resource) + amount <= own.set_aside.get(resource, 0)
            if (
                amount
                and not (is_its_own or is_of_devices(resource))
                and (kept := quotas.set_aside(pod.team, resource))
            ):
                short[resource] = amount + kept - quotas.free(resource, nodes)
        return {resource: amount for resource, amount in short.items() if amount > 0}

    def _wanted(self, unit: Unit, largest: bool) -> Mapping[str, int]:
        """With the rest of its minResources."""
        wanted, gang = self._quotas.unplaced(unit, largest), unit.gang
        if gang is not None and gang.min_resources:
            wanted |= self._promises.outstanding(gang)
        return wanted

    def _excesses(self, pod: Pod, wanted: Mapping[str, int]) -> list[_Excess]:
        """Where so much more would pass the max of the Pod's team, or of an ancestor."""
        quotas, found = self._quotas, []
        promises = [each for each in self._promises.before(pod) if each.has_begun]
        for quota, teams in quotas.caps(pod.team):
            kept = [each for each in promises if each.member.team in teams]
            for resource in quota.max:
                if needed := wanted.get(resource, 0):
                    used = held = 0
                    for team in teams:
                        used, held = used + quotas.used(team, resource), held + quotas.held(team, resource, pod)
                    promised = sum([each.amounts.get(resource, 0) for each in kept])
                    if used + held + promised + needed > quota.max[resource]:
                        found.append(_Excess(quota, teams, resource, used, held, promised, needed))
                        if promised:
                            self.call_at(min(each.until for each in kept), self.wake)
        return found

    def _within_min(self, team: str, wanted: Mapping[str, int], count_holds: bool = False) -> list[str]:
        """Each resource is judged by itself, so that to borrow one does not forfeit another."""
        quotas, quota = self._quotas, self._quotas.of(team)
        return [
            resource
            for resource, least in (quota.min.items() if quota else ())
            if (amount := wanted.get(resource))
            and amount + quotas.used(team, resource) + (count_holds and quotas.held(team, resource)) <= least
        ]

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        if self._quotas.of(pod.team) is None and not self._quotas.sets_aside:
            return Status.skip()
        wanted = self._quotas.requested([pod])
        state[self] = self._excesses(pod, wanted), self._beyond_lending(pod, wanted)
        return None if any(state[self]) else Status.skip()

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections | None:
        """For a Pod over a max: would the victims that count towards that bring it under?"""

        def freed(excess: _Excess, victim: Pod) -> int:
            return self._quotas.share(victim, excess.resource) if victim.team in excess.teams else 0

        (excesses, short), checks = state[self], []
        for each in excesses:
            over = Status.unschedulable(f"node(s) would leave the {each.quota.kind} over its max")
            checks.append(
                (nodes.freed((self, each.quota.name, each.resource), partial(freed, each)) < each.amount, over)
            )
        for resource, amount in short.items():
            lent = nodes.freed((self, resource), partial(share, resource=resource))
            checks.append((lent < min(amount, 2**62), _SET_ASIDE))
        return Rejections.first_of(checks)

    def may_evict(self, unit: Unit, pods: list[Pod], lacking: Sequence[str] | None) -> list[Pod]:
        """Of another team it takes no more than that team has borrowed, counting a Pod that is partly borrowed."""
        team, priority = unit.team, unit.priority
        if lacking is None or priority >= CRITICAL_PRIORITY:  # A gang goes whole.
            return pods
        own = self._quotas.of(team)
        listed = [r for r in lacking if own and r in own.min] if self.name in unit.guaranteed_by else []
        guaranteed = listed if unit.guaranteed_in.issuperset(listed) else []
        owed = bool(unit.guaranteed_by - {self.name})  # By another policy, which counts as a higher priority does.
        borrowed: dict[str, Counter[str]] = {}
        found = []
        for other in pods:
            lower, theirs = owed or other.priority < priority, self._quotas.of(other.team)
            if theirs is None or other.team == team or not (lower or guaranteed):
                may_go = lower
            elif self.is_leaving(other):
                may_go = True
            elif other.team not in borrowed and not self._quotas.is_reclaimable(other.team, team):
                may_go = False
            else:
                if other.team not in borrowed:
                    borrowed[other.team] = self._quotas.borrowed(other.team)
                over = borrowed[other.team]
                amounts = self._quotas.requested([other])
                if contested := [r for r in lacking if amounts[r] and (r in theirs.min or r in guaranteed)]:
                    may_go = all(over[r] > 0 for r in contested)
                else:
                    may_go = lower and all(over[r] > 0 for r in theirs.min if amounts[r])
                if may_go:
                    over.subtract(amounts)
            if may_go:
                found.append(other)
        return found

    def hints(self) -> Iterable[Hint]:
        yield from super().hints()
        yield from self._promises.hints()
        yield from self._quotas.hints()
        yield Hint(POD, test=self._pod_may_help)
        yield Hint(NODE, Action.UPDATE, self._node_may_help)

    def may_have_victims(self, pod: Pod) -> bool:
        quota = self._quotas.of(pod.team)
        return bool(quota and any(quota.min.values())) or super().may_have_victims(pod)

    def _node_may_help(self, pod: Pod, old: Any, new: Any) -> bool:
        return self._quotas.sets_aside or self._may_reclaim_on(pod, new.name)

    def _pod_may_help(self, pod: Pod, old: Pod | None, new: Pod | None) -> bool:
        """Another team has borrowed what it might take, its own team uses less, or room has freed beside a borrower."""
        if old is None:
            return new is not None and (self._may_take(pod, new) or self._exposes_more(pod, new))
        if (
            new is not None
            and (new.requests, new.team) == (old.requests, old.team)
            and not (new.terminating and self._promises.is_of(old))
        ):
            return False
        if self._quotas.sets_aside and any(share(old, r) and self._quotas.set_aside(pod.team, r) for r in pod.requests):
            return True
        caps = [quota for quota, teams in self._quotas.caps(pod.team) if old.team in teams]
        limited = {r for quota in caps for r in (*quota.min, *quota.max)}
        if limited and (old.resource_claims or self._promises.is_of(old) or self._promises.is_of(pod)):
            return True
        if any(share(old, r) and share(pod, r) for r in limited) and self._gains_quota_by(pod, old, caps):
            return True
        return self._may_reclaim_on(pod, old.node_name)

    def _gains_quota_by(self, pod: Pod, old: Pod, caps: list[Any]) -> bool:
        """It is within a min now, or was over a max. One member cannot tell the second for its gang."""
        if pod.resource_claims or self._may_be_owed(pod):
            return True
        if pod.group:
            return any(share(old, r) and share(pod, r) for quota in caps for r in quota.max)
        return bool(self._excesses(pod, self._quotas.requested([pod, old])))

    def _exposes_more(self, pod: Pod, new: Pod) -> bool:
        """What a team borrows exposes as much of its other Pods, which helps until that is all that the Pod needs."""
        theirs = self._quotas.of(new.team) if new.team != pod.team else None
        return any(
            least and 0 < self._quotas.used(new.team, r) - least < share(new, r) + share(pod, r)
            for r, least in (theirs.min.items() if theirs else ())
            if share(new, r)
        )

    def _may_reclaim_on(self, pod: Pod, node_name: str) -> bool:
        return self._may_be_owed(pod) and any(self._may_take(pod, other) for other in self.pods_on(node_name))

    def _may_be_owed(self, pod: Pod) -> bool:
        quota = self._quotas.of(pod.team)
        return bool(quota and quota.min and self._within_min(pod.team, self._quotas.requested([pod])))

    def _may_take(self, pod: Pod, other: Pod) -> bool:
        quotas = self._quotas
        if other.team == pod.team or (theirs := quotas.of(other.team)) is None:
            return False
        if not (other.priority < pod.priority or self._may_be_owed(pod)):
            return False
        return any(quotas.used(other.team, r) > theirs.min.get(r, 0) for r in (*theirs.min, *other.requests))
