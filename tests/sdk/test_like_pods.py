"""With `same_for_like_pods`, replicas share the answers of a per-node rule."""

from random import Random

import pytest

from scheduler.sdk import Plugin, Status
from scheduler.testing import Harness, node, pod

NODES = [node(f"n{i}") for i in range(6)]


def by_name(shares=True):
    asked, barred = [], {"n0"}

    class ByName(Plugin):
        same_for_like_pods = shares

        def setup(self):
            self.maps = self.watch("v1", "configmaps")

        def filter_node(self, state, pod, node):
            asked.append(node.name)
            is_barred = node.name in barred or node.name == pod.labels.get("avoid") or "off" in node.labels
            return Status.unresolvable("barred") if is_barred or self.maps.get(f"default/{node.name}") else None

        def score_node(self, state, pod, node):
            return 100 - 20 * int(node.name[1])

    return Harness(ByName, *NODES).add(pod("first")).run(), asked, barred


def test_replicas_share_the_answers_and_other_pods_do_not():
    cluster, asked, _ = by_name()
    asked.clear()
    assert cluster.add(pod("second")).run().node_of("second") == "n1" and asked == []
    assert cluster.add(pod("other", labels={"avoid": "n1"})).run().node_of("other") == "n2"


def test_by_default_a_rule_may_depend_on_anything():
    cluster, _, barred = by_name(shares=False)
    barred.add("n1")
    assert cluster.add(pod("second")).run().node_of("second") == "n2"


@pytest.mark.parametrize("change", ["node", "watch", "wake"])
def test_the_rule_is_asked_again_after_a_change(change):
    cluster, _, barred = by_name()
    if change == "node":
        cluster.add(node("n1", labels={"off": "yes"}))
    elif change == "watch":
        cluster.add({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "n1", "namespace": "default"}})
    else:
        barred.add("n1")
        cluster.engine.profiles["berth"].plugins["ByName"].wake()
    assert cluster.add(pod("second")).run().node_of("second") == "n2"


@pytest.mark.parametrize("seed", range(10))
def test_sharing_changes_no_decision_even_of_a_rule_that_reads_pods_on_some_nodes(seed):
    def outcome(shares):
        class Rule(Plugin):
            same_for_like_pods = shares

            def filter_node(self, state, pod, node):
                is_full = node.name > "n2" and (node.pods if seed % 2 else node.requested("cpu"))
                return Status.unschedulable("full") if is_full else None

            def score_node(self, state, pod, node):
                return 10 * int(node.name[1])

        rng, cluster = Random(seed), Harness(Rule, *NODES)
        for i in range(20):
            cluster.add(pod(f"p{i}", {"cpu": rng.choice("12")}, priority=rng.choice([0, 0, 5]))).run()
        return [cluster.node_of(f"p{i}") for i in range(20)], cluster.evicted

    assert outcome(True) == outcome(False)
