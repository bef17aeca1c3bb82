"""Keeps a Pod out of the queue until its last scheduling gate is removed."""

from __future__ import annotations

from collections.abc import Iterable

from scheduler.framework.plugin import Hint, Plugin
from scheduler.framework.status import Status
from scheduler.objects.pod import Pod


class SchedulingGates(Plugin):
    def hints(self) -> Iterable[Hint]:
        return ()

    def pre_enqueue(self, pod: Pod) -> Status | None:
        return Status.unresolvable(f"waiting for scheduling gates: [{' '.join(pod.gates)}]") if pod.gates else None
