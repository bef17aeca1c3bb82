"""The real engine on a virtual clock, beside a stand-in for the API server's store of objects."""

from __future__ import annotations

import asyncio
import copy
import itertools
import weakref
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from random import Random
from typing import Any, Self

import msgspec

from scheduler.actions.attempt import Action, attempt, finish
from scheduler.actions.place import place
from scheduler.actions.trial import Trial
from scheduler.config.load import resolve_config
from scheduler.dispatch.dispatcher import Dispatcher
from scheduler.dispatch.effects import Effects
from scheduler.engine.engine import Engine
from scheduler.engine.work import MOVED, Evict, Expel, SetStatus
from scheduler.formats.moments import seconds_stamp
from scheduler.framework.binding import Binding
from scheduler.framework.clock import VirtualClock
from scheduler.framework.context import Api
from scheduler.framework.decide import Decision
from scheduler.framework.gates import Gates
from scheduler.framework.plugin import Plugin
from scheduler.framework.unit import Unit
from scheduler.objects.meta import Kind
from scheduler.objects.pod import Pod, read_pod
from scheduler.objects.pod_schema import POD
from scheduler.plugins.registry import builtin_plugins

Obj = dict[str, Any]
_CLOSING_TURNS = 12
_PREEMPTED = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}


class _Loop(asyncio.SelectorEventLoop):
    """Its timers feel the virtual clock's jumps, and real time too, since a plugin may await something real."""

    def __init__(self, clock: VirtualClock) -> None:
        super().__init__()
        self._virtual = clock

    def time(self) -> float:
        return super().time() + self._virtual.elapsed


class FakeCluster(Effects):
    """Objects are dicts as the API has them, and are known by their kind and name alone."""

    def __init__(
        self,
        *objects: Obj,
        config: Mapping[str, Any] | None = None,
        gates: str = "",
        plugins: Iterable[type[Plugin]] = (),
        api: Api | None = None,
        seed: int = 0,
        epoch: float | None = None,
        minor: int | None = None,
    ) -> None:
        self.clock = VirtualClock(epoch)
        registry, parsed = {**builtin_plugins(), **{plugin.name: plugin for plugin in plugins}}, Gates.parse(gates)
        parsed = parsed if minor is None else parsed.for_server(minor)
        resolved = resolve_config(config or {}, registry, parsed)
        self.engine = Engine(resolved, registry, parsed, api=api, clock=self.clock, random=Random(seed))
        self.cluster = self.engine.cluster
        self.objects: dict[tuple[str, str], Obj] = {}
        self.messages: dict[str, str] = {}
        """By name, the latest of each Pod that is pending."""
        self.evicted: list[str] = []
        self._serial = itertools.count(1)
        self.dispatcher = Dispatcher(self.engine, self)
        self.add(*objects)

    def _kinds(self, obj: Obj) -> list[Kind[Any]]:
        """Its apiVersion counts only where several APIs have such a kind."""
        named = [kind for kind in self.engine.kinds if kind.names(obj["kind"])]
        several = len({kind.api_version.rpartition("/")[0] for kind in named}) > 1
        return [kind for kind in named if not several or obj.get("apiVersion") in (None, kind.api_version)]

    def _stamped(self, obj: Obj) -> Obj:
        obj = copy.deepcopy(obj)
        known, serial = self.objects.get((obj["kind"], obj["metadata"]["name"])), str(next(self._serial))
        obj["metadata"].setdefault("uid", known["metadata"]["uid"] if known else f"uid-{serial}")
        obj["metadata"]["resourceVersion"] = serial
        return obj

    def add(self, *objects: Obj) -> Self:
        """Creates each, or replaces the one of its kind and name."""
        for obj in map(self._stamped, objects):
            self.objects[obj["kind"], obj["metadata"]["name"]] = obj
            raw = msgspec.json.encode(obj)
            for kind in self._kinds(obj):
                try:
                    decoded = kind.decode(raw)
                except ValueError as error:
                    self.engine.unreadable(kind, raw, error)
                else:
                    self.engine.apply(kind, decoded, raw)
        return self

    def patch(self, name: str, change: Obj, kind: str = "Pod") -> Self:
        """As a JSON merge patch."""
        return self.add(_merged(self.objects[kind, name], change))

    def delete(self, name: str, kind: str = "Pod") -> Self:
        for each in self._kinds(obj := self.objects.pop((kind, name))):
            self.engine.delete(each, obj["metadata"]["uid"])
        return self

    def terminate(self, name: str, preempted: bool = False) -> None:
        change = {"metadata": {"deletionTimestamp": seconds_stamp(self.clock.wall())}}
        self.patch(name, {**change, "status": {"conditions": [_PREEMPTED]}} if preempted else change)

    def node_of(self, name: str) -> str | None:
        """Where the Pod is bound, or None."""
        found: str | None = self.objects["Pod", name]["spec"].get("nodeName")
        return found

    # Running

    @cached_property
    def _loop(self) -> _Loop:
        self.close = weakref.finalize(self, _close, loop := _Loop(self.clock))
        return loop

    def run(self, patience: float = 2) -> Self:
        """Until nothing more happens. It waits up to `patience` real seconds for a hook that awaits something."""
        self._loop.run_until_complete(self.dispatcher.settle(patience))
        self.engine.validate()
        return self

    def advance(self, seconds: float, patience: float = 2) -> Self:
        """Lets time pass at once, for backoffs, timeouts and sleeps alike, then runs."""
        self.clock.elapsed += seconds
        return self.run(patience)

    async def bound(self, binding: Binding) -> None:
        self.land(binding.pod)
        await super().bound(binding)

    def land(self, pod: Pod) -> None:
        self.messages.pop(pod.name, None)
        if ("Pod", pod.name) in self.objects:
            notes = {"metadata": {"annotations": pod.binding_annotations}} if pod.binding_annotations else {}
            self.patch(pod.name, {"spec": {"nodeName": pod.node_name}, **notes})

    def set_status(self, work: SetStatus) -> None:
        if work.reason:
            self.messages[work.pod.name] = work.message
        if work.nominated_node is not None and ("Pod", work.pod.name) in self.objects:
            self.patch(work.pod.name, {"status": {"nominatedNodeName": work.nominated_node}})

    async def evict(self, work: Evict | Expel) -> None:
        """Victims are left terminating. The plugins' own writes are left out."""
        for victim in work.victims:
            self.evicted.append(victim.name)
            if ("Pod", victim.name) in self.objects:
                self.terminate(victim.name, preempted=not (isinstance(work, Expel) and work.reason == MOVED))

    expel = evict

    # Asking

    def decide(self, obj: Obj, actions: Sequence[Action] = (place,), scores: bool = False) -> Decision:
        """It changes nothing. `proposal` is then the outcome, `state` its CycleState, and `asked` the Pod."""
        raw = msgspec.json.encode(self._stamped(obj))
        self.asked = pod = self.engine.intake.resolved(read_pod(POD.decode(raw), raw, self.cluster.kept))
        trial = Trial(Unit({pod.uid: pod}), self.engine.profiles, asks=False, scores=scores)
        self.proposal = finish(attempt(trial, actions), asyncio.run)
        self.state, decision = trial.last
        return decision

    def fitting(self, obj: Obj) -> list[str]:
        """The names of the nodes that would pass every Filter for a Pod, which is not added."""
        return sorted(self.cluster.names[row] for row in self.decide(obj).feasible.numbers)

    def scores(self, obj: Obj, plugin: str) -> dict[str, int] | None:
        """One plugin's, by node name and before its weight. None if it skips this Pod."""
        decision = self.decide(obj, scores=True)
        if (scores := decision.scores.get(plugin)) is None:
            return None
        names = [self.cluster.names[row] for row in decision.feasible.numbers]
        return {name: scores if isinstance(scores, int) else int(scores[i]) for i, name in enumerate(names)}


def _close(loop: asyncio.AbstractEventLoop) -> None:
    """A hook may swallow one cancellation, and tidying up takes a few turns."""
    with suppress(RuntimeError):  # The collector has run inside another loop.
        for _ in range(_CLOSING_TURNS):
            for task in asyncio.all_tasks(loop):
                task.cancel()
            loop.call_soon(loop.stop)
            loop.run_forever()
    loop.close()


def _merged(obj: Any, change: Any) -> Any:
    if not isinstance(change, dict):
        return change
    merged = {**obj} if isinstance(obj, dict) else {}
    for key, value in change.items():
        merged[key] = _merged(merged.get(key), value)
    return {key: value for key, value in merged.items() if value is not None}
