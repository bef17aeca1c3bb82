"""The PodGroup of kubernetes-sigs/scheduler-plugins."""

from __future__ import annotations

import msgspec

from scheduler.objects.groups.gang import Gang, Group, Standing, Status
from scheduler.objects.meta import Kind, Struct
from scheduler.objects.quantity import Quantity
from scheduler.objects.quotas import API_VERSION, amounts


class _Spec(Struct):
    min_member: int = 0
    min_resources: dict[str, Quantity] | None = None
    schedule_timeout_seconds: int = 0

    def __post_init__(self) -> None:
        amounts(self.min_resources)  # What is no quantity makes the object unreadable, here and not in a cycle.


class PodGroup(Group):
    spec: _Spec = msgspec.field(default_factory=_Spec)

    def gang(self) -> Gang:
        return self._gang(
            min_member=self.spec.min_member,
            min_resources=amounts(self.spec.min_resources),
            timeout_seconds=max(self.spec.schedule_timeout_seconds, 0),
        )

    def wanted_status(self, standing: Standing) -> Status:
        phases = standing.phases
        running, succeeded, failed = phases["Running"], phases["Succeeded"], phases["Failed"]
        least, live = max(self.spec.min_member, 1), phases.total() - succeeded - failed
        started, was = running + succeeded + failed, self.status.get("phase")
        if not phases.total() and was in ("Finished", "Failed"):
            phase = str(was)  # Its Pods have been cleaned up, which does not undo its end.
        elif succeeded >= least:
            phase = "Finished"
        elif running + succeeded >= least:
            phase = "Running"  # Whatever has failed was not of its minimum, or has been replaced.
        elif failed and (started >= least or not live):
            phase = "Failed"
        else:
            phase = "Scheduling" if phases.total() >= least else "Pending"
        return {"phase": phase, "running": running, "succeeded": succeeded, "failed": failed}


POD_GROUP = Kind(API_VERSION, "PodGroup", "podgroups", PodGroup, namespaced=True, optional=True)
