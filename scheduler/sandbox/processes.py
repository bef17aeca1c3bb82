"""Child processes that cannot outlive this one, and waiting for them."""

from __future__ import annotations

import contextlib
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
Argument = str | int | os.PathLike[str]

_handed_out: set[int] = set()


class SandboxError(Exception):
    """A program could not be fetched or started. The text names the cause."""


def free_port() -> int:
    """A loopback port below the kernel's ephemeral range, so that no outgoing connection takes it meanwhile."""
    if len(_handed_out) > 10_000:
        _handed_out.clear()
    while True:
        port = random.SystemRandom().randrange(12_000, 32_000)
        if port not in _handed_out:
            with socket.socket() as probe, contextlib.suppress(OSError):
                probe.bind(("127.0.0.1", port))
                _handed_out.add(port)
                return port


def wait_for(probe: Callable[[], T | None], what: str = "", timeout: float = 60, every: float = 0.05) -> T:
    """The first truthy answer of `probe`. Raises TimeoutError, naming `what`, if none comes in time."""
    deadline = time.monotonic() + timeout
    while not (answer := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what or 'a condition'}")
        time.sleep(every)
    return answer


@dataclass
class Process:
    """A child whose stdout and stderr go to one log file."""

    name: str
    popen: subprocess.Popen[bytes]
    log_path: Path

    def alive(self) -> bool:
        return self.popen.poll() is None

    def kill(self) -> None:
        self.popen.kill()
        self.popen.wait()

    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    def tail(self, lines: int = 15) -> str:
        return "\n".join(self.log().splitlines()[-lines:])

    def wait_until(self, probe: Callable[[], T | None], what: str = "", timeout: float = 60) -> T:
        """As `wait_for`, but gives up at once if this process ends, and shows the end of its log."""

        def answer() -> T | None:
            was_alive = self.alive()
            if not (found := probe()) and not was_alive:
                raise SandboxError(f"{self.name} exited with code {self.popen.returncode}:\n{self.tail()}")
            return found

        try:
            return wait_for(answer, what, timeout)
        except TimeoutError as error:
            raise SandboxError(f"{error}; the log of {self.name} ends:\n{self.tail()}") from None


class Nursery:
    """A private temporary folder and a group of children. Both go when it is closed or this process dies."""

    def __init__(self, in_memory: bool = False) -> None:
        self.dir = Path(tempfile.mkdtemp(prefix="berth-", dir=_memory_folder() if in_memory else None))
        self.processes: list[Process] = []
        self._janitor = subprocess.Popen(
            [sys.executable, "-I", "-S", Path(__file__).with_name("_janitor.py"), self.dir],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )

    def spawn(
        self,
        name: str,
        argv: Iterable[Argument],
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        log_stderr: bool = True,
    ) -> Process:
        """Start `argv`, with `env` added to this process's environment."""
        log_path = self.dir / f"{name}-{len(self.processes)}.log"
        with log_path.open("ab") as log:
            popen = subprocess.Popen(
                [str(argument) for argument in argv],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log if log_stderr else None,
                env={**os.environ, **(env or {})},
                cwd=cwd,
                process_group=self._janitor.pid,
            )
        self.processes.append(Process(name, popen, log_path))
        return self.processes[-1]

    def close(self) -> None:
        for process in reversed(self.processes):
            process.kill()
        shutil.rmtree(self.dir, ignore_errors=True)
        if self._janitor.returncode is None:  # Until it is reaped, its id cannot pass to another group.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._janitor.pid, signal.SIGKILL)
            self._janitor.communicate()


def _memory_folder() -> str | None:
    """etcd syncs every write, which is free in memory. Containers often have a /dev/shm that is too small for it."""
    with contextlib.suppress(OSError):
        if os.access("/dev/shm", os.W_OK) and shutil.disk_usage("/dev/shm").free > 2**30:
            return "/dev/shm"
    return None
