"""An engine with extenders, driven as the daemon drives it, against real HTTP servers."""

import asyncio
import contextlib
import itertools
import json

import pytest

from scheduler.config.load import resolve_config
from scheduler.engine.engine import Engine
from scheduler.engine.work import Bind, Evict, Fetch, SetStatus
from scheduler.extenders.attach import attach_extenders
from scheduler.framework.gates import Gates
from scheduler.objects.node import NODE
from scheduler.objects.pod_schema import POD
from scheduler.plugins.registry import builtin_plugins
from tests.extenders.server import ExtenderServer


class Driver:
    """Also the API server, which binds what it is asked to."""

    def __init__(self, sections, **config):
        slow = {"podInitialBackoffSeconds": 600, "podMaxBackoffSeconds": 600}
        config = resolve_config({"extenders": sections, **slow, **config}, builtin_plugins(), Gates())
        self.engine, self.leading = Engine(config, builtin_plugins(), Gates(), api=self), True
        self.connections = attach_extenders(config, self.engine, lambda: self.leading)
        self.stored, self.bound, self.messages, self.evicted, self.tasks = {}, {}, {}, [], []
        self._versions = itertools.count(1)

    def put(self, *objects):
        """An object's UID is its name, unless it has one."""
        for obj in objects:
            meta = obj["metadata"] = {"uid": obj["metadata"]["name"], **obj["metadata"]}
            meta["resourceVersion"] = str(next(self._versions))
            self.stored[meta["name"]] = obj
            kind, raw = NODE if obj["kind"] == "Node" else POD, json.dumps(obj).encode()
            self.engine.apply(kind, kind.decode(raw), raw)

    def land(self, name, node_name):
        self.stored[name]["spec"]["nodeName"] = node_name
        self.put(self.stored[name])

    async def request(self, method, path):
        return json.dumps(self.stored[path.rpartition("/")[2]]).encode()

    async def bind(self, pod, node_name):
        self.land(pod.name, node_name)

    async def until(self, holds):
        async with asyncio.timeout(60):
            while not holds():
                self._turn()
                await asyncio.sleep(0.001)
        self.engine.validate()

    async def outcome(self, name):
        """The Pod's node, or its message."""
        await self.until(lambda: name in self.bound or name in self.messages)
        return self.bound.get(name) or self.messages.pop(name)

    def _turn(self):
        while self.engine.step():
            pass
        while self.engine.outbox:
            match work := self.engine.outbox.popleft():
                case Fetch() | Bind():
                    self.tasks.append(asyncio.create_task(self._carry_out(work)))
                case SetStatus(message=message) if message:
                    self.messages[work.pod.name] = message
                case Evict():
                    self.evicted += [victim.name for victim in work.victims]

    async def _carry_out(self, work):
        if isinstance(work, Fetch):
            self.engine.fetched(work, await work.question.fetch())
        elif (failure := await work.binding.prepare() or await work.binding.bind()) is not None:
            self.engine.failed(work, failure)
        else:
            self.engine.bound(work)
            self.bound[work.binding.pod.name] = work.binding.pod.node_name


@pytest.fixture
async def drive():
    drivers = []

    def make(*sections, **config):
        drivers.append(Driver(list(sections), **config))
        return drivers[-1]

    yield make
    for driver in drivers:
        for task in driver.tasks:
            task.cancel()
        results = await asyncio.gather(*driver.tasks, return_exceptions=True)
        await driver.connections.aclose()
        assert not [result for result in results if isinstance(result, Exception)]


@pytest.fixture
def serve():
    with contextlib.ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(ExtenderServer(*args, **options))
