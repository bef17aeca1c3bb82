"""order, admit and may_evict, as an outsider writes them."""

import re
from pathlib import Path

import pytest

from scheduler.sdk import Plan, Plugin, Status
from scheduler.testing import Harness, node, pod
from tests.batch.scenes import CONFIG, batch, elastic_quota, gang, placed, pod_group

GPU = "nvidia.com/gpu"


def tutorial(*objects):
    scope = {}
    exec(
        re.findall(r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/plugins.md").read_text(), re.S)[-1], scope
    )
    enabled, disabled = (
        [{"name": "Coscheduling"}, {"name": "Jobs"}],
        [{"name": "Coscheduling"}, {"name": "PrioritySort"}],
    )
    plugins = {"multiPoint": {"enabled": enabled}, "queueSort": {"disabled": disabled}}
    return Harness(scope["Jobs"], *objects, config={"profiles": [{"plugins": plugins}]}).run()


def job(name, size, gpus, **spec):
    label = {"scheduling.x-k8s.io/pod-group": name}
    return pod_group(name, size), *(pod(f"{name}{i}", {GPU: str(gpus)}, label, **spec) for i in range(size))


def test_the_tutorials_policy_orders_admits_and_spares():
    cluster = tutorial(node("n", {GPU: "8"}), *job("wide", 4, 2), pod("one", {GPU: "6"}), *job("huge", 3, 6))
    assert (cluster.node_of("one"), placed(cluster, "wide")) == ("n", [])
    assert cluster.message_of("huge0") == "gang default/huge cannot start: a job may take at most 16 GPUs."
    assert (
        cluster.add(pod("p", {GPU: "17"})).run().message_of("p").startswith("0/1 nodes are available: a job may take")
    )
    running = [pod(name, {GPU: "4"}, {"checkpoint": name}, nodeName="n") for name in ("hourly", "never")]
    assert tutorial(node("n", {GPU: "8"}), *running, *job("g", 2, 4, priority=9)).evicted == []
    assert tutorial(node("n", {GPU: "8"}), *running, *job("g", 2, 2, priority=9)).evicted == ["hourly"]


def test_a_unit_shows_the_whole_gang():
    seen = []

    class Looks(Plugin):
        def admit(self, unit):
            facts = unit.key, unit.namespace, unit.priority, unit.lead.name, unit.minimum, len(unit.pods)
            seen.append(
                (*facts, unit.least("cpu"), unit.most("cpu"), unit.most("pods"), unit.gang and unit.gang.min_member)
            )

    group, *pods = gang("g", [1, 3, 2], least=2)
    pods[1]["spec"]["priority"] = 7
    batch(node("n", {"cpu": "9"}), group, *pods, plugin=Looks).run()
    assert seen == [
        ("default/g", "default", 7, "g1", 2, 3, 3000, 5000, 2, 2),
        ("default/g0", "default", 0, "g0", 1, 1, 1000, 1000, 1, None),
    ]


@pytest.mark.parametrize("urgent", [[pod("p", {"cpu": "4"}, priority=9)], gang("p", [2, 2], priority=9)])
def test_nobody_is_evicted_for_a_unit_that_would_still_be_refused(urgent):
    class Refuses(Plugin):
        def admit(self, unit):
            return Status.unschedulable("not today")

    cluster = batch(node("n"), pod("x", {"cpu": "4"}, nodeName="n"), *urgent, plugin=Refuses).run()
    assert (cluster.evicted, cluster.cluster.holds.pods) == ([], {})


def test_may_evict_cannot_expose_a_pod_and_protects_the_rest_of_a_gang():
    asked = []

    class Spares(Plugin):
        def may_evict(self, unit, pods, lacking):
            asked.append(([each.name for each in pods], lacking))
            return [each for each in [*pods, *self.pods_on("a")] if each.name != "g1"]

    running = pod("equal", {"cpu": "2"}, nodeName="a", priority=9), *gang("g", [2, 4], on="ab")
    cluster = batch(node("a"), node("b"), *running, pod("p", {"cpu": "2"}, priority=9), plugin=Spares).run()
    assert (cluster.evicted, asked) == ([], [(["g0"], ["cpu"]), (["g1"], ["cpu"]), (["g1"], None)])


@pytest.mark.parametrize(("policy", "evicted"), [("Fail", []), ("Ignore", ["low"])])
def test_a_may_evict_that_fails_never_leaves_a_guarantee_unchecked(policy, evicted):
    class Broken(Plugin):
        def admit(self, unit):
            return Status.guaranteed()

        def may_evict(self, unit, pods, lacking):
            return True

    running = [
        pod(name, {"cpu": "2"}, namespace="b", nodeName="n", priority=p) for name, p in (("low", -1), ("top", 9))
    ]
    cluster = Harness(
        Broken, node("n"), *running, pod("p", {"cpu": "2"}), pod("q", {"cpu": "4"}), args={"failurePolicy": policy}
    )
    assert cluster.run().evicted == evicted
    assert ("must return a list of some of its Pods" in cluster.message_of("p")) == (policy == "Fail")


def test_a_quota_protects_its_min_from_a_profile_without_the_plugin():
    sort = {
        "multiPoint": {"enabled": [{"name": "Coscheduling"}]},
        "queueSort": CONFIG["profiles"][0]["plugins"]["queueSort"],
    }
    config = {"profiles": [*CONFIG["profiles"], {"schedulerName": "plain", "plugins": sort}]}
    running = elastic_quota("a", {"cpu": "4"}, {}), pod("x", {"cpu": "4"}, namespace="a", nodeName="n")
    urgent = pod("p", {"cpu": "4"}, priority=9, schedulerName="plain")
    assert Harness(node("n"), *running, urgent, config=config).run().evicted == []


def test_an_outsiders_post_filter_makes_room_for_a_gang():
    class Ousts(Plugin):
        def post_filter(self, state, pod, diagnosis):
            full = next(name for name in "ab" if self.pods_on(name)[0].name[0] == "x")
            return Plan(Status(), nominate=full, victims=self.pods_on(full))

    running = [pod(f"x{name}", {"cpu": "4"}, nodeName=name, priority=9) for name in "ab"]
    assert batch(node("a"), node("b"), *running, *gang("g", [4, 4]), plugin=Ousts).run().evicted == ["xa", "xb"]


@pytest.mark.parametrize("name", ["Coscheduling", "CapacityScheduling", "DefaultPreemption"])
def test_an_outsiders_score_may_have_any_name(name):
    scorer = type(name, (Plugin,), {"score_node": lambda self, state, pod, node: 100 * (node.name == "b")})
    cluster = Harness(scorer, node("a"), node("b"), *gang("g", [1], least=5), pod("huge", {"cpu": "9"})).run()
    assert cluster.node_of("g0") == "b" and cluster.message_of("huge").startswith("0/2 nodes are available: 2 Insuff")


def test_a_plugins_own_helpers_of_those_names_are_no_hooks():
    class Older(Plugin):
        order = ("b", "a")

        def admit(self, pod):
            return self.may_evict(pod)

        def may_evict(self, pod):
            return self.order[0]

        def filter_node(self, state, pod, node):
            return None if node.name == self.admit(pod) else Status.unresolvable("no")

    assert Harness(Older, node("a"), node("b"), pod("p")).run().node_of("p") == "b"


@pytest.mark.parametrize(("least", "evicted"), [("0", ["x"]), ("4", [])])
def test_an_outsiders_guarantee_works_beside_quotas_and_takes_no_min(least, evicted):
    seen = set()

    class Owed(Plugin):
        def admit(self, unit):
            return Status.guaranteed()

        def may_evict(self, unit, pods, lacking):
            seen.update(unit.guaranteed_by)
            return pods

    there = elastic_quota("other", {"cpu": least}, {}), pod("x", {"cpu": "4"}, namespace="other", nodeName="a")
    assert batch(node("a"), *there, pod("p", {"cpu": "4"}), plugin=Owed).run().evicted == evicted
    assert seen == ({"Owed"} if evicted else set())
