"""Keeps a plugin's background task running."""

from __future__ import annotations

import asyncio

from scheduler.dispatch.logs import log
from scheduler.framework.guard import Blocked
from scheduler.framework.plugin import Plugin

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
