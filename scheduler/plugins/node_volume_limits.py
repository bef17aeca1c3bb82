"""The extension points of NodeVolumeLimits. It has no rules yet."""

from scheduler.framework.plugin import Plugin
from scheduler.framework.spec import Point


class NodeVolumeLimits(Plugin):
    points = frozenset({Point.PRE_FILTER, Point.FILTER})
