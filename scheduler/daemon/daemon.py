"""The running scheduler: its parts, and the order in which they start, are replaced and stop."""

from __future__ import annotations

import asyncio
import gc
import random
import socket
import uuid
from collections import Counter
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from scheduler.config.model import LeaderElection
from scheduler.daemon.background import services, until_set
from scheduler.daemon.garbage import collect_the_frozen_too
from scheduler.daemon.generation import Generation, Lasting
from scheduler.daemon.reload import Reloader
from scheduler.daemon.settings import Settings
from scheduler.daemon.watchdog import Watchdog
from scheduler.dispatch import logs
from scheduler.dispatch.live import Writers
from scheduler.dispatch.logs import log
from scheduler.engine.engine import Engine
from scheduler.engine.records import Records
from scheduler.framework.clock import Clock
from scheduler.framework.stats import Stats
from scheduler.kube.client import Client
from scheduler.kube.credentials import Credentials
from scheduler.kube.errors import ReadOnly
from scheduler.kube.events import EventWriter
from scheduler.kube.informer import WatchTiming
from scheduler.kube.lease import Elector, LeaseSettings
from scheduler.kube.status import StatusWriter
from scheduler.kube.throttled_log import ThrottledLog
from scheduler.serve import DaemonStatus, Reviewer, serve

_EVENT_SECONDS = 5.0
"""After SIGTERM, for the last Events to be written."""
_LOOK_AGAIN_SECONDS = 0.25


class Daemon:
    def __init__(self, settings: Settings, client: Client, timing: WatchTiming | None = None) -> None:
        self._client, self._rng, self._throttled_log = client, random.Random(), ThrottledLog()
        self._requests: Counter[tuple[str, str]] = Counter()
        client.on_response = self._count
        self._fenced, self._lease_client = client.fenced(self._may_write), client.apart()
        self._lasting = Lasting(
            client, self._may_write, Records(Stats(), Clock()), self._throttled_log, self._rng, timing or WatchTiming()
        )
        self._shadow = settings.shadow
        self._current = self._generation_of(settings)
        self._running: dict[Generation, asyncio.Task[None]] = {}
        """The current one, and during a reload the next."""
        self._replaced = asyncio.Event()
        self.reloader = Reloader(settings, client.unlimited(), self._throttled_log, self._rng)
        self.profiling = settings.config.enable_profiling
        self._elector = self._make_elector(settings.config.leader_election)
        self._stopping = asyncio.Event()
        self._leading = False
        """From winning the Lease until no more writes may be sent."""

    @property
    def engine(self) -> Engine:
        return self._current.engine

    def _make_elector(self, election: LeaderElection) -> Elector | None:
        if not election.leader_elect:
            return None
        lease = LeaseSettings(
            election.resource_namespace,
            election.resource_name,
            f"{socket.gethostname()}_{uuid.uuid4()}",
            election.lease_duration,
            election.renew_deadline,
            election.retry_period,
        )
        return Elector(self._lease_client, lease, throttled_log=self._throttled_log, rng=self._rng)

    def stop(self) -> None:
        self._stopping.set()

    async def run(self) -> None:
        """Returns after `stop`. Raises a group with LeaseLost, ObserveError or ConfigError."""
        what = "starting as a shadow, which writes nothing" if self._shadow else "starting"
        log.info(what, profiles=",".join(self.engine.profiles), server=self._client.server)
        async with self._lease_client, services() as observing:
            observing.create_task(serve(self._current.settings.observe, self), name="observe")
            async with services() as self._tasks:
                tasks, how = self._tasks, dict[str, Any](throttled_log=self._throttled_log, rng=self._rng)
                # Events tell of what has happened, so they may be written after the Lease is given up.
                events = EventWriter(self._client, give_way=lambda: self._current.is_busy(), **how)
                self._writers = Writers(events, StatusWriter(self._fenced, events, tasks, **how))
                tasks.create_task(events.run(), name="events")
                tasks.create_task(Watchdog().run(), name="watchdog")
                configure = tasks.create_task(self._configure(), name="reload")
                lead = tasks.create_task(self._lead(), name="lead")
                await self._stopping.wait()
                log.info("stopping")
                configure.cancel()
                await asyncio.wait([configure])
                await self._hand_over(lead)

    # Generations

    def _generation_of(self, settings: Settings) -> Generation:
        if self._shadow is None:
            return Generation(settings, self._lasting)
        from scheduler.daemon.shadow import ShadowGeneration

        return ShadowGeneration(settings, self._lasting)

    async def _configure(self) -> None:
        """Nothing is listed before the server's version is known, since that says which kinds count."""
        settings = await self.reloader.first_settings()
        guessed_right = settings.gates.minor == self._current.settings.gates.minor
        first = self._current if guessed_right else self._generation_of(settings)
        self._start(first)
        self._put_in_charge(first)
        await self.reloader.run(self._replace, self._what_holds_up_the_next)

    def _start(self, generation: Generation) -> None:
        self._running[generation] = self._tasks.create_task(generation.run(self._writers), name="generation")

    def _put_in_charge(self, generation: Generation) -> None:
        self._current.in_charge = False
        self._current, generation.in_charge = generation, True
        self._client.limit = self._fenced.limit = generation.limit
        self._replaced.set()

    async def _replace(self, settings: Settings) -> None:
        """As at a change of leader, but the next hears what only the last knew. If it is cancelled, the last stays."""
        last, new = self._current, self._generation_of(settings)
        self._start(new)
        try:
            await new.informers.until_current()
            await self._settle(last)
            new.informers.doubt()
            await new.informers.until_current()
            new.engine.take_over_from(last.engine)
            self._put_in_charge(new)
        finally:
            self._current.resume()
            retired = self._running.pop(last if new.in_charge else new)
            retired.add_done_callback(lambda _: asyncio.get_running_loop().call_later(1, collect_the_frozen_too))
            retired.cancel()

    async def _settle(self, last: Generation) -> None:
        """A Binding that may yet land keeps its room, which only `last` knows of. That schedules on meanwhile."""
        while True:
            await last.pause()
            await last.wind_down()
            if await last.settled():
                return
            doubtful = last.unanswered()
            last.resume()
            await asyncio.sleep(_LOOK_AGAIN_SECONDS)
            while doubtful & last.unanswered():  # noqa: ASYNC110
                await asyncio.sleep(_LOOK_AGAIN_SECONDS)

    def _what_holds_up_the_next(self) -> str:
        informers = next(reversed(self._running)).informers
        if rights := informers.missing_rights():
            return f"RBAC does not allow it to {', '.join(rights)}"
        if not informers.current():
            return f"its cache has not caught up: {', '.join(informers.unsynced()) or 'a watch lags'}"
        return "a Binding or an eviction has had no definite answer"

    async def _with_the_current(self, work: Callable[[Generation], Coroutine[Any, Any, None]]) -> None:
        """It starts over with each generation, until it has ended with one."""
        while True:
            self._replaced.clear()
            if await until_set(self._replaced, work(self._current)):
                return

    # The Lease

    async def _lead(self) -> None:
        """A replica that cannot fill its cache never takes the Lease from one that can."""
        await self._with_the_current(lambda generation: generation.informers.until_current())
        gc.freeze()  # what was listed mostly stays, and need not be looked at again
        gc.enable()
        log.info(
            "caches are synced", nodes=len(self.engine.cluster.node_by_uid), pending=len(self.engine.queue.members)
        )
        async with asyncio.TaskGroup() as tasks:
            if self._elector is not None:
                tasks.create_task(self._elector.watch(), name="lease watch")
                await self._elector.acquire()
                for generation in self._running:  # the last leader's final Bindings may still be on their way
                    generation.informers.doubt()
                tasks.create_task(self._elector.keep(), name="lease")
                tasks.create_task(self._elector.announce(next(iter(self.engine.profiles))))
            self._leading = True
            await self._with_the_current(lambda generation: generation.lead(self._writers))

    async def _hand_over(self, lead: asyncio.Task[None]) -> None:
        await self._current.wind_down()
        self._leading = False
        settled = await self._current.settled()
        lead.cancel()
        await asyncio.wait([lead])
        if self._elector is not None and self._elector.leading():
            if settled:
                await self._elector.release()
            else:
                log.warning("leaving the Lease to expire, because a Binding that was sent may still land")
        with suppress(TimeoutError):
            async with asyncio.timeout(_EVENT_SECONDS):
                await self._writers.events.drained()

    def _may_write(self) -> bool:
        return self._leading and (self._elector is None or self._elector.leading())

    def _count(self, code: str, _host: str, method: str) -> None:
        self._requests[method, code] += 1

    # For observe

    def status(self) -> DaemonStatus:
        elector, current = self._elector, self._current
        return DaemonStatus(
            unsynced=current.informers.unsynced(),
            missing_rights=[
                *current.informers.missing_rights(),
                *current.rights.missing,
                *(elector.missing_rights if elector else ()),
            ],
            stopping=self._stopping.is_set(),
            lease=None if elector is None else elector.settings.name,
            leading=self._shadow is None and (elector is None or elector.leading()),
            is_shadow=self._shadow is not None,
            renewal_overdue=self._leading and not self._may_write(),
            stalled_seconds=current.stalled_seconds(),
            watch_lag_seconds=current.informers.lags(),
            api_host=self._client.host,
            requests=dict(self._requests),
            reloads=self.reloader.outcomes,
        )

    def configuration(self) -> Mapping[str, Any]:
        return self._current.settings.config.as_document()

    def set_verbosity(self, level: int) -> None:
        logs.verbosity = level

    @asynccontextmanager
    async def connect(self, kubeconfig: str | None) -> AsyncIterator[Reviewer]:
        own, read_only = self._client.credentials.target, self._shadow is not None
        client = Client.connect(Path(kubeconfig)) if kubeconfig else Client(Credentials(own), read_only=read_only)
        async with client:
            yield _Reviewer(client)


class _Reviewer:
    def __init__(self, client: Client) -> None:
        self._client = client

    async def create(self, path: str, body: Mapping[str, Any], /) -> Mapping[str, Any]:
        try:
            return msgspec.json.decode(await self._client.request("POST", path, body, retries=2), type=dict[str, Any])
        except ReadOnly as error:
            raise ReadOnly(f"{error}; give it --authentication-kubeconfig and --authorization-kubeconfig") from None
