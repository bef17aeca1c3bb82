"""One extender of the configuration, which all profiles share."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import TypeVar

import msgspec

from scheduler.config.schema import ExtenderSection
from scheduler.extenders.binder import Binder
from scheduler.extenders.errors import ExtenderError
from scheduler.extenders.transport import Transport
from scheduler.kube.throttled_log import ThrottledLog
from scheduler.objects.pod import Pod

_T = TypeVar("_T")

RETRY_SECONDS = 30.0


class Service:
    def __init__(self, section: ExtenderSection, wake: Callable[[str], None], may_bind: Callable[[], bool]) -> None:
        self.section, self._wake = section, wake
        self._transport, self._throttled_log = Transport(section), ThrottledLog()
        self.name = self._transport.url
        self.binder = Binder(self._transport, section.bind_verb, may_bind, self._throttled_log)
        self._managed = frozenset(resource.name for resource in section.managed_resources)
        self.counts = bool(self._managed or section.bind_verb)
        """Whether it may keep accounts that another Pod's calls would upset."""
        self._reminder: asyncio.TimerHandle | None = None

    def manages(self, pod: Pod) -> bool:
        """Naming a resource in any container is enough, even with an amount of zero."""
        if not self._managed:
            return True
        if not any(name.encode() in pod.raw for name in self._managed):
            return False
        spec = msgspec.json.decode(pod.raw, type=dict)["spec"]
        return any(
            not self._managed.isdisjoint((container.get("resources") or {}).get(side) or ())
            for container in (spec.get("containers") or []) + (spec.get("initContainers") or [])
            for side in ("requests", "limits")
        )

    async def call(self, verb: str, request: bytes, read: Callable[[bytes], _T]) -> _T:
        await self.binder.caught_up()
        self._remind_later()
        return await self._transport.call(verb, request, read)

    def ignore(self, error: ExtenderError) -> None:
        self._throttled_log.add(f"going on without the extender {self.name}", error)

    def _remind_later(self) -> None:
        """What an extender knows may change with no event in the cluster, so the Pods that it rejects are retried."""

        def remind() -> None:
            self._reminder = None
            self._wake(self.name)

        if self._reminder is None:
            self._reminder = asyncio.get_running_loop().call_later(RETRY_SECONDS, remind)

    async def close(self) -> None:
        if self._reminder is not None:
            self._reminder.cancel()
        await self._transport.close()
