"""What the demo shows. A chapter is a function in CHAPTERS; what it needs before Berth starts goes in `scenery`."""

from __future__ import annotations

from collections.abc import Callable

from scheduler.cli._demo import Demo
from scheduler.objects.membership import GROUP_LABEL
from scheduler.sandbox.builders import Obj, custom_resource_definition, elastic_quota, namespace, node, pod, pod_group
from scheduler.sandbox.programs import KUBERNETES_VERSION
from scheduler.scene.scene import AS_THE_CHART

ZONE = "topology.kubernetes.io/zone"
HOST = "kubernetes.io/hostname"
GPU = "nvidia.com/gpu"

CONFIG: Obj = {"profiles": [{"schedulerName": "berth", "plugins": AS_THE_CHART}]}

_SHOWN_METRICS = (
    "scheduler_schedule_attempts_total{",
    'scheduler_pending_pods{queue="unschedulable"}',
    "scheduler_scheduling_algorithm_duration_seconds_count",
    "scheduler_scheduling_algorithm_duration_seconds_sum",
)


def scenery() -> list[Obj]:
    return [
        *map(custom_resource_definition, ("podgroups", "elasticquotas")),
        node("a-1", labels={ZONE: "a"}),
        node("a-2", labels={ZONE: "a"}),
        node("b-1", {"cpu": "8"}, {ZONE: "b", "disk": "ssd"}),
        node("gpu-1", {"cpu": "16", GPU: "2"}, {ZONE: "b"}, taints=[{"key": "gpu", "effect": "NoSchedule"}]),
    ]


def _trainer(name: str) -> Obj:
    return pod(name, {"cpu": "4", GPU: "2"}, tolerations=[{"key": "gpu", "operator": "Exists"}])


def the_cluster(demo: Demo) -> None:
    def row(live: Obj) -> list[str]:
        labels, room = live["metadata"]["labels"], live["status"]["allocatable"]
        notes = [f"{key}={value}" for key, value in labels.items() if key not in (ZONE, HOST)]
        notes += [f"taint {taint['key']}:{taint['effect']}" for taint in live["spec"].get("taints", [])]
        return [live["metadata"]["name"], labels.get(ZONE, ""), room["cpu"], room.get(GPU, "0"), ", ".join(notes)]

    demo.heading(f"A real Kubernetes {KUBERNETES_VERSION} API server, with `berth run` as its scheduler")
    demo.table(["NODE", "ZONE", "CPU", "GPU", ""], map(row, demo.api.items("/api/v1/nodes")))


def where_pods_go(demo: Demo) -> None:
    web = {"app": "web"}
    spread = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    spread_web = [spread | {"labelSelector": {"matchLabels": web}}]
    beside_db = [{"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": "db"}}}]
    affinity = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": beside_db}}
    wishes = [
        (pod("db", {"cpu": "2"}, {"app": "db"}, nodeSelector={"disk": "ssd"}), "2 CPUs, on a node with disk=ssd"),
        (pod("cache", {"cpu": "1"}, affinity=affinity), "1 CPU, on the same node as db"),
        *(
            (pod(f"web-{i}", {"cpu": "1"}, web, topologySpreadConstraints=spread_web), "1 CPU, spread over zones")
            for i in range(1, 5)
        ),
        (_trainer("train-1"), "2 GPUs, and tolerates the taint"),
    ]
    for wisher, _ in wishes:
        demo.api.create(wisher)
    rows = [(wisher["metadata"]["name"], wish, demo.node_of(wisher)) for wisher, wish in wishes]
    demo.heading("Where each Pod went")
    demo.table(["POD", "ASKS FOR", "NODE"], rows)


def why_one_is_pending(demo: Demo) -> None:
    report = demo.api.create(pod("report", {"cpu": "6"}, nodeSelector={"disk": "ssd"}))
    demo.heading("Why a Pod is Pending: report asks for 6 CPUs, on a node with disk=ssd")
    demo.say(f"  {demo.why_pending(report)}")


def room_comes_free(demo: Demo) -> None:
    second = demo.api.create(_trainer("train-2"))
    demo.heading("A waiting Pod is placed as soon as there is room")
    demo.why_pending(second)
    demo.say("  train-2 is Pending, because train-1 has both GPUs.")
    demo.api.patch(_trainer("train-1"), {"status": {"phase": "Succeeded"}}, "status")
    demo.say(f"  train-1 finishes, and train-2 goes to {demo.node_of(second)}.")


def two_gangs(demo: Demo) -> None:
    def member(gang: str, i: int) -> Obj:
        return pod(f"{gang}-{i}", {"cpu": "2"}, {GROUP_LABEL: gang}, nodeSelector={"pool": "batch"})

    gangs = ("gang-a", "gang-b")
    demo.heading("Two gangs of four Pods on room for six")
    demo.api.create_all([node(f"batch-{i}", labels={ZONE: "a", "pool": "batch"}) for i in range(1, 4)])
    for obj in (*(pod_group(gang, 4) for gang in gangs), *(member("gang-a", i) for i in range(4))):
        demo.api.create(obj)
    demo.say(f"  gang-a starts whole, on {', '.join(demo.node_of(member('gang-a', i)) for i in range(4))}.")
    demo.api.create_all(member("gang-b", i) for i in range(4))
    demo.say(f"  gang-b holds nothing: {demo.why_pending(member('gang-b', 3), mentions='2 fit')}")
    for i in range(4):
        demo.api.patch(member("gang-a", i), {"status": {"phase": "Succeeded"}}, "status")
    demo.say(
        f"  gang-a finishes, and gang-b starts on {', '.join(demo.node_of(member('gang-b', i)) for i in range(4))}."
    )


def a_gang_under_a_quota(demo: Demo) -> None:
    members = [pod(f"tune-{i}", {"cpu": "2"}, {GROUP_LABEL: "tune"}, namespace="research") for i in range(3)]
    quota = elastic_quota("research", {}, {"cpu": "4"})
    demo.heading("A gang of three Pods of 2 CPUs, in a namespace whose ElasticQuota has a max of 4")
    for obj in (namespace("research"), quota, pod_group("tune", 3, namespace="research"), *members):
        demo.api.create(obj)
    demo.say(f"  {demo.why_pending(members[0], mentions='ElasticQuota')}")
    demo.api.patch(quota, {"spec": {"max": {"cpu": "6"}}})
    demo.say(f"  The max is raised to 6, and tune starts on {', '.join(map(demo.node_of, members))}.")
    used = {"cpu": "6"}
    demo.daemon.wait_until(lambda: demo.api.get(quota).get("status", {}).get("used") == used, "the quota's status")
    demo.say(f"  The quota's status has {used['cpu']} CPUs in use.")


def some_metrics(demo: Demo) -> None:
    demo.heading("A few lines of /metrics, under kube-scheduler's names")
    for line in demo.metrics():
        if line.startswith(_SHOWN_METRICS):
            demo.say(f"  {line}")


CHAPTERS: list[Callable[[Demo], None]] = [
    the_cluster,
    where_pods_go,
    why_one_is_pending,
    room_comes_free,
    two_gangs,
    a_gang_under_a_quota,
    some_metrics,
]
