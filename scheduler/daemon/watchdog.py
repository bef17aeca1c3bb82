"""Names the code that holds the event loop, and interrupts a plugin that has held it past its timeout."""

from __future__ import annotations

import asyncio
import signal
import sys
import threading
import time
import traceback
from pathlib import Path
from types import FrameType

from scheduler.dispatch.logs import log
from scheduler.framework.guard import Blocked
from scheduler.framework.hook import Hook
from scheduler.framework.plugin import Plugin

_BEAT_SECONDS = 0.2
_TELL_AFTER_SECONDS = 1.0
_BERTH = f"{Path(__file__).parents[1]}/"
# The callers that expect the interruption. Under any other, such as the cache with a ledger, it would do harm.
_CATCHERS = tuple(_BERTH + path for path in ("framework/guard.py", "sdk/", "daemon/background.py"))
_FRAMES_SHOWN = 12


class Watchdog:
    def __init__(self) -> None:
        self._beat = self._told_of = time.monotonic()
        self._thread = threading.get_ident()
        self._may_interrupt = threading.current_thread() is threading.main_thread()

    async def run(self) -> None:
        over = threading.Event()
        if self._may_interrupt:
            signal.signal(signal.SIGUSR2, self._interrupt)
        threading.Thread(target=self._watch, args=(over,), name="watchdog", daemon=True).start()
        try:
            while True:
                self._beat = time.monotonic()
                await asyncio.sleep(_BEAT_SECONDS)
        finally:
            over.set()

    def _held_seconds(self) -> float:
        return time.monotonic() - self._beat - _BEAT_SECONDS

    def _watch(self, over: threading.Event) -> None:
        while not over.wait(_BEAT_SECONDS):
            if (held := self._held_seconds()) <= 0 or (frame := sys._current_frames().get(self._thread)) is None:
                continue
            if (plugin := _plugin_in(frame)) is None:
                continue
            overdue = held > plugin.args.timeout_seconds
            if (overdue or held > _TELL_AFTER_SECONDS) and self._told_of != self._beat:
                self._told_of = self._beat
                stack = "".join(traceback.format_stack(frame, _FRAMES_SHOWN))
                log.error("A plugin blocks the event loop", plugin=plugin.name, seconds=round(held, 1), stack=stack)
            if overdue and self._may_interrupt:
                signal.pthread_kill(self._thread, signal.SIGUSR2)

    def _interrupt(self, _number: int, frame: FrameType | None) -> None:
        plugin = _plugin_in(frame)
        while frame is not None and not frame.f_code.co_filename.startswith(_BERTH):
            frame = frame.f_back
        if plugin is None or frame is None or not frame.f_code.co_filename.startswith(_CATCHERS):
            return
        if self._held_seconds() > plugin.args.timeout_seconds:
            self._beat = time.monotonic()  # The next call has its own time.
            raise Blocked(f"it held the event loop for more than {plugin.args.timeout}")


def _plugin_in(frame: FrameType | None) -> Plugin | None:
    """None while Berth's own code runs, even on a plugin's behalf."""
    if frame is None or frame.f_code.co_filename.startswith(_BERTH):
        return None
    while frame is not None:
        owner = frame.f_locals.get("self", frame.f_locals.get("plugin"))
        plugin = owner.plugin if isinstance(owner, Hook) else owner
        if isinstance(plugin, Plugin) and plugin.guarded:
            return plugin
        frame = frame.f_back
    return None
