"""Events, answers, pauses and restarts in any order, with Pods, gangs and quotas.

No node or max is exceeded, no gang starts in part, nothing stays held, and nothing that could start stays asleep.
"""

import asyncio
import copy
from collections import Counter
from random import Random
from unittest.mock import patch

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from scheduler.actions.attempt import attempt, finish
from scheduler.actions.place import place
from scheduler.actions.trial import Trial
from scheduler.batch.moves import moves_of
from scheduler.engine import tentative
from scheduler.engine.queued import Place
from scheduler.framework.failure import Failure
from scheduler.objects.membership import GROUP_LABEL
from scheduler.objects.pod import share
from scheduler.sandbox.builders import elastic_quota, pod_group
from scheduler.sdk import Plugin, amount
from tests.devices import builders as devices
from tests.groups.builders import queue, volcano_group, volcano_pods
from tests.harness import World, node, pod
from tests.placement.test_defragment import replica
from tests.shapes import HOST, ZONE, apart, near, random_node, random_pod, spread, term
from tests.volumes import builders as volumes

SEEDS, NODES, TEAMS = st.integers(0, 10**6), st.sampled_from(["n0", "n1", "n2", "n3"]), ["default", "other"]
ENABLED = [{"name": name} for name in ("LicenseSeats", "Coscheduling", "CapacityScheduling", "Witness")]
PLUGINS = {"multiPoint": {"enabled": ENABLED}, "queueSort": {"disabled": [{"name": "PrioritySort"}]}}
CONFIG = {"profiles": [{"plugins": PLUGINS, "pluginConfig": [{"name": "LicenseSeats", "args": {"seats": {"s": 2}}}]}]}
SHARING = copy.deepcopy(CONFIG)
SHARING["profiles"][0]["plugins"]["multiPoint"]["enabled"] += [{"name": "Backfill"}, {"name": "FairShare"}]
SHARING["profiles"][0]["pluginConfig"] += [
    {"name": "Backfill", "args": {"reserveAfter": "0s"}},
    {"name": "FairShare", "args": {"minRuntime": "0s", "halfLife": "0s"}},
]
PLACING = copy.deepcopy(SHARING)
PLACING["profiles"][0]["plugins"]["multiPoint"]["enabled"] += [{"name": "Defragment"}]
PLACING["profiles"][0]["pluginConfig"] += [
    {"name": "Defragment", "args": {"after": "0s", "minRuntime": "0s"}},
    {"name": "Coscheduling", "args": {"preferredTopology": [ZONE, HOST], "replaceVolcano": True}},
]


class Witness(Plugin):
    def pre_filter(self, state, pod):
        self.world.clock.elapsed += self.world.decision_seconds

    def reserve(self, state, pod, node_name):
        self.world.witness(pod)


class SlowWorld(World):
    """Each PreBind, Binding and eviction waits in `calls` for the test to say whether it fails."""

    def __init__(self, objects, config):
        super().__init__(*objects, config=config, plugins=[Witness])
        self.engine.profiles["berth"].plugins["Witness"].world = self
        self.engine.queue._longest_parked = 10**9  # The safety net would hide a lost wake-up.
        self.calls, self.faults, self.decision_seconds, self.short_by, self.least = [], [], 0, {}, {}

    async def fails(self):
        self.calls.append(call := asyncio.get_running_loop().create_future())
        return await call

    async def prepare(self, binding):
        async def pre_bind():
            return Failure("not ready", "Witness", is_error=False) if await self.fails() else None

        pod = binding.pod
        return await (binding.barrier.cross(pod.uid, pod.name, pre_bind()) if binding.barrier else pre_bind())

    async def bind(self, binding):
        if self.short_by[binding.pod.uid] > 0:
            self.faults.append(f"{binding.pod.name} is bound without its gang")
        return Failure("refused") if await self.fails() else None

    async def evict(self, work):
        if await self.fails():
            raise OSError("refused")
        await super().evict(work)

    expel = evict

    def witness(self, new):
        """As a Pod is given its node, by counting afresh."""
        pods, gang = self.cluster.pods.values(), new.labels.get(GROUP_LABEL)
        for name in (*new.requests, "pods"):
            if sum(share(p, name) for p in pods if p.node_name == new.node_name) > self.allocatable(new, name):
                self.faults.append(f"{new.name} overfills {new.node_name}")
        most = self.objects.get(("ElasticQuota", new.namespace), {"spec": {"max": {}}})["spec"]["max"]
        for name in most.keys() & new.requests.keys():
            if sum(share(p, name) for p in pods if p.namespace == new.namespace) > amount(name, most[name]):
                self.faults.append(f"{new.name} passes its max")
        self.short_by[new.uid] = 0
        if gang:
            placed = [p for p in pods if p.labels.get(GROUP_LABEL) == gang and not p.terminating]
            done = sum(each.get("status", {}).get("phase") == "Succeeded" for each in self.members(gang))
            least = self.objects["PodGroup", gang]["spec"]["minMember"]
            # One that is raised while its members are being assumed comes too late for them.
            least = self.least[gang] = min(least, self.least.get(gang, least))
            self.short_by[new.uid] = short = least - len(placed) - done
            self.short_by |= {p.uid: min(short, self.short_by.get(p.uid, 0)) for p in placed}

    def allocatable(self, placed, resource):
        return amount(resource, self.objects["Node", placed.node_name]["status"]["allocatable"].get(resource, "0"))

    def names(self, kind="Pod"):
        return [name for each, name in self.objects if each == kind]

    def members(self, gang):
        pods = (self.objects["Pod", name] for name in self.names())
        return [each for each in pods if each["metadata"]["labels"].get(GROUP_LABEL) == gang]

    def come_to_rest(self):
        """Every call succeeds, and Pods that are being deleted go."""
        self.decision_seconds, quiet = 0, 0
        for _ in range(200):
            calls, self.calls = [call for call in self.advance(0 if self.calls else 11, 0).calls if not call.done()], []
            for call in calls:
                call.set_result(False)
            leaving = [name for name in self.names() if "deletionTimestamp" in self.objects["Pod", name]["metadata"]]
            for name in leaving:
                self.delete(name)
            if (quiet := 0 if calls or leaving else quiet + 1) == 3:
                return Counter(name for name in self.names() if self.node_of(name))
        raise AssertionError("it never comes to rest")


class Scheduling(RuleBasedStateMachine):
    config = CONFIG

    def __init__(self):
        super().__init__()
        stock = [volumes.LOCAL, devices.device_class()]
        for name in ("n0", "n1"):
            stock += [volumes.volume(f"pv-{name}", on=name), devices.resource_slice(name, 2)]
        nodes = [node(f"n{i}", labels={ZONE: "ab"[i % 2]}) for i in range(3)]
        self.world, self.made = SlowWorld([*stock, *nodes], self.config), 0

    def name(self, prefix):
        self.made += 1
        return f"{prefix}{self.made}"

    @rule(name=NODES, seed=SEEDS)
    def set_node(self, name, seed):
        made = random_node(Random(seed), name)
        if ZONE in made["metadata"]["labels"]:  # A running gang in two zones would have no domain to be kept to.
            made["metadata"]["labels"][ZONE] = "ab"[int(name[1]) % 2]
        self.world.add(made)

    @rule(name=NODES)
    def delete_node(self, name):
        if ("Node", name) in self.world.objects:
            self.world.delete(name, "Node")

    @rule(seed=SEEDS, on=st.none() | st.none() | NODES)
    def create_pod(self, seed, on):
        rng, home = Random(seed), {"nodeName": on} if on else {}
        made = random_pod(rng, self.name("p"), priority=rng.choice([0, 0, 5]), namespace=rng.choice(TEAMS), **home)
        self.add_with_extras(rng, made)

    def add_with_extras(self, rng, made):
        name, extra = made["metadata"]["name"], rng.choice(["", "", "", "", "seat", "volume", "device"])
        if extra == "seat":
            made["metadata"]["annotations"] = {"berth/licenses": "s=1"}
        elif extra == "volume" and made["metadata"]["namespace"] == "default":
            self.world.add(volumes.claim(name))
            made["spec"]["volumes"] = [{"name": "v", "persistentVolumeClaim": {"claimName": name}}]
        elif extra == "device" and made["metadata"]["namespace"] == "default":
            self.world.add(devices.claim(name))
            made["spec"]["resourceClaims"] = [{"name": "c", "resourceClaimName": name}]
        self.world.add(made)

    @rule(seed=SEEDS, decide=st.booleans())
    def create_gang(self, seed, decide):
        rng, name = Random(seed), self.name("g")
        size, team, key = rng.randint(1, 4), rng.choice(TEAMS), rng.choice(["", "", ZONE])
        self.world.add(pod_group(name, max(1, size + rng.choice([-1, 0, 0, 0, 1])), namespace=team, topology_key=key))
        wishes = [{"affinity": near(term(name, ZONE))}, {"affinity": apart(term(name, HOST))}]
        spec = rng.choice([{}, {}, {}, *wishes, {"topologySpreadConstraints": spread(name)}])
        spec |= {"priority": rng.choice([0, 0, 5, 9]), "namespace": team}
        for _ in range(size):
            self.add_member(rng, name, **spec)
        if decide:
            self.world.run(0)

    def add_member(self, rng, gang, **spec):
        gates = {"schedulingGates": [{"name": "wait"}]} if rng.random() < 0.05 else {}
        made = pod(self.name("m"), {"cpu": rng.choice("1223")}, {GROUP_LABEL: gang, "app": gang}, **spec, **gates)
        (self.add_with_extras if rng.random() < 0.3 else lambda _, made: self.world.add(made))(rng, made)

    def labelled_gangs(self):
        return [name for name in self.world.names("PodGroup") if name[0] == "g"]

    @precondition(labelled_gangs)
    @rule(seed=SEEDS, how=st.sampled_from(["grow", "grow", "minimum"]))
    def change_gang(self, seed, how):
        rng = Random(seed)
        name = rng.choice(self.labelled_gangs())
        if how == "grow":
            self.add_member(rng, name, namespace=self.world.objects["PodGroup", name]["metadata"]["namespace"])
        else:
            self.world.patch(name, {"spec": {"minMember": rng.randint(1, 4)}}, "PodGroup")

    @rule(team=st.sampled_from(TEAMS), least=st.sampled_from("0048"), most=st.sampled_from(["3", "6", "100"]))
    def set_quota(self, team, least, most):
        self.world.add(elastic_quota(team, {"cpu": least}, {"cpu": most}))

    @precondition(lambda self: self.world.names())
    @rule(seed=SEEDS, how=st.sampled_from(["delete", "terminate", "relabel", "ungate", "succeed"]))
    def change_pod(self, seed, how):
        rng, world = Random(seed), self.world
        name = rng.choice(world.names())
        if how == "relabel":
            world.patch(name, {"metadata": {"labels": {"app": rng.choice(["web", "db"])}}})
        elif how == "ungate":
            for each in world.names():
                world.patch(each, {"spec": {"schedulingGates": None}})
        elif how != "succeed":
            getattr(world, how)(name)
        elif world.node_of(name):
            world.patch(name, {"status": {"phase": "Succeeded"}})

    @rule(slowly=st.booleans(), seconds=st.sampled_from([0, 0.1, 3]))
    def decide(self, slowly, seconds):
        """Slowly, an attempt at a gang pauses after every decision."""
        self.world.decision_seconds = 0.06 * slowly
        self.world.advance(seconds, 0)

    @precondition(lambda self: self.world.calls)
    @rule(seed=SEEDS, share=st.sampled_from([0.3, 1]), failing=st.sampled_from([0, 0, 0.3]))
    def answer(self, seed, share, failing):
        rng = Random(seed)
        for call in self.world.calls:
            if not call.done() and rng.random() < share:
                call.set_result(rng.random() < failing)
        self.world.calls = [call for call in self.world.calls if not call.done()]
        self.world.run(0)

    @rule()
    def restart(self):
        crashed, self.world = self.world, SlowWorld(self.world.objects.values(), self.config)
        self.world._serial = crashed._serial
        crashed.run(0).close()

    @invariant()
    def is_sound(self):
        self.world.engine.validate()
        assert self.world.faults == []

    def teardown(self):
        world, engine = self.world, self.world.engine
        world.come_to_rest()
        engine.wake("Witness")  # as a plugin must, whose PreBind said no
        bound = world.come_to_rest()
        self.is_sound()
        assert not (engine.cluster.assumed or engine.cluster.holds.pods or engine.paused_gangs), "something is held"
        self.nothing_sleeps(bound)
        for name in world.names():
            world.delete(name)
        world.come_to_rest()
        queue, roster = engine.queue, engine.roster
        left = queue.members, queue.parking.groups, queue._waiting, roster._together, roster._apart
        assert not any((*left, engine._commit.barriers, engine.cluster.doomed, queue.reserving)), (
            "something outlives its Unit"
        )

    def nothing_sleeps(self, bound):
        fresh = SlowWorld(self.world.objects.values(), self.config)
        # A gang looks for victims member by member, so a second look may find what the first has missed.
        for member in (each for gang in fresh.names("PodGroup") for each in fresh.members(gang)):
            fresh.patch(member["metadata"]["name"], {"spec": {"preemptionPolicy": "Never"}})
        assert (fresh.come_to_rest(), fresh.evicted) == (bound, []), "a new leader finds what was left asleep"


class LeavingPlacements(Scheduling):
    """Every gang counts as large, so its placements stay in the cache while it rests."""

    def __init__(self):
        super().__init__()
        self.world.decision_seconds, self._patch = 0.06, patch.object(tentative, "FEWEST", 1)
        self._patch.start()

    def teardown(self):
        try:
            super().teardown()
        finally:
            self._patch.stop()


class Sharing(Scheduling):
    config = SHARING

    def nothing_sleeps(self, bound):
        """A new plan may reserve other room that is as good, so it is the others that are tried again."""
        world, queue = self.world, self.world.engine.queue
        for unit in [unit for unit in queue.parking.since if unit not in queue.reserving.values()]:
            proposal = finish(attempt(Trial(unit, world.engine.profiles), [place]), asyncio.run)
            assert unit.place is Place.GATED or not proposal.placements, unit.key


class Placing(Sharing):
    """With a preferred topology, Pods that may be moved, and jobs in Volcano's Queues."""

    config = PLACING

    @rule(seed=SEEDS)
    def scatter(self, seed):
        rng, world = Random(seed), self.world
        for name in world.names("Node"):
            world.add(replica(self.name(rng.choice("rs")), 0, name, cpu=1, priority=rng.choice([0, 9])))
        world.add(pod(self.name("p"), {"cpu": "4"})).run(0)

    @rule()
    def replace_the_leaving(self):
        for name in [name for name in self.world.evicted if name[0] in "rs" and name in self.world.names()]:
            self.world.delete(name).add(replica(self.name(name[0]), 0, cpu=1))

    @rule(name=st.sampled_from("xy"), most=st.sampled_from("36"), kept=st.sampled_from("002"), is_open=st.booleans())
    def set_queue(self, name, most, kept, is_open):
        terms = {"capability": {"cpu": most}, "guarantee": {"resource": {"cpu": kept}}}
        self.world.add(queue(name, "Open" if is_open else "Closed", **terms))

    @rule(seed=SEEDS)
    def create_volcano_job(self, seed):
        rng, name = Random(seed), self.name("v")
        group = volcano_group(name, 2, "third", queue=rng.choice(["x", "y", ""]), minTaskMember={"a": 1, "b": 1})
        tasks = (volcano_pods(name, rng.randint(1, 2), 0, task, cpu=1, namespace="third") for task in "ab")
        made = [group, *(each for pods in tasks for each in pods)]
        self.world.add(*rng.sample(made, len(made)))

    def teardown(self):
        self.world.come_to_rest()
        while moves_of(self.world.cluster).under_way:  # The places of Pods that nobody has made again lapse.
            self.world.advance(400, 0).come_to_rest()
        super().teardown()


TestScheduling, TestSharing, TestPlacing = Scheduling.TestCase, Sharing.TestCase, Placing.TestCase
TestScheduling.settings = TestSharing.settings = settings(
    max_examples=250, stateful_step_count=40, deadline=None, derandomize=True, database=None
)
TestLeavingPlacements = LeavingPlacements.TestCase
TestPlacing.settings = TestLeavingPlacements.settings = settings(TestSharing.settings, max_examples=120)
