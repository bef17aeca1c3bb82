"""The room that preemptors hold while their victims leave, kept in step with `status.nominatedNodeName`."""

from __future__ import annotations

from scheduler.cache.cluster import Cluster
from scheduler.engine.queue import Queue
from scheduler.engine.queued import Member
from scheduler.framework.plugin import Action
from scheduler.objects.pod import Pod
from scheduler.objects.pod_schema import POD


class Nominations:
    def __init__(self, cluster: Cluster, queue: Queue) -> None:
        self._cluster, self._queue = cluster, queue
        self.changes = 0
        self.unranked: dict[str, None] = {}
        """Holds that no attempt has made, of which it is not known yet whether they are guaranteed."""

    def set(self, member: Member, node_name: str | None, guaranteed: bool | None = None) -> str | None:
        """Empty clears it, and None leaves it. Returns what to write to the Pod's status, or None for nothing."""
        written = _written(member)
        if node_name is None:
            return None
        self.hold(member.pod, node_name, guaranteed)
        if node_name == written:
            return node_name or None
        member.unechoed_nomination = node_name
        return node_name

    def announce(self, member: Member, node_name: str) -> bool:
        """For a Pod that is assumed there, and so needs no Hold. Returns whether its status has to be written."""
        if node_name == _written(member):
            return False
        member.unechoed_nomination = node_name
        return True

    def follow(self, member: Member, old: Pod | None) -> None:
        """The watch has shown a new version of a pending Pod."""
        pod, node_name = member.pod, self._cluster.holds.node_of(member.pod.uid)
        if member.unechoed_nomination is not None:
            # Until the watch shows our latest write, what it shows is older than what we know.
            if pod.nominated_node == member.unechoed_nomination:
                member.unechoed_nomination = None
        elif old is None or pod.nominated_node != old.nominated_node or old.gates:
            if old is not None and pod.nominated_node != node_name and member.unit is not None:
                self._queue.wake(member.unit, "UnschedulablePodUpdate")
            node_name = pod.nominated_node
        if pod.uid not in self._cluster.pods:
            self.hold(pod, "" if pod.terminating or pod.gates else node_name)

    def hold(self, pod: Pod, node_name: str, guaranteed: bool | None = None) -> None:
        if not node_name and pod.uid not in self._cluster.holds.pods:
            return
        cluster, held = self._cluster, pod.on(node_name)
        was_guaranteed = pod.uid in cluster.holds.guaranteed
        if node_name and guaranteed is None and cluster.holds.node_of(pod.uid) != node_name:
            self.unranked[pod.uid] = None
        self.changes += 1
        guaranteed = was_guaranteed if guaranteed is None else guaranteed
        old = cluster.hold(held, guaranteed) if node_name else self.release(pod.uid)
        if old is not None and (not old.counts_like(held) or was_guaranteed > guaranteed):
            self.freed(old)

    def release(self, uid: str) -> Pod | None:
        self.unranked.pop(uid, None)
        return self._cluster.release(uid)

    def freed(self, held: Pod) -> None:
        self._queue.changed(POD, Action.DELETE, held, None, "NominationCleared")

    def outranked_by(self, pod: Pod, node_name: str) -> list[Member]:
        holds = self._cluster.holds
        there = holds.on(self._cluster.row_of[node_name])
        members = self._queue.members
        return [members[held.uid] for held in there if held.uid in members and not holds.outranks(held, pod)]


def _written(member: Member) -> str:
    return member.pod.nominated_node if member.unechoed_nomination is None else member.unechoed_nomination
