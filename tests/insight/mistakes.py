"""Manifests with one mistake each, and manifests that only look odd. A real API server is asked about both."""

from scheduler.sandbox.builders import elastic_quota, pod_group
from tests.harness import node, pod
from tests.insight.scenes import deployment

GPU = "nvidia.com/gpu"
REQUIRED, PREFERRED = (f"{word}DuringSchedulingIgnoredDuringExecution" for word in ("required", "preferred"))
TERM = {"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": "a"}}}
SPREAD = TERM | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}


def container(spec=None, **fields):
    return pod("p", containers=[{"name": "c", "image": "i", **fields}], **(spec or {}))


def asking(requests, limits=None, **spec):
    return container(spec, resources={"requests": requests, "limits": limits or {}})


def on_nodes(**term):
    return pod("p", affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}})


def spread(*changes):
    return pod("p", topologySpreadConstraints=[SPREAD | each for each in changes])


def with_spec(obj, **fields):
    return obj | {"spec": obj.get("spec", {}) | fields}


def named(api_version, kind, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": "x"}, **fields}


def claim(**spec):
    whole = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": 1000}}}
    return named("v1", "PersistentVolumeClaim", spec=whole | spec)


def devices(**request):
    return named("resource.k8s.io/v1", "ResourceClaim", spec={"devices": {"requests": [{"name": "a", **request}]}})


JOB = {"template": {"spec": container({"restartPolicy": "Never"}, resource={})["spec"]}}
MISLEADING = {
    "spec.minMembers: there is no such field; did you mean minMember?": pod_group("g", 1) | {"spec": {"minMembers": 3}},
    "spec.minmember: there is no such field": named("scheduling.x-k8s.io/v1", "PodGroup", spec={"minmember": 3}),
    "spec.Max: there is no such field": elastic_quota("default", {}, {}) | {"spec": {"Max": {"cpu": 1}}},
    "spec.containers[0].resource: there is no such field; did you mean resources?": container(resource={}),
    "resources.limit: there is no such field": container(resources={"limit": {"cpu": 1}}),
    "spec.jobTemplate.spec.template.spec.containers[0].resource:": named(
        "batch/v1", "CronJob", spec={"schedule": "@daily", "jobTemplate": {"spec": JOB}}
    ),
    "spec.nodeselector: there is no such field; did you mean nodeSelector?": pod("p", nodeselector={"a": "b"}),
    "spec.taint: there is no such field": node("x", taint=[]),
    f"limits.{GPU}: 0.5 must be a whole number": asking({}, {GPU: 0.5}),
    f"requests.{GPU}: 500m must be a whole number": pod("p", {GPU: "500m"}),
    f"allocatable.{GPU}: 1.5 must be a whole number": node("x", {GPU: "1.5"}),
    f"requests.{GPU}: 1 must equal the limit, 2": asking({GPU: 1}, {GPU: 2}),
    "hugepages-2Mi: 2Mi must equal the limit": asking({"hugepages-2Mi": "2Mi", "cpu": 1}, {"hugepages-2Mi": "4Mi"}),
    "requests.cpu: 2 must be at most the limit, 1": asking({"cpu": 2}, {"cpu": 1}),
    "requests.cpu: -1 is less than none": asking({"cpu": -1}),
    "requests.memory: '1GB' is not a quantity": asking({"memory": "1GB"}),
    "limits.gpu: must be cpu, memory, ephemeral-storage or hugepages-SIZE, or have a domain": asking({}, {"gpu": 1}),
    f"spec.resources.limits.{GPU}: must be cpu, memory or": pod("p", resources={"limits": {GPU: 1}}),
    "1 is less than the containers request": asking({"cpu": 2}, resources={"requests": {"cpu": 1}}),
    "'a' is not in the Pod's resourceClaims": container(resources={"claims": [{"name": "a"}]}),
    "resourceClaims[0]: needs exactly one of": pod("p", resourceClaims=[{"name": "a"}]),
    "restartPolicy: 'always' must be one of": pod(
        "p", initContainers=[{"name": "c", "image": "i", "restartPolicy": "always"}]
    ),
    "protocol: 'tcp' must be one of": container(ports=[{"containerPort": 80, "protocol": "tcp"}]),
    "hostPort: 70000 must be at most 65535": container(ports=[{"containerPort": 80, "hostPort": 70000}]),
    "must equal containerPort": container({"hostNetwork": True}, ports=[{"containerPort": 80, "hostPort": 81}]),
    "spec.tolerations: must be a list": pod("p", tolerations={"operator": "Exists"}),
    "operator: 'Equals' must be one of": pod("p", tolerations=[{"key": "a", "operator": "Equals"}]),
    "value: must be left out": pod("p", tolerations=[{"key": "a", "operator": "Exists", "value": "b"}]),
    "operator: must be Exists": pod("p", tolerations=[{"value": "b"}]),
    "effect: 'noSchedule' must be one of": node("x", taints=[{"key": "a", "effect": "noSchedule"}]),
    "taints[0].effect: is required": node("x", taints=[{"key": "a"}]),
    "operator: 'in' must be one of": on_nodes(matchExpressions=[{"key": "a", "operator": "in", "values": ["b"]}]),
    "the operator NotIn needs values": on_nodes(matchExpressions=[{"key": "a", "operator": "NotIn"}]),
    "must have the key metadata.name": on_nodes(matchFields=[{"key": "name", "operator": "In", "values": ["a"]}]),
    "nodeSelectorTerms: is required": pod("p", affinity={"nodeAffinity": {REQUIRED: {}}}),
    "[0].topologyKey: is required": pod("p", affinity={"podAntiAffinity": {REQUIRED: [{"labelSelector": {}}]}}),
    "weight: 200 must be at most 100": pod(
        "p", affinity={"podAffinity": {PREFERRED: [{"weight": 200, "podAffinityTerm": TERM}]}}
    ),
    "maxSkew: 0 must be at least 1": spread({"maxSkew": 0}),
    "whenUnsatisfiable: 'DoNotschedule' must be one of": spread({"whenUnsatisfiable": "DoNotschedule"}),
    "minDomains: needs whenUnsatisfiable": spread({"minDomains": 2, "whenUnsatisfiable": "ScheduleAnyway"}),
    "an earlier one has this topologyKey": spread({}, {}),
    "spec.selector: does not select": with_spec(deployment(), selector={"matchLabels": {"app": "other"}}),
    "accessModes: 'RWO' must be one of": claim(accessModes=["RWO"]),
    "volumeBindingMode: 'Wait' must be": named(
        "storage.k8s.io/v1", "StorageClass", provisioner="a.example/b", volumeBindingMode="Wait"
    ),
    "value: 2000000000 must be at most": named("scheduling.k8s.io/v1", "PriorityClass", value=2 * 10**9),
    "type: 'container' must be one of": named("v1", "LimitRange", spec={"limits": [{"type": "container"}]}),
    "allocationMode: 'all' must be one of": devices(exactly={"deviceClassName": "a", "allocationMode": "all"}),
    "needs exactly one of exactly and firstAvailable": devices(deviceClassName="a"),
    "kind: apps/v1 has no such kind; did you mean Deployment?": deployment(kind="Deploymnet"),
}
ONLY_WHEN_APPLIED = {
    "metadata.name: 'Train' must be": pod_group("Train", 1),
    "metadata.name: 'my_pod' must be": pod("my_pod"),
    "spec.minMember: 0 must be at least 1": pod_group("g", 0),
    "spec.tolerations: there is no such field": with_spec(deployment(), tolerations=[]),
    f"limits.{GPU}: is required": asking({GPU: 1}),
    "env[0].value: 80 must be text, so put it in quotes": container(env=[{"name": "PORT", "value": 80}]),
    "nodeSelector.gpu: 'Tesla T4' must be": pod("p", nodeSelector={"gpu": "Tesla T4"}),
    "containers[1].name: an earlier one has this name": pod("p", containers=[{"name": "c", "image": "i"}] * 2),
}
VALID = {
    "equal in other words": asking({GPU: "1000m", "cpu": 0.5, "memory": "1Gi"}, {GPU: 1.0, "memory": 2**30}),
    "a limit alone": asking({}, {GPU: 2}),
    "a resource of Kubernetes' own": asking({"kubernetes.io/share": "500m"}),
    "what Berth does not use": container(
        {"volumes": [{"name": "v", "emptyDir": {"sizeLimit": 1000}}], "dnsConfig": {"options": [{"name": "a"}]}},
        livenessProbe={"httpGet": {"port": "http"}},
        readinessProbe={"httpGet": {"port": 80}},
        env=[{"name": "A", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu", "divisor": 1}}}],
    ),
    "nulls and empty words": pod("p", affinity=None, tolerations=[{"key": "a", "operator": "", "effect": ""}]),
    "tolerating all": pod("p", tolerations=[{"operator": "Exists"}]),
    "an empty term": on_nodes(),
    "one key twice": spread({}, {"whenUnsatisfiable": "ScheduleAnyway"}),
    "a rollout": with_spec(deployment(), strategy={"rollingUpdate": {"maxSurge": "25%", "maxUnavailable": 1}}),
    "a claim": claim(),
    "devices": devices(exactly={"deviceClassName": "a", "count": 2}),
    "a group": pod_group("g", 2, minResources={"cpu": 1}, scheduleTimeoutSeconds=10),
}
