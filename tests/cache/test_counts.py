from collections import Counter
from random import Random

import numpy as np
import pytest

from scheduler.cache.codes import CodeColumn
from scheduler.cache.counts import Counts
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


@pytest.mark.parametrize(("size", "kept"), [(255, True), (256, False)])
def test_a_column_is_kept_only_once_it_is_dense(size, kept):
    counts = Counts()
    counts.add(0, 2), counts.add(5, 1)
    assert (counts.column(size) is counts.column(size)) == kept
    counts.add(5, -1), counts.add(size, 3)
    assert np.flatnonzero(counts.column(size + 1)).tolist() == [0, size]


@pytest.mark.parametrize(("size", "walks"), [(255, 5), (256, 8)])
def test_the_latest_three_sums_by_domain_are_kept_unless_the_domains_far_outnumber_the_nodes(size, walks, monkeypatch):
    zones, counts = CodeColumn(lambda zone: zone, ["a", "b", None, *range(size - 3)]), Counts()
    masks, walked, walk = [np.arange(size) != row for row in (0, 1, 2, 3)], [], Counts._summed
    monkeypatch.setattr(Counts, "_summed", lambda *args: walked.append(args) or walk(*args))

    def sums(mask):
        totals = counts.by_domain(zones, mask).tolist()
        assert totals[3:] == [0] * (size - 3)
        return totals[:3]

    counts.add(0, 1), counts.add(1, 2)
    assert [sums(mask) for mask in masks] == [[0, 0, 2], [0, 1, 0], [0, 1, 2], [0, 1, 2]]
    counts.add(0, 4), counts.add(1, 4)
    found = [sums(mask) for mask in masks[::-1]]
    assert (found, len(walked)) == ([[0, 5, 6], [0, 5, 6], [0, 5, 0], [0, 0, 6]], walks)
