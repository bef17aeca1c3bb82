"""From 1.35 a Pod that may wait before its Binding says where it is going."""

import asyncio

import pytest

from scheduler.dispatch.fake_cluster import FakeCluster
from scheduler.sdk import Plugin, Status
from tests.config.cases import named, plugins
from tests.harness import node, pod


class Slow(Plugin):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.flights = 0

    def permit(self, state, pod, node_name):
        return Status.wait(30) if pod.name == "permit" else None

    def pre_bind_pre_flight(self, state, pod, node_name):
        self.flights += 1
        return None if pod.name == "pre-bind" else Status.skip()

    async def pre_bind(self, state, pod, node_name):
        await asyncio.sleep(3)


class Cluster(FakeCluster):
    async def bind(self, binding):
        return None


def started(name, minor, gates=""):
    config = plugins(multiPoint={"enabled": named("Slow")})
    cluster = Cluster(node("n"), pod(name, {"cpu": "2"}), config=config, plugins=[Slow], minor=minor, gates=gates)
    return cluster.run(patience=0)


def nominated(cluster, name):
    return cluster.objects["Pod", name].get("status", {}).get("nominatedNodeName", "")


@pytest.mark.parametrize("name", ["permit", "pre-bind"])
@pytest.mark.parametrize(
    ("minor", "gates", "expected"),
    [
        (34, "", ""),
        (34, "NominatedNodeNameForExpectation=true", "n"),
        (35, "", "n"),
        (35, "NominatedNodeNameForExpectation=false", ""),
    ],
)
def test_a_pod_that_waits_is_nominated(name, minor, gates, expected):
    cluster = started(name, minor, gates)
    assert (cluster.node_of(name), nominated(cluster, name)) == (None, expected)


def test_a_pod_with_nothing_to_wait_for_costs_no_write_and_one_pre_flight():
    cluster = started("quick", 35)
    assert (cluster.node_of("quick"), nominated(cluster, "quick")) == ("n", "")
    assert cluster.engine.profiles["berth"].plugins["Slow"].flights == 1


def test_its_room_counts_once():
    cluster = started("pre-bind", 35).add(pod("other", {"cpu": "2"})).run(patience=0)
    assert cluster.node_of("other") == "n"
    assert cluster.advance(3).node_of("pre-bind") == "n"


def test_a_failure_takes_the_nomination_back():
    cluster = started("permit", 35).advance(31, patience=0)
    assert "timeout" in cluster.messages["permit"]
    assert nominated(cluster, "permit") == ""
    assert cluster.add(pod("whole", {"cpu": "4"})).run(patience=0).node_of("whole") == "n"
