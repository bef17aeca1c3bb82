import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from prometheus_client import REGISTRY, Counter, Gauge

from scheduler.serve import DaemonStatus
from scheduler.serve.exposition import as_text, histogram
from scheduler.serve.metrics import Metrics
from tests.harness import World, node, pod
from tests.serve.web import total

PAGE = Path(__file__).parents[2] / "docs/metrics.md"


def metrics_of(world, **status):
    return Metrics(SimpleNamespace(engine=world.engine, status=lambda: DaemonStatus(**status)), None)


def scrape(world, **status):
    return as_text(metrics_of(world, **status).collect()).decode()


@pytest.fixture
def register():
    registered = []

    def register(collector):
        REGISTRY.register(collector)
        registered.append(collector)
        return collector

    yield register
    for collector in registered:
        REGISTRY.unregister(collector)


def test_the_counts_are_those_of_the_engine():
    gated = pod("gated", schedulingGates=[{"name": "wait"}])
    text = scrape(World(node("a"), node("b"), pod("web"), pod("huge", {"cpu": "64"}), gated).run())
    attempts = [total(text, "scheduler_schedule_attempts_total", result=each) for each in ("scheduled", "error")]
    assert attempts == [1, 0]
    assert total(text, "scheduler_pod_scheduling_attempts_bucket", le="1") == 1
    assert total(text, "scheduler_pod_scheduling_attempts_bucket", le="+Inf") == 1
    assert total(text, "scheduler_pending_pods", queue="gated") == 1
    assert total(text, "scheduler_unschedulable_pods", plugin="NodeResourcesFit", profile="berth") == 1
    assert total(text, "scheduler_cache_size", type="nodes") == 2
    assert total(text, "scheduler_plugin_evaluation_total", plugin="NodeResourcesFit", extension_point="Score") == 2


def test_drift_shows():
    world = World(node("a"), node("b"), pod("foreign", {"cpu": "5"}, nodeName="a"), pod("web", {"cpu": "1"}))
    world.add(pod("managed-by-an-extender", {"example.com/fpga": "1"}, nodeName="b"))
    world.steps()
    world.clock.elapsed += 42
    world.cluster.resources.requested[world.cluster.row_of["b"]]["cpu"] += 1
    world.engine.self_check()
    text = scrape(world, watch_lag_seconds={"pods": 7.5})
    assert total(text, "berth_oldest_assumed_pod_age_seconds") == 42
    assert total(text, "berth_overcommitted_nodes") == 1
    assert total(text, "berth_cache_repairs_total") == 1
    assert total(text, "berth_watch_lag_seconds", resource="pods") == 7.5


def test_a_plugins_metrics_are_served_and_a_bad_one_spoils_none_of_ours(register):
    register(Counter("rack_refusals", "", ["rack"], registry=None)).labels('a"\n').inc(3)
    register(Gauge("berth_missing_rights", "", registry=None)).set(9)
    register(Gauge("rack_broken", "", registry=None)).set_function(lambda: 1 / 0)
    text = scrape(World())
    assert total(text, "rack_refusals_total", rack='a"\n') == 3
    assert total(text, "berth_missing_rights") == 0
    assert total(text, "process_cpu_seconds_total") > 0


def test_the_manual_lists_every_metric():
    names = [
        family.name
        for family in metrics_of(World()).collect()
        if not family.name.startswith(("process", "python", "example"))
    ]
    assert len(names) > 25
    assert [name for name in names if f"`{re.sub('^(scheduler|berth)_', '', name)}" not in PAGE.read_text()] == []


def test_a_family_is_declared_before_its_first_series():
    assert b"# TYPE hint_seconds histogram\n" in as_text([histogram("hint_seconds", "One hint.", {}, "plugin")])
