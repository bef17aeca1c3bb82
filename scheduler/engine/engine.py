"""The scheduler without any I/O: events go in, and work comes out."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Mapping
from random import Random
from time import perf_counter
from typing import TYPE_CHECKING, Any

import structlog

from scheduler.batch.gangs import gangs_of
from scheduler.cache.cluster import Cluster
from scheduler.cache.validation import SelfCheck, validate
from scheduler.engine.entry import Entry, Place
from scheduler.engine.gang_cycle import GangCycle
from scheduler.engine.intake import Intake
from scheduler.engine.nominations import Nominations
from scheduler.engine.queue import Queue
from scheduler.engine.record_format import DecisionRecord
from scheduler.engine.records import Records, draft
from scheduler.engine.work import Bind, Evict, Fetch, Note, SetStatus, Settled, Work
from scheduler.framework.binding import Binding
from scheduler.framework.clock import Clock
from scheduler.framework.context import Api, Context, NoApi
from scheduler.framework.decide import Decision, decide
from scheduler.framework.failure import Failure
from scheduler.framework.gates import Gates
from scheduler.framework.plugin import Action, Plan, Plugin
from scheduler.framework.profile import Profile
from scheduler.framework.state import CycleState, Question
from scheduler.framework.stats import Stats
from scheduler.framework.status import PluginError
from scheduler.framework.waiting import WaitingPod
from scheduler.objects.meta import Kind
from scheduler.objects.node import NODE
from scheduler.objects.pod import Pod
from scheduler.objects.pod_schema import POD

if TYPE_CHECKING:
    from scheduler.config.model import Config

_log = structlog.get_logger()
_TIME_PLUGINS_EVERY = 10
_MOST_ATTEMPTS_LABELLED = 15


class Engine:
    """Not thread-safe. After any call there may be work in `outbox`, and `step` may have something to do."""

    def __init__(
        self,
        config: Config,
        registry: Mapping[str, type[Plugin]],
        gates: Gates,
        *,
        api: Api | None = None,
        clock: Clock | None = None,
        random: Random | None = None,
        longest_parked: float = 300,
    ) -> None:
        self.api: Api = api or NoApi()
        self.clock = clock = clock or Clock()
        self.on_wake: Callable[[], None] = lambda: None
        """Called when a plugin, rather than the driver, may have given `step` something to do."""
        self.outbox: deque[Work] = deque()
        self.waiting: dict[str, WaitingPod] = {}
        self.cluster, self.stats, self.records = Cluster(), Stats(), Records()
        random = random or Random()
        self.profiles = {
            spec.name: Profile(registry, Context(self.cluster, gates, clock, random, self, spec, self.stats))
            for spec in config.profiles
        }
        backoff = config.pod_initial_backoff_seconds, config.pod_max_backoff_seconds
        self.queue = Queue(self.cluster, self.profiles.values(), self.stats, clock.now, backoff, longest_parked)
        self.kinds: list[Kind[Any]] = list(dict.fromkeys([POD, NODE, *self.cluster.stores, *self.queue.parking.kinds]))
        """What the driver must list and watch."""
        self.nominations = Nominations(self.cluster, self.queue)
        self.intake = Intake(self.cluster, self.profiles, self.queue, self.nominations, self.stats, self._settle)
        self.apply, self.delete, self.unreadable = self.intake.apply, self.intake.delete, self.intake.unreadable
        self.gangs = None if (gangs := gangs_of(self.cluster)) is None else GangCycle(self, gangs)
        self.assumed_at: dict[str, float] = {}
        """By UID and by the clock, the oldest first."""
        self._self_check = SelfCheck(self.cluster)
        self._cycles = 0

    # For plugins

    def wake(self, plugin: str) -> None:
        self.queue.wake_parked(self.queue.parking.rejected_by(plugin), "ForceActivate")
        self.on_wake()

    def note(self, pod: Pod, reason: str, message: str) -> None:
        self.outbox.append(Note(pod, reason, message, "Normal"))
        self.on_wake()

    def saw(self, kind: Kind[Any], raw: bytes) -> None:
        obj = kind.decode(raw)
        if obj.metadata.uid in self.cluster.store(kind).by_uid:
            self.apply(kind, obj, raw)
            self.on_wake()

    # The cycle

    def next_due(self) -> float | None:
        """By the clock, when `step` will have something to do even if nothing else happens."""
        self.catch_up()
        return self.queue.next_due()

    def catch_up(self) -> None:
        """A standby calls this in place of `step`."""
        if self.gangs is not None:
            self.gangs.catch_up()

    def step(self) -> bool:
        """One attempt at the next Pod or gang. False if none is ready."""
        self.catch_up()
        entry = self.queue.pop()
        if entry is None:
            return False
        pod, profile = entry.pod, entry.profile
        if pod.terminating:
            profile.end_attempt(pod.uid)
            self.outbox.append(Note(pod, "FailedScheduling", f"skip schedule deleting pod: {pod.key}"))
            return True
        if self.gangs is not None and self.gangs.attempt(entry):
            return True
        started, state = perf_counter(), CycleState(entry.answers)
        self.stats.timing_plugins = self._cycles % _TIME_PLUGINS_EVERY == 0
        self._cycles += 1
        try:
            if entry.trouble is not None:
                raise entry.trouble
            decision = decide(profile, state, pod)
        except Question as question:
            self.outbox.append(Fetch(entry, question))
            return True
        except Exception as error:
            self.fail(entry, self.draft(entry, None, started), started, self.failure_of(pod, error))
            return True
        finally:
            self.stats.timing_plugins = False
        record = self.draft(entry, decision, started)
        if decision.placed is None:
            self._reject(entry, decision, record, started)
        else:
            state.scratch.clear()
            self.start_binding(Bind(Binding(profile, state, decision.placed), entry, record, started))
        return True

    def failure_of(self, pod: Pod, error: Exception) -> Failure:
        _log.error("A Pod could not be decided", pod=pod.key, error=str(error), exc_info=_cause(error))
        return Failure(str(error) if isinstance(error, PluginError) else f"{type(error).__name__}: {error}")

    def draft(self, entry: Entry, decision: Decision | None, started: float) -> DecisionRecord:
        seconds = perf_counter() - started
        entry.attempts += 1
        entry.profile.end_attempt(entry.pod.uid)
        self.stats.algorithm_seconds[()].observe(seconds)
        return draft(entry, decision, seconds)

    def start_binding(self, work: Bind) -> None:
        placed = work.binding.pod
        if self.gangs is not None:
            work.binding.barrier = self.gangs.barrier_for(placed)
        held = self.cluster.nominated.get(placed.uid)
        self.cluster.assume(placed)
        self.assumed_at[placed.uid] = self.clock.now()
        if held is not None and held.node_name != placed.node_name:
            self.nominations.freed(held)
        self.queue.changed(POD, Action.ADD, None, placed, "AssignedPodAdd")
        work.entry.last_change_seen = self.queue.parking.changes
        if (failure := work.binding.reserve_and_permit()) is None:
            self.outbox.append(work)
        else:
            self.failed(work, failure)

    def _reject(self, entry: Entry, decision: Decision, record: DecisionRecord, started: float) -> None:
        plan, pod = decision.plan, entry.pod
        # What a cleared nomination wakes is no news to the Pod that held it.
        unseen = self.queue.parking.changes - entry.last_change_seen
        nominate = None if plan is None else plan.nominate
        nominated = self.nominations.set(entry, nominate)
        if nominate is not None or not self._awaits_word_of_its_victims(pod):
            self.outbox.append(SetStatus(pod, "Unschedulable", decision.message, nominated))
        if plan is not None and (plan.victims or plan.write):
            self.evict(entry, plan)
        if not unseen:
            entry.last_change_seen = self.queue.parking.changes
        self.conclude(entry, record, started, "unschedulable", decision.message)
        self.queue.park(entry, decision.rejecting_plugins, pod.uid in self.cluster.nominated, cheap=not entry.answers)

    def _awaits_word_of_its_victims(self, pod: Pod) -> bool:
        """Such a retry has only outrun the watch, and is not worth a write."""
        held, cluster = self.cluster.nominated.get(pod.uid), self.cluster
        if held is None or held.node_name not in cluster.row_of:
            return False
        pods = cluster.pods_on[cluster.row_of[held.node_name]].values()
        return any(other.uid in cluster.doomed and not other.terminating for other in pods)

    def evict(self, entry: Entry, plan: Plan) -> None:
        for other in self.nominations.outranked_by(entry.pod, plan.nominate or ""):
            self.outbox.append(SetStatus(other.pod, nominated_node=self.nominations.set(other, "")))
            self.queue.wake(other, "NominationCleared")
        victims = []
        for victim in plan.victims:
            if victim.uid not in self.cluster.doomed:
                self.cluster.doomed.add(victim.uid)
                self.cluster.evictions.append((self.clock.now(), victim))
            # A Pod that waits at Permit has not started, so it need only give its room back.
            if (waiting := self.waiting.get(victim.uid)) is not None and waiting.waits:
                waiting.reject("DefaultPreemption", "preempted")
            else:
                victims.append(victim)
        if plan.victims:
            self.stats.preemption_victims[()].observe(len(plan.victims))
        if victims or plan.write:
            entry.evicting = True
            self.outbox.append(Evict(entry, entry.pod, tuple(victims), plan.write))

    def fail(self, entry: Entry, record: DecisionRecord, started: float, failure: Failure, keep: str = "") -> None:
        """`keep` is a node on which the Pod is to hold its room until the next try."""
        entry.told = ""
        reason, outcome = ("SchedulerError", "error") if failure.is_error else ("Unschedulable", "unschedulable")
        self.conclude(entry, record, started, outcome, failure.message)
        if entry.place is Place.GONE:
            return
        self.outbox.append(SetStatus(entry.pod, reason, failure.message, self.nominations.set(entry, keep)))
        if failure.is_error:
            self.queue.retry(entry)
        else:
            self.queue.park(entry, frozenset([failure.plugin]), cheap=False)

    def conclude(self, entry: Entry, record: DecisionRecord, started: float, outcome: str, message: str = "") -> None:
        self.stats.attempt_seconds[entry.profile.name, outcome].observe(perf_counter() - started)
        record.outcome, record.message, record.total_seconds = outcome, message, self.clock.now() - entry.first_queued
        self.records.add(record)

    def _settle(self, uid: str) -> None:
        self.assumed_at.pop(uid, None)
        self.outbox.append(Settled(uid))

    # The driver's answers

    def set_served(self, kind: Kind[Any], served: bool) -> None:
        if (store := self.cluster.stores.get(kind)) is not None and store.served != served:
            store.served = served
            self.queue.wake_parked(list(self.queue.parking.entries()), "ForceActivate")

    def bound(self, work: Bind) -> None:
        """The Pod stays assumed until the watch shows it."""
        entry = work.entry
        if work.binding.barrier is not None:
            work.binding.barrier.arrive(entry.pod.uid)
        self.conclude(entry, work.record, work.started, "scheduled")
        attempts = str(entry.attempts) if entry.attempts < _MOST_ATTEMPTS_LABELLED else f"{_MOST_ATTEMPTS_LABELLED}+"
        self.stats.pod_attempts[()].observe(entry.attempts)
        self.stats.pod_sli_seconds[(attempts,)].observe(work.record.total_seconds)

    def failed(self, work: Bind, failure: Failure) -> None:
        """The one rollback. The Binding must be known not to have landed, and never to land."""
        placed, entry = work.binding.pod, work.entry
        work.binding.unreserve()
        unseen = self.queue.parking.changes - entry.last_change_seen
        if self.cluster.pods.get(placed.uid) is placed:
            preempted = placed.uid in self.cluster.doomed
            self.cluster.remove_pod(placed.uid)
            del self.assumed_at[placed.uid]
            self.queue.changed(POD, Action.DELETE, placed, None, "AssignedPodDelete")
            entry.changed |= preempted  # It may well fit elsewhere.
        if not unseen:
            entry.last_change_seen = self.queue.parking.changes
        barrier = work.binding.barrier
        if barrier is None or placed.uid not in barrier.members:
            self.fail(entry, work.record, work.started, failure)
            return
        barrier.fail(placed.name, failure)
        # Once the others are being bound, nobody else may take the room that the gang lacks.
        holds = barrier.passed and not entry.pod.terminating and placed.uid not in self.cluster.pods
        self.fail(entry, work.record, work.started, failure, keep=placed.node_name if holds else "")
        assert self.gangs is not None
        self.gangs.backs_off(entry)

    def evicted(self, work: Evict, error: Exception | None = None) -> None:
        """With an error, some victims may be left. The preemptor then starts over after a backoff."""
        entry = work.entry
        if error is not None:
            self.cluster.doomed.difference_update(victim.uid for victim in work.victims)
        if error is None or entry.place is Place.GONE:
            self.queue.release(entry)
            return
        entry.evicting = False
        self.queue.take(entry)
        message = f"making room for this Pod: {error}"
        self.outbox.append(SetStatus(entry.pod, "SchedulerError", message, self.nominations.set(entry, "")))
        self.queue.retry(entry)

    def fetched(self, work: Fetch, answer: object) -> None:
        entry = work.entry
        if entry.place is Place.GONE:
            return
        if entry.changed:  # The answer is about another version of the Pod.
            entry.answers = {}
        else:
            entry.answers[work.question.key] = answer
        self.queue.resume(entry)

    # Looking inside

    def oldest_assumed_seconds(self) -> float:
        return self.clock.now() - next(iter(self.assumed_at.values())) if self.assumed_at else 0.0

    def self_check(self) -> list[str]:
        """Checks a few more rows of the cache against its objects. Returns the differences, which are repaired."""
        repaired = self._self_check.step()
        if repaired:
            self.stats.self_check_repairs += len(repaired)
            self.queue.wake_parked(list(self.queue.parking.entries()), "ForceActivate")
            self.on_wake()
        return repaired

    def debug(self) -> dict[str, Any]:
        """Assumed Pods, queues and nominations, as plain data."""
        now, pods = self.clock.now(), self.cluster.pods
        queues: dict[str, list[str]] = {place: [] for place in self.queue.sizes()}
        for entry in self.queue.entries.values():
            queues.get(entry.place, []).append(entry.pod.key)
        return {
            "nodes": len(self.cluster.all_rows),
            "pods": len(pods),
            "assumed": [
                {"pod": pods[uid].key, "node": pods[uid].node_name, "seconds": round(now - since, 3)}
                for uid, since in self.assumed_at.items()
            ],
            "waiting": [{"pod": each.pod.key, "plugins": list(each.waits)} for each in self.waiting.values()],
            "queues": queues,
            "nominations": [{"pod": pod.key, "node": pod.node_name} for pod in self.cluster.nominated.values()],
        }

    def validate(self) -> None:
        """Raises AssertionError if the cache or the queue is out of step with its objects. For tests."""
        validate(self.cluster)
        self.queue.validate()
        aside = {uid for uid, entry in self.queue.entries.items() if entry.place is Place.ASIDE}
        assert self.assumed_at.keys() == self.cluster.assumed <= aside, "the assumed Pods"
        assert self.cluster.nominated.keys() <= self.queue.entries.keys(), "the nominated Pods"


def _cause(error: Exception) -> BaseException | None:
    """What deserves a traceback: not an error that a plugin answered with on purpose."""
    return error.__cause__ if isinstance(error, PluginError) else error
