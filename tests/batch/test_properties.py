from collections import Counter
from random import Random

import pytest

from scheduler.framework.context import ApiFailure
from scheduler.testing import node, pod
from tests.batch.scenes import batch, elastic_quota, gang, placed


@pytest.mark.parametrize("seed", range(60))
def test_random_gangs_quotas_arrivals_and_failed_bindings_settle_soundly(seed):
    rng = Random(seed)
    most = {team: rng.randint(4, 14) for team in "ab"}
    quotas = [elastic_quota(team, {"cpu": str(rng.randint(0, 4))}, {"cpu": str(cpu)}) for team, cpu in most.items()]
    cluster = batch(*(node(f"n{i}") for i in range(rng.randint(2, 5))), *quotas)
    arrivals, gangs = [], {}
    for name in "uvwxy":
        size, cpu, team = rng.randint(2, 5), rng.randint(1, 3), rng.choice("ab")
        gangs[name] = rng.randint(2, size), cpu, team
        arrivals += gang(name, [cpu] * size, gangs[name][0], namespace=team, priority=rng.choice([0, 0, 5]))
    arrivals += [pod(f"p{i}", {"cpu": "1"}, namespace=rng.choice("ab"), priority=rng.choice([0, 9])) for i in range(4)]
    rng.shuffle(arrivals)

    refused = []

    def sometimes_refuse(member):
        if rng.random() < 0.2:
            refused.append(member)
            raise ApiFailure(500, "no")

    def turn(seconds):
        for name in cluster.advance(seconds).evicted:
            if ("Pod", name) in cluster.objects and rng.random() < 0.7:
                cluster.delete(name)
        used = Counter()
        for each in cluster.cluster.pods.values():
            used[each.namespace] += each.requests["cpu"]
        assert all(used[team] <= 1000 * cpu for team, cpu in most.items())
        return used

    cluster.api.on_bind = sometimes_refuse
    for arrival in arrivals:
        cluster.add(arrival)
        if rng.random() < 0.4:
            turn(rng.choice([0, 2]))
    cluster.api.on_bind = lambda _: None
    for _ in range(20):
        used = turn(11)

    assert not cluster.cluster.assumed and not cluster.cluster.holds.pods
    free = cluster.cluster.resources["cpu"].free
    assert free.min() >= 0
    for name, (least, cpu, team) in gangs.items():
        bound = len(placed(cluster, name))
        waiting = sum(kind == "Pod" and each[0] == name for kind, each in cluster.objects) - bound
        room = min((free // (1000 * cpu)).sum(), (1000 * most[team] - used[team]) // (1000 * cpu), waiting)
        assert bound >= least or room < least - bound, f"{name} could start"
        # A member whose Binding was refused holds its room, which a higher priority may take as it may a bound one's.
        highest = max(each.priority for each in cluster.cluster.pods.values()) if bound else 0
        outranked = [each.name for each in refused if each.priority < highest]
        lost = any(each[0] == name for each in (*cluster.evicted, *outranked))
        assert bound == 0 or bound >= least or lost, f"{name} is part-bound"
