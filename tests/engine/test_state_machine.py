"""Events and answers in any order keep the cache, its ledgers and the queue sound, and strand no Pod that fits."""

from random import Random

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from scheduler.engine.entry import Place
from scheduler.engine.work import Bind
from scheduler.framework.decide import decide
from scheduler.framework.failure import Failure
from scheduler.framework.state import CycleState
from scheduler.sandbox.builders import elastic_quota
from tests.devices import builders as devices
from tests.harness import World
from tests.shapes import random_node, random_pod
from tests.volumes import builders as volumes

SEEDS, NODES = st.integers(0, 10**6), st.sampled_from(["n0", "n1", "n2"])
PLUGINS = {"multiPoint": {"enabled": [{"name": "LicenseSeats"}, {"name": "CapacityScheduling"}]}}
CONFIG = {"profiles": [{"plugins": PLUGINS, "pluginConfig": [{"name": "LicenseSeats", "args": {"seats": {"s": 2}}}]}]}


class Scheduling(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        stock = [volumes.LOCAL, devices.device_class()]
        for name in ("n0", "n1"):
            stock += [volumes.volume(f"pv-{name}", on=name), devices.resource_slice(name, 2)]
        self.world = World(*stock, *(random_node(Random(i), f"n{i}") for i in range(2)), config=CONFIG)
        self.unanswered, self.made = [], 0

    def pods(self):
        return [name for kind, name in self.world.objects if kind == "Pod"]

    @rule(name=NODES, seed=SEEDS)
    def set_node(self, name, seed):
        self.world.add(random_node(Random(seed), name))

    @rule(name=NODES)
    def delete_node(self, name):
        if ("Node", name) in self.world.objects:
            self.world.delete(name, "Node")

    @rule(seed=SEEDS, on=st.none() | st.none() | NODES, extra=st.sampled_from(["", "", "seat", "volume", "device"]))
    def create_pod(self, seed, on, extra):
        self.made += 1
        name, rng = f"p{self.made}", Random(seed)
        made = random_pod(rng, name, priority=rng.choice([0, 0, 5]), **({"nodeName": on} if on else {}))
        if extra == "seat":
            made["metadata"]["annotations"] = {"berth/licenses": "s=1"}
        elif extra == "volume":
            self.world.add(volumes.claim(name))
            made["spec"]["volumes"] = [{"name": "v", "persistentVolumeClaim": {"claimName": name}}]
        elif extra == "device":
            self.world.add(devices.claim(name))
            made["spec"]["resourceClaims"] = [{"name": "c", "resourceClaimName": name}]
        self.world.add(made)

    @rule(cpu=st.sampled_from(["1", "4", "100"]))
    def set_quota(self, cpu):
        self.world.add(elastic_quota("default", {}, {"cpu": cpu}))

    @precondition(lambda self: self.pods())
    @rule(seed=SEEDS, how=st.sampled_from(["delete", "terminate", "relabel"]))
    def change_pod(self, seed, how):
        name = Random(seed).choice(self.pods())
        if how == "relabel":
            self.world.patch(name, {"metadata": {"labels": {"app": Random(seed).choice(["web", "db"])}}})
        else:
            getattr(self.world, how)(name)

    @rule()
    def decide_all(self):
        self.unanswered += self.world.steps()

    @precondition(lambda self: self.unanswered)
    @rule(seed=SEEDS, fails=st.booleans())
    def answer(self, seed, fails):
        work = self.unanswered.pop(Random(seed).randrange(len(self.unanswered)))
        if fails and isinstance(work, Bind):
            self.world.engine.failed(work, Failure("refused"))
        else:
            self.world.do(work)

    @rule()
    def time_passes(self):
        self.world.clock.elapsed += 3

    @invariant()
    def is_sound(self):
        self.world.engine.validate()

    def teardown(self):
        world = self.world
        for work in self.unanswered:
            world.do(work)
        for _ in range(3):
            world.clock.elapsed += 11
            world.run()
        for entry in world.engine.queue.entries.values():
            if entry.place is Place.UNSCHEDULABLE and not entry.pod.terminating:
                assert decide(entry.profile, CycleState(), entry.pod, post_filter=False).placed is None, entry.pod.name


TestScheduling = Scheduling.TestCase
TestScheduling.settings = settings(
    max_examples=120, stateful_step_count=40, deadline=None, derandomize=True, database=None
)
