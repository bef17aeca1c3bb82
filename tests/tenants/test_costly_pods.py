"""No valid Pod holds the loop for long, or taxes the Pods of others."""

import gc
import itertools
import random
import weakref

import pytest

from tests.devices.builders import cel, claim, device, device_class, request, resource_slice, user
from tests.harness import World, node, pod
from tests.shapes import HOST, PREFERRED, REQUIRED, apart, on_nodes, spread, where
from tests.sharing.cluster import gang, job, member, pod_group
from tests.tenants.rig import LONGEST_TURN, NODES, Busy, capped

_serial = itertools.count()


def everywhere(key=HOST, size=1):
    """It selects every Pod, by a selector that no other term has."""
    expressions = [{"key": f"k{next(_serial)}", "operator": "DoesNotExist"} for _ in range(size)]
    return {"topologyKey": key, "namespaceSelector": {}, "labelSelector": {"matchExpressions": expressions}}


def shunning(terms):
    return {"podAntiAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": term} for term in terms]}}


def wide(count):
    return shunning(everywhere() for _ in range(count))


def sharing(keys, terms):
    return [everywhere(size=len(range(i, keys, terms))) for i in range(terms)]


def spreading(terms):
    mode = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    return [{"topologyKey": term["topologyKey"], "labelSelector": term["labelSelector"], **mode} for term in terms]


def with_ports(count):
    ports = [{"containerPort": 80, "hostPort": 1 + i // 2, "hostIP": f"10.0.0.{i % 2}"} for i in range(count)]
    return {"containers": [{"name": "c", "image": "i", "ports": ports}]}


def with_resources(count):
    amounts = {f"example.com/r{i}": "1" for i in range(count)}
    return {"containers": [{"name": "c", "image": "i", "resources": {"requests": amounts, "limits": amounts}}]}


def volume(i):
    return {"name": f"v{i}", "persistentVolumeClaim": {"claimName": f"c{i}"}}


LIMITS = {
    "preferred Pod affinity and anti-affinity terms": (500, lambda n: {"affinity": wide(n)}),
    "required Pod affinity and anti-affinity terms": (500, lambda n: {"affinity": apart(*map(everywhere, [HOST] * n))}),
    "keys and values in one selector": (200, lambda n: {"affinity": shunning([everywhere(size=n)])}),
    "keys and values in its required": (250, lambda n: {"affinity": {"podAffinity": {REQUIRED: sharing(n, 32)}}}),
    "keys and values in all": (2500, lambda n: {"affinity": shunning(sharing(n, 500))}),
    "topologySpreadConstraints": (
        32,
        lambda n: {"topologySpreadConstraints": [each for i in range(n) for each in spread(f"a{i}", HOST, hard=i % 2)]},
    ),
    "tolerations": (250, lambda n: {"tolerations": [{"key": f"k{i}", "operator": "Exists"} for i in range(n)]}),
    "expressions about nodes": (
        2000,
        lambda n: {"affinity": on_nodes(*(where(f"k{i}" if i % 2 else "number", "Gt", str(i)) for i in range(n)))},
    ),
    "values in its expressions": (20_000, lambda n: {"affinity": on_nodes(where("number", "In", *map(str, range(n))))}),
    "kinds of resource": (50, with_resources),
    "host ports": (20_000, with_ports),
    "persistent volumes": (256, lambda n: {"volumes": list(map(volume, range(n)))}),
    "resourceClaims": (64, lambda n: {"resourceClaims": [{"name": f"c{i}", "resourceClaimName": "c"}
                                                         for i in range(n)]}),
}  # fmt: skip


@pytest.mark.parametrize("what", LIMITS)
@capped
def test_a_pod_at_a_limit_is_decided_and_one_past_it_is_told_so(what):
    most, spec = LIMITS[what]
    cluster = Busy().add(claim("c"), pod("at", priority=5, **spec(most)), pod("past", **spec(most + 1))).work()
    assert "at most" not in cluster.messages.get("at", "") and (cluster.node_of("at") or cluster.messages["at"])
    assert f"this Pod has {most + 1} {what}" in cluster.messages["past"]
    assert cluster.messages["past"].partition("this scheduler takes at most ")[2].startswith(str(most))
    assert cluster.reasons_of["past"] == "Unschedulable" and cluster.longest_turn < LONGEST_TURN


@capped
def test_a_member_past_a_limit_costs_its_gang_nothing():
    huge = member("g0", "g", 0, **with_resources(10_000))
    cluster = Busy().add(pod_group("g", 2), huge, member("g1", "g", 1)).work()
    assert "this Pod has 10000 kinds of resource" in cluster.messages["g1"] and cluster.longest_turn < LONGEST_TURN


@capped
def test_a_plain_pod_passes_the_wide_ones_ahead_of_it_and_they_are_placed_too():
    cluster = Busy().add(*(pod(f"wide{i}", affinity=wide(300)) for i in range(8)), job("plain", 1))
    cluster.work(until=lambda: cluster.node_of("plain"))
    assert cluster.running("wide") == []
    assert len(cluster.work().running("wide")) == 8 and cluster.longest_turn < LONGEST_TURN
    assert not cluster.cluster.queries.pins


@capped
def test_a_wide_pod_is_placed_though_pods_come_and_go_in_each_of_its_pauses():
    cluster = Busy().add(pod("wide", affinity=wide(500)))
    for i in range(2000):  # noqa: B007
        turns = iter([False, True])
        cluster.add(job("other", 0, on="n0")).delete("other").work(until=lambda: next(turns))  # noqa: B023
        if cluster.node_of("wide"):
            break
    assert cluster.node_of("wide") and i > 1


@capped
def test_a_pod_that_spreads_over_a_key_that_no_node_has_sleeps_until_one_has_it():
    cluster = Busy(50).add(pod("lost", topologySpreadConstraints=spreading([everywhere("shelf")]))).work()
    before = cluster.all_attempts()
    cluster.churn(10)
    assert cluster.all_attempts() - before == 10
    assert cluster.add(node("new", labels={"shelf": "a"})).work().node_of("lost") == "new"


@capped
def test_a_costly_pod_that_every_other_wakes_waits_out_its_backoff():
    cluster = Busy().add(pod("costly", affinity=apart(*sharing(250, 32)))).work()
    before = cluster.all_attempts()
    cluster.churn(10)
    assert cluster.node_of("costly") is None and cluster.all_attempts() - before < 15


@pytest.mark.parametrize(("before", "evicted"), [(0, ["held"]), (300, [])])
def test_only_the_first_anti_affinity_terms_evict(before, evicted):
    terms = [{"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": f"a{i}"}}} for i in range(before + 1)]
    objects = node("n0"), pod("held", labels={"app": f"a{before}"}, nodeName="n0")
    world = World(*objects, pod("urgent", priority=9, affinity=apart(*terms))).run()
    assert world.evicted == evicted and world.node_of("urgent") is None


@capped
def test_a_preemptor_with_hundreds_of_terms_counts_their_pods_where_it_can_pause():
    cluster = Busy(2000).add(job("urgent", 4, priority=100, affinity=apart(*sharing(2500, 500)))).work()
    assert "Insufficient" in cluster.messages["urgent"] and cluster.longest_turn < LONGEST_TURN


@capped
def test_a_gang_with_hundreds_of_terms_starts_while_the_cluster_keeps_changing():
    terms = [{"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": f"a{i}"}}} for i in range(300)]
    cluster = Busy(100).add(*gang("g", 3, gpus=1, affinity=apart(*terms)))
    for _ in range(2000):
        turns = iter([False, True])
        cluster.add(job("other", 0, on="n0")).delete("other").work(until=lambda: next(turns))  # noqa: B023
        if len(cluster.running("g")) == 3:
            break
    assert len(cluster.running("g")) == 3 and cluster.longest_turn < LONGEST_TURN


@capped
def test_a_gang_of_wide_pods_starts():
    cluster = Busy(100).add(*gang("g", 3, gpus=1, affinity=wide(500))).work()
    assert len(cluster.running("g")) == 3 and cluster.longest_turn < LONGEST_TURN


@capped
def test_what_wide_pods_made_the_cache_keep_goes_with_them():
    cluster, kept = Busy(50), []
    for _ in range(20):
        assert cluster.add(pod("wide", affinity=wide(100))).work().node_of("wide")
        kept += (weakref.ref(each.constraints) for each in cluster.cluster.pods.values() if each.name == "wide")
        cluster.delete("wide")
    assert len(cluster.cluster.queries.counts) <= 250
    for _ in range(2):
        cluster.clock.elapsed += 21
        cluster.engine.tidy()
    gc.collect()
    assert not cluster.cluster.queries.counts and [each() for each in kept] == [None] * 20


@pytest.mark.parametrize("key", [lambda: f"t{next(_serial)}", lambda: HOST], ids=["no node's key", "hostname"])
@capped
def test_running_pods_with_thousands_of_terms_cost_others_next_to_nothing(key):
    cluster = Busy()
    alone = cluster.churn()
    for i in range(20):
        cluster.add(pod(f"wide{i}", affinity=shunning(everywhere(key()) for _ in range(500)), nodeName=f"n{i}"))
    cluster.churn(1)
    assert cluster.churn() < 5 * alone and len(cluster.cluster.code_columns) < 10


@capped
def test_a_pod_that_others_have_placed_may_be_of_any_size():
    huge = {**with_resources(10_000), "affinity": apart(*(everywhere("rack") for _ in range(5000)))}
    cluster = Busy().add(pod("huge", nodeName="n0", **huge), job("plain", 1)).work()
    assert int(cluster.node_of("plain")[1:]) >= 20 and cluster.longest_turn < LONGEST_TURN


@pytest.mark.parametrize("seed", range(5))
def test_summed_terms_score_and_filter_as_each_by_itself_does(seed, monkeypatch):
    rng = random.Random(seed)

    def term():
        selector = {"matchExpressions": [{"key": "app", "operator": "NotIn", "values": rng.sample("abcdef", 2)}]}
        return {"topologyKey": rng.choice([HOST, "zone", "none"]), "labelSelector": selector}

    def affinity():
        weighted = [{"weight": rng.randint(1, 100), "podAffinityTerm": term()} for _ in range(6)]
        repels = apart({**term(), "topologyKey": HOST})["podAntiAffinity"] if rng.random() < 0.3 else {}
        return {"podAffinity": {PREFERRED: weighted[:3]}, "podAntiAffinity": {PREFERRED: weighted[3:], **repels}}

    objects = [node(f"n{i}", labels={"zone": str(i % 3)}) for i in range(12)]
    objects += [pod(f"p{i}", affinity=affinity(), nodeName=f"n{rng.randrange(12)}") for i in range(15)]

    def answers():
        world, asked = World(*objects), [pod("new", labels={"app": app}) for app in "abc"]
        return [each.scores(one, "InterPodAffinity") for each in (world, world) for one in asked] + [
            world.delete("p0").scores(asked[0], "InterPodAffinity")
        ]

    summed = answers()
    monkeypatch.setattr("scheduler.rules.affinity_terms._FEW_TERMS", 10**6)
    assert summed == answers() and len(set(summed[0].values())) > 1


def with_devices(cluster, count):
    slices = [resource_slice(f"n{i}", [device(f"d{j}", serial=8 * i + j) for j in range(8)]) for i in range(count)]
    return cluster.add(device_class(), *slices)


@capped
def test_costly_cel_selectors_let_other_pods_by():
    numbers = list(range(20))
    costly = f"{numbers}.all(a, {numbers}.all(b, device.attributes['gpu.example.com'].serial + a + b >= 0))"
    cluster = with_devices(Busy(), NODES // 5).add(claim("p", selectors=cel(costly)), user("p"), job("plain", 1))
    assert cluster.work(until=lambda: cluster.node_of("plain")).node_of("p") is None
    assert cluster.work().node_of("p") and cluster.longest_turn < LONGEST_TURN


@pytest.mark.parametrize(("count", "is_placed"), [(64, True), (65, False)])
@capped
def test_a_pods_claims_may_have_64_selectors(count, is_placed):
    selectors = [each for i in range(count) for each in cel(f"device.driver != '{i}'")]
    requests = [request(f"r{i}", selectors=selectors[i::3]) for i in range(3)]
    cluster = with_devices(Busy(5), 5).add(claim("p", *requests), user("p")).work()
    assert bool(cluster.node_of("p")) is is_placed
    assert ("more than the 64 CEL selectors" in cluster.messages.get("p", "")) is not is_placed
