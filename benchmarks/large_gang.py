"""A gang of 10,000 Pods of 8 GPUs on 12,500 nodes, with two levels of topology and every policy of a GPU cluster."""

import asyncio
import gc
import time

import yaml

from benchmarks._rig import GPU_PROFILE, Rig, encoded, report
from scheduler.daemon.garbage import GC_THRESHOLDS
from scheduler.objects.membership import GROUP_LABEL
from scheduler.sandbox.builders import elastic_quota, node, pod, pod_group

GPU, NODES, MEMBERS = "nvidia.com/gpu", 12_500, 10_000
BETWEEN_OTHERS = 0.05


class Timed(Rig):
    def __init__(self):
        config = yaml.safe_load(GPU_PROFILE.read_text())
        config["profiles"][0]["pluginConfig"][0]["args"]["preferredTopology"] = ["block", "rack"]
        super().__init__(0, 0, config)
        self._due, self.waits = {}, []
        amounts = {"cpu": "96", "memory": "768Gi", GPU: "8"}
        labels = ({"block": f"b{i // 256}", "rack": f"r{i // 16}"} for i in range(NODES))
        self.apply(encoded(node(f"n{i}", amounts, each) for i, each in enumerate(labels)))
        self.apply(encoded([elastic_quota("default", {}, {GPU: str(8 * NODES)}), pod("first", {"cpu": "1"})]))
        self.drain()
        members = (pod(f"w{i}", {"cpu": "64", "memory": "512Gi", GPU: "8"}, {GROUP_LABEL: "g"}) for i in range(MEMBERS))
        self.apply(encoded([pod_group("g", MEMBERS), *members]))
        gc.freeze()

    async def bind(self, binding):
        if (due := self._due.pop(binding.pod.name, None)) is not None:
            self.waits.append(time.perf_counter() - due)

    def seconds(self, with_others):
        return self._runner.run(self._until_decided(with_others))

    async def _until_decided(self, with_others):
        """Another Pod's wait counts from when it was to be created, so a held event loop shows."""
        started, dispatcher = time.perf_counter(), asyncio.create_task(self._dispatcher.run(lambda: True))
        due = started + BETWEEN_OTHERS
        while len(self.engine.assumed_at) <= MEMBERS + len(self.waits) + len(self._due) - 1 or self.engine.paused_gangs:
            while with_others and due <= time.perf_counter():
                self._due[name := f"other-{due}"], due = due, due + BETWEEN_OTHERS
                self.apply(encoded([pod(name, {"cpu": "1"})]))
            await asyncio.sleep(0.001)
        ended = time.perf_counter()
        dispatcher.cancel()
        self.waits += (ended - due for due in self._due.values())
        return ended - started


if __name__ == "__main__":
    gc.set_threshold(*GC_THRESHOLDS)
    report("A gang of 10,000 on 12,500 nodes, with topology, is decided in", Timed().seconds(False), "s", at_most=3)
    report("  while 20 other Pods come each second", (rig := Timed()).seconds(True), "s", at_most=3)
    report("  of which one waits at most", max(rig.waits), "s", at_most=0.1)
