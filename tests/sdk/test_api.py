import asyncio
from random import Random

import pytest

from scheduler import sdk
from scheduler.sdk import Plan, Plugin, Rejections, Status
from scheduler.testing import Harness, node, pod

NO = Status.unschedulable("node(s) would not do")


def test_a_label_rule_is_called_once_for_each_value_and_once_to_learn_the_label():
    calls = []

    class Rule(Plugin):
        def filter_node(self, state, pod, node):
            calls.append(1)
            return None if node.labels.get("tier") == "1" else NO

    cluster = Harness(Rule, *(node(f"n{i}", labels={"tier": str(i % 3)}) for i in range(300)))
    assert len(cluster.fitting(pod("p"))) == 100
    assert len(calls) == 4


@pytest.mark.parametrize("seed", range(25))
def test_sharing_calls_gives_what_a_call_for_every_node_would(seed):
    rng = Random(seed)
    facts = [
        lambda n: n.labels.get("a"),
        lambda n: "b" in n.labels,
        lambda n: n.annotations.get("note"),
        lambda n: n.fields["spec.podCIDR"],
        lambda n: n.free("cpu"),
        lambda n: len(n.taints),
        lambda n: len(n.pods),
        lambda n: len(n.labels),
        lambda n: n.name[-1],
    ]

    def rule(n):
        """What it reads next depends on what it has read."""
        value = seed
        for _ in range(3):
            value = Random(f"{value}{facts[value % len(facts)](n)}").randrange(101)
        return value

    class Shared(Plugin):
        node_annotations, node_fields = ["note"], ["spec.podCIDR"]

        def score_node(self, state, pod, node):
            return rule(node)

    class Single(Plugin):
        def score_node(self, state, pod, node):
            return rule(node) if node.name else 0

    objects = []
    for i in range(40):
        taints = [{"key": "t", "effect": "PreferNoSchedule"}] * rng.randrange(2)
        labels = {key: rng.choice("xyz") for key in "ab" if rng.random() < 0.7}
        objects.append(node(f"n{i}", labels=labels, taints=taints, podCIDR=rng.choice([None, "10.0.0.0/24"])))
        objects[-1]["metadata"]["annotations"] = {"note": rng.choice("pq")}
    objects += [pod(f"old{i}", {"cpu": "100m"}, nodeName=f"n{rng.randrange(40)}") for i in range(20)]
    cluster = Harness(Shared, Single, *objects)
    assert cluster.scores(pod("p"), "Shared") == cluster.scores(pod("p"), "Single")


class ByPods(Plugin):
    def filter_node(self, state, pod, node):
        return NO if any(other.labels.get("noisy") for other in node.pods) else None


class ByArrays(Plugin):
    def setup(self):
        self.noise = self.ledger(lambda pod: {"noisy": int("noisy" in pod.labels)})

    def filter(self, state, pod, nodes):
        return Rejections.where(nodes.count(self.noise, "noisy") > 0, NO)


@pytest.mark.parametrize("plugin", [ByPods, ByArrays])
def test_both_forms_work_in_preemption(plugin):
    running = pod("quiet", nodeName="n"), pod("loud", labels={"noisy": "yes"}, nodeName="n")
    cluster = Harness(plugin, node("n"), *running, pod("p", priority=5)).run()
    assert cluster.evicted == ["loud"]
    assert cluster.delete("loud").run().node_of("p") == "n"


def test_labels_as_numbers_ignore_values_that_no_node_has_any_more():
    class Speed(Plugin):
        def score(self, state, pod, nodes):
            return nodes.label("speed", int, 0)

    cluster = Harness(Speed, node("a", labels={"speed": "7"}), node("b"), node("c", labels={"speed": "9"}))
    assert cluster.scores(pod("p"), "Speed") == {"a": 7, "b": 0, "c": 9}
    cluster.add(node("c", labels={"speed": "fast"}), node("c", labels={"speed": "3"}))
    assert cluster.scores(pod("p"), "Speed") == {"a": 7, "b": 0, "c": 3}


def test_a_watched_kind_wakes_the_pods_that_wait_for_it():
    class Policy(Plugin):
        pod_fields = ("spec.serviceAccountName",)

        def setup(self):
            self.policies = self.watch("example.com/v1", "policies")

        def pre_filter(self, state, pod):
            policy = self.policies.get(f"{pod.namespace}/main")
            return None if policy and pod.fields["spec.serviceAccountName"] in policy.spec["allow"] else NO

    cluster = Harness(Policy, node("n"), pod("p", serviceAccountName="ci")).run()
    assert cluster.node_of("p") is None
    policy = {"kind": "Policy", "metadata": {"name": "main", "namespace": "default"}, "spec": {"allow": ["ci"]}}
    assert cluster.add(policy).run().node_of("p") == "n"


def test_a_slow_fetch_holds_up_only_its_own_pod():
    class Slow(Plugin):
        async def fetch(self, pod):
            await asyncio.sleep(3 * (pod.name == "slow"))
            return "b"

        def pre_filter(self, state, pod):
            return Status.only([state[self]])

    cluster = Harness(Slow, node("a"), node("b"), pod("slow"), pod("quick")).run(0.05)
    assert (cluster.node_of("slow"), cluster.node_of("quick")) == (None, "b")
    assert cluster.advance(3).node_of("slow") == "b"


@pytest.mark.parametrize("is_async", [False, True])
def test_waiting_pods_are_listed_allowed_rejected_and_timed_out(is_async):
    def permit(self, state, pod, node_name):
        return Status.wait(30, "a signature")

    async def async_permit(*args):
        return permit(*args)

    hold = type("Hold", (Plugin,), {"permit": async_permit if is_async else permit})
    cluster = Harness(hold, node("n"), *(pod(name, {"cpu": "1"}) for name in "abc")).run()
    waiting = {each.pod.name: each for each in cluster.plugin.waiting.values()}
    waiting["a"].allow("Hold")
    waiting["b"].reject("Hold", "node was vetoed")
    assert cluster.run().node_of("a") == "n" and "vetoed" in cluster.message_of("b")
    assert "timeout after waiting 30s at plugin Hold" in cluster.delete("b").advance(31).message_of("c")
    assert not cluster.cluster.assumed


def test_a_post_filter_may_name_victims():
    class Oust(Plugin):
        def post_filter(self, state, pod, diagnosis):
            return Plan(Status(), nominate="n", victims=tuple(self.pods_on("n"))) if diagnosis.reasons() else None

    cluster = Harness(Oust, node("n"), pod("old", {"cpu": "4"}, nodeName="n"), pod("new", {"cpu": "1"}))
    assert cluster.run().evicted == ["old"]


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ({"filter": print, "filter_node": print}, "has both filter and filter_node"),
        ({"filter": asyncio.sleep}, "cannot be async"),
        ({"Args": dict}, "must be a subclass of scheduler.sdk.Args"),
    ],
)
def test_a_class_that_cannot_work_is_refused_as_it_is_defined(body, complaint):
    with pytest.raises(TypeError, match=complaint):
        type("Odd", (Plugin,), body)


def test_every_public_name_is_in_the_reference():
    from pathlib import Path

    page = (Path(__file__).parents[2] / "docs/sdk.md").read_text()
    assert [name for name in sdk.__all__ if name not in page] == []
