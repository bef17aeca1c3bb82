"""Takes CPU, heap and task profiles of the running process."""

from __future__ import annotations

import asyncio
import signal
import sys
import threading
import time
import tracemalloc
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any

from scheduler.serve import pprof
from scheduler.serve.pprof import Frame, Stack

SAMPLE_SECONDS = 0.01
HEAP_FRAMES = 4
"""Tracing slows every allocation, in proportion to this depth."""


class Unavailable(Exception):
    pass


def _frame(frame: FrameType) -> Frame:
    code = frame.f_code
    return Frame(f"{frame.f_globals.get('__name__', '?')}.{code.co_qualname}", code.co_filename, frame.f_lineno or 0)


def _stack(frame: FrameType | None) -> Stack:
    frames = []
    while frame is not None:
        frames.append(_frame(frame))
        frame = frame.f_back
    return tuple(frames)


class Profiler:
    """Made on the daemon's loop, and used from the web server's."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._can_sample = False
        self._samples: dict[Stack, list[int]] | None = None
        self._cpu_at_last_sample: int | None = None
        self._tracing = False

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Only the main thread may handle a signal. The handler costs nothing until a profile starts the timer."""
        self._can_sample = threading.current_thread() is threading.main_thread()
        if self._can_sample:
            signal.signal(signal.SIGPROF, self._sample)
        try:
            yield
        finally:
            if self._can_sample:
                # Ignored rather than restored: by default a last, late SIGPROF would end the process.
                signal.signal(signal.SIGPROF, signal.SIG_IGN)

    def _sample(self, _signal: int, frame: FrameType | None) -> None:
        # The timer counts every thread's CPU, and signals merge during a long NumPy call, so each sample is
        # weighted by what this thread has really used since the last one.
        now, last = time.thread_time_ns(), self._cpu_at_last_sample
        self._cpu_at_last_sample = now
        if (samples := self._samples) is not None and last is not None:
            totals = samples.setdefault(_stack(frame), [0, 0])
            totals[0] += 1
            totals[1] += now - last

    async def cpu(self, seconds: float) -> bytes:
        """Sampled by a signal, since a sampling thread would see only the places where the GIL is given up."""
        if not self._can_sample:
            raise Unavailable("CPU profiles need the scheduler to run on the main thread")
        if self._samples is not None:
            raise Unavailable("a CPU profile is already being taken")
        samples: dict[Stack, list[int]] = {}
        self._samples, self._cpu_at_last_sample = samples, None
        signal.setitimer(signal.ITIMER_PROF, SAMPLE_SECONDS, SAMPLE_SECONDS)
        try:
            await asyncio.sleep(seconds)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
            self._samples = None
        return pprof.encode([("samples", "count"), ("cpu", "nanoseconds")], samples.copy(), seconds)

    async def heap(self, seconds: float) -> bytes:
        """What was allocated during `seconds` and is still alive; under PYTHONTRACEMALLOC, the whole heap at once."""
        if self._tracing:
            raise Unavailable("a heap profile is already being taken")
        if tracemalloc.is_tracing():
            return _heap_profile(tracemalloc.take_snapshot())
        self._tracing = True
        try:
            tracemalloc.start(HEAP_FRAMES)
            await asyncio.sleep(seconds)
            snapshot = tracemalloc.take_snapshot()
        finally:
            # Before CPython 3.12.9, stopping is unsafe while another thread allocates without the GIL, as libuv does.
            self._loop.call_soon_threadsafe(self._stop_tracing)
        return _heap_profile(snapshot)

    def _stop_tracing(self) -> None:
        tracemalloc.stop()
        self._tracing = False

    def tasks(self) -> Counter[Stack]:
        """Where each thread and each of the daemon's tasks is. It needs no help from a loop that may be stuck."""
        stacks = Counter(_stack(frame) for frame in sys._current_frames().values())
        stacks.update(filter(None, (_awaiting(task.get_coro()) for task in asyncio.all_tasks(self._loop))))
        return stacks


def _awaiting(coroutine: Any) -> Stack:
    frames = []
    while (frame := getattr(coroutine, "cr_frame", None)) is not None:
        with suppress(AttributeError):  # Compiled coroutines have only a likeness of a frame.
            frames.append(_frame(frame))
        coroutine = coroutine.cr_await
    return tuple(reversed(frames))


def _heap_profile(snapshot: tracemalloc.Snapshot) -> bytes:
    samples: dict[Stack, list[int]] = defaultdict(lambda: [0, 0])
    for statistic in snapshot.statistics("traceback"):
        # tracemalloc knows no function names, so a frame is named after its place.
        places = [(frame.filename, frame.lineno) for frame in reversed(statistic.traceback)]
        totals = samples[tuple(Frame(f"{'/'.join(file.split('/')[-2:])}:{line}", file, line) for file, line in places)]
        totals[0] += statistic.count
        totals[1] += statistic.size
    return pprof.encode([("inuse_objects", "count"), ("inuse_space", "bytes")], samples)


def tasks_as_profile(stacks: Counter[Stack]) -> bytes:
    return pprof.encode([("goroutine", "count")], {stack: [count] for stack, count in stacks.items()})


def tasks_as_text(stacks: Counter[Stack]) -> str:
    lines = [f"threads and tasks: total {stacks.total()}"]
    for stack, count in stacks.most_common():
        lines += ["", f"{count} @", *(f"\t{frame.function}\t{frame.file}:{frame.line}" for frame in stack)]
    return "\n".join([*lines, ""])
