"""A running leader takes up changed files, as a mounted ConfigMap's change, and loses nothing by it."""

import signal

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.install.kubelet import project
from tests.integration.support import (
    events,
    free_port,
    http_get,
    namespace,
    node,
    pod,
    wait_bound,
    wait_for,
    wait_pending,
)
from tests.integration.test_batch import gang as cpu_gang
from tests.integration.test_batch import with_crds
from tests.sharing.cluster import config, gang, job, jobs, nodes, team

__all__ = ["with_crds"]
LEASE = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/berth"
RULE = """\
from prometheus_client import Counter
from scheduler.sdk import Plugin, Status

BOUND = Counter("rule_bound", "Pods.")

class Rule(Plugin):
    def filter_node(self, state, pod, node):
        return None if node.name.startswith({!r}) else Status.unresolvable("node(s) were closed")

    def post_bind(self, state, pod, node_name):
        BOUND.inc()
"""
WITH_RULE = {"profiles": [{"plugins": {"multiPoint": {"enabled": [{"name": "Rule"}]}}}]}


class Mounted:
    """A leader whose configuration and plugin are in one folder of links."""

    def __init__(self, plane, folder, settings, open_nodes=""):
        self.plane, self.folder, self.port, self.files = plane, folder, free_port(), {}
        self.change(settings, RULE.format(open_nodes))
        flags = [f"--config={folder}/config.yaml", f"--plugin={folder}/rule.py", f"--metrics-port={self.port}"]
        self.daemon = plane.start_berth(flags=[*flags, "--leader-elect"])
        wait_for(lambda: self.metric("leader_election_master_status"), "the Lease")
        self.holder = self.lease()

    def change(self, settings=None, rule=None):
        if settings is not None:
            is_text = isinstance(settings, str)
            text = settings if is_text else self.plane.scheduler_config("berth", settings).read_text()
            self.files["config.yaml"] = text
        if rule is not None:
            self.files["rule.py"] = rule
        project(self.files, self.folder)

    def metric(self, name, **labels):
        families = text_string_to_metric_families(http_get(self.port, "/metrics") or "")
        samples = (sample for family in families for sample in family.samples if sample.name == name)
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def wait_reloads(self, count, result="success"):
        self.daemon.wait_until(lambda: self.metric("berth_config_reloads_total", result=result) >= count)

    def hang_up(self):
        before = self.metric("berth_config_reloads_total", result="success")
        self.daemon.signal(signal.SIGHUP)
        self.wait_reloads(before + 1)

    def lease(self):
        spec = self.plane.api.get(LEASE)["spec"]
        return spec["holderIdentity"], spec["acquireTime"], spec.get("leaseTransitions", 0)


@pytest.fixture
def mounted(plane, tmp_path):
    return lambda *args: Mounted(plane, tmp_path, *args)


def test_reloads_in_the_middle_of_a_backlog_lose_nothing(with_crds, tmp_path):
    plane, api, _ = with_crds()
    gangs = [each for i in range(20) for each in cpu_gang(f"g{i}x", [1] * 5)]
    api.create_all([node(f"n{i}", {"cpu": "20", "pods": "110"}) for i in range(20)])
    api.create_all([*gangs, *(pod(f"p{i}", {"cpu": "1"}) for i in range(320))])
    slow = config() | {"clientConnection": {"qps": 40, "burst": 1}}
    leader = Mounted(plane, tmp_path, slow)

    def homes():
        return {each["metadata"]["name"]: each["spec"].get("nodeName") for each in api.items("/api/v1/pods")}

    def bound():
        return sum(map(bool, homes().values()))

    wait_for(bound)
    leader.hang_up()
    assert 0 < bound() < 400
    leader.change(config())
    leader.wait_reloads(2)
    wait_for(lambda: bound() == 400)
    wait_for(lambda: len(events(api, reason="Scheduled")) == 400)
    final = homes()
    assert {list(final.values()).count(f"n{i}") for i in range(20)} == {20}
    assert {sum(bool(final[f"g{i}x{k}"]) for k in range(5)) for i in range(20)} <= {0, 5}
    for name in (name for name in final if not final[name]):
        wait_pending(api, name)
    assert leader.metric("scheduler_schedule_attempts_total", result="scheduled") == 400
    assert leader.lease() == leader.holder and leader.daemon.terminate() == 0
    assert " ERROR " not in leader.daemon.log()


def test_a_changed_plugin_decides_about_the_pods_that_wait(api, mounted):
    api.create_all([node("a"), pod("p")])
    leader = mounted(WITH_RULE, "b")
    wait_pending(api, "p", "node(s) were closed")
    leader.change(rule=RULE.format("a"))
    assert wait_bound(api, "p") == "a"
    wait_for(lambda: leader.metric("rule_bound_total") == 1)
    leader.hang_up()
    assert leader.metric("rule_bound_total") == 1 and leader.lease() == leader.holder


def test_a_new_profile_takes_its_pods_and_a_new_lease_waits_for_a_restart(api, mounted):
    api.create_all([node("a"), pod("p", schedulerName="gpu")])
    leader = mounted({})
    leader.change({"profiles": [{}, {"schedulerName": "gpu"}], "leaderElection": {"resourceName": "other"}})
    assert wait_bound(api, "p") == "a" and leader.lease() == leader.holder
    leader.daemon.wait_for_log("the new leaderElection needs a restart")


def test_a_bad_file_keeps_the_old_one_until_it_is_mended(api, mounted):
    api.create_all([node("a"), node("b")])
    leader, good = mounted(WITH_RULE, "b"), RULE.format("a")
    fails_in_setup = good + "\n    def setup(self):\n        raise OSError('no licence')\n"
    unknown = {"profiles": [{"plugins": {"multiPoint": {"enabled": [{"name": "Absent"}]}}}]}
    bad = [
        ("profiles: [", good, "config.yaml"),
        (unknown, good, "Absent"),
        (WITH_RULE, "def broken(:", "SyntaxError"),
        (WITH_RULE, "raise SystemExit(3)", "SystemExit"),
        (WITH_RULE, fails_in_setup, "no licence"),
    ]
    for count, (settings, rule, cause) in enumerate(bad, 1):
        leader.change(settings, rule)
        leader.wait_reloads(count, "failure")
        assert cause in leader.daemon.log().rpartition("cannot reload the configuration")[2]
        assert wait_bound(api, api.create(pod(f"p{count}"))) == "b"
        wait_for(lambda count=count: leader.metric("rule_bound_total") == count)
        assert leader.metric("berth_config_last_reload_successful") == 0

    leader.change(WITH_RULE, good)
    leader.wait_reloads(1)
    assert wait_bound(api, api.create(pod("after"))) == "a"
    assert leader.metric("berth_config_last_reload_successful") == 1 and leader.lease() == leader.holder


def test_a_reservation_and_the_usage_history_outlive_a_reload(with_crds, tmp_path):
    plane, api, _ = with_crds()
    running, past = [job("a", 4, "n0", 3600), job("b", 4, "n1", 3600)], jobs("past", 4, on="n0", limit=1800)
    api.create_all([namespace("past"), *nodes(2), team("past"), team("default"), *running, *past, *gang("g", 2)])
    leader = Mounted(plane, tmp_path, config(Backfill={"reserveAfter": "0s"}, FairShare={"halfLife": "1h"}))

    def used():
        return leader.metric("berth_team_share", namespace="past", type="past")

    told = wait_pending(api, "g0", "expected to start by")
    wait_for(used)
    for each in past:
        api.delete(each)
    wait_for(lambda: not leader.metric("berth_team_share", namespace="past", type="used"))
    ahead, before = api.create(job("ahead", 1, limit=7200)), used()
    wait_pending(api, ahead, "reserved for gang default/g")

    leader.change(config(Backfill={"reserveAfter": "0s", "longestDelay": "1h"}, FairShare={"halfLife": "1h"}))
    leader.wait_reloads(1)
    wait_pending(api, api.create(job("late", 1, limit=7200)), "reserved for gang default/g")
    assert used() == pytest.approx(before, rel=0.05) and wait_pending(api, "g0").endswith(told[-45:])
    for each in running:
        api.delete(each)
    assert all(wait_bound(api, name) for name in ("g0", "g1"))
    assert "nodeName" not in api.get(ahead)["spec"]
