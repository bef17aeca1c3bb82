"""What a plugin is given of the scheduler around it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any, NamedTuple, Protocol

from scheduler.cache.arrays import Mask
from scheduler.cache.cluster import Cluster
from scheduler.framework.clock import Clock
from scheduler.framework.gates import Gates
from scheduler.framework.spec import ProfileSpec
from scheduler.framework.stats import Stats
from scheduler.framework.unit import Unit
from scheduler.framework.waiting import WaitingPod
from scheduler.objects.meta import Kind
from scheduler.objects.pod import Pod


class ApiFailure(Exception):
    """`status` is the HTTP status, or 0 if there was no answer. The text is fit for a Pod's message."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Api(Protocol):
    """The API server, for hooks that await. Both calls raise ApiFailure, and write only while the Lease is held."""

    async def request(
        self, method: str, path: str, body: Any = None, content_type: str = "application/json"
    ) -> bytes: ...

    async def bind(self, pod: Pod, node_name: str) -> None:
        """Sends the Binding until the answer is definite."""


class NoApi:
    """For an engine that only answers questions."""

    async def request(self, method: str, path: str, body: Any = None, content_type: str = "application/json") -> bytes:
        raise ApiFailure(0, "there is no API server here")

    async def bind(self, pod: Pod, node_name: str) -> None:
        raise ApiFailure(0, "there is no API server here")


class Host(Protocol):
    """The engine, as plugins see it."""

    api: Api
    waiting: dict[str, WaitingPod]
    """The Pods that wait at Permit, by UID."""

    def wake(self, plugin: str, test: Callable[[Pod], bool] | None = None) -> None:
        """Retry the Pods that `plugin` rejected: all, or one by one while `test` holds for them."""

    def note(self, pod: Pod, reason: str, message: str) -> None:
        """Write a Normal Event about the Pod."""

    def call_at(self, when: float, callback: Callable[[], None]) -> None:
        """Between two attempts, at that wall time or the earliest that has been asked for this callback."""

    def evict(self, pods: Sequence[Pod], reason: str, message: str) -> None:
        """For no preemptor."""

    def allowed(self, pod: Pod) -> Mask:
        """The rows that the Pod may use, whatever runs on them."""

    def saw(self, kind: Kind[Any], raw: bytes) -> None:
        """Take in the answer to a write ahead of the watch, if the object is still there."""


class Gathering(NamedTuple):
    """A plugin's wish that the members of a gang be queued and started as one Unit."""

    plugin: str
    timeout_seconds: float
    """For the members' Permit and PreBind, unless the PodGroup says."""
    backoff_seconds: float
    """The least time between two attempts at a gang that did not fit."""
    levels: tuple[str, ...] = ()
    """The preferred topology of a PodGroup that has none."""


class Reserving(NamedTuple):
    """A plugin's wish that Units which have waited long get reservations."""

    starting_at: Callable[[Unit], float]
    """The wall time from which a Unit may have one."""
    depth: int
    """So many on the nodes that a Unit may use keep it from getting its own."""


class Moving(NamedTuple):
    """A plugin's wish that Pods be moved for Units which have waited long."""

    plugin: str
    starting_at: Callable[[Unit], float]
    movable: Callable[[], Iterable[Pod]]
    most: int
    """For one Unit."""
    may_move: Callable[[int], bool]
    """So many, now."""
    came_from: Callable[[Pod], str]
    """The node to which it is not to go back."""
    is_leaving: Callable[[Pod], bool]
    """It may be on its way out for a move, perhaps one of the last leader's."""


@dataclass
class Context:
    cluster: Cluster
    gates: Gates
    clock: Clock
    random: Random
    host: Host
    spec: ProfileSpec
    stats: Stats
    gathering: Gathering | None = None
    reserving: Reserving | None = None
    moving: Moving | None = None
    requires_spreading: bool = False
    """Of Pods that have no constraints of their own."""

    @property
    def api(self) -> Api:
        return self.host.api

    @property
    def waiting(self) -> dict[str, WaitingPod]:
        return self.host.waiting
