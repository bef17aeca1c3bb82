"""What observing needs from the daemon."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from scheduler.engine.engine import Engine


@dataclass(frozen=True, kw_only=True)
class Reloads:
    successes: int = 0
    failures: int = 0
    is_well: bool = True
    """Whether the last one took effect."""
    last_success: float = 0.0
    """In seconds since the epoch. The start counts as one."""


@dataclass(frozen=True, kw_only=True)
class DaemonStatus:
    """The daemon at one moment. Another thread reads it, so it shares nothing that changes later."""

    unsynced: Sequence[str] = ()
    """The resources whose first LIST has not been applied yet."""
    missing_rights: Sequence[str] = ()
    """What the API server refuses at present, such as "list storageclasses.storage.k8s.io"."""
    stopping: bool = False
    lease: str | None = None
    """The Lease's name, or None with leader election off."""
    leading: bool = False
    """Whether this process may bind. True with leader election off, unless it is a shadow."""
    is_shadow: bool = False
    renewal_overdue: bool = False
    """Whether it took the Lease and has not renewed it within the renew deadline."""
    stalled_seconds: float = 0.0
    """How long the scheduling task has had work that it may do, without taking a step. 0 when idle or held back."""
    watch_lag_seconds: Mapping[str, float] = field(default_factory=dict)
    """By resource, the time since its watch was last known to be current: an event, a bookmark or a clean end."""
    api_host: str = ""
    requests: Mapping[tuple[str, str], int] = field(default_factory=dict)
    """API requests so far, by method and status code ("<error>" if no answer came)."""
    reloads: Reloads = field(default_factory=Reloads)


class Reviewer(Protocol):
    async def create(self, path: str, body: Mapping[str, Any], /) -> Mapping[str, Any]:
        """POST `body` and return the decoded answer. Raises on any failure."""


class Observed(Protocol):
    """Everything here is called on the daemon's own loop, between cycles, except `connect`."""

    @property
    def engine(self) -> Engine: ...

    @property
    def profiling(self) -> bool:
        """The configuration's `enableProfiling`."""

    def status(self) -> DaemonStatus:
        """Called a few times a second while a port is open."""

    def configuration(self) -> Mapping[str, Any]:
        """The defaulted KubeSchedulerConfiguration as plain data. Secrets in it are removed before it is served."""

    def set_verbosity(self, level: int) -> None: ...

    def connect(self, kubeconfig: str | None) -> AbstractAsyncContextManager[Reviewer]:
        """A new API client, from that file or else with the daemon's own credentials.

        Called and used on the web server's thread, which has a loop of its own.
        """
