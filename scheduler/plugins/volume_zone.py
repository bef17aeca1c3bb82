"""The extension points of VolumeZone. It has no rules yet."""

from scheduler.framework.plugin import Plugin
from scheduler.framework.spec import Point


class VolumeZone(Plugin):
    points = frozenset({Point.PRE_FILTER, Point.FILTER})
