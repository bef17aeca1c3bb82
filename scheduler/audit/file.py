"""An append-only file of whole lines, rotated by size and pruned by age and count."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from logging.handlers import WatchedFileHandler
from pathlib import Path
from typing import Any

from scheduler.formats.records import rotated_name, rotation_time

STANDARD_OUTPUT = "-"


class AuditFile(WatchedFileHandler):
    """A limit of 0 is no limit. Only a regular file is rotated; a pipe or a device is just written to.

    The handler follows a file that logrotate has moved. Its `emit` goes unused, since it cannot count a short write.
    """

    def __init__(
        self,
        path: str,
        *,
        max_bytes: int = 0,
        max_backups: int = 0,
        max_days: int = 0,
        now: Callable[[], datetime] = lambda: datetime.now(UTC),
    ) -> None:
        super().__init__(path, delay=True)
        self.path = path
        self.written = 0
        """Lines, since the start."""
        self._max_bytes = max_bytes
        self._max_backups = max_backups
        self._max_days = max_days
        self._now = now
        self._rotates = False
        self._torn = False

    def _open(self) -> Any:
        if self.path == STANDARD_OUTPUT:
            return open(os.dup(1), "wb", buffering=0)
        log = Path(self.path)
        log.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(log, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
        found = os.fstat(descriptor)
        self._rotates = stat.S_ISREG(found.st_mode) and log.parent != Path("/dev")
        if self._rotates:
            self._torn = found.st_size > 0 and os.pread(descriptor, 1, found.st_size - 1) != b"\n"
        return open(descriptor, "ab", buffering=0)

    def open(self) -> int:
        if self.stream is None or self.stream.closed:  # NFS may report a full disk as a file is closed.
            self.stream = self._open()
        if self._rotates:
            self.reopenIfNeeded()
        return self.stream.fileno()

    def write(self, lines: Sequence[bytes]) -> None:
        """Each line ends in a newline. After an OSError, `written` tells how many made it."""
        descriptor = self.open()
        size = os.fstat(descriptor).st_size
        start = 0
        if self._rotates and self._max_bytes:
            for index, line in enumerate(lines):
                if size and size + len(line) > self._max_bytes:
                    self._append(descriptor, b"".join(lines[start:index]))
                    descriptor, size, start = self._rotate(), 0, index
                size += len(line)
        self._append(descriptor, b"".join(lines[start:]))

    def prune(self) -> None:
        if not self._rotates:
            return
        log, now = Path(self.path), self._now()
        for newer, (when, name) in enumerate(self._backups()):
            if 0 < self._max_backups <= newer or 0 < self._max_days < (now - when) / timedelta(days=1):
                log.with_name(name).unlink(missing_ok=True)

    def _backups(self) -> list[tuple[datetime, str]]:
        """Newest first."""
        log = Path(self.path)
        found = [(when, name) for name in os.listdir(log.parent) if (when := rotation_time(log, name))]
        return sorted(found, reverse=True)

    def _append(self, descriptor: int, content: bytes) -> None:
        if self._torn:  # End the line that a crash or a full disk cut short, so that it spoils no other.
            os.write(descriptor, b"\n")
            self._torn = False
        while content:
            count = os.write(descriptor, content)
            self.written += content.count(b"\n", 0, count)
            self._torn = not content.endswith(b"\n", 0, count)
            content = content[count:]

    def _rotate(self) -> int:
        log, when = Path(self.path), self._now()
        if backups := self._backups():  # Names must stay unique and in order, even if the clock steps back.
            when = max(when, backups[0][0] + timedelta(milliseconds=1))
        log.rename(rotated_name(log, when))
        self.prune()
        return self.open()
