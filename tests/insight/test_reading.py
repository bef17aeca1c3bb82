"""How the commands read a cluster: with plugins' watches, anew, and from a server that fails them."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from scheduler.cli._insight import Source
from scheduler.cli._options import ConfigOptions
from scheduler.framework.gates import Gates
from scheduler.scene import live
from scheduler.scene.manifests import InsightError
from tests.insight.queues import GPU_CONFIG, GPU_PROFILE, taken
from tests.integration.support import namespace, node, pod, priority_class, wait_for, wait_pending
from tests.integration.test_batch import with_crds
from tests.integration.test_sharing import HISTORY
from tests.shapes import GPU
from tests.sharing.cluster import EPOCH, HOUR, config, gang, job, nodes, team

__all__ = ["with_crds"]
WATCHER = """
from scheduler.sdk import Plugin, Status

class Watcher(Plugin):
    def setup(self):
        self.stores = [
            self.watch("v1", "nodes"),
            self.watch("v1", "nodes", "spec.unschedulable=false"),
            self.watch("v1", "pods", "metadata.name!=p"),
            self.watch("scheduling.k8s.io/v1", "priorityclasses", "metadata.name=high"),
            self.watch("v1", "configmaps", "metadata.name=one"),
            self.watch("v1", "configmaps", "metadata.name=two"),
        ]

    def pre_filter(self, state, pod):
        if pod.name == "asks":
            seen = [" ".join(sorted(each.metadata.name for each in store.values())) for store in self.stores]
            return Status.unresolvable("|".join([*seen, self.stores[0].get("a").status["conditions"][0]["type"]]))
"""


def test_a_plugin_s_watches_replace_nothing_and_get_what_they_select(api, plane, cli, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(plane.kubeconfig()))
    maps = [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}} for name in ("one", "two", "three")]
    for each in maps:
        each["metadata"]["namespace"] = "default"
    api.create_all([node("a"), node("b", unschedulable=True), priority_class("high", 7), *maps])
    api.create_all([pod("full", {"cpu": "3"}, nodeName="a"), pod("done", nodeName="a"), pod("p", {"cpu": "2"})])
    api.create(pod("asks"))
    api.patch(pod("done"), {"status": {"phase": "Succeeded"}}, "status")
    (source := cli.folder / "watcher.py").write_text(WATCHER)
    own = "--plugin", source, "--config", cli.config(**config(["Watcher"]))
    cli.run("snapshot", path := cli.folder / "s.json", *own)
    for where in (), ("--snapshot", path):
        messages = {each["name"]: each["message"] for each in cli.json("queue", *own, *where)["jobs"]}
        assert "0/2 nodes are available: 1 Insufficient cpu, 1 node(s) were unschedulable" in messages["p"]
        assert "a b|a|asks done full|high|one|two|Ready" in messages["asks"]
        assert (
            cli.json("capacity", "-f", [pod("x", {"cpu": "1"}, priorityClassName="high")], *own, *where)["replicas"]
            == 1
        )


def test_the_queue_is_that_of_the_real_daemon(with_crds, cli, monkeypatch):
    plane, api, _ = with_crds()
    monkeypatch.setenv("KUBECONFIG", str(plane.kubeconfig()))
    api.create_all([*map(namespace, "abc"), *nodes(3), team("a", most=8), team("b", most=8), team("c", weight=0.5)])
    api.create_all([job("r0", 8, "n0", HOUR, namespace="a"), job("r1", 4, "n1", 2 * HOUR, namespace="b")])
    api.create(job("r2", 8, "n2", 3 * HOUR, namespace="c"))
    # The gang goes last, since others pass it whenever its attempt pauses.
    waiting = [job("long", 8, limit=9 * HOUR, namespace="a"), job("short", 8, limit=HOUR, namespace="a")]
    waiting += [job("b", 8, limit=3 * HOUR, namespace="b"), *gang("g", 2, limit=HOUR, namespace="c")]
    api.create_all(waiting)
    (profile,) = GPU_CONFIG["profiles"]
    at_once = {"name": "Backfill", "args": {"reserveAfter": "0s"}}
    own = {"profiles": [profile | {"pluginConfig": [*profile["pluginConfig"], at_once]}]}
    before, log = cli.json("queue", "--config", cli.config(**own)), cli.folder / "audit.log"
    assert "was not found" in before["notes"][0]

    plane.start_berth(own, [f"--audit-log-path={log}"])

    def tried():
        lines = log.read_text().split("\n")[:-1] if log.exists() else []
        names = [name for line in lines if (name := json.loads(line)["name"]) != "g1"]
        return len(set(names)) == 4 and list(dict.fromkeys(names))

    assert wait_for(tried) == [each["lead"] for each in before["jobs"]] == ["b", "short", "long", "g0"]
    assert f"start by {before['jobs'][-1]['reservedStart']}." in wait_pending(api, "c/g0", "expected to start")

    wait_for(lambda: api.items(HISTORY))
    cli.run("snapshot", path := cli.folder / "s.json")
    for where in (), ("--snapshot", path):
        after = cli.json("queue", "--config", cli.config(**own), *where)
        assert (
            "past use" not in str(after["notes"])
            and after["jobs"][-1]["reservedStart"] == before["jobs"][-1]["reservedStart"]
        )
        first = cli.json("teams", "--config", GPU_PROFILE, *where)["teams"][0]
        assert first["used"][GPU] == 8 and first["pastGpuHours"] is not None
    assert cli.json("teams", "--snapshot", path)["now"] == cli.json("queue", "--snapshot", path)["now"]


def test_reading_afresh_leaves_the_old_reading_whole(cli):
    path = cli.file([*nodes(1), {"apiVersion": "example.com/v1", "kind": "Other", "metadata": {"name": "o"}}])
    os.utime(path, (EPOCH - 5, EPOCH - 5))
    old = Source(ConfigOptions(None, Gates()), (path,), None, None, None, False)
    old.scene()
    assert (old.taken_at, old.notes) == (EPOCH - 5, ["skipped 1 Other"])
    path.write_text("{")
    with pytest.raises(InsightError):
        old.afresh().scene()
    path.write_text(json.dumps(taken(nodes(2))))
    new = old.afresh()
    assert (len(new.scene().cluster.all_rows), new.taken_at, new.notes) == (2, EPOCH, [])
    assert (len(old.scene().cluster.all_rows), old.taken_at) == (1, EPOCH - 5)


@pytest.mark.parametrize(
    ("status", "cause"),
    [
        (None, "gave no data for 2 s"),
        (503, "gave no data for 2 s; it keeps answering 503"),
        (401, "wrong or has expired"),
        ("closed", "refused"),
    ],
)
def test_a_server_that_fails_is_given_up_on_with_the_cause(cli, monkeypatch, status, cause):
    done = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if status is None:
                done.wait()
                return
            self.send_response(status)
            self.send_header("Content-Length", "0")
            if status == 503:
                self.send_header("Retry-After", "30")
            self.end_headers()

        def log_message(self, *arguments):
            pass

    if "gave no data" in cause:
        monkeypatch.setattr(live, "PATIENCE_SECONDS", 2)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False) as server:
        server.server_bind()
        kubeconfig = {
            "current-context": "c",
            "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{server.server_port}"}}],
            "contexts": [{"name": "c", "context": {"cluster": "c"}}],
        }
        if status != "closed":
            server.server_activate()
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            assert cause in cli.run("queue", "--kubeconfig", cli.file(kubeconfig), code=1).stderr
        finally:
            done.set()
            if status != "closed":
                server.shutdown()
