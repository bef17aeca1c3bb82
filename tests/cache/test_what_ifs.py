"""Deltas, and the tallies that plugins count with."""

import numpy as np
import pytest
from structlog.testing import capture_logs

from scheduler.cache.resources import LIMIT
from scheduler.cache.tally import Tally
from scheduler.cache.transaction import Transaction
from scheduler.framework.filtering import delta_of
from tests.cache.parts import WEB, cluster_of, pod

GPU = "example.com/gpu"


def seats(each):
    return {"seats": int(each.labels["seats"])} if "seats" in each.labels else None


def test_a_delta_sums_what_it_adds_and_removes_on_each_node():
    x, y = pod("x", "a", {GPU: "3"}, {"app": "web", "seats": "2"}), pod("y", "b", {GPU: "1"})
    new = pod("new", "b", {GPU: "5"}, {"app": "web", "seats": "7"})
    delta = delta_of(cluster_of("abc", x, y), [new], [x, y])
    assert [delta.requested(name)[:3].tolist() for name in (GPU, "pods", "cpu")] == [[-3, 4, 0], [-1, 0, 0], [0, 0, 0]]
    assert delta.matching(WEB)[:3].tolist() == [-1, 1, 0]
    tally = Tally("Mine", seats)
    assert [delta.counted(tally, key)[:3].tolist() for key in ("seats", "other")] == [[-2, 7, 0], [0, 0, 0]]
    assert (delta.added(), delta.on(1), delta.adds_to()[:3].tolist()) == ([new], [(y, -1), (new, 1)], [0, 1, 0])
    removals = delta.removals()
    assert (removals.added(), removals.on(1), removals.requested(GPU)[:2].tolist()) == ([], [(y, -1)], [-3, -1])
    assert not removals.adds_to().any() and delta.with_signs(np.array([0, 0, 1])).removals() is None


def test_a_delta_asks_about_each_pod_once_whatever_signs_are_tried():
    x, asked = pod("x", "a"), []
    delta = delta_of(cluster_of("a", x), [], [x])
    totals = [delta.with_signs(np.array([s])).total("key", lambda each: asked.append(each) or 4)[0] for s in (-1, 0, 1)]
    assert (totals, asked) == ([-4, 0, 4], [x])


@pytest.mark.parametrize(("wanted", "counted"), [(LIMIT, LIMIT), (LIMIT + 9, LIMIT + 1), (10**30, LIMIT + 1)])
def test_an_absurd_request_in_a_delta_stays_above_any_column(wanted, counted):
    assert delta_of(cluster_of("a"), [pod("p", "a", {GPU: str(wanted)})]).requested(GPU)[0] == counted


def test_an_amount_of_zero_is_left_out():
    assert Tally("Mine", lambda each: {"none": 0, "some": 1}).amounts(pod("p", "a")) == {"some": 1}


def test_a_tally_gives_back_what_a_pod_took():
    tally, pods = Tally("Mine", seats), [pod(f"p{n}", "a", {}, {"seats": str(n)}) for n in (0, 2, 10**15)]
    for row, each in enumerate(pods):
        tally.add(each, row)
    assert tally.holders("seats") == {"default/p2": 2, f"default/p{10**15}": 2**40} and tally.holders("other") == {}
    assert (tally.total("seats"), tally.column("seats", 3).tolist()) == (2**40 + 2, [0, 2, 2**40])
    for row, each in enumerate(pods):
        relabelled = pod(each.name, "a", {}, {"seats": "1"})
        assert tally.amounts(relabelled) == (tally.amounts(each) or {"seats": 1})
        tally.remove(relabelled, row)
    assert (tally.total("seats"), tally.contents()) == (0, ({}, {}))


@pytest.mark.parametrize(("amount", "cause"), [(-1, "ValueError('an amount is negative')"), (0.5, "TypeError")])
def test_a_pod_that_a_tally_cannot_count_holds_nothing_and_is_logged(amount, cause):
    with capture_logs() as logged:
        assert Tally("Mine", lambda each: {"fine": 1, "odd": amount}).amounts(pod("p", "a")) == {}
    (line,) = logged
    assert (line["event"], line["plugin"], line["pod"]) == ("A ledger cannot count a Pod", "Mine", "default/p")
    assert line["error"].startswith(cause)


def test_a_transaction_knows_what_it_has_vacated_and_released():
    cluster = cluster_of("ab", pod("x", "a"), pod("y", "a"))
    cluster.hold(pod("h", "b"), guaranteed=True)
    with Transaction(cluster) as transaction:
        for uid in "x", "y", "unknown":
            transaction.evict(uid)
        assert transaction.vacated == {"a": 2}
        transaction.restore("x"), transaction.restore("unknown"), transaction.release("h"), transaction.release("x")
        assert (transaction.vacated, transaction.homes, list(cluster.pods)) == ({"a": 1}, {"h": "b"}, ["x"])
        transaction.pause()
        assert (dict(transaction.vacated), cluster.holds.guaranteed) == ({}, {"h"})
        cluster.release("h"), cluster.remove_pod("y")
        transaction.resume()
        assert (dict(transaction.vacated), transaction.homes) == ({}, {})
    assert list(cluster.pods) == ["x"] and not cluster.holds.pods
