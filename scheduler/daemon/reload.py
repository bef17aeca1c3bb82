"""Notices a changed file, a SIGHUP or another version of the API server, and says how the reload went."""

from __future__ import annotations

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace

from scheduler.config.load import ConfigError, resolve_config
from scheduler.daemon.background import in_thread, services, until_set
from scheduler.daemon.settings import Settings, versions_of
from scheduler.dispatch.logs import log
from scheduler.extenders.errors import ExtenderError
from scheduler.framework.guard import Blocked
from scheduler.framework.profile import SetupError
from scheduler.kube.client import Client
from scheduler.kube.errors import ApiError, CredentialsError, KubeError, NoAnswer, Unreachable
from scheduler.kube.pacing import Backoff
from scheduler.kube.throttled_log import ThrottledLog
from scheduler.kube.version import server_minor
from scheduler.plugins.loading import LoadError, Registry, setup_failure
from scheduler.serve.subject import Reloads

_FILE_SECONDS, _VERSION_SECONDS = 1.0, 30.0
_PATIENCE_SECONDS = 60.0
"""A reload that takes longer counts as failed, though it goes on."""


class Reloader:
    def __init__(self, settings: Settings, client: Client, throttled_log: ThrottledLog, rng: random.Random) -> None:
        self._running, self._client, self._throttled_log, self._rng = settings, client, throttled_log, rng
        self._minor = settings.gates.minor
        self._warned = set(settings.config.warnings)
        self._asked = asyncio.Event()
        self._asks_to_read = self._asks_answered = 0
        self.outcomes = Reloads(last_success=time.time())

    def read_again(self) -> None:
        self._asks_to_read += 1
        self._asked.set()

    async def first_settings(self) -> Settings:
        """For the server's version, however long it takes to learn that. Raises ConfigError."""
        backoff = Backoff(0.1, 2.0, self._rng)
        while not await self._learn_version():
            await backoff.wait()
        self._running = self._for_server()
        for warning in self._running.config.warnings:
            log.warning(warning)
        return self._running

    async def run(self, replace_with: Callable[[Settings], Awaitable[None]], hindrance: Callable[[], str]) -> None:
        """A reload that is under way gives way to the next."""
        self._replace_with, self._hindrance = replace_with, hindrance
        async with services() as tasks:
            tasks.create_task(self._follow_files(), name="configuration files")
            tasks.create_task(self._follow_version(), name="server version")
            while True:
                await self._asked.wait()
                self._asked.clear()
                await until_set(self._asked, self._reload())

    async def _follow_files(self) -> None:
        """Only once they have stood still, so that a file is not read while it is being written."""
        read = before = dict(self._running.files)
        while True:
            await asyncio.sleep(_FILE_SECONDS)
            if (now := await in_thread(lambda: versions_of(self._running.files))) == before != read:
                read = now
                self.read_again()
            before = now

    async def _follow_version(self) -> None:
        while True:
            await asyncio.sleep(_VERSION_SECONDS)
            before = self._minor
            if await self._learn_version() and self._minor != before:
                self._asked.set()

    async def _learn_version(self) -> bool:
        """False if it is worth asking again soon."""
        try:
            self._minor = self._running.gates.for_server(await server_minor(self._client)).minor
        except KubeError as error:
            self._throttled_log.add("cannot read the API server's version", error)
            return not (error.transient and isinstance(error, ApiError | CredentialsError | NoAnswer | Unreachable))
        return True

    async def _reload(self) -> None:
        if self._minor != self._running.gates.minor:
            await self._try(f"the API server is now 1.{self._minor}", self._for_server)
        asks = self._asks_to_read
        if asks > self._asks_answered and await self._try("the files were read again", self._from_files):
            self._asks_answered = asks

    async def _try(self, why: str, make: Callable[[], Settings]) -> bool:
        settings = None

        def overdue() -> None:
            self._failed(f"it waits, because {self._hindrance() if settings else 'reading the files has not ended'}")

        alarm = asyncio.get_running_loop().call_later(_PATIENCE_SECONDS, overdue)
        try:
            settings = await in_thread(make)
            await self._replace_with(settings)
            self._running = settings
        except ConfigError as error:
            self._failed("; ".join(error.problems))
        except SetupError as error:
            self._failed(setup_failure(error))
        except (LoadError, ExtenderError, Blocked) as error:
            self._failed(str(error))
        except (Exception, SystemExit) as error:
            self._failed(repr(error))
        else:
            for warning in settings.config.warnings:
                log.warning(warning)
            log.info("reloaded the configuration", why=why)
            old = self.outcomes
            self.outcomes = replace(old, successes=old.successes + 1, is_well=True, last_success=time.time())
        finally:
            alarm.cancel()
            if isinstance(self._running.registry, Registry):
                self._running.registry.put_in_use()
        return self._running is settings

    def _failed(self, cause: str) -> None:
        log.error("cannot reload the configuration, so the old one stays", cause=cause)
        self.outcomes = replace(self.outcomes, failures=self.outcomes.failures + 1, is_well=False)

    def _for_server(self) -> Settings:
        """From what was read before, since the file may be bad by now, or have been a pipe."""
        running, gates = self._running, self._running.gates.for_server(self._minor)
        resolved = resolve_config(running.config.document, running.registry, gates)
        # Those about the file have been given, with its name and line in front.
        news = tuple([each for each in resolved.warnings if not any(old.endswith(each) for old in self._warned)])
        config = replace(running.config, profiles=resolved.profiles, defaulted=resolved.defaulted, warnings=news)
        return replace(running, gates=gates, config=config)

    def _from_files(self) -> Settings:
        running, old = self._running, self._running.config
        if running.read is None:
            return replace(running)
        new, registry = running.read(running.gates)
        connection = replace(new.client_connection, kubeconfig=old.client_connection.kubeconfig)
        changed = {
            "leaderElection": new.leader_election != old.leader_election,
            "clientConnection.kubeconfig": new.client_connection != connection,
            "enableProfiling": new.enable_profiling != old.enable_profiling,
        }
        config = replace(
            new,
            leader_election=old.leader_election,
            client_connection=connection,
            enable_profiling=old.enable_profiling,
            warnings=(*new.warnings, *(f"the new {name} needs a restart" for name in changed if changed[name])),
        )
        return replace(running, config=config, registry=registry)
