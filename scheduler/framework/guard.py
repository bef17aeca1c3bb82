"""Calls a plugin that is not Berth's own: within its timeout, behind a circuit breaker, and checking its answer."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import structlog

from scheduler.framework.answers import IGNORED_AS, check_of
from scheduler.framework.hook import Hook
from scheduler.framework.plugin import Plugin
from scheduler.framework.state import CycleState, Question
from scheduler.framework.status import Code, PluginError, Status
from scheduler.framework.unit import Unit
from scheduler.objects.pod import Pod

_log = structlog.get_logger()
FAILURES_TO_OPEN = 5
OPEN_SECONDS = 10.0
_FETCHES_AT_ONCE = 64


class Blocked(BaseException):
    """Raised into a plugin's code that has held the event loop past its timeout."""


@dataclass
class Call:
    binding_sent: bool = False
    """From then on it is not cancelled, as giving its room away while the Binding may land would overcommit."""


current_call: ContextVar[Call] = ContextVar("current_call")


class Breaker:
    """Opens after a run of failures. Then it lets one call through now and then, and closes when one succeeds."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._failures: set[Hashable] = set()
        self._next_try = 0.0
        self.last_cause = ""
        self.open = False

    def admits(self) -> bool:
        if not self.open:
            return True
        if self._clock() < self._next_try:
            return False
        self._next_try = self._clock() + OPEN_SECONDS
        return True

    def succeeded(self) -> None:
        self._failures.clear()
        self.open = False

    def failed(self, cause: str, alike: Hashable) -> None:
        """Failures that are `alike` count once, so that one Deployment's odd Pods do not cost the others the rule."""
        if not self.open:
            self._failures.add(alike)
            self.open = len(self._failures) >= FAILURES_TO_OPEN
        self._next_try, self.last_cause = self._clock() + OPEN_SECONDS, cause


def _workload_of(args: tuple[Any, ...]) -> Hashable:
    first = args[0][0] if isinstance(args[0], list) else args[0]
    pod = first.lead if isinstance(first, Unit) else next(each for each in args if isinstance(each, Pod))
    return pod.controller.uid if pod.controller else (pod.namespace, *pod.labels.items())


class GuardedHook(Hook):
    __slots__ = ("_check", "_fetches", "_ignore", "_timeout", "breaker")

    def __init__(self, plugin: Plugin, point: str, method: str) -> None:
        super().__init__(plugin, point, method)
        self._timeout: float = plugin.args.timeout_seconds
        self._ignore = plugin.args.failure_policy == "Ignore"
        self._check = check_of(self)
        self._fetches = asyncio.Semaphore(_FETCHES_AT_ONCE)
        self.breaker = Breaker(plugin.context.clock.now)

    def __call__(self, *args: Any) -> Any:
        if type(args[0]) is CycleState and self.name in args[0].left_out:
            return IGNORED_AS[self.point](args)
        if self.breaker.open and not self._admitted():
            return self._refused(args)
        started = perf_counter()
        try:
            answer = self.method(*args)
        except (KeyboardInterrupt, Question):
            raise
        except BaseException as error:
            if isinstance(error, PluginError):  # Of a Filter, which the search for victims has run.
                raise
            answer = error
        if perf_counter() - started > self._timeout:
            return self._failed(args, f"it held the event loop for more than {self._timeout:g}s")
        return self._judged(args, answer, started if self._stats.timing_plugins else 0.0, _workload_of)

    async def awaited(self, *args: Any) -> Any:
        if self.point != "Fetch":
            return await self._awaited(args)
        async with self._fetches:  # A backlog must not become ten thousand requests at once.
            return await self._awaited(args)

    async def _awaited(self, args: tuple[Any, ...]) -> Any:
        if type(args[0]) is CycleState and self.name in args[0].left_out:
            return IGNORED_AS[self.point](args)
        if not self._admitted():
            return self._refused(args)
        started, call = perf_counter(), Call()
        # In a task of its own, so that the Pod moves on even if the plugin swallows its cancellation.
        task = asyncio.create_task(self._outcome(args, call), name=f"plugin {self.name}")
        try:
            await asyncio.wait([task], timeout=self._timeout)
            if call.binding_sent:
                await asyncio.wait([task])
            if not task.done() or task.cancelled():
                return self._failed(args, f"it gave no answer within {self._timeout:g}s")
        finally:
            task.cancel()
        return self._judged(args, task.result(), started, lambda args: object())

    async def _outcome(self, args: tuple[Any, ...], call: Call) -> Any:
        current_call.set(call)
        try:
            answer = self.method(*args)
            return await answer if inspect.isawaitable(answer) else answer
        except (Exception, SystemExit, Blocked) as error:
            return error

    def _admitted(self) -> bool:
        return self.point == "Unreserve" or self.breaker.admits()

    def _judged(self, args: tuple[Any, ...], answer: Any, started: float, alike: Callable[[Any], Hashable]) -> Any:
        if isinstance(answer, BaseException):
            return self._failed(args, f"{type(answer).__name__}: {answer}", alike(args), answer)
        if type(answer) is Status and answer.code is Code.ERROR:
            return self._failed(args, answer.message, alike(args))
        try:
            answer = self._check(args, answer)
        except (TypeError, ValueError, LookupError) as error:
            return self._failed(args, str(error), alike(args))
        if self.breaker.open:
            _log.info("A plugin works again", plugin=self.name, point=self.point)
        self.breaker.succeeded()
        return self.checked(answer, started) if started else answer

    def _failed(
        self, args: tuple[Any, ...], cause: str, alike: Hashable = None, error: BaseException | None = None
    ) -> Any:
        was_open = self.breaker.open
        self.breaker.failed(cause, object() if alike is None else alike)
        if self.breaker.open and not was_open:
            _log.error("A plugin keeps failing, so its circuit is open", plugin=self.name, point=self.point)
        failure = self.failure(cause)
        if not self._ignore:
            raise failure from error
        _log.warning("A plugin failed and is ignored", plugin=self.name, error=str(failure), exc_info=error)
        return IGNORED_AS[self.point](args)

    def _refused(self, args: tuple[Any, ...]) -> Any:
        if self._ignore:
            return IGNORED_AS[self.point](args)
        raise PluginError(self.point, self.name, f"its circuit is open after failures: {self.breaker.last_cause}")
