"""Gives each attempt its slices of time, and the rests between them in which other Units have their turns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from time import perf_counter

from scheduler.actions.attempt import would_crowd_out
from scheduler.actions.search import needs_others
from scheduler.actions.trial import Ask, Trial
from scheduler.engine.commit import Committer
from scheduler.engine.queued import Queued, Run
from scheduler.engine.tentative import Tentative
from scheduler.engine.work import Fetch
from scheduler.framework.proposal import Proposal
from scheduler.framework.stats import Stats

_TIME_PLUGINS_EVERY = 10
_FIRST_SLICE_SECONDS, _SHORTEST_SLICE_SECONDS = 0.05, 0.025
"""Of one attempt, before it pauses. The first is longer, since a gang that has paused may have to be confirmed."""
_SLICE_PER_REDO = 4
"""A slice grows with the Transaction, so that undoing and redoing that takes at most a third of the time."""
_REST_PER_SLICE, _REST_PER_SLICE_OF_ONE_POD = 0.1, 0.5
_LULL_SECONDS, _LONGEST_WAIT_FOR_A_LULL_SECONDS = 0.001, 0.01
"""A rest goes on until others have had no turn for a moment, or their Bindings would wait out the next slice."""


class Slices:
    def __init__(self, commit: Committer, stats: Stats, now: Callable[[], float]) -> None:
        self._queue, self._outbox, self._nominations = commit.queue, commit.outbox, commit.nominations
        self._stats, self._now = stats, now
        self.paused_gangs: dict[Queued, Trial] = {}
        self.tentative = Tentative(commit.cluster, commit.queue)
        self._given = 0
        self._rest_until = 0.0
        """No paused attempt goes on before this, or two of them could leave no turn to anyone else."""
        self._lull_at = 0.0
        self._rest_owed = 0.0
        """It counts once the next Unit has been looked for, or the work that a slice has left could use it up."""

    def begin_rest(self) -> None:
        if self._rest_owed:
            self._rest_until, self._rest_owed = max(self._rest_until, self._now() + self._rest_owed), 0.0

    def rest_left(self) -> float:
        return max(self._rest_until, self._lull_at) - self._now()

    def go_on(self, unit: Queued, run: Run) -> None:
        """To its end or to a pause."""
        trial, now, unit.run = run.trial, self._now, None
        if self.tentative.trial and (unit.gang or run.paused_at is not None or needs_others(unit.lead, trial.profile)):
            self.tentative.hand_back(trial)
            self.tentative.withdraw()
        resumed, seconds = now(), _FIRST_SLICE_SECONDS
        if run.paused_at is not None:
            trial.started += perf_counter() - run.paused_at
            trial.outdated |= unit.gang is not None and (unit.changed or run.changes != self._changes())
            trial.transaction.resume()
            seconds = max(_SHORTEST_SLICE_SECONDS, _SLICE_PER_REDO * (now() - resumed))
        self._stats.timing_plugins = self._given % _TIME_PLUGINS_EVERY == 0
        self._given += 1
        # However many slow ones are queued, each holds the Pods behind it up for one stretch only.
        is_behind = run.paused_at is None and resumed < max(self._rest_until, self._lull_at)
        for asks in run.steps:
            if asks or now() - resumed > seconds or (is_behind and trial.is_slow):
                self._stats.timing_plugins = False
                self._pause(unit, run, asks, seconds)
                return
        self._stats.timing_plugins = False
        if is_behind:
            self._lull_at = min(now() + _LULL_SECONDS, self._rest_until + _LONGEST_WAIT_FOR_A_LULL_SECONDS)
        self._end(unit)

    def _pause(self, unit: Queued, run: Run, asks: Sequence[Ask], slice_seconds: float) -> None:
        if asks or not self.tentative.leave(run.trial):
            run.trial.transaction.pause()
        unit.run, run.unanswered, run.paused_at, run.changes = run, len(asks), perf_counter(), self._changes()
        if unit.gang is not None:
            self.paused_gangs[unit] = run.trial
        self._outbox.extend(Fetch(unit, run, ask) for ask in asks)
        run.is_resting = not asks
        if run.is_resting:
            self._rest_owed = slice_seconds * (_REST_PER_SLICE if unit.gang else _REST_PER_SLICE_OF_ONE_POD)
            self._queue.resume(unit, after=self._rest_owed)

    def _changes(self) -> tuple[int, int]:
        return self._queue.parking.changes, self._nominations.changes

    def _end(self, unit: Queued) -> None:
        if (trial := self.paused_gangs.pop(unit, None)) is not None:
            self._queue.release(trial)
            self.tentative.end(trial)

    def call_off(self, unit: Queued) -> None:
        """If it has a paused attempt, that starts over."""
        if (run := unit.run) is not None:
            unit.run = None
            run.steps.close()
            self._end(unit)
            if unit.members:
                self._queue.resume(unit)

    def crowded_out_by(self, unit: Queued, proposal: Proposal) -> Trial | None:
        """Others get their turns while a gang is decided, but not the room of one that goes before them."""
        ahead = (trial for gang, trial in self.paused_gangs.items() if gang.goes_before(unit))
        started, placed = self._now(), {self.tentative.trial: len(self.tentative.pods)}
        senior = next((trial for trial in ahead if would_crowd_out(trial, proposal, placed.get(trial, 0))), None)
        self._rest_until += self._now() - started  # That was for the gang's sake, so it was no rest.
        return senior

    def withdraw_placements(self) -> None:
        """Those of a resting gang. Whoever needs that then has a turn before the gang goes on."""
        if self.tentative.trial is not None:
            self.tentative.withdraw()
            self._rest_owed = _SHORTEST_SLICE_SECONDS * _REST_PER_SLICE
