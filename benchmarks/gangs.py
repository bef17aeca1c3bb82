"""A gang of 1,000 on 5,000 nodes: how soon it is decided, and whether it slows other Pods while it cannot fit."""

import time

from benchmarks._rig import Rig, encoded, report
from benchmarks._workloads import HOST, ZONE, plain
from scheduler.objects.batch import GROUP_LABEL
from scheduler.objects.pod_schema import POD
from scheduler.sandbox.builders import pod, pod_group

PLUGINS = {
    "multiPoint": {"enabled": [{"name": "Coscheduling"}, {"name": "CapacityScheduling"}]},
    "queueSort": {"disabled": [{"name": "PrioritySort"}]},
}
CONFIG = {"profiles": [{"plugins": PLUGINS}]}
APART = {"labelSelector": {"matchLabels": {GROUP_LABEL: "big"}}, "topologyKey": HOST}


def gang(cpu, **spec):
    members = (pod(f"worker-{i}", {"cpu": cpu}, {GROUP_LABEL: "big", "index": str(i)}, **spec) for i in range(1000))
    return encoded([pod_group("big", 1000), *members])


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


if __name__ == "__main__":
    rig = Rig(config=CONFIG)
    rig.apply(gang("8"))
    started = time.perf_counter()
    assert rig.drain() == 1000
    report("A gang of 1,000 Pods on 5,000 nodes is decided in", time.perf_counter() - started, "s", at_most=1)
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
