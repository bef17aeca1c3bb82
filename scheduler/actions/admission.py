"""Victims anywhere in the cluster, for a Unit that a policy admits only once a total has fallen."""

from __future__ import annotations

from scheduler.actions.eligibility import Eligibility
from scheduler.actions.trial import Steps, Trial
from scheduler.actions.victims import importance, preemptor_of
from scheduler.batch.gangs import Gangs, gangs_of
from scheduler.framework.status import Status
from scheduler.objects.pod import Pod, share

_MOST_ROUNDS = 4
"""Of refusals, each of which may name other Pods."""


def evict_until_admitted(trial: Trial) -> Steps[list[Pod]]:
    """Evicts them in the Transaction, the least important first. Nobody, if that would not be enough."""
    unit, transaction, preemptor = trial.unit, trial.transaction, preemptor_of(trial.profile)
    if preemptor is None or not unit.lead.may_preempt:
        return []
    eligibility, gangs = Eligibility(trial.profile, unit, unit.lead, trial.guaranteed), gangs_of(trial.cluster)
    mark, victims, budgets = transaction.mark(), list[Pod](), preemptor.budgets
    strict = preemptor.args.never_violate_disruption_budgets
    spent, refusal = budgets.unreported(), trial.judge()[0]
    for _ in range(_MOST_ROUNDS):
        before = len(victims)
        if refusal is None or not (status := refusal[1]).lacking:
            break
        candidates = _candidates(trial, eligibility, gangs, status)
        protected = {pod.uid for pod in budgets.violating(candidates, spent)} if budgets else set()
        for victim in sorted(candidates, key=lambda pod: pod.uid in protected):
            yield ()
            if victim.uid not in trial.cluster.pods or not eligibility.allowed([victim], status.lacking):
                continue
            rest = gangs.dragged_down_by([victim]) if gangs else []
            if not eligibility.may_drag_down(rest) or (strict and budgets.violating([victim, *rest], spent)):
                continue
            spent += budgets.spent_by([victim, *rest])
            for pod in victim, *rest:
                transaction.evict(pod.uid)
                victims.append(pod)
            if (refusal := trial.judge()[0]) is None or refusal[1].lacking != status.lacking:
                break
        if len(victims) == before:
            break
    if refusal is not None:
        transaction.rollback(mark)
    return victims if refusal is None else []


def _candidates(trial: Trial, eligibility: Eligibility, gangs: Gangs | None, status: Status) -> list[Pod]:
    """Those that are leaving anyway come first."""
    cluster, own = trial.cluster, trial.unit.lead.group
    if not trial.guaranteed and cluster.lowest_priority.min(initial=trial.unit.priority) >= trial.unit.priority:
        return []
    found = [
        pod
        for pod in cluster.pods.values()
        if eligibility.outranks(pod)
        and (pod.resource_claims or any(share(pod, resource) for resource in status.lacking))
        and not (own and pod.group == own)
        and (status.among is None or status.among(pod))
    ]
    found.sort(key=importance, reverse=True)
    return sorted(
        found,
        key=lambda pod: (
            not (pod.terminating or pod.uid in cluster.doomed),
            -gangs.dispensability(pod) if gangs else 0,
            pod.priority,
            eligibility.size(pod),
        ),
    )
