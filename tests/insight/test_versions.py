"""The commands that only read follow the version of the cluster or of its snapshot."""

import json

import pytest

from scheduler.framework.gates import Gates
from scheduler.plugins.registry import builtin_plugins
from scheduler.scene.manifests import items_of
from scheduler.scene.scene import Scene, Setup
from scheduler.scene.snapshot import snapshot_objects
from tests.config.cases import args
from tests.devices import builders as devices
from tests.harness import node, pod
from tests.sandbox.newer_server import newer_server

NEEDS_A_FEATURE = [pod("p", hostNetwork=True, hostUsers=False)]
UNDECLARED = "didn't match Pod's required features"


def of_version(version):
    return [node("n", annotations={"berth/kubernetes-version": version} if version else {})]


@pytest.mark.parametrize(
    ("recorded", "flags", "is_refused"),
    [
        ("", [], False),
        ("1.35", [], False),
        ("1.36", [], True),
        ("", ["--kubernetes-version=v1.36.2"], True),
        ("1.36", ["--kubernetes-version=1.34"], False),
        ("1.36", ["--feature-gates=NodeDeclaredFeatures=false"], False),
    ],
)
def test_a_snapshot_is_judged_by_its_version(cli, recorded, flags, is_refused):
    result = cli.run("simulate", "--snapshot", of_version(recorded), "-f", NEEDS_A_FEATURE, *flags)
    assert (UNDECLARED in result.output) == is_refused


def test_what_is_no_version_is_told(cli):
    assert "is ignored" in cli.run("simulate", "--snapshot", of_version("new"), "-f", NEEDS_A_FEATURE).stderr
    assert "such as 1.36" in cli.run("simulate", "--snapshot", of_version(""), "--kubernetes-version=36", code=2).stderr


def test_config_check_takes_any_version_or_the_one_given(cli):
    file = cli.config(**args("DynamicResources", bindingTimeout="1m"))
    assert "only on Kubernetes 1.36 or later" in cli.run("config", "check", file).stderr
    assert cli.run("config", "check", file, "--kubernetes-version=1.36").stderr == ""
    assert "bindingTimeout: needs" in cli.run("config", "check", file, "--kubernetes-version=1.34", code=1).stderr


def test_a_live_cluster_and_its_snapshot_give_the_answer_of_its_version(cli, plane, tmp_path):
    incomplete = devices.resource_slice("n", 1, slices=2)
    plane.api.create_all([node("n"), devices.device_class(), incomplete, devices.claim("p")])
    for minor, fits in ((34, True), (37, False)):
        with newer_server(plane, None, minor) as server:
            live, file = ["--kubeconfig", server.kubeconfig], tmp_path / f"{minor}.json"
            cli.run("snapshot", file, *live)
            assert json.loads(file.read_text()).keys() == {"apiVersion", "kind", "items"}
            for source in (live, ["--snapshot", file]):
                result = cli.run("simulate", *source, "-f", [devices.user("p")])
                assert ("cannot allocate all claims" not in result.output) == fits


def test_a_snapshot_keeps_the_fields_that_newer_versions_read():
    mounts = [{"name": "a", "mountPath": "/a"}, {"name": "b", "mountPath": "/b", "bindMountOptions": ["noexec"]}]
    container = {"name": "c", "volumeMounts": mounts, "restartPolicyRules": [{"action": "RestartAllContainers"}]}
    resized = pod("p", containers=[container], hostNetwork=True, hostUsers=False)
    resized["status"] = {"resources": {"requests": {"cpu": "2"}}, "allocatedResources": {"cpu": "3"}}
    declaring = node("n")
    declaring["status"]["declaredFeatures"] = ["VolumeBindMountOptions"]
    for uid, obj in enumerate((resized, declaring)):
        obj["metadata"]["uid"] = str(uid)
    scene = Scene(Setup(None, builtin_plugins(), Gates().for_server(37)), print)
    items = items_of(json.dumps([resized, declaring]).encode(), "file", print)
    kept_pod, kept_node = snapshot_objects(scene, items)
    assert kept_pod["spec"] == resized["spec"] | {"containers": [container | {"volumeMounts": mounts[1:]}]}
    assert kept_pod["status"] == resized["status"]
    assert kept_node["status"]["declaredFeatures"] == ["VolumeBindMountOptions"]
    assert kept_node["metadata"]["annotations"] == {"berth/kubernetes-version": "1.37"}
