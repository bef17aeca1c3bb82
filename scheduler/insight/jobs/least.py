"""Finds how little of some changes lets a job start, by trying."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from scheduler.actions.attempt import ACTIONS
from scheduler.actions.reserve import reserve
from scheduler.framework.status import PluginError
from scheduler.insight.jobs.answer import Change, Fix
from scheduler.insight.jobs.what_if import Job, Outcome, WhatIf
from scheduler.insight.text import some_of

_EFFORT = 10_000
"""Decisions for one fix, after which it is made no smaller."""
_TO_START = [action for action in ACTIONS if action is not reserve]
_STRIDE = 4
Edit = Callable[[WhatIf], Change]


class Dial(NamedTuple):
    """A change that comes in steps, such as nodes to add. With none of them it is not made."""

    turn: Callable[[WhatIf, Sequence[int]], Change]
    """Gets the numbers of the steps to take."""
    steps: int
    guess: int
    is_a_choice: bool = False
    """The steps differ, as Pods to end do, so an earlier one may be of no use."""


def least_fix(job: Job, edits: Sequence[Edit], dials: Sequence[Dial]) -> Fix | None:
    """With all `edits`, and each dial in turn as low as it goes. None unless an attempt has shown that it starts."""
    return _Search(job, edits, dials).run()


class _Search:
    def __init__(self, job: Job, edits: Sequence[Edit], dials: Sequence[Dial]) -> None:
        self._job, self._edits, self._dials, self._limit = job, edits, dials, job.effort + _EFFORT
        self._steps: list[Sequence[int]] = [range(dial.steps) for dial in dials]
        self._best: tuple[list[Change], Outcome] | None = None
        """With `_steps`, once they have been shown to do."""
        self._failed: list[list[Sequence[int]]] = []
        self._is_cut_short = False

    def run(self) -> Fix | None:
        if not (self._find_enough() if self._dials else self._starts([])):
            return None
        # Less of one change may keep a job that is ahead from starting, which leaves more of another to this one.
        before = None
        while before != self._steps:
            before = list(self._steps)
            for index, dial in enumerate(self._dials):
                self._lower(index)
                if dial.is_a_choice:
                    self._spare(index, list(self._steps[index]))
        assert self._best is not None
        changes, outcome = self._best
        text = "; and ".join(change.text for change in changes)
        text = text[:1].upper() + text[1:] + "."
        if outcome.ahead:
            text += f" That also starts {some_of(outcome.ahead)}, ahead of it in the queue."
        if outcome.victims:
            text += f" It then preempts {some_of(outcome.victims)}."
        return Fix(text, changes, outcome.victims, outcome.ahead, not self._is_cut_short) if changes else None

    def _find_enough(self) -> bool:
        """The guesses, or else ever more of the first dial with all of the others."""
        if self._starts([range(min(dial.guess, dial.steps)) for dial in self._dials]):
            return True
        first, rest = self._dials[0], self._steps[1:]
        count, stride = min(first.guess, first.steps), 1
        while not self._starts([range(count), *rest]):
            if count == first.steps:
                return False
            count = first.steps if self._job.effort > self._limit else min(count + stride, first.steps)
            stride *= _STRIDE
        return True

    def _lower(self, index: int) -> None:
        """To the shortest beginning of its steps that does. One step less is tried first, as guesses are good."""
        steps = self._steps[index]
        fails, does = -1, len(steps)
        likely = [does - 1, self._dials[index].guess, self._dials[index].guess - 1, 0]
        while does - fails > 1:
            count = next((each for each in likely if fails < each < does), (fails + does) // 2)
            fails, does = (fails, count) if self._does_with(index, steps[:count]) else (count, does)

    def _spare(self, index: int, doubtful: list[int]) -> None:
        """Where there are more than was guessed, most are of no use, and go in halves."""
        if len(doubtful) > 1 and len(self._steps[index]) <= self._dials[index].guess:
            for step in doubtful:
                self._spare(index, [step])
            return
        dropped = set(doubtful)
        if self._job.effort > self._limit:
            self._is_cut_short = True
        elif not self._does_with(index, [s for s in self._steps[index] if s not in dropped]) and doubtful[1:]:
            self._spare(index, doubtful[: len(doubtful) // 2])
            self._spare(index, doubtful[len(doubtful) // 2 :])

    def _does_with(self, index: int, steps: Sequence[int]) -> bool:
        wanted = [*self._steps[:index], steps, *self._steps[index + 1 :]]
        if self._job.effort > self._limit and wanted not in self._failed:
            self._is_cut_short = True
            return False
        return self._starts(wanted)

    def _starts(self, steps: list[Sequence[int]]) -> bool:
        if steps in self._failed:
            return False
        with self._job.what_if() as case:
            changes = [edit(case) for edit in self._edits]
            changes += [dial.turn(case, taken) for dial, taken in zip(self._dials, steps, strict=True) if taken]
            try:
                outcome = case.play(_TO_START)
            except PluginError:  # Such as an extender that does not know a new node.
                outcome = None
        if outcome is None or outcome.stop is not None:
            self._failed.append(steps)
            return False
        self._steps, self._best = steps, (changes, outcome)
        return True
