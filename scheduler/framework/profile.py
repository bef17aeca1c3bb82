"""One profile's plugins, made from its spec and lined up by extension point."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import takewhile
from time import perf_counter
from typing import Any, Protocol

from scheduler.cache.arrays import Ints, Rows
from scheduler.framework.context import Context
from scheduler.framework.guard import GuardedHook
from scheduler.framework.hook import Hook
from scheduler.framework.plugin import Plugin, Reads
from scheduler.framework.spec import Point
from scheduler.framework.state import CycleState
from scheduler.framework.status import Code, Rejections, Status
from scheduler.framework.unit import Unit
from scheduler.framework.victims import Candidate
from scheduler.objects.pod import Pod


class Extender(Protocol):
    """A service outside, consulted after the plugins and never in a what-if. It gets its answers by `state.ask`."""

    name: str

    def filter(self, state: CycleState, pod: Pod, rows: Rows) -> Rejections | None: ...

    def score(self, state: CycleState, pod: Pod, rows: Rows) -> Ints | None:
        """Already weighted."""

    def preempt(self, state: CycleState, pod: Pod, candidates: list[Candidate]) -> list[Candidate]: ...

    def end_attempt(self, uid: str) -> None:
        """No more questions will come about this Pod for now. It may be called for a Pod that had none."""

    def binds(self, pod: Pod) -> bool: ...

    async def bind(self, pod: Pod, node_name: str) -> Status | None: ...


class SetupError(Exception):
    """A plugin could not be made. The cause says why."""

    def __init__(self, plugin: str, cause: Exception) -> None:
        super().__init__(f"cannot set up the plugin {plugin}: {cause!r}")
        self.plugin = plugin


class Profile:
    def __init__(self, registry: Mapping[str, type[Plugin]], context: Context) -> None:
        spec = self.spec = context.spec
        self.name, self.context, self.cluster, self.stats = spec.name, context, context.cluster, context.stats
        self.next_sampled_row = 0
        self._epoch = context.clock.wall() - context.clock.now()
        self.extenders: list[Extender] = []
        self.plugins: dict[str, Plugin] = {}
        for name in dict.fromkeys(name for names in spec.plugins.values() for name in names):
            plugin = registry[name]
            args = spec.args.get(name)
            try:
                self.plugins[name] = plugin(plugin.Args() if args is None and plugin.Args else args, context)
            except Exception as error:
                raise SetupError(name, error) from error
        self.hooks: list[Hook] = []

        def hooks(label: str, method: str, *points: Point, also: Sequence[str] = ()) -> list[Hook]:
            names = dict.fromkeys([*(name for point in points for name in spec.plugins.get(point, ())), *also])
            plugins = [self.plugins[name] for name in names if self.plugins[name].overrides(method)]
            made = [(GuardedHook if each.guarded else Hook)(each, label, method) for each in plugins]
            self.hooks += made
            return made

        self.pre_enqueue = hooks("PreEnqueue", "pre_enqueue", Point.PRE_ENQUEUE)
        self._order = hooks("QueueSort", "order", Point.QUEUE_SORT)
        self._sort_key = hooks("QueueSort", "sort_key", Point.QUEUE_SORT)
        # A configuration has no place for these, so they run wherever their plugin is listed.
        self.fetch = hooks("Fetch", "fetch", *Point)
        self.due = hooks("Due", "due", *Point)
        self.next_unit = hooks("NextUnit", "next_unit", *Point)
        self.admit = hooks("Admit", "admit", *Point)
        self.may_evict = hooks("MayEvict", "may_evict", *Point)
        self.may_evict_all = hooks("MayEvictAll", "may_evict_all", *Point)
        # So does the Filter of a plugin that admits, which holds each member to what was judged of the whole.
        judges = [hook.name for hook in self.admit]
        # A Filter or Score cannot work without its own first step, so that runs even where a config disables it.
        self.pre_filter = hooks("PreFilter", "pre_filter", Point.PRE_FILTER, Point.FILTER, also=judges)
        self.filter = hooks("Filter", "filter", Point.FILTER, also=judges)
        self.node_filters = len(list(takewhile(lambda hook: hook.plugin.filter_reads is Reads.NODE, self.filter)))
        """How many of the first Filters read only Nodes."""
        self.post_filter = hooks("PostFilter", "post_filter", Point.POST_FILTER)
        self.pre_score = hooks("PreScore", "pre_score", Point.PRE_SCORE, Point.SCORE)
        self.score = hooks("Score", "score", Point.SCORE)
        self.normalize = {h.name: h for h in hooks("ScoreExtensionNormalize", "normalize_score", Point.SCORE)}
        self.choose = hooks("Reserve", "choose", Point.RESERVE)
        self.binding_annotations = hooks("BindingAnnotations", "binding_annotations", *Point)
        self.reserve = hooks("Reserve", "reserve", Point.RESERVE)
        self.unreserve = hooks("Unreserve", "unreserve", Point.RESERVE)[::-1]
        self.permit = hooks("Permit", "permit", Point.PERMIT)
        self.pre_bind = hooks("PreBind", "pre_bind", Point.PRE_BIND)
        self.pre_flight = {h.name: h for h in hooks("PreBindPreFlight", "pre_bind_pre_flight", Point.PRE_BIND)}
        self.bind = hooks("Bind", "bind", Point.BIND)
        self.post_bind = hooks("PostBind", "post_bind", Point.POST_BIND)

    def order(self, unit: Unit) -> tuple[Any, ...]:
        if self.due:
            unit.due = self.due[0](unit)
        arrived = unit.queued_at if unit.due is None else unit.due - self._epoch
        key: tuple[Any, ...] = self._order[0](unit) if self._order else self._sort_key[0](unit.lead, arrived)
        return key

    def end_attempt(self, uid: str) -> None:
        for extender in self.extenders:
            extender.end_attempt(uid)

    def timed(self, point: str, started: float, code: Code = Code.SUCCESS) -> float:
        """Note how long an extension point took. Returns the time, at which the next one starts."""
        now = perf_counter()
        self.stats.extension_point_seconds[self.name, point, code._value_].observe(now - started)
        return now
