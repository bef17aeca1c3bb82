"""The cluster as it was last read, for several questions at once."""

from __future__ import annotations

import gc
import itertools
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from scheduler.scene.manifests import InsightError
from scheduler.scene.scene import Scene

Answer = dict[str, Any]

MOST_SCENES = 3
"""Each takes as much memory as the cluster does."""
_SECONDS_BEFORE_ANOTHER_SCENE = 2
_SECONDS_BEFORE_REFUSING = 20
_EMPTY_LIST = re.compile(r'items"?:\s*\[\s*\]')


class Busy(InsightError):
    pass


def text_of(error: InsightError) -> str:
    """JSON cannot hold a file name that is not UTF-8."""
    return str(error).encode(errors="backslashreplace").decode()


class Data(NamedTuple):
    """The cluster's objects at one moment."""

    scene: Scene
    new_scene: Callable[[], Scene]
    """Of the same objects."""
    notes: list[str]
    time: float
    origin: str
    """The snapshot, for people. Empty for a live cluster."""
    files: set[str]
    """Those of the snapshot that have objects."""
    lacks_nodes: bool
    """It is a snapshot with none."""
    namespace: str
    given_namespace: str | None


class Reading:
    """A question changes its scene while it runs, so each has one to itself."""

    def __init__(self, data: Data) -> None:
        self.data, self.read_at = data, time.time()
        self._idle = SimpleQueue[Scene]()
        self._idle.put(data.scene)
        self._more_scenes = threading.Semaphore(MOST_SCENES - 1)
        self._kept: dict[str, Answer] = {}
        self._locks: dict[str, threading.Lock] = {}

    @contextmanager
    def scene(self) -> Iterator[Scene]:
        scene = self._take()
        random = next(iter(scene.engine.profiles.values())).context.random
        try:
            scene.enqueue()  # The first time it plans the reservations, which draws numbers.
            before = random.getstate()
            try:
                yield scene
            finally:
                random.setstate(before)  # So a tie falls alike each time, and as in the commands.
        finally:
            self._idle.put(scene)

    def _take(self) -> Scene:
        try:
            return self._idle.get(timeout=_SECONDS_BEFORE_ANOTHER_SCENE)
        except Empty:
            if self._more_scenes.acquire(blocking=False):
                return self.data.new_scene()
        try:
            return self._idle.get(timeout=_SECONDS_BEFORE_REFUSING)
        except Empty:
            raise Busy(f"Berth is still at work on {MOST_SCENES} earlier questions; Refresh starts anew") from None

    def once(self, name: str, work: Callable[[], Answer]) -> Answer:
        """Whoever asks the same meanwhile waits for the one answer."""
        with self._locks.setdefault(name, threading.Lock()):
            if name not in self._kept:
                self._kept[name] = work()
            return self._kept[name]


def _whole(new: Data, old: Data) -> Data:
    """A command that fails leaves the file that it was to write empty, or with its error in it."""
    for file in sorted(old.files - new.files):
        with suppress(OSError), open(file, "rb") as stream:  # One that is gone from a folder was taken away.
            start = stream.read(1000).decode(errors="replace")
            if not _EMPTY_LIST.search(start):
                begins = f"begins: {' '.join(start.split())[:200]}" if start.strip() else "is empty"
                raise InsightError(f"{file} holds no Kubernetes object; it {begins}")
    if new.lacks_nodes and not old.lacks_nodes:
        raise InsightError(f"there is no Node in {new.origin}")
    return new


class Readings:
    def __init__(self, read: Callable[[], Data]) -> None:
        self._read, self._lock, self._turns = read, threading.Lock(), itertools.count(1)
        self._turn_of_latest = self._turn_of_failure = 0
        self._failure = ""
        self.latest = Reading(read())

    @property
    def failure(self) -> str:
        """Why a Refresh has failed since `latest` was begun."""
        return self._failure if self._turn_of_failure > self._turn_of_latest else ""

    def refresh(self) -> None:
        """It holds no lock while it reads, so one that hangs keeps nothing waiting, and may end after a later one."""
        turn = next(self._turns)
        try:
            reading = Reading(_whole(self._read(), self.latest.data))
        except InsightError as error:
            with self._lock:
                if turn > self._turn_of_failure:
                    self._turn_of_failure, self._failure = turn, text_of(error)
            raise
        with self._lock:
            if turn > self._turn_of_latest:
                self._turn_of_latest, self.latest = turn, reading
        # Loading a scene freezes all objects, so those of earlier readings would stay for good.
        gc.unfreeze()
        gc.collect()
        gc.freeze()
