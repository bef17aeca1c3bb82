"""Gives a Pod the group, team and priority that other objects have for it, so that all else reads only the Pod."""

from __future__ import annotations

from collections.abc import Callable

import msgspec

from scheduler.batch.gangs import Gangs
from scheduler.batch.volcano import volcano_of
from scheduler.cache.cluster import Cluster
from scheduler.objects.groups.gang import Gang
from scheduler.objects.pod import Pod


def _terms(gang: Gang | None) -> object:
    gang = gang or Gang("")
    return gang.queue, gang.priority, gang.priority_class, gang.may_preempt


class Affiliations:
    """Make it once every profile is set up."""

    def __init__(self, cluster: Cluster, gangs: Gangs) -> None:
        self._gangs, self._volcano = gangs, volcano_of(cluster)
        self._changed: set[str] = set()
        self._version = self._volcano and self._volcano.version
        gangs.groups.on_change.append(self._note)

    def _note(self, old: Gang | None, new: Gang | None) -> None:
        if (gang := new or old) is not None and _terms(old) != _terms(new) and self._gangs.has_members(gang):
            self._changed.add(gang.key)

    def outdated(self) -> Callable[[Pod], bool] | None:
        """Which Pods `resolved` may now answer differently for than before the last call, if any."""
        if self._volcano is not None and self._version != self._volcano.version:
            self._version, self._changed = self._volcano.version, set()
            return lambda pod: True
        if not (changed := self._changed):
            return None
        self._changed = set()
        return lambda pod: pod.group in changed

    def resolved(self, pod: Pod) -> Pod:
        if (own := pod.membership) is None:
            return pod
        volcano, priority, may_preempt = self._volcano, own.priority, own.may_preempt
        group = own.group or (own.volcano_group if volcano else "")
        gang = self._gangs.by_key.get(group) or Gang(group, queue=own.queue)
        if gang.priority is not None:
            priority = gang.priority
        elif volcano is not None and (named := volcano.priority_class(gang)) is not None:
            priority, may_preempt = named.value, may_preempt and named.preemption_policy != "Never"
        team = volcano.team(pod.namespace, gang.queue) if volcano else pod.namespace
        return msgspec.structs.replace(
            pod, group=group, team=team, priority=priority, may_preempt=may_preempt and gang.may_preempt
        )
