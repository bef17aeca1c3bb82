"""The bound on how many members fit, and the order and cost of the search that it guides."""

import numpy as np
import pytest

from scheduler.actions.attempt import attempt, finish
from scheduler.actions.place import place
from scheduler.actions.room import Level, Room, Split, size
from scheduler.actions.trial import Trial
from scheduler.sdk import Plugin
from scheduler.testing import node, pod
from tests.batch.scenes import batch, gang, placed
from tests.shapes import ZONE, apart, near, spread, term

SITES = {"a1": 4, "a2": 2, "b1": 8, "b2": 1, "c1": 3}
NODES = [node(name, {"cpu": str(cpu)}, {ZONE: name[0], "rack": name[1]}) for name, cpu in SITES.items()]


def unit_of(cluster):
    cluster.engine.catch_up()
    return cluster.engine.queue.pop()


def room_of(*objects):
    cluster = batch(*NODES, *objects)
    return Room(unit_of(cluster).pods, cluster.engine.profiles)


def parts(room, *arguments):
    return [(fit, domain[-1].value) for fit, domain in room.split(*arguments)]


def test_the_bound_counts_slots_inside_every_level_of_a_domain():
    room = room_of(*gang("g", [2] * 9))
    (role,), zone, rack = room.roles, Level(ZONE, "a"), Level("rack", "1")
    assert room.slots(role, ())[:5].tolist() == [2, 1, 4, 0, 1]
    domains = (), (zone,), (rack,), (zone, rack), (Level(ZONE, "unknown"),), (Level(ZONE, "a", []),)
    assert [room.within(domain) for domain in domains] == [8, 3, 7, 2, 0, 8]
    assert parts(room, (rack,), Split((ZONE,)), None) == [(4, "b"), (2, "a"), (1, "c")]


def test_of_the_domains_that_hold_it_the_tightest_is_first_and_with_victims_the_emptiest():
    room = room_of(*gang("g", [2, 2]), pod("x", {"cpu": "3"}, nodeName="c1"))
    assert parts(room, (), Split((ZONE,)), None) == [(2, "a"), (2, "b"), (0, "c")]
    assert parts(room, (), Split((ZONE,)), np.ones(8, dtype=bool)) == [(2, "b"), (2, "a"), (1, "c")]


def test_a_role_that_is_not_drawn_into_a_domain_counts_everywhere():
    room = room_of(*gang("g", [1, 1, 1, 1, 8]))
    small, large = room.roles
    assert (size(room._cluster, small.pods[0]), size(room._cluster, large.pods[0])) == (1 / 8, 1)
    assert parts(room, (), Split((ZONE,), [small]), None) == [(5, "a"), (5, "b"), (4, "c")]
    assert [room.within(domain) for _, domain in room.split((), Split((ZONE,), [small]), None)] == [5, 5, 4]


@pytest.mark.parametrize(
    ("wish", "roles"),
    [
        ({}, 1),
        ({"affinity": near(term("g"))}, 2),
        ({"affinity": apart(term("g"))}, 2),
        ({"topologySpreadConstraints": spread("g")}, 2),
    ],
)
def test_labels_tell_members_apart_only_if_their_own_terms_do(wish, roles):
    group, *pods = gang("g", [1, 1, 1], **wish)
    pods[0]["metadata"]["labels"]["app"], pods[1]["metadata"]["labels"]["index"] = "other", "1"
    assert len(room_of(group, *pods).roles) == roles


def decisions(*objects):
    """The Pods in the order in which they are decided, and the outcome."""
    seen = []

    class Watcher(Plugin):
        def pre_filter(self, state, pod):
            seen.append(pod.name)

    cluster = batch(*objects, plugin=Watcher)
    proposal = finish(attempt(Trial(unit_of(cluster), cluster.engine.profiles)), None)
    return seen, {each.pod.name: each.pod.node_name for each in proposal.placements}


def test_members_that_hold_room_go_first_then_those_of_higher_priority_then_the_larger():
    group, *pods = gang("g", [1, 2, 1, 1])
    pods[2]["spec"]["priority"], pods[3]["status"] = 5, {"nominatedNodeName": "a"}
    assert decisions(node("a", {"cpu": "9"}), group, *pods)[0] == ["g3", "g2", "g1", "g0"]


def test_members_are_packed_onto_the_fullest_node_where_the_scores_fail():
    seen, found = decisions(node("a", {"cpu": "6"}), node("b", {"cpu": "4"}), *gang("g", [4, 3, 3]))
    assert (found, len(seen)) == ({"g0": "b", "g1": "a", "g2": "a"}, 6)


def test_the_smallest_members_are_tried_when_not_all_are_needed():
    seen, found = decisions(node("a"), *gang("g", [4, 1, 3, 1, 2], 3))
    assert (sorted(found), sorted(seen[-3:])) == (["g1", "g3", "g4"], ["g1", "g3", "g4"])


def test_going_back_ends_soon_where_the_sums_show_that_it_cannot_help():
    seen, found = decisions(*(node(f"n{i}", {"cpu": "5"}) for i in range(6)), *gang("g", [3] * 6 + [2] * 7))
    assert not found and len(seen) <= 3 * 13


def test_like_members_that_keep_apart_in_two_ways_are_worth_going_back_for():
    """Whichever takes the largest node leaves no node for the other."""
    nodes = NODES[0], NODES[2], node("b2", {"cpu": "2"}, {ZONE: "b", "rack": "2"})
    cluster = batch(*nodes, *gang("g", [1, 1], affinity=apart(term("g", ZONE), term("g", "rack")))).run()
    assert placed(cluster, "g") == ["a1", "b2"]


@pytest.mark.parametrize("shapes", [8, 9])
def test_a_gang_wakes_for_what_only_its_last_shape_of_member_waits_for(shapes):
    foe = pod(
        "foe", nodeName="a", affinity=apart({"topologyKey": "rack", "labelSelector": {"matchLabels": {"i": "last"}}})
    )
    group, *pods = gang("g", [0.1] * shapes)
    for i, each in enumerate(pods, 1):
        each["metadata"]["labels"]["i"] = "last" if i == shapes else str(i)
    cluster = batch(node("a", labels={"rack": "1"}), foe, group, *pods).run()
    assert not placed(cluster, "g") and len(placed(cluster.delete("foe").run(), "g")) == shapes


def test_once_a_gang_is_hopeless_members_like_one_that_failed_are_not_decided():
    cluster = batch(node("a"), *gang("g", [3] * 9))
    trial = Trial(unit_of(cluster), cluster.engine.profiles)
    assert (finish(attempt(trial, [place]), None).placements, trial.decisions) == ((), 2)
