"""Runs a kopf controller for one kind. It has a thread of its own, since as a task it would cancel the daemon's."""

from __future__ import annotations

import asyncio
import logging
import threading
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import Future
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

from scheduler.dispatch.logs import log
from scheduler.kube.credentials import REREAD_SECONDS, Credentials
from scheduler.objects.meta import Kind

_T = TypeVar("_T")
Correction = Callable[[Mapping[str, Any]], Coroutine[Any, Any, dict[str, Any]]]
"""From an object, the merge patch for its status, once there is one. It runs on the daemon's loop."""
_RESTART_SECONDS = 10.0
_CONNECTIONS = 9
"""One watches, and the others write."""


async def run_controller(kind: Kind[Any], credentials: Credentials, correction: Correction) -> None:
    """Until it is cancelled, or some time after kopf has given up."""
    daemon_loop, stop, ended = asyncio.get_running_loop(), threading.Event(), Future[None]()
    ended.set_running_or_notify_cancel()

    def run() -> None:
        try:
            asyncio.run(_operate(kind, credentials, correction, daemon_loop, stop))
        except Exception as error:
            if not stop.is_set():
                log.warning("a status controller has stopped", kind=kind.kind, error=repr(error))
        finally:
            ended.set_result(None)

    threading.Thread(target=run, name=f"kopf {kind.plural}", daemon=True).start()
    try:
        await asyncio.wrap_future(ended)
        await asyncio.sleep(_RESTART_SECONDS)
    finally:
        stop.set()


async def _operate(
    kind: Kind[Any],
    credentials: Credentials,
    correction: Correction,
    daemon_loop: asyncio.AbstractEventLoop,
    stop: threading.Event,
) -> None:
    import aiohttp
    import kopf

    async def on_daemon_loop(call: Coroutine[Any, Any, _T]) -> _T:
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(call, daemon_loop))

    # The informers already tell of trouble with the API server.
    logging.getLogger("kopf").setLevel(logging.CRITICAL)
    registry, settings = kopf.OperatorRegistry(), kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True  # It would need rights on CRDs and namespaces.
    settings.process.ultimate_exiting_timeout = None
    settings.watching.server_timeout, settings.watching.client_timeout = 60, 70

    @kopf.on.login(registry=registry)
    async def login(**_: Any) -> kopf.AiohttpSession:
        """With the daemon's own identity, which is asked for again as often as it may rotate."""
        identity, cluster = await on_daemon_loop(credentials.identity()), credentials.target.cluster
        headers = [line.split(": ", 1) for line in identity.headers.decode().splitlines()]
        connector = aiohttp.TCPConnector(ssl=identity.tls, limit=_CONNECTIONS)
        session = aiohttp.ClientSession(connector=connector, headers=[(name, value) for name, value in headers])
        expiration = datetime.now(UTC) + timedelta(seconds=5 * REREAD_SECONDS)
        return kopf.AiohttpSession(server=cluster.server, aiohttp_session=session, expiration=expiration)

    @kopf.on.event(kind.api_version, kind.plural, registry=registry)
    async def reconcile(*, event: Any, patch: kopf.Patch, **_: Any) -> None:
        """Not a timer or a daemon, which would put a finalizer on every object."""
        if event["type"] != "DELETED":
            for key, value in (await on_daemon_loop(correction(event["object"]))).items():
                patch.status[key] = value

    await kopf.operator(registry=registry, settings=settings, standalone=True, clusterwide=True, stop_flag=stop)
