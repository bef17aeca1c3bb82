"""Says of each Pod that the followed scheduler evicts whether Berth would have, on the cluster before that eviction."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec

from scheduler.actions.trial import Steps
from scheduler.engine.engine import Engine
from scheduler.engine.queued import Member, Queued
from scheduler.formats.records import ShadowRecord, Verdict
from scheduler.objects.pod import CRITICAL_PRIORITY, Pod
from scheduler.shadow.journal import Journal
from scheduler.shadow.verdicts import MOST_NAMES, Verdicts
from scheduler.shadow.what_if import WhatIf, leaving_for, nodes_of

_PREEMPTION_SECONDS = 10.0
"""For all the victims of one preemption to be marked."""


@dataclass(slots=True)
class _Plan:
    """Berth's for one job, made at the first eviction: after that, the room which it lacked is on its way."""

    until: float
    actual_nodes: set[str] = field(default_factory=set)
    """Where the followed scheduler has evicted for it."""
    nodes: list[str] = field(default_factory=list)
    victims: dict[str, str] = field(default_factory=dict)
    """Their keys by UID."""
    matched: set[str] = field(default_factory=set)
    """Those of them that stand against a real victim."""
    problem: str = ""
    """Why it may have no nodes for want of an answer."""


class Victims:
    def __init__(self, engine: Engine, journal: Journal, verdicts: Verdicts) -> None:
        self._members, self._journal, self._verdicts = engine.queue.members, journal, verdicts
        self._cluster = engine.cluster
        self.plans: dict[str, _Plan] = {}
        """By the key of a Pod or gang."""

    def forget_old(self, now: float) -> None:
        self.plans = {key: plan for key, plan in self.plans.items() if plan.until > now}

    def compare(self, what_if: WhatIf, victim: Pod, now: float) -> Steps[ShadowRecord]:
        """No victim names its preemptor. That is a Pod nominated to its node, or else it may be any that waits."""
        self.forget_old(now)
        node_name, waiting = victim.node_name, [each for each in self._members.values() if each.unit is not None]
        nominees = [each for each in waiting if self._nominated_node(each) == node_name]
        keys = [key for key, plan in self.plans.items() if node_name in plan.actual_nodes]
        is_known = bool(nominees or keys)
        units = {each.unit for each in (nominees if is_known else waiting) if each.unit is not None}
        in_order = sorted(units, key=lambda unit: (unit.rank, unit.turn))
        yield from self._plan(what_if, [unit for unit in in_order if unit.key not in self.plans], now)
        keys = [unit.key for unit in in_order] or keys
        for key in keys if is_known else ():
            self.plans[key].actual_nodes.add(node_name)

        def record(verdict: Verdict, key: str, victims: list[str]) -> ShadowRecord:
            nodes = self.plans[key].nodes if key else []
            return self._verdicts.draft(verdict, victim, preemptor=key, berth_nodes=nodes, berth_victims=victims)

        for key, plan in self.plans.items():
            if victim.uid in plan.victims:
                plan.matched.add(victim.uid)
                return record(Verdict.EVICTED_TOO, key, [])
        for key in keys:
            plan = self.plans[key]
            for uid, instead in plan.victims.items():
                if uid not in plan.matched and uid not in self._journal.evicted:
                    plan.matched.add(uid)
                    return record(Verdict.OTHER_VICTIM, key, [instead])
        if problem := next(filter(None, (self.plans[key].problem for key in keys)), ""):
            return self._verdicts.draft(Verdict.NOT_COMPARED, victim, message=problem)
        if not is_known:
            return record(Verdict.SPARED, "", [])
        return record(Verdict.SPARED, keys[0], list(self.plans[keys[0]].victims.values())[:MOST_NAMES])

    def _nominated_node(self, member: Member) -> str:
        seen = self._journal.seen.get(member.pod.uid)
        return seen.nominated_node if seen else ""

    def _plan(self, what_if: WhatIf, units: list[Queued], now: float) -> Steps[None]:
        found = (yield from what_if.in_turn(units, list(self._spoken_for()))) if units else {}
        for unit in units:
            plan = self.plans[unit.key] = _Plan(now + _PREEMPTION_SECONDS)
            if (proposal := found.get(unit)) is not None:
                plan.nodes = sorted(set(nodes_of(proposal).values()))[:MOST_NAMES]
                plan.victims = {pod.uid: pod.key for pod in leaving_for(proposal)}
            else:
                plan.problem = what_if.undecided

    def _spoken_for(self) -> Iterator[Pod]:
        """By the preemptions under way: Berth's own victims, and the real room, whose nomination may come later."""
        cluster = self._cluster
        for uid in {uid for plan in self.plans.values() for uid in plan.victims} & cluster.pods.keys():
            yield msgspec.structs.replace(cluster.pods[uid], priority=CRITICAL_PRIORITY)
        for member in self._members.values():
            plan, node_name = member.unit and self.plans.get(member.unit.key), self._nominated_node(member)
            if plan and node_name in plan.actual_nodes and node_name != cluster.holds.node_of(member.pod.uid):
                yield msgspec.structs.replace(member.pod, node_name=node_name, priority=CRITICAL_PRIORITY)
