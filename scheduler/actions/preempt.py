"""The second action: run PostFilter for what has found no node, and hold the room that its victims will leave."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from scheduler.actions.admission import evict_until_admitted
from scheduler.actions.eligibility import Eligibility
from scheduler.actions.room import Domain, Split
from scheduler.actions.search import Search
from scheduler.actions.trial import Steps, Trial
from scheduler.actions.victims import evicts_by_priority, importance, preemptor_of
from scheduler.batch.gangs import gangs_of
from scheduler.cache.arrays import Mask, Rows
from scheduler.framework.proposal import Placement, Proposal
from scheduler.framework.status import Code
from scheduler.objects.pod import Pod

_DOMAINS_WEIGHED = 8
"""Of those in which victims would make room."""
_PREFERRED_DOMAINS_TRIED = 32
_REPRIEVE_DECISIONS = 3000
_Write = Callable[[], Awaitable[None]]


def preempt(trial: Trial, search: Search | None) -> Steps[Proposal | None]:
    """It always has an answer, if only why the Unit stays pending."""
    return _follow_the_plan(trial) if search is None else _Together(trial, search).run()


def is_admitted_without(trial: Trial, victims: Sequence[Pod]) -> bool:
    """Room is of no use to a Unit that a policy would still refuse."""
    mark = trial.transaction.mark()
    for victim in victims:
        trial.transaction.evict(victim.uid)
    refusal, _ = trial.judge()
    trial.transaction.rollback(mark)
    return refusal is None


def _follow_the_plan(trial: Trial) -> Steps[Proposal | None]:
    uid = trial.unit.lead.uid
    plan = yield from trial.post_filter(uid)
    if isinstance(plan, Placement):
        return Proposal([plan])
    message = f"{trial.last[1].message} {plan.status.message}".rstrip()
    if trial.refusal is not None:
        helps = bool(plan.victims) and is_admitted_without(trial, plan.victims)
        # One node's victims may not be enough, and those that are leaving other nodes may be.
        if trial.refusal[1].lacking and plan.nominate is not None and (trial.transaction.homes or not helps):
            cause, mark = trial.last[1].message, trial.transaction.mark()
            with trial.fork() as wider:
                found = yield from _Together(wider, Search(wider)).run()
            trial.transaction.rollback(mark)
            if found.holds:
                return Proposal(message=cause, holds=found.holds, victims=found.victims, writes=plan.writes)
        if plan.victims and not helps:
            return Proposal(message=message, holds={}, writes=plan.writes)
    holds = None if plan.nominate is None else {uid: plan.nominate} if plan.nominate else {}
    return Proposal(message=message, holds=holds, victims=plan.victims, writes=plan.writes)


class _Option(NamedTuple):
    domain: Domain
    placements: list[Placement]
    victims: list[Pod]


class _Together:
    """Victims on several nodes, for a gang or for a Pod that a policy refuses. Nobody goes unless it can then start."""

    def __init__(self, trial: Trial, search: Search) -> None:
        self._trial, self._search, self._cluster, self._transaction = trial, search, trial.cluster, trial.transaction
        self._needed, self._gangs = trial.unit.minimum, gangs_of(trial.cluster)
        self._eligibility = Eligibility(trial.profile, trial.unit, trial.unit.lead, trial.guaranteed)
        self._writes: dict[str, Sequence[_Write]] = {}

    def run(self) -> Steps[Proposal]:
        trial = self._trial
        if trial.refusal is not None and trial.refusal[1].code is Code.UNRESOLVABLE:
            return Proposal(holds={})
        if trial.count_out_the_leaving() and trial.judge()[0] is None:
            for fit, domain in self._search.domains():
                if fit >= self._needed and (placements := (yield from self._search.place(domain))):
                    return _holding(placements, [])
        found: list[Proposal] = []
        for split in (*self._search.preferred_splits(), None):
            if (proposal := (yield from self._within(split))) is not None:
                found.append(proposal)
                if not self._violations(proposal.victims):  # Closeness is not worth a PodDisruptionBudget.
                    break
        nothing = Proposal(holds={}, writes=[write for writes in self._writes.values() for write in writes])
        return min(found, key=lambda each: self._violations(each.victims), default=nothing)

    def _violations(self, victims: Sequence[Pod]) -> int:
        preemptor = preemptor_of(self._trial.profile)
        return len(preemptor.budgets.violating(victims)) if preemptor else 0

    def _within(self, split: Split | None) -> Steps[Proposal | None]:
        """One domain of a level that it prefers, or with None of its topology key."""
        trial = self._trial
        options = yield from self._options(split, [])
        if not options and trial.refusal is not None:
            mark = self._transaction.mark()
            if in_the_way := (yield from evict_until_admitted(trial)):
                options = yield from self._options(split, in_the_way)
            self._transaction.rollback(mark)
        for option in sorted(options, key=self._harm):
            _, placements, victims = yield from self._reprieve(option)
            if self._eligibility.approves(victims):
                return _holding(placements, victims) if victims or self._transaction.vacated else Proposal(placements)
        return None

    def _options(self, split: Split | None, gone: list[Pod]) -> Steps[list[_Option]]:
        """`gone` are victims of each, who have been evicted in the Transaction."""
        if not self._is_worth_a_try():
            return []
        search, options = self._search, list[_Option]()
        if split is None:
            domains = search.domains(self._reach())
        else:
            domains = islice(search.preferred_domains(split, self._reach()), _PREFERRED_DOMAINS_TRIED)
        for fit, domain in domains:
            if fit < self._needed or len(options) >= _DOMAINS_WEIGHED:
                break
            for part in chain([domain], search.neighbourhoods(domain, self._reach)):
                if len(options) < _DOMAINS_WEIGHED and (option := (yield from self._with_victims(part, gone))):
                    options.append(option)
        return options

    def _is_member(self, pod: Pod) -> bool:
        return self._gangs is not None and self._gangs.is_member(pod)

    def _reach(self) -> Mask:
        """The rows on which there may be victims."""
        if evicts_by_priority(self._trial.profile):
            return self._eligibility.rows()
        return np.ones(self._cluster.size, dtype=np.bool_)

    def _is_worth_a_try(self) -> bool:
        trial = self._trial
        return bool(trial.profile.post_filter) and (trial.judge()[0] is None or bool(self._reach().any()))

    def _with_victims(self, domain: Domain, gone: list[Pod]) -> Steps[_Option | None]:
        trial = self._trial
        victims = trial.victims = list(gone)
        placements = yield from self._search.fill(domain, self._evict_for)
        trial.victims = []
        return _Option(domain, placements, victims) if placements and is_admitted_without(trial, victims) else None

    def _evict_for(self, pod: Pod) -> Steps[Placement | None]:
        trial, transaction = self._trial, self._transaction
        plan = yield from trial.post_filter(pod.uid, self._search.rows(pod, trial.domain))
        if isinstance(plan, Placement):
            return plan
        if plan.writes:
            self._writes[pod.uid] = plan.writes
        if not (node_name := plan.nominate):
            return None
        mark, victims = transaction.mark(), [each for each in plan.victims if each.uid not in trial.unit.members]
        for victim in victims:
            transaction.evict(victim.uid)

        def there() -> Rows:
            return self._search.room.own_node_first(pod, trial.domain, node_name)[0]

        if (placement := (yield from trial.decide(pod.uid, there))) is None:
            transaction.rollback(mark)
        else:
            trial.victims += victims
        return placement

    def _harm(self, option: _Option) -> tuple[float, ...]:
        victims = option.victims
        highest = max((victim.priority for victim in victims), default=-(2**32))
        size = round(sum(map(self._eligibility.size, victims)), 9)
        return self._violations(victims), sum(map(self._is_member, victims)), highest, size, len(victims)

    def _reprieve(self, option: _Option) -> Steps[_Option]:
        """A later member's victims may have freed room for an earlier one too, so each is offered its place back."""
        trial, transaction, is_member = self._trial, self._transaction, self._is_member
        domain, placements, victims = option
        together: dict[str, list[Pod]] = {}
        size = self._eligibility.size
        for victim in sorted(victims, key=lambda pod: (not is_member(pod), -pod.priority, -size(pod), importance(pod))):
            together.setdefault(victim.group if is_member(victim) else victim.uid, []).append(victim)
        start, limit, kept = transaction.mark(), trial.decisions + _REPRIEVE_DECISIONS, []
        for victim in victims:
            transaction.evict(victim.uid)
        for spared in together.values():
            yield ()
            mark = transaction.mark()
            for pod in spared:
                transaction.restore(pod.uid)
            worth_a_try = trial.decisions < limit and self._search.room.within(domain) >= self._needed
            if worth_a_try and trial.judge()[0] is None and (found := (yield from self._search.place(domain))):
                placements = found
            else:
                transaction.rollback(mark)
                kept += spared
        transaction.rollback(start)
        trial.domain = domain
        return _Option(domain, placements, kept)


def _holding(placements: list[Placement], victims: list[Pod]) -> Proposal:
    return Proposal(holds={each.pod.uid: each.pod.node_name for each in placements}, victims=victims)
