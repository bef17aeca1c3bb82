"""A Pod that holds its room at Permit until every plugin that made it wait allows it, or anyone rejects it."""

from __future__ import annotations

import asyncio

from scheduler.framework.status import Status
from scheduler.objects.pod import Pod


class WaitingPod:
    def __init__(self, pod: Pod, waits: dict[str, Status]) -> None:
        self.pod = pod
        self.waits = waits
        """By the name of each plugin that has not allowed it yet."""
        self.rejection: tuple[str, Status] | None = None
        self._changed = asyncio.Event()

    def allow(self, plugin: str) -> None:
        """The Pod goes on once every plugin that made it wait has allowed it."""
        self.waits.pop(plugin, None)
        self._changed.set()

    def reject(self, plugin: str, message: str) -> None:
        """Has no effect once every plugin has allowed the Pod."""
        self.end(plugin, Status.unschedulable(message))

    def end(self, plugin: str, status: Status) -> None:
        if self.waits and self.rejection is None:
            self.rejection = plugin, status
            self._changed.set()

    def prolong(self, plugin: str, wait: Status) -> None:
        if plugin in self.waits:
            self.waits[plugin] = wait
            self._changed.set()

    async def outcome(self) -> tuple[str, Status] | None:
        """The plugin that rejected it and why, or None if it is allowed."""
        started = asyncio.get_running_loop().time()
        while self.waits and self.rejection is None:
            plugin, wait = min(self.waits.items(), key=lambda each: each[1].timeout)
            self._changed.clear()
            try:
                async with asyncio.timeout_at(started + wait.timeout):
                    await self._changed.wait()
            except TimeoutError:
                if plugin in self.waits:
                    self.reject(plugin, f"rejected due to timeout after waiting {wait.timeout:g}s at plugin {plugin}")
        return self.rejection
