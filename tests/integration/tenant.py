"""One test's namespace on a control plane and a daemon that several tests share."""

import contextlib
import itertools
import re

from scheduler.sandbox.builders import custom_resource_definition, pod_group
from tests.batch.scenes import CONFIG
from tests.groups.builders import VOLCANO
from tests.integration.support import events, namespace, node, pod, wait_bound, wait_for, wait_pending
from tests.sandbox.plane import ControlPlane

GPU = "nvidia.com/gpu"
_numbers = itertools.count()


@contextlib.contextmanager
def gpu_plane(*definitions):
    """Four nodes of 8 GPUs and 16 CPUs, `a0` and `a1` in the rack `a`, and `b0` and `b1` in `b`."""
    with ControlPlane() as plane:
        nodes = [node(f"{rack}{i}", {GPU: "8", "cpu": "16"}, {"rack": rack}) for rack in "ab" for i in range(2)]
        plane.api.create_all([*nodes, custom_resource_definition("podgroups"), *definitions])
        yield plane


def replacing_volcano(*names):
    args = [{"name": "Coscheduling", "args": {"replaceVolcano": True}}]
    return {"profiles": [CONFIG["profiles"][0] | {"schedulerName": name, "pluginConfig": args} for name in names]}


def member(name, gpus, group, task="", scheduler="volcano", annotations=None, **more):
    """Of a Volcano PodGroup."""
    notes = {"scheduling.k8s.io/group-name": group, **({"volcano.sh/task-spec": task} if task else {})}
    requests = {"cpu": "1", **({GPU: str(gpus)} if gpus else {})}
    return pod(name, requests, annotations=notes | (annotations or {}), schedulerName=scheduler, **more)


def conditions(live):
    return {each["type"]: (each["status"], each["reason"]) for each in live.get("status", {}).get("conditions", ())}


class Tenant:
    def __init__(self, api):
        self.api, self.namespace = api, f"tenant-{next(_numbers)}"
        self._made = []
        api.create(namespace(self.namespace))

    def create(self, *objects):
        """In this order. Each is moved into the namespace."""
        for each in objects:
            if "namespace" in each["metadata"]:
                each["metadata"]["namespace"] = self.namespace
            if each["apiVersion"] == VOLCANO and each["kind"] == "PodGroup":  # It has no status subresource.
                self.api.request("POST", self.api.path(each, named=False), each)
            else:
                self.api.create(each)
            self._made.append(each)
        return objects

    def clean_up(self):
        for each in self._made:
            if self.api.find(each):
                self.api.delete(each)

    def occupy(self, *nodes):
        """Pods that take all GPUs of these nodes, once the daemon knows of them."""
        pods = [pod(f"on-{name}", {GPU: "8"}, nodeSelector={"kubernetes.io/hostname": name}) for name in nodes]
        assert self.nodes_of(*self.create(*pods)) == list(nodes)
        return pods

    def nodes_of(self, *pods):
        return [wait_bound(self.api, each) for each in pods]

    def told(self, each, mentions=""):
        return wait_pending(self.api, each, mentions)

    def are_unbound(self, *pods):
        """Even after a Pod that was made later has been bound."""
        self.nodes_of(*self.create(pod(f"later-{next(_numbers)}")))
        return not any("nodeName" in self.api.get(each)["spec"] for each in pods)

    def set_phase(self, phase, *pods):
        for each in pods:
            self.api.patch(each, {"status": {"phase": phase}}, "status")

    def status_becomes(self, obj, **wanted):
        """None stands for a field that is absent."""
        return self.api.wait_for(obj, lambda live: all(live.get("status", {}).get(k) == v for k, v in wanted.items()))

    def conditions_become(self, obj, **wanted):
        return self.api.wait_for(obj, lambda live: conditions(live) == wanted)

    def ignored(self, obj):
        """The note of its Event `FieldIgnored`."""
        uid = self.api.get(obj)["metadata"]["uid"]

        def notes():
            return [e["note"] for e in events(self.api, reason="FieldIgnored") if e["regarding"]["uid"] == uid]

        return wait_for(notes, f"FieldIgnored about {obj['metadata']['name']}", 60)[0]

    def let_statuses_be_written(self, rounds=2):
        """All kinds are written at one pace, so what is due has been written once later PodGroups have a status."""
        for _ in range(rounds):
            self.status_becomes(*self.create(pod_group(f"later-{next(_numbers)}", 1)), phase="Pending")

    def patches(self, group):
        """How many the API server has had for this API group, with those that it refused or that changed nothing."""
        lines = re.findall(
            r"^apiserver_request_total\{(.*)\} (\d+)$", self.api.request("GET", "/metrics").decode(), re.M
        )
        return sum(int(count) for labels, count in lines if f'group="{group}"' in labels and 'verb="PATCH"' in labels)

    def comes_to_rest(self, group):
        self.let_statuses_be_written(1)
        before = self.patches(group)
        self.let_statuses_be_written()
        return self.patches(group) == before


@contextlib.contextmanager
def tenant_of(plane, daemon):
    tenant = Tenant(plane.api)
    yield tenant
    tenant.clean_up()
    assert daemon.alive() and not re.search(r" (WARN\w*|ERROR) ", daemon.log()), daemon.tail(40)
