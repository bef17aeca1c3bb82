"""FairShare looks for victims only among the teams that could lose any, and a job that finds none sleeps."""

import pytest

from scheduler.actions.eligibility import Eligibility
from scheduler.plugins.fair_share import FairShare
from scheduler.sdk import Plugin, Status
from tests.harness import node
from tests.shapes import GPU
from tests.sharing.cluster import HOUR, GpuCluster, config, gang, job, jobs, nodes, team

WITHOUT_BACKFILL = config(("Coscheduling", "CapacityScheduling", "FairShare"))


@pytest.fixture
def asked_about(monkeypatch):
    """The teams of the Pods that each call of `may_evict` has got."""
    calls, may_evict = [], FairShare.may_evict

    def noting(plugin, unit, pods, lacking):
        calls.append({pod.team for pod in pods})
        return may_evict(plugin, unit, pods, lacking)

    monkeypatch.setattr(FairShare, "may_evict", noting)
    return calls


def unevenly_shared():
    """`rich` has 3 nodes, and `poor` half of one."""
    running = [each for i in range(3) for each in jobs("rich", 2, 4, first=2 * i, on=f"n{i}")]
    running += [job("poor-0", 4, "n3", namespace="poor"), job("rich-6", 4, "n3", namespace="rich")]
    teams = map(team, ("rich", "poor", "asker"))
    return GpuCluster(*nodes(4), *teams, *running, config=config()).run().advance(2 * HOUR)


def unbreakable():
    """`rich` has one gang on all 3 nodes, which it would be unfair to take."""
    running = gang("rich", 3, on=["n0", "n1", "n2"], namespace="rich")
    return GpuCluster(*nodes(3), team("rich"), team("asker"), *running, config=config()).run().advance(2 * HOUR)


def test_the_policies_are_asked_only_about_teams_above_an_even_split(asked_about):
    cluster = unevenly_shared().add(job("asker-0", 4, namespace="asker")).settle()
    assert cluster.node_of("asker-0") and asked_about == [{"rich"}] * 4


def test_nor_about_a_node_on_which_those_teams_have_too_little(asked_about):
    cluster = unevenly_shared().add(job("asker-0", 8, namespace="asker")).settle()
    assert cluster.node_of("asker-0") and len(asked_about) == 3


def test_a_pod_that_is_leaving_anyway_is_taken_whatever_its_team():
    cluster = unevenly_shared().end("rich-6").add(job("poor-1", 4, "n3", namespace="poor"))
    cluster.patch("poor-0", {"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}})
    cluster.add(job("asker-0", 4, namespace="asker")).run()
    assert cluster.engine.debug()["nominations"] == [{"pod": "asker/asker-0", "node": "n3"}]


def test_a_gang_that_found_no_victims_sleeps_while_room_comes_free_for_a_part_of_it():
    cluster = unbreakable().add(node("spare", {GPU: "8"}), *gang("asker", 2, namespace="asker")).run().advance(11)
    attempts = cluster.attempts("asker0")
    for i in range(3):
        cluster.add(job(f"web{i}", 0, cpu=1, on="spare")).run().end(f"web{i}").advance(11)
    assert cluster.attempts("asker0") == attempts and not cluster.evicted


def test_a_gang_that_would_go_whole_is_judged_once_for_all_its_nodes(monkeypatch):
    cluster, judged = unbreakable(), []
    monkeypatch.setattr(Eligibility, "approves", lambda _, victims: judged.append(len(victims)))
    assert not cluster.add(job("asker-0", 8, namespace="asker")).run().evicted and judged == [3]


def after(cluster, seconds):
    """Each timer runs at its own time."""
    end = cluster.clock.now() + seconds
    while (due := cluster.engine.next_due()) is not None and due < end:
        cluster.advance(max(due - cluster.clock.now(), 0.001))
    return cluster.advance(end - cluster.clock.now()).settle()


def three_of_four(*more, priority=0):
    running = [job(f"rich-{i}", 8, f"n{i}", namespace="rich", priority=priority) for i in range(3)]
    every = nodes(4, labels=lambda i: {"i": str(i)})
    return after(GpuCluster(*every, team("rich"), team("asker"), *running, *more, config=WITHOUT_BACKFILL), 2 * HOUR)


@pytest.mark.parametrize("quota", [[], [team("other")]], ids=["with no quota", "with a quota"])
def test_a_gang_reclaims_the_rest_after_a_pod_that_came_since_the_last_look_has_gone(quota):
    cluster = after(three_of_four(*quota).add(job("web", 0, "n0", cpu=1, namespace="rich")).run(), 1)
    after(cluster.add(job("short", 8, "n3", namespace="other"), *gang("g", 2, namespace="asker")).run(), 30)
    assert not cluster.evicted
    assert after(cluster.end("short"), 300).running("g") == ["g0", "g1"] and len(cluster.evicted) == 1


def test_victims_that_are_too_young_are_taken_when_they_are_old_enough_whatever_looks_come_between():
    rich = gang("rich", 3, on=["n0", "n1", "n2"], namespace="rich")
    cluster = GpuCluster(*nodes(6), *map(team, ("rich", "young", "asker")), *rich, config=WITHOUT_BACKFILL)
    after(cluster, 2 * HOUR).add(*(job(f"young-{i}", 8, f"n{3 + i}", namespace="young") for i in range(3)))
    after(cluster.add(job("asker-0", 8, namespace="asker")).run(), 1000)
    cluster.patch("asker-0", {"metadata": {"labels": {"a": "b"}}}).add(job("web", 0, "n0", cpu=1)).run()
    assert not after(cluster, HOUR - 1100).evicted and after(cluster, 400).node_of("asker-0")


def test_it_still_preempts_by_priority_as_soon_as_a_pod_that_it_could_not_take_has_left():
    def with_a_port(pod):
        pod["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
        return pod

    cluster = three_of_four(job("large", 8, "n3"), with_a_port(job("low", 0, "n3", cpu=1, priority=-1)), priority=10)
    after(cluster.add(with_a_port(job("asker-0", 8, namespace="asker", nodeSelector={"i": "3"}))).run(), 1000)
    assert after(cluster.end("large"), 11).evicted == ["low"]


@pytest.mark.parametrize(("exposed", "evicted"), [("a", []), ("b", ["b-0"])])
def test_a_guarantee_against_one_team_exposes_no_other_to_a_refusal_that_evictions_would_lift(exposed, evicted):
    class Owes(Plugin):
        def admit(self, unit):
            return Status.guaranteed_against([exposed])

    class Refuses(Plugin):
        def admit(self, unit):
            if any(each.team == "b" for each in self.pods_on("n0")):
                return Status.short_of([GPU], lambda pod: True, "b still runs")

    objects = *nodes(2), job("b-0", 8, "n0", namespace="b"), *gang("g", 1, namespace="asker")
    cluster = GpuCluster(*objects, config=config(("Coscheduling", "Owes", "Refuses")), plugins=[Owes, Refuses])
    assert cluster.run().evicted == evicted
