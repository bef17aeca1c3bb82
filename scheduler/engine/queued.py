"""What the queue keeps of a Unit, and of each pending Pod of our profiles until it is seen bound or gone."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from scheduler.actions.trial import Steps, Trial
from scheduler.framework.profile import Profile
from scheduler.framework.status import PluginError
from scheduler.framework.unit import Unit
from scheduler.objects.pod import Pod


class Place(StrEnum):
    ACTIVE = "active"
    BACKOFF = "backoff"
    UNSCHEDULABLE = "unschedulable"
    GATED = "gated"
    ASIDE = "aside"
    """In no queue: it is being attempted, or it waits for an answer, for its evictions or for another Unit."""
    GONE = "gone"


@dataclass(slots=True, eq=False)
class Run:
    """An attempt and its commit, which may be paused between any two steps."""

    trial: Trial
    steps: Steps[None]
    unanswered: int = 0
    paused_at: float | None = None
    is_resting: bool = False
    """It was paused for the sake of others, and not for an answer."""
    changes: Hashable = None
    """How many the cluster had had by then."""


@dataclass(slots=True, eq=False)
class Queued(Unit):
    place: Place = Place.ASIDE
    ticket: int = 0
    """Changes with every move. A heap item that bears another ticket is stale."""
    rank: tuple[Any, ...] = ()
    """What its policy said of its place in the order, when it last lined up for a new attempt."""
    turn: int = 0
    """Orders the Units that their policy cannot tell apart."""
    backoff_until: float = 0.0
    retry_at: float = 0.0
    may_hurry: bool = True
    """Whether it may leave its backoff early when no other waits. Not if its attempts cost more than a decision."""
    paid_until: float = 0.0
    """Of a gang: when its failed attempts will have had their share of the time."""
    evicting: int = 0
    """Waking it takes effect only once these evictions have ended."""
    last_change_seen: int = 0
    """The number of the last change that its current attempt took into account."""
    changed: bool = False
    """It was woken during that attempt."""
    run: Run | None = None
    """While one is paused."""
    committing: bool = False
    """Its members are being assumed, and it is no longer its gang's Unit."""
    waits_for: Hashable = None
    trouble: PluginError | None = None
    """Raised while it was queued, and reported when it is popped."""
    parked_as: Sequence[Hashable] = ()
    parked_after: int = 0
    """The number of the last change before it was parked."""
    blamed: Collection[str] = ()
    """While it is parked: the plugins that rejected it. It may wake for the hints of others too."""
    has_deferred: bool = False

    def goes_before(self, other: Queued) -> bool:
        return (self.rank, self.turn) < (other.rank, other.turn)


@dataclass(slots=True, eq=False)
class Member:
    pod: Pod
    """The latest version."""
    profile: Profile
    first_queued: float
    unit: Queued | None = None
    """None while it is assumed, and once it has left the queue."""
    gang: str = ""
    """The key of the gang that it may start with, if it is in a Unit."""
    gone: bool = False
    attempts: int = 0
    rejections: int = 0
    errors: int = 0
    """In a row."""
    evicting: int = 0
    unechoed_nomination: str | None = None
    """The nominated node that was last sent to the API server, until the watch shows it."""
    told: str = ""
    """Of a gang's member: the message that was last written to it."""
