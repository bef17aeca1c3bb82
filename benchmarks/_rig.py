"""The engine with no cluster, and a way to say whether a figure meets its target."""

import asyncio
import gc
import statistics
import time
from pathlib import Path
from random import Random

import msgspec
import uvloop

from benchmarks._workloads import nodes, running, stamped
from scheduler.config.load import resolve_config
from scheduler.dispatch.dispatcher import Dispatcher
from scheduler.dispatch.effects import Effects
from scheduler.engine.engine import Engine
from scheduler.framework.gates import Gates
from scheduler.plugins.registry import builtin_plugins

GPU_PROFILE = Path(__file__).parents[1] / "examples/profiles/gpu-cluster.yaml"


def encoded(objects, version=1):
    return [((obj["apiVersion"], obj["kind"]), msgspec.json.encode(stamped(obj, version))) for obj in objects]


class Rig(Effects):
    """A Pod that passes Permit and PreBind counts as bound, and stays assumed."""

    def __init__(self, node_count=5000, running_count=5000, config=None, plugins=(), gates="", clock=None):
        registry, gates = {**builtin_plugins(), **{each.name: each for each in plugins}}, Gates.parse(gates)
        resolved = resolve_config(config or {}, registry, gates)
        self.engine = Engine(resolved, registry, gates, clock=clock, random=Random(0))
        self._kinds = {(kind.api_version, kind.kind): kind for kind in reversed(self.engine.kinds)}
        self._made = self._bound = 0
        self._dispatcher, self._runner = (
            Dispatcher(self.engine, self),
            asyncio.Runner(loop_factory=uvloop.new_event_loop),
        )
        self.apply(encoded(nodes(node_count)))
        self.apply(encoded(running(running_count, node_count)))
        gc.freeze()

    def apply(self, pairs):
        for name, raw in pairs:
            kind = self._kinds[name]
            self.engine.apply(kind, kind.decode(raw), raw)

    def drain(self):
        """Returns how many Pods got a node."""
        self._bound = 0
        self._runner.get_loop().run_until_complete(self._drained())
        return self._bound

    async def _drained(self):
        await self._dispatcher.settle(patience=60)
        while self.engine.paused_gangs or self._dispatcher.unanswered:
            await self._dispatcher.settle(patience=60)

    async def bind(self, binding):
        self._bound += 1

    def decision_seconds(self, make, pods=600, rounds=5):
        """From the queue to the assumed Pod and its record: the median over rounds."""
        found = []
        for _ in range(rounds):
            self.apply(encoded(map(make, range(self._made, self._made + pods))))
            self._made += pods
            started = time.perf_counter()
            assert self.drain() == pods
            found.append((time.perf_counter() - started) / pods)
        return statistics.median(found)


def memory_mib(process="self", field="VmHWM"):
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def report(what, value, unit, at_least=None, at_most=None):
    target = f"at least {at_least:,}" if at_least else f"at most {at_most:,}" if at_most else ""
    met = value >= (at_least or value) and value <= (at_most or value)
    digits = 0 if value >= 100 else 2
    print(f"{what:68}{value:10,.{digits}f} {unit:8}{target}{'' if met else '  MISSED'}".rstrip(), flush=True)
