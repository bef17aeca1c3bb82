"""Runs the engine's cycles, in slices short enough that the Lease, the watches and the Bindings keep moving."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from typing import Any

import msgspec

from scheduler.daemon.errands import Errands
from scheduler.engine.engine import Engine
from scheduler.objects.meta import Kind

_SLICE_SECONDS = 0.005
_LONGEST_SLEEP_SECONDS = 1.0


class Cycles:
    """Also the informers' sink, since every change may give the engine something to do."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._news = asyncio.Event()
        self.wake = engine.on_wake = self._news.set
        self._last_turn = time.monotonic()

    def apply(self, kind: Kind[Any], obj: Any, raw: msgspec.Raw, /) -> None:
        self._engine.apply(kind, obj, raw)
        self.wake()

    def delete(self, kind: Kind[Any], uid: str, /) -> None:
        self._engine.delete(kind, uid)
        self.wake()

    def unreadable(self, kind: Kind[Any], raw: msgspec.Raw, error: Exception, /) -> None:
        self._engine.unreadable(kind, raw, error)
        self.wake()

    def stalled_seconds(self) -> float:
        return max(0.0, time.monotonic() - self._last_turn - _LONGEST_SLEEP_SECONDS)

    async def run(self, errands: Errands, may_decide: Callable[[], bool]) -> None:
        """Whoever makes `may_decide` true should call `wake`."""
        engine, loop = self._engine, asyncio.get_running_loop()
        while True:
            self._news.clear()
            self._last_turn = time.monotonic()
            pause = _LONGEST_SLEEP_SECONDS
            if not errands.crowded() and may_decide():
                while engine.step() and time.monotonic() - self._last_turn < _SLICE_SECONDS:
                    pass
                if (due := engine.next_due()) is not None:
                    pause = min(pause, due - engine.clock.now())
            else:
                engine.catch_up()
            errands.dispatch()
            if pause <= 0:
                await asyncio.sleep(0)
            else:
                alarm = loop.call_later(pause + 0.001, self.wake)  # the loop's timers are in whole milliseconds
                await self._news.wait()
                alarm.cancel()
