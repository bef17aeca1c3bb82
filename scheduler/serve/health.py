"""The checks behind /healthz, /livez and /readyz."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection

from scheduler.serve.subject import DaemonStatus

STUCK_SECONDS = 30.0
"""Well above the longest honest pause, which is the first load of a very large cluster."""

ENDPOINTS = ("healthz", "livez", "readyz")


class Health:
    """The daemon's loop calls `beat`; the web server's thread reads, so it can still answer when that loop cannot."""

    def __init__(self, status: DaemonStatus, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self.beat(status)

    def beat(self, status: DaemonStatus) -> None:
        self.status = status
        self._last_beat = self._clock()

    def checks(self, endpoint: str) -> dict[str, str]:
        """Each check's name and its problem, which is empty if it passes."""
        status = self.status
        stuck = max(self._clock() - self._last_beat, status.stalled_seconds)
        checks = {"ping": "", "scheduling-loop": f"stuck for {stuck:.0f}s" if stuck > STUCK_SECONDS else ""}
        if status.lease is not None:
            checks["leaderElection"] = f"cannot renew the Lease {status.lease}" if status.renewal_overdue else ""
        if endpoint == "readyz":
            checks["shutdown"] = "the process is shutting down" if status.stopping else ""
            checks["sched-handler-sync"] = _listing("not synced yet", status.unsynced)
            checks["rights"] = _listing("not allowed to", status.missing_rights)
        return checks

    def report(self, endpoint: str, *, verbose: bool = False, exclude: Collection[str] = ()) -> tuple[bool, str]:
        """Whether all is well, and the answer's text in the form that Kubernetes' components use."""
        checks = self.checks(endpoint)
        healthy = not any(problem for name, problem in checks.items() if name not in exclude)
        if healthy and not verbose:
            return True, "ok"
        lines = [
            f"[+]{name} excluded: ok" if name in exclude else f"[-]{name} failed: {why}" if why else f"[+]{name} ok"
            for name, why in checks.items()
        ]
        return healthy, "\n".join([*lines, f"{endpoint} check {'passed' if healthy else 'failed'}", ""])


def _listing(problem: str, items: Collection[str]) -> str:
    return f"{problem}: {', '.join(sorted(items))}" if items else ""
