"""The real engine on a virtual clock, beside a stand-in for the API server's store of objects."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Iterable, Mapping
from random import Random
from typing import Any, Self

import msgspec

from scheduler.config.load import resolve_config
from scheduler.engine.engine import Engine
from scheduler.engine.work import Bind, Evict, SetStatus, Work
from scheduler.framework.clock import VirtualClock
from scheduler.framework.context import Api
from scheduler.framework.decide import Decision, decide
from scheduler.framework.gates import Gates
from scheduler.framework.plugin import Plugin
from scheduler.framework.state import CycleState
from scheduler.objects.meta import Kind
from scheduler.objects.pod import read_pod
from scheduler.objects.pod_schema import POD
from scheduler.plugins.registry import builtin_plugins

Obj = dict[str, Any]
_PREEMPTED = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}


class FakeCluster:
    """Objects are dicts as the API has them, and are known by their kind and name alone."""

    def __init__(
        self,
        *objects: Obj,
        config: Mapping[str, Any] | None = None,
        gates: str = "",
        plugins: Iterable[type[Plugin]] = (),
        api: Api | None = None,
        seed: int = 0,
    ) -> None:
        self.clock = VirtualClock()
        registry, parsed = {**builtin_plugins(), **{plugin.name: plugin for plugin in plugins}}, Gates.parse(gates)
        resolved = resolve_config(config or {}, registry, parsed)
        self.engine = Engine(resolved, registry, parsed, api=api, clock=self.clock, random=Random(seed))
        self.cluster = self.engine.cluster
        self.objects: dict[tuple[str, str], Obj] = {}
        self.messages: dict[str, str] = {}
        """By name, the latest of each Pod that is pending."""
        self.evicted: list[str] = []
        self._serial = itertools.count(1)
        self.add(*objects)

    def _kinds(self, name: str) -> list[Kind[Any]]:
        return [kind for kind in self.engine.kinds if kind.names(name)]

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
            for kind in self._kinds(obj["kind"]):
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
        uid = self.objects.pop((kind, name))["metadata"]["uid"]
        for each in self._kinds(kind):
            self.engine.delete(each, uid)
        return self

    def terminate(self, name: str, preempted: bool = False) -> None:
        change = {"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}
        self.patch(name, {**change, "status": {"conditions": [_PREEMPTED]}} if preempted else change)

    def node_of(self, name: str) -> str | None:
        """Where the Pod is bound, or None."""
        found: str | None = self.objects["Pod", name]["spec"].get("nodeName")
        return found

    def steps(self, limit: int = 10_000) -> list[Work]:
        """Decides every Pod that is ready, and returns the work that came of it without doing any."""
        for _ in range(limit):
            if not self.engine.step():
                work = list(self.engine.outbox)
                self.engine.outbox.clear()
                return work
        raise AssertionError("the queue never runs dry")

    def do(self, work: Work) -> None:
        """A Bind succeeds, and victims are left terminating."""
        match work:
            case Bind(binding=binding):
                self.engine.bound(work)
                self.messages.pop(binding.pod.name, None)
                if ("Pod", binding.pod.name) in self.objects:
                    self.patch(binding.pod.name, {"spec": {"nodeName": binding.pod.node_name}})
            case SetStatus(pod=reported):
                if work.reason:
                    self.messages[reported.name] = work.message
                if work.nominated_node is not None and ("Pod", reported.name) in self.objects:
                    self.patch(reported.name, {"status": {"nominatedNodeName": work.nominated_node}})
            case Evict(victims=victims):
                for victim in victims:
                    self.evicted.append(victim.name)
                    if ("Pod", victim.name) in self.objects:
                        self.terminate(victim.name, preempted=True)
                self.engine.evicted(work)

    def decide(self, obj: Obj, **options: Any) -> Decision:
        """It changes nothing. `state` is then its CycleState, and `asked` the Pod."""
        raw = msgspec.json.encode(self._stamped(obj))
        self.state, self.asked = CycleState(), read_pod(POD.decode(raw), raw, self.cluster.kept)
        return decide(self.engine.profiles[self.asked.scheduler_name], self.state, self.asked, **options)

    def fitting(self, obj: Obj) -> list[str]:
        """The names of the nodes that would pass every Filter for a Pod, which is not added."""
        return sorted(self.cluster.names[row] for row in self.decide(obj, post_filter=False).feasible.numbers)

    def scores(self, obj: Obj, plugin: str) -> dict[str, int] | None:
        """One plugin's, by node name and before its weight. None if it skips this Pod."""
        decision = self.decide(obj, always_score=True)
        if (scores := decision.scores.get(plugin)) is None:
            return None
        names = [self.cluster.names[row] for row in decision.feasible.numbers]
        return {name: scores if isinstance(scores, int) else int(scores[i]) for i, name in enumerate(names)}


def _merged(obj: Any, change: Any) -> Any:
    if not isinstance(change, dict):
        return change
    merged = {**obj} if isinstance(obj, dict) else {}
    for key, value in change.items():
        merged[key] = _merged(merged.get(key), value)
    return {key: value for key, value in merged.items() if value is not None}
