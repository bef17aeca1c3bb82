import pytest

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


FULL = running("full", "b", 4, 99)
CASES = {
    "the lowest priority": ([running("x", "a", 4, 2), running("y", "b", 4, 1)], ["y"]),
    "the fewest": ([running("v", "a", 1), running("w", "a", 1), running("x", "a", 2, 99), running("y", "b", 4)], ["y"]),
    "the youngest": ([running("x", "a", 4, day=2), running("y", "b", 4, day=1)], ["x"]),
    "the important are spared first": ([running("x", "a", 2, 1), running("y", "a", 2, 2), FULL], ["x"]),
    "a budget steers": ([running("x", "a", 4, 1), running("y", "b", 4, 5), budget("x")], ["y"]),
    "a budget does not forbid": ([running("x", "a", 4), FULL, budget("x")], ["x"]),
    "equals are safe": ([running("x", "a", 4, 10), FULL], []),
    "nobody if it would not help": ([running("x", "a", 1), running("y", "a", 3, 99), FULL], []),
}


@pytest.mark.parametrize(("objects", "victims"), CASES.values(), ids=CASES)
def test_victims(objects, victims):
    assert World(node("a"), node("b"), *objects, urgent()).run().evicted == victims


def test_the_policy_never_and_strict_budgets_evict_nobody():
    objects = node("a"), running("x", "a", 4), budget("x")
    assert "preemptionPolicy=Never" in World(*objects, urgent(preemptionPolicy="Never")).run().messages["p"]
    strict = configured("DefaultPreemption", neverViolateDisruptionBudgets=True)
    world = World(*objects, urgent(), config=strict).run()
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
