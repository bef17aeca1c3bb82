"""No node is overcommitted and no room leaks, whatever the API server does."""

import asyncio
import random
from dataclasses import replace

import pytest

from scheduler.framework.plugin import Plugin
from scheduler.sandbox import builders
from tests.daemon.conftest import QUICK_WATCHES, SLOTS
from tests.kube.fake_server import HANG, LOSE_REPLY, RESET, failure, too_many_requests


def crowd(stage, nodes=5):
    stage.add_nodes(nodes)
    stage.add_pods(nodes * SLOTS + 3)


def on_bindings(stage, fate):
    stage.server.fault = lambda call: fate(call) if call.verb == "bind" else None


@pytest.mark.parametrize(
    "fate",
    [lambda: failure(500), too_many_requests, lambda: RESET, lambda: LOSE_REPLY],
    ids=["500", "429", "reset", "lost"],
)
async def test_failing_bindings_fill_the_cluster_exactly_with_no_word_from_the_watch(stage, fate):
    rng = random.Random(0)
    on_bindings(stage, lambda _: fate() if rng.random() < 0.4 else None)
    stage.server.muted.add("pods")
    crowd(stage)
    daemon = stage.start()
    await stage.until_full()
    await stage.until(lambda: len(stage.events("Scheduled")) == 5 * SLOTS)
    assumed = {pod.name: pod.node_name for pod in daemon.engine.cluster.pods.values()}
    assert assumed == {name: stage.node_of(name) for name in stage.server.objects["pods"] if stage.node_of(name)}


async def test_a_binding_waits_for_as_long_as_retry_after_says(stage):
    now, times = asyncio.get_running_loop().time, []
    on_bindings(stage, lambda _: times.append(now()) or (too_many_requests(1) if len(times) == 1 else None))
    stage.add_nodes(1)
    stage.add_pod("web")
    stage.start()
    await stage.until(lambda: stage.node_of("web"))
    assert times[1] - times[0] > 0.99


async def test_a_refused_binding_says_why_and_gives_its_room_to_another_pod(stage):
    on_bindings(stage, lambda call: failure(403, "denied by policy") if call.name == "barred" else None)
    stage.add_nodes(1)
    stage.add_pod("barred", cpu="4")
    stage.start()
    assert "denied by policy" in await stage.until(lambda: stage.message_of("barred"))
    stage.add_pod("other", cpu="4")
    await stage.until(lambda: stage.node_of("other"))


async def test_a_refusal_does_not_free_the_room_of_an_earlier_try_that_may_still_land(stage):
    fates = iter([failure(504)])
    on_bindings(stage, lambda _: next(fates, failure(403)))
    stage.add_nodes(1)
    late = stage.add_pod("late", cpu="4")
    stage.start()
    await stage.until(lambda: len(stage.server.seen("bind")) >= 3)
    stage.add_pod("other", cpu="4")
    assert "Insufficient cpu" in await stage.until(lambda: stage.message_of("other"))
    stage.server.put("pods", {**late, "spec": {**late["spec"], "nodeName": "node-0"}})
    assert [event["regarding"]["name"] for event in await stage.until(lambda: stage.events("Scheduled"))] == ["late"]


async def test_a_binding_that_always_fails_holds_up_no_other_and_ends_with_its_pod(stage, monkeypatch):
    monkeypatch.setattr("scheduler.dispatch.live._LONG_WAIT_SECONDS", 0)
    monkeypatch.setattr("scheduler.daemon.generation._CHORE_SECONDS", 0.02)
    on_bindings(stage, lambda call: failure(500, "the webhook is down") if call.name == "stuck" else None)
    stage.add_nodes(1)
    stage.add_pod("stuck")
    stage.add_pods(3)
    daemon = stage.start()
    (event,) = await stage.until(lambda: stage.events("WaitingToBind"))
    assert event["note"].endswith("waits in Bind: the API server answered 500: the webhook is down")
    stage.server.remove("pods", "stuck")
    stage.add_pods(1)
    await stage.until_full()
    await stage.until(lambda: daemon.engine.stats.attempt_seconds.get(("berth", "error")))


async def test_a_restart_after_a_crash_fills_what_is_left(stage):
    crowd(stage, nodes=10)
    on_bindings(stage, lambda _: HANG if stage.load().total() >= 15 else None)
    daemon = stage.start()
    await stage.until(lambda: len(stage.server.seen("bind")) >= 25)
    await stage.crash(daemon)
    on_bindings(stage, lambda _: None)
    stage.start()
    await stage.until_full()


async def test_it_waits_for_a_server_that_is_down_at_the_start(stage):
    stage.server.fault = lambda _: RESET
    crowd(stage)
    daemon = stage.start()
    await stage.until(lambda: sum(call.path == "/version" for call in stage.server.calls) >= 2)
    assert "pods" in daemon.status().unsynced
    stage.server.fault = lambda _: None
    await stage.until_full()
    assert not daemon.status().unsynced


async def test_changes_that_an_expired_watch_missed_are_found_even_under_old_names(stage):
    stage.add_nodes(3)
    for i in range(SLOTS):
        stage.add_pod(f"moved-{i}", nodeName="node-0")
    stage.add_pod("first")
    stage.start()
    await stage.until(lambda: stage.node_of("first") and stage.server.seen("watch", "pods"))

    stage.server.fault = lambda _: too_many_requests()
    stage.server.cut_watches()
    stage.server.remove("pods", "first")
    stage.server.remove("nodes", "node-2")
    for i in range(SLOTS):
        stage.server.remove("pods", f"moved-{i}")
        stage.add_pod(f"moved-{i}", nodeName="node-1")
    stage.add_pods(SLOTS + 1)
    stage.server.forget_history()
    stage.server.fault = lambda _: None

    await stage.until_full()
    assert "0/2 nodes" in await stage.until(lambda: stage.message_of(f"pod-{SLOTS}"))


async def test_a_silent_watch_is_replaced_along_with_a_binding_that_hangs(stage):
    fates = iter([HANG])
    on_bindings(stage, lambda _: next(fates, None))
    stage.server.muted.add("pods")
    stage.add_nodes(1)
    stage.add_pods(1)
    stage.start(timing=replace(QUICK_WATCHES, seconds=(1, 1), grace=0.2))
    await stage.until(lambda: stage.server.seen("bind"))
    stage.add_pods(SLOTS)
    await stage.until_full()


async def test_pods_and_nodes_may_be_replaced_just_as_their_binding_arrives(stage):
    rng = random.Random(1)

    def interfere(call):
        roll, node = rng.random(), call.body["target"]["name"]
        if roll < 0.25 and not stage.node_of(call.name):
            stage.server.remove("pods", call.name)
            stage.add_pod(call.name)
        elif roll < 0.5:
            stage.server.remove("nodes", node)
            stage.server.put("nodes", builders.node(node, {"cpu": str(SLOTS)}))

    on_bindings(stage, interfere)
    crowd(stage, nodes=8)
    stage.start()
    await stage.until_full()


async def test_an_object_that_cannot_be_read_costs_only_itself(stage):
    stage.server.put("nodes", builders.node("garbled", {"cpu": "lots"}))
    stage.add_nodes(1)
    stage.add_pod("garbled", cpu="some")
    stage.add_pod("vast", cpu="1e18")
    stage.add_pod("plain")
    stage.start()
    assert await stage.until(lambda: stage.node_of("plain")) == "node-0"
    assert "some" in await stage.until(lambda: stage.message_of("garbled"))
    assert "Insufficient cpu" in await stage.until(lambda: stage.message_of("vast"))


@pytest.mark.parametrize("method", ["pre_filter", "filter", "reserve", "permit", "pre_bind"])
async def test_a_plugin_that_raises_costs_only_that_pod_and_is_named(stage, method):
    def hook(self, state, pod, *_):
        if pod.name == "cursed":
            raise KeyError("oops")

    async def awaited_hook(*args):
        hook(*args)

    stage.add_nodes(1)
    stage.add_pod("cursed")
    stage.add_pods(SLOTS)
    stage.start(plugins=[type("Faulty", (Plugin,), {method: awaited_hook if method == "pre_bind" else hook})])
    first, *_ = await stage.until(lambda: notes(stage, "cursed"))
    assert '"Faulty"' in first and first.endswith("KeyError: 'oops'")
    await stage.until_full()


def notes(stage, name):
    return [event["note"] for event in stage.events("FailedScheduling") if event["regarding"]["name"] == name]


async def test_a_failed_eviction_is_reported_and_tried_again(stage):
    fates = iter([failure(500, "etcd is busy")])
    stage.server.fault = lambda call: next(fates, None) if call.verb == "delete" else None
    stage.add_nodes(1)
    stage.add_pod("victim", cpu="4", nodeName="node-0")
    stage.add_pod("urgent", cpu="4", priority=10)
    stage.start()
    await stage.until(lambda: stage.node_of("urgent"))
    assert any("etcd is busy" in note for note in notes(stage, "urgent"))
    (event,) = await stage.until(lambda: stage.events("Preempted"))
    assert (event["regarding"]["name"], event["related"]["name"]) == ("victim", "urgent")


async def test_it_runs_without_a_kind_that_the_server_lacks_and_takes_it_up_later(stage):
    server = stage.server
    server.custom |= {"resourceclaims"}
    server.absent |= {"resourceclaims", "resourceslices", "deviceclasses"}
    stage.add_nodes(1)
    stage.add_pod("plain")
    stage.start()
    await stage.until(lambda: stage.node_of("plain"))
    assert not server.seen("watch", "resourceclaims")
    server.absent.clear()
    await stage.until(lambda: server.seen("watch", "resourceclaims"))
