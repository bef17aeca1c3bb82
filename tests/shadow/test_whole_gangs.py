"""What Berth would refuse of a whole gang is no agreement for any member, and an error spares nobody."""

from scheduler.sdk import Plugin
from tests.batch.scenes import elastic_quota, gang
from tests.harness import node, pod
from tests.shadow.rig import Beside


def test_each_member_of_a_gang_over_its_quota_is_refused():
    quota = elastic_quota("default", {}, {"cpu": "6"})
    shadow = Beside(node("a"), node("b"), quota, *gang("g", [4, 4])).bind("g0", "a").bind("g1", "b").wait()
    assert shadow.verdicts() == [("g0", "refused"), ("g1", "refused")]
    assert {each.cause for each in shadow.records} == {"CapacityScheduling"}
    shadow = Beside(node("a"), node("b"), quota, *gang("g", [4, 4], 1)).bind("g0", "a").bind("g1", "b").wait()
    assert shadow.verdicts() == [("g0", "equal"), ("g1", "refused")]


def test_a_member_on_a_node_that_lacks_the_topology_key_is_refused():
    shadow = Beside(node("a"), *gang("g", [1, 1], group={"topology_key": "rack"}))
    assert shadow.bind("g0", "a").bind("g1", "a").wait().verdicts() == [("g0", "refused"), ("g1", "refused")]


class Failing(Plugin):
    def pre_filter(self, state, pod):
        raise RuntimeError("no luck")


def test_a_victim_is_not_called_spared_because_a_plugin_failed():
    config = {"profiles": [{"plugins": {"multiPoint": {"enabled": [{"name": "Failing"}]}}}]}
    pods = pod("v", {"cpu": "4"}, nodeName="a"), pod("high", {"cpu": "4"}, priority=5)
    shadow = Beside(node("a"), *pods, config=config, plugins=[Failing]).preempt("high", "v").wait()
    assert shadow.verdicts() == [("v", "not_compared")] and "no luck" in shadow.records[0].message
