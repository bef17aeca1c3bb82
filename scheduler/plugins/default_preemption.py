"""Makes room for a Pod that fits nowhere by evicting Pods of lower priority."""

from __future__ import annotations

from scheduler.actions.victims import Preemptor
from scheduler.framework.spec import Point
from scheduler.rules.args import DefaultPreemptionArgs


class DefaultPreemption(Preemptor):
    Args = DefaultPreemptionArgs
    points = Preemptor.points | {Point.PRE_ENQUEUE}
