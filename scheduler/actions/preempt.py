"""The second action: run PostFilter for what has found no node, and hold the room that its victims will leave."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from scheduler.actions.room import Domain
from scheduler.actions.search import Search
from scheduler.actions.trial import Steps, Trial
from scheduler.actions.victims import Preemptor, importance, preemptor_of
from scheduler.batch.gangs import gangs_of
from scheduler.cache.arrays import Mask, Rows
from scheduler.framework.proposal import Placement, Proposal
from scheduler.framework.status import Code
from scheduler.objects.batch import group_of
from scheduler.objects.pod import Pod

_DOMAINS_WEIGHED = 8
"""Of those in which victims would make room."""
_REPRIEVE_DECISIONS = 3000
_Write = Callable[[], Awaitable[None]]


def preempt(trial: Trial, search: Search | None) -> Steps[Proposal | None]:
    """It always has an answer, if only why the Unit stays pending."""
    return _follow_the_plan(trial) if search is None else _ForGang(trial, search).run()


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
    if trial.refusal is not None and plan.victims and not is_admitted_without(trial, plan.victims):
        return Proposal(message=message, holds={}, writes=plan.writes)
    holds = None if plan.nominate is None else {uid: plan.nominate} if plan.nominate else {}
    return Proposal(message=message, holds=holds, victims=plan.victims, writes=plan.writes)


class _Option(NamedTuple):
    domain: Domain
    placements: list[Placement]
    victims: list[Pod]


class _ForGang:
    """A gang evicts nobody unless it can then start."""

    def __init__(self, trial: Trial, search: Search) -> None:
        self._trial, self._search, self._cluster, self._transaction = trial, search, trial.cluster, trial.transaction
        self._needed, gangs = trial.unit.minimum, gangs_of(trial.cluster)
        assert gangs is not None
        self._gangs = gangs
        self._writes: dict[str, Sequence[_Write]] = {}

    def run(self) -> Steps[Proposal | None]:
        trial = self._trial
        if trial.refusal is not None and trial.refusal[1].code is Code.UNRESOLVABLE:
            return Proposal(holds={})
        if trial.count_out_the_leaving() and trial.judge()[0] is None:
            for fit, domain in self._search.domains():
                if fit >= self._needed and (placements := (yield from self._search.place(domain))):
                    return _holding(placements, [])
        options: list[_Option] = []
        for fit, domain in self._search.domains(self._reach()) if self._is_worth_a_try() else ():
            if fit < self._needed or len(options) >= _DOMAINS_WEIGHED:
                break
            for part in chain([domain], self._search.neighbourhoods(domain, self._reach)):
                if len(options) < _DOMAINS_WEIGHED and (option := (yield from self._with_victims(part))):
                    options.append(option)
        if not options:
            return Proposal(holds={}, writes=[write for writes in self._writes.values() for write in writes])
        _, placements, victims = yield from self._reprieve(min(options, key=self._harm))
        return _holding(placements, victims) if victims or self._transaction.vacated else Proposal(placements)

    def _reach(self) -> Mask:
        """The rows on which there may be victims. Of a PostFilter that is not Berth's search, nothing is known."""
        trial = self._trial
        strangers = any(
            hook.plugin.guarded and not isinstance(hook.plugin, Preemptor) for hook in trial.profile.post_filter
        )
        if strangers or trial.guaranteed:
            return np.ones(self._cluster.size, dtype=np.bool_)
        reach: Mask = self._cluster.lowest_priority < trial.unit.priority
        return reach

    def _is_worth_a_try(self) -> bool:
        return bool(self._trial.profile.post_filter) and (self._trial.refusal is None or bool(self._reach().any()))

    def _with_victims(self, domain: Domain) -> Steps[_Option | None]:
        trial = self._trial
        victims = trial.victims = []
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
            inside = self._search.room.inside(self._search.room.role_of[pod.uid], trial.domain).nonzero()[0]
            return Rows(inside[inside == self._cluster.row_of.get(node_name, -1)])

        if (placement := (yield from trial.decide(pod.uid, there))) is None:
            transaction.rollback(mark)
        else:
            trial.victims += victims
        return placement

    def _harm(self, option: _Option) -> tuple[int, ...]:
        preemptor, victims = preemptor_of(self._trial.profile), option.victims
        violations = len(preemptor.budgets.violating(victims)) if preemptor else 0
        highest = max((victim.priority for victim in victims), default=-(2**32))
        return violations, sum(map(self._gangs.is_member, victims)), highest, len(victims)

    def _reprieve(self, option: _Option) -> Steps[_Option]:
        """A later member's victims may have freed room for an earlier one too, so each is offered its place back."""
        trial, transaction, is_member = self._trial, self._transaction, self._gangs.is_member
        domain, placements, victims = option
        together: dict[str, list[Pod]] = {}
        for victim in sorted(victims, key=lambda pod: (not is_member(pod), importance(pod))):
            together.setdefault(group_of(victim) if is_member(victim) else victim.uid, []).append(victim)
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
