"""A shadow on a virtual clock, beside a test that plays the real scheduler."""

from random import Random

from scheduler.config.load import resolve_config
from scheduler.dispatch.dispatcher import Dispatcher
from scheduler.dispatch.effects import Effects
from scheduler.dispatch.fake_cluster import FakeCluster
from scheduler.framework.gates import Gates
from scheduler.plugins.registry import builtin_plugins
from scheduler.shadow.engine import ShadowEngine, following
from tests.batch.scenes import CONFIG

PATIENCE = 30
PREEMPTED = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}


class Beside(FakeCluster):
    """It follows the scheduler `berth`, which the builders' Pods name. Its objects are there before it starts."""

    def __init__(self, *objects, config=CONFIG, plugins=(), seed=0):
        super().__init__()
        self._registry, self._seed = {**builtin_plugins(), **{each.name: each for each in plugins}}, seed
        self.records = []
        self._start(config, None)
        self.engine.records.sink = self.records.append
        self.add(*objects).run()

    def _start(self, config, records):
        self.config = following(resolve_config(config, self._registry, Gates()), "berth")
        options = {"clock": self.clock, "random": Random(self._seed), "records": records}
        self.engine = ShadowEngine(self.config, self._registry, Gates(), patience=PATIENCE, **options)
        self.cluster, self.dispatcher = self.engine.cluster, Dispatcher(self.engine, Effects())

    def reload(self, config=CONFIG):
        last = self.engine
        self._start(config, last.records)
        self.add(*self.objects.values()).engine.take_over_from(last)
        return self

    def bind(self, name, node_name):
        scheduled = {"conditions": [{"type": "PodScheduled", "status": "True"}]}
        return self.patch(name, {"spec": {"nodeName": node_name}, "status": scheduled})

    def mark(self, name, evictor="berth"):
        message = f"{evictor}: preempting to accommodate a higher priority pod"
        return self.patch(name, {"status": {"conditions": [PREEMPTED | {"message": message}]}})

    def preempt(self, preemptor, *victims):
        """As kube-scheduler does, for victims with no grace period. The nomination comes last."""
        node_name = self.node_of(victims[0])
        for victim in victims:
            self.mark(victim).delete(victim)
        return self.patch(preemptor, {"status": {"nominatedNodeName": node_name}})

    def wait(self, seconds=3):
        for _ in range(seconds):
            self.advance(1)
        return self

    def verdicts(self):
        return [(record.name, str(record.verdict)) for record in self.records]
