"""Under the chart's own ServiceAccount, every family of plugins does its writes with no 403."""

import json

from tests.batch.scenes import elastic_quota, gang
from tests.devices import builders as devices
from tests.integration.support import node, pod, priority_class, wait_bound, wait_event, wait_pending
from tests.volumes import builders as volumes

RULE = """\
from scheduler.sdk import Plugin, Status

class Closed(Plugin):
    def pre_filter(self, state, pod):
        return Status.unresolvable("closed today") if pod.name == "shut-out" else None
"""


def test_preemption_volumes_devices_gangs_quotas_and_a_plugin(plane, api, admin, kubelet):
    config = {"profiles": [{"plugins": {"multiPoint": {"enabled": [{"name": "Closed"}]}}}]}
    admin.install(config=config, plugins={"files": {"closed": RULE}})
    plane.start_controllers("persistentvolume-binder-controller")
    quota, (group, *members) = elastic_quota("default", {"cpu": "1"}, {"cpu": "9"}), gang("g", [0, 0])
    api.create_all([node("n"), priority_class("high", 9), volumes.LOCAL, volumes.storage_class("lazy"), quota])
    api.create_all([volumes.volume("v", on="n"), volumes.claim("static"), volumes.claim("new", of="lazy")])
    api.create_all([devices.device_class(), devices.resource_slice("n", 2), devices.claim("gpu")])
    # Spaces in its parameters make the API server refuse any write to this claim in JSON.
    spaced = devices.claim("spaced")
    spaced["spec"]["devices"]["config"] = [{"opaque": {"driver": "d.example.com", "parameters": {"a": 1, "b": None}}}]
    assert '"a": 1' in json.dumps(spaced)
    api.create_all([spaced, pod("victim", {"cpu": "4"}, nodeName="n", terminationGracePeriodSeconds=0)])
    container = kubelet.run_release()

    pods = [pod("urgent", {"cpu": "4"}, priorityClassName="high"), volumes.user("stores", "static")]
    pods += [devices.user("gpu"), devices.user("spaced"), *members]
    api.create_all([group, *pods, volumes.user("provisions", "new"), pod("shut-out")])
    assert {wait_bound(api, each) for each in pods} == {"n"}
    wait_event(api, "victim", "Preempted")
    wait_pending(api, "shut-out", "closed today")
    assert sorted(devices.allocated(api.get(devices.claim(name)))[0] for name in ("gpu", "spaced")) == ["n/d0", "n/d1"]
    (config,) = api.get(spaced)["status"]["allocation"]["devices"]["config"]
    assert config["opaque"]["parameters"] == {"a": 1, "b": None}
    api.wait_for(volumes.claim("new"), lambda live: "n" in live["metadata"].get("annotations", {}).values())
    api.wait_for(group, lambda live: live.get("status", {}).get("phase") == "Scheduling")
    api.wait_for(quota, lambda live: live.get("status") == {"used": {"cpu": "4"}})
    assert container.metric("berth_elastic_quota", type="used") == 4
    container.assert_never_refused()
