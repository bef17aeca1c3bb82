"""Where each gang stands: its PodGroup, and its members that are pending, are placed and have ended."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, TypeVar

from scheduler.cache.cluster import Cluster
from scheduler.cache.ledger import Ledger
from scheduler.objects.batch import ADAPTER, Ended, Gang, group_of
from scheduler.objects.meta import seconds_of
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
        self.touched: dict[str, None] = {}

    def add(self, pod: Pod, row: int) -> None:
        if (key := group_of(pod)) and not pod.terminating and pod.uid not in self._doomed:
            self.by_gang.setdefault(key, {})[pod.uid] = pod
            self.touched[key] = None

    def remove(self, pod: Pod, row: int) -> None:
        if key := group_of(pod):
            self.touched[key] = None
            if pod.uid in self.by_gang.get(key, ()):
                _discard(self.by_gang, key, pod.uid)

    def contents(self) -> object:
        return {key: set(members) for key, members in self.by_gang.items()}


class Gangs:
    """One for the cluster, in `cluster.shared`, if any profile gathers gangs."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._placed = cluster.ledger(_Placed, lambda: _Placed(cluster.doomed))
        self.touched = self._placed.touched
        """The keys of gangs that may have changed, until the engine has looked at them."""
        self.objects, self.kind = cluster.store(ADAPTER.groups), ADAPTER.groups
        self.by_key: dict[str, Gang] = {}
        self.with_min_resources: dict[str, None] = {}
        self.on_change: list[Callable[[str], None]] = []
        """Called with each key that was touched, between two attempts."""
        self._pending: dict[str, dict[str, Pod]] = {}
        self._gang_of_pending: dict[str, str] = {}
        self._ended: dict[str, dict[str, Ended]] = {}
        self._cleaned_up: dict[str, float] = {}
        """By gang, the latest end of a member that had succeeded and may have been deleted since."""
        self.objects.listen(self._note_group)
        cluster.store(ADAPTER.ended_members).listen(self._note_ended)

    def _note_group(self, old: Any, new: Any) -> None:
        self.touched[key := (new or old).key] = None
        self.with_min_resources.pop(key, None)
        if new is None:
            del self.by_key[key]
            self._cleaned_up.pop(key, None)
            return
        gang = self.by_key[key] = ADAPTER.read(new)
        if gang.min_resources:
            self.with_min_resources[key] = None

    def _note_ended(self, old: Any, new: Any) -> None:
        if old is not None and (ended := ADAPTER.read_ended(old)) is not None:
            _discard(self._ended, ended.gang, old.metadata.uid)
            if ended.has_done_its_part and ended.gang in self.by_key:
                self._cleaned_up[ended.gang] = max(ended.finished, self._cleaned_up.get(ended.gang, 0))
            self.touched[ended.gang] = None
        if new is not None and (ended := ADAPTER.read_ended(new)) is not None:
            self._ended.setdefault(ended.gang, {})[new.metadata.uid] = ended
            self.touched[ended.gang] = None

    def note_pending(self, uid: str, pod: Pod | None) -> None:
        """Of every scheduler. `pod` is None once it is bound or gone."""
        if old := self._gang_of_pending.pop(uid, ""):
            _discard(self._pending, old, uid)
            self.touched[old] = None
        if pod is not None and (key := group_of(pod)):
            self._gang_of_pending[uid], self._pending.setdefault(key, {})[uid], self.touched[key] = key, pod, None

    def of(self, pod: Pod) -> Gang | None:
        """None if it names no PodGroup, or one that does not exist."""
        return self.by_key.get(group_of(pod)) if self.by_key else None

    def placed(self, gang: Gang) -> Mapping[str, Pod]:
        """By UID, its members that have a node and are not on their way out."""
        return self._placed.by_gang.get(gang.key, {})

    def missing(self, gang: Gang) -> int:
        """How many more members must start together. A PodGroup that does not exist always lacks one."""
        if not gang.exists:
            return 1
        missing = max(0, gang.min_member - len(self.placed(gang)))
        return missing - sum(1 for _ in islice(self._done(gang), missing)) if gang.key in self._ended else missing

    @property
    def version(self) -> tuple[int, int]:
        """Changes with any PodGroup or ended member."""
        return self.objects.version, self._cluster.store(ADAPTER.ended_members).version

    def is_finishing(self, gang: Gang) -> bool:
        """Whether a member has succeeded since the oldest of those that are placed was made."""
        ends = [each.finished for _, each in self._of_this_group(gang) if each.has_done_its_part]
        if not (ends or gang.key in self._cleaned_up):
            return False
        made = min((seconds_of(pod.created) for pod in self.placed(gang).values()), default=math.inf)
        return max([*ends, self._cleaned_up.get(gang.key, -math.inf)]) >= made

    def _done(self, gang: Gang) -> Iterator[Ended]:
        """The members that have done their part of this run. They count, or a Job's last retry would wait for ever."""
        pending = [pod for uid, pod in self._pending.get(gang.key, {}).items() if uid not in self._cluster.pods]
        pending = [pod for pod in pending if not pod.terminating]
        counts = Counter(pod.controller.uid if pod.controller else "" for pod in pending)
        # An owner that brings a whole minimum is a run by itself, whatever an earlier one has left pending.
        owners = {owner for owner, count in counts.items() if count >= gang.min_member} or counts.keys()
        ownerless = []
        for uid, each in self._of_this_group(gang):
            # The two watches may show a member's end in either order, and it must not count twice.
            if each.has_done_its_part and uid not in self._cluster.pods:
                if each.owner == "":
                    ownerless.append(each)
                elif each.owner in owners:
                    yield each
        if "" in owners:
            newest = max(seconds_of(pod.created) for pod in pending)
            yield from _last_run(ownerless, gang.min_member, newest)

    def _of_this_group(self, gang: Gang) -> Iterator[tuple[str, Ended]]:
        """A member that started before its PodGroup was made belongs to an earlier one of that name."""
        made = gang.created or math.inf
        return ((uid, each) for uid, each in self._ended.get(gang.key, {}).items() if not 0 < each.started < made)

    def status(self, group: Any) -> dict[str, Any]:
        gang = self.by_key[group.key]
        placed = {uid: self._cluster.pods[uid].phase for uid in self.placed(gang)}
        ended = {uid: each.phase for uid, each in self._of_this_group(gang)}
        phases = dict.fromkeys(self._pending.get(gang.key, ()), "Pending") | placed | ended
        return ADAPTER.status(group, Counter(phases.values()))

    def domain(self, gang: Gang) -> str | None:
        """The value of its topology key on the nodes of its placed members."""
        for member in self.placed(gang).values() if gang.topology_key else ():
            if (node := self._cluster.node(member.node_name)) is not None and gang.topology_key in node.labels:
                return node.labels[gang.topology_key]
        return None

    # As victims

    def is_member(self, pod: Pod) -> bool:
        return not pod.terminating and pod.uid not in self._cluster.doomed and self.of(pod) is not None

    def dispensability(self, pod: Pod) -> int:
        """0 for a member that its gang needs, 1 for one of a gang above its minimum, and 2 for a plain Pod."""
        if not self.is_member(pod):
            return 2
        gang = self.by_key[group_of(pod)]
        return int(len(self.placed(gang)) > gang.min_member)

    def dragged_down_by(self, victims: Iterable[Pod]) -> list[Pod]:
        """The other members of each gang that would fall below its minimum without these."""
        taken: dict[str, set[str]] = {}
        for victim in filter(self.is_member, victims):
            taken.setdefault(group_of(victim), set()).add(victim.uid)
        rest: list[Pod] = []
        for key, uids in taken.items():
            placed = self.placed(self.by_key[key])
            if len(placed) - len(uids) < self.by_key[key].min_member:
                rest += (self._cluster.pods[uid] for uid in placed if uid not in uids)
        return rest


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
