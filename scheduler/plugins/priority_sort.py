"""The highest priority first, then the longest wait."""

from __future__ import annotations

from scheduler.framework.plugin import Plugin
from scheduler.objects.pod import Pod


class PrioritySort(Plugin):
    def sort_key(self, pod: Pod, queued_at: float) -> tuple[int, float]:
        return -pod.priority, queued_at
