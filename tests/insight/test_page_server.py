"""What is behind the page, with no browser."""

import asyncio
import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import pytest
import yaml

from scheduler.cli._insight import Source
from scheduler.cli._options import ConfigOptions
from scheduler.cli.ui import read_cluster
from scheduler.framework.gates import Gates
from scheduler.insight.ui import readings as readings_module
from scheduler.insight.ui.readings import MOST_SCENES, Busy, Readings
from scheduler.insight.ui.routes import answer_to
from scheduler.sandbox.builders import node, pod
from scheduler.scene import live
from scheduler.scene.manifests import InsightError
from tests.devices.rig import ALL_GATES
from tests.insight.page_clusters import GPU, RACK, ZONE, gpu_cluster, stored
from tests.insight.pages import GPU_PROFILE, write, write_kubeconfig
from tests.kube.fake_server import HANG, FakeServer, until
from tests.packing import scenes as packing
from tests.serve.test_metrics import scrape
from tests.serve.web import total


def reader(*snapshot, config=None, kubeconfig=None):
    return partial(
        read_cluster, Source(ConfigOptions(config, Gates.parse(ALL_GATES)), snapshot, kubeconfig, None, None, False)
    )


@pytest.fixture
def of(tmp_path):
    return lambda objects, config=None: Readings(reader(write(tmp_path / "cluster.json", objects), config=config))


def test_stranded_and_reserved_gpus_add_up_to_the_metrics(of):
    readings = of(gpu_cluster(96), GPU_PROFILE)
    cluster = answer_to(readings, "/api/topology", {"by": "pool"})["cluster"]
    with readings.latest.scene() as scene:
        metrics = scrape(scene)
    wanted = {
        "stranded": total(metrics, "berth_stranded_gpus"),
        "reserved": total(metrics, "berth_reserved_idle", resource=GPU),
    }
    assert wanted["stranded"] == 16 and wanted["reserved"] > 0
    nodes = [each for domain in cluster["domains"] for each in domain["nodes"]]
    for parts in [cluster], cluster["domains"], nodes:
        assert {name: sum(part["gpus"][name] for part in parts) for name in wanted} == wanted


def test_shares_of_gpus_are_stranded_also_with_no_plugin_that_packs(of):
    objects = [packing.GPUS, *packing.dra_machine("shared", 2), *packing.sharer("most", 75, on="shared/d0")]
    gpus = answer_to(of(objects), "/api/node", {"name": "shared"})["gpus"]
    assert gpus == {"total": 2, "free": 1.25, "stranded": 0.25, "reserved": 0}


@pytest.mark.parametrize(
    ("labels", "levels"),
    [
        (["hall", "row", ZONE, RACK], ["row", "hall"]),
        ([RACK, "block", ZONE], [ZONE, "block", RACK]),
        ([RACK, "topology.k8s.aws/network-node-layer-2"], ["topology.k8s.aws/network-node-layer-2"]),
        (["other"], []),
    ],
)
def test_the_levels_are_the_profiles_or_else_well_known(of, tmp_path, labels, levels):
    config = yaml.safe_load(GPU_PROFILE.read_text())
    config["profiles"][0]["pluginConfig"] = [{"name": "Coscheduling", "args": {"preferredTopology": ["row", "hall"]}}]
    (path := tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    readings = of([node("n", labels=dict.fromkeys(labels, "x"))], path)
    assert answer_to(readings, "/api/topology", {})["levels"] == levels


@pytest.mark.parametrize(
    ("path", "query", "error"),
    [
        ("topology", {"by": ",".join("abcdefghi")}, "there may be 8 levels"),
        ("job", {"name": "PodGroup/default/none"}, "there is no Pod of a job PodGroup/default/none"),
        ("job", {}, "there is no Pod of a job"),
        ("node", {"name": "none"}, "there is no node none"),
    ],
)
def test_a_bad_question_is_told_why(of, path, query, error):
    with pytest.raises(InsightError, match=error):
        answer_to(of([node("n")]), f"/api/{path}", query)


@pytest.mark.parametrize("path", ["/api/queue", "/api/teams"])
def test_as_in_the_commands_pods_alone_are_no_cluster(of, path):
    with pytest.raises(InsightError, match="no Nodes"):
        answer_to(of([pod("p")]), path, {})


def test_no_question_changes_the_answer_to_another(of):
    readings = of(gpu_cluster(48), GPU_PROFILE)
    questions = [
        ("explain", {"pod": "robotics/notebook"}),
        ("topology", {}),
        *(("job", {"name": f"PodGroup/{key}"}) for key in ("robotics/policy-7b", "ads/ranker")),
    ]
    first, second = ([answer_to(readings, f"/api/{path}", query) for path, query in questions] for _ in range(2))
    assert first == second


def test_slow_questions_hold_up_no_other_until_there_are_too_many(of, monkeypatch):
    for name in "_SECONDS_BEFORE_ANOTHER_SCENE", "_SECONDS_BEFORE_REFUSING":
        monkeypatch.setattr(readings_module, name, 0.01)
    readings = of([node("n")])
    with ExitStack() as slow_questions:
        for _ in range(MOST_SCENES):
            assert answer_to(readings, "/api/node", {"name": "n"})["name"] == "n"
            slow_questions.enter_context(readings.latest.scene())
        with pytest.raises(Busy):
            answer_to(readings, "/api/node", {"name": "n"})
        assert answer_to(readings, "/api/overview", {"fresh": "1"})["nodes"] == ["n"]


@pytest.mark.parametrize("fails", [False, True])
def test_a_refresh_that_ends_after_a_later_one_changes_nothing(tmp_path, fails):
    read, has_read, may_end = (
        reader(path := write(tmp_path / "all.json", [node("old")])),
        *(threading.Event() for _ in "12"),
    )

    def slow_in_a_thread():
        data = read()
        if threading.current_thread() is not threading.main_thread():
            has_read.set()
            may_end.wait()
            if fails:
                raise InsightError("too late")
        return data

    readings = Readings(slow_in_a_thread)
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(readings.refresh)
        has_read.wait()
        write(path, [node("new")])
        readings.refresh()
        may_end.set()
        assert bool(slow.exception()) == fails
    answer = answer_to(readings, "/api/overview", {})
    assert (answer["nodes"], answer["refreshError"]) == (["new"], "")


def test_a_refresh_frees_the_reading_before_it(of):
    readings = of(gpu_cluster(48), GPU_PROFILE)
    answer_to(readings, "/api/overview", {})
    old = weakref.ref(readings.latest.data.scene.cluster)
    readings.refresh()
    gc.collect()
    assert old() is None


async def test_an_api_server_that_hangs_becomes_an_error_and_keeps_no_later_refresh_waiting(tmp_path, monkeypatch):
    async with FakeServer() as api:
        api.put("nodes", stored(node("old")))
        write_kubeconfig(kubeconfig := tmp_path / "kubeconfig", api.url, "token")
        readings = await asyncio.to_thread(Readings, reader(kubeconfig=kubeconfig))
        api.fault = lambda call: HANG
        with monkeypatch.context() as patch, pytest.raises(InsightError, match="gave no data"):
            patch.setattr(live, "PATIENCE_SECONDS", 0.1)
            await asyncio.to_thread(readings.refresh)
        answer = answer_to(readings, "/api/overview", {})
        assert answer["nodes"] == ["old"] and "gave no data" in answer["refreshError"]

        go_on, held = asyncio.Event(), []

        async def hold_the_first(call):
            if not held:
                held.append(call)
                await go_on.wait()

        api.fault = hold_the_first
        hanging = asyncio.create_task(asyncio.to_thread(readings.refresh))
        await until(lambda: held)
        await asyncio.to_thread(readings.refresh)
        assert not hanging.done() and not readings.failure
        go_on.set()
        await hanging
