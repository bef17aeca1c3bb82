"""Room that is kept for a Unit from a time in the future. It is no nomination, so nothing of it is written to Pods."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from scheduler.objects.meta import Kind, Object
from scheduler.objects.pod import Pod

RESERVATION = Kind("", "Reservation", "", Object)
"""For hints. No API server has it."""
TURN_TO_RESERVE, ROOM_TO_RESERVE, RESERVATION_YIELDS = "~turn", "~room", "~yields"
"""In a Watch, in place of a plugin: the Unit waits for another's reservation to end; for a Pod to leave that might have
stayed for good; for the teams' use to change so that a reservation no longer keeps it out."""


@dataclass(frozen=True, eq=False)
class Reservation:
    owner: str
    """The key of the gang, or the UID of the Pod."""
    name: str
    """For people."""
    pods: Sequence[Pod]
    """The Unit's minimum, each on its node."""
    start: float
    """By the wall clock, when the Pods in its way that have a limit will have ended. Others fill in till then."""
    estimate: float
    """What its Pods are told, which is no earlier, and moves less often."""
    unlimited: int
    """How many Pods with no limit are in its way. With any, it may start later, or never."""
    worst: tuple[float, float]
    """The key of the last opening that it takes. One that comes before that is worth a new plan."""
    roles: Sequence[tuple[Sequence[tuple[str, int]], int]]
    """Of each sort of member: what it needs of a node, and how many there are."""
    priority: int
    has_begun: bool
    """It is for the rest of a partly placed gang, which takes nobody's turn and gives way only to a higher priority."""

    @property
    def team(self) -> str:
        return self.pods[0].team
