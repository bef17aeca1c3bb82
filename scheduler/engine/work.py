"""What the engine asks its driver to do. Each says how it is answered; those that do not need no answer."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from typing import Literal

import msgspec

from scheduler.actions.trial import Ask
from scheduler.engine.queued import Member, Queued, Run
from scheduler.formats.records import DecisionRecord
from scheduler.framework.binding import Binding
from scheduler.framework.move import Move
from scheduler.objects.pod import Pod

MOVED = "Moved"


class Bind(msgspec.Struct):
    """Await `binding.prepare()`, then `binding.bind()`, and answer once with `engine.bound` or `engine.failed`.

    After `bound`, write the Scheduled Event and await `binding.post_bind()`. The Pod's room is held until the answer.
    """

    binding: Binding
    member: Member
    record: DecisionRecord
    started: float
    last_change_seen: int


class SetStatus(msgspec.Struct):
    """Write a pending Pod's PodScheduled condition with a FailedScheduling Event, its nominated node, or both."""

    pod: Pod
    reason: str = ""
    """Unschedulable, QuotaExceeded or SchedulerError. Empty to leave the condition as it is."""
    message: str = ""
    nominated_node: str | None = None
    """None to leave it as it is, and empty to clear it."""


class Note(msgspec.Struct):
    """Write an Event about a Pod, and nothing else."""

    pod: Pod
    reason: str
    message: str
    type: Literal["Normal", "Warning"] = "Warning"


class Evict(msgspec.Struct):
    """Await the `writes`, then evict each victim with a Preempted Event. Answer with `engine.evicted`."""

    member: Member
    preemptor: Pod
    victims: Sequence[Pod]
    writes: Sequence[Callable[[], Awaitable[None]]]


class Expel(msgspec.Struct):
    """Evict each victim, for nobody in particular, with an Event of this reason. Answer with `engine.expelled`."""

    victims: Sequence[Pod]
    reason: str
    message: str


class Relocate(msgspec.Struct):
    """Evict each Pod by the Eviction API, with a Moved Event. Answer with `engine.relocated`."""

    moves: Sequence[Move]
    member: Member
    beneficiary: str
    """The Pod or gang, for people."""
    current: Move
    """The one that an error is about."""
    made: int = 0
    """So many of the first have been evicted."""

    def message(self, move: Move) -> str:
        return f"Moved from {move.pod.node_name} to {move.target}, so that {self.beneficiary} can start"


class Fetch(msgspec.Struct):
    """Await `ask()`, and answer with `engine.fetched`."""

    unit: Queued
    run: Run
    ask: Ask


class Settled(msgspec.Struct):
    """The Pod is bound or gone: drop its unwritten statuses, and cancel its `prepare` if that is still running.

    Its Bind must still be answered, with `engine.failed` if it was cancelled.
    """

    uid: str


Work = Bind | SetStatus | Note | Evict | Expel | Relocate | Fetch | Settled
