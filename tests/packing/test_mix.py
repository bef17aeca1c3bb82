"""What is kept up as the cluster changes, against what the objects say."""

import json
import os
import subprocess
import sys
from collections import Counter
from random import Random

import numpy as np
import pytest

from scheduler.devices.selectors import Selector
from scheduler.gpus.mix import COMMONEST, Mix
from scheduler.gpus.room import room_of
from scheduler.objects.pod import read_pod
from scheduler.objects.pod_schema import POD
from tests.devices.builders import allocated, cel
from tests.harness import World
from tests.packing.scenes import CONFIG, GPUS, PROFILES, dra_machine, job, machine, rig, shapes, sharer, world


def test_pods_are_read_again_once_their_claim_and_class_come():
    wanted, running = sharer("p", 50, on="n/d0")
    cluster = World(*dra_machine("n", 2), running, config=CONFIG, gates="DRAConsumableCapacity=true")
    assert shapes(cluster) == shapes(cluster.add(wanted)) == []
    assert shapes(cluster.add(GPUS)) == [(1, 1)]
    assert shapes(cluster.delete("p", "ResourceClaim")) == []
    assert shapes(cluster.add(wanted)) == [(1, 1)]


def test_odd_pods_neither_crowd_out_the_common_nor_leave_anything_behind():
    odd = [job(f"odd{i}", 1, on="n", tolerations=[{"key": f"k{i}", "operator": "Exists"}]) for i in range(300)]
    cluster = world(machine("n", 1000), *odd, *(job(f"pair{i}", 2, on="n") for i in range(3)))
    assert shapes(cluster) == [(1, 1)] * (COMMONEST - 1) + [(2, 3)]
    for kind, name in list(cluster.objects):
        if kind == "Pod":
            cluster.delete(name)
    mix = cluster.cluster.ledgers[Mix][0]
    assert [name for name, kept in vars(mix).items() if isinstance(kept, dict | list) and kept] == []


def test_a_selector_runs_once_for_each_model_however_many_nodes_there_are(monkeypatch):
    nodes = [each for i in range(60) for each in dra_machine(f"n{i}", 1, model="ab"[i % 2], uuid=f"u{i}")]
    odd = cel('device.attributes["gpu.example.com"].uuid != "" && device.attributes["gpu.example.com"].model == "a"')
    cluster, evaluations = world(*nodes), []
    shapes(cluster)
    evaluate = Selector._evaluate
    monkeypatch.setattr(Selector, "_evaluate", lambda *given: evaluations.append(given) or evaluate(*given))
    shapes(cluster.add(*sharer("p", 50, on="n0/d0", selectors=odd)))
    assert len(evaluations) == 2
    assert (room := room_of(cluster.cluster)).table(room.free())[0, :60].tolist() == [0.5, 0] + [1, 0] * 29


def test_the_mix_does_not_depend_on_the_hash_seed():
    program = """
from tests.packing.scenes import *
labels = lambda i: {"a": str(i), "b": str(40 - i), "c": str(i % 7)}
cluster = world(machine("n", 99), *(job(f"p{i}", 1, on="n", nodeSelector=labels(i)) for i in range(40)))
shapes(cluster)
print([sorted(e.values for e in s.constraints.node_selector.expressions) for s in room_of(cluster.cluster).shapes])
"""
    runs = (os.environ | {"PYTHONHASHSEED": seed} for seed in "123")
    command = [sys.executable, "-c", program]
    assert len({subprocess.check_output(command, env=env, cwd=PROFILES.parents[1]) for env in runs}) == 1


def left_of_each_gpu(cluster):
    """By node, each GPU's free memory and its size."""
    used = Counter()
    for each in cluster.all("ResourceClaim"):
        for device in allocated(each):
            used[device] += asked(each)[1]
    sizes = {each["metadata"]["name"]: each["spec"]["devices"] for each in cluster.all("ResourceSlice")}
    return {
        name: [(size - used[f"{name}/{d['name']}"], size) for d in sizes.get(name, ()) for size in [size_of(d)]]
        for name in (each["metadata"]["name"] for each in cluster.all("Node"))
    }


def size_of(device):
    return device["capacity"]["memory"]["value"]


def asked(claim):
    exactly = claim["spec"]["devices"]["requests"][0]["exactly"]
    return exactly["count"], exactly["capacity"]["requests"]["memory"]


def plain_room(gpus, count, memory):
    fitting = sum(left // memory for left, _ in gpus)
    return fitting * memory / gpus[0][1] if fitting >= count else 0


def with_shares_taken(gpus, count, memory):
    """From the fullest; None if they do not fit."""
    holding, rest = sorted(each for each in gpus if each[0] >= memory), [each for each in gpus if each[0] < memory]
    taken = [(left - memory, size) for left, size in holding[:count]]
    return [*taken, *holding[count:], *rest] if len(taken) == count else None


@pytest.mark.parametrize("seed", range(6))
def test_the_tables_equal_a_plain_count_and_no_gpu_is_overcommitted(seed):
    rng, cluster, checked = Random(seed), rig(), 0
    sizes = [120, 240] if seed % 2 else [120]
    for step in range(120):
        pods, nodes, name = cluster.all("Pod"), cluster.all("Node"), f"n{rng.randrange(12)}"
        wanted, user = sharer(f"p{step}", rng.choice([15, 40, 70, 120, 200]), count=rng.choice([1, 1, 1, 2, 3]))
        if (draw := rng.random()) < 0.2:
            # A node's slice outlives it, so that one which comes back has the GPUs that its claims name.
            made = dra_machine(name, rng.randint(1, 4), memory=rng.choice(sizes))
            cluster.put(*made[: 1 if ("ResourceSlice", name) in cluster.objects else 2])
        elif draw < 0.26 and nodes:
            cluster.delete("Node", rng.choice(nodes)["metadata"]["name"])
        elif draw < 0.45 and pods:
            gone = rng.choice(pods)["metadata"]["name"]
            cluster.delete("Pod", gone)
            cluster.delete("ResourceClaim", gone)
        else:
            cluster.put(wanted)
            checked += check_tables(cluster, wanted, user)
            cluster.put(user)
        cluster.run()
    assert checked > 500


def check_tables(cluster, wanted, user):
    """Returns how many cells it has compared."""
    room, raw, checked = room_of(cluster.engine.cluster), json.dumps(user).encode(), 0
    if not room.catch_up():
        return 0
    now, after = room.table(room.free()), room.table(room.free(), read_pod(POD.decode(raw), raw))
    for name, gpus in left_of_each_gpu(cluster).items():
        row = cluster.engine.cluster.row_of[name]
        assert min(gpus)[0] >= 0
        assert room.free().total[row] == pytest.approx(sum(left / size for left, size in gpus), abs=1e-5)
        for table, state in (now, gpus), (after, with_shares_taken(gpus, *asked(wanted))):
            if state is not None:
                plain = [plain_room(state, shape.ask.gpus, shape.ask.request.capacity[0][1]) for shape in room.shapes]
                np.testing.assert_allclose(table[:, row], plain, atol=1e-5)
                checked += len(plain)
    return checked
