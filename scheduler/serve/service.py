"""The one task that the daemon runs in order to be observed."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from scheduler.serve.options import ObserveError, ObserveOptions
from scheduler.serve.subject import Observed

if TYPE_CHECKING:
    from scheduler.audit.log import AuditLog


def open_audit_log(path: str, options: ObserveOptions) -> AuditLog:
    from scheduler.audit.file import AuditFile
    from scheduler.audit.log import AuditLog
    from scheduler.audit.reader import AuditError

    most_bytes, backups, days = options.audit_log_maxsize << 20, options.audit_log_maxbackup, options.audit_log_maxage
    file = AuditFile(path, max_bytes=most_bytes, max_backups=backups, max_days=days)
    try:
        return AuditLog.open(file, options.audit_policy_file)
    except AuditError as error:
        raise ObserveError(str(error)) from None


async def serve(options: ObserveOptions, daemon: Observed) -> None:
    """Run until cancelled. Raises ObserveError if a port or the audit log cannot be set up."""
    try:
        async with asyncio.TaskGroup() as tasks:
            audit = None
            if options.audit_log_path:
                audit = open_audit_log(options.audit_log_path, options)
                daemon.engine.records.sink = audit.add
                tasks.create_task(audit.run())
            if options.secure_port or options.metrics_port:
                from scheduler.serve.metrics import Metrics
                from scheduler.serve.ports import serve_ports

                tasks.create_task(serve_ports(options, daemon, Metrics(daemon, audit)))
            await asyncio.Event().wait()
    except ExceptionGroup as group:
        if len(group.exceptions) == 1 and isinstance(group.exceptions[0], ObserveError):
            raise group.exceptions[0] from None
        raise
