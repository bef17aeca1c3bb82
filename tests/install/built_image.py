"""`make image`. It needs root, buildah and debootstrap, so the file's name keeps it out of `make test`."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.batch.scenes import gang
from tests.devices import builders as devices
from tests.install.buildah import BuildahKubelet
from tests.install.support import NAMESPACE, ROOT, rendered
from tests.install.test_upgrade import RULE, UPGRADE, enabling
from tests.integration.support import node, pod, wait_bound, wait_for, wait_pending

pytestmark = pytest.mark.timeout(1800)  # The first run makes the base.


@pytest.fixture(scope="module", autouse=True)
def image():
    (container,) = rendered()["Deployment", "berth"]["spec"]["template"]["spec"]["containers"]
    subprocess.run(["sh", ROOT / "scripts/image.sh", container["image"]], check=True)


@pytest.fixture
def kubelet(plane, open_folder):
    with contextlib.closing(BuildahKubelet(plane, open_folder)) as kubelet:
        yield kubelet
        plane.wipe()


def status_of_the_daemon(container):
    """It is the last of a chain of buildah's processes."""
    pid = container.process.pid
    while children := [
        each for file in Path(f"/proc/{pid}/task").glob("*/children") for each in file.read_text().split()
    ]:
        (pid,) = children
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.split() for name, value in (line.split(":", 1) for line in lines)}


def test_it_binds_and_serves_metrics_with_the_charts_defaults(api, admin, kubelet):
    gpus = devices.device_class(selectors=[{"cel": {"expression": "device.driver != ''"}}])
    api.create_all([node("only"), gpus, devices.resource_slice("only", 1), devices.claim("gpu")])
    admin.install()
    container = kubelet.run_release()

    # Gangs and devices load the libraries that are imported late: kopf and CEL.
    group, *members = gang("g", [0, 0])
    pods = [pod("web"), devices.user("gpu"), *members]
    api.create_all([group, *pods])
    assert {wait_bound(api, each) for each in pods} == {"only"}
    api.wait_for(group, lambda live: live.get("status", {}).get("phase") == "Scheduling")
    wait_for(lambda: container.metric("scheduler_schedule_attempts_total", result="scheduled") == 4, "the metric")
    lease = api.get(f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases/berth")
    assert lease["spec"]["holderIdentity"].startswith(f"{container.pod['metadata']['name']}_")
    container.assert_never_refused()

    user, status = container.pod["spec"]["securityContext"]["runAsUser"], status_of_the_daemon(container)
    assert (status["Name"], set(status["Uid"]), int(status["CapEff"][0], 16)) == (["berth"], {str(user)}, 0)
    os.kill(int(status["Pid"][0]), signal.SIGTERM)  # Sent to buildah, it would arrive as SIGKILL.
    assert container.process.wait() == 0
    assert "released the Lease" in container.process.log()
    assert kubelet.files_written_by(user) == []
    print(container.process.log())


def test_it_checks_an_upgrade_and_reloads_a_mounted_plugin(plane, api, admin, kubelet):
    plane.start_controllers("job")
    api.create_all([node("only"), pod("shut-out")])
    admin.install(preset="gpu", config=enabling("Closed"), plugins={"files": {"closed": RULE}})
    container = kubelet.run_release()
    wait_pending(api, "shut-out", "closed today")

    helm, check = admin.helm_with_check(kubelet, *UPGRADE, plugins={"files": {"closed": "class Closed("}})
    assert helm.wait() == 1
    assert "/etc/berth/closed.py" in check.log()
    helm, _ = admin.helm_with_check(kubelet, *UPGRADE, plugins={"files": {"closed": RULE.replace("shut-out", "x")}})
    assert helm.wait() == 0
    kubelet.update_volumes(container)
    assert wait_bound(api, "shut-out") == "only"
    container.assert_never_refused()
    assert kubelet.files_written_by(container.pod["spec"]["securityContext"]["runAsUser"]) == []
