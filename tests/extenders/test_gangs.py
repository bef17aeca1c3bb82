import pytest

from scheduler.sandbox.builders import node, pod
from tests.batch.scenes import CONFIG, gang
from tests.extenders.server import evicting
from tests.extenders.test_decisions import all_pass

NODES = [node(name) for name in "abcd"]


def low(on):
    return pod(f"low-{on}", {"cpu": "4"}, nodeName=on)


async def test_a_gang_evicts_beside_a_filter_extender_and_then_starts(drive, serve):
    driver = drive(serve(all_pass).section("filter", "prioritize"), **CONFIG, podInitialBackoffSeconds=1)
    driver.put(*NODES, *map(low, "abc"), *gang("g", [4] * 4, priority=9))
    await driver.until(lambda: len(driver.evicted) == 3)
    for name in driver.evicted:
        driver.delete(name)
    await driver.until(lambda: len(driver.nodes) == 4)
    assert sorted(driver.nodes.values()) == list("abcd")


async def test_a_free_node_that_the_extender_refuses_does_not_spare_a_victim(drive, serve):
    server = serve(lambda call: call.passing(*set(call.nodes) - {"d"}))
    driver = drive(server.section("filter"), **CONFIG)
    driver.put(*NODES, *map(low, "ab"), *gang("g", [4] * 3, priority=9))
    await driver.until(lambda: len(driver.evicted) == 2)
    assert sorted(held.node_name for held in driver.engine.cluster.holds.pods.values()) == list("abc")


@pytest.mark.parametrize("urgent", [[pod("p", {"cpu": "4"}, priority=9)], gang("g", [4], priority=9)])
async def test_a_gang_is_evicted_whole_when_the_extender_approves(drive, serve, urgent):
    server = serve(lambda call: evicting(call.victims))
    driver = drive(server.section("preempt"), **CONFIG)
    driver.put(*NODES[:2], *gang("old", [4, 4], on="ab"), *urgent)
    await driver.until(lambda: len(driver.evicted) == 2)
    assert [call.victims for call in server.calls] == [{"a": ["old0"], "b": ["old1"]}]


async def test_an_extender_that_passes_only_its_favourite_is_asked_about_each_member_in_turn(drive, serve):
    server = serve(lambda call: call.passing(call.nodes[0]))
    driver = drive(server.section("filter"), **CONFIG)
    driver.put(*(node(f"n{i}") for i in range(8)), *gang("g", [4] * 8))
    await driver.until(lambda: len(driver.nodes) == 8)
    assert driver.nodes == {f"g{i}": f"n{i}" for i in range(8)} and len(server.calls) == 8


async def test_of_two_gangs_that_wait_for_answers_the_first_gets_the_room(drive, serve):
    driver = drive(serve(all_pass).section("filter"), **CONFIG)
    driver.put(*NODES, *gang("g", [4] * 4), *gang("h", [4] * 2))
    assert "0 fit" in await driver.outcome("h0")
    await driver.until(lambda: sorted(driver.nodes) == ["g0", "g1", "g2", "g3"])
