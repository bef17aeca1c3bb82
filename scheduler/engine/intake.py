"""Brings what the informers see into the cache and the queue."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from time import perf_counter
from typing import Any

import msgspec
import structlog

from scheduler.batch.affiliation import Affiliations
from scheduler.batch.volcano import volcano_of
from scheduler.cache.cluster import Cluster
from scheduler.engine.nominations import Nominations
from scheduler.engine.queue import Queue
from scheduler.engine.roster import Roster
from scheduler.engine.work import Note
from scheduler.framework.plugin import Action
from scheduler.framework.profile import Profile
from scheduler.framework.stats import Stats
from scheduler.objects.membership import Membership
from scheduler.objects.meta import Kind
from scheduler.objects.node import NODE, Node, read_node
from scheduler.objects.pod import Pod, read_pod
from scheduler.objects.pod_schema import POD
from scheduler.objects.salvage import identity_of, salvage_pod

_log = structlog.get_logger()
_FINISHED = ("Succeeded", "Failed")
Raw = bytes | msgspec.Raw


class Intake:
    def __init__(
        self,
        cluster: Cluster,
        profiles: Mapping[str, Profile],
        queue: Queue,
        roster: Roster,
        nominations: Nominations,
        stats: Stats,
        settled: Callable[[str], None],
        warn: Callable[[Note], None],
    ) -> None:
        """`settled` is told the UID of each Pod that has had an attempt, once it is bound, gone or being deleted."""
        self._cluster, self._profiles, self._queue, self._roster = cluster, profiles, queue, roster
        self._nominations, self._stats, self._settled, self._warn = nominations, stats, settled, warn
        self._affiliations = Affiliations(cluster, roster.gangs) if roster.gangs else None

    def apply(self, kind: Kind[Any], obj: Any, raw: Raw, /) -> None:
        """An object was added or changed."""
        if kind is not POD and kind is not NODE:
            self._put(kind, obj)
            return
        started, cluster = perf_counter(), self._cluster
        try:
            read = read_pod(obj, raw, cluster.kept) if kind is POD else read_node(obj, raw, cluster.kept_of_nodes)
        except ValueError as error:
            self.unreadable(kind, raw, error)
            return
        event = self.set_pod(read) if isinstance(read, Pod) else self._set_node(read, raw)
        if event:
            self._stats.event_seconds[(event,)].observe(perf_counter() - started)

    def delete(self, kind: Kind[Any], uid: str, /) -> None:
        started = perf_counter()
        if kind is POD:
            event = self._remove_pod(uid)
        elif kind is NODE:
            event = self._remove_node(uid)
        else:
            if (old := self._cluster.store(kind).remove(uid)) is not None:
                self._queue.changed(kind, Action.DELETE, old, None, f"{kind.kind}Delete")
            return
        if event:
            self._stats.event_seconds[(event,)].observe(perf_counter() - started)

    def unreadable(self, kind: Kind[Any], raw: Raw, error: Exception, /) -> None:
        """A Pod counts for as much of it as can be read, a Node takes no Pods, and others keep their last version."""
        uid, key = identity_of(raw)
        self._stats.unreadable[(kind.kind,)] += 1
        _log.error("An object cannot be read", kind=kind.kind, name=key, error=str(error))
        if kind is NODE:
            self._remove_node(uid)
        elif kind is POD and (pod := salvage_pod(raw, error)) is not None:
            self.set_pod(pod)

    def _put(self, kind: Kind[Any], obj: Any) -> None:
        store = self._cluster.store(kind)
        if not store.is_news(obj):
            return
        if (namesake := store.get(obj.key)) is not None and namesake.metadata.uid != obj.metadata.uid:
            self.delete(kind, namesake.metadata.uid)
        old = store.put(obj)
        action, verb = (Action.ADD, "Add") if old is None else (Action.UPDATE, "Update")
        self._queue.changed(kind, action, old, obj, kind.kind + verb)

    def _set_node(self, node: Node, raw: Raw) -> str:
        cluster = self._cluster
        if cluster.kept_of_nodes.whole:
            cluster.raw_nodes[node.name] = bytes(raw)
        old = cluster.set_node(node)
        if old is None or old.uid != node.uid:
            self._queue.changed(NODE, Action.ADD, None, node, "NodeAdd")
            return "NodeAdd"
        if cluster.node(node.name) is old:  # A heartbeat.
            return ""
        self._queue.changed(NODE, Action.UPDATE, old, node, "NodeUpdate")
        return "NodeUpdate"

    def _remove_node(self, uid: str) -> str:
        if (node := self._cluster.node_by_uid.get(uid)) is None:
            return ""
        self._cluster.remove_node(node.name)
        self._cluster.raw_nodes.pop(node.name, None)
        self._queue.changed(NODE, Action.DELETE, node, None, "NodeDelete")
        return "NodeDelete"

    def resolved(self, pod: Pod) -> Pod:
        """With what its PodGroup and its profile make of it."""
        if (own := pod.membership) is None:
            return pod
        profile = self._profiles.get(pod.scheduler_name)
        if own.is_native and profile is not None and profile.context.gathering is None and not pod.node_name:
            return msgspec.structs.replace(pod, refusal="spec.schedulingGroup needs the plugin Coscheduling")
        return self._affiliations.resolved(pod) if self._affiliations else pod

    def resolve_again(self) -> None:
        """After a change to what gives Pods their team or priority. One that is assumed follows once it is bound."""
        if self._affiliations is not None and (is_outdated := self._affiliations.outdated()) is not None:
            cluster = self._cluster
            bound = (pod for uid, pod in cluster.pods.items() if pod.membership and uid not in cluster.assumed)
            pending = (member.pod for member in self._queue.members.values() if member.pod.membership)
            for pod in list(filter(is_outdated, (*bound, *pending))):
                self.set_pod(pod)

    def set_pod(self, pod: Pod) -> str:
        """Returns the name of the event, or nothing for one that concerns another scheduler."""
        if pod.phase in _FINISHED:
            return self._remove_pod(pod.uid)
        if pod.membership is not None:
            pod = self.resolved(pod)
        return self._set_bound(pod) if pod.node_name else self._set_pending(pod)

    def _set_pending(self, pod: Pod) -> str:
        if self._roster.gangs is not None:
            self._roster.gangs.note_pending(pod.uid, pod)
        if (member := self._queue.members.get(pod.uid)) is not None:
            old = member.pod
            self._roster.update(member, pod)
            self._nominations.follow(member, old)
            if pod.terminating and member.unit is None:  # It cannot be bound, so no gang may count on it.
                self._settled(pod.uid)
            return "UnschedulablePodUpdate"
        profile = self._profiles.get(pod.scheduler_name)
        # No Pod is ever unbound, so a pending version of a bound one is old news.
        if profile is None or pod.uid in self._cluster.pods:
            return ""
        member = self._roster.add(pod, profile)
        if pod.membership is not None and (ignored := _ignored(pod, pod.membership, self._cluster)):
            self._warn(Note(pod, "FieldIgnored", ignored))
        if pod.nominated_node:
            self._nominations.follow(member, None)
        return "UnschedulablePodAdd"

    def _set_bound(self, pod: Pod) -> str:
        queue = self._queue
        held = self._leave_queue(pod.uid)
        old = self._cluster.set_pod(pod)
        if held is not None and held.node_name != pod.node_name:
            self._nominations.freed(held)
        if old is not None and old.node_name == pod.node_name:
            if not old.counts_like(pod):
                queue.changed(POD, Action.UPDATE, old, pod, "AssignedPodUpdate")
            return "AssignedPodUpdate"
        if old is not None:
            queue.changed(POD, Action.DELETE, old, None, "AssignedPodDelete")
        queue.changed(POD, Action.ADD, None, pod, "AssignedPodAdd")
        return "AssignedPodAdd"

    def _remove_pod(self, uid: str) -> str:
        event = "UnschedulablePodDelete" if uid in self._queue.members else ""
        if (held := self._leave_queue(uid)) is not None:
            self._nominations.freed(held)
        if (old := self._cluster.remove_pod(uid)) is None:
            return event
        self._queue.changed(POD, Action.DELETE, old, None, "AssignedPodDelete")
        return "AssignedPodDelete"

    def _leave_queue(self, uid: str) -> Pod | None:
        """Returns the nomination that it held."""
        if self._roster.gangs is not None:
            self._roster.gangs.note_pending(uid, None)
        if (member := self._roster.remove(uid)) is None:
            return None
        if member.attempts:
            self._settled(uid)
        return self._nominations.release(uid)


def _ignored(pod: Pod, own: Membership, cluster: Cluster) -> str:
    if volcano_of(cluster) is None and not pod.group:
        return "Its Volcano PodGroup and Queue are ignored without Coscheduling's replaceVolcano"
    return f"These annotations are ignored: {', '.join(own.ignored)}" if own.ignored else ""
