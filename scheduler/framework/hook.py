"""How the framework calls a plugin."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from time import perf_counter
from typing import Any

from scheduler.framework.plugin import Plugin
from scheduler.framework.status import SKIP, Code, PluginError, Status


class Hook:
    """One method of one plugin. Calling it turns whatever goes wrong into a PluginError that names both."""

    __slots__ = ("_stats", "evaluations", "is_async", "method", "name", "plugin", "point")

    def __init__(self, plugin: Plugin, point: str, method: str) -> None:
        self._stats, self.plugin, self.name, self.point = plugin.context.stats, plugin, plugin.name, point
        self.method: Callable[..., Any] = getattr(plugin, method)
        self.is_async = inspect.iscoroutinefunction(self.method)
        self.evaluations = 0
        """Calls, or nodes for Filter and Score."""

    def __call__(self, *args: Any) -> Any:
        started = perf_counter() if self._stats.timing_plugins else 0.0
        try:
            answer = self.method(*args)
        except Exception as error:
            raise self.failure(error) from error
        return self.checked(answer, started) if started or (answer is not SKIP and type(answer) is Status) else answer

    async def awaited(self, *args: Any) -> Any:
        started = perf_counter()
        try:
            answer = await self.method(*args)
        except Exception as error:
            raise self.failure(error) from error
        return self.checked(answer, started)

    def checked(self, answer: Any, started: float) -> Any:
        code = answer.code if type(answer) is Status else Code.SUCCESS
        if started:
            self._stats.plugin_seconds[self.name, self.point, code._value_].observe(perf_counter() - started)
        if code is Code.ERROR:
            raise self.failure(answer.message)
        return answer

    def failure(self, cause: str | Exception) -> PluginError:
        self._stats.plugin_errors[self.plugin.context.spec.name, self.name, self.point] += 1
        return cause if isinstance(cause, PluginError) else PluginError(self.point, self.name, cause)
