import pytest

from scheduler.sdk import Plugin, Status
from scheduler.shadow import engine
from tests.batch.scenes import elastic_quota, gang, members
from tests.harness import node, pod
from tests.shadow.rig import PATIENCE, Beside

ONE = {"cpu": "1"}


def busy(on):
    return pod(f"busy-{on}", {"cpu": "2", "memory": "8Gi"}, nodeName=on)


@pytest.mark.parametrize("seed", range(4))
def test_a_node_that_ties_with_the_best_is_agreement_whichever_berth_draws(seed):
    shadow = Beside(node("a"), node("b"), node("c"), pod("p", ONE), seed=seed)
    assert shadow.bind("p", "b").wait().verdicts() == [("p", "equal")]


def test_the_best_a_lower_and_a_refused_node_are_told_apart():
    tainted = node("t", taints=[{"key": "k", "effect": "NoSchedule"}])
    shadow = Beside(node("a"), node("b"), tainted, busy("b"), *(pod(name, ONE) for name in "pqr"))
    shadow.bind("p", "a").bind("q", "b").bind("r", "t").wait()
    assert shadow.verdicts() == [("p", "same"), ("q", "lower"), ("r", "refused")]
    _, lower, refused = shadow.records
    assert (lower.actual_node, lower.berth_nodes, lower.cause) == ("b", ["a"], "NodeResourcesFit")
    assert [each.name for each in lower.top_nodes] == ["a", "b"] and lower.top_nodes[0].total > lower.top_nodes[1].total
    assert (refused.cause, refused.berth_nodes) == ("TaintToleration", ["a"]) and "taint" in refused.message


def test_a_pod_over_its_quota_is_refused():
    shadow = Beside(node("a"), elastic_quota("default", ONE, ONE), pod("p", {"cpu": "2"}))
    (record,) = shadow.bind("p", "a").wait().records
    assert (record.verdict, record.cause, record.berth_nodes) == ("refused", "CapacityScheduling", [])


def test_a_pod_that_was_never_seen_pending_is_compared_on_the_cluster_without_it():
    shadow, whole = Beside(node("a"), node("b"), busy("b")), pod("p", {"cpu": "4"}, nodeName="a")
    shadow.add(whole | {"status": {"conditions": [{"type": "PodScheduled", "status": "True"}]}})
    assert shadow.wait().verdicts() == [("p", "same")]


def test_only_the_followed_schedulers_new_bindings_are_compared_and_each_once():
    shadow = Beside(node("a"), busy("a"), pod("p"), pod("foreign", schedulerName="other"))
    shadow.add(pod("pinned", nodeName="a")).bind("pinned", "a").bind("foreign", "a").bind("busy-a", "a")
    shadow.bind("p", "a").patch("p", {"status": {"phase": "Running"}})
    assert shadow.wait(PATIENCE * 2).verdicts() == [("p", "same")]


def test_bindings_that_overtake_each_other_are_compared_in_the_order_of_their_decisions():
    shadow = Beside(node("a"), node("b"), pod("small", ONE, nodeName="b"), pod("first", {"cpu": "3"}), pod("next", ONE))
    assert shadow.bind("next", "b").bind("first", "a").wait().verdicts() == [("first", "same"), ("next", "same")]


def test_a_binding_may_outrun_the_watch_of_its_node():
    shadow = Beside(pod("p", ONE), pod("q", ONE)).bind("p", "new").add(node("new")).bind("q", "unknown")
    assert shadow.wait().verdicts() == [("p", "same"), ("q", "not_compared")]


def test_a_gang_that_stays_in_part_is_told_from_one_that_is_bound_member_by_member():
    shadow = Beside(node("a", {"cpu": "9"}), *gang("slow", [1], least=2), *gang("stuck", [3, 3, 3]))
    shadow.bind("slow0", "a").bind("stuck0", "a").bind("stuck1", "a").wait(10)
    shadow.add(*members("slow", [1], first=1)).bind("slow1", "a").wait()
    assert shadow.verdicts() == [("slow0", "same"), ("slow1", "same")]
    assert shadow.wait(PATIENCE).verdicts()[2:] == [("stuck0", "partial_gang"), ("stuck1", "partial_gang")]
    assert shadow.records[-1].message == "gang default/stuck lacks 1 of its 3 Pods"


def test_the_last_retry_of_a_gang_whose_other_members_have_succeeded_is_not_a_start_in_part():
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "g", "uid": "job", "controller": True}
    group, *pods = gang("g", [1, 1, 1], on="aa")
    for each in pods:
        each["metadata"]["ownerReferences"] = [owner]
    shadow = Beside(node("a"), group, *pods)
    shadow.patch("g0", {"status": {"phase": "Succeeded"}}).patch("g1", {"status": {"phase": "Succeeded"}})
    assert shadow.bind("g2", "a").wait(PATIENCE * 2).verdicts() == [("g2", "same")]


def test_a_reload_compares_what_was_under_way_and_nothing_twice():
    shadow = Beside(node("a"), pod("p"), pod("q"), pod("waits")).wait(PATIENCE + 10).bind("p", "a")
    shadow.reload().bind("q", "a").wait(PATIENCE * 2)
    started = [(name, "would_start") for name in ("p", "q", "waits")]
    assert shadow.verdicts() == [*started, ("p", "same"), ("q", "same")]


def test_a_shadow_that_falls_behind_says_so_and_still_follows(monkeypatch):
    shadow = Beside(node("a"), pod("p"), config={})
    shadow.bind("p", "a").advance(100).add(pod("q"), pod("r")).wait()
    monkeypatch.setattr(engine, "_MOST_CHANGES", 1)
    shadow.bind("q", "a").bind("r", "a").wait()
    assert shadow.verdicts() == [("p", "not_compared"), ("q", "not_compared"), ("r", "same")]
    assert len(shadow.cluster.pods) == 3


class Asking(Plugin):
    async def fetch(self, pod):
        return pod.name

    def pre_filter(self, state, pod):
        if state[self] == "broken":
            raise ValueError("no luck")
        return Status.unresolvable("closed") if state[self] == "barred" else None

    def reserve(self, state, pod, node_name):
        raise AssertionError("a shadow reserves nothing")


def test_a_plugin_is_asked_and_its_error_costs_one_verdict():
    config = {"profiles": [{"schedulerName": "other", "plugins": {"multiPoint": {"enabled": [{"name": "Asking"}]}}}]}
    shadow = Beside(node("a"), *map(pod, ("broken", "barred", "fine")), config=config, plugins=[Asking])
    shadow.bind("broken", "a").bind("barred", "a").bind("fine", "a").wait()
    assert shadow.verdicts() == [("broken", "not_compared"), ("barred", "refused"), ("fine", "same")]
    assert "no luck" in shadow.records[0].message and len(shadow.cluster.pods) == 3
