import asyncio
import random

import pytest
from aiohttp import web

from scheduler.kube.lease import Elector, LeaseLost, LeaseSettings
from scheduler.kube.throttled_log import ThrottledLog
from tests.kube.fake_server import LOSE_REPLY, failure, until


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def elector(server, clock):
    def make(identity, retry_period=0.01):
        settings = LeaseSettings("kube-system", "berth", identity, retry_period=retry_period)
        return Elector(server.client(), settings, throttled_log=ThrottledLog(), rng=random.Random(0), clock=clock)

    return make


def spec(server):
    return server.objects["leases"]["berth"]["spec"]


async def test_a_standby_waits_a_whole_duration_from_the_last_change_it_saw(server, elector, clock):
    leader, standby = elector("a"), elector("b")
    assert await leader.try_acquire()
    assert not await standby.try_acquire()
    clock.now = 9
    assert await leader.try_acquire()
    for clock.now in (10, 24.9):
        assert not await standby.try_acquire()
    clock.now = 25
    assert await standby.try_acquire()
    assert not leader.leading()
    assert (spec(server)["holderIdentity"], spec(server)["leaseTransitions"]) == ("b", 1)


async def test_the_holders_own_timestamps_are_not_trusted(server, elector):
    old = {"holderIdentity": "a", "leaseDurationSeconds": 15, "renewTime": "2001-01-01T00:00:00.000000Z"}
    server.put("leases", {"metadata": {"name": "berth"}, "spec": old})
    assert not await elector("b").try_acquire()


async def test_the_deadline_counts_from_before_the_renewal_was_sent(server, elector, clock):
    def slow(call):
        clock.now += 3 * (call.verb == "post")

    server.fault = slow
    leader = elector("a")
    assert await leader.try_acquire()
    clock.now = 10
    assert not leader.leading()


async def test_a_leader_that_was_frozen_gives_up_without_writing(server, elector, clock):
    leader = elector("a")
    await leader.acquire()
    server.calls.clear()
    clock.now = 10
    with pytest.raises(LeaseLost, match="not renewed within 10 s"):
        await leader.keep()
    assert server.calls == []


async def test_a_renewal_whose_reply_was_lost_does_not_cost_the_lease(server, elector):
    leader = elector("a")
    await leader.acquire()
    server.fault = lambda call: LOSE_REPLY
    assert not await leader.try_acquire()
    server.fault = lambda call: None
    assert await leader.try_acquire()
    assert spec(server)["leaseTransitions"] == 0


async def test_a_leader_stops_as_soon_as_its_watch_shows_another_holder(server, elector, background):
    leader = elector("a", retry_period=3600)
    leader.settings = LeaseSettings("kube-system", "berth", "a", 9000, 7200, 3600)
    await leader.acquire()
    background(leader.watch())
    await until(lambda: server.seen("watch"))
    server.put("leases", {"metadata": {"name": "berth"}, "spec": {"holderIdentity": "b", "leaseDurationSeconds": 15}})
    with pytest.raises(LeaseLost, match="to b"):
        await asyncio.wait_for(leader.keep(), 30)
    assert not leader.leading()


async def test_a_release_wakes_the_standby_without_a_poll(server, elector, background):
    leader, standby = elector("a"), elector("b", retry_period=3600)
    leader.settings = LeaseSettings("kube-system", "berth", "a", 9000, 7200, 3600)
    await leader.acquire()
    background(standby.watch())
    waiting = background(standby.acquire())
    await until(lambda: server.seen("watch") and len(server.seen("get")) == 2)
    await leader.release()
    await asyncio.wait_for(waiting, 30)
    assert standby.leading()
    assert not leader.leading()


async def test_the_watch_starts_from_the_version_that_was_last_read(server, elector, background):
    standby = elector("b")
    background(standby.watch())
    await elector("a").acquire()
    assert not server.seen("watch")
    await standby.try_acquire()
    (first,) = await until(lambda: server.seen("watch"))
    assert first.query["resourceVersion"] == str(server.version)
    server.put("leases", server.objects["leases"]["berth"])
    await standby.try_acquire()
    server.cut_watches()
    await until(lambda: server.seen("watch")[-1].query["resourceVersion"] == str(server.version))


@pytest.mark.parametrize("body", [b'{"type":"ERROR","object":{"code":500,"message":"no watch stream"}}\n', b""])
async def test_a_watch_that_the_server_ends_at_once_is_not_repeated_at_once(server, elector, background, body):
    leader = elector("a", retry_period=3600)
    await leader.acquire()
    server.fault = lambda call: web.Response(body=body)
    background(leader.watch())
    await until(lambda: server.seen("watch"))
    await asyncio.sleep(0.5)
    assert len(server.seen("watch")) == 1


async def test_a_release_leaves_another_holders_lease_alone(server, elector):
    await elector("a").acquire()
    await elector("b").release()
    assert spec(server)["holderIdentity"] == "a"


async def test_a_deleted_lease_is_made_again_by_its_holder_and_not_by_the_standby(server, elector):
    leader, standby = elector("a"), elector("b")
    await leader.acquire()
    await standby.try_acquire()
    server.remove("leases", "berth")
    assert not await standby.try_acquire()
    assert await leader.try_acquire()


async def test_a_missing_right_is_named(server, elector):
    server.fault = lambda call: failure(403)
    candidate = elector("a")
    assert not await candidate.try_acquire()
    assert candidate.missing_rights == ["get leases.coordination.k8s.io kube-system/berth"]


async def test_a_standby_that_is_cancelled_just_as_news_comes_stops(server, elector):
    leader, standby = elector("a"), elector("b", retry_period=60)
    assert await leader.try_acquire()
    waiting = asyncio.create_task(standby.acquire())
    await until(lambda: standby._spec)
    await leader.release()
    standby._news.set()
    await asyncio.sleep(0)
    waiting.cancel()
    await asyncio.wait([waiting])
    assert waiting.cancelled()
    assert not standby.leading()
