"""A stand-in for the daemon, which awaits a plugin's hooks as that does."""

from __future__ import annotations

import asyncio
import weakref
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from typing import Any, Self

import msgspec

from scheduler.dispatch.fake_cluster import FakeCluster, Obj
from scheduler.engine.work import Bind, Fetch, Settled
from scheduler.framework.context import ApiFailure
from scheduler.framework.failure import Failure
from scheduler.framework.plugin import Plugin
from scheduler.framework.spec import Point
from scheduler.objects.pod import Pod

_QUIET_TURNS = 12
"""Of the loop with nothing happening, after which whatever still runs waits for something outside."""


class _Loop(asyncio.SelectorEventLoop):
    skipped = 0.0

    def time(self) -> float:
        return super().time() + self.skipped


class _Api:
    def __init__(self, responses: Mapping[str, Any]) -> None:
        self._responses = responses
        self.on_bind: Callable[[Pod], None] = lambda pod: None

    async def request(self, method: str, path: str, body: Any = None, content_type: str = "application/json") -> bytes:
        if path not in self._responses:
            raise ApiFailure(404, f"the harness has no response for {path}")
        return msgspec.json.encode(self._responses[path])

    async def bind(self, pod: Pod, node_name: str) -> None:
        self.on_bind(pod)


class Harness(FakeCluster):
    """Takes plugin classes and objects in any order. Each plugin is enabled, and the first gets `args`."""

    def __init__(
        self,
        *things: type[Plugin] | Obj,
        args: Mapping[str, Any] | None = None,
        config: Mapping[str, Any] | None = None,
        responses: Mapping[str, Any] | None = None,
    ) -> None:
        plugins = [each for each in things if not isinstance(each, dict)]
        self.api = _Api({} if responses is None else responses)
        objects = (each for each in things if isinstance(each, dict))
        super().__init__(*objects, config=config or _enabling(plugins, args), plugins=plugins, api=self.api)
        made = next(iter(self.engine.profiles.values())).plugins
        self.plugin: Any = made.get(plugins[0].name) if plugins else None
        """The instance of the first."""
        self._loop, self._answered = _Loop(), 0
        self._preparing: dict[str, asyncio.Task[Any] | None] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        weakref.finalize(self, _close, self._loop)
        for plugin in made.values():
            if plugin.overrides("background"):
                self._start(plugin.background())

    def run(self, patience: float = 2) -> Self:
        """Until nothing more happens. It waits up to `patience` real seconds for a hook that awaits something."""
        self._loop.run_until_complete(self._settle(patience))
        for task in [task for task in self._tasks if task.done()]:
            self._tasks.remove(task)
            task.result()
        self.engine.validate()
        return self

    def advance(self, seconds: float, patience: float = 2) -> Self:
        """Lets time pass at once, for backoffs, timeouts and sleeps alike, then runs."""
        self.clock.elapsed += seconds
        self._loop.skipped += seconds
        return self.run(patience)

    def message_of(self, name: str) -> str:
        """Why the Pod is Pending, or nothing."""
        return self.messages.get(name, "")

    def _start(self, call: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(self._loop.create_task(call))

    async def _settle(self, patience: float) -> None:
        quiet, deadline, hooks = 0, self._loop.time() + patience, set[asyncio.Task[Any]]()
        while True:
            answered, work = self._answered, self.steps()
            for item in work:
                if isinstance(item, Bind):
                    self._start(self._bind(item))
                elif isinstance(item, Fetch):
                    self._start(self._fetch(item))
                elif isinstance(item, Settled) and (task := self._preparing.pop(item.uid, None)):
                    task.cancel()
                else:
                    self.do(item)
            await asyncio.sleep(0)
            # A hook that has just ended is news too: its answer takes a few more turns to reach the engine.
            before, hooks = hooks, {task for task in asyncio.all_tasks() if task.get_name().startswith("plugin ")}
            quiet = 0 if work or answered != self._answered or hooks != before else quiet + 1
            if quiet > _QUIET_TURNS:
                if not hooks or (left := deadline - self._loop.time()) <= 0:
                    return
                await asyncio.wait(hooks, timeout=min(left, 0.02), return_when=asyncio.FIRST_COMPLETED)
                quiet = 0

    async def _bind(self, work: Bind) -> None:
        binding = work.binding
        self._preparing[binding.pod.uid] = asyncio.current_task()
        try:
            failure = await binding.prepare()
        except asyncio.CancelledError:
            failure = Failure("the binding was called off")
        self._preparing.pop(binding.pod.uid, None)
        failure = failure or await binding.bind()
        self._answered += 1
        if failure is not None:
            self.engine.failed(work, failure)
            return
        self.do(work)
        await binding.post_bind()

    async def _fetch(self, work: Fetch) -> None:
        try:
            answer = await work.question.fetch()
        except Exception as error:
            answer = error
        self._answered += 1
        self.engine.fetched(work, answer)


def _enabling(plugins: list[type[Plugin]], args: Mapping[str, Any] | None) -> Obj:
    lists: Obj = {"multiPoint": {"enabled": [{"name": each.name} for each in plugins]}}
    if any(Point.QUEUE_SORT in each.points and each.name != "PrioritySort" for each in plugins):
        lists["queueSort"] = {"disabled": [{"name": "PrioritySort"}]}
    lists["bind"] = {"enabled": [{"name": each.name} for each in plugins if Point.BIND in each.points]}
    given = [{"name": plugins[0].name, "args": dict(args)}] if args else []
    return {"profiles": [{"plugins": lists, "pluginConfig": given}]}


def _close(loop: asyncio.AbstractEventLoop) -> None:
    """A hook may swallow one cancellation, and tidying up takes a few turns."""
    with suppress(RuntimeError):  # The collector has run inside another loop.
        for _ in range(_QUIET_TURNS):
            for task in asyncio.all_tasks(loop):
                task.cancel()
            loop.call_soon(loop.stop)
            loop.run_forever()
    loop.close()
