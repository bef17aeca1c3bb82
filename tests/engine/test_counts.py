from collections import Counter
from random import Random

import pytest

from scheduler.cache.queries import PodQuery
from scheduler.objects.selectors import EVERYTHING
from tests.harness import World, node, pod


@pytest.mark.parametrize("seed", range(10))
def test_kept_sums_by_domain_follow_pods_and_nodes(seed):
    rng, world = Random(seed), World()
    cluster = world.cluster
    for i in range(300):
        name = f"n{rng.randrange(12)}"
        if rng.random() < 0.2:
            world.add(node(name, labels={"zone": f"z{rng.randrange(5)}"} if rng.random() < 0.8 else {}))
        elif rng.random() < 0.6 or not cluster.pods:
            world.add(pod(f"p{i}", nodeName=name))
        else:
            world.delete(rng.choice(list(cluster.pods.values())).name)
        column = cluster.label("zone")
        sums = cluster.queries[PodQuery(None, EVERYTHING)].by_domain(column)
        homes = filter(None, (cluster.node(each.node_name) for each in cluster.pods.values()))
        expected = Counter(home.labels["zone"] for home in homes if "zone" in home.labels)
        assert +Counter(dict(zip(column.values, sums.tolist(), strict=True))) == expected
