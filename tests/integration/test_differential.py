"""The same seeded Pods on the same cluster get the same scores and messages from the real kube-scheduler."""

import re
import time
from collections import defaultdict
from random import Random

import pytest

from scheduler.actions.attempt import ACTIONS
from tests.harness import World, configured
from tests.integration.support import pending_message
from tests.shapes import random_node, random_pod

SCORE = r'"Plugin scored node for pod".* pod="default/{}" plugin="(\w+)" node="(\w+)" score=(\d+)'
NOISE = re.compile("no new claims to deallocate, |still not schedulable, ")


@pytest.mark.parametrize(("seed", "strategy"), [(1, "LeastAllocated"), (2, "MostAllocated")])
def test_every_score_and_message_agrees(plane, api, seed, strategy):
    rng = Random(seed)
    config = configured("NodeResourcesFit", scoringStrategy={"type": strategy})
    objects = [random_node(rng, f"n{i}") for i in range(10)]
    objects += [random_pod(rng, f"old{i}", nodeName=f"n{i % 10}") for i in range(8)]
    service = {"selector": {"app": "web"}, "ports": [{"port": 80}]}
    objects.append({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": service})
    world = World(*api.create_all(objects), config=config)
    peer = plane.start_kube_scheduler({**config, "percentageOfNodesToScore": 100}, ["--vmodule=schedule_one=10"])
    weights, scored, refused = world.engine.profiles["berth"].spec.weights, 0, 0
    for i in range(60):
        asking = api.create(random_pod(rng, f"p{i}"))
        live = api.wait_for(asking, lambda live: live["spec"].get("nodeName") or pending_message(live))
        ours = world.decide(asking, ACTIONS)
        if not live["spec"].get("nodeName"):
            assert world.proposal.message == NOISE.sub("", pending_message(live))
            api.delete(live)
            refused += 1
            time.sleep(0.05)
            continue
        theirs = defaultdict(dict)
        for plugin, name, score in re.findall(SCORE.format(f"p{i}"), peer.log()):
            theirs[plugin][name] = int(score)
        own = {p: {n: s * weights[p] for n, s in world.scores(asking, p).items()} for p in ours.scores}
        assert own == theirs and live["spec"]["nodeName"] in world.fitting(asking), asking["spec"]
        scored += bool(theirs)
        world.add(live)
    assert scored > 10 and refused > 3
