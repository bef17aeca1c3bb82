"""Posts the Binding."""

from __future__ import annotations

from scheduler.framework.context import ApiFailure
from scheduler.framework.plugin import Plugin
from scheduler.framework.state import CycleState
from scheduler.framework.status import Status
from scheduler.objects.pod import Pod


class DefaultBinder(Plugin):
    async def bind(self, state: CycleState, pod: Pod, node_name: str) -> Status | None:
        try:
            await self.context.api.bind(pod, node_name)
        except ApiFailure as failure:
            return Status.error(str(failure))
        return None
