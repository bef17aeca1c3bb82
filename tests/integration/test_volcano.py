"""Volcano's PodGroups and Queues on a real API server. None of Volcano's programs runs."""

import json
import subprocess
import sys

import pytest

from tests.batch.scenes import CONFIG
from tests.groups.builders import queue, volcano_group
from tests.groups.definitions import volcano_definitions
from tests.integration.support import pod, priority_class
from tests.integration.tenant import GPU, conditions, gpu_plane, member, replacing_volcano, tenant_of

GROUP = "scheduling.volcano.sh"
REPLACING = replacing_volcano("berth", "volcano")


@pytest.fixture(scope="module")
def cluster():
    with gpu_plane() as plane:
        yield plane


@pytest.fixture(scope="class")
def daemon(cluster, request):
    """Volcano's CRDs appear after the first has started."""
    daemon = cluster.start_berth(request.cls.config)
    daemon.wait_for_log("caches are synced")
    cluster.api.create_all(each for each in volcano_definitions() if not cluster.api.find(each))
    yield daemon
    daemon.kill()


@pytest.fixture
def tenant(cluster, daemon):
    with tenant_of(cluster, daemon) as tenant:
        yield tenant


def open_queue(name, **spec):
    return queue(name, **spec) | {"status": {"state": "Open", "allocated": {}}}


def berth(*arguments):
    done = subprocess.run([sys.executable, "-P", "-m", "scheduler", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


class TestReplacingVolcano:
    config = REPLACING

    def test_a_group_goes_from_inqueue_with_no_pods_to_completed(self, tenant):
        team, group = tenant.create(open_queue("research"), volcano_group("g", 2, queue="research"))
        tenant.status_becomes(group, phase="Inqueue")
        others = tenant.occupy("a0", "a1", "b0")
        pods = tenant.create(member("g0", 8, "g"), member("g1", 8, "g"))
        live = tenant.conditions_become(group, Unschedulable=("True", "NotEnoughResources"))
        assert live["status"]["phase"] == "Inqueue"
        tenant.told(pods[0], "needs 2 Pod(s), and 1 fit")

        tenant.api.delete(others[0])
        assert sorted(tenant.nodes_of(*pods)) == ["a0", "b1"]
        tenant.set_phase("Running", *pods)
        assert conditions(tenant.status_becomes(group, phase="Running", running=2)) == {
            "Scheduled": ("True", "Scheduled")
        }
        tenant.status_becomes(team, state="Open", allocated={"cpu": "2", GPU: "16", "pods": "2"})

        tenant.set_phase("Succeeded", pods[0])
        tenant.set_phase("Failed", pods[1])
        tenant.status_becomes(group, running=None, succeeded=1, failed=1)
        (retry,) = tenant.create(member("g1-again", 8, "g"))
        tenant.nodes_of(retry)
        tenant.set_phase("Succeeded", retry)
        tenant.status_becomes(group, phase="Completed", succeeded=2)
        tenant.status_becomes(team, allocated={})

    def test_writing_comes_to_rest_and_so_it_does_after_a_controller_has_written(self, tenant):
        api, idle = tenant.api, {key: value for key, value in queue("idle").items() if key != "status"}
        groups = volcano_group("runs", 1, queue="busy"), volcano_group("waits", 1), volcano_group("empty", 1)
        busy, *_ = tenant.create(open_queue("busy"), idle, *groups, member("p", 1, "runs"), member("q", 9, "waits"))
        tenant.status_becomes(groups[0], phase="Running")
        tenant.conditions_become(groups[1], Unschedulable=("True", "NotEnoughResources"))
        tenant.status_becomes(busy, allocated={"cpu": "1", GPU: "1", "pods": "1"})
        tenant.status_becomes(idle, allocated={})
        assert tenant.comes_to_rest(GROUP)

        before = tenant.patches(GROUP)
        for live in map(api.get, groups):
            live["metadata"]["labels"] = {"written": "whole"}
            api.request("PUT", api.path(live), live)
        tenant.let_statuses_be_written()
        assert tenant.patches(GROUP) == before

        live = api.get(groups[0])
        api.request("PUT", api.path(live), live | {"status": {"phase": "Pending"}})
        tenant.status_becomes(groups[0], phase="Running")
        assert tenant.comes_to_rest(GROUP)

    def test_a_closed_queue_keeps_a_group_pending_until_it_opens(self, tenant):
        (team,) = tenant.create(queue("night") | {"status": {"state": "Closed", "allocated": {}}})
        tenant.let_statuses_be_written(1)
        group, waiting = tenant.create(volcano_group("g", 1, queue="night"), member("p", 1, "g"))
        tenant.told(waiting, "the Queue night is closed")
        (condition,) = tenant.status_becomes(group, phase="Pending")["status"]["conditions"]
        assert condition["message"] == "the Queue night is closed"
        tenant.api.patch(team, {"status": {"state": "Open"}}, "status")
        tenant.nodes_of(waiting)
        tenant.status_becomes(group, phase="Running")

    def test_what_is_ignored_gets_an_event(self, tenant):
        team, group, each = tenant.create(
            open_queue("urgent", priority=5),
            volcano_group("g", 1, networkTopology={"highestTierAllowed": 1}),
            member("p", 1, "g", annotations={"volcano.sh/preemptable": "false"}),
        )
        assert tenant.ignored(team).startswith("spec.priority is ignored")
        assert tenant.ignored(group).startswith("spec.networkTopology is ignored")
        assert "volcano.sh/preemptable" in tenant.ignored(each)
        assert tenant.nodes_of(each)

    def test_a_group_preempts_with_its_own_priority_class(self, tenant):
        victim, *_ = tenant.occupy("a0")
        high, group = priority_class("high", 100), volcano_group("g", 1, priorityClassName="high")
        *_, urgent = tenant.create(high, group, member("p", 8, "g", nodeSelector={"kubernetes.io/hostname": "a0"}))
        tenant.api.wait_for(victim, lambda live: "deletionTimestamp" in live["metadata"])
        tenant.api.delete(victim)
        assert tenant.nodes_of(urgent) == ["a0"]

    def test_a_pod_may_get_its_group_after_it_was_made(self, tenant):
        """Volcano's controller annotates each Pod that has none, whether it is bound by then or not."""
        tenant.create(open_queue("late"))
        early, stuck = tenant.create(pod("early", {GPU: "8"}), pod("stuck", {GPU: "8"}, nodeSelector={"rack": "c"}))
        tenant.nodes_of(early), tenant.told(stuck)
        (group,) = tenant.create(volcano_group("podgroup-1", 1, queue="late"))
        for each in early, stuck:
            tenant.api.patch(each, {"metadata": {"annotations": {"scheduling.k8s.io/group-name": "podgroup-1"}}})
        tenant.status_becomes(group, phase="Running")
        tenant.status_becomes(queue("late"), allocated={GPU: "8", "pods": "1"})
        tenant.api.delete(early)
        tenant.told(stuck, "needs 1 Pod(s), and 0 fit")

    def test_a_snapshot_explains_as_the_daemon_does_and_has_only_ended_members(self, cluster, tenant, tmp_path):
        groups = volcano_group("first", 2, queue="capped"), volcano_group("second", 2, queue="capped")
        tenant.create(open_queue("capped", capability={GPU: "16"}), *groups)
        done, runs, stranger = tenant.create(member("done", 8, "first"), member("runs", 8, "first"), pod("stranger"))
        tenant.nodes_of(done, runs, stranger)
        tenant.set_phase("Succeeded", done, stranger)
        tenant.status_becomes(groups[0], succeeded=1)
        held, _ = tenant.create(member("s0", 8, "second"), member("s1", 8, "second"))
        said = tenant.told(held, f"Queue capped has 8 of its max 16 {GPU} in use")

        config, file = f"--config={cluster.scheduler_config('berth', REPLACING)}", tmp_path / "snapshot.json"
        berth("snapshot", file, config, f"--kubeconfig={cluster.kubeconfig()}")
        stored = {each["metadata"]["name"] for each in json.loads(file.read_text())["items"] if each["kind"] == "Pod"}
        assert stored == {"done", "runs", "s0", "s1"}
        answer = berth("explain", f"{tenant.namespace}/s0", config, f"--snapshot={file}", "-o", "json")
        assert json.loads(answer)["message"] == said


class TestBesideVolcano:
    config = CONFIG

    def test_nothing_is_written_to_its_objects(self, tenant):
        objects = tenant.create(open_queue("theirs", priority=5), volcano_group("g", 2, queue="theirs"))
        before, patches = list(map(tenant.api.get, objects)), tenant.patches(GROUP)
        (alone,) = tenant.create(member("p", 1, "g", scheduler="berth"))
        assert tenant.nodes_of(alone)
        assert "without Coscheduling's replaceVolcano" in tenant.ignored(alone)
        tenant.let_statuses_be_written()
        assert (list(map(tenant.api.get, objects)), tenant.patches(GROUP)) == (before, patches)
