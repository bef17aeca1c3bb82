"""Writes decisions to the audit log from a thread, so that no disk can hold scheduling up."""

from __future__ import annotations

import asyncio
import errno
import threading
import time
from collections import deque

import msgspec
import structlog

from scheduler.audit.file import AuditFile
from scheduler.audit.policy import Level, Policy, read_policy
from scheduler.audit.reader import AuditError
from scheduler.formats.records import Record

log = structlog.get_logger()

MAX_WAITING = 20_000
FLUSH_SECONDS = 0.25
PRUNE_SECONDS = 3600.0
CLOSE_SECONDS = 2.0


class AuditLog:
    def __init__(self, file: AuditFile, policy: Policy) -> None:
        self._file = file
        self._policy = policy
        self._waiting: deque[Record] = deque()
        self._failing = False
        # Each counter has one thread that writes it.
        self._lost_waiting = 0
        self._lost_writing = 0

    @classmethod
    def open(cls, file: AuditFile, policy_file: str | None) -> AuditLog:
        policy = read_policy(policy_file) if policy_file else Policy()
        if policy.skipped:
            log.warning("Some rules of the audit policy match no scheduling decision", rules=list(policy.skipped))
        audit = cls(file, policy)
        try:
            file.open()
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):  # A full disk is no reason not to schedule.
                raise AuditError(f"cannot write --audit-log-path {file.path}: {error.strerror}") from None
        return audit

    @property
    def written(self) -> int:
        return self._file.written

    @property
    def lost(self) -> int:
        return self._lost_waiting + self._lost_writing

    def add(self, record: Record) -> None:
        """All that a scheduling cycle pays."""
        if len(self._waiting) < MAX_WAITING:
            self._waiting.append(record)
        else:
            self._lost_waiting += 1

    async def run(self) -> None:
        stop = threading.Event()
        # A daemon thread, because a write to a dead disk never returns and must not keep the process from ending.
        writer = threading.Thread(target=self._write_until, args=(stop,), name="audit-log", daemon=True)
        writer.start()
        try:
            await asyncio.Event().wait()
        finally:
            stop.set()
            await asyncio.to_thread(writer.join, CLOSE_SECONDS)

    def _write_until(self, stop: threading.Event) -> None:
        next_prune = 0.0
        while not stop.wait(FLUSH_SECONDS):
            self.flush()
            if time.monotonic() >= next_prune:
                next_prune = time.monotonic() + PRUNE_SECONDS
                try:
                    self._file.prune()
                except OSError as error:
                    log.warning("Cannot remove old audit logs", error=str(error))
        self.flush()
        self._file.close()

    def flush(self) -> None:
        lines = []
        for _ in range(len(self._waiting)):
            record = self._waiting.popleft()
            level = self._policy.level(record.namespace, record.name)
            if level is not Level.NONE:
                lines.append(msgspec.json.encode(level.trim(record)) + b"\n")
        if not lines:
            return
        before = self._file.written
        try:
            self._file.write(lines)
        except OSError as error:
            self._lost_writing += len(lines) - (self._file.written - before)
            if not self._failing:
                log.error("Losing audit records", path=self._file.path, error=error.strerror)
            self._failing = True
        else:
            if self._failing:
                log.info("Writing audit records again", path=self._file.path, lost=self._lost_writing)
            self._failing = False
