"""Finds the node on which the least harmful evictions make room for a Pod, trying many nodes at once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from scheduler.cache.arrays import Ints, Rows
from scheduler.framework.diagnosis import Diagnosis, summary
from scheduler.framework.filtering import delta_of, run_filters_around_rivals
from scheduler.framework.plugin import Plan
from scheduler.framework.profile import Profile
from scheduler.framework.state import CycleState
from scheduler.framework.status import PluginError, Status
from scheduler.framework.victims import Candidate
from scheduler.objects.pod import Pod
from scheduler.rules.args import DefaultPreemptionArgs
from scheduler.rules.budgets import Budgets

NO_VICTIMS = "No preemption victims found for incoming pod"
NOT_HELPFUL = "Preemption is not helpful for scheduling"
PROTECTED = "Preemption would violate a PodDisruptionBudget"
_NOT_STARTED = "~"
"""Sorts after every time."""


def importance(pod: Pod) -> tuple[int, str]:
    """The smallest is the most important: the highest priority, then the earliest start."""
    return -pod.priority, pod.started or _NOT_STARTED


@dataclass
class Search:
    """One Pod's search. A subclass may have its own idea of who can be evicted."""

    profile: Profile
    state: CycleState
    pod: Pod
    args: DefaultPreemptionArgs
    budgets: Budgets
    obstacles: Diagnosis = field(default_factory=lambda: Diagnosis(0))
    """The Filters that still fail with every possible victim gone."""
    reasons: Counter[str] = field(default_factory=Counter)
    """Why other nodes are no candidates."""

    def may_have_victims(self, rows: Rows) -> Rows:
        return rows.where(self.profile.cluster.lowest_priority[rows.index] < self.pod.priority)

    def evictable(self, row: int) -> list[Pod]:
        """In the order in which they are to be spared."""
        priority = self.pod.priority
        return sorted([p for p in self.profile.cluster.pods_on[row].values() if p.priority < priority], key=importance)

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
            best = least_harmful(candidates)
            return Plan(Status(), nominate=self.profile.cluster.names[best.row], victims=best.victims)
        message = "preemption: " + summary(diagnosis.nodes, self.reasons + self.obstacles.reasons())
        blockers = self.obstacles.rejecting_plugins() | ({"DefaultPreemption"} if self.reasons[PROTECTED] else set())
        return Plan(Status.unschedulable(message), nominate="", blockers=blockers)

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
        return other.priority < self.pod.priority and (other.preempted or other.uid in self.profile.cluster.doomed)

    def candidates(self, resolvable: Rows) -> list[Candidate]:
        """As upstream, it starts at a random node and stops once it has enough, of which one violates no budget."""
        rows = self.may_have_victims(resolvable).numbers
        self.reasons[NO_VICTIMS] += len(resolvable) - len(rows)
        share = len(resolvable) * self.args.min_candidate_nodes_percentage // 100
        enough = batch = max(share, self.args.min_candidate_nodes_absolute, 1)
        if len(rows) > enough:
            # A decision that is made afresh after a question must find the candidates that the question was about.
            start = self.profile.context.random.random()
            start = start if self.state.answers is None else self.state.answers.get(Search, start)
            if self.state.answers is not None and self.profile.extenders:
                self.state.answers[Search] = start
            rows = np.roll(rows, -int(start * len(rows)))
        found: list[Candidate] = []
        while len(rows) and (len(found) < enough or all(candidate.violations for candidate in found)):
            found += self._try(np.sort(rows[:batch]))
            rows, batch = rows[batch:], batch * 2
        return found

    def _try(self, numbers: Ints) -> list[Candidate]:
        """Remove every possible victim from each node, then spare the k-th on all nodes at once, if that still fits."""
        lined_up = {row: self._line_up(row) for row in numbers.tolist()}
        rows = Rows(np.array([row for row, (pods, _) in lined_up.items() if pods], dtype=np.int64))
        self.reasons[NO_VICTIMS] += len(numbers) - len(rows)
        cluster = self.profile.cluster
        removed = [pod for pods, _ in lined_up.values() for pod in pods]
        turns = np.array([turn for pods, _ in lined_up.values() for turn in range(len(pods))], dtype=np.int64)
        held = [other for other in cluster.rivals_of(self.pod) if cluster.row_of[other.node_name] in lined_up]
        delta = delta_of(cluster, held, removed)
        rows = run_filters_around_rivals(self.profile, self.state, self.pod, rows, delta, self.obstacles.rejected)

        signs, homes = delta.signs.copy(), delta.rows[: len(removed)]
        in_the_running = np.isin(homes, rows.numbers)
        for turn in range(int(turns[in_the_running].max(initial=-1)) + 1):
            spared = np.flatnonzero(in_the_running & (turns == turn))
            signs[spared] = 0
            trial = delta.with_signs(signs)
            fitting = run_filters_around_rivals(self.profile, self.state, self.pod, Rows(homes[spared]), trial, [])
            fits = np.zeros(cluster.size, dtype=np.bool_)
            fits[fitting.index] = True
            signs[spared[~fits[homes[spared]]]] = -1

        victims: dict[int, list[Pod]] = {row: [] for row in rows.numbers.tolist()}
        for i in np.flatnonzero(in_the_running & (signs[: len(removed)] < 0)).tolist():
            victims[homes.item(i)].append(removed[i])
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
        for row, pods in victims.items():
            if not pods:  # Nothing that runs there was in the way.
                self.reasons[NOT_HELPFUL] += 1
            elif strict and self.budgets.violating(
                [p for p in pods if not p.terminating and p.uid not in doomed], spent
            ):
                self.reasons[PROTECTED] += 1
            elif protected:
                violations = 0 if strict else sum(pod.uid in protected for pod in pods)
                found.append(Candidate(row, tuple(sorted(pods, key=importance)), violations))
            else:
                found.append(Candidate(row, tuple(pods), 0))
        return found


_HARMS: tuple[Callable[[Candidate], int], ...] = (
    lambda each: each.violations,
    lambda each: max((victim.priority for victim in each.victims), default=-(2**32)),
    # The offset makes every victim add to the sum, even one of negative priority.
    lambda each: sum(victim.priority + 2**31 for victim in each.victims),
    lambda each: len(each.victims),
)


def least_harmful(candidates: list[Candidate]) -> Candidate:
    for harm in _HARMS:
        harms = list(map(harm, candidates))
        least = min(harms)
        candidates = [candidate for candidate, own in zip(candidates, harms, strict=True) if own == least]
    # Among equals, the one whose most important victim has run for the shortest time.
    return max(candidates, key=lambda each: min(map(importance, each.victims), default=(0, ""))[1])
