"""Decides a gang as a whole: its members are assumed one by one in a trial, which is then undone."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from time import perf_counter
from typing import NamedTuple

import numpy as np

from scheduler.actions.gang_room import Member, Room
from scheduler.actions.victims import Preemptor, importance
from scheduler.batch.gangs import Gangs
from scheduler.batch.quotas import quotas_of
from scheduler.cache.arrays import Rows
from scheduler.framework.decide import Decision, decide
from scheduler.framework.profile import Profile
from scheduler.framework.state import CycleState, Question
from scheduler.objects.batch import PodGroup, amounts, group_of
from scheduler.objects.pod import Pod, share
from scheduler.objects.quantity import format_amount

_ALWAYS_TRIED = 32
"""Members. So small a gang is tried even when it cannot fit, for the exact count and reason."""
_DOMAINS_WEIGHED = 8
"""Of those in which victims would make room."""
_CANDIDATES_IN_ALL = 3200
"""Nodes on which victims are looked for, shared among the members."""
_REPRIEVE_DECISIONS = 3000
_LONGEST_SECONDS = 4.0
"""Well below the Lease's renew deadline."""


class Placement(NamedTuple):
    member: Member
    pod: Pod
    state: CycleState


@dataclass
class Verdict:
    placements: list[Placement] = field(default_factory=list)
    """Empty unless the whole minimum has room, now or once the victims have left."""
    victims: list[Pod] = field(default_factory=list)
    later: bool = False
    """The room is not free yet, so the placements are nominations."""
    message: str = ""
    fit: int = 0
    culprit: Member | None = None
    """The first member that found no node."""
    blockers: set[str] = field(default_factory=set)
    questions: list[tuple[Member, Question]] = field(default_factory=list)
    decisions: int = 0


class _TooLong(Exception):
    pass


def incomplete(gangs: Gangs, pod: Pod, pending: int) -> str:
    """Why no trial is needed, if none is. The text has no count, since members are told once each."""
    if (group := gangs.group(pod)) is None:
        lack = "" if gangs.groups.served else ", nor does the API server have the PodGroup CRD"
        return f"the PodGroup {group_of(pod)} does not exist{lack}."
    if pending < gangs.missing(group, pod):
        return f"gang {group.key} needs {group.spec.min_member} Pods, and waits for more of them to be created."
    return ""


def _preemptor(member: Member) -> Preemptor | None:
    return next((hook.plugin for hook in member.profile.post_filter if isinstance(hook.plugin, Preemptor)), None)


class GangTrial:
    """For a gang that is not `incomplete`. Raises PluginError."""

    def __init__(self, gangs: Gangs, group: PodGroup, members: Sequence[Member]) -> None:
        self._gangs, self._group, self._cluster = gangs, group, members[0].profile.cluster
        self._needed = gangs.missing(group, members[0].pod)
        nominated = self._cluster.nominated
        self._homes = {m.pod.uid: nominated[m.pod.uid].node_name for m in members if m.pod.uid in nominated}
        self._room = Room(members)
        # The largest first, since small ones fill the gaps that large ones leave and not the other way round.
        size = self._room.size
        self._members = sorted(members, key=lambda m: (m.pod.uid not in self._homes, -m.pod.priority, -size(m.pod)))
        own, quotas = {m.pod.uid for m in members}, quotas_of(self._cluster)
        first, *rest = (member.pod for member in self._members[: self._needed])
        rest += (pod for pod in nominated.values() if pod.uid not in own)
        # As a whole, or its first members would reclaim room for the others to borrow.
        self._reclaims = quotas is not None and quotas.is_within_min(first, rest)
        self._verdict = Verdict()
        self._reason = ""
        self._deadline = perf_counter() + _LONGEST_SECONDS

    def run(self) -> Verdict:
        verdict, cluster = self._verdict, self._cluster
        try:
            with cluster.trial():
                for uid in self._homes:
                    cluster.unnominate(uid)
                verdict.placements = self._place_anywhere()
                if not verdict.placements and not verdict.questions:
                    verdict.message = self._failure()
                    self._make_room()
        except _TooLong:
            verdict.placements, verdict.victims, verdict.later = [], [], False
            verdict.message = f"gang {self._group.key} could not be decided within {_LONGEST_SECONDS:g}s."
        return verdict

    # Placing

    def _domains(self, emptied: bool = False) -> Iterator[Rows]:
        """Those that may hold the gang: first the ones that may hold all of its members, and of those the tightest."""
        cluster, key = self._cluster, self._group.topology_key
        if not key or self._gangs.domain(self._group) is not None:
            small = len(self._members) <= _ALWAYS_TRIED and not emptied
            if (fit := self._room.within(cluster.all_rows, emptied)) >= self._needed or small:
                yield cluster.all_rows
            elif not emptied:
                self._verdict.fit = max(self._verdict.fit, fit)
            return
        codes = cluster.label(key).codes
        fits, spare = self._room.by_domain(codes, emptied), self._room.spare_by_domain(codes)
        fits[0] = 0
        # Where victims are needed, the domain with the most free room needs the fewest.
        for code in np.lexsort((-spare if emptied else spare, -fits)).tolist():
            if fits[code] >= self._needed:
                yield Rows(np.flatnonzero(codes == code))
            elif not emptied:
                self._verdict.fit = max(self._verdict.fit, int(fits[code]))
                return

    def _place_anywhere(self) -> list[Placement]:
        for rows in self._domains():
            if placements := self._place(rows):
                return placements
        return []

    def _place(self, rows: Rows) -> list[Placement]:
        """Scores may scatter members of several sizes so that the rest finds no room, hence the further tries."""
        tries = [(self._members, False)]
        if not self._room.is_uniform:
            tries += [(self._members, True), (self._members[::-1], True)]
        for members, pack in tries:
            with self._cluster.trial():
                placements = self._assume(members, rows, pack)
            if placements or self._verdict.questions:
                return placements
        return []

    def _assume(
        self, members: list[Member], rows: Rows, pack: bool, victims: list[Pod] | None = None
    ) -> list[Placement]:
        """Leaves what it placed in the cluster. With `victims`, it evicts for members and adds to that list."""
        placements: list[Placement] = []
        while len(placements) < self._needed:
            failed: list[Member] = []
            full: set[Hashable] = set()
            before = len(placements)
            for member in members:
                if len(placements) == self._needed:
                    break
                hopeless = len(members) + before - len(failed) < self._needed
                placement = None if hopeless and member.kind in full else self._try(member, rows, pack, victims)
                if placement is None:
                    failed.append(member)
                    full.add(member.kind)
                else:
                    self._cluster.assume(placement.pod)
                    placements.append(placement)
            # A member may have lacked only a peer, or a balance of its spread, that came after it.
            members = [m for m in failed if m.pod.constraints.affinity or m.pod.constraints.spread]
            if len(placements) == before or not members:
                break
        if victims is None:
            self._verdict.fit = max(self._verdict.fit, len(placements))
        whole = len(placements) >= self._needed and not self._verdict.questions
        return placements if whole and not self._lacks_min_resources() else []

    def _try(self, member: Member, rows: Rows, pack: bool, victims: list[Pod] | None) -> Placement | None:
        cluster, verdict = self._cluster, self._verdict
        try:
            home = cluster.row_of.get(self._homes.get(member.pod.uid, ""), -1)
            if home >= 0 and not pack and home in rows.numbers:
                state, decision = self._decide(member, Rows.of(home))
                if decision.placed is not None:
                    return Placement(member, decision.placed, state)
            state, decision = self._decide(member, rows)
            if decision.placed is None and victims is not None:
                if (row := self._evict_for(member, state, decision, victims)) is not None:
                    state, decision = self._decide(member, Rows.of(row))
            elif pack and len(feasible := decision.feasible) > 1:
                left = sum(cluster.resources[r].free[feasible.index] / a for r, a in member.pod.requests.items())
                state, decision = self._decide(member, Rows.of(feasible.numbers.item(int(np.argmin(left)))))
        except Question as question:
            if all(asked is not member for asked, _ in verdict.questions):
                verdict.questions.append((member, question))
            return None
        if decision.placed is not None:
            return Placement(member, decision.placed, state)
        verdict.blockers |= decision.rejecting_plugins
        if verdict.culprit is None:
            verdict.culprit, self._reason = member, decision.message
        return None

    def _decide(self, member: Member, rows: Rows) -> tuple[CycleState, Decision]:
        if perf_counter() > self._deadline:
            raise _TooLong
        self._verdict.decisions += 1
        state = CycleState(member.answers)
        decision = decide(member.profile, state, member.pod, rows, post_filter=False)
        if decision.placed is not None:
            state.scratch.clear()
        return state, decision

    def _lacks_min_resources(self) -> str:
        """Free in the whole cluster, together with what its placed members hold."""
        cluster = self._cluster
        for resource, least in amounts(self._group.spec.min_resources).items():
            free = sum(np.maximum(cluster.resources[resource].free[cluster.all_rows.index], 0).tolist())
            free += sum(share(pod, resource) for pod in self._gangs.placed(self._group.key).values())
            if free < least:
                wanted, there = format_amount(resource, least), format_amount(resource, free)
                return f"needs {wanted} {resource} for its minResources, and the cluster has {there} free."
        return ""

    def _failure(self) -> str:
        group, fit = self._group, self._verdict.fit
        if fit >= self._needed and (lack := self._lacks_min_resources()):
            return f"gang {group.key} {lack}"
        together = f" in one {group.topology_key}" if group.topology_key else ""
        more = "" if self._needed == group.spec.min_member else " more"
        text = f"gang {group.key} needs {self._needed}{more} Pod(s){together}, and {fit} fit"
        rows = self._cluster.all_rows
        if group.topology_key and not self._cluster.label(group.topology_key).codes.any():
            return f"{text}: no node has that label."
        if (scarce := self._room.scarcest(rows)) is not None:
            text += f"; short of {format_amount(scarce[0], scarce[1] * (self._needed - fit))} {scarce[0]}"
        return f"{text}: {self._reason}" if self._reason else f"{text}."

    # Preempting

    def _make_room(self) -> None:
        cluster, verdict = self._cluster, self._verdict
        homes = {cluster.row_of[name] for name in self._homes.values() if name in cluster.row_of}
        leaving = [p for row in homes for p in cluster.pods_on[row].values() if p.preempted or p.uid in cluster.doomed]
        for pod in leaving:
            cluster.remove_pod(pod.uid)
        placements = self._place_anywhere() if leaving else []
        if not placements and any(map(self._may_preempt, self._members)):
            options = islice(filter(None, map(self._with_victims, self._domains(emptied=True))), _DOMAINS_WEIGHED)
            if (best := min(options, key=lambda option: self._harm(option[0]), default=None)) is not None:
                verdict.victims, placements = self._reprieve(*best)
        verdict.placements, verdict.later = placements, bool(placements)

    def _with_victims(self, rows: Rows) -> tuple[list[Pod], list[Placement], Rows] | None:
        victims: list[Pod] = []
        with self._cluster.trial():
            placements = self._assume(self._members, rows, False, victims)
        return (victims, placements, rows) if placements else None

    def _harm(self, victims: list[Pod]) -> tuple[int, ...]:
        preemptor = _preemptor(self._members[0])
        violations = len(preemptor.budgets.violating(victims)) if preemptor else 0
        highest = max((victim.priority for victim in victims), default=-(2**32))
        return violations, sum(map(self._gangs.is_member, victims)), highest, len(victims)

    def _may_preempt(self, member: Member) -> bool:
        pod, cluster = member.pod, self._cluster
        outranks = cluster.lowest_priority.min(initial=pod.priority) < pod.priority
        return pod.may_preempt and bool(outranks or self._reclaims)

    def _evict_for(self, member: Member, state: CycleState, decision: Decision, victims: list[Pod]) -> int | None:
        if (preemptor := _preemptor(member)) is None:
            return None
        state.scratch[Profile] = member.profile
        search = preemptor.search(state, member.pod, self._reclaims)
        search.earlier, search.enough = victims, max(4, _CANDIDATES_IN_ALL // self._needed)
        plan = search.plan(decision.diagnosis)
        self._verdict.blockers |= plan.blockers
        for victim in plan.victims:
            self._cluster.remove_pod(victim.uid)
        victims += plan.victims
        return self._cluster.row_of[plan.nominate] if plan.nominate else None

    def _reprieve(
        self, victims: list[Pod], placements: list[Placement], rows: Rows
    ) -> tuple[list[Pod], list[Placement]]:
        """A later member's victims may have freed room for an earlier one too, so each is offered its place back."""
        units: dict[str, list[Pod]] = {}
        for victim in sorted(victims, key=lambda pod: (not self._gangs.is_member(pod), importance(pod))):
            units.setdefault(group_of(victim) if self._gangs.is_member(victim) else victim.uid, []).append(victim)
        cluster, limit, kept = self._cluster, self._verdict.decisions + _REPRIEVE_DECISIONS, []
        with cluster.trial():
            for victim in victims:
                cluster.remove_pod(victim.uid)
            for unit in units.values():
                for pod in unit:
                    cluster.set_pod(pod)
                worth_a_try = self._verdict.decisions < limit and self._room.within(rows) >= self._needed
                if worth_a_try and (found := self._place(rows)):
                    placements = found
                    continue
                kept += unit
                for pod in unit:
                    cluster.remove_pod(pod.uid)
        return kept, placements
