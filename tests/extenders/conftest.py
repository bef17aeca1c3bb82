"""An engine with extenders, driven as the daemon drives it, against real HTTP servers."""

import asyncio
import contextlib
import itertools
import json
from types import SimpleNamespace

import pytest

from scheduler.config.load import resolve_config
from scheduler.dispatch.dispatcher import Dispatcher
from scheduler.dispatch.effects import Effects
from scheduler.engine.engine import Engine
from scheduler.extenders.attach import attach_extenders
from scheduler.framework.gates import Gates
from scheduler.objects.groups.scheduler_plugins import POD_GROUP
from scheduler.objects.node import NODE
from scheduler.objects.pod_schema import POD
from scheduler.plugins.registry import builtin_plugins
from tests.extenders.server import ExtenderServer


class Driver(Effects):
    """Also the API server, which binds what it is asked to."""

    def __init__(self, sections, **config):
        slow = {"podInitialBackoffSeconds": 600, "podMaxBackoffSeconds": 600}
        config = resolve_config({"extenders": sections, **slow, **config}, builtin_plugins(), Gates())
        api = SimpleNamespace(request=self.request, bind=self.post_binding)
        self.engine, self.leading = Engine(config, builtin_plugins(), Gates(), api=api), True
        self.connections = attach_extenders(config, self.engine, lambda: self.leading)
        self.stored, self.nodes, self.messages, self.evicted = {}, {}, {}, []
        self.dispatcher, self.task = Dispatcher(self.engine, self), None
        self._versions = itertools.count(1)

    def put(self, *objects):
        """An object's UID is its name, unless it has one."""
        for obj in objects:
            meta = obj["metadata"] = {"uid": obj["metadata"]["name"], **obj["metadata"]}
            meta["resourceVersion"] = str(next(self._versions))
            self.stored[meta["name"]] = obj
            kind, raw = {"Node": NODE, "Pod": POD, "PodGroup": POD_GROUP}[obj["kind"]], json.dumps(obj).encode()
            self.engine.apply(kind, kind.decode(raw), raw)

    def delete(self, name):
        self.engine.delete(POD, name)

    def land(self, name, node_name):
        self.stored[name]["spec"]["nodeName"] = node_name
        self.put(self.stored[name])

    async def request(self, method, path):
        return json.dumps(self.stored[path.rpartition("/")[2]]).encode()

    async def post_binding(self, pod, node_name):
        self.land(pod.name, node_name)

    async def until(self, holds):
        self.task = self.task or asyncio.create_task(self.dispatcher.run(lambda: True))
        async with asyncio.timeout(60):
            while not (holds() or self.task.done()):  # noqa: ASYNC110
                await asyncio.sleep(0.001)
        self.engine.validate()

    async def outcome(self, name):
        """The Pod's node, or its message."""
        await self.until(lambda: name in self.nodes or name in self.messages)
        return self.nodes.get(name) or self.messages.pop(name)

    async def bound(self, binding):
        self.nodes[binding.pod.name] = binding.pod.node_name

    def set_status(self, work):
        if work.message:
            self.messages[work.pod.name] = work.message

    async def evict(self, work):
        self.evicted += [victim.name for victim in work.victims]


@pytest.fixture
async def drive():
    drivers = []

    def make(*sections, **config):
        drivers.append(Driver(list(sections), **config))
        return drivers[-1]

    yield make
    for driver in drivers:
        if driver.task is not None:
            driver.task.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await driver.task
        await driver.connections.aclose()


@pytest.fixture
def serve():
    with contextlib.ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(ExtenderServer(*args, **options))
