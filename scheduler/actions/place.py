"""The first action: start the Unit on room that is free."""

from __future__ import annotations

from scheduler.actions.search import Search
from scheduler.actions.trial import Steps, Trial
from scheduler.framework.proposal import Proposal

_ALWAYS_TRIED = 32
"""Members. So small a gang is tried even when it cannot fit, for the exact count and reason."""
_EFFORT = 800
"""Decisions that one attempt may spend on backtracking. Each domain gets half of what is left."""


def place(trial: Trial, search: Search | None) -> Steps[Proposal | None]:
    unit = trial.unit
    if search is None:
        placement = yield from trial.decide(unit.lead.uid)
        return None if placement is None else Proposal([placement])
    effort = _EFFORT
    for fit, domain in () if trial.refusal else search.domains():
        if fit < unit.minimum:
            if not domain and len(unit.members) <= _ALWAYS_TRIED:
                yield from search.fill(domain)
            else:
                trial.fit = max(trial.fit, fit)
            break
        effort //= 2
        if placements := (yield from search.place(domain, effort)):
            return Proposal(placements)
    return None
