"""The running scheduler: its parts, and the order in which they start and stop."""

from __future__ import annotations

import asyncio
import gc
import random
import socket
import uuid
from collections import Counter
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from scheduler.config.model import LeaderElection
from scheduler.daemon.background import keep_running
from scheduler.daemon.batch_status import keep_statuses
from scheduler.daemon.rights import WriteRights
from scheduler.daemon.settings import Settings
from scheduler.daemon.watchdog import Watchdog
from scheduler.dispatch import logs
from scheduler.dispatch.dispatcher import Dispatcher
from scheduler.dispatch.live import LiveEffects
from scheduler.dispatch.logs import log
from scheduler.engine.engine import Engine
from scheduler.extenders.attach import attach_extenders
from scheduler.kube.client import Client
from scheduler.kube.credentials import Credentials
from scheduler.kube.informer import WatchTiming
from scheduler.kube.informers import Informers
from scheduler.kube.lease import Elector, LeaseSettings
from scheduler.kube.pacing import RateLimit
from scheduler.kube.throttled_log import ThrottledLog
from scheduler.serve import DaemonStatus, Reviewer, serve

_CHORE_SECONDS = 2.0
# After SIGTERM: for ready Bindings to go, for those that were sent to be answered, and for Events.
_SENDING_SECONDS, _ANSWER_SECONDS, _EVENT_SECONDS = 1.0, 4.0, 5.0


class Daemon:
    def __init__(self, settings: Settings, client: Client, timing: WatchTiming | None = None) -> None:
        self._settings, self._client, config = settings, client, settings.config
        self._rng, self._throttled_log = random.Random(), ThrottledLog()
        self._requests: Counter[tuple[str, str]] = Counter()
        client.on_response = self._count
        if config.client_connection.qps:
            client.limit = RateLimit(config.client_connection.qps, config.client_connection.burst)
        self.engine = Engine(config, settings.registry, settings.gates, longest_parked=settings.longest_parked)
        self._extenders = attach_extenders(config, self.engine, self._may_write)
        self._plugins = [each for profile in self.engine.profiles.values() for each in profile.plugins.values()]
        self.profiling = config.enable_profiling
        self._dispatcher: Dispatcher | None = None
        self._lease_client = client.apart()
        self._informers = Informers(
            client.unlimited(),  # on the same connections, so that a silent watch gets them all replaced
            self.engine.kinds,
            self.engine,
            throttled_log=self._throttled_log,
            rng=self._rng,
            timing=timing or WatchTiming(),
        )
        self._informers.on_current = self._caught_up
        self._elector = self._make_elector(config.leader_election)
        self._rights = WriteRights(config)
        self._stopping = asyncio.Event()
        self._leading = False
        """From winning the Lease until no more writes may be sent."""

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

    def _caught_up(self) -> None:
        for informer in self._informers.informers:
            self.engine.set_served(informer.kind, informer.served)
        self.engine.on_wake()

    def stop(self) -> None:
        self._stopping.set()

    async def run(self) -> None:
        """Returns after `stop`. Raises a group with LeaseLost or ObserveError."""
        log.info("starting", profiles=",".join(self.engine.profiles), server=self._client.server)
        async with self._lease_client, self._extenders, _services() as observing:
            observing.create_task(serve(self._settings.observe, self), name="observe")
            async with _services() as tasks:
                effects = LiveEffects(
                    self.engine,
                    self._client,
                    tasks,
                    may_write=self._may_write,
                    throttled_log=self._throttled_log,
                    rng=self._rng,
                )
                dispatcher = self._dispatcher = Dispatcher(self.engine, effects)
                tasks.create_task(self._informers.run(), name="informers")
                tasks.create_task(dispatcher.run(self._may_decide), name="dispatcher")
                tasks.create_task(self._rights.follow(self._client.unlimited()), name="rights")
                tasks.create_task(self._do_chores(dispatcher, effects), name="chores")
                if any(plugin.guarded for plugin in self._plugins):
                    tasks.create_task(Watchdog().run(), name="watchdog")
                lead = tasks.create_task(self._lead(effects), name="lead")
                await self._stopping.wait()
                log.info("stopping")
                await self._hand_over(dispatcher, effects, lead)

    async def _lead(self, effects: LiveEffects) -> None:
        """A replica that cannot fill its cache never takes the Lease from one that can."""
        await self._informers.until_current()
        gc.freeze()  # what was listed mostly stays, and need not be looked at again
        cluster = self.engine.cluster
        log.info("caches are synced", nodes=len(cluster.node_by_uid), pending=len(self.engine.queue.members))
        async with asyncio.TaskGroup() as tasks:
            if self._elector is not None:
                tasks.create_task(self._elector.watch(), name="lease watch")
                await self._elector.acquire()
                self._informers.doubt()  # the last leader's final Bindings may still be on their way through the watch
                tasks.create_task(self._elector.keep(), name="lease")
                tasks.create_task(self._elector.announce(next(iter(self.engine.profiles))))
            self._leading = True
            self.engine.on_wake()
            # What only the leader runs beside scheduling. It is cancelled before the Lease is given up.
            statuses = keep_statuses(cluster, self._client.credentials, effects.events, self._may_write)
            tasks.create_task(statuses, name="batch statuses")
            for plugin in self._plugins:
                if plugin.overrides("background"):
                    tasks.create_task(keep_running(plugin), name=f"plugin {plugin.name}")

    async def _hand_over(self, dispatcher: Dispatcher, effects: LiveEffects, lead: asyncio.Task[None]) -> None:
        dispatcher.wind_down()
        await dispatcher.finished(_SENDING_SECONDS)
        self._leading = False
        settled = await dispatcher.finished(_ANSWER_SECONDS)
        lead.cancel()
        await asyncio.wait([lead])
        if self._elector is not None and self._elector.leading():
            if settled:
                await self._elector.release()
            else:
                log.warning("leaving the Lease to expire, because a Binding that was sent may still land")
        with suppress(TimeoutError):
            async with asyncio.timeout(_EVENT_SECONDS):
                await effects.events.drained()

    async def _do_chores(self, dispatcher: Dispatcher, effects: LiveEffects) -> None:
        while True:
            await asyncio.sleep(_CHORE_SECONDS)
            effects.tell_of_long_waits(dispatcher.unanswered)
            if repaired := self.engine.self_check():
                log.error("the cache was out of step with its objects, and is repaired", what="; ".join(repaired[:5]))

    def _may_write(self) -> bool:
        return self._leading and (self._elector is None or self._elector.leading())

    def _may_decide(self) -> bool:
        return self._may_write() and not self._stopping.is_set() and self._informers.current()

    def _count(self, code: str, _host: str, method: str) -> None:
        self._requests[method, code] += 1

    # For observe

    def status(self) -> DaemonStatus:
        elector = self._elector
        return DaemonStatus(
            unsynced=self._informers.unsynced(),
            missing_rights=[
                *self._informers.missing_rights(),
                *self._rights.missing,
                *(elector.missing_rights if elector else ()),
            ],
            stopping=self._stopping.is_set(),
            lease=None if elector is None else elector.settings.name,
            leading=elector is None or elector.leading(),
            renewal_overdue=self._leading and not self._may_write(),
            stalled_seconds=self._dispatcher.stalled_seconds() if self._dispatcher else 0.0,
            watch_lag_seconds=self._informers.lags(),
            api_host=self._client.host,
            requests=dict(self._requests),
        )

    def configuration(self) -> Mapping[str, Any]:
        return self._settings.config.as_document()

    def set_verbosity(self, level: int) -> None:
        logs.verbosity = level

    @asynccontextmanager
    async def connect(self, kubeconfig: str | None) -> AsyncIterator[Reviewer]:
        own = self._client.credentials.target
        async with Client.connect(Path(kubeconfig)) if kubeconfig else Client(Credentials(own)) as client:
            yield _Reviewer(client)


class _Reviewer:
    def __init__(self, client: Client) -> None:
        self._client = client

    async def create(self, path: str, body: Mapping[str, Any], /) -> Mapping[str, Any]:
        return msgspec.json.decode(await self._client.request("POST", path, body, retries=2), type=dict[str, Any])


class _Over(Exception):
    pass


@asynccontextmanager
async def _services() -> AsyncIterator[asyncio.TaskGroup]:
    """A TaskGroup that cancels its tasks at the end of the block, where a plain one would wait for them."""
    try:
        async with asyncio.TaskGroup() as tasks:
            yield tasks
            raise _Over
    except* _Over:
        pass
