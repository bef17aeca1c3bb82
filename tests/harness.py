"""Drives the real engine with a virtual clock, standing in for the API server and the daemon."""

import copy
import itertools
from random import Random

import msgspec

from scheduler.config.load import resolve_config
from scheduler.engine.engine import Engine
from scheduler.engine.work import Bind, Evict, Report
from scheduler.framework.decide import decide
from scheduler.framework.gates import Gates
from scheduler.framework.state import CycleState
from scheduler.objects.pod import read_pod
from scheduler.objects.pod_schema import POD
from scheduler.plugins.registry import builtin_plugins
from scheduler.sandbox.builders import namespace, node, pod

__all__ = ["World", "configured", "namespace", "node", "pod"]


def configured(plugin, **args):
    """A configuration that gives one plugin these args."""
    return {"profiles": [{"schedulerName": "berth", "pluginConfig": [{"name": plugin, "args": args}]}]}


class World:
    """Objects are dicts as the API has them. Nothing is awaited: a Bind succeeds at once, without its PreBind."""

    def __init__(self, *objects, config=None, gates="", plugins=(), api=None, seed=0):
        self.now = 1000.0
        registry = {**builtin_plugins(), **{plugin.name: plugin for plugin in plugins}}
        gates = Gates.parse(gates)
        config = resolve_config(config or {}, registry, gates)
        self.engine = Engine(config, registry, gates, api=api, clock=lambda: self.now, random=Random(seed))
        self.cluster = self.engine.cluster
        self.objects = {}
        """By kind and name."""
        self.messages = {}
        """By Pod name, the latest of a Pod that is pending."""
        self.evicted = []
        self._serial = itertools.count(1)
        self.add(*objects)

    def _kinds(self, name):
        return [kind for kind in self.engine.kinds if kind.kind == name]

    def _stamped(self, obj):
        obj = copy.deepcopy(obj)
        known = self.objects.get((obj["kind"], obj["metadata"]["name"]))
        serial = str(next(self._serial))
        obj["metadata"].setdefault("uid", known["metadata"]["uid"] if known else f"uid-{serial}")
        obj["metadata"]["resourceVersion"] = serial
        return obj

    def add(self, *objects):
        """Creates each, or replaces the one of its name."""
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

    def patch(self, name, change, kind="Pod"):
        self.add(_merged(self.objects[kind, name], change))

    def delete(self, name, kind="Pod"):
        uid = self.objects.pop((kind, name))["metadata"]["uid"]
        for each in self._kinds(kind):
            self.engine.delete(each, uid)

    def steps(self, limit=10_000):
        """Decides every Pod that is ready, and returns the work that came of it without doing any."""
        for _ in range(limit):
            if not self.engine.step():
                work = list(self.engine.outbox)
                self.engine.outbox.clear()
                return work
        raise AssertionError("the queue never runs dry")

    def run(self):
        """Until nothing is left to do. Victims are left terminating."""
        while work := self.steps():
            for item in work:
                self.do(item)
        self.engine.validate()
        return self

    def do(self, work):
        match work:
            case Bind(binding=binding):
                self.engine.bound(work)
                self.messages.pop(binding.pod.name, None)
                self.patch(binding.pod.name, {"spec": {"nodeName": binding.pod.node_name}})
            case Report(pod=reported):
                if work.reason:
                    self.messages[reported.name] = work.message
                if work.nominated_node is not None and ("Pod", reported.name) in self.objects:
                    self.patch(reported.name, {"status": {"nominatedNodeName": work.nominated_node}})
            case Evict(victims=victims):
                for victim in victims:
                    self.evicted.append(victim.name)
                    self.terminate(victim.name, preempted=True)
                self.engine.evicted(work)

    def terminate(self, name, preempted=False):
        condition = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
        change = {"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}
        self.patch(name, {**change, "status": {"conditions": [condition]}} if preempted else change)

    def node_of(self, name):
        return self.objects["Pod", name]["spec"].get("nodeName")

    def decide(self, obj, **options):
        """The Decision for a Pod, which changes nothing. `state` is then its CycleState, and `asked` the Pod."""
        raw = msgspec.json.encode(self._stamped(obj))
        self.state, self.asked = CycleState(), read_pod(POD.decode(raw), raw, self.cluster.kept)
        return decide(self.engine.profiles[self.asked.scheduler_name], self.state, self.asked, **options)

    def fitting(self, obj):
        """The names of the nodes that pass every Filter."""
        return sorted(self.cluster.names[row] for row in self.decide(obj, post_filter=False).feasible.numbers)

    def reasons(self, obj):
        """By the name of each node that fails, why."""
        groups = self.decide(obj, post_filter=False).diagnosis.groups()
        return {self.cluster.names[row]: status.message for _, status, rows in groups for row in rows}

    def details(self, obj):
        """By the name of each node that fails, what its plugin's `describe` says."""
        groups = list(self.decide(obj, post_filter=False).diagnosis.groups())
        plugins = self.engine.profiles[self.asked.scheduler_name].plugins
        return {
            self.cluster.names[row]: "; ".join(
                plugins[plugin].describe(self.state, self.asked, int(row), reason) for reason in status.reasons
            )
            for plugin, status, rows in groups
            for row in rows
        }

    def scores(self, obj, plugin):
        """By node name, before the plugin's weight. None if it skips this Pod."""
        decision = self.decide(obj, always_score=True)
        if (scores := decision.scores.get(plugin)) is None:
            return None
        names = [self.cluster.names[row] for row in decision.feasible.numbers]
        return {name: scores if isinstance(scores, int) else int(scores[i]) for i, name in enumerate(names)}


def _merged(obj, change):
    """As a JSON merge patch."""
    if not isinstance(change, dict):
        return change
    merged = {**obj} if isinstance(obj, dict) else {}
    for key, value in change.items():
        merged[key] = _merged(merged.get(key), value)
    return {key: value for key, value in merged.items() if value is not None}
