"""Other schedulers' controllers that write the statuses which Berth writes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import msgspec

from scheduler.batch.gangs import gangs_of
from scheduler.batch.quotas import quotas_of
from scheduler.batch.volcano import volcano_of
from scheduler.insight.doctor_finding import Finding
from scheduler.insight.progress import Lease, leases_of
from scheduler.insight.text import age, some_of
from scheduler.objects.groups.scheduler_plugins import POD_GROUP
from scheduler.objects.groups.volcano import VOLCANO_GROUP, VOLCANO_QUEUE
from scheduler.objects.meta import Kind, Struct, seconds_of
from scheduler.objects.quotas import ELASTIC_QUOTA
from scheduler.scene.manifests import Item
from scheduler.scene.scene import Scene

_OWN_MANAGER = "kopf"
_LATELY_SECONDS = 600
"""As long as the daemon takes a dispute to last. An entry in managedFields outlives its writer."""
_WRITTEN = {
    POD_GROUP: {"f:phase", "f:running", "f:succeeded", "f:failed"},
    ELASTIC_QUOTA: {"f:used"},
    VOLCANO_GROUP: {"f:phase", "f:running", "f:succeeded", "f:failed"},
    VOLCANO_QUEUE: {"f:allocated"},
}


class _Rival(NamedTuple):
    name: str
    kinds: tuple[Kind[Any], ...]
    image: str
    lease: str
    is_its_write: Callable[[_Entry], bool]
    fix: str


_RIVALS = (
    _Rival(
        "Another controller",
        (POD_GROUP, ELASTIC_QUOTA),
        "scheduler-plugins/controller",
        "sched-plugins-controllers",
        lambda entry: entry.subresource == "status" and not entry.manager.startswith((_OWN_MANAGER, "kubectl")),
        "Stop it, or set writeStatus: false in the args of Coscheduling and CapacityScheduling. "
        "If you have, give doctor that --config.",
    ),
    # Volcano's controllers and operators write these objects too, and are meant to.
    _Rival(
        "Volcano's scheduler",
        (VOLCANO_GROUP, VOLCANO_QUEUE),
        "vc-scheduler",
        "volcano",
        lambda entry: entry.manager == "vc-scheduler",
        "Scale it to 0 and keep Volcano's controllers, or turn off replaceVolcano.",
    ),
)


class _Entry(Struct):
    manager: str = ""
    subresource: str = ""
    time: str | None = None
    fields_v1: dict[str, dict[str, Any]] = msgspec.field(default_factory=dict)


class _Metadata(Struct):
    name: str = ""
    namespace: str = ""
    managed_fields: tuple[_Entry, ...] | None = None


class _Managed(Struct):
    metadata: _Metadata = msgspec.field(default_factory=_Metadata)


def rival_writers(scene: Scene, items: Iterable[Item], now: float) -> Iterator[Finding]:
    """Only while Berth runs, and only over kinds that it writes and that have objects."""
    kinds = {(kind.api_version, kind.kind): kind for kind in _written_kinds(scene)}
    writes = [(kind, *write) for i in items if (kind := kinds.get((i.api_version, i.kind))) for write in _writes(i)]
    lately = [(kind, name, entry) for kind, name, entry in writes if now - seconds_of(entry.time) < _LATELY_SECONDS]
    if not (_berth_runs(scene, now) or any(entry.manager == _OWN_MANAGER for _, _, entry in lately)):
        return
    for rival in _RIVALS:
        if not (contested := [kind for kind in rival.kinds if kind in kinds.values()]):
            continue
        by_manager = defaultdict[str, dict[str, float]](dict)
        for kind, name, entry in lately:
            if kind in contested and rival.is_its_write(entry) and _WRITTEN[kind] & entry.fields_v1["f:status"].keys():
                by_manager[entry.manager][name] = seconds_of(entry.time)
        signs = [
            f"{manager} wrote to {some_of(list(times), 3)} {age(now - max(times.values()))} ago"
            for manager, times in by_manager.items()
        ]
        running = list(_running(scene, rival, now))
        if signs or running:
            signs += [f"{name} is that of {rival.image}" for name in running[:3]]
            what = " and ".join(f"{kind.kind}s" for kind in contested)
            text = f"{rival.name} writes the status of {what}, as Berth does: {'; '.join(signs)}."
            objects = [*running, *dict.fromkeys(name for times in by_manager.values() for name in times)]
            yield Finding("rival-controller", "problem", text, rival.fix, objects)


def _written_kinds(scene: Scene) -> Iterator[Kind[Any]]:
    cluster = scene.cluster
    gangs, quotas, volcano = gangs_of(cluster), quotas_of(cluster), volcano_of(cluster)
    is_written: dict[Kind[Any], object] = {
        POD_GROUP: gangs and gangs.writes_status,
        ELASTIC_QUOTA: quotas and quotas.writes_status,
        VOLCANO_GROUP: volcano,
        VOLCANO_QUEUE: volcano and quotas,
    }
    return (kind for kind, written in is_written.items() if written and cluster.stores[kind].by_key)


def _writes(item: Item) -> Iterator[tuple[str, _Entry]]:
    """To its status, each with the object's name."""
    try:
        meta = msgspec.json.decode(item.raw, type=_Managed).metadata
    except msgspec.ValidationError:  # No API server wrote such managedFields, so they show nothing.
        return
    name = "/".join(filter(None, (item.kind, meta.namespace, meta.name)))
    yield from ((name, entry) for entry in meta.managed_fields or () if "f:status" in entry.fields_v1)


def is_held(lease: Lease, now: float) -> bool:
    return bool(lease.holder) and now <= lease.renewed + lease.seconds


def _berth_runs(scene: Scene, now: float) -> bool:
    own = scene.engine.profiles.keys() - (() if scene.setup.config else ("default-scheduler",))
    return any(is_held(lease, now) for name in own for lease in leases_of(scene, name)) or any(
        pod.labels.get("app.kubernetes.io/name") == "berth" for pod in scene.cluster.pods.values()
    )


def _running(scene: Scene, rival: _Rival, now: float) -> Iterator[str]:
    """Its Pods and its Lease."""
    for pod in scene.cluster.pods.values():
        if not pod.terminating and pod.phase != "Pending" and any(_is_of(image, rival) for image in pod.images):
            yield f"Pod/{pod.key}"
    if rival.lease != scene.config.leader_election.resource_name:
        # A profile of Berth may have that name, and then Berth's own Lease is among these.
        leases = (each for each in leases_of(scene, rival.lease) if each.key.endswith(f"/{rival.lease}"))
        yield from (f"Lease/{each.key}" for each in leases if is_held(each, now))


def _is_of(image: str, rival: _Rival) -> bool:
    """Under any registry, tag and digest."""
    return f"/{rival.image}:" in f"/{image.replace('@', ':')}:"
