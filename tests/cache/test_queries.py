"""Counts of the Pods that a selector matches, and the index that finds the selectors for a Pod."""

from collections import Counter
from random import Random

import pytest

from scheduler.cache import queries
from scheduler.cache.queries import PodQuery
from scheduler.cache.selector_index import SelectorIndex
from scheduler.objects.selectors import Expression, Selector
from tests.cache.parts import WEB, cluster_of, pod

SPACES = [None, frozenset("x"), frozenset("xy")]


def random_selector(rng):
    operators = [("In", ("1",)), ("In", ("1", "2")), ("NotIn", ("1",)), ("Exists", ())]
    return Selector(frozenset(Expression(key, *rng.choice(operators)) for key in rng.sample("abc", rng.randint(0, 2))))


def random_labels(rng):
    return {key: rng.choice("123") for key in rng.sample("abc", rng.randint(0, 3))}


@pytest.mark.parametrize("seed", range(6))
def test_counts_agree_with_a_walk_also_as_queries_and_keys_are_dropped(seed, monkeypatch):
    monkeypatch.setattr(queries, "_MOST_QUERIES", 4)
    monkeypatch.setattr(queries, "_MOST_INDEXED_KEYS", 2 + seed % 3)
    rng, cluster = Random(seed), cluster_of("mn")
    asked = [PodQuery(rng.choice(SPACES), random_selector(rng), rng.random() < 0.5) for _ in range(6)]
    for _ in range(200):
        i, query, leaving = rng.randrange(15), rng.choice(asked), rng.random() < 0.2
        cluster.set_pod(pod(f"p{i}", rng.choice("mn"), {}, random_labels(rng), leaving, namespace="xyz"[i % 3]))
        cluster.remove_pod(f"p{rng.randrange(45)}")
        matching = [
            each
            for each in cluster.pods.values()
            if each.namespace in (query.namespaces or "xyz") and query.selector.matches(each.labels)
            if query.terminating or not each.terminating
        ]
        assert cluster.queries[query].by_row == Counter(cluster.row_of[each.node_name] for each in matching)
        assert len(cluster.queries.counts) <= 4 and len(cluster.queries._by_label) <= 2 + seed % 3


def test_the_query_that_was_used_least_recently_is_dropped(monkeypatch):
    monkeypatch.setattr(queries, "_MOST_QUERIES", 2)
    cluster, (a, b, c) = cluster_of("n"), (PodQuery(None, Selector.of({"app": app})) for app in "abc")
    for query in a, b, a, c:
        cluster.queries[query]
    assert list(cluster.queries.counts) == [a, c]


@pytest.mark.parametrize("spaces", [None, frozenset(["default"]), frozenset(["rare"])])
def test_a_new_query_looks_only_at_the_pods_of_its_rarest_label(spaces, monkeypatch):
    webs = [
        pod(f"w{i}", "n", {}, {"app": "web", "tier": "all"}, namespace=("rare", "default")[i > 0]) for i in range(3)
    ]
    cluster, looked_at = cluster_of("n", *webs, *(pod(f"p{i}", "n", {}, {"tier": "all"}) for i in range(9))), []
    monkeypatch.setattr(PodQuery, "matches", lambda query, each: looked_at.append(each.name))
    cluster.queries[PodQuery(spaces, WEB.selector & Selector.of({"tier": "all"}))]
    assert sorted(looked_at) == (["w0"] if spaces == {"rare"} else ["w0", "w1", "w2"])


@pytest.mark.parametrize("seed", range(6))
def test_the_index_finds_each_matching_selector_once(seed):
    rng, index, filed = Random(seed), SelectorIndex(), {}
    for _ in range(300):
        index.discard(key := rng.randrange(8))
        filed.pop(key, None)
        if rng.random() < 0.6:
            filed[key] = rng.choice(SPACES), random_selector(rng)
            index.add(key, *filed[key])
        space, labels = rng.choice("xyz"), random_labels(rng)
        found, in_scope = index.candidates(space, labels), {k for k in filed if space in (filed[k][0] or "xyz")}
        assert len(found) == len(set(found))
        assert {key for key in in_scope if filed[key][1].matches(labels)} <= set(found) <= in_scope


def test_a_label_that_every_selector_shares_does_not_gather_them_all():
    index = SelectorIndex()
    for i in range(50):
        index.add(i, ["x"], Selector.of({"shared": "yes", "app": str(i)}))
    assert len(index.candidates("x", {"shared": "yes", "app": "49"})) <= 2
