import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from scheduler.formats.yaml_text import without_nulls
from scheduler.objects.pod import read_pod
from scheduler.objects.pod_schema import POD
from scheduler.scene.defaults import Admission
from tests.devices import builders as devices
from tests.insight.scenes import deployment
from tests.integration.support import (
    free_port,
    namespace,
    node,
    pending_message,
    pod,
    priority_class,
    program,
    wait_bound,
    wait_for,
    wait_pending,
)
from tests.shapes import ZONE, apart, container, spread, term
from tests.volumes import builders as volumes


@pytest.fixture
def live(plane, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(plane.kubeconfig()))


def test_defaults_are_those_of_a_server_side_dry_run(api):
    limits = [{"type": "Container", "default": {"memory": "1Gi"}, "defaultRequest": {"cpu": "250m"}}]
    runtime = {"handler": "h", "overhead": {"podFixed": {"cpu": "10m"}}, "scheduling": {"nodeSelector": {"a": "b"}}}
    api.create(namespace("limited"))
    references = api.create_all(
        [
            priority_class("usual", 7, globalDefault=True),
            priority_class("meek", 9, preemptionPolicy="Never"),
            {
                "apiVersion": "v1",
                "kind": "LimitRange",
                "metadata": {"name": "l", "namespace": "limited"},
                "spec": {"limits": limits},
            },
            {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "sandboxed"}, **runtime},
        ]
    )
    limited = container() | {"resources": {"limits": {"cpu": "2", "memory": "1Gi"}, "requests": {"cpu": "1"}}}
    pods = [
        pod("plain", schedulerName=None),
        pod("limits", containers=[limited], initContainers=[limited | {"name": "i", "restartPolicy": "Always"}]),
        pod("ranged", namespace="limited"),
        pod("class", priorityClassName="meek"),
        pod("system", priorityClassName="system-node-critical"),
        pod("runtime", runtimeClassName="sandboxed"),
        pod("host", hostNetwork=True, containers=[container() | {"ports": [{"containerPort": 53}]}]),
        pod("whole", {"cpu": "1"}, resources={"limits": {"cpu": "3", "memory": "2Gi"}}),
        pod(
            "keys",
            labels={"v": "1", "t": "x"},
            affinity=apart(term("a", matchLabelKeys=["v"], mismatchLabelKeys=["t"])),
        ),
        pod("tolerant", tolerations=[{"operator": "Exists"}]),
    ]
    admission = Admission(lambda kind: [each for each in references if each["kind"] == kind])

    def seen(raw):
        read = read_pod(POD.decode(raw), raw)
        return read.scheduler_name, read.priority, read.may_preempt, read.demand, read.constraints, read.ports

    for each in map(without_nulls, pods):
        theirs = api.request("POST", api.path(each, named=False) + "?dryRun=All", each)
        admission.admit(each)
        assert seen(json.dumps(each).encode()) == seen(theirs), each["metadata"]["name"]
    for each in references:
        api.delete(each)


def test_capacity_and_simulate_foretell_what_the_daemon_does(api, berth, cli, live):
    api.create_all(node(f"n{i}", {"cpu": str(2 + i)}, {ZONE: "ab"[i > 0]}) for i in range(4))
    api.create(pod("old", {"cpu": "1500m"}, nodeName="n3"))
    spec = {"topologySpreadConstraints": spread("web", skew=2)}
    workload = [deployment(replicas=12, requests={"cpu": "700m"}, **spec)]
    count, foretold = cli.json("capacity", "-f", workload)["replicas"], cli.json("simulate", "-f", workload)
    api.create_all(pod(f"p{i}", {"cpu": "700m"}, {"app": "web"}, **spec) for i in range(12))
    berth()

    def outcomes():
        pods = [each for each in api.items("/api/v1/pods") if each["metadata"]["name"] != "old"]
        return [each["spec"].get("nodeName") for each in pods if each["spec"].get("nodeName") or pending_message(each)]

    actual = wait_for(lambda: found if len(found := outcomes()) == 12 else None)
    assert count == foretold["placed"] == sum(map(bool, actual)) == 6
    assert Counter(actual) == Counter(each["node"] for each in foretold["pods"])


def test_explain_finds_a_pod_that_has_finished(api, cli, live):
    api.create_all([node("n"), pod("done", nodeName="n")])
    api.patch(pod("done"), {"status": {"phase": "Succeeded"}}, "status")
    assert cli.json("explain", "done")["stage"] == "finished"
    for name in ("absent", "..", "done?watch=1", "pod/"):
        assert "there is no Pod" in cli.run("explain", name, code=1).output


def test_a_snapshot_has_no_secrets_and_gives_the_same_answers(api, berth, cli, live):
    secretive = container() | {
        "env": [{"name": "KEY", "value": "hunter2"}],
        "command": ["hunter2"],
        "args": ["hunter2"],
    }
    made = pod("old", annotations={"note": "hunter2"}, nodeName="a", containers=[secretive])
    made["spec"]["volumes"] = [{"name": "s", "secret": {"secretName": "hunter2"}}]
    classy = devices.device_class(config=[{"opaque": {"driver": "d.example.com", "parameters": {"key": "hunter2"}}}])
    api.create_all(
        [node("a", labels={"env": "y"}), node("b"), node("c"), made, volumes.LOCAL, volumes.claim("data"), classy]
    )
    api.create_all([volumes.volume("v", on="b"), devices.resource_slice("a", 1), devices.claim("gpu")])
    api.patch(volumes.volume("v"), {"status": {"phase": "Available"}}, "status")
    claims = [{"name": "c", "resourceClaimName": "gpu"}]
    api.create(volumes.user("p", "data", resourceClaims=claims, nodeSelector={"env": "y"}))
    berth()
    message, answer = wait_pending(api, "p"), cli.json("explain", "p")
    assert answer["message"] == message
    for path in (cli.folder / "s.json", cli.folder / "s.yaml"):
        cli.run("snapshot", path)
        assert "hunter2" not in path.read_text()
        assert cli.json("explain", "p", "--snapshot", path) == answer


def test_the_record_is_shown_from_the_daemon_and_from_its_log(api, berth, cli, live):
    api.create_all([node("small"), node("large", {"cpu": "64"}), pod("p", {"cpu": "2"})])
    port, log = free_port(), cli.folder / "audit.log"
    berth(flags=[f"--secure-port={port}", "--bind-address=127.0.0.1", f"--audit-log-path={log}", "--leader-elect"])
    assert wait_bound(api, "p") == "large"
    wait_for(lambda: log.exists() and log.read_text())
    api.delete(node("small"))
    assert cli.json("explain", "p")["source"] == "evaluation"
    assert "not trusted" in cli.run("explain", "p", "--daemon", f"127.0.0.1:{port}", code=1).stderr
    for source in (["--daemon", f"127.0.0.1:{port}", "--daemon-insecure"], ["--audit-log", log]):
        answer = cli.json("explain", "p", *source)
        assert (answer["source"], [each["name"] for each in answer["record"]["topNodes"]]) == (
            "record",
            ["large", "small"],
        )
    assert "record of attempt 1" in cli.run("explain", "p", "--audit-log", log).stdout
    report = cli.run("doctor", "--service-account", "default/powerless", code=1).stdout
    assert "berth is led by" in report and "may not list pods" in report


def test_kubectl_finds_the_plugin(api, live):
    api.create_all([node("n"), namespace("team")])
    api.create(pod("p", {"cpu": "9"}, namespace="team", schedulerName="default-scheduler"))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = [program("kubectl"), "berth", "explain", "-n", "team", "p"]
    assert "needs 9 cpu" in subprocess.check_output(command, env=os.environ | {"PATH": path}, text=True)
