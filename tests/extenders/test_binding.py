import pytest

from scheduler.extenders import binder
from scheduler.extenders.transport import MOST_CALLS
from scheduler.sandbox.builders import node, pod
from tests.extenders.server import HANG_UP


@pytest.mark.parametrize(
    ("answer", "words"), [(HANG_UP, "EOF"), (504, "code 504"), ({}, "answered that it bound the Pod, but did not")]
)
async def test_room_is_held_for_a_bind_that_may_land_and_freed_if_it_never_does(
    drive, serve, monkeypatch, answer, words
):
    monkeypatch.setattr(binder, "LANDING_SECONDS", 0.2)
    server = serve(lambda call: answer)
    driver = drive(server.section("bind"))
    driver.put(node("a"), pod("p"))
    started = driver.engine.clock.now()
    assert words in await driver.outcome("p")
    assert driver.engine.clock.now() - started >= 0.19
    assert (driver.engine.cluster.pods, len(server.calls)) == ({}, 1)


@pytest.mark.parametrize("answer", [{"error": "no"}, 500, 404])
async def test_a_refusal_frees_the_room_without_a_wait(drive, serve, monkeypatch, answer):
    monkeypatch.setattr(binder, "LANDING_SECONDS", 600)
    driver = drive(serve(lambda call: answer).section("bind", ignorable=True))
    driver.put(node("a"), pod("p"))
    await driver.outcome("p")
    assert (driver.nodes, driver.engine.cluster.pods) == ({}, {})


async def test_an_error_after_the_binding_counts_as_bound_ahead_of_the_watch(drive, serve):
    driver = drive(serve(lambda call: driver.stored["p"]["spec"].update(nodeName="a") or 500).section("bind"))
    driver.put(node("a"), pod("p"))
    assert await driver.outcome("p") == "a"
    assert driver.engine.cluster.assumed == {"p"}


async def test_a_pod_that_is_bound_elsewhere_counts_there(drive, serve):
    server = serve(lambda call: {})
    driver = drive(server.section("bind"))
    driver.put(node("a"), node("b", unschedulable=True), pod("p"))
    await driver.until(lambda: server.calls)
    driver.land("p", "b")
    await driver.until(lambda: not driver.dispatcher.unanswered)
    assert (driver.nodes, driver.engine.cluster.pods["p"].node_name) == ({}, "b")


async def test_no_bind_is_sent_without_the_lease(drive, serve):
    server = serve(lambda call: {})
    driver = drive(server.section("bind"))
    driver.leading = False
    driver.put(node("a"), pod("p"))
    assert "not sure of holding the Lease" in await driver.outcome("p")
    assert not server.calls


async def test_the_calls_in_flight_are_bounded(drive, serve):
    server = serve(lambda call: server.released.wait() and 500)
    driver = drive(server.section("bind", httpTimeout="5m"))
    driver.put(node("a"), *(pod(f"p{i}") for i in range(50)))
    await driver.until(lambda: len(server.calls) >= MOST_CALLS)
    assert len(server.calls) == MOST_CALLS
    server.released.set()
    await driver.until(lambda: len(driver.messages) == 50)
