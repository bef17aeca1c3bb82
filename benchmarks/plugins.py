"""What a plugin adds to a decision on 5,000 nodes, and how many Pods a second pass a hook that waits 100 ms."""

import asyncio

from benchmarks._rig import Rig, report
from benchmarks._workloads import plain
from scheduler.sdk import Plugin, Status


class ByDisk(Plugin):
    def filter_node(self, state, pod, node):
        return None if node.labels.get("disk") == "ssd" else Status.unresolvable("node(s) had no SSD")


class ByRack(Plugin):
    def score_node(self, state, pod, node):
        return len(node.labels["rack"])


class ByName(Plugin):
    def filter_node(self, state, pod, node):
        return Status.unresolvable("node(s) were unlucky") if node.name.endswith("13") else None


class ByNameOnce(ByName):
    same_for_like_pods = True


def replica(i):
    made = plain(0)
    made["metadata"]["name"] = f"replica-{i}"
    return made


class SlowFetch(Plugin):
    async def fetch(self, pod):
        await asyncio.sleep(0.1)


class SlowPermit(Plugin):
    async def permit(self, state, pod, node_name):
        await asyncio.sleep(0.1)


def rig_with(plugin):
    return Rig(
        config={"profiles": [{"plugins": {"multiPoint": {"enabled": [{"name": plugin.name}]}}}]}, plugins=[plugin]
    )


def pods_per_second(plugin, count=3000):
    return 1 / rig_with(plugin).decision_seconds(plain, count, rounds=1)


if __name__ == "__main__":
    base = Rig().decision_seconds(plain)
    report(
        "A plugin that is loaded and not enabled adds",
        1000 * (Rig(plugins=[ByName]).decision_seconds(plain) - base),
        "ms",
    )
    for what, plugin, most in (("of 2 values", ByDisk, 1), ("of 125 values", ByRack, 1), ("", ByName, None)):
        added = 1000 * (rig_with(plugin).decision_seconds(plain, 200) - base)
        report(f"A per-node rule on {f'a label {what}' if what else 'the name'} adds", added, "ms", at_most=most)
    added = 1000 * (rig_with(ByNameOnce).decision_seconds(replica) - Rig().decision_seconds(replica))
    report("  and with same_for_like_pods, for a Pod like the one before", added, "ms", at_most=1)
    for name, plugin in (("fetch", SlowFetch), ("Permit", SlowPermit)):
        report(f"Pods through a {name} that takes 100 ms", pods_per_second(plugin), "/s", at_least=200)
