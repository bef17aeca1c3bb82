"""The whole daemon in the test's own loop, against a mock API server that misbehaves on request."""

import asyncio
from collections import Counter

import pytest

from scheduler.config.load import resolve_config
from scheduler.daemon.daemon import Daemon
from scheduler.daemon.settings import Settings
from scheduler.framework.gates import Gates
from scheduler.kube.informer import WatchTiming
from scheduler.plugins.registry import builtin_plugins
from scheduler.sandbox import builders
from tests.kube.fake_server import FakeServer, until

SLOTS = 4
QUICK_WATCHES = WatchTiming(seconds=(60, 60), first_retry=0.01, longest_retry=0.05, look_for_built_in_kind=0.05)


class Stage:
    """Each node has room for `SLOTS` Pods, and every Binding that lands is checked against that."""

    def __init__(self, server):
        self.server = server
        self.overcommitted = set()
        self.tasks = {}
        self._nodes = self._pods = 0
        put = server.put

        def checked_put(plural, obj):
            stored = put(plural, obj)
            if plural == "pods":
                self.overcommitted |= {name for name, count in self.load().items() if count > SLOTS}
            return stored

        server.put = checked_put

    def start(self, config=None, plugins=(), timing=QUICK_WATCHES, token=""):
        """`plugins` are classes, which are enabled after the defaults. There is no election unless `config` says."""
        registry = {**builtin_plugins(), **{plugin.name: plugin for plugin in plugins}}
        enabled = {"multiPoint": {"enabled": [{"name": plugin.name} for plugin in plugins]}}
        document = {"leaderElection": {"leaderElect": False}, "profiles": [{"plugins": enabled}], **(config or {})}
        gates = Gates.parse("")
        settings = Settings(config=resolve_config(document, registry, gates), registry=registry, gates=gates)
        daemon = Daemon(settings, self.server.client(token=token), timing)
        self.tasks[daemon] = asyncio.create_task(daemon.run())
        return daemon

    async def stop(self, daemon):
        daemon.stop()
        await self.tasks.pop(daemon)

    async def crash(self, daemon):
        task = self.tasks.pop(daemon)
        task.cancel()
        await asyncio.wait([task])

    def add_nodes(self, count):
        for _ in range(count):
            self.server.put("nodes", builders.node(f"node-{self._nodes}", {"cpu": str(SLOTS)}))
            self._nodes += 1

    def add_pods(self, count):
        for _ in range(count):
            self.add_pod(f"pod-{self._pods}")
            self._pods += 1

    def add_pod(self, name, cpu="1", **spec):
        return self.server.put("pods", builders.pod(name, {"cpu": cpu}, **spec))

    def node_of(self, name):
        return self.server.objects["pods"][name]["spec"].get("nodeName")

    def message_of(self, name):
        return builders.pending_message(self.server.objects["pods"][name])

    def load(self):
        return Counter(filter(None, map(self.node_of, self.server.objects["pods"])))

    def events(self, reason):
        return [event for event in self.server.objects["events"].values() if event["reason"] == reason]

    async def until(self, probe):
        """Fails at once, with the cause, if a daemon has ended."""

        def checked():
            for task in self.tasks.values():
                assert not task.done(), f"the daemon ended: {task.result()}"
            return probe()

        return await until(checked)

    async def until_full(self):
        await self.until(lambda: all(self.load()[name] >= SLOTS for name in self.server.objects["nodes"]))


@pytest.fixture
async def stage():
    async with FakeServer() as server:
        stage = Stage(server)
        yield stage
        for daemon in list(stage.tasks):
            assert not stage.tasks[daemon].done(), stage.tasks[daemon].result()
            await stage.crash(daemon)
            daemon.engine.validate()
        assert not stage.overcommitted
