"""The engine of `berth run --shadow`. Only the watches change its cache, and its only work is questions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec
import structlog

from scheduler.actions.trial import Steps
from scheduler.config.model import Config
from scheduler.engine.engine import Engine
from scheduler.engine.intake import Raw
from scheduler.engine.queued import Queued, Run
from scheduler.engine.work import Fetch
from scheduler.formats.records import ShadowRecord, Verdict
from scheduler.framework.gates import Gates
from scheduler.framework.plugin import Plugin
from scheduler.framework.status import PluginError
from scheduler.objects.meta import Kind
from scheduler.objects.pod import Pod, read_pod
from scheduler.shadow.bindings import Bindings
from scheduler.shadow.journal import DELAY_SECONDS, MOMENT_SECONDS, Change, Journal
from scheduler.shadow.verdicts import Verdicts
from scheduler.shadow.victims import Victims
from scheduler.shadow.waiting import Waiting
from scheduler.shadow.what_if import WhatIf

_log = structlog.get_logger()
_SLICE_SECONDS, _SLICE_PER_REDO = 0.05, 4
_LOOKS_PER_PATIENCE, _REST_PER_LOOK = 6, 5
_MOST_CHANGES, _LONGEST_LAG_SECONDS = 20_000, 60.0
"""Beyond either, changes are taken in without a comparison."""
_DRAIN_SECONDS = 5.0
_BEHIND = "the shadow had fallen behind"


def following(config: Config, scheduler: str) -> Config:
    """With one profile, that of the scheduler's name or else the first, and extenders that only filter and score."""
    spec = next((each for each in config.profiles if each.name == scheduler), config.profiles[0])
    return replace(
        config,
        profiles=(replace(spec, name=scheduler, percentage_of_nodes_to_score=100),),
        extenders=tuple(msgspec.structs.replace(each, bind_verb="", preempt_verb="") for each in config.extenders),
    )


class ShadowEngine(Engine):
    """What is there before its first step is where it starts from. Each later change waits its turn in a journal."""

    def __init__(
        self, config: Config, registry: Mapping[str, type[Plugin]], gates: Gates, *, patience: float, **options: Any
    ) -> None:
        """`config` is from `following`. `patience` is how long the followed scheduler may take over a job."""
        super().__init__(config, registry, gates, **options)
        (self.scheduler,) = self.profiles
        self._patience, self.journal = patience, Journal(self.scheduler)
        self._verdicts = verdicts = Verdicts(self, self.scheduler)
        self.bindings, self.jobs = Bindings(self, verdicts, patience), Waiting(self, verdicts, patience)
        self.victims = Victims(self, self.journal, verdicts)
        self._has_begun = False
        self._next_look = 0.0
        """In the journal's time, which is that of the changes' arrival."""
        self._what_if = WhatIf(self)
        self._steps: Steps[None] | None = None
        """A comparison or a look at the waiting jobs, while it is paused."""
        self._asking: Run | None = None

    # For informers

    def apply(self, kind: Kind[Any], obj: Any, raw: Raw, /) -> None:
        self._add(Change(self.clock.now(), kind, obj.metadata.uid, obj, bytes(raw)))

    def delete(self, kind: Kind[Any], uid: str, /) -> None:
        self._add(Change(self.clock.now(), kind, uid))

    def unreadable(self, kind: Kind[Any], raw: Raw, error: Exception, /) -> None:
        self._add(Change(self.clock.now(), kind, "", error, bytes(raw)))

    def _add(self, change: Change) -> None:
        self.journal.add(change)
        if not self._has_begun:
            self._take_in(self.journal.pop())
        elif len(self.journal.changes) > _MOST_CHANGES:
            self._call_off_steps()
            self._pass_over(self.journal.pop())
        if len(self.journal.changes) <= 1:
            self.on_wake()

    def _take_in(self, change: Change) -> None:
        if change.obj is None:
            self.intake.delete(change.kind, change.uid)
        elif isinstance(change.obj, Exception):
            self.intake.unreadable(change.kind, change.raw, change.obj)
        else:
            self.intake.apply(change.kind, change.obj, change.raw)

    def take_over_from(self, last: Engine) -> None:
        assert isinstance(last, ShadowEngine)
        last._drain()
        super().take_over_from(last)
        self._has_begun = True
        self.bindings.in_part, self.victims.plans = last.bindings.in_part, last.victims.plans
        self.jobs.told, self.jobs.startable = last.jobs.told, last.jobs.startable
        # The watches of the last may be a little ahead, and nothing is to be compared twice.
        self.journal.bound |= last.journal.bound & self.journal.seen.keys()
        self.journal.evicted |= last.journal.evicted & self.cluster.pods.keys()

    def _drain(self) -> None:
        """Nothing else runs meanwhile, so a comparison that has to ask is called off."""
        deadline = self.clock.now() + _DRAIN_SECONDS
        while (self._steps is not None or self.journal.changes) and self.clock.now() < deadline:
            if self._asking is not None:
                self._call_off_steps()
            else:
                self._go_on_with(self._steps or self._follow(self.journal.pop()))
        self._call_off_steps()
        while self.journal.changes:
            self._pass_over(self.journal.pop())

    # For plugins

    def evict(self, pods: Sequence[Pod], reason: str, message: str) -> None:
        """They run on, so they must not count as leaving."""

    # The cycle

    def lag_seconds(self) -> float:
        changes = self.journal.changes
        return max(0.0, self.clock.now() - changes[0].at - DELAY_SECONDS) if changes else 0.0

    def next_due(self) -> float | None:
        if self._steps is not None:
            return None if self._asking else self.clock.now()
        return self._next_moment() + DELAY_SECONDS

    def _next_moment(self) -> float:
        return min(self._next_look, self.journal.changes[0].at) if self.journal.changes else self._next_look

    def catch_up(self) -> None:
        self.regroup()
        self._rank_holds()

    def step(self) -> bool:
        if not self._has_begun or not self._next_look:
            self._has_begun, self._next_look = True, self.clock.now()
        if self._steps is not None:
            if self._asking is not None:
                return False
            self._go_on_with(self._steps)
        elif (moment := self._next_moment()) + DELAY_SECONDS > self.clock.now():
            return False
        else:
            self._go_on_with(self._look() if moment == self._next_look else self._follow(self.journal.pop()))
        return True

    def _go_on_with(self, steps: Steps[None]) -> None:
        what_if, now = self._what_if, self.clock.now
        resumed = now()
        what_if.resume()
        seconds = max(_SLICE_SECONDS, _SLICE_PER_REDO * (now() - resumed))
        asks = next((asks for asks in steps if asks or now() - resumed >= seconds), None)
        self._steps = None if asks is None else steps
        what_if.pause()
        if asks:
            unit, run = what_if.trial.unit, Run(what_if.trial, steps, len(asks))
            assert isinstance(unit, Queued)
            self._asking = run
            self.outbox.extend(Fetch(unit, run, ask) for ask in asks)

    def fetched(self, work: Fetch) -> None:
        work.run.unanswered -= 1
        if work.run is self._asking and not work.run.unanswered:
            self._asking = None
            self.on_wake()

    def _call_off_steps(self) -> None:
        if (steps := self._steps) is not None:
            self._steps = self._asking = None
            steps.close()

    def _look(self) -> Steps[None]:
        began, changes = self.clock.now(), self.journal.changes
        moment = min(began - DELAY_SECONDS, changes[0].at) if changes else began - DELAY_SECONDS
        try:
            self.timers.run()
            self.catch_up()
            self.bindings.review_gangs(moment)
            self.victims.forget_old(moment)
            yield from self.jobs.look(self._what_if, moment)
        except Exception:
            _log.exception("The waiting jobs could not be decided")
        finally:
            rest = _REST_PER_LOOK * (self.clock.now() - began)
            self._next_look = moment + max(self._patience / _LOOKS_PER_PATIENCE, rest)

    def _follow(self, change: Change) -> Steps[None]:
        """However the comparison ends, the cache takes the change."""
        record, problem = None, _BEHIND
        try:
            if (change.binds or change.evicts) and self.clock.now() < change.at + _LONGEST_LAG_SECONDS:
                self.catch_up()
                record = yield from self._compare(change)
                problem = "it was not seen running"
        except Exception as error:
            problem = str(error) if isinstance(error, PluginError) else f"{type(error).__name__}: {error}"
            _log.error("A Pod could not be compared", pod=change.obj.key, error=problem)
        finally:
            self._conclude(change, record, problem)

    def _pass_over(self, change: Change) -> None:
        self._conclude(change, None, _BEHIND)

    def _conclude(self, change: Change, record: ShadowRecord | None, problem: str) -> None:
        self._take_in(change)
        if record is None and (change.binds or change.evicts) and (pod := self.cluster.pods.get(change.uid)):
            record = self._verdicts.draft(Verdict.NOT_COMPARED, pod, message=problem)
        if record is not None and change.binds:
            self.bindings.conclude(record, change.at)
        elif record is not None:
            self._verdicts.give(record)

    def _compare(self, change: Change) -> Steps[ShadowRecord | None]:
        if change.binds is None:
            if (victim := self.cluster.pods.get(change.uid)) is None:
                return None
            return (yield from self.victims.compare(self._what_if, victim, change.at))
        node_name = change.obj.spec.node_name
        record = yield from self.bindings.compare(self._what_if, self._as_pending(change), node_name)
        if record.verdict in (Verdict.REFUSED, Verdict.NOT_COMPARED):
            early = self.journal.take_other_kinds(change.at + MOMENT_SECONDS)
            for other in early:
                self._take_in(other)
            if early:
                self.catch_up()
                record = yield from self.bindings.compare(self._what_if, self._as_pending(change), node_name)
        return record

    def _as_pending(self, change: Change) -> Pod:
        document = msgspec.json.decode(change.raw)
        del document["spec"]["nodeName"]
        raw = msgspec.json.encode(document)
        return self.intake.resolved(read_pod(change.kind.decode(raw), raw, self.cluster.kept))
