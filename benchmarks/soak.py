"""Does memory level off? Passes ever-new Pods, nodes, volumes and devices through a leader's and a standby's engine.

The cluster keeps its size, since each wave of objects replaces the oldest. There is no API server: a Binding lands at
once or, now and then, fails, and PreBind is not run. Exits 1 if memory still grows after the first fifth.
"""

from __future__ import annotations

import asyncio
import gc
import itertools
import sys
from collections import Counter, deque
from pathlib import Path
from random import Random
from typing import Any

import click
import msgspec

from benchmarks._churn import PODS_IN_WAVE, Obj, lasting, wave
from scheduler.config.load import resolve_config
from scheduler.dispatch.dispatcher import Dispatcher
from scheduler.dispatch.effects import Effects
from scheduler.engine.engine import Engine
from scheduler.engine.work import Evict
from scheduler.framework.binding import Binding
from scheduler.framework.clock import VirtualClock
from scheduler.framework.failure import Failure
from scheduler.framework.gates import Gates
from scheduler.plugins.registry import builtin_plugins

MOST_GROWTH = 0.03
_FAILED_BINDINGS = 0.02


class Soak(Effects):
    def __init__(self, live_waves: int = 50) -> None:
        self.clock = VirtualClock()
        self.outcomes: Counter[str] = Counter()
        registry, gates = builtin_plugins(), Gates.parse("")
        config = resolve_config({}, registry, gates)
        self.leader, self.standby = (
            Engine(config, registry, gates, clock=self.clock, random=Random(0)) for _ in range(2)
        )
        self._dispatcher, self._runner = Dispatcher(self.leader, self), asyncio.Runner()
        self._live_waves = live_waves
        self._kinds = {kind.kind: kind for kind in self.leader.kinds}
        self._objects: dict[str, Obj] = {}
        self._waves: deque[list[str]] = deque()
        self._wave_numbers, self._versions, self._random = itertools.count(), itertools.count(1), Random(0)
        for obj in lasting():
            self._put(obj)

    def churn(self, pods: int) -> None:
        for _ in range(pods // PODS_IN_WAVE):
            self.clock.elapsed += 1
            self._waves.append([self._put(obj) for obj in wave(next(self._wave_numbers))])
            if len(self._waves) > self._live_waves:
                for uid in self._waves.popleft():  # Nodes go before their Pods.
                    self._delete(uid)
            self._runner.run(self._dispatcher.settle(patience=0))

    async def prepare(self, binding: Binding) -> None:
        pass

    async def bind(self, binding: Binding) -> Failure | None:
        if self._random.random() >= _FAILED_BINDINGS:
            return None
        self.outcomes["failed Bindings"] += 1
        return Failure(f"refused at {self.clock.elapsed}")

    async def bound(self, binding: Binding) -> None:
        if (obj := self._objects.get(binding.pod.uid)) is not None:
            obj["spec"]["nodeName"] = binding.pod.node_name
            self._put(obj)
        self.outcomes["bound"] += 1

    async def evict(self, work: Evict) -> None:
        for victim in work.victims:
            self._delete(victim.uid)
        self.outcomes["preempted"] += len(work.victims)

    def _put(self, obj: Obj) -> str:
        version = obj["metadata"]["resourceVersion"] = str(next(self._versions))
        uid: str = obj["metadata"].setdefault("uid", f"uid-{version}")
        if (kind := self._kinds.get(obj["kind"])) is not None:
            self._objects[uid] = obj
            raw = msgspec.json.encode(obj)
            for engine in self.leader, self.standby:
                engine.apply(kind, kind.decode(raw), raw)
        return uid

    def _delete(self, uid: str) -> None:
        if (obj := self._objects.pop(uid, None)) is not None:
            self.outcomes["deleted while pending"] += uid in self.leader.queue.members
            for engine in self.leader, self.standby:
                engine.delete(self._kinds[obj["kind"]], uid)


def collection_sizes() -> Counter[str]:
    """By class and attribute, the items in the collections of the scheduler's objects. It says where a leak is."""
    gc.collect()
    sizes: Counter[str] = Counter()
    for obj in gc.get_objects():
        kind: Any = type(obj)
        if str(kind.__module__).startswith("scheduler."):
            for name in (*getattr(kind, "__slots__", ()), *getattr(obj, "__dict__", ())):
                if isinstance(value := getattr(obj, name, None), dict | list | set | deque):
                    sizes[f"{kind.__name__}.{name}"] += len(value)
    return sizes


def _resident_mib() -> float:
    return int(Path("/proc/self/status").read_text().partition("VmRSS:")[2].split()[0]) / 1024


@click.command(help=__doc__)
@click.option("--pods", type=click.IntRange(5 * PODS_IN_WAVE), default=100_000, show_default=True)
def main(pods: int) -> None:
    soak, marks = Soak(), []
    for fifth in range(1, 6):
        soak.churn(pods // 5)
        sizes = collection_sizes()
        marks.append((blocks := sys.getallocatedblocks(), resident := _resident_mib(), sizes))
        click.echo(f"{pods * fifth // 5:>9,} Pods: {resident:6.1f} MiB resident, {blocks:,} Python allocations")
    soak.leader.validate()
    click.echo(", ".join(f"{count:,} {what}" for what, count in soak.outcomes.most_common()))
    (first_blocks, first_resident, first_sizes) = marks[0]
    click.echo("grew most: " + ", ".join(f"{name} +{more:,}" for name, more in (sizes - first_sizes).most_common(5)))
    if blocks > first_blocks * (1 + MOST_GROWTH) or resident > first_resident * (1 + 3 * MOST_GROWTH):
        raise click.ClickException("memory has not levelled off")


if __name__ == "__main__":
    main()
