"""The extension points of VolumeBinding. It has no rules yet."""

from scheduler.framework.plugin import Plugin
from scheduler.framework.spec import Point
from scheduler.rules.args import VolumeBindingArgs


class VolumeBinding(Plugin):
    Args = VolumeBindingArgs
    points = frozenset({Point.PRE_FILTER, Point.FILTER, Point.PRE_SCORE, Point.SCORE, Point.RESERVE, Point.PRE_BIND})
