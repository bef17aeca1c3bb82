"""What the commands, the metrics and the configuration check say of reservations and shares."""

import pytest

from tests.insight.conftest import cli
from tests.serve.test_metrics import scrape
from tests.serve.web import total
from tests.shapes import GPU
from tests.sharing.cluster import HOUR, GpuCluster, config, gang, job, nodes, team

__all__ = ["cli"]
CONFIG = config(Backfill={"reserveAfter": "0s"}, FairShare={"halfLife": "1h", "reclaim": False})


def crowded(*waiting):
    running = job("a", 4, "n0", namespace="x"), job("b", 4, "n1", namespace="x")
    cluster = GpuCluster(*nodes(2), team("x"), team("default", weight=3), *running, *waiting, config=CONFIG).run()
    return cluster.add(job("small", 1)).run()


@pytest.mark.parametrize("waiting", [gang("g", 2), [job("g0", 8, cpu=1), job("c", 4, "n1", namespace="x")]])
def test_explain_says_of_a_snapshot_what_the_daemon_said(cli, waiting):
    cluster = crowded(*waiting)
    for name in "small", "g0":
        arguments = "--snapshot", list(cluster.objects.values()), "--config", cli.config(**CONFIG)
        assert cli.json("explain", name, *arguments)["message"] == cluster.messages[name]
    assert "were reserved for" in cluster.messages["small"]


def test_the_metrics_have_waits_shares_and_idle_gpus():
    text = scrape(crowded(*gang("g", 2)).advance(HOUR))
    assert total(text, "berth_longest_wait_seconds", namespace="default") == HOUR
    shares = [total(text, "berth_team_share", namespace="x", type=each) for each in ("used", "past", "deserved")]
    assert shares == [0.5, 0.25, 0.25]
    assert [total(text, f"berth_{name}", resource=GPU) for name in ("reserved_idle", "allocatable")] == [8, 16]
    assert total(text, "berth_reservations") == 1


@pytest.mark.parametrize(
    ("plugin", "args", "said"),
    [
        ("Backfill", {"reserveAfter": "10"}, "reserveAfter: '10' needs a unit"),
        ("Backfill", {"reservations": 0}, "reservations: must be from 1 to 100"),
        ("FairShare", {"halfLife": "7d"}, "halfLife: '7d' has the unknown unit 'd'"),
        ("FairShare", {"minRuntime": "-1s"}, "minRuntime: must be 0s or more"),
        ("FairShare", {"historyConfigMap": "a/b?c"}, "historyConfigMap: must be NAMESPACE/NAME"),
        ("Coscheduling", {"brokenGangGraceSeconds": -1}, "brokenGangGraceSeconds: must be 0, for never"),
    ],
)
def test_a_bad_arg_is_named(cli, plugin, args, said):
    assert said in cli.run("config", "check", cli.config(**config(**{plugin: args})), code=1).output
