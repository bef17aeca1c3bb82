"""Pods that wait in Permit or PreBind, and Pods that wait behind others."""

import asyncio

import pytest

from scheduler.dispatch.live import _MOST_BINDINGS
from scheduler.framework.plugin import Plugin
from scheduler.framework.status import Status


class Approval(Plugin):
    def __init__(self, args, context):
        super().__init__(args, context)
        self.unreserved = []

    def permit(self, state, pod, node_name):
        return Status.wait(60, "a second pair of eyes") if pod.name == "in-permit" else None

    async def pre_bind(self, state, pod, node_name):
        if pod.name == "in-pre-bind":
            await asyncio.Event().wait()

    def unreserve(self, state, pod, node_name):
        self.unreserved.append(pod.name)


@pytest.fixture(params=["in-permit", "in-pre-bind"])
async def waiter(stage, request, monkeypatch):
    """The name of a Pod that holds all of the only node, the daemon, and its plugin."""
    monkeypatch.setattr("scheduler.dispatch.live._LONG_WAIT_SECONDS", 0)
    monkeypatch.setattr("scheduler.daemon.generation._CHORE_SECONDS", 0.01)
    stage.add_nodes(1)
    stage.add_pod(request.param, cpu="4")
    daemon = stage.start(plugins=[Approval])
    await stage.until(lambda: stage.events("WaitingToBind"))
    return request.param, daemon, daemon.engine.profiles["berth"].plugins["Approval"]


async def test_a_long_wait_gets_one_event_that_says_for_what(stage, waiter):
    await asyncio.sleep(0.1)
    (event,) = stage.events("WaitingToBind")
    what = {"in-permit": "Permit, for Approval (a second pair of eyes)", "in-pre-bind": "PreBind, for Approval"}
    assert event["note"] == f"Holds room on node-0 and waits in {what[waiter[0]]}"
    assert "series" not in event


async def test_deleting_a_waiting_pod_ends_its_wait_and_frees_its_room(stage, waiter):
    name, _, plugin = waiter
    stage.add_pod("next")
    await stage.until(lambda: stage.message_of("next"))
    stage.server.remove("pods", name)
    await stage.until(lambda: stage.node_of("next"))
    assert plugin.unreserved == [name]


async def test_stopping_rolls_a_waiting_pod_back_without_blaming_it(stage, waiter):
    name, daemon, plugin = waiter
    await stage.stop(daemon)
    assert plugin.unreserved == [name]
    assert not stage.message_of(name)


async def test_an_urgent_pod_passes_a_backlog(stage):
    answer = asyncio.Event()

    async def held(call):
        if call.verb == "bind":
            await answer.wait()

    stage.server.fault = held
    stage.server.put = type(stage.server).put.__get__(stage.server)  # these Pods are small, so slots do not apply
    stage.add_nodes(6)
    for i in range(600):
        stage.add_pod(f"small-{i}", cpu="1m")
    engine = stage.start().engine
    await stage.until(lambda: len(engine.assumed_at) >= _MOST_BINDINGS)
    urgent = stage.add_pod("urgent", cpu="1m", priority=10)
    await stage.until(lambda: urgent["metadata"]["uid"] in engine.queue.members)
    answer.set()
    await stage.until(lambda: stage.node_of("urgent"))
    assert [call.name for call in stage.server.seen("bind")].index("urgent") < 400
