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
from scheduler.kube.route import Route
from scheduler.objects.meta import Kind

_T = TypeVar("_T")
Correction = Callable[[Mapping[str, Any]], Coroutine[Any, Any, dict[str, Any]]]
"""From an object, the merge patch for its status, once there is one. It runs on the daemon's loop."""
_RESTART_SECONDS = 10.0


async def run_controller(
    kind: Kind[Any], credentials: Credentials, correction: Correction, may_write: Callable[[], bool]
) -> None:
    """Until it is cancelled, or some time after kopf has given up. The thread then writes no more, and ends."""
    daemon_loop, stop, ended = asyncio.get_running_loop(), Future[None](), Future[None]()
    for future in stop, ended:
        future.set_running_or_notify_cancel()  # So that no waiter's cancellation spreads to it.

    def run() -> None:
        try:
            asyncio.run(_operate(kind, credentials, correction, may_write, daemon_loop, stop))
        except Exception as error:
            if not stop.done():
                log.warning("a status controller has stopped", kind=kind.kind, error=repr(error))
        finally:
            ended.set_result(None)

    threading.Thread(target=run, name=f"kopf {kind.plural}", daemon=True).start()
    try:
        await asyncio.wrap_future(ended)
        await asyncio.sleep(_RESTART_SECONDS)
    finally:
        stop.set_result(None)


async def _operate(
    kind: Kind[Any],
    credentials: Credentials,
    correction: Correction,
    may_write: Callable[[], bool],
    daemon_loop: asyncio.AbstractEventLoop,
    stop: Future[None],
) -> None:
    import kopf

    from scheduler.daemon.kopf_session import open_session

    async def on_daemon_loop(call: Coroutine[Any, Any, _T]) -> _T:
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(call, daemon_loop))

    # The informers already tell of trouble with the API server.
    logging.getLogger("kopf").setLevel(logging.CRITICAL)
    registry, settings = kopf.OperatorRegistry(), kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True  # It would need rights on CRDs and namespaces.
    settings.process.ultimate_exiting_timeout = None
    settings.queueing.exit_timeout = 0.1  # Its handlers only wait, and would until they are cancelled.
    settings.watching.server_timeout, settings.watching.client_timeout = 60, 70

    @kopf.on.login(registry=registry)
    async def login(**_: Any) -> kopf.AiohttpSession:
        """With the daemon's own identity, which is asked for again as often as it may rotate."""
        identity, route = await on_daemon_loop(credentials.identity()), Route(credentials.target.cluster)
        session = open_session(route, identity, lambda: not stop.done() and may_write())
        expiration = datetime.now(UTC) + timedelta(seconds=5 * REREAD_SECONDS)
        return kopf.AiohttpSession(server=route.server, aiohttp_session=session, expiration=expiration)

    @kopf.on.event(kind.api_version, kind.plural, registry=registry)
    async def reconcile(*, event: Any, patch: kopf.Patch, **_: Any) -> None:
        """Not a timer or a daemon, which would put a finalizer on every object."""
        if event["type"] != "DELETED":
            for key, value in (await on_daemon_loop(correction(event["object"]))).items():
                patch.status[key] = value

    # For a flag that is not asyncio's, kopf would block a thread, which keeps this one from ending if kopf gives up.
    flag = asyncio.wrap_future(stop)
    await kopf.operator(registry=registry, settings=settings, standalone=True, clusterwide=True, stop_flag=flag)
