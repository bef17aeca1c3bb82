"""Carries out the engine's work against the API server, and brings the answers back."""

from __future__ import annotations

import asyncio
import random
from collections.abc import Callable
from contextlib import suppress
from typing import Literal, assert_never

from scheduler.daemon import logs
from scheduler.daemon.logs import log
from scheduler.dispatch.api import PluginApi, reference
from scheduler.dispatch.turns import Turns
from scheduler.engine.engine import Engine
from scheduler.engine.entry import Place
from scheduler.engine.work import Bind, Evict, Fetch, Note, SetStatus, Settled
from scheduler.framework.failure import Failure
from scheduler.kube import status
from scheduler.kube.client import Client
from scheduler.kube.errors import KubeError
from scheduler.kube.events import EventWriter, Notice
from scheduler.kube.pods import decode_live_pod, evict
from scheduler.kube.throttled_log import ThrottledLog
from scheduler.objects.pod import Pod

# More at once gains nothing from a busy API server, costs a TLS handshake each, and makes it drop slow watchers.
_BINDINGS_AT_ONCE, _MOST_BINDINGS = 16, 192
# An eviction takes etcd several round trips, and it commits those that arrive together as one.
_PREEMPTIONS_AT_ONCE, _MOST_PREEMPTIONS = 24, 96
_LONG_WAIT_SECONDS = 10.0
_CALLED_OFF = Failure("the binding was called off")


class Errands:
    def __init__(
        self,
        engine: Engine,
        client: Client,
        tasks: asyncio.TaskGroup,
        *,
        may_write: Callable[[], bool],
        on_news: Callable[[], None],
        throttled_log: ThrottledLog,
        rng: random.Random,
    ) -> None:
        """`on_news` is called after each answer that may give the engine something to do."""
        self._engine, self._tasks, self._on_news, self._throttled_log = engine, tasks, on_news, throttled_log
        self._client = client.fenced(may_write)
        # Under a rate limit, no more than half a second's worth may queue.
        most = int(client.limit.qps / 2) + 1 if client.limit else _MOST_BINDINGS
        self._bindings = Turns(_BINDINGS_AT_ONCE, min(most, _MOST_BINDINGS), on_news)
        self._preemptions = Turns(_PREEMPTIONS_AT_ONCE, min(most, _MOST_PREEMPTIONS), on_news)
        self._api = engine.api = PluginApi(
            self._client,
            turns=self._bindings,
            has_node=lambda name: engine.cluster.node(name) is not None,
            throttled_log=throttled_log,
            rng=rng,
        )
        # Events tell of what has happened, so they may be written after the Lease is given up.
        self.events = EventWriter(client, throttled_log=throttled_log, rng=rng, give_way=self._busy)
        self._statuses = status.StatusWriter(self._client, self.events, tasks, throttled_log=throttled_log, rng=rng)
        self._unanswered: dict[str, Bind] = {}
        self._preparing: dict[str, asyncio.Task[object] | None] = {}
        self._told_of_wait: dict[str, str] = {}
        self._running = 0
        self._winding_down = False
        tasks.create_task(self.events.run(), name="events")

    def crowded(self) -> bool:
        return self._bindings.crowded or self._preemptions.crowded

    def _busy(self) -> bool:
        return bool(self._bindings.wanted or self._preemptions.wanted)

    def dispatch(self) -> None:
        """Starts all that is in the engine's outbox."""
        outbox, start = self._engine.outbox, self._tasks.create_task
        while outbox:
            match work := outbox.popleft():
                case Bind():
                    self._unanswered[work.binding.pod.uid] = work
                    self._running += 1
                    start(self._bind(work), name="binding")
                case Settled():
                    self._statuses.forget(work.uid)
                    if preparing := self._preparing.pop(work.uid, None):
                        preparing.cancel()
                case SetStatus():
                    self._report(work)
                case Note():
                    self._warn(work.pod, work.reason, work.message, work.type)
                case Evict():
                    self._running += 1
                    start(self._preempt(work), name="preemption")
                case Fetch():
                    start(self._fetch(work), name="fetch")
                case _:
                    assert_never(work)

    # Binding

    async def _bind(self, work: Bind) -> None:
        binding, pod = work.binding, work.binding.pod
        failure = await self._prepare(work) or await binding.bind()
        del self._unanswered[pod.uid]
        self._told_of_wait.pop(pod.uid, None)
        if failure is not None:
            self._engine.failed(work, failure)
            self._on_news()
        else:
            self._engine.bound(work)
            self._statuses.forget(pod.uid)
            note = f"Successfully assigned {pod.key} to {pod.node_name}"
            self.events.write(Notice(pod.scheduler_name, reference(pod), "Normal", "Scheduled", "Binding", note))
            if logs.verbosity >= logs.EACH_POD:
                log.info("bound a Pod", pod=pod.key, node=pod.node_name)
            await binding.post_bind()
        self._running -= 1

    async def _prepare(self, work: Bind) -> Failure | None:
        if self._winding_down or work.entry.place is Place.GONE:
            return _CALLED_OFF
        uid = work.binding.pod.uid
        self._preparing[uid] = asyncio.current_task()
        try:
            return await work.binding.prepare()
        except asyncio.CancelledError:  # for whatever reason, the task goes on only to roll back
            return _CALLED_OFF
        finally:
            self._preparing.pop(uid, None)

    def tell_of_long_waits(self) -> None:
        """One Event for each thing that a Pod waits for, since it has no condition to say so."""
        now, assumed_at = self._engine.clock.now(), self._engine.assumed_at
        for uid, work in self._unanswered.items():
            if now - assumed_at.get(uid, now) < _LONG_WAIT_SECONDS:
                continue
            what = work.binding.waits_for or ("Bind" if uid in self._api.troubles else "")
            if what and self._told_of_wait.get(uid) != what:
                self._told_of_wait[uid] = what
                pod, cause = work.binding.pod, f": {self._api.troubles[uid]}" if what == "Bind" else ""
                self._warn(pod, "WaitingToBind", f"Holds room on {pod.node_name} and waits in {what}{cause}")

    # Pods that stay pending

    def _report(self, work: SetStatus) -> None:
        pod, seen = work.pod, None
        if self._winding_down:  # the next leader will have its own say
            return
        if work.reason == "SchedulerError":
            self._throttled_log.add("a Pod could not be scheduled", f"{pod.key}: {work.message}")
        elif work.reason and logs.verbosity >= logs.EACH_POD:
            log.info("a Pod stays pending", pod=pod.key, why=work.message)
        with suppress(KubeError):
            seen = decode_live_pod(pod.raw)
        self._statuses.report(
            status.StatusPatch(pod.scheduler_name, reference(pod), work.reason, work.message, work.nominated_node, seen)
        )

    def _warn(self, pod: Pod, reason: str, message: str, sort: Literal["Normal", "Warning"] = "Warning") -> None:
        self.events.write_or_fold(Notice(pod.scheduler_name, reference(pod), sort, reason, "Scheduling", message))

    async def _preempt(self, work: Evict) -> None:
        failure = None
        try:
            async with self._preemptions:
                if work.write is not None:
                    await work.write()
                for victim in work.victims:
                    await self._evict(victim, work.preemptor)
        except Exception as error:  # `write` is a plugin's
            failure = error
        self._engine.evicted(work, failure)
        self._running -= 1
        self._on_news()

    async def _evict(self, victim: Pod, preemptor: Pod) -> None:
        profile, target = preemptor.scheduler_name, reference(victim)
        if await evict(self._client, target, f"{profile}: preempting to accommodate a higher priority pod"):
            note = f"Preempted by pod {preemptor.uid} on node {victim.node_name}"
            self.events.write(Notice(profile, target, "Normal", "Preempted", "Preempting", note, reference(preemptor)))
            if logs.verbosity >= logs.EACH_POD:
                log.info("preempted a Pod", pod=victim.key, node=victim.node_name, preemptor=preemptor.key)

    async def _fetch(self, work: Fetch) -> None:
        try:
            answer = await work.question.fetch()
        except Exception as error:
            answer = error
        self._engine.fetched(work, answer)
        self._on_news()

    # Stopping

    def wind_down(self) -> None:
        """Rolls back the Pods that still wait in Permit or PreBind. Bindings that are ready go on."""
        self._winding_down = True
        self.dispatch()
        while self._preparing:
            if preparing := self._preparing.popitem()[1]:
                preparing.cancel()

    async def finished(self, seconds: float) -> bool:
        """Whether every Binding and eviction has had its definite answer within that time."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._running:  # noqa: ASYNC110
                    await asyncio.sleep(0.005)
        return not (self._unanswered or self._preemptions.wanted)
