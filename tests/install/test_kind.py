"""`make kind`, with stand-ins for the engine, kind and the kubelet. kubectl, deploy/ and the cluster are real."""

import os
import shutil
from importlib.metadata import distributions

import pytest
import yaml
from packaging.utils import canonicalize_name

from tests.install import image
from tests.install.kubelet import Kubelet
from tests.install.support import NAMESPACE, ROOT, attempt, locked, rendered, run
from tests.integration.support import events, node, wait_bound, wait_event, wait_for
from tests.sandbox.programs import program


@pytest.fixture
def tools(tmp_path):
    """Puts shell scripts first on PATH, and returns that environment. Their calls go to tmp_path/calls."""

    def install(**scripts):
        for name, script in scripts.items():
            (tmp_path / name).write_text(f'#!/bin/sh\necho {name} "$@" >>"{tmp_path}/calls"\n{script}\n')
            (tmp_path / name).chmod(0o755)
        return {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}

    return install


def test_with_no_engine_it_says_so_and_does_nothing(tools, tmp_path):
    done = attempt("make", "kind", cwd=ROOT, env=tools(docker="exit 1", podman="exit 1", kind="", kubectl=""))
    assert done.returncode != 0
    assert "no container engine answers" in done.stderr
    assert "make demo" in done.stderr
    assert (tmp_path / "calls").read_text() == "docker info\npodman info\n"


def test_the_image_and_the_chart_agree_on_the_user():
    pod = rendered()["Deployment", "berth"]["spec"]["template"]["spec"]
    assert ["USER", "{runAsUser}:{runAsGroup}".format_map(pod["securityContext"])] in image.instructions()
    assert pod["containers"][0]["securityContext"]["readOnlyRootFilesystem"]


@pytest.mark.timeout(900)  # The image's libraries may have to be downloaded.
def test_the_three_commands_install_the_image_place_pods_and_scrape(open_folder, plane, api, admin, tools, tmp_path):
    built = image.build(open_folder)
    # What is imported late must be there too.
    modules = "import scheduler.daemon.process, aiohttp.web, cel_expr_python.cel, cryptography.x509, kopf, kubernetes"
    run(*image.Image(["python", "-c"], built.env, built.launcher).argv([modules]), cwd=open_folder)
    (site,) = open_folder.glob("root/opt/berth/lib/python*/site-packages")
    installed = {canonicalize_name(each.name): each.version for each in distributions(path=[str(site)])}
    python = site.parent.name.removeprefix("python")
    pins = locked({"python_version": python, "python_full_version": f"{python}.0"})
    assert dict(installed.items() - pins.items()).keys() == {"berth-scheduler"}
    assert not installed.keys() & {"hatchling", "pytest", "py-rattler"}

    api.create(node("only", labels={"kubernetes.io/os": "linux"}))
    plane.start_controllers("deployment,replicaset")
    plane.start_kube_scheduler()
    admin.kubectl("config", "rename-context", "sandbox", "kind-berth")
    kubectl = f'exec "{program("kubectl")}" "$@"'
    make = plane.spawn("make", ["make", "kind"], admin.env | tools(docker="", kind="", kubectl=kubectl), ROOT)

    def placed(namespace, count):
        pods = [each for each in api.items(f"/api/v1/namespaces/{namespace}/pods") if each["spec"].get("nodeName")]
        pods = [each for each in pods if "deletionTimestamp" not in each["metadata"]]
        return len(pods) == count and pods

    replicas = make.wait_until(lambda: placed(NAMESPACE, 2), "both replicas to be admitted, and to share the node")
    leader, standby = map(Kubelet(plane, open_folder, built).run, replicas)
    assert make.wait(120) == 0
    assert "on only." in make.log()
    assert "Warning" not in make.log()
    name = replicas[0]["spec"]["containers"][0]["image"]
    steps = [line for line in (tmp_path / "calls").read_text().splitlines() if not line.startswith("kubectl")]
    assert steps[1] == f"docker build --tag {name} ."
    assert [step.split()[1] for step in steps] == ["info", "build", "save", "get", "create", "load"]
    if built.launcher:
        assert os.stat(f"/proc/{leader.process.pid}").st_uid == replicas[0]["spec"]["securityContext"]["runAsUser"]

    admin.kubectl("apply", "-f", "deploy/example.yaml")
    for each in wait_for(lambda: placed("default", 4), "the example's Pods"):
        assert wait_bound(api, each) == "only"
        assert wait_event(api, each["metadata"]["name"], "Scheduled")["reportingController"] == "berth"
    if not leader.leads():
        leader, standby = standby, leader
    assert leader.leads() and not standby.leads()
    assert wait_for(lambda: events(api, "berth", "LeaderElection"))

    tunnel = (
        f'case "$*" in *port-forward*) echo "Forwarding from 127.0.0.1:{leader.port} -> 10259"; exec sleep 60; esac'
    )
    curl = shutil.which("curl") or program("curl")
    env = admin.env | tools(kubectl=f"{tunnel}\n{kubectl}", curl=f'exec "{curl}" "$@"')
    metrics = run("make", "metrics", cwd=ROOT, env=env)
    assert 'scheduler_schedule_attempts_total{profile="berth",result="scheduled"} 5' in metrics
    for container in (leader, standby):
        container.assert_never_refused()


def test_the_workflow_passes_actionlint_and_runs_make_kind():
    (path,) = (ROOT / ".github/workflows").iterdir()
    run(program("actionlint"), path, cwd=ROOT)
    assert {"run": "make kind"} in yaml.safe_load(path.read_text())["jobs"]["kind"]["steps"]


def test_no_action_of_the_workflow_needs_node_20():
    first_with_node_24 = {"actions/checkout": 5, "actions/setup-python": 6, "helm/kind-action": 1}
    jobs = yaml.safe_load((ROOT / ".github/workflows/ci.yaml").read_text())["jobs"].values()
    used = [step["uses"].split("@v") for job in jobs for step in job["steps"] if "uses" in step]
    assert {action for action, _ in used} == first_with_node_24.keys()
    assert [action for action, major in used if int(major) < first_with_node_24[action]] == []
