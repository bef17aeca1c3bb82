"""Where each gang stands: its PodGroup, and its members that are pending, are placed and have ended."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from scheduler.batch.groups import Groups
from scheduler.cache.cluster import Cluster
from scheduler.cache.ledger import Ledger
from scheduler.objects.groups.ended import Ended, EndedPod
from scheduler.objects.groups.gang import Disruption, Gang
from scheduler.objects.membership import GROUP_LABEL
from scheduler.objects.meta import Kind, seconds_of
from scheduler.objects.pod import Pod

_T = TypeVar("_T")


def _discard(by_gang: dict[str, dict[str, _T]], key: str, uid: str) -> None:
    del by_gang[key][uid]
    if not by_gang[key]:
        del by_gang[key]


class _Placed(Ledger):
    """Bound and assumed members that are neither terminating nor being evicted, by gang and UID."""

    def __init__(self, doomed: set[str]) -> None:
        self._doomed = doomed
        self.by_gang: dict[str, dict[str, Pod]] = {}
        self.rows: dict[str, Counter[int]] = {}
        self.tasks: dict[str, Counter[str]] = {}
        self.touched: dict[str, None] = {}

    def add(self, pod: Pod, row: int) -> None:
        if (key := pod.group) and not pod.terminating and pod.uid not in self._doomed:
            if key not in self.by_gang:
                self.by_gang[key], self.rows[key], self.tasks[key] = {}, Counter(), Counter()
            self.by_gang[key][pod.uid], self.touched[key] = pod, None
            self.rows[key][row] += 1
            self.tasks[key][pod.task] += 1

    def remove(self, pod: Pod, row: int) -> None:
        if key := pod.group:
            self.touched[key] = None
            if pod.uid in self.by_gang.get(key, ()):
                _discard(self.by_gang, key, pod.uid)
                self.tasks[key][pod.task] -= 1
                self.rows[key][row] -= 1
                if key not in self.by_gang:
                    del self.rows[key], self.tasks[key]
                elif not self.rows[key][row]:
                    del self.rows[key][row]

    def contents(self) -> object:
        return {key: set(members) for key, members in self.by_gang.items()}, self.rows, self.tasks


class Gangs:
    """One for the cluster, in `cluster.shared`, if any profile gathers gangs."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._placed = cluster.ledger(_Placed, lambda: _Placed(cluster.doomed))
        self.touched = self._placed.touched
        """The keys of gangs that may have changed, until the engine has looked at them."""
        self.groups = Groups(cluster)
        self.by_key = self.groups.by_key
        self.version = 0
        """Rises with any change to a PodGroup or an ended member."""
        self.profiles: set[str] = set()
        """Those that gather gangs."""
        self.counts_volcanos_pods = False
        self.writes_status = True
        self.preempted: set[str] = set()
        """The gangs that have been preempted whole, until they have their minimum again."""
        self.with_min_resources: dict[str, None] = {}
        self.on_change: list[Callable[[str], None]] = []
        """Called with each key that was touched, between two attempts."""
        self._pending: dict[str, dict[str, Pod]] = {}
        self._gang_of_pending: dict[str, str] = {}
        self._ended: dict[str, dict[str, Ended]] = {}
        self._cleaned_up: dict[str, float] = {}
        """By gang, the latest end of a member that had succeeded and may have been deleted since."""
        self.groups.on_change.append(self._note_group)
        self.on_change.append(self._note_recovery)
        for store, has_label in zip(self.groups.ended, (True, False), strict=True):
            store.listen(partial(self._note_ended, has_label))

    @property
    def kinds(self) -> list[Kind[Any]]:
        return [store.kind for store in self.groups.stores]

    def _note_group(self, old: Gang | None, new: Gang | None) -> None:
        if old == new or (gang := new or old) is None:
            return
        self.version += 1
        self.touched[gang.key] = None
        self.with_min_resources.pop(gang.key, None)
        if new is None:
            self._cleaned_up.pop(gang.key, None)
        elif new.min_resources:
            self.with_min_resources[gang.key] = None

    def as_member(self, ended: EndedPod) -> Ended | None:
        return ended.member(self.counts_volcanos_pods)

    def _note_ended(self, has_label: bool, old: Any, new: Any) -> None:
        """Files and the test kit have no selectors, and give a Pod to both stores."""
        old, new = (
            each if each and (GROUP_LABEL in each.metadata.labels) == has_label else None for each in (old, new)
        )
        self.version += 1
        if old is not None and (ended := self.as_member(old)) is not None:
            if self._gang_in_store(not has_label, old.metadata.uid) != ended.gang:
                _discard(self._ended, ended.gang, old.metadata.uid)
            if ended.has_done_its_part and ended.gang in self.by_key:
                self._cleaned_up[ended.gang] = max(ended.finished, self._cleaned_up.get(ended.gang, 0))
            self.touched[ended.gang] = None
        if new is not None and (ended := self.as_member(new)) is not None:
            self._ended.setdefault(ended.gang, {})[new.metadata.uid] = ended
            self.touched[ended.gang] = None

    def _gang_in_store(self, has_label: bool, uid: str) -> str:
        """A Pod that gains or loses the label may be in both for a moment."""
        pod = self.groups.ended[not has_label].by_uid.get(uid)
        ended = self.as_member(pod) if pod and (GROUP_LABEL in pod.metadata.labels) == has_label else None
        return ended.gang if ended else ""

    def note_pending(self, uid: str, pod: Pod | None) -> None:
        """Of every scheduler. `pod` is None once it is bound or gone."""
        if old := self._gang_of_pending.pop(uid, ""):
            _discard(self._pending, old, uid)
            self.touched[old] = None
        if pod is not None and (key := pod.group):
            self._gang_of_pending[uid], self._pending.setdefault(key, {})[uid], self.touched[key] = key, pod, None

    def of(self, pod: Pod) -> Gang | None:
        """None if it names no PodGroup, or one that does not exist."""
        return self.by_key.get(pod.group) if self.by_key else None

    def placed(self, gang: Gang) -> Mapping[str, Pod]:
        """By UID, its members that have a node and are not on their way out."""
        return self._placed.by_gang.get(gang.key, {})

    def rows(self, gang: Gang) -> Collection[int]:
        """Of its placed members."""
        return self._placed.rows.get(gang.key, ())

    def pending(self, gang: Gang) -> Mapping[str, Pod]:
        """By UID, of every scheduler. One that is assumed is both this and placed."""
        return self._pending.get(gang.key, {})

    def has_members(self, gang: Gang) -> bool:
        return gang.key in self._pending or gang.key in self._placed.by_gang

    def is_ours(self, gang: Gang) -> bool:
        members: list[Mapping[str, Pod | Ended]] = [
            self.pending(gang),
            self.placed(gang),
            self._ended.get(gang.key, {}),
        ]
        schedulers = (each.scheduler_name for some in members for each in some.values())
        return gang.key in self.preempted or not self.profiles.isdisjoint(schedulers)

    def missing(self, gang: Gang) -> int:
        """How many more members must start together. A PodGroup that does not exist always lacks one."""
        if not gang.exists:
            return 1
        missing = max(0, gang.min_member - len(self.placed(gang)))
        if gang.key in self._ended:
            missing -= sum(1 for _ in islice(self._done(gang), missing))
        return max(missing, self.missing_tasks(gang).total()) if gang.min_tasks else missing

    def missing_tasks(self, gang: Gang) -> Counter[str]:
        """By task, how many of those must have it. A task that has run to its end is not waited for again."""
        missing = Counter(gang.min_tasks) - self._placed.tasks.get(gang.key, Counter())
        if missing and gang.key in self._ended:
            waiting = {pod.task for uid, pod in self.pending(gang).items() if uid not in self._cluster.pods}
            missing -= Counter(each.task for each in self._done(gang) if each.task in waiting)
            missing -= Counter(e.task for _, e in self.ended(gang) if e.has_done_its_part and e.task not in waiting)
        return missing

    def is_finishing(self, gang: Gang) -> bool:
        """Whether a member has succeeded beside those that are placed: of the same owner, or since one was made."""
        done, placed = [each for _, each in self.ended(gang) if each.has_done_its_part], self.placed(gang).values()
        if not (done or gang.key in self._cleaned_up):
            return False
        if {each.owner for each in done} & {pod.controller.uid for pod in placed if pod.controller}:
            return True
        made = min((seconds_of(pod.created) for pod in placed), default=math.inf)
        return max([*(each.finished for each in done), self._cleaned_up.get(gang.key, -math.inf)]) >= made

    def is_completing(self, gang: Gang) -> bool:
        """Whether a member has succeeded in the run that its placed or pending members belong to."""
        return self.is_finishing(gang) or (gang.key in self._ended and any(self._done(gang)))

    def min_resources(self, gang: Gang) -> Mapping[str, int]:
        """They count the room of members that have succeeded too, so they hold only until one has."""
        return {} if not gang.min_resources or self.is_completing(gang) else gang.min_resources

    def min_devices(self, gang: Gang) -> dict[str, int]:
        """Of those, what must be within its domain. The rest may count Pods that are no members."""
        return {resource: least for resource, least in self.min_resources(gang).items() if "/" in resource}

    def _done(self, gang: Gang) -> Iterator[Ended]:
        """The members that have done their part of this run. They count, or a Job's last retry would wait for ever."""
        pending = [pod for uid, pod in self._pending.get(gang.key, {}).items() if uid not in self._cluster.pods]
        pending = [pod for pod in pending if not pod.terminating]
        counts = Counter(pod.controller.uid if pod.controller else "" for pod in pending)
        # An owner that brings a whole minimum is a run by itself, whatever an earlier one has left pending.
        owners = {owner for owner, count in counts.items() if count >= gang.min_member} or counts.keys()
        ownerless = []
        for uid, each in self.ended(gang):
            # The two watches may show a member's end in either order, and it must not count twice.
            if each.has_done_its_part and uid not in self._cluster.pods:
                if each.owner == "":
                    ownerless.append(each)
                elif each.owner in owners:
                    yield each
        if "" in owners:
            newest = max(seconds_of(pod.created) for pod in pending)
            yield from _last_run(ownerless, gang.min_member, newest)

    def ended(self, gang: Gang) -> Iterator[tuple[str, Ended]]:
        """A member that started before its PodGroup was made belongs to an earlier one of that name."""
        made = gang.created or math.inf
        return ((uid, each) for uid, each in self._ended.get(gang.key, {}).items() if not 0 < each.started < made)

    def domain(self, gang: Gang, default_levels: Sequence[str] = ()) -> dict[str, str | None]:
        """The labels, down to its topology key, of the nodes that its placed members keep the rest to."""
        for member in self.placed(gang).values() if gang.topology_key else ():
            if (node := self._cluster.node(member.node_name)) is not None and gang.topology_key in node.labels:
                return {key: node.labels.get(key) for key in gang.topology(default_levels).required}
        return {}

    # As victims

    def is_member(self, pod: Pod) -> bool:
        return not pod.terminating and pod.uid not in self._cluster.doomed and self.of(pod) is not None

    def dispensability(self, pod: Pod) -> int:
        """0 for a member that its gang needs, 1 for one of a gang above its minimum, and 2 for a plain Pod."""
        if not self.is_member(pod):
            return 2
        gang = self.by_key[pod.group]
        return int(self._can_spare(gang, [pod]))

    def can_spare(self, pods: Iterable[Pod]) -> bool:
        """Whether each of their gangs has its minimum without them."""
        return all(self._can_spare(gang, members.values()) for gang, members in self._by_gang(pods))

    def _by_gang(self, pods: Iterable[Pod]) -> Iterator[tuple[Gang, dict[str, Pod]]]:
        found: dict[str, dict[str, Pod]] = {}
        for pod in filter(self.is_member, pods):
            found.setdefault(pod.group, {})[pod.uid] = pod
        return ((self.by_key[key], members) for key, members in found.items())

    def _can_spare(self, gang: Gang, members: Collection[Pod]) -> bool:
        if gang.disruption is Disruption.ALL or len(self.placed(gang)) - len(members) < gang.min_member:
            return False
        lost, there = Counter(pod.task for pod in members) if gang.min_tasks else {}, self._placed.tasks[gang.key]
        return all(there[task] - count >= gang.min_tasks.get(task, 0) for task, count in lost.items())

    def dragged_down_by(self, victims: Iterable[Pod]) -> list[Pod]:
        """The other members of each gang that cannot go on without these."""
        rest: list[Pod] = []
        for gang, members in self._by_gang(victims):
            if not (gang.survives_losses or self._can_spare(gang, members.values())):
                rest += (self._cluster.pods[uid] for uid in self.placed(gang) if uid not in members)
        return rest

    def note_preempted(self, victims: Iterable[Pod]) -> None:
        """Once they are doomed."""
        self.preempted |= {gang.key for gang in map(self.of, victims) if gang and not self.placed(gang)}

    def _note_recovery(self, key: str) -> None:
        if key in self.preempted and (key not in self.by_key or not self.missing(self.by_key[key])):
            self.preempted.remove(key)


def _last_run(succeeded: list[Ended], min_member: int, newest: float) -> list[Ended]:
    """With no owner to tell runs apart, a new one begins with the first Pod made after a whole minimum had started."""
    run: list[Ended] = []
    started = 0.0
    for each in sorted(succeeded, key=lambda each: each.created):
        if len(run) >= min_member and each.created > started:
            run = []
        run.append(each)
        started = max(started, each.started)
    return [] if len(run) >= min_member and newest > started else run


def gangs_of(cluster: Cluster) -> Gangs | None:
    return cluster.shared.get(Gangs)
