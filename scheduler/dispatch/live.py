"""The engine's work as writes to the API server."""

from __future__ import annotations

import random
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

from scheduler.dispatch import logs
from scheduler.dispatch.api import PluginApi, reference
from scheduler.dispatch.effects import Effects
from scheduler.dispatch.logs import log
from scheduler.dispatch.turns import Turns
from scheduler.engine.engine import Engine
from scheduler.engine.work import MOVED, Bind, Evict, Expel, Note, Relocate, SetStatus
from scheduler.framework.binding import Binding
from scheduler.kube import status
from scheduler.kube.client import Client
from scheduler.kube.errors import KubeError
from scheduler.kube.events import EventWriter, Notice
from scheduler.kube.pods import ask_to_leave, decode_live_pod, evict
from scheduler.kube.throttled_log import ThrottledLog
from scheduler.objects.pod import Pod

# More at once gains nothing from a busy API server, costs a TLS handshake each, and makes it drop slow watchers.
_BINDINGS_AT_ONCE, _MOST_BINDINGS = 16, 192
# An eviction takes etcd several round trips, and it commits those that arrive together as one.
_PREEMPTIONS_AT_ONCE, _MOST_PREEMPTIONS = 24, 96
_LONG_WAIT_SECONDS = 10.0


class Writers(NamedTuple):
    """They outlive an engine, so that a reload drops nothing that waits to be written."""

    events: EventWriter
    statuses: status.StatusWriter


class LiveEffects(Effects):
    def __init__(
        self,
        engine: Engine,
        client: Client,
        writers: Writers,
        *,
        may_write: Callable[[], bool],
        throttled_log: ThrottledLog,
        rng: random.Random,
    ) -> None:
        self._engine, self._throttled_log = engine, throttled_log
        self._client = client.fenced(may_write)
        # Under a rate limit, no more than half a second's worth may queue.
        most = int(client.limit.qps / 2) + 1 if client.limit else _MOST_BINDINGS
        self._bindings = Turns(_BINDINGS_AT_ONCE, min(most, _MOST_BINDINGS), lambda: engine.on_wake())
        self._preemptions = Turns(_PREEMPTIONS_AT_ONCE, min(most, _MOST_PREEMPTIONS), lambda: engine.on_wake())
        self._api = engine.api = PluginApi(
            self._client,
            turns=self._bindings,
            has_node=lambda name: engine.cluster.node(name) is not None,
            throttled_log=throttled_log,
            rng=rng,
        )
        self.events, self._statuses = writers
        self._told_of_wait: dict[str, str] = {}

    def crowded(self) -> bool:
        return self._bindings.crowded or self._preemptions.crowded

    def is_busy(self) -> bool:
        return bool(self._bindings.wanted or self._preemptions.wanted)

    async def bound(self, binding: Binding) -> None:
        pod = binding.pod
        self._statuses.forget(pod.uid)
        note = f"Successfully assigned {pod.key} to {pod.node_name}"
        self.events.write(Notice(pod.scheduler_name, reference(pod), "Normal", "Scheduled", "Binding", note))
        if logs.verbosity >= logs.EACH_POD:
            log.info("bound a Pod", pod=pod.key, node=pod.node_name)
        await binding.post_bind()

    def tell_of_long_waits(self, unanswered: Mapping[str, Bind]) -> None:
        """One Event for each thing that a Pod waits for, since it has no condition to say so."""
        now, assumed_at = self._engine.clock.now(), self._engine.assumed_at
        before, self._told_of_wait = self._told_of_wait, {}
        for uid, work in unanswered.items():
            what = work.binding.waits_for or ("Bind" if uid in self._api.troubles else "")
            if not what or now - assumed_at.get(uid, now) < _LONG_WAIT_SECONDS:
                continue
            self._told_of_wait[uid] = what
            if before.get(uid) != what:
                pod, cause = work.binding.pod, f": {self._api.troubles[uid]}" if what == "Bind" else ""
                self.note(Note(pod, "WaitingToBind", f"Holds room on {pod.node_name} and waits in {what}{cause}"))

    def settled(self, uid: str) -> None:
        self._statuses.forget(uid)

    def set_status(self, work: SetStatus) -> None:
        pod, seen = work.pod, None
        if work.reason == "SchedulerError":
            self._throttled_log.add("a Pod could not be scheduled", f"{pod.key}: {work.message}")
        elif work.reason and logs.verbosity >= logs.EACH_POD:
            log.info("a Pod stays pending", pod=pod.key, why=work.message)
        with suppress(KubeError):
            seen = decode_live_pod(pod.raw)
        self._statuses.report(
            status.StatusPatch(pod.scheduler_name, reference(pod), work.reason, work.message, work.nominated_node, seen)
        )

    def note(self, work: Note) -> None:
        profile, target = work.pod.scheduler_name, reference(work.pod)
        self.events.write_or_fold(Notice(profile, target, work.type, work.reason, "Scheduling", work.message))

    async def evict(self, work: Evict) -> None:
        async with self._preemptions:
            await super().evict(work)
            for victim in work.victims:
                await self._evict(victim, work.preemptor)

    async def expel(self, work: Expel) -> None:
        async with self._preemptions:
            for victim in work.victims:
                profile, target = victim.scheduler_name, reference(victim)
                if await evict(self._client, target, f"{profile}: {work.message}"):
                    self.events.write(Notice(profile, target, "Warning", work.reason, "Evicting", work.message))
                    log.info("evicted a Pod", pod=victim.key, node=victim.node_name, why=work.message)

    async def relocate(self, work: Relocate) -> None:
        """All are asked about first, so that one is not moved for nothing when a PodDisruptionBudget keeps the next."""
        async with self._preemptions:
            for move in work.moves if work.moves[1:] else ():
                work.current = move
                await ask_to_leave(self._client, reference(move.pod), dry_run=True)
            for move in work.moves:
                work.current, pod, why = move, move.pod, work.message(move)
                if await ask_to_leave(self._client, target := reference(pod)):
                    related = reference(work.member.pod)
                    self.events.write(Notice(pod.scheduler_name, target, "Normal", MOVED, "Evicting", why, related))
                    log.info("moved a Pod", pod=pod.key, why=why)
                work.made += 1

    async def _evict(self, victim: Pod, preemptor: Pod) -> None:
        profile, target = preemptor.scheduler_name, reference(victim)
        if await evict(self._client, target, f"{profile}: preempting to accommodate a higher priority pod"):
            note = f"Preempted by pod {preemptor.uid} on node {victim.node_name}"
            self.events.write(Notice(profile, target, "Normal", "Preempted", "Preempting", note, reference(preemptor)))
            if logs.verbosity >= logs.EACH_POD:
                log.info("preempted a Pod", pod=victim.key, node=victim.node_name, preemptor=preemptor.key)
