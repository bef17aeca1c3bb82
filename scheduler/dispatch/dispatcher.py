"""The one loop over the engine's work, for the daemon, the what-ifs, the test kit and the benchmarks."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar, assert_never

from scheduler.dispatch.effects import Effects
from scheduler.engine.engine import Engine
from scheduler.engine.work import Bind, Evict, Expel, Fetch, Note, Relocate, SetStatus, Settled
from scheduler.framework.failure import Failure

_W = TypeVar("_W")
_SLICE_SECONDS = 0.005
"""Of deciding, after which the Lease, the watches and the Bindings get their turn."""
_LONGEST_SLEEP_SECONDS = 1.0
_QUIET_TURNS = 12
"""Of the event loop with nothing happening, after which whatever still runs waits for something outside."""
_CALLED_OFF = Failure("the binding was called off")


class Dispatcher:
    def __init__(self, engine: Engine, effects: Effects) -> None:
        self._engine, self._effects, self._clock = engine, effects, engine.clock
        self._news = asyncio.Event()
        engine.on_wake = self._news.set
        self._last_turn = self._clock.now()
        self.unanswered: dict[str, Bind] = {}
        self._preparing: dict[str, asyncio.Task[Any] | None] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._crash: BaseException | None = None
        self._winding_down = False
        self.is_behind = False
        """Its last turn ended before it had decided all that was ready."""

    async def run(self, may_decide: Callable[[], bool]) -> None:
        """For ever. Whoever makes `may_decide` true should call the engine's `on_wake`."""
        self._engine.on_wake = self._wake_unless_crowded
        try:
            while True:
                could_decide = self._turn(may_decide())
                pause = 0 if self.is_behind else _LONGEST_SLEEP_SECONDS
                if could_decide and pause and (due := self._engine.next_due()) is not None:
                    pause = min(pause, due - self._clock.now())
                await (self._clock.sleep(pause, self._news) if pause > 0 else asyncio.sleep(0))
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    def _wake_unless_crowded(self) -> None:
        """Else the watch's word of each Binding would bring a turn in which nothing may be decided.

        Only for `run`, which comes back by itself: `settle` would return with work left in the outbox.
        """
        if not self._effects.crowded():
            self._news.set()

    async def settle(self, patience: float) -> None:
        """Until nothing more happens unless time passes. It waits `patience` real seconds for what plugins await."""
        loop, quiet, calls = asyncio.get_running_loop(), 0, set[asyncio.Task[Any]]()
        deadline = loop.time() + patience
        while True:
            self._turn(may_decide=True)
            if not (self._tasks or self._news.is_set()):
                return
            await asyncio.sleep(0)
            if self._news.is_set():
                quiet = 0
                continue
            # A call that has just ended is news too: its answer takes a few more turns to reach the engine.
            before, calls = calls, {t for t in asyncio.all_tasks() if t.get_name().startswith(("plugin ", "fetch"))}
            quiet = quiet + 1 if calls == before else 0
            if quiet > _QUIET_TURNS:
                if not calls or loop.time() >= deadline:
                    return
                await asyncio.wait(calls, timeout=min(deadline - loop.time(), 0.02), return_when="FIRST_COMPLETED")
                quiet = 0

    def _turn(self, may_decide: bool) -> bool:
        """Decides for a slice of time, and starts the work that came of it. Returns whether it could decide."""
        if self._crash is not None:
            raise self._crash
        engine, in_step = self._engine, self._effects.in_step
        self._news.clear()
        self._last_turn, self.is_behind = self._clock.now(), False
        if may_decide := may_decide and not self._effects.crowded() and not (in_step and self._tasks):
            while engine.step():
                if (in_step and engine.outbox) or self._clock.now() - self._last_turn >= _SLICE_SECONDS:
                    self._news.set()
                    self.is_behind = True
                    break
        else:
            engine.regroup()
        self._dispatch()
        return may_decide

    def stalled_seconds(self) -> float:
        return max(0.0, self._clock.now() - self._last_turn - _LONGEST_SLEEP_SECONDS)

    def _dispatch(self) -> None:
        engine, outbox, effects = self._engine, self._engine.outbox, self._effects
        while outbox:
            match work := outbox.popleft():
                case Bind():
                    self.unanswered[work.binding.pod.uid] = work
                    self.start(self._bind(work), "binding")
                case Settled():
                    effects.settled(work.uid)
                    if preparing := self._preparing.pop(work.uid, None):
                        preparing.cancel()
                case SetStatus():
                    if not self._winding_down:  # the next leader will have its own say
                        effects.set_status(work)
                case Note():
                    effects.note(work)
                case Evict():
                    self.start(self._carry_out(work, effects.evict, engine.evicted), "preemption")
                case Expel():
                    self.start(self._carry_out(work, effects.expel, engine.expelled), "preemption")
                case Relocate():
                    self.start(self._carry_out(work, effects.relocate, engine.relocated), "preemption")
                case Fetch():
                    self.start(self._fetch(work), "fetch")
                case _:
                    assert_never(work)

    def start(self, work: Coroutine[Any, Any, None], name: str) -> None:
        """If it raises, so does the loop."""
        task = asyncio.create_task(work, name=name)
        self._tasks.add(task)
        task.add_done_callback(self._ended)

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.remove(task)
        self._crash = self._crash or (None if task.cancelled() else task.exception())
        if self._crash or self._effects.in_step:
            self._news.set()

    async def _bind(self, work: Bind) -> None:
        binding = work.binding
        failure = await self._prepare(work) or await self._effects.bind(binding)
        del self.unanswered[binding.pod.uid]
        if failure is not None:
            self._engine.failed(work, failure)
        else:
            self._engine.bound(work)
            await self._effects.bound(binding)

    async def _prepare(self, work: Bind) -> Failure | None:
        if self._winding_down or work.member.gone or work.member.pod.terminating:
            return _CALLED_OFF
        uid = work.binding.pod.uid
        self._preparing[uid] = asyncio.current_task()
        try:
            return await self._effects.prepare(work.binding)
        except asyncio.CancelledError:  # for whatever reason, the task goes on only to roll back
            return _CALLED_OFF
        finally:
            self._preparing.pop(uid, None)

    async def _carry_out(
        self, work: _W, effect: Callable[[_W], Awaitable[None]], answer: Callable[[_W, Exception | None], None]
    ) -> None:
        try:
            await effect(work)
        except Exception as error:  # Some of the writes are plugins'.
            answer(work, error)
        else:
            answer(work, None)

    async def _fetch(self, work: Fetch) -> None:
        await work.ask()
        self._engine.fetched(work)

    # Stopping

    def wind_down(self) -> None:
        """Rolls back the Pods that still wait in Permit or PreBind. Bindings that are ready go on."""
        self._winding_down = True
        self._dispatch()
        while self._preparing:
            if preparing := self._preparing.popitem()[1]:
                preparing.cancel()

    def resume(self) -> None:
        self._winding_down = False
        self._news.set()

    async def finished(self, seconds: float) -> bool:
        """Whether every Binding and eviction has had its definite answer within that time."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while writing := [task for task in self._tasks if task.get_name() != "fetch"]:
                    await asyncio.wait(writing)
        return not (self.unanswered or any(task.get_name() == "preemption" for task in self._tasks))
