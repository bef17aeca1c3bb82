"""QueueSort: within a priority, the earliest deadline goes first. Disable PrioritySort under `queueSort` for it."""

import math
from datetime import datetime

from scheduler.sdk import Plugin

DEADLINE = "example.com/deadline"


class DeadlineSort(Plugin):
    pod_annotations = (DEADLINE,)

    def sort_key(self, pod, queued_at):
        text = pod.annotations.get(DEADLINE)
        return -pod.priority, datetime.fromisoformat(text).timestamp() if text else math.inf, queued_at
