"""What the watches have shown and the cache has yet to take, so that a comparison can see a little ahead."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass
from itertools import count, islice
from typing import Any

from scheduler.objects.meta import Kind
from scheduler.objects.pod_schema import POD, PodObject

DELAY_SECONDS = 2.0
MOMENT_SECONDS = 1.0
"""By which two Bindings, or the watches of two kinds, may overtake each other."""
_MOST_OVERTAKEN = 64


@dataclass(slots=True)
class Seen:
    """Of a Pod of the followed scheduler, until the cache has it bound."""

    turn: tuple[str, int]
    priority: int
    was_refused: bool = False
    nominated_node: str = ""
    """The last that it had."""

    def was_decided_before(self, other: Seen) -> bool:
        """As far as a queue by priority and arrival tells."""
        return (self.priority, self.was_refused) == (other.priority, other.was_refused) and self.turn < other.turn


@dataclass(slots=True, eq=False)
class Change:
    at: float
    kind: Kind[Any]
    uid: str = ""
    obj: Any = None
    """None for a deletion, and the error for what cannot be read."""
    raw: bytes = b""
    binds: Seen | None = None
    """It is the first to show a Pod on the node that the followed scheduler chose."""
    evicts: bool = False


class Journal:
    def __init__(self, scheduler: str) -> None:
        self._scheduler, self._serial = scheduler, count()
        self.changes: deque[Change] = deque()
        self.seen: dict[str, Seen] = {}
        self.bound: set[str] = set()
        self.evicted: set[str] = set()
        """These three are by UID, and ahead of the cache."""

    def add(self, change: Change) -> None:
        if change.kind is POD and isinstance(change.obj, PodObject):
            self._read(change, change.obj)
        elif change.kind is POD and change.obj is None:
            self.bound.discard(change.uid)
        self.changes.insert(len(self.changes) - self._overtakes(change), change)

    def pop(self) -> Change:
        change = self.changes.popleft()
        if change.kind is POD and (change.binds or change.obj is None):
            self.seen.pop(change.uid, None)
            if change.obj is None:
                self.evicted.discard(change.uid)
        return change

    def take_other_kinds(self, until: float) -> list[Change]:
        """Ahead of their turn: each kind has a watch of its own, and a Binding may outrun the Node that it needed."""
        early = [change for change in self.changes if change.kind is not POD and change.at <= until]
        if early:
            self.changes = deque(change for change in self.changes if change.kind is POD or change.at > until)
        return early

    def _read(self, change: Change, pod: PodObject) -> None:
        uid, spec, status = change.uid, pod.spec, pod.status
        if spec.node_name and uid not in self.evicted and self._is_evicted(pod):
            self.evicted.add(uid)
            change.evicts = True
        if spec.scheduler_name != self._scheduler or uid in self.bound:
            return
        scheduled = status.condition("PodScheduled")
        seen = self.seen.get(uid) or Seen((pod.metadata.creation_timestamp or "", next(self._serial)), spec.priority)
        if not spec.node_name:
            self.seen[uid] = seen
            seen.was_refused |= scheduled is not None and scheduled.reason == "Unschedulable"
            seen.nominated_node = status.nominated_node_name or seen.nominated_node
            return
        self.bound.add(uid)
        # One that is created on its node has no such condition at first, and a static Pod is owned by its Node.
        is_static = any(owner.kind == "Node" for owner in pod.metadata.owner_references or ())
        if uid in self.seen or (scheduled is not None and not is_static):
            change.binds = seen

    def _is_evicted(self, pod: PodObject) -> bool:
        for each in pod.status.conditions:
            if (each.type, each.status, each.reason) == ("DisruptionTarget", "True", "PreemptionByScheduler"):
                evictor, named, _ = each.message.partition(": ")
                return (evictor if named and " " not in evictor else pod.spec.scheduler_name) == self._scheduler
            if (each.type, each.reason) == ("Ready", "Evict") and pod.spec.scheduler_name == self._scheduler:
                return True  # Volcano's mark. It evicts only its own Pods.
        return False

    def _overtakes(self, change: Change) -> int:
        """Pods are decided one by one and bound side by side, so each Binding is put back behind those that it knew."""
        if change.binds is None:
            return 0
        places = 0
        for back, other in enumerate(islice(reversed(self.changes), _MOST_OVERTAKEN), 1):
            may_be_its_cause = other.kind is POD and (other.obj is None or other.uid == change.uid)
            if may_be_its_cause or other.at < change.at - MOMENT_SECONDS:
                break
            if other.binds is not None and change.binds.was_decided_before(other.binds):
                places = back
        return places
