"""What an operator makes of one job: its roles, and the gangs that they form."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import msgspec

from scheduler.formats.yaml_text import without_nulls
from scheduler.objects.groups.gang import MAX_RUNTIME_ANNOTATION, Gang
from scheduler.objects.membership import GROUP_LABEL, VOLCANO_GROUP
from scheduler.objects.pod_schema import PodSpec, PodStatus
from scheduler.objects.requests import demand_of
from scheduler.scene.defaults import Obj
from scheduler.scene.workloads import MOST_PODS, group_of

MOST_ROLES = 10_000
VOLCANO = "volcano"
Labels = dict[str, str]


@dataclass(frozen=True)
class Surroundings:
    """What an operator's work depends on, beside its job."""

    gang_schedulers: Sequence[str]
    """The profiles that start a gang's Pods together."""
    serves_volcano: bool
    reads_time_limits: bool
    objects: Mapping[str, list[Obj]]
    """By kind, the latest first."""
    gangs: Mapping[str, Gang]
    note: Callable[[str], None]


@dataclass(eq=False)
class Role:
    """Pods of one template."""

    name: str
    template: Obj
    replicas: int
    owner: Obj
    pod_name: Callable[[int], str]
    labels_of: Callable[[int], Labels] = lambda index: {}
    claim_templates: Sequence[Obj] = ()
    comes_later: bool = False
    """Its Pods are made only once others are ready, or done."""

    @property
    def spec(self) -> Obj:
        spec: Obj = self.template["spec"]
        return spec

    @property
    def labels(self) -> Labels:
        labels: Labels = self.template["metadata"]["labels"]
        return labels

    @property
    def annotations(self) -> Labels:
        annotations: Labels = self.template["metadata"]["annotations"]
        return annotations

    @property
    def group(self) -> str:
        return group_of(self.template)

    def requests(self) -> Counter[str]:
        """Of one Pod, as operators add them up: without overhead, or the defaults of a LimitRange."""
        given = (each.get("resources", {}) for each in self.spec["containers"])
        containers = [{"resources": {"requests": each.get("limits", {}) | each.get("requests", {})}} for each in given]
        return Counter(demand_of(msgspec.convert({"containers": containers}, PodSpec), PodStatus()).requests)

    def keep_exclusive(self, label: str, topology_key: str) -> None:
        """Pods with its value of the label share one domain, and those with any other stay out of it."""
        values = [self.labels[label]]
        same = [{"key": label, "operator": "In", "values": values}]
        others = [{"key": label, "operator": "Exists"}, {"key": label, "operator": "NotIn", "values": values}]
        for side, expressions in ("podAffinity", same), ("podAntiAffinity", others):
            terms = self.spec.setdefault("affinity", {}).setdefault(side, {})
            term = {"labelSelector": {"matchExpressions": expressions}, "topologyKey": topology_key}
            terms.setdefault("requiredDuringSchedulingIgnoredDuringExecution", []).append(term)

    def mount(self, volume: str, claim: str) -> None:
        self.spec.setdefault("volumes", []).append({"name": volume, "persistentVolumeClaim": {"claimName": claim}})


@dataclass
class Job:
    """An operator's function fills it. Raises ValueError for what the operator would refuse."""

    obj: Obj
    title: str
    """`Kind/name`."""
    around: Surroundings
    roles: list[Role] = field(default_factory=list)
    objects: list[Obj] = field(default_factory=list)
    """Its PodGroups, and the claims that its Pods share."""
    _pods: int = 0

    def __post_init__(self) -> None:
        meta = self.obj["metadata"]
        self.name: str = meta["name"]
        self.namespace: str = meta["namespace"]
        self.labels: Labels = meta.get("labels", {})
        self.annotations: Labels = meta.get("annotations", {})
        self.spec: Obj = self.obj.get("spec", {})

    def note(self, text: str) -> None:
        self.around.note(f"{self.title} {text}")

    def resume(self, spec: Obj) -> None:
        if spec.get("suspend"):
            self.note("is suspended, and is taken as if it were resumed")

    def has_own_limit(self, spec: Obj) -> None:
        """The scheduler does not watch operators' jobs, so their Pods must not get a limit that it would not see."""
        if spec.get("activeDeadlineSeconds") and self.around.reads_time_limits:
            self.note(
                "has an activeDeadlineSeconds that the scheduler does not see; to let it fill in, "
                f"give its Pod templates the annotation {MAX_RUNTIME_ANNOTATION}"
            )

    def owner(self, api_version: str = "", kind: str = "", name: str = "", **spec: object) -> Obj:
        """By default the job itself."""
        kind, name = kind or self.obj["kind"], name or self.name
        meta = {"name": name, "namespace": self.namespace, "uid": f"new/{self.title}/{self.namespace}/{kind}/{name}"}
        return {"apiVersion": api_version or self.obj["apiVersion"], "kind": kind, "metadata": meta, "spec": spec}

    def role(self, name: str, template: Obj, replicas: int, labels: Labels, owner: Obj | None = None) -> Role:
        """A new one, with a template of its own, whose Pods are numbered."""
        own = without_nulls(template)
        if not own.get("spec", {}).get("containers"):
            raise ValueError(f"the Pods of {name} have no containers")
        self._pods += count(replicas, name)
        if self._pods > MOST_PODS:
            raise ValueError(f"it has more Pods than the limit of {MOST_PODS:,}")
        if len(self.roles) >= MOST_ROLES:
            raise ValueError(f"it has more roles and groups than the limit of {MOST_ROLES:,}")
        meta = own.get("metadata", {})
        own["metadata"] = {"labels": meta.get("labels", {}) | labels, "annotations": meta.get("annotations", {})}
        self.roles.append(role := Role(name, own, int(replicas), owner or self.owner(), lambda i: f"{name}-{i}"))
        return role

    def claim(self, name: str, spec: Obj) -> None:
        meta = {"name": name, "namespace": self.namespace}
        self.objects.append({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": meta, "spec": spec})

    def gang(
        self,
        name: str,
        roles: Sequence[Role],
        spec: Obj,
        volcano: Obj | None = None,
        annotations: Labels | None = None,
    ) -> None:
        """With `volcano`, the fields that only Volcano's PodGroup has, it is one of those."""
        if volcano is not None and not self.around.serves_volcano:
            self.note(
                "has a Volcano PodGroup, which Berth serves only with Coscheduling's replaceVolcano; it is taken "
                "as a gang with no Queue, priority or minTaskMember. Give the scheduler's --config to heed those"
            )
            volcano = None
        for role in roles:
            if volcano is None:
                role.labels[GROUP_LABEL] = name
            else:
                role.annotations[VOLCANO_GROUP] = name
        version = "scheduling.x-k8s.io/v1alpha1" if volcano is None else "scheduling.volcano.sh/v1beta1"
        meta = {"name": name, "namespace": self.namespace, "annotations": annotations or {}}
        spec = without_nulls(spec | (volcano or {}))
        self.objects.append({"apiVersion": version, "kind": "PodGroup", "metadata": meta, "spec": spec})


def count(value: object, of: str) -> int:
    if not isinstance(value, int | float) or isinstance(value, bool) or value < 0 or value != int(value):
        raise ValueError(f"the number of replicas of {of} must be a whole number, not {value!r}")
    return int(value)


def named_once(role: Role, name: str) -> None:
    """For a role of one Pod, which has no number."""
    role.pod_name = lambda index: f"{role.name}-{index}" if index else name


def minimum(roles: Sequence[Role], members: int | None = None) -> Obj:
    """The `minMember` and `minResources` for so many of their first Pods, or for all."""
    counts, left = {}, sum(role.replicas for role in roles) if members is None else count(members, "its gang")
    least = left
    for role in roles:
        counts[role] = min(role.replicas, left)
        left -= counts[role]
    return {"minMember": least, "minResources": resources_of(counts)}


def resources_of(counts: Mapping[Role, int]) -> dict[str, str]:
    total = Counter[str]()
    for role, pods in counts.items():
        total.update({resource: amount * pods for resource, amount in role.requests().items()})
    return {resource: f"{amount}{'m' * (resource == 'cpu')}" for resource, amount in total.items() if amount}


def digest(*parts: str) -> str:
    """A label's value that is unique to these."""
    return hashlib.sha1("/".join(parts).encode(), usedforsecurity=False).hexdigest()
