import pytest

from scheduler.actions import victims
from scheduler.actions.attempt import ACTIONS
from tests.harness import World, configured, node, pod
from tests.shapes import apart, term


def running(name, on, cpu, priority=0, day=1):
    made = pod(name, {"cpu": str(cpu)}, {"app": name}, nodeName=on, priority=priority)
    return made | {"status": {"startTime": f"2026-01-{day:02}T00:00:00Z"}}


def budget(app, allowed=0):
    spec, status = {"selector": {"matchLabels": {"app": app}}}, {"disruptionsAllowed": allowed}
    return {
        "kind": "PodDisruptionBudget",
        "metadata": {"name": app, "namespace": "default"},
        "spec": spec,
        "status": status,
    }


def urgent(name="p", cpu=2, priority=10, **spec):
    return pod(name, {"cpu": str(cpu)}, priority=priority, **spec)


STRICT = configured("DefaultPreemption", neverViolateDisruptionBudgets=True)
FULL = running("full", "b", 4, 99)
CASES = {
    "the lowest priority": ([running("x", "a", 4, 2), running("y", "b", 4, 1)], ["y"]),
    "the fewest": ([running("v", "a", 1), running("w", "a", 1), running("x", "a", 2, 99), running("y", "b", 4)], ["y"]),
    "the youngest": ([running("x", "a", 4, day=2), running("y", "b", 4, day=1)], ["x"]),
    "the important are spared first": ([running("x", "a", 2, 1), running("y", "a", 2, 2), FULL], ["x"]),
    "the elder is spared": ([running("x", "a", 2, day=2), running("y", "a", 2, day=1), FULL], ["x"]),
    "one that has not started goes first": ([pod("x", {"cpu": "4"}, nodeName="a"), running("y", "b", 4, day=9)], ["x"]),
    "a protected Pod is spared first": ([running("x", "a", 2, 1), running("y", "a", 2, 2), FULL, budget("x")], ["y"]),
    "a budget that allows it": ([running("x", "a", 4, 1), running("y", "b", 4, 5), budget("x", 1)], ["x"]),
    "a budget steers": ([running("x", "a", 4, 1), running("y", "b", 4, 5), budget("x")], ["y"]),
    "a budget does not forbid": ([running("x", "a", 4), FULL, budget("x")], ["x"]),
    "equals are safe": ([running("x", "a", 4, 10), FULL], []),
    "nobody if it would not help": ([running("x", "a", 1), running("y", "a", 3, 99), FULL], []),
}


@pytest.mark.parametrize(("objects", "evicted"), CASES.values(), ids=CASES)
def test_victims(objects, evicted):
    assert World(node("a"), node("b"), *objects, urgent()).run().evicted == evicted


def test_the_policy_never_and_strict_budgets_evict_nobody():
    objects = node("a"), running("x", "a", 4), budget("x")
    assert "preemptionPolicy=Never" in World(*objects, urgent(preemptionPolicy="Never")).run().messages["p"]
    world = World(*objects, urgent(), config=STRICT).run()
    assert "would violate a PodDisruptionBudget" in world.messages["p"] and not world.evicted
    assert world.add(budget("x", 1)).run().evicted == ["x"]


def test_room_is_held_and_there_is_no_second_round():
    world = World(node("a"), node("b"), running("x", "a", 4), running("y", "b", 4, 1), urgent(cpu=4)).run()
    assert world.objects["Pod", "p"]["status"]["nominatedNodeName"] == "a"
    assert world.patch("p", {"metadata": {"labels": {"poke": "1"}}}).run().evicted == ["x"]
    assert world.delete("x").fitting(urgent("small", 1, 0)) == []
    assert world.run().node_of("p") == "a"


def test_a_higher_preemptor_takes_the_nomination_over():
    world = World(node("a"), running("x", "a", 4), urgent(cpu=4)).run().add(urgent("q", 4, 20)).run()
    assert not world.objects["Pod", "p"]["status"]["nominatedNodeName"]
    assert (world.delete("x").run().node_of("q"), world.node_of("p")) == ("a", None)


def test_a_victim_for_anti_affinity():
    objects = node("a"), running("x", "a", 1), running("y", "a", 1)
    assert World(*objects, urgent(cpu=1, affinity=apart(term("y")))).run().evicted == ["y"]


@pytest.mark.parametrize(
    ("on_a", "on_b", "chosen"),
    [
        ([5, 4], [5, 1], "b"),
        ([5, 1], [6], "a"),
        ([-1, -9], [-1], "b"),
        ([3, 0], [2, 2], "b"),
        ([0, -(2**31)], [0], "b"),
    ],
)
def test_the_node_is_chosen_by_the_highest_priority_then_the_sum_then_the_number(on_a, on_b, chosen):
    there = [
        running(f"{on}{i}", on, 4 // len(priorities), priority)
        for on, priorities in (("a", on_a), ("b", on_b))
        for i, priority in enumerate(priorities)
    ]
    assert {name[0] for name in World(node("a"), node("b"), *there, urgent(cpu=4)).run().evicted} == {chosen}


def test_the_message_says_why_each_node_is_no_candidate():
    nodes = [*(node(name) for name in "abcd"), node("tainted", taints=[{"key": "t", "effect": "NoSchedule"}])]
    there = FULL, running("also", "c", 4, 10), running("x", "a", 1), running("y", "a", 3, 99), running("z", "d", 4)
    world = World(*nodes, *there, budget("z"), urgent(), config=STRICT).run()
    assert world.messages["p"].partition("preemption: ")[2] == (
        "0/5 nodes are available: 1 Insufficient cpu, 1 Preemption is not helpful for scheduling, "
        "1 Preemption would violate a PodDisruptionBudget, 2 No preemption victims found for incoming pod."
    )
    assert world.engine.stats.preemption_attempts == 1


def test_a_preemptor_waits_for_its_victims_and_for_no_other_pod_that_is_leaving():
    world = World(node("a"), running("x", "a", 4), urgent(cpu=4)).run()
    world.patch("p", {"metadata": {"labels": {"poke": "1"}}}).run()
    assert world.messages["p"].endswith("preemption: not eligible due to a terminating pod on the nominated node.")
    nominee = urgent(cpu=4) | {"status": {"nominatedNodeName": "a"}}
    world = World(node("a"), running("x", "a", 2), running("y", "a", 2), nominee)
    world.terminate("x")
    assert sorted(world.run().evicted) == ["x", "y"]


def test_a_second_preemptor_leaves_the_room_of_the_first_alone():
    there = [running(f"x{i}", "a", 1, i) for i in range(4)]
    assert set(World(node("a"), *there, urgent(cpu=2)).run().add(urgent("q", 1)).run().evicted) == {"x0", "x1", "x2"}


def replicas(count):
    webs = [running(f"x{i}", f"n{i}", 4) for i in range(count)]
    for each in webs:
        each["metadata"]["labels"] = {"app": "web"}
    return [*(node(f"n{i}") for i in range(count)), *webs]


def test_a_strict_budget_counts_our_evictions_until_its_status_can_show_them():
    world = World(*replicas(3), budget("web", 1), urgent(cpu=4), urgent("q", 4), config=STRICT).advance(1)
    assert len(world.evicted) == 1
    assert len(world.delete(world.evicted[0]).advance(20).evicted) == 1
    assert len(world.add(budget("web", 1)).advance(20).evicted) == 2


def test_a_budget_spares_no_pod_that_it_has_counted_nor_any_once_it_is_deleted():
    counted = budget("web") | {"status": {"disruptedPods": {"x1": "2026-01-01T00:00:00Z"}}}
    world = World(*replicas(2), counted, urgent(cpu=4), urgent("q", 4), config=STRICT).run()
    assert world.evicted == ["x1"]
    assert world.delete("web", "PodDisruptionBudget").run().evicted == ["x1", "x0"]


@pytest.mark.parametrize(("percentage", "absolute", "looked_at"), [(10, 1, 4), (0, 7, 7), (100, 1, 40)])
def test_the_search_stops_at_enough_candidates_and_starts_at_random(percentage, absolute, looked_at, monkeypatch):
    config = configured("DefaultPreemption", minCandidateNodesPercentage=percentage, minCandidateNodesAbsolute=absolute)
    world, seen = World(*replicas(40), config=config), []
    monkeypatch.setattr(victims, "least_harmful", lambda found: seen.append({each.row for each in found}) or found[0])
    for _ in range(30):
        world.decide(urgent(), ACTIONS)
    assert set(map(len, seen)) == {looked_at} and len(set().union(*seen)) > 30


@pytest.mark.parametrize("seed", range(5))
def test_the_search_goes_on_until_a_candidate_violates_no_budget(seed):
    config = configured("DefaultPreemption", minCandidateNodesPercentage=0, minCandidateNodesAbsolute=2)
    objects = *replicas(30), node("a"), running("free", "a", 4, 5), budget("web"), urgent()
    assert World(*objects, config=config, seed=seed).run().evicted == ["free"]
