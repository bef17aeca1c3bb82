import time
from collections import Counter
from datetime import UTC, datetime

import pytest

from scheduler.plugins.license_seats import LicenseSeats
from scheduler.plugins.load_aware import LoadAware
from scheduler.testing import Harness, node, pod

METRICS = "/apis/metrics.k8s.io/v1beta1/nodes"


def user(name, licences="solver=1", **spec):
    return pod(name, annotations={"berth/licenses": licences}, **spec)


def licensed(*objects):
    return Harness(LicenseSeats, node("a"), node("b"), *objects, args={"seats": {"solver": 2, "cad": 1}}).run()


def test_seats_are_exact_through_a_burst_and_count_other_schedulers_pods():
    cluster = licensed(user("old", nodeName="a", schedulerName="other"), *(user(f"p{i}") for i in range(10)))
    assert sum(cluster.node_of(f"p{i}") is not None for i in range(10)) == 1
    assert "licence solver has 2 of 2 seat(s) in use" in cluster.message_of("p9")
    cluster.delete("old").run()
    assert sum(cluster.node_of(f"p{i}") is not None for i in range(10)) == 2


@pytest.mark.parametrize(
    ("annotation", "complaint"),
    [
        (" solver = 1 , cad=1,", None),
        ("", None),
        ("solver=1,solver=2", "has 2 seat(s), and it needs 3"),
        ("solver", "has 'solver' where NAME=COUNT belongs"),
        ("solver=-1", "where NAME=COUNT belongs"),
        ("solver=1;cad=1", "where NAME=COUNT belongs"),
        ("matlab=1", "licence matlab is not among"),
    ],
)
def test_the_annotation_is_read_or_the_pod_says_why_not(annotation, complaint):
    cluster = licensed(user("p", annotation))
    assert complaint in cluster.message_of("p") if complaint else cluster.node_of("p")


def test_a_preemptors_seat_is_not_taken_on_another_node():
    cluster = licensed(user("old", "cad=1", nodeName="a"), user("low", "cad=1"), user("high", "cad=1", priority=9))
    assert cluster.evicted == ["old"]
    cluster.delete("old")
    assert cluster.fitting(user("late", "cad=1")) == []
    assert (cluster.run().node_of("high"), cluster.node_of("low")) == ("a", None)


def samples(age=0, **cpu):
    when = datetime.fromtimestamp(time.time() - age, UTC).isoformat()
    usage = {name: {"cpu": used, "memory": "1048576Ki"} for name, used in cpu.items()}
    return {METRICS: {"items": [{"metadata": {"name": n}, "timestamp": when, "usage": u} for n, u in usage.items()]}}


def test_measured_use_outweighs_requests():
    idle = pod("idle", {"cpu": "2"}, nodeName="cool") | {"status": {"phase": "Running"}}
    cluster = Harness(
        LoadAware, node("hot"), node("cool"), idle, responses=samples(hot="3500000000n", cool="100m")
    ).run()
    assert cluster.fitting(pod("p", {"cpu": "1500m"})) == ["cool"]


def test_a_burst_does_not_herd_onto_the_coolest_node():
    nodes = [node(name, {"cpu": "10"}) for name in "ab"]
    cluster = Harness(LoadAware, *nodes, responses=samples(a="1", b="4")).run()
    cluster.add(*(pod(f"p{i}", {"cpu": "1"}) for i in range(14))).run().advance(16)
    assert Counter(cluster.node_of(f"p{i}") for i in range(14)) == {"a": 7, "b": 4, None: 3}
    assert "would use more than 80% of their cpu" in cluster.message_of("p13")


@pytest.mark.parametrize("responses", [samples(age=600, a="4", b="0"), {}], ids=["stale", "absent"])
def test_without_a_fresh_sample_it_goes_by_requests(responses):
    cluster = Harness(
        LoadAware, node("a"), node("b"), pod("old", {"cpu": "2"}, nodeName="b"), responses=responses
    ).run()
    scores = cluster.scores(pod("p"), "LoadAware")
    assert scores["a"] > scores["b"]


def test_a_pod_is_retried_when_the_last_sample_goes_stale():
    responses = samples(a="4")
    cluster = Harness(LoadAware, node("a"), responses=responses).run().add(pod("p")).run()
    assert cluster.node_of("p") is None
    responses.clear()
    assert cluster.advance(200).node_of("p") == "a"
