"""Every other test leans on `validate`, so it must notice each sort of damage. The daemon's self-check also repairs."""

import re
from operator import setitem

import pytest

from scheduler.cache.tally import Tally
from scheduler.cache.validation import SelfCheck, validate
from scheduler.objects.selectors import EVERYTHING
from tests.cache.parts import WEB, PodQuery, cluster_of, node, pod


def sound():
    nodes = [node("a"), node("b", labels={"zone": "z"}, images={"i": 1}), node("c")]
    cluster = cluster_of(nodes, pod("p", "b", {"cpu": "1"}, {"app": "web"}))
    cluster.hold(pod("h", "b", {"cpu": "1"}))
    cluster.resources["cpu"], cluster.resources["~cpu"], cluster.label("zone"), cluster.queries[WEB].column(8)
    cluster.ledger("seats", lambda: Tally("Mine", lambda each: {"seats": 1})), cluster.holds.before(None)
    validate(cluster)
    return cluster


def in_column(name):
    return lambda c: setitem(getattr(c.resources["cpu"], name), 1, 7)


OF_A_ROW = [
    ("the amounts", lambda c: c.resources.requested[1].update(cpu=7)),
    ("the amounts", lambda c: setitem(c.resources.allocatable, 1, {})),
    ("the clamp mark", lambda c: c.resources.clamped.add(1)),
    *(("the column cpu", in_column(name)) for name in ("allocatable", "requested", "free")),
    *(("the floats of cpu", in_column(name)) for name in ("divisor", "taken")),
    ("the lowest priority", lambda c: setitem(c.lowest_priority, 1, 7)),
    ("the column zone", lambda c: setitem(c.label("zone").codes, 1, 0)),
]
OF_THE_WHOLE = [
    ("the Pods of each row", lambda c: setitem(c.pods, "p", pod("p", "b", {"cpu": "2"}, {"app": "web"}))),
    ("the rows in use", lambda c: setitem(c.row_of, "gone", 5)),
    ("the rows in use", lambda c: c.node_by_uid.pop("a")),
    ("the rows with a node", lambda c: setitem(c.all_rows.numbers, 2, 5)),
    ("the assumed, doomed or holding Pods", lambda c: c.assumed.add("gone")),
    ("the assumed, doomed or holding Pods", lambda c: c.doomed.add("gone")),
    ("the assumed, doomed or holding Pods", lambda c: c.hold(c.pods["p"])),
    ("the images", lambda c: c.images.clear()),
    (f"the counts of {WEB}", lambda c: c.queries[WEB].add(0, 1)),
    (f"the counts of {WEB}", lambda c: setitem(c.queries[WEB].column(8), 0, 1)),
    (f"the label index under {WEB}", lambda c: c.queries._by_label["app"].clear()),
    ("the ledger seats", lambda c: c.ledgers["seats"][0].remove(c.pods["p"], 1)),
    ("the Holds of each row", lambda c: c.holds.pods.clear()),
    ("the Holds of each row", lambda c: c.holds.guaranteed.add("gone")),
    ("the Holds before (-inf, '')", lambda c: c.holds.before(None).resources.requested[1].clear()),
    ("the Holds before (-inf, '')", lambda c: c.holds.before(None).pods.clear()),
]


@pytest.mark.parametrize(("name", "damage"), OF_THE_WHOLE)
def test_validate_names_the_damage(name, damage):
    damage(cluster := sound())
    with pytest.raises(AssertionError, match=f"^{re.escape(name)}$"):
        validate(cluster)


@pytest.mark.parametrize(("name", "damage"), OF_A_ROW)
def test_the_self_check_names_and_repairs_a_row(name, damage):
    damage(cluster := sound())
    with pytest.raises(AssertionError, match=rf"^{name} of row 1 \(b\)$"):
        validate(cluster)
    assert SelfCheck(cluster).step() == [f"{name} of row 1 (b)"]
    validate(cluster)


def test_the_self_check_goes_round_the_rows_a_few_at_a_time():
    cluster = cluster_of(f"n{i}" for i in range(100))
    check, repaired = SelfCheck(cluster), []
    for _ in range(3):
        cluster.lowest_priority[:] = 7
        repaired.append([int(re.search(r"row (\d+)", each)[1]) for each in check.step()])
    assert repaired == [list(range(64)), list(range(64, 104)), list(range(64))]


def test_the_self_check_takes_the_queries_in_turn_and_has_a_wrong_one_built_anew():
    cluster, everything = sound(), PodQuery(None, EVERYTHING)
    cluster.queries[everything].add(0, 1)
    cluster.queries[everything].add(2, 1)
    cluster.queries[PodQuery(frozenset(["other"]), EVERYTHING)]
    check = SelfCheck(cluster)
    assert [found for _ in range(3) for found in check.step()] == [f"the counts of {EVERYTHING}"]
    assert WEB in cluster.queries.counts and cluster.queries[everything].by_row == {1: 1}
