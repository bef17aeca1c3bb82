"""The extension points of VolumeRestrictions. It has no rules yet."""

from scheduler.framework.plugin import Plugin
from scheduler.framework.spec import Point


class VolumeRestrictions(Plugin):
    points = frozenset({Point.PRE_FILTER, Point.FILTER})
