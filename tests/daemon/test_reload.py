"""A new engine takes over from the last one, whatever that is in the middle of."""

import asyncio

from scheduler.daemon import generation, reload
from scheduler.sdk import Plugin, Status
from tests.kube.fake_server import failure


def reloads(daemon):
    return daemon.reloader.outcomes.successes


async def test_an_upgraded_api_server_is_followed(stage, monkeypatch):
    monkeypatch.setattr(reload, "_VERSION_SECONDS", 0.05)
    stage.add_nodes(1)
    daemon = stage.start()
    stage.add_pods(1)
    await stage.until(stage.load)
    assert "NodeDeclaredFeatures" not in daemon.engine.profiles["berth"].plugins
    stage.server.minor = 36
    await stage.until(lambda: reloads(daemon))
    assert "NodeDeclaredFeatures" in daemon.engine.profiles["berth"].plugins
    stage.add_pods(9)
    await stage.until_full()


async def test_no_room_is_given_twice_however_often_it_reloads(stage):
    daemon = stage.start()
    for _ in range(15):
        stage.add_nodes(2)
        stage.add_pods(12)
        before = reloads(daemon)
        await asyncio.sleep(0.001 * before)
        daemon.reloader.read_again()
        await stage.until(lambda before=before: reloads(daemon) > before)
    await stage.until_full()
    assert not stage.overcommitted and daemon.reloader.outcomes.failures == 0


async def test_a_pod_that_waits_in_permit_is_decided_anew(stage):
    class Once(Plugin):
        asked = 0

        def permit(self, state, pod, node_name):
            Once.asked += 1
            return Status.wait(600, "for ever") if Once.asked == 1 else None

    stage.add_nodes(1)
    stage.add_pod("p")
    daemon = stage.start(plugins=[Once])
    await stage.until(lambda: Once.asked)
    daemon.reloader.read_again()
    await stage.until(lambda: stage.node_of("p"))
    assert (Once.asked, reloads(daemon)) == (2, 1)


async def test_it_waits_for_a_binding_that_may_yet_land_and_schedules_meanwhile(stage, monkeypatch):
    monkeypatch.setattr(reload, "_PATIENCE_SECONDS", 1)
    monkeypatch.setattr(generation, "_ANSWER_SECONDS", 0.1)
    monkeypatch.setattr(generation, "_SENDING_SECONDS", 0.1)
    stage.server.fault = lambda call: failure(500) if (call.name, call.sub) == ("unsure", "binding") else None
    stage.add_nodes(1)
    stage.add_pod("unsure", cpu="3")
    daemon = stage.start()
    await stage.until(lambda: any(call.sub == "binding" for call in stage.server.calls))
    daemon.reloader.read_again()
    await stage.until(lambda: daemon.reloader.outcomes.failures)
    stage.add_pod("large", cpu="2")
    stage.add_pod("small")
    await stage.until(lambda: stage.node_of("small") and stage.message_of("large"))
    assert reloads(daemon) == 0
    stage.server.fault = lambda call: None
    await stage.until(lambda: reloads(daemon) and stage.node_of("unsure"))
    assert daemon.reloader.outcomes.is_well and not stage.node_of("large")
