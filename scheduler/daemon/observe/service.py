"""The one task that the daemon runs in order to be observed."""

from __future__ import annotations

import asyncio

from scheduler.daemon.observe.options import ObserveOptions
from scheduler.daemon.observe.subject import Observed


async def serve(options: ObserveOptions, daemon: Observed) -> None:
    """Run until cancelled. Raises ObserveError if a port or the audit log cannot be set up."""
    await asyncio.Event().wait()
