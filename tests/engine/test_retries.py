"""A retry that is merely due lets every Pod that is ready go first."""

import pytest

from scheduler.sdk import Plugin, Status
from tests.harness import World, node, pod

FIVE_MINUTES = 300


class Closed(Plugin):
    """It keeps the Pods whose names begin with `old` out, and no change wakes them."""

    def setup(self):
        self.tried = []

    def hints(self):
        return ()

    def pre_filter(self, state, pod):
        self.tried.append(pod.name)
        return Status.unresolvable("closed") if pod.name.startswith("old") else None


def parked(*more):
    config = {"profiles": [{"plugins": {"multiPoint": {"enabled": [{"name": "Closed"}]}}}]}
    old = [pod(f"old{i}", labels={"i": str(i)}, priority=9 - i) for i in range(3)]
    world = World(node("n"), *old, *more, config=config, plugins=[Closed]).run().advance(20)
    plugin = world.engine.profiles["berth"].plugins["Closed"]
    plugin.tried.clear()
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
    assert plugin.tried == ["waiting", "old0", "old1", "old2"]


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


def test_a_pod_that_has_been_tried_or_deleted_since_is_not_tried_for_it():
    world, plugin = parked()
    plugin.wake(lambda pod: True)
    world.patch("old2", {"metadata": {"labels": {"new": "label"}}}).delete("old0").run()
    assert plugin.tried == ["old2", "old1"]


@pytest.mark.parametrize(("late", "place"), [(0, 3), (29, 3), (30, 0)])
def test_pods_that_have_been_parked_for_five_minutes_give_way_for_half_a_minute(late, place):
    world, plugin = parked()
    world.add(pod("new0"), pod("new1"), pod("new2")).advance(FIVE_MINUTES - 20 + late)
    assert plugin.tried.index("old0") == place and len(plugin.tried) == 6


def test_the_engine_is_due_while_any_is_left():
    world, plugin = parked()
    plugin.wake(lambda pod: True)
    assert world.engine.next_due() == world.clock.now()
