"""Finds the node on which the least harmful evictions make room for a Pod, trying many nodes at once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from math import ceil
from typing import Any

import numpy as np

from scheduler.actions.disruption_budgets import Budgets
from scheduler.actions.eligibility import Eligibility
from scheduler.actions.room import Role
from scheduler.batch.gangs import Gangs, gangs_of
from scheduler.cache.arrays import Ints, Rows
from scheduler.cache.transaction import Transaction
from scheduler.framework.context import Context
from scheduler.framework.decide import decide
from scheduler.framework.diagnosis import Diagnosis, summary
from scheduler.framework.filtering import delta_of, run_filters_around_rivals
from scheduler.framework.plugin import Action, Hint, Plan, Plugin
from scheduler.framework.profile import Extender, Profile
from scheduler.framework.state import CycleState, Neighbours
from scheduler.framework.status import PluginError, Status
from scheduler.framework.unit import Unit
from scheduler.framework.victims import Candidate
from scheduler.objects.kinds import DISRUPTION_BUDGET
from scheduler.objects.pod import Pod, share
from scheduler.objects.pod_schema import POD

NO_VICTIMS = "No preemption victims found for incoming pod"
NOT_HELPFUL = "Preemption is not helpful for scheduling"
PROTECTED = "Preemption would violate a PodDisruptionBudget"
OUTRANKED = "Preemption would break up a gang with members of no lower priority"
TOO_MUCH = "Preemption would take more than a policy allows"
_CANDIDATES_OF_A_GANG = 3200
"""Nodes on which victims are looked for, shared among its members."""
_NOT_STARTED = "~"
"""Sorts after every time."""


def importance(pod: Pod) -> tuple[int, str, str, str]:
    """The smallest is the most important: the highest priority, then the earliest start.

    Ties go by name, since the cache's order depends on how it was filled and on what-ifs.
    """
    return -pod.priority, pod.started or _NOT_STARTED, pod.namespace, pod.name


class _Search:
    """One Pod's search. It spares gangs if any profile gathers them, and takes only what every policy lets it."""

    def __init__(self, preemptor: Preemptor, profile: Profile, state: CycleState, pod: Pod) -> None:
        self.name, self.args, self.budgets = preemptor.name, preemptor.args, preemptor.budgets
        self.profile, self.state, self.pod, self.unit = profile, state, pod, state.unit or Unit({pod.uid: pod})
        self.obstacles = Diagnosis(0)
        """The Filters that still fail with every possible victim gone."""
        self.reasons = Counter[str]()
        """Why other nodes are no candidates."""
        gangs = gangs_of(profile.cluster)
        self._gangs = gangs if gangs is not None and gangs.by_key else None
        self._eligibility = Eligibility(profile, self.unit, pod, state.guaranteed)
        self._approvals: dict[frozenset[str], bool] = {}
        """Each node of a gang that would go whole has the same victims."""
        self.outranks = self._eligibility.outranks
        self._needs = Role(profile, [pod]).needs if self.unit.guaranteed_against is not None else []

    def evictable(self, row: int) -> list[Pod]:
        """In the order in which they are to be spared."""
        cluster = self.profile.cluster
        pods = [other for other in cluster.pods_on[row].values() if self.outranks(other)]
        if self._needs and cluster.lowest_priority.item(row) >= self.pod.priority and not self._suffice(pods, row):
            return []
        pods.sort(key=importance)
        if self.state.guaranteed:
            pods.sort(key=lambda other: (-other.priority, -self._eligibility.size(other)))
        if (gangs := self._gangs) is not None:
            own = self.pod.group
            pods = sorted([p for p in pods if not (gangs.is_member(p) and p.group == own)], key=gangs.dispensability)
        if not (pods and self.profile.may_evict):
            return pods
        wanting = [self.pod, *cluster.rivals_on(row, self.pod)]
        lacking = [
            resource
            for resource in (*self.pod.requests, "pods")
            if sum(share(each, resource) for each in wanting) > cluster.resources.free(row, resource)
        ]
        return self._eligibility.allowed(pods[::-1], lacking)[::-1]

    def _suffice(self, pods: list[Pod], row: int) -> bool:
        """By amounts, if all of them left. Where only some teams are exposed, it spares the policies most nodes."""
        free = self.profile.cluster.resources.free
        return all(free(row, name) + sum([share(pod, name) for pod in pods]) >= n for name, n in self._needs)

    def _approves(self, victims: Sequence[Pod]) -> bool:
        """A whole attempt that gathers victims one member after another has them approved at its end."""
        if self.unit.gang is not None or self.state.victims:
            return True
        if (uids := frozenset([victim.uid for victim in victims])) not in self._approvals:
            self._approvals[uids] = self._eligibility.approves(victims)
        return self._approvals[uids]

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
                candidates = [each for each in self._approved_by(extender, candidates) if self._approves(each.victims)]
            except PluginError as error:
                candidates, refusal = [], str(error)
            if not candidates:
                return Plan(Status.unschedulable(f"preemption: {refusal}"), blockers=frozenset([extender.name]))
        if candidates:
            candidates = candidates if self.state.neighbours is None else _nearest(candidates, self.state.neighbours)
            candidates = candidates if self._gangs is None else self._sparing_gangs(candidates, self._gangs)
            best = least_harmful(self._smallest(candidates) if self.state.guaranteed else candidates)
            best = self._without_needless_victims(best)
            return Plan(Status(), nominate=self.profile.cluster.names[best.row], victims=best.victims)
        message = "preemption: " + summary(diagnosis.nodes, self.reasons + self.obstacles.reasons())
        own = {self.name} if self.reasons[PROTECTED] or self.reasons[OUTRANKED] else set()
        return Plan(Status.unschedulable(message), nominate="", blockers=self.obstacles.rejecting_plugins() | own)

    def _approved_by(self, extender: Extender, candidates: list[Candidate]) -> list[Candidate]:
        """It is shown a node's own victims, and may change them. Their gangs' other members follow from its answer."""
        if self._gangs is None:
            return extender.preempt(self.state, self.pod, candidates)
        pods_on = self.profile.cluster.pods_on
        shown = [c._replace(victims=tuple(pod for pod in c.victims if pod.uid in pods_on[c.row])) for c in candidates]
        return [
            each._replace(victims=tuple(sorted([*each.victims, *rest], key=importance)))
            for each in extender.preempt(self.state, self.pod, shown)
            if self._eligibility.may_drag_down(rest := self._gangs.dragged_down_by(each.victims))
        ]

    def _sparing_gangs(self, candidates: list[Candidate], gangs: Gangs) -> list[Candidate]:
        """Of those that violate the fewest budgets, the ones that take the fewest members."""
        return _least(candidates, [(each.violations, sum(map(gangs.is_member, each.victims))) for each in candidates])

    def _smallest(self, candidates: list[Candidate]) -> list[Candidate]:
        """Reclaiming takes the least that is enough. What is leaving anyway counts as nothing."""
        doomed, size = self.profile.cluster.doomed, self._eligibility.size
        harms = [
            (*_harm(each)[:2], round(sum(size(p) for p in each.victims if not (p.terminating or p.uid in doomed)), 9))
            for each in candidates
        ]
        return _least(candidates, harms)

    def _without_needless_victims(self, best: Candidate) -> Candidate:
        """Members that were to be spared may be going with their gang, and leave room that others were to make."""
        cluster, gangs = self.profile.cluster, self._gangs
        if gangs is None or not any(map(gangs.is_member, best.victims)):
            return best
        victims = [victim for victim in best.victims if gangs.is_member(victim)]
        plain = [victim for victim in best.victims if not gangs.is_member(victim)]
        with Transaction(cluster) as transaction:
            for victim in best.victims:
                transaction.evict(victim.uid)
            for victim in plain:
                transaction.restore(victim.uid)
                if decide(self.profile, CycleState(), self.pod, Rows.of(best.row)).placed is None:
                    victims.append(victim)
                    transaction.evict(victim.uid)
        return best._replace(victims=tuple(sorted(victims, key=importance)))

    def ineligibility(self, resolvable: Rows) -> str:
        if not self.pod.may_preempt:
            return "preemptionPolicy=Never"
        cluster = self.profile.cluster
        row = cluster.row_of.get(self.state.home) if self.unit.gang is None else None
        if row is not None and row in resolvable.numbers and any(map(self.is_leaving, cluster.pods_on[row].values())):
            return "a terminating pod on the nominated node"
        return ""

    def is_leaving(self, other: Pod) -> bool:
        return self.outranks(other) and other.uid in self.profile.cluster.doomed

    def candidates(self, resolvable: Rows) -> list[Candidate]:
        """As upstream, it starts at a random node and stops once it has enough, of which one violates no budget."""
        rows = resolvable.where(self._eligibility.rows()[resolvable.index]).numbers
        self.reasons[NO_VICTIMS] += len(resolvable) - len(rows)
        wanted = len(resolvable) * self.args.min_candidate_nodes_percentage // 100
        enough = batch = max(wanted, self.args.min_candidate_nodes_absolute, 1)
        if self.unit.gang is not None:
            enough = batch = min(enough, max(4, _CANDIDATES_OF_A_GANG // self.unit.minimum))
        if len(rows) > enough:
            # A decision that is made afresh after a question must find the candidates that the question was about.
            start = self.profile.context.random.random()
            start = start if self.state.answers is None else self.state.answers.get(_Search, start)
            if self.state.answers is not None and self.profile.extenders:
                self.state.answers[_Search] = start
            rows = np.roll(rows, -int(start * len(rows)))
        if self.state.neighbours is not None:
            rows = rows[np.argsort(-self.state.neighbours.closeness()[rows], kind="stable")]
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
        cluster, protected = self.profile.cluster, set[str]()
        lined_up = list(map(self.evictable, numbers.tolist()))
        if self.budgets:
            lined_up = [self._protected_first(pods, protected) for pods in lined_up]
        removed, lengths = list(chain.from_iterable(lined_up)), np.array(list(map(len, lined_up)), dtype=np.int64)
        rows = Rows(numbers[lengths > 0])
        self.reasons[NO_VICTIMS] += len(numbers) - len(rows)
        turns = np.arange(len(removed)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
        held = [
            other for row in filter(cluster.holds.on, numbers.tolist()) for other in cluster.rivals_on(row, self.pod)
        ]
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
        return self._judge(victims, protected)

    def _protected_first(self, pods: list[Pod], protected: set[str]) -> list[Pod]:
        """Pods that a budget protects are spared first. Their UIDs are added to `protected`."""
        violating = self.budgets.violating(pods)
        protected.update(pod.uid for pod in violating)
        return violating + [pod for pod in pods if pod.uid not in protected]

    def _judge(self, victims: dict[int, list[Pod]], protected: set[str]) -> list[Candidate]:
        strict = self.args.never_violate_disruption_budgets and self.budgets
        spent, doomed, found = self.budgets.unreported() if strict else None, self.profile.cluster.doomed, []
        if spent is not None:
            spent += self.budgets.spent_by(self.state.victims)
        for row, pods in victims.items():
            rest = self._gangs.dragged_down_by(pods) if self._gangs is not None else []
            if rest:
                pods = sorted(pods + rest, key=importance)
                protected |= {pod.uid for pod in self.budgets.violating(pods)} if self.budgets else set()
            if not pods:  # Nothing that runs there was in the way.
                self.reasons[NOT_HELPFUL] += 1
            elif rest and not self._eligibility.may_drag_down(rest):
                self.reasons[OUTRANKED] += 1
            elif strict and self.budgets.violating(
                [p for p in pods if not p.terminating and p.uid not in doomed], spent
            ):
                self.reasons[PROTECTED] += 1
            elif self.profile.may_evict_all and not self._approves(pods):
                self.reasons[TOO_MUCH] += 1
            else:
                violations = sum(pod.uid in protected for pod in pods) if protected and not strict else 0
                found.append(Candidate(row, tuple(sorted(pods, key=importance)), violations))
        return found


class Preemptor(Plugin):
    """The base of the plugins that search for victims."""

    args: Any
    """With the fields of DefaultPreemptionArgs."""

    def __init__(self, args: Any, context: Context) -> None:
        self.budgets = context.cluster.share(Budgets, context.clock.now)
        super().__init__(args, context)

    def hints(self) -> Iterable[Hint]:
        """For a Pod that only a PodDisruptionBudget, or the rest of a victim's gang, kept from preempting."""
        yield Hint(POD, Action.UPDATE | Action.DELETE, self._may_lift_a_protection)
        if self.args.never_violate_disruption_budgets:
            yield Hint(DISRUPTION_BUDGET)

    def _may_lift_a_protection(self, pod: Pod, old: Pod, new: Pod | None) -> bool:
        if self.args.never_violate_disruption_budgets:
            return True
        return old.priority >= pod.priority and bool(old.group) and self.may_have_victims(pod)

    def may_have_victims(self, pod: Pod) -> bool:
        """Anywhere. A plugin that guarantees knows of more."""
        return bool(self.cluster.lowest_priority.min(initial=pod.priority) < pod.priority)

    def post_filter(self, state: CycleState, pod: Pod, diagnosis: Diagnosis) -> Plan | None:
        profile: Profile = state.scratch[Profile]
        return _Search(self, profile, state, pod).plan(diagnosis) if preemptor_of(profile) is self else None


def preemptor_of(profile: Profile) -> Preemptor | None:
    """All make the same search, so one is enough: kube-scheduler's own, if the profile has it."""
    found = (hook.plugin for hook in profile.post_filter if isinstance(hook.plugin, Preemptor))
    return min(found, key=lambda plugin: plugin.guarded, default=None)


def evicts_by_priority(profile: Profile) -> bool:
    """Or by a guarantee. Of a PostFilter that is not Berth's search, nothing is known."""
    return not any(hook.plugin.guarded and not isinstance(hook.plugin, Preemptor) for hook in profile.post_filter)


def _nearest(candidates: list[Candidate], neighbours: Neighbours) -> list[Candidate]:
    """Of those that violate the fewest budgets."""
    closeness = neighbours.closeness()
    return _least(candidates, [(each.violations, -closeness.item(each.row)) for each in candidates])


def _least(candidates: list[Candidate], harms: Sequence[tuple[float, ...]]) -> list[Candidate]:
    least = min(harms)
    return [each for each, harm in zip(candidates, harms, strict=True) if harm == least]


def _harm(candidate: Candidate) -> tuple[int, int, int, int]:
    priorities = [victim.priority for victim in candidate.victims]
    # The offset makes every victim add to the sum, even one of negative priority.
    weight = sum(priorities) + 2**31 * len(priorities)
    return candidate.violations, max(priorities) if priorities else -(2**32), weight, len(priorities)


def least_harmful(candidates: list[Candidate]) -> Candidate:
    # Among equals, the one whose most important victim has run for the shortest time.
    equals = _least(candidates, list(map(_harm, candidates)))
    return max(equals, key=lambda each: importance(each.victims[0])[1] if each.victims else "")
