"""Gangs on 5,000 nodes: how soon one is decided, and whether one that cannot fit, or nominations, slow other Pods."""

import statistics
import time

from benchmarks._rig import Rig, encoded, report
from benchmarks._workloads import HOST, ZONE, plain
from scheduler.objects.membership import GROUP_LABEL
from scheduler.objects.pod import read_pod
from scheduler.objects.pod_schema import POD
from scheduler.sandbox.builders import pod, pod_group

PLUGINS = {
    "multiPoint": {"enabled": [{"name": "Coscheduling"}, {"name": "CapacityScheduling"}]},
    "queueSort": {"disabled": [{"name": "PrioritySort"}]},
}
CONFIG = {"profiles": [{"plugins": PLUGINS}]}
APART = {"labelSelector": {"matchLabels": {GROUP_LABEL: "big"}}, "topologyKey": HOST}


def gang(cpu, size=1000, **spec):
    members = (pod(f"worker-{i}", {"cpu": cpu}, {GROUP_LABEL: "big", "index": str(i)}, **spec) for i in range(size))
    return encoded([pod_group("big", size), *members])


def seconds_under_churn(stuck):
    """For each Pod that comes one goes, which is cause to try the gang again."""
    rig = Rig(config=CONFIG)
    rig.apply(stuck)
    assert rig.drain() == 0
    arrivals, leaving = encoded(map(plain, range(3000))), list(rig.engine.cluster.pods)
    started = time.perf_counter()
    for arrival in arrivals:
        rig.engine.delete(POD, leaving.pop())
        rig.apply([arrival])
        assert rig.drain() == 1
    return time.perf_counter() - started


def seconds_and_longest_step(size):
    rig = Rig(config=CONFIG)
    rig.apply(gang("1", size))
    steps, step = [], rig.engine.step

    def timed_step():
        started = time.perf_counter()
        try:
            return step()
        finally:
            steps.append(time.perf_counter() - started)

    rig.engine.step, started = timed_step, time.perf_counter()
    assert rig.drain() == size
    return time.perf_counter() - started, max(steps)


def slowdown_beside_nominations(count):
    """The two rigs take turns, so that the machine's changes of speed fall on both."""
    alone, beside = Rig(config=CONFIG), Rig(config=CONFIG)
    cluster = beside.engine.cluster
    nominees = encoded(pod(f"nominee-{i}", {"cpu": "1"}, priority=10) for i in range(count))
    for (_, raw), name in zip(nominees, cluster.names, strict=False):
        cluster.hold(read_pod(POD.decode(raw), raw).on(name))
    assert len(cluster.holds.pods) == count
    ratios = [beside.decision_seconds(plain, 100, 1) / alone.decision_seconds(plain, 100, 1) for _ in range(31)]
    return statistics.median(ratios)


if __name__ == "__main__":
    rig = Rig(config=CONFIG)
    rig.apply(gang("8"))
    started = time.perf_counter()
    assert rig.drain() == 1000
    report("A gang of 1,000 Pods on 5,000 nodes is decided in", time.perf_counter() - started, "s", at_most=1)
    for size in 2000, 10_000:
        seconds, longest = seconds_and_longest_step(size)
        report(f"A gang of {size:,} is decided in", seconds, "s")
        report("  and holds the event loop for at most", longest, "s", at_most=1)
    report("Beside 4,000 nominations, a decision takes", slowdown_beside_nominations(4000), "times", at_most=1.1)
    base = seconds_under_churn([])
    anti = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [APART]}}
    for why, stuck in (
        ("CPU", gang("60", nodeSelector={"disk": "ssd"})),
        ("anti-affinity", gang("1", affinity=anti, nodeSelector={ZONE: "zone-0", "disk": "ssd"})),
    ):
        report(
            f"Beside a gang that is stuck on {why}, other Pods take",
            seconds_under_churn(stuck) / base,
            "times",
            at_most=1.1,
        )
