"""`preset: gpu`: the profile that it renders, and the rights that come with it."""

import sys

import pytest
import yaml

from scheduler.sandbox.api import ApiError
from tests.batch.scenes import elastic_quota, gang
from tests.install.support import NAMESPACE, ROOT, rendered, run, template
from tests.install.test_chart import NO_BATCH, config_of, enabling, rights_of
from tests.integration.support import node, pod, wait_bound

HISTORY = f"{NAMESPACE}/berth-fair-share"
BALANCE = {"name": "NodeResourcesBalancedAllocation"}


def with_args(**args):
    return {"pluginConfig": [{"name": plugin, "args": each} for plugin, each in args.items()]}


def preset(profile, **values):
    """The rendered profile's plugins, and its args by plugin."""
    (profile,) = config_of(rendered(preset="gpu", config={"profiles": [profile]}, **values))["profiles"]
    args = {each["name"]: each["args"] for each in profile["pluginConfig"]}
    assert len(args) == len(profile["pluginConfig"])
    return profile["plugins"], args


def config_map_rights(chart):
    """As (the Role's namespace, name, verb)."""
    return {
        (role["metadata"].get("namespace"), name, verb)
        for (kind, _), role in chart.items()
        if kind.endswith("Role")
        for rule in role["rules"]
        if "configmaps" in rule.get("resources", ())
        for name in rule["resourceNames"]
        for verb in rule["verbs"]
    }


def test_the_preset_is_the_example_but_for_where_the_history_is_kept(tmp_path):
    def resolved(path):
        lines = run("sh", "-c", '"$@" 2>&1', "-", sys.executable, "-m", "scheduler", "config", "check", path)
        return [line for line in lines.splitlines() if not line.startswith("Lease ")]

    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config_of(rendered(preset="gpu"))))
    ours, example = resolved(tmp_path / "config.yaml"), resolved(ROOT / "examples/profiles/gpu-cluster.yaml")
    assert ours == [line.replace("kube-system/berth-fair-share", HISTORY) for line in example]
    assert HISTORY in "".join(ours)
    assert "warning" not in "".join(ours)


def test_your_own_args_win_even_when_they_are_zero():
    amd = [{"name": "amd.com/gpu", "weight": 5}]
    own = with_args(
        Coscheduling={"brokenGangGraceSeconds": 0},
        NodeResourcesFit={"scoringStrategy": {"resources": amd}},
        PodTopologySpread={"defaultingType": "System"},
        FairShare={"halfLife": "0s"},
    )
    _, args = preset(own, nodePool={"pool": "a"})
    assert "addedAffinity" in args.pop("NodeAffinity")
    assert args == {
        "Coscheduling": {"brokenGangGraceSeconds": 0},
        "NodeResourcesFit": {"scoringStrategy": {"type": "MostAllocated", "resources": amd}},
        "PodTopologySpread": {"defaultingType": "System", "defaultConstraints": []},
        "FairShare": {"halfLife": "0s", "historyConfigMap": HISTORY, "reclaimAfter": "8h"},
    }


def test_your_own_word_on_a_plugin_wins():
    own = {"multiPoint": {"disabled": [{"name": "FairShare"}]}, "score": {"enabled": [BALANCE]}}
    plugins, args = preset({"plugins": own}, coscheduling={"enabled": False})
    enabled = [{"name": "CapacityScheduling"}, {"name": "Backfill"}, {"name": "GpuPacking", "weight": 2}]
    assert plugins == own | {"multiPoint": own["multiPoint"] | {"enabled": enabled}}
    assert args.keys() == {"NodeResourcesFit", "PodTopologySpread"}


def test_your_own_weight_for_packing_wins():
    own = {"name": "GpuPacking", "weight": 7}
    plugins, _ = preset({"plugins": {"multiPoint": {"enabled": [own]}}})
    assert [each for each in plugins["multiPoint"]["enabled"] if each["name"] == "GpuPacking"] == [own]


def test_another_change_to_the_scores_keeps_the_packing():
    plugins, _ = preset({"plugins": {"score": {"disabled": [{"name": "ImageLocality"}]}}})
    assert plugins["score"] == {"disabled": [{"name": "ImageLocality"}, BALANCE]}


def test_args_for_preemption_by_quota_still_hold_with_the_preset():
    plugins, _ = preset(with_args(CapacityScheduling={"neverViolateDisruptionBudgets": True}))
    assert plugins["postFilter"] == {"disabled": [{"name": "DefaultPreemption"}]}


def test_each_plugin_brings_only_its_own_rights():
    jobs, history = ({(verb, *kind) for verb in ("list", "watch")} for kind in [("batch", "jobs"), ("", "configmaps")])
    base, backfill = rights_of(rendered()), rendered(config=enabling("Backfill"))
    assert rights_of(backfill) - base == jobs
    assert config_map_rights(backfill) == set()
    assert rights_of(rendered(config=enabling("FairShare"))) - base == history
    assert rights_of(rendered(preset="gpu")) - base == jobs | history
    assert config_map_rights(rendered(config={"profiles": [with_args(FairShare={"historyConfigMap": "a/b"})]})) == set()


@pytest.mark.parametrize(
    ("args", "namespace", "name"),
    [({}, NAMESPACE, "blue-berth-fair-share"), ({"historyConfigMap": "ops/past.use"}, "ops", "past.use")],
)
def test_the_rights_follow_the_history(args, namespace, name):
    chart = rendered("blue", preset="gpu", config={"profiles": [with_args(FairShare=args)]})
    reads, writes = [(None, name, "list"), (None, name, "watch")], ("create", "patch")
    assert config_map_rights(chart) == {*reads, *((namespace, name, verb) for verb in writes)}


def test_a_history_with_no_namespace_is_refused():
    done = template({"preset": "gpu", "config": {"profiles": [with_args(FairShare={"historyConfigMap": "past"})]}})
    assert done.returncode != 0
    assert 'must be NAMESPACE/NAME, not "past"' in done.stderr


def test_the_account_reaches_its_history_and_no_other_config_map(plane, api, admin):
    admin.install(preset="gpu")
    account = plane.api_as(plane.service_account_token("berth", NAMESPACE))

    def config_map(namespace, name):
        return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": namespace, "name": name}}

    def apply(target, value):
        path = f"{api.path(target)}?fieldManager=test&force=true"
        account.request("PATCH", path, target | {"data": {"a": value}}, "application/apply-patch+yaml")

    def read(namespace, name):
        return account.items(f"/api/v1/configmaps?fieldSelector=metadata.name={name},metadata.namespace={namespace}")

    history = config_map(*HISTORY.split("/"))
    for value in ("created", "changed"):
        apply(history, value)
        assert [each["data"] for each in read(*HISTORY.split("/"))] == [{"a": value}]
    forbidden = [
        lambda: apply(config_map(NAMESPACE, "berth"), "its own configuration"),
        lambda: apply(config_map(NAMESPACE, "new"), "another name"),
        lambda: apply(config_map("kube-system", "berth-fair-share"), "another namespace"),
        lambda: account.request("POST", api.path(history, named=False), config_map(NAMESPACE, "new")),
        lambda: account.request("DELETE", api.path(history)),
        lambda: read(NAMESPACE, "berth"),
        lambda: account.get("/api/v1/configmaps"),
    ]
    for request in forbidden:
        with pytest.raises(ApiError, match=r"403.*configmaps.* is forbidden"):
            request()


@pytest.mark.parametrize("values", [{}, NO_BATCH], ids=["whole", "without-gangs-and-quotas"])
def test_the_preset_runs_under_its_account_and_keeps_its_history(api, admin, kubelet, values):
    admin.install(preset="gpu", **values)
    gpu = "nvidia.com/gpu"
    api.create_all([*(node(name, {gpu: "8"}) for name in "ab"), elastic_quota("default", {gpu: "4"}, {gpu: "16"})])
    container = kubelet.run_release()
    assert len({wait_bound(api, api.create(pod(f"train-{i}", {gpu: "1", "cpu": "1"}))) for i in range(3)}) == 1
    _, *members = api.create_all(gang("g", [1, 1]))
    assert all(wait_bound(api, each) for each in members)
    api.wait_for(f"/api/v1/namespaces/{NAMESPACE}/configmaps/berth-fair-share", lambda live: live.get("data"))
    container.assert_never_refused(["FairShare is on without CapacityScheduling"] if values else [])
