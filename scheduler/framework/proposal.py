"""What an attempt at a Unit found. `commit` carries it out, and the commands and the audit log print it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Hashable, Sequence
from typing import NamedTuple, Protocol

import msgspec
import numpy as np

from scheduler.formats.records import ScoredNode
from scheduler.framework.decide import Decision
from scheduler.framework.move import Move
from scheduler.framework.profile import Profile
from scheduler.framework.reservation import Reservation
from scheduler.framework.state import CycleState
from scheduler.objects.pod import Pod

_TOP_NODES = 3


class Evidence(msgspec.Struct, gc=False):
    """What is kept of a Decision, whose columns are too large to keep for every member of a gang."""

    nodes: int = 0
    feasible_nodes: int = 0
    rejections: dict[str, int] = {}
    top_nodes: Sequence[ScoredNode] = ()


class Placement(msgspec.Struct):
    pod: Pod
    """On its node, with its plugins' choices."""
    state: CycleState
    evidence: Evidence


class Concern(NamedTuple):
    """The only Pods whose coming, going or change can matter to a Unit."""

    resources: frozenset[str]
    """Those that request any of these."""
    team: str
    """And those of this team, if there is one."""

    def covers(self, pod: Pod) -> bool:
        has_any = "pods" in self.resources or not self.resources.isdisjoint(pod.demand.requests)
        return has_any or pod.team == self.team


class Chances(Protocol):
    """Of a gang, for which one member's hints cannot speak."""

    likeness: Hashable
    """Gangs that agree in it agree in `could_start`."""

    def could_start(self) -> bool: ...

    def gains_by(self, old: Pod) -> bool: ...


class Watch(NamedTuple):
    """The hints of these plugins wake the Unit, and are asked about this member."""

    pod: Pod
    plugins: frozenset[str]
    tested: bool = True
    """False if it stands for members that their hints could tell apart, so that any change of a hint's kind counts."""
    concern: Concern | None = None
    chances: Chances | None = None
    """Another Pod wakes it only while these say so too."""
    shape: Hashable = None
    """All that those hints read of the Unit, where that is less than its member's shape."""


class Outlook(NamedTuple):
    """Of a Unit that neither starts nor preempts."""

    text: str = ""
    """When it may start, or why that is not known."""
    reservation: Reservation | None = None
    """It loses any other."""
    displaced: Sequence[Reservation] = ()
    """Others', which end for the sake of that."""
    retry_at: float | None = None
    """By the wall clock, when it is worth another attempt even if nothing changes."""
    waits_for: frozenset[str] = frozenset()
    """Before it can have a reservation, as names for a Watch."""
    concern: Concern | None = None
    """Of that Watch."""


NO_OUTLOOK = Outlook()


class Proposal(msgspec.Struct):
    placements: Sequence[Placement] = ()
    """The whole minimum, if it can start now. If not, the rest says what to do meanwhile."""
    message: str = ""
    holds: dict[str, str] | None = None
    """By UID, the node on which a member is to hold room. The others lose theirs. None leaves all as they are."""
    victims: Sequence[Pod] = ()
    moves: Sequence[Move] = ()
    writes: Sequence[Callable[[], Awaitable[None]]] = ()
    wake_on: Sequence[Watch] = ()
    outlook: Outlook = NO_OUTLOOK
    reason: str = "Unschedulable"
    """Of the PodScheduled condition."""
    evidence: dict[str, Evidence] = msgspec.field(default_factory=dict)
    """By UID, of the members that were decided."""


def evidence_of(profile: Profile, decision: Decision) -> Evidence:
    rejections: dict[str, int] = {}
    for plugin, _, answer in decision.diagnosis.rejected:
        if count := int(np.count_nonzero(answer.codes)):
            rejections[plugin] = rejections.get(plugin, 0) + count
    return Evidence(decision.diagnosis.nodes, len(decision.feasible), rejections, _top_nodes(profile, decision))


def _top_nodes(profile: Profile, decision: Decision) -> list[ScoredNode]:
    """The winner first."""
    if decision.totals is None:
        return []
    totals, weights, top, position = decision.totals.copy(), profile.spec.weights, [], decision.position
    on_every_node, columns = dict.fromkeys(decision.scores, 0), []
    for plugin, score in decision.scores.items():
        if isinstance(score, int):
            on_every_node[plugin] = score * weights.get(plugin, 1)
        else:
            columns.append((plugin, score, weights.get(plugin, 1)))
    names, rows = profile.cluster.names, decision.feasible.numbers
    for rank in range(min(_TOP_NODES, len(totals))):
        if rank:
            totals[position] = -1
            position = int(totals.argmax())
        scores = on_every_node.copy()
        for plugin, column, weight in columns:
            scores[plugin] = column.item(position) * weight
        top.append(ScoredNode(names[rows.item(position)], totals.item(position), scores))
    return top
