"""No device, capacity or counter is given out twice, whatever fails, lags, is tried out or restarts."""

import asyncio
from collections import Counter
from contextlib import suppress

import msgspec
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from scheduler.cache.transaction import Transaction
from scheduler.devices.book import bookings_of
from scheduler.devices.survey import Surveys
from scheduler.framework.context import ApiFailure
from scheduler.framework.decide import decide
from scheduler.framework.failure import Failure
from scheduler.framework.state import CycleState
from scheduler.objects.devices import Allocation
from scheduler.sandbox.builders import node
from tests.devices.builders import claim, device_class, labelled, resource_slice, user
from tests.devices.rig import ALL_GATES, Rig
from tests.devices.test_plugin import MEMORY, mbps, partition, shared

PARTITIONS = {"half": 2, "other": 2, "whole": 4}
SLICES = [
    resource_slice("a", 2),
    resource_slice("b", [partition(*each) for each in PARTITIONS.items()], sharedCounters=MEMORY),
    resource_slice("rack", 1, nodeSelector=labelled("rack", "1")),
    resource_slice("link", shared(10), allNodes=True),
]
SPECS = [{}, {"count": 2}, {"capacity": mbps(4)}]
NODES = [node("a", labels={"rack": "1"}), node("b", labels={"rack": "1"}), node("c")]


class Devices(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.rig = Rig(*NODES, device_class(), *SLICES, gates=ALL_GATES)
        self.claims, self.pods, self.in_the_air = 0, 0, []

    @rule(spec=st.sampled_from(SPECS), shares=st.booleans())
    def a_pod_comes(self, spec, shares):
        if not (shares and self.claims):
            self.claims += 1
            self.rig.put(claim(f"c{self.claims}", **spec))
        self.pods += 1
        self.rig.put(user(f"p{self.pods}", f"c{self.claims}"))

    @rule()
    def pods_are_decided(self):
        self.rig.clock.elapsed += 10
        self.rig.decide()

    @precondition(lambda self: self.rig.binds)
    @rule(fate=st.sampled_from(["bound", "bound", "forgotten", "unanswered"]), which=st.integers(0, 9))
    def a_binding_ends(self, fate, which):
        def lose(method, path, body):
            if path.endswith("/status"):
                self.in_the_air.append((method, path, body))
                raise ApiFailure(0, "no answer")

        work = self.rig.binds.pop(which % len(self.rig.binds))
        if fate == "forgotten":
            self.rig.engine.failed(work, Failure("called off"))
            return
        self.rig.before_write = lose if fate == "unanswered" else lambda *_: None
        asyncio.run(self.rig.finish(work))
        self.rig.before_write = lambda *_: None

    @precondition(lambda self: self.in_the_air)
    @rule()
    def a_lost_write_arrives(self):
        with suppress(ApiFailure):
            self.rig.serve(*self.in_the_air.pop())

    @precondition(lambda self: self.claims)
    @rule(which=st.integers(0, 99))
    def a_claim_is_released(self, which):
        self.rig.patch("ResourceClaim", f"c{which % self.claims + 1}", {"status": None})

    @rule(again=st.sampled_from(SLICES + NODES))
    def an_object_is_made_again(self, again):
        self.rig.delete(again["kind"], again["metadata"]["name"])
        self.rig.put(again)

    @rule(lagging=st.booleans())
    def the_watch_lags_or_catches_up(self, lagging):
        self.rig.catch_up()
        self.rig.lagging = lagging

    @rule()
    def the_scheduler_restarts(self):
        self.in_the_air.clear()
        self.rig.restart()

    @rule()
    def the_waiting_pods_are_tried_out(self):
        engine = self.rig.engine
        with Transaction(engine.cluster) as transaction:
            for entry in engine.queue.members.values():
                if entry.pod.uid not in engine.cluster.pods:
                    placed = decide(entry.profile, CycleState(), entry.pod).placed
                    if placed is not None:
                        transaction.place(placed)
            self.nothing_is_given_twice()

    @invariant()
    def nothing_is_given_twice(self):
        written = [
            (c["metadata"]["name"], c.get("status", {}).get("allocation")) for c in self.rig.all("ResourceClaim")
        ]
        given = [(name, msgspec.convert(allocation, Allocation)) for name, allocation in written if allocation]
        for assumed in self.rig.engine.cluster.pods.values():
            given += [(each.claim.metadata.name, each.allocation) for each in bookings_of(assumed) if each.is_new]
        results = {
            (name, r.pool, r.device, r.share_id): r for name, each in given for r in each.devices.results
        }.values()
        assert all(n == 1 for n in Counter((r.pool, r.device) for r in results if r.pool != "link").values())
        assert sum(int(r.consumed_capacity["mbps"]) for r in results if r.pool == "link") <= 10
        assert sum(PARTITIONS[r.device] for r in results if r.pool == "b") <= 4

    @invariant()
    def what_is_kept_up_equals_what_is_worked_out_afresh(self):
        engine = self.rig.engine
        engine.validate()
        plugin, rows = engine.profiles["berth"].plugins["DynamicResources"], engine.cluster.all_rows
        afresh = Surveys(plugin._inventory, engine.cluster, 10_000)
        for each in list(plugin._book.claims.values())[-3:]:
            kept, new = (s.of([each]).codes(rows, lambda: True).tolist() for s in (plugin._surveys, afresh))
            assert kept == new


TestDevices = Devices.TestCase
TestDevices.settings = settings(derandomize=True, max_examples=60, stateful_step_count=40, deadline=None)
