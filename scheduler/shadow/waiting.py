"""Finds the jobs that the followed scheduler leaves waiting, and that Berth would have started."""

from __future__ import annotations

from collections.abc import Iterator

from scheduler.actions.trial import Steps
from scheduler.engine.engine import Engine
from scheduler.engine.queued import Queued
from scheduler.formats.records import Verdict
from scheduler.framework.proposal import Proposal
from scheduler.objects.pod import Pod
from scheduler.shadow.verdicts import MOST_NAMES, Verdicts
from scheduler.shadow.what_if import WhatIf, leaving_for, nodes_of


class Waiting:
    def __init__(self, engine: Engine, verdicts: Verdicts, patience: float) -> None:
        self._engine, self._queue, self._verdicts, self._patience = engine, engine.queue, verdicts, patience
        self.startable: dict[str, float] = {}
        """By job, since when every look has found room for it."""
        self.told: dict[str, None] = {}
        """The jobs that have had their record and still wait, the earliest first."""

    def overdue(self) -> int:
        return len(self.told.keys() & self.startable.keys())

    def look(self, what_if: WhatIf, now: float) -> Steps[None]:
        jobs: dict[str, dict[Queued, None]] = {}
        for member in self._queue.members.values():
            if member.unit is not None:
                jobs.setdefault(self._job_of(member.pod), {})[member.unit] = None
        self.told = {job: None for job in self.told if job in jobs}
        popped: list[Queued] = []
        try:
            found = yield from what_if.in_turn(self._in_order(jobs, popped))
        finally:
            for unit in popped:
                self._queue.admit(unit, "ForceActivate")
        before, self.startable = self.startable, {}
        for unit, proposal in found.items():
            if any(map(_may_be_binding, unit.pods)):
                continue
            job = self._job_of(unit.lead)
            since = self.startable[job] = before.get(job, now)
            if job not in self.told and now >= since + self._patience:
                self.told[job] = None
                self._tell(unit, proposal)

    def _job_of(self, pod: Pod) -> str:
        return (pod.group if self._engine.roster.gangs else "") or pod.uid

    def _in_order(self, jobs: dict[str, dict[Queued, None]], popped: list[Queued]) -> Iterator[Queued]:
        """Those that were said to start would be running by now, so their room goes to no other."""
        running = {unit: None for job in self.told for unit in jobs[job]}
        yield from running
        while (unit := self._queue.pop()) is not None:
            popped.append(unit)
            if unit not in running:
                yield unit

    def _tell(self, unit: Queued, proposal: Proposal) -> None:
        nodes, lead = nodes_of(proposal), unit.lead
        record = self._verdicts.draft(
            Verdict.WOULD_START,
            lead,
            pods=len(nodes),
            berth_nodes=sorted(set(nodes.values()))[:MOST_NAMES],
            berth_victims=[pod.key for pod in leaving_for(proposal)[:MOST_NAMES]],
            waited_seconds=max(0.0, self._engine.clock.wall() - unit.waiting_since),
            message=lead.condition.message if lead.condition else "",
        )
        self._verdicts.give(record)


def _may_be_binding(pod: Pod) -> bool:
    """A scheduler says nothing of a Pod while it waits in PreBind, which a volume or a device can make take minutes."""
    return pod.condition is None and bool(pod.volumes or pod.resource_claims)
