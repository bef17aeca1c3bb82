"""Where each gang stands: its PodGroup, its placed members and the phases of all of them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from scheduler.cache.cluster import Cluster
from scheduler.cache.ledger import Ledger
from scheduler.objects.batch import GROUP_LABEL, MEMBER, POD_GROUP, Member, PodGroup, group_of
from scheduler.objects.pod import Pod


class _Placed(Ledger):
    """Bound and assumed members that are not terminating, by group and UID."""

    def __init__(self) -> None:
        self.by_group: dict[str, dict[str, Pod]] = {}
        self.touched: set[str] = set()

    def add(self, pod: Pod, row: int) -> None:
        if (key := group_of(pod)) and not pod.terminating:
            self.by_group.setdefault(key, {})[pod.uid] = pod
            self.touched.add(key)

    def remove(self, pod: Pod, row: int) -> None:
        if (key := group_of(pod)) and not pod.terminating:
            del self.by_group[key][pod.uid]
            if not self.by_group[key]:
                del self.by_group[key]
            self.touched.add(key)

    def contents(self) -> object:
        return {key: set(members) for key, members in self.by_group.items()}


class Gangs:
    """One for the cluster, in `cluster.shared`, if any profile has Coscheduling."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._placed = cluster.ledger(_Placed, _Placed)
        self.touched = self._placed.touched
        """Groups that may have changed, until the engine has looked at them."""
        self.groups = cluster.store(POD_GROUP)
        self.phases: dict[str, Counter[str]] = {}
        self._succeeded: Counter[tuple[str, str]] = Counter()
        """By group and the UID of the owner."""
        self.groups.listen(lambda old, new: self.touched.update(each.key for each in (old, new) if each))
        cluster.store(MEMBER).listen(self._note_member)

    def _note_member(self, old: Member | None, new: Member | None) -> None:
        for member, sign in ((old, -1), (new, 1)):
            if member is None or not (name := member.metadata.labels.get(GROUP_LABEL)):
                continue
            key, phase = f"{member.metadata.namespace}/{name}", member.status.phase or "Pending"
            phases = self.phases.setdefault(key, Counter())
            phases[phase] += sign
            if not phases.total():
                del self.phases[key]
            if phase == "Succeeded":
                owner = next((each.uid for each in member.metadata.owner_references if each.controller), "")
                self._succeeded[key, owner] += sign
                if not self._succeeded[key, owner]:
                    del self._succeeded[key, owner]
                self.touched.add(key)

    def group(self, pod: Pod) -> PodGroup | None:
        return self.groups.get(group_of(pod))

    def placed(self, key: str) -> dict[str, Pod]:
        """Without those that are on their way out. Not to be written to."""
        members, doomed = self._placed.by_group.get(key, {}), self._cluster.doomed
        if doomed and not members.keys().isdisjoint(doomed):
            return {uid: pod for uid, pod in members.items() if uid not in doomed}
        return members

    def missing(self, group: PodGroup, pod: Pod) -> int:
        """How many more members must be placed together with or before `pod`.

        Members of the same owner that have succeeded count, or a Job's last retry would wait for ever.
        """
        done = self._succeeded.get((group.key, pod.controller.uid if pod.controller else ""), 0)
        return max(0, group.spec.min_member - len(self.placed(group.key)) - done)

    def waits_for_its_gang(self, pod: Pod) -> bool:
        """Whether a pending Pod cannot be placed by itself."""
        return bool(group_of(pod)) and ((group := self.group(pod)) is None or self.missing(group, pod) > 0)

    def domain(self, group: PodGroup) -> str | None:
        """The value of its topology key on the nodes of its placed members."""
        for member in self.placed(group.key).values() if group.topology_key else ():
            if (node := self._cluster.node(member.node_name)) is not None and group.topology_key in node.labels:
                return node.labels[group.topology_key]
        return None

    def is_member(self, pod: Pod) -> bool:
        return not pod.terminating and pod.uid not in self._cluster.doomed and self.group(pod) is not None

    def dispensability(self, pod: Pod) -> int:
        """0 for a member that its gang needs, 1 for one of a gang above its minimum, and 2 for a plain Pod."""
        if not self.is_member(pod):
            return 2
        key = group_of(pod)
        return int(len(self.placed(key)) > self.groups.by_key[key].spec.min_member)

    def dragged_down_by(self, victims: Iterable[Pod]) -> list[Pod]:
        """The other members of each gang that would fall below its minimum without these."""
        taken: dict[str, set[str]] = {}
        for victim in filter(self.is_member, victims):
            taken.setdefault(group_of(victim), set()).add(victim.uid)
        rest: list[Pod] = []
        for key, uids in taken.items():
            placed = self.placed(key)
            if len(placed) - len(uids) < self.groups.by_key[key].spec.min_member:
                rest += (self._cluster.pods[uid] for uid in placed if uid not in uids)
        return rest


def gangs_of(cluster: Cluster) -> Gangs | None:
    return cluster.shared.get(Gangs)
