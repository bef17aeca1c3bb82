"""Whatever the real scheduler does, the cache is the real cluster, and each Binding and victim has one verdict."""

from collections import Counter
from pathlib import Path
from random import Random

import pytest
import yaml

from scheduler.batch.reservations import reservations_of
from scheduler.formats.records import OF_BINDINGS, OF_VICTIMS
from scheduler.shadow import engine
from tests.batch.scenes import CONFIG, elastic_quota, gang
from tests.harness import World, node, pod
from tests.shadow.rig import PATIENCE, Beside
from tests.shapes import random_node, random_pod

GPU_CLUSTER = yaml.safe_load((Path(__file__).parents[2] / "examples/profiles/gpu-cluster.yaml").read_text())


@pytest.mark.parametrize("seed", range(6))
def test_the_cache_is_the_real_cluster(seed, monkeypatch):
    if seed % 3 == 0:
        monkeypatch.setattr(engine, "_SLICE_SECONDS", 0)  # It pauses wherever it can.
    rng, config, nodes = Random(seed), GPU_CLUSTER if seed % 2 else CONFIG, [f"n{i}" for i in range(4)]
    shadow = Beside(*map(node, nodes), elastic_quota("default", {"cpu": "4"}, {"cpu": "14"}), config=config, seed=seed)
    bound, marked = [], []

    def pods(on_a_node):
        return [name for kind, name in shadow.objects if kind == "Pod" and bool(shadow.node_of(name)) == on_a_node]

    for i in range(120):
        pending, running, choice = pods(False), pods(True), rng.random()
        if choice < 0.2:
            shadow.add(pod(f"p{i}", {"cpu": str(rng.randint(1, 4))}, priority=rng.randrange(3)))
        elif choice < 0.3:
            shadow.add(*gang(f"g{i}-", [rng.randint(1, 3)] * 3, rng.randint(2, 3), priority=rng.randrange(3)))
        elif choice < 0.5 and pending:
            bound.append(rng.choice(pending))
            shadow.bind(bound[-1], rng.choice(nodes))
        elif choice < 0.6 and pending and running:
            marked.append(rng.choice(running))
            shadow.preempt(rng.choice(pending), marked[-1])
        elif choice < 0.75 and pending + running:
            shadow.delete(rng.choice(pending + running))
        elif choice < 0.77:
            shadow.reload(config)
        else:
            shadow.advance(rng.choice([0.5, 3, 20]))
    for seconds in [PATIENCE] * 4 + [3600] * 8:  # So that every plugin's timer comes due.
        shadow.advance(seconds)

    cluster, live = shadow.cluster, {name: obj for (kind, name), obj in shadow.objects.items() if kind == "Pod"}
    assert {pod.name: pod.node_name for pod in cluster.pods.values()} == {n: shadow.node_of(n) for n in pods(True)}
    assert {member.pod.name for member in shadow.engine.queue.members.values()} == set(pods(False))
    nominated = {name: on for name in pods(False) if (on := live[name].get("status", {}).get("nominatedNodeName"))}
    assert {held.name: held.node_name for held in cluster.holds.pods.values()} == nominated
    assert not (cluster.assumed or cluster.doomed or shadow.engine.bindings.in_part)
    assert config is CONFIG or not reservations_of(cluster).by_key
    assert Counter(name for name, verdict in shadow.verdicts() if verdict in OF_BINDINGS) == Counter(bound)
    assert Counter(name for name, verdict in shadow.verdicts() if verdict in OF_VICTIMS) == Counter(marked)
    jobs = Counter(each.gang or each.name for each in shadow.records if each.verdict == "would_start")
    assert set(jobs.values()) == {1}
    for name in live:
        shadow.delete(name)
    journal, jobs = shadow.wait(PATIENCE).engine.journal, shadow.engine.jobs
    assert not (journal.seen or journal.bound or journal.evicted or jobs.told or jobs.startable)
    assert not shadow.engine.victims.plans


@pytest.mark.parametrize("seed", range(3))
def test_a_shadow_of_berth_itself_finds_no_difference(seed):
    rng = Random(seed)
    nodes = [random_node(rng, f"n{i}") for i in range(8)]
    real, shadow = World(*nodes, config=CONFIG, seed=seed + 1), Beside(*nodes)
    for i in range(50):
        real.add(asking := random_pod(rng, f"p{i}")).run()
        if node_name := real.node_of(f"p{i}"):
            shadow.add(asking).bind(f"p{i}", node_name)
        else:
            real.delete(f"p{i}")
    assert {verdict for _, verdict in shadow.wait().verdicts()} <= {"same", "equal"} and len(shadow.records) > 15
