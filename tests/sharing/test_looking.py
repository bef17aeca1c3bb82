"""FairShare looks for victims only among the teams that could lose any, and only as often as it says."""

import pytest

from scheduler.plugins.fair_share import FairShare
from tests.harness import node
from tests.shapes import GPU
from tests.sharing.cluster import HOUR, GpuCluster, config, gang, job, jobs, nodes, team

PAUSE = 300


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


def test_a_job_that_found_no_victims_does_not_search_again_until_the_next_look(asked_about):
    cluster = unbreakable().add(job("asker-0", 8, namespace="asker")).run().advance(PAUSE)
    cluster.add(job("web", 0, cpu=1, namespace="rich")).run().advance(1)
    searches, attempts = len(asked_about), cluster.attempts("asker-0")
    for i in range(3):
        cluster.patch("asker-0", {"metadata": {"labels": {"try": str(i)}}}).advance(11)
    assert (len(asked_about), cluster.attempts("asker-0")) == (searches, attempts + 3)
    cluster.advance(PAUSE)
    assert 0 < searches < len(asked_about)


def test_a_job_that_could_not_use_the_victims_room_at_first_takes_it_by_the_next_look():
    picky = job("asker-0", 4, namespace="asker", nodeSelector={"disk": "ssd"})
    cluster = unevenly_shared().add(picky).run().advance(2 * PAUSE)
    assert cluster.evicted == []
    cluster.patch("asker-0", {"spec": {"nodeSelector": {"disk": None}}}).run().advance(PAUSE + 1).settle()
    assert cluster.node_of("asker-0") and len(cluster.evicted) == 1


def test_a_gang_that_found_no_victims_sleeps_while_room_comes_free_for_a_part_of_it():
    cluster = unbreakable().add(node("spare", {GPU: "8"}), *gang("asker", 2, namespace="asker")).run().advance(11)
    attempts = cluster.attempts("asker0")
    for i in range(3):
        cluster.add(job(f"web{i}", 0, cpu=1, on="spare")).run().end(f"web{i}").advance(11)
    assert cluster.attempts("asker0") == attempts and not cluster.evicted
