import subprocess
import sys
from pathlib import Path

from tests.integration.support import free_port, http_get, node, pod, wait_bound, wait_for, wait_pending

PACKAGE = """\
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"
[project]
name = "rack-rule"
version = "1"
[project.entry-points."berth.plugins"]
RackRule = "rack_rule:RackRule"
Unused = "does_not_exist:Unused"
"""
RULE = """\
from prometheus_client import Counter
from scheduler.sdk import Plugin, Status

BOUND = Counter("rack_rule_bound", "Pods.")

class RackRule(Plugin):
    def setup(self):
        self.maps = self.watch("v1", "configmaps")

    def filter_node(self, state, pod, node):
        racks = self.maps.get("default/racks")
        return None if racks and node.labels["rack"] == racks.data["open"] else Status.unresolvable("rack(s) closed")

    def post_bind(self, state, pod, node_name):
        BOUND.inc()
"""
BLOCKER = """\
import time
from scheduler.sdk import Plugin

class Blocker(Plugin):
    async def pre_bind(plugin_itself, state, pod, node_name):
        time.sleep(float(pod.labels.get("sleep", 0)))
"""


def enabling(name, **args):
    plugins = {"multiPoint": {"enabled": [{"name": name}]}}
    return {
        "profiles": [{"schedulerName": "berth", "plugins": plugins, "pluginConfig": [{"name": name, "args": args}]}]
    }


def test_a_plugin_of_an_installed_package_watches_filters_and_counts(api, berth, tmp_path):
    (tmp_path / "rack_rule").mkdir()
    (tmp_path / "rack_rule/__init__.py").write_text(RULE)
    (tmp_path / "pyproject.toml").write_text(PACKAGE)
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-build-isolation"]
    subprocess.run([*install, "--target", tmp_path / "site", tmp_path], check=True)
    api.create_all([node("a", labels={"rack": "1"}), node("b", labels={"rack": "2"}), pod("p")])
    port = free_port()
    berth(enabling("RackRule"), [f"--metrics-port={port}"], env={"PYTHONPATH": str(tmp_path / "site")})
    wait_pending(api, "p", "2 rack(s) closed")
    racks = api.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "racks"}, "data": {"open": "2"}})
    assert wait_bound(api, "p") == "b"
    wait_for(lambda: "rack_rule_bound_total 1" in http_get(port, "/metrics"))
    api.delete(racks)


def test_code_that_blocks_the_loop_is_named_and_interrupted(plane, api, berth):
    api.create_all([node("n"), pod("stuck", labels={"sleep": "600"})])
    daemon = berth(enabling("Blocker", timeout="1500ms"), [f"--plugin={plane.write('blocker.py', BLOCKER)}"])
    wait_pending(api, "stuck", 'plugin "Blocker"')
    assert wait_bound(api, api.create(pod("sound"))) == "n"
    assert "A plugin blocks the event loop" in daemon.log() and "line 6, in pre_bind" in daemon.log()


def test_code_that_blocks_past_the_lease_leads_to_no_binding(plane, api, berth):
    api.create_all([node("n"), pod("p", labels={"sleep": "4"})])
    election = ["--leader-elect", "--leader-elect-lease-duration=3s", "--leader-elect-renew-deadline=2s"]
    flags = [*election, "--leader-elect-retry-period=500ms", f"--plugin={plane.write('blocker.py', BLOCKER)}"]
    assert berth(enabling("Blocker", timeout="1m"), flags).wait() == 1
    assert "nodeName" not in api.get(pod("p"))["spec"]


def test_a_plugin_that_cannot_be_set_up_stops_the_start_with_its_line(plane, berth):
    path = plane.write("broken.py", BLOCKER + "\n    def setup(self):\n        1 / 0\n")
    daemon = berth(enabling("Blocker"), [f"--plugin={path}"])
    assert daemon.wait() == 1
    assert f"{Path(path).name}:9: ZeroDivisionError" in daemon.log() and "Traceback" not in daemon.log()
