"""Berth reads a configuration as the real kube-scheduler does."""

import contextlib
import json
import random
import re
import subprocess

import pytest
import yaml

from scheduler.config.catalog import DEFAULT_PLUGINS, Catalog
from scheduler.config.load import resolve_config
from scheduler.config.schema import API_VERSION, KIND
from scheduler.framework.gates import GateError, Gates
from scheduler.framework.spec import Point
from scheduler.plugins.registry import builtin_plugins
from scheduler.sandbox.api import ApiError
from tests.config.cases import ACCEPTED, REFUSED, named
from tests.sandbox.programs import program


@pytest.fixture
def kube_scheduler(shared_plane):
    """Has kube-scheduler read a configuration and stop. Gives what it wrote, or None, and its log."""

    def run(document, *flags):
        connection = {"kubeconfig": str(shared_plane.kubeconfig()), **document.get("clientConnection", {})}
        whole = {"apiVersion": API_VERSION, "kind": KIND, **document, "clientConnection": connection}
        source, target = shared_plane.write("config.json", whole), shared_plane.write("written.yaml", "")
        argv = [program("kube-scheduler"), f"--config={source}", f"--write-config-to={target}", "--secure-port=0"]
        result = subprocess.run([*argv, *flags], capture_output=True, text=True, check=False)
        return yaml.safe_load(target.read_text()) if result.returncode == 0 else None, result.stderr

    return run


def essence(value):
    """Without zero values, which the two spell out in different places, and without the types of args."""
    if isinstance(value, list):
        return [essence(item) for item in value]
    if isinstance(value, dict):
        return {k: essence(v) for k, v in value.items() if essence(v) and k not in ("apiVersion", "kind")}
    return value


def comparable(document):
    """Without the names and the client's limits, whose defaults are Berth's own."""
    (profile,) = document["profiles"]
    args = {entry["name"]: entry.get("args") for entry in profile["pluginConfig"] if entry["name"] != "ImageLocality"}
    return essence(
        document
        | {"profiles": profile | {"schedulerName": None, "pluginConfig": args}}
        | {"leaderElection": document["leaderElection"] | {"resourceName": None}}
        | {"clientConnection": None, "enableContentionProfiling": None}
    )


@pytest.mark.parametrize("case", ACCEPTED)
def test_defaults_are_those_that_kube_scheduler_writes(kube_scheduler, case):
    written, log = kube_scheduler(ACCEPTED[case])
    assert written, log
    assert comparable(resolve_config(ACCEPTED[case], builtin_plugins(), Gates()).as_document()) == comparable(written)


@pytest.mark.parametrize(
    "gates", ["StorageCapacityScoring=true", "DRASchedulerFilterTimeout=false", "DynamicResourceAllocation=false"]
)
def test_gates_change_the_defaults_as_in_kube_scheduler(kube_scheduler, gates):
    written, log = kube_scheduler({}, f"--feature-gates={gates}")
    assert written, log
    assert comparable(resolve_config({}, builtin_plugins(), Gates.parse(gates)).as_document()) == comparable(written)


@pytest.mark.parametrize("case", REFUSED)
def test_what_berth_refuses_kube_scheduler_refuses_too(kube_scheduler, case):
    written, log = kube_scheduler(REFUSED[case][0])
    assert written is None
    assert "command failed" in log or "panic" in log


def random_plugins(rng):
    catalog = Catalog(builtin_plugins(), Gates().for_server(34))
    optional = [name for name in DEFAULT_PLUGINS if name not in ("PrioritySort", "DefaultBinder")]

    def plugin_set(candidates):
        enabled = rng.sample(candidates, rng.randint(0, min(4, len(candidates))))
        disabled = rng.sample([*candidates, "*", "Misspelt"], rng.randint(0, 2))
        return {"enabled": [{"name": n, "weight": rng.randint(0, 9)} for n in enabled], "disabled": named(*disabled)}

    sections = {"multiPoint": plugin_set(optional)}
    sections["multiPoint"]["enabled"] += named("PrioritySort", "DefaultBinder")
    for point in rng.sample([point for point in Point if point not in (Point.QUEUE_SORT, Point.BIND)], 6):
        sections[point.value] = plugin_set([name for name in optional if point in catalog.points(name)])
    return sections


def test_plugin_lists_and_weights_are_those_that_kube_scheduler_logs(kube_scheduler):
    rng = random.Random(1)
    profiles = [{"schedulerName": f"p{i}", "plugins": random_plugins(rng) if i else {}} for i in range(100)]
    written, log = kube_scheduler({"profiles": profiles}, "-v=2")
    assert written, log
    logged = [json.loads(text) for text in re.findall(r'with those plugins" Plugins=(.*)', log)]
    resolved = resolve_config({"profiles": profiles}, builtin_plugins(), Gates()).profiles
    for profile, theirs in zip(resolved, logged, strict=True):
        entries = {point: theirs[point[0].upper() + point[1:]]["Enabled"] or [] for point in Point}
        assert profile.plugins == {point: tuple(e["Name"] for e in entries[point]) for point in Point}, profile.name
        assert profile.weights == {e["Name"]: e["Weight"] for e in entries[Point.SCORE]}, profile.name


def test_every_gate_has_the_default_of_kubernetes(api):
    metrics = api.request("GET", "/metrics").decode()
    theirs = dict(re.findall(r'kubernetes_feature_enabled\{name="(?!AllAlpha|AllBeta)(\w+)".*\} (\d)', metrics))
    assert len(theirs) > 150
    assert {name: str(int(Gates()[name])) for name in theirs} == theirs


def test_the_same_gates_are_locked(kube_scheduler, api):
    names = re.findall(
        r'kubernetes_feature_enabled\{name="(?!AllAlpha|AllBeta)(\w+)"', api.request("GET", "/metrics").decode()
    )
    flipped = {name: not Gates()[name] for name in names}
    _, log = kube_scheduler({}, "--feature-gates=" + ",".join(f"{name}={value}" for name, value in flipped.items()))
    locked = set(re.findall(r"cannot set feature gate (\w+)", log))
    assert "SidecarContainers" in locked
    objected = set()
    for name, value in flipped.items():
        try:
            said = " ".join(Gates({name: value}).for_server(34).warnings())
        except GateError as error:
            said = str(error)
        if "locked" in said:
            objected.add(name)
    assert objected == locked


@pytest.mark.parametrize("name", ["My_Scheduler.1", "example.com/gpu", "my scheduler", "x" * 64])
def test_a_profile_name_is_warned_of_if_the_api_server_refuses_it_in_an_event(api, name):
    event = {
        "apiVersion": "events.k8s.io/v1",
        "kind": "Event",
        "metadata": {"name": "e"},
        "eventTime": "2025-01-01T00:00:00.000000Z",
        "regarding": {"namespace": "default"},
        "reportingController": name,
    } | {"reportingInstance": "host", "action": "Binding", "reason": "Scheduled", "type": "Normal"}
    warned = resolve_config({"profiles": [{"schedulerName": name}]}, builtin_plugins(), Gates()).warnings
    with pytest.raises(ApiError, match="reporting") if warned else contextlib.nullcontext():
        api.create(event)
