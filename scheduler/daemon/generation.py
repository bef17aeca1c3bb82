"""All that one configuration makes of the daemon: an engine, its informers and its Dispatcher."""

from __future__ import annotations

import asyncio
import random
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import NamedTuple

from scheduler.daemon.background import keep_running, services
from scheduler.daemon.batch_status import keep_statuses
from scheduler.daemon.garbage import collect_when_due
from scheduler.daemon.rights import WriteRights
from scheduler.daemon.settings import Settings
from scheduler.dispatch.dispatcher import Dispatcher
from scheduler.dispatch.live import LiveEffects, Writers
from scheduler.dispatch.logs import log
from scheduler.engine.engine import Engine
from scheduler.engine.records import Records
from scheduler.extenders.attach import attach_extenders
from scheduler.framework.plugin import Plugin
from scheduler.kube.client import Client
from scheduler.kube.informer import WatchTiming
from scheduler.kube.informers import Informers
from scheduler.kube.pacing import RateLimit
from scheduler.kube.throttled_log import ThrottledLog

_CHORE_SECONDS = 2.0
# For ready Bindings to go, and for those that were sent to be answered.
_SENDING_SECONDS, _ANSWER_SECONDS = 1.0, 4.0


class Lasting(NamedTuple):
    """What every generation shares."""

    client: Client
    holds_lease: Callable[[], bool]
    records: Records
    throttled_log: ThrottledLog
    rng: random.Random
    timing: WatchTiming


class Generation:
    """It follows the cluster from its start, and decides and writes only while it is in charge."""

    def __init__(self, settings: Settings, lasting: Lasting) -> None:
        """Raises SetupError or ExtenderError."""
        self.settings, self._lasting, config = settings, lasting, settings.config
        self.in_charge = False
        self._paused = False
        self._client, connection = lasting.client.unlimited(), config.client_connection
        self.limit = self._client.limit = RateLimit(connection.qps, connection.burst) if connection.qps else None
        self.engine, self._extenders = self._make_engine()
        self.informers = Informers(
            lasting.client.unlimited(),  # on the same connections, so that a silent watch gets them all replaced
            self.engine.kinds,
            self.engine,
            throttled_log=lasting.throttled_log,
            rng=lasting.rng,
            timing=lasting.timing,
        )
        self.informers.on_current = self._caught_up
        self.rights = WriteRights(config)
        self._dispatcher: Dispatcher | None = None
        self._effects: LiveEffects | None = None

    def _make_engine(self) -> tuple[Engine, AsyncExitStack]:
        """And its extenders' connections."""
        settings, records = self.settings, self._lasting.records
        engine = Engine(
            settings.config, settings.registry, settings.gates, longest_parked=settings.longest_parked, records=records
        )
        return engine, attach_extenders(settings.config, engine, self._may_write)

    def _caught_up(self) -> None:
        for informer in self.informers.informers:
            self.engine.set_served(informer.kind, informer.served)
        self.engine.on_wake()

    def _may_write(self) -> bool:
        return self.in_charge and self._lasting.holds_lease()

    def _may_decide(self) -> bool:
        return self._may_write() and not self._paused and self.informers.current()

    async def run(self, writers: Writers) -> None:
        """Until it is cancelled."""
        log_, rng = self._lasting.throttled_log, self._lasting.rng
        effects = self._effects = LiveEffects(
            self.engine, self._client, writers, may_write=self._may_write, throttled_log=log_, rng=rng
        )
        dispatcher = self._dispatcher = Dispatcher(self.engine, effects)
        async with self._extenders, services() as tasks:
            tasks.create_task(self.informers.run(), name="informers")
            tasks.create_task(dispatcher.run(self._may_decide), name="dispatcher")
            tasks.create_task(self.rights.follow(self._client.unlimited()), name="rights")
            while True:
                await self._wait_and_tidy()
                effects.tell_of_long_waits(dispatcher.unanswered)

    async def _wait_and_tidy(self) -> None:
        await asyncio.sleep(_CHORE_SECONDS)
        self.engine.tidy()
        collect_when_due()
        if repaired := self.engine.self_check():
            log.error("the cache was out of step with its objects, and is repaired", what="; ".join(repaired[:5]))

    async def lead(self, writers: Writers) -> None:
        """What only the leader runs beside scheduling, until it is cancelled."""
        events = writers.events

        def give_way() -> bool:
            return self.is_busy() or events.is_behind

        self.engine.on_wake()
        async with asyncio.TaskGroup() as tasks:
            statuses = keep_statuses(self.engine.cluster, self._client.credentials, events, self._may_write, give_way)
            tasks.create_task(statuses, name="batch statuses")
            for plugin in self._plugins_with_background():
                tasks.create_task(keep_running(plugin), name=f"plugin {plugin.name}")
            await asyncio.Future()

    def _plugins_with_background(self) -> list[Plugin]:
        plugins = (each for profile in self.engine.profiles.values() for each in profile.plugins.values())
        return [plugin for plugin in plugins if plugin.overrides("background")]

    def is_busy(self) -> bool:
        """With Pods, so that what only tells of them can wait."""
        return bool((self._effects and self._effects.is_busy()) or (self._dispatcher and self._dispatcher.is_behind))

    def stalled_seconds(self) -> float:
        return self._dispatcher.stalled_seconds() if self._dispatcher else 0.0

    def unanswered(self) -> set[str]:
        """The UIDs of the Pods that are being bound."""
        return set(self._dispatcher.unanswered if self._dispatcher else ())

    # Handing over

    async def pause(self) -> None:
        """Decides no more, and lets the work that it has given out go on for a moment."""
        self._paused = True
        if self._dispatcher is not None:
            await self._dispatcher.finished(_SENDING_SECONDS)

    async def wind_down(self) -> None:
        """Rolls back the Pods that wait in Permit or PreBind, and lets the Bindings that are ready go."""
        if self._dispatcher is not None:
            self._dispatcher.wind_down()
        await self.pause()

    async def settled(self) -> bool:
        """Whether every Binding and eviction has had its definite answer, within a few seconds."""
        return self._dispatcher is None or await self._dispatcher.finished(_ANSWER_SECONDS)

    def resume(self) -> None:
        self._paused = False
        if self._dispatcher is not None:
            self._dispatcher.resume()
