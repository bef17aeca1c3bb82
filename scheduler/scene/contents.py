"""Loads objects into an engine, as an API server and its controllers would have left them."""

from __future__ import annotations

import gc
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from scheduler.engine.engine import Engine
from scheduler.objects.groups.ended import EndedPod
from scheduler.objects.kinds import NAMESPACE
from scheduler.objects.meta import Kind
from scheduler.objects.node import NODE, read_node
from scheduler.objects.pod import Pod, read_pod
from scheduler.objects.pod_schema import POD
from scheduler.scene.defaults import Admission, Obj, without_nulls
from scheduler.scene.gang_notes import OUTDATED_GROUP, GangNotes
from scheduler.scene.items import (
    KEPT_WHOLE,
    NOT_THE_ENGINES,
    REFERENCE_KINDS,
    applied_turn,
    is_workload,
    refuse_if_workload,
    turn,
    unreadable,
)
from scheduler.scene.manifests import Item
from scheduler.scene.new_claims import bind_at_once
from scheduler.scene.operators.expansion import expand, surroundings
from scheduler.scene.operators.kinds import OPERATORS
from scheduler.scene.operators.roles import MOST_ROLES
from scheduler.scene.watches import is_meant_for
from scheduler.scene.workloads import KINDS, Workload

_BOUND_KINDS = ("PersistentVolume", "PersistentVolumeClaim", "ResourceClaim")
# An object of the wrong shape shows as any of these while its defaults are applied.
_MALFORMED = (ValueError, TypeError, AttributeError, KeyError, RecursionError)


class _LeaseSpec(msgspec.Struct, rename="camel"):
    holder_identity: str = ""
    lease_duration_seconds: int = 0
    renew_time: str = ""


class Contents:
    """Raises InsightError."""

    def __init__(self, engine: Engine, note: Callable[[str], None]) -> None:
        self.engine, self.note = engine, note
        self.cluster = self.engine.cluster
        self.kinds = [*self.engine.kinds, *REFERENCE_KINDS, OUTDATED_GROUP]
        self.pending: dict[str, Pod] = {}
        self.finished: dict[str, Pod] = {}
        self.objects: defaultdict[str, list[Obj]] = defaultdict(list)
        """Of the reference kinds."""
        self._admission = Admission(self.objects.__getitem__)
        self._by_kind: dict[tuple[str, str], list[Kind[Any]]] = {}
        self._names: defaultdict[str, set[str]] = defaultdict(set)
        """By namespace, those of the Pods that were loaded and have not finished."""
        self._generated = Counter[str]()
        self._roles = 0
        self._makers: dict[tuple[str, str, str], str] = {}
        """By kind, namespace and name of what an operator makes, the kind of its job."""
        self._introduced: set[Workload] = set()
        self._gang_notes = GangNotes(self.engine.profiles, note)
        self._taken_volumes: set[str] = set()

    def load(self, items: Iterable[Item], namespace: str = "default", *, given: bool = False) -> list[Workload]:
        """With `given`, the items are what someone would apply, and the workloads among them are returned."""
        skipped, workloads = Counter[str](), list[Workload]()
        items = sorted(items, key=applied_turn if given else turn)
        is_alone = given and not any(map(is_workload, items))
        gc.disable()
        try:
            for item in items:
                try:
                    if given and is_workload(item):
                        workloads += self._workloads(item, namespace)
                    elif not self._take(item, namespace, given):
                        if given:
                            refuse_if_workload(item, is_alone)
                        skipped[item.kind] += 1
                except _MALFORMED as error:
                    raise unreadable(item, error) from None
        finally:
            gc.freeze()
            gc.enable()
        if skipped:
            self.note("skipped " + ", ".join(f"{count} {kind}" for kind, count in sorted(skipped.items())))
        for pod in () if given else (*self.cluster.pods.values(), *self.pending.values()):
            self._names[pod.namespace].add(pod.name)
        if not given:
            self._gang_notes.look_at((*self.pending.values(), *self.cluster.pods.values()))
        for name in self._names:
            self.ensure_namespace(name)
        return workloads

    def _workloads(self, item: Item, namespace: str) -> list[Workload]:
        obj = self._plain(item, namespace)
        if item.stored and item.kind == "Pod":  # The question is about its like, which has no node yet.
            obj.get("spec", {}).pop("nodeName", None)
        if not item.identity.name:  # Each object with a generateName gets a name of its own.
            self._generated[name := obj["metadata"]["name"]] += 1
            obj["metadata"]["name"] += str(self._generated[name]) if self._generated[name] > 1 else ""
        if (item.api_version, item.kind) not in OPERATORS:
            return [Workload(obj, item.where)]
        roles = self.roles_of(obj, item.where, self.note)
        self._roles += len(roles)
        if self._roles > MOST_ROLES:
            raise ValueError(f"with it the jobs have more roles and groups than the limit of {MOST_ROLES:,}")
        return roles

    def roles_of(self, job: Obj, where: Callable[[], str], note: Callable[[str], None]) -> list[Workload]:
        """Those of an operator's job, whose PodGroups and shared claims join the cluster."""
        roles, made = expand(job, where, surroundings(self.engine, self.objects, note))
        for obj in made:
            key = obj["kind"], obj["metadata"]["namespace"], obj["metadata"]["name"]
            if (maker := self._makers.setdefault(key, job["kind"])) != job["kind"]:
                raise ValueError(f"its {key[0]} {key[2]} would also be that of a {maker}; rename one of them")
            self._create(obj)
        return roles

    def _kinds_of(self, api_version: str, name: str) -> list[Kind[Any]]:
        if (api_version, name) not in self._by_kind:
            group = api_version.rpartition("/")[0]
            self._by_kind[api_version, name] = [
                kind for kind in self.kinds if kind.names(name) and kind.api_version.rpartition("/")[0] == group
            ]
        return self._by_kind[api_version, name]

    def _plain(self, item: Item, namespace: str) -> Obj:
        obj: Obj = item.decoded() | {"apiVersion": item.api_version, "kind": item.kind}
        meta = obj.setdefault("metadata", {})
        if not meta.setdefault("name", f"{meta['generateName']}new" if "generateName" in meta else ""):
            raise ValueError("it has no metadata.name")
        if not isinstance(meta["name"], str) or not isinstance(meta.get("namespace", ""), str):
            raise ValueError("its name and namespace must be text; put them in quotes")
        if item.kind == "Lease":
            msgspec.convert(obj.get("spec", {}), _LeaseSpec)
        if (
            item.kind in KINDS
            or is_workload(item)
            or any(kind.namespaced for kind in self._kinds_of(item.api_version, item.kind))
        ):
            meta["namespace"] = meta.get("namespace") or namespace
        elif not any(kind.kind == kind.plural for kind in self._kinds_of(item.api_version, item.kind)):
            meta.pop("namespace", None)
        return obj

    def _take(self, item: Item, namespace: str, given: bool) -> bool:
        if not item.api_version and any(kind.kind == item.kind for kind in self.kinds):
            raise ValueError("it has no apiVersion")
        if not (kinds := self._kinds_of(item.api_version, item.kind)):
            return False
        if OUTDATED_GROUP in kinds:
            self._gang_notes.outdated_group(self._plain(item, namespace)["metadata"]["name"])
        if item.kind in KEPT_WHOLE:
            self.objects[item.kind].insert(0, self._plain(item, namespace))
        if not item.stored or given:
            (self._create if given else self.add)(self._plain(item, namespace))
            return True
        try:
            self._apply(kinds, item.raw)
        except ValueError as error:
            if item.where() != "the cluster":
                raise
            self.note(f"a {item.kind} cannot be read in full: {error}")
            self.engine.unreadable(kinds[0], item.raw, error)
        return True

    def _create(self, obj: Obj) -> None:
        """As `add`, with what controllers then do. Applying a claim or volume that exists leaves it bound."""
        meta, kinds = obj["metadata"], self._kinds_of(obj["apiVersion"], obj["kind"])
        store = self.cluster.stores.get(kinds[0]) if kinds else None
        key = f"{meta['namespace']}/{meta['name']}" if "namespace" in meta else meta["name"]
        if store is None or (obj["kind"] in _BOUND_KINDS and store.get(key) is not None):
            return
        # What is applied is new, whatever its file says, unless it replaces an object.
        meta["creationTimestamp"] = (old := store.get(key)) and old.metadata.creation_timestamp
        if obj["kind"] == "PersistentVolumeClaim":
            self._admission.admit(obj)
            if volume := bind_at_once(obj, self.cluster, self.objects["StorageClass"], self._taken_volumes):
                self.note("new claims that bind at once are taken to get a volume that every node can reach")
                self.add(volume)
        self.add(obj)

    def add(self, obj: Obj) -> Pod | None:
        """An object that has not been through an API server. Returns it if it is a Pod."""
        meta = obj["metadata"]
        meta.setdefault("uid", f"{obj['kind']}/{meta.get('namespace', '')}/{meta['name']}")
        meta.pop("resourceVersion", None)
        self._admission.admit(obj)
        return self._apply(self._kinds_of(obj["apiVersion"], obj["kind"]), msgspec.json.encode(obj))

    def _apply(self, kinds: list[Kind[Any]], raw: bytes | msgspec.Raw) -> Pod | None:
        pod = None
        for kind in kinds:
            if not is_meant_for(kind, raw):
                continue
            if kind is POD:
                self._place(pod := self.engine.intake.resolved(read_pod(POD.decode(raw), raw, self.cluster.kept)))
            elif kind is NODE:
                obj = NODE.decode(raw)
                read_node(obj, raw)  # It raises where the engine would only log.
                self.engine.apply(kind, obj, raw)
            elif kind not in NOT_THE_ENGINES and (kind.schema is not EndedPod or (pod and pod.uid in self.finished)):
                self.engine.apply(kind, kind.decode(raw), raw)
        return pod

    def _place(self, pod: Pod) -> None:
        if pod.phase in ("Succeeded", "Failed"):
            self.finished[pod.uid] = pod
        elif pod.node_name:
            self.cluster.set_pod(pod)
        else:
            self.pending[pod.uid] = pod

    def ensure_namespace(self, name: str) -> None:
        if NAMESPACE in self.cluster.stores and self.cluster.stores[NAMESPACE].get(name) is None:
            self.add({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})

    def existing(self, workload: Workload) -> set[int]:
        """The indexes of those of its Pods that have fixed names and are there already."""
        return workload.among(self._names.get(workload.namespace, ()))

    def replica(self, workload: Workload, index: int, node_name: str = "") -> Pod:
        """A new pending Pod, with its owner and claims in the cluster."""
        try:
            if workload.owner is not None and workload not in self._introduced:
                self._introduced.add(workload)
                self.add(without_nulls(workload.owner))
            self.ensure_namespace(workload.namespace)
            *claims, obj = workload.replica(index, self.objects["ResourceClaimTemplate"], node_name)
            for claim in claims:
                self._create(claim)
            pod = self.add(obj)
        except _MALFORMED as error:
            raise unreadable(workload, error) from None
        assert pod is not None
        self._gang_notes.look_at([pod])
        return pod
