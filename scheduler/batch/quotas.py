"""What each team is guaranteed, may borrow and uses."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np

from scheduler.batch.claimed import Claimed, is_of_devices
from scheduler.batch.quota import Quota, of_namespace, of_queue
from scheduler.batch.tree import Tree, team_of_queue
from scheduler.cache.cluster import Cluster
from scheduler.cache.ledger import Ledger
from scheduler.cache.store import Store
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Hint
from scheduler.framework.unit import Unit
from scheduler.objects.devices import RESOURCE_CLAIMS
from scheduler.objects.groups.volcano import ROOT_QUEUE, VOLCANO_QUEUE, Queue
from scheduler.objects.node import Node
from scheduler.objects.pod import Pod, share
from scheduler.objects.quantity import format_amount
from scheduler.objects.quotas import ELASTIC_QUOTA, ElasticQuota

_DEMAND = attrgetter("demand")
_OUTAGES = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


class _Usage(Ledger):
    def __init__(self, doomed: set[str]) -> None:
        self._doomed = doomed
        self.used: dict[str, dict[str, int]] = {}
        """By team. `pods` is their number."""
        self.leaving: dict[str, dict[str, int]] = {}
        """The part of that which is used by Pods on their way out."""
        self._leavers: set[str] = set()
        self.uids: dict[str, dict[str, None]] = {}
        self.before_change: list[Callable[[str], object]] = []
        self.on_add: list[Callable[[Pod], object]] = []

    def _changing(self, team: str) -> None:
        for listener in self.before_change:
            listener(team)

    def add(self, pod: Pod, row: int) -> None:
        self._changing(pod.team)
        for listener in self.on_add:
            listener(pod)
        self.uids.setdefault(pod.team, {})[pod.uid] = None
        _count(self.used, pod, 1)
        if pod.terminating or pod.uid in self._doomed:
            self._leavers.add(pod.uid)
            _count(self.leaving, pod, 1)

    def remove(self, pod: Pod, row: int) -> None:
        self._changing(pod.team)
        _count(self.used, pod, -1)
        del self.uids[pod.team][pod.uid]
        if pod.team not in self.used:
            del self.uids[pod.team]
        if pod.uid in self._leavers:
            self._leavers.remove(pod.uid)
            _count(self.leaving, pod, -1)

    def of(self, team: str, resource: str) -> int:
        return self.used.get(team, {}).get(resource, 0)

    def contents(self) -> object:
        return self.used, self.leaving


def _count(by_team: dict[str, dict[str, int]], pod: Pod, sign: int) -> None:
    sums = by_team.setdefault(pod.team, {})
    for resource, amount in (*pod.demand.requests.items(), ("pods", 1)):
        if total := sums.get(resource, 0) + sign * amount:
            sums[resource] = total
        else:
            sums.pop(resource, None)
    if not sums:
        del by_team[pod.team]


def is_in_service(node: Node | None) -> bool:
    return node is not None and not node.unschedulable and not any(taint.key in _OUTAGES for taint in node.taints)


class Quotas:
    """One for the cluster, in `cluster.shared`, if any plugin asks for it."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._usage = cluster.ledger(_Usage, lambda: _Usage(cluster.doomed))
        self.before_change = self._usage.before_change
        """Each is called with the team whose use is about to change, in what-ifs too."""
        self.on_add = self._usage.on_add
        """Each is called with a Pod that is placed, or that a what-if puts back."""
        # Without DynamicResources no Pod gets devices here, and RBAC need not grant their claims.
        self._claimed = Claimed.of(cluster) if RESOURCE_CLAIMS in cluster.stores else None
        self._tree: Tree | None = None
        self.writes_status = True
        self.stores: list[Store[Any]] = [cluster.store(ELASTIC_QUOTA)]
        self.version = self.teams_version = 0
        """The first rises with any change to a quota's terms, and the second when a team comes or goes."""
        self._setting_aside: set[str] = set()
        self.by_team: dict[str, Quota] = {}
        self._objects_of: dict[str, dict[str, ElasticQuota]] = {}
        self.stores[0].listen(self._note)
        if VOLCANO_QUEUE in cluster.stores:
            self.follow_queues()

    def follow_queues(self) -> None:
        self.stores.append(queues := self._cluster.store(VOLCANO_QUEUE))
        queues.listen(self._note_queue)

    def hints(self, test: Callable[[], bool] = lambda: True) -> list[Hint]:
        """For a change to any team's terms."""

        def has_changed(old: Any, new: Any) -> bool:
            return not (old and new and (old.spec, old.metadata.annotations) == (new.spec, new.metadata.annotations))

        return [Hint(store.kind, test=lambda pod, old, new: test(), only_if=has_changed) for store in self.stores]

    def _note(self, old: ElasticQuota | None, new: ElasticQuota | None) -> None:
        changed = new or old
        assert changed is not None
        team = changed.metadata.namespace
        objects = self._objects_of.setdefault(team, {})
        if new is None:
            del objects[changed.key]
        else:
            objects[new.key] = new
        if not objects:
            del self._objects_of[team]
        self._put(team, of_namespace(list(objects.values())) if objects else None)

    def _note_queue(self, old: Queue | None, new: Queue | None) -> None:
        if (queue := new or old) is not None and queue.key != ROOT_QUEUE:
            self._put(team_of_queue(queue.key), of_queue(new) if new else None)

    def _put(self, team: str, quota: Quota | None) -> None:
        if (before := self.of(team)) == quota:
            return
        if quota is None:
            del self.by_team[team]
        else:
            self.by_team[team] = quota
        (self._setting_aside.add if quota and quota.set_aside else self._setting_aside.discard)(team)
        self.version += 1
        self.teams_version += before is None or quota is None
        if before is None or quota is None or before.parent != quota.parent:
            self._tree = None

    @property
    def tree(self) -> Tree:
        if self._tree is None:
            self._tree = Tree({team: quota.parent for team, quota in self.by_team.items()})
        return self._tree

    def team_problems(self, team: str) -> list[str]:
        return list(filter(None, (self.by_team[team].weight_problem, self.tree.problems.get(team))))

    def caps(self, team: str) -> list[tuple[Quota, list[str]]]:
        """Its own quota and its ancestors', each with the teams that share that max."""
        if team not in self.by_team:
            return []
        return [(self.by_team[each], self.tree.below(each)) for each in reversed(self.tree.path(team))]

    @property
    def use_version(self) -> int:
        """What-ifs leave it as it is."""
        return self._cluster.pod_events

    def of(self, team: str) -> Quota | None:
        return self.by_team.get(team)

    def used(self, team: str, resource: str) -> int:
        if self._claimed is not None and is_of_devices(resource):
            return self._claimed.of_team(team, resource)
        return self._usage.of(team, resource)

    def all_used(self, team: str) -> Mapping[str, int]:
        used, claimed = self._usage.used.get(team, {}), self._claimed and self._claimed.used.get(team)
        return {**used, **claimed} if claimed else used

    def settled(self, team: str) -> Mapping[str, int]:
        """Its use once the Pods that are leaving have left, and those that hold room have started."""
        rivals, leaving = self._cluster.holds.before(None), self._usage.leaving.get(team)
        if rivals is None and leaving is None:
            return self.all_used(team)
        settled = Counter(self.all_used(team))
        settled.subtract(leaving)
        settled.update(rivals.ledger(self._usage).used.get(team) if rivals else None)
        return settled

    def pods(self, team: str) -> Iterable[Pod]:
        """Those that are placed."""
        return map(self._cluster.pods.__getitem__, self._usage.uids.get(team, ()))

    def requested(self, pods: Collection[Pod]) -> Counter[str]:
        """What they count for together, with their devices."""
        sums = {"pods": len(pods)}
        for demand, replicas in groupby(pods, _DEMAND):
            count = len(list(replicas))
            for resource, amount in demand.requests.items():
                sums[resource] = sums.get(resource, 0) + count * amount
        total, claimants = Counter(sums), [pod for pod in pods if pod.resource_claims]
        return total + self._claimed.by(claimants) if claimants and self._claimed else total

    def unplaced(self, unit: Unit, largest: bool = True) -> Counter[str]:
        """By resource, what its minimum requests if the largest or the smallest start, less what is placed of it."""
        pods = [pod for uid, pod in unit.members.items() if uid not in self._cluster.pods]
        count = max(0, unit.minimum - len(unit.members) + len(pods))
        if count >= len(pods):
            return self.requested(pods)
        total = Counter[str]()
        placed = (pod.task for uid, pod in unit.members.items() if uid in self._cluster.pods)
        tasks = Counter(unit.min_tasks) - Counter(placed) if unit.min_tasks else None
        for resource in self.requested(pods):
            ranked = sorted(pods, key=partial(self._share_of, resource), reverse=largest)
            total[resource] = self.requested((_required_first(ranked, tasks) if tasks else ranked)[:count])[resource]
        return total

    def _share_of(self, resource: str, pod: Pod) -> int:
        return self.share(pod, resource)

    def share(self, pod: Pod, resource: str) -> int:
        return self.requested([pod])[resource] if pod.resource_claims else share(pod, resource)

    def supply(self, resource: str) -> int:
        """What the whole cluster has."""
        cluster = self._cluster
        if self._claimed is not None and is_of_devices(resource):
            return self._claimed.supply(resource)
        return cluster.memo((Quotas, resource), lambda: sum(n.get(resource, 0) for n in cluster.resources.allocatable))

    def is_owed(self, team: str, wanted: Mapping[str, int]) -> bool:
        """Whether its min covers so much more. Where GPUs or other devices are wanted, only those count."""
        if (quota := self.of(team)) is None or not quota.min:
            return False
        judged = [r for r, n in wanted.items() if n and "/" in r] or [r for r in quota.min if wanted.get(r)]
        return bool(judged) and all(self.used(team, r) + wanted[r] <= quota.min.get(r, 0) for r in judged)

    def held(self, team: str, resource: str, before: Pod | None = None) -> int:
        """For its nominated Pods: all of them, or those that go before one Pod."""
        rivals = self._cluster.holds.before(before)
        if rivals is not None and self._claimed is not None and is_of_devices(resource):
            return rivals.ledger(self._claimed).of_team(team, resource)
        return 0 if rivals is None else rivals.ledger(self._usage).of(team, resource)

    def borrowed(self, team: str) -> Counter[str]:
        """By resource, its use above its min once the Pods that are leaving have left."""
        over = Counter(self.all_used(team))
        over.subtract(self.by_team[team].min)
        over.subtract(self._usage.leaving.get(team, {}))
        return over

    def status(self, quota: ElasticQuota) -> dict[str, Any]:
        limits = self.by_team[team := quota.metadata.namespace]
        return quota.wanted_status(limits.min | limits.max, partial(self.used_below, team))

    def status_of_queue(self, queue: Queue) -> dict[str, Any]:
        teams = [each for each in self.by_team if each.startswith(team_of_queue(""))]
        total = Counter[str]()
        for team in teams if queue.key == ROOT_QUEUE else self.tree.below(team_of_queue(queue.key)):
            total.update(self.all_used(team))
        return {"allocated": {resource: format_amount(resource, amount) for resource, amount in total.items()}}

    def is_reclaimable(self, team: str, by: str) -> bool:
        """Not if it, or any ancestor that the other team lacks, says so."""
        own = self.tree.path(by)
        return all(self.by_team[each].is_reclaimable for each in self.tree.path(team) if each not in own)

    def free(self, resource: str, nodes: Nodes) -> int:
        """On those that are in service."""
        cluster = self._cluster
        serving = cluster.memo(is_in_service, lambda: np.array(list(map(is_in_service, cluster.nodes)), dtype=bool))
        return sum(nodes.free(resource)[serving[nodes.index]].clip(0).tolist())

    @property
    def sets_aside(self) -> bool:
        return bool(self._setting_aside)

    def set_aside(self, team: str, resource: str) -> int:
        """What other teams' guarantees keep idle. A parent's covers its children's, and is theirs to use."""
        own, tree = self.tree.path(team), self.tree
        relevant = {each for other in self._setting_aside for each in tree.path(other)}

        def unused(other: str) -> int:
            below = sum(unused(child) for child in tree.children.get(other, ()) if child in relevant)
            if other in own or not other:
                return below
            return max(below, self.by_team[other].set_aside.get(resource, 0) - self.used_below(other, resource))

        return unused("")

    def used_below(self, team: str, resource: str) -> int:
        """With its descendants."""
        return sum(self.used(each, resource) for each in self.tree.below(team))


def _required_first(pods: list[Pod], tasks: Mapping[str, int]) -> list[Pod]:
    seen, required, rest = Counter[str](), list[Pod](), list[Pod]()
    for pod in pods:
        seen[pod.task] += 1
        (required if seen[pod.task] <= tasks.get(pod.task, 0) else rest).append(pod)
    return required + rest


def quotas_of(cluster: Cluster) -> Quotas | None:
    return cluster.shared.get(Quotas)
