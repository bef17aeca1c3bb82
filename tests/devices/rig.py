"""The real engine against objects in memory, where a test decides when each write lands and when it is seen."""

import asyncio
import copy
import itertools
from collections import deque
from random import Random
from types import SimpleNamespace

import msgspec

from scheduler.config.load import resolve_config
from scheduler.dispatch.dispatcher import Dispatcher
from scheduler.dispatch.effects import Effects
from scheduler.dispatch.fake_cluster import _merged
from scheduler.engine.engine import Engine
from scheduler.framework.clock import VirtualClock
from scheduler.framework.context import ApiFailure
from scheduler.framework.gates import Gates
from scheduler.plugins.registry import builtin_plugins

ALL_GATES = (
    "DRAExtendedResource=true,DRADeviceTaints=true,DRAPartitionableDevices=true,DRAConsumableCapacity=true,"
    "DRADeviceBindingConditions=true"
)


class TickingClock(VirtualClock):
    tick = 0.0

    def now(self):
        self.elapsed += self.tick
        return self.elapsed


class HoldingBinds(Dispatcher):
    """A Bind waits in `held` until the test has it finished."""

    async def _bind(self, work):
        self.held.append(work)

    finish = Dispatcher._bind


class Rig(Effects):
    def __init__(self, *objects, gates="", minor=34, **profile):
        self.objects, self.writes, self.clock = {}, [], TickingClock()
        self.before_write = lambda method, path, body: None
        self.lagging = False
        self._gates, self._profile = Gates.parse(gates).for_server(minor), {"schedulerName": "berth", **profile}
        self._versions = itertools.count(1)
        self.restart()
        self.put(*objects)

    def restart(self):
        config = resolve_config({"profiles": [self._profile]}, builtin_plugins(), self._gates)
        self.engine = Engine(
            config,
            builtin_plugins(),
            self._gates,
            api=SimpleNamespace(request=self.request, bind=self.post_binding),
            clock=self.clock,
            random=Random(0),
        )
        self.messages, self.notes, self.binds, self._unseen = {}, [], [], deque()
        self.dispatcher = HoldingBinds(self.engine, self)
        self.dispatcher.held = self.binds
        self._unseen += [(obj, False) for obj in self.objects.values()]
        self.catch_up()

    # The objects

    def put(self, *objects):
        for obj in copy.deepcopy(objects):
            version = str(next(self._versions))
            obj["metadata"] = {"uid": f"uid-{version}", **obj["metadata"], "resourceVersion": version}
            self.objects[obj["kind"], obj["metadata"]["name"]] = obj
            self._show(obj, gone=False)

    def patch(self, kind, name, patch):
        self.put(_merged(self.objects[kind, name], patch))

    def delete(self, kind, name):
        self._show(self.objects.pop((kind, name)), gone=True)

    def _show(self, obj, gone):
        self._unseen.append((obj, gone))
        if not self.lagging:
            self.catch_up()

    def catch_up(self):
        while self._unseen:
            obj, gone = self._unseen.popleft()
            kind = next(k for k in self.engine.kinds if (k.kind, k.api_version) == (obj["kind"], obj["apiVersion"]))
            if gone:
                self.engine.delete(kind, obj["metadata"]["uid"])
            else:
                raw = msgspec.json.encode(obj)
                self.engine.apply(kind, kind.decode(raw), raw)

    def claim(self, name):
        return self.objects["ResourceClaim", name]

    def all(self, kind):
        return [obj for (each, _), obj in self.objects.items() if each == kind]

    def outcome(self, name):
        """The Pod's node, or else its message."""
        return self.objects["Pod", name]["spec"].get("nodeName") or self.messages.get(name)

    # As the API server

    async def request(self, method, path, body=None, content_type=""):
        self.before_write(method, path, body)
        return self.serve(method, path, body)

    def serve(self, method, path, body):
        self.writes.append((method, path.partition("/default/")[2]))
        plural, _, rest = path.partition("/default/")[2].partition("/")
        key = {"pods": "Pod", "resourceclaims": "ResourceClaim"}[plural], rest.removesuffix("/status")
        body = msgspec.json.decode(body) if isinstance(body, bytes) else body
        if method == "POST":
            key = key[0], body["metadata"]["name"]
            self.put(body)
        if key not in self.objects:
            raise ApiFailure(404, "not found")
        if method == "DELETE":
            self.delete(*key)
            return b"{}"
        if method == "PATCH":
            if any(self.objects[key]["metadata"][k] != v for k, v in body["metadata"].items() if k != "finalizers"):
                raise ApiFailure(409, "the object has been modified")
            self.patch(*key, body)
        if method == "PUT":
            if self.objects[key]["metadata"]["resourceVersion"] != body["metadata"]["resourceVersion"]:
                raise ApiFailure(409, "the object has been modified")
            self.patch(*key, {"status": body["status"]})
        return msgspec.json.encode(self.objects[key])

    async def post_binding(self, pod, node_name):
        self.before_write("POST", "binding", None)
        self.patch("Pod", pod.name, {"spec": {"nodeName": node_name}})

    # As the daemon

    def decide(self):
        """Gives every Pod that is ready an attempt. Those that get a node stay assumed, in `binds`."""
        asyncio.run(self.dispatcher.settle(patience=0))

    def set_status(self, work):
        if work.message:
            self.messages[work.pod.name] = work.message

    def note(self, work):
        self.notes.append(work.reason)

    async def finish(self, work):
        await self.dispatcher.finish(work)

    def run(self, *objects, after=0):
        """Adds the objects, lets time pass, and schedules until nothing is left to do."""
        self.put(*objects)
        self.clock.elapsed += after
        while self.decide() or self.binds:
            asyncio.run(self.finish(self.binds.pop(0)))
        self.engine.validate()
        return self
