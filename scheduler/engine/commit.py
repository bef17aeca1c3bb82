"""Carries out a Proposal. Nothing else assumes a Pod or gives out work, and the answers to that work come back here."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping, Sequence
from time import perf_counter

from scheduler.actions.trial import Steps, Trial
from scheduler.batch.moves import moves_of
from scheduler.batch.reservations import reservations_of
from scheduler.config.model import Config
from scheduler.engine.moving import Mover
from scheduler.engine.nominations import Nominations
from scheduler.engine.queue import Queue
from scheduler.engine.queued import Member, Place, Queued
from scheduler.engine.records import Records
from scheduler.engine.reserving import Reserver
from scheduler.engine.roster import Roster
from scheduler.engine.timers import ROUNDING_SECONDS
from scheduler.engine.work import Bind, Evict, Expel, Relocate, SetStatus, Work
from scheduler.formats.records import DecisionRecord
from scheduler.framework.barrier import Barrier
from scheduler.framework.binding import Binding
from scheduler.framework.clock import Clock
from scheduler.framework.failure import Failure
from scheduler.framework.plugin import Action
from scheduler.framework.profile import Profile
from scheduler.framework.proposal import Evidence, Placement, Proposal, Watch
from scheduler.framework.status import PluginError
from scheduler.objects.pod import Pod
from scheduler.objects.pod_schema import POD

# A gang's failed attempts may cost this many decisions a second, which is a few percent of the time, and it may save
# up for some seconds. Going through its members is charged as a decision for every forty.
_DECISIONS_PER_SECOND, _SECONDS_SAVED, _MEMBERS_PER_DECISION = 100, 5, 40
_OVERTAKEN = Failure("its room was taken while the gang was being decided.", is_error=False)


class Committer:
    def __init__(
        self,
        config: Config,
        profiles: Mapping[str, Profile],
        queue: Queue,
        roster: Roster,
        records: Records,
        clock: Clock,
    ) -> None:
        context = next(iter(profiles.values())).context
        cluster = context.cluster
        self._config, self.cluster, self.queue, self._roster = config, cluster, queue, roster
        self._records, self._clock, self._members = records, clock, queue.members
        self.nominations = Nominations(cluster, queue)
        self._announces = context.gates["NominatedNodeNameForExpectation"]
        reservations = reservations_of(cluster)
        self.reserver = None if reservations is None else Reserver(reservations, queue, profiles)
        moves = moves_of(cluster)
        self.mover = None if moves is None else Mover(moves, cluster, self.nominations, context)
        self.outbox: deque[Work] = deque()
        self.assumed_at: dict[str, float] = {}
        """By UID and by the clock, the oldest first."""
        self.barriers: dict[str, Barrier] = {}
        """By gang, until it has been passed or all behind it have given their room back."""

    # Starting

    def start(self, unit: Queued, trial: Trial, placements: Sequence[Placement]) -> Steps[None]:
        """A large gang is assumed over several steps. The barrier keeps it whole."""
        uids = {placement.pod.uid: None for placement in placements}
        barrier = self._barrier_for(unit, list(uids)) if self.barriers or unit.gang else None
        self._roster.begin_commit(unit, uids)
        released = list(filter(None, map(self.nominations.release, uids)))
        started, seconds = trial.started, perf_counter() - trial.started
        for i, placement in enumerate(placements):
            if i:
                unit.minimum = len(unit.members)
                yield ()
            is_current = not trial.outdated and placement.pod.uid in unit.members
            checked = placement if is_current else (yield from self._confirmed(unit, trial, placement))
            if isinstance(checked, Placement):
                self._assume(self._members[checked.pod.uid], checked, barrier, started, seconds)
            elif barrier is not None:
                barrier.fail(placement.pod.name, checked)
            if barrier is not None and barrier.failure is not None:
                self._give_up(unit, barrier, barrier.failure, list(uids)[i + isinstance(checked, Placement) :], started)
                break
        self.queue.move(unit, Place.GONE)
        for held in released:
            if (placed := self.cluster.pods.get(held.uid)) is None or placed.node_name != held.node_name:
                self.nominations.freed(held)

    def _barrier_for(self, unit: Queued, uids: list[str]) -> Barrier | None:
        lead = self._members[unit.lead.uid]
        if unit.gang is not None and (gathering := lead.profile.context.gathering) is not None:
            self.barriers[unit.key] = Barrier(unit.key, uids, unit.gang.timeout_seconds or gathering.timeout_seconds)
        if (barrier := self.barriers.get(lead.gang)) is not None:
            barrier.unsettled.update(uids)
        return barrier

    def _confirmed(self, unit: Queued, trial: Trial, placement: Placement) -> Steps[Placement | Failure]:
        try:
            found = yield from trial.confirm(placement.pod.uid, placement.pod.node_name)
        except PluginError as error:
            return Failure.of(error)
        if placement.pod.uid not in unit.members:
            return Failure("it is no longer a pending member.", is_error=False)
        stayed = found is not None and found.pod.node_name == placement.pod.node_name
        return Placement(found.pod, found.state, placement.evidence) if found and stayed else found or _OVERTAKEN

    def _assume(
        self, member: Member, placement: Placement, barrier: Barrier | None, started: float, seconds: float
    ) -> None:
        placed, record = placement.pod, self._records.draft(member, placement.evidence, seconds)
        record.node, member.told = placed.node_name, ""
        placement.state.scratch.clear()
        self._roster.unseat(member)
        if (held := self.nominations.release(placed.uid)) is not None:  # It has been nominated during a pause.
            self.nominations.freed(held)
        self.cluster.assume(placed)
        if self.mover is not None:
            self.mover.arrived(placed)
        self.assumed_at[placed.uid] = self._clock.now()
        self.queue.changed(POD, Action.ADD, None, placed, "AssignedPodAdd")
        binding = Binding(member.profile, placement.state, placed, barrier)
        work = Bind(binding, member, record, started, self.queue.parking.changes)
        if (failure := binding.reserve_and_permit()) is None:
            # So that autoscalers and the next leader see the room as taken.
            if self._announces and binding.may_take_long() and self.nominations.announce(member, placed.node_name):
                self.outbox.append(SetStatus(member.pod, nominated_node=placed.node_name))
            self.outbox.append(work)
        else:
            self.failed(work, failure)

    def _give_up(self, unit: Queued, barrier: Barrier, failure: Failure, unassumed: list[str], started: float) -> None:
        for member in [self._members[uid] for uid in unit.members]:
            self._fail(member, self._records.draft(member, Evidence(), 0), started, failure)
            self.queue.retry(self._roster.seat_alone(member, member.first_queued), self._after_an_error(member))
        self._settle(barrier, *unassumed)

    def bound(self, work: Bind) -> None:
        """The Pod stays assumed until the watch shows it."""
        if (barrier := work.binding.barrier) is not None:
            barrier.arrive(work.binding.pod.uid)
            self._settle(barrier, work.binding.pod.uid)
        self._records.conclude(work.member, work.record, work.started, "scheduled")

    def failed(self, work: Bind, failure: Failure) -> None:
        """The one rollback. The Binding must be known not to have landed, and never to land."""
        placed, member, barrier, parking = work.binding.pod, work.member, work.binding.barrier, self.queue.parking
        work.binding.unreserve()
        unseen, preempted = parking.changes - work.last_change_seen, placed.uid in self.cluster.doomed
        if self.cluster.pods.get(placed.uid) is placed:
            self.cluster.remove_pod(placed.uid)
            del self.assumed_at[placed.uid]
            self.queue.changed(POD, Action.DELETE, placed, None, "AssignedPodDelete")
        keep = ""
        if barrier is not None:
            if placed.uid in barrier.members:
                barrier.fail(placed.name, failure)
                # Once the others are being bound, nobody else may take the room that the gang lacks.
                keep = placed.node_name if barrier.passed and not member.pod.terminating else ""
            self._settle(barrier, placed.uid)
        self._fail(member, work.record, work.started, failure, keep)
        if member.gone:
            return
        unit = self._roster.seat_alone(member, member.first_queued)
        if failure.is_error or barrier is not None:
            self.queue.retry(unit, self._after_an_error(member))
            return
        # A Pod that was preempted may well fit elsewhere. The room that it gives back is no news to it.
        unit.changed = preempted or not member.pod.schedules_like(placed.on(""))
        unit.last_change_seen = work.last_change_seen if unseen else parking.changes
        wake_on = [Watch(member.pod, frozenset([failure.plugin]))]
        self.queue.park(unit, wake_on, [failure.plugin], self._after_a_rejection(member), may_hurry=False)

    def _settle(self, barrier: Barrier, *uids: str) -> None:
        barrier.unsettled.difference_update(uids)
        if (barrier.passed or not barrier.unsettled) and self.barriers.get(barrier.gang) is barrier:
            del self.barriers[barrier.gang]
            self.queue.release(barrier)

    # Staying pending

    def reject(self, unit: Queued, trial: Trial, proposal: Proposal) -> None:
        # What a cleared nomination wakes is no news to the Unit that held it.
        started = trial.started
        unseen, seconds = self.queue.parking.changes - unit.last_change_seen, perf_counter() - started
        holds, members = proposal.holds, [self._members[uid] for uid in unit.members]
        victims, moves = self._victims_by_member(unit, proposal), proposal.moves
        for member in members:
            uid = member.pod.uid
            nominated = self.nominations.set(member, None if holds is None else holds.get(uid, ""), trial.guaranteed)
            # Only what is news to a member is written to it, so a large gang that stays stuck costs next to nothing.
            if (
                unit.gang is not None
                and member.told == proposal.message
                and not (nominated is not None or victims or moves)
            ):
                continue
            member.told = proposal.message
            if holds is not None or not self._awaits_word_of_its_victims(uid):
                self.outbox.append(SetStatus(member.pod, proposal.reason, proposal.message, nominated))
            evidence = proposal.evidence.get(uid) or Evidence(len(self.cluster.all_rows))
            record = self._records.draft(member, evidence, seconds)
            record.nominated_node = (holds or {}).get(uid, "")
            record.victims = [victim.key for victim in victims.get(uid, ())]
            record.moves, moves = [move.record for move in moves], ()
            self._records.conclude(member, record, started, "unschedulable", proposal.message)
        if proposal.moves:
            self._relocate(unit, proposal)
        if proposal.victims or proposal.writes:
            self._evict(unit, proposal, victims)
        outlook = proposal.outlook
        if self.reserver is not None:
            self.reserver.set(unit, outlook.reservation, outlook.displaced)
        self.queue.parking.takings += bool(holds or outlook.reservation)
        if not unseen:
            unit.last_change_seen = self.queue.parking.changes
        backoff = self._after_a_rejection(self._members[unit.lead.uid])
        blamed = trial.blockers | set(trial.refusal[:1] if trial.refusal else ())
        if unit.gang is not None and (gathering := trial.profile.context.gathering) is not None:
            backoff = max(self._pace(unit, trial, proposal), backoff * trial.asked)
            blamed.add(gathering.plugin)
        retry_at = outlook.retry_at and self._clock.now() + outlook.retry_at - self._clock.wall() + ROUNDING_SECONDS
        # Only a cheap attempt may skip its backoff, or one Pod could keep a core busy for as long as others churn.
        is_cheap = not (trial.asked or trial.is_slow or unit.gang)
        self.queue.park(unit, proposal.wake_on, blamed, backoff, is_cheap, retry_at)

    def _pace(self, unit: Queued, trial: Trial, proposal: Proposal) -> float:
        """A gang backs off by what its attempts cost, not by their number, so that a cheap one keeps its turn."""
        now, gathering = self._clock.now(), trial.profile.context.gathering
        cost = (trial.decisions + trial.spent + len(unit.members) / _MEMBERS_PER_DECISION) / _DECISIONS_PER_SECOND
        # One that waits for its victims keeps room idle meanwhile, so it gets a greater share.
        owed = max(unit.paid_until, now - _SECONDS_SAVED) + (cost / 10 if proposal.holds else cost)
        unit.paid_until = min(owed, now + self._config.pod_max_backoff_seconds)
        least = gathering.backoff_seconds if gathering and trial.room and not proposal.holds else 0
        return max(unit.paid_until - now, least)

    def _awaits_word_of_its_victims(self, uid: str) -> bool:
        """Such a retry has only outrun the watch, and is not worth a write."""
        cluster = self.cluster
        row = cluster.row_of.get(cluster.holds.node_of(uid))
        return row is not None and any(
            other.uid in cluster.doomed and not other.terminating for other in cluster.pods_on[row].values()
        )

    def _victims_by_member(self, unit: Queued, proposal: Proposal) -> dict[str, list[Pod]]:
        """Each has those of the node that it holds. The first has the rest."""
        holders = {node_name: uid for uid, node_name in reversed((proposal.holds or {}).items())}
        first, found = next(iter(proposal.holds or unit.members)), dict[str, list[Pod]]()
        for victim in proposal.victims:
            if victim.uid in self.cluster.pods:
                found.setdefault(holders.get(victim.node_name, first), []).append(victim)
        return found

    def _clear_the_outranked(self, unit: Queued, proposal: Proposal) -> None:
        for uid, node_name in (proposal.holds or {}).items():
            for other in self.nominations.outranked_by(unit.members[uid], node_name):
                if other.unit is not None and other.unit is not unit:
                    self.outbox.append(SetStatus(other.pod, nominated_node=self.nominations.set(other, "")))
                    self.queue.wake(other.unit, "NominationCleared")

    def _relocate(self, unit: Queued, proposal: Proposal) -> None:
        assert self.mover is not None
        self._clear_the_outranked(unit, proposal)
        for move in proposal.moves:
            self._doom(move.pod)
        self.mover.begin(proposal.moves)
        name = f"{'gang' if unit.gang else 'Pod'} {unit.key}"
        self.outbox.append(Relocate(proposal.moves, self._members[unit.lead.uid], name, proposal.moves[0]))

    def not_relocated(self, work: Relocate) -> None:
        """The Unit is tried again, and so gives up its nominations or finds other Pods to move."""
        assert self.mover is not None
        self.mover.refused(work.moves[work.made :], work.current.pod)
        if work.member.unit is not None:
            self.queue.wake(work.member.unit, "ForceActivate")

    def _evict(self, unit: Queued, proposal: Proposal, by_member: dict[str, list[Pod]]) -> None:
        lead = self._members[unit.lead.uid]
        self._clear_the_outranked(unit, proposal)
        if proposal.victims:
            lead.profile.stats.preemption_victims[()].observe(len(proposal.victims))
        writes = proposal.writes
        for uid, victims in by_member.items() or [(lead.pod.uid, [])]:
            running = []
            for victim in victims:
                self._doom(victim)
                # A Pod that waits at Permit has not started, so it need only give its room back.
                if (waiting := lead.profile.context.waiting.get(victim.uid)) is not None and waiting.waits:
                    waiting.reject("", "preempted")
                else:
                    running.append(victim)
            if running or writes:
                member = self._members[uid]
                member.evicting += 1
                unit.evicting += 1
                self.outbox.append(Evict(member, member.pod, running, writes))
                writes = ()
        if self._roster.gangs is not None:
            self._roster.gangs.note_preempted(proposal.victims)

    def evicted(self, work: Evict, error: Exception | None = None) -> Queued | None:
        """With an error, some victims may be left. The preemptor's Unit is then returned, to start over."""
        for victim in work.victims if error is not None else ():
            self.cluster.set_doomed(victim.uid, False)
        work.member.evicting -= 1
        if (unit := work.member.unit) is None:
            return None
        unit.evicting -= 1
        if error is None:
            self.queue.release(unit, "PreemptionDone")
        return None if error is None else unit

    def expel(self, pods: Sequence[Pod], reason: str, message: str) -> None:
        """Those that are bound, and are not on their way out already."""
        cluster = self.cluster
        known = (cluster.pods[pod.uid] for pod in pods if pod.uid in cluster.pods and pod.uid not in cluster.assumed)
        if victims := [pod for pod in known if not (pod.terminating or pod.uid in cluster.doomed)]:
            for victim in victims:
                self._doom(victim)
            self.outbox.append(Expel(victims, reason, message))

    def _doom(self, victim: Pod) -> None:
        if victim.uid not in self.cluster.doomed:
            self.cluster.set_doomed(victim.uid, True)
            self.cluster.evictions.append((self._clock.now(), victim))

    def fail(self, unit: Queued, failure: Failure, started: float | None) -> None:
        """The whole Unit, after an error. `started` is None if it has no attempt to record."""
        for member in map(self._members.__getitem__, unit.members):
            if started is None:
                self._tell(member, failure, "")
            else:
                self._fail(member, self._records.draft(member, Evidence(), perf_counter() - started), started, failure)
        if self.reserver is not None:
            self.reserver.set(unit, None)
        self.queue.retry(unit, self._after_an_error(self._members[unit.lead.uid]))

    def _fail(self, member: Member, record: DecisionRecord, started: float, failure: Failure, keep: str = "") -> None:
        """`keep` is a node on which the Pod is to hold its room until the next try."""
        self._records.conclude(
            member, record, started, "error" if failure.is_error else "unschedulable", failure.message
        )
        if not member.gone:
            self._tell(member, failure, keep)

    def _tell(self, member: Member, failure: Failure, keep: str) -> None:
        member.told, reason = "", "SchedulerError" if failure.is_error else "Unschedulable"
        self.outbox.append(SetStatus(member.pod, reason, failure.message, self.nominations.set(member, keep)))

    def _after_a_rejection(self, member: Member) -> float:
        member.rejections, member.errors = member.rejections + 1, 0
        return self._backoff(member.rejections)

    def _after_an_error(self, member: Member) -> float:
        member.errors += 1
        return self._backoff(member.errors)

    def _backoff(self, failures: int) -> float:
        first, longest = self._config.pod_initial_backoff_seconds, self._config.pod_max_backoff_seconds
        return float(min(first * 2 ** min(failures - 1, 32), longest))
