"""When a Unit moves between the queues, and what the metrics say of that."""

from collections import Counter

import pytest
from structlog.testing import capture_logs

from scheduler.engine.heap import UnitHeap
from scheduler.engine.queued import Place, Queued
from scheduler.framework.failure import Failure
from scheduler.framework.proposal import Watch
from scheduler.sdk import NODE, POD, Action, Hint, Plugin, Status
from tests.batch.scenes import CONFIG, gang, members
from tests.harness import World, node, pod

BIG, GATE = {"cpu": "4"}, [{"name": "wait"}]
FULL = [node("n"), pod("old", BIG, nodeName="n")]


def moves(world):
    """Since the last call."""
    found = +Counter(world.engine.stats.queue_incoming)
    world.engine.stats.queue_incoming.clear()
    return found


def sizes(world):
    return +Counter(world.engine.queue.sizes())


def enabling(plugin):
    enabled = [{"name": plugin.name}]
    sort = {"queueSort": {"disabled": [{"name": "PrioritySort"}]}} if plugin.overrides("order") else {}
    return {"plugins": [plugin], "config": {"profiles": [{"plugins": {"multiPoint": {"enabled": enabled}, **sort}}]}}


def test_a_pod_that_does_not_fit_goes_round_the_queues():
    world = World(*FULL, pod("p", BIG))
    assert (moves(world), sizes(world)) == ({("active", "UnschedulablePodAdd"): 1}, {"active": 1})
    assert world.engine.next_due() == world.clock.now()
    assert (moves(world.run()), sizes(world)) == (
        {("unschedulable", "ScheduleAttemptFailure"): 1},
        {"unschedulable": 1},
    )
    assert world.delete("old").engine.next_due() == world.clock.now()
    assert moves(world.run()) == {("backoff", "AssignedPodDelete"): 1, ("active", "PopFromBackoffQ"): 1}
    assert sizes(world) == {}
    assert world.engine.next_due() is None


def test_an_error_backs_off_for_twice_as_long_each_time_and_does_not_hurry():
    world = World(node("n"), pod("p"))
    for seconds in 1, 2, 4, 8, 10, 10:
        work = world.steps()[-1]
        moves(world), world.engine.failed(work, Failure("refused"))
        assert moves(world) == {("backoff", "ScheduleAttemptFailure"): 1}
        world.clock.elapsed += seconds - 0.5
        assert len(world.steps()) == 1 and world.engine.next_due() == world.clock.now() + 0.5
        world.clock.elapsed += 0.5
    assert moves(world.run()) == {("active", "BackoffComplete"): 1}


def test_pods_of_one_priority_take_turns():
    world = World(node("n"), pod("a", BIG), pod("b", BIG))
    first = world.engine.queue.pop()
    world.engine.queue.retry(first, 0)
    assert [world.engine.queue.pop().lead.name for _ in "ba"] == ["b", "a"]


def test_a_parked_pod_is_retried_after_five_minutes_whatever_its_hints_say():
    world = World(*FULL, pod("p", BIG)).run()
    assert moves(world) and world.engine.next_due() == world.clock.now() + 300
    assert not any(moves(world.advance(30)) for _ in range(9))
    again = {("active", "UnschedulableTimeout"): 1, ("unschedulable", "ScheduleAttemptFailure"): 1}
    assert moves(world.advance(30)) == again


def test_a_gated_pod_is_counted_as_such_and_its_wait_is_not_the_schedulers():
    world = World(node("n"), pod("p", schedulingGates=GATE))
    assert (moves(world), sizes(world)) == ({("unschedulable", "UnschedulablePodAdd"): 1}, {"gated": 1})
    assert not moves(world.add(node("m")).advance(100))
    assert moves(world.patch("p", {"spec": {"schedulingGates": None}})) == {("active", "UnschedulablePodUpdate"): 1}
    assert world.run().engine.records.recent[-1].total_seconds == 0
    timed = world.engine.stats.extension_point_seconds
    counts = {key[2]: sum(each.counts) for key, each in timed.items() if key[1] == "PreEnqueue"}
    assert counts == {"UnschedulableAndUnresolvable": 1, "Success": 1}


def test_the_metrics_count_the_pods_of_a_gang():
    world = World(*FULL, *gang("g", [1, 1, 1]), config=CONFIG)
    assert moves(world) == {("active", "UnschedulablePodAdd"): 3}
    assert moves(world.run()) == {("active", "PodGroupChange"): 3, ("unschedulable", "ScheduleAttemptFailure"): 3}
    assert sizes(world) == {"unschedulable": 3}
    assert world.engine.queue.parking.pods_by_plugin() == {
        ("berth", "NodeResourcesFit"): 3,
        ("berth", "Coscheduling"): 3,
    }
    assert moves(world.delete("old").run()) == {("active", "AssignedPodDelete"): 3}


def test_freed_room_wakes_pods_in_order_and_only_while_it_is_free():
    waiting = [pod(f"p{i}", {"cpu": str(3 + i % 2)}, priority=-abs(i - 5)) for i in range(9)]
    world = World(node("n"), pod("old", BIG, nodeName="n", priority=1), *waiting).advance(0).advance(11)
    moves(world)
    assert moves(world.delete("old").run()) == {("active", "AssignedPodDelete"): 1}
    assert (world.node_of("p5"), sizes(world)) == ("n", {"unschedulable": 8})
    assert world.delete("p5").run().node_of("p4") == "n"


@pytest.mark.parametrize(
    "metadata", [{"labels": {"scheduling.x-k8s.io/pod-group": None}}, {"deletionTimestamp": "2026-01-01T00:00:00Z"}]
)
def test_a_member_that_leaves_its_gang_is_queued_by_itself(metadata):
    world = World(*FULL, *gang("g", [1, 1, 1]), config=CONFIG).run()
    assert moves(world) and moves(world.patch("g0", {"metadata": metadata})) == {
        ("active", "UnschedulablePodUpdate"): 1
    }
    assert "waits for more of them to be created" in world.run().messages["g1"]


def test_a_pending_pod_that_is_labelled_joins_the_gang():
    group, first, second = gang("g", [3, 3])
    world = World(
        *FULL,
        node("m"),
        group,
        first,
        pod("g1", {"cpu": "3"}, nodeSelector={"kubernetes.io/hostname": "n"}),
        config=CONFIG,
    )
    assert "needs 2 Pod(s), and 1 fit" in world.run().patch("g1", {"metadata": second["metadata"]}).run().messages["g1"]
    assert (world.delete("old").run().node_of("g0"), world.node_of("g1")) == ("m", "n")


def test_a_gang_is_as_old_as_its_oldest_member():
    group, first, second = gang("g", [2, 2])
    world = World(*FULL, group, first, config=CONFIG).advance(1).add(pod("plain", BIG)).advance(1).add(second).run()
    assert world.delete("old").advance(20).node_of("g1") == "n" and world.node_of("plain") is None


def test_after_a_failed_binding_the_whole_gang_backs_off():
    world = World(node("n"), *gang("g", [1, 1]), config=CONFIG)
    for work in world.steps():
        world.engine.failed(work, Failure("refused"))
    assert not world.add(*members("g", [1], first=2)).advance(0.9).cluster.pods
    assert len(world.advance(0.1).cluster.pods) == 3


def test_a_nominee_is_woken_by_changes_on_its_own_node_alone():
    olds = [pod(f"on-{name}", BIG, nodeName=name) for name in "ab"]
    world = World(node("a"), node("b"), *olds, pod("p", BIG, priority=9))
    home = world.run().objects["Pod", "p"]["status"]["nominatedNodeName"]
    other = "b" if home == "a" else "a"
    world.advance(20), moves(world)
    for name, expected in (other, False), (home, True):
        assert bool(moves(world.patch(name, {"metadata": {"labels": {"new": "label"}}}, "Node"))) == expected
        world.advance(20), moves(world)
        assert bool(moves(world.patch(f"on-{name}", {"metadata": {"labels": {"new": "label"}}}))) == expected
        world.advance(20), moves(world)


def test_a_preemptor_is_not_retried_until_its_evictions_have_ended():
    world = World(*FULL, pod("p", BIG, priority=9))
    _, evict = world.steps()
    assert moves(world) and world.delete("old").steps() == [] and sizes(world) == {}
    world.engine.evicted(evict)
    assert moves(world) == {("backoff", "PreemptionDone"): 1} and world.run().node_of("p") == "n"


class Picky(Plugin):
    verdict = False

    def pre_filter(self, state, pod):
        return Status.unresolvable("not now")

    def hints(self):
        return [Hint(POD, Action.ADD, self.helps), Hint(NODE, Action.DELETE)]

    def helps(self, pod, old, new):
        self.asked.append((pod.name, old, new.name))
        return bool(1 / 0 if self.verdict is None else self.verdict)


@pytest.mark.parametrize(
    ("verdict", "label", "woken"), [(False, "QueueSkip", 0), (True, "Queue", 3), (None, "Error", 3)]
)
def test_a_hint_is_asked_once_for_pods_of_one_shape_and_one_that_fails_wakes_them(verdict, label, woken):
    world = World(node("n"), *(pod(f"p{i}") for i in range(3)), **enabling(Picky)).run()
    plugin = world.engine.profiles["berth"].plugins["Picky"]
    plugin.asked, plugin.verdict = [], verdict
    assert world.engine.queue.parking.pods_by_plugin() == {("berth", "Picky"): 3}
    with capture_logs() as logged:
        world.add(pod("new", nodeName="n"))
    assert (plugin.asked, sizes(world)["backoff"]) == ([("p0", None, "new")], woken)
    ((labels, seconds),) = world.engine.stats.hint_seconds.items()
    assert (labels, sum(seconds.counts)) == (("Picky", "AssignedPodAdd", label), 1)
    failure = {"event": "A queueing hint failed, so the Pod is retried", "plugin": "Picky", "pod": "default/p0"}
    assert logged == [failure | {"error": "ZeroDivisionError('division by zero')", "log_level": "error"}] * (
        verdict is None
    )


def test_a_plugin_wakes_only_its_own_pods_and_only_for_the_changes_that_it_names():
    world = World(node("n"), node("m"), pod("p"), **enabling(Picky)).run()
    moves(world), world.engine.wake("NodeResourcesFit")
    assert not moves(world.patch("n", {"metadata": {"labels": {"new": "label"}}}, "Node"))
    assert moves(world.delete("m", "Node")) == {("backoff", "NodeDelete"): 1}
    moves(world.run()), world.engine.wake("Picky")
    assert moves(world) == {("backoff", "ForceActivate"): 1}


@pytest.mark.parametrize(
    ("change", "place"),
    [
        (lambda world: world.engine.wake("Picky"), "backoff"),
        (lambda world: world.engine.wake("Picky", lambda pod: True), "backoff"),
        (lambda world: world.add(node("new")), "backoff"),
        (lambda world: world.delete("m", "Node"), "backoff"),
        (lambda world: world.patch("p", {"metadata": {"labels": {"new": "label"}}}), "backoff"),
        (lambda world: world.patch("m", {"metadata": {"labels": {"new": "label"}}}, "Node"), "unschedulable"),
        (lambda world: world.engine.wake("NodePorts"), "unschedulable"),
    ],
)
def test_a_change_that_comes_during_an_attempt_keeps_the_unit_from_parking(change, place):
    world = World(node("n"), node("m"), pod("p"), **enabling(Picky))
    unit = world.engine.queue.pop()
    moves(world), change(world)
    world.engine.queue.park(unit, [Watch(unit.lead, frozenset(["Picky"]))], ["Picky"], 1, may_hurry=True)
    assert moves(world) == {(place, "ScheduleAttemptFailure"): 1}


@pytest.mark.parametrize(("hook", "point"), [("pre_enqueue", "PreEnqueue"), ("order", "QueueSort")])
def test_a_plugin_that_fails_as_a_pod_is_queued_fails_that_pod_until_it_works(hook, point):
    failures = [RuntimeError("broken")]

    def answer(self, unit):
        if failures:
            raise failures.pop()
        return (0,) if hook == "order" else None

    world = World(node("n"), pod("p"), **enabling(type("Flaky", (Plugin,), {hook: answer}))).run()
    assert world.messages["p"] == f'running {point} plugin "Flaky": RuntimeError: broken'
    assert world.advance(1).node_of("p") == "n"


def test_a_standby_that_pops_nothing_does_not_pile_up_stale_items():
    heap, units = UnitHeap(), [Queued({}) for _ in range(100)]
    for ticket in range(1000):
        (unit := units[ticket % 100]).ticket = ticket
        heap.push(-(ticket % 100), unit)
        assert len(heap.items) <= 2 * 100 + 64
    assert heap.first() is units[-1] and len(heap.units()) == 100


@pytest.mark.parametrize(
    ("damage", "name"),
    [
        ({"place": Place.BACKOFF}, "the active queue"),
        ({"ticket": -1}, "the active queue"),
        ({"evicting": 1}, "the evictions of default/p"),
    ],
)
def test_validate_names_a_unit_that_is_out_of_place(damage, name):
    queue = World(pod("p")).engine.queue
    for field, value in damage.items():
        setattr(next(iter(queue.members.values())).unit, field, value)
    with pytest.raises(AssertionError, match=f"^{name}$"):
        queue.validate()


def test_a_member_that_leaves_its_gang_keeps_its_age():
    world = World(*FULL, *gang("g", [4, 4]), config=CONFIG).advance(1).add(pod("younger", BIG))
    world.patch("g1", {"metadata": {"labels": {"scheduling.x-k8s.io/pod-group": None}}})
    assert world.delete("old").run().node_of("g1") == "n"


@pytest.mark.parametrize(("rest", "place"), [(0, "active"), (0.5, "backoff")])
def test_an_attempt_that_goes_on_keeps_its_turn_and_does_not_hurry_through_its_rest(rest, place):
    world = World(pod("first"), pod("second"))
    queue = world.engine.queue
    queue.resume(unit := queue.pop(), after=rest)
    assert unit.place == place
    if rest:
        assert queue.pop().lead.name == "second" and queue.pop() is None
        world.clock.elapsed += rest
    assert queue.pop() is unit


def test_a_preemptor_whose_victims_have_left_goes_before_those_that_have_yet_to_preempt():
    full = [each for name in "ab" for each in (node(name), pod(f"low-{name}", {"cpu": "4"}, nodeName=name))]
    world = World(*full, *(pod(name, {"cpu": "4"}, priority=9) for name in ("first", "second")))
    world.engine.step()
    queue = world.engine.queue
    first, second = (next(m.unit for m in queue.members.values() if m.pod.name == name) for name in ("first", "second"))
    assert first.evicting and first.goes_before(second)
