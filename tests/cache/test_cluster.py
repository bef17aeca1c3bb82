"""Rows, columns and memos, against a count made afresh."""

from random import Random

import pytest

from scheduler.cache import cluster as cluster_module
from scheduler.cache.arrays import Rows
from scheduler.cache.cluster import NO_PODS, Cluster
from scheduler.cache.resources import LIMIT
from scheduler.cache.store import Store
from scheduler.cache.tally import Tally
from scheduler.cache.validation import validate
from scheduler.objects.kinds import NAMESPACE
from scheduler.objects.pod import share
from tests.cache.parts import WEB, cluster_of, node, pod

GPU = "example.com/gpu"


def change_at_random(rng, cluster, nodes, pods):
    name, uid, roll = f"n{rng.randrange(20)}", f"p{rng.randrange(30)}", rng.random()
    if roll < 0.25:
        offered = rng.choice([{}, {GPU: "0"}, {GPU: "1"}, {GPU: "8"}, {GPU: str(LIMIT)}, {GPU: str(LIMIT + 1)}])
        new = node(name, offered, rng.choice([{}, {"zone": "a"}, {"zone": "b"}]), rng.choice([{}, {"i": 1}, {"j": 2}]))
        assert cluster.set_node(new) == nodes.get(name)
        nodes[name] = new
    elif roll < 0.35:
        assert cluster.remove_node(name) == nodes.pop(name, None)
    elif roll < 0.8:
        wanted = rng.choice([{}, {GPU: "1"}, {GPU: "3"}, {GPU: str(LIMIT)}])
        new = pod(uid, name, wanted, {"app": rng.choice(["web", "db"])}, priority=int(uid[1:]) % 4 - 1)
        assert cluster.set_pod(new) == pods.get(uid)
        pods[uid] = new
    else:
        assert cluster.remove_pod(uid) == pods.pop(uid, None)


@pytest.mark.parametrize("seed", range(8))
def test_columns_follow_nodes_and_pods_in_any_order(seed):
    rng, cluster, nodes, pods = Random(seed), Cluster(), {}, {}
    for _ in range(200):
        change_at_random(rng, cluster, nodes, pods)
        validate(cluster)
        assert sorted(filter(None, cluster.names)) == sorted({*nodes, *(each.node_name for each in pods.values())})
        column, zones, webs = cluster.resources[GPU], cluster.label("zone"), cluster.queries[WEB].column(cluster.size)
        for row, name in enumerate(cluster.names):
            there, own = [each for each in pods.values() if each.node_name == name], nodes.get(name)
            offered, taken = own.allocatable.get(GPU, 0) if own else 0, sum(share(each, GPU) for each in there)
            assert cluster.resources.free(row, GPU) == offered - taken
            assert (column.offered[row], column.free[row]) == (offered > 0, min(offered, LIMIT) - min(taken, LIMIT))
            assert cluster.lowest_priority[row] == min((each.priority for each in there), default=NO_PODS)
            assert zones.values[zones.codes[row]] == (own and own.labels.get("zone"))
            assert webs[row] == sum(each.labels["app"] == "web" for each in there)


def test_rows_are_reused_from_the_lowest_and_grow_by_a_sixteenth():
    cluster = cluster_of("abcd")
    cluster.remove_node("c"), cluster.remove_node("a"), cluster.set_node(node("e"))
    assert cluster.names == ["e", "b", "", "d", "", "", "", ""]
    assert [cluster_of(map(str, range(count))).size for count in (8, 9, 145)] == [8, 16, 153]


def test_a_row_lasts_as_long_as_a_hold_is_on_it():
    cluster, held = cluster_of("ab"), pod("h", "a")
    assert cluster.hold(held) is None and not cluster.holds.guaranteed
    cluster.remove_node("a")
    assert cluster.node("a") is None and "a" in cluster.row_of
    with pytest.raises(AssertionError, match="only rows with a node"):
        cluster.node_at(0)
    assert cluster.hold(pod("h", "b")) is held and "a" not in cluster.row_of


def test_a_pod_must_leave_room_for_the_holds_that_go_before_it():
    cluster = cluster_of("a", pod("runs", "a"))
    for name, priority in ("low", 0), ("equal", 5), ("own", 5), ("high", 9):
        cluster.hold(pod(name, "a", priority=priority))
    cluster.hold(pod("owed", "a", namespace="other"), guaranteed=True)
    found = cluster.holding_room_on(0, pod("own", "", priority=5))
    assert [each.name for each in found] == ["runs", "equal", "high", "owed"]


def test_an_assumed_pod_counts_once_and_stays_doomed_through_its_confirmation():
    cluster = cluster_of("a")
    cluster.assume(pod("p", "a"))
    assert (cluster.assumed, cluster.doomed) == ({"p"}, set())
    cluster.hold(pod("h", "a"))
    for twice in "ph":
        with pytest.raises(AssertionError, match="a Pod counts once"):
            cluster.assume(pod(twice, "a"))
    cluster.set_doomed("p", True)
    assert (cluster.assumed, cluster.doomed) == ({"p"}, {"p"})
    cluster.set_pod(pod("p", "a", {"cpu": "1"}))
    assert (cluster.assumed, cluster.doomed) == (set(), {"p"})
    cluster.set_doomed("p", False)
    assert (cluster.assumed, cluster.doomed) == (set(), set())


def test_a_memo_lasts_until_a_node_changes():
    cluster = cluster_of("a")
    first, version = cluster.memo("key", object), cluster.node_version
    cluster.set_node(node("a")), cluster.set_pod(pod("p", "a"))
    assert cluster.memo("key", object) is first and cluster.node_version == version
    cluster.set_node(node("a", labels={"new": "label"}))
    assert cluster.memo("key", object) is not first and cluster.node_version == version + 1
    second = cluster.memo("key", object)
    for i in range(8):  # Pods on unknown nodes make the columns grow.
        cluster.set_pod(pod(f"q{i}", f"unknown{i}"))
    assert cluster.memo("key", object) is not second and cluster.node_version == version + 2


@pytest.mark.parametrize(("cells", "kept"), [(1, 256), (9000, 1000), (10**9, 4096)])
def test_memos_are_bounded_by_the_size_of_a_column(cells, kept, monkeypatch):
    monkeypatch.setattr(cluster_module, "_MEMO_CELLS", cells)
    cluster = cluster_of("a")
    made = [cluster.memo(i, object) for i in range(kept + 1)]
    assert cluster.memo(1, object) is made[1] and cluster.memo(0, object) is not made[0]


@pytest.mark.parametrize(("column", "most"), [(Cluster.label, 256), (lambda c, key: c.resources[key], 64)])
def test_columns_are_kept_up_to_a_limit(column, most):
    cluster = cluster_of("a")
    cluster.set_node(node("a", labels=dict.fromkeys(["one more", *(f"key{i}" for i in range(most))], "x")))
    made = [column(cluster, f"key{i}") for i in range(most)]
    assert column(cluster, "key0") is made[0]
    column(cluster, "one more")
    assert column(cluster, "key0") is not made[0]


def test_a_label_column_is_dropped_once_it_has_outlived_most_of_its_values():
    cluster = cluster_of("a")
    cluster.set_node(node("a", labels={"key": "0"}))
    column = cluster.label("key")
    for i in range(1, 15):
        cluster.set_node(node("a", labels={"key": str(i)}))
    assert cluster.label("key") is column and column.version == 14
    assert column.among(["14", "unknown"]).tolist() == [True] + [False] * 7
    cluster.set_node(node("a", labels={"key": "last"}))
    assert cluster.label("key").values == [None, "last"]


def test_a_ledger_starts_with_the_pods_that_are_there_and_is_shared():
    cluster = cluster_of("ab", pod("p", "b"))
    ledger = cluster.ledger("key", lambda: Tally("Mine", lambda each: {"seats": 2}))
    assert cluster.ledger("key", None) is ledger and ledger.column("seats", 2).tolist() == [0, 2]
    assert cluster.share(repr) is cluster.share(repr) == repr(cluster)


@pytest.mark.parametrize("numbers", [(), (0, 1, 2), (1, 2), (0, 2), (8, 3, 5), (0, 2, 5, 8)])
def test_rows_read_the_same_values_however_they_index(numbers):
    rows, column = Rows.of(*numbers), Rows.of(*range(10, 19)).numbers
    read_at, pick_at = rows.span(9)
    assert column[rows.index].tolist() == column[read_at][pick_at].tolist() == [10 + n for n in sorted(numbers)]
    assert rows.where(rows.numbers % 2 == 0).numbers.tolist() == [n for n in sorted(numbers) if n % 2 == 0]
    assert isinstance(rows.index, slice) == (numbers in ((), (0, 1, 2)))
    assert (pick_at is rows.numbers) == (len(numbers) > 3)


def namespace(uid, version):
    return NAMESPACE.decode(f'{{"metadata": {{"name": "n", "uid": "{uid}", "resourceVersion": "{version}"}}}}'.encode())


def test_a_store_tells_its_listeners_of_what_is_there_and_of_each_change():
    store, heard, (first, second) = Store(NAMESPACE), [], (namespace("1", 5), namespace("2", 6))
    assert store.served and store.version == 0 and store.put(first) is None
    store.listen(lambda old, new: heard.append((old, new)))
    assert store.put(second) is first and store.remove("1") is None and store.remove("2") is second
    assert heard == [(None, first), (first, second), (second, None)] and store.version == 3 and not store.values()


@pytest.mark.parametrize(
    ("held", "uid", "offered", "news"),
    [
        (9, "1", 10, True),
        (9, "1", 9, False),
        (9, "1", 8, False),
        (9, "2", 1, True),
        (9, "1", "", True),
        ("", "1", 1, True),
    ],
)
def test_only_a_newer_version_is_news(held, uid, offered, news):
    store = Store(NAMESPACE)
    store.put(namespace("1", held))
    assert store.is_news(namespace(uid, offered)) is news


def test_what_is_free_everywhere_falls_at_once_and_rises_when_the_cache_is_tidied():
    cluster = Cluster()
    for name in "ab":
        cluster.set_node(node(name, {GPU: "8"}))
    found = [cluster.resources[GPU].free_everywhere]
    for change in (
        lambda: cluster.set_pod(pod("p", "a", {GPU: "3"})),
        lambda: cluster.set_node(node("c", {})),
        lambda: cluster.remove_node("c"),
        cluster.forget_idle,
    ):
        change()
        found.append(cluster.resources[GPU].free_everywhere)
    assert found == [8, 5, 0, 0, 5]
