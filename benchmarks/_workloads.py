"""Seeded nodes and Pods, as the API server would send them."""

from random import Random

from scheduler.sandbox.builders import node, pod

HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
_OUTAGES = [
    {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
    for key in ("not-ready", "unreachable")
]


def nodes(count):
    rng = Random(0)
    for i in range(count):
        cores = rng.choice([16, 32, 64])
        labels = {ZONE: f"zone-{i % 4}", "rack": f"rack-{i // 40}", "disk": rng.choice(["ssd", "hdd"])}
        yield node(f"node-{i}", {"cpu": str(cores), "memory": f"{4 * cores}Gi"}, labels)


def _pod(i, apps, **spec):
    rng = Random(i)
    requests = {"cpu": f"{rng.randint(5, 40) * 10}m", "memory": f"{rng.randint(64, 1024)}Mi"}
    return pod(f"pod-{i}", requests, {"app": f"app-{i % apps}"}, tolerations=_OUTAGES, **spec)


def _term(i, apps, key):
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": f"app-{i % apps}"}}}


def plain(i):
    return _pod(i, 200)


def spreading(i):
    zones = _term(i, 20, ZONE) | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    hosts = _term(i, 20, HOST) | {"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}
    return _pod(i, 20, topologySpreadConstraints=[zones, hosts])


def affinity(i):
    apart = {"requiredDuringSchedulingIgnoredDuringExecution": [_term(i, 40, HOST)]}
    near = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 9, "podAffinityTerm": _term(i, 40, "rack")}]}
    return _pod(i, 40, affinity={"podAntiAffinity": apart, "podAffinity": near})


def both(i):
    made = affinity(i)
    made["spec"]["topologySpreadConstraints"] = [
        _term(i, 40, ZONE) | {"maxSkew": 2, "whenUnsatisfiable": "DoNotSchedule"}
    ]
    return made


SHAPES = {"plain": plain, "spreading": spreading, "affinity": affinity, "both": both}


def running(count, node_count, make=None):
    """Without `make`, of 3,000 applications, of which every fifth spreads and every seventh has affinity."""
    for i in range(count):
        app = i % 3000
        made = make(i) if make else _pod(i, 3000)
        if not make and app % 5 == 0:
            made["spec"]["topologySpreadConstraints"] = [
                _term(i, 3000, ZONE) | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
            ]
        if not make and app % 7 == 0:
            made["spec"]["affinity"] = {
                "podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [_term(i, 3000, HOST)]}
            }
        made["metadata"]["name"] = f"running-{i}"
        made["spec"]["nodeName"] = f"node-{(i + i // node_count) % node_count}"
        yield made | {"status": {"phase": "Running", "startTime": "2026-01-01T00:00:00Z"}}


def stamped(obj, version=1):
    meta = obj["metadata"]
    meta.setdefault("uid", f"{hash((obj['kind'], meta['name'])) % 2**64:036x}")
    meta |= {"resourceVersion": str(version), "creationTimestamp": "2026-01-01T00:00:00Z"}
    return obj
