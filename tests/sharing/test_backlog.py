"""What a change costs does not grow with the waiting jobs, and none that could start sleeps for that."""

from random import Random

import pytest

from scheduler.batch.promises import Promises
from scheduler.batch.quotas import quotas_of
from scheduler.batch.reservations import reservations_of
from scheduler.objects.pod import Pod
from tests.shapes import GPU
from tests.sharing.cluster import HOUR, GpuCluster, config, gang, job, nodes, team
from tests.sharing.test_properties import random_teams

PATIENT = config(FairShare={"reclaimAfter": "1000h"}, Backfill={"reserveAfter": "0s"})


def counted(histograms):
    return sum(sum(each.counts) for each in histograms.values())


def backlog(teams):
    """Each team has a full node, and waits with Pods of several limits and with gangs."""
    cluster, least = GpuCluster(*nodes(teams + 2), config=PATIENT), {"minResources": {GPU: "16"}}
    cluster.add(*gang("done", 2, group=least, on=[f"n{teams}", f"n{teams + 1}"]))
    for i in range(teams):
        cluster.add(team(name := f"t{i}", least=2))
        cluster.add(*(job(f"{name}-running{k}", 4, f"n{i}", namespace=name) for k in range(2)))
    for name in [f"t{i}" for i in range(teams)]:
        for hours in range(4):
            cluster.add(job(f"{name}-{hours}h", 4, limit=hours * HOUR, labels={"run": str(hours)}, namespace=name))
        cluster.add(*gang(f"{name}-plain", 2, namespace=name), *gang(f"{name}-least", 2, group=least, namespace=name))
    return cluster.run().advance(20)


CHANGES = {
    "a small Pod comes and goes": lambda cluster: cluster.add(job("web", 0, cpu=1, namespace="t1")).run().end("web"),
    "a job ends": lambda cluster: cluster.end("t3-running0"),
    "a PodGroup with minResources is deleted": lambda cluster: cluster.delete("done", "PodGroup").run(),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_change_asks_no_more_hints_and_makes_no_more_attempts_for_more_teams(change):
    def work(teams):
        stats = (cluster := backlog(teams)).engine.stats
        hints, attempts = counted(stats.hint_seconds), counted(stats.algorithm_seconds)
        change(cluster)
        return counted(stats.hint_seconds) - hints, counted(stats.algorithm_seconds) - attempts

    (few_hints, few_attempts), (hints, attempts) = work(5), work(30)
    assert hints <= few_hints + 10 and attempts <= few_attempts + 1


def test_freed_room_goes_to_the_first_of_the_poorest_team_that_fits():
    cluster = backlog(8)
    before = set(cluster.running())
    assert set(cluster.end("t5-running1").running()) - before == {"t5-1h"}


def test_a_job_whose_limit_shows_after_its_pod_was_parked_fills_in():
    cluster = GpuCluster(*nodes(1), job("x", 4, "n0", limit=2 * HOUR), job("y", 4, "n0", limit=HOUR), config=PATIENT)
    short, owner = job("short", 4), {"apiVersion": "batch/v1", "kind": "Job"}
    short["metadata"]["ownerReferences"] = [owner | {"name": "j", "uid": "j", "controller": True}]
    cluster.add(job("large", 8)).run().add(short).run()
    cluster.add(owner | {"metadata": {"name": "j", "uid": "j"}, "spec": {"activeDeadlineSeconds": 600}}).run()
    assert cluster.end("y").node_of("short") == "n0"


def test_a_change_to_one_pod_group_has_no_other_gang_checked_for_a_promise(monkeypatch):
    cluster, checked, check = GpuCluster(*nodes(8), config=PATIENT), [], Promises._promise
    for i in range(6):
        cluster.add(*gang(f"g{i}x", 1, group={"minResources": {GPU: "8"}}, on=[f"n{i}"]))
    cluster.add(job("first", 1)).run()
    monkeypatch.setattr(Promises, "_promise", lambda *args: checked.append(args[2].key) or check(*args))
    cluster.patch("g2x", {"spec": {"minResources": {GPU: "23"}}}, "PodGroup").add(job("second", 1)).run()
    assert set(checked) == {"default/g2x"} and cluster.node_of("second") is None


def check_favoured_teams(cluster):
    reservations = reservations_of(cluster.cluster)
    waiting: list[Pod] = [member.pod for member in cluster.engine.queue.members.values()]
    let_by = {p.team for p in waiting for each in reservations.by_key.values() if reservations.yields(each, p)}
    assert let_by <= reservations.favoured_teams() <= quotas_of(cluster.cluster).by_team.keys()


@pytest.mark.parametrize("seed", range(12, 30))
def test_nothing_that_could_start_sleeps_among_teams_with_limits_and_reservations(seed):
    rng = Random(seed)
    names, teams = random_teams(rng)
    args = {"Backfill": {"reserveAfter": "0s", "reservations": rng.choice([1, 2])}, "FairShare": {"reclaim": False}}
    cluster, priorities = GpuCluster(*nodes(4), *teams, config=config(**args)), rng.choice([[0], [0], [0, 1]])
    for step in range(60):
        name, size, gpus = f"j{step}-", rng.choice([1, 1, 1, 2, 3]), rng.choice([1, 2, 4, 8])
        more = {"namespace": rng.choice(names), "limit": rng.choice([0, 5, 9, 20]) * HOUR}
        more |= {"priority": rng.choice(priorities), "cpu": rng.choice([0, 1, 30])}
        group = rng.choice([{}, {"minResources": {GPU: str(size * gpus)}}])
        cluster.add(*(gang(name, size, gpus, group, **more) if size > 1 else [job(name, gpus, **more)])).settle()
        if step > 10 and (running := cluster.running()):
            cluster.end(*cluster.names(rng.choice(running).partition("-")[0] + "-"))
        for _ in range(3):
            cluster.advance(11).settle()
        check_favoured_teams(cluster)
        before, queue = (cluster.running(), len(cluster.evicted)), cluster.engine.queue
        # A holder's new plan may be another that is as good, and so let others in.
        queue.wake_parked(
            [each for each in queue.parking.since if each not in queue.reserving.values()], "ForceActivate"
        )
        reserved = cluster.reserved()
        cluster.advance(0)
        assert (cluster.running(), len(cluster.evicted)) == before or cluster.reserved() != reserved
