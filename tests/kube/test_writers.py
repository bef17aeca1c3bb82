import asyncio
import json
import random

import pytest

from scheduler.kube.events import EventWriter, Notice
from scheduler.kube.pods import decode_live_pod, evict
from scheduler.kube.status import StatusPatch, StatusWriter
from scheduler.kube.throttled_log import ThrottledLog
from scheduler.objects.meta import ObjectMeta
from tests.kube.fake_server import LOSE_REPLY, failure, until

POD = ObjectMeta(name="p", namespace="default", uid="u")


def notice(note="no room", pod=POD):
    return Notice("berth", pod, "Warning", "FailedScheduling", "Scheduling", note)


def written(server):
    return list(server.objects["events"].values())


@pytest.fixture
def event_writer(server, background):
    def start(**options):
        writer = EventWriter(server.client(), throttled_log=ThrottledLog(), rng=random.Random(0), **options)
        background(writer.run())
        return writer

    return start


async def test_repeats_fold_into_one_event_and_a_new_note_makes_another(server, event_writer):
    events = event_writer()
    for note in ["a"] * 50 + ["b"]:
        events.write_or_fold(notice(note))
        await events.drained()
    assert [(e["note"], e.get("series", {}).get("count")) for e in written(server)] == [("a", 2), ("b", None)]
    assert len(server.calls) == 3


async def test_an_event_whose_reply_was_lost_is_written_once(server, event_writer):
    server.fault = lambda call: LOSE_REPLY if len(server.calls) == 1 else None
    events = event_writer()
    events.write(notice())
    await events.drained()
    assert (len(server.calls), len(written(server))) == (2, 1)


async def test_long_notes_and_names_are_cut_to_what_the_api_takes(server, event_writer):
    events = event_writer()
    events.write(notice("港" * 1000, ObjectMeta(name="a." * 126 + "a", namespace="default")))
    await events.drained()
    [event] = written(server)
    assert 1020 < len(event["note"].encode()) <= 1024
    assert event["note"].endswith("港 ...")
    assert len(event["metadata"]["name"]) <= 253
    assert ".." not in event["metadata"]["name"]


async def test_events_give_way_only_for_a_while(server, event_writer):
    now = [10**18]
    events = event_writer(give_way=lambda: True, longest_hold=2, clock_ns=lambda: now[0])
    events.write(notice())
    await asyncio.sleep(0.1)
    assert server.calls == []
    now[0] += 2 * 10**9
    await events.drained()
    assert len(written(server)) == 1


async def test_the_queue_of_events_is_bounded(server, event_writer):
    events = event_writer(capacity=3)
    for _ in range(10):
        events.write(notice())
    await events.drained()
    assert len(written(server)) == 3


@pytest.fixture
def reporting(server, event_writer):
    """Gives a StatusWriter to a function, and returns when all its writes and their Events are done."""
    server.put("pods", {"metadata": {"name": "p", "uid": "u", "generation": 3}, "spec": {}})

    async def run(act, first_pause=0.01):
        events = event_writer()
        async with asyncio.TaskGroup() as tasks:
            options = {"throttled_log": ThrottledLog(), "rng": random.Random(0), "first_pause": first_pause}
            if waiting := act(StatusWriter(server.client(), events, tasks, **options)):
                await waiting
        await events.drained()
        return server.objects["pods"].get("p", {}).get("status")

    return run


def report(server, message="no room", nominated=None):
    seen = decode_live_pod(json.dumps(server.objects["pods"]["p"]).encode())
    return StatusPatch("berth", POD, "Unschedulable", message, nominated, seen)


async def test_the_latest_report_wins_and_keeps_an_unwritten_nomination(server, reporting):
    def act(writer):
        writer.report(report(server, "first", nominated="n1"))
        writer.report(report(server, "second"))

    status = await reporting(act)
    assert (status["conditions"][0]["message"], status["nominatedNodeName"]) == ("second", "n1")
    assert status["conditions"][0]["observedGeneration"] == 3
    assert len(server.seen("patch", "pods")) == 1
    assert [event["note"] for event in written(server)] == ["second"]


async def test_only_a_change_is_written_and_the_transition_time_stays(server, reporting):
    for message in ("a", "a", "b"):
        await reporting(lambda writer, message=message: writer.report(report(server, message)))
    conditions = [call.body["status"]["conditions"][0] for call in server.seen("patch", "pods")]
    assert [(c["message"], "lastTransitionTime" in c) for c in conditions] == [("a", True), ("b", False)]


async def test_a_new_message_waits_out_the_pause_but_a_nomination_does_not(server, reporting):
    async def act(writer):
        writer.report(report(server, "a"))
        await until(lambda: written(server))
        writer.report(report(server, "b"))
        await asyncio.sleep(0.1)
        assert len(server.seen("patch", "pods")) == 1
        writer.report(report(server, "c", nominated="n1"))
        await until(lambda: len(written(server)) == 2)
        writer.forget("u")

    assert (await reporting(act, first_pause=3600))["nominatedNodeName"] == "n1"


@pytest.mark.parametrize("meanwhile", ["bound", "replaced", "deleted"])
async def test_a_late_report_never_lands_on_a_pod_that_has_moved_on(server, reporting, meanwhile):
    late = report(server)
    server.remove("pods", "p")
    if meanwhile == "bound":
        server.put("pods", {"metadata": {"name": "p", "uid": "u"}, "spec": {"nodeName": "n1"}})
    if meanwhile == "replaced":
        server.put("pods", {"metadata": {"name": "p", "uid": "other"}, "spec": {}})
    assert await reporting(lambda writer: writer.report(late)) is None
    assert written(server) == []


async def test_a_report_survives_a_conflict_and_a_failure(server, reporting):
    stale = report(server)
    server.put("pods", server.objects["pods"]["p"])
    server.fault = lambda call: failure(500) if len(server.calls) == 3 else None
    assert (await reporting(lambda writer: writer.report(stale)))["conditions"][0]["message"] == "no room"


async def test_an_eviction_spares_a_new_pod_of_the_victims_name(server):
    server.put("pods", {"metadata": {"name": "p", "uid": "other"}, "spec": {}})
    assert not await evict(server.client(), POD, "preempting")
    assert "status" not in server.objects["pods"]["p"]
