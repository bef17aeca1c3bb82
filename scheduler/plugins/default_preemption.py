"""Makes room for a Pod that fits nowhere by evicting Pods of lower priority."""

from __future__ import annotations

from collections.abc import Iterable

from scheduler.actions.victims import Preemptor
from scheduler.framework.diagnosis import Diagnosis
from scheduler.framework.plugin import Action, Hint, Plan
from scheduler.framework.spec import Point
from scheduler.framework.state import CycleState
from scheduler.objects.kinds import DISRUPTION_BUDGET
from scheduler.objects.pod import Pod
from scheduler.objects.pod_schema import POD
from scheduler.rules.args import DefaultPreemptionArgs


class DefaultPreemption(Preemptor):
    Args = DefaultPreemptionArgs
    points = frozenset({Point.PRE_ENQUEUE})

    def hints(self) -> Iterable[Hint]:
        """For a Pod that only a budget kept from preempting."""
        return Hint(DISRUPTION_BUDGET), Hint(POD, Action.UPDATE | Action.DELETE)

    def post_filter(self, state: CycleState, pod: Pod, diagnosis: Diagnosis) -> Plan | None:
        return self.search(state, pod).plan(diagnosis)
