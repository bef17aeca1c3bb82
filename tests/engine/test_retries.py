"""Retries that are merely due keep their rank for a moment, and then let other Pods of their priority go first."""

import pytest

from scheduler.sdk import Plugin, Status
from tests.harness import World, node, pod

FIVE_MINUTES = 300


class Closed(Plugin):
    """It keeps the Pods whose names begin with `old` out, and no change wakes them."""

    def setup(self):
        self.tried, self.seconds = [], 0

    def hints(self):
        return ()

    def pre_filter(self, state, pod):
        self.tried.append(pod.name)
        self.context.clock.elapsed += self.seconds
        return Status.unresolvable("closed") if pod.name.startswith("old") else None


def parked(*more, count=3, seconds=0.05):
    """Each attempt from now on takes so many seconds."""
    config = {"profiles": [{"plugins": {"multiPoint": {"enabled": [{"name": "Closed"}]}}}]}
    old = [pod(f"old{i}", labels={"i": str(i)}) for i in range(count)]
    world = World(node("n"), *old, *more, config=config, plugins=[Closed]).run().advance(20)
    plugin = world.engine.profiles["berth"].plugins["Closed"]
    plugin.tried, plugin.seconds = [], seconds
    return world, plugin


def test_a_new_pod_goes_before_those_that_a_plugin_wakes_one_by_one():
    world, plugin = parked()
    plugin.wake(lambda pod: True)
    world.engine.step()
    world.add(pod("new")).run()
    assert plugin.tried == ["old0", "new", "old1", "old2"]


def test_so_does_one_for_which_room_has_come_free():
    world, plugin = parked(pod("full", {"cpu": "4"}, nodeName="n"), pod("waiting", {"cpu": "4"}))
    plugin.wake(lambda pod: True)
    world.delete("full").run()
    assert plugin.tried == ["old0", "waiting", "old1", "old2"]


def test_quick_ones_keep_their_rank():
    world, plugin = parked(seconds=0.005)
    plugin.wake(lambda pod: True)
    world.add(pod("new")).run()
    assert plugin.tried == ["old0", "old1", "old2", "new"]


def test_they_never_give_way_to_a_lower_priority():
    world, plugin = parked(pod("old-low", priority=-2))
    plugin.wake(lambda pod: True)
    world.add(pod("low", priority=-1), pod("lowest", priority=-2)).run()
    assert plugin.tried == ["old0", "old1", "old2", "low", "lowest", "old-low"]


def test_those_that_a_plugin_wakes_all_at_once_keep_their_rank():
    world, plugin = parked()
    plugin.wake()
    world.add(pod("new")).run()
    assert plugin.tried == ["old0", "old1", "old2", "new"]


@pytest.mark.parametrize(("now", "later", "tried"), [("012", "2", "2"), ("02", "012", "02"), ("012", "", "")])
def test_the_test_must_hold_at_the_call_and_at_the_pods_turn(now, later, tried):
    (world, plugin), passing = parked(), [now]
    plugin.wake(lambda pod: pod.labels["i"] in passing[-1])
    passing.append(later)
    world.run()
    assert plugin.tried == [f"old{i}" for i in tried] and world.engine.next_due() > world.clock.now()


def test_either_of_two_calls_is_enough_and_both_bring_one_try():
    world, plugin = parked()
    plugin.wake(lambda pod: pod.name != "old0")
    plugin.wake(lambda pod: pod.name != "old2")
    world.run()
    assert plugin.tried == ["old0", "old1", "old2"]


def test_many_calls_keep_few_reasons():
    world, plugin = parked()
    for _ in range(99):
        plugin.wake(lambda pod: pod.name == "old1")
    assert [len(each) <= 4 for each in world.engine.queue._retries.reasons.values()] == [True]
    assert world.run() and plugin.tried == ["old1"]


def test_a_pod_that_has_been_tried_or_deleted_since_is_not_tried_for_it():
    world, plugin = parked()
    plugin.wake(lambda pod: True)
    world.patch("old2", {"metadata": {"labels": {"new": "label"}}}).delete("old0").run()
    assert plugin.tried == ["old1", "old2"]


def test_pods_that_have_been_parked_for_five_minutes_get_a_turn_each_second_of_a_long_queue():
    world, plugin = parked(seconds=0.25)
    world.clock.elapsed += FIVE_MINUTES
    world.add(*(pod(f"new{i}") for i in range(9))).run()
    assert [place for place, name in enumerate(plugin.tried) if name.startswith("old")] == [0, 4, 8]


def test_a_gated_pod_needs_no_turn():
    world, _ = parked(pod("gated", schedulingGates=[{"name": "a"}]), count=0)
    world.clock.elapsed += FIVE_MINUTES
    assert world.add(pod("new")).engine.step() and not world.engine.queue.has_units_to_wake


def test_the_engine_is_due_while_any_is_left():
    world, plugin = parked()
    plugin.wake(lambda pod: True)
    assert world.engine.next_due() == world.clock.now()
