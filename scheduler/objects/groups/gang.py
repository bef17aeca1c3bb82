"""A PodGroup as the scheduler knows it, and what an API must supply to have its PodGroups served."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, ClassVar, NamedTuple

import msgspec

from scheduler.formats.names import qualified_name_problem
from scheduler.objects.meta import Object, seconds_of

TOPOLOGY_ANNOTATION, PREFERRED_ANNOTATION = "berth/topology-key", "berth/preferred-topology"
MAX_RUNTIME_ANNOTATION = "berth/max-runtime"
MOST_LEVELS = 8
HIGHEST_USER_PRIORITY = 1_000_000_000
Status = dict[str, Any]


class Disruption(Enum):
    """Whom the eviction of one member takes along."""

    BELOW_MINIMUM = auto()
    NOBODY = auto()
    ALL = auto()


class Topology(NamedTuple):
    """Node labels, the widest first. A domain is a whole path of their values, since racks' names repeat."""

    required: tuple[str, ...] = ()
    """The last is the topology key."""
    preferred: tuple[str, ...] = ()
    """Those within it."""


@dataclass(frozen=True)
class Gang:
    key: str
    exists: bool = False
    created: float = 0.0
    """Seconds since the epoch, or 0 for one that has not been through an API server."""
    min_member: int = 1
    min_tasks: dict[str, int] = field(default_factory=dict)
    """By task, how many of the minimum must have it."""
    min_resources: dict[str, int] = field(default_factory=dict)
    topology_key: str = ""
    preferred_topology: tuple[str, ...] | None = None
    """Node labels, the widest first. None leaves them to the profile."""
    timeout_seconds: int = 0
    max_runtime: str = ""
    """As it is written."""
    disruption: Disruption = Disruption.BELOW_MINIMUM
    queue: str = ""
    priority: int | None = None
    """In place of its members' own, as `priority_class` is."""
    priority_class: str = ""
    may_preempt: bool = True
    problems: tuple[str, ...] = ()
    """What is ignored of it, and why."""

    def topology(self, default_levels: Sequence[str]) -> Topology:
        levels, key = (
            tuple(default_levels if self.preferred_topology is None else self.preferred_topology),
            self.topology_key,
        )
        if key in levels:
            return Topology(levels[: levels.index(key) + 1], levels[levels.index(key) + 1 :])
        return Topology((key,) if key else (), levels)

    @property
    def survives_losses(self) -> bool:
        """Its members go on working below its minimum."""
        return self.disruption is Disruption.NOBODY


class Standing(NamedTuple):
    """All that a PodGroup's status is made from."""

    phases: Counter[str]
    has_minimum: bool
    """It is bound, or has succeeded."""
    reason: str
    message: str
    """What a pending member has been told, if any has."""
    was_preempted: bool
    obstacle: str
    """Why it could not start even on an empty cluster, if its Queue shows that."""
    now: str


class Group(Object):
    status: dict[str, Any] = msgspec.field(default_factory=dict)
    is_shared: ClassVar[bool] = False
    """Other schedulers serve this API too, so only the PodGroups of Berth's own Pods are written to."""

    def gang(self) -> Gang:
        raise NotImplementedError

    def wanted_status(self, standing: Standing) -> Status:
        """The fields of its status that are the scheduler's to write."""
        raise NotImplementedError

    def _gang(self, problems: Collection[str] = (), topology_key: str = "", **terms: Any) -> Gang:
        """With Berth's annotations, which every API has."""
        notes, levels = self.metadata.annotations, None
        if (text := notes.get(PREFERRED_ANNOTATION)) is not None:
            levels = tuple(filter(None, map(str.strip, text.split(","))))
            if problem := levels_problem(levels):
                levels, problems = None, [*problems, f"{PREFERRED_ANNOTATION} is ignored: {problem}"]
        if topology_key and notes.get(TOPOLOGY_ANNOTATION, topology_key) != topology_key:
            problems = [*problems, f"{TOPOLOGY_ANNOTATION} is ignored: the spec has a topology key"]
        return Gang(
            key=self.key,
            exists=True,
            created=seconds_of(self.metadata.creation_timestamp),
            topology_key=topology_key or notes.get(TOPOLOGY_ANNOTATION, ""),
            preferred_topology=levels,
            max_runtime=notes.get(MAX_RUNTIME_ANNOTATION, ""),
            problems=tuple(problems),
            **terms,
        )

    def _conditions(self, now: str, *wanted: Status, dropped: Collection[str] = ()) -> list[Status]:
        """Those that it has, with these in place of any of their types."""
        known: dict[str, Status] = {each.get("type"): each for each in self.status.get("conditions") or ()}
        for each in wanted:
            old = known.get(each["type"], {})
            since = old.get("lastTransitionTime") if old.get("status") == each["status"] else None
            known[each["type"]] = each | {"lastTransitionTime": since or now}
        return [each for name, each in known.items() if name not in dropped]


def levels_problem(levels: Collection[str]) -> str:
    if len(levels) > MOST_LEVELS:
        return f"there may be {MOST_LEVELS} levels"
    if len(set(levels)) < len(levels):
        return "a label is listed twice"
    return next(filter(None, (qualified_name_problem(key[:400]) for key in levels)), "")


def ignored_fields(spec: Mapping[str, Any], served: Collection[str], advice: Mapping[str, str]) -> Iterator[str]:
    """Also of those that are newer than Berth."""
    for name, value in spec.items():
        if value and name not in served:
            yield f"spec.{name} is ignored{f': {advice[name]}' if name in advice else ''}"
