"""One node stands for all that are like it, and the scores are those of working out each."""

from random import Random

import numpy as np
import pytest

from scheduler.gpus.alike import Alike
from scheduler.gpus.room import room_of
from scheduler.plugins.gpu_packing import GpuPacking
from scheduler.testing import Harness, node, pod

GPU = "nvidia.com/gpu"
CONFIG = {"profiles": [{"plugins": {"multiPoint": {"enabled": [{"name": "GpuPacking", "weight": 2}]}}}]}


def machine(rng, i):
    return node(f"n{i}", {"cpu": rng.choice(["16", "16", "32"]), GPU: rng.choice("488")}, {"model": rng.choice("aab")})


def scores_of(seed, monkeypatch):
    rng, seen, score = Random(seed), [], GpuPacking.score

    def noted(self, state, pod, nodes):
        seen.append(np.broadcast_to(scores := score(self, state, pod, nodes), len(nodes)))
        return scores

    with monkeypatch.context() as patch:
        patch.setattr(GpuPacking, "score", noted)
        cluster, names = Harness(*(machine(rng, i) for i in range(40)), config=CONFIG), []
        for i in range(120):
            where = {"nodeSelector": {"model": "b"}} if rng.random() < 0.2 else {}
            names.append(f"p{i}")
            cluster.add(pod(names[-1], {"cpu": rng.choice("1248"), GPU: rng.choice("0124")}, **where)).run()
            if rng.random() < 0.1:
                cluster.add(machine(rng, rng.randrange(50)))
            for _ in range(len(names) if i == 90 else rng.random() < 0.2):
                cluster.delete(names.pop(rng.randrange(len(names))))
    return np.concatenate(seen)


@pytest.mark.parametrize("seed", range(5))
def test_the_scores_are_those_of_each_node_by_itself(seed, monkeypatch):
    together, move = scores_of(seed, monkeypatch), Alike._move
    monkeypatch.setattr(Alike, "_move", lambda self, row, state: move(self, row, row))
    assert together == pytest.approx(scores_of(seed, monkeypatch), abs=0.05)


def test_empty_nodes_are_one_set_and_full_ones_another_whatever_cpu_they_have_left():
    full = [pod(f"p{i}", {"cpu": f"{i + 1}00m", GPU: "8"}, nodeName=f"n{i}") for i in range(20)]
    room = room_of(Harness(*(node(f"n{i}", {GPU: "8"}) for i in range(64)), *full, config=CONFIG).cluster)
    assert room.catch_up() and sorted(room.alike.sizes) == [20, 44]
