"""What happens to a decision while the cluster moves on under a call."""

import itertools
import random

import pytest

from scheduler.extenders import service
from scheduler.extenders.extender import MOST_ROUNDS
from scheduler.framework.decide import decide
from scheduler.framework.state import CycleState
from scheduler.objects.node import NODE
from scheduler.objects.pod_schema import POD
from scheduler.sandbox.builders import node, pod
from tests.extenders.server import evicting
from tests.placement.test_defragment import AT_ONCE, scattered
from tests.shapes import GPU
from tests.sharing.cluster import config, job

CARD, OTHER = "example.com/card", "example.com/other"


def all_pass(call):
    return call.passing(*call.nodes) if call.verb == "filter" else []


def meanwhile(driver, change, times=1):
    """Makes `change()` after each of the next calls, before the decision is made afresh."""
    fetched, left = driver.engine.fetched, iter(range(times))

    def change_first(work):
        if next(left, None) is not None:
            change()
        fetched(work)

    driver.engine.fetched = change_first


async def test_pods_are_seen_one_at_a_time_in_the_order_of_the_queue(drive, serve):
    server = serve(all_pass)
    driver = drive(server.section("filter", "prioritize"))
    driver.put(node("a"), node("b"), pod("p0"), pod("p1"), pod("p2"))
    await driver.until(lambda: driver.engine.queue.sizes()["active"] == 0)
    driver.put(pod("urgent", priority=9))
    await driver.outcome("p2")
    expected = itertools.product(["p0", "urgent", "p1", "p2"], ["filter", "prioritize"])
    assert [(call.pod, call.verb) for call in server.calls] == list(expected)


async def test_a_pod_that_waited_is_asked_about_the_nodes_that_are_left(drive, serve):
    server = serve(lambda call: call.passing(call.nodes[0]))
    driver = drive(server.section("filter"))
    driver.put(node("a"), node("b"), pod("p", {"cpu": "4"}), pod("q", {"cpu": "4"}))
    assert await driver.outcome("q") == "b"
    assert [call.nodes for call in server.calls] == [["a", "b"], ["b"]]


async def test_the_extender_is_asked_again_when_its_choice_has_filled_up(drive, serve):
    driver = drive(serve(lambda call: call.passing(call.nodes[0])).section("filter"))
    driver.put(node("a"), node("b"), pod("p", {"cpu": "4"}))
    meanwhile(driver, lambda: driver.put(pod("squatter", {"cpu": "4"}, nodeName="a")))
    assert await driver.outcome("p") == "b"


async def test_endless_new_nodes_neither_stall_a_pod_nor_get_it_unasked(drive, serve):
    server, names = serve(lambda call: call.passing("a")), (f"new{i}" for i in itertools.count())
    driver = drive(server.section("filter"))
    driver.put(node("a", taints=[{"key": "k", "effect": "PreferNoSchedule"}]), pod("p"))
    meanwhile(driver, lambda: driver.put(node(next(names))), times=100)
    assert await driver.outcome("p") == "a"
    assert len(server.calls) == MOST_ROUNDS


async def test_approval_does_not_pass_to_another_node_of_the_same_name(drive, serve):
    driver, uids = drive(serve(all_pass).section("filter")), itertools.count()
    driver.put(node("a"), pod("p"))
    meanwhile(driver, lambda: driver.put(node("a") | {"metadata": {"name": "a", "uid": str(next(uids))}}), times=100)
    assert "the nodes kept changing" in await driver.outcome("p")


async def test_an_extender_may_label_the_pod_at_every_call(drive, serve):
    server = serve(lambda call: [{"Host": "b", "Score": 9}] if call.verb == "prioritize" else all_pass(call))
    stamps = itertools.count()
    driver = drive(server.section("filter", "prioritize"))
    driver.put(node("a"), node("b"), pod("p"))
    meanwhile(driver, lambda: driver.put(pod("p", labels={"seen": str(next(stamps))})), times=100)
    assert await driver.outcome("p") == "b"
    assert [call.verb for call in server.calls] == ["filter", "prioritize"]


@pytest.mark.parametrize(("passes", "asked"), [("a", [["a"]]), ("b", [["a"], ["a", "b"]])])
async def test_a_nominated_node_is_asked_about_first(drive, serve, passes, asked):
    server = serve(lambda call: call.passing(*({passes} & set(call.nodes))))
    driver = drive(server.section("filter"))
    driver.put(node("a"), node("b"), pod("p") | {"status": {"nominatedNodeName": "a"}})
    assert await driver.outcome("p") == passes
    assert [call.nodes for call in server.calls] == asked


@pytest.mark.parametrize("ending", ["deleted", "terminating", "bound"])
async def test_a_pod_that_leaves_during_its_call_gives_up_its_turn(drive, serve, ending):
    driver = drive(serve(all_pass).section("filter"))
    driver.put(node("a"), pod("p"), pod("q"))
    leaving = pod("p") | {"metadata": pod("p")["metadata"] | {"deletionTimestamp": "2025-01-01T00:00:00Z"}}
    changes = {
        "deleted": lambda: driver.engine.delete(POD, "p"),
        "terminating": lambda: driver.put(leaving),
        "bound": lambda: driver.land("p", "a"),
    }
    meanwhile(driver, changes[ending])
    assert await driver.outcome("q") == "a"
    assert "p" not in driver.nodes


async def test_a_hung_extender_does_not_hold_up_the_pods_of_others(drive, serve):
    hung, sound, general = serve(lambda call: hung.released.wait() and {}), serve(all_pass), serve(all_pass)
    driver = drive(
        general.section("filter"),
        hung.section("filter", manages=CARD, httpTimeout="5m"),
        sound.section("filter", manages=OTHER),
    )
    driver.put(node("a"), pod("stuck", {CARD: "1"}), pod("both", {CARD: "1", OTHER: "1"}))
    await driver.until(lambda: hung.calls)
    driver.put(pod("other", {OTHER: "1"}), pod("plain"))
    assert [await driver.outcome(name) for name in ("other", "plain")] == ["a", "a"]


async def test_a_rejected_pod_is_retried_with_no_change_in_the_cluster(drive, serve, monkeypatch):
    monkeypatch.setattr(service, "RETRY_SECONDS", 0.05)
    server = serve(lambda call: call.passing(FailedNodes={"a": "no seat"}))
    driver = drive(server.section("filter"), podInitialBackoffSeconds=1)
    driver.put(node("a"), pod("p"))
    assert (await driver.outcome("p")).startswith("0/1 nodes are available: 1 no seat.")
    server.answer = all_pass
    await driver.until(lambda: driver.nodes)


async def test_victims_that_the_extender_has_not_seen_are_not_evicted(drive, serve):
    server = serve(lambda call: {} if "precious" in call.victims["a"] else evicting(call.victims))
    driver = drive(server.section("preempt"))
    driver.put(node("a"), pod("cheap", {"cpu": "2"}, nodeName="a"), pod("p", {"cpu": "4"}, priority=9))
    meanwhile(driver, lambda: driver.put(pod("precious", {"cpu": "2"}, nodeName="a")))
    await driver.outcome("p")
    assert (len(server.calls), driver.evicted) == (2, [])


@pytest.mark.parametrize(("answer", "cause"), [({}, "no candidate node for preemption"), (500, "500")])
async def test_an_extender_that_approves_nothing_or_fails_keeps_every_victim(drive, serve, answer, cause):
    driver = drive(serve(lambda call: answer).section("preempt"))
    driver.put(node("a"), pod("low", {"cpu": "4"}, nodeName="a"), pod("p", {"cpu": "4"}, priority=9))
    assert cause in (await driver.outcome("p")).partition(" preemption: ")[2] and not driver.evicted


async def test_preemption_among_more_nodes_than_are_candidates_takes_one_call(drive, serve):
    server = serve(lambda call: evicting(call.victims))
    driver = drive(server.section("preempt"))
    for i in range(300):
        driver.put(node(f"n{i}"), pod(f"low{i}", {"cpu": "4"}, nodeName=f"n{i}"))
    driver.put(pod("p", {"cpu": "4"}, priority=9))
    await driver.until(lambda: driver.evicted)
    assert len(server.calls) == 1


async def test_a_what_if_calls_no_extender(drive, serve):
    server = serve(lambda call: {})
    driver = drive(server.section("filter", "prioritize"))
    driver.put(node("a"), node("b"), pod("p"))
    entry = driver.engine.queue.members["p"]
    assert decide(entry.profile, CycleState(), entry.pod).placed
    assert not server.calls


@pytest.mark.parametrize("seed", range(5))
async def test_under_churn_each_pod_lands_where_its_latest_reply_allowed(drive, serve, seed):
    rng, theirs, allowed, serials = random.Random(seed), random.Random(seed), {}, itertools.count()

    def answer(call):
        if call.verb == "prioritize":
            return [{"Host": name, "Score": theirs.randint(0, 10)} for name in call.nodes]
        allowed[call.pod] = theirs.sample(call.nodes, (len(call.nodes) + 1) // 2)
        return call.passing(*allowed[call.pod])

    def churn():
        nodes = sorted(driver.engine.cluster.node_by_uid)
        if len(nodes) > 3 and rng.random() < 0.4:
            driver.engine.delete(NODE, rng.choice(nodes))
        if rng.random() < 0.5:
            driver.put(node(f"n{next(serials)}"))

    driver = drive(serve(answer).section("filter", "prioritize"))
    driver.put(*(node(f"n{next(serials)}") for _ in range(10)), *(pod(f"p{i}", {"cpu": "2"}) for i in range(20)))
    meanwhile(driver, churn, times=10_000)
    await driver.until(lambda: len(driver.nodes.keys() | driver.messages.keys()) == 20)
    assert len(driver.nodes) > 10
    assert all(node_name in allowed[name] for name, node_name in driver.nodes.items())


@pytest.mark.parametrize("managed", [{}, {"managedResources": [{"name": GPU}]}])
@pytest.mark.parametrize("has_a_place", [True, False])
async def test_it_is_asked_about_the_replacement_of_a_pod_that_would_move(drive, serve, managed, has_a_place):
    server = serve(lambda call: call.passing(*(call.nodes if has_a_place or call.pod != "a" else ())))
    driver = drive(server.section("filter") | managed, **config(["Defragment"], Defragment=AT_ONCE))
    driver.put(*scattered(), job("whole", 8))
    assert ("to move out of its way" in await driver.outcome("whole")) == has_a_place
    (asked,) = [call for call in server.calls if call.pod == "a"]
    assert (asked.nodes, "nodeName" in asked.body["Pod"]["spec"]) == (["n1"], False)
