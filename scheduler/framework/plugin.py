"""The extension points. A plugin overrides those that it extends; those from Permit on may await, and fetch."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, Flag, auto
from typing import Any, ClassVar, NamedTuple

from scheduler.cache.arrays import Ints
from scheduler.framework import spec
from scheduler.framework.context import Context
from scheduler.framework.diagnosis import Diagnosis
from scheduler.framework.nodes import Nodes
from scheduler.framework.spec import Point
from scheduler.framework.state import CycleState
from scheduler.framework.status import Rejections, Status
from scheduler.framework.unit import Unit
from scheduler.objects.meta import Kind
from scheduler.objects.node import NODE
from scheduler.objects.pod import Pod
from scheduler.objects.pod_schema import POD

Answer = Status | Awaitable[Status | None] | None

METHODS = {
    Point.PRE_ENQUEUE: "pre_enqueue",
    Point.QUEUE_SORT: "sort_key",
    Point.PRE_FILTER: "pre_filter",
    Point.FILTER: "filter",
    Point.POST_FILTER: "post_filter",
    Point.PRE_SCORE: "pre_score",
    Point.SCORE: "score",
    Point.RESERVE: "reserve",
    Point.PERMIT: "permit",
    Point.PRE_BIND: "pre_bind",
    Point.BIND: "bind",
    Point.POST_BIND: "post_bind",
}


class Action(Flag):
    ADD = auto()
    UPDATE = auto()
    DELETE = auto()
    ANY = ADD | UPDATE | DELETE

    __hash__ = object.__hash__  # Each value is one object, and Enum's own is a Python call for every event.


class Reads(Enum):
    """All that a Filter and its hints look at. The less that is, the more can be worked out without calling it."""

    NODE = auto()
    """The Node and the Pod's `node_needs`, so that no placement or eviction mends what it rejects."""
    AMOUNTS = auto()
    """Whether the node has the Pod's `checked_needs` free."""
    ANYTHING = auto()


class Hint(NamedTuple):
    """A change after which a Pod that this plugin rejected is worth another try.

    `test(pod, old, new)` runs after the cache has taken the change, once for all waiting Pods of one shape. For NODE
    it gets Nodes; for POD, Pods that are bound or assumed, where a forgotten Pod and a cleared nomination are a
    DELETE; for other kinds, objects of the kind's schema. A new node, and a change to the Pod itself, always wake it.
    """

    kind: Kind[Any]
    on: Action = Action.ANY
    test: Callable[[Pod, Any, Any], bool] | None = None
    while_true: bool = False
    """The test judges the cluster as it is, so Pods are woken one by one, in their order, for as long as it holds."""
    is_about_room: bool = False
    """Of POD: only the amounts that the Pod has freed on its node can help."""
    only_if: Callable[[Any, Any], bool] | None = None
    """`only_if(old, new)` runs once for a change, however many wait, and spares them all the test where it is false."""


DEFAULT_HINTS = (Hint(NODE), Hint(POD, Action.UPDATE | Action.DELETE))


@dataclass(frozen=True)
class Plan:
    """What PostFilter proposes. It writes nothing itself."""

    status: Status
    """Success ends PostFilter. Otherwise its message joins the Pod's."""
    nominate: str | None = None
    """A node's name; empty to clear the Pod's nomination; None to leave that as it is."""
    victims: tuple[Pod, ...] = ()
    writes: Sequence[Callable[[], Awaitable[None]]] = ()
    """Any other writes, such as freeing a claim."""
    blockers: frozenset[str] = frozenset()
    """Plugins that stood in the plan's way, so that their hints wake the Pod too."""


class Plugin:
    """One instance for each profile that enables it."""

    name: ClassVar[str]
    """The name of the class, unless it is set."""
    Args: ClassVar[type[spec.Args] | None] = None
    points: ClassVar[frozenset[Point]] = frozenset()
    """Those whose methods it overrides, and any that the class lists because upstream's configs name it there."""
    guarded: ClassVar[bool] = False
    """Its calls go through `GuardedHook`, which kube-scheduler's own plugins are spared for speed."""
    filter_reads: ClassVar[Reads] = Reads.ANYTHING
    _admits_by_amounts: ClassVar[bool] = False
    """Its `admit` answers alike for gangs of one `Prospect.likeness`, so that one of them can be asked for all."""
    background_informs: ClassVar[bool] = True
    """False if no decision depends on its `background`, so that a what-if need not say that it is left out."""

    def __init_subclass__(cls) -> None:
        cls.name = cls.__dict__.get("name", cls.__name__)
        cls.points = cls.points | {point for point, method in METHODS.items() if cls.overrides(method)}
        if cls.overrides("unreserve") or cls.overrides("choose"):
            cls.points |= {Point.RESERVE}
        if any(map(cls.overrides, ("fetch", "admit", "may_evict", "may_evict_all", "due", "next_unit"))):
            cls.points |= {Point.PRE_FILTER}
        if cls.overrides("order"):
            cls.points |= {Point.QUEUE_SORT}
        if "admit" in cls.__dict__:
            cls._admits_by_amounts = cls.__dict__.get("_admits_by_amounts", False)

    @classmethod
    def overrides(cls, method: str) -> bool:
        return getattr(cls, method) is not getattr(Plugin, method)

    def __init__(self, args: Any, context: Context) -> None:
        """The place to ask `context.cluster` for stores and ledgers, and to declare what its `kept` must keep."""
        self.args, self.context, self.cluster = args, context, context.cluster

    def hints(self) -> Iterable[Hint]:
        return DEFAULT_HINTS

    async def background(self) -> None:
        """Runs for as long as this process leads, and is started again if it raises."""
        raise NotImplementedError

    def pre_enqueue(self, pod: Pod) -> Status | None:
        """A rejection keeps the Pod gated, with no condition or Event, until it changes or a hint wakes it."""
        raise NotImplementedError

    def sort_key(self, pod: Pod, queued_at: float) -> tuple[Any, ...]:
        """The Pod with the smallest tuple of numbers goes first. Read when the Pod is queued."""
        raise NotImplementedError

    def order(self, unit: Unit) -> tuple[Any, ...]:
        """In place of `sort_key`, which for a gang is asked about its member of the highest priority."""
        raise NotImplementedError

    def due(self, unit: Unit) -> float:
        """The wall time that stands for its arrival when the queue is sorted."""
        raise NotImplementedError

    def next_unit(self, units: list[Unit]) -> Unit:
        """Which goes next, of the first of each team at the priority whose turn it is. They come in order."""
        raise NotImplementedError

    def admit(self, unit: Unit) -> Status | None:
        """Judges the whole minimum before any member is tried. It may reject it, or give `Status.guaranteed`."""
        raise NotImplementedError

    def may_evict(self, unit: Unit, pods: list[Pod], lacking: Sequence[str] | None) -> list[Pod]:
        """Those of a node's `pods` that the Unit may take. They come in the order in which they would be taken.

        `lacking` are the resources that the node is short of. It is None for the rest of a victim's gang.
        """
        raise NotImplementedError

    def may_evict_all(self, unit: Unit, victims: list[Pod]) -> bool:
        """Has the last word on a whole set of victims, who still count as running."""
        raise NotImplementedError

    async def fetch(self, pod: Pod) -> Any:
        """Before each attempt, with the Pod set aside so that others go on. The result is `state[self]`."""
        raise NotImplementedError

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        """Once for a Pod. It may reject it, narrow the nodes with `Status.only`, or skip this plugin's Filter."""
        raise NotImplementedError

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections | None:
        """Answers for each of `nodes`; None if all pass. It is called for what-ifs too, so it must change nothing."""
        raise NotImplementedError

    def checked_needs(self, pod: Pod) -> list[tuple[str, int]]:
        """What its Filter demands that a node has free."""
        return []

    def describe(self, state: CycleState, pod: Pod, row: int, reason: str) -> str:
        """The names and amounts behind one reason that Filter gave for a row. Only `explain` calls this."""
        return ""

    def post_filter(self, state: CycleState, pod: Pod, diagnosis: Diagnosis) -> Plan | None:
        """Only when no node passed. It proposes a Plan, and writes nothing."""
        raise NotImplementedError

    def pre_score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status | None:
        """Once, with the nodes that passed, and only if there are several. It may skip this plugin's Score."""
        raise NotImplementedError

    def score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints | int:
        """For each of `nodes`, or one number for all. From 0 to 100, unless `normalize_score` brings it there."""
        raise NotImplementedError

    def normalize_score(self, state: CycleState, pod: Pod, scores: Ints) -> Ints | int:
        """Brings the scores of all nodes to between 0 and 100. It must not write to `scores`."""
        return scores

    def choose(self, state: CycleState, pod: Pod, row: int) -> Any:
        """What the Pod takes on the winning row, such as volumes, or None. It has no effect, and runs in trials too.

        The choice travels with the assumed Pod as `pod.choices[name]`, where a ledger counts it and PreBind writes it.
        """
        return None

    def binding_annotations(self, state: CycleState, pod: Pod, node_name: str) -> dict[str, str] | None:
        """For the Binding, from which the API server copies them to the Pod. It has no effect, and runs in trials."""
        return None

    def reserve(self, state: CycleState, pod: Pod, node_name: str) -> Status | None:
        """For effects outside the cache. The Pod is assumed by now. Never runs in a what-if."""
        return None

    def unreserve(self, state: CycleState, pod: Pod, node_name: str) -> None:
        """After any failure from Reserve on, in reverse order. It may be called without Reserve."""

    def permit(self, state: CycleState, pod: Pod, node_name: str) -> Answer:
        """Allow, reject, or `Status.wait` until someone allows or rejects the WaitingPod. It holds its room."""
        raise NotImplementedError

    def pre_bind_pre_flight(self, state: CycleState, pod: Pod, node_name: str) -> Status | None:
        """Skip if PreBind has nothing to do for this Pod. A reason in a success says what PreBind will wait for."""
        return None

    def pre_bind(self, state: CycleState, pod: Pod, node_name: str) -> Answer:
        """Writes what must be in place before the Binding, and waits for it. Cancelled if the Pod is deleted."""
        raise NotImplementedError

    def bind(self, state: CycleState, pod: Pod, node_name: str) -> Answer:
        """Skip leaves it to the next plugin. A failure must be definite, since it gives the Pod's room away."""
        raise NotImplementedError

    def post_bind(self, state: CycleState, pod: Pod, node_name: str) -> Awaitable[None] | None:
        """Only after a Binding has succeeded."""
        raise NotImplementedError
