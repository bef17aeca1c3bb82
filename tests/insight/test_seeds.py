"""One seed gives one answer, in whatever order Python walks its sets."""

import json
import os
import subprocess
import sys
from random import Random

from tests.batch.scenes import elastic_quota
from tests.insight.fleet import GPU, budget, gpu_node, job, lease, worker
from tests.shapes import apart, near, term
from tests.sharing.cluster import POLICIES, config

_RUN_ALL = """
import json, sys
from click.testing import CliRunner
from scheduler.cli.main import main
results = (CliRunner().invoke(main, each, catch_exceptions=False) for each in json.load(sys.stdin))
json.dump([json.loads(result.stdout) for result in results], sys.stdout)
"""


def crowded_cluster(rng):
    nodes = [f"n{i}" for i in range(12)]
    objects = [lease("berth"), *(gpu_node(name, rack=f"r{i % 3}") for i, name in enumerate(nodes))]
    objects += [elastic_quota(team, {GPU: "32"}, {GPU: "64"}) for team in "xyz"]
    homes = rng.sample(nodes * 2, 20)
    for i in range(6):
        objects += job(f"old{i}", 2, rng.choice([2, 4]), on=[homes.pop(), homes.pop()], namespace=rng.choice("xxy"))
    objects += [
        worker(f"web{i}", 1, on, {"app": "web"}, annotations={"berth/movable": "true"}) for i, on in enumerate(homes)
    ]
    objects.append(budget("web", "web", maxUnavailable=1))
    for i in range(8):
        spec = {"priority": rng.choice([0, 0, 5]), "namespace": rng.choice("xyz"), "activeDeadlineSeconds": 3600}
        spec |= rng.choice([{}, {"affinity": apart(term(f"g{i}"))}, {"affinity": near(term(f"g{i}", "rack"))}])
        group = rng.choice([None, {"topology_key": "rack"}, {"minResources": {GPU: "12", "cpu": "4"}}])
        objects += job(
            f"g{i}", count := rng.randint(2, 4), rng.choice([2, 4, 8]), least=count - i % 2, group=group, **spec
        )
    return objects


def questions(cli, seed):
    policies = config((*POLICIES, "Defragment"), Coscheduling={"preferredTopology": ["rack"]})
    shared = ["--snapshot", str(cli.file(crowded_cluster(Random(seed)))), "-o", "json"]
    shared += ["--config", str(cli.config(**policies))] if seed % 2 else []
    changes = [], ["--drain", "rack=r1"], ["--repack"], *[["--like", "n0"]] * (seed < 2)
    return [*(["simulate", "--seed", str(seed), *each, *shared] for each in changes), ["doctor", *shared]]


def answers(asked, hash_seed):
    env = os.environ | {"PYTHONHASHSEED": str(hash_seed)}
    return json.loads(
        subprocess.check_output([sys.executable, "-c", _RUN_ALL], input=json.dumps(asked).encode(), env=env)
    )


def test_gangs_get_one_answer_whatever_the_hash_seed(cli):
    asked = [each for seed in range(3) for each in questions(cli, seed)]
    first = answers(asked, 0)
    assert any(each.get("evicted") for each in first) and any(
        (each.get("drain") or {}).get("brokenGangs") for each in first
    )
    for hash_seed in 1, 2:
        for question, one, other in zip(asked, first, answers(asked, hash_seed), strict=True):
            assert one == other, question
