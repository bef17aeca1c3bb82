"""A GPU cluster with every policy on, whose objects get their times as from an API server."""

from datetime import UTC, datetime

from scheduler.objects.membership import GROUP_LABEL
from scheduler.sandbox.builders import elastic_quota, pod_group
from tests.harness import World, node, pod
from tests.shapes import GPU

HOUR = 3600
EPOCH = 1_767_225_600
POLICIES = ("Coscheduling", "CapacityScheduling", "Backfill", "FairShare")


def config(enabled=POLICIES, **args):
    """`args` are by plugin."""
    plugins = {"multiPoint": {"enabled": [{"name": name} for name in enabled]}}
    plugins |= {"queueSort": {"disabled": [{"name": "PrioritySort"}]}} if "Coscheduling" in enabled else {}
    packing = {"scoringStrategy": {"type": "MostAllocated", "resources": [{"name": GPU, "weight": 1}]}}
    given = [{"name": name, "args": each} for name, each in ({"NodeResourcesFit": packing} | args).items()]
    return {"profiles": [{"plugins": plugins, "pluginConfig": given}]}


def stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class GpuCluster(World):
    def __init__(self, *objects, config, elapsed=0, **more):
        super().__init__(config=config, epoch=EPOCH + elapsed, **more)
        self.engine.queue._longest_parked = 10**9  # The safety net would hide a lost wake-up.
        self.config, self.reasons_of = config, {}
        self.add(*objects)

    def _stamped(self, obj):
        obj, now = super()._stamped(obj), stamp(self.clock.wall())
        obj["metadata"].setdefault("creationTimestamp", now)
        if obj["kind"] == "Pod" and obj["spec"].get("nodeName"):
            obj.setdefault("status", {}).setdefault("startTime", now)
        return obj

    def set_status(self, work):
        super().set_status(work)
        if work.reason and ("Pod", work.pod.name) in self.objects and not self.node_of(work.pod.name):
            self.reasons_of[work.pod.name] = work.reason
            condition = {"type": "PodScheduled", "status": "False", "reason": work.reason, "message": work.message}
            self.patch(work.pod.name, {"status": {"conditions": [condition]}})

    def run(self, patience=2):
        """The engine bears a hint or a hook that fails, so a test must look."""
        stats = super().run(patience).engine.stats
        assert [labels for labels in stats.hint_seconds if labels[2] == "Error"] == []
        assert not stats.plugin_errors
        return self

    def attempts(self, name):
        return self.engine.queue.members[self.objects["Pod", name]["metadata"]["uid"]].attempts

    def restarted(self):
        fresh = GpuCluster(config=self.config, elapsed=self.clock.wall() - EPOCH)
        fresh._serial = self._serial
        return fresh.add(*self.objects.values())

    def names(self, prefix=""):
        return [name for kind, name in self.objects if kind == "Pod" and name.startswith(prefix)]

    def running(self, prefix=""):
        return [name for name in self.names(prefix) if self.node_of(name)]

    def end(self, *names):
        for name in names:
            self.delete(name)
        return self.run()

    def settle(self):
        """Victims leave."""
        while leaving := [name for name in dict.fromkeys(self.run().evicted) if ("Pod", name) in self.objects]:
            for name in leaving:
                self.delete(name)
        return self

    def reserved(self):
        return {each["for"]: sorted(each["nodes"]) for each in self.engine.debug()["reservations"]}


def nodes(count, gpus=8, labels=lambda i: {}):
    return [node(f"n{i}", {GPU: str(gpus), "cpu": "64"}, labels(i)) for i in range(count)]


def job(name, gpus, on="", limit=0, cpu=0, labels=None, **more):
    more |= {"nodeName": on} if on else {}
    more |= {"activeDeadlineSeconds": limit} if limit else {}
    requests = {key: str(amount) for key, amount in ((GPU, gpus), ("cpu", cpu)) if amount}
    return pod(name, requests, labels, **{"terminationGracePeriodSeconds": 0, **more})


def member(name, of, gpus, **more):
    return job(name, gpus, labels={GROUP_LABEL: of}, **more)


def gang(name, size, gpus=8, group=None, on=(), **more):
    homes = [*on, *[""] * size]
    own = pod_group(name, size, namespace=more.get("namespace", "default"), **(group or {}))
    return [own, *(member(f"{name}{i}", name, gpus, on=homes[i], **more) for i in range(size))]


def team(name, least=0, most=None, weight=None, parent=None):
    quota = elastic_quota(name, {GPU: str(least)}, {} if most is None else {GPU: str(most)})
    notes = {"berth/weight": weight, "berth/parent": parent}
    quota["metadata"]["annotations"] = {key: str(value) for key, value in notes.items() if value is not None}
    return quota


def jobs(namespace, count, gpus=1, first=0, **more):
    return [job(f"{namespace}-{first + i}", gpus, namespace=namespace, **more) for i in range(count)]
