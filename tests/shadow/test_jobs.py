"""The jobs that Berth would have started, and the victims that it would have spared."""

import pytest

from scheduler.batch.reservations import reservations_of
from tests.batch.scenes import gang, members, pod_group
from tests.harness import node, pod
from tests.shadow.rig import PATIENCE, Beside

WHOLE, HALF = {"cpu": "4"}, {"cpu": "2"}


def test_a_waiting_job_is_counted_once_and_not_if_it_is_bound_a_moment_later():
    shadow = Beside(node("a"), node("b"), node("c"), *gang("g", [4, 4]), pod("soon", HALF), pod("huge", {"cpu": "9"}))
    shadow.wait(PATIENCE - 5).bind("soon", "c").wait(PATIENCE * 5)
    assert shadow.verdicts() == [("soon", "equal"), ("g0", "would_start")]
    job = shadow.records[1]
    assert (job.gang, job.pods, job.berth_nodes, job.actual_node) == ("default/g", 2, ["a", "b"], "")
    assert shadow.engine.jobs.overdue() == 1


def test_the_patience_runs_from_when_there_is_room():
    shadow = Beside(node("a"), pod("old", WHOLE, nodeName="a"), pod("p", WHOLE)).wait(PATIENCE * 2)
    assert shadow.delete("old").wait(10).bind("p", "a").wait(PATIENCE * 2).verdicts() == [("p", "same")]


def test_two_jobs_are_not_promised_the_same_room():
    shadow = Beside(node("a"), pod("low", WHOLE), pod("high", WHOLE, priority=5, preemptionPolicy="Never"))
    assert shadow.wait(PATIENCE * 2).verdicts() == [("high", "would_start")]
    shadow.add(pod("higher", WHOLE, priority=9, preemptionPolicy="Never"))
    assert shadow.wait(PATIENCE * 2).verdicts() == [("high", "would_start")]
    assert shadow.delete("high").wait(PATIENCE * 2).verdicts()[1:] == [("higher", "would_start")]


def test_the_members_above_a_minimum_take_room_too():
    shadow = Beside(node("a"), *gang("g", [2, 2], least=1, priority=1), pod("p", HALF))
    assert shadow.wait(PATIENCE * 2).verdicts() == [("g0", "would_start")]


def test_a_job_that_would_preempt_names_its_victims_who_run_on():
    shadow = Beside(
        node("a"), pod("low", WHOLE, nodeName="a"), pod("p", WHOLE, priority=5), pod("q", WHOLE, priority=5)
    )
    (record,) = shadow.wait(PATIENCE * 2).records
    assert (record.name, record.berth_victims) == ("p", ["default/low"])
    assert not shadow.cluster.doomed and not shadow.cluster.holds.pods


@pytest.mark.parametrize(("limit", "started"), [(60, [("small", "would_start")]), (9000, [])])
def test_a_job_would_not_start_on_room_that_berth_would_have_reserved(limit, started):
    backfill = {"name": "Backfill", "args": {"reserveAfter": "0s"}}
    config = {
        "profiles": [{"plugins": {"multiPoint": {"enabled": [{"name": "Backfill"}]}}, "pluginConfig": [backfill]}]
    }
    running = pod("running", HALF, nodeName="a", priority=5, activeDeadlineSeconds=3600)
    waiting = pod("large", WHOLE, priority=1), pod("small", HALF, activeDeadlineSeconds=limit)
    shadow = Beside(node("a"), running, *waiting, config=config)
    assert shadow.wait(PATIENCE * 2).verdicts() == started and not reservations_of(shadow.cluster).by_key


def test_a_gated_pod_would_start_only_once_its_gate_is_gone():
    shadow = Beside(node("a"), pod("p", schedulingGates=[{"name": "wait"}]))
    assert shadow.wait(PATIENCE * 2).verdicts() == []
    assert shadow.patch("p", {"spec": {"schedulingGates": None}}).wait(PATIENCE * 2).verdicts() == [
        ("p", "would_start")
    ]


def test_victims_that_berth_would_take_too_are_agreement_though_the_first_has_gone():
    shadow = Beside(node("a"), pod("v", HALF, nodeName="a"), pod("w", HALF, nodeName="a"), pod("p", WHOLE, priority=5))
    shadow.preempt("p", "v", "w").bind("p", "a").wait()
    assert shadow.verdicts() == [("v", "evicted_too"), ("w", "evicted_too"), ("p", "same")]
    assert shadow.records[0].preemptor == "default/p"


def test_a_victim_of_a_gang_that_cannot_start_is_spared():
    shadow = Beside(node("a"), pod("v", WHOLE, nodeName="a"), *gang("g", [4, 4], priority=5))
    (record,) = shadow.preempt("g0", "v").wait().records
    assert (record.name, record.verdict, record.preemptor, record.actual_node) == ("v", "spared", "default/g", "a")


def test_one_victim_in_the_place_of_two_spares_only_one():
    running = [pod_group("g", 2), *members("g", [2, 2], on="aa"), pod("plain", WHOLE, nodeName="b")]
    shadow = Beside(node("a"), node("b"), *running, pod("p", WHOLE, priority=5))
    assert shadow.preempt("p", "g0", "g1").wait().verdicts() == [("g0", "other_victim"), ("g1", "spared")]
    assert shadow.records[0].berth_victims == ["default/plain"]


def test_preemptions_that_overlap_share_neither_berths_victims_nor_the_real_room():
    running = [pod(name, WHOLE, nodeName=name[0], priority=int(name[1])) for name in ("a0", "b1", "c2", "d3")]
    shadow = Beside(*map(node, "abcd"), *running, pod("p", WHOLE, priority=5), pod("q", WHOLE, priority=5))
    shadow.mark("c2").delete("c2").preempt("q", "d3").patch("p", {"status": {"nominatedNodeName": "c"}}).wait()
    found = [(each.name, each.preemptor, each.berth_victims) for each in shadow.records]
    assert found == [("c2", "default/p", ["default/a0"]), ("d3", "default/q", ["default/b1"])]


def test_volcanos_mark_counts_with_no_nomination_and_another_schedulers_victim_does_not():
    running = [pod(name, WHOLE, nodeName=on, priority=1 + (name == "w")) for name, on in ("va", "wb")]
    shadow = Beside(node("a"), node("b"), node("c"), *running, pod("x", WHOLE, nodeName="c", priority=3))
    evicted = {"status": {"conditions": [{"type": "Ready", "status": "False", "reason": "Evict"}]}}
    shadow.add(pod("p", WHOLE, priority=5)).patch("v", evicted).patch("w", evicted).mark("x", evictor="other")
    shadow.terminate("v")
    assert shadow.wait().verdicts() == [("v", "evicted_too"), ("w", "spared")]
