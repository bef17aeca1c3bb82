"""The room that preemptors hold while their victims leave, kept in step with `status.nominatedNodeName`."""

from __future__ import annotations

from scheduler.cache.cluster import Cluster
from scheduler.engine.entry import Entry
from scheduler.engine.queue import Queue
from scheduler.framework.plugin import Action
from scheduler.objects.pod import Pod
from scheduler.objects.pod_schema import POD


class Nominations:
    def __init__(self, cluster: Cluster, queue: Queue) -> None:
        self._cluster, self._queue = cluster, queue

    def of(self, uid: str) -> str:
        held = self._cluster.nominated.get(uid)
        return held.node_name if held else ""

    def set(self, entry: Entry, node_name: str | None) -> str | None:
        """Empty clears it, and None leaves it. Returns what to write to the Pod's status, or None for nothing."""
        written = entry.pod.nominated_node if entry.unechoed_nomination is None else entry.unechoed_nomination
        if node_name is None:
            return None
        self._hold(entry.pod, node_name)
        if node_name == written:
            return node_name or None
        entry.unechoed_nomination = node_name
        return node_name

    def follow(self, entry: Entry, old: Pod | None) -> None:
        """The watch has shown a new version of a pending Pod."""
        pod, node_name = entry.pod, self.of(entry.pod.uid)
        if entry.unechoed_nomination is not None:
            # Until the watch shows our latest write, what it shows is older than what we know.
            if pod.nominated_node == entry.unechoed_nomination:
                entry.unechoed_nomination = None
        elif old is None or pod.nominated_node != old.nominated_node or old.gates:
            if old is not None and pod.nominated_node != node_name:
                self._queue.wake(entry, "UnschedulablePodUpdate")
            node_name = pod.nominated_node
        if pod.uid not in self._cluster.pods:
            self._hold(pod, "" if pod.terminating or pod.gates else node_name)

    def _hold(self, pod: Pod, node_name: str) -> None:
        old = self._cluster.nominate(pod, node_name) if node_name else self._cluster.unnominate(pod.uid)
        if old is not None and not old.counts_like(pod.on(node_name)):
            self.freed(old)

    def freed(self, held: Pod) -> None:
        self._queue.changed(POD, Action.DELETE, held, None, "NominationCleared")

    def outranked_by(self, pod: Pod, node_name: str) -> list[Entry]:
        return [
            self._queue.entries[other.uid]
            for other in self._cluster.nominated_to(node_name)
            if other.uid != pod.uid and not self._cluster.goes_before(other, pod)
        ]
