"""The scheduler without any I/O: events go in, Units go from the queue through `attempt` and commit, work comes out."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from random import Random
from time import perf_counter
from typing import Any

import structlog

from scheduler.actions.attempt import ACTIONS, attempt, still_stands
from scheduler.actions.place import place
from scheduler.actions.trial import Steps, Trial
from scheduler.batch.gangs import gangs_of
from scheduler.batch.moves import moves_of
from scheduler.cache.arrays import Mask
from scheduler.cache.cluster import Cluster
from scheduler.cache.validation import SelfCheck, validate
from scheduler.config.model import Config
from scheduler.engine.commit import Committer
from scheduler.engine.intake import Intake, Raw
from scheduler.engine.queue import Queue
from scheduler.engine.queued import Place, Queued, Run
from scheduler.engine.records import Records
from scheduler.engine.roster import Roster
from scheduler.engine.slices import Slices
from scheduler.engine.succession import take_over
from scheduler.engine.timers import Timers
from scheduler.engine.work import MOVED, Bind, Evict, Expel, Fetch, Note, Relocate, Settled
from scheduler.framework.clock import Clock
from scheduler.framework.context import Api, Context, NoApi
from scheduler.framework.failure import Failure
from scheduler.framework.filtering import allowed_rows
from scheduler.framework.gates import Gates
from scheduler.framework.plugin import Plugin
from scheduler.framework.profile import Profile
from scheduler.framework.proposal import Proposal
from scheduler.framework.stats import Stats
from scheduler.framework.status import PluginError
from scheduler.framework.waiting import WaitingPod
from scheduler.objects.meta import Kind
from scheduler.objects.node import NODE
from scheduler.objects.pod import Pod
from scheduler.objects.pod_schema import POD

_log = structlog.get_logger()
_TIDY_SECONDS = 20.0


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
        records: Records | None = None,
    ) -> None:
        """`records` and their counters may be shared with other engines."""
        self.api: Api = api or NoApi()
        self.clock = clock = clock or Clock()
        self.on_wake: Callable[[], None] = lambda: None
        """Called when anything but `step` itself may have given `step` something to do."""
        self.on_proposal: Callable[[Trial, Proposal], None] | None = None
        """Shown the outcome of each attempt, before it is carried out."""
        self.waiting: dict[str, WaitingPod] = {}
        self.timers = Timers(clock)
        self.records = records or Records(Stats(), clock)
        self.cluster, self.stats, random = Cluster(), self.records.stats, random or Random()
        self.cluster.kept.accounting = gates.accounting()
        self.profiles = {
            spec.name: Profile(registry, Context(self.cluster, gates, clock, random, self, spec, self.stats))
            for spec in config.profiles
        }
        # What a policy protects is safe from the Pods of every profile.
        protectors = {hook.name: hook for profile in self.profiles.values() for hook in profile.may_evict}
        for profile in self.profiles.values():
            profile.may_evict = list((protectors | {hook.name: hook for hook in profile.may_evict}).values())
        queue = self.queue = Queue(self.cluster, self.profiles, self.stats, clock.now, longest_parked)
        self.kinds: list[Kind[Any]] = list(dict.fromkeys([POD, NODE, *self.cluster.stores, *queue.parking.kinds]))
        """What the driver must list and watch."""
        roster = self.roster = Roster(queue, gangs_of(self.cluster), clock, lambda unit: self._slices.call_off(unit))
        commit = self._commit = Committer(config, self.profiles, queue, roster, self.records, clock)
        self.outbox, self.assumed_at, self._nominations = commit.outbox, commit.assumed_at, commit.nominations
        self.intake = Intake(
            self.cluster, self.profiles, queue, roster, commit.nominations, self.stats, self._settle, self.outbox.append
        )
        self._slices = Slices(commit, self.stats, clock.now)
        self.paused_gangs, self._tentative = self._slices.paused_gangs, self._slices.tentative
        self._self_check = SelfCheck(self.cluster)
        self._next_tidy = clock.now() + _TIDY_SECONDS

    # For informers

    def apply(self, kind: Kind[Any], obj: Any, raw: Raw, /) -> None:
        if (trial := self._tentative.trial) is not None and obj.metadata.uid in trial.unit.members:
            self._slices.withdraw_placements()
        self.intake.apply(kind, obj, raw)
        self.on_wake()

    def delete(self, kind: Kind[Any], uid: str, /) -> None:
        self.intake.delete(kind, uid)
        self.on_wake()

    def unreadable(self, kind: Kind[Any], raw: Raw, error: Exception, /) -> None:
        self.intake.unreadable(kind, raw, error)
        self.on_wake()

    def take_over_from(self, last: Engine) -> None:
        """Before the first step, with a cache that shows all that `last` has written."""
        self.regroup()
        take_over(self._commit, last._commit)

    # For plugins

    def wake(self, plugin: str, test: Callable[[Pod], bool] | None = None) -> None:
        if test is None:
            self.queue.wake_parked(self.queue.parking.rejected_by(plugin), "ForceActivate")
        else:
            self.queue.retry_while(plugin, test)
        self.on_wake()

    def note(self, pod: Pod, reason: str, message: str) -> None:
        self.outbox.append(Note(pod, reason, message, "Normal"))
        self.on_wake()

    def call_at(self, when: float, callback: Callable[[], None]) -> None:
        if when < self.timers.set.get(callback, math.inf):
            self.timers.set[callback] = when
            self.on_wake()

    def evict(self, pods: Sequence[Pod], reason: str, message: str) -> None:
        self._commit.expel(pods, reason, message)
        self.on_wake()

    def allowed(self, pod: Pod) -> Mask:
        return allowed_rows(self.profiles.get(pod.scheduler_name) or next(iter(self.profiles.values())), pod)

    def saw(self, kind: Kind[Any], raw: bytes) -> None:
        obj = kind.decode(raw)
        if obj.metadata.uid in self.cluster.store(kind).by_uid:
            self.apply(kind, obj, raw)

    # The cycle

    def next_due(self) -> float | None:
        """By the clock, when `step` will have something to do even if nothing else happens."""
        self.regroup()
        return min((due for due in (self.queue.next_due(), self.timers.next_due()) if due is not None), default=None)

    def regroup(self) -> None:
        """All that a standby need do to keep up."""
        self.intake.resolve_again()
        if self._tentative.is_outdated:
            self._slices.withdraw_placements()
        self.roster.regroup()
        if self.queue.reserving and self._commit.reserver is not None:
            self._commit.reserver.end_those_of_the_gone()

    def catch_up(self) -> None:
        """Forms the Units, and takes up the Holds and reservations that Pods tell of before any room is given."""
        self.regroup()
        if self._nominations.unranked:
            self._rank_holds()
        if (reserver := self._commit.reserver) is not None and not reserver.has_recalled:
            reserver.recall()

    def _rank_holds(self) -> None:
        self._slices.withdraw_placements()
        unranked = self._nominations.unranked
        for unit in dict.fromkeys(self.queue.members[uid].unit for uid in unranked):
            if unit is not None:
                with (trial := Trial(unit, self.profiles)).transaction, suppress(PluginError):
                    trial.begin()  # An error shows at the Unit's own attempt.
                for uid, node_name in trial.transaction.homes.items():
                    self._nominations.hold(unit.members[uid], node_name, trial.guaranteed)
        unranked.clear()

    def step(self) -> bool:
        """An attempt at the next Unit, to its end or to a pause. False if none is ready."""
        self.catch_up()
        if self.timers.set and self.timers.any_due():
            self._slices.withdraw_placements()
            self.timers.run()
        unit = self.queue.pop()
        self._slices.begin_rest()
        if unit is None:
            return False
        if unit.run is not None and unit.run.is_resting and (rest := self._slices.rest_left()) > 0:
            self.queue.resume(unit, after=rest)
        elif unit.committing or not self._sets_aside(unit):
            self._slices.go_on(unit, unit.run or Run(trial := Trial(unit, self.profiles), self._cycle(unit, trial)))
        return True

    def _sets_aside(self, unit: Queued) -> bool:
        pod = unit.lead
        barrier = self._commit.barriers.get(self.queue.members[pod.uid].gang)
        # The members behind a barrier may yet give their room back, so the rest of the gang cannot count on them.
        if not pod.terminating and (barrier is None or (unit.gang is None and barrier.failure is None)):
            return False
        self._slices.call_off(unit)
        if pod.terminating:
            self.queue.move(unit, Place.ASIDE)
            self.outbox.append(Note(pod, "FailedScheduling", f"skip schedule deleting pod: {pod.key}"))
        else:
            self.queue.wait_for(unit, barrier)
        return True

    def _cycle(self, unit: Queued, trial: Trial) -> Steps[None]:
        try:
            if unit.trouble is not None:
                raise unit.trouble
            passes_by = self._tentative.trial is not None
            proposal = yield from attempt(trial, (place,) if passes_by else ACTIONS)
            if passes_by and not proposal.placements:
                self._slices.withdraw_placements()
                self.queue.resume(unit)
                return
            stands = not trial.outdated or (yield from still_stands(trial, proposal))
        except Exception as error:
            _log.error("A Pod could not be decided", pod=unit.key, error=str(error), exc_info=_cause(error))
            text = str(error) if isinstance(error, PluginError) else f"{type(error).__name__}: {error}"
            self._commit.fail(unit, Failure(text), trial.started)
            return
        self.stats.algorithm_seconds[()].observe(perf_counter() - trial.started)
        if self.on_proposal is not None:
            self.on_proposal(trial, proposal)
        if not stands:
            self.queue.resume(unit)
        elif self.paused_gangs and (senior := self._slices.crowded_out_by(unit, proposal)) is not None:
            self.queue.wait_for(unit, senior)
        elif (
            unit.gang is not None
            and (proposal.placements or proposal.victims or proposal.moves)
            and self.queue.defer(unit)
        ):
            return
        elif proposal.placements:
            yield from self._commit.start(unit, trial, proposal.placements)
        else:
            self._commit.reject(unit, trial, proposal)

    def _settle(self, uid: str) -> None:
        if uid not in self.queue.members:
            self.assumed_at.pop(uid, None)
        self.outbox.append(Settled(uid))

    # The driver's answers

    def set_served(self, kind: Kind[Any], served: bool) -> None:
        if (store := self.cluster.stores.get(kind)) is not None and store.served != served:
            store.served = served
            self.queue.wake_parked(list(self.queue.parking.since), "ForceActivate")

    def bound(self, work: Bind) -> None:
        self._commit.bound(work)
        if work.binding.barrier is not None:
            self.on_wake()

    def failed(self, work: Bind, failure: Failure) -> None:
        self._commit.failed(work, failure)
        self.on_wake()

    def evicted(self, work: Evict, error: Exception | None = None) -> None:
        """With an error, some victims may be left. The preemptor then starts over after a backoff."""
        if (unit := self._commit.evicted(work, error)) is not None:
            self._slices.call_off(unit)
            self._commit.fail(unit, Failure(f"making room for this Pod: {error}"), None)
        self.on_wake()

    def expelled(self, work: Expel, error: Exception | None = None) -> None:
        """With an error, some victims may be left, and count as running again."""
        if error is None:
            self.stats.policy_evictions[(work.reason,)] += len(work.victims)
            return
        _log.error("A Pod could not be evicted", reason=work.reason, error=str(error))
        for victim in work.victims:
            self.cluster.set_doomed(victim.uid, False)

    def relocated(self, work: Relocate, error: Exception | None = None) -> None:
        self.stats.policy_evictions[(MOVED,)] += work.made
        if error is not None:
            _log.warning("A Pod could not be moved", pod=work.current.pod.key, error=str(error))
            self._commit.not_relocated(work)
            self.on_wake()

    def fetched(self, work: Fetch) -> None:
        work.run.unanswered -= 1
        if work.unit.run is work.run and not work.run.unanswered:
            self.queue.resume(work.unit)
            self.on_wake()

    # Looking inside

    def oldest_assumed_seconds(self) -> float:
        return self.clock.now() - next(iter(self.assumed_at.values())) if self.assumed_at else 0.0

    def self_check(self) -> list[str]:
        """Checks a few more rows of the cache against its objects. Returns the differences, which are repaired."""
        repaired = self._self_check.step()
        if repaired:
            self.stats.self_check_repairs += len(repaired)
            self.queue.wake_parked(list(self.queue.parking.since), "ForceActivate")
            self.on_wake()
        return repaired

    def tidy(self) -> None:
        """Call it every few seconds. What a Pod has made the cache keep is then gone within a minute of it."""
        if self.clock.now() >= self._next_tidy:
            self._next_tidy = self.clock.now() + _TIDY_SECONDS
            self.cluster.forget_idle()

    def debug(self) -> dict[str, Any]:
        """Assumed Pods, queues and nominations, as plain data."""
        now, pods = self.clock.now(), self.cluster.pods
        queues: dict[str, list[str]] = {place: [] for place in self.queue.sizes()}
        for member in self.queue.members.values():
            queues.get(member.unit.place if member.unit else "", []).append(member.pod.key)
        return {
            "nodes": len(self.cluster.all_rows),
            "pods": len(pods),
            "assumed": [
                {"pod": pods[uid].key, "node": pods[uid].node_name, "seconds": round(now - since, 3)}
                for uid, since in self.assumed_at.items()
            ],
            "waiting": [{"pod": each.pod.key, "plugins": list(each.waits)} for each in self.waiting.values()],
            "queues": queues,
            "nominations": [{"pod": pod.key, "node": pod.node_name} for pod in self.cluster.holds.pods.values()],
            "reservations": [
                {"for": each.name, "nodes": [pod.node_name for pod in each.pods]} for each in self.queue.reserving
            ],
        }

    def validate(self) -> None:
        """Raises AssertionError if the cache or the queue is out of step with its objects. For tests."""
        validate(self.cluster)
        self.queue.validate()
        seated = {uid for uid, member in self.queue.members.items() if member.unit is not None}
        assumed = self.cluster.assumed - {pod.uid for pod in self._tentative.pods}
        assert self.assumed_at.keys() == assumed == self.queue.members.keys() - seated, "the assumed Pods"
        moved = {move.held.uid for move in moves.under_way} if (moves := moves_of(self.cluster)) else set()
        assert self.cluster.holds.pods.keys() - seated == moved, "the Holds"


def _cause(error: Exception) -> BaseException | None:
    """What deserves a traceback: not an error that a plugin answered with on purpose."""
    return error.__cause__ if isinstance(error, PluginError) else error
