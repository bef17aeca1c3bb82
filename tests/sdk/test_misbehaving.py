import asyncio
import contextlib
import sys

import numpy as np
import pytest

from scheduler.sdk import Plugin, Rejections, Status
from scheduler.testing import Harness, node, pod


def boom(*_):
    raise RuntimeError("boom")


async def hang(*_):
    await asyncio.sleep(1e6)


async def hang_stubbornly(*_):
    with contextlib.suppress(asyncio.CancelledError):
        await asyncio.sleep(1e6)
    await asyncio.sleep(1e6)


HOOKS = (
    "pre_enqueue sort_key fetch pre_filter filter filter_node pre_score score score_node reserve permit pre_bind bind"
)
FAULTS = [
    *((hook, boom, "RuntimeError: boom") for hook in HOOKS.split()),
    *((hook, hang, "no answer within 5s") for hook in ("fetch", "permit", "pre_bind", "bind")),
    ("pre_bind", hang_stubbornly, "no answer within 5s"),
    ("pre_filter", lambda *_: sys.exit(3), "SystemExit"),
    ("pre_filter", lambda *_: True, "must return a Status or None"),
    ("pre_filter", lambda *_: Status.wait(1), "only Permit"),
    ("permit", lambda *_: Status.wait("30s"), "a number of seconds"),
    ("filter_node", lambda *_: Status.unschedulable(404), "must be text"),
    ("filter_node", lambda self, *_: self.ledger(dict), "call ledger in setup"),
    ("reserve", lambda *_: Status.error("no luck"), "no luck"),
    ("sort_key", lambda *_: ("a",), "a tuple of numbers"),
    ("filter", lambda *_: Rejections.where(np.ones(7, dtype=bool), Status.unschedulable("x")), "shape (7,) for 2"),
    ("filter", lambda *_: np.ones(2, dtype=bool), "must return Rejections"),
    ("filter_node", lambda *_: False, "must return a Status"),
    ("score", lambda *_: np.zeros((2, 2)), "shape (2, 2)"),
    ("score_node", lambda *_: 101, "score 101, outside 0 to 100"),
    ("score_node", lambda *_: float("nan"), "score nan"),
    ("score_node", lambda *_: None, "must return numbers"),
]


def faulty(hook, method, **args):
    return Harness(type("Odd", (Plugin,), {hook: method}), node("a"), node("b"), args=args)


@pytest.mark.parametrize(("hook", "method", "cause"), FAULTS)
def test_under_fail_the_pod_names_the_plugin_and_holds_nothing(hook, method, cause):
    cluster = faulty(hook, method).add(pod("p", {"cpu": "1"})).run(0)
    if not cluster.message_of("p"):
        cluster.advance(5.1, 0)
    assert '"Odd"' in cluster.message_of("p") and cause in cluster.message_of("p")
    assert not cluster.cluster.pods
    assert {plugin for _, plugin, _ in cluster.engine.stats.plugin_errors} == {"Odd"}


@pytest.mark.parametrize(("hook", "method", "cause"), FAULTS)
def test_under_ignore_the_pod_is_bound(hook, method, cause):
    cluster = faulty(hook, method, failurePolicy="Ignore").add(pod("p")).run(0).advance(5.1, 0)
    assert cluster.node_of("p")


def test_a_circuit_opens_and_recovers_by_itself():
    class Flaky(Plugin):
        down, calls = True, 0

        async def fetch(self, pod):
            self.calls += 1
            if self.down:
                raise ConnectionError("refused")

    cluster = Harness(Flaky, node("n"))
    for i in range(8):
        cluster.add(pod(f"p{i}")).run()
    assert cluster.plugin.calls == 5
    assert "circuit is open after failures: ConnectionError: refused" in cluster.message_of("p7")
    cluster.plugin.down = False
    cluster.advance(11).advance(11)
    assert all(cluster.node_of(f"p{i}") for i in range(8))


def test_the_replicas_of_one_odd_workload_do_not_open_the_circuit():
    cluster = faulty("pre_filter", lambda self, state, pod: boom() if pod.labels else None)
    cluster.add(*(pod(f"odd{i}", labels={"app": "odd"}) for i in range(20)), pod("sound")).run()
    assert cluster.node_of("sound")


def test_another_profile_is_unharmed_and_unreserve_runs_for_every_plugin():
    undone = []

    class First(Plugin):
        reserve = unreserve = boom

    class Second(Plugin):
        def unreserve(self, state, pod, node_name):
            undone.append(pod.name)

    enabled = {"multiPoint": {"enabled": [{"name": "First"}, {"name": "Second"}]}}
    config = {"profiles": [{"schedulerName": "berth", "plugins": enabled}, {"schedulerName": "other"}]}
    pods = pod("p", {"cpu": "4"}), pod("q", {"cpu": "4"}, schedulerName="other")
    cluster = Harness(First, Second, node("n"), *pods, config=config).run()
    assert undone == ["p"] and cluster.node_of("q") == "n"


def test_a_ledger_that_raises_costs_only_that_pods_count():
    class Count(Plugin):
        def setup(self):
            self.sum = self.ledger(lambda pod: {"n": int(pod.labels["n"])})

        def pre_filter(self, state, pod):
            return None

    cluster = Harness(Count, node("a"), pod("odd", nodeName="a"), pod("p", labels={"n": "3"})).run()
    assert cluster.plugin.sum.total("n") == 3
    assert cluster.delete("odd").delete("p").run().plugin.sum.total("n") == 0
