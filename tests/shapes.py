"""Parts of a Pod's spec, and seeded random clusters and Pods made of them."""

from tests.harness import node, pod

HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
REQUIRED, PREFERRED = (
    "requiredDuringSchedulingIgnoredDuringExecution",
    "preferredDuringSchedulingIgnoredDuringExecution",
)
GPU = "example.com/gpu"


def term(app, key=HOST, **more):
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}, **more}


def near(*terms):
    return {"podAffinity": {REQUIRED: list(terms)}}


def apart(*terms):
    return {"podAntiAffinity": {REQUIRED: list(terms)}}


def drawn(weight, term):
    return {
        "podAffinity" if weight > 0 else "podAntiAffinity": {
            PREFERRED: [{"weight": abs(weight), "podAffinityTerm": term}]
        }
    }


def spread(app, key=ZONE, skew=1, hard=True, **more):
    return [
        {**term(app, key), "maxSkew": skew, "whenUnsatisfiable": "DoNotSchedule" if hard else "ScheduleAnyway", **more}
    ]


def where(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


def on_nodes(*terms):
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}


def liking(weight, term):
    return {"nodeAffinity": {PREFERRED: [{"weight": weight, "preference": term}]}}


def container(name="c", **requests):
    return {"name": name, "image": "i", "resources": {"requests": requests}}


def with_port(obj, port, **more):
    obj["spec"]["containers"][0]["ports"] = [{"containerPort": port, "hostPort": port, **more}]
    return obj


def random_node(rng, name):
    amounts = {
        "cpu": rng.choice(["2", "3900m", "8"]),
        "memory": rng.choice(["4Gi", "15Gi"]),
        "pods": rng.choice(["6", "30"]),
    }
    labels = {
        key: rng.choice(values) for key, values in ((ZONE, "abc"), ("disk", ["ssd", "hdd"])) if rng.random() < 0.9
    }
    taints = [{"key": "spot", "effect": rng.choice(["NoSchedule", "PreferNoSchedule"])}] * (rng.random() < 0.25)
    made = node(name, amounts | ({GPU: "2"} if rng.random() < 0.3 else {}), labels, taints=taints)
    made["spec"]["unschedulable"] = rng.random() < 0.05
    made["status"]["images"] = [{"names": ["registry.k8s.io/pause:3.10"], "sizeBytes": 7 * 10**8}] * (
        rng.random() < 0.3
    )
    return made


def random_pod(rng, name, **spec):
    def app():
        return rng.choice(["web", "db", "cache"])

    def some_term():
        return term(app(), rng.choice([HOST, ZONE]))

    requests = {"cpu": rng.choice(["100m", "700m", "2"]), "memory": rng.choice(["100Mi", "1500M", "5Gi"]), GPU: "1"}
    requests = {key: amount for key, amount in requests.items() if rng.random() < (0.1 if key == GPU else 0.85)}
    affinities = [
        near(some_term()),
        apart(some_term()),
        drawn(rng.choice([-70, 20, 100]), some_term()),
        on_nodes(where(ZONE, rng.choice(["In", "NotIn"]), "a")),
        liking(rng.randint(1, 100), where("disk", "In", "ssd")),
    ]
    parts = {
        "affinity": rng.choice(affinities) | rng.choice([{}, *affinities]),
        "topologySpreadConstraints": spread(app(), rng.choice([HOST, ZONE]), rng.randint(1, 2), rng.random() < 0.5),
        "tolerations": [{"key": "spot", "operator": "Exists"}],
        "initContainers": [container("init", cpu="1") | rng.choice([{}, {"restartPolicy": "Always"}])],
    }
    made = pod(
        name, requests, {"app": app()}, **{key: part for key, part in parts.items() if rng.random() < 0.4}, **spec
    )
    return with_port(made, 80) if rng.random() < 0.1 else made
