"""Ways to run a task beside others."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import Future
from contextlib import asynccontextmanager
from threading import Thread
from typing import Any, TypeVar

from scheduler.dispatch.logs import log
from scheduler.framework.guard import Blocked
from scheduler.framework.plugin import Plugin

_T = TypeVar("_T")
_RESTART_SECONDS = 5.0


async def keep_running(plugin: Plugin) -> None:
    while True:
        try:
            await plugin.background()
            return
        except (Exception, SystemExit, Blocked):
            plugin.context.stats.plugin_errors[plugin.context.spec.name, plugin.name, "Background"] += 1
            log.exception("A plugin's background task failed, and will be started again", plugin=plugin.name)
        await asyncio.sleep(_RESTART_SECONDS)


class _Over(Exception):
    pass


@asynccontextmanager
async def services() -> AsyncIterator[asyncio.TaskGroup]:
    """A TaskGroup that cancels its tasks at the end of the block, where a plain one would wait for them."""
    try:
        async with asyncio.TaskGroup() as tasks:
            yield tasks
            raise _Over
    except* _Over:
        pass


async def until_set(event: asyncio.Event, work: Coroutine[Any, Any, None]) -> bool:
    """Whether the work came to its end. If the event is set first, it has been cancelled."""
    async with asyncio.TaskGroup() as tasks:
        working, waiting = tasks.create_task(work), tasks.create_task(event.wait())
        working.add_done_callback(lambda _: waiting.cancel())
        waiting.add_done_callback(lambda _: working.cancel())
    return not working.cancelled()


async def in_thread(call: Callable[[], _T]) -> _T:
    """One that nothing waits for at exit, since a plugin's import or a mounted file may hang."""
    result: Future[_T] = Future()

    def run() -> None:
        if result.set_running_or_notify_cancel():
            try:
                result.set_result(call())
            except Exception as error:
                result.set_exception(error)

    Thread(target=run, name="reload", daemon=True).start()
    return await asyncio.wrap_future(result)
