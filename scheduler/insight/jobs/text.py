"""The answer about a job, for a terminal."""

from __future__ import annotations

from collections.abc import Iterator

from scheduler.insight.jobs.answer import JobExplanation
from scheduler.insight.jobs.changes import in_words
from scheduler.insight.text import Heading, Line, some_of

_MOST_NAMES = 10


def job_lines(answer: JobExplanation) -> Iterator[Line]:
    yield Heading(f"{answer.job} {answer.summary}" + "." * (not answer.summary.endswith("?")))
    held = f" Held by: {answer.held_by}." if answer.held_by else ""
    yield f"Stage: {answer.stage}.{held} Profile: {answer.profile}."
    needed = f"; {answer.minimum} must start" if answer.minimum else ""
    yield f"Pods: {len(answer.pending)} pending, {len(answer.placed)} on nodes{needed}."
    if answer.message:
        yield f"Message: {answer.message}"
    yield from consequence_lines(answer)


def consequence_lines(answer: JobExplanation) -> Iterator[Line]:
    """What it lacks, what it will do, and what to do for it."""
    if answer.short_of:
        yield f"Short of: {in_words(answer.short_of)}{' of quota' * (answer.held_by == 'quota')}."
    if answer.ahead:
        yield f"Ahead of it, and would start first: {some_of(answer.ahead, _MOST_NAMES)}."
    if answer.moves:
        yield f"Defragment would move {some_of(list(map(str, answer.moves)), _MOST_NAMES)}."
    if answer.victims:
        yield f"It would evict {some_of(answer.victims, _MOST_NAMES)}."
    for number, fix in enumerate(answer.fixes):
        label = "Or" if number else "Smallest fix" if fix.is_least else "Fix"
        yield Heading(f"{label}: {fix.text}")
    if answer.fix and not answer.fixes:
        yield Heading(f"What to do: {answer.fix}")
