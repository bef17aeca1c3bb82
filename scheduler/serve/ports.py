"""Serves the secure port and the metrics port.

They have a thread and a loop of their own, so that a slow client never holds scheduling up, and so that health and
stacks can still be had when scheduling is stuck.
"""

from __future__ import annotations

import asyncio
import logging
import socket
import time
from contextlib import AsyncExitStack, ExitStack

import structlog
from aiohttp import web

from scheduler.serve.access import Gate, Refused, ReviewFailed
from scheduler.serve.health import Health
from scheduler.serve.listener import Listener, listen
from scheduler.serve.metrics import Metrics
from scheduler.serve.options import ObserveError, ObserveOptions
from scheduler.serve.profiles import Profiler, Unavailable
from scheduler.serve.routes import MAX_PROFILE_SECONDS, Routes, Table, failure
from scheduler.serve.subject import Observed, Reviewer
from scheduler.serve.tls import ServingCertificate

log = structlog.get_logger()

BEAT_SECONDS = 0.25
REQUEST_SECONDS = 30.0
IDLE_SECONDS = 90.0
MAX_BODY_BYTES = 1024
MAX_HEADER_BYTES = 16 * 1024
MAX_HEADERS = 64


async def serve_ports(options: ObserveOptions, daemon: Observed, metrics: Metrics) -> None:
    health = Health(daemon.status())
    profiler = Profiler()
    with ExitStack() as resources:
        if options.secure_port and daemon.profiling:
            resources.enter_context(profiler.installed())
        server = _Server(options, daemon, Routes(daemon, health, metrics, profiler), resources)
        # Closing one end of the pair tells the thread to stop, whether or not its loop has started yet.
        stop, stopped = map(resources.enter_context, socket.socketpair())
        thread = asyncio.ensure_future(asyncio.to_thread(server.run_until, stopped))
        try:
            while not thread.done():
                health.beat(daemon.status())
                await asyncio.wait([thread], timeout=BEAT_SECONDS)
        finally:
            stop.close()
            await thread


class _Server:
    def __init__(self, options: ObserveOptions, daemon: Observed, routes: Routes, resources: ExitStack) -> None:
        self._options = options
        self._daemon = daemon
        self._routes = routes
        self._secure: tuple[socket.socket, ServingCertificate] | None = None
        self._plain: socket.socket | None = None
        address = options.bind_address
        if options.secure_port:
            certificate = ServingCertificate(options)
            self._secure = resources.enter_context(listen(address, options.secure_port, "--secure-port")), certificate
            log.info("Serving securely", address=address, port=options.secure_port)
        if options.metrics_port:
            self._plain = resources.enter_context(listen(address, options.metrics_port, "--metrics-port"))
            log.info("Serving metrics over plain HTTP", address=address, port=options.metrics_port)

    def run_until(self, stopped: socket.socket) -> None:
        # Not uvloop: Listener ends a connection through the very socket object that it handed to the loop.
        with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
            runner.run(self._serve(stopped))

    async def _serve(self, stopped: socket.socket) -> None:
        stopped.setblocking(False)
        async with AsyncExitStack() as clients:
            ports = []
            if self._secure:
                listening, certificate = self._secure
                gate = Gate(
                    await self._reviewer(clients, self._options.authentication_kubeconfig),
                    await self._reviewer(clients, self._options.authorization_kubeconfig),
                    self._options.authorization_always_allow_paths,
                )
                ports.append(_Port(Listener(listening, certificate.context), self._routes.secure, gate))
            if self._plain:
                ports.append(_Port(Listener(self._plain, None), self._routes.plain, None))
            async with asyncio.TaskGroup() as tasks:
                running = [tasks.create_task(port.run()) for port in ports]
                await asyncio.get_running_loop().sock_recv(stopped, 1)
                for task in running:
                    task.cancel()

    async def _reviewer(self, clients: AsyncExitStack, kubeconfig: str | None) -> Reviewer:
        try:
            return await clients.enter_async_context(self._daemon.connect(kubeconfig))
        except Exception as error:
            raise ObserveError(f"the secure port cannot check its callers: {error}") from error


class _Port:
    def __init__(self, listener: Listener, table: Table, gate: Gate | None) -> None:
        self._listener = listener
        self._table = table
        self._gate = gate
        self._quiet_until = 0.0

    async def run(self) -> None:
        # aiohttp logs a traceback for each malformed request, which would let strangers fill the log.
        silent = logging.Logger(__name__, logging.CRITICAL)
        server = web.Server(
            self._handle,
            handler_cancellation=True,
            logger=silent,
            access_log=None,
            max_field_size=MAX_HEADER_BYTES,
            max_headers=MAX_HEADERS,
            auto_decompress=False,
            lingering_time=1,
        )
        await self._listener.run(server)

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        self._listener.allow(request.transport, REQUEST_SECONDS)
        try:
            response = await self._answer(request)
        except Refused as refusal:
            response = failure(refusal.code, str(refusal))
        except Unavailable as why:
            response = failure(409, str(why))
        except ReviewFailed as error:
            if time.monotonic() > self._quiet_until:
                self._quiet_until = time.monotonic() + 60
                log.warning("The secure port cannot check its callers", error=str(error))
            response = failure(503, "the API server cannot be asked who may call; the scheduler's log says why")
        except ConnectionError:
            raise
        except Exception:
            log.exception("Could not answer a request", path=request.path)
            response = failure(500, "internal error; the scheduler's log says more")
        response.headers.update({"Server": "berth", "X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"})
        # Only a caller who got an answer has earned a long-lived connection.
        self._listener.allow(request.transport, IDLE_SECONDS if response.status < 400 else REQUEST_SECONDS)
        return response

    async def _answer(self, request: web.BaseRequest) -> web.Response:
        method, path = request.method, request.path
        if self._gate:
            authorization = request.headers.get("Authorization", "")
            await self._gate.admit(method, path, authorization, request.get_extra_info("peercert"))
        if request.body_exists and request.content_length is None:
            raise Refused(411, "a body needs a Content-Length")
        if (request.content_length or 0) > MAX_BODY_BYTES:
            raise Refused(413, f"a body may have at most {MAX_BODY_BYTES} bytes")
        handler = self._table.get(("GET" if method == "HEAD" else method, path))
        if handler is None:
            if allowed := [each for each, known in self._table if known == path]:
                raise Refused(405, f"{path} takes only {allowed[0]}")
            raise Refused(404, "no such path")
        if path.startswith("/debug/pprof/"):
            self._listener.allow(request.transport, MAX_PROFILE_SECONDS + REQUEST_SECONDS)
        return await handler(request)
