"""A cluster loaded into the engine that schedules, with nothing attached that could write."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from random import Random
from typing import Any, TypeVar

import msgspec

from scheduler.actions.attempt import ACTIONS, Action, attempt, finish
from scheduler.actions.reserve import was_reserved_for
from scheduler.actions.trial import Trial
from scheduler.config.load import Config, resolve_config
from scheduler.engine.engine import Engine
from scheduler.framework.clock import VirtualClock
from scheduler.framework.gates import Gates
from scheduler.framework.plugin import Plugin
from scheduler.framework.profile import Profile, SetupError
from scheduler.framework.proposal import Proposal
from scheduler.framework.unit import Unit
from scheduler.objects.pod import Pod
from scheduler.plugins.loading import setup_failure
from scheduler.scene.contents import Contents
from scheduler.scene.manifests import InsightError

_T = TypeVar("_T")
AS_THE_CHART = {
    "multiPoint": {"enabled": [{"name": "Coscheduling"}, {"name": "CapacityScheduling"}]},
    "queueSort": {"disabled": [{"name": "PrioritySort"}]},
}


@dataclass(frozen=True)
class Setup:
    config: Config | None
    """None for `berth` as the chart installs it, beside `default-scheduler`."""
    registry: Mapping[str, type[Plugin]]
    gates: Gates
    call_out: bool = False
    seed: int = 0
    epoch: float | None = None
    """The wall time at the start, if not the machine's."""
    longest_parked: float = 300

    def resolved(self) -> Config:
        if self.config is not None:
            return self.config
        own = resolve_config({"profiles": [{"plugins": AS_THE_CHART}]}, self.registry, self.gates)
        stock = resolve_config({"profiles": [{"schedulerName": "default-scheduler"}]}, self.registry, self.gates)
        return replace(own, profiles=own.profiles + stock.profiles)


class Scene(Contents):
    """Raises InsightError. Close it if `call_out` is set."""

    def __init__(self, setup: Setup, note: Callable[[str], None]) -> None:
        self.setup, self.clock = setup, VirtualClock(setup.epoch)
        self.config = config = setup.resolved()
        try:
            engine = Engine(
                config,
                setup.registry,
                setup.gates,
                clock=self.clock,
                random=Random(setup.seed),
                longest_parked=setup.longest_parked,
            )
        except SetupError as error:
            raise InsightError(setup_failure(error)) from None
        super().__init__(engine, note)
        self._runner, self._services = asyncio.Runner(), AsyncExitStack()
        self.may_lack_limits = False
        """It is of a file that may be from a `berth snapshot` which kept no activeDeadlineSeconds."""
        self._cut_off()

    def _cut_off(self) -> None:
        for profile in self.engine.profiles.values():
            silent = set() if self.setup.call_out else {hook.name for hook in profile.fetch}
            for name in sorted(silent):
                self.note(f"the plugin {name} is left out, since it asks a service; --call-out lets it")
            for hooks in (profile.fetch, profile.pre_filter, profile.filter, profile.pre_score, profile.score):
                hooks[:] = [hook for hook in hooks if hook.name not in silent]
            profile.post_filter[:] = [hook for hook in profile.post_filter if hook.name not in silent]
            for name, plugin in profile.plugins.items():
                later = "reserve", "permit", "pre_bind", *(["background"] if plugin.background_informs else ())
                if plugin.guarded and any(map(plugin.overrides, later)):
                    self.note(f"of the plugin {name}, what runs after the decision or in the background is left out")
            profile.reserve, profile.unreserve, profile.permit, profile.pre_bind = [], [], [], []
        if self.config.extenders and self.setup.call_out:
            from scheduler.extenders.attach import attach_extenders

            async def attach() -> None:
                await self._services.enter_async_context(attach_extenders(self.config, self.engine, lambda: False))

            self.run(attach())
        elif self.config.extenders:
            self.note("the extenders are left out; --call-out asks them")

    def run(self, call: Coroutine[Any, Any, _T]) -> _T:
        return self._runner.run(call)

    def close(self) -> None:
        if self.setup.call_out:
            self.run(self._services.aclose())
        self._runner.close()

    def enqueue(self, pods: Iterable[Pod] | None = None) -> None:
        """By default those that bear on the answers about others: members of gangs, and Pods that hold room."""
        if pods is None:
            queued = self.engine.queue.members
            others = (pod for uid, pod in self.pending.items() if uid not in queued)
            pods = [pod for pod in others if pod.nominated_node or pod.group or was_reserved_for(pod)]
        for pod in pods:
            self.clock.elapsed += 1e-6
            self.engine.intake.set_pod(self.pending_here(pod))
        self.engine.catch_up()

    def pending_here(self, pod: Pod) -> Pod:
        pod = msgspec.structs.replace(pod, node_name="", choices=None, scheduler_name=self.profile_of(pod).name)
        return self.engine.intake.resolved(pod)

    def gang_of(self, pod: Pod) -> Unit | None:
        """The Unit of an enqueued Pod that cannot start by itself."""
        member = self.engine.queue.members.get(pod.uid)
        return member.unit if member and member.unit and member.unit.gang else None

    def propose(
        self, subject: Unit | Pod, actions: Sequence[Action] = ACTIONS, scores: bool = False
    ) -> tuple[Trial, Proposal]:
        """An attempt that is not committed. A Pod is taken by itself. Raises PluginError."""
        unit = subject if isinstance(subject, Unit) else Unit({subject.uid: self.pending_here(subject)})
        trial = Trial(unit, self.engine.profiles, scores=scores)
        return trial, finish(attempt(trial, actions), self.run)

    def profile_of(self, pod: Pod) -> Profile:
        profiles = self.engine.profiles
        return profiles.get(pod.scheduler_name) or next(iter(profiles.values()))

    def find(self, namespace: str, name: str) -> Pod | None:
        everyone = (*self.pending.values(), *self.cluster.pods.values(), *self.finished.values())
        return next((pod for pod in everyone if pod.name == name and pod.namespace == namespace), None)
