"""Those of the API server's rules for values that bear on scheduling, by the type that each is about."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

import msgspec

from scheduler.config.findings import quote
from scheduler.formats.names import label_value_problem, qualified_name_problem, subdomain_problem
from scheduler.formats.nearest import did_you_mean
from scheduler.formats.yaml_text import Keys
from scheduler.objects.groups.gang import HIGHEST_USER_PRIORITY
from scheduler.objects.quantity import NANO, nanos
from scheduler.objects.selectors import LabelSelector, selector_of
from scheduler.scene.defaults import Obj
from scheduler.scene.mistakes import Harm, Mistake
from scheduler.scene.operators.kinds import OPERATORS

_Found = Iterator[Mistake]
Rule = Callable[[Obj], _Found]
"""It gets a value whose known fields have the right types."""

NO_LIMIT = "is required, and must equal the request"
_STANDARD = ("cpu", "memory", "ephemeral-storage")
_LARGEST_INT32 = 2**31 - 1
_MOST_ANNOTATION_BYTES = 2**18


def _needs(*fields: str) -> Rule:
    return lambda value: (Mistake((field,), "is required") for field in fields if value.get(field) in (None, "", []))


def _one_of(field: str, words: str) -> Rule:
    choices = words.split()

    def rule(value: Obj) -> _Found:
        given = value.get(field)
        for word in given if isinstance(given, list) else [given]:
            if word and word not in choices:
                yield Mistake((field,), f"{quote(word)} must be one of {', '.join(choices)}")

    return rule


def _within(field: str, least: int, most: int = _LARGEST_INT32) -> Rule:
    def rule(value: Obj) -> _Found:
        if not least <= (number := value.get(field, least)) <= most:
            yield Mistake((field,), f"{number} must be {f'at least {least}' if number < least else f'at most {most}'}")

    return rule


def _formal(rule: Rule) -> Rule:
    return lambda value: (mistake._replace(harm=Harm.FORMAL) for mistake in rule(value))


def _either(first: str, second: str) -> Rule:
    def rule(value: Obj) -> _Found:
        if (first in value) == (second in value):
            yield Mistake((), f"needs exactly one of {first} and {second}")

    return rule


def _labels(field: str) -> Rule:
    def rule(value: Obj) -> _Found:
        for key, text in value.get(field, {}).items():
            if problem := qualified_name_problem(key) or label_value_problem(text):
                yield Mistake((field, key), problem, Harm.FORMAL)

    return rule


def _key(field: str) -> Rule:
    def rule(value: Obj) -> _Found:
        if value.get(field) and (problem := qualified_name_problem(value[field])):
            yield Mistake((field,), problem, Harm.FORMAL)

    return rule


def _repeated(entries: Iterable[tuple[Keys, Hashable]], what: str, harm: Harm = Harm.MISLEADS) -> _Found:
    seen: set[Hashable] = set()
    for keys, identity in entries:
        if identity and identity in seen:
            yield Mistake(keys, f"an earlier one has this {what}", harm)
        seen.add(identity)


def _listed(value: Obj, *fields: str) -> list[tuple[Keys, Obj]]:
    return [((field, i), each) for field in fields for i, each in enumerate(value.get(field, ()))]


def _name(obj: Obj) -> _Found:
    if (name := obj.get("metadata", {}).get("name")) and (problem := subdomain_problem(name)):
        yield Mistake(("metadata", "name"), problem, Harm.FORMAL)


def _annotations(meta: Obj) -> _Found:
    if sum(len(key) + len(text) for key, text in meta.get("annotations", {}).items()) > _MOST_ANNOTATION_BYTES:
        yield Mistake(("annotations",), f"must be at most {_MOST_ANNOTATION_BYTES >> 10} KiB in all", Harm.FORMAL)


# Resources


def _is_extended(resource: str) -> bool:
    return "/" in resource and "kubernetes.io/" not in resource


def _amounts(*fields: str) -> Rule:
    def rule(value: Obj) -> _Found:
        for field in fields:
            for name, quantity in value.get(field, {}).items():
                if nanos(quantity) < 0:
                    yield Mistake((field, name), f"{quantity} is less than none")
                elif _is_extended(name) and nanos(quantity) % NANO:
                    yield Mistake((field, name), f"{quantity} must be a whole number")

    return rule


def _resources(standard: Sequence[str], *, with_domains: bool) -> Rule:
    def name_problem(name: str) -> str | None:
        if "/" in name and with_domains:
            return qualified_name_problem(name)
        if name in standard or name.startswith("hugepages-"):
            return None
        others = ", or have a domain, as nvidia.com/gpu has" if with_domains else ""
        return f"must be {', '.join(standard)} or hugepages-SIZE{others}{did_you_mean(name, standard)}"

    def rule(owner: Obj) -> _Found:
        requests, limits = (owner.get("resources", {}).get(field, {}) for field in ("requests", "limits"))
        for field, amounts in ("requests", requests), ("limits", limits):
            yield from (Mistake(("resources", field, name), text) for name in amounts if (text := name_problem(name)))
        for name, request in requests.items():
            keys, is_exact = ("resources", "requests", name), _is_extended(name) or name.startswith("hugepages-")
            if name not in limits:
                if is_exact and with_domains:
                    yield Mistake(("resources", "limits", name), NO_LIMIT, Harm.FORMAL)
            elif is_exact and nanos(request) != nanos(limits[name]):
                yield Mistake(keys, f"{request} must equal the limit, {limits[name]}")
            elif nanos(request) > nanos(limits[name]):
                yield Mistake(keys, f"{request} must be at most the limit, {limits[name]}")

    return rule


# Pods


def _resources_per_node(trainer: Obj) -> _Found:
    for mistake in _resources(_STANDARD, with_domains=True)({"resources": trainer.get("resourcesPerNode", {})}):
        yield mistake._replace(keys=("resourcesPerNode", *mistake.keys[1:]))


def _pod_covers_containers(spec: Obj) -> _Found:
    for name, request in spec.get("resources", {}).get("requests", {}).items():
        each = (container.get("resources", {}) for container in spec.get("containers", ()))
        if nanos(request) < sum(nanos((own.get("limits", {}) | own.get("requests", {})).get(name, 0)) for own in each):
            yield Mistake(("resources", "requests", name), f"{request} is less than the containers request together")


def _names_in_a_pod(spec: Obj) -> _Found:
    containers = _listed(spec, "containers", "initContainers")
    for entries in containers, _listed(spec, "volumes"), _listed(spec, "resourceClaims"):
        yield from _repeated((((*keys, "name"), each.get("name")) for keys, each in entries), "name", Harm.FORMAL)
    declared = {each.get("name") for each in spec.get("resourceClaims", ())}
    for keys, container in containers:
        for way, claim in _listed(container.get("resources", {}), "claims"):
            if claim.get("name") not in declared:
                yield Mistake(
                    (*keys, "resources", *way), f"{quote(claim.get('name'))} is not in the Pod's resourceClaims"
                )


def _host_ports(spec: Obj) -> _Found:
    for keys, container in _listed(spec, "containers") if spec.get("hostNetwork") else ():
        for way, port in _listed(container, "ports"):
            if port.get("hostPort", 0) not in (0, port.get("containerPort")):
                yield Mistake((*keys, *way, "hostPort"), "must equal containerPort, since hostNetwork is true")


def _spreads_differ(spec: Obj) -> _Found:
    constraints = _listed(spec, "topologySpreadConstraints")
    pairs = ((keys, (each.get("topologyKey"), each.get("whenUnsatisfiable"))) for keys, each in constraints)
    return _repeated(pairs, "topologyKey and whenUnsatisfiable")


def _min_domains(constraint: Obj) -> _Found:
    if "minDomains" in constraint and constraint.get("whenUnsatisfiable") == "ScheduleAnyway":
        yield Mistake(("minDomains",), "needs whenUnsatisfiable: DoNotSchedule")


def _toleration(toleration: Obj) -> _Found:
    if toleration.get("operator") == "Exists":
        if toleration.get("value"):
            yield Mistake(("value",), "must be left out, since the operator is Exists")
    elif not toleration.get("key"):
        yield Mistake(("operator",), "must be Exists, since there is no key")
    if "tolerationSeconds" in toleration and toleration.get("effect") != "NoExecute":
        yield Mistake(("effect",), "must be NoExecute, since there are tolerationSeconds", Harm.FORMAL)


def _pod_claim(claim: Obj) -> _Found:
    return _either("resourceClaimName", "resourceClaimTemplateName")(claim.get("source", claim))


# Selectors


def _values_suit_operator(expression: Obj) -> _Found:
    operator, count = expression.get("operator"), len(expression.get("values", ()))
    if operator in ("In", "NotIn") and not count:
        yield Mistake(("values",), f"the operator {operator} needs values")
    elif operator in ("Exists", "DoesNotExist") and count:
        yield Mistake(("values",), f"the operator {operator} takes no values")
    elif operator in ("Gt", "Lt") and count != 1:
        yield Mistake(("values",), f"the operator {operator} takes one value")


def _match_fields(term: Obj) -> _Found:
    for keys, each in _listed(term, "matchFields"):
        if each.get("key") != "metadata.name" or len(each.get("values", ())) != 1:
            yield Mistake(keys, "must have the key metadata.name, and one value")


def _selects_its_template(spec: Obj) -> _Found:
    if "selector" in spec and "template" in spec:
        labels = spec["template"].get("metadata", {}).get("labels", {})
        if not selector_of(msgspec.convert(spec["selector"], LabelSelector)).matches(labels):
            yield Mistake(("selector",), "does not select the labels of the template")


def _user_priority(priority_class: Obj) -> _Found:
    if not priority_class.get("metadata", {}).get("name", "").startswith("system-"):
        yield from _within("value", -_LARGEST_INT32 - 1, HIGHEST_USER_PRIORITY)(priority_class)


def _limit_type(limit: Obj) -> _Found:
    if "/" not in limit.get("type", ""):
        yield from _one_of("type", "Pod Container PersistentVolumeClaim")(limit)


_EFFECT = _one_of("effect", "NoSchedule PreferNoSchedule NoExecute")
_PREEMPTION = _one_of("preemptionPolicy", "PreemptLowerPriority Never")
_ACCESS_MODES = _one_of("accessModes", "ReadWriteOnce ReadOnlyMany ReadWriteMany ReadWriteOncePod")
_VOLUME_MODE = _one_of("volumeMode", "Filesystem Block")
_EXPRESSION = _needs("key", "operator"), _key("key"), _values_suit_operator
_WEIGHT = _needs("weight"), _within("weight", 1, 100)
_DEVICES = _needs("deviceClassName"), _one_of("allocationMode", "ExactCount All"), _within("count", 0, 2**63 - 1)
_NATIVE_GROUPS = "V1alpha2", "V1alpha3", "V1beta1"

RULES: dict[str, Sequence[Rule]] = {
    "V1ObjectMeta": (_labels("labels"), _annotations),
    **dict.fromkeys(("v1 Pod", "v1 Node", "batch/v1 Job", "batch/v1 CronJob"), (_name,)),
    **{f"{version} {kind}": (_name,) for version, kind in OPERATORS},
    **{f"apps/v1 {kind}": (_name,) for kind in ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet")},
    **{f"scheduling.{api} PodGroup": (_name,) for api in ("x-k8s.io/v1alpha1", "volcano.sh/v1beta1", "k8s.io/v1beta1")},
    "V1NodeStatus": (_amounts("allocatable", "capacity"),),
    "V1Taint": (_needs("key", "effect"), _key("key"), _EFFECT),
    "V1PodSpec": (
        _resources(("cpu", "memory"), with_domains=False),
        _pod_covers_containers,
        _names_in_a_pod,
        _host_ports,
        _spreads_differ,
        _labels("nodeSelector"),
        _within("activeDeadlineSeconds", 1),
        _PREEMPTION,
    ),
    "V1Container": (_resources(_STANDARD, with_domains=True), _one_of("restartPolicy", "Always OnFailure Never")),
    "V1ResourceRequirements": (_amounts("requests", "limits"),),
    "V1ContainerPort": (_within("hostPort", 0, 65535), _one_of("protocol", "TCP UDP SCTP")),
    "V1Toleration": (_one_of("operator", "Equal Exists Gt Lt"), _key("key"), _EFFECT, _toleration),
    "V1PodResourceClaim": (_pod_claim,),
    "V1TopologySpreadConstraint": (
        _needs("maxSkew", "topologyKey", "whenUnsatisfiable"),
        _within("maxSkew", 1),
        _within("minDomains", 1),
        _one_of("whenUnsatisfiable", "DoNotSchedule ScheduleAnyway"),
        _one_of("nodeAffinityPolicy", "Honor Ignore"),
        _one_of("nodeTaintsPolicy", "Honor Ignore"),
        _min_domains,
    ),
    "V1PodAffinityTerm": (_needs("topologyKey"), _key("topologyKey")),
    "V1WeightedPodAffinityTerm": (*_WEIGHT, _needs("podAffinityTerm")),
    "V1PreferredSchedulingTerm": _WEIGHT,
    "V1NodeSelector": (_needs("nodeSelectorTerms"),),
    "V1NodeSelectorTerm": (_match_fields,),
    "V1NodeSelectorRequirement": (*_EXPRESSION, _one_of("operator", "In NotIn Exists DoesNotExist Gt Lt")),
    "V1LabelSelector": (_labels("matchLabels"),),
    "V1LabelSelectorRequirement": (*_EXPRESSION, _one_of("operator", "In NotIn Exists DoesNotExist")),
    **dict.fromkeys(
        ("V1DeploymentSpec", "V1ReplicaSetSpec", "V1StatefulSetSpec", "V1DaemonSetSpec"),
        (_selects_its_template, _within("replicas", 0)),
    ),
    "Trainer": (_resources_per_node, _within("numNodes", 0)),
    "ReplicaSpec": (_within("replicas", 0),),
    "RayJobSpec": (_one_of("submissionMode", "K8sJobMode HTTPMode InteractiveMode SidecarMode"),),
    "StartupPolicy": (_one_of("startupPolicyOrder", "AnyOrder InOrder"),),
    "LeaderWorkerSetSpec": (_one_of("startupPolicy", "LeaderCreated LeaderReady"),),
    "V1JobSpec": (_within("parallelism", 0), _within("completions", 0)),
    "V1PersistentVolumeClaimSpec": (_ACCESS_MODES, _VOLUME_MODE),
    "V1PersistentVolumeSpec": (_ACCESS_MODES, _VOLUME_MODE, _amounts("capacity")),
    "V1VolumeResourceRequirements": (_amounts("requests"),),
    "storage.k8s.io/v1 StorageClass": (_one_of("volumeBindingMode", "Immediate WaitForFirstConsumer"),),
    "scheduling.k8s.io/v1 PriorityClass": (_user_priority, _PREEMPTION),
    "V1LimitRangeItem": (_needs("type"), _limit_type),
    "V1DeviceRequest": (_either("exactly", "firstAvailable"),),
    "V1ExactDeviceRequest": _DEVICES,
    "V1DeviceSubRequest": _DEVICES,
    "scheduling.x-k8s.io/v1alpha1 PodGroupSpec": (_formal(_within("minMember", 1)),),
    "scheduling.volcano.sh/v1beta1 PodGroupSpec": (_within("minMember", 0),),
    **{f"{version}PodGroupSpec": (_needs("schedulingPolicy"),) for version in _NATIVE_GROUPS},
    **{f"{version}PodGroupSchedulingPolicy": (_either("basic", "gang"),) for version in _NATIVE_GROUPS},
    **{f"{version}GangSchedulingPolicy": (_needs("minCount"), _within("minCount", 1)) for version in _NATIVE_GROUPS},
}
