import json
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import structlog
import yaml

from scheduler.plugins.loading import Registry
from scheduler.testing import Harness, node, pod
from tests.harness import World

ROOT = Path(__file__).parents[2]
GPU = "nvidia.com/gpu"


def example(file, name):
    return Registry([str(ROOT / "examples" / file)])[name]


def profile(name):
    return yaml.safe_load((ROOT / "examples/profiles" / f"{name}.yaml").read_text())


@pytest.fixture
def service():
    """Starts an HTTP server that answers with `respond(method, path, body)`, and returns its URL."""
    servers = []

    def start(respond):
        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                body = self.rfile.read(int(self.headers.get("Content-Length") or 0))
                status, answer = respond(self.command, self.path, json.loads(body or "null"))
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(answer).encode())

            do_GET = do_POST = do_PUT = do_DELETE = answer

            def log_message(self, *_):
                pass

        servers.append(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=servers[-1].serve_forever, args=(0.01,), daemon=True).start()
        return f"http://127.0.0.1:{servers[-1].server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def test_special_hardware_is_kept_for_the_pods_that_need_it():
    plugin = example("special_hardware.py", "SpecialHardware")
    nodes = node("fpga", {"cpu": "64"}, {"hw": "fpga"}), node("plain")
    wishes = [pod(name, annotations={"example.com/accelerator": name}) for name in ("fpga", "tpu")]
    cluster = Harness(plugin, *nodes, *wishes, pod("web", {"cpu": "1"}), args={"nodeLabel": "hw"}).run()
    assert [cluster.node_of(name) for name in ("fpga", "web", "tpu")] == ["fpga", "plain", None]
    assert "2 node(s) had no tpu accelerator" in cluster.message_of("tpu")


def test_approval_follows_the_service(service):
    url = service(lambda method, path, body: (200, {"approved": body["pod"] == "default/good", "why": "no budget"}))
    cluster = Harness(example("approval.py", "Approval"), node("n"), pod("good"), pod("bad"), args={"url": url}).run(30)
    assert (cluster.node_of("good"), cluster.node_of("bad")) == ("n", None)
    assert "not approved: no budget" in cluster.message_of("bad")


def test_outside_capacity_is_never_overbooked_and_a_freed_slot_wakes_a_pod(service):
    booked, lock = set(), threading.Lock()

    def respond(method, path, body):
        with lock:
            if method == "PUT" and len(booked) >= 2:
                return 409, {}
            {"PUT": booked.add, "DELETE": booked.discard}.get(method, str)(path)
            return 200, {"free": 2 - len(booked)}

    plugin = example("outside_capacity.py", "OutsideCapacity")
    cluster = Harness(plugin, node("n"), *map(pod, "abcde"), args={"url": service(respond)}).run(30)
    assert sum(cluster.node_of(name) is not None for name in "abcde") == len(booked) == 2
    booked.pop()
    for _ in range(200):
        if sum(cluster.advance(5, 30).node_of(name) is not None for name in "abcde") == 3:
            break
        threading.Event().wait(0.02)
    assert sum(cluster.node_of(name) is not None for name in "abcde") == 3
    assert not cluster.plugin.unbooked


def test_the_earliest_deadline_gets_the_last_room():
    due = {"late": "2030-02-01T00:00:00Z", "soon": "2030-01-01T00:00:00Z", "odd": "tomorrow"}
    pods = [pod(name, {"cpu": "4"}, annotations={"example.com/deadline": text}) for name, text in due.items()]
    cluster = Harness(example("deadline_sort.py", "DeadlineSort"), node("n"), pod("none", {"cpu": "4"}), *pods).run()
    assert [name for name in (*due, "none") if cluster.node_of(name)] == ["soon"]
    assert 'QueueSort plugin "DeadlineSort": ValueError' in cluster.message_of("odd")


def test_trace_shows_the_order_of_the_hooks():
    cluster = Harness(example("trace.py", "Trace"), node("a"), node("b"))
    with structlog.testing.capture_logs() as logs:
        cluster.add(pod("p")).run()
    assert " ".join(dict.fromkeys(line["hook"] for line in logs)) == (
        "pre_enqueue sort_key fetch pre_filter filter pre_score score normalize_score reserve permit "
        "pre_bind_pre_flight pre_bind bind post_bind"
    )
    assert cluster.node_of("p")


@pytest.mark.parametrize(("config", "nodes_used"), [(None, 4), ("gpu-packing", 1), ("batch", 1)])
def test_packing_profiles_pack_a_deployments_pods(config, nodes_used):
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "rs", "uid": "rs", "controller": True}
    replica_set = {"kind": "ReplicaSet", "metadata": {"name": "rs", "namespace": "default"}}
    replica_set["spec"] = {"selector": {"matchLabels": {"app": "x"}}}
    pods = [pod(f"p{i}", {GPU: "1", "cpu": "1"}, {"app": "x"}) for i in range(8)]
    for each in pods:
        each["metadata"]["ownerReferences"] = [owner]
    nodes = [node(f"g{i}", {GPU: "8", "cpu": "32"}) for i in range(4)]
    world = World(replica_set, *nodes, *pods, config=config and profile(config)).run()
    assert len({world.node_of(f"p{i}") for i in range(8)}) == nodes_used


def test_the_low_latency_profile_prefers_a_busy_node_that_has_the_image():
    warm = node("warm")
    warm["status"]["images"] = [{"names": ["registry.k8s.io/pause:3.10"], "sizeBytes": 400 * 2**20}]
    objects = warm, node("cold"), pod("busy", {"cpu": "3"}, nodeName="warm"), pod("p", {"cpu": "500m"})
    assert World(*objects).run().node_of("p") == "cold"
    assert World(*objects, config=profile("low-latency")).run().node_of("p") == "warm"


def test_the_tutorial_works_as_written(tmp_path):
    page = (ROOT / "docs/plugins.md").read_text()
    names = ("audited.py", "test_audited.py", "per_node.py", "test_per_node.py", "jobs.py")
    for name, code in zip(names, re.findall(r"```python\n(.*?)```", page, re.S), strict=True):
        (tmp_path / name).write_text(code)
    (tmp_path / "config.yaml").write_text(re.search(r"```yaml\n(.*?)```", page, re.S)[1])
    tests = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True)
    assert "2 passed" in tests.stdout, tests.stdout
    check = re.search(r"^berth (config check.*)", page, re.M)[1].split()
    checked = subprocess.run([sys.executable, "-m", "scheduler", *check], cwd=tmp_path, capture_output=True, text=True)
    assert checked.returncode == 0 and "Audited" in checked.stdout, checked.stderr
