"""A Generation that follows another scheduler, and has nothing attached that could write."""

from __future__ import annotations

import asyncio
from contextlib import AsyncExitStack

from scheduler.daemon.background import keep_running, services
from scheduler.daemon.generation import Generation
from scheduler.dispatch.api import PluginApi
from scheduler.dispatch.dispatcher import Dispatcher
from scheduler.dispatch.effects import Effects
from scheduler.dispatch.live import Writers
from scheduler.dispatch.turns import Turns
from scheduler.engine.engine import Engine
from scheduler.extenders.attach import attach_extenders
from scheduler.shadow.engine import ShadowEngine, following

_READS_AT_ONCE = 16
"""Of plugins."""


class ShadowGeneration(Generation):
    def _make_engine(self) -> tuple[Engine, AsyncExitStack]:
        settings = self.settings
        assert settings.shadow is not None
        config = following(settings.config, settings.shadow.scheduler)
        engine = ShadowEngine(
            config,
            settings.registry,
            settings.gates,
            patience=settings.shadow.patience,
            longest_parked=settings.longest_parked,
            records=self._lasting.records,
        )
        return engine, attach_extenders(config, engine)

    async def run(self, writers: Writers) -> None:
        self.engine.api = PluginApi(
            self._client,
            turns=Turns(_READS_AT_ONCE, _READS_AT_ONCE, lambda: None),
            has_node=lambda name: False,
            throttled_log=self._lasting.throttled_log,
            rng=self._lasting.rng,
        )
        dispatcher = self._dispatcher = Dispatcher(self.engine, Effects())
        async with self._extenders, services() as tasks:
            tasks.create_task(self.informers.run(), name="informers")
            tasks.create_task(dispatcher.run(self._may_decide), name="dispatcher")
            while True:
                await self._wait_and_tidy()

    async def lead(self, writers: Writers) -> None:
        self.engine.on_wake()
        async with asyncio.TaskGroup() as tasks:
            for plugin in self._plugins_with_background():
                if plugin.background_informs:
                    tasks.create_task(keep_running(plugin), name=f"plugin {plugin.name}")
            await asyncio.Future()
