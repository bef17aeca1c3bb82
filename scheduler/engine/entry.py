"""A pending Pod of one of our profiles, from when it is first seen until it is seen bound or gone."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from scheduler.framework.profile import Profile
from scheduler.framework.status import PluginError
from scheduler.objects.pod import Pod


class Place(StrEnum):
    ACTIVE = "active"
    BACKOFF = "backoff"
    UNSCHEDULABLE = "unschedulable"
    GATED = "gated"
    ASIDE = "aside"
    """In no queue: it is being decided or bound, or it waits for a fetch or for evictions."""
    GONE = "gone"


@dataclass(slots=True, eq=False)
class Entry:
    pod: Pod
    """The latest version."""
    profile: Profile
    first_queued: float
    queued_at: float
    """Set again by each failure, so that Pods of one priority take turns."""
    place: Place = Place.ASIDE
    ticket: int = 0
    """Changes with every move. A heap item that bears another ticket is stale."""
    attempts: int = 0
    rejections: int = 0
    errors: int = 0
    """In a row."""
    backoff_until: float = 0.0
    may_hurry: bool = True
    """Whether it may leave its backoff early when no other Pod waits. Not if its attempts cost more than a decision."""
    evicting: bool = False
    """Waking it takes effect only once its evictions have ended."""
    last_change_seen: int = 0
    """The number of the last change that its current attempt took into account."""
    changed: bool = False
    """The Pod itself changed while it was aside."""
    answers: dict[Hashable, Any] = field(default_factory=dict)
    """What has been fetched for its current attempt."""
    trouble: PluginError | None = None
    """Raised while it was queued, and reported when it is popped."""
    unechoed_nomination: str | None = None
    """The nominated node that was last sent to the API server, until the watch shows it."""
    told: str = ""
    """Of a gang's member: the message that was last written to it."""
    parked_as: Hashable = None
