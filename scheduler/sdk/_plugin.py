"""The base of a plugin that is not one of kube-scheduler's own."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, ClassVar, Literal

import msgspec
import numpy as np

from scheduler.actions.disruption_budgets import Budgets
from scheduler.batch.gangs import Gangs
from scheduler.batch.moves import Moves
from scheduler.batch.promises import Promises
from scheduler.batch.quotas import Quotas
from scheduler.batch.reservations import Reservations
from scheduler.batch.teams import Teams
from scheduler.batch.volcano import Volcano
from scheduler.cache.arrays import Mask, Rows
from scheduler.cache.store import Store
from scheduler.cache.tally import AmountsOf, Tally
from scheduler.formats.durations import parse_duration
from scheduler.framework import plugin, spec
from scheduler.framework.context import Api, Context, Gathering, Moving, Reserving
from scheduler.framework.guard import Call, current_call
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Hint
from scheduler.framework.state import CycleState
from scheduler.framework.status import Rejections, Status
from scheduler.framework.unit import Unit
from scheduler.framework.waiting import WaitingPod
from scheduler.objects.groups.gang import levels_problem
from scheduler.objects.meta import Kind, Object
from scheduler.objects.node import NODE
from scheduler.objects.pod import Pod
from scheduler.objects.pod_schema import POD
from scheduler.sdk._each_node import Node
from scheduler.sdk._node_rules import answers_of, rejections

_IN_THE_CYCLE = (
    *("setup", "hints", "pre_enqueue", "sort_key", "pre_filter", "filter", "filter_node", "post_filter", "pre_score"),
    *("score", "score_node", "normalize_score", "reserve", "unreserve", "pre_bind_pre_flight", "describe_node"),
    "binding_annotations",
)
_POLICY_HOOKS = ("order", "due", "next_unit", "admit", "may_evict", "may_evict_all")
"""Such a method is a hook only if it takes Units, since a plugin may have a helper of its own by that name."""
_BY_LETTERS = {name.replace("_", ""): name for name in (*_IN_THE_CYCLE, *_POLICY_HOOKS, *plugin.METHODS.values())}


def _looks_like(function: object, hook: str) -> bool:
    subjects = {"unit", "units"} if hook in _POLICY_HOOKS else {"pod"}
    return inspect.isfunction(function) and not subjects.isdisjoint(inspect.signature(function).parameters)


class _ByKeyword(msgspec.StructMeta):
    """msgspec does not inherit this, and without it a required field could not follow one with a default."""

    def __new__(mcs, name: str, bases: tuple[type, ...], namespace: dict[str, Any], **options: Any) -> Any:
        options["kw_only"] = True
        return super().__new__(mcs, name, bases, namespace, **options)


class Args(spec.Args, metaclass=_ByKeyword):
    """A plugin's `args`, as typed fields: snake_case here and camelCase in the file. Every plugin has these two."""

    timeout: str = "5s"
    """For each call of a hook."""
    failure_policy: Literal["Fail", "Ignore"] = "Fail"
    """After a failure the Pod stays Pending and is retried, or goes on without this hook."""

    def __post_init__(self) -> None:
        if self.timeout_seconds <= 0:
            raise ValueError(f"timeout must be more than 0s, not {self.timeout}")

    def duration_problems(self, *fields: str) -> Iterator[tuple[str, str]]:
        """For `problems`, of fields that must each be a duration of 0s or more."""
        for field in fields:
            name = self.__struct_encode_fields__[self.__struct_fields__.index(field)]
            try:
                if parse_duration(getattr(self, field)) < 0:
                    yield name, "must be 0s or more"
            except ValueError as error:
                yield name, str(error)

    def levels_problems(self, field: str) -> Iterator[tuple[str, str]]:
        """For `problems`, of a field that lists the node labels of a topology."""
        if problem := levels_problem(getattr(self, field)):
            yield self.__struct_encode_fields__[self.__struct_fields__.index(field)], problem

    @property
    def timeout_seconds(self) -> float:
        return parse_duration(self.timeout)


class Resource(Object):
    """A watched object. `metadata` has name, namespace, labels and annotations; the rest is plain JSON or None."""

    spec: Any = None
    status: Any = None
    data: Any = None


class Plugin(plugin.Plugin):
    """Override the extension points that you need. There is one instance for each profile that enables it."""

    Args: ClassVar[type[Any]] = Args
    args: Any
    pod_annotations: ClassVar[Iterable[str]] = ()
    """The keys that it reads of `pod.annotations`. Berth keeps no others, which keeps a large cluster small."""
    pod_fields: ClassVar[Iterable[str]] = ()
    """The dotted paths that it reads of `pod.fields`, such as `spec.serviceAccountName`."""
    node_annotations: ClassVar[Iterable[str]] = ()
    node_fields: ClassVar[Iterable[str]] = ()
    same_for_like_pods: ClassVar[bool] = False
    """`filter_node` and `score_node` then run once for all replicas, until `wake` or a change to a node or watch."""
    guarded = True
    _wakes = 0

    def __init_subclass__(cls) -> None:
        for whole, adapter in (("filter", _filter_each), ("score", _score_each)):
            if f"{whole}_node" in vars(cls):
                if whole in vars(cls):
                    raise TypeError(f"{cls.__name__} has both {whole} and {whole}_node; keep one")
                setattr(cls, whole, adapter)
        for name, value in vars(cls).items():
            meant = _BY_LETTERS.get(name.replace("_", "").lower().removesuffix("s"), name)
            if meant != name and name[0] != "_" and _looks_like(value, meant):
                raise TypeError(f"{cls.__name__}.{name} would never be called; did you mean {meant}?")
        for method in (*_IN_THE_CYCLE, *filter(cls.overrides, _POLICY_HOOKS)):
            if inspect.iscoroutinefunction(vars(cls).get(method)):
                raise TypeError(f"{cls.__name__}.{method} cannot be async; bring in outside state with `fetch`")
        if not (isinstance(cls.Args, type) and issubclass(cls.Args, Args)):
            raise TypeError(f"{cls.__name__}.Args must be a subclass of scheduler.sdk.Args")
        super().__init_subclass__()

    @classmethod
    def overrides(cls, method: str) -> bool:
        return super().overrides(method) and (method not in _POLICY_HOOKS or _looks_like(getattr(cls, method), method))

    def __init__(self, args: Any, context: Context) -> None:
        super().__init__(args, context)
        pods, nodes = self.cluster.kept, self.cluster.kept_of_nodes
        for kept, declared in (
            (pods.annotations, self.pod_annotations),
            (pods.fields, self.pod_fields),
            (nodes.annotations, self.node_annotations),
            (nodes.fields, self.node_fields),
        ):
            kept.update([declared] if isinstance(declared, str) else declared)
        self.profile_name = context.spec.name
        self._watched: list[Kind[Any]] = []
        self._in_setup = True
        self.setup()
        self._in_setup = False
        if not all(isinstance(hint, Hint) for hint in self.hints()):
            raise TypeError("hints must return a list of Hint")

    def setup(self) -> None:
        """Once, before any object is read, and in `explain` too. The place for `ledger` and `watch`, not for I/O."""

    def filter_node(self, state: CycleState, pod: Pod, node: Node) -> Status | None:
        """Filter for one node: None passes. Nodes that agree in all that it reads of them share one call."""
        raise NotImplementedError

    def score_node(self, state: CycleState, pod: Pod, node: Node) -> float:
        """Score for one node, from 0 to 100. Nodes that agree in all that it reads of them share one call."""
        raise NotImplementedError

    def describe_node(self, state: CycleState, pod: Pod, node: Node) -> str:
        """The names and amounts behind this plugin's rejection of a node. Only `explain` calls this."""
        return ""

    def describe(self, state: CycleState, pod: Pod, row: int, reason: str) -> str:
        return self.describe_node(state, pod, Node(self.cluster, Nodes(Rows.of(row), self.cluster, pod)))

    def hints(self) -> Iterable[Hint]:
        """The changes after which a Pod that it rejected is retried. By default, any to a node, Pod or watch."""
        return [Hint(NODE), Hint(POD), *map(Hint, self._watched)]

    def ledger(self, amounts_of: AmountsOf) -> Tally:
        """Counts what `amounts_of(pod)` gives for every placed Pod, from the moment that it is chosen a node."""
        self._only_in_setup("ledger")
        return self.cluster.ledger((self, amounts_of), lambda: Tally(self.name, amounts_of))

    def holders(self, ledger: Tally, key: Hashable) -> list[Pod]:
        """The Pods that hold any of it."""
        return [self.cluster.pods[uid] for uid in ledger.uids(key)]

    def watch(self, api_version: str, plural: str, field_selector: str = "") -> Store[Resource]:
        """Keeps the objects of a further kind. It is empty for as long as the API server lacks the kind."""
        self._only_in_setup("watch")
        if not plural.islower():
            raise ValueError(f"watch takes the plural in lower case, as in configmaps, not {plural}")
        known = (k for k in self.cluster.stores if k.schema is Resource and k.field_selector == field_selector)
        kind = next((k for k in known if (k.api_version, k.plural) == (api_version, plural)), None)
        kind = kind or Kind(api_version, plural, plural, Resource, optional=True, field_selector=field_selector)
        self._watched.append(kind)
        return self.cluster.store(self._watched[-1])

    def gather_gangs(self, timeout_seconds: float, backoff_seconds: float, levels: Iterable[str] = ()) -> Gangs:
        """Has the profile queue and start the members of a PodGroup as one Unit."""
        self._only_in_setup("gather_gangs")
        self.context.gathering = Gathering(self.name, timeout_seconds, backoff_seconds, tuple(levels))
        gangs = self.cluster.share(Gangs)
        gangs.profiles.add(self.profile_name)
        return gangs

    def replace_volcano(self) -> Volcano:
        """Has Volcano's PodGroups count as gangs and its Queues as teams, in every profile, and writes their status."""
        self._only_in_setup("replace_volcano")
        return self.cluster.share(Volcano, self.cluster.share(Gangs))

    def quotas(self) -> Quotas:
        """The ElasticQuotas, and what each team uses."""
        self._only_in_setup("quotas")
        return self.cluster.share(Quotas)

    def promises(self) -> Promises:
        """What is kept of jobs' minResources for their members that are still to come."""
        self._only_in_setup("promises")
        return self.cluster.share(Promises, self.wall)

    def teams(self, half_life_seconds: float) -> Teams:
        """The teams' shares, and their past use."""
        return self.cluster.share(Teams, self.quotas(), half_life_seconds, self.wall)

    def reserve_room(self, starting_at: Callable[[Unit], float], depth: int) -> Reservations:
        """Has the profile make reservations. It is for this plugin's Filter to keep other Pods from them."""
        self._only_in_setup("reserve_room")
        self.context.reserving = Reserving(starting_at, depth)
        return self.cluster.share(Reservations, self.wall)

    def move_pods(
        self,
        *,
        annotation: str,
        starting_at: Callable[[Unit], float],
        movable: Callable[[], Iterable[Pod]],
        most: int,
        may_move: Callable[[int], bool],
        came_from: Callable[[Pod], str],
        is_leaving: Callable[[Pod], bool],
    ) -> Moves:
        """Has the profile move Pods for a Unit that fits nowhere. This plugin's hints then wake such a Unit too."""
        self._only_in_setup("move_pods")
        self.disruption_budgets()
        self.cluster.kept.whole_with.add(annotation)
        self.context.moving = Moving(self.name, starting_at, movable, most, may_move, came_from, is_leaving)
        return self.cluster.share(Moves)

    def disruption_budgets(self) -> Budgets:
        self._only_in_setup("disruption_budgets")
        return self.cluster.share(Budgets, self.now)

    def _only_in_setup(self, method: str) -> None:
        if not self._in_setup:
            raise RuntimeError(f"call {method} in setup, and keep what it returns")

    def wake(self, test: Callable[[Pod], bool] | None = None) -> None:
        """Retry the Pods that this plugin has rejected: all, or one by one for as long as `test` holds for them."""
        self._wakes += 1
        self.context.host.wake(self.name, test)

    def call_at(self, when: float, callback: Callable[[], None]) -> None:
        """Once, by `wall`, while this replica leads. If the callback is due already, the earlier time holds."""
        self.context.host.call_at(when, callback)

    def evict(self, pods: Iterable[Pod], reason: str, message: str) -> None:
        """With an Event of that reason, whatever their PodDisruptionBudgets. Call it from a timer, never a hook."""
        self.context.host.evict(list(pods), reason, message)

    def now(self) -> float:
        """Monotonic seconds, which a test can move."""
        return self.context.clock.now()

    def wall(self) -> float:
        """Seconds since the epoch, by the same clock."""
        return self.context.clock.wall()

    def nodes(self, pod: Pod | None = None) -> Nodes:
        """All of them, as they are in the case that is being tried. With a Pod, the nominees before it count."""
        return Nodes(self.cluster.all_rows, self.cluster, pod, self.cluster.holds.delta(pod) if pod else None)

    def may_use(self, pod: Pod, nodes: Nodes) -> Mask:
        """Which of the nodes its selector, node affinity and tolerations allow."""
        return np.array(self.context.host.allowed(pod)[nodes.index])

    def node_may_be_used(self, pod: Pod, node_name: str) -> bool:
        return node_name in self.cluster.row_of and bool(self.context.host.allowed(pod)[self.cluster.row_of[node_name]])

    def is_leaving(self, pod: Pod) -> bool:
        """It is terminating, or Berth has set out to evict it."""
        return pod.terminating or pod.uid in self.cluster.doomed

    def pods_on(self, node_name: str) -> list[Pod]:
        """The bound and assumed Pods of a node, as it is."""
        row = self.cluster.row_of.get(node_name)
        return [] if row is None else list(self.cluster.pods_on[row].values())

    @property
    def waiting(self) -> Mapping[str, WaitingPod]:
        """The Pods that wait at Permit, by UID. It is a copy, so it is safe to await while walking it."""
        return dict(self.context.waiting)

    @property
    def api(self) -> Api:
        """The API server, with the scheduler's rights, for hooks that await."""
        return _Api(self.context.api)


class _Api:
    def __init__(self, api: Api) -> None:
        self._api = api

    async def request(self, method: str, path: str, body: Any = None, content_type: str = "application/json") -> bytes:
        return await self._api.request(method, path, body, content_type)

    async def bind(self, pod: Pod, node_name: str) -> None:
        current_call.get(Call()).binding_sent = True
        await self._api.bind(pod, node_name)


def _shared_as(self: Plugin, point: str) -> Hashable | None:
    if not self.same_for_like_pods:
        return None
    return self, point, self._wakes, *(self.cluster.stores[kind].version for kind in self._watched)


def _filter_each(self: Plugin, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections | None:
    rule = partial(self.filter_node, state, pod)
    return rejections(*answers_of(self.cluster, pod, nodes, rule, _shared_as(self, "Filter")))


def _score_each(self: Plugin, state: CycleState, pod: Pod, nodes: Nodes) -> Any:
    rule = partial(self.score_node, state, pod)
    answers, answer_of = answers_of(self.cluster, pod, nodes, rule, _shared_as(self, "Score"))
    return np.array(answers)[answer_of]
