"""Refuses the mistakes in what people write, which would otherwise give a false answer.

What someone would apply is held to all that is checked. A snapshot may come from a newer server or be a sketch, so
what has been stored is taken as it is, and the rest is refused only for what misleads.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from scheduler.formats.yaml_text import MAX_DEPTH
from scheduler.scene.api_fields import kind_meant, mistakes_in, type_of
from scheduler.scene.api_rules import NO_LIMIT
from scheduler.scene.defaults import Obj
from scheduler.scene.manifests import InsightError, Item
from scheduler.scene.mistakes import Harm, Mistake
from scheduler.scene.operators.kinds import OPERATORS
from scheduler.scene.workloads import KINDS

MOST_SHOWN = 10
_WITHOUT_NAMESPACE = frozenset(
    {"ClusterTrainingRuntime", "CSIDriver", "CSINode", "DeviceClass", "DeviceTaintRule", "Namespace", "Node"}
    | {
        "PersistentVolume",
        "PriorityClass",
        "Queue",
        "ResourceSlice",
        "RuntimeClass",
        "StorageClass",
        "VolumeAttachment",
    }
)
_UNKNOWN = (Harm.UNKNOWN, Harm.OPERATORS_OWN)
_Note = Callable[[str], None]


def vet_applied(items: Sequence[Item], namespace: str, cluster_limits: Sequence[Obj], note: _Note) -> None:
    """`cluster_limits` are the LimitRanges that exist already. Raises InsightError."""
    ranges = [*cluster_limits, *(_plain(item) for item in items if _type(item) == "v1 LimitRange")]

    def is_refused(item: Item, mistake: Mistake) -> bool:
        if mistake.text == NO_LIMIT:
            return not _has_default_limit(ranges, str(mistake.keys[-1]))
        # Volcano adds fields in its own time, and a newer server adds them to what it has stored.
        may_be_newer = item.stored or item.api_version.startswith("scheduling.volcano.sh/")
        return mistake.harm not in (_UNKNOWN if may_be_newer else [Harm.OPERATORS_OWN])

    _refuse(_refusals(items, is_refused, note))
    _refuse(
        _named_twice(earlier, later)
        for earlier, later in _namesakes(items, namespace)
        # Charts repeat a Namespace or a class, which is harmless. A workload would be counted twice.
        if later.kind in KINDS or (later.api_version, later.kind) in OPERATORS or _plain(earlier) != _plain(later)
    )


def vet_written(items: Sequence[Item], note: _Note) -> None:
    """Those of a snapshot or a history that have not been stored. Raises InsightError."""
    written = [item for item in items if not item.stored]
    _refuse(_refusals(written, lambda item, mistake: mistake.harm is Harm.MISLEADS, note))


def vetted_snapshot(items: list[Item], note: _Note) -> list[Item]:
    """Without the objects that a later file replaces, which is how one asks what a change would do."""
    vet_written(items, note)
    _refuse(_shared_uids(items))
    if all(item.stored for item in items):
        return items
    pairs = [pair for pair in _namesakes(items, "default") if not (pair[0].stored and pair[1].stored)]
    _refuse(
        _named_twice(earlier, later)
        for earlier, later in pairs
        if earlier.file == later.file and (later.kind in ("Pod", "Node") or _plain(earlier) != _plain(later))
    )
    across = [(earlier, later) for earlier, later in pairs if earlier.file != later.file]
    for earlier, later in across[:MOST_SHOWN]:
        note(f"{later.where()}: {_title(later)} replaces that of {earlier.file}")
    replaced = {id(earlier) for earlier, _ in across}
    return [item for item in items if id(item) not in replaced]


def _refuse(refusals: Iterator[str]) -> None:
    if lines := list(islice(refusals, MOST_SHOWN + 1)):
        raise InsightError(*lines[:MOST_SHOWN], *(["and there are more"] if lines[MOST_SHOWN:] else ()))


def _refusals(items: Sequence[Item], is_refused: Callable[[Item, Mistake], bool], note: _Note) -> Iterator[str]:
    noted: set[str | int] = set()
    for item in items:
        for mistake in _mistakes(item):
            if is_refused(item, mistake):
                yield _described(item, mistake)
            elif mistake.harm in _UNKNOWN and mistake.keys[-1] not in noted and len(noted) < MOST_SHOWN:
                noted.add(mistake.keys[-1])
                note(_described(item, mistake._replace(text="is ignored, since Berth knows no such field")))


def _mistakes(item: Item) -> list[Mistake]:
    if type_name := _type(item):
        return mistakes_in(_plain(item), type_name)
    meant = kind_meant(item.api_version, item.kind)
    return [Mistake(("kind",), f"{item.api_version} has no such kind; did you mean {meant}?")] if meant else []


def _type(item: Item) -> str | None:
    return type_of(item.api_version, item.kind)


def _plain(item: Item) -> Obj:
    try:
        return item.decoded()
    except RecursionError:
        raise InsightError(f"{item.where()}: it is nested deeper than the limit of {MAX_DEPTH} levels") from None
    except ValueError as error:
        raise InsightError(f"{item.where()}: {_title(item)} cannot be read: {error}") from None


def _has_default_limit(ranges: Sequence[Obj], resource: str) -> bool:
    """A LimitRange of the wrong shape has none, and is refused in its turn."""
    for each in ranges:
        match each:
            case {"spec": {"limits": list(limits)}}:
                given = (limit.get(field) for limit in limits if type(limit) is dict for field in ("default", "max"))
                if any(type(amounts) is dict and resource in amounts for amounts in given):
                    return True
    return False


def _namesakes(items: Sequence[Item], namespace: str) -> Iterator[tuple[Item, Item]]:
    latest: dict[tuple[str, ...], Item] = {}
    for item in items:
        if item.identity.name and _type(item):
            scope = "" if item.kind in _WITHOUT_NAMESPACE else str(item.identity.namespace or namespace)
            key = item.api_version.rpartition("/")[0], item.kind, scope, str(item.identity.name)
            if key in latest:
                yield latest[key], item
            latest[key] = item


def _shared_uids(items: Sequence[Item]) -> Iterator[str]:
    """As when an object of a snapshot is copied and renamed. The cache would take the two for one."""
    first: dict[tuple[str, str], Item] = {}
    for item in items:
        if item.kind in ("Pod", "Node") and item.identity.uid:
            other = first.setdefault((item.kind, str(item.identity.uid)), item)
            if other.identity.name != item.identity.name:
                yield _described(item, Mistake(("metadata", "uid"), f"{_title(other)} has it too; leave it out"))


def _named_twice(earlier: Item, later: Item) -> str:
    return _described(later, Mistake(("metadata", "name"), f"the {earlier.kind} at {earlier.where()} has it too"))


def _title(item: Item) -> str:
    name = "/".join(str(part)[:253] for part in (item.identity.namespace, item.identity.name) if part not in (None, ""))
    return f"{item.kind} {name}".rstrip()


def _described(item: Item, mistake: Mistake) -> str:
    return f"{item.where(*mistake.keys)}: {_title(item)}: {mistake.field}: {mistake.text[:500]}"
