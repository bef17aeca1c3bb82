"""Only the leader writes, and a change of leader loses nothing."""

import asyncio
import time

import pytest

from scheduler.kube.lease import LeaseLost
from tests.daemon.conftest import SLOTS
from tests.kube.fake_server import failure

ELECTED = {"leaderElection": {"leaderElect": True}}


def holder(stage):
    return stage.server.objects["leases"]["berth"]["spec"]["holderIdentity"]


def senders(stage):
    return [call.headers["Authorization"].split()[1] for call in stage.server.seen("bind")]


async def two_replicas(stage, config=ELECTED):
    stage.add_nodes(3)
    leader = stage.start(config, token="leader")
    await stage.until(lambda: leader.status().leading)
    standby = stage.start(config, token="standby")
    await stage.until(lambda: len(stage.server.seen("watch", "leases")) >= 2)
    return leader, standby


async def test_a_standby_takes_over_and_counts_bindings_that_its_watch_has_not_shown(stage):
    leader, standby = await two_replicas(stage)
    assert not standby.status().unsynced
    stage.server.muted.add("pods")
    stage.add_pods(3 * SLOTS + 2)
    for i in range(SLOTS):  # as the leader's last Bindings
        live = stage.server.objects["pods"][f"pod-{i}"]
        stage.server.put("pods", {**live, "spec": {**live["spec"], "nodeName": "node-0"}})
    await stage.stop(leader)
    await stage.until_full()
    assert senders(stage) == ["standby"] * 2 * SLOTS
    assert len(await stage.until(lambda: stage.events("LeaderElection")[1:])) == 1


async def test_the_lease_is_released_only_once_the_bindings_under_way_are_answered(stage):
    leader, _ = await two_replicas(stage)
    answer, first = asyncio.Event(), holder(stage)

    async def held(call):
        if call.verb == "bind":
            await answer.wait()

    stage.server.fault = held
    stage.add_pod("web")
    await stage.until(lambda: senders(stage))
    leader.stop()
    await asyncio.sleep(0.1)
    assert holder(stage) == first
    answer.set()
    await stage.stop(leader)
    assert holder(stage) != first
    assert senders(stage) == ["leader"]
    assert len(stage.events("Scheduled")) == 1


async def test_the_lease_is_left_to_expire_while_a_binding_may_still_land(stage, monkeypatch):
    monkeypatch.setattr("scheduler.daemon.generation._SENDING_SECONDS", 0.05)
    monkeypatch.setattr("scheduler.daemon.generation._ANSWER_SECONDS", 0.05)
    leader, _ = await two_replicas(stage)
    first = holder(stage)
    stage.server.fault = lambda call: failure(504) if call.verb == "bind" else None
    stage.add_pod("web")
    await stage.until(lambda: senders(stage))
    await stage.stop(leader)
    assert holder(stage) == first


async def test_a_leader_that_was_frozen_past_its_deadline_sends_nothing_and_ends(stage):
    brief = {"leaseDuration": "2s", "renewDeadline": "1s", "retryPeriod": "100ms"}
    stage.add_nodes(1)
    leader = stage.start({"leaderElection": brief})
    await stage.until(lambda: leader.status().leading)
    stage.add_pod("web")
    time.sleep(1.05)  # noqa: ASYNC251 (stopping the whole loop is the freeze)
    assert leader.status().renewal_overdue
    with pytest.raises(ExceptionGroup) as raised:
        await stage.tasks.pop(leader)
    assert raised.group_contains(LeaseLost, match="not renewed")
    assert not stage.server.seen("bind")


async def test_a_replica_that_cannot_fill_its_cache_leaves_the_lease_alone_and_names_the_right(stage):
    stage.server.fault = lambda call: failure(403) if call.plural == "nodes" else None
    daemon = stage.start(ELECTED)
    await stage.until(lambda: daemon.status().unsynced == ["nodes"] and daemon.status().missing_rights)
    assert daemon.status().missing_rights == ["list nodes"]
    assert not stage.server.objects["leases"]
