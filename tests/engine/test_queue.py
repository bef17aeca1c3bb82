import pytest

from scheduler.engine.work import Bind, SetStatus
from scheduler.framework.failure import Failure
from tests.harness import World, node, pod
from tests.shapes import ZONE, apart, near, spread, term, with_port

BIG = {"cpu": "4"}


def binds(work):
    return [each for each in work if isinstance(each, Bind)]


def test_pods_go_by_priority_and_then_in_order_and_other_schedulers_pods_stay():
    pods = pod("a"), pod("b", priority=5), pod("c"), pod("foreign", schedulerName="other")
    assert [work.binding.pod.name for work in World(node("n"), *pods).steps()] == ["b", "a", "c"]


def test_a_gated_pod_waits_in_silence_for_its_last_gate():
    world = World(node("n"), pod("p", schedulingGates=[{"name": "a"}, {"name": "b"}]))
    assert world.patch("p", {"spec": {"schedulingGates": [{"name": "b"}]}}).steps() == []
    assert world.patch("p", {"spec": {"schedulingGates": None}}).run().node_of("p") == "n"


OLD = pod("old", BIG, {"app": "web"}, nodeName="n")
WAKES = {
    "a new node": ([node("n"), OLD], pod("p", BIG), lambda w: w.add(node("m"))),
    "a node grows": ([node("n"), OLD], pod("p", BIG), lambda w: w.add(node("n", {"cpu": "8"}))),
    "a Pod goes": ([node("n"), OLD], pod("p", BIG), lambda w: w.delete("old")),
    "a Pod ends": ([node("n"), OLD], pod("p", BIG), lambda w: w.patch("old", {"status": {"phase": "Failed"}})),
    "an uncordon": ([node("n", unschedulable=True)], pod("p"), lambda w: w.add(node("n"))),
    "a taint goes": ([node("n", taints=[{"key": "t", "effect": "NoSchedule"}])], pod("p"), lambda w: w.add(node("n"))),
    "a label comes": ([node("n")], pod("p", nodeSelector={"a": "b"}), lambda w: w.add(node("n", labels={"a": "b"}))),
    "a port frees": (
        [node("n"), with_port(pod("o", nodeName="n"), 1)],
        with_port(pod("p"), 1),
        lambda w: w.delete("o"),
    ),
    "a peer comes": (
        [node("n")],
        pod("p", affinity=near(term("web"))),
        lambda w: w.add(pod("q", labels={"app": "web"})),
    ),
    "a foe is relabelled": (
        [node("n"), OLD],
        pod("p", affinity=apart(term("web"))),
        lambda w: w.patch("old", {"metadata": {"labels": {"app": "db"}}}),
    ),
    "an empty zone goes": (
        [node("n", labels={ZONE: "a"}), node("m", labels={ZONE: "b"}, unschedulable=True), OLD],
        pod("p", labels={"app": "web"}, topologySpreadConstraints=spread("web")),
        lambda w: w.delete("m", "Node"),
    ),
}


@pytest.mark.parametrize(("objects", "waiting", "change"), WAKES.values(), ids=WAKES)
def test_a_change_that_helps_wakes_the_pod_at_once(objects, waiting, change):
    world = World(*objects, waiting).run()
    assert world.node_of("p") is None
    assert change(world).run().node_of("p")


def test_a_heartbeat_and_room_that_is_too_small_wake_nobody():
    world = World(node("n"), OLD, pod("tiny", nodeName="n"), pod("p", BIG)).run()
    assert world.add(node("n")).delete("tiny").steps() == []


def test_a_failed_binding_gives_its_room_to_another_and_backs_off():
    world = World(node("n"), pod("a", BIG), pod("b", BIG))
    (work,) = binds(world.steps())
    world.engine.failed(work, Failure("refused"))
    report, second = world.steps()
    assert isinstance(report, SetStatus) and report.reason == "SchedulerError" and second.binding.pod.name == "b"
    assert world.engine.next_due() == world.clock.now() + 1


def test_a_change_during_an_attempt_is_not_lost():
    world = World(node("n"), pod("p"))
    (work,) = world.steps()
    world.add(node("n", labels={"new": "label"}))
    world.engine.failed(work, Failure("no", "extender", is_error=False))
    world.clock.elapsed += 1
    assert binds(world.steps())


def test_an_assumed_pod_never_expires_and_one_that_cannot_be_read_costs_only_itself():
    world = World(node("n"), pod("a", BIG), pod("odd", {"cpu": "many"}))
    work = world.steps()
    assert "cannot be read" in next(each.message for each in work if isinstance(each, SetStatus))
    world.clock.elapsed += 10**6
    assert not binds(world.add(pod("b", BIG)).steps())
