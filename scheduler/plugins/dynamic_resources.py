"""DynamicResources: allocates devices to a Pod's ResourceClaims."""

from __future__ import annotations

from scheduler.framework.plugin import Plugin
from scheduler.framework.spec import Point
from scheduler.rules.args import DynamicResourcesArgs


class DynamicResources(Plugin):
    Args = DynamicResourcesArgs
    points = frozenset(
        {Point.PRE_ENQUEUE, Point.PRE_FILTER, Point.FILTER, Point.POST_FILTER, Point.RESERVE, Point.PRE_BIND}
    )
