"""Finds the node on which the least harmful evictions make room for a Pod, trying many nodes at once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import ceil

import numpy as np

from scheduler.actions.disruption_budgets import Budgets
from scheduler.batch.gangs import Gangs, gangs_of
from scheduler.batch.quotas import Claim, quotas_of
from scheduler.cache.arrays import Ints, Rows
from scheduler.framework.context import Context
from scheduler.framework.decide import decide
from scheduler.framework.diagnosis import Diagnosis, summary
from scheduler.framework.filtering import delta_of, run_filters_around_rivals
from scheduler.framework.plugin import Plan, Plugin
from scheduler.framework.profile import Profile
from scheduler.framework.state import CycleState
from scheduler.framework.status import PluginError, Status
from scheduler.framework.victims import Candidate
from scheduler.objects.batch import group_of
from scheduler.objects.pod import Pod
from scheduler.rules.args import DefaultPreemptionArgs

NO_VICTIMS = "No preemption victims found for incoming pod"
NOT_HELPFUL = "Preemption is not helpful for scheduling"
PROTECTED = "Preemption would violate a PodDisruptionBudget"
OUTRANKED = "Preemption would break up a gang with members of no lower priority"
_NOT_STARTED = "~"
"""Sorts after every time."""


def importance(pod: Pod) -> tuple[int, str]:
    """The smallest is the most important: the highest priority, then the earliest start."""
    return -pod.priority, pod.started or _NOT_STARTED


@dataclass
class Search:
    """One Pod's search. It honours gangs and quotas if any profile has their plugins."""

    profile: Profile
    state: CycleState
    pod: Pod
    args: DefaultPreemptionArgs
    budgets: Budgets
    may_reclaim: bool = True
    """False for a member of a gang that as a whole would take its team past its min."""
    obstacles: Diagnosis = field(default_factory=lambda: Diagnosis(0))
    """The Filters that still fail with every possible victim gone."""
    reasons: Counter[str] = field(default_factory=Counter)
    """Why other nodes are no candidates."""
    earlier: Sequence[Pod] = ()
    """The victims of its gang's other members, whom the budgets have not counted."""
    enough: int | None = None
    """Candidates, if fewer than the args ask for will do."""

    def __post_init__(self) -> None:
        cluster = self.profile.cluster
        gangs, quotas = gangs_of(cluster), quotas_of(cluster)
        self._gangs = gangs if gangs is not None and gangs.groups.by_key else None
        self._claim = (
            Claim(quotas, cluster, self.pod, self.may_reclaim) if quotas is not None and quotas.by_namespace else None
        )

    def may_have_victims(self, rows: Rows) -> Rows:
        if self._claim is not None and self._claim.entitled:
            return rows
        return rows.where(self.profile.cluster.lowest_priority[rows.index] < self.pod.priority)

    def evictable(self, row: int) -> list[Pod]:
        """In the order in which they are to be spared."""
        priority, there = self.pod.priority, self.profile.cluster.pods_on[row].values()
        pods = sorted(there if self._claim else [p for p in there if p.priority < priority], key=importance)
        if (gangs := self._gangs) is not None:
            own = group_of(self.pod)
            pods = sorted(
                [p for p in pods if not (gangs.is_member(p) and group_of(p) == own)], key=gangs.dispensability
            )
        return pods if self._claim is None else self._claim.evictable(row, pods)

    def plan(self, diagnosis: Diagnosis) -> Plan:
        self.profile.stats.preemption_attempts += 1
        resolvable = diagnosis.resolvable()
        if excuse := self.ineligibility(resolvable):
            return Plan(Status.unschedulable(f"preemption: not eligible due to {excuse}."))
        self.reasons[NOT_HELPFUL] = diagnosis.nodes - len(resolvable)
        candidates = self.candidates(resolvable)
        for extender in self.profile.extenders if candidates else ():
            refusal = "no candidate node for preemption"
            try:
                candidates = extender.preempt(self.state, self.pod, candidates)
            except PluginError as error:
                candidates, refusal = [], str(error)
            if not candidates:
                return Plan(Status.unschedulable(f"preemption: {refusal}"), blockers=frozenset([extender.name]))
        if candidates:
            best = least_harmful(candidates if self._gangs is None else self._sparing_gangs(candidates, self._gangs))
            best = self._without_needless_victims(best)
            return Plan(Status(), nominate=self.profile.cluster.names[best.row], victims=best.victims)
        message = "preemption: " + summary(diagnosis.nodes, self.reasons + self.obstacles.reasons())
        blockers = self.obstacles.rejecting_plugins() | ({"DefaultPreemption"} if self.reasons[PROTECTED] else set())
        if "CapacityScheduling" in self.profile.plugins:
            blockers |= {"CapacityScheduling"}
        if "DefaultPreemption" not in self.profile.plugins:
            blockers -= {"DefaultPreemption"}
        return Plan(Status.unschedulable(message), nominate="", blockers=blockers)

    def _sparing_gangs(self, candidates: list[Candidate], gangs: Gangs) -> list[Candidate]:
        """Of those that violate the fewest budgets, the ones that take the fewest members."""
        harms = [(each.violations, sum(map(gangs.is_member, each.victims))) for each in candidates]
        least = min(harms)
        return [each for each, harm in zip(candidates, harms, strict=True) if harm == least]

    def _without_needless_victims(self, best: Candidate) -> Candidate:
        """Members that were to be spared may be going with their gang, and leave room that others were to make."""
        cluster, gangs = self.profile.cluster, self._gangs
        if gangs is None or not any(map(gangs.is_member, best.victims)):
            return best
        victims = [victim for victim in best.victims if gangs.is_member(victim)]
        plain = [victim for victim in best.victims if not gangs.is_member(victim)]
        with cluster.trial():
            for victim in best.victims:
                cluster.remove_pod(victim.uid)
            for victim in plain:
                cluster.set_pod(victim)
                if decide(self.profile, CycleState(), self.pod, Rows.of(best.row), post_filter=False).placed is None:
                    victims.append(victim)
                    cluster.remove_pod(victim.uid)
        return best._replace(victims=tuple(sorted(victims, key=importance)))

    def ineligibility(self, resolvable: Rows) -> str:
        if not self.pod.may_preempt:
            return "preemptionPolicy=Never"
        cluster = self.profile.cluster
        held = cluster.nominated.get(self.pod.uid)
        row = None if held is None else cluster.row_of.get(held.node_name)
        if row is not None and row in resolvable.numbers and any(map(self.is_leaving, cluster.pods_on[row].values())):
            return "a terminating pod on the nominated node"
        return ""

    def is_leaving(self, other: Pod) -> bool:
        reclaimed = self._claim is not None and other.namespace != self.pod.namespace
        return (other.priority < self.pod.priority or reclaimed) and (
            other.preempted or other.uid in self.profile.cluster.doomed
        )

    def candidates(self, resolvable: Rows) -> list[Candidate]:
        """As upstream, it starts at a random node and stops once it has enough, of which one violates no budget."""
        rows = self.may_have_victims(resolvable).numbers
        self.reasons[NO_VICTIMS] += len(resolvable) - len(rows)
        share = len(resolvable) * self.args.min_candidate_nodes_percentage // 100
        enough = batch = max(share, self.args.min_candidate_nodes_absolute, 1)
        if self.enough is not None:
            enough = batch = min(enough, self.enough)
        if len(rows) > enough:
            # A decision that is made afresh after a question must find the candidates that the question was about.
            start = self.profile.context.random.random()
            start = start if self.state.answers is None else self.state.answers.get(Search, start)
            if self.state.answers is not None and self.profile.extenders:
                self.state.answers[Search] = start
            rows = np.roll(rows, -int(start * len(rows)))
        found: list[Candidate] = []
        tried = 0
        while len(rows) and (len(found) < enough or all(candidate.violations for candidate in found)):
            found += self._try(np.sort(rows[:batch]))
            rows, tried = rows[batch:], tried + batch
            batch = 2 * tried
            if 0 < len(found) < enough:  # What is missing takes this many at the yield so far. Half as many are spare.
                batch = min(batch, ceil(1.5 * (enough - len(found)) * tried / len(found)))
        return found

    def _try(self, numbers: Ints) -> list[Candidate]:
        """Remove every possible victim from each node, then spare the k-th on all nodes at once, if that still fits."""
        lined_up = {row: self._line_up(row) for row in numbers.tolist()}
        rows = Rows(np.array([row for row, (pods, _) in lined_up.items() if pods], dtype=np.int64))
        self.reasons[NO_VICTIMS] += len(numbers) - len(rows)
        cluster = self.profile.cluster
        removed = [pod for pods, _ in lined_up.values() for pod in pods]
        lengths = np.array([len(pods) for pods, _ in lined_up.values()], dtype=np.int64)
        turns = np.arange(len(removed)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
        nominees = (other for row in lined_up for other in cluster.nominated_to(cluster.names[row]))
        held = [other for other in nominees if cluster.goes_before(other, self.pod)]
        delta = delta_of(cluster, held, removed)
        rows = run_filters_around_rivals(self.profile, self.state, self.pod, rows, delta, self.obstacles.rejected)

        signs, homes = delta.signs.copy(), delta.rows[: len(removed)]
        passed = np.zeros(cluster.size, dtype=np.bool_)
        passed[rows.index] = True
        in_the_running = passed[homes]
        for turn in range(int(turns[in_the_running].max(initial=-1)) + 1):
            spared = np.flatnonzero(in_the_running & (turns == turn))
            signs[spared] = 0
            trial = delta.with_signs(signs)
            fitting = run_filters_around_rivals(self.profile, self.state, self.pod, Rows(homes[spared]), trial, [])
            fits = np.zeros(cluster.size, dtype=np.bool_)
            fits[fitting.index] = True
            signs[spared[~fits[homes[spared]]]] = -1

        victims: dict[int, list[Pod]] = {row: [] for row in rows.numbers.tolist()}
        doomed = np.flatnonzero(in_the_running & (signs[: len(removed)] < 0))
        for i, home in zip(doomed.tolist(), homes[doomed].tolist(), strict=True):
            victims[home].append(removed[i])
        return self._judge(victims, {uid for _, protected in lined_up.values() for uid in protected})

    def _line_up(self, row: int) -> tuple[list[Pod], Sequence[str]]:
        """Pods that a budget protects are spared first. Returns their UIDs too."""
        pods = self.evictable(row)
        if not self.budgets or not (violating := self.budgets.violating(pods)):
            return pods, ()
        protected = {pod.uid for pod in violating}
        return violating + [pod for pod in pods if pod.uid not in protected], list(protected)

    def _judge(self, victims: dict[int, list[Pod]], protected: set[str]) -> list[Candidate]:
        strict = self.args.never_violate_disruption_budgets and self.budgets
        spent, doomed, found = self.budgets.unreported() if strict else None, self.profile.cluster.doomed, []
        if spent is not None:
            spent += self.budgets.spent_by(self.earlier)
        for row, pods in victims.items():
            rest = self._gangs.dragged_down_by(pods) if self._gangs is not None else []
            if rest:
                pods = sorted(pods + rest, key=importance)
                protected |= {pod.uid for pod in self.budgets.violating(pods)} if self.budgets else set()
            if not pods:  # Nothing that runs there was in the way.
                self.reasons[NOT_HELPFUL] += 1
            elif not all(map(self._may_drag_down, rest)):
                self.reasons[OUTRANKED] += 1
            elif strict and self.budgets.violating(
                [p for p in pods if not p.terminating and p.uid not in doomed], spent
            ):
                self.reasons[PROTECTED] += 1
            elif protected or self._gangs is not None:
                violations = 0 if strict else sum(pod.uid in protected for pod in pods)
                found.append(Candidate(row, tuple(sorted(pods, key=importance)), violations))
            else:
                found.append(Candidate(row, tuple(pods), 0))
        return found

    def _may_drag_down(self, member: Pod) -> bool:
        reclaims = self._claim is not None and self._claim.entitled and member.namespace != self.pod.namespace
        return reclaims or member.priority < self.pod.priority


class Preemptor(Plugin):
    """The base of the plugins that search for victims."""

    args: DefaultPreemptionArgs

    def __init__(self, args: DefaultPreemptionArgs, context: Context) -> None:
        super().__init__(args, context)
        self.budgets = Budgets(self.cluster, context.clock.now)

    def search(self, state: CycleState, pod: Pod, may_reclaim: bool = True) -> Search:
        return Search(state.scratch[Profile], state, pod, self.args, self.budgets, may_reclaim)


def _harm(candidate: Candidate) -> tuple[int, int, int, int]:
    priorities = [victim.priority for victim in candidate.victims]
    # The offset makes every victim add to the sum, even one of negative priority.
    weight = sum(priorities) + 2**31 * len(priorities)
    return candidate.violations, max(priorities) if priorities else -(2**32), weight, len(priorities)


def least_harmful(candidates: list[Candidate]) -> Candidate:
    harms = list(map(_harm, candidates))
    least = min(harms)
    # Among equals, the one whose most important victim has run for the shortest time.
    equals = (candidate for candidate, harm in zip(candidates, harms, strict=True) if harm == least)
    return max(equals, key=lambda each: importance(each.victims[0])[1] if each.victims else "")
