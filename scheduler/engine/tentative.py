"""Leaves a large gang's placements in the cache while its attempt rests, since undoing them would hold everyone up.

To the rest of Berth they look like assumed Pods. Only a lone Pod that fits beside them, and cannot need them, is
decided with them there. They are withdrawn before any other decision, and before a plugin's timer.
"""

from __future__ import annotations

from scheduler.actions.trial import Trial
from scheduler.batch.gangs import gangs_of
from scheduler.cache.cluster import Cluster
from scheduler.engine.queue import Queue
from scheduler.framework.plugin import Action
from scheduler.objects.pod import Pod
from scheduler.objects.pod_schema import POD

FEWEST = 200
"""Fewer placements are undone in about 5 ms."""


class Tentative:
    def __init__(self, cluster: Cluster, queue: Queue) -> None:
        self._cluster, self._queue, gangs = cluster, queue, gangs_of(cluster)
        self._touched = gangs.touched if gangs else {}
        self.trial: Trial | None = None
        """Whose placements are in the cache."""
        self.pods: list[Pod] = []
        self._key, self._changes = "", 0
        self._misleading: dict[Trial, dict[tuple[str, str], Pod]] = {}
        """By UID and node, those that queueing hints have seen."""

    def leave(self, trial: Trial) -> bool:
        """False if its Transaction must be undone as usual."""
        if trial.unit.gang is None or trial.transaction.has_freed_room or len(trial.transaction.placed) < FEWEST:
            return False
        if self._queue.has_units_to_wake:
            return False
        self.trial, self._key, self._changes = trial, trial.unit.gang.key, self._queue.parking.changes
        self.pods = list(trial.transaction.placed.values())
        self._touched.pop(self._key, None)  # They are no news of the gang.
        return True

    @property
    def is_outdated(self) -> bool:
        """The gang has changed, and must be regrouped by what it really has."""
        return self.trial is not None and self._key in self._touched

    def withdraw(self) -> None:
        if (trial := self.trial) is not None:
            trial.transaction.pause()
            self.hand_back(trial)

    def hand_back(self, trial: Trial) -> None:
        """To an attempt that goes on."""
        if trial is self.trial:
            parking = self._queue.parking
            if parking.groups and parking.changes != self._changes:
                self._misleading.setdefault(trial, {}).update(((pod.uid, pod.node_name), pod) for pod in self.pods)
            self.trial, self.pods = None, []

    def end(self, trial: Trial) -> None:
        """A placement that has come to nothing wakes whoever it may have kept asleep, as a forgotten Pod does."""
        self.hand_back(trial)
        for (uid, node_name), pod in self._misleading.pop(trial, {}).items():
            if (placed := self._cluster.pods.get(uid)) is None or placed.node_name != node_name:
                self._queue.changed(POD, Action.DELETE, pod, None, "AssignedPodDelete")
