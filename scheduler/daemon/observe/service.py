"""The one task that the daemon runs in order to be observed."""

from __future__ import annotations

import asyncio

from scheduler.daemon.observe.options import ObserveError, ObserveOptions
from scheduler.daemon.observe.subject import Observed


async def serve(options: ObserveOptions, daemon: Observed) -> None:
    """Run until cancelled. Raises ObserveError if a port or the audit log cannot be set up."""
    try:
        async with asyncio.TaskGroup() as tasks:
            audit = None
            if options.audit_log_path:
                from scheduler.daemon.observe.audit_log import AuditLog

                audit = AuditLog.open(options.audit_log_path, options)
                daemon.engine.records.sink = audit.add
                tasks.create_task(audit.run())
            if options.secure_port or options.metrics_port:
                from scheduler.daemon.observe.metrics import Metrics
                from scheduler.daemon.observe.ports import serve_ports

                tasks.create_task(serve_ports(options, daemon, Metrics(daemon, audit)))
            await asyncio.Event().wait()
    except ExceptionGroup as group:
        if len(group.exceptions) == 1 and isinstance(group.exceptions[0], ObserveError):
            raise group.exceptions[0] from None
        raise
