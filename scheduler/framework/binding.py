"""From Reserve to PostBind: the way of a Pod that has a node."""

from __future__ import annotations

import asyncio
from time import perf_counter

import structlog

from scheduler.framework.barrier import Barrier
from scheduler.framework.failure import Failure
from scheduler.framework.hook import Hook
from scheduler.framework.profile import Profile
from scheduler.framework.state import CycleState
from scheduler.framework.status import Code, PluginError, Status
from scheduler.framework.waiting import WaitingPod
from scheduler.objects.pod import Pod

_log = structlog.get_logger()
# Upstream's bound on any wait at Permit.
_LONGEST_WAIT = 15 * 60


class Binding:
    """Each step returns a Failure or None, and none raises. After a Failure the engine calls `unreserve`."""

    __slots__ = ("_pre_flown", "barrier", "pod", "profile", "state", "waiting", "waits_for")

    def __init__(self, profile: Profile, state: CycleState, pod: Pod, barrier: Barrier | None = None) -> None:
        self.profile, self.state, self.pod, self.barrier = profile, state, pod, barrier
        self.waiting: WaitingPod | None = None
        self.waits_for = ""
        """While `prepare` runs: at which point, for which plugins, and why."""
        self._pre_flown: dict[str, Status | None] | None = None

    def reserve_and_permit(self) -> Failure | None:
        """In the cycle, right after the Pod is assumed."""
        waits: dict[str, Status] = {}
        for point, hooks in (("Reserve", self.profile.reserve), ("Permit", self.profile.permit)):
            started = perf_counter()
            for hook in hooks:
                if hook.is_async:
                    waits[hook.name] = Status.wait(_LONGEST_WAIT)
                    continue
                try:
                    status: Status | None = hook(self.state, self.pod, self.pod.node_name)
                except PluginError as error:
                    self.profile.timed(point, started, Code.ERROR)
                    return Failure.of(error)
                if status is not None and status.rejects:
                    self.profile.timed(point, started, status.code)
                    return Failure.rejection(hook.name, status)
                if status is not None and status.code is Code.WAIT:
                    waits[hook.name] = Status.wait(min(status.timeout, _LONGEST_WAIT), status.message)
            self.profile.timed(point, started, Code.WAIT if waits else Code.SUCCESS)
        if waits:
            self.waiting = self.profile.context.waiting[self.pod.uid] = WaitingPod(self.pod, waits)
        return None

    def may_take_long(self) -> bool:
        """Whether Permit waits or a PreBind has work. No pre-flight that this runs is run again."""
        if self.waiting is not None:
            return True
        self._pre_flown = {}
        for hook in self.profile.pre_bind:
            try:
                status = self._pre_flown[hook.name] = self._pre_flight(hook)
            except PluginError:  # `prepare` comes upon it too, and fails the Pod.
                return False
            if status is None or status.code is not Code.SKIP:
                return True
        return False

    def _pre_flight(self, hook: Hook) -> Status | None:
        if self._pre_flown and hook.name in self._pre_flown:
            return self._pre_flown[hook.name]
        pre_flight = self.profile.pre_flight.get(hook.name)
        status: Status | None = pre_flight(self.state, self.pod, self.pod.node_name) if pre_flight else None
        return status

    async def prepare(self) -> Failure | None:
        """Wait on Permit, then PreBind. It does not suspend if there is nothing to do, and it is safe to cancel."""
        if self.barrier is None:
            return await self._permit_and_pre_bind()
        return await self.barrier.cross(self.pod.uid, self.pod.name, self._permit_and_pre_bind())

    async def _permit_and_pre_bind(self) -> Failure | None:
        if self.waiting is not None and (failure := await self._wait(self.waiting)) is not None:
            return failure
        started, args = perf_counter(), (self.state, self.pod, self.pod.node_name)
        try:
            for hook in self.profile.pre_bind:
                status = self._pre_flight(hook)
                if status is not None and status.code is Code.SKIP:
                    continue
                self.waits_for = f"PreBind, for {_named(hook.name, status)}"
                if (status := await hook.awaited(*args)) is not None and status.rejects:
                    self.profile.timed("PreBind", started, status.code)
                    return Failure.rejection(hook.name, status)
        except PluginError as error:
            self.profile.timed("PreBind", started, Code.ERROR)
            return Failure.of(error)
        finally:
            self.waits_for = ""
        self.profile.timed("PreBind", started)
        return None

    async def _wait(self, waiting: WaitingPod) -> Failure | None:
        started = perf_counter()
        self.waits_for = f"Permit, for {', '.join(_named(*each) for each in waiting.waits.items())}"
        asked = [asyncio.create_task(self._ask(hook, waiting)) for hook in self.profile.permit if hook.is_async]
        try:
            rejection = await waiting.outcome()
        finally:
            for task in asked:
                task.cancel()
            self.waits_for = ""
            self._stop_waiting()
        result = Code.SUCCESS if rejection is None else Code.UNSCHEDULABLE
        self.profile.stats.permit_wait_seconds[(result.value,)].observe(perf_counter() - started)
        if rejection is not None and rejection[1].code is Code.ERROR:
            return Failure(rejection[1].message, rejection[0])
        return None if rejection is None else Failure.rejection(*rejection)

    async def _ask(self, hook: Hook, waiting: WaitingPod) -> None:
        """An async Permit is a wait that its own answer ends."""
        try:
            status: Status | None = await hook.awaited(self.state, self.pod, self.pod.node_name)
        except PluginError as error:
            status = Status.error(str(error))
        if status is None or status.code in (Code.SUCCESS, Code.SKIP):
            waiting.allow(hook.name)
        elif status.code is Code.WAIT:
            waiting.prolong(hook.name, Status.wait(min(status.timeout, _LONGEST_WAIT), status.message))
        elif hook.name in waiting.waits:
            waiting.end(hook.name, status)

    def _stop_waiting(self) -> None:
        waiting = self.profile.context.waiting
        if self.waiting is not None and waiting.get(self.pod.uid) is self.waiting:
            del waiting[self.pod.uid]

    async def bind(self) -> Failure | None:
        """Never cancel this while the process goes on: the Binding may land all the same."""
        started, pod = perf_counter(), self.pod
        for extender in self.profile.extenders:
            if extender.binds(pod):
                status = await extender.bind(pod, pod.node_name)
                return None if status is None else Failure(status.message, extender.name)
        try:
            for hook in self.profile.bind:
                status = await hook.awaited(self.state, pod, pod.node_name)
                if status is not None and status.code is Code.SKIP:
                    continue
                self.profile.timed("Bind", started, status.code if status else Code.SUCCESS)
                return Failure.rejection(hook.name, status) if status is not None and status.rejects else None
        except PluginError as error:
            self.profile.timed("Bind", started, Code.ERROR)
            return Failure.of(error)
        return Failure("every Bind plugin skipped this Pod")

    async def post_bind(self) -> None:
        started = perf_counter()
        for hook in self.profile.post_bind:
            try:
                await hook.awaited(self.state, self.pod, self.pod.node_name)
            except PluginError as error:
                self._note(hook, error)
        self.profile.timed("PostBind", started)

    def unreserve(self) -> None:
        started = perf_counter()
        self._stop_waiting()
        for hook in self.profile.unreserve:
            try:
                hook(self.state, self.pod, self.pod.node_name)
            except PluginError as error:
                self._note(hook, error)
        self.profile.timed("Unreserve", started)

    def _note(self, hook: Hook, error: PluginError) -> None:
        _log.error("A plugin failed", plugin=hook.name, pod=self.pod.key, error=str(error))


def _named(plugin: str, status: Status | None) -> str:
    return f"{plugin} ({status.message})" if status is not None and status.reasons else plugin
