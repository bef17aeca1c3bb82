"""The resource scores that are kept from Pod to Pod equal those of a scheduler that has just started."""

from random import Random

import pytest

from tests.harness import World, configured, node, pod
from tests.shapes import GPU

SHAPES = [{"cpu": "1"}, {"cpu": "500m", "memory": "2Gi"}, {"memory": "1Gi", GPU: "1"}, {}]
MOST = {"type": "MostAllocated", "resources": [{"name": GPU, "weight": 3}, {"name": "cpu", "weight": 1}]}


@pytest.mark.parametrize("seed", range(6))
def test_through_pods_and_nodes_that_come_and_go(seed):
    rng, config = Random(seed), configured("NodeResourcesFit", scoringStrategy=MOST) if seed % 2 else None

    def any_node():
        return node(f"n{rng.randrange(6)}", {"cpu": rng.choice(["8", "16"]), GPU: rng.choice(["0", "4"])})

    world, running = World(*(any_node() for _ in range(12)), config=config), []
    for step in range(40):
        for i in range(rng.choice([1, 1, 1, 2, 3, 14])):
            if running and rng.random() < 0.45:
                world.delete(running.pop(rng.randrange(len(running))))
            else:
                running.append(f"p{step}-{i}")
                world.add(pod(running[-1], rng.choice(SHAPES), nodeName=f"n{rng.randrange(7)}"))
        if rng.random() < 0.1:
            world.add(any_node())
        asked, fresh = (
            pod("asked", SHAPES[step // 10 if step % 4 else 0]),
            World(*world.objects.values(), config=config),
        )
        for plugin in "NodeResourcesFit", "NodeResourcesBalancedAllocation":
            assert world.scores(asked, plugin) == fresh.scores(asked, plugin)
