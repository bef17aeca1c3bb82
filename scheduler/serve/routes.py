"""What each path answers. This runs on the web server's thread, and asks the daemon's loop for what is the engine's."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Awaitable, Callable, Iterable
from http import HTTPStatus
from typing import TypeVar

import msgspec
import structlog
from aiohttp import web
from prometheus_client.core import Metric
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from scheduler.engine.records import KEPT
from scheduler.formats.records import VERSION, DecisionList
from scheduler.objects.pod import Pod
from scheduler.serve import metrics, profiles
from scheduler.serve.access import Refused
from scheduler.serve.exposition import as_text
from scheduler.serve.health import ENDPOINTS, Health
from scheduler.serve.redact import redacted
from scheduler.serve.subject import Observed

log = structlog.get_logger()

LOOP_SECONDS = 8.0
"""How long to wait for the daemon's loop: a little less than Prometheus waits for us."""
MAX_PROFILE_SECONDS = 300

_Result = TypeVar("_Result")
Handler = Callable[[web.BaseRequest], Awaitable[web.Response]]
Table = dict[tuple[str, str], Handler]
"""By method and path."""


def failure(code: int, message: str) -> web.Response:
    reason = HTTPStatus(code).phrase.replace(" ", "")
    status = {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure"}
    return _json({**status, "message": message, "reason": reason, "code": code}, code)


def _json(value: object, code: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(value, enc_hook=str), status=code, content_type="application/json")


def _exposition(families: Iterable[Metric]) -> web.Response:
    return web.Response(body=as_text(families), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})


def _download(profile: bytes) -> web.Response:
    return web.Response(body=profile, content_type="application/octet-stream")


def _number(text: str, what: str, lowest: int, highest: int) -> int:
    digits = text.strip()
    number = int(digits) if digits.isascii() and digits.isdigit() and len(digits) < 10 else math.nan
    if not lowest <= number <= highest:
        raise Refused(400, f"{what} must be a whole number from {lowest} to {highest}")
    return int(number)


class Routes:
    """Made on the daemon's loop."""

    def __init__(
        self, daemon: Observed, health: Health, collector: metrics.Metrics, profiler: profiles.Profiler
    ) -> None:
        self._daemon = daemon
        self._health = health
        self._collector = collector
        self._profiler = profiler
        self._loop = asyncio.get_running_loop()

        self.plain: Table = {("GET", "/metrics"): self._metrics}
        self.plain |= {("GET", f"/{endpoint}"): self._summary for endpoint in ENDPOINTS}
        self.secure: Table = self.plain | {
            ("GET", "/metrics/slis"): self._slis,
            ("GET", "/metrics/resources"): self._resources,
            ("GET", "/configz"): self._configz,
            ("GET", "/debug/cache"): self._cache,
            ("GET", "/debug/decisions"): self._decisions,
            ("PUT", "/debug/flags/v"): self._verbosity,
        }
        self.secure |= {("GET", f"/{each}/{name}"): self._check for each in ENDPOINTS for name in health.checks(each)}
        if daemon.profiling:
            self.secure |= {
                ("GET", "/debug/pprof"): self._profile_index,
                ("GET", "/debug/pprof/"): self._profile_index,
                ("GET", "/debug/pprof/profile"): self._cpu,
                ("GET", "/debug/pprof/heap"): self._heap,
                ("GET", "/debug/pprof/goroutine"): self._tasks,
            }

    async def _between_cycles(self, read: Callable[[], _Result]) -> _Result:
        async def call() -> _Result:
            return read()

        try:
            async with asyncio.timeout(LOOP_SECONDS):
                return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(call(), self._loop))
        except TimeoutError:
            raise Refused(
                503, "the scheduling loop does not answer; /debug/pprof/goroutine shows where it is"
            ) from None

    async def _summary(self, request: web.BaseRequest) -> web.Response:
        exclude = request.query.getall("exclude", [])
        healthy, text = self._health.report(request.path[1:], verbose="verbose" in request.query, exclude=exclude)
        return web.Response(text=text, status=200 if healthy else 500)

    async def _check(self, request: web.BaseRequest) -> web.Response:
        _, endpoint, name = request.path.split("/")
        problem = self._health.checks(endpoint).get(name)
        return web.Response(text=problem or "ok", status=500 if problem else 200)

    async def _metrics(self, _request: web.BaseRequest) -> web.Response:
        return _exposition(await self._between_cycles(self._collector.collect))

    async def _resources(self, _request: web.BaseRequest) -> web.Response:
        engine = self._daemon.engine

        def pods() -> list[Pod]:
            # An assumed Pod is in both, and has no node until it is bound.
            return list((engine.cluster.pods | {uid: each.pod for uid, each in engine.queue.members.items()}).values())

        # In a large cluster this takes seconds, during which probes must still be answered.
        found = await self._between_cycles(pods)
        return await asyncio.to_thread(lambda: _exposition([metrics.pod_requests(found)]))

    async def _slis(self, _request: web.BaseRequest) -> web.Response:
        return _exposition([metrics.health_checks(self._health)])

    async def _configz(self, _request: web.BaseRequest) -> web.Response:
        return _json({"componentconfig": redacted(await self._between_cycles(self._daemon.configuration))})

    async def _cache(self, _request: web.BaseRequest) -> web.Response:
        return _json(await self._between_cycles(self._daemon.engine.debug))

    async def _decisions(self, request: web.BaseRequest) -> web.Response:
        query = request.query
        if unknown := query.keys() - {"namespace", "name", "uid", "limit"}:
            raise Refused(400, f"unknown parameter {min(unknown)!r}; there are namespace, name, uid and limit")
        limit = _number(query.get("limit", "100"), "limit", 1, KEPT)
        records = await self._between_cycles(lambda: list(reversed(self._daemon.engine.records.recent)))
        for field in query.keys() - {"limit"}:
            records = [record for record in records if getattr(record, field) == query[field]]
        return _json(DecisionList(VERSION, records[:limit]))

    async def _verbosity(self, request: web.BaseRequest) -> web.Response:
        level = _number((await request.read()).decode(errors="replace"), "the body", 0, 100)
        await self._between_cycles(lambda: self._daemon.set_verbosity(level))
        log.info("Verbosity was set", verbosity=level)
        return web.Response(text=f"successfully set verbosity to {level}\n")

    async def _profile_index(self, _request: web.BaseRequest) -> web.Response:
        return web.Response(text="profile?seconds=30\nheap?seconds=10\ngoroutine\ngoroutine?debug=1\n")

    async def _cpu(self, request: web.BaseRequest) -> web.Response:
        seconds = _number(request.query.get("seconds", "30"), "seconds", 1, MAX_PROFILE_SECONDS)
        return _download(await self._profiler.cpu(seconds))

    async def _heap(self, request: web.BaseRequest) -> web.Response:
        seconds = _number(request.query.get("seconds", "10"), "seconds", 1, MAX_PROFILE_SECONDS)
        return _download(await self._profiler.heap(seconds))

    async def _tasks(self, request: web.BaseRequest) -> web.Response:
        stacks = self._profiler.tasks()
        if request.query.get("debug", "0") != "0":
            return web.Response(text=profiles.tasks_as_text(stacks))
        return _download(profiles.tasks_as_profile(stacks))
