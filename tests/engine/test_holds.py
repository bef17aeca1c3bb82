"""Holds are summed, and the sums give what going through them one by one would."""

from collections import Counter
from random import Random

import msgspec
import pytest

from scheduler.cache import holds
from scheduler.cache.transaction import Transaction
from scheduler.cache.validation import validate
from scheduler.framework.filtering import delta_of
from scheduler.sdk import Plugin, Status
from tests.batch.scenes import CONFIG, elastic_quota
from tests.harness import World, node, pod
from tests.shapes import random_node, random_pod


class PerApp(Plugin):
    def setup(self):
        self.apps = self.ledger(lambda pod: {pod.labels["app"]: 1})

    def filter_node(self, state, pod, node):
        if node.count(self.apps, pod.labels["app"]) > 1 or len(node.pods) > 3:
            return Status.unschedulable("crowded")
        return Status.unschedulable("enough") if node.total(self.apps, pod.labels["app"]) > 7 else None


@pytest.mark.parametrize("seed", range(20))
def test_the_sums_agree_with_a_walk(seed, monkeypatch):
    rng, config = Random(seed), {"profiles": [{"plugins": {"multiPoint": {"enabled": [{"name": "PerApp"}]}}}]}
    world = World(*(random_node(rng, f"n{i}") for i in range(6)), config=config, plugins=[PerApp])
    cluster, guaranteed = world.cluster, set()
    monkeypatch.setattr(holds, "_RANKS_KEPT", 3)

    def anyone(name):
        return random_pod(rng, name, priority=rng.choice([0, 3, 5, 9]), namespace=rng.choice("ab"))

    def goes_before(held, other):
        return held.priority >= other.priority or (held.uid in guaranteed and held.namespace != other.namespace)

    def walk(other):
        return delta_of(cluster, [held for held in cluster.holds.pods.values() if goes_before(held, other)])

    for i in range(40):
        if rng.random() < 0.3 and cluster.holds.pods:
            cluster.release(rng.choice(list(cluster.holds.pods)))
        else:
            world.decide(anyone(f"h{i}"))
            guaranteed |= {world.asked.uid} if rng.random() < 0.3 else set()
            cluster.hold(world.asked.on(f"n{rng.randrange(10)}"), world.asked.uid in guaranteed)
        summed = world.reasons(asking := anyone("p"))
        apps, ahead = world.engine.profiles["berth"].plugins["PerApp"].apps, cluster.holds.before(world.asked)
        expected = [held for held in cluster.holds.pods.values() if goes_before(held, world.asked)]
        assert (ahead.ledger(apps).total("db") if ahead else 0) == sum(h.labels["app"] == "db" for h in expected)
        with monkeypatch.context() as patch:
            patch.setattr(cluster.holds, "delta", walk)
            assert summed == world.reasons(asking)
        validate(cluster)
    assert len(cluster.holds.rivals) <= 3


def test_a_decision_looks_at_no_hold():
    class Counted(dict):
        reads = 0

        def __iter__(self):
            Counted.reads += 1
            return super().__iter__()

        def values(self):
            Counted.reads += 1
            return super().values()

    nominees = [pod(f"h{i}", {"cpu": "3"}, nodeSelector={"no": "node"}) for i in range(50)]
    nominees = [each | {"status": {"nominatedNodeName": f"n{i}"}} for i, each in enumerate(nominees)]
    world = World(
        *(node(f"n{i}") for i in range(51)),
        elastic_quota("default", {"cpu": "1"}, {"cpu": "999"}),
        *nominees,
        config=CONFIG,
    )
    assert world.fitting(pod("p", {"cpu": "2"})) == ["n50"]
    world.cluster.holds.pods = Counted(world.cluster.holds.pods)
    evaluations = [
        hook.evaluations for hook in world.engine.profiles["berth"].filter if hook.name == "NodeResourcesFit"
    ]
    assert (len(world.fitting(pod("q", {"cpu": "1"}))), Counted.reads) == (51, 0)
    assert [hook.evaluations for hook in world.engine.profiles["berth"].filter if hook.name == "NodeResourcesFit"] == [
        evaluations[0] + 51
    ]


@pytest.mark.parametrize(("least", "winner"), [("4", "claimant"), ("0", "borrower")])
def test_after_a_restart_a_guaranteed_hold_is_safe_from_a_higher_priority(least, winner):
    claimant = pod("claimant", {"cpu": "4"}, namespace="a") | {"status": {"nominatedNodeName": "n"}}
    borrower = pod("borrower", {"cpu": "4"}, namespace="b", priority=9)
    world = World(claimant, borrower, node("n"), elastic_quota("a", {"cpu": least}, {}), config=CONFIG)
    assert [each.name for each in world.run().cluster.pods.values()] == [winner]


def contents(cluster):
    held = {uid: (each.node_name, uid in cluster.holds.guaranteed) for uid, each in cluster.holds.pods.items()}
    return dict(cluster.pods), set(cluster.assumed), set(cluster.doomed), held


@pytest.mark.parametrize("seed", range(20))
def test_a_transaction_returns_to_any_mark_and_through_any_pause(seed):
    rng = Random(seed)
    world = World(*(random_node(rng, f"n{i}") for i in range(4)), config=CONFIG)
    world.add(*(random_pod(rng, f"r{i}", nodeName=f"n{i % 4}") for i in range(8)))
    cluster, marks = world.cluster, []
    model = next(iter(cluster.pods.values()))

    def new(uid):
        return msgspec.structs.replace(model, uid=uid, node_name=f"n{rng.randrange(4)}")

    cluster.assume(new("assumed"))
    cluster.set_doomed(model.uid, True)
    for i in range(3):
        cluster.hold(new(f"held{i}"), guaranteed=i == 0)
    before, real = contents(cluster), list(cluster.pods)
    with Transaction(cluster) as transaction:
        for i in range(40):
            marks.append((transaction.mark(), contents(cluster)))
            step = rng.choice(["place", "evict", "evict", "restore", "release", "rollback", "pause"])
            if step == "rollback":
                *marks, (mark, then) = marks[: rng.randint(max(1, len(marks) - 4), len(marks))]
                transaction.rollback(mark)
                assert contents(cluster) == then
            elif step == "pause":
                transaction.pause()
                assert (contents(cluster), transaction.vacated) == (before, {})
                transaction.resume()
                assert contents(cluster) == marks[-1][1]
            else:
                subject = {"place": new(f"new{i}"), "release": f"held{i % 4}"}.get(step, rng.choice(real))
                getattr(transaction, step)(subject)
            gone = [before[0][uid].node_name for uid in real if uid not in cluster.pods]
            assert transaction.vacated == Counter(gone)
            validate(cluster)
    assert contents(cluster) == before
