import pytest

from scheduler.sandbox.builders import custom_resource_definition
from tests.batch.scenes import CONFIG, elastic_quota, gang, members
from tests.integration.support import namespace, node, pod, wait_bound, wait_event, wait_for, wait_pending

STALLS = """\
import asyncio
from scheduler.sdk import Plugin, Status

class Stalls(Plugin):
    async def bind(self, state, pod, node_name):
        await asyncio.sleep(0 if pod.name in ("g0", "g1") else 600)
        return Status.skip()
"""
FAST = ["--leader-elect", "--leader-elect-lease-duration=4s", "--leader-elect-renew-deadline=3s"]


@pytest.fixture
def with_crds(private_plane):
    def start(late=False):
        plane = private_plane()
        definitions = map(custom_resource_definition, ("podgroups", "elasticquotas"))
        return plane, plane.api, definitions if late else plane.api.create_all(definitions)

    return start


def status_becomes(api, obj, **wanted):
    api.wait_for(obj, lambda live: wanted.items() <= live.get("status", {}).items())


def test_late_crds_are_picked_up_and_statuses_stay_right(with_crds):
    plane, api, definitions = with_crds(late=True)
    group, *pods = gang("g", [1, 1])
    api.create_all([node("n"), *pods])
    daemon = plane.start_berth(CONFIG)
    wait_pending(api, "g0", "PodGroup CRD")
    api.create_all(definitions)
    quota = elastic_quota("default", {"cpu": "9"}, {"cpu": "3"})
    api.create_all([group, quota])
    status_becomes(api, quota, used={"cpu": "2"})
    assert "min cpu is 9, above max 3" in wait_event(api, "default", "ContradictoryQuota")["note"]
    for each in pods:
        api.patch(each, {"status": {"phase": "Running"}}, "status")
    status_becomes(api, group, phase="Running", running=2)

    api.patch(group, {"status": {"running": 7}}, "status")
    status_becomes(api, group, running=2)
    for obj, field in ((group, "f:phase"), (group, "f:running"), (quota, "f:used")):
        fields = api.get(obj)["metadata"]["managedFields"]
        assert [each["manager"] for each in fields if field in each["fieldsV1"].get("f:status", ())] == ["kopf"]
    assert "finalizers" not in api.get(group)["metadata"]

    assert daemon.terminate() == 0
    for each in pods:
        api.patch(each, {"status": {"phase": "Succeeded"}}, "status")
    plane.start_berth(CONFIG)
    status_becomes(api, group, phase="Finished", running=0, succeeded=2)
    status_becomes(api, quota, used={"cpu": "0"})
    api.delete(pods[0])
    status_becomes(api, group, succeeded=1)


def test_the_next_leader_finishes_a_gang_before_anything_else(with_crds):
    plane, api, _ = with_crds()
    api.create_all([namespace("other"), node("a"), node("b"), *gang("g", [2] * 4)])
    plugins = CONFIG["profiles"][0]["plugins"] | {
        "bind": {"disabled": [{"name": "*"}], "enabled": [{"name": "Stalls"}, {"name": "DefaultBinder"}]}
    }
    slow = {
        "schedulerName": "berth",
        "plugins": plugins,
        "pluginConfig": [{"name": "Stalls", "args": {"timeout": "1h"}}],
    }
    flags = [*FAST, "--leader-elect-retry-period=500ms"]
    leader = plane.start_berth({"profiles": [slow]}, [*flags, f"--plugin={plane.write('stalls.py', STALLS)}"])
    assert all(wait_bound(api, name) for name in ("g0", "g1"))
    leader.kill()
    older = members("old", [2, 2], namespace="other")
    api.create_all([gang("old", [2, 2], namespace="other")[0], *older, pod("plain", {"cpu": "2"})])
    plane.start_berth(CONFIG, flags)
    assert all(wait_bound(api, name) for name in ("g2", "g3"))
    wait_pending(api, "plain", "Insufficient cpu")
    wait_for(lambda: wait_pending(api, older[0], "0 fit"))


SLUGGISH = """\
import time
from scheduler.sdk import Plugin, Status

class Sluggish(Plugin):
    def pre_filter(self, state, pod):
        time.sleep(0.02 if pod.name.startswith("g") else 0)
        return Status.skip()
"""


def test_a_gang_that_takes_longer_than_the_lease_starts_and_others_get_their_turns(with_crds):
    plane, api, _ = with_crds()
    api.create_all([*(node(f"n{i}", {"cpu": "51"}) for i in range(8)), *gang("g", [1] * 400)])
    enabled = [*CONFIG["profiles"][0]["plugins"]["multiPoint"]["enabled"], {"name": "Sluggish"}]
    plugins = CONFIG["profiles"][0]["plugins"] | {"multiPoint": {"enabled": enabled}}
    flags = [*FAST, "--leader-elect-retry-period=500ms", f"--plugin={plane.write('sluggish.py', SLUGGISH)}"]
    daemon = plane.start_berth({"profiles": [{"plugins": plugins}]}, flags)
    daemon.wait_for_log("caches are synced")
    assert wait_bound(api, api.create(pod("plain", {"cpu": "1"})))
    assert "nodeName" not in api.get(pod("g0"))["spec"]
    wait_for(lambda: not api.items("/api/v1/pods?fieldSelector=spec.nodeName%3D"), timeout=120)
    assert daemon.alive() and "blocks the event loop" not in daemon.log()
