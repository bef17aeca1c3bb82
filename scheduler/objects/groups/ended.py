"""Members that have succeeded or failed, which the watch of Pods leaves out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

from scheduler.objects.membership import GROUP_LABEL, group_key, membership_of
from scheduler.objects.meta import Kind, Object, Struct, seconds_of
from scheduler.objects.pod_schema import PodStatus, SchedulingGroup


class Ended(NamedTuple):
    gang: str
    task: str
    scheduler_name: str
    phase: str
    owner: str
    created: float
    started: float
    finished: float
    """As near as its conditions tell."""
    interrupted: bool
    """It was deleted or evicted, so that an exit code of 0 does not mean that its work is done."""

    @property
    def has_done_its_part(self) -> bool:
        return self.phase == "Succeeded" and not self.interrupted


class _Spec(Struct):
    scheduler_name: str = ""
    scheduling_group: SchedulingGroup | None = None


class EndedPod(Object):
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: PodStatus = msgspec.field(default_factory=PodStatus)

    def member(self, of_volcano_too: bool) -> Ended | None:
        meta, status, native = self.metadata, self.status, self.spec.scheduling_group
        native_name = native.pod_group_name if native else ""
        own = membership_of(meta, native_name)
        gang = group_key(meta, native_name) or (own.volcano_group if own and of_volcano_too else "")
        if status.phase not in ("Succeeded", "Failed") or not gang:
            return None
        bound, disruption = status.condition("PodScheduled"), status.condition("DisruptionTarget")
        stamps = meta.creation_timestamp, status.start_time, *(each.last_transition_time for each in status.conditions)
        return Ended(
            gang=gang,
            task=own.task if own else "",
            scheduler_name=self.spec.scheduler_name,
            phase=status.phase,
            owner=next((each.uid for each in meta.owner_references if each.controller), ""),
            created=seconds_of(meta.creation_timestamp),
            started=seconds_of((bound and bound.last_transition_time) or status.start_time or meta.creation_timestamp),
            finished=max(map(seconds_of, stamps)),
            interrupted=meta.deletion_timestamp is not None or (disruption is not None and disruption.status == "True"),
        )


_HAS_ENDED = "status.phase!=Pending,status.phase!=Running,status.phase!=Unknown"
ENDED_WITH_LABEL = Kind("v1", "Pod", "pods", EndedPod, True, field_selector=_HAS_ENDED, label_selector=GROUP_LABEL)


def ended_without_label(groups: Sequence[Kind[Any]]) -> Kind[EndedPod]:
    """No selector finds the members of these kinds, so all are watched, but only on a server that has one of them."""
    return Kind("v1", "Pod", "pods", EndedPod, True, False, _HAS_ENDED, f"!{GROUP_LABEL}", only_beside=groups)
