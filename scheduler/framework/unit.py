"""What is queued and attempted: one Pod, or the members that a gang needs in order to start."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from scheduler.objects.groups.gang import Gang
from scheduler.objects.meta import seconds_of
from scheduler.objects.pod import Pod, share


@dataclass(eq=False, slots=True)
class Unit:
    members: dict[str, Pod]
    """By UID: pending Pods that are neither gated nor being deleted, unless it is one Pod by itself."""
    queued_at: float = 0.0
    gang: Gang | None = None
    """None for a Pod by itself, which a member is too once its gang has its minimum."""
    minimum: int = 1
    """So many of them start together, or none."""
    min_tasks: Mapping[str, int] | None = None
    """By task, how many of that minimum must have it."""
    guaranteed_by: frozenset[str] = frozenset()
    """The plugins whose `admit` has said, at the start of its latest attempt, that it is owed its room."""
    guaranteed_in: frozenset[str] = frozenset()
    """The resources that those guarantees name."""
    guaranteed_against: frozenset[str] | None = None
    """The teams that they expose, if each of them names its own."""
    has_begun: bool = False
    """It is the rest of a gang of which some members are placed."""
    is_nominated: bool = False
    """It held room at the start of its latest attempt."""
    first_queued: float = 0.0
    """By the wall clock, when this process first saw it wait. 0 for one that is only asked about."""
    due: float | None = None
    """By the wall clock, what a policy has put in the place of its arrival."""
    _lead: Pod | None = field(default=None, repr=False)

    @property
    def pods(self) -> list[Pod]:
        return list(self.members.values())

    @property
    def lead(self) -> Pod:
        """The first of the highest priority, which stands for all where one must."""
        if self._lead is None or self.members.get(self._lead.uid) is not self._lead:
            self._lead = max(self.members.values(), key=lambda pod: pod.priority)
        return self._lead

    @property
    def key(self) -> str:
        return (self.gang or self.lead).key

    @property
    def namespace(self) -> str:
        return self.lead.namespace

    @property
    def team(self) -> str:
        return self.lead.team

    @property
    def priority(self) -> int:
        return self.lead.priority

    @property
    def waiting_since(self) -> float:
        """By the wall clock. Where its Pods say so, every leader agrees on it."""
        return seconds_of(min(pod.created or "~" for pod in self.members.values())) or self.first_queued

    @property
    def has_open_guarantee(self) -> bool:
        """Against any team, so that a change to any Pod may give it victims."""
        return bool(self.guaranteed_by) and self.guaranteed_against is None

    def least(self, resource: str) -> int:
        """What its minimum requests if the smallest members start."""
        return sum(sorted([share(pod, resource) for pod in self.members.values()])[: self.minimum])

    def most(self, resource: str) -> int:
        """And if the largest do."""
        return sum(sorted([share(pod, resource) for pod in self.members.values()])[-self.minimum :])

    def put(self, pod: Pod) -> None:
        """A new member, or a new version of one."""
        self.members[pod.uid] = pod
        if self._lead is not None and pod.priority > self._lead.priority:
            self._lead = pod
