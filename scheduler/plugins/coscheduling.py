"""Starts the Pods of a PodGroup together. The engine decides a gang as a whole; this is its part in the framework."""

from __future__ import annotations

from collections.abc import Iterable

from scheduler.batch.gangs import Gangs
from scheduler.framework.context import Context
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Action, Hint, Plugin
from scheduler.framework.state import CycleState
from scheduler.framework.status import SKIP, Rejections, Status
from scheduler.objects.meta import seconds_of
from scheduler.objects.node import NODE
from scheduler.objects.pod import Pod
from scheduler.objects.pod_schema import POD
from scheduler.rules.args import CoschedulingArgs


class Coscheduling(Plugin):
    Args = CoschedulingArgs

    def __init__(self, args: CoschedulingArgs, context: Context) -> None:
        super().__init__(args, context)
        self._gangs = self.cluster.share(Gangs)
        self._epoch = context.clock.wall() - context.clock.now()

    def hints(self) -> Iterable[Hint]:
        """Room anywhere may be the last that a gang lacks. The engine itself follows its group and members."""
        return Hint(NODE), Hint(POD, Action.UPDATE | Action.DELETE)

    def sort_key(self, pod: Pod, queued_at: float) -> tuple[int, int, float]:
        """A gang that is only partly placed wastes what it holds, so its rest goes before everything."""
        if (group := self._gangs.group(pod)) is None:
            return 1, -pod.priority, self._epoch + queued_at
        begun = self._gangs.placed(group.key) and self._gangs.missing(group, pod)
        # Creation times are in whole seconds, so within one a steady fraction keeps a gang's members together.
        tie = int(group.metadata.uid.encode().hex()[-8:] or "0", 16) / 2**32
        return 0 if begun else 1, -pod.priority, seconds_of(group.metadata.creation_timestamp) + tie

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        if (group := self._gangs.group(pod)) is None or (domain := self._gangs.domain(group)) is None:
            return SKIP
        state[self] = group.topology_key, domain
        return None

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections | None:
        key, domain = state[self]
        elsewhere = Status.unresolvable(f"node(s) were outside the gang's {key}={domain}")
        return Rejections.where(~nodes.has_label(key, domain), elsewhere)
